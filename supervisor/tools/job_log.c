#include "supervisor/tools/job_log.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "supervisor/fleet/outcome.h"

static char *page_uri(const struct resource_use *use, int64_t part, int64_t offset)
{
	OWNED(text) char *uri = job_log_uri(use->name);
	return part ? xasprintf("%s?part=%" PRId64 "&offset=%" PRId64, uri, part, offset)
		    : xasprintf("%s?offset=%" PRId64, uri, offset);
}

static void on_page(struct exchange *exchange, json_t *result, const struct error *err)
{
	struct resource_use *use = CONTAINER_OF(exchange, struct resource_use, exchange);
	if (!result) {
		use->read(use, NULL, NULL, err);
		return;
	}
	int64_t next = get_int(result, "next_offset");
	int64_t left = get_int(result, "size") - next;
	bool turns_over = left <= 0 && use->part_has_finished && use->has_later_part;
	OWNED(text) char *next_uri = page_uri(use, use->part + turns_over, turns_over ? 0 : next);
	OWNED(json) json_t *paging =
		json_pack("{ss sb sb ss*}", "next_uri", next_uri, "more", left > 0 || turns_over,
			  "finished", use->job_has_finished, "part", use->heading);
	const struct job *job = job_find(use->name);
	if (job)
		set_text(paging, "status", job->status);
	OWNED(json) json_t *contents = json_pack(
		"[o]", text_contents(use->uri, json_incref(json_object_get(result, "text"))));
	/* A model sees only contents, so the way on is told there too. */
	json_t *notice = NULL;
	if (left > 0)
		notice = json_sprintf("[%" PRId64 " more bytes: read %s]", left, next_uri);
	else if (turns_over)
		notice = json_sprintf("[that was %s; for the next, read %s]", use->heading,
				      next_uri);
	if (notice)
		json_array_append_new(contents, text_contents(next_uri, notice));
	use->read(use, contents, paging, NULL);
}

static bool find_job(struct resource_use *use, struct error *err)
{
	const struct job *job = job_find(use->name);
	use->device = job ? job->device : record_find(use->name);
	use->job_has_finished = use->part_has_finished = !job;
	return use->device || fail(err, ERR_ARGUMENT, "", "unknown job_id: %s", use->name);
}

/* A job that is made of others has no output of its own. Returns the id of the one to read. */
static char *find_part(struct resource_use *use)
{
	const struct job *job = job_find(use->name);
	OWNED(json) json_t *header = job ? NULL : record_load(use->device, use->name, "job");
	const json_t *parts = job ? job->parts : json_object_get(header, "parts");
	const json_t *part = json_array_get(parts, use->part);
	const char *id = get_text(part, "job_id");
	if (!id)
		return xstrdup(use->name);
	job = job_find(id);
	struct device *device = job ? job->device : record_find(id);
	use->device = device ?: use->device;
	use->part_has_finished = !job;
	use->has_later_part = json_array_get(parts, use->part + 1);
	use->heading = xasprintf("%s: %s", get_text(part, "device_id"), get_text(part, "stage"));
	return xstrdup(id);
}

static bool take_number(const char **query, const char *key, int64_t *out)
{
	if (!**query || !starts_with(*query + 1, key))
		return true;
	const char *digits = *query + 1 + strlen(key);
	size_t count = strspn(digits, "0123456789");
	*out = strtoll(digits, NULL, 10);
	*query = digits + count;
	return count <= 15 && (!**query || **query == '&');
}

bool job_log_read(struct resource_use *use, const char *query, struct error *err)
{
	int64_t offset = 0;
	if (!take_number(&query, "part=", &use->part) || !take_number(&query, "offset=", &offset) ||
	    *query)
		return fail(err, ERR_ARGUMENT, "",
			    "the only queries are ?offset=BYTES and ?part=NUMBER&offset=BYTES");
	if (!find_job(use, err))
		return false;
	OWNED(text) char *id = find_part(use);
	worker_ask(&use->device->worker, &use->exchange, MSG_JOB_LOG,
		   json_pack("{ss sI si sb}", "job_id", id, "offset", (json_int_t)offset,
			     "max_bytes", (int)PAGE_BYTES, "finished", use->part_has_finished),
		   on_page);
	return true;
}

static void on_job_news(struct job_watcher *watcher, const struct job *job)
{
	struct resource_use *use = CONTAINER_OF(watcher, struct resource_use, watcher);
	use->updated(use);
}

bool job_log_subscribe(struct resource_use *use, struct error *err)
{
	struct job *job = job_find(use->name);
	use->watcher = (struct job_watcher){ .progressed = on_job_news, .finished = on_job_news };
	if (job)
		job_watch(job, &use->watcher);
	return find_job(use, err);
}

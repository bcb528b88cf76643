#include "supervisor/tools/resource.h"

#include <stdlib.h>
#include <string.h>

#include "proto/text.h"
#include "supervisor/fleet/fleet.h"
#include "supervisor/fleet/lookup.h"
#include "supervisor/tools/job_log.h"
#include "supervisor/tools/typed.h"

#define JOBS_URI "boardmux://jobs/"
#define UPDATE_EVERY_MS 100

/* Subscriptions whose device is gone, or has no log. A reload may change that. */
static LIST_HEAD(, resource_use) dormant;

static struct resource_use *use_of(struct exchange *exchange)
{
	return CONTAINER_OF(exchange, struct resource_use, exchange);
}

json_t *text_contents(const char *uri, json_t *text)
{
	return json_pack("{ss ss so}", "uri", uri, "mimeType", "text/plain", "text", text);
}

static void on_device_read(struct exchange *exchange, json_t *result, const struct error *err)
{
	struct resource_use *use = use_of(exchange);
	OWNED(buffer) struct buffer text = { 0 };
	size_t index;
	json_t *line;
	json_array_foreach(json_object_get(result, "lines"), index, line)
		buffer_printf(&text, "%s\n", get_text(line, "line") ?: "");
	OWNED(json) json_t *contents =
		json_pack("[o]", text_contents(use->uri, text_json(text.data, text.length)));
	struct error fault;
	if (capture_fault(use->device, &fault)) {
		OWNED(text) char *notice = xasprintf("[not being captured: %s]", fault.message);
		json_array_append_new(contents,
				      text_contents(use->uri, text_json(notice, strlen(notice))));
	}
	use->read(use, result ? contents : NULL, NULL, err);
}

static void on_device_located(struct exchange *exchange, json_t *result, const struct error *err)
{
	struct resource_use *use = use_of(exchange);
	if (!result) {
		use->read(use, NULL, NULL, err);
		return;
	}
	worker_watch(&use->device->worker, exchange, MSG_READ,
		     json_pack("{sO sb si si}", "cursor", json_object_get(result, "cursor"),
			       "newest", true, "max_lines", 500, "max_bytes", (int)PAGE_BYTES),
		     0, on_device_read);
}

static bool locate_in_device(struct resource_use *use, const char *from, exchange_fn *located,
			     struct error *err)
{
	struct device *device = lookup_device(use->name, CAN_SERIAL, err);
	if (!device)
		return false;
	use->device = fleet_open_console(device);
	worker_ask(&use->device->worker, &use->exchange, MSG_LOCATE,
		   json_pack("{ss}", "from", from), located);
	return true;
}

static bool read_device(struct resource_use *use, const char *query, struct error *err)
{
	return locate_in_device(use, "recent", on_device_located, err);
}

static void on_device_grown(struct exchange *exchange, json_t *result, const struct error *err)
{
	struct resource_use *use = use_of(exchange);
	bool is_news = use->cursor && result;
	free(use->cursor);
	use->cursor = result ? xstrdup(get_text(result, "cursor")) : NULL;
	if (result)
		timer_start(&use->pause, is_news ? UPDATE_EVERY_MS : 0);
	else
		LIST_INSERT_HEAD(&dormant, use, link);
	use->is_dormant = !result;
	if (is_news)
		use->updated(use);
}

static bool subscribe_to_device(struct resource_use *use, struct error *err);

static void on_pause_over(struct ev_loop *loop, ev_timer *timer, int events)
{
	struct resource_use *use = timer->data;
	struct error err;
	if (!lookup_device(use->name, CAN_SERIAL, &err) ||
	    (!use->cursor && !subscribe_to_device(use, &err)))
		on_device_grown(&use->exchange, NULL, &err);
	else if (use->cursor)
		worker_watch(&use->device->worker, &use->exchange, MSG_AWAIT,
			     json_pack("{ss}", "cursor", use->cursor), NEVER, on_device_grown);
}

void resources_wake_dormant(void)
{
	for (struct resource_use *use; (use = LIST_FIRST(&dormant));) {
		LIST_REMOVE(use, link);
		use->is_dormant = false;
		timer_start(&use->pause, 0);
	}
}

static bool subscribe_to_device(struct resource_use *use, struct error *err)
{
	timer_init(&use->pause, on_pause_over, use);
	return locate_in_device(use, "now", on_device_grown, err);
}

/* Each URI is `prefix`, a percent-encoded name, "/log", and perhaps a query. */
static const struct resource_kind {
	const char *prefix, *uri_template, *name, *doc;
	bool (*read)(struct resource_use *use, const char *query, struct error *err);
	bool (*subscribe)(struct resource_use *use, struct error *err);
} kinds[] = {
	{ DEVICES_URI, DEVICES_URI "{device_id}/log", "device-log",
	  "The newest lines of a device's console. read_serial_log reaches older ones.",
	  read_device, subscribe_to_device },
	{ JOBS_URI, JOBS_URI "{job_id}/log{?part,offset}", "job-log",
	  "The output of a job, in pages from a byte offset. A deploy's comes stage by stage.",
	  job_log_read, job_log_subscribe },
};

static const struct resource_kind *resolve(struct resource_use *use, const char *uri,
					   const char **query, struct error *err)
{
	use->uri = xstrdup(uri);
	for (const struct resource_kind *kind = kinds; kind < kinds + COUNT(kinds); kind++) {
		const char *name =
			starts_with(uri, kind->prefix) ? uri + strlen(kind->prefix) : NULL;
		const char *end = name ? strrchr(name, '/') : NULL;
		if (!end || !(same_text(end, "/log") || starts_with(end, "/log?")))
			continue;
		*query = end + strlen("/log");
		use->name = text_percent_decode(name, end - name);
		if (use->name)
			return kind;
	}
	fail(err, ERR_ARGUMENT, "", "resources/templates/list shows the forms that a URI may have");
	return NULL;
}

bool resource_read(struct resource_use *use, const char *uri, struct error *err)
{
	const char *query;
	const struct resource_kind *kind = resolve(use, uri, &query, err);
	if (typed_is_resource(uri))
		return typed_read_resource(use, err);
	return kind && kind->read(use, query, err);
}

bool resource_subscribe(struct resource_use *use, const char *uri, struct error *err)
{
	const char *query;
	const struct resource_kind *kind = resolve(use, uri, &query, err);
	return kind && kind->subscribe(use, err);
}

void resource_release(struct resource_use *use)
{
	exchange_cancel(&use->exchange);
	job_unwatch(&use->watcher);
	if (use->is_dormant)
		LIST_REMOVE(use, link);
	timer_stop(&use->pause);
	release_text(&use->uri);
	release_text(&use->name);
	release_text(&use->cursor);
	release_text(&use->heading);
}

json_t *resource_list(void)
{
	const struct config *config = fleet_config();
	json_t *resources = json_array();
	for (size_t i = 0; i < config->device_count; i++) {
		const struct device_config *device = &config->devices[i];
		if (!(device->abilities & CAN_SERIAL))
			continue;
		OWNED(text) char *name = text_percent_encode(device->id);
		json_array_append_new(resources, json_pack("{ss++ ss+ ss}", "uri", DEVICES_URI,
							   name, "/log", "name", device->id,
							   " console", "mimeType", "text/plain"));
	}
	typed_list_resources(resources);
	return resources;
}

json_t *resource_templates(void)
{
	json_t *templates = json_array();
	for (const struct resource_kind *kind = kinds; kind < kinds + COUNT(kinds); kind++) {
		json_array_append_new(templates,
				      json_pack("{ss ss ss ss}", "uriTemplate", kind->uri_template,
						"name", kind->name, "description", kind->doc,
						"mimeType", "text/plain"));
	}
	typed_list_templates(templates);
	return templates;
}

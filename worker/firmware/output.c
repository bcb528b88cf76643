#include "worker/firmware/output.h"

#include <inttypes.h>
#include <sys/param.h>

#include "proto/file.h"
#include "proto/text.h"
#include "worker/diagnose/denial.h"
#include "worker/firmware/findings.h"

#define SEARCHED_BYTES (256 * KIB)
#define NOTICE_COST 80

static const char *device_folder;

struct stream {
	int fd; /* -1 if the job printed nothing there. */
	uint64_t stored, printed;
	size_t cost; /* Of all of it, or just past the budget. */
};

void output_init(const char *folder)
{
	device_folder = folder;
}

static void release_stream(struct stream *stream)
{
	release_fd(&stream->fd);
}

static struct stream open_stream(const json_t *body, const char *name)
{
	OWNED(text) char *path =
		xasprintf("%s/jobs/%s/%s", device_folder, get_text(body, "job_id"), name);
	OWNED(text) char *size_key = xasprintf("%s_bytes", name);
	struct stat status;
	struct stream stream = { .fd = file_open_regular(path, &status) };
	stream.stored = stream.fd >= 0 ? status.st_size : 0;
	stream.printed = MAX(stream.stored, (uint64_t)get_int(body, size_key));
	return stream;
}

static void read_range(struct buffer *out, const struct stream *stream, uint64_t from,
		       size_t length)
{
	if (from < stream->stored)
		file_read_part(stream->fd, from, MIN(length, stream->stored - from), out);
}

static void measure(struct stream *stream, size_t budget)
{
	OWNED(buffer) struct buffer start = { 0 };
	read_range(&start, stream, 0, budget + 1);
	stream->cost = text_cost(start.data, start.length);
}

/* The end gets more than the start, since that is where a failure is usually told. */
static struct buffer head_and_tail(const struct stream *stream, size_t budget)
{
	struct buffer text = { 0 };
	read_range(&text, stream, 0, budget);
	if (stream->cost <= budget)
		return text;

	size_t room = budget - MIN(budget, NOTICE_COST);
	buffer_truncate(&text, text_head_within(text.data, text.length, room / 3));
	OWNED(buffer) struct buffer end = { 0 };
	read_range(&end, stream, stream->stored - MIN(stream->stored, budget), budget);
	size_t kept = text_tail_within(end.data, end.length, room - room / 3);

	buffer_printf(&text, "\n[... %" PRIu64 " bytes left out; log_uri has more ...]\n",
		      stream->printed - text.length - kept);
	buffer_add(&text, end.data + end.length - kept, kept);
	return text;
}

static json_t *excerpt(const struct stream *stream, size_t budget, bool plain)
{
	OWNED(buffer) struct buffer raw = head_and_tail(stream, budget);
	OWNED(buffer) struct buffer stripped = { 0 };
	if (plain)
		text_add_plain(&stripped, raw.data, raw.length);
	return plain ? text_json(stripped.data, stripped.length) : text_json(raw.data, raw.length);
}

static void add_denial(json_t *summary, const json_t *body)
{
	const json_t *access = json_object_get(body, "access");
	if (!access)
		return;
	OWNED(stream) struct stream log = open_stream(body, "log");
	measure(&log, SEARCHED_BYTES);
	OWNED(buffer) struct buffer raw = head_and_tail(&log, SEARCHED_BYTES);
	OWNED(buffer) struct buffer plain = { 0 };
	text_add_plain(&plain, raw.data, raw.length);
	OWNED(text) char *hint = denial_hint(&plain, access);
	if (hint)
		set_text(summary, "denial", hint);
}

void output_summary(struct request *request)
{
	const json_t *body = request->body;
	OWNED(json) json_t *found = json_object();
	OWNED(stream) struct stream log = open_stream(body, "log");
	if (!get_flag(body, "plain") && log.stored)
		findings_add(found, log.fd, get_flag(body, "failed"), get_flag(body, "is_flasher"));
	size_t budget = get_int(body, "max_bytes") - json_text_size(found);
	OWNED(stream) struct stream out = open_stream(request->body, "stdout");
	OWNED(stream) struct stream errors = open_stream(request->body, "stderr");
	measure(&out, budget);
	measure(&errors, budget);

	/* Each has half the budget, and whatever the other leaves. */
	size_t for_errors = MIN(errors.cost, budget - MIN(out.cost, budget / 2));
	size_t for_out = budget - for_errors;
	bool plain = get_flag(request->body, "plain");
	json_t *summary = json_pack("{so so sb}", "stdout", excerpt(&out, for_out, plain), "stderr",
				    excerpt(&errors, for_errors, plain), "truncated",
				    out.cost > for_out || errors.cost > for_errors);
	json_object_update(summary, found);
	add_denial(summary, request->body);
	request_reply(request, summary);
}

void output_page(struct request *request)
{
	uint64_t offset = get_int(request->body, "offset");
	size_t budget = get_int(request->body, "max_bytes");
	OWNED(stream) struct stream log = open_stream(request->body, "log");
	OWNED(buffer) struct buffer bytes = { 0 };
	read_range(&bytes, &log, offset, budget);

	/* A character that is cut off waits for the next page, unless nothing more can come. */
	bool is_last = get_flag(request->body, "finished") && offset + bytes.length >= log.stored;
	size_t length = is_last ? bytes.length : text_whole_length(bytes.data, bytes.length);
	length = text_head_within(bytes.data, length, budget);
	request_reply(request, json_pack("{so sI sI}", "text", text_json(bytes.data, length),
					 "next_offset", (json_int_t)offset + (json_int_t)length,
					 "size", (json_int_t)log.stored));
}

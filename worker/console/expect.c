#include "worker/console/expect.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proto/clock.h"
#include "proto/regex.h"
#include "proto/text.h"
#include "worker/console/echo.h"
#include "worker/console/lines.h"
#include "worker/console/watch.h"

#define OUTPUT_COST_MAX (28 * KIB)
#define HEX_BYTES_MAX (4 * KIB)
/* Less than is kept, so that a match is seen before it is dropped. */
#define SEARCH_EVERY (8 * KIB)

struct expecting {
	struct watch watch;
	struct lines lines;
	struct regex *pattern;
	bool pattern_has_cr, wants_hex;
	struct cursor from;
	struct echo echo;
	struct buffer output; /* Plain, whole lines. */
	size_t unsearched;
	uint64_t dropped, lost;
};

static void release_expecting(struct watch *watch)
{
	struct expecting *expecting = CONTAINER_OF(watch, struct expecting, watch);
	release_lines(&expecting->lines);
	release_regex(&expecting->pattern);
	release_buffer(&expecting->output);
	free(expecting);
}

static void add_line(struct expecting *expecting, const struct item *line)
{
	struct buffer *output = &expecting->output;
	size_t start = output->length;
	text_add_plain(output, line->bytes, line->length);
	if (echo_take(&expecting->echo, output->data + start, output->length - start))
		buffer_truncate(output, start);
	else if (!line->partial)
		buffer_add_text(output, "\n");
	expecting->unsearched += line->length + 1;
}

/* What may be the start of the echo is held back, until the last watch for it is over. */
static void add_unfinished(struct expecting *expecting, bool is_late)
{
	struct buffer *output = &expecting->output;
	size_t start = output->length;
	text_add_plain(output, expecting->lines.gathered.data,
		       lines_clean_length(&expecting->lines));
	const char *line = output->data + start;
	size_t length = output->length - start;
	if (is_late ? echo_is(&expecting->echo, line, length)
		    : echo_may_become(&expecting->echo, line, length)) {
		buffer_truncate(output, start);
		expecting->echo.was_hidden |= is_late;
	}
}

static void keep_newest(struct expecting *expecting)
{
	struct buffer *output = &expecting->output;
	size_t budget = OUTPUT_COST_MAX - (expecting->wants_hex ? 2 * HEX_BYTES_MAX : 0);
	size_t excess = output->length - text_tail_within(output->data, output->length, budget);
	buffer_consume(output, excess);
	expecting->dropped += excess;
}

/* The newest bytes of the answer, as they came. */
static void add_hex(json_t *result, struct cursor from)
{
	const struct log *log = console_log(NULL);
	uint64_t omitted =
		log->end.bytes - from.bytes - MIN(log->end.bytes - from.bytes, HEX_BYTES_MAX);
	from.bytes += omitted;
	OWNED(buffer) struct buffer bytes = { 0 };
	OWNED(reader) struct reader reader;
	reader_init(&reader, log, &from);
	for (struct record record; reader_next(&reader, &record);) {
		if (record.kind == RECORD_DATA)
			buffer_add(&bytes, record.bytes, record.length);
	}
	OWNED(text) char *hex = text_hex(buffer_text(&bytes), bytes.length);
	set_text(result, "output_hex", hex);
	if (omitted)
		set_int(result, "omitted_hex_bytes", (int64_t)omitted);
}

static void finish(struct expecting *expecting, bool matched)
{
	struct item unfinished;
	/* For the cursor's sake; the text is in the output already. */
	lines_take_unfinished(&expecting->lines, &unfinished);
	keep_newest(expecting);
	json_t *result = json_pack("{sb so so}", "matched", matched, "output",
				   text_json(expecting->output.data, expecting->output.length),
				   "cursor", cursor_json(&expecting->lines.done));
	json_object_set(result, "from", json_object_get(expecting->watch.request->body, "cursor"));
	if (expecting->dropped)
		set_int(result, "omitted_bytes", (int64_t)expecting->dropped);
	if (expecting->lost)
		set_int(result, "lost_bytes", (int64_t)expecting->lost);
	if (expecting->wants_hex)
		add_hex(result, expecting->from);
	set_flag(result, "hid_echo", expecting->echo.was_hidden);
	watch_finish(&expecting->watch, result);
}

/* The output's lines end with LF alone, so a pattern that names CR is tried with CR LF too. */
static enum regex_result find(const struct expecting *expecting)
{
	const char *text = buffer_text(&expecting->output);
	enum regex_result result =
		regex_find(expecting->pattern, text, expecting->output.length, 0);
	if (result != REGEX_NO_MATCH || !expecting->pattern_has_cr || !strchr(text, '\n'))
		return result;
	OWNED(buffer) struct buffer sent = { 0 };
	buffer_add_text(&sent, expecting->echo.was_hidden ? "\r\n" : ""); /* The echo's own. */
	for (; *text; text++) {
		if (*text == '\n')
			buffer_add_text(&sent, "\r");
		buffer_add(&sent, text, 1);
	}
	return regex_find(expecting->pattern, sent.data, sent.length, 0);
}

/* Returns whether the watch goes on. */
static bool search(struct expecting *expecting)
{
	expecting->unsearched = 0;
	enum regex_result result = expecting->pattern ? find(expecting) : REGEX_NO_MATCH;
	struct error err;
	if (result == REGEX_MATCH) {
		finish(expecting, true);
	} else if (result == REGEX_RUNAWAY) {
		regex_fail_runaway(expecting->pattern, &err);
		watch_fail(&expecting->watch, &err);
	}
	return result == REGEX_NO_MATCH;
}

static void step(struct watch *watch)
{
	struct expecting *expecting = CONTAINER_OF(watch, struct expecting, watch);
	struct lines *lines = &expecting->lines;
	bool is_late = clock_steady_ms() >= watch->deadline_ms;
	for (struct item item; lines_next(lines, &item);) {
		if (item.kind == ITEM_LINE)
			add_line(expecting, &item);
		else if (item.kind == ITEM_LOSS)
			expecting->lost += item.length;
		if (expecting->unsearched < SEARCH_EVERY)
			continue;
		if (!search(expecting))
			return;
		keep_newest(expecting);
		if (!is_late && watch_yields(watch))
			return;
	}
	size_t whole_lines = expecting->output.length;
	add_unfinished(expecting, is_late && watch->request->type == MSG_EXPECT);
	if (!search(expecting))
		return;
	if (is_late) {
		finish(expecting, false);
		return;
	}
	buffer_truncate(&expecting->output, whole_lines);
	watch_wake_at(watch, watch->deadline_ms);
}

void expect_answer(struct request *request)
{
	struct cursor from;
	const struct log *log = watch_origin(request, &from);
	if (!log)
		return;
	const char *pattern = get_text(request->body, "expect");
	struct expecting *expecting = xcalloc(1, sizeof(*expecting));
	lines_init(&expecting->lines, log, &from, LINE_LENGTH_MAX);
	expecting->pattern =
		pattern ? regex_compile(pattern, "expect", &(struct error){ 0 }) : NULL;
	expecting->pattern_has_cr = pattern && (strchr(pattern, '\r') || strstr(pattern, "\\r"));
	expecting->wants_hex = get_flag(request->body, "wants_hex");
	expecting->from = from;
	echo_init(&expecting->echo, get_text(request->body, "echo") ?: "");
	watch_start(&expecting->watch, request, step, release_expecting);
}

/* The input is a board's output. Its lines must not depend on the pieces that it came in. */
#include "worker/console/lines.h"
#include "proto/file.h"
#include "proto/text.h"
#include "tests/fuzz/fuzz.h"

#define FOLDER SCRATCH "/log"
#define SHORT_LINE_MAX 24 /* So that short inputs pass the limit. */

static void check_text(const char *bytes, size_t length)
{
	OWNED(json) json_t *json = text_json(bytes, length);
	check_json(json);
	assert(text_cost(bytes, length) == json_text_size(json) - 2);
	size_t head = text_head_within(bytes, length, length / 2);
	size_t tail = text_tail_within(bytes, length, length / 2);
	assert(text_cost(bytes, head) <= length / 2);
	assert(text_cost(bytes + length - tail, tail) <= length / 2);
	OWNED(buffer) struct buffer plain = { 0 };
	text_add_plain(&plain, bytes, length);
	assert(!memchr(buffer_text(&plain), '\033', plain.length));
	assert(strlen(buffer_text(&plain)) == plain.length);
}

static void check_read_again(const struct log *log, const struct item *item)
{
	OWNED(json) json_t *word = cursor_json(&item->start);
	struct cursor start;
	assert(cursor_parse(&start, json_string_value(word)));
	OWNED(lines) struct lines lines;
	lines_init(&lines, log, &start, SHORT_LINE_MAX);
	struct item again;
	assert(lines_next(&lines, &again) && again.length == item->length);
	assert(memcmp(again.bytes, item->bytes, item->length) == 0);
}

static struct buffer split(const char *bytes, size_t length, bool in_pieces)
{
	file_remove(FOLDER);
	struct log *log = log_open(FOLDER, MIB, &(struct error){ 0 });
	assert(log);
	struct buffer seen = { 0 };
	struct lines lines;
	lines_init(&lines, log, &log->end, SHORT_LINE_MAX);
	for (size_t at = 0, size; at < length; at += size) {
		size = in_pieces ? input_piece_size(length - at) : length;
		log_append(log, bytes + at, size, 1);
		for (struct item item; lines_next(&lines, &item);) {
			assert(item.kind == ITEM_LINE && item.length <= SHORT_LINE_MAX);
			buffer_add(&seen, item.bytes, item.length);
			buffer_add_text(&seen, item.partial ? "\r" : "\n");
			if (in_pieces)
				check_read_again(log, &item);
		}
	}
	release_lines(&lines);
	log_close(log);
	return seen;
}

FUZZ_TARGET(lines)
{
	OWNED(buffer) struct buffer at_once = split(bytes, length, false);
	OWNED(buffer) struct buffer in_pieces = split(bytes, length, true);
	check_same_bytes(&at_once, &in_pieces);
	check_text(bytes, length);
}

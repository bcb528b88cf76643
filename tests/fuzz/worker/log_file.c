/* The input is the files of a log, one after another. Each starts at the format's magic word. */
#include "proto/file.h"
#include "tests/fuzz/fuzz.h"
#include "worker/console/lines.h"

#define FOLDER SCRATCH "/log"
#define MAGIC "BMUXLOG\n"
#define FRESH "fresh output"

static void save_segments(const char *bytes, size_t length)
{
	file_remove(FOLDER);
	folder_make(FOLDER);
	for (size_t at = 0, size, number = 0; at < length; at += size, number++) {
		const char *next = memmem(bytes + at + 1, length - at - 1, MAGIC, strlen(MAGIC));
		size = next ? (size_t)(next - bytes) - at : length - at;
		OWNED(text) char *path = xasprintf(FOLDER "/%016zx.seg", number);
		input_save(path, bytes + at, size);
	}
}

static void read_to_end(const struct log *log, const struct cursor *from, struct buffer *last_line)
{
	OWNED(lines) struct lines lines;
	lines_init(&lines, log, from, LINE_LENGTH_MAX);
	for (struct item item; lines_next(&lines, &item);) {
		if (item.kind != ITEM_LINE)
			continue;
		buffer_truncate(last_line, 0);
		buffer_add(last_line, item.bytes, item.length);
	}
}

FUZZ_TARGET(log_file)
{
	save_segments(bytes, length);
	struct error err = { 0 };
	struct log *log = log_open(FOLDER, MIB, &err);
	if (!log) {
		check_error(&err);
		return;
	}
	OWNED(buffer) struct buffer line = { 0 };
	read_to_end(log, &(struct cursor){ .log_id = log->end.log_id }, &line);
	read_to_end(log, &log->boot, &line);

	/* Whatever was there, new output can be read, also after a restart. */
	struct cursor old_end = log->end;
	log_append(log, FRESH "\n", strlen(FRESH "\n"), 1);
	bool is_past_any_real_log = log->end.bytes > INT64_MAX || log->end.marks > INT64_MAX;
	log_close(log);
	log = log_open(FOLDER, MIB, &err);
	assert(log);
	read_to_end(log, &old_end, &line);
	assert(is_past_any_real_log || same_text(buffer_text(&line), FRESH));
	log_close(log);
}

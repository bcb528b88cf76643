#include "worker/profile/capture_feed.h"

#include <string.h>
#include <sys/param.h>

#include "proto/text.h"
#include "worker/console/console.h"
#include "worker/profile/capture_news.h"
#include "worker/profile/csv.h"
#include "worker/profile/encoding.h"

#define LINE_BYTES_MAX (128 * KIB) /* Holds the largest record, however its hex is spaced. */
#define LOOK_BACK 64
#define HEX_LETTERS "0123456789abcdefABCDEFxX ,:\t"

static bool add_line(struct feed *feed, struct buffer *line, bool is_ended, struct error *err)
{
	if (feed->plan.echoes)
		capture_news_echo(buffer_text(line));
	buffer_add_text(line, is_ended ? "\n" : "");
	return capture_file_add(&feed->file, line->data, line->length, err);
}

static bool add_row(struct feed *feed, const json_t *cells, struct error *err)
{
	OWNED(buffer) struct buffer row = { 0 };
	csv_add_row(&row, cells, feed->plan.separator);
	return add_line(feed, &row, true, err);
}

static bool could_be_hex(const char *text)
{
	return text[strspn(text, " \t")] && !text[strspn(text, HEX_LETTERS)];
}

/* The rest of a line of hex would shift every record after it. A prompt before it does not. */
static void look_back(struct feed *feed, struct cursor *from)
{
	struct cursor earlier = *from;
	earlier.bytes -= MIN(from->bytes, LOOK_BACK);
	OWNED(reader) struct reader reader;
	OWNED(buffer) struct buffer before = { 0 };
	reader_init(&reader, console_log(NULL), &earlier);
	for (struct record record;
	     reader.wanted.bytes < from->bytes && reader_next(&reader, &record);) {
		if (record.kind == RECORD_DATA)
			buffer_add(&before, record.bytes, record.length);
	}
	buffer_truncate(&before, MIN(before.length, from->bytes - earlier.bytes));
	const char *end = buffer_text(&before) + before.length;
	const char *begun = end;
	while (begun > buffer_text(&before) && begun[-1] != '\r' && begun[-1] != '\n')
		begun--;
	from->phase = !before.length || end[-1] == '\n' ? AT_LINE_START
		      : end[-1] == '\r'                 ? AFTER_CR
							: MID_LINE;
	feed->is_line_open = feed->plan.kind == CAPTURE_HEX_RECORDS && could_be_hex(begun);
	/* Its end makes no line if that is all that is left of it. */
	if (feed->is_line_open)
		*from = (struct cursor){ from->log_id, from->bytes - 1, from->marks, MID_LINE };
}

void feed_init(struct feed *feed, struct capture_plan *plan, struct capture_file *file,
	       const struct cursor *from)
{
	*feed = (struct feed){ .plan = *plan, .file = *file };
	plan->format = NULL;
	*file = (struct capture_file){ 0 };
	struct cursor start = *from;
	look_back(feed, &start);
	lines_init(&feed->lines, console_log(NULL), &start, LINE_BYTES_MAX);
}

void release_feed(struct feed *feed)
{
	release_record_format(&feed->plan.format);
	release_capture_file(&feed->file);
	release_lines(&feed->lines);
	release_buffer(&feed->begun);
}

bool feed_is_complete(const struct feed *feed)
{
	return feed->plan.goal && feed->count >= feed->plan.goal;
}

static bool add_record(struct feed *feed, const char *record, size_t size, struct error *err)
{
	OWNED(json) json_t *cells = record_format_cells(feed->plan.format, record, size);
	if (!add_row(feed, cells, err))
		return false;
	feed->bad_crcs += !record_format_crc_fits(feed->plan.format, record, size);
	feed->count += feed->plan.counts_records ? 1 : (int64_t)size;
	return true;
}

static bool take_bytes(struct feed *feed, const char *bytes, size_t length, struct error *err)
{
	if (feed->plan.kind == CAPTURE_BYTES) {
		length = MIN(length, (size_t)(feed->plan.goal - feed->count));
		feed->count += (int64_t)length;
		return capture_file_add(&feed->file, bytes, length, err);
	}
	size_t size = record_format_size(feed->plan.format);
	buffer_add(&feed->begun, bytes, length);
	for (; feed->begun.length >= size && !feed_is_complete(feed);
	     buffer_consume(&feed->begun, size)) {
		if (!add_record(feed, feed->begun.data, size, err))
			return false;
	}
	return true;
}

/* With a field that runs to the end, each line is one record. Otherwise they form one stream. */
static bool take_hex(struct feed *feed, const char *line, bool is_ended, struct error *err)
{
	const struct record_format *format = feed->plan.format;
	OWNED(buffer) struct buffer bytes = { 0 };
	bool is_hex = is_ended && !feed->is_line_open && text_add_from_hex(&bytes, line);
	feed->is_line_open = !is_ended && could_be_hex(line);
	if (is_hex && !bytes.length)
		return true;
	if (is_hex && !record_format_is_open(format))
		return take_bytes(feed, bytes.data, bytes.length, err);
	if (is_hex && bytes.length >= record_format_size(format))
		return add_record(feed, bytes.data, bytes.length, err);
	feed->lines_skipped++;
	return true;
}

static bool take_line(struct feed *feed, const struct item *item, bool is_ended, struct error *err)
{
	OWNED(buffer) struct buffer line = { 0 };
	encoding_decode(&line, item->bytes, item->length, false);
	if (feed->plan.kind == CAPTURE_HEX_RECORDS)
		return take_hex(feed, buffer_text(&line), is_ended, err);
	feed->count += is_ended;
	return add_line(feed, &line, is_ended, err);
}

static bool fail_as_loss(uint64_t length, struct error *err)
{
	return fail(err, ERR_STORAGE, "", "%llu bytes are missing from the console log",
		    (unsigned long long)length);
}

static bool read_bytes(struct feed *feed, struct error *err)
{
	struct record record;
	while (!feed_is_complete(feed) && reader_next(&feed->lines.reader, &record)) {
		if (record.kind == RECORD_LOSS)
			return fail_as_loss(record.length, err);
		if (record.kind == RECORD_DATA &&
		    !take_bytes(feed, record.bytes, record.length, err))
			return false;
	}
	return true;
}

static bool read_lines(struct feed *feed, bool is_last, struct error *err)
{
	struct item item;
	while (!feed_is_complete(feed) && lines_next(&feed->lines, &item)) {
		if (item.kind == ITEM_LOSS)
			return fail_as_loss(item.length, err);
		/* Only the length limit leaves a text line open; a reset or an unplug ends it. */
		bool is_ended = !item.partial || (feed->plan.kind == CAPTURE_TEXT &&
						  item.length < LINE_BYTES_MAX / 2);
		if (item.kind == ITEM_LINE && !take_line(feed, &item, is_ended, err))
			return false;
	}
	/* A record that has no fixed size may lack its end. */
	bool can_end_early = !feed->plan.format || !record_format_is_open(feed->plan.format);
	return !is_last || feed_is_complete(feed) || !lines_take_unfinished(&feed->lines, &item) ||
	       take_line(feed, &item, can_end_early, err);
}

static bool add_header(struct feed *feed, struct error *err)
{
	OWNED(json) json_t *names = feed->plan.format && !feed->file.size
					    ? record_format_header(feed->plan.format)
					    : NULL;
	return !names || add_row(feed, names, err);
}

bool feed_advance(struct feed *feed, bool is_last, struct error *err)
{
	bool has_lines = feed->plan.kind == CAPTURE_TEXT || feed->plan.kind == CAPTURE_HEX_RECORDS;
	bool is_read = add_header(feed, err) &&
		       (has_lines ? read_lines(feed, is_last, err) : read_bytes(feed, err));
	return capture_file_flush(&feed->file, err) && is_read;
}

char *feed_summary(const struct feed *feed)
{
	OWNED(buffer) struct buffer text = { 0 };
	buffer_printf(&text, "%lld", (long long)feed->count);
	if (feed->count < feed->plan.goal)
		buffer_printf(&text, " of %lld", (long long)feed->plan.goal);
	buffer_printf(&text, " %s%s",
		      !feed->plan.goal            ? "line"
		      : feed->plan.counts_records ? "record"
						  : "byte",
		      MAX(feed->count, feed->plan.goal) == 1 ? "" : "s");
	if (feed->bad_crcs)
		buffer_printf(&text, "; records with a wrong CRC: %lld", (long long)feed->bad_crcs);
	if (feed->lines_skipped)
		buffer_printf(&text, "; lines skipped: %lld", (long long)feed->lines_skipped);
	return xstrdup(text.data);
}

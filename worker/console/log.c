#include "worker/console/log.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>
#include <unistd.h>

#include "proto/clock.h"
#include "proto/file.h"
#include "worker/console/holder.h"

#define SEGMENTS_PER_LOG 32
#define MARK_MAX 768
#define END_FILE "end.v1"
#define STORAGE_HINT "Make room or fix the permissions there, or use another --state-dir."

static char *segment_name(uint64_t number)
{
	return xasprintf("%016" PRIx64 ".seg", number);
}

int log_open_segment(const struct log *log, const struct log_segment *segment)
{
	OWNED(text) char *name = segment_name(segment->number);
	return openat(log->folder, name, O_RDONLY | O_CLOEXEC);
}

static struct log_segment *newest(struct log *log)
{
	return &log->segments[log->segment_count - 1];
}

static void drop_oldest(struct log *log)
{
	OWNED(text) char *name = segment_name(log->segments[0].number);
	unlinkat(log->folder, name, 0);
	memmove(log->segments, log->segments + 1, --log->segment_count * sizeof(*log->segments));
}

static void add_segment(struct log *log, struct log_segment segment)
{
	if (log->segment_count == LOG_SEGMENTS_MAX)
		drop_oldest(log);
	log->segments[log->segment_count++] = segment;
	log->next_number = segment.number + 1;
}

static void make_room(struct log *log, uint64_t needed)
{
	for (size_t i = 0; i < log->segment_count; i++)
		needed += log->segments[i].size;
	while (needed > log->limit && log->segment_count > 1) {
		needed -= log->segments[0].size;
		drop_oldest(log);
	}
}

static bool write_to_new_segment(struct log *log, const struct buffer *record)
{
	OWNED(buffer) struct buffer bytes = { 0 };
	segment_add_header(&bytes,
			   &(struct segment_header){ LOG_FORMAT_VERSION, log->end, log->boot });
	buffer_add(&bytes, record->data, record->length);

	OWNED(text) char *name = segment_name(log->next_number);
	OWNED(fd) int fd = openat(log->folder, name,
				  O_WRONLY | O_APPEND | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	if (fd < 0 || !file_write_all(fd, bytes.data, bytes.length)) {
		int cause = errno;
		unlinkat(log->folder, name, 0);
		errno = cause;
		return false;
	}
	log->fd = take_fd(&fd);
	add_segment(log, (struct log_segment){ log->next_number, log->end, bytes.length });
	return true;
}

static bool write_record(struct log *log, const struct buffer *record)
{
	if (log->fd >= 0 && file_write_all(log->fd, record->data, record->length)) {
		log->bookmarks[log->bookmarks_made++ % COUNT(log->bookmarks)] =
			(struct log_bookmark){ log->end, newest(log)->number, newest(log)->size };
		newest(log)->size += record->length;
		return true;
	}
	release_fd(&log->fd); /* Readers stop at a torn record, so nothing may follow it. */
	return write_to_new_segment(log, record);
}

/* The file is made with the log and then overwritten in place, which a full disk allows. */
static void save_end(const struct log *log)
{
	OWNED(buffer) struct buffer bytes = { 0 };
	segment_add_header(&bytes,
			   &(struct segment_header){ LOG_FORMAT_VERSION, log->end, log->boot });
	OWNED(fd) int fd = openat(log->folder, END_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	file_write_all(fd, bytes.data, bytes.length);
}

/* Returns whether the disk had refused the latest records. Cursors may count them all the same. */
static bool restore_end(struct log *log)
{
	OWNED(fd) int fd = openat(log->folder, END_FILE, O_RDONLY | O_CLOEXEC);
	struct segment_header saved;
	if (fd < 0 || !segment_read_header(fd, &saved) || saved.start.log_id != log->end.log_id ||
	    !cursor_before(&log->end, &saved.start))
		return false;
	log->end = saved.start;
	log->boot = saved.boot;
	return true;
}

static void store(struct log *log, enum record_kind kind, const char *bytes, size_t length,
		  int64_t time_ms)
{
	struct record record = { kind, time_ms, bytes, length };
	OWNED(buffer) struct buffer encoded = { 0 };
	buffer_reserve(&encoded, RECORD_HEADER_SIZE + length);
	segment_add_record(&encoded, &record);
	make_room(log,
		  2 * SEGMENT_HEADER_SIZE + encoded.length); /* A new segment's, and END_FILE. */

	/* On a full disk, new output is worth more than old. */
	bool is_stored = write_record(log, &encoded);
	if (!is_stored && (errno == ENOSPC || errno == EDQUOT) && log->segment_count > 1) {
		drop_oldest(log);
		is_stored = write_record(log, &encoded);
	}
	if (kind == RECORD_BOOT_MARK)
		log->boot = log->end;
	record_advance(&record, &log->end);
	if (kind == RECORD_DATA)
		log->end.phase = bytes[length - 1] == '\n'   ? AT_LINE_START
				 : bytes[length - 1] == '\r' ? AFTER_CR
							     : MID_LINE;
	if (is_stored)
		return;
	log->refused_bytes += kind == RECORD_DATA ? length : 0;
	save_end(log);
}

void log_append(struct log *log, const char *bytes, size_t length, int64_t time_ms)
{
	uint64_t target = log->limit / SEGMENTS_PER_LOG;
	while (length) {
		size_t part = MIN(length, RECORD_MAX);
		uint64_t size = log->fd >= 0 ? newest(log)->size : 0;
		/* Segments end with a line where they can, so the oldest kept line is whole. */
		const char *line_end = size >= target ? memchr(bytes, '\n', part) : NULL;
		if (line_end)
			part = line_end + 1 - bytes;
		store(log, RECORD_DATA, bytes, part, time_ms);
		if (line_end || size >= 2 * target)
			release_fd(&log->fd);
		bytes += part;
		length -= part;
	}
}

bool log_mark_is_boot(const char *type)
{
	return same_text(type, "flash") || same_text(type, "reset") || same_text(type, "power_on");
}

void log_mark(struct log *log, const char *type, const char *detail)
{
	OWNED(buffer) struct buffer text = { 0 };
	buffer_add(&text, type, strlen(type) + 1);
	buffer_add_text(&text, detail);
	if (log->fd >= 0 && newest(log)->size >= 2 * (log->limit / SEGMENTS_PER_LOG))
		release_fd(&log->fd);
	store(log, log_mark_is_boot(type) ? RECORD_BOOT_MARK : RECORD_MARK, text.data,
	      MIN(text.length, MARK_MAX), clock_wall_ms());
}

/* A file that a crash left without a whole header holds nothing, and goes. */
static bool adopt_segment(struct log *log, const char *path, const char *name, struct error *err)
{
	struct log_segment segment = { .number = strtoull(name, NULL, 16) };
	OWNED(text) char *expected = segment_name(segment.number);
	if (!same_text(name, expected))
		return true;

	OWNED(fd) int fd = log_open_segment(log, &segment);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) < 0)
		return fail(err, ERR_STORAGE, STORAGE_HINT, "cannot read %s/%s: %m", path, name);
	struct segment_header header;
	if (!segment_read_header(fd, &header)) {
		unlinkat(log->folder, name, 0);
		return true;
	}
	if (header.version != LOG_FORMAT_VERSION)
		return fail(err, ERR_STORAGE, "Upgrade boardmux, or move that folder away.",
			    "the log in %s has format %u, and this boardmux knows only format %d",
			    path, header.version, LOG_FORMAT_VERSION);
	segment.start = log->end = header.start;
	segment.size = status.st_size;
	log->boot = header.boot;
	add_segment(log, segment);
	return true;
}

/* Finds the end of the newest segment, and appends there unless it is torn. */
static void resume(struct log *log)
{
	struct log_segment *segment = newest(log);
	OWNED(segment_scan) struct segment_scan scan = { .fd = log_open_segment(log, segment),
							 .offset = SEGMENT_HEADER_SIZE };
	for (struct record record; segment_next(&scan, &record);) {
		if (record.kind == RECORD_BOOT_MARK)
			log->boot = log->end;
		record_advance(&record, &log->end);
	}
	if (restore_end(log))
		return;
	OWNED(text) char *name = segment_name(segment->number);
	if (scan.offset == segment->size)
		log->fd = openat(log->folder, name, O_WRONLY | O_APPEND | O_CLOEXEC);
	else /* Whatever follows the tear counts as lost. */
		log->end.bytes += segment->size - scan.offset;
}

static bool load(struct log *log, const char *path, struct error *err)
{
	if (folder_make(path))
		log->folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (log->folder < 0)
		return fail(err, ERR_STORAGE, STORAGE_HINT, "cannot keep a log in %s: %m", path);
	if (!holder_lock(log->folder)) {
		OWNED(text) char *holder = holder_describe(path);
		return fail(err, ERR_PORT_BUSY, "Use that server, or stop it and call again.",
			    "it is busy: another boardmux server captures it, through %s", holder);
	}

	OWNED(json) json_t *names = folder_list(path);
	size_t index;
	json_t *name;
	json_array_foreach(names, index, name) {
		if (!adopt_segment(log, path, json_string_value(name), err))
			return false;
	}
	if (log->segment_count) {
		resume(log);
		return true;
	}
	if (getrandom(&log->end.log_id, sizeof(log->end.log_id), GRND_NONBLOCK) < 0)
		log->end.log_id = (uint32_t)clock_wall_ms();
	log->boot = log->end;
	return write_to_new_segment(log, &(struct buffer){ 0 }) ||
	       fail(err, ERR_STORAGE, STORAGE_HINT, "cannot keep a log in %s: %m", path);
}

struct log *log_open(const char *path, uint64_t limit, struct error *err)
{
	struct log *log = xcalloc(1, sizeof(*log));
	log->folder = log->fd = -1;
	log->limit = limit;
	if (!load(log, path, err)) {
		log_close(log);
		return NULL;
	}
	save_end(log);
	return log;
}

void log_close(struct log *log)
{
	if (!log)
		return;
	release_fd(&log->fd);
	release_fd(&log->folder);
	free(log);
}

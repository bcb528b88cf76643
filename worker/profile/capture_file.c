#include "worker/profile/capture_file.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "proto/file.h"
#include "worker/profile/folder.h"

#define COUNTERS ".cap_seq" /* The last number of each pattern, where termapy keeps it. */
#define COUNTERS_KEPT 256
#define COUNTERS_BYTES_MAX (512 * KIB)
#define NUMBER_START "$(n0"
#define DIGITS_MAX 3
#define NEIGHBOURS_MAX 999
#define UNWRITTEN_MAX (64 * KIB)
#define OPEN_MAX 16 /* More than commands can nest. */

static int open_fds[OPEN_MAX]; /* 0 for none. */

static void replace_open_fd(int old, int fresh)
{
	for (size_t i = 0; i < COUNT(open_fds); i++) {
		if (open_fds[i] == old) {
			open_fds[i] = fresh;
			return;
		}
	}
}

bool capture_file_check_idle(const char *name, struct error *err)
{
	OWNED(fd) int fd = folder_open(CAPTURES, name, O_RDONLY, &(struct error){ 0 });
	struct stat named;
	struct stat held;
	for (size_t i = 0; fd >= 0 && i < COUNT(open_fds); i++) {
		if (open_fds[i] && fstat(fd, &named) == 0 && fstat(open_fds[i], &held) == 0 &&
		    named.st_dev == held.st_dev && named.st_ino == held.st_ino)
			return fail(err, ERR_BUSY, "/cap.stop ends a capture.",
				    "A capture is still writing to %s", name);
	}
	return true;
}

/* The first `$(n000)` in `text`, or NULL. */
static const char *find_number(const char *text, int *digits)
{
	for (const char *at = text; (at = strstr(at, NUMBER_START)); at++) {
		const char *zeros = at + strlen("$(n");
		*digits = (int)strspn(zeros, "0");
		if (zeros[*digits] == ')')
			return at;
	}
	return NULL;
}

static char *with_number(const char *pattern, int number)
{
	OWNED(buffer) struct buffer name = { 0 };
	int digits;
	for (const char *at; (at = find_number(pattern, &digits)); pattern = strchr(at, ')') + 1)
		buffer_printf(&name, "%.*s%0*d", (int)(at - pattern), pattern, digits, number);
	return xasprintf("%s%s", buffer_text(&name), pattern);
}

bool capture_file_check(const char *pattern, struct error *err)
{
	int digits;
	if (!*pattern || strlen(pattern) > NAME_MAX)
		return fail(err, ERR_ARGUMENT, "", "A capture's name must have 1 to 255 bytes");
	if (find_number(pattern, &digits) && digits > DIGITS_MAX)
		return fail(err, ERR_ARGUMENT, "", "A name's number has at most 3 digits: $(n000)");
	struct error fault;
	OWNED(fd) int fd = folder_open(CAPTURES, pattern, O_RDONLY, &fault);
	if (fd < 0 && fault.kind == ERR_FORBIDDEN) {
		*err = fault;
		return false;
	}
	return true;
}

static bool exists(const char *name)
{
	OWNED(json) json_t *description = folder_describe(CAPTURES, name);
	return description != NULL;
}

static json_t *load_counters(void)
{
	OWNED(buffer) struct buffer text = { 0 };
	folder_read(CAPTURES, COUNTERS, COUNTERS_BYTES_MAX, &text, &(struct error){ 0 });
	OWNED(json) json_t *counters = json_loads(buffer_text(&text), 0, NULL);
	return json_is_object(counters) ? TAKE(counters) : json_object();
}

/* A counter that is lost does no harm, since numbers in use are passed over. */
static void save_counter(const char *pattern, int number)
{
	OWNED(json) json_t *counters = load_counters();
	json_object_del(counters, pattern);
	while (json_object_size(counters) >= COUNTERS_KEPT)
		json_object_del(counters, json_object_iter_key(json_object_iter(counters)));
	set_int(counters, pattern, number);
	OWNED(buffer) struct buffer text = { 0 };
	buffer_add_json(&text, counters);
	OWNED(fd) int fd =
		folder_open(CAPTURES, COUNTERS, O_WRONLY | O_CREAT | O_TRUNC, &(struct error){ 0 });
	file_write_all(fd, text.data, text.length);
}

/* Once every number is in use, they go round. -1 for a pattern that takes none. */
static int next_number(const char *pattern)
{
	int digits;
	if (!find_number(pattern, &digits))
		return -1;
	int count = digits == 1 ? 10 : digits == 2 ? 100 : 1000;
	OWNED(json) json_t *counters = load_counters();
	json_t *last = json_object_get(counters, pattern);
	int next = json_is_integer(last)
			   ? (int)(((uint64_t)json_integer_value(last) + 1) % (uint64_t)count)
			   : 0;
	for (int step = 0; step < count; step++) {
		OWNED(text) char *name = with_number(pattern, (next + step) % count);
		if (!exists(name))
			return (next + step) % count;
	}
	return next;
}

static char *free_neighbour(const char *name, struct error *err)
{
	const char *ending = strrchr(name, '.') ?: name + strlen(name);
	for (int number = 1; number <= NEIGHBOURS_MAX; number++) {
		OWNED(text) char *other =
			xasprintf("%.*s_%03d%s", (int)(ending - name), name, number, ending);
		if (!exists(other))
			return TAKE(other);
	}
	fail(err, ERR_ARGUMENT, "Delete some, or choose another name.",
	     "%s exists, and so do the 999 numbered after it", name);
	return NULL;
}

bool capture_file_open(struct capture_file *out, const char *pattern, enum capture_mode mode,
		       struct error *err)
{
	int number = next_number(pattern);
	OWNED(text) char *wanted = with_number(pattern, number);
	OWNED(text) char *name = mode == CAPTURE_BESIDE && exists(wanted)
					 ? free_neighbour(wanted, err)
					 : TAKE(wanted);
	if (!name || !capture_file_check_idle(name, err))
		return false;
	int fd = folder_open(CAPTURES, name,
			     O_WRONLY | O_CREAT | (mode == CAPTURE_APPEND ? O_APPEND : O_TRUNC),
			     err);
	if (fd < 0)
		return false;
	if (number >= 0)
		save_counter(pattern, number);
	folder_note_capture(name);
	replace_open_fd(0, fd);
	*out = (struct capture_file){ .name = TAKE(name),
				      .fd = fd,
				      .size = lseek(fd, 0, SEEK_END) };
	return true;
}

void release_capture_file(struct capture_file *file)
{
	if (!file->name)
		return;
	replace_open_fd(file->fd, 0);
	release_fd(&file->fd);
	release_text(&file->name);
	release_buffer(&file->unwritten);
}

bool capture_file_add(struct capture_file *file, const void *bytes, size_t length,
		      struct error *err)
{
	if (file->size + length > CAPTURE_BYTES_MAX)
		return fail(err, ERR_STORAGE, "", "the file has reached the limit of 1 GiB");
	file->size += length;
	buffer_add(&file->unwritten, bytes, length);
	return file->unwritten.length < UNWRITTEN_MAX || capture_file_flush(file, err);
}

bool capture_file_flush(struct capture_file *file, struct error *err)
{
	if (!file->unwritten.length)
		return true;
	folder_note_capture(file->name);
	bool is_written = file_write_all(file->fd, file->unwritten.data, file->unwritten.length) ||
			  fail(err, ERR_STORAGE, "", "writing the file failed: %m");
	buffer_truncate(&file->unwritten, 0);
	return is_written;
}

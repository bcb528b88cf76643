#include "config/guard.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "config/source.h"
#include "proto/file.h"
#include "proto/text.h"

#define HEADER "boardmux guard 1 "
#define HEADER_MAX 64
#define STORAGE_HINT "Make room or fix the permissions there."

static char *key_of(const char *path)
{
	return xasprintf("%016" PRIx64, text_hash(path, strlen(path)));
}

/* Markers are named by both paths, since a job may change where the written one leads. */
static json_t *markers_of(const char *folder, const char *config)
{
	OWNED(text) char *real = path_real(config);
	OWNED(text) char *key = key_of(config);
	OWNED(text) char *real_key = key_of(real);
	OWNED(json) json_t *present = folder_paths(folder);
	json_t *paths = json_array();
	size_t index;
	json_t *item;
	json_array_foreach(present, index, item) {
		const char *name = basename(json_string_value(item));
		if (strstr(name, key) || strstr(name, real_key))
			json_array_append(paths, item);
	}
	return paths;
}

static bool write_marker(int fd, uint64_t pinned_inode, const struct buffer *bytes)
{
	OWNED(buffer) struct buffer marker = { 0 };
	buffer_printf(&marker, HEADER "%" PRIu64 "\n", pinned_inode);
	buffer_add(&marker, bytes->data, bytes->length);
	return file_write_all(fd, marker.data, marker.length);
}

bool guard_begin(struct guard *guard, const char *folder, const char *config, bool is_pinned,
		 struct error *err)
{
	struct stat status = { 0 };
	OWNED(fd) int pinned = is_pinned ? file_open_regular(config, &status) : -1;
	OWNED(buffer) struct buffer bytes = { 0 };
	file_read(config, SOURCE_MAX, &bytes);

	OWNED(text) char *real = path_real(config);
	OWNED(text) char *key = key_of(config);
	OWNED(text) char *real_key = key_of(real);
	OWNED(text) char *draft = xasprintf("%s/XXXXXX", folder);
	OWNED(fd) int marker = folder_make(folder) ? mkostemp(draft, O_CLOEXEC) : -1;
	OWNED(text) char *path = xasprintf("%s-%s-%s", draft, key, real_key);
	/* Another hard link would be a way round the read-only mount. */
	uint64_t inode = pinned >= 0 && status.st_nlink == 1 ? status.st_ino : 0;
	if (marker < 0 || flock(marker, LOCK_EX) < 0 || !write_marker(marker, inode, &bytes) ||
	    rename(draft, path) < 0) {
		fail(err, ERR_STORAGE, STORAGE_HINT, "cannot guard the config in %s: %m", folder);
		unlink(draft);
		return false;
	}
	*guard = (struct guard){ xstrdup(folder), xstrdup(config), take_fd(&marker),
				 take_fd(&pinned) };
	return true;
}

static bool same_bytes(const struct buffer *a, const struct buffer *b)
{
	return a->length == b->length && memcmp(buffer_text(a), buffer_text(b), a->length) == 0;
}

static bool clears(const char *marker_path, const char *config, const struct buffer *bytes)
{
	OWNED(buffer) struct buffer marker = { 0 };
	if (!file_read(marker_path, SOURCE_MAX + HEADER_MAX, &marker))
		return access(marker_path, F_OK) < 0;
	if (!starts_with(buffer_text(&marker), HEADER))
		return false;
	char *end;
	uint64_t inode = strtoull(marker.data + strlen(HEADER), &end, 10);
	buffer_consume(&marker, end + (*end == '\n') - marker.data);
	struct stat status;
	return same_bytes(&marker, bytes) || (inode && lstat(config, &status) == 0 &&
					      S_ISREG(status.st_mode) && status.st_ino == inode);
}

static bool still_reads(const char *config, const struct buffer *bytes)
{
	OWNED(buffer) struct buffer now = { 0 };
	file_read(config, SOURCE_MAX, &now);
	return same_bytes(&now, bytes);
}

bool guard_review(const char *folder, const char *config, const struct buffer *bytes,
		  struct error *err)
{
	OWNED(json) json_t *markers = markers_of(folder, config);
	bool is_clear = true;
	size_t index;
	json_t *item;
	json_array_foreach(markers, index, item) {
		const char *path = json_string_value(item);
		OWNED(fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
		bool job_is_over = fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) == 0;
		if (!clears(path, config, bytes))
			is_clear = false;
		else if (job_is_over && still_reads(config, bytes))
			unlink(path);
	}
	if (!is_clear)
		return fail(err, ERR_CONFIG,
			    "Read it, and if it is as you want it, run `boardmux check --accept` "
			    "with the same options.",
			    "%s changed while a job could write it, and is not loaded until "
			    "`boardmux check --accept`",
			    config);
	/* Or a job could show other text, put the old back and leave, all before the look above. */
	return still_reads(config, bytes) || fail(err, ERR_CONFIG, "Save it again.",
						  "%s changed while it was being read", config);
}

void guard_end(struct guard *guard)
{
	if (!guard->config)
		return;
	release_fd(&guard->marker);
	OWNED(buffer) struct buffer bytes = { 0 };
	file_read(guard->config, SOURCE_MAX, &bytes);
	guard_review(guard->folder, guard->config, &bytes, &(struct error){ 0 });
	release_fd(&guard->pinned);
	release_text(&guard->folder);
	release_text(&guard->config);
}

/* Markers are rewritten, not removed, because their jobs may still be running. */
bool guard_accept(const char *folder, const char *config, const struct buffer *bytes,
		  struct error *err)
{
	OWNED(json) json_t *markers = markers_of(folder, config);
	size_t index;
	json_t *item;
	json_array_foreach(markers, index, item) {
		OWNED(fd) int fd = open(json_string_value(item), O_WRONLY | O_TRUNC | O_CLOEXEC);
		if (fd >= 0 && !write_marker(fd, 0, bytes))
			return fail(err, ERR_STORAGE, STORAGE_HINT, "cannot write to %s: %m",
				    folder);
	}
	if (json_array_size(markers))
		utimensat(AT_FDCWD, config, NULL, 0); /* Running servers look again. */
	return true;
}

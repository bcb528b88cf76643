#include "proto/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#define JSON_FILE_MAX (4 * MIB)
#define REMOVED_DEPTH_MAX 256

int file_open_regular(const char *path, struct stat *status)
{
	/* Looking first, because merely opening a serial port resets some boards. */
	if (stat(path, status) < 0)
		return -1;
	OWNED(fd) int fd = -1;
	if (S_ISREG(status->st_mode)) {
		fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
		if (fd < 0 || fstat(fd, status) < 0)
			return -1;
	}
	if (S_ISREG(status->st_mode))
		return take_fd(&fd);
	errno = S_ISDIR(status->st_mode) ? EISDIR : EINVAL;
	return -1;
}

static int open_bounded(const char *path, size_t limit, size_t *size)
{
	struct stat status;
	OWNED(fd) int fd = file_open_regular(path, &status);
	if (fd < 0)
		return -1;
	if ((uint64_t)status.st_size > limit) {
		errno = EFBIG;
		return -1;
	}
	*size = status.st_size;
	return take_fd(&fd);
}

bool file_read(const char *path, size_t limit, struct buffer *out)
{
	size_t size = 0;
	OWNED(fd) int fd = open_bounded(path, limit, &size);
	/* Files in /proc claim to be empty. */
	return fd >= 0 && file_read_part(fd, 0, size ?: limit, out);
}

bool file_read_part(int fd, uint64_t offset, size_t length, struct buffer *out)
{
	while (length) {
		ssize_t got = pread(fd, buffer_reserve(out, length), length, (off_t)offset);
		if (got <= 0)
			return got == 0;
		buffer_commit(out, got);
		offset += got;
		length -= got;
	}
	return true;
}

bool file_write_all(int fd, const void *bytes, size_t length)
{
	for (size_t at = 0; at < length;) {
		ssize_t written = write(fd, (const char *)bytes + at, length - at);
		if (written < 0 && errno != EINTR)
			return false;
		at += written > 0 ? written : 0;
	}
	return true;
}

static bool publish_draft(const char *draft, const char *path, bool complete)
{
	if (complete && rename(draft, path) == 0)
		return true;
	int cause = errno;
	unlink(draft);
	errno = cause;
	return false;
}

bool file_save_json(const char *path, const json_t *json)
{
	OWNED(buffer) struct buffer text = { 0 };
	buffer_add_json(&text, json);
	buffer_add_text(&text, "\n");
	OWNED(text) char *draft = xasprintf("%s.XXXXXX", path);
	OWNED(fd) int fd = mkostemp(draft, O_CLOEXEC);
	return fd >= 0 && publish_draft(draft, path, file_write_all(fd, text.data, text.length));
}

bool file_copy(const char *from, const char *path, size_t limit)
{
	size_t left = 0;
	OWNED(fd) int source = open_bounded(from, limit, &left);
	if (source < 0)
		return false;
	OWNED(text) char *draft = xasprintf("%s.XXXXXX", path);
	OWNED(fd) int fd = mkostemp(draft, O_CLOEXEC);
	if (fd < 0)
		return false;
	ssize_t copied = 0;
	while (left && (copied = sendfile(fd, source, NULL, left)) > 0)
		left -= copied;
	return publish_draft(draft, path, copied >= 0);
}

/* The inode's number alone would not do, since a new file often gets the one just freed. */
char *file_identity(const char *path)
{
	struct statx status = { 0 };
	if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_BTIME, &status) < 0)
		return NULL;
	return xasprintf("%llu %lld.%u", (unsigned long long)status.stx_ino,
			 (long long)status.stx_btime.tv_sec, status.stx_btime.tv_nsec);
}

json_t *file_load_json(const char *path)
{
	OWNED(buffer) struct buffer text = { 0 };
	if (!file_read(path, JSON_FILE_MAX, &text))
		return NULL;
	return json_loadb(buffer_text(&text), text.length, 0, NULL);
}

json_t *folder_list(const char *path)
{
	json_t *names = json_array();
	struct dirent **entries = NULL;
	int count = scandir(path, &entries, NULL, alphasort);
	for (int i = 0; i < count; i++) {
		const char *name = entries[i]->d_name;
		if (!same_text(name, ".") && !same_text(name, ".."))
			json_array_append_new(names, json_string(name));
		free(entries[i]);
	}
	free(entries);
	return names;
}

json_t *folder_paths(const char *folder)
{
	json_t *items = folder_list(folder);
	size_t index;
	json_t *item;
	json_array_foreach(items, index, item) {
		OWNED(text) char *path = xasprintf("%s/%s", folder, json_string_value(item));
		json_string_set_nocheck(item, path);
	}
	return items;
}

bool folder_make(const char *path)
{
	if (mkdir(path, 0700) == 0 || errno == EEXIST)
		return true;
	if (errno != ENOENT)
		return false;
	OWNED(text) char *parent = path_parent(path);
	return !same_text(parent, path) && folder_make(parent) &&
	       (mkdir(path, 0700) == 0 || errno == EEXIST);
}

/* Jobs leave folders that nobody may enter, and trees too deep for a path. */
static void remove_at(int parent, const char *name, int depth_left)
{
	if (unlinkat(parent, name, 0) == 0 || errno != EISDIR ||
	    unlinkat(parent, name, AT_REMOVEDIR) == 0 || !depth_left)
		return;
	if (faccessat(parent, name, R_OK | W_OK | X_OK, 0) < 0 &&
	    fchmodat(parent, name, 0700, AT_SYMLINK_NOFOLLOW) < 0)
		return;
	int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	DIR *folder = fd < 0 ? NULL : fdopendir(fd);
	if (!folder)
		return;
	for (const struct dirent *entry; (entry = readdir(folder));) {
		if (!same_text(entry->d_name, ".") && !same_text(entry->d_name, ".."))
			remove_at(fd, entry->d_name, depth_left - 1);
	}
	closedir(folder);
	unlinkat(parent, name, AT_REMOVEDIR);
}

void file_remove(const char *path)
{
	remove_at(AT_FDCWD, path, REMOVED_DEPTH_MAX);
}

char *path_resolve(const char *base, const char *path)
{
	if (path[0] == '/')
		return xstrdup(path);
	if (same_text(path, "~") || starts_with(path, "~/"))
		return xasprintf("%s%s", path_home(), path + 1);
	while (starts_with(path, "./"))
		path += 1 + strspn(path + 1, "/");
	if (!*path || same_text(path, "."))
		return xstrdup(base);
	return xasprintf("%s/%s", same_text(base, "/") ? "" : base, path);
}

bool path_within(const char *path, const char *folder)
{
	size_t length = strlen(folder);
	return starts_with(path, folder) && (length == 1 || path[length] == '/' || !path[length]);
}

char *path_parent(const char *path)
{
	OWNED(text) char *scratch = xstrdup(path);
	return xstrdup(dirname(scratch));
}

char *path_real(const char *path)
{
	char *real = realpath(path, NULL);
	if (real)
		return real;
	OWNED(text) char *parent = path_parent(path);
	if (same_text(parent, path))
		return xstrdup(path);
	OWNED(text) char *real_parent = path_real(parent);
	OWNED(text) char *scratch = xstrdup(path);
	return xasprintf("%s/%s", same_text(real_parent, "/") ? "" : real_parent,
			 basename(scratch));
}

const char *path_home(void)
{
	const char *home = getenv("HOME");
	if (home && home[0] == '/')
		return home;
	const struct passwd *user = getpwuid(getuid());
	return user ? user->pw_dir : "/";
}

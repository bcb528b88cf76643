#include "supervisor/fleet/upload.h"

#include <elf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "proto/file.h"
#include "supervisor/fleet/state.h"

#define UPLOADS_PER_SENDER_MAX 8
#define ALL_BYTES_MAX (2048 * (uint64_t)MIB)
#define LEFTOVER_AFTER_S (24 * 60 * 60)
#define ENDING_MAX 12
#define ENDING_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

static LIST_HEAD(, upload) uploads;

static bool is_known(const char *file_name)
{
	const struct upload *upload;
	LIST_FOREACH(upload, &uploads, link) {
		if (starts_with(file_name, upload->id))
			return true;
	}
	return false;
}

/* Not at once, since a flash that outlived its supervisor may still be reading one. */
static void remove_leftovers(const char *folder)
{
	OWNED(json) json_t *paths = folder_paths(folder);
	size_t index;
	json_t *item;
	json_array_foreach(paths, index, item) {
		const char *path = json_string_value(item);
		struct stat status;
		if (!is_known(basename(path)) && lstat(path, &status) == 0 &&
		    time(NULL) - status.st_mtime > LEFTOVER_AFTER_S)
			file_remove(path);
	}
}

static bool has_room(const struct origin *sender, uint64_t size, struct error *err)
{
	size_t count = 0;
	const struct upload *upload;
	LIST_FOREACH(upload, &uploads, link) {
		count += upload->sender == sender;
		size += upload->size;
	}
	return (count < UPLOADS_PER_SENDER_MAX && size <= ALL_BYTES_MAX) ||
	       fail(err, ERR_BUSY, "Try again when some flashes are over.",
		    "too many uploads: the limit is 8 for a connection, and 2 GiB in all");
}

/* The name goes into a command line, and so must mean nothing there. */
static const char *safe_ending(const char *name)
{
	const char *dot = strrchr(name, '.');
	size_t length = dot ? strspn(dot + 1, ENDING_LETTERS) : 0;
	return length && length <= ENDING_MAX && !dot[1 + length] ? dot : "";
}

struct upload *upload_begin(const struct origin *sender, const char *name, uint64_t size,
			    struct error *err)
{
	OWNED(text) char *folder = state_path("uploads");
	if (!has_room(sender, size, err) || !state_make(folder, err))
		return NULL;
	remove_leftovers(folder);
	struct upload *upload = xcalloc(1, sizeof(*upload));
	*upload = (struct upload){ .references = 1, .size = size, .sender = sender };
	token_make(upload->id);
	upload->path = xasprintf("%s/%s%s", folder, upload->id, safe_ending(name));
	LIST_INSERT_HEAD(&uploads, upload, link);
	return upload;
}

bool upload_append(struct upload *upload, const char *bytes, size_t length, struct error *err)
{
	if (length > upload->size - upload->received)
		return fail(err, ERR_ARGUMENT, "Upload it again.",
			    "that is more than the size that was announced");
	OWNED(fd) int fd = open(upload->path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
	if (fd < 0 || !file_write_all(fd, bytes, length)) {
		upload->is_torn = true;
		return fail(err, ERR_STORAGE, "Make room in the state folder.",
			    "cannot store the upload: %m");
	}
	if (!upload->received)
		upload->is_elf = length >= SELFMAG && memcmp(bytes, ELFMAG, SELFMAG) == 0;
	upload->received += length;
	return true;
}

struct upload *upload_find(const struct origin *sender, const char *id, struct error *err)
{
	struct upload *upload;
	LIST_FOREACH(upload, &uploads, link) {
		if (upload->sender == sender && same_text(upload->id, id))
			return upload;
	}
	fail(err, ERR_ARGUMENT, "Use `boardmux run DEVICE flash --image FILE`.",
	     "this connection has made no such upload: %s", id);
	return NULL;
}

void uploads_forget(const struct origin *sender)
{
	for (struct upload *upload = LIST_FIRST(&uploads), *next; upload; upload = next) {
		next = LIST_NEXT(upload, link);
		if (upload->sender != sender)
			continue;
		upload->sender = NULL;
		release_upload(&upload);
	}
}

struct upload *upload_hold(struct upload *upload)
{
	if (upload)
		upload->references++;
	return upload;
}

void release_upload(struct upload **held)
{
	struct upload *upload = TAKE(*held);
	if (!upload || --upload->references)
		return;
	LIST_REMOVE(upload, link);
	file_remove(upload->path);
	free(upload->path);
	free(upload);
}

#include "config/micros/cache_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "config/source.h"
#include "proto/file.h"

/* A holder needs a few milliseconds. One that is stopped holds up all clients, but only once. */
#define LOCK_TRIES 2000
#define LOCK_TRIES_IF_STUCK 10
#define LOCK_PAUSE_US 1000
#define BLANK_MAX (64 * KIB)
#define SET_ASIDE_MAX 1000
#define HINT "Check that the file and its folder can be read and written."

static bool is_blank(const struct buffer *bytes)
{
	OWNED(buffer) struct buffer text = { 0 };
	return bytes->length <= BLANK_MAX && source_decode(&text, bytes) &&
	       strspn(buffer_text(&text), " \t\n\r") == text.length;
}

char *cache_file_describe_damage(const struct error *flaw)
{
	return xasprintf("%s; it counts as empty, and a write would first rename it to "
			 "*.damaged-N.%s%s",
			 flaw->message, *flaw->hint ? " " : "", flaw->hint);
}

json_t *cache_file_parse(const char *path, const struct buffer *bytes, struct error *err)
{
	if (is_blank(bytes))
		return json_object();
	OWNED(source) struct source source = { 0 };
	if (!source_parse(&source, path, bytes, err))
		return NULL;
	if (json_is_object(source.root))
		return TAKE(source.root);
	fail(err, ERR_CONFIG, "", "%s:1: not a JSON object", path);
	return NULL;
}

/* The folder is locked, since each write makes the file a new one. */
static bool lock_folder(struct cache_file *file, struct error *err)
{
	OWNED(text) char *folder = path_parent(file->path);
	file->lock = folder_make(folder) ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
	if (file->lock < 0)
		return fail(err, ERR_STORAGE, HINT, "cannot use the folder %s: %m", folder);
	static char *stuck_folder;
	bool is_stuck = same_text(folder, stuck_folder);
	for (int tries = is_stuck ? LOCK_TRIES_IF_STUCK : LOCK_TRIES; tries; tries--) {
		/* Any other failure means a file system without locks. */
		if (flock(file->lock, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) {
			if (is_stuck)
				release_text(&stuck_folder);
			return true;
		}
		usleep(LOCK_PAUSE_US);
	}
	free(stuck_folder);
	stuck_folder = xstrdup(folder);
	return fail(err, ERR_BUSY, "Call again.", "another program keeps %s locked", folder);
}

bool cache_file_open(struct cache_file *file, const char *path, size_t limit, struct error *err)
{
	if (!path)
		return fail(err, ERR_CONFIG, "Add a \"micros\" section to the config.",
			    "micrOS is not turned on");
	*file = (struct cache_file){ .path = path_real(path), .limit = limit, .lock = -1 };
	if (!lock_folder(file, err))
		return false;
	OWNED(buffer) struct buffer bytes = { 0 };
	if (!file_read(file->path, limit, &bytes) && errno != ENOENT)
		return fail(err, ERR_STORAGE, HINT, "cannot read %s: %m", path);
	file->root = cache_file_parse(path, &bytes, &(struct error){ 0 });
	file->is_damaged = !file->root;
	if (file->is_damaged)
		file->root = json_object();
	return true;
}

static bool set_aside(struct cache_file *file)
{
	for (int number = 1; number <= SET_ASIDE_MAX; number++) {
		OWNED(text) char *aside = xasprintf("%s.damaged-%d", file->path, number);
		if (access(aside, F_OK) == 0)
			continue;
		if (rename(file->path, aside) < 0)
			return false;
		file->aside = TAKE(aside);
		return true;
	}
	errno = EEXIST;
	return false;
}

static bool write_draft(char *draft, const char *text, const char *path)
{
	OWNED(fd) int fd = mkostemp(draft, O_CLOEXEC);
	struct stat old;
	if (fd >= 0 && stat(path, &old) == 0)
		fchmod(fd, old.st_mode & ACCESSPERMS);
	return fd >= 0 && file_write_all(fd, text, strlen(text)) && file_write_all(fd, "\n", 1);
}

bool cache_file_save(struct cache_file *file, struct error *err)
{
	OWNED(text) char *text = json_dumps(file->root, JSON_INDENT(4));
	if (strlen(text) >= file->limit)
		return fail(err, ERR_STORAGE, "Remove what is no longer needed.",
			    "%s would pass its limit of %zu MiB", file->path, file->limit / MIB);
	OWNED(text) char *draft = xasprintf("%s.XXXXXX", file->path);
	if (write_draft(draft, text, file->path) && (!file->is_damaged || set_aside(file)) &&
	    rename(draft, file->path) == 0)
		return true;
	fail(err, ERR_STORAGE, HINT, "cannot write %s: %m", file->path);
	unlink(draft);
	return false;
}

void release_cache_file(struct cache_file *file)
{
	release_fd(&file->lock);
	release_text(&file->path);
	release_text(&file->aside);
	release_json(&file->root);
}

#include "supervisor/fleet/store.h"

#include <errno.h>
#include <unistd.h>

#include "proto/clock.h"
#include "proto/file.h"
#include "proto/text.h"
#include "supervisor/fleet/journal.h"

/* File times move in ticks, so a second edit within one can leave them as they were. */
#define TICK_MS 50

static bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
	       a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

json_t *store_flaws(void)
{
	static json_t *flaws;
	const char *path;
	json_t *flaw;
	void *next;
	json_object_foreach_safe(flaws, next, path, flaw) {
		if (access(path, F_OK) < 0 && errno == ENOENT)
			json_object_del(flaws, path);
	}
	return flaws = flaws ?: json_object();
}

static void warn(const char *path, const struct error *flaw)
{
	OWNED(text) char *message = cache_file_describe_damage(flaw);
	set_text(store_flaws(), path, message);
	journal_notice("config_warning", NULL, message);
}

void store_tell_of_aside(const struct cache_file *file)
{
	if (!file->aside)
		return;
	OWNED(text) char *message = xasprintf(
		"%s was damaged, and is kept as %s. Take from it what you need, and delete it.",
		file->path, file->aside);
	set_text(store_flaws(), file->aside, message);
	journal_notice("config_warning", NULL, message);
}

static void load(struct store *store, const char *path)
{
	OWNED(buffer) struct buffer bytes = { 0 };
	struct error flaw;
	bool is_readable = !path || file_read(path, STORE_MAX, &bytes) || errno == ENOENT ||
			   fail(&flaw, ERR_STORAGE, "", "cannot read %s: %m", path);
	uint64_t hash = is_readable ? text_hash(buffer_text(&bytes), bytes.length) : 0;
	if (store->contents && hash == store->hash)
		return;
	OWNED(json) json_t *root = is_readable ? cache_file_parse(path, &bytes, &flaw) : NULL;
	json_object_del(store_flaws(), path);
	if (!root) {
		warn(path, &flaw);
		root = json_object();
	}
	json_decref(store->contents);
	store->contents = store->digest ? store->digest(root) : json_incref(root);
	store->hash = hash;
}

json_t *store_read(struct store *store, const char *path)
{
	struct stat status;
	if (!path || stat(path, &status) < 0)
		status = (struct stat){ 0 };
	if (store->is_settled && is_same_file(&status, &store->status))
		return store->contents;
	int64_t changed_ms =
		(int64_t)status.st_ctim.tv_sec * 1000 + status.st_ctim.tv_nsec / 1000000;
	int64_t age_ms = clock_wall_ms() - changed_ms;
	store->status = status;
	store->is_settled = age_ms > TICK_MS || age_ms < -TICK_MS;
	load(store, path);
	return store->contents;
}

#include "config/grants.h"

#include <stdlib.h>
#include <string.h>

static const char *const mode_names[GRANT_MODE_COUNT] = {
	"none", "read", "overlay", "write", "device", "protect", "hide",
};

const char *grant_mode_name(enum grant_mode mode)
{
	return mode_names[mode];
}

enum grant_mode grant_mode(const json_t *grant)
{
	for (enum grant_mode mode = 0; mode < GRANT_MODE_COUNT; mode++) {
		if (same_text(mode_names[mode], get_text(grant, "mode")))
			return mode;
	}
	return GRANT_NONE;
}

const char *grants_above(const json_t *grants, const char *path)
{
	OWNED(text) char *folder = xstrdup(path);
	for (char *slash; strlen(folder) > 1 && (slash = strrchr(folder, '/'));) {
		slash[slash == folder ? 1 : 0] = '\0'; /* The root keeps its slash. */
		void *found = json_object_iter_at((json_t *)grants, folder);
		if (found)
			return json_object_iter_key(found);
	}
	return NULL;
}

const char *grants_covering(const json_t *grants, const char *path)
{
	void *found = json_object_iter_at((json_t *)grants, path);
	return found ? json_object_iter_key(found) : grants_above(grants, path);
}

enum grant_mode grants_mode_at(const json_t *grants, const char *path)
{
	return grant_mode(json_object_get(grants, grants_covering(grants, path)));
}

static bool matters(const json_t *grant, enum grant_mode around)
{
	bool is_closed = around == GRANT_NONE || around == GRANT_HIDE;
	switch (grant_mode(grant)) {
	case GRANT_READ:
		return is_closed;
	case GRANT_OVERLAY:
		return is_closed || around == GRANT_READ;
	case GRANT_WRITE:
		return around != GRANT_WRITE || get_flag(grant, "is_anchor") ||
		       get_flag(grant, "is_named");
	case GRANT_PROTECT:
		return around == GRANT_WRITE;
	case GRANT_HIDE:
		return !is_closed || get_flag(grant, "is_private");
	default:
		return around != GRANT_DEVICE;
	}
}

json_t *grants_simplify(json_t *grants)
{
	const char **paths = xcalloc(json_object_size(grants), sizeof(*paths));
	size_t count = 0;
	const char *path;
	json_t *grant;
	json_object_foreach(grants, path, grant)
		paths[count++] = path;
	sort_texts(paths, count);

	json_t *simple = json_object();
	for (size_t i = 0; i < count; i++) {
		grant = json_object_get(grants, paths[i]);
		if (matters(grant, grants_mode_at(simple, paths[i])))
			json_object_set(simple, paths[i], grant);
	}
	free(paths);
	return simple;
}

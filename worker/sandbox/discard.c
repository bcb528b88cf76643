#include "worker/sandbox/discard.h"

#include <string.h>

#include "proto/file.h"

#define DEPTH_MAX 8

static char *find_below(const char *folder, dev_t device, int depth_left)
{
	OWNED(json) json_t *paths = depth_left ? folder_paths(folder) : NULL;
	size_t index;
	json_t *item;
	json_array_foreach(paths, index, item) {
		const char *path = json_string_value(item), *name = basename(path);
		struct stat status;
		if (name[0] == '.' || lstat(path, &status) < 0 || status.st_dev != device)
			continue;
		if (S_ISREG(status.st_mode))
			return xstrdup(path);
		char *found =
			S_ISDIR(status.st_mode) ? find_below(path, device, depth_left - 1) : NULL;
		if (found)
			return found;
	}
	return NULL;
}

char *discard_find(const json_t *order)
{
	if (!get_flag(order, "has_namespaces"))
		return NULL;
	OWNED(text) char *home = path_real(get_text(order, "home"));
	const json_t *grant = json_object_get(json_object_get(order, "grants"), home);
	struct stat status;
	if (!get_flag(grant, "is_private") || same_text(home, "/tmp") || stat(home, &status) < 0)
		return NULL;
	return find_below(home, status.st_dev, DEPTH_MAX);
}

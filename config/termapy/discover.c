#include "config/termapy/discover.h"

#include <stdlib.h>
#include <string.h>

#include "config/termapy/cfg.h"
#include "proto/file.h"

#define HINT "Name one, as in --termapy termapy_cfg/NAME/NAME.cfg, or their folder with --cfg-dir."

static bool is_of_type(const char *path, mode_t type)
{
	struct stat status;
	return stat(path, &status) == 0 && (status.st_mode & S_IFMT) == type;
}

static char *find_root(const char *cwd, const char *cfg_dir)
{
	static const char *const usual[] = { "termapy_cfg", "src/termapy_cfg",
					     "source/termapy_cfg" };
	const char *named = cfg_dir ?: getenv("TERMAPY_CFG_DIR");
	if (named && *named)
		return path_resolve(cwd, named);
	for (size_t i = 0; i < COUNT(usual); i++) {
		if (is_of_type(usual[i], S_IFDIR))
			return path_resolve(cwd, usual[i]);
	}
	return path_resolve(cwd, usual[0]);
}

static void add_cfgs_in(json_t *paths, const char *folder)
{
	OWNED(json) json_t *present = folder_paths(folder);
	size_t index;
	json_t *item;
	json_array_foreach(present, index, item) {
		const char *name = basename(json_string_value(item));
		if (name[0] != '.' && same_text(strrchr(name, '.'), ".cfg"))
			json_array_append(paths, item);
	}
}

static char *find_only(const char *root, struct error *err)
{
	OWNED(json) json_t *folders = folder_paths(root);
	OWNED(json) json_t *paths = json_array();
	size_t index;
	json_t *item;
	json_array_foreach(folders, index, item)
		add_cfgs_in(paths, json_string_value(item));
	if (json_array_size(paths) == 1)
		return xstrdup(json_string_value(json_array_get(paths, 0)));
	OWNED(buffer) struct buffer listed = { 0 };
	json_array_foreach(paths, index, item)
		buffer_printf(&listed, "%s%s", index ? ", " : "",
			      json_string_value(item) + strlen(root) + 1);
	if (listed.length)
		fail(err, ERR_CONFIG, HINT, "%s holds several termapy cfgs: %s", root, listed.data);
	else
		fail(err, ERR_CONFIG, HINT, "no termapy cfg was found in the folders of %s", root);
	return NULL;
}

static char *find_wanted(const char *cwd, const char *root, const char *wanted, struct error *err)
{
	OWNED(text) char *path = path_resolve(cwd, wanted);
	OWNED(text) char *real = path_real(path);
	/* A path that leads nowhere must not come to mean another device of the same name. */
	OWNED(text) char *name =
		same_text(strrchr(wanted, '.'), ".cfg") ? cfg_name(wanted) : xstrdup(wanted);
	char *candidates[] = {
		xstrdup(path),
		xasprintf("%s%s.cfg", real, strrchr(real, '/')),
		strchr(wanted, '/') ? NULL : xasprintf("%s/%s/%s.cfg", root, name, name),
		xasprintf("%s.cfg", path),
	};
	char *found = NULL;
	for (size_t i = 0; i < COUNT(candidates); i++) {
		if (!found && candidates[i] && is_of_type(candidates[i], S_IFREG))
			found = TAKE(candidates[i]);
		free(candidates[i]);
	}
	if (!found)
		fail(err, ERR_CONFIG, HINT, "there is no termapy cfg %s, here or in %s", wanted,
		     root);
	return found;
}

char *termapy_discover(const char *wanted, const char *cfg_dir, struct error *err)
{
	OWNED(text) char *cwd = path_real(".");
	OWNED(text) char *root = find_root(cwd, cfg_dir);
	return *wanted ? find_wanted(cwd, root, wanted, err) : find_only(root, err);
}

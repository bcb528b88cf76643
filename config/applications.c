#include "config/applications.h"

#include <fnmatch.h>
#include <string.h>

#include "proto/file.h"

#define APPLICATIONS_MAX 4096

static void add_folder(struct device_config *device, const char *folder, const char *pattern)
{
	json_array_append_new(device->applications,
			      json_pack("{ss ss}", "folder", folder, "glob", pattern));
	json_array_append_new(device->application_paths, json_string(folder));
}

/* A name is the emulator's to interpret: it may be a path in the guest, and no file here. */
static void add_entry(struct device_config *device, const char *entry, const char *base)
{
	OWNED(text) char *path = path_resolve(base, entry);
	const char *last = strrchr(path, '/') + 1;
	if (strpbrk(last, "*?") || !*last) {
		OWNED(text) char *folder = xasprintf("%.*s", (int)(last - 1 - path), path);
		add_folder(device, folder, *last ? last : "*");
		return;
	}
	OWNED(text) char *file = path_resolve(device->actions[ACTION_EMULATOR].cwd, entry);
	json_array_append_new(device->applications, json_string(entry));
	json_array_append_new(device->application_paths, json_string(file));
}

void applications_load(struct device_config *device, const json_t *section, const char *base)
{
	const json_t *written = json_object_get(section, "applications");
	device->applications = json_array();
	device->application_paths = json_array();

	const char *text = json_string_value(written);
	const char *folder = text && !strpbrk(text, "*?") ? text : get_text(written, "folder");
	if (folder) {
		OWNED(text) char *path = path_resolve(base, folder);
		add_folder(device, path, get_text(written, "glob") ?: "*");
	} else if (text) {
		add_entry(device, text, base);
	}
	size_t index;
	json_t *entry;
	json_array_foreach(written, index, entry)
		add_entry(device, json_string_value(entry), base);
}

static void list_folder(json_t *found, const char *folder, const char *pattern)
{
	OWNED(json) json_t *paths = folder_paths(folder);
	size_t index;
	json_t *item;
	json_array_foreach(paths, index, item) {
		const char *path = json_string_value(item), *name = basename(path);
		struct stat status;
		if (json_object_size(found) < APPLICATIONS_MAX &&
		    fnmatch(pattern, name, FNM_PERIOD) == 0 && stat(path, &status) == 0 &&
		    S_ISREG(status.st_mode))
			set_text(found, json_object_get(found, name) ? path : name, path);
	}
}

json_t *applications_list(const struct device_config *device)
{
	json_t *found = json_object();
	size_t index;
	json_t *entry;
	json_array_foreach(device->applications, index, entry) {
		if (json_is_string(entry))
			json_object_set(found, json_string_value(entry), entry);
		else
			list_folder(found, get_text(entry, "folder"), get_text(entry, "glob"));
	}
	return found;
}

#include "config/access.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "config/command.h"
#include "config/presets.h"
#include "config/route.h"
#include "config/workspace.h"
#include "proto/file.h"
#include "proto/text.h"

struct planner {
	const json_t *spec, *sandbox, *presets, *writable_roots;
	const char *state;
	bool prepare;
	json_t *plan, *grants;
};

/* A command uses a path as it was written, so all that lies on its way must be there too. */
static void keep_way(struct planner *planner, const struct route *route)
{
	json_object_update(json_object_get(planner->plan, "links"), route->links);
	json_object_update(json_object_get(planner->plan, "passages"), route->passages);
}

/* Returns the grant, or NULL if there is no such file or a stronger one stands there. */
static json_t *grant_route(struct planner *planner, const struct route *route, enum grant_mode mode)
{
	json_t *standing = json_object_get(planner->grants, route->real);
	if (route->fd < 0 && (planner->prepare || mode != GRANT_WRITE)) /* Else it will be made. */
		return NULL;
	keep_way(planner, route);
	if (get_flag(standing, "is_named") || grant_mode(standing) > mode)
		return NULL;
	json_t *grant = json_pack("{ss sb sI sI}", "mode", grant_mode_name(mode), "is_folder",
				  S_ISDIR(route->status.st_mode), "device",
				  (json_int_t)route->status.st_dev, "inode",
				  (json_int_t)route->status.st_ino);
	return json_object_set_new(planner->grants, route->real, grant) == 0 ? grant : NULL;
}

/* For what we guess that a job needs. If it is missing, unsafe or too broad, it is left out. */
static void offer(struct planner *planner, const char *path, enum grant_mode mode)
{
	OWNED(route) struct route route = { .fd = -1 };
	if (path && route_find(&route, path, planner->writable_roots, &(struct error){ 0 }) &&
	    !route_is_too_broad(route.real) && !same_text(route.real, "/tmp"))
		grant_route(planner, &route, mode);
}

/* A project's files may be anyone's work, so no link among them decides what is opened up. */
static void offer_member(struct planner *planner, const char *root, const char *name,
			 enum grant_mode mode)
{
	OWNED(text) char *path = path_resolve(root, name);
	OWNED(route) struct route route;
	route_find(&route, path, NULL, NULL);
	if (same_text(route.real, path))
		grant_route(planner, &route, mode);
}

/* Taking away is safe wherever a link leads. */
static json_t *restrict_path(struct planner *planner, const char *path, enum grant_mode mode)
{
	OWNED(route) struct route route;
	route_find(&route, path, NULL, NULL);
	return grant_route(planner, &route, mode);
}

static void offer_preset(struct planner *planner, const char *key, enum grant_mode mode)
{
	OWNED(json) json_t *paths = presets_expand(json_object_get(planner->presets, key),
						   json_object_get(planner->spec, "env"));
	size_t index;
	json_t *item;
	json_array_foreach(paths, index, item) {
		const char *path = json_string_value(item);
		if (mode != GRANT_HIDE)
			offer(planner, path, mode);
		else if (access(path, R_OK) == 0) /* What the user cannot read needs no mount. */
			restrict_path(planner, path, mode);
	}
}

/* The real path, if it is safe to go by; else NULL. */
static char *trusted_path(const struct planner *planner, const char *path)
{
	OWNED(route) struct route route = { .fd = -1 };
	bool is_safe =
		path && route_find(&route, path, planner->writable_roots, &(struct error){ 0 });
	return is_safe && route.fd >= 0 ? TAKE(route.real) : NULL;
}

static void offer_workspace(struct planner *planner, const char *folder)
{
	OWNED(text) char *real = trusted_path(planner, folder);
	if (!real)
		return;
	OWNED(text) char *root = workspace_root(real, planner->state);
	OWNED(text) char *git_store = workspace_git_store(root);
	offer(planner, folder, GRANT_READ);
	offer(planner, root, GRANT_READ);
	offer(planner, git_store, GRANT_READ);
	/* west saves a setting at its first build. */
	offer_member(planner, root, ".west", GRANT_OVERLAY);
}

static void offer_installation(struct planner *planner, const char *bin)
{
	OWNED(text) char *real = trusted_path(planner, bin);
	OWNED(text) char *prefix = real ? workspace_prefix(real) : NULL;
	if (prefix && !path_within(planner->state, prefix)) {
		offer(planner, bin, GRANT_READ);
		offer(planner, prefix, GRANT_READ);
	}
}

/* A script such as ESP-IDF's export.sh heads its SDK. Any other may lie among private files. */
static void offer_sdk(struct planner *planner, const char *folder)
{
	OWNED(text) char *real = trusted_path(planner, folder);
	if (real && !path_within(planner->state, real) &&
	    workspace_is_sdk(real, json_object_get(planner->presets, "sdk_markers")))
		offer_workspace(planner, folder);
}

/* Whatever the config or PATH names as a program must be able to run. */
static void offer_programs(struct planner *planner)
{
	OWNED(json) json_t *search = json_pack("[s]", "$PATH");
	OWNED(json) json_t *folders = presets_expand(search, json_object_get(planner->spec, "env"));
	size_t index;
	json_t *folder;
	json_array_foreach(folders, index, folder) {
		if (!starts_with(json_string_value(folder), "/usr/"))
			offer_installation(planner, json_string_value(folder));
	}

	OWNED(text) char *program = command_program(planner->spec);
	OWNED(text) char *real_program = trusted_path(planner, program);
	const char *script = get_text(planner->spec, "env_script");
	const char *files[] = { program, real_program, script };
	for (size_t i = 0; i < COUNT(files); i++) {
		OWNED(text) char *parent = files[i] ? path_parent(files[i]) : NULL;
		offer(planner, files[i], GRANT_READ);
		if (parent && same_text(strrchr(parent, '/'), "/bin"))
			offer_installation(planner, parent);
		else if (parent && files[i] == script)
			offer_sdk(planner, parent);
	}
}

static bool is_terminal(const struct stat *status)
{
	OWNED(text) char *class = xasprintf("/sys/dev/char/%u:%u/subsystem", major(status->st_rdev),
					    minor(status->st_rdev));
	OWNED(text) char *real = path_real(class);
	/* A pty has no entry there. */
	return S_ISCHR(status->st_mode) &&
	       (same_text(real, class) || same_text(real, "/sys/class/tty"));
}

static void offer_hardware(struct planner *planner)
{
	offer_preset(planner, "devices", GRANT_DEVICE);
	offer_preset(planner, "flasher_read", GRANT_READ);
	const char *port = get_text(planner->sandbox, "port");
	OWNED(route) struct route route = { .fd = -1 };
	if (port && route_find(&route, port, NULL, NULL) && route.fd >= 0 &&
	    is_terminal(&route.status))
		grant_route(planner, &route, GRANT_DEVICE);
}

/* A member crate's build writes beside the workspace's manifest. */
static void offer_cargo_outputs(struct planner *planner, const char *cwd)
{
	OWNED(text) char *root = workspace_of_crate(cwd, planner->state);
	if (!root || same_text(root, cwd))
		return;
	OWNED(text) char *target = path_resolve(root, "target");
	OWNED(text) char *lock = path_resolve(root, "Cargo.lock");
	if (planner->prepare) {
		mkdir(target, 0777);
		mknod(lock, S_IFREG | 0666, 0);
	}
	offer_member(planner, root, "target", GRANT_WRITE);
	offer_member(planner, root, "Cargo.lock", GRANT_WRITE);
}

/* One for each project, so that no project's build can plant objects for another's. */
static void offer_cache(struct planner *planner)
{
	const char *folder =
		get_text(planner->sandbox, "build_cwd") ?: get_text(planner->spec, "cwd");
	OWNED(text) char *real = path_real(folder);
	OWNED(text) char *root = workspace_root(real, planner->state);
	OWNED(text) char *cache = xasprintf("%s/.cache/boardmux/%016" PRIx64, path_home(),
					    text_hash(root, strlen(root)));
	if (planner->prepare && !folder_make(cache))
		return;
	offer(planner, cache, GRANT_WRITE);
	set_text(planner->plan, "cache", cache);
}

static bool grant_cwd(struct planner *planner, struct error *err)
{
	const char *cwd = get_text(planner->spec, "cwd");
	OWNED(route) struct route route;
	if (!route_find(&route, cwd, planner->writable_roots, err))
		return false;
	if (route_is_too_broad(route.real)) {
		set_text(planner->plan, "closed_cwd", route.real);
		keep_way(planner, &route);
		return true;
	}
	offer_workspace(planner, cwd);
	grant_route(planner, &route,
		    get_flag(planner->sandbox, "read_only_cwd") ? GRANT_READ : GRANT_WRITE);
	offer_cargo_outputs(planner, route.real);
	return true;
}

static bool looks_like_file(const char *path)
{
	const char *name = strrchr(path, '/') + 1;
	return *name && strchr(name + 1, '.');
}

/* A missing file is not made, because make would take an empty one for up to date. */
static bool make_if_missing(const struct planner *planner, const char *path, struct error *err)
{
	OWNED(route) struct route route;
	if (!route_find(&route, path, planner->writable_roots, err))
		return false;
	if (route.fd < 0 && looks_like_file(path))
		return fail(err, ERR_SANDBOX,
			    "Create the file, or name its folder. To have a folder made, end the "
			    "path with a slash.",
			    "sandbox.write names %s, which does not exist", path);
	if (route.fd < 0 && planner->prepare)
		folder_make(route.real);
	return true;
}

/* What the config names is the user's word, and outranks every default at that very path. */
static bool grant_named(struct planner *planner, const char *key, enum grant_mode mode,
			struct error *err)
{
	size_t index;
	json_t *item;
	json_array_foreach(json_object_get(planner->sandbox, key), index, item) {
		const char *path = json_string_value(item);
		if (mode == GRANT_WRITE && !make_if_missing(planner, path, err))
			return false;
		OWNED(route) struct route route;
		if (!route_find(&route, path, planner->writable_roots, err))
			return false;
		if (path_within(route.real, planner->state))
			return fail(err, ERR_SANDBOX, "Name another folder.",
				    "sandbox.%s names %s, which is boardmux's own state", key,
				    route.real);
		enum grant_mode standing = grant_mode(json_object_get(planner->grants, route.real));
		if (mode == GRANT_READ && standing > mode && standing != GRANT_HIDE)
			continue;
		json_object_del(planner->grants, route.real);
		set_flag(grant_route(planner, &route, mode), "is_named", true);
	}
	return true;
}

static void protect_name(struct planner *planner, const char *path)
{
	char target[PATH_MAX] = "";
	bool is_link = readlink(path, target, sizeof(target) - 1) > 0;
	bool is_absent = !is_link && errno != EINVAL;
	if (is_link || is_absent)
		set_text(json_object_get(planner->plan, "watched"), path, is_link ? target : NULL);
	if (is_absent)
		return;
	OWNED(text) char *real = path_real(path);
	if (grants_mode_at(planner->grants, real) != GRANT_WRITE ||
	    json_object_get(planner->grants, real) || !restrict_path(planner, real, GRANT_PROTECT))
		return;
	OWNED(text) char *identity = file_identity(real);
	set_text(json_object_get(planner->plan, "pinned"), real, identity);
}

static void protect_names(struct planner *planner, const char *folder)
{
	size_t index;
	json_t *name;
	json_array_foreach(json_object_get(planner->presets, "protect"), index, name) {
		OWNED(text) char *path = xasprintf("%s/%s", folder, json_string_value(name));
		protect_name(planner, path);
	}
}

/* `path` itself, unless it is a folder that the job must write. */
static bool protect_folder(struct planner *planner, const char *path)
{
	OWNED(text) char *real = path_real(path);
	if (grant_mode(json_object_get(planner->grants, real)) == GRANT_WRITE)
		return false;
	if (grants_mode_at(planner->grants, real) == GRANT_WRITE)
		restrict_path(planner, real, GRANT_PROTECT);
	return true;
}

/* A profile often lies among sources, whose folder the build may need to write. */
static void protect_named_files(struct planner *planner)
{
	size_t index;
	json_t *path;
	json_array_foreach(json_object_get(planner->sandbox, "cfg_folders"), index, path)
		protect_folder(planner, json_string_value(path));
	json_array_foreach(json_object_get(planner->sandbox, "named_files"), index, path) {
		OWNED(text) char *real = path_real(json_string_value(path));
		if (grants_mode_at(planner->grants, real) == GRANT_WRITE)
			restrict_path(planner, real, GRANT_PROTECT);
	}
}

/* Other devices' folders count too, where they lie inside this one's. */
static void protect_settings(struct planner *planner)
{
	size_t index;
	json_t *root;
	json_array_foreach(planner->writable_roots, index, root) {
		OWNED(text) char *real = path_real(json_string_value(root));
		if (grants_mode_at(planner->grants, real) == GRANT_WRITE)
			protect_names(planner, real);
	}

	OWNED(text) char *config = path_real(get_text(planner->sandbox, "config"));
	OWNED(text) char *config_folder = path_parent(config);
	if (!protect_folder(planner, config_folder)) {
		json_object_del(planner->grants, config);
		restrict_path(planner, config, GRANT_PROTECT);
	}
	protect_named_files(planner);
	protect_folder(planner, get_text(planner->sandbox, "programs"));
}

static void hide_secrets(struct planner *planner)
{
	OWNED(text) char *default_state = path_resolve(path_home(), DEFAULT_STATE_ROOT);
	offer_preset(planner, "hide", GRANT_HIDE);
	/* The config's guards will be put there, and only what exists can be hidden. */
	OWNED(text) char *real = path_real(default_state);
	enum grant_mode around = grants_mode_at(planner->grants, real);
	if (planner->prepare && around != GRANT_NONE && around != GRANT_HIDE)
		folder_make(real);
	restrict_path(planner, default_state, GRANT_HIDE);
	set_flag(restrict_path(planner, planner->state, GRANT_HIDE), "is_state", true);
}

/* These two exist in every job, empty and its own, unless they are the very place of its work. */
static void add_private_folders(struct planner *planner)
{
	const char *folders[] = { "/tmp", path_home() };
	for (size_t i = 0; i < COUNT(folders); i++) {
		OWNED(text) char *real = path_real(folders[i]);
		if (!same_text(real, "/") && !json_object_get(planner->grants, real))
			set_flag(restrict_path(planner, folders[i], GRANT_HIDE), "is_private",
				 true);
	}
}

/* Drops the grants that change nothing, so that grants_mode_at() tells what really holds. */
static void settle(struct planner *planner)
{
	OWNED(json) json_t *simple = grants_simplify(planner->grants);
	json_object_clear(planner->grants);
	json_object_update(planner->grants, simple);
}

/* Renaming a folder above a protected one would free its name, but a mount cannot be renamed. */
static void anchor_restrictions(struct planner *planner)
{
	OWNED(json) json_t *settled = grants_simplify(planner->grants);
	const char *path;
	json_t *grant;
	json_object_foreach(settled, path, grant) {
		const char *root = grants_above(settled, path);
		if (grant_mode(grant) < GRANT_PROTECT ||
		    grant_mode(json_object_get(settled, root)) != GRANT_WRITE)
			continue;
		OWNED(text) char *folder = path_parent(path);
		while (!same_text(folder, root) && strlen(folder) > 1) {
			json_object_del(planner->grants, folder);
			set_flag(restrict_path(planner, folder, GRANT_WRITE), "is_anchor", true);
			OWNED(text) char *child = folder;
			folder = path_parent(child);
		}
	}
}

static void offer_defaults(struct planner *planner)
{
	offer_preset(planner, "read", GRANT_READ);
	offer_preset(planner, "overlay", GRANT_OVERLAY);
	offer_programs(planner);
	offer_workspace(planner, get_text(planner->sandbox, "build_cwd"));
	offer_cache(planner);
	size_t index;
	json_t *input;
	json_array_foreach(json_object_get(planner->sandbox, "inputs"), index, input)
		offer(planner, json_string_value(input), GRANT_READ);
	if (get_flag(planner->sandbox, "is_flasher"))
		offer_hardware(planner);
	if (get_flag(planner->sandbox, "network"))
		offer(planner, "/etc/resolv.conf", GRANT_READ); /* Often a link into /run. */
}

json_t *access_plan(const json_t *spec, bool prepare, struct error *err)
{
	const json_t *sandbox = json_object_get(spec, "sandbox");
	OWNED(json) json_t *plan =
		json_pack("{s{} s{} s{} s{}}", "links", "passages", "watched", "pinned");
	OWNED(json) json_t *grants = json_object();
	struct planner planner = {
		.spec = spec,
		.sandbox = sandbox,
		.presets = json_object_get(sandbox, "presets"),
		.writable_roots = json_object_get(spec, "writable_roots"),
		.state = get_text(sandbox, "state"),
		.prepare = prepare,
		.plan = plan,
		.grants = grants,
	};
	offer_defaults(&planner);
	if (!grant_cwd(&planner, err) || !grant_named(&planner, "read", GRANT_READ, err) ||
	    !grant_named(&planner, "write", GRANT_WRITE, err) ||
	    !grant_named(&planner, "devices", GRANT_DEVICE, err))
		return NULL;
	add_private_folders(&planner);
	hide_secrets(&planner);
	settle(&planner);
	protect_settings(&planner);
	anchor_restrictions(&planner);
	settle(&planner);
	json_object_set(plan, "grants", grants);
	return TAKE(plan);
}

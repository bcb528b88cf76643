#include "worker/sandbox/launch.h"

#include <stdlib.h>
#include <unistd.h>

#include "config/access.h"
#include "config/route.h"
#include "config/search.h"
#include "proto/file.h"
#include "worker/sandbox/bubblewrap.h"
#include "worker/sandbox/confine_job.h"
#include "worker/sandbox/exec.h"
#include "worker/sandbox/order.h"
#include "worker/sandbox/spawn.h"

enum attempt { STARTED, REFUSED, NO_SANDBOX };

/* NO_SANDBOX means that inside_main() was never reached, so nothing of the command has run. */
static enum attempt instruct(struct launch *launch, struct spawn *spawn, json_t *order,
			     unsigned features, struct error *err)
{
	struct inside_report report;
	if (!spawn_instruct(spawn, order, features, &report, err))
		return NO_SANDBOX;
	if (report.failed) {
		*err = report.err;
		return REFUSED;
	}
	if (launch) {
		launch->control = take_fd(&spawn->control);
		launch->layers = report.layers;
		spawn->pid = 0; /* The jail reaps it. */
	}
	return STARTED;
}

/* `launch` is NULL for a probe. */
static enum attempt attempt(struct launch *launch, json_t *order, unsigned features,
			    const int stdio[3], struct error *err)
{
	OWNED(spawn) struct spawn spawn;
	if (!spawn_begin(&spawn, features, stdio, err))
		return REFUSED;
	return instruct(launch, &spawn, order, features, err);
}

/* With nothing of the project in it, so that no job can make a layer seem to be missing. */
static unsigned probe_features(const json_t *order, const int stdio[3])
{
	OWNED(json) json_t *probe = order_for_probe(order);
	static const unsigned candidates[] = { HAS_NAMESPACES, HAS_OWN_PROC, HAS_OVERLAYS,
					       HAS_SIZES };
	unsigned features = 0;
	for (size_t i = 0; i < COUNT(candidates) && (features || !i); i++) {
		if (attempt(NULL, probe, features | candidates[i], stdio, &(struct error){ 0 }) ==
		    STARTED)
			features |= candidates[i];
	}
	return features;
}

static bool could_write(const json_t *grants, const char *path, bool has_namespaces)
{
	const char *covering = grants_covering(grants, path);
	/* Without mounts, a protected place is as open as what surrounds it. */
	while (!has_namespaces && covering &&
	       grant_mode(json_object_get(grants, covering)) != GRANT_WRITE)
		covering = grants_above(grants, covering);
	return grant_mode(json_object_get(grants, covering)) == GRANT_WRITE;
}

static bool guard_if_exposed(struct guard *guard, const json_t *order, const char *config,
			     bool has_namespaces, struct error *err)
{
	const json_t *grants = json_object_get(order, "grants");
	OWNED(route) struct route route;
	route_find(&route, config, NULL, NULL);
	bool link_is_exposed = false;
	const char *link;
	json_t *target;
	json_object_foreach(route.links, link, target)
		link_is_exposed |= could_write(grants, link, has_namespaces);

	/* A mount on the file alone is gone once an editor saves by renaming. */
	OWNED(text) char *folder = path_parent(route.real);
	if (!link_is_exposed && !could_write(grants, folder, has_namespaces) &&
	    !could_write(grants, route.real, has_namespaces))
		return true;
	bool is_pinned = !link_is_exposed && !could_write(grants, route.real, has_namespaces);
	return guard_begin(guard, get_text(order, "guards"), config, is_pinned, err);
}

static void end_guards(struct launch *launch)
{
	while (launch->guard_count)
		guard_end(&launch->guards[--launch->guard_count]);
	free(TAKE(launch->guards));
}

/* The config in force, the files that it names, and any that a later boardmux would prefer. */
static json_t *settings_files(const json_t *order)
{
	OWNED(text) char *cwd = path_real(get_text(order, "cwd"));
	OWNED(text) char *here = path_resolve(cwd, PROJECT_CONFIG);
	OWNED(text) char *at_start = path_resolve(get_text(order, "started_in"), PROJECT_CONFIG);
	OWNED(text) char *at_home = path_resolve("/", USER_CONFIG);
	const char *configs[] = { get_text(order, "config"), here, at_start, at_home };
	json_t *paths = json_object();
	for (size_t i = 0; i < COUNT(configs); i++)
		json_object_set_nocheck(paths, configs[i], json_true());
	size_t index;
	json_t *path;
	json_array_foreach(json_object_get(order, "named_files"), index, path)
		json_object_set_nocheck(paths, json_string_value(path), json_true());
	return paths;
}

static bool guard_configs(struct launch *launch, const json_t *order, bool has_namespaces,
			  struct error *err)
{
	OWNED(json) json_t *paths = settings_files(order);
	end_guards(launch);
	launch->guards = xcalloc(json_object_size(paths), sizeof(*launch->guards));
	const char *path;
	json_t *unused;
	json_object_foreach(paths, path, unused) {
		struct guard *guard = &launch->guards[launch->guard_count++];
		if (!guard_if_exposed(guard, order, path, has_namespaces, err))
			return false;
	}
	return true;
}

static enum attempt attempt_guarded(struct launch *launch, const json_t *spec, unsigned features,
				    const int stdio[3], struct error *err)
{
	OWNED(spawn) struct spawn spawn;
	if (!spawn_begin(&spawn, features, stdio, err))
		return REFUSED;
	launch->plan = launch->plan ?: access_plan(spec, true, err);
	if (!launch->plan)
		return REFUSED;
	if (!features) { /* With no mounts, this stands in for /tmp. */
		launch->scratch = xasprintf("%s/scratch", get_text(spec, "folder"));
		folder_make(launch->scratch);
	}
	OWNED(json) json_t *order = order_for_job(spec, launch->plan, launch->scratch);
	if (!guard_configs(launch, order, features, err))
		return REFUSED;
	return instruct(launch, &spawn, order, features, err);
}

static bool start_confined(struct launch *launch, const json_t *spec, const int stdio[3],
			   struct error *err)
{
	/* Most systems have everything, and there the job itself is the only probe. */
	unsigned features = bubblewrap_path() ? ALL_FEATURES : 0;
	enum attempt outcome = attempt_guarded(launch, spec, features, stdio, err);
	if (outcome == NO_SANDBOX && features) {
		OWNED(json) json_t *order = order_for_job(spec, launch->plan, NULL);
		features = probe_features(order, stdio);
		if (features != ALL_FEATURES)
			outcome = attempt_guarded(launch, spec, features, stdio, err);
	}
	return outcome == STARTED;
}

bool launch_start(struct launch *launch, const json_t *spec, const int stdio[3], struct error *err)
{
	*launch = (struct launch){ .control = -1 };
	if (!exec_check(spec, err))
		return false;
	if (json_object_get(spec, "sandbox"))
		return start_confined(launch, spec, stdio, err);
	if (get_flag(spec, "require_sandbox"))
		return fail(err, ERR_SANDBOX, "Remove one of the two from the config.",
			    "require_sandbox is set, but %s has \"sandbox\": false",
			    get_text(spec, "name"));
	OWNED(json) json_t *order = json_copy((json_t *)spec);
	return attempt(launch, order, 0, stdio, err) == STARTED;
}

void launch_clean_up(struct launch *launch)
{
	end_guards(launch);
	if (launch->scratch)
		file_remove(launch->scratch);
	release_text(&launch->scratch);
	release_json(&launch->plan);
}

unsigned launch_probe(void)
{
	struct error err;
	const int stdio[] = { STDIN_FILENO, STDERR_FILENO, STDERR_FILENO };
	OWNED(json) json_t *order =
		json_pack("{s{s{ss}}}", "grants", "/", "mode", grant_mode_name(GRANT_READ));
	bool has_namespaces =
		bubblewrap_path() && attempt(NULL, order, HAS_NAMESPACES, stdio, &err) == STARTED;

	unsigned layers = 0;
	OWNED(json) json_t *bare = json_pack("{ss}", "scratch", "/dev/null");
	confine_job(bare, &layers, &err);
	return layers | (has_namespaces ? LAYER_NAMESPACES : 0);
}

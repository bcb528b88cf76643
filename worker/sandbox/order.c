#include "worker/sandbox/order.h"

#include <string.h>

#include "config/grants.h"
#include "worker/sandbox/meter.h"

#define CACHE "{cache}"

/* The command's own variables win, whether from the config or passed on. */
static void add_preset_variables(json_t *env, json_t *variables, const char *cache)
{
	const char *name;
	json_t *value;
	json_object_foreach(variables, name, value) {
		const char *text = json_string_value(value);
		OWNED(text) char *expanded =
			starts_with(text, CACHE) ? xasprintf("%s%s", cache, text + strlen(CACHE))
						 : xstrdup(text);
		if (!json_object_get(env, name))
			set_text(env, name, expanded);
	}
}

/* These two are named so that a job can make terminals, which a /dev of its own allows anyway. */
static void prefer_own_ptys(json_t *order)
{
	json_t *grants = json_copy(json_object_get(order, "grants"));
	if (json_object_del(grants, "/dev/ptmx") == 0)
		json_object_del(grants, "/dev/pts");
	json_object_set_new(order, "grants", grants);
}

/* Half a flash can leave a board dead. Metering a board would keep the machine from being idle. */
bool order_is_metered(const json_t *spec)
{
	return !get_flag(spec, "must_finish") && !get_flag(spec, "is_board");
}

json_t *order_for_job(const json_t *spec, json_t *plan, const char *scratch)
{
	json_t *sandbox = json_object_get(spec, "sandbox");
	const json_t *presets = json_object_get(sandbox, "presets");
	json_t *order = json_copy((json_t *)spec);
	json_object_update(order, sandbox);
	json_object_update(order, plan);
	static const char *const spent[] = { "sandbox", "presets", "withheld", "writable_roots" };
	for (size_t i = 0; i < COUNT(spent); i++)
		json_object_del(order, spent[i]);
	set_text(order, "scratch", scratch);
	if (!scratch)
		prefer_own_ptys(order);

	const char *temporary = scratch ?: "/tmp";
	const char *cache = get_text(plan, "cache") ?: temporary;
	json_t *env = json_pack("{ss}", "TMPDIR", temporary);
	json_object_update(env, json_object_get(spec, "env"));
	add_preset_variables(env, json_object_get(presets, "env"), cache);
	if (!get_flag(sandbox, "network"))
		add_preset_variables(env, json_object_get(presets, "offline_env"), cache);
	json_object_set_new(order, "env", env);

	struct allowance allowance = allowance_of(sandbox);
	set_int(order, "temporary_max", allowance.memory_mb * (int64_t)MIB / 2);
	set_int(order, "tasks_max", allowance.tasks);
	set_int(order, "data_max", order_is_metered(spec) ? 0 : allowance.memory_mb * (int64_t)MIB);
	return order;
}

static bool is_system(const char *path)
{
	return starts_with(path, "/lib") || same_text(path, "/usr") || same_text(path, "/etc") ||
	       same_text(path, "/nix/store") || same_text(path, "/gnu/store");
}

json_t *order_for_probe(const json_t *order)
{
	json_t *grants = json_object();
	json_t *links = json_object();
	const char *path;
	json_t *item;
	json_object_set_new(
		grants, "/tmp",
		json_pack("{ss sb}", "mode", grant_mode_name(GRANT_HIDE), "is_folder", true));
	json_object_foreach(json_object_get(order, "grants"), path, item) {
		if (is_system(path) || !path[1] || grant_mode(item) == GRANT_OVERLAY)
			json_object_set(grants, path, item);
	}
	json_object_foreach(json_object_get(order, "links"), path, item) {
		if (is_system(path))
			json_object_set(links, path, item);
	}
	return json_pack("{so so sb si}", "grants", grants, "links", links, "network",
			 get_flag(order, "network"), "temporary_max", (int)MIB);
}

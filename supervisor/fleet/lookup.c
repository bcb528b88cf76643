#include "supervisor/fleet/lookup.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "config/micros/connections.h"
#include "supervisor/fleet/fleet.h"
#include "supervisor/fleet/reload.h"
#include "supervisor/fleet/task.h"

#define LISTED_BYTES_MAX 400

static void list_ids(struct buffer *out, const struct config *config)
{
	const char **ids = xcalloc(config->device_count, sizeof(*ids));
	for (size_t i = 0; i < config->device_count; i++)
		ids[i] = config->devices[i].id;
	sort_texts(ids, config->device_count);
	for (size_t i = 0; i < config->device_count; i++) {
		if (out->length + strlen(ids[i]) > LISTED_BYTES_MAX) {
			buffer_printf(out, " and %zu more", config->device_count - i);
			break;
		}
		buffer_printf(out, "%s%s", i ? ", " : "", ids[i]);
	}
	free(ids);
}

static void fail_unknown(const char *id, struct error *err)
{
	const struct config *config = fleet_config();
	const struct error *broken = reload_error();
	if (!jobs_are_taken(err))
		return;
	if (reload_has_only_failed()) {
		*err = *broken;
		return;
	}
	OWNED(buffer) struct buffer available = { 0 };
	list_ids(&available, config);
	OWNED(text) char *hint =
		broken ? xasprintf("The latest config was not loaded: %s", broken->message)
		       : xstrdup(config->device_count ? "list_devices describes them."
						      : CONFIG_ADVICE);
	fail(err, ERR_NO_DEVICE, hint, "unknown device_id: %s; available devices: %s", id,
	     available.length ? available.data : "none");
}

static void fail_unable(const struct device_config *config, enum ability ability, struct error *err)
{
	if (ability & (ability - 1)) { /* Any of several would have done. */
		fail(err, ERR_ARGUMENT,
		     "Add \"build\", \"flash\" or \"serial\" to the device's entry in the config.",
		     "device has nothing to build, flash or watch: %s", config->id);
		return;
	}
	const char *key = ability_name(ability);
	if (ability == CAN_FLASH && config->virtual.argv)
		key = "elf";
	bool is_command = !(ability & (CAN_SERIAL | CAN_PROFILE | NETWORK_ABILITIES)) &&
			  !same_text(key, "elf");
	OWNED(text) char *hint = xasprintf("Add \"%s\" to the device's entry in the config.", key);
	fail(err, ERR_ARGUMENT, hint, "device has no %s%s configured: %s", key,
	     is_command ? ".command" : "", config->id);
}

static const struct device_config *only_device_with(enum ability ability, struct error *err)
{
	const struct config *config = fleet_config();
	const struct device_config *found = NULL;
	OWNED(buffer) struct buffer names = { 0 };
	size_t count = 0;
	for (size_t i = 0; i < config->device_count; i++) {
		if (!(config->devices[i].abilities & ability))
			continue;
		found = &config->devices[i];
		buffer_printf(&names, "%s%s", count++ ? ", " : "", found->id);
	}
	if (count == 1)
		return found;
	if (count)
		fail(err, ERR_ARGUMENT, "Pass one of them.",
		     "device_id is required, since several devices fit: %s", names.data);
	else if (reload_error())
		*err = *reload_error();
	else if (jobs_are_taken(err))
		fail(err, ERR_NO_DEVICE, "Add one to the config.",
		     "no device has \"%s\" in its config", ability_name(ability));
	return NULL;
}

const struct device_config *lookup_config(const char *id, enum ability ability, struct error *err)
{
	if (!id)
		return only_device_with(ability, err);
	const struct device_config *config = config_device(fleet_config(), id);
	if (!config)
		fail_unknown(id, err);
	else if (!(config->abilities & ability))
		fail_unable(config, ability, err);
	else
		return config;
	return NULL;
}

struct device *lookup_device(const char *id, enum ability ability, struct error *err)
{
	const struct device_config *config = lookup_config(id, ability, err);
	return config ? fleet_device(config) : NULL;
}

const struct device_config *lookup_only(enum ability ability)
{
	return only_device_with(ability, &(struct error){ 0 });
}

bool lookup_is_pattern(const char *selector)
{
	return starts_with(selector, "tag:") || strpbrk(selector, "*?[");
}

static bool fits(const struct device_config *config, const char *selector)
{
	if (connection_is_placeholder(config->board.uid) && !config->board.is_configured)
		return false;
	if (starts_with(selector, "tag:"))
		return array_has_text(config->tags, selector + strlen("tag:"));
	return fnmatch(selector, config->id, 0) == 0;
}

static bool is_able(const struct device_config *config, enum ability ability)
{
	return config->abilities &
	       (ability == CAN_POWER ? 1U << task_action(config, ACTION_POWER) : ability);
}

static bool choose(json_t *chosen, const char *selector, enum ability ability, struct error *err)
{
	const struct config *config = fleet_config();
	if (config_device(config, selector)) {
		set_flag(chosen, selector, true);
		return true;
	}
	if (!lookup_is_pattern(selector) || reload_has_only_failed() || !jobs_are_taken(err)) {
		fail_unknown(selector, err);
		return false;
	}
	bool any = false;
	for (size_t i = 0; i < config->device_count; i++) {
		if (!fits(&config->devices[i], selector) || !is_able(&config->devices[i], ability))
			continue;
		set_flag(chosen, config->devices[i].id, true);
		any = true;
	}
	return any || fail(err, ERR_NO_DEVICE, "list_devices shows the ids, tags and abilities.",
			   "no device that can do this fits %s", selector);
}

json_t *lookup_many(const json_t *selectors, enum ability ability, struct error *err)
{
	OWNED(json) json_t *chosen = json_object();
	size_t index;
	json_t *item;
	json_array_foreach(selectors, index, item) {
		if (!choose(chosen, json_string_value(item), ability, err))
			return NULL;
	}
	json_t *ids = json_array();
	const char *id;
	json_object_foreach(chosen, id, item)
		json_array_append_new(ids, json_string(id));
	return ids;
}

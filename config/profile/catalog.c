#include "config/profile/catalog.h"

#include <stdlib.h>
#include <string.h>

#include "config/profile/profile.h"
#include "proto/embed.h"

EMBED(core_json, "data/slash/core.json");
EMBED(capture_json, "data/slash/capture.json");
EMBED(memory_json, "data/slash/memory.json");
EMBED(proto_json, "data/slash/proto.json");

static const json_t *slash_commands(void)
{
	static const char *const texts[] = { core_json, capture_json, memory_json, proto_json };
	static json_t *rows;
	if (rows)
		return rows;
	rows = json_array();
	for (size_t i = 0; i < COUNT(texts); i++) {
		OWNED(json) json_t *family = json_loads(texts[i], 0, NULL);
		json_array_extend(rows, family);
	}
	return rows;
}

const json_t *catalog_slash_command(const char *name)
{
	return find_item(slash_commands(), "name", name);
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(get_text(*(json_t *const *)a, "name"), get_text(*(json_t *const *)b, "name"));
}

/* Takes `list`. */
static json_t *sorted_by_name(json_t *list)
{
	size_t count = json_array_size(list);
	json_t **items = xcalloc(count + 1, sizeof(json_t *));
	for (size_t i = 0; i < count; i++)
		items[i] = json_array_get(list, i);
	qsort(items, count, sizeof(json_t *), compare_names);
	json_t *sorted = json_array();
	for (size_t i = 0; i < count; i++)
		json_array_append(sorted, items[i]);
	free(items);
	json_decref(list);
	return sorted;
}

static json_t *list_slash_commands(const char *prefix)
{
	json_t *list = json_array();
	size_t index;
	json_t *row;
	json_array_foreach(slash_commands(), index, row) {
		json_array_append_new(
			list, json_pack("{ss+ sO sO ss s{} s[] sb ss sb sO*}", "name", prefix,
					get_text(row, "name"), "args", json_object_get(row, "args"),
					"help", json_object_get(row, "help"), "long_help", "",
					"flags", "needs", "hidden", get_flag(row, "hidden"),
					"source", "built-in", "raw_args", get_flag(row, "raw_args"),
					"safety", json_object_get(row, "safety")));
	}
	return sorted_by_name(list);
}

static json_t *describe_arguments(const json_t *arguments, const json_t *types)
{
	json_t *described = json_deep_copy(arguments);
	size_t index;
	json_t *argument;
	json_array_foreach(described, index, argument) {
		const char *type = get_text(argument, "type");
		json_object_set_new(
			argument, "type_info",
			json_incref(json_object_get(types, type))
				?: json_pack("{ss ss?}", "kind", "builtin", "name", type));
	}
	return described;
}

static json_t *describe_command(const char *name, json_t *command, const json_t *types)
{
	static const char *const where_set[] = { "send_template", "response", "safety",
						 "rate_limit_hz", "timeout_ms" };
	json_t *json = json_pack(
		"{ss ss ss ss so}", "name", name, "args", get_text(command, "args") ?: "", "help",
		get_text(command, "help") ?: "", "long_help", get_text(command, "long_help") ?: "",
		"flags", json_incref(json_object_get(command, "flags")) ?: json_object());
	if (json_array_size(json_object_get(command, "typed_args")))
		json_object_set_new(
			json, "typed_args",
			describe_arguments(json_object_get(command, "typed_args"), types));
	for (size_t i = 0; i < COUNT(where_set); i++)
		json_object_set(json, where_set[i], json_object_get(command, where_set[i]));
	if (same_text(get_text(json, "safety"), "safe"))
		json_object_del(json, "safety");
	return json;
}

static json_t *section(const json_t *profile, const char *key)
{
	return json_incref(json_object_get(profile, key)) ?: json_object();
}

json_t *catalog_json(const json_t *profile, const char *prefix)
{
	json_t *own = json_array();
	const char *name;
	json_t *command;
	json_object_foreach(json_object_get(profile, "commands"), name, command) {
		if (profile_command_is_enabled(command))
			json_array_append_new(
				own,
				describe_command(name, command, json_object_get(profile, "types")));
	}
	return json_pack(
		"{si ss ss ss ss so so so so so}", "schema", 1, "version", BOARDMUX_VERSION,
		"prefix", prefix, "profile_revision", get_text(profile, "profile_revision") ?: "",
		"profile_date", get_text(profile, "profile_date") ?: "", "device",
		section(profile, "device"), "error_detection", section(profile, "error_detection"),
		"types", section(profile, "types"), "commands", list_slash_commands(prefix),
		"device_commands", sorted_by_name(own));
}

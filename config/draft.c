#include "config/draft.h"

#include <stdlib.h>
#include <string.h>

#include "config/adapter.h"
#include "config/facts.h"
#include "config/placeholders.h"
#include "config/presets.h"
#include "proto/embed.h"

#define USUAL_BAUDRATE "115200"
#define ID_MAX 48

EMBED(projects_json, "data/projects.json");

enum fit { UNSUITED, POSSIBLE, SUITED };

static void add_todo(struct draft *draft, const char *text)
{
	for (size_t i = 0; text && i < json_array_size(draft->todo); i++) {
		if (same_text(json_string_value(json_array_get(draft->todo, i)), text))
			return;
	}
	json_array_append_new(draft->todo, json_string(text));
}

static const json_t *recognise(const json_t *facts)
{
	static json_t *known;
	known = known ?: json_loads(projects_json, 0, NULL);
	size_t index;
	json_t *kind;
	json_array_foreach(json_object_get(known, "kinds"), index, kind) {
		OWNED(json) json_t *marks = facts_find(json_object_get(kind, "marks"), facts);
		if (json_array_size(marks))
			return kind;
	}
	return NULL;
}

static void learn(json_t *facts, const json_t *kind)
{
	const char *name;
	json_t *sources;
	json_object_foreach(json_object_get(kind, "facts"), name, sources) {
		OWNED(json) json_t *values = facts_find(sources, facts);
		if (json_array_size(values))
			json_object_set(facts, name, json_array_get(values, 0));
	}
}

/* Takes the first option for which all is known. */
static void choose(struct draft *draft, json_t *device, const json_t *options, const json_t *facts)
{
	for (size_t i = 0; i < json_array_size(options); i++) {
		OWNED(json) json_t *option = facts_expand(json_array_get(options, i), facts);
		if (!option || !facts_satisfy(option, facts))
			continue;
		json_object_update_recursive(device, json_object_get(option, "keys"));
		add_todo(draft, get_text(option, "todo"));
		return;
	}
}

static void place_commands(json_t *device, const json_t *facts)
{
	const char *key;
	json_t *command;
	json_object_foreach(device, key, command) {
		if (!json_object_get(command, "command"))
			continue;
		set_text(command, "cwd", get_text(facts, "dir"));
		if (get_text(facts, "script"))
			set_text(command, "env_script", get_text(facts, "script"));
	}
}

static void add_project(struct draft *draft, json_t *device, const json_t *kind,
			const json_t *facts)
{
	size_t index;
	json_t *options;
	json_array_foreach(json_object_get(kind, "choices"), index, options)
		choose(draft, device, options, facts);
	place_commands(device, facts);
	json_t *flash = json_object_get(device, "flash");
	if (!flash)
		add_todo(draft, "Add a `flash` command, in which {port} is the board's port.");
	if (!json_object_get(device, "elf"))
		add_todo(
			draft,
			"Set `elf` to the ELF file that the build makes, to have crashes decoded.");
	if (!flash || !get_text(facts, "re_enumerates"))
		return;
	set_text(flash, "port", "close");
	json_object_set_new(flash, "sandbox", json_pack("{s[s]}", "devices", "/dev"));
	add_todo(draft,
		 "The bootloader is a new device, so `flash` is given all of /dev, other boards "
		 "included. Remove its `sandbox` if you flash another way.");
}

static json_t *free_id(const struct draft *draft, const char *name)
{
	json_t *id = json_sprintf("%.*s", ID_MAX, name);
	for (int number = 2; find_item(draft->devices, "device_id", json_string_value(id));
	     number++) {
		json_decref(id);
		id = json_sprintf("%.*s-%d", ID_MAX, name, number);
	}
	return id;
}

static void add_port(struct draft *draft, json_t *device, const json_t *adapter,
		     const json_t *facts)
{
	if (get_text(facts, "reset_lines") && !json_object_get(device, "reset"))
		json_object_set_new(device, "reset",
				    json_pack("{ss}", "lines", get_text(facts, "reset_lines")));
	json_int_t baudrate = strtol(get_text(facts, "baud") ?: USUAL_BAUDRATE, NULL, 10);
	json_object_set_new(device, "serial",
			    json_pack("{ss sI}", "port", get_text(adapter, "port") ?: DRAFT_PORT,
				      "baudrate", baudrate));
	json_array_append(json_object_get(adapter, "devices"),
			  json_object_get(device, "device_id"));
	if (!adapter)
		add_todo(draft, "Set `serial.port`, which is now " DRAFT_PORT ". Once the board is "
				"attached, `boardmux doctor` prints what to put there.");
}

/* Either `kind` or `adapter` may be NULL, or both. */
static void add_device(struct draft *draft, const json_t *kind, json_t *given,
		       const json_t *adapter)
{
	const json_t *known = adapter ? adapter_known(get_text(adapter, "usb_id")) : NULL;
	OWNED(json) json_t *facts = json_deep_copy(known) ?: json_object();
	if (kind)
		json_object_del(facts, "name");
	json_object_update(facts, given);
	learn(facts, kind);
	const char *name = get_text(facts, "name") ?: kind ? get_text(facts, "folder") : NULL;
	json_t *device = json_pack("{so}", "device_id", free_id(draft, name ?: "board"));
	if (kind)
		add_project(draft, device, kind, facts);
	if (adapter || !kind || json_object_get(device, "flash") ||
	    json_object_get(device, "reset"))
		add_port(draft, device, adapter, facts);
	json_array_append_new(draft->devices, device);
}

/* `family` is that of the chip that the project is built for, or NULL. */
static enum fit fit_of(const json_t *adapter, const char *kind, const char *family)
{
	const json_t *known = adapter_known(get_text(adapter, "usb_id"));
	const json_t *kinds = json_object_get(known, "projects");
	if (kinds && !presets_match(kinds, kind))
		return UNSUITED;
	if (family && get_text(known, "family"))
		return same_text(family, get_text(known, "family")) ? SUITED : UNSUITED;
	return kinds && !family ? SUITED : POSSIBLE;
}

static void warn_of_several(struct draft *draft)
{
	add_todo(draft, "Several ports could be this project's board, and each has its commands. "
			"Remove them from any other.");
	size_t index;
	json_t *device;
	json_array_foreach(draft->devices, index, device) {
		const json_t *argv = json_object_get(json_object_get(device, "flash"), "command");
		if (argv && !placeholders_use(argv, "{port}"))
			add_todo(draft,
				 "The flasher picks a board by itself. Add its option for a serial "
				 "number, with {usb_serial}, or it may flash the wrong one.");
	}
}

static void add_to_best_boards(struct draft *draft, const json_t *kind, json_t *given)
{
	OWNED(json) json_t *facts = json_copy(given);
	learn(facts, kind);
	const char *family = get_text(facts, "family");
	enum fit best = POSSIBLE;
	size_t index;
	json_t *adapter;
	json_array_foreach(draft->adapters, index, adapter)
		best = fit_of(adapter, draft->kind, family) == SUITED ? SUITED : best;
	size_t chosen = 0;
	json_array_foreach(draft->adapters, index, adapter) {
		if (fit_of(adapter, draft->kind, family) != best)
			continue;
		add_device(draft, kind, given, adapter);
		chosen++;
	}
	if (chosen > 1)
		warn_of_several(draft);
	if (!chosen)
		add_device(draft, kind, given, NULL);
}

static void add_variants(struct draft *draft, const json_t *kind, json_t *given)
{
	OWNED(json) json_t *variants = facts_find(json_object_get(kind, "variants"), given);
	OWNED(json) json_t *facts = json_copy(given);
	size_t index;
	json_t *variant;
	json_array_foreach(variants, index, variant) {
		json_object_set(facts, "variant", variant);
		add_to_best_boards(draft, kind, facts);
	}
	if (!json_array_size(variants))
		add_to_best_boards(draft, kind, facts);
	if (json_array_size(variants) > 1)
		add_todo(
			draft,
			"Each environment has an entry. Check that its port is the right board's.");
}

/* A port that the project does not use is only a console. */
static void add_devices(struct draft *draft, const json_t *kind, json_t *facts)
{
	size_t index;
	json_t *adapter;
	json_array_foreach(draft->adapters, index, adapter)
		json_object_set_new(adapter, "devices", json_array());
	if (kind)
		add_variants(draft, kind, facts);
	json_array_foreach(draft->adapters, index, adapter) {
		if (!json_array_size(json_object_get(adapter, "devices")))
			add_device(draft, NULL, facts, adapter);
	}
	if (!json_array_size(draft->devices))
		add_device(draft, NULL, facts, NULL);
}

void draft_make(struct draft *out, const char *folder)
{
	const char *name = strrchr(folder, '/') + 1;
	OWNED(json) json_t *facts =
		json_pack("{ss ss*}", "dir", folder, "folder", facts_is_word(name) ? name : NULL);
	const json_t *kind = recognise(facts);
	*out = (struct draft){ get_text(kind, "name"), adapters_attached(), json_array(),
			       json_array() };
	add_devices(out, kind, facts);
	if (!kind)
		add_todo(out, "Add `build` and `flash`, each as {\"command\": [...], \"cwd\": "
			      "...}, and `elf`.");
	else
		add_todo(out,
			 "Add \"boot\": {\"ready\": REGEX} with the line that ends a good boot, so "
			 "that a hang is noticed.");
}

void release_draft(struct draft *draft)
{
	release_json(&draft->adapters);
	release_json(&draft->devices);
	release_json(&draft->todo);
}

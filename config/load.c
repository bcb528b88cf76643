/* From the bytes of a config to the model in config.h. */
#include "config/config.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "config/applications.h"
#include "config/esp32.h"
#include "config/findings.h"
#include "config/keys.h"
#include "config/micros/boards.h"
#include "config/micros/section.h"
#include "config/placeholders.h"
#include "config/port_name.h"
#include "config/profile/dialogue_load.h"
#include "config/termapy/cfg.h"
#include "proto/file.h"
#include "proto/regex.h"
#include "proto/text.h"

#define BUILDS_MIN 8
#define BOARD_TIMEOUT_MS 600000
#define NO_DEVICES "{\"devices\":[]}"

struct loader {
	struct findings findings;
	const char *base;
	struct config *config;
	json_t *index_by_port, *known_roots;
	struct error *err;
	struct dialogue_loader dialogues;
};

/* Names a key by its device where that has an id: `kiln.build.cwd`. */
static void name_place(struct buffer *out, const json_t *root, const struct place *place)
{
	const struct place *entry = place;
	while (entry && entry->parent && entry->parent->parent)
		entry = entry->parent;
	const json_t *devices = json_object_get(root, "devices");
	bool is_in_device = entry != place && same_text(entry->parent->key, "devices");
	const char *id = is_in_device && !same_text(place->key, "device_id")
				 ? get_text(json_array_get(devices, entry->index), "device_id")
				 : NULL;

	OWNED(buffer) struct buffer whole = { 0 };
	place_describe(&whole, place);
	const char *within_entry = strchr(buffer_text(&whole), '.');
	if (id && within_entry)
		buffer_printf(out, "%.80s%s", id, within_entry);
	else
		buffer_add_text(out, place ? buffer_text(&whole) : "the config");
}

static bool refuse(struct loader *loader, const struct place *place, const char *problem)
{
	return findings_refuse(&loader->findings, place, "%s", problem);
}

static bool check_lines(struct loader *loader, const struct device_config *device,
			const struct place *place)
{
	if (!device->serial)
		return refuse(loader, place, "needs a port, but the device has no \"serial\" key");
	return !starts_with(device->port, "socket://") ||
	       refuse(loader, place,
		      "needs control lines, which rfc2217:// has and socket:// lacks");
}

static bool check_command(struct loader *loader, const struct device_config *device,
			  const struct command_config *command, const struct place *place)
{
	struct place argv_place = { place, "command", 0 };
	bool is_reset = command == &device->actions[ACTION_RESET];
	if (command->lines &&
	    !check_lines(loader, device, &(struct place){ place, is_reset ? "lines" : "enter", 0 }))
		return false;
	if (is_reset && command->lines)
		return !command->argv ||
		       refuse(loader, &argv_place, "cannot stand beside \"lines\"");
	if (!command->argv)
		return refuse(loader, &argv_place, "is required, unless there is \"lines\"");
	if (!json_string_length(json_array_get(command->argv, 0)))
		return refuse(loader, &(struct place){ &argv_place, NULL, 0 },
			      "must be a non-empty string");

	struct error lack;
	if (!placeholders_check(device, command->argv, &lack))
		return refuse(loader, &argv_place, lack.message);

	const char *name;
	json_t *value;
	json_object_foreach(command->env, name, value) {
		if (!*name || strchr(name, '='))
			return refuse(loader, &(struct place){ place, "env", 0 },
				      "has a name that is empty or contains \"=\"");
	}
	return true;
}

static void add_writable_root(struct loader *loader, const char *path)
{
	if (json_object_get(loader->known_roots, path))
		return;
	json_object_set_new_nocheck(loader->known_roots, path, json_true());
	json_array_append_new(loader->config->writable_roots, json_string(path));
}

static json_t *load_sandbox(struct loader *loader, json_t *written)
{
	static const char *const path_keys[] = { "read", "write", "devices" };
	json_t *sandbox = json_is_object(written) ? json_deep_copy(written) : json_object();
	for (size_t i = 0; i < COUNT(path_keys); i++) {
		size_t index;
		json_t *item;
		json_array_foreach(json_object_get(sandbox, path_keys[i]), index, item) {
			OWNED(text) char *path =
				path_resolve(loader->base, json_string_value(item));
			json_string_set(item, path);
			if (same_text(path_keys[i], "write"))
				add_writable_root(loader, path);
		}
	}
	return sandbox;
}

static enum port_use load_port_use(const struct device_config *device,
				   const struct command_config *command, const char *written)
{
	if (written)
		return same_text(written, "close")  ? PORT_CLOSE
		       : same_text(written, "keep") ? PORT_KEEP
						    : PORT_LEND;
	bool is_apart = command == &device->actions[ACTION_POWER] &&
			!placeholders_use(command->argv, "{port}");
	return is_apart ? PORT_KEEP : PORT_LEND;
}

static bool load_command(struct loader *loader, const struct device_config *device,
			 struct command_config *out, const json_t *entry, const struct place *place)
{
	const json_t *json = json_object_get(entry, place->key);
	if (!json)
		return true;
	const char *script = get_text(json, "env_script");
	*out = (struct command_config){
		.name = place->key,
		.env_script = script ? path_resolve(loader->base, script) : NULL,
		.argv = json_object_get(json, "command"),
		.cwd_as_written = get_text(json, "cwd"),
		.cwd = path_resolve(loader->base, get_text(json, "cwd") ?: "."),
		.env = json_object_get(json, "env"),
		.sandboxed = !json_is_false(json_object_get(json, "sandbox")),
		.sandbox = load_sandbox(loader, json_object_get(json, "sandbox")),
		.timeout_ms = get_int(json, "timeout_ms"),
	};
	/* On another action these keys are unknown, so unchecked and said to be ignored. */
	if (out == &device->actions[ACTION_RESET])
		out->lines = get_text(json, "lines");
	if (out == &device->actions[ACTION_FLASH]) {
		out->lines = get_text(json, "enter");
		out->then_reset = get_flag(json, "then_reset");
	}
	out->port_use = load_port_use(device, out, get_text(json, "port"));
	if (out->argv)
		add_writable_root(loader, out->cwd);
	return check_command(loader, device, out, place);
}

static bool load_port(struct loader *loader, struct device_config *device,
		      const struct place *place)
{
	const char *eol = get_text(device->serial, "eol");
	if (eol && text_line_end(eol) != eol)
		set_text(device->serial, "eol", text_line_end(eol));
	const char *written = get_text(device->serial, "port");
	struct port_name name;
	struct error flaw;
	if (!port_name_parse(&name, written, &flaw))
		return refuse(loader, &(struct place){ place, "port", 0 }, flaw.message);
	device->port = port_name_resolve(loader->base, written);
	device->abilities |= CAN_SERIAL;
	if (name.kind == PORT_NONE)
		return true;

	/* Entries may share a port, as for a debug and a release build of one board. */
	struct device_config *devices = loader->config->devices;
	if (!json_object_get(loader->index_by_port, device->port))
		json_object_set_new_nocheck(loader->index_by_port, device->port,
					    json_integer(device - devices));
	device->port_owner = &devices[get_int(loader->index_by_port, device->port)];
	return true;
}

static bool check_pattern(struct loader *loader, const json_t *object, const struct place *place)
{
	struct error flaw;
	return regex_check(get_text(object, place->key), "", &flaw) ||
	       refuse(loader, place, flaw.message + strspn(flaw.message, " "));
}

static bool load_boot(struct loader *loader, struct device_config *device, const json_t *json,
		      const struct place *place)
{
	device->boot = (struct boot_config){
		.ready = get_text(json, "ready"),
		.timeout_ms = json ? get_int(json, "timeout_ms") : BOOT_TIMEOUT_MS,
		.settle_ms = json ? get_int(json, "settle_ms") : BOOT_SETTLE_MS,
	};
	return check_pattern(loader, json, &(struct place){ place, "ready", 0 });
}

static bool load_signatures(struct loader *loader)
{
	struct config *config = loader->config;
	struct place list = { NULL, "signatures", 0 };
	config->signatures = json_object_get(config->document, list.key);
	size_t index;
	json_t *rule;
	json_array_foreach(config->signatures, index, rule) {
		struct place item = { &list, NULL, index };
		if (!check_pattern(loader, rule, &(struct place){ &item, "pattern", 0 }))
			return false;
		if (!get_text(rule, "kind"))
			set_text(rule, "kind", "crash");
	}
	return true;
}

static bool load_actions(struct loader *loader, struct device_config *device, const json_t *entry,
			 const struct place *place)
{
	for (enum action action = 0; action < ACTION_COUNT; action++) {
		struct command_config *command = &device->actions[action];
		if (!load_command(loader, device, command, entry,
				  &(struct place){ place, action_name(action), 0 }))
			return false;
		if (command->argv || command->lines)
			device->abilities |= 1U << action;
		if (action != ACTION_BUILD && !command->timeout_ms)
			command->timeout_ms = BOARD_TIMEOUT_MS;
	}
	return true;
}

static bool load_virtual(struct loader *loader, struct device_config *device, const json_t *entry,
			 const struct place *place)
{
	if (!load_command(loader, device, &device->virtual, entry, place))
		return false;
	if (!device->virtual.argv)
		return true;
	device->abilities |= CAN_SERIAL | CAN_RESET | (device->elf ? CAN_FLASH : 0);
	return !device->serial ||
	       refuse(loader, place,
		      "cannot stand beside \"serial\": the emulator's stdio is its console");
}

static bool load_device(struct loader *loader, const json_t *entry, const struct place *place)
{
	struct config *config = loader->config;
	struct device_config *device = &config->devices[config->device_count++];
	const char *elf = get_text(entry, "elf");
	const char *image = get_text(entry, "image");
	*device = (struct device_config){
		.config = config,
		.id = get_text(entry, "device_id"),
		.tags = json_object_get(entry, "tags"),
		.elf = elf ? path_resolve(loader->base, elf) : NULL,
		.image = image ? path_resolve(loader->base, image) : NULL,
		.serial = json_object_get(entry, "serial"),
		.esp32 = json_object_get(entry, "esp32"),
		.micros = json_object_get(entry, "micros"),
		.is_read_only = get_flag(json_object_get(entry, "policy"), "read_only"),
		.port_owner = device,
		.log_mb = get_int(entry, "log_mb"),
	};
	device->abilities = (device->esp32 ? CAN_ESP32 : 0) | (device->micros ? CAN_MICROS : 0);
	if (config_device(config, device->id)) {
		OWNED(text) char *problem = xasprintf("is a duplicate device_id: %s", device->id);
		return refuse(loader, &(struct place){ place, "device_id", 0 }, problem);
	}
	set_int(config->index_by_id, device->id, (int64_t)place->index);
	if ((device->serial && !load_port(loader, device, &(struct place){ place, "serial", 0 })) ||
	    !load_boot(loader, device, json_object_get(entry, "boot"),
		       &(struct place){ place, "boot", 0 }) ||
	    !load_actions(loader, device, entry, place) ||
	    !load_virtual(loader, device, entry, &(struct place){ place, "virtual", 0 }) ||
	    !dialogue_load(&loader->dialogues, device, entry, place, loader->err))
		return false;
	if (device->abilities & CAN_EMULATE)
		applications_load(device, json_object_get(entry, "emulator"), loader->base);
	struct place flash = { place, "flash", 0 };
	if (device->actions[ACTION_FLASH].then_reset && !(device->abilities & CAN_RESET))
		return refuse(loader, &(struct place){ &flash, "then_reset", 0 },
			      "is set, but the device has no \"reset\" key");
	config->abilities |= device->abilities;
	return true;
}

/* One name for a port and its links; NULL without a port. */
static char *node_of(const struct device_config *device)
{
	if (!device->port || port_is_none(device->port))
		return NULL;
	return *device->port == '/' ? path_real(device->port) : xstrdup(device->port);
}

static void choose_speakers(struct config *config)
{
	OWNED(json) json_t *index_by_node = json_object();
	struct device_config *devices = config->devices;
	for (size_t i = config->device_count; i--;) { /* Backwards, so that the first stays. */
		OWNED(text) char *node = devices[i].dialogue ? node_of(&devices[i]) : NULL;
		if (node)
			json_object_set_new_nocheck(index_by_node, node,
						    json_integer((json_int_t)i));
	}
	for (size_t i = 0; i < config->device_count; i++) {
		bool may_borrow = !devices[i].dialogue && json_object_size(index_by_node);
		OWNED(text) char *node = may_borrow ? node_of(&devices[i]) : NULL;
		const json_t *first = node ? json_object_get(index_by_node, node) : NULL;
		devices[i].speaker = &devices[first ? (size_t)json_integer_value(first) : i];
	}
}

static bool load_document(struct loader *loader)
{
	struct config *config = loader->config;
	if (!json_is_object(config->document))
		return refuse(loader, NULL, "must be a JSON object with a \"devices\" array");
	bool heeds_variables = *config->path; /* All but config_empty() do. */
	if (heeds_variables)
		esp32_prepare(json_object_get(config->document, "devices"));
	if (!dialogue_prepare(&loader->dialogues, config->document, loader->err) ||
	    !fields_check(config_keys, config->document, NULL, &loader->findings.reporter) ||
	    (heeds_variables &&
	     !micros_prepare(config, loader->base, loader->dialogues.files, loader->err)))
		return false;
	config->reply_within_ms = get_int(config->document, "reply_within_ms");
	config->idle_exit_ms = get_int(config->document, "idle_exit_s") * 1000;
	config->require_sandbox = get_flag(config->document, "require_sandbox");
	config->max_builds = get_int(config->document, "max_builds")
				     ?: MAX(BUILDS_MIN, sysconf(_SC_NPROCESSORS_ONLN));

	const json_t *entries = json_object_get(config->document, "devices");
	struct place list = { NULL, "devices", 0 };
	config->devices = xcalloc(json_array_size(entries), sizeof(*config->devices));
	size_t index;
	json_t *entry;
	json_array_foreach(entries, index, entry) {
		if (!load_device(loader, entry, &(struct place){ &list, NULL, index }))
			return false;
	}
	boards_identify(config);
	choose_speakers(config);
	config->named_files = json_copy(loader->dialogues.files);
	return load_signatures(loader);
}

struct config *config_parse_noting(const struct config_location *location,
				   const struct buffer *bytes, json_t *files, struct error *err)
{
	OWNED(source) struct source source = { .path = location->path };
	if (location->is_termapy)
		source.root = cfg_as_config(location->path);
	else if (!source_parse(&source, location->path, bytes, err))
		return NULL;

	OWNED(config) struct config *config = xcalloc(1, sizeof(*config));
	*config = (struct config){
		.references = 1,
		.document = json_incref(source.root),
		.path = xstrdup(location->path),
		.writable_roots = json_array(),
		.warnings = json_array(),
		.index_by_id = json_object(),
		.opens_at_start = location->is_termapy,
	};
	OWNED(json) json_t *index_by_port = json_object();
	OWNED(json) json_t *known_roots = json_object();
	OWNED(json) json_t *cfgs = json_object();
	OWNED(json) json_t *profiles = json_object();
	struct loader loader = {
		.findings = findings_begin(&source, config->warnings, err),
		.base = location->base,
		.config = config,
		.index_by_port = index_by_port,
		.known_roots = known_roots,
		.err = err,
		.dialogues = { .reporter = &loader.findings.reporter,
			       .base = location->base,
			       .warnings = config->warnings,
			       .files = files,
			       .cfgs = cfgs,
			       .profiles = profiles },
	};
	loader.findings.name_place = name_place;
	return load_document(&loader) ? TAKE(config) : NULL;
}

struct config *config_parse(const struct config_location *location, const struct buffer *bytes,
			    struct error *err)
{
	OWNED(json) json_t *files = json_object();
	return config_parse_noting(location, bytes, files, err);
}

bool config_read(const struct config_location *location, struct buffer *bytes, struct error *err)
{
	if (location->is_fileless)
		buffer_add_text(bytes, NO_DEVICES);
	if (location->is_fileless || file_read(location->path, SOURCE_MAX, bytes))
		return true;
	if (errno == ENOENT)
		return fail(err, ERR_CONFIG, "Create it, or name another with --config.",
			    "device config file does not exist: %s", location->path);
	return fail(err, ERR_CONFIG, "It must be a readable, regular file of at most 4 MiB.",
		    "failed to read device config: %s: %m", location->path);
}

struct config *config_empty(void)
{
	OWNED(buffer) struct buffer bytes = { 0 };
	buffer_add_text(&bytes, NO_DEVICES);
	return config_parse(&(struct config_location){ .path = "", .base = "/" }, &bytes,
			    &(struct error){ 0 });
}

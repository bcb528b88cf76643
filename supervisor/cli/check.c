/* boardmux check: says what the config means, and what is wrong with it. Runs no command. */
#include <string.h>
#include <unistd.h>

#include "config/grants.h"
#include "config/keys.h"
#include "config/port_name.h"
#include "config/port_place.h"
#include "config/search.h"
#include "proto/file.h"
#include "supervisor/cli/check_profile.h"
#include "supervisor/cli/finding.h"
#include "supervisor/cli/review.h"
#include "supervisor/cli/terminal.h"
#include "supervisor/cli/trial.h"
#include "supervisor/fleet/remote.h"

/* The grants as lists of paths by mode, and all else that the sandbox allows. */
static json_t *describe_access(const json_t *spec, const json_t *plan)
{
	const json_t *sandbox = json_object_get(spec, "sandbox");
	json_t *access = json_object();
	for (enum grant_mode mode = GRANT_READ; mode < GRANT_MODE_COUNT; mode++)
		json_object_set_new(access, grant_mode_name(mode), json_array());
	const char *key;
	json_t *value;
	json_object_foreach(json_object_get(plan, "grants"), key, value) {
		if (!get_flag(value, "is_anchor"))
			json_array_append_new(json_object_get(access, get_text(value, "mode")),
					      json_string(key));
	}
	json_t *variables = json_array();
	json_object_foreach(json_object_get(spec, "env"), key, value)
		json_array_append_new(variables, json_string(key));
	json_object_set_new(access, "variables", variables);
	set_flag(access, "network", get_flag(sandbox, "network"));
	return access;
}

static json_t *describe_command(const struct device_config *device,
				const struct command_config *command, json_t *findings)
{
	OWNED(review) struct review review;
	review_command(&review, device, command, findings);
	json_t *json = json_pack("{sO}", "command", command->argv);
	set_text(json, "cwd", command->cwd);
	json_object_set_new(json, "sandbox",
			    review.plan ? describe_access(review.spec, review.plan)
					: json_boolean(command->sandboxed));
	return json;
}

/* Whether a remote port is there stays unknown, since no connection is made. */
static void describe_port(json_t *json, const struct device_config *device, json_t *findings)
{
	OWNED(port_place) struct port_place place = { 0 };
	struct error err;
	bool is_found = port_find(&place, device->port, &err);
	set_text(json, "port", device->port);
	set_int(json, "baudrate", get_int(device->serial, "baudrate"));
	set_text(json, "reset_lines", device->actions[ACTION_RESET].lines);
	if (is_found && port_may_move(device->port))
		set_text(json, "port_node", place.path);
	if (!is_found && err.kind != ERR_PORT_ABSENT)
		finding_add(findings, PROBLEM, err.hint, "%s.serial.port: %s", device->id,
			    err.message);
	else if (!port_is_remote(place.path))
		set_flag(json, "port_present", is_found && access(place.path, F_OK) == 0);
}

/* Without its token. */
static json_t *describe_esp32(const json_t *section)
{
	if (!section)
		return NULL;
	return json_pack("{sO sO sb sO*}", "url", json_object_get(section, "url"), "timeout_s",
			 json_object_get(section, "timeout_s"), "has_token",
			 *(remote_secret(section, "token", NULL) ?: ""), "token_env",
			 json_object_get(section, "token_env"));
}

static json_t *describe_device(const struct device_config *device, json_t *findings)
{
	json_t *commands = json_object();
	const struct command_config *command;
	for (size_t i = 0; (command = review_nth_command(device, i)); i++)
		json_object_set_new(commands, command->name,
				    describe_command(device, command, findings));
	json_t *json = json_pack("{ss so so}", "device_id", device->id, "abilities",
				 abilities_json(device->abilities), "commands", commands);
	if (device->serial)
		describe_port(json, device, findings);
	json_object_set_new(json, "esp32", describe_esp32(device->esp32));
	json_object_set_new(json, "dialogue", check_describe_dialogue(device->dialogue));
	return json;
}

static const char *fault_of_layers(const json_t *layers, const struct config *config)
{
	if (!layers)
		return "boardmux-jail does not run, so no job will; install boardmux again";
	bool guards_files =
		array_has_text(layers, "namespaces") || array_has_text(layers, "landlock");
	if (guards_files && array_has_text(layers, "seccomp"))
		return NULL;
	if (guards_files)
		return "this system has no seccomp, so jobs and workers may make any system call";
	if (config->require_sandbox)
		return "this system has neither namespaces nor Landlock, and require_sandbox is "
		       "set, so every job will be refused; see docs/security.md";
	return "this system has neither namespaces nor Landlock, so a job can touch any of your "
	       "files; see docs/security.md";
}

/* Problems are only warnings here: the config may be meant for later or for another machine. */
static json_t *describe_config(const struct config *config)
{
	OWNED(json) json_t *findings = json_array();
	json_t *devices = json_array();
	for (size_t i = 0; i < config->device_count; i++)
		json_array_append_new(devices, describe_device(&config->devices[i], findings));
	json_t *warnings = json_copy(config->warnings);
	size_t index;
	json_t *finding;
	json_array_foreach(findings, index, finding)
		json_array_append(warnings, json_object_get(finding, "message"));
	json_t *layers = trial_layers();
	const char *fault = fault_of_layers(layers, config);
	if (fault)
		json_array_append_new(warnings, json_string(fault));
	return json_pack("{sb so so so}", "ok", true, "devices", devices, "sandbox",
			 layers ?: json_array(), "warnings", warnings);
}

static void print_list(const char *label, const json_t *items)
{
	enum { INDENT = 22, WIDTH = 100 };
	size_t column = WIDTH;
	size_t index;
	json_t *item;
	json_array_foreach(items, index, item) {
		const char *text = json_string_value(item);
		bool in_home = strlen(path_home()) > 1 && path_within(text, path_home());
		OWNED(text) char *shown = xasprintf("%s%s", in_home ? "~" : "",
						    text + (in_home ? strlen(path_home()) : 0));
		if (column + strlen(shown) >= WIDTH) {
			terminal_print(stdout, FAINT, "%s%11s%-10s", index ? "\n" : "", "",
				       index ? "" : label);
			column = INDENT;
		}
		terminal_print(stdout, FAINT, " %s", shown);
		column += strlen(shown) + 1;
	}
	terminal_print(stdout, PLAIN, "%s", index ? "\n" : "");
}

static void print_access(const json_t *access)
{
	static const char *const rows[][2] = {
		{ "write", "writes" },        { "protect", "but not" }, { "read", "reads" },
		{ "overlay", "overlays" },    { "hide", "hidden" },     { "device", "devices" },
		{ "variables", "variables" },
	};
	if (json_is_false(access))
		terminal_print(stdout, WARNING, "%11sno sandbox: it may touch whatever you may\n",
			       "");
	if (!json_is_object(access))
		return;
	for (size_t i = 0; i < COUNT(rows); i++)
		print_list(rows[i][1], json_object_get(access, rows[i][0]));
	terminal_print(stdout, FAINT, "%11s%-10s %s\n", "", "network",
		       get_flag(access, "network") ? "yes" : "no");
}

static void print_port(const json_t *device)
{
	if (get_text(device, "reset_lines"))
		terminal_print(stdout, PLAIN, "  %-8s by the port's lines: %s\n", "reset",
			       get_text(device, "reset_lines"));
	terminal_print(stdout, PLAIN, "  %-8s %s at %lld baud", "serial", get_text(device, "port"),
		       (long long)get_int(device, "baudrate"));
	if (json_is_false(json_object_get(device, "port_present")))
		terminal_print(stdout, PLAIN, " (absent now)");
	else if (get_text(device, "port_node"))
		terminal_print(stdout, PLAIN, " (now %s)", get_text(device, "port_node"));
	terminal_print(stdout, PLAIN, "\n");
}

static void print_esp32(const json_t *esp32)
{
	const char *variable = get_text(esp32, "token_env");
	terminal_print(stdout, PLAIN, "  %-8s %s, %s a token%s%s\n", "esp32",
		       get_text(esp32, "url"), get_flag(esp32, "has_token") ? "with" : "without",
		       variable ? " in $" : "", variable ?: "");
}

static void print_device(json_t *device)
{
	terminal_print(stdout, BOLD, "%s\n", get_text(device, "device_id"));
	const char *name;
	json_t *command;
	json_object_foreach(json_object_get(device, "commands"), name, command) {
		OWNED(text) char *line = terminal_quote(json_object_get(command, "command"));
		terminal_print(stdout, PLAIN, "  %-8s %s\n", name, line);
		terminal_print(stdout, FAINT, "  %-8s in %s\n", "", get_text(command, "cwd"));
		print_access(json_object_get(command, "sandbox"));
	}
	if (get_text(device, "port"))
		print_port(device);
	if (json_object_get(device, "esp32"))
		print_esp32(json_object_get(device, "esp32"));
	check_print_dialogue(json_object_get(device, "dialogue"));
}

static void print_report(const json_t *report)
{
	const json_t *devices = json_object_get(report, "devices");
	size_t index;
	json_t *item;
	json_array_foreach(devices, index, item)
		print_device(item);
	OWNED(text) char *layers = terminal_quote(json_object_get(report, "sandbox"));
	terminal_print(stdout, PLAIN, "sandbox layers: %s\n", layers);
	json_array_foreach(json_object_get(report, "warnings"), index, item)
		terminal_print(stderr, WARNING, "warning: %s\n", json_string_value(item));
	terminal_print(stdout, GOOD, "%s is valid: %zu device%s\n",
		       config_title(get_text(report, "config_path")), json_array_size(devices),
		       json_array_size(devices) == 1 ? "" : "s");
}

int check_main(const struct options *options)
{
	const char *word = options->word_count ? options->words[0] : NULL;
	if (options->schema)
		return check_print_schema(word);
	enum file_kind kind = word ? check_file_kind(word) : FILE_CONFIG;
	if (kind == FILE_PROFILE)
		return check_profile(word, options);
	if (word)
		config_search_use_termapy(kind == FILE_CFG ? xstrdup(word) : NULL);
	OWNED(config_search) struct config_search search;
	config_search_init(&search, word ?: options->config);
	const struct config_location *location = config_search_find(&search);

	struct error err;
	OWNED(config) struct config *config = review_load(location, options, &err);
	OWNED(json) json_t *report =
		config ? describe_config(config)
		       : json_pack("{sb so}", "ok", false, "error", error_to_json(&err));
	set_text(report, "config_path", location ? location->path : NULL);
	if (options->json)
		terminal_print_json(TAKE(report));
	else if (config)
		print_report(report);
	else
		complain(&err, EXIT_USAGE);
	return config ? EXIT_OK : EXIT_USAGE;
}

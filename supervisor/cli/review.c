#include "supervisor/cli/review.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "config/access.h"
#include "config/guard.h"
#include "config/named_files.h"
#include "config/port_place.h"
#include "config/presets.h"
#include "config/search.h"
#include "proto/embed.h"
#include "proto/file.h"
#include "supervisor/cli/finding.h"
#include "supervisor/fleet/state.h"

EMBED(programs_json, "data/programs.json");

struct subject {
	const char *device_id;
	const struct command_config *command;
	json_t *findings;
};

static bool accept_all(const struct config *config, const struct buffer *bytes, const char *guards,
		       struct error *err)
{
	if (!named_files_pass(config->named_files, guard_accept, guards, err))
		return false;
	if (json_object_size(config->named_files)) /* One that is gone cannot wake a server. */
		utimensat(AT_FDCWD, config->path, NULL, 0);
	return guard_accept(guards, config->path, bytes, err);
}

struct config *review_load(const struct config_location *location, const struct options *options,
			   struct error *err)
{
	OWNED(buffer) struct buffer bytes = { 0 };
	if (!location) {
		fail(err, ERR_CONFIG, CONFIG_ADVICE, "no config was found");
		return NULL;
	}
	state_locate(options->state_dir, location);
	const char *guards = state_own_folders()->guards;
	OWNED(config) struct config *config =
		config_read(location, &bytes, err) ? config_parse(location, &bytes, err) : NULL;
	if (location->is_fileless)
		return TAKE(config);
	if (!config || (options->accept && !accept_all(config, &bytes, guards, err)))
		return NULL;
	bool is_trusted = guard_review(guards, location->path, &bytes, err) &&
			  named_files_pass(config->named_files, guard_review, guards, err);
	return is_trusted ? TAKE(config) : NULL;
}

const struct command_config *review_nth_command(const struct device_config *device, size_t index)
{
	for (enum action action = 0; action < ACTION_COUNT; action++) {
		if (device->actions[action].argv && index-- == 0)
			return &device->actions[action];
	}
	return device->virtual.argv && index == 0 ? &device->virtual : NULL;
}

static void fault(const struct subject *subject, const char *problem, const char *detail,
		  const char *fix)
{
	finding_add(subject->findings, PROBLEM, fix, "%s.%s%s: %s", subject->device_id,
		    subject->command->name, problem, detail);
}

static char *how_to_install(const char *program)
{
	OWNED(json) json_t *known = json_loads(programs_json, 0, NULL);
	size_t index;
	json_t *entry;
	json_array_foreach(json_object_get(known, "programs"), index, entry) {
		if (!presets_match(json_object_get(entry, "names"), program))
			continue;
		const char *package = get_text(entry, "package");
		return package ? xasprintf("Run `sudo apt install %s`.", package)
			       : xstrdup(get_text(entry, "advice"));
	}
	return xstrdup(
		strchr(program, '/')
			? "Correct its path in `command`, or make it executable."
			: "Install it, give its full path in `command`, or set PATH under `env`.");
}

static void review_files(const struct subject *subject, bool has_program)
{
	const struct command_config *command = subject->command;
	const char *name = json_string_value(json_array_get(command->argv, 0));
	struct stat status;
	bool has_cwd = stat(command->cwd, &status) == 0;
	if (!has_cwd || !S_ISDIR(status.st_mode))
		fault(subject, has_cwd ? ".cwd is not a folder" : ".cwd does not exist",
		      command->cwd, "Create the folder, or correct `cwd`.");
	if (command->env_script && access(command->env_script, R_OK) < 0)
		fault(subject, ".env_script cannot be read", command->env_script,
		      "Install the toolchain that it belongs to, or correct `env_script`.");
	/* A script may change PATH, and a relative path needs the cwd. */
	if (has_program || command->env_script || (!has_cwd && name[0] != '/' && strchr(name, '/')))
		return;
	OWNED(text) char *fix = how_to_install(name);
	fault(subject, ".command: no such program", name, fix);
}

static json_t *review_access(const struct subject *subject, const json_t *spec)
{
	const struct command_config *command = subject->command;
	struct error err;
	json_t *plan = command->sandboxed ? access_plan(spec, false, &err) : NULL;
	if (!plan && command->sandboxed)
		fault(subject, " cannot be confined", err.message, err.hint);
	if (!command->sandboxed && get_flag(spec, "require_sandbox"))
		fault(subject, " will be refused", "its sandbox is off, and require_sandbox is set",
		      "Remove one of the two from the config.");
	if (get_text(plan, "closed_cwd"))
		fault(subject, ".cwd is too broad for the sandbox to open up", command->cwd,
		      "Set `cwd` to the project's own folder.");
	size_t index;
	json_t *path;
	json_array_foreach(json_object_get(command->sandbox, "read"), index, path) {
		if (access(json_string_value(path), F_OK) < 0)
			fault(subject, ".sandbox.read does not exist", json_string_value(path),
			      "Correct the path, or remove it.");
	}
	return plan;
}

void review_command(struct review *out, const struct device_config *device,
		    const struct command_config *command, json_t *findings)
{
	struct subject subject = { device->id, command, findings };
	OWNED(port_place) struct port_place place = { 0 };
	if (device->port)
		port_find(&place, device->port, &(struct error){ 0 });
	struct command_inputs inputs = { .elf = device->elf,
					 .image = device->image,
					 .port = place.path,
					 .usb_serial = place.usb_serial };
	out->spec = command_spec(device, command, &inputs, state_own_folders());
	out->program = command_program(out->spec);
	review_files(&subject, out->program);
	out->plan = review_access(&subject, out->spec);
}

void release_review(struct review *review)
{
	release_json(&review->spec);
	release_json(&review->plan);
	release_text(&review->program);
}

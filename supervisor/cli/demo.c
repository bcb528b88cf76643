/* boardmux demo: the main job on an emulated board, through the tools that an agent would call. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proto/file.h"
#include "supervisor/cli/demo_bench.h"
#include "supervisor/cli/demo_relays.h"
#include "supervisor/cli/session.h"
#include "supervisor/cli/terminal.h"
#include "supervisor/cli/verdict.h"
#include "supervisor/fleet/install.h"

#define SOURCE_FILE_MAX MIB
#define BUGGY_FILE "soil.c"

/* What a build has left in the shipped folder is not part of the demo. */
static bool is_source(const char *name)
{
	return name[0] != '.' && !ends_with(name, ".elf") && !ends_with(name, ".o");
}

static bool copy_shipped(const char *data_name, const char *folder, struct error *err)
{
	OWNED(text) char *shipped = install_data(data_name);
	OWNED(json) json_t *names = folder_list(shipped);
	if (!json_array_size(names))
		return fail(err, ERR_CONFIG, "Install boardmux whole.", "%s is missing", shipped);

	size_t index;
	json_t *name;
	json_array_foreach(names, index, name) {
		OWNED(text) char *from = xasprintf("%s/%s", shipped, json_string_value(name));
		OWNED(text) char *to = xasprintf("%s/%s", folder, json_string_value(name));
		if (is_source(json_string_value(name)) &&
		    !(folder_make(folder) && file_copy(from, to, SOURCE_FILE_MAX)))
			return fail(err, ERR_STORAGE, "", "cannot write %s: %m", to);
	}
	return true;
}

static bool copy_project(const char *folder, bool with_bench, struct error *err)
{
	OWNED(json) json_t *present = folder_list(folder);
	if (json_array_size(present))
		return fail(err, ERR_ARGUMENT, "Name a new or empty folder.", "%s is not empty",
			    folder);
	return copy_shipped("demo", folder, err) &&
	       (!with_bench || copy_shipped("demo-bench", folder, err));
}

static bool deploy(struct session *session, const char *project, const char *awaited,
		   struct error *err)
{
	terminal_print(stdout, BOLD, "\n> deploy_firmware\n\n");
	OWNED(json) json_t *reply = session_call(session, "deploy_firmware",
						 json_pack("{si}", "wait_ms", INT32_MAX), err);
	const json_t *data = json_object_get(reply, "data");
	const char *verdict = get_text(data, "verdict");
	if (!reply)
		return false;
	verdict_print_stages(stdout, data);
	if (verdict)
		verdict_print(stdout, data, project);
	return same_text(verdict, awaited) ||
	       fail(err, ERR_COMMAND, "The demo needs make, gcc-arm-none-eabi and qemu-system-arm.",
		    "that should have been %s: %s", awaited,
		    get_text(json_object_get(reply, "error"), "message") ?: verdict);
}

static void print_line(enum style style, char sign, const char *line)
{
	line += strspn(line, "\t");
	terminal_print(stdout, style, "  %c %.*s\n", sign, (int)strcspn(line, "\n"), line);
}

/* The two files differ in one line. */
static void show_change(const char *before, const char *after)
{
	size_t start = 0;
	unsigned number = 1;
	for (size_t at = 0; before[at] && before[at] == after[at]; at++) {
		number += before[at] == '\n';
		start = before[at] == '\n' ? at + 1 : start;
	}
	terminal_print(stdout, BOLD, "\n> edit " BUGGY_FILE ":%u\n\n", number);
	print_line(BAD, '-', before + start);
	print_line(GOOD, '+', after + start);
}

static bool apply_fix(const char *project, struct error *err)
{
	OWNED(text) char *buggy = xasprintf("%s/" BUGGY_FILE, project);
	OWNED(text) char *fixed = xasprintf("%s.fixed", buggy);
	OWNED(buffer) struct buffer before = { 0 };
	OWNED(buffer) struct buffer after = { 0 };
	if (!file_read(buggy, SOURCE_FILE_MAX, &before) ||
	    !file_read(fixed, SOURCE_FILE_MAX, &after) || !file_copy(fixed, buggy, SOURCE_FILE_MAX))
		return fail(err, ERR_STORAGE, "", "cannot fix %s: %m", buggy);
	show_change(buffer_text(&before), buffer_text(&after));
	return true;
}

static bool perform(const struct options *options, const char *folder, struct error *err)
{
	terminal_print(stdout, PLAIN,
		       "A greenhouse controller on a Cortex-M3 under QEMU, driven over MCP as an "
		       "agent would.\n");
	OWNED(text) char *project = path_real(folder);
	OWNED(session) struct session session;
	return session_open(&session, options, err) &&
	       deploy(&session, project, "CRASH_AFTER_FLASH", err) && apply_fix(project, err) &&
	       deploy(&session, project, "HEALTHY", err);
}

int demo_main(const struct options *options)
{
	struct error err;
	if (options->listen && !options->ui) {
		fail(&err, ERR_ARGUMENT, "See `boardmux demo --help`.", "--listen needs --ui");
		return complain(&err, EXIT_USAGE);
	}
	OWNED(text) char *scratch =
		xasprintf("%s/boardmux-demo-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	if (!mkdtemp(scratch)) {
		fail(&err, ERR_STORAGE, "Set TMPDIR.", "cannot make %s: %m", scratch);
		return complain(&err, EXIT_FAILED);
	}
	OWNED(text) char *project = options->word_count ? xstrdup(options->words[0])
							: xasprintf("%s/greenhouse", scratch);
	OWNED(text) char *config = xasprintf("%s/devices.json", project);
	OWNED(text) char *state = xasprintf("%s/state", scratch);

	struct options own = { .config = config,
			       .state_dir = state,
			       .listen = options->listen,
			       .standalone = !options->ui,
			       .subcommand = "demo" };
	bool succeeded = copy_project(project, options->ui, &err);
	if (succeeded && options->ui) {
		int status = demo_bench(&own, project);
		file_remove(scratch);
		return status;
	}
	succeeded = succeeded && perform(&own, project, &err) && demo_relays(scratch, &err);
	file_remove(scratch);
	if (succeeded && options->word_count)
		terminal_print(stdout, PLAIN, "\nTo go on with it: boardmux serve --config %s\n",
			       config);
	return succeeded ? EXIT_OK
			 : complain(&err, err.kind == ERR_ARGUMENT ? EXIT_USAGE : EXIT_FAILED);
}

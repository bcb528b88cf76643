/* boardmux init: writes a first config, and says how to go on from there. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "config/adapter.h"
#include "config/draft.h"
#include "config/search.h"
#include "proto/file.h"
#include "supervisor/cli/options.h"
#include "supervisor/cli/terminal.h"
#include "supervisor/fleet/install.h"

#define EXISTS_HINT "Edit that one, or write a second with --config FILE."

static bool is_utf8(const char *text)
{
	OWNED(json) json_t *json = json_string(text);
	return json;
}

static char *find_project(const char *written, struct error *err)
{
	OWNED(text) char *folder = realpath(written, NULL);
	struct stat status;
	if (!folder || stat(folder, &status) < 0)
		fail(err, ERR_ARGUMENT, "Name the project's folder.", "%s: %m", written);
	else if (!S_ISDIR(status.st_mode))
		fail(err, ERR_ARGUMENT, "To name the file to write, use --config.",
		     "%s is not a folder", written);
	else
		return TAKE(folder);
	return NULL;
}

/* In ./config/devices.json a relative path means one thing to the search, another to --config. */
static char *base_of_paths(const struct config_location *location)
{
	OWNED(text) char *folder = path_parent(location->path);
	OWNED(text) char *real = path_real(location->path);
	bool is_searched = ends_with(real, "/" PROJECT_CONFIG);
	return is_searched || !same_text(folder, location->base) ? NULL : path_real(folder);
}

/* Relative paths let the config move with its project. */
static void shorten_paths(json_t *object, const char *base)
{
	const char *key;
	json_t *value;
	json_object_foreach(object, key, value) {
		const char *path = json_string_value(value);
		bool is_path = same_text(key, "cwd") || same_text(key, "elf");
		if (!is_path || !path_within(path, base)) {
			shorten_paths(value, base);
			continue;
		}
		const char *rest = path + strlen(base) + (path[strlen(base)] == '/');
		OWNED(text) char *shorter =
			xasprintf("%s%s", *rest == '~' ? "./" : "", *rest ? rest : ".");
		json_string_set(value, shorter);
	}
}

/* As a person would lay it out: an array of words stays on one line. */
static void add_layout(struct buffer *out, json_t *json, int indent)
{
	bool is_object = json_is_object(json);
	if (!is_object && !json_is_object(json_array_get(json, 0))) {
		OWNED(text) char *line = json_dumps(json, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
		buffer_add_text(out, line);
		return;
	}
	const char *separator = is_object ? "{" : "[";
	size_t index;
	const char *key;
	json_t *item;
	json_array_foreach(json, index, item) {
		buffer_printf(out, "%s\n%*s", separator, indent + 2, "");
		add_layout(out, item, indent + 2);
		separator = ",";
	}
	json_object_foreach(json, key, item) {
		buffer_printf(out, "%s\n%*s\"%s\": ", separator, indent + 2, "", key);
		add_layout(out, item, indent + 2);
		separator = ",";
	}
	buffer_printf(out, "\n%*s%s", indent, "", is_object ? "}" : "]");
}

/* Not folder_make(), whose folders would be closed to a service's user. */
static void make_parents(const char *path)
{
	OWNED(text) char *parent = path_parent(path);
	if (access(parent, F_OK) == 0 || errno != ENOENT)
		return;
	make_parents(parent);
	mkdir(parent, 0777);
}

/* O_EXCL also refuses a link, whether or not that leads anywhere. */
static bool create(const char *path, const struct buffer *text, struct error *err)
{
	make_parents(path);
	OWNED(fd) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	if (fd < 0 && errno == EEXIST)
		return fail(err, ERR_STORAGE, EXISTS_HINT, "%s exists, and is left as it is", path);
	if (fd >= 0 && file_write_all(fd, text->data, text->length))
		return true;
	fail(err, ERR_STORAGE, "Name another place with --config.", "cannot write %s: %m", path);
	if (fd >= 0)
		unlink(path);
	return false;
}

static bool save(const struct config_location *location, json_t *devices, struct error *err)
{
	OWNED(text) char *base = base_of_paths(location);
	for (size_t i = 0; base && i < json_array_size(devices); i++)
		shorten_paths(json_array_get(devices, i), base);
	OWNED(json) json_t *document = json_pack("{sO}", "devices", devices);
	OWNED(buffer) struct buffer text = { 0 };
	add_layout(&text, document, 0);
	buffer_add_text(&text, "\n");
	OWNED(config) struct config *config = config_parse(location, &text, err);
	return config && create(location->path, &text, err);
}

static void add_path_option(json_t *words, const char *name, const char *path)
{
	if (!path)
		return;
	OWNED(text) char *here = path_real(".");
	OWNED(text) char *absolute = path_resolve(here, path);
	json_array_append_new(words, json_string(name));
	json_array_append_new(words, json_string(absolute));
}

/* A client starts it in a folder, and with a PATH, of its own choice. */
static json_t *client_config(const char *path, const struct options *options)
{
	json_t *args = json_pack("[s]", "serve");
	add_path_option(args, "--config", path);
	add_path_option(args, "--state-dir", options->state_dir);
	json_t *server = json_object();
	set_text(server, "command", install_self());
	json_object_set_new(server, "args", args);
	return json_pack("{s{so}}", "mcpServers", "boardmux", server);
}

/* Takes `words`. */
static json_t *step(json_t *words, const struct options *options)
{
	add_path_option(words, "--config", options->config);
	add_path_option(words, "--state-dir", options->state_dir);
	OWNED(text) char *line = terminal_quote(words);
	json_decref(words);
	return json_sprintf("boardmux %s", line);
}

static json_t *next_steps(const json_t *device, const struct options *options)
{
	const char *id = get_text(device, "device_id");
	json_t *steps = json_pack("[o]", step(json_pack("[s]", "doctor"), options));
	const char *action = json_object_get(device, "flash") ? "deploy" : "build";
	if (json_object_get(device, "build"))
		json_array_append_new(steps, step(json_pack("[sss]", "run", id, action), options));
	if (json_object_get(device, "serial"))
		json_array_append_new(steps, step(json_pack("[ss]", "console", id), options));
	return steps;
}

static json_t *write_config(const struct options *options, struct error *err)
{
	OWNED(text) char *folder = find_project(options->word_count ? options->words[0] : ".", err);
	OWNED(config_search) struct config_search search;
	config_search_init(&search, options->config);
	const struct config_location *location = &search.candidates[0];
	const struct config_location *former = config_search_find(&search);
	if (!folder)
		return NULL;
	if (!is_utf8(folder) || !is_utf8(location->path)) {
		fail(err, ERR_ARGUMENT, "Rename it.",
		     "JSON cannot hold a path that is not UTF-8: %s",
		     is_utf8(folder) ? location->path : folder);
		return NULL;
	}
	OWNED(draft) struct draft draft;
	draft_make(&draft, folder);
	if (!save(location, draft.devices, err))
		return NULL;
	if (former && former != location && !former->is_fileless)
		json_array_append_new(draft.todo,
				      json_sprintf("In this folder the new config hides %s. Copy "
						   "over any devices that you still want.",
						   former->path));
	return json_pack("{sb ss s{ss ss?} sO sO sO so so}", "ok", true, "config_path",
			 location->path, "project", "folder", folder, "kind", draft.kind, "boards",
			 draft.adapters, "devices", draft.devices, "todo", draft.todo,
			 "client_config", client_config(location->path, options), "next_steps",
			 next_steps(json_array_get(draft.devices, 0), options));
}

static void print_board(const json_t *board)
{
	const char *title = get_text(adapter_known(get_text(board, "usb_id")), "title");
	OWNED(text) char *ids = terminal_quote(json_object_get(board, "devices"));
	terminal_print(stdout, PLAIN, "Board:   %s on %s, as %s\n",
		       title ?: get_text(board, "product") ?: get_text(board, "usb_id"),
		       get_text(board, "node"), ids);
	terminal_print(stdout, FAINT, "%9s%s\n", "", get_text(board, "port"));
	if (get_text(board, "reason"))
		terminal_print(stdout, WARNING, "%9s%s\n", "", get_text(board, "reason"));
}

static void print_lines(const char *heading, const char *bullet, const json_t *lines)
{
	terminal_print(stdout, BOLD, "\n%s\n", heading);
	size_t index;
	json_t *line;
	json_array_foreach(lines, index, line)
		terminal_print(stdout, PLAIN, "  %s%s\n", bullet, json_string_value(line));
}

static void print_report(const json_t *report)
{
	const json_t *project = json_object_get(report, "project");
	terminal_print(stdout, PLAIN, "Project: %s in %s\n",
		       get_text(project, "kind") ?: "none recognised", get_text(project, "folder"));
	size_t index;
	json_t *board;
	json_array_foreach(json_object_get(report, "boards"), index, board)
		print_board(board);
	if (!index)
		terminal_print(stdout, PLAIN, "Board:   none attached\n");
	terminal_print(stdout, GOOD, "Wrote %s\n", get_text(report, "config_path"));
	print_lines("Left to you:", "- ", json_object_get(report, "todo"));

	OWNED(buffer) struct buffer client = { 0 };
	add_layout(&client, json_object_get(report, "client_config"), 0);
	terminal_print(
		stdout, BOLD,
		"\nFor your MCP client (.mcp.json or claude_desktop_config.json; docs/setup.md "
		"has the others):\n");
	terminal_print(stdout, PLAIN, "%s\n", client.data);
	print_lines("Next:", "", json_object_get(report, "next_steps"));
}

int init_main(const struct options *options)
{
	struct error err;
	OWNED(json) json_t *report = write_config(options, &err);
	if (!report && options->json)
		terminal_print_json(
			json_pack("{sb so}", "ok", false, "error", error_to_json(&err)));
	if (!report)
		return complain_of(&err);
	if (options->json)
		terminal_print_json(TAKE(report));
	else
		print_report(report);
	return EXIT_OK;
}

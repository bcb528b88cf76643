/* boardmux status: list_devices as a table. */
#include <sys/param.h>

#include "supervisor/cli/session.h"
#include "supervisor/cli/terminal.h"

enum column { DEVICE, STATE, ABILITIES, TAGS, LEASE, COLUMN_COUNT };

#define COLUMN_WIDTH_MAX 40 /* A longer cell pushes only its own row out of line. */

static json_t *list_page(struct session *session, int64_t offset, struct error *err)
{
	OWNED(json) json_t *page = session_call(
		session, "list_devices", json_pack("{sI}", "offset", (json_int_t)offset), err);
	if (page && !json_is_array(json_object_get(page, "devices"))) {
		session_reply_error(page, err);
		return NULL;
	}
	return TAKE(page);
}

static json_t *list_all(struct session *session, struct error *err)
{
	OWNED(json) json_t *fleet = list_page(session, 0, err);
	for (int64_t offset = get_int(fleet, "next_offset"); offset;) {
		OWNED(json) json_t *page = list_page(session, offset, err);
		if (!page)
			return NULL;
		json_array_extend(json_object_get(fleet, "devices"),
				  json_object_get(page, "devices"));
		offset = get_int(page, "next_offset");
	}
	if (json_object_del(fleet, "next_offset") == 0)
		json_object_del(fleet, "note");
	return TAKE(fleet);
}

static json_t *list_cell(const json_t *words)
{
	OWNED(buffer) struct buffer cell = { 0 };
	size_t index;
	json_t *word;
	json_array_foreach(words, index, word)
		buffer_printf(&cell, "%s%s", index ? "," : "", json_string_value(word) ?: "");
	return json_string(cell.length ? cell.data : "-");
}

static json_t *lease_cell(const json_t *lease)
{
	if (!lease)
		return json_string("-");
	OWNED(text) char *left = terminal_duration(get_int(lease, "remaining_s"));
	return json_sprintf("%s, %s left", get_text(lease, "holder"), left);
}

static json_t *row_of(const json_t *device)
{
	return json_pack("[ss ooo]", get_text(device, "device_id") ?: "",
			 get_text(device, "state") ?: "",
			 list_cell(json_object_get(device, "abilities")),
			 list_cell(json_object_get(device, "tags")),
			 lease_cell(json_object_get(device, "lease")));
}

static const char *cell_of(const json_t *row, enum column column)
{
	return json_string_value(json_array_get(row, column));
}

/* In characters, not bytes. */
static int width_of(const char *text)
{
	int width = 0;
	for (; *text; text++)
		width += (*text & 0xc0) != 0x80;
	return width;
}

static enum style style_of_state(const json_t *device)
{
	const char *state = get_text(device, "state");
	if (get_text(device, "reason"))
		return BAD;
	return same_text(state, "idle") ? PLAIN : same_text(state, "capturing") ? GOOD : WARNING;
}

/* `device` is NULL for the headings. */
static void print_row(const json_t *row, const int *widths, const json_t *device)
{
	for (enum column column = 0; column < COLUMN_COUNT; column++) {
		const char *cell = cell_of(row, column);
		enum style style = column == STATE ? style_of_state(device) : PLAIN;
		terminal_print(stdout, device ? style : BOLD, "%s", cell);
		if (column != LEASE)
			printf("%*s", MAX(0, widths[column] - width_of(cell)) + 2, "");
	}
	putchar('\n');
}

static void print_table(const json_t *devices)
{
	OWNED(json) json_t *rows =
		json_pack("[[sssss]]", "DEVICE", "STATE", "ABILITIES", "TAGS", "LEASE");
	size_t index;
	json_t *item;
	json_array_foreach(devices, index, item)
		json_array_append_new(rows, row_of(item));
	int widths[COLUMN_COUNT] = { 0 };
	json_array_foreach(rows, index, item) {
		for (enum column column = 0; column < COLUMN_COUNT; column++)
			widths[column] = MIN(COLUMN_WIDTH_MAX,
					     MAX(widths[column], width_of(cell_of(item, column))));
	}
	json_array_foreach(rows, index, item)
		print_row(item, widths, index ? json_array_get(devices, index - 1) : NULL);
}

static void print_trouble(const char *subject, const char *message, const char *hint)
{
	if (!message)
		return;
	terminal_print(stdout, BAD, "\n%s:", subject);
	terminal_print(stdout, PLAIN, " %s\n", message);
	if (hint && *hint)
		terminal_print(stdout, FAINT, "  %s\n", hint);
}

static void print_fleet(const json_t *fleet)
{
	const json_t *devices = json_object_get(fleet, "devices");
	const char *advice = get_text(fleet, "config_error") ? NULL : get_text(fleet, "hint");
	if (json_array_size(devices))
		print_table(devices);
	else
		terminal_print(stdout, PLAIN, "No devices. %s\n", advice ?: "");
	size_t index;
	json_t *item;
	json_array_foreach(devices, index, item)
		print_trouble(get_text(item, "device_id"), get_text(item, "reason"),
			      get_text(item, "hint"));
	print_trouble("config error", get_text(fleet, "config_error"), get_text(fleet, "hint"));
	json_array_foreach(json_object_get(fleet, "config_warnings"), index, item)
		terminal_print(stdout, WARNING, "%swarning: %s\n", index ? "" : "\n",
			       json_string_value(item) ?: "");
	terminal_print(stdout, FAINT, "\nSupervisor pid %lld, config %s\n",
		       (long long)get_int(fleet, "supervisor_pid"),
		       get_text(fleet, "config_path") ?: "none");
}

int status_main(const struct options *options)
{
	struct error err;
	OWNED(session) struct session session;
	OWNED(json) json_t *fleet =
		session_open(&session, options, &err) ? list_all(&session, &err) : NULL;
	if (!fleet)
		return complain_of(&err);
	if (options->json)
		terminal_print_json(json_incref(fleet));
	else
		print_fleet(fleet);
	/* With an earlier config still in force, the bench works. */
	return get_text(fleet, "config_error") && !get_int(fleet, "count") ? EXIT_USAGE : EXIT_OK;
}

/* Commands that start and stop captures, and that list, show and delete their files. */
#include <fnmatch.h>
#include <string.h>

#include "proto/file.h"
#include "proto/text.h"
#include "worker/profile/capture.h"
#include "worker/profile/capture_poll.h"
#include "worker/profile/capture_wire.h"
#include "worker/profile/folder.h"
#include "worker/profile/status.h"

#define DUMP_COST_MAX (16 * KIB)

static bool read_mode(struct run *run, const char *text, enum capture_mode *out)
{
	bool appends = strcasecmp(text, "append") == 0 || strcasecmp(text, "a") == 0;
	*out = appends ? CAPTURE_APPEND : CAPTURE_NEW;
	return appends || strcasecmp(text, "new") == 0 || strcasecmp(text, "n") == 0 ||
	       run_fail(run, "mode must be new or append, not '%s'", text);
}

static bool read_separator(struct run *run, const char *text, char *out)
{
	static const struct {
		const char *name;
		char separator;
	} known[] = { { "comma", ',' }, { "tab", '\t' }, { "space", ' ' } };
	for (size_t i = 0; i < COUNT(known); i++) {
		if (strcasecmp(text, known[i].name) == 0) {
			*out = known[i].separator;
			return true;
		}
	}
	return run_fail(run, "sep must be comma, tab or space, not '%s'", text);
}

/* What all four kinds have in common. */
static bool read_order(struct run *run, const struct words *words, struct capture_order *order)
{
	const json_t *named = words->named;
	const char *command = get_text(named, "cmd");
	order->name = words_at(words, 0);
	order->command = command && *command ? command : NULL;
	return read_mode(run, get_text(named, "mode") ?: "new", &order->mode) &&
	       slash_duration(run, get_text(named, "timeout"), "timeout", &order->timeout_ms) &&
	       slash_switch(run, get_text(named, "echo"), "echo", &order->plan.echoes) &&
	       slash_number(run, get_text(named, "bytes"), "bytes", 1, CAPTURE_BYTES_MAX,
			    &order->plan.goal);
}

static bool capture_text(struct run *run, const struct words *words)
{
	struct capture_order order = { .plan.kind = CAPTURE_TEXT };
	return read_order(run, words, &order) && (order.timeout_ms || words_usage(run, words)) &&
	       capture_start(run, &order);
}

static bool capture_bytes(struct run *run, const struct words *words)
{
	struct capture_order order = { .plan.kind = CAPTURE_BYTES };
	return read_order(run, words, &order) && (order.plan.goal || words_usage(run, words)) &&
	       capture_start(run, &order);
}

static bool read_goal(struct run *run, const char *records, struct capture_plan *plan)
{
	int64_t size = (int64_t)record_format_size(plan->format);
	bool has_fixed_size = plan->kind == CAPTURE_RECORDS || !record_format_is_open(plan->format);
	plan->counts_records = records != NULL;
	if (records)
		return slash_number(run, records, "records", 1, (int64_t)CAPTURE_BYTES_MAX / size,
				    &plan->goal);
	return !has_fixed_size || plan->goal % size == 0 ||
	       run_fail(run, "bytes=%lld is not a multiple of the record's size, which is %lld",
			(long long)plan->goal, (long long)size);
}

static bool capture_records(struct run *run, const struct words *words)
{
	const char *spec = get_text(words->named, "fmt");
	const char *records = get_text(words->named, "records");
	OWNED(capture_order) struct capture_order order = {
		.plan.kind =
			same_text(words->name, "cap.hex") ? CAPTURE_HEX_RECORDS : CAPTURE_RECORDS
	};
	if (!spec || !(records || get_text(words->named, "bytes")))
		return words_usage(run, words);
	order.plan.format = record_format_parse(spec, &run->err);
	return order.plan.format && read_order(run, words, &order) &&
	       read_separator(run, get_text(words->named, "sep") ?: "comma",
			      &order.plan.separator) &&
	       read_goal(run, records, &order.plan) && capture_start(run, &order);
}

static bool stop(struct run *run, const struct words *words)
{
	if (!capture_stop())
		run_say(run, "No capture is running.");
	return true;
}

static bool list(struct run *run, const struct words *words)
{
	capture_catch_up();
	json_t *files = folder_describe_all(CAPTURES);
	size_t index;
	json_t *file;
	json_array_foreach(files, index, file)
		run_say(run, "%s  %lld bytes", get_text(file, "name"),
			(long long)get_int(file, "bytes"));
	return run_set_data(run, files) && run_set_value(run, json_integer((json_int_t)index));
}

static bool dump(struct run *run, const struct words *words)
{
	capture_catch_up();
	OWNED(json) json_t *files = words_at(words, 0) ? NULL : folder_describe_all(CAPTURES);
	const char *name = words_at(words, 0) ?: get_text(json_array_get(files, 0), "name");
	if (!name)
		return run_fail(run, "There are no captures");
	OWNED(json) json_t *whole = status_capture_text(name, &run->err);
	if (!whole)
		return false;
	const char *text = json_string_value(whole);
	size_t length = text_head_within(text, json_string_length(whole), DUMP_COST_MAX);
	OWNED(text) char *path = folder_path(CAPTURES, name);
	if (length < json_string_length(whole))
		run_say(run, "This is only the start of %s. Its resource shows up to 512 KiB.",
			path);
	return run_set_value(run, text_json(text, length));
}

static json_t *names_that_fit(const char *pattern)
{
	OWNED(text) char *folder = folder_path(CAPTURES, NULL);
	OWNED(json) json_t *names = folder_list(folder);
	json_t *fitting = json_array();
	size_t index;
	json_t *name;
	json_array_foreach(names, index, name) {
		const char *text = json_string_value(name);
		OWNED(json) json_t *file = folder_describe(CAPTURES, text);
		if (file && text[0] != '.' && fnmatch(pattern, text, FNM_CASEFOLD) == 0)
			json_array_append(fitting, name);
	}
	return fitting;
}

static bool delete_files(struct run *run, const struct words *words)
{
	capture_catch_up();
	const char *wanted = words_at(words, 0);
	OWNED(json) json_t *exact = folder_describe(CAPTURES, wanted);
	OWNED(json) json_t *names = !exact && strpbrk(wanted, "*?[") ? names_that_fit(wanted)
								     : json_pack("[s]", wanted);
	size_t index;
	json_t *name;
	json_array_foreach(names, index, name) {
		if (!capture_file_check_idle(json_string_value(name), &run->err))
			return false;
	}
	json_array_foreach(names, index, name) {
		if (!folder_remove(CAPTURES, json_string_value(name), &run->err))
			return false;
		run_say(run, "Deleted %s", json_string_value(name));
	}
	return index ? run_set_value(run, json_integer((json_int_t)index))
		     : run_fail(run, "No capture fits %s", wanted);
}

const struct slash_handler capture_commands[] = {
	{ "cap.text", capture_text, true },
	{ "cap.bin", capture_bytes, true },
	{ "cap.struct", capture_records, true },
	{ "cap.hex", capture_records, true },
	{ "cap.poll", capture_poll, true },
	{ "cap.wire", capture_wire, true },
	{ "cap.stop", stop, false },
	{ "cap.list", list, false },
	{ "cap.dump", dump, false },
	{ "cap.delete", delete_files, false },
	{ 0 },
};

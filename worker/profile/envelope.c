#include "worker/profile/envelope.h"

#include <string.h>

#include "proto/clock.h"
#include "proto/text.h"
#include "worker/profile/capture.h"
#include "worker/profile/events.h"
#include "worker/profile/folder.h"
#include "worker/profile/talk.h"

#define BUDGET (28 * KIB) /* The supervisor adds a little, such as the captures' URIs. */
#define VALUE_COST_MIN (2 * KIB)

static size_t excess_of(const json_t *reply)
{
	size_t size = json_text_size(reply);
	return size > BUDGET ? size - BUDGET : 0;
}

static void shorten_value(json_t *reply, size_t least)
{
	const json_t *value = json_object_get(reply, "value");
	const char *text = json_string_value(value);
	size_t cost = text ? text_cost(text, json_string_length(value)) : 0;
	size_t excess = excess_of(reply);
	size_t allowed = cost > excess + least ? cost - excess : least;
	if (cost > allowed)
		json_object_set_new(
			reply, "value",
			text_json(text,
				  text_head_within(text, json_string_length(value), allowed)));
}

static void shorten_list(json_t *reply, json_t *list, bool keeps_start)
{
	for (size_t excess = excess_of(reply), size; excess && json_array_size(list);
	     excess -= excess < size ? excess : size) {
		size_t index = keeps_start ? json_array_size(list) - 1 : 0;
		size = json_text_size(json_array_get(list, index)) + 1;
		json_array_remove(list, index);
	}
}

/* The text gives way before what was made of it. */
static void fit(json_t *reply)
{
	json_t *output = json_object_get(reply, "output_lines");
	if (!excess_of(reply))
		return;
	json_array_append_new(
		output,
		run_output_line("This reply was shortened to fit. read_serial_log has all that "
				"the device said."));
	json_t *notice = json_incref(json_array_get(output, json_array_size(output) - 1));
	shorten_value(reply, VALUE_COST_MIN);
	json_object_set_new(reply, "data", json_copy(json_object_get(reply, "data")));
	shorten_list(reply, json_object_get(reply, "data"), true);
	shorten_list(reply, output, false);
	if (excess_of(reply))
		json_object_set_new(reply, "data", json_null());
	if (!json_array_size(output))
		json_array_append(output, notice);
	json_decref(notice);
}

static json_t *output_for(struct run *run, bool succeeded, const json_t *events)
{
	json_t *output = json_array();
	if (same_text(get_text(run->request->body, "output"), "silent"))
		return output;
	if (run->output_dropped) {
		OWNED(text) char *cut = xasprintf("%zu earlier lines of output were left out.",
						  run->output_dropped);
		json_array_append_new(output, run_output_line(cut));
	}
	json_array_extend(output, run->output);
	if (!succeeded && run->err.hint[0])
		json_array_append_new(output, run_output_line(run->err.hint));
	long long dropped = get_int(json_array_get(events, 0), "dropped_before");
	if (dropped) {
		OWNED(text) char *lost = xasprintf(
			"%lld older events were dropped; read_serial_log has them.", dropped);
		json_array_append_new(output, run_output_line(lost));
	}
	return output;
}

json_t *envelope_for(struct run *run, bool succeeded, int64_t elapsed_us, bool is_final)
{
	const char *command = get_text(run->request->body, "command");
	const char *error = succeeded ? "" : run->err.message;
	if (is_final)
		capture_report(run);
	json_t *events = is_final ? events_take() : json_array();
	json_t *reply = json_pack(
		"{so sb so so sO? sf so so so}", "cmd", text_json_within(command, ECHOED_COST_MAX),
		"success", succeeded, "error", text_json(error, strlen(error)), "value",
		json_incref(run->value) ?: json_string(""), "data", run->data, "elapsed_s",
		(double)elapsed_us / 1e6, "output_lines", output_for(run, succeeded, events),
		"captured_artifacts", is_final ? folder_take_captures() : json_array(),
		"async_events", events);
	fit(reply);
	json_decref(talk.last_command);
	talk.last_command =
		json_pack("{sO sb sO so}", "cmd", json_object_get(reply, "cmd"), "success",
			  succeeded, "elapsed_s", json_object_get(reply, "elapsed_s"), "at",
			  clock_json_to_second(clock_wall_ms()));
	return reply;
}

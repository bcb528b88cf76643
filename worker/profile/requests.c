#include "worker/profile/requests.h"

#include <string.h>
#include <sys/param.h>

#include "proto/clock.h"
#include "proto/text.h"
#include "worker/console/commands.h"
#include "worker/console/console.h"
#include "worker/profile/debt.h"
#include "worker/profile/device_line.h"
#include "worker/profile/envelope.h"
#include "worker/profile/exchange.h"
#include "worker/profile/gate.h"
#include "worker/profile/status.h"
#include "worker/profile/talk.h"
#include "worker/profile/transcript.h"

#define GREETING_MS_MAX 30000

static bool has_carried_events;

/* If false, the request has been answered. */
static bool prepare(struct request *request)
{
	struct error err;
	if (!console_log(&err))
		request_fail(request, &err);
	else if (!talk_prepare(request->body))
		request_reply(request, json_pack("{sb}", "needs_supplement", true));
	else
		return true;
	return false;
}

/* The user wrote these, so they count as confirmed. That one fails is only logged. */
static void greet(struct request *request)
{
	if (talk.has_greeted || !console_port(&(struct error){ 0 }))
		return;
	talk.has_greeted = true;
	size_t index;
	json_t *line;
	OWNED(json) json_t *lines = json_incref(json_object_get(talk.settings, "on_connect"));
	json_array_foreach(lines, index, line) {
		OWNED(run) struct run run = { request, clock_steady_ms() + GREETING_MS_MAX,
					      .is_confirmed = true };
		transcript_add("CMD", json_string_value(line), clock_wall_ms());
		if (!run_inner_line(&run, json_string_value(line)))
			transcript_add("FAIL", run.err.message, clock_wall_ms());
	}
}

/* Variables that it sets must not outlast it. */
static bool rehearse(struct run *run, const char *command)
{
	OWNED(json) json_t *variables = json_copy(talk.variables);
	run->is_rehearsal = true;
	bool would_pass = run_line(run, command) || !json_is_object(run->data);
	run->is_rehearsal = false;
	run->lines_run = 0;
	json_object_clear(talk.variables);
	json_object_update(talk.variables, variables);
	return would_pass;
}

static bool perform(struct run *run, const char *written, const json_t *arguments)
{
	OWNED(text) char *command = text_trimmed(written);
	if (starts_with(command, talk_text("cmd_prefix")))
		return (!json_object_size(arguments) ||
			run_fail(run, "A slash command takes its arguments in its line")) &&
		       rehearse(run, command) && run_line(run, command);
	if (json_object_size(arguments))
		return device_line_run(run, command, arguments);
	size_t length = strlen(command);
	run->wants_reply = length > strlen(" --json") &&
			   same_text(command + length - strlen(" --json"), " --json");
	if (run->wants_reply)
		command[length - strlen(" --json")] = '\0';
	return run_line(run, command);
}

/* `heard` is how far the client has been told of events, where a next worker is to go on. */
static json_t *result_for(json_t *reply, json_t *heard)
{
	return json_pack("{so* so* so*}", "reply", reply, "state", talk_take_state(), "heard",
			 heard);
}

static void answer_command(struct request *request)
{
	const json_t *body = request->body;
	const char *command = get_text(body, "command");
	int64_t began_us = clock_steady_us();
	ear_leave("between_calls");
	greet(request);
	if (!command) {
		request_reply(request,
			      result_for(NULL, has_carried_events ? NULL : ear_first_cursor()));
		return;
	}
	OWNED(run) struct run run = { request, clock_steady_ms() + get_int(body, "timeout_ms"),
				      .is_confirmed = get_flag(body, "confirm") };
	transcript_add("CMD", command, clock_wall_ms());
	bool succeeded = perform(&run, command, json_object_get(body, "args"));
	if (!succeeded)
		transcript_add("FAIL", run.err.message, clock_wall_ms());
	ear_leave("between_calls");
	if (request->is_cancelled) { /* Nobody reads its reply, which must take nothing with it. */
		request_reply(request, NULL);
		return;
	}
	/* While the person is asked, this reply is not sent, and must take no events with it. */
	bool will_be_asked = !succeeded && run.is_confirmable && get_flag(body, "may_ask");
	json_t *reply = envelope_for(&run, succeeded, clock_steady_us() - began_us, !will_be_asked);
	json_t *result = result_for(reply, will_be_asked ? NULL : ear_cursor());
	has_carried_events |= !will_be_asked;
	set_flag(result, "is_confirmable", will_be_asked);
	json_object_set(result, "port_wish", run.port_wish);
	set_flag(result, "port_failed", !succeeded && run.err.kind == ERR_PORT);
	request_reply(request, result);
}

void requests_command(struct request *request)
{
	if (!prepare(request))
		return;
	debt_bequeath(clock_steady_ms() + get_int(request->body, "timeout_ms"));
	answer_command(request);
	debt_bequeath(0);
}

void requests_write(struct request *request)
{
	if (!get_int(request->body, "dialogue_id")) {
		command_write(request);
		return;
	}
	if (!prepare(request))
		return;
	OWNED(buffer) struct buffer bytes = { 0 };
	OWNED(passage) struct passage passage = { .is_confirmed =
							  get_flag(request->body, "confirm") };
	text_add_from_hex(&bytes, get_text(request->body, "hex"));
	ear_leave("between_calls");
	if (!gate_pass(&passage, &bytes, request)) {
		transcript_add("FAIL", passage.err.message, clock_wall_ms());
		request_reply(request,
			      json_pack("{so sO* sb}", "refusal", error_to_json(&passage.err),
					"data", passage.refusal, "is_confirmable",
					passage.is_confirmable));
		return;
	}
	transcript_add_bytes("TX", bytes.data, bytes.length);
	judge_note_sent(&passage);
	exchange_note_written(get_text(request->body, "expect"));
	command_write(request);
}

void requests_inquire(struct request *request)
{
	/* A command that is under way keeps the dialogue that it began with. */
	if (!(talk.id && link_has_command()) && !prepare(request))
		return;
	struct error err;
	const char *capture = get_text(request->body, "capture");
	json_t *answer = capture ? status_capture_text(capture, &err) : status_of_device();
	request_answer(request, answer,
		       json_pack("{so*}", capture ? "text" : "device_state", answer), &err);
}

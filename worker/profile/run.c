#include "worker/profile/run.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "proto/clock.h"
#include "proto/text.h"
#include "worker/console/commands.h"
#include "worker/console/console.h"
#include "worker/profile/device_line.h"
#include "worker/profile/exchange.h"
#include "worker/profile/gate.h"
#include "worker/profile/slash.h"
#include "worker/profile/talk.h"
#include "worker/profile/transcript.h"
#include "worker/profile/variables.h"

#define OUTPUT_BYTES_MAX (20 * KIB)
#define DEPTH_MAX 8

void release_run(struct run *run)
{
	release_json(&run->value);
	release_json(&run->data);
	release_json(&run->output);
	release_json(&run->port_wish);
}

bool run_set_value(struct run *run, json_t *value)
{
	json_decref(run->value);
	run->value = value;
	return true;
}

bool run_set_data(struct run *run, json_t *data)
{
	json_decref(run->data);
	run->data = data;
	return true;
}

json_t *run_output_line(const char *text)
{
	return json_pack("{ss so ss}", "level", "text", "text", text_json(text, strlen(text)),
			 "color", "");
}

/* The end of a long output tells most, so its start gives way. */
void run_say(struct run *run, const char *format, ...)
{
	char text[2 * KIB];
	va_list args;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	if (run->is_rehearsal)
		return;
	json_t *line = run_output_line(text);
	run->output = run->output ?: json_array();
	run->output_bytes += json_text_size(line) + 1;
	json_array_append_new(run->output, line);
	for (; run->output_bytes > OUTPUT_BYTES_MAX; run->output_dropped++) {
		run->output_bytes -= json_text_size(json_array_get(run->output, 0)) + 1;
		json_array_remove(run->output, 0);
	}
}

bool run_pump(struct run *run, int64_t until_ms)
{
	if (clock_steady_ms() >= run->deadline_ms)
		return fail(&run->err, ERR_TIMEOUT, "Allow more with timeout_s.",
			    "Timed out after %g s; the command was stopped",
			    (double)get_int(run->request->body, "timeout_ms") / 1000);
	return request_pump(run->request, MIN(until_ms, run->deadline_ms), &run->err);
}

bool run_sleep(struct run *run, int64_t duration_ms)
{
	int64_t until_ms = clock_steady_ms() + duration_ms + 1;
	while (!run->is_rehearsal && duration_ms > 0 && clock_steady_ms() < until_ms) {
		if (!run_pump(run, until_ms))
			return false;
	}
	return true;
}

bool run_hold(struct run *run, int64_t duration_ms)
{
	request_hold(run->request, duration_ms, &run->err);
	run->request->defers_cancel = false;
	return true;
}

bool run_refuse(struct run *run, struct passage *passage)
{
	run->err = passage->err;
	run->is_confirmable = passage->is_confirmable && !run->has_acted;
	run_set_data(run, TAKE(passage->refusal));
	return false;
}

bool run_confirm(struct run *run, const char *command, const char *help)
{
	if (run->is_confirmed)
		return true;
	run->is_confirmable = !run->has_acted;
	run_set_data(run, json_pack("{sb ss ss ss}", "needs_confirmation", true, "command", command,
				    "safety", "destructive", "help", help));
	return fail(&run->err, ERR_CONFIRMATION, CONFIRM_HINT,
		    "Command '%s' is destructive, and needs confirm=true: %s", command, help);
}

bool run_must_stop(const struct run *run)
{
	switch (run->err.kind) {
	case ERR_CANCELLED:
	case ERR_CONFIRMATION:
	case ERR_FORBIDDEN:
	case ERR_PORT:
		return true;
	default:
		break;
	}
	bool is_refusal = run->err.kind != ERR_COMMAND && json_is_object(run->data);
	return is_refusal || clock_steady_ms() >= run->deadline_ms ||
	       run->lines_run > RUN_LINES_MAX;
}

bool run_send(struct run *run, const struct buffer *bytes, bool is_own_read)
{
	return run_send_by(run, bytes, is_own_read, NULL, NULL);
}

bool run_send_by(struct run *run, const struct buffer *bytes, bool is_own_read,
		 bool (*sender)(struct run *run, void *context), void *context)
{
	OWNED(passage) struct passage asked = { .is_confirmed = run->is_confirmed,
						.is_own_read = is_own_read,
						.rendering = run->rendering };
	if (run->is_rehearsal)
		return gate_judge(&asked, bytes) || asked.err.kind == ERR_BUSY ||
		       run_refuse(run, &asked);
	if (!gate_pass(&asked, bytes, run->request))
		return run_refuse(run, &asked);
	if (!console_port(&run->err) || !exchange_await_quiet(run))
		return false;
	for (struct send_hook *hook = run->send_hook; hook; hook = hook->outer) {
		if (!hook->before_send(hook, run, bytes))
			return false;
	}
	run->has_acted = true;
	transcript_add_bytes("TX", bytes->data, bytes->length);
	set_int(run->request->body, "char_delay_ms", talk_number("char_delay_ms"));
	set_int(run->request->body, "line_delay_ms", talk_number("line_delay_ms"));
	bool is_sent =
		sender ? sender(run, context) : commands_send(run->request, bytes, &run->err);
	judge_note_sent(&asked);
	exchange_note_sent(run->keeps_reply);
	return is_sent;
}

bool run_line(struct run *run, const char *written)
{
	OWNED(text) char *line = text_trimmed(written);
	run_set_value(run, NULL);
	run_set_data(run, NULL);
	if (++run->lines_run > RUN_LINES_MAX)
		return fail(&run->err, ERR_TIMEOUT, "", "One call may run at most 200000 lines");
	if (starts_with(line, talk_text("cmd_prefix")))
		return slash_run(run, line + strlen(talk_text("cmd_prefix")));
	OWNED(text) char *expanded = variables_expand(run, line);
	return expanded && device_line_run(run, expanded, NULL);
}

bool run_inner_line(struct run *run, const char *line)
{
	if (run->depth == DEPTH_MAX)
		return run_fail(run, "Commands are nested too deeply");
	/* Even lines that wait for nothing must let a cancel and the capture through. */
	if (!run_pump(run, 0))
		return false;
	run->depth++;
	bool succeeded = run_line(run, line);
	run->depth--;
	return succeeded;
}

bool run_hooked_line(struct run *run, const char *line, struct send_hook *hook)
{
	hook->outer = run->send_hook;
	run->send_hook = hook;
	bool succeeded = run_inner_line(run, line);
	run->send_hook = hook->outer;
	return succeeded;
}

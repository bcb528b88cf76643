#include "supervisor/tools/typed.h"

#include <string.h>

#include "config/command.h"
#include "config/profile/catalog.h"
#include "proto/text.h"
#include "supervisor/fleet/lookup.h"

#define TIMEOUT_S 30

static void add_hint(json_t *reply, const char *hint)
{
	if (*hint)
		json_array_append_new(json_object_get(reply, "output_lines"),
				      json_pack("{ss so ss}", "level", "text", "text",
						text_json(hint, strlen(hint)), "color", ""));
}

static void set_failure(json_t *reply, const struct error *err)
{
	set_flag(reply, "success", false);
	set_text(reply, "error", err->message);
	json_object_set_new(reply, "data", json_pack("{ss}", "error_type", error_type(err->kind)));
	add_hint(reply, err->hint);
}

void typed_refuse(struct call *call, const struct error *err)
{
	const char *command = get_text(call->arguments, "command") ?: "";
	json_t *reply = json_pack("{so sb ss ss sn sf s[] s[] s[]}", "cmd",
				  text_json_within(command, ECHOED_COST_MAX), "success", false,
				  "error", "", "value", "", "data", "elapsed_s", 0.0,
				  "output_lines", "captured_artifacts", "async_events");
	set_failure(reply, err);
	call_reply(call, reply, true);
}

void typed_answer(struct turn *turn, json_t *reply, const struct error *err)
{
	struct call *call = turn->call;
	if (err)
		set_failure(reply, err);
	typed_link_captures(turn->config, json_object_get(reply, "captured_artifacts"));
	turn_end(turn);
	call_reply(call, reply, !get_flag(reply, "success"));
}

/* The worker only knows that it has no port. */
static void blame_port(struct turn *turn, json_t *reply, const struct error *fault)
{
	struct error err;
	fail(&err, fault->kind,
	     turn->console->capture.withheld ? "Send /port.connect." : fault->hint,
	     "Not connected: %s", fault->message);
	json_array_clear(json_object_get(reply, "output_lines"));
	typed_answer(turn, reply, &err);
}

static void on_result(struct exchange *exchange, json_t *result, const struct error *err)
{
	struct turn *turn = TURN_OF(exchange);
	json_t *reply = json_object_get(result, "reply");
	struct error fault;
	if (!json_is_object(reply)) {
		fail(&fault, ERR_WORKER, "Call again.", "the worker gave no reply");
		turn_fail(turn, err ?: &fault);
		return;
	}
	typed_remember(turn->config, result);
	if (get_flag(result, "is_confirmable"))
		turn_ask(turn, json_object_get(reply, "data"));
	else if (get_flag(result, "port_failed") && capture_refusal(turn->console, &fault))
		blame_port(turn, json_incref(reply), &fault);
	else if (json_object_get(result, "port_wish"))
		typed_grant_wish(turn, json_object_get(result, "port_wish"), json_incref(reply));
	else
		typed_answer(turn, json_incref(reply), NULL);
}

/* `args`, and whatever stands at the top that run_command itself has no use for. */
static json_t *template_arguments(const struct call *call)
{
	json_t *arguments = json_copy(call->arguments);
	for (const struct field *param = call->tool->params; param->name; param++)
		json_object_del(arguments, param->name);
	json_object_update(arguments, json_object_get(call->arguments, "args"));
	return arguments;
}

static void send_command(struct turn *turn)
{
	const struct call *call = turn->call;
	const json_t *arguments = call->arguments;
	const char *command = get_text(arguments, "command");
	double timeout_s = json_number_value(json_object_get(arguments, "timeout_s")) ?: TIMEOUT_S;
	json_t *body = json_pack(
		"{ss so sO* sb sb sI}", "command", command, "args", template_arguments(call),
		"output", json_object_get(arguments, "output"), "confirm", call_is_confirmed(call),
		"may_ask", call->consent == CONSENT_UNASKED, "timeout_ms",
		(json_int_t)(timeout_s * 1000));
	if (get_flag(turn->config->dialogue, "env_enabled"))
		json_object_set_new(body, "environment",
				    json_incref(call->caller->origin->environment)
					    ?: command_own_environment());
	capture_note_prod(&turn->console->capture);
	typed_ask(turn->config, &turn->exchange, MSG_COMMAND, body, on_result);
}

void typed_run_command(struct call *call)
{
	turn_take(call, CONSOLE_CAPTURED, CAN_PROFILE, send_command);
}

static bool mentions(const json_t *command, const char *word)
{
	return !word || strcasestr(get_text(command, "name"), word) ||
	       strcasestr(get_text(command, "help"), word);
}

/* The device's own commands come first in the budget; /help lists the others too. */
void typed_discover(struct call *call, const struct device_config *config)
{
	json_t *reply = json_pack("{sb ss}", "ok", true, "device_id", config->id);
	json_object_update_new(reply, catalog_json(typed_profile(config),
						   get_text(config->dialogue, "cmd_prefix")));
	OWNED(json) json_t *own = json_incref(json_object_get(reply, "device_commands"));
	OWNED(json) json_t *slash = json_incref(json_object_get(reply, "commands"));
	json_t *shown = json_array();
	json_object_set_new(reply, "device_commands", shown);
	json_object_set_new(reply, "commands", json_array());
	if (json_text_size(reply) > REPLY_BUDGET / 2) /* Each argument repeats its own. */
		json_object_set_new(reply, "types", json_object());

	size_t size = json_text_size(reply) + OMISSION_ROOM;
	size_t next = get_int(call->arguments, "offset");
	for (json_t *command; (command = json_array_get(own, next)); next++) {
		if (!mentions(command, get_text(call->arguments, "match")))
			continue;
		size += json_text_size(command) + 1;
		if (size > REPLY_BUDGET && json_array_size(shown))
			break;
		json_array_append(shown, command);
	}
	if (next < json_array_size(own)) {
		set_int(reply, "next_offset", (int64_t)next);
		set_text(reply, "note",
			 "More commands follow: call again with next_offset as offset.");
	} else if (size + json_text_size(slash) <= REPLY_BUDGET) {
		json_object_set(reply, "commands", slash);
	} else {
		set_text(reply, "note",
			 "The slash commands did not fit; run_command with /help lists them.");
	}
	call_reply(call, reply, false);
}

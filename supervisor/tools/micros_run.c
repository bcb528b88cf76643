#include <string.h>

#include "config/micros/secrets.h"
#include "proto/text.h"
#include "supervisor/fleet/features.h"
#include "supervisor/tools/micros.h"
#include "supervisor/tools/turn.h"

#define COMMANDS_MAX 64
#define SEPARATOR "<a>"
#define QUESTION_MAX KIB /* What turn_ask() shows. */
#define BLANKS " \t\r\n"

static bool check_pipeline(const struct field *field, json_t *value, const struct place *place,
			   struct field_reporter *reporter)
{
	OWNED(json) json_t *items =
		json_is_array(value) ? json_incref(value) : json_pack("[O]", value);
	bool is_sound = json_array_size(items) && json_text_size(items) <= FIELD_TEXT_MAX;
	size_t index;
	json_t *item;
	json_array_foreach(items, index, item)
		is_sound &= json_string_length(item) &&
			    strlen(json_string_value(item)) == json_string_length(item);
	if (!is_sound)
		reporter->invalid(
			reporter, place,
			"must be a non-empty string, or an array of them, of at most 64 KiB "
			"and without a NUL character");
	return is_sound;
}

static json_t *pipeline_schema(const struct field *field)
{
	return json_pack("{s[{ss} {ss s{ss}}]}", "anyOf", "type", "string", "type", "array",
			 "items", "type", "string");
}

const struct field_kind pipeline_kind = { .check = check_pipeline, .schema = pipeline_schema };

static void add_command(json_t *commands, const char *text, size_t length)
{
	OWNED(text) char *piece = xasprintf("%.*s", (int)length, text);
	OWNED(text) char *command = text_trimmed(piece);
	if (*command)
		json_array_append_new(commands, text_json(command, strlen(command)));
}

static bool is_array_of_texts(const json_t *value)
{
	size_t index;
	json_t *item;
	json_array_foreach(value, index, item) {
		if (!json_is_string(item))
			return false;
	}
	return json_is_array(value);
}

/* From here on `command` is an array of single commands. */
static void split_commands(json_t *arguments)
{
	/* Some clients send an array as its JSON text. */
	OWNED(json) json_t *listed = json_loads(get_text(arguments, "command") ?: "", 0, NULL);
	if (is_array_of_texts(listed))
		json_object_set(arguments, "command", listed);
	json_t *commands = json_array();
	const char *given = get_text(arguments, "separator");
	const char *separator = given && *given ? given : SEPARATOR;
	for (const char *rest = get_text(arguments, "command"); rest;) {
		const char *end = strstr(rest, separator);
		add_command(commands, rest, end ? (size_t)(end - rest) : strlen(rest));
		rest = end ? end + strlen(separator) : NULL;
	}
	size_t index;
	json_t *item;
	json_array_foreach(json_object_get(arguments, "command"), index, item)
		add_command(commands, json_string_value(item), json_string_length(item));
	json_object_set_new(arguments, "command", commands);
}

static json_t *commands_of(const struct call *call)
{
	return json_object_get(call->arguments, "command");
}

static json_t *commands_shown(const struct call *call, const json_t *secrets)
{
	json_t *shown = json_array();
	size_t index;
	json_t *command;
	json_array_foreach(commands_of(call), index, command) {
		OWNED(text) char *text =
			secrets_hidden_in_command(json_string_value(command), secrets);
		json_array_append_new(shown, text_json(text, strlen(text)));
	}
	return shown;
}

static json_t *module_called(const struct device_config *board, const char *command)
{
	size_t length = strcspn(command, BLANKS);
	const json_t *modules = json_object_get(features_of(features_now(), board), "modules");
	size_t index;
	json_t *module;
	json_array_foreach(modules, index, module) {
		const char *name = get_text(module, "name");
		if (strlen(name) == length && strncasecmp(name, command, length) == 0)
			return module;
	}
	return NULL;
}

/* It gets what room the board's answer leaves: first without docs, then not at all. */
static void add_module_hint(json_t *reply, const struct device_config *board)
{
	json_t *first = json_array_get(json_object_get(reply, "commands"), 0);
	json_t *module = first ? module_called(board, json_string_value(first)) : NULL;
	if (!module)
		return;
	OWNED(json) json_t *modules = json_pack("[O]", module);
	json_t *hint = json_pack("{s[O] so}", "matchedCommands", first, "modules",
				 modules_described(modules, manual_now()));
	json_object_set_new(reply, "moduleHint", hint);
	if (reply_fits(reply))
		return;
	json_object_set_new(hint, "modules", modules_described(modules, NULL));
	if (!reply_fits(reply))
		json_object_del(reply, "moduleHint");
	set_text(reply, "note", "The module hint did not fit whole; search_devices has it.");
}

static void tidy_echoes(json_t *reply, const json_t *secrets)
{
	static const char *const keys[] = { "deniedCommand", "failedCommand" };
	for (size_t i = 0; i < COUNT(keys); i++) {
		OWNED(text) char *text = secrets_hidden(get_text(reply, keys[i]) ?: "", secrets);
		size_t length = text_head_within(text, strlen(text), 2 * KIB);
		if (length)
			json_object_set_new(reply, keys[i], text_json(text, length));
	}
	size_t dropped = reply_cut_to_fit(reply, json_object_get(reply, "commands"));
	if (dropped)
		set_int(reply, "omitted_commands", (int64_t)dropped);
}

/* `result` and `err` may each be NULL. */
static void answer(struct turn *turn, const json_t *result, const struct error *err)
{
	static const char *const passed_on[] = { "replies",  "output",       "omitted_lines",
						 "progress", "note",         "failedCommand",
						 "rule",     "deniedCommand" };
	struct call *call = turn->call;
	OWNED(json) json_t *secrets = roster_secrets(turn->config, call->caller->origin);
	secrets_add(secrets, call_password(call));
	secrets_add_typed(secrets, commands_of(call));
	json_t *reply = json_pack("{sb so so}", "ok", true, "device", board_json(turn->config),
				  "commands", commands_shown(call, secrets));
	for (size_t i = 0; i < COUNT(passed_on); i++)
		json_object_set(reply, passed_on[i], json_object_get(result, passed_on[i]));
	if (err)
		board_set_failure(reply, err);
	tidy_echoes(reply, secrets);
	add_module_hint(reply, turn->config);
	if (get_int(result, "omitted_lines"))
		set_text(reply, "note",
			 "The answer was too long. Send the commands one by one, or ask for less.");
	OWNED(json) json_t *name =
		get_text(result, "ip") ? json_pack("{ss ss sI}", "host", turn->config->board.host,
						   "ip", get_text(result, "ip"), "port",
						   (json_int_t)turn->config->board.port)
				       : NULL;
	turn_end(turn);
	if (name)
		roster_learn_name(name);
	call->refusal = err ? error_type(err->kind) : NULL;
	call_reply(call, reply, err != NULL);
}

/* The answer holds for the whole pipeline, so the person must be able to see all of it. */
static void ask_person(struct turn *turn, const json_t *result, struct error *objection)
{
	/* Not the call's own `password`, by which it could blank out any word of the question. */
	OWNED(json) json_t *secrets = roster_secrets(turn->config, turn->call->caller->origin);
	OWNED(json) json_t *commands = commands_shown(turn->call, secrets);
	OWNED(buffer) struct buffer all = { 0 };
	for (size_t i = 0; i < json_array_size(commands); i++)
		buffer_printf(&all, "%s%s", i ? " " SEPARATOR " " : "",
			      json_string_value(json_array_get(commands, i)));
	if (text_cost(buffer_text(&all), all.length) <= QUESTION_MAX) {
		turn_ask_about(turn, buffer_text(&all), objection->message);
		return;
	}
	fail(objection, objection->kind,
	     "The pipeline is too long to show the user. Send that command alone.", "%s",
	     objection->message);
	answer(turn, result, objection);
}

static void on_result(struct exchange *exchange, json_t *result, const struct error *err)
{
	struct turn *turn = TURN_OF(exchange);
	struct error failure;
	if (!error_from_json(&failure, json_object_get(result, "error")))
		answer(turn, result, err);
	else if (get_flag(result, "is_confirmable") && turn->call->consent == CONSENT_UNASKED)
		ask_person(turn, result, &failure);
	else
		answer(turn, result, &failure);
}

static void send_commands(struct turn *turn)
{
	const struct call *call = turn->call;
	const struct device_config *board = turn->config;
	json_t *commands = commands_of(call);
	struct error err;
	if (!roster_check_address(board, &err)) {
		answer(turn, NULL, &err);
		return;
	}
	json_t *body =
		json_pack("{sO sI ss* sb}", "commands", commands, "timeout_ms",
			  (json_int_t)get_int(call->arguments, "timeout") * 1000, "password",
			  call_password(call) ?: roster_password(board, call->caller->origin),
			  "confirm", call_is_confirmed(call));
	remote_ask(fleet_remote(board), &turn->exchange, MSG_MICROS_RUN, body, on_result);
}

static bool check_request(const struct call *call, const char *tag, struct error *err)
{
	json_t *commands = commands_of(call);
	if (!tag || !tag[strspn(tag, BLANKS)])
		return fail(err, ERR_ARGUMENT, "list_devices has the names.",
			    "deviceTag is required.");
	if (!json_array_size(commands))
		return fail(err, ERR_ARGUMENT, "", "command is required.");
	size_t index;
	json_t *command;
	json_array_foreach(commands, index, command) {
		if (starts_with(json_string_value(command), "/"))
			return fail(err, ERR_ARGUMENT, "`help` lists the board's own commands.",
				    "A micrOS board has no slash commands.");
	}
	return json_array_size(commands) <= COMMANDS_MAX ||
	       fail(err, ERR_ARGUMENT, "Split it into several calls.",
		    "A pipeline may have at most %d commands.", COMMANDS_MAX);
}

void micros_run_command(struct call *call)
{
	const char *tag = get_text(call->arguments, "deviceTag");
	struct error err;
	split_commands(call->arguments);
	if (!check_request(call, tag, &err)) {
		board_refuse(call, &err);
		return;
	}
	OWNED(json) json_t *failure = json_pack("{sb}", "ok", false);
	const struct device_config *board = board_choose(tag, CAN_MICROS, TAG_EXACT, failure, &err);
	if (!board && err.kind == ERR_NO_DEVICE && waits_for_discovery(call, NEEDS_ONE_BOARD))
		return;
	struct claimant claimant = call_claimant(call);
	if (board)
		set_text(call->arguments, "device_id", board->id);
	if (board && lease_admit(board->id, &claimant, &err))
		turn_take(call, NETWORK_ONLY, CAN_MICROS, send_commands);
	else
		board_fail(call, TAKE(failure), &err);
}

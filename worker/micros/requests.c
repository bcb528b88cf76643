#include "worker/micros/requests.h"

#include <string.h>
#include <strings.h>

#include "config/micros/secrets.h"
#include "proto/text.h"
#include "worker/micros/command.h"
#include "worker/micros/features.h"
#include "worker/micros/lore.h"
#include "worker/micros/reply.h"
#include "worker/micros/session.h"

#define SIGNATURES_SIZE_MAX (128 * KIB) /* Of all of a board's. */
#define UNCONFIRMED "The reboot is unconfirmed: it was sent, and the board did not answer."

static const json_t *board;

void micros_init(const json_t *settings)
{
	board = settings;
	session_init(settings);
}

void micros_close(void)
{
	session_close();
}

static json_t *passwords_of(const struct request *request)
{
	json_t *passwords = json_array();
	secrets_add(passwords, get_text(board, "password"));
	secrets_add(passwords, get_text(request->body, "password"));
	secrets_add_typed(passwords, json_object_get(request->body, "commands"));
	return passwords;
}

static const char *command_at(const struct request *request, size_t index)
{
	return json_string_value(json_array_get(json_object_get(request->body, "commands"), index));
}

/* Adds `error`, and under `key` the commands that it is about. */
static void blame(json_t *result, const struct request *request, const struct error *err,
		  const char *key, size_t first, size_t count)
{
	OWNED(json) json_t *passwords = passwords_of(request);
	OWNED(buffer) struct buffer shown = { 0 };
	for (size_t i = first; i < first + count; i++) {
		OWNED(text) char *command =
			secrets_hidden_in_command(command_at(request, i), passwords);
		buffer_printf(&shown, "%s%s", i > first ? " <a> " : "", command);
	}
	json_object_set_new(result, "error", error_to_json(err));
	json_object_set_new(
		result, key,
		text_json(shown.data, text_head_within(shown.data, shown.length, COMMAND_MAX)));
}

static json_t *refusal(const struct request *request, const struct pipeline *pipeline)
{
	const struct ruling *ruling = &pipeline->ruling;
	json_t *result = json_pack("{sssb}", "rule", ruling->rule, "is_confirmable",
				   ruling->verdict == MICROS_CONFIRM);
	/* micrOSMCP names the whole pipeline when one that opens with `conf` writes. */
	bool names_all = same_text(ruling->rule, "conf-write") &&
			 strcasecmp(command_at(request, 0), "conf") == 0;
	blame(result, request, &ruling->why, "deniedCommand", names_all ? 0 : pipeline->culprit,
	      names_all ? json_array_size(json_object_get(request->body, "commands")) : 1);
	return result;
}

/* Fails with ERR_COMMAND if the board answered, but with an error. `progress` may be NULL. */
static bool take_step(struct request *request, const struct step *step, struct buffer *lines,
		      json_t *progress, struct error *err)
{
	bool was_answered = session_take_step(request, step, lines, err);
	OWNED(json) json_t *passwords = passwords_of(request);
	reply_hide_secrets(lines, &(struct secrecy){ passwords, step->may_show_secrets });
	reply_take_progress(lines, progress);
	if (was_answered && reply_check(lines, step->is_module_call ? step->text : NULL, err))
		return true;
	/* The board prompts once more, and would drop a command that came before it closes. */
	if (lore_match("failures_that_hang_up", err->message))
		session_close();
	return false;
}

static json_t *run_pipeline(struct request *request, const struct pipeline *pipeline)
{
	OWNED(replies) struct replies replies = { 0 };
	OWNED(json) json_t *progress = json_array();
	bool is_unconfirmed = false;
	struct error err;
	size_t done = 0;
	for (; done < pipeline->count; done++) {
		const struct step *step = &pipeline->steps[done];
		OWNED(buffer) struct buffer lines = { 0 };
		bool succeeded = take_step(request, step, &lines, progress, &err);
		replies_add(&replies, &lines);
		if (!succeeded)
			break;
		is_unconfirmed |=
			step->ends_connection && !lines.length && lore_match("reboot", step->text);
	}
	session_rest(request);
	json_t *result = replies_json(&replies);
	if (json_array_size(progress))
		json_object_set(result, "progress", progress);
	OWNED(text) char *address = session_take_address();
	if (address && !same_text(address, get_text(board, "host")))
		set_text(result, "ip", address);
	if (is_unconfirmed)
		set_text(result, "note", UNCONFIRMED);
	if (done < pipeline->count)
		blame(result, request, &err, "failedCommand", done, 1);
	return result;
}

void micros_run(struct request *request)
{
	OWNED(pipeline) struct pipeline pipeline;
	pipeline_plan(&pipeline, json_object_get(request->body, "commands"),
		      json_object_get(board, "policy"));
	enum micros_verdict passes =
		get_flag(request->body, "confirm") ? MICROS_CONFIRM : MICROS_ALLOW;
	request_reply(request, pipeline.ruling.verdict > passes ? refusal(request, &pipeline)
								: run_pipeline(request, &pipeline));
}

/* The name comes from the board. One such as `reboot` or `config` must not become a command. */
static json_t *ask_functions(struct request *request, const char *module, size_t *room,
			     struct error *err)
{
	if (same_text(module, "task")) /* It is built in, and has no help. */
		return json_pack("[sss]", "list", "show <tag>", "kill <tag>");
	OWNED(json) json_t *commands = json_pack("[s+]", module, " help >json");
	OWNED(pipeline) struct pipeline pipeline;
	pipeline_plan(&pipeline, commands, NULL);
	if (pipeline.ruling.verdict != MICROS_ALLOW || !pipeline.steps[0].is_module_call ||
	    *command_rest(module))
		return json_array();
	OWNED(buffer) struct buffer lines = { 0 };
	return take_step(request, &pipeline.steps[0], &lines, NULL, err)
		       ? features_functions(&lines, room)
		       : NULL;
}

static bool list_features(struct request *request, json_t *modules, struct error *err)
{
	OWNED(buffer) struct buffer lines = { 0 };
	if (!take_step(request, &(struct step){ .text = "modules" }, &lines, NULL, err))
		return false;
	OWNED(json) json_t *names = features_modules(&lines, err);
	size_t room = SIGNATURES_SIZE_MAX, index;
	json_t *name;
	json_array_foreach(names, index, name) {
		json_t *functions = ask_functions(request, json_string_value(name), &room, err);
		if (!functions && err->kind != ERR_COMMAND)
			return false;
		json_array_append_new(modules, json_pack("{sO so sb}", "name", name, "functions",
							 functions ?: json_array(), "help_failed",
							 !functions));
	}
	if (!names || !get_flag(request->body, "with_unloaded"))
		return names;
	OWNED(buffer) struct buffer listing = { 0 };
	if (!take_step(request, &(struct step){ .text = "help lm" }, &listing, NULL, err))
		return false;
	features_add_installed(modules, &listing, &room);
	return true;
}

void micros_features(struct request *request)
{
	struct error err;
	json_t *modules = json_array();
	bool succeeded = list_features(request, modules, &err);
	request_answer(request, succeeded, json_pack("{so}", "modules", modules), &err);
}

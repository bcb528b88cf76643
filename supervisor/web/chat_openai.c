#include "supervisor/web/chat_openai.h"

#include <stdlib.h>
#include <string.h>

#include "proto/text.h"
#include "supervisor/web/chat_check.h"
#include "supervisor/web/chat_secret.h"
#include "supervisor/web/chat_settings.h"

#define MESSAGES_MAX 1024
#define CONTENT_MAX MIB
#define TOOLS_MAX 128
#define CALLS_MAX 32
#define MODELS_MAX 2000
#define COMPLAINT_MAX 500

/* clang-format off */
#define FUNCTION_TYPE_FIELD { "type", FIELD_TEXT, .required = true, .choices = CHOICES("function") }

static const struct field call_fields[] = {
	{ "id", FIELD_TEXT, .required = true, .max = CHAT_NAME_MAX },
	FUNCTION_TYPE_FIELD,
	{ "function", FIELD_OBJECT, .required = true, .fields = FIELDS(
		{ "name", FIELD_TEXT, .required = true, .max = CHAT_NAME_MAX },
		{ "arguments", FIELD_TEXT, .required = true, .max = CONTENT_MAX }) },
	{ 0 },
};

static const struct field message_fields[] = {
	{ "role", FIELD_TEXT, .required = true,
	  .choices = CHOICES("system", "user", "assistant", "tool") },
	{ "content", FIELD_TEXT, .max = CONTENT_MAX, .may_be_blank = true },
	{ "tool_calls", FIELD_OBJECTS, .min = 1, .max = CALLS_MAX, .fields = call_fields },
	{ "tool_call_id", FIELD_TEXT, .max = CHAT_NAME_MAX },
	{ 0 },
};

static const struct field *const request_fields = FIELDS(
	{ "messages", FIELD_OBJECTS, .required = true, .min = 1, .max = MESSAGES_MAX,
	  .fields = message_fields },
	{ "tools", FIELD_OBJECTS, .max = TOOLS_MAX, .fields = FIELDS(
		FUNCTION_TYPE_FIELD,
		{ "function", FIELD_OBJECT, .required = true, .fields = FIELDS(
			{ "name", FIELD_TEXT, .required = true, .max = 64 },
			{ "description", FIELD_TEXT, .may_be_blank = true },
			{ "parameters", FIELD_ANY_MAP, .max = 64 }) }) });
/* clang-format on */

bool openai_prepare_completion(json_t *request, const json_t *settings, struct error *err)
{
	if (!chat_check(request_fields, request, REFUSE_UNKNOWN_KEYS, err))
		return false;
	/* Some APIs refuse an empty list. */
	if (!json_array_size(json_object_get(request, "tools")))
		json_object_del(request, "tools");
	set_text(request, "model", get_text(settings, "model"));
	return true;
}

const char *openai_recording_name(const char *media_type)
{
	static const struct {
		const char *media_type, *name;
	} formats[] = {
		{ "audio/webm", "speech.webm" }, { "audio/ogg", "speech.ogg" },
		{ "audio/mp4", "speech.mp4" },   { "audio/mpeg", "speech.mp3" },
		{ "audio/wav", "speech.wav" },
	};
	for (size_t i = 0; i < COUNT(formats); i++) {
		if (same_text(formats[i].media_type, media_type))
			return formats[i].name;
	}
	return NULL;
}

static const char *hint_for(long status, const char *key)
{
	if (status / 100 == 3)
		return "Redirects are not followed. Set the base URL to where the API is now.";
	if (status == 401 || status == 403)
		return key ? "Check the key in the chat's settings."
			   : "Save a key for this base URL in the chat's settings.";
	if (status == 404)
		return "Check the model's name, and the base URL, which usually ends in /v1.";
	if (status == 429)
		return "Wait a little, or check the account's quota.";
	return status >= 500 ? "Try again." : "Clear the chat, or choose another model.";
}

/* Compatible servers each put their complaint in a place of their own. */
static const char *complaint_in(const json_t *reply)
{
	return get_text(json_object_get(reply, "error"), "message") ?:
		       get_text(reply, "error") ?:
		       get_text(reply, "message") ?: get_text(reply, "detail");
}

static void report_refusal(long status, const char *complaint, const char *key, struct error *err)
{
	OWNED(buffer) struct buffer plain = { 0 };
	OWNED(buffer) struct buffer censored = { 0 };
	/* Plain first, or a control code inside the key would carry it past the censor. */
	text_add_plain(&plain, complaint, strlen(complaint));
	size_t length = text_head_within(buffer_text(&plain), plain.length, COMPLAINT_MAX);
	secret_add_censored(&censored, buffer_text(&plain), length, key);
	fail(err, ERR_COMMAND, hint_for(status, key), "the API answered %ld%s%s", status,
	     length ? ": " : "", buffer_text(&censored));
}

json_t *openai_open_reply(const struct transfer_reply *reply, const json_t *settings,
			  struct error *err)
{
	const char *key = chat_settings_key(settings);
	OWNED(json) json_t *json =
		json_loadb(buffer_text(&reply->body), reply->body.length, 0, NULL);
	bool has_error = json_is_object(json_object_get(json, "error")) || get_text(json, "error");
	if (reply->status / 100 != 2 || has_error) {
		report_refusal(reply->status, complaint_in(json) ?: "", key, err);
		return NULL;
	}
	if (!json_is_object(json)) {
		fail(err, ERR_COMMAND, "Check the base URL, which usually ends in /v1.",
		     "the API's reply is not a JSON object");
		return NULL;
	}
	secret_hide_in_json(json, key);
	return TAKE(json);
}

static json_t *refuse_shape(const char *problem, struct error *err)
{
	fail(err, ERR_COMMAND, "Try again, and check that the API is OpenAI-compatible.",
	     "the API's reply cannot be used: %s", problem);
	return NULL;
}

/* Some local servers leave out the id, or give the arguments as an object. */
static json_t *call_from(const json_t *call)
{
	const json_t *function = json_object_get(call, "function");
	const json_t *given = json_object_get(function, "arguments");
	OWNED(buffer) struct buffer encoded = { 0 };
	if (json_is_object(given))
		buffer_add_json(&encoded, given);
	OWNED(text) char *arguments =
		text_trimmed(json_string_value(given) ?: buffer_text(&encoded));

	static unsigned calls_read;
	OWNED(text) char *spare_id = xasprintf("call_%u", ++calls_read);
	const char *id = get_text(call, "id");
	return json_pack("{ss ss s{ss* ss}}", "id", id && *id ? id : spare_id, "type", "function",
			 "function", "name", get_text(function, "name"), "arguments",
			 *arguments ? arguments : "{}");
}

static json_t *message_from(const json_t *given)
{
	const json_t *given_calls = json_object_get(given, "tool_calls");
	OWNED(json) json_t *calls = json_array();
	/* One too many is enough for the check to refuse. */
	for (size_t i = 0; i < json_array_size(given_calls) && i <= CALLS_MAX; i++)
		json_array_append_new(calls, call_from(json_array_get(given_calls, i)));
	return json_pack("{ss ss sO*}", "role", "assistant", "content",
			 get_text(given, "content") ?: get_text(given, "refusal") ?: "",
			 "tool_calls", json_array_size(calls) ? calls : NULL);
}

static json_t *usage_from(const json_t *usage)
{
	if (!json_is_object(usage))
		return NULL;
	json_t *totals = json_object();
	set_int(totals, "inputTokens", get_int(usage, "prompt_tokens"));
	set_int(totals, "outputTokens", get_int(usage, "completion_tokens"));
	set_int(totals, "totalTokens", get_int(usage, "total_tokens"));
	return totals;
}

json_t *openai_read_completion(json_t *reply, const json_t *settings, struct error *err)
{
	const json_t *choice = json_array_get(json_object_get(reply, "choices"), 0);
	if (!json_is_object(json_object_get(choice, "message")))
		return refuse_shape("it holds no message", err);
	/* The page sends it back with the next request, so it must pass the same check now. */
	OWNED(json) json_t *message = message_from(json_object_get(choice, "message"));
	if (!chat_check(message_fields, message, REFUSE_UNKNOWN_KEYS, err))
		return refuse_shape(err->message, err);
	return json_pack("{sO ss? so?}", "message", message, "finishReason",
			 get_text(choice, "finish_reason"), "usage",
			 usage_from(json_object_get(reply, "usage")));
}

/* The list does not say what a model can do, so this goes by words in its name. */
static bool may_call_tools(const char *name, const json_t *settings)
{
	static const char *const anywhere[] = { "embed", "whisper", "tts", "transcribe", "rerank" };
	static const char *const at_openai[] = {
		"audio",      "realtime", "image", "dall-e",  "sora",    "search",      "instruct",
		"moderation", "codex",    "-pro",  "babbage", "davinci", "computer-use"
	};
	for (size_t i = 0; i < COUNT(anywhere); i++) {
		if (strcasestr(name, anywhere[i]))
			return false;
	}
	bool is_openai = same_text(get_text(settings, "baseUrl"), CHAT_OPENAI_URL);
	for (size_t i = 0; is_openai && i < COUNT(at_openai); i++) {
		if (strstr(name, at_openai[i]))
			return false;
	}
	return true;
}

json_t *openai_read_models(json_t *reply, const json_t *settings, struct error *err)
{
	const json_t *listed = json_object_get(reply, "data");
	if (!json_is_array(listed))
		return refuse_shape("it holds no list of models", err);
	json_t *names = json_array();
	for (size_t i = 0; i < json_array_size(listed) && i < MODELS_MAX; i++) {
		const char *name = get_text(json_array_get(listed, i), "id");
		if (name && *name && strlen(name) <= CHAT_NAME_MAX &&
		    may_call_tools(name, settings))
			json_array_append_new(names, json_string(name));
	}
	return json_pack("{so}", "models", names);
}

json_t *openai_read_transcript(json_t *reply, const json_t *settings, struct error *err)
{
	const char *text = get_text(reply, "text");
	return text ? json_pack("{ss}", "text", text) : refuse_shape("it holds no text", err);
}

#include "supervisor/web/chat_settings.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>

#include "config/source.h"
#include "proto/text.h"
#include "supervisor/web/chat_check.h"
#include "supervisor/web/chat_file.h"

#define VERSION 1
#define URL_MAX 1024
#define KEY_MAX 4096

/* Members that tell of the file, and are never saved in it. */
#define DAMAGE "boardmux/damage"
#define KEPT_AS "boardmux/keptAs"

/* clang-format off */
#define EDITABLE_FIELDS                                                   \
	{ "baseUrl", FIELD_TEXT, .max = URL_MAX },                        \
	{ "apiKey", FIELD_TEXT, .max = KEY_MAX, .may_be_blank = true },   \
	{ "model", FIELD_TEXT, .max = CHAT_NAME_MAX },                    \
	{ "transcriptionModel", FIELD_TEXT, .max = CHAT_NAME_MAX },       \
	{ "speakReplies", FIELD_BOOL, .required = false }

static const struct field *const file_fields = FIELDS(
	EDITABLE_FIELDS,
	{ "version", FIELD_INT, .min = 1, .max = VERSION },
	{ "apiKeyBaseUrl", FIELD_TEXT, .max = URL_MAX });

static const struct field *const change_fields = FIELDS(
	EDITABLE_FIELDS,
	{ "forgetApiKey", FIELD_BOOL, .required = false });
/* clang-format on */

/* Only this may go into a request's first line or a header. */
static bool is_one_ascii_word(const char *text)
{
	while (*text > ' ' && *text <= '~')
		text++;
	return !*text;
}

static bool is_base_url(const char *text)
{
	if (!is_one_ascii_word(text) || strpbrk(text, "@?#\\") ||
	    !(starts_with(text, "http://") || starts_with(text, "https://")))
		return false;
	CURLU *url = curl_url();
	bool is_sound = curl_url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK;
	curl_url_cleanup(url);
	return is_sound;
}

/* Gives each URL one spelling, since the key is tied to the text of its own. */
static bool tidy_url(json_t *object, const char *name, struct error *err)
{
	if (!get_text(object, name))
		return true;
	OWNED(text) char *url = text_trimmed(get_text(object, name));
	for (size_t length = strlen(url); length && url[length - 1] == '/';)
		url[--length] = '\0';
	set_text(object, name, url);
	return is_base_url(url) ||
	       fail(err, ERR_ARGUMENT, "An example is http://localhost:11434/v1.",
		    "%s must be an http:// or https:// address with no user, query or fragment",
		    name);
}

static bool tidy_key(json_t *object, struct error *err)
{
	OWNED(text) char *key = text_trimmed(get_text(object, "apiKey") ?: "");
	if (*key)
		set_text(object, "apiKey", key);
	else
		json_object_del(object, "apiKey");
	return is_one_ascii_word(key) || fail(err, ERR_ARGUMENT, "Copy the key again.",
					      "apiKey must be ASCII, with no white space inside");
}

static bool tidy(json_t *object, struct error *err)
{
	return tidy_url(object, "baseUrl", err) && tidy_url(object, "apiKeyBaseUrl", err) &&
	       tidy_key(object, err);
}

/* Takes `settings`. A key that names no base URL is micrOSMCP's, which knows only OpenAI. */
static json_t *with_defaults(json_t *settings)
{
	const char *chosen = getenv("MICROS_TRANSCRIPTION_MODEL");
	OWNED(json) json_t *defaults = json_pack("{si ss ss ss sb}", "version", VERSION, "baseUrl",
						 CHAT_OPENAI_URL, "apiKeyBaseUrl", CHAT_OPENAI_URL,
						 "model", "gpt-4.1-mini", "speakReplies", false);
	set_text(defaults, "transcriptionModel", chosen && *chosen ? chosen : "whisper-1");
	json_object_update_missing(settings, defaults);
	return settings;
}

/* NULL if it is damaged. */
static json_t *parse(const struct buffer *text, struct error *damage)
{
	OWNED(source) struct source source = { 0 };
	if (!source_parse(&source, chat_file_path(), text, damage)) {
		/* The parser's own message quotes the text near the fault, which may be the key. */
		fail(damage, ERR_CONFIG, "", "it is not JSON");
		return NULL;
	}
	OWNED(json) json_t *settings = json_incref(source.root);
	if (get_int(settings, "version") > VERSION)
		return TAKE(settings);
	return chat_check(file_fields, settings, KEEP_UNKNOWN_KEYS, damage) &&
			       tidy(settings, damage)
		       ? TAKE(settings)
		       : NULL;
}

json_t *chat_settings_load(struct error *err)
{
	OWNED(buffer) struct buffer text = { 0 };
	if (!chat_file_read(&text, err))
		return NULL;
	struct error damage;
	OWNED(json) json_t *settings = text.length ? parse(&text, &damage) : json_object();
	if (!settings) {
		settings = json_object();
		set_text(settings, DAMAGE, damage.message);
	} else if (get_int(settings, "version") > VERSION) {
		fail(err, ERR_STORAGE, "Upgrade boardmux, or remove the file.",
		     "%s was written by a later version of boardmux", chat_file_path());
		return NULL;
	}
	return with_defaults(TAKE(settings));
}

bool chat_settings_change(json_t *settings, json_t *changes, struct error *err)
{
	if (!chat_check(change_fields, changes, REFUSE_UNKNOWN_KEYS, err) || !tidy(changes, err))
		return false;
	if (get_flag(changes, "forgetApiKey"))
		json_object_del(settings, "apiKey");
	json_object_del(changes, "forgetApiKey");
	json_object_update(settings, changes);
	if (get_text(changes, "apiKey"))
		set_text(settings, "apiKeyBaseUrl", get_text(settings, "baseUrl"));

	/* A damaged file may hold the only copy of a key. */
	OWNED(text) char *aside = NULL;
	if (get_text(settings, DAMAGE) && !(aside = chat_file_set_aside(err)))
		return false;
	json_object_del(settings, DAMAGE);
	if (!chat_file_save(settings, err))
		return false;
	if (aside)
		set_text(settings, KEPT_AS, aside);
	return true;
}

const char *chat_settings_key(const json_t *settings)
{
	bool is_its_own =
		same_text(get_text(settings, "apiKeyBaseUrl"), get_text(settings, "baseUrl"));
	return is_its_own ? get_text(settings, "apiKey") : NULL;
}

bool chat_settings_lack_key(const json_t *settings)
{
	return same_text(get_text(settings, "baseUrl"), CHAT_OPENAI_URL) &&
	       !chat_settings_key(settings);
}

static char *notice_of(const json_t *settings)
{
	if (get_text(settings, DAMAGE))
		return xasprintf(
			"%s is damaged: %s. Mend it, or save new settings to set it aside.",
			chat_file_path(), get_text(settings, DAMAGE));
	if (get_text(settings, KEPT_AS))
		return xasprintf("The damaged file is kept as %s.", get_text(settings, KEPT_AS));
	return NULL;
}

json_t *chat_settings_public(const json_t *settings)
{
	static const char *const shown[] = { "baseUrl", "model", "transcriptionModel",
					     "speakReplies" };
	json_t *view = json_object();
	for (size_t i = 0; i < COUNT(shown); i++)
		json_object_set(view, shown[i], json_object_get(settings, shown[i]));
	set_flag(view, "hasApiKey", chat_settings_key(settings));
	set_flag(view, "needsApiKey", chat_settings_lack_key(settings));
	if (get_text(settings, "apiKey"))
		set_text(view, "apiKeyBaseUrl", get_text(settings, "apiKeyBaseUrl"));
	OWNED(text) char *notice = notice_of(settings);
	if (notice)
		set_text(view, "notice", notice);
	return view;
}

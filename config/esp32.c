#include "config/esp32.h"

#include <stdlib.h>
#include <string.h>

#include "config/keys.h"
#include "proto/text.h"

#define URL_MAX 256
#define TOKEN_MAX 256

/* As esp32-mcp does, so that a path can simply be added. */
static char *tidy_url(const char *written)
{
	char *url = text_trimmed(written);
	for (size_t length = strlen(url); length && url[length - 1] == '/';)
		url[--length] = '\0';
	return url;
}

static const char *url_flaw(const char *written)
{
	OWNED(text) char *url = tidy_url(written);
	if (strncasecmp(url, "http://", 7) != 0 && strncasecmp(url, "https://", 8) != 0)
		return "must be a URL such as " ESP32_DEFAULT_URL;
	if (strlen(url) > URL_MAX || !text_is_printable(url) || strchr(url, ' '))
		return "must be at most 256 ASCII characters, without blanks";
	/* A URL is shown in replies, so it must hold no secret. */
	return strpbrk(url, "@?#") ? "must have no user name, password, query or fragment" : NULL;
}

const char *esp32_token_flaw(const char *token)
{
	return strlen(token) <= TOKEN_MAX && text_is_printable(token)
		       ? NULL
		       : "must be at most 256 printable ASCII characters";
}

double esp32_parse_timeout(const char *text)
{
	char *end;
	double seconds = strtod(text, &end);
	bool is_whole = !end[strspn(end, " \t")];
	return is_whole && seconds > 0 && seconds <= ESP32_TIMEOUT_S_MAX ? seconds : 0;
}

static bool check_by(const char *(*flaw_of)(const char *text), const json_t *value,
		     const struct place *place, struct field_reporter *reporter)
{
	const char *text = json_string_value(value);
	bool is_text = text && strlen(text) == json_string_length(value);
	const char *flaw = is_text ? flaw_of(text) : "must be a string without a NUL character";
	if (flaw)
		reporter->invalid(reporter, place, flaw);
	return !flaw;
}

static bool check_url(const struct field *field, json_t *value, const struct place *place,
		      struct field_reporter *reporter)
{
	if (!check_by(url_flaw, value, place, reporter))
		return false;
	OWNED(text) char *url = tidy_url(json_string_value(value));
	json_string_set(value, url);
	return true;
}

static bool check_token(const struct field *field, json_t *value, const struct place *place,
			struct field_reporter *reporter)
{
	return check_by(esp32_token_flaw, value, place, reporter);
}

static json_t *string_schema(const struct field *field)
{
	return json_pack("{ss}", "type", "string");
}

static const struct field_kind url_kind = { check_url, string_schema, false };
static const struct field_kind token_kind = { check_token, string_schema, false };

/* clang-format off */
const struct field esp32_keys[] = {
	{ "url", FIELD_CUSTOM, .doc = "Where it answers, such as http://relays.local.", .required = true,
	  .kind = &url_kind },
	{ "token", FIELD_CUSTOM, .doc = "Sent as X-Api-Token.", .kind = &token_kind },
	{ "token_env", FIELD_TEXT, .doc = "A variable that holds the token.", .max = 256 },
	{ "timeout_s", FIELD_NUMBER, .doc = "For a whole request, name look-up included.",
	  .max = ESP32_TIMEOUT_S_MAX, .fallback = ESP32_TIMEOUT_S },
	REMOTE_IDLE_KEY,
	{ 0 },
};
/* clang-format on */

bool esp32_is_in_environment(void)
{
	return getenv(ESP32_URL_VARIABLE) || getenv(ESP32_TOKEN_VARIABLE) ||
	       getenv(ESP32_TIMEOUT_VARIABLE);
}

bool esp32_check_environment(struct error *err)
{
	const char *flaw = url_flaw(getenv(ESP32_URL_VARIABLE) ?: ESP32_DEFAULT_URL);
	if (flaw)
		return fail(err, ERR_CONFIG, "", "--url or " ESP32_URL_VARIABLE " %s", flaw);
	flaw = esp32_token_flaw(getenv(ESP32_TOKEN_VARIABLE) ?: "");
	return !flaw || fail(err, ERR_CONFIG, "", "--token or " ESP32_TOKEN_VARIABLE " %s", flaw);
}

static json_t *section_from_environment(void)
{
	OWNED(text) char *url = tidy_url(getenv(ESP32_URL_VARIABLE) ?: ESP32_DEFAULT_URL);
	double timeout_s = esp32_parse_timeout(getenv(ESP32_TIMEOUT_VARIABLE) ?: "");
	json_t *section = json_pack("{sf}", "timeout_s", timeout_s ?: ESP32_TIMEOUT_S);
	set_text(section, "url", url);
	set_text(section, "token", getenv(ESP32_TOKEN_VARIABLE) ?: "");
	return section;
}

void esp32_add_identity(struct buffer *out)
{
	OWNED(json) json_t *section = esp32_is_in_environment() ? section_from_environment() : NULL;
	if (section)
		buffer_add_json(out, section);
}

void esp32_prepare(json_t *entries)
{
	if (!esp32_is_in_environment())
		return;
	OWNED(json) json_t *ours = section_from_environment();
	const char *id = "esp32";
	size_t index;
	json_t *entry;
	json_array_foreach(entries, index, entry) {
		json_t *theirs = json_object_get(entry, "esp32");
		OWNED(text) char *url = tidy_url(get_text(theirs, "url") ?: "");
		/* One board is one device. Without a URL, the variables name no further board. */
		if (same_text(url, get_text(ours, "url"))) {
			json_object_update_missing(theirs, ours);
			return;
		}
		if (*url && !getenv(ESP32_URL_VARIABLE))
			return;
		if (same_text(get_text(entry, "device_id"), "esp32"))
			id = "esp32-mcp";
	}
	json_array_append_new(entries, json_pack("{ss sO}", "device_id", id, "esp32", ours));
}

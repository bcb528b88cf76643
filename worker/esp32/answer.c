#include "worker/esp32/answer.h"

#include <ctype.h>
#include <string.h>

#include "proto/text.h"

#define DEPTH_MAX 12
#define QUOTED_CHARACTERS_MAX 200
#define QUOTED_BYTES_MAX 700
#define DISTINCTIVE_LENGTH 6
#define STAND_IN "[redacted]"

void release_answer(struct answer *answer)
{
	release_buffer(&answer->status_line);
	release_buffer(&answer->body);
}

/* A token as short as "t" counts only as a word of its own, or it would spoil every reply. */
static bool is_token_at(const char *text, const char *at, const char *token)
{
	size_t length = strlen(token);
	if (!length || strncmp(at, token, length) != 0)
		return false;
	return length >= DISTINCTIVE_LENGTH || ((at == text || !isalnum((unsigned char)at[-1])) &&
						!isalnum((unsigned char)at[length]));
}

static char *without_token(const char *text, const char *token)
{
	OWNED(buffer) struct buffer out = { 0 };
	for (const char *at = text; *at;) {
		bool is_token = is_token_at(text, at, token);
		buffer_add(&out, is_token ? STAND_IN : at, is_token ? strlen(STAND_IN) : 1);
		at += is_token ? strlen(token) : 1;
	}
	return xstrdup(buffer_text(&out));
}

static json_t *redact_scalar(json_t *value, const char *token)
{
	OWNED(buffer) struct buffer digits = { 0 };
	if (json_is_number(value) && strlen(token) >= DISTINCTIVE_LENGTH)
		buffer_add_json(&digits, value);
	const char *text = json_string_value(value) ?: buffer_text(&digits);
	OWNED(text) char *safe = without_token(text, token);
	return same_text(safe, text) ? json_incref(value) : json_string(safe);
}

/* A copy; or NULL if it is nested too deeply. It follows parsing, which undoes any escapes. */
static json_t *redact(json_t *value, const char *token, int depth)
{
	if (!json_is_object(value) && !json_is_array(value))
		return redact_scalar(value, token);
	if (depth == DEPTH_MAX)
		return NULL;
	OWNED(json) json_t *copy = json_is_object(value) ? json_object() : json_array();
	const char *key;
	size_t index;
	json_t *member;
	json_object_foreach(value, key, member) {
		OWNED(text) char *safe_key = without_token(key, token);
		if (json_object_set_new(copy, safe_key, redact(member, token, depth + 1)) < 0)
			return NULL;
	}
	json_array_foreach(value, index, member) {
		if (json_array_append_new(copy, redact(member, token, depth + 1)) < 0)
			return NULL;
	}
	return TAKE(copy);
}

/* jansson can indent too, but it would turn 44.4 into 44.399999999999999. */
static void add_indented(struct buffer *out, json_t *value, int depth)
{
	if (!json_object_size(value) && !json_array_size(value)) {
		buffer_add_json(out, value);
		return;
	}
	const char *key;
	size_t index = 0;
	json_t *member;
	json_object_foreach(value, key, member) {
		OWNED(json) json_t *name = json_string(key);
		buffer_printf(out, "%c\n%*s", index++ ? ',' : '{', 2 * depth + 2, "");
		buffer_add_json(out, name);
		buffer_add_text(out, ": ");
		add_indented(out, member, depth + 1);
	}
	json_array_foreach(value, index, member) {
		buffer_printf(out, "%c\n%*s", index ? ',' : '[', 2 * depth + 2, "");
		add_indented(out, member, depth + 1);
	}
	buffer_printf(out, "\n%*s%c", 2 * depth, "", json_is_object(value) ? '}' : ']');
}

/* The start of the board's own words. The token goes first, or a cut could leave half of it. */
static char *quote(const char *bytes, size_t length, const char *token)
{
	OWNED(buffer) struct buffer plain = { 0 };
	text_add_plain(&plain, bytes, length);
	OWNED(json) json_t *valid = text_json(buffer_text(&plain), plain.length);
	OWNED(text) char *safe = without_token(json_string_value(valid), token);
	char *text = text_trimmed(safe);
	size_t end = 0;
	for (size_t count = 0; text[end] && count < QUOTED_CHARACTERS_MAX && end < QUOTED_BYTES_MAX;
	     count++) {
		do
			end++;
		while ((text[end] & 0xc0) == 0x80);
	}
	text[end] = '\0';
	return text;
}

/* Empty if it has none. */
static char *error_of(const json_t *object, const char *token)
{
	const json_t *error = json_object_get(object, "error");
	OWNED(buffer) struct buffer text = { 0 };
	if (json_is_string(error))
		buffer_add_text(&text, json_string_value(error));
	else if (error && !json_is_null(error))
		buffer_add_json(&text, error);
	return quote(buffer_text(&text), text.length, token);
}

/* JSON is written anew, since the board's escapes could hide the token. */
static char *quote_body(const struct answer *answer, const json_t *parsed)
{
	const char *bytes = buffer_text(&answer->body);
	OWNED(buffer) struct buffer rewritten = { 0 };
	if (!parsed || !*answer->token || !strchr(bytes, '\\'))
		return quote(bytes, answer->body.length, answer->token);
	OWNED(json) json_t *safe = redact((json_t *)parsed, answer->token, 0);
	if (safe)
		buffer_add_json(&rewritten, safe);
	return quote(buffer_text(&rewritten), rewritten.length, "");
}

static char *reason_phrase(const struct answer *answer)
{
	const char *code = strchrnul(buffer_text(&answer->status_line), ' ');
	const char *phrase = code + strspn(code, " 0123456789");
	return quote(phrase, strlen(phrase), answer->token);
}

/* `parsed` is the body, if that is JSON. */
static bool check_success(const struct answer *answer, const json_t *parsed, struct error *err)
{
	const json_t *object = json_is_object(parsed) ? parsed : NULL;
	bool is_accepted = answer->status >= 200 && answer->status < 300;
	if (is_accepted && object && !json_is_false(json_object_get(object, "ok")))
		return true;
	OWNED(text) char *error = error_of(object, answer->token);
	OWNED(text) char *body = quote_body(answer, parsed);
	OWNED(text) char *phrase = reason_phrase(answer);
	if (!is_accepted)
		return fail(err, ERR_COMMAND, "", "device returned HTTP %ld: %s", answer->status,
			    *error  ? error
			    : *body ? body
				    : phrase);
	if (!object)
		return fail(err, ERR_COMMAND, "", "device returned a non JSON response: %s", body);
	return fail(err, ERR_COMMAND, "", "device reported failure: %s",
		    *error ? error : "unknown error");
}

/* Each of these copies one token of JSON text, and returns its end. */

static const char *copy_string(struct buffer *out, const char *at)
{
	buffer_add(out, at++, 1);
	while (*at && *at != '"') {
		bool is_nul = starts_with(at, "\\u0000");
		size_t length = is_nul ? strlen("\\u0000") : at[0] == '\\' && at[1] ? 2 : 1;
		buffer_add(out, is_nul ? "\\ufffd" : at, length);
		at += length;
	}
	buffer_add(out, at, *at != '\0');
	return at + (*at != '\0');
}

static const char *copy_number(struct buffer *out, const char *at)
{
	size_t length = strspn(at, "0123456789+-.eE");
	json_error_t flaw;
	OWNED(json) json_t *number = json_loadb(at, length, JSON_DECODE_ANY, &flaw);
	bool is_huge = !number && json_error_code(&flaw) == json_error_numeric_overflow;
	buffer_printf(out, is_huge ? "\"%.*s\"" : "%.*s", (int)length, at);
	return at + length;
}

/* What is valid but more than we can hold: a NUL becomes U+FFFD, and a huge number a string. */
static json_t *parse(const struct buffer *body)
{
	OWNED(json) json_t *valid = text_json(buffer_text(body), body->length);
	OWNED(buffer) struct buffer text = { 0 };
	if (strlen(buffer_text(body)) != body->length)
		return NULL;
	for (const char *at = json_string_value(valid); *at;) {
		if (*at == '"')
			at = copy_string(&text, at);
		else if (*at == '-' || isdigit((unsigned char)*at))
			at = copy_number(&text, at);
		else
			buffer_add(&text, at++, 1);
	}
	return json_loadb(buffer_text(&text), text.length, 0, NULL);
}

json_t *answer_interpret(const struct answer *answer, struct error *err)
{
	OWNED(json) json_t *parsed = parse(&answer->body);
	if (!check_success(answer, parsed, err))
		return NULL;
	OWNED(json) json_t *object = redact(parsed, answer->token, 0);
	OWNED(buffer) struct buffer text = { 0 };
	if (object)
		add_indented(&text, object, 0);
	if (object && text.length <= ANSWER_MAX)
		return json_pack("{sO ss}", "object", object, "text", text.data);
	fail(err, ERR_COMMAND, "", ANSWER_TOO_LARGE);
	return NULL;
}

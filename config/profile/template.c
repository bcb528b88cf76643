#include "config/profile/template.h"

#include <ctype.h>
#include <string.h>

#include "config/profile/value.h"
#include "proto/text.h"

#define PLACEHOLDERS_MAX 64
#define SEPARATORS " \t,;:="
#define HINT "Write {name} or {name:spec}, and {{ for a plain brace."

static size_t name_length(const char *at)
{
	size_t length = 0;
	while (isalnum((unsigned char)at[length]) || at[length] == '_')
		length++;
	return length;
}

static bool starts_placeholder(const char *at)
{
	return at[0] == '{' && (name_length(at + 1) || at[1] == '}' || at[1] == ':' || !at[1]);
}

static json_t *read_text(const char **at)
{
	OWNED(buffer) struct buffer text = { 0 };
	while (**at && !starts_placeholder(*at)) {
		buffer_add(&text, *at, 1);
		*at += 1 + (starts_with(*at, "{{") || starts_with(*at, "}}"));
	}
	return text_json(text.data, text.length);
}

static json_t *read_placeholder(const char **at, struct error *err)
{
	const char *name = *at + 1;
	size_t length = name_length(name);
	const char *spec = name + length + (name[length] == ':');
	const char *end = name[length] == ':' ? spec + strcspn(spec, "{}") : spec;
	if (!length || isdigit((unsigned char)*name) || *end != '}') {
		fail(err, ERR_ARGUMENT, HINT, "\"%.40s\" does not start with {name} or {name:spec}",
		     *at);
		return NULL;
	}
	*at = end + 1;
	OWNED(json) json_t *piece =
		json_pack("{ss% so}", "name", name, length, "spec", text_json(spec, end - spec));
	return value_check_spec(get_text(piece, "spec"), err) ? TAKE(piece) : NULL;
}

json_t *template_parse(const char *template, struct error *err)
{
	OWNED(json) json_t *pieces = json_array();
	size_t placeholders = 0;
	for (const char *at = template; *at;) {
		bool is_placeholder = starts_placeholder(at);
		if (is_placeholder && ++placeholders > PLACEHOLDERS_MAX) {
			fail(err, ERR_ARGUMENT, HINT, "it has more than %d placeholders",
			     PLACEHOLDERS_MAX);
			return NULL;
		}
		json_t *piece = is_placeholder ? read_placeholder(&at, err) : read_text(&at);
		if (!piece)
			return NULL;
		json_array_append_new(pieces, piece);
	}
	return TAKE(pieces);
}

static void drop_separator(struct buffer *out, size_t floor)
{
	size_t length = out->length;
	while (length > floor && strchr(SEPARATORS, out->data[length - 1]))
		length--;
	buffer_truncate(out, length);
}

bool template_render(struct buffer *out, const json_t *pieces, const json_t *values,
		     struct error *err)
{
	size_t values_end = out->length; /* A value keeps its own last characters. */
	size_t index;
	json_t *piece;
	json_array_foreach(pieces, index, piece) {
		if (json_is_string(piece)) {
			buffer_add_text(out, json_string_value(piece));
			continue;
		}
		const json_t *value = json_object_get(values, get_text(piece, "name"));
		if (!value || json_is_null(value))
			drop_separator(out, values_end);
		else if (!value_format(out, value, get_text(piece, "spec"), err))
			return fail(err, err->kind, err->hint, "%s: %s", get_text(piece, "name"),
				    err->message);
		values_end = out->length;
	}
	return true;
}

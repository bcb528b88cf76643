#include "config/source.h"

#include <stdio.h>
#include <string.h>

#define SPACE " \t\r\n"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

void release_source(struct source *source)
{
	release_buffer(&source->text);
	release_json(&source->root);
}

enum encoding { UTF_8, UTF_16_LITTLE, UTF_16_BIG };

static enum encoding encoding_of(const struct buffer *bytes)
{
	const char *start = buffer_text(bytes);
	if (bytes->length < 2)
		return UTF_8;
	if (starts_with(start, "\xff\xfe") || (start[0] && !start[1]))
		return UTF_16_LITTLE;
	return starts_with(start, "\xfe\xff") || (!start[0] && start[1]) ? UTF_16_BIG : UTF_8;
}

/* Through JSON's escapes, which are UTF-16. A confined worker cannot load iconv's modules. */
static bool add_from_utf16(struct buffer *out, const struct buffer *bytes, bool is_big_endian)
{
	OWNED(buffer) struct buffer escaped = { 0 };
	const unsigned char *units = (const unsigned char *)bytes->data;
	buffer_add_text(&escaped, "\"");
	for (size_t at = 0; at + 1 < bytes->length; at += 2)
		buffer_printf(&escaped, "\\u%02x%02x", units[at + !is_big_endian],
			      units[at + is_big_endian]);
	buffer_add_text(&escaped, "\"");
	OWNED(json) json_t *text = json_loads(escaped.data, JSON_ALLOW_NUL | JSON_DECODE_ANY, NULL);
	if (!text || bytes->length % 2)
		return false;
	buffer_add(out, json_string_value(text), json_string_length(text));
	return true;
}

bool source_decode(struct buffer *out, const struct buffer *bytes)
{
	enum encoding encoding = encoding_of(bytes);
	if (encoding == UTF_8)
		buffer_add(out, buffer_text(bytes), bytes->length);
	else if (!add_from_utf16(out, bytes, encoding == UTF_16_BIG))
		return false;
	if (starts_with(buffer_text(out), BYTE_ORDER_MARK))
		buffer_consume(out, 3);
	for (size_t at = 0; at < out->length; at++) {
		if (out->data[at] == '\r' && out->data[at + 1] != '\n')
			out->data[at] = '\n';
	}
	return true;
}

static const char *skip_string(const char *at)
{
	for (at++; *at && *at != '"'; at++) {
		if (*at == '\\' && at[1])
			at++;
	}
	return *at ? at + 1 : at;
}

static size_t filler_length(const char *at)
{
	/* No-break and zero-width spaces come from web pages, and Ctrl-Z from DOS tools. */
	static const char *const invisible[] = { "\xc2\xa0", "\xe2\x80\x8b", BYTE_ORDER_MARK,
						 "\x1a" };
	if (strchr(SPACE, *at))
		return 1;
	for (size_t i = 0; i < COUNT(invisible); i++) {
		if (*at == *invisible[i] && starts_with(at, invisible[i]))
			return strlen(invisible[i]);
	}
	if (starts_with(at, "//"))
		return strcspn(at, "\r\n");
	const char *end = starts_with(at, "/*") ? strstr(at + 2, "*/") : NULL;
	return end ? end + 2 - at : 0;
}

static void blank_comments_and_trailing_commas(char *text)
{
	char *comma = NULL; /* Set while only blanks have followed it. */
	for (char *at = text; *at;) {
		size_t filler = filler_length(at);
		if (filler) {
			for (char *end = at + filler; at < end; at++)
				*at = *at == '\n' ? '\n' : ' ';
			continue;
		}
		if (comma && (*at == ']' || *at == '}'))
			*comma = ' ';
		comma = *at == ',' ? at : NULL;
		at += *at == '"' ? skip_string(at) - at : 1;
	}
}

static const char *syntax_hint(const json_error_t *syntax, const struct buffer *text)
{
	if (json_error_code(syntax) == json_error_invalid_utf8)
		return "Save the file as UTF-8.";
	if (strlen(text->data) < text->length)
		return "It holds NUL bytes. Remove them, and save the file as UTF-8.";
	if (strstr(syntax->text, "near '/'"))
		return "A comment starts with //, or with /* and then ends with */.";
	if (strstr(syntax->text, "invalid escape"))
		return "Write a backslash in a string as two backslashes.";
	if (strstr(syntax->text, "near '#'"))
		return "A comment starts with //.";
	if (strstr(syntax->text, "near '`'"))
		return "Remove the lines of backticks around the JSON.";
	return "Look for a missing comma, bracket or straight double quote at or just before that "
	       "line.";
}

bool source_parse(struct source *out, const char *path, const struct buffer *bytes,
		  struct error *err)
{
	OWNED(source) struct source source = { .path = path };
	if (!source_decode(&source.text, bytes))
		return fail(err, ERR_CONFIG, "Save the file as UTF-8.", "%s:1: not valid UTF-16",
			    path);
	const char *text = buffer_text(&source.text);
	if (source.text.length)
		blank_comments_and_trailing_commas(source.text.data);
	if (strspn(text, SPACE) == source.text.length)
		return fail(err, ERR_CONFIG, "Write a JSON object in it.",
			    "%s:1: invalid JSON: the file is empty", path);

	json_error_t syntax;
	size_t flags = JSON_ALLOW_NUL | JSON_DECODE_ANY;
	source.root = json_loadb(text, source.text.length, flags | JSON_REJECT_DUPLICATES, &syntax);
	if (!source.root && json_error_code(&syntax) == json_error_duplicate_key) {
		snprintf(source.repeated_key, sizeof(source.repeated_key), "%s", syntax.text);
		source.repeated_line = syntax.line;
		source.root = json_loadb(text, source.text.length, flags, &syntax);
	}
	if (!source.root)
		return fail(err, ERR_CONFIG, syntax_hint(&syntax, &source.text),
			    "%s:%d: invalid JSON: %s", path, syntax.line > 0 ? syntax.line : 1,
			    syntax.text);
	*out = source;
	source = (struct source){ 0 };
	return true;
}

/* From the start of a member or item to the comma or bracket that ends it. */
static const char *skip_member(const char *at)
{
	for (int depth = 0; *at && (depth || !strchr(",]}", *at));) {
		depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
		at = *at == '"' ? skip_string(at) : at + 1;
	}
	return at;
}

static const char *find_member(const char *container, const struct place *place)
{
	if (*container != (place->key ? '{' : '['))
		return NULL;
	const char *found = NULL;
	const char *at = container;
	for (size_t index = 0; at == container || *at == ','; index++, at = skip_member(at)) {
		at += 1 + strspn(at + 1, SPACE);
		if (!place->key && index == place->index)
			return at;
		if (place->key && *at == '"' && starts_with(at + 1, place->key) &&
		    at[1 + strlen(place->key)] == '"')
			found = at;
	}
	return found;
}

/* Returns where the value at `place` starts, or NULL. `*nearest` is the last step found. */
static const char *find_value(const char *text, const struct place *place, const char **nearest)
{
	if (!place)
		return *nearest = text + strspn(text, SPACE);
	const char *container = find_value(text, place->parent, nearest);
	const char *member = container ? find_member(container, place) : NULL;
	if (!member)
		return NULL;
	*nearest = member;
	const char *value = place->key ? skip_string(member) : member;
	return value + strspn(value, SPACE ":");
}

int source_line(const struct source *source, const struct place *place)
{
	const char *text = buffer_text(&source->text);
	const char *nearest = text;
	find_value(text, place, &nearest);
	int line = 1;
	for (; text < nearest; text++)
		line += *text == '\n';
	return line;
}

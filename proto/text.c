#include "proto/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define ESCAPE '\033'
#define BELL '\a'
#define REPLACEMENT "\xef\xbf\xbd"
/* Line noise can look like the start of a sequence; this bounds what it swallows. */
#define ESCAPE_MAX 256

struct character {
	size_t length;
	enum { WHOLE, CUT_OFF, INVALID } form;
};

/* The well-formed sequences are those of the Unicode standard's table 3-7. */
static inline struct character next_character(const char *bytes, size_t available)
{
	unsigned char lead = bytes[0];
	if (lead < 0x80)
		return (struct character){ 1, WHOLE };
	if (lead < 0xc2 || lead > 0xf4)
		return (struct character){ 1, INVALID };

	size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
	unsigned char low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
	unsigned char high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
	for (size_t at = 1; at < length; at++, low = 0x80, high = 0xbf) {
		if (at == available)
			return (struct character){ at, CUT_OFF };
		unsigned char byte = bytes[at];
		if (byte < low || byte > high)
			return (struct character){ at, INVALID };
	}
	return (struct character){ length, WHOLE };
}

json_t *text_json(const char *bytes, size_t length)
{
	json_t *valid = json_stringn(length ? bytes : "", length);
	if (valid)
		return valid;

	OWNED(buffer) struct buffer repaired = { 0 };
	for (size_t at = 0; at < length;) {
		struct character next = next_character(bytes + at, length - at);
		if (next.form == WHOLE)
			buffer_add(&repaired, bytes + at, next.length);
		else
			buffer_add_text(&repaired, REPLACEMENT);
		at += next.length;
	}
	return json_stringn(repaired.data, repaired.length);
}

size_t text_whole_length(const char *bytes, size_t length)
{
	for (size_t back = 1; back <= MIN(length, 3); back++) {
		if (next_character(bytes + length - back, back).form == CUT_OFF)
			return length - back;
	}
	return length;
}

size_t text_count_garbage(const char *bytes, size_t length)
{
	size_t count = 0;
	for (size_t at = 0; at < length;) {
		struct character next = next_character(bytes + at, length - at);
		count += next.form != WHOLE || !bytes[at] ? next.length : 0;
		at += next.length;
	}
	return count;
}

static size_t character_cost(const char *bytes, struct character character)
{
	unsigned char byte = bytes[0];
	if (character.form != WHOLE)
		return strlen(REPLACEMENT);
	if (byte == '"' || byte == '\\')
		return 2;
	if (byte < ' ')
		return byte && strchr("\b\f\n\r\t", byte) ? 2 : strlen("\\u0000");
	return character.length;
}

/* Returns the length of the start that fits `*budget`, and takes its cost off. */
static size_t spend(const char *bytes, size_t length, size_t *budget)
{
	size_t at = 0;
	while (at < length) {
		struct character next = next_character(bytes + at, length - at);
		size_t cost = character_cost(bytes + at, next);
		if (cost > *budget)
			break;
		*budget -= cost;
		at += next.length;
	}
	return at;
}

size_t text_cost(const char *bytes, size_t length)
{
	size_t left = SIZE_MAX;
	spend(bytes, length, &left);
	return SIZE_MAX - left;
}

size_t text_head_within(const char *bytes, size_t length, size_t budget)
{
	return spend(bytes, length, &budget);
}

size_t text_tail_within(const char *bytes, size_t length, size_t budget)
{
	size_t at = 0;
	for (size_t cost = text_cost(bytes, length); cost > budget;) {
		struct character next = next_character(bytes + at, length - at);
		cost -= character_cost(bytes + at, next);
		at += next.length;
	}
	return length - at;
}

json_t *text_json_within(const char *text, size_t budget)
{
	return text_json(text, text_head_within(text, strlen(text), budget));
}

static bool within(char byte, char low, char high)
{
	return byte >= low && byte <= high;
}

/* Window titles and links: text up to a bell or `ESC \`. Without either, only the opening goes. */
static size_t command_string_length(const char *bytes, size_t available)
{
	for (size_t at = 2; at < MIN(available, ESCAPE_MAX) && bytes[at] != '\n'; at++) {
		if (bytes[at] == BELL || (bytes[at] == '\\' && bytes[at - 1] == ESCAPE))
			return at + 1;
	}
	return 2;
}

/* The length of the ECMA-48 sequence that starts at `bytes`, or 0 if it is cut off. */
static size_t escape_length(const char *bytes, size_t available)
{
	if (available < 2)
		return 0;
	if (bytes[1] == ']')
		return command_string_length(bytes, available);

	bool control = bytes[1] == '[';
	size_t at = control ? 2 : 1;
	while (at < MIN(available, ESCAPE_MAX) && within(bytes[at], ' ', control ? '?' : '/'))
		at++;
	if (at == available)
		return 0;
	return within(bytes[at], '0', '~') ? at + 1 : at;
}

static size_t control_length(const char *bytes, size_t available)
{
	unsigned char byte = bytes[0];
	if (byte == ESCAPE)
		return escape_length(bytes, available) ?: available;
	if (byte == 0xc2 && available > 1 && ((unsigned char)bytes[1] & 0xe0) == 0x80)
		return 2; /* U+0080 to U+009F, which some terminals obey. */
	return (byte < ' ' && byte != '\t' && byte != '\n') || byte == 0x7f;
}

void text_add_plain(struct buffer *out, const char *bytes, size_t length)
{
	char *plain = buffer_reserve(out, length);
	size_t kept = 0;
	for (size_t at = 0; at < length;) {
		size_t skipped = control_length(bytes + at, length - at);
		if (skipped)
			at += skipped;
		else
			plain[kept++] = bytes[at++];
	}
	buffer_commit(out, kept);
}

size_t text_before_open_escape(const char *bytes, size_t length)
{
	const char *last = length ? memrchr(bytes, ESCAPE, length) : NULL;
	return last && !escape_length(last, bytes + length - last) ? (size_t)(last - bytes)
								   : length;
}

char *text_percent_encode(const char *text)
{
	OWNED(buffer) struct buffer out = { 0 };
	for (; *text; text++) {
		if (isalnum((unsigned char)*text) || strchr("-._~", *text))
			buffer_add(&out, text, 1);
		else
			buffer_printf(&out, "%%%02X", (unsigned char)*text);
	}
	return xstrdup(buffer_text(&out));
}

/* The byte that the two hex digits at `pair` stand for, or -1. */
static int hex_pair(const char *pair)
{
	if (!isxdigit((unsigned char)pair[0]) || !isxdigit((unsigned char)pair[1]))
		return -1;
	return (int)strtol((char[]){ pair[0], pair[1], '\0' }, NULL, 16);
}

char *text_percent_decode(const char *text, size_t length)
{
	OWNED(text) char *out = xcalloc(length + 1, 1);
	for (size_t at = 0, kept = 0; at < length; kept++) {
		if (text[at] != '%') {
			out[kept] = text[at++];
			continue;
		}
		int byte = length - at < 3 ? -1 : hex_pair(text + at + 1);
		if (byte <= 0)
			return NULL;
		out[kept] = (char)byte;
		at += 3;
	}
	return TAKE(out);
}

size_t text_distance(const char *a, const char *b)
{
	enum { WORD_MAX = 64 };
	size_t a_length = strnlen(a, WORD_MAX);
	size_t b_length = strnlen(b, WORD_MAX);
	size_t row[WORD_MAX + 1];
	for (size_t j = 0; j <= b_length; j++)
		row[j] = j;
	for (size_t i = 0; i < a_length; i++) {
		size_t diagonal = row[0]++;
		for (size_t j = 0; j < b_length; j++) {
			bool differ = tolower((unsigned char)a[i]) != tolower((unsigned char)b[j]);
			size_t replaced = diagonal + differ;
			diagonal = row[j + 1];
			row[j + 1] = MIN(replaced, MIN(row[j], row[j + 1]) + 1);
		}
	}
	return row[b_length];
}

char *text_hex(const void *bytes, size_t length)
{
	static const char digits[] = "0123456789abcdef";
	const unsigned char *from = bytes;
	char *hex = xcalloc(2 * length + 1, 1);
	for (size_t i = 0; i < length; i++) {
		hex[2 * i] = digits[from[i] >> 4];
		hex[2 * i + 1] = digits[from[i] & 0xf];
	}
	return hex;
}

bool text_add_from_hex(struct buffer *out, const char *hex)
{
	for (; *(hex += strspn(hex, " \t\r\n,:")); hex += 2) {
		hex += strncasecmp(hex, "0x", 2) == 0 ? 2 : 0;
		int byte = hex_pair(hex);
		if (byte < 0)
			return false;
		buffer_add(out, &(char){ (char)byte }, 1);
	}
	return true;
}

/* FNV-1a. It names folders on disk, so it must never change. */
uint64_t text_hash(const char *text, size_t length)
{
	uint64_t hash = 0xcbf29ce484222325;
	for (size_t at = 0; at < length; at++)
		hash = (hash ^ (unsigned char)text[at]) * 0x100000001b3;
	return hash;
}

char *text_trimmed(const char *text)
{
	static const char space[] = " \t\r\n\f\v";
	text += strspn(text, space);
	size_t length = strlen(text);
	while (length && strchr(space, text[length - 1]))
		length--;
	return xasprintf("%.*s", (int)length, text);
}

bool text_is_printable(const char *text)
{
	while (within(*text, ' ', '~'))
		text++;
	return !*text;
}

const char *text_line_end(const char *written)
{
	static const char *const names[][2] = {
		{ "lf", "\n" },  { "cr", "\r" },  { "crlf", "\r\n" },   { "none", "" },
		{ "\\n", "\n" }, { "\\r", "\r" }, { "\\r\\n", "\r\n" },
	};
	for (size_t i = 0; i < COUNT(names); i++) {
		if (strcasecmp(written, names[i][0]) == 0)
			return names[i][1];
	}
	return written;
}

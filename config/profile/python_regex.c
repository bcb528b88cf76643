/* Every token is written out anew, so that nothing reaches PCRE2 that only it gives a meaning. */
#include "config/profile/python_regex.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "proto/text.h"

#define DEPTH_MAX 100
#define REPEAT_MAX 65535 /* PCRE2's. */
#define DIGITS "0123456789"
#define HINT "Write it for Python's re module; a backslash makes a character such as ( or [ plain."

struct mode {
	bool is_ascii, is_verbose;
};

struct translation {
	const char *at;
	struct buffer out;
	json_t *group_numbers;
	unsigned group_count, depth;
	struct mode modes[DEPTH_MAX + 1];
	bool has_begun, can_repeat;
	const char *fault;
};

/* As the inside of a set. PCRE2's own classes differ from Python's, and between its versions. */
static const struct shorthand {
	char letter;
	const char *unicode, *ascii;
} shorthands[] = {
	{ 'w', "\\p{L}\\p{N}_", "0-9A-Za-z_" },
	{ 'W',
	  "\\p{C}\\p{M}\\p{S}\\p{Z}\\p{Pd}\\p{Ps}\\p{Pe}\\p{Pi}\\p{Pf}\\p{Po}\\x{203f}\\x{2040}"
	  "\\x{2054}\\x{fe33}\\x{fe34}\\x{fe4d}-\\x{fe4f}\\x{ff3f}",
	  "\\W" },
	{ 'd', "\\p{Nd}", "0-9" },
	{ 'D', "\\P{Nd}", "\\D" },
	{ 's', "\\t-\\r\\x1c-\\x1f\\x85\\p{Z}", "\\t-\\r\\x20" },
	{ 'S',
	  "\\x00-\\x08\\x0e-\\x1b\\x21-\\x84\\x86-\\x9f\\p{L}\\p{M}\\p{N}\\p{P}\\p{S}\\p{Cf}\\p{Cn}"
	  "\\p{Co}",
	  "\\S" },
};

static bool refuse(struct translation *job, const char *fault)
{
	job->fault = fault;
	return false;
}

static bool skip(struct translation *job, const char *text)
{
	bool is_next = starts_with(job->at, text);
	job->at += is_next ? strlen(text) : 0;
	return is_next;
}

static const char *members_of(const struct translation *job, const struct shorthand *shorthand)
{
	return job->modes[job->depth].is_ascii ? shorthand->ascii : shorthand->unicode;
}

/* NULL unless one such as \d is next. */
static const char *read_shorthand(struct translation *job)
{
	for (size_t i = 0; i < COUNT(shorthands); i++) {
		if (skip(job, (char[]){ '\\', shorthands[i].letter, '\0' }))
			return members_of(job, &shorthands[i]);
	}
	return NULL;
}

static uint32_t read_utf8(struct translation *job)
{
	unsigned char lead = *job->at++;
	int following = (lead >= 0xc0) + (lead >= 0xe0) + (lead >= 0xf0);
	uint32_t code = following ? lead & (0x3fU >> following) : lead;
	for (; following && *job->at; following--)
		code = code << 6 | (*job->at++ & 0x3f);
	return code;
}

/* Returns how many digits it took, up to `most`. */
static size_t read_number(struct translation *job, int base, size_t most, uint32_t *out)
{
	size_t length = strspn(job->at, base == 8    ? "01234567"
					: base == 10 ? DIGITS
						     : DIGITS "abcdefABCDEF");
	OWNED(text) char *digits = xasprintf("%.*s", (int)(length < most ? length : most), job->at);
	*out = (uint32_t)strtoul(digits, NULL, base);
	job->at += strlen(digits);
	return strlen(digits);
}

/* One character, plain or escaped. */
static bool read_character(struct translation *job, uint32_t *code)
{
	static const char letters[] = "abfnrtv", controls[] = "\a\b\f\n\r\t\v";
	bool is_escaped = skip(job, "\\");
	unsigned char next = *job->at;
	if (!next)
		return refuse(job, "it ends too early");
	if (!is_escaped || !isalnum(next)) {
		*code = read_utf8(job);
		return true;
	}
	if (read_number(job, 8, 3, code))
		return *code <= 0377 || refuse(job, "an octal escape is above \\377");
	job->at++;
	if (strchr(letters, next)) {
		*code = (unsigned char)controls[strchr(letters, next) - letters];
		return true;
	}
	if (next == 'N')
		return refuse(job, "\\N{NAME} is not supported; write \\uXXXX or the character");
	size_t digits = next == 'x' ? 2 : next == 'u' ? 4 : next == 'U' ? 8 : 0;
	if (!digits)
		return refuse(job, "Python has no such escape");
	return read_number(job, 16, digits, code) == digits ||
	       refuse(job, "an escape lacks digits");
}

static bool add_character(struct translation *job)
{
	uint32_t code;
	if (!read_character(job, &code))
		return false;
	buffer_printf(&job->out, "\\x{%x}", code);
	return true;
}

static bool add_set_member(struct translation *job)
{
	const char *members = read_shorthand(job);
	if (members)
		buffer_add_text(&job->out, members);
	else if (!add_character(job))
		return false;
	if (job->at[0] != '-' || job->at[1] == ']')
		return true;
	buffer_add(&job->out, job->at++, 1);
	return members || read_shorthand(job) ? refuse(job, "a range ends in a class")
					      : add_character(job);
}

static bool add_set(struct translation *job)
{
	buffer_add_text(&job->out, skip(job, "^") ? "[^" : "[");
	do {
		if (!*job->at)
			return refuse(job, "a [ is not closed");
		if (!add_set_member(job))
			return false;
	} while (!skip(job, "]"));
	buffer_add_text(&job->out, "]");
	return true;
}

/* A group's name, up to `end`, which is skipped. */
static char *read_name(struct translation *job, const char *end)
{
	const char *start = job->at;
	while (isalnum((unsigned char)*job->at) || *job->at == '_' || (*job->at & 0x80))
		job->at++;
	int length = (int)(job->at - start);
	return length && skip(job, end) ? xasprintf("%.*s", length, start) : NULL;
}

/* Groups go by number, since PCRE2 limits the length of names. */
static bool add_group_number(struct translation *job, const char *before, const char *after)
{
	OWNED(text) char *name = read_name(job, ")");
	long number = name ? get_int(job->group_numbers, name) ?: strtol(name, NULL, 10) : 0;
	buffer_printf(&job->out, "%s%ld%s", before, number, after);
	return number || refuse(job, "it refers to an unknown group");
}

static bool name_group(struct translation *job)
{
	OWNED(text) char *name = read_name(job, ">");
	if (!name || isdigit((unsigned char)name[0]))
		return refuse(job, "a group's name is not an identifier");
	if (json_object_get(job->group_numbers, name))
		return refuse(job, "two groups have the same name");
	set_int(job->group_numbers, name, job->group_count);
	return true;
}

/* After the "(?" of (?i) or (?i-s:...). The group has been entered. */
static bool add_flags(struct translation *job)
{
	struct mode *mode = &job->modes[job->depth];
	bool is_on = true;
	const char *start = job->at;
	buffer_add_text(&job->out, "(?");
	for (; *job->at && strchr(is_on ? "aimsux-" : "imsx", *job->at); job->at++) {
		is_on = is_on && *job->at != '-';
		if (*job->at == 'x')
			mode->is_verbose = is_on;
		else if (*job->at == 'a' || *job->at == 'u')
			mode->is_ascii = *job->at == 'a';
		else
			buffer_add(&job->out, job->at, 1);
	}
	buffer_add(&job->out, job->at, 1);
	if (skip(job, ":"))
		return job->has_begun = true;
	if (job->at == start || !is_on || !skip(job, ")"))
		return refuse(job, "Python has no such group; a named one is (?P<name>...)");
	job->modes[--job->depth] = *mode;
	return !job->has_begun || refuse(job, "flags for the whole pattern must come first");
}

static bool open_group(struct translation *job)
{
	static const char *const alike[] = { "?:", "?=", "?!", "?<=", "?<!", "?>" };
	if (job->depth == DEPTH_MAX)
		return refuse(job, "its groups are nested too deeply");
	job->modes[job->depth + 1] = job->modes[job->depth];
	job->depth++;
	job->can_repeat = false;
	for (size_t i = 0; i < COUNT(alike); i++) {
		if (skip(job, alike[i])) {
			buffer_printf(&job->out, "(%s", alike[i]);
			return job->has_begun = true;
		}
	}
	if (skip(job, "?("))
		return add_group_number(job, "(?(", ")");
	bool is_named = skip(job, "?P<");
	if (!is_named && skip(job, "?"))
		return add_flags(job);
	buffer_add_text(&job->out, "(");
	job->group_count++;
	job->has_begun = true;
	return !is_named || name_group(job);
}

/* The length of the repeat that starts at `at`. Braces that make none are plain text. */
static size_t repeat_length(const char *at)
{
	if (*at != '{')
		return strchr("*+?", *at) != NULL;
	const char *end = at + 1 + strspn(at + 1, DIGITS);
	if (*end == ',')
		end += 1 + strspn(end + 1, DIGITS);
	return *end == '}' && end > at + 1 ? end + 1 - at : 0;
}

static bool add_repeat(struct translation *job)
{
	size_t length = repeat_length(job->at);
	const char *comma = memchr(job->at, ',', length);
	if (!job->can_repeat)
		return refuse(job, "there is nothing to repeat");
	if (!comma)
		buffer_add(&job->out, job->at, length);
	else if (strtol(comma + 1, NULL, 10) > REPEAT_MAX)
		buffer_printf(&job->out, "{%ld,}", strtol(job->at + 1, NULL, 10));
	else
		buffer_printf(&job->out, "{%ld%.*s", strtol(job->at + 1, NULL, 10),
			      (int)(job->at + length - comma), comma);
	job->at += length;
	if (*job->at == '?' || *job->at == '+')
		buffer_add(&job->out, job->at++, 1);
	job->can_repeat = false;
	return true;
}

/* Returns whether one was next. */
static bool add_anchor_or_bar(struct translation *job)
{
	static const char *const rows[][2] = {
		{ "^", "^" },     { "$", "$" },     { "|", "|" },
		{ "\\A", "\\A" }, { "\\Z", "\\z" }, { "\\z", "\\z" },
	};
	for (size_t i = 0; i < COUNT(rows); i++) {
		if (skip(job, rows[i][0])) {
			buffer_add_text(&job->out, rows[i][1]);
			return true;
		}
	}
	bool is_boundary = skip(job, "\\b");
	if (!is_boundary && !skip(job, "\\B"))
		return false;
	const char *word = members_of(job, &shorthands[0]);
	buffer_printf(&job->out, "(?(?<=[%s])(?%c[%s])|(?%c[%s]))", word, is_boundary ? '!' : '=',
		      word, is_boundary ? '=' : '!', word);
	return true;
}

/* Three octal digits, or a leading 0, make a character instead. */
static bool is_backreference(const char *at)
{
	return at[0] == '\\' && at[1] >= '1' && at[1] <= '9' && strspn(at + 1, "01234567") < 3;
}

static bool add_atom(struct translation *job)
{
	const char *members = read_shorthand(job);
	if (members) {
		buffer_printf(&job->out, "[%s]", members);
	} else if (is_backreference(job->at)) {
		uint32_t number;
		job->at++;
		read_number(job, 10, 2, &number);
		buffer_printf(&job->out, "\\g{%u}", number);
		return number <= job->group_count || refuse(job, "it refers to an unknown group");
	} else if (skip(job, "(?P=")) {
		return add_group_number(job, "\\g{", "}");
	} else if (skip(job, ")")) {
		buffer_add_text(&job->out, ")");
		return job->depth-- || refuse(job, "a ) closes nothing");
	} else if (skip(job, ".")) {
		buffer_add_text(&job->out, ".");
	} else {
		return skip(job, "[") ? add_set(job) : add_character(job);
	}
	return true;
}

static size_t comment_length(const struct translation *job)
{
	if (starts_with(job->at, "(?#") && strchr(job->at, ')'))
		return strcspn(job->at, ")") + 1;
	if (!job->modes[job->depth].is_verbose)
		return 0;
	return *job->at == '#' ? strcspn(job->at, "\n") : strspn(job->at, " \t\n\r\v\f");
}

static bool add_token(struct translation *job)
{
	size_t comment = comment_length(job);
	job->at += comment;
	if (comment)
		return true;
	if (!starts_with(job->at, "(?P=") && skip(job, "("))
		return open_group(job);
	job->has_begun = true;
	if (repeat_length(job->at))
		return add_repeat(job);
	job->can_repeat = !add_anchor_or_bar(job);
	return !job->can_repeat || add_atom(job);
}

static bool translate(struct translation *job)
{
	if (strlen(job->at) > PYTHON_REGEX_LENGTH_MAX)
		return refuse(job, "it is longer than 4096 bytes");
	while (*job->at) {
		if (!add_token(job))
			return false;
	}
	return !job->depth || refuse(job, "a ( is not closed");
}

struct regex *python_regex_compile(const char *pattern, bool whole, const char *name,
				   struct error *err)
{
	OWNED(json) json_t *group_numbers = json_object();
	struct translation job = { .at = pattern, .group_numbers = group_numbers };
	bool is_sound = translate(&job);
	OWNED(buffer) struct buffer body = job.out;
	if (!is_sound) {
		fail(err, ERR_ARGUMENT, HINT,
		     "%s is not a valid regular expression: %s, at byte %td", name, job.fault,
		     job.at - pattern);
		return NULL;
	}
	OWNED(text) char *text =
		xasprintf(whole ? "(*LF)\\A(?:%s)\\z" : "(*LF)%s", buffer_text(&body));
	return regex_compile_plain(text, group_numbers, name, err);
}

static json_t *group_json(const struct regex *regex, unsigned number)
{
	OWNED(text) char *text = regex_group(regex, number);
	return text ? text_json(text, strlen(text)) : json_null();
}

json_t *python_regex_groups(const struct regex *regex)
{
	json_t *numbers = regex_group_numbers(regex);
	if (!regex_group_count(regex))
		return NULL;
	json_t *groups = json_object_size(numbers) ? json_object() : json_array();
	const char *name;
	json_t *value;
	json_object_foreach(numbers, name, value)
		json_object_set_new(groups, name, group_json(regex, json_integer_value(value)));
	for (unsigned i = 1; json_is_array(groups) && i <= regex_group_count(regex); i++)
		json_array_append_new(groups, group_json(regex, i));
	return groups;
}

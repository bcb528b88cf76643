#include "config/profile/argument.h"

#include <string.h>

#include "config/profile/python_regex.h"
#include "config/profile/value.h"

#define FORMAT_SPEC_SHAPE "\\s*(?:[^\\s:]+:(?:[A-Z_]\\d[-\\d.*]*|[a-z]\\S*)(?:\\s+|$))+"

/* Below, `err` completes a sentence that starts with the name of the type or the argument. */
#define REFUSE(err, ...) fail(err, ERR_ARGUMENT, "", __VA_ARGS__)

static bool fits_pattern(const char *pattern, const char *text, struct error *err)
{
	OWNED(regex) struct regex *regex = python_regex_compile(pattern, true, "its type", err);
	enum regex_result result = regex ? regex_find(regex, text, strlen(text), 0) : REGEX_RUNAWAY;
	return result == REGEX_MATCH ||
	       REFUSE(err, "%s %.200s",
		      result == REGEX_RUNAWAY ? "takes too long to match" : "must match", pattern);
}

/* A long double holds every 64-bit integer, where the machine has one. */
static long double exact(const json_t *number)
{
	return json_is_integer(number) ? (long double)json_integer_value(number)
				       : json_real_value(number);
}

/* Either limit may be NULL. What is no JSON number, such as nan, is within none. */
static bool is_within(const json_t *number, const json_t *min, const json_t *max, const char *noun,
		      struct error *err)
{
	if (json_is_number(number) && (!min || exact(number) >= exact(min)) &&
	    (!max || exact(number) <= exact(max)))
		return true;
	OWNED(text) char *least = value_text(min);
	OWNED(text) char *most = value_text(max);
	if (min && max)
		return REFUSE(err, "must be %s from %s to %s", noun, least, most);
	return REFUSE(err, "must be %s of at %s %s", noun, min ? "least" : "most",
		      min ? least : most);
}

static json_t *find_among(const json_t *values, const char *text, struct error *err)
{
	OWNED(buffer) struct buffer listed = { 0 };
	size_t index;
	json_t *value;
	json_array_foreach(values, index, value) {
		OWNED(text) char *spelling = value_text(value);
		if (same_text(spelling, text))
			return value;
		buffer_printf(&listed, "%s%s", index ? ", " : "", spelling);
	}
	REFUSE(err, "must be one of %.400s", buffer_text(&listed));
	return NULL;
}

static bool enum_is_sound(const json_t *type, struct error *err)
{
	return json_array_size(json_object_get(type, "values")) ||
	       REFUSE(err, "needs \"values\", a non-empty array");
}

static json_t *enum_accept(const json_t *type, const char *text, struct error *err)
{
	json_t *value = find_among(json_object_get(type, "values"), text, err);
	if (!value)
		return NULL;
	return json_is_number(value) ? json_copy(value) : value_coerce(text, "str");
}

static bool range_is_sound(const json_t *type, struct error *err)
{
	const json_t *min = json_object_get(type, "min");
	const json_t *max = json_object_get(type, "max");
	return (json_is_number(min) && json_is_number(max) && exact(min) <= exact(max)) ||
	       REFUSE(err, "needs the numbers \"min\" and \"max\", the lesser first");
}

static json_t *range_accept(const json_t *type, const char *text, struct error *err)
{
	bool is_whole = same_text(get_text(type, "kind"), "int_range");
	OWNED(json) json_t *number =
		is_whole ? value_parse_int(text, 0) : value_coerce(text, "float");
	return is_within(number, json_object_get(type, "min"), json_object_get(type, "max"),
			 is_whole ? "an integer" : "a number", err)
		       ? TAKE(number)
		       : NULL;
}

static bool length_is_sound(const json_t *type, struct error *err)
{
	const json_t *min = json_object_get(type, "min_len");
	const json_t *max = json_object_get(type, "max_len");
	return (json_is_integer(min ?: max) && json_is_integer(max ?: min)) ||
	       REFUSE(err, "needs an integer \"min_len\" or \"max_len\"");
}

static json_t *length_accept(const json_t *type, const char *text, struct error *err)
{
	json_int_t count = 0;
	for (const char *at = text; *at; at++)
		count += (*at & 0xc0) != 0x80;
	OWNED(json) json_t *length = json_integer(count);
	return is_within(length, json_object_get(type, "min_len"), json_object_get(type, "max_len"),
			 "text with a length", err)
		       ? value_coerce(text, "str")
		       : NULL;
}

static bool pattern_is_sound(const json_t *type, struct error *err)
{
	if (!get_text(type, "regex"))
		return REFUSE(err, "needs a \"regex\"");
	OWNED(regex) struct regex *regex =
		python_regex_compile(get_text(type, "regex"), true, "has a regex that", err);
	return regex;
}

static json_t *pattern_accept(const json_t *type, const char *text, struct error *err)
{
	return fits_pattern(get_text(type, "regex"), text, err) ? value_coerce(text, "str") : NULL;
}

static bool format_is_sound(const json_t *type, struct error *err)
{
	return fits_pattern(FORMAT_SPEC_SHAPE, get_text(type, "spec") ?: "", err) ||
	       REFUSE(err, "needs a \"spec\" such as \"Id:H1 Level:U2-3\"");
}

/* termapy checks no value against such a spec. */
static json_t *format_accept(const json_t *type, const char *text, struct error *err)
{
	return value_coerce(text, "str");
}

static const struct kind {
	const char *name;
	bool (*is_sound)(const json_t *type, struct error *err);
	json_t *(*accept)(const json_t *type, const char *text, struct error *err);
} kinds[] = {
	{ "enum", enum_is_sound, enum_accept },
	{ "int_range", range_is_sound, range_accept },
	{ "float_range", range_is_sound, range_accept },
	{ "str_length", length_is_sound, length_accept },
	{ "pattern", pattern_is_sound, pattern_accept },
	{ "format_spec", format_is_sound, format_accept },
};

static const struct kind *sound_kind(const json_t *type, struct error *err)
{
	OWNED(buffer) struct buffer listed = { 0 };
	for (size_t i = 0; i < COUNT(kinds); i++) {
		if (same_text(kinds[i].name, get_text(type, "kind")))
			return kinds[i].is_sound(type, err) ? &kinds[i] : NULL;
		buffer_printf(&listed, "%s%s", i ? ", " : "", kinds[i].name);
	}
	REFUSE(err, "needs a \"kind\" out of %s", listed.data);
	return NULL;
}

bool argument_check_definition(const json_t *definition, struct error *err)
{
	return sound_kind(definition, err);
}

static json_t *accept_built_in(const char *type, const char *text, struct error *err)
{
	static const char *const nouns[][2] = {
		{ "int", "a decimal integer" },
		{ "hex", "a hexadecimal integer" },
		{ "float", "a number" },
		{ "bool", "on, true, yes, 1, y or t, or off, false, no, 0, n or f" },
	};
	json_t *value = value_coerce(text, type);
	if (value)
		return json_is_boolean(value) ? value_coerce(text, "str") : value;
	for (size_t i = 0; i < COUNT(nouns); i++) {
		if (same_text(nouns[i][0], type)) {
			REFUSE(err, "must be %s", nouns[i][1]);
			return NULL;
		}
	}
	REFUSE(err, "has the type \"%.80s\", which the profile does not define", type);
	return NULL;
}

static json_t *accept_type(const char *type, const json_t *types, const char *text,
			   struct error *err)
{
	const json_t *definition = json_object_get(types, type);
	if (!definition)
		return accept_built_in(type, text, err);
	const struct kind *kind = sound_kind(definition, err);
	if (!kind)
		REFUSE(err, "has the broken type \"%.80s\", which %s", type, err->message);
	return kind ? kind->accept(definition, text, err) : NULL;
}

static bool keeps_own_limits(const json_t *argument, const json_t *value, const char *text,
			     struct error *err)
{
	const json_t *min = json_object_get(argument, "min");
	const json_t *max = json_object_get(argument, "max");
	const json_t *choices = json_object_get(argument, "enum");
	/* A hex too long for a number might pass for a small float: 000000001e0000000000000000. */
	bool is_hex = same_text(get_text(argument, "type"), "hex");
	OWNED(json) json_t *read =
		json_is_number(value) || is_hex ? NULL : value_coerce(text, "float");
	return (!(min || max) || is_within(read ?: value, min, max, "a number", err)) &&
	       (!json_array_size(choices) || find_among(choices, text, err));
}

json_t *argument_check(const json_t *argument, const json_t *types, const char *text,
		       struct error *err)
{
	OWNED(json) json_t *value = accept_type(get_text(argument, "type") ?: "", types, text, err);
	if (value && keeps_own_limits(argument, value, text, err))
		return TAKE(value);
	fail(err, ERR_ARGUMENT, "discover_commands lists each command's arguments.",
	     "%.80s %s (got \"%.80s\")", get_text(argument, "name") ?: "the argument", err->message,
	     text);
	return NULL;
}

char *argument_text(const json_t *argument, const json_t *value)
{
	if (!same_text(get_text(argument, "type"), "hex") || !json_is_integer(value))
		return json_is_null(value) ? NULL : value_text(value);
	long long number = json_integer_value(value);
	unsigned long long size =
		number < 0 ? -(unsigned long long)number : (unsigned long long)number;
	return xasprintf("%s%llX", number < 0 ? "-" : "", size);
}

/* 2 for 2.0, and 2.0 for 2; NULL if there is no such twin. */
static json_t *twin_of(const json_t *value)
{
	double real = json_number_value(value);
	if (!json_is_number(value) || real <= -0x1p53 || real >= 0x1p53)
		return NULL;
	if (json_is_integer(value))
		return json_real(real);
	return real == (double)(json_int_t)real ? json_integer((json_int_t)real) : NULL;
}

json_t *argument_check_written(const json_t *argument, const json_t *types, const char *text,
			       const char *spec, struct error *err)
{
	OWNED(json) json_t *meant = value_unformat(text, spec);
	OWNED(json) json_t *twin = twin_of(meant);
	OWNED(text) char *spelling = argument_text(argument, meant);
	OWNED(text) char *other = twin ? argument_text(argument, twin) : NULL;
	json_t *value = argument_check(argument, types, spelling, err);
	if (value || !other)
		return value;
	return argument_check(argument, types, other, &(struct error){ 0 });
}

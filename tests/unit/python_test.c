/* Patterns, numbers and format specs must mean to us what they mean to the real Python. */
#include "tests/unit/unit.h"

#include <stdio.h>
#include <string.h>

#include "config/profile/python_regex.h"
#include "config/profile/value.h"

static json_t *oracle;

#define ITEM(row, index) json_array_get(row, index)
#define TEXT(row, index) json_string_value(ITEM(row, index))

/* Each row ends in Python's answer, where null stands for none. */
static void assert_agreement(const char *name, json_t *(*answer)(const json_t *row))
{
	size_t differences = 0;
	size_t index;
	json_t *row;
	json_array_foreach(json_object_get(oracle, name), index, row) {
		OWNED(json) json_t *ours = answer(row) ?: json_null();
		if (json_equal(ours, ITEM(row, json_array_size(row) - 1)) || ++differences > 10)
			continue;
		OWNED(text) char *theirs = value_text(row);
		OWNED(text) char *shown = value_text(ours);
		print_error("%s, but we say %s\n", theirs, shown);
	}
	assert_true(index > 0);
	assert_int_equal(differences, 0);
}

static json_t *search(const json_t *row)
{
	OWNED(regex) struct regex *regex = python_regex_compile(
		TEXT(row, 0), json_is_true(ITEM(row, 2)), "it", &(struct error){ 0 });
	if (!regex)
		return json_string("invalid");
	if (regex_find(regex, TEXT(row, 1), strlen(TEXT(row, 1)), 0) != REGEX_MATCH)
		return NULL;
	OWNED(text) char *match = regex_group(regex, 0);
	return json_pack("[so?]", match, python_regex_groups(regex));
}

static json_t *coerce(const json_t *row)
{
	return value_coerce(TEXT(row, 0), TEXT(row, 1));
}

static json_t *parse_in_any_base(const json_t *row)
{
	return value_parse_int(TEXT(row, 0), 0);
}

static json_t *format(const json_t *row)
{
	OWNED(buffer) struct buffer out = { 0 };
	bool fits = value_format(&out, ITEM(row, 0), TEXT(row, 1), &(struct error){ 0 });
	return fits ? json_string(buffer_text(&out)) : NULL;
}

static json_t *spell(const json_t *row)
{
	OWNED(text) char *text = value_text(ITEM(row, 0));
	return json_string(text);
}

static void patterns_keep_their_meaning(void **state)
{
	assert_agreement("regex", search);
}

static void numbers_are_read_alike(void **state)
{
	assert_agreement("coerce", coerce);
	assert_agreement("any_base", parse_in_any_base);
}

static void values_are_written_alike(void **state)
{
	assert_agreement("text", spell);
	assert_agreement("format", format);
}

static void a_runaway_pattern_is_stopped(void **state)
{
	OWNED(regex) struct regex *regex =
		python_regex_compile("(a+)+$", false, "it", &(struct error){ 0 });
	assert_int_equal(regex_find(regex, BYTES("aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!"), 0),
			 REGEX_RUNAWAY);
}

static int ask_python(void **state)
{
	/* NOLINTNEXTLINE(cert-env33-c) */
	FILE *python = popen("/usr/bin/python3 tests/unit/python_oracle.py", "r");
	oracle = json_loadf(python, JSON_ALLOW_NUL, NULL);
	return pclose(python) || !oracle;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(patterns_keep_their_meaning),
		cmocka_unit_test(numbers_are_read_alike),
		cmocka_unit_test(values_are_written_alike),
		cmocka_unit_test(a_runaway_pattern_is_stopped),
	};
	return cmocka_run_group_tests(tests, ask_python, NULL);
}

/* The input is a Python pattern, and then lines to search. */
#include "config/profile/python_regex.h"
#include "tests/fuzz/fuzz.h"

static enum regex_result search(struct regex *regex, const char *text)
{
	enum regex_result result = regex_find(regex, text, strlen(text), 0);
	if (result != REGEX_MATCH)
		return result;
	assert(regex_match_end(regex) <= strlen(text));
	OWNED(json) json_t *groups = python_regex_groups(regex);
	if (groups)
		check_json(groups);
	return result;
}

FUZZ_TARGET(python_regex)
{
	OWNED(json) json_t *lines = input_lines(bytes, length);
	const char *pattern = input_line(lines, 0);
	struct error err = { 0 };
	OWNED(regex) struct regex *anywhere = python_regex_compile(pattern, false, "it", &err);
	OWNED(regex) struct regex *whole = python_regex_compile(pattern, true, "it", &err);
	if (!anywhere || !whole) {
		check_error(&err);
		return;
	}
	for (size_t i = 1; i < json_array_size(lines); i++) {
		const char *text = input_line(lines, i);
		enum regex_result found = search(anywhere, text);
		if (search(whole, text) == REGEX_MATCH)
			assert(regex_match_end(whole) == strlen(text));
		if (found == REGEX_RUNAWAY)
			return;
	}
}

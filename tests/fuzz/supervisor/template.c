/* The input is a send_template, and then values to fill it with. */
#include "config/profile/template.h"
#include "config/profile/value.h"
#include "tests/fuzz/fuzz.h"

static void render(const json_t *pieces, json_t *value)
{
	OWNED(json) json_t *values = json_object();
	size_t index;
	json_t *piece;
	json_array_foreach(pieces, index, piece) {
		const char *spec = get_text(piece, "spec");
		OWNED(buffer) struct buffer written = { 0 };
		if (!spec || !value_format(&written, value, spec, &(struct error){ 0 }))
			continue;
		assert(written.length >= value_width(spec));
		OWNED(json) json_t *read_back = value_unformat(buffer_text(&written), spec);
		json_object_set(values, get_text(piece, "name"), value);
	}
	OWNED(buffer) struct buffer line = { 0 };
	struct error err = { 0 };
	if (!template_render(&line, pieces, values, &err)) {
		check_error(&err);
		return;
	}
	OWNED(json) json_t *valid_utf8 = json_stringn(buffer_text(&line), line.length);
	assert(valid_utf8);
}

FUZZ_TARGET(template)
{
	static const char *const types[] = { "int", "hex", "float", "bool", "str" };
	OWNED(json) json_t *lines = input_lines(bytes, length);
	struct error err = { 0 };
	OWNED(json) json_t *pieces = template_parse(input_line(lines, 0), &err);
	check_outcome(pieces, &err);
	for (size_t i = 1; pieces && i < json_array_size(lines); i++) {
		for (size_t type = 0; type < COUNT(types); type++) {
			OWNED(json) json_t *value = value_coerce(input_line(lines, i), types[type]);
			if (!value)
				continue;
			check_json(value);
			OWNED(text) char *shown = value_text(value);
			render(pieces, value);
		}
	}
}

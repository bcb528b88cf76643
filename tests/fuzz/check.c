/* What must hold for the results of any parser. */
#include "tests/fuzz/fuzz.h"

void check_json(const json_t *json)
{
	assert(json);
	OWNED(buffer) struct buffer text = { 0 };
	buffer_add_json(&text, json);
	json_error_t syntax;
	OWNED(json) json_t *again =
		json_loadb(text.data, text.length, JSON_DECODE_ANY | JSON_ALLOW_NUL, &syntax);
	assert(json_equal(json, again) || json_error_code(&syntax) == json_error_stack_overflow);
}

void check_error(const struct error *err)
{
	assert(*err->message);
	OWNED(json) json_t *json = error_to_json(err);
	check_json(json);
}

void check_outcome(const json_t *result, const struct error *err)
{
	if (result)
		check_json(result);
	else
		check_error(err);
}

void check_same_bytes(const struct buffer *a, const struct buffer *b)
{
	assert(a->length == b->length && memcmp(buffer_text(a), buffer_text(b), a->length) == 0);
}

#include "tests/unit/unit.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "proto/pack.h"

static uint64_t any_bits(void)
{
	return (uint64_t)pick(1U << 22) << 42 | (uint64_t)pick(1U << 21) << 21 | pick(1U << 21);
}

/* Mostly at the edges between msgpack's widths. */
static json_t *any_integer(void)
{
	uint64_t bits = pick(4) ? (1ULL << pick(64)) + pick(3) - 1 : any_bits();
	return json_integer((json_int_t)(pick(2) ? bits : -bits));
}

static json_t *any_real(void)
{
	static const double edges[] = { 0.0, -0.0, 1.0, DBL_MAX, DBL_MIN, DBL_TRUE_MIN, 0.1 };
	uint64_t bits = any_bits();
	double number;
	memcpy(&number, &bits, sizeof(number));
	return json_real(pick(2) && isfinite(number) ? number : edges[pick(COUNT(edges))]);
}

static size_t any_size(bool may_be_huge)
{
	static const size_t edges[] = { 15, 31, 255, 65535 };
	return pick(8) ? pick(5) : edges[pick(COUNT(edges) - !may_be_huge)] + pick(2);
}

/* Some of these characters hold bytes that would lead an array or a map, if taken for msgpack. */
static void add_text(struct buffer *out, size_t length, bool allows_nul)
{
	static const char *const wide[] = { "\xdd\x90", "\xdf\xbf", "\xc4\x80", "\xe2\x82\xac",
					    "\xf0\x9f\x94\xa5" };
	while (out->length < length) {
		const char *character = wide[pick(COUNT(wide))];
		if (pick(2) && out->length + strlen(character) <= length)
			buffer_add_text(out, character);
		else
			buffer_add(out, &(char){ (char)(allows_nul ? pick(128) : 1 + pick(127)) },
				   1);
	}
}

static json_t *any_value(int depth);

static json_t *any_container(int depth, bool is_object)
{
	json_t *json = is_object ? json_object() : json_array();
	size_t size = any_size(!pick(200));
	for (size_t i = 0; i < size; i++) {
		json_t *member = size > 256 ? json_null() : any_value(size > 4 ? 0 : depth - 1);
		OWNED(buffer) struct buffer key = { 0 };
		if (i)
			buffer_printf(&key, "%zu ", i);
		add_text(&key, pick(40), false);
		if (is_object)
			json_object_set_new(json, buffer_text(&key), member);
		else
			json_array_append_new(json, member);
	}
	return json;
}

static json_t *any_value(int depth)
{
	OWNED(buffer) struct buffer text = { 0 };
	switch (pick(depth ? 9 : 5)) {
	case 0:
		return pick(3) ? json_boolean(pick(2)) : json_null();
	case 1:
	case 2:
		return any_integer();
	case 3:
		return any_real();
	case 4:
		add_text(&text, any_size(!pick(20)), true);
		return json_stringn(buffer_text(&text), text.length);
	default:
		return any_container(depth, pick(2));
	}
}

/* Equal as text too, which json_equal() does not ask of the order of keys or the sign of zero. */
static void any_value_comes_back_the_same(void **state)
{
	for (int round = 0; round < 3000; round++) {
		OWNED(json) json_t *original = json_pack("[o]", any_value(5));
		OWNED(buffer) struct buffer bytes = { 0 };
		pack_json(&bytes, original);
		OWNED(json) json_t *decoded =
			unpack_json(bytes.data, bytes.length, &(struct error){ 0 });
		assert_true(json_equal(original, decoded));
		OWNED(text) char *before = json_dumps(original, 0);
		OWNED(text) char *after = json_dumps(decoded, 0);
		assert_string_equal(before, after);
	}
}

static void any_value_is_refused_when_cut_or_extended(void **state)
{
	for (int round = 0; round < 3000; round++) {
		OWNED(json) json_t *original = any_value(3);
		OWNED(buffer) struct buffer bytes = { 0 };
		pack_json(&bytes, original);
		assert_null(unpack_json(bytes.data, pick(bytes.length), &(struct error){ 0 }));
		buffer_add(&bytes, &(char){ (char)pick(256) }, 1);
		assert_null(unpack_json(bytes.data, bytes.length, &(struct error){ 0 }));
	}
}

static void an_empty_string_may_come_first(void **state)
{
	OWNED(json) json_t *decoded = unpack_json(BYTES("\x81\xa0\xa0"), &(struct error){ 0 });
	assert_string_equal(get_text(decoded, ""), "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_value_comes_back_the_same),
		cmocka_unit_test(any_value_is_refused_when_cut_or_extended),
		cmocka_unit_test(an_empty_string_may_come_first),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

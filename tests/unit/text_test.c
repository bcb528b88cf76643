#include "tests/unit/unit.h"

#include <string.h>

#include "proto/text.h"

#define BAD "\xef\xbf\xbd"

static void assert_repaired(const char *bytes, const char *expected)
{
	OWNED(json) json_t *json = text_json(bytes, strlen(bytes));
	assert_string_equal(json_string_value(json), expected);
}

static void assert_plain(const char *bytes, size_t length, const char *expected)
{
	OWNED(buffer) struct buffer plain = { 0 };
	text_add_plain(&plain, bytes, length);
	assert_string_equal(plain.data, expected);
}

static void each_bad_byte_or_cut_off_sequence_is_replaced_once(void **state)
{
	assert_repaired("25\xc2\xb0 \xf0\x9f\x94\xa5", "25\xc2\xb0 \xf0\x9f\x94\xa5");
	assert_repaired("\xff\xfe!", BAD BAD "!");
	assert_repaired("\xe2\x82!", BAD "!");
	assert_repaired("\xf0\x9f\x94", BAD);
	assert_repaired("\xc0\xaf", BAD BAD);         /* Overlong. */
	assert_repaired("\xed\xa0\x80", BAD BAD BAD); /* A surrogate. */
}

static void escapes_and_control_codes_are_dropped(void **state)
{
	assert_plain(BYTES("\033[0;32mI (31) ok\033[0m"), "I (31) ok");
	assert_plain(BYTES("\033[?25l\033(Ba\0b\a\tc\n"), "ab\tc\n");
	assert_plain(BYTES("\033]0;title\ax\033]8;;link\033\\y"), "xy");
	assert_plain(BYTES("\033]never ended"), "never ended");
	assert_plain(BYTES("\xc2\x9b"
			   "2J \xc2\xb0"),
		     "2J \xc2\xb0");
	assert_plain(BYTES("cut\033[1;"), "cut");
}

static void costs_match_the_json_that_is_sent(void **state)
{
	static const char alphabet[] = "a\"\\\n\x01\x7f\xc3\xa9\xe2\x82\xac\xf0\x9f\x94\xff";
	for (int round = 0; round < 2000; round++) {
		char bytes[24];
		for (size_t i = 0; i < sizeof(bytes); i++)
			bytes[i] = alphabet[pick(sizeof(alphabet))];
		OWNED(json) json_t *json = text_json(bytes, sizeof(bytes));
		assert_int_equal(text_cost(bytes, sizeof(bytes)) + 2, json_text_size(json));

		size_t budget = pick(60);
		size_t tail = text_tail_within(bytes, sizeof(bytes), budget);
		assert_true(text_cost(bytes, text_head_within(bytes, sizeof(bytes), budget)) <=
			    budget);
		assert_true(text_cost(bytes + sizeof(bytes) - tail, tail) <= budget);
	}
}

static void percent_encoding_round_trips(void **state)
{
	OWNED(text) char *encoded = text_percent_encode("a/b c%\xc3\xa9");
	assert_string_equal(encoded, "a%2Fb%20c%25%C3%A9");
	OWNED(text) char *decoded = text_percent_decode(encoded, strlen(encoded));
	assert_string_equal(decoded, "a/b c%\xc3\xa9");
	assert_null(text_percent_decode(BYTES("a%2")));
	assert_null(text_percent_decode(BYTES("%00")));
}

/* State folders are named by it. The value is FNV-1a's published one. */
static void the_hash_never_changes(void **state)
{
	assert_int_equal(text_hash(BYTES("foobar")), 0x85944171f73967e8);
}

static void json_is_written_as_jansson_writes_it(void **state)
{
	char ascii[128];
	for (size_t i = 0; i < sizeof(ascii); i++)
		ascii[i] = (char)i;
	OWNED(json) json_t *json =
		json_pack("{ss% s[bbnif{}[]] s{ss}}", "ascii", ascii, sizeof(ascii), "mixed", true,
			  false, -7, 0.5, "a\"key", "\xc3\xa9", "");
	OWNED(text) char *expected = json_dumps(json, JSON_COMPACT);
	OWNED(buffer) struct buffer written = { 0 };
	buffer_add_json(&written, json);
	assert_string_equal(written.data, expected);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_bad_byte_or_cut_off_sequence_is_replaced_once),
		cmocka_unit_test(escapes_and_control_codes_are_dropped),
		cmocka_unit_test(costs_match_the_json_that_is_sent),
		cmocka_unit_test(percent_encoding_round_trips),
		cmocka_unit_test(the_hash_never_changes),
		cmocka_unit_test(json_is_written_as_jansson_writes_it),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

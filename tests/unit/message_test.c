#include "tests/unit/unit.h"

#include <endian.h>
#include <string.h>

#include "proto/message.h"
#include "proto/pack.h"

static json_t *sample(void)
{
	return json_loads(
		"{\"text\":\"caf\\u00e9\\u0000!\",\"numbers\":[0,-1,255,-9007199254740993,1.5],"
		"\"nested\":{\"yes\":true,\"no\":false,\"none\":null,\"\":[]}}",
		JSON_ALLOW_NUL, NULL);
}

static enum decode_status decode_payload(const char *payload, size_t length, struct error *err)
{
	OWNED(buffer) struct buffer frame = { 0 };
	buffer_add(&frame, &(uint32_t){ htobe32(length) }, 4);
	buffer_add(&frame, payload, length);
	struct message message = { 0 };
	enum decode_status status = message_decode(&frame, &message, err);
	json_decref(message.body);
	return status;
}

static void a_frame_survives_arriving_a_byte_at_a_time(void **state)
{
	OWNED(json) json_t *body = sample();
	OWNED(buffer) struct buffer wire = { 0 };
	OWNED(buffer) struct buffer inbox = { 0 };
	assert_true(message_encode(&wire, &(struct message){ MSG_READ, UINT32_MAX, body }));

	struct message message = { 0 };
	struct error err;
	for (size_t i = 0; i < wire.length; i++) {
		assert_int_equal(message_decode(&inbox, &message, &err), DECODE_INCOMPLETE);
		buffer_add(&inbox, wire.data + i, 1);
	}
	assert_int_equal(message_decode(&inbox, &message, &err), DECODE_DONE);
	assert_int_equal(message.type, MSG_READ);
	assert_int_equal(message.id, UINT32_MAX);
	assert_true(json_equal(message.body, body));
	assert_int_equal(inbox.length, 0);
	json_decref(message.body);
}

static void each_kind_of_bad_frame_is_refused(void **state)
{
	static const struct {
		const char *bytes;
		size_t length;
		const char *complaint;
	} frames[] = {
		{ BYTES(""), "malformed" },
		{ BYTES("\xc1"), "malformed" },
		{ BYTES("\x94\x01\x02\x03"), "malformed" },
		{ BYTES("\xdd\xff\xff\xff\xff"), "malformed" },
		{ BYTES("\x94\x01\x02\x03\x80\x00"), "left over" },
		{ BYTES("\x94\x02\x02\x03\x80"), "version 2" },
		{ BYTES("\x94\x01\x7f\x03\x80"), "shape" },
		{ BYTES("\x94\x01\x02\xff\x80"), "shape" },
		{ BYTES("\x94\x01\x02\x03\x90"), "shape" },
		{ BYTES("\x95\x01\x02\x03\x80\x80"), "shape" },
		{ BYTES("\x94\x01\x02\x03\x81\x01\x01"), "cannot hold" },
		{ BYTES("\x94\x01\x02\x03\x82\xa1k\x01\xa1k\x02"), "cannot hold" },
		{ BYTES("\x94\x01\x02\x03\x81\xa1k\xa1\xff"), "cannot hold" },
		{ BYTES("\x94\x01\x02\x03\x81\xa1k\xc4\x01x"), "malformed" },
		{ BYTES("\x94\x01\x02\x03\x81\xa1k\xca\x7f\xc0\x00\x00"), "cannot hold" },
		{ BYTES("\x94\x01\x02\x03\x81\xa1k\xcf\xff\xff\xff\xff\xff\xff\xff\xff"),
		  "cannot hold" },
	};
	struct error err;
	assert_int_equal(decode_payload(BYTES("\x94\x01\x02\x03\x80"), &err), DECODE_DONE);
	for (size_t i = 0; i < COUNT(frames); i++) {
		assert_int_equal(decode_payload(frames[i].bytes, frames[i].length, &err),
				 DECODE_BAD);
		assert_non_null(strstr(err.message, frames[i].complaint));
	}
}

static void deep_nesting_is_refused(void **state)
{
	char nested[200];
	memset(nested, '\x91', sizeof(nested));
	nested[sizeof(nested) - 1] = '\x01';
	assert_null(unpack_json(nested, sizeof(nested), &(struct error){ 0 }));
}

static void the_depth_limit_is_the_same_both_ways(void **state)
{
	OWNED(json) json_t *nested = json_array();
	for (int depth = 1; depth < 40; depth++, nested = json_pack("[o]", nested)) {
		OWNED(buffer) struct buffer bytes = { 0 };
		assert_int_equal(pack_json(&bytes, nested), depth <= 32);
		OWNED(json) json_t *back =
			unpack_json(bytes.data, bytes.length, &(struct error){ 0 });
		assert_int_equal(back != NULL, depth <= 32);
	}
}

static void the_size_limit_holds_both_ways(void **state)
{
	OWNED(buffer) struct buffer wire = { 0 };
	OWNED(text) char *huge = memset(xcalloc(FRAME_MAX + 1, 1), 'x', FRAME_MAX);
	OWNED(json) json_t *body = json_pack("{ss}", "text", huge);
	assert_false(message_encode(&wire, &(struct message){ MSG_RESULT, 1, body }));
	assert_int_equal(wire.length, 0);

	buffer_add(&wire, &(uint32_t){ htobe32(FRAME_MAX + 1) }, 4);
	assert_int_equal(message_decode(&wire, &(struct message){ 0 }, &(struct error){ 0 }),
			 DECODE_BAD);
}

static void a_damaged_value_is_refused_or_round_trips(void **state)
{
	OWNED(json) json_t *original = sample();
	int refused = 0;
	for (int round = 0; round < 5000; round++) {
		OWNED(buffer) struct buffer bytes = { 0 };
		pack_json(&bytes, original);
		bytes.data[pick(bytes.length)] = (char)pick(256);
		OWNED(json) json_t *decoded =
			unpack_json(bytes.data, bytes.length, &(struct error){ 0 });
		if (!decoded) {
			refused++;
			continue;
		}
		buffer_truncate(&bytes, 0);
		pack_json(&bytes, decoded);
		OWNED(json) json_t *again =
			unpack_json(bytes.data, bytes.length, &(struct error){ 0 });
		assert_true(json_equal(decoded, again));
	}
	assert_in_range(refused, 1, 4999);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_frame_survives_arriving_a_byte_at_a_time),
		cmocka_unit_test(each_kind_of_bad_frame_is_refused),
		cmocka_unit_test(deep_nesting_is_refused),
		cmocka_unit_test(the_depth_limit_is_the_same_both_ways),
		cmocka_unit_test(the_size_limit_holds_both_ways),
		cmocka_unit_test(a_damaged_value_is_refused_or_round_trips),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

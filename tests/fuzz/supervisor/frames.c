/* The input is what a child writes to its socket. */
#include "proto/message.h"
#include "proto/pack.h"
#include "tests/fuzz/fuzz.h"

/* Encodes anew all that it could decode. */
static enum decode_status relay(struct buffer *inbox, struct buffer *out)
{
	for (;;) {
		struct message message;
		struct error err = { 0 };
		enum decode_status status = message_decode(inbox, &message, &err);
		if (status == DECODE_BAD)
			check_error(&err);
		if (status != DECODE_DONE)
			return status;
		OWNED(json) json_t *body = message.body;
		check_json(body);
		assert(message_encode(out, &message));
	}
}

static void check_bare_value(const char *bytes, size_t length)
{
	struct error err;
	OWNED(json) json_t *value = unpack_json(bytes, length, &err);
	if (!value)
		return;
	OWNED(buffer) struct buffer packed = { 0 };
	pack_json(&packed, value);
	OWNED(json) json_t *again = unpack_json(packed.data, packed.length, &err);
	assert(json_equal(value, again));
}

FUZZ_TARGET(frames)
{
	OWNED(buffer) struct buffer whole = input_buffer(bytes, length);
	OWNED(buffer) struct buffer expected = { 0 };
	enum decode_status ending = relay(&whole, &expected);

	OWNED(buffer) struct buffer inbox = { 0 };
	OWNED(buffer) struct buffer relayed = { 0 };
	enum decode_status status = DECODE_INCOMPLETE;
	for (size_t at = 0, size; at < length && status != DECODE_BAD; at += size) {
		size = input_piece_size(length - at);
		buffer_add(&inbox, bytes + at, size);
		status = relay(&inbox, &relayed);
	}
	assert(status == ending);
	check_same_bytes(&relayed, &expected);

	OWNED(buffer) struct buffer twice = { 0 };
	assert(relay(&relayed, &twice) == DECODE_INCOMPLETE);
	check_same_bytes(&twice, &expected);
	check_bare_value(bytes, length);
}

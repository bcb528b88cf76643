/* The input is what a serial server sends; and then, what we send through one. */
#include "tests/fuzz/fuzz.h"
#include "worker/console/telnet.h"

static void decode(struct telnet *telnet, const char *bytes, size_t length, struct buffer *out)
{
	OWNED(text) char *piece = memcpy(xcalloc(length, 1), bytes, length);
	buffer_add(out, piece, telnet_decode(telnet, piece, length));
}

static void check_round_trip(const char *bytes, size_t length)
{
	OWNED(buffer) struct buffer sent = input_buffer(bytes, length);
	OWNED(buffer) struct buffer encoded = { 0 };
	OWNED(buffer) struct buffer decoded = { 0 };
	struct telnet telnet = { 0 };
	telnet_encode(&encoded, bytes, length);
	decode(&telnet, buffer_text(&encoded), encoded.length, &decoded);
	check_same_bytes(&decoded, &sent);
	assert(telnet.state == IN_DATA && !telnet.out.length);
}

FUZZ_TARGET(rfc2217)
{
	struct telnet at_once = { 0 };
	struct telnet in_pieces = { 0 };
	OWNED(buffer) struct buffer expected = { 0 };
	OWNED(buffer) struct buffer data = { 0 };
	decode(&at_once, bytes, length, &expected);
	for (size_t at = 0, size; at < length; at += size) {
		size = input_piece_size(length - at);
		decode(&in_pieces, bytes + at, size, &data);
	}
	check_same_bytes(&data, &expected);
	check_same_bytes(&in_pieces.out, &at_once.out);
	assert(in_pieces.is_refused == at_once.is_refused);
	release_buffer(&at_once.out);
	release_buffer(&in_pieces.out);
	check_round_trip(bytes, length);
}

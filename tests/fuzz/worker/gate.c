/* The input goes to write_serial in pieces, which must never add up to a forbidden command. */
#include "proto/text.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/worker/rig.h"

FUZZ_TARGET(gate)
{
	OWNED(json) json_t *script = json_array();
	for (size_t at = 0, size; at < length; at += size) {
		size = input_piece_size(length - at);
		OWNED(text) char *hex = text_hex(bytes + at, size);
		rig_add(script, MSG_WRITE, json_pack("{ss}", "hex", hex), &(struct buffer){ 0 });
	}
	rig_play(script);
}

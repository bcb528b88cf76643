/* The input is a device's reply in JSON. */
#include "worker/profile/loose_json.h"
#include "tests/fuzz/fuzz.h"

FUZZ_TARGET(loose_json)
{
	OWNED(buffer) struct buffer text = input_buffer(bytes, length);
	OWNED(json) json_t *loose = loose_json_parse(buffer_text(&text), JSON_DECODE_ANY, NULL);
	OWNED(json) json_t *strict = json_loads(buffer_text(&text), JSON_DECODE_ANY, NULL);
	assert(!strict || json_equal(strict, loose));
	if (loose)
		check_json(loose);
}

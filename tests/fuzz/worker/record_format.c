/* The input is a line with a format spec, and then a binary record. */
#include "worker/profile/record_format.h"
#include "tests/fuzz/fuzz.h"

FUZZ_TARGET(record_format)
{
	OWNED(json) json_t *lines = input_lines(bytes, length);
	struct error err = { 0 };
	OWNED(record_format) struct record_format *format =
		record_format_parse(input_line(lines, 0), &err);
	if (!format) {
		check_error(&err);
		return;
	}
	const char *feed = memchr(bytes, '\n', length);
	size_t given = feed ? bytes + length - feed - 1 : 0;
	size_t size = record_format_size(format);
	if (record_format_is_open(format) && given > size)
		size = given;
	OWNED(text) char *record = xcalloc(size, 1); /* Exact, so that a read past it is seen. */
	if (feed)
		memcpy(record, feed + 1, given < size ? given : size);

	OWNED(json) json_t *header = record_format_header(format);
	OWNED(json) json_t *cells = record_format_cells(format, record, size);
	check_json(cells);
	assert(!header || json_array_size(header) == json_array_size(cells));
	record_format_crc_fits(format, record, size);
}

/* An input in the shapes that parsers take. */
#include <fcntl.h>

#include "proto/file.h"
#include "proto/text.h"
#include "tests/fuzz/fuzz.h"

static uint64_t state;

void input_begin(const char *bytes, size_t length)
{
	state = text_hash(bytes, length);
}

size_t input_piece_size(size_t left)
{
	state = state * 6364136223846793005 + 1442695040888963407;
	size_t most = state >> 63 && left > 4 ? 4 : left;
	return 1 + (size_t)(state >> 33) % most;
}

struct buffer input_buffer(const char *bytes, size_t length)
{
	struct buffer buffer = { 0 };
	buffer_add(&buffer, bytes, length);
	return buffer;
}

json_t *input_lines(const char *bytes, size_t length)
{
	json_t *lines = json_array();
	for (size_t start = 0, end; start < length; start = end + 1) {
		const char *feed = memchr(bytes + start, '\n', length - start);
		end = feed ? (size_t)(feed - bytes) : length;
		json_array_append_new(
			lines, text_json(bytes + start, strnlen(bytes + start, end - start)));
	}
	return lines;
}

const char *input_line(const json_t *lines, size_t index)
{
	return json_string_value(json_array_get(lines, index)) ?: "";
}

void input_save(const char *path, const char *bytes, size_t length)
{
	OWNED(fd) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	assert(fd >= 0 && file_write_all(fd, bytes, length));
}

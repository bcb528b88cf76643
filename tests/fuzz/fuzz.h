/* What every fuzz target needs. */
#pragma once

#include <assert.h>
#include <string.h>

#include "proto/buffer.h"
#include "proto/error.h"

/* The only folder that a target may write in. tests/fuzz/run makes it. */
#define SCRATCH "/scratch"

typedef void target_fn(const char *bytes, size_t length);
void target_offer(const char *name, target_fn *run);

/* Begins the function that takes one input. `name` is that of its file and of its seeds. */
#define FUZZ_TARGET(name)                                    \
	static target_fn take_input;                         \
	__attribute__((constructor)) static void offer(void) \
	{                                                    \
		target_offer(#name, take_input);             \
	}                                                    \
	static void take_input(const char *bytes, size_t length)

/* From 1 to `left`. The sizes follow from the input, so a seed needs no room for them. */
size_t input_piece_size(size_t left);
void input_begin(const char *bytes, size_t length);

struct buffer input_buffer(const char *bytes, size_t length);
/* Its lines as an array of strings, as JSON would bring them: valid UTF-8, cut at any NUL. */
json_t *input_lines(const char *bytes, size_t length);
const char *input_line(const json_t *lines, size_t index); /* "" past the last. */
void input_save(const char *path, const char *bytes, size_t length);

/* It can be sent: as text it is valid UTF-8, and reads back the same. */
void check_json(const json_t *json);
/* It says something, and can be sent. */
void check_error(const struct error *err);
/* The first for a result, or else the second. */
void check_outcome(const json_t *result, const struct error *err);
void check_same_bytes(const struct buffer *a, const struct buffer *b);

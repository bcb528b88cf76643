/* Turning untrusted bytes into text that is safe to send, store and print. */
#pragma once

#include "proto/buffer.h"

/* A JSON string, with one U+FFFD for each bad byte or cut-off sequence. */
json_t *text_json(const char *bytes, size_t length);

/* The length without a UTF-8 character that is cut off at the end. */
size_t text_whole_length(const char *bytes, size_t length);

/* How many bytes are NUL, or no part of a UTF-8 character. */
size_t text_count_garbage(const char *bytes, size_t length);

/* The size of text_json() on the wire, less its quotes. */
size_t text_cost(const char *bytes, size_t length);
/* The length of the longest start, or end, that costs at most `budget`. Never cuts a character. */
size_t text_head_within(const char *bytes, size_t length, size_t budget);
size_t text_tail_within(const char *bytes, size_t length, size_t budget);
/* text_json() of that start of a string. */
json_t *text_json_within(const char *text, size_t budget);

/* Adds `bytes` without terminal escape sequences and control codes, but for tab and line feed. */
void text_add_plain(struct buffer *out, const char *bytes, size_t length);
/* The length without an escape sequence that is cut off at the end. */
size_t text_before_open_escape(const char *bytes, size_t length);

/* Percent-encoding of all but letters, digits and `-._~`. Decoding gives NULL for a bad escape. */
char *text_percent_encode(const char *text);
char *text_percent_decode(const char *text, size_t length);

/* A copy without the white space at its ends. */
char *text_trimmed(const char *text);
/* Is it all ASCII, without control codes? */
bool text_is_printable(const char *text);

/* A line end is often written by name, or with its backslash doubled. Other text is itself. */
const char *text_line_end(const char *written);

/* The number of single-letter edits between two short words, ignoring case. */
size_t text_distance(const char *a, const char *b);

char *text_hex(const void *bytes, size_t length);
/* Takes only pairs of hex digits, which blanks, commas, colons or 0x may set apart. */
bool text_add_from_hex(struct buffer *out, const char *hex);

uint64_t text_hash(const char *text, size_t length);

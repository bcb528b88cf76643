/* /mem.*: reading and writing the device's memory. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "config/profile/value.h"
#include "proto/clock.h"
#include "worker/profile/encoding.h"
#include "worker/profile/frame.h"
#include "worker/profile/hexdump.h"
#include "worker/profile/memory.h"
#include "worker/profile/memory_value.h"
#include "worker/profile/slash.h"
#include "worker/profile/transcript.h"

#define USUAL_DUMP_BYTES 64
#define USUAL_STRING_BYTES 256
#define USUAL_WORD_BYTES ((size_t)4)
#define ROWS_UP_TO_BYTES ((size_t)512) /* More would not fit in a reply. */

struct view {
	const struct memory_type *type;
	bool has_values, shows_address, shows_ascii;
};

static bool parse_address(struct run *run, const struct words *words, uint64_t *out)
{
	struct memory_target target;
	if (!memory_parse_target(words_at(words, 0), &target, &run->err))
		return false;
	*out = target.address;
	return !target.bit_count ||
	       run_fail(run, "Only mem.read and mem.write take bits of a word");
}

static bool parse_length(struct run *run, const char *text, uint64_t *out)
{
	return !text || (memory_parse_number(text, out) && *out >= 1 && *out <= MEMORY_BYTES_MAX) ||
	       run_fail(run, "The length must be from 1 to %zu bytes, not '%.40s'",
			MEMORY_BYTES_MAX, text);
}

static bool check_bits(struct run *run, const struct memory_target *target, size_t size)
{
	return target->low_bit + target->bit_count <= 8 * size ||
	       run_fail(run, "The word has only the bits 0 to %zu", 8 * size - 1);
}

static json_t *record_at(const struct memory *memory, uint64_t address)
{
	OWNED(text) char *text = memory_address_text(memory, address);
	return json_pack("{so ss}", "addr", hexdump_unsigned(address), "addr_hex", text);
}

/* Takes `value`, and `facts`, which join the address in the data. */
static bool answer(const struct memory *memory, uint64_t address, json_t *value, json_t *facts)
{
	json_t *data = record_at(memory, address);
	json_object_update_new(data, facts);
	run_set_value(memory->run, value);
	/* Data that a rehearsal leaves behind would be taken for a refusal. */
	if (memory->run->is_rehearsal)
		release_json(&data);
	return run_set_data(memory->run, data);
}

static bool read_value(struct run *run, const struct words *words)
{
	const char *written = words_at(words, 0);
	struct memory_target target;
	if (!memory_parse_target(written, &target, &run->err))
		return false;
	const struct memory_type *type = memory_parse_type(words_at(words, 1) ?: "u32", &run->err);
	struct memory memory;
	OWNED(buffer) struct buffer bytes = { 0 };
	if (!type || !check_bits(run, &target, type->size) ||
	    !memory_open(run, MEMORY_READ, &memory) ||
	    !memory_read(&memory, target.address, type->size, &bytes))
		return false;
	uint64_t word = memory_word(bytes.data, bytes.length, memory.is_big_endian);
	json_t *value =
		target.bit_count
			? hexdump_unsigned(word >> target.low_bit & memory_mask(target.bit_count))
			: memory_value(word, type);
	json_t *facts = json_pack("{ss ss sO so}", "target", written, "type", type->name, "value",
				  value, "bytes_hex", hexdump_json(&bytes));
	OWNED(text) char *letter = hexdump_ascii(bytes.data, 1);
	if (target.bit_count)
		json_object_update_new(facts,
				       json_pack("{si si so}", "low", target.low_bit, "bits",
						 target.bit_count, "word", hexdump_unsigned(word)));
	else if (type->kind == TYPE_CHAR)
		set_text(facts, "char", letter[0] == bytes.data[0] ? letter : "");
	OWNED(text) char *shown = value_text(value);
	run_say(run, "%s = %s  (0x%0*" PRIX64 ")", written, shown, 2 * (int)type->size, word);
	return answer(&memory, target.address, value, facts);
}

/* Says it, and returns it for the data. */
static json_t *dump_row(const struct memory *memory, const struct view *view, uint64_t address,
			const char *bytes, size_t length)
{
	OWNED(json) json_t *values = json_array();
	OWNED(buffer) struct buffer cells = { 0 };
	for (size_t at = 0; at < length; at += view->type->size) {
		uint64_t word = memory_word(bytes + at, view->type->size, memory->is_big_endian);
		OWNED(text) char *cell = memory_cell(word, view->type);
		buffer_printf(&cells, "%s%s", at ? " " : "", cell);
		json_array_append_new(values, memory_value(word, view->type));
	}
	OWNED(text) char *pairs = hexdump_pairs(bytes, length, " ");
	OWNED(text) char *ascii = hexdump_ascii(bytes, length);
	json_t *row = record_at(memory, address);
	json_object_update_new(row, json_pack("{ss ss sO*}", "hex", pairs, "ascii", ascii, "values",
					      view->has_values ? values : NULL));
	int full_width = (int)((cells.length + 1) * HEXDUMP_ROW_BYTES / length - 1);
	OWNED(buffer) struct buffer line = { 0 };
	if (view->shows_address)
		buffer_printf(&line, "%s  ", get_text(row, "addr_hex"));
	if (view->shows_ascii)
		buffer_printf(&line, "%-*s  |%s|", full_width, cells.data, ascii);
	else
		buffer_add_text(&line, cells.data);
	run_say(memory->run, "%s", line.data);
	return row;
}

static bool parse_view(struct run *run, const struct words *words, struct view *view,
		       uint64_t *length)
{
	const char *count = words_at(words, 1);
	const char *type = words_at(words, 2);
	if (!type && count && memory_parse_type(count, &(struct error){ 0 }))
		type = TAKE(count);
	*view = (struct view){ memory_parse_type(type ?: "u8", &run->err), type != NULL, true,
			       true };
	return view->type && parse_length(run, count, length) &&
	       slash_switch(run, get_text(words->named, "addr"), "addr", &view->shows_address) &&
	       slash_switch(run, get_text(words->named, "ascii"), "ascii", &view->shows_ascii) &&
	       (*length % view->type->size == 0 ||
		run_fail(run, "The length must be a multiple of %zu for %s", view->type->size,
			 view->type->name));
}

static bool dump(struct run *run, const struct words *words)
{
	uint64_t address;
	uint64_t length = USUAL_DUMP_BYTES;
	struct view view;
	struct memory memory;
	OWNED(buffer) struct buffer bytes = { 0 };
	if (!parse_address(run, words, &address) || !parse_view(run, words, &view, &length) ||
	    !memory_open(run, MEMORY_READ, &memory) ||
	    !memory_read(&memory, address, length, &bytes))
		return false;
	json_t *rows = json_array();
	for (size_t at = 0; length <= ROWS_UP_TO_BYTES && at < length; at += HEXDUMP_ROW_BYTES)
		json_array_append_new(rows, dump_row(&memory, &view, address + at, bytes.data + at,
						     MIN(HEXDUMP_ROW_BYTES, length - at)));
	if (length > ROWS_UP_TO_BYTES)
		run_say(run,
			"Only a dump of up to %zu bytes has rows. The value has all the bytes.",
			ROWS_UP_TO_BYTES);
	json_t *value = hexdump_json(&bytes);
	return answer(&memory, address, value,
		      json_pack("{sI ss sO so}", "len", (json_int_t)length, "type", view.type->name,
				"bytes_hex", value, "rows", rows));
}

static bool read_string(struct run *run, const struct words *words)
{
	uint64_t address;
	uint64_t most = USUAL_STRING_BYTES;
	struct memory memory;
	if (!parse_address(run, words, &address) || !parse_length(run, words_at(words, 1), &most) ||
	    !memory_open(run, MEMORY_READ, &memory))
		return false;
	if (address <= memory_last_address(&memory))
		most = MIN(most - 1, memory_last_address(&memory) - address) + 1;
	OWNED(buffer) struct buffer bytes = { 0 };
	while (bytes.length < most && strlen(buffer_text(&bytes)) == bytes.length) {
		if (!memory_read(&memory, address + bytes.length,
				 MIN(memory.max_block, most - bytes.length), &bytes))
			return false;
	}
	size_t length = strlen(buffer_text(&bytes));
	OWNED(buffer) struct buffer text = { 0 };
	encoding_decode(&text, bytes.data, length, true);
	json_t *value = json_string(buffer_text(&text));
	return answer(&memory, address, value,
		      json_pack("{sI sO sb}", "length", (json_int_t)length, "text", value,
				"truncated", length == bytes.length));
}

/* For the reply and for the log, so that a write can be undone. */
static void tell_of_write(const struct memory *memory, uint64_t address, const json_t *facts)
{
	if (memory->run->is_rehearsal)
		return;
	OWNED(text) char *place = memory_address_text(memory, address);
	OWNED(text) char *line =
		xasprintf("%s before=%s after=%s", place, get_text(facts, "before_hex") ?: "?",
			  get_text(facts, "after_hex"));
	transcript_add("MEM", line, clock_wall_ms());
	run_say(memory->run, "Wrote %.200s%s", line, strlen(line) > 200 ? "..." : "");
}

static json_t *word_as_bytes(const struct memory *memory, uint64_t word, size_t size)
{
	OWNED(buffer) struct buffer bytes = { 0 };
	memory_add_word(&bytes, word, size, memory->is_big_endian);
	return hexdump_json(&bytes);
}

/* The value is the new word. */
static bool change_word(struct run *run, uint64_t address, struct memory_change *change)
{
	struct memory memory;
	if (!memory_open(run, MEMORY_MODIFY, &memory) || !memory_change(&memory, address, change))
		return false;
	json_t *facts = json_pack(
		"{si so so so so sb}", "width", (int)change->size, "before_word",
		hexdump_unsigned(change->before), "after_word", hexdump_unsigned(change->after),
		"before_hex", word_as_bytes(&memory, change->before, change->size), "after_hex",
		word_as_bytes(&memory, change->after, change->size), "atomic", change->was_atomic);
	tell_of_write(&memory, address, facts);
	return answer(&memory, address,
		      json_sprintf("%0*" PRIX64, 2 * (int)change->size, change->after), facts);
}

static bool write_bits(struct run *run, const struct words *words,
		       const struct memory_target *target)
{
	uint64_t most = memory_mask(target->bit_count);
	uint64_t value;
	if (words_at(words, 2) || get_flag(words->named, "no-read"))
		return run_fail(run, "Bits take one number, and their word must be read");
	if (!check_bits(run, target, USUAL_WORD_BYTES))
		return false;
	if (!memory_parse_number(words_at(words, 1), &value) || value > most)
		return run_fail(run, "These bits take a number from 0 to %" PRIu64 ", not '%.40s'",
				most, words_at(words, 1));
	struct memory_change change = {
		.size = USUAL_WORD_BYTES,
		.keep = memory_mask(8 * USUAL_WORD_BYTES) & ~(most << target->low_bit),
		.set = value << target->low_bit,
	};
	return change_word(run, target->address, &change) &&
	       run_set_value(run, hexdump_unsigned(value));
}

static bool write_memory(struct run *run, const struct words *words)
{
	struct memory_target target;
	if (!memory_parse_target(words_at(words, 0), &target, &run->err))
		return false;
	if (target.bit_count)
		return write_bits(run, words, &target);
	const struct memory_type *type =
		json_array_size(words->plain) == 3
			? memory_parse_type(words_at(words, 2), &(struct error){ 0 })
			: NULL;
	OWNED(buffer) struct buffer bytes = { 0 };
	for (size_t i = 1; !type && words_at(words, i); i++) {
		if (!frame_add_hex(run, words_at(words, i), &bytes))
			return false;
	}
	uint64_t word = 0;
	struct memory memory;
	if ((type && !memory_parse_value(words_at(words, 1), type, &word, &run->err)) ||
	    !memory_open(run, MEMORY_WRITE, &memory))
		return false;
	memory_add_word(&bytes, word, type ? type->size : 0, memory.is_big_endian);
	OWNED(buffer) struct buffer before = { 0 };
	bool reads_first = !get_flag(words->named, "no-read");
	if (!memory_write(&memory, target.address, &bytes, reads_first ? &before : NULL))
		return false;
	json_t *count = json_integer((json_int_t)bytes.length);
	json_t *facts = json_pack("{sO so? so}", "count", count, "before_hex",
				  reads_first ? hexdump_json(&before) : NULL, "after_hex",
				  hexdump_json(&bytes));
	tell_of_write(&memory, target.address, facts);
	return answer(&memory, target.address, count, facts);
}

/* The digits of a hexadecimal mask tell the word's size, as in 0x01, 0x0001 and 0x00000001. */
static size_t size_of_mask(const char *mask)
{
	size_t digits = strpbrk(mask, "xX")   ? strlen(mask) - 2
			: strpbrk(mask, "hH") ? strlen(mask) - 1
					      : SIZE_MAX;
	return digits <= 2 ? 1 : digits <= 4 ? 2 : USUAL_WORD_BYTES;
}

static bool apply_mask(struct run *run, const struct words *words)
{
	const char *written = words_at(words, 1) ?: "0xFFFFFFFF";
	uint64_t address;
	uint64_t mask;
	if (!parse_address(run, words, &address))
		return false;
	if (!memory_parse_number(written, &mask) || mask > UINT32_MAX)
		return run_fail(run, "The mask must be a number of up to 32 bits, not '%.40s'",
				written);
	size_t size = size_of_mask(written);
	struct memory_change change = { .size = size, .keep = memory_mask(8 * size) };
	if (same_text(words->name, "mem.or"))
		change.set = mask;
	else if (same_text(words->name, "mem.and"))
		change.keep = mask;
	else if (same_text(words->name, "mem.clear"))
		change.keep &= ~mask;
	else
		change.flip = mask;
	return change_word(run, address, &change);
}

static bool describe(struct run *run, const struct words *words)
{
	OWNED(json) json_t *facts = memory_describe(run);
	if (!facts || run->is_rehearsal)
		return facts;
	return run_set_value(run, json_incref(json_object_get(facts, "dialect"))) &&
	       run_set_data(run, TAKE(facts));
}

const struct slash_handler memory_commands[] = {
	{ "mem", describe, true },        { "mem.info", describe, true },
	{ "mem.read", read_value, true }, { "mem.dump", dump, true },
	{ "mem.str", read_string, true }, { "mem.write", write_memory, true },
	{ "mem.or", apply_mask, true },   { "mem.and", apply_mask, true },
	{ "mem.xor", apply_mask, true },  { "mem.clear", apply_mask, true },
	{ "mem.not", apply_mask, true },  { 0 },
};

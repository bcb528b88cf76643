/* /proto.*: binary frames and their CRCs. */
#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "proto/text.h"
#include "worker/profile/crc.h"
#include "worker/profile/frame_exchange.h"
#include "worker/profile/hexdump.h"
#include "worker/profile/slash.h"
#include "worker/profile/variables.h"

#define CHECK_TEXT "123456789"
#define SHOWN_BYTES_MAX ((size_t)256) /* The value has them all, and needs the room. */

static bool parse_words(struct run *run, const struct words *words, struct frame *out)
{
	OWNED(text) char *expanded = variables_expand(run, words->rest);
	return expanded && frame_parse(run, expanded, out);
}

/* It belongs to the last bytes, so a pause at the end comes after it. */
static bool add_crc(struct run *run, struct frame *frame)
{
	struct crc_field field;
	size_t length = frame->bytes.length;
	if (!crc_field_parse(&field, frame->algorithm, &run->err))
		return false;
	crc_field_add(&frame->bytes, &field, frame->bytes.data, length);
	for (size_t i = 0; i < frame->pause_count; i++) {
		if (frame->pauses[i].at == length)
			frame->pauses[i].at = frame->bytes.length;
	}
	return true;
}

static void show(struct run *run, const char *label, const struct buffer *bytes, bool as_text)
{
	size_t shown = MIN(bytes->length, SHOWN_BYTES_MAX);
	if (!shown) {
		run_say(run, "%s: (no response)", label);
	} else if (as_text) {
		OWNED(text) char *quoted = hexdump_quoted(bytes->data, shown);
		run_say(run, "%s: %s", label, quoted);
	}
	for (size_t at = 0; !as_text && at < shown; at += HEXDUMP_ROW_BYTES) {
		size_t length = MIN(HEXDUMP_ROW_BYTES, shown - at);
		OWNED(text) char *pairs = hexdump_pairs(bytes->data + at, length, " ");
		OWNED(text) char *ascii = hexdump_ascii(bytes->data + at, length);
		run_say(run, "%s: %s  |%s|", label, pairs, ascii);
	}
	if (shown < bytes->length)
		run_say(run, "%s: and %zu more bytes", label, bytes->length - shown);
}

static bool send_frame(struct run *run, const struct words *words)
{
	OWNED(frame) struct frame frame = { 0 };
	if (!parse_words(run, words, &frame))
		return false;
	if (!frame.bytes.length)
		return words_usage(run, words);
	if (frame.algorithm && !add_crc(run, &frame))
		return false;
	if (frame.is_dry_run) {
		show(run, "TX (dry-run)", &frame.bytes, frame.shows_text);
		return run_set_value(run, hexdump_json(&frame.bytes));
	}
	OWNED(buffer) struct buffer reply = { 0 };
	bool is_cut_short = false;
	if (!frame_exchange(run, &frame, &reply, &is_cut_short))
		return false;
	if (run->is_rehearsal)
		return true;
	show(run, "TX", &frame.bytes, frame.shows_text);
	show(run, "RX", &reply, frame.shows_text);
	if (is_cut_short)
		run_say(run, "The device had not finished. read_serial_log has all that it said.");
	return run_set_value(run, hexdump_json(&reply)) &&
	       run_set_data(run, json_pack("{sI sI sb}", "sent", (json_int_t)frame.bytes.length,
					   "received", (json_int_t)reply.length, "truncated",
					   is_cut_short));
}

static char *as_hex(const struct crc *crc, uint64_t value)
{
	return xasprintf("0x%0*" PRIX64, (int)crc->width / 4, value);
}

/* Data with no quotes that is not hexadecimal is text, as far as any flag. */
static bool parse_data(struct run *run, const struct words *words, struct frame *out)
{
	OWNED(text) char *expanded = variables_expand(run, words->rest);
	if (!expanded || frame_parse(run, expanded, out))
		return expanded;
	if (!out->algorithm || strchr(expanded, '"'))
		return false;
	char *data = strstr(expanded, out->algorithm) + strlen(out->algorithm);
	char *flag = strstr(data, " --");
	if (flag && slash_is_output_word(flag + strlen(" --")))
		*flag = '\0';
	OWNED(text) char *text = text_trimmed(data);
	buffer_truncate(&out->bytes, 0);
	buffer_add_text(&out->bytes, text);
	out->pause_count = 0;
	run_say(run, "The data is not pairs of hexadecimal digits, so it counts as text.");
	return true;
}

static bool calculate(struct run *run, const struct words *words)
{
	OWNED(frame) struct frame frame = { 0 };
	struct crc_field field;
	if (!parse_data(run, words, &frame))
		return false;
	if (!frame.algorithm || frame.pause_count)
		return words_usage(run, words);
	if (!crc_field_parse(&field, frame.algorithm, &run->err))
		return false;
	if (!frame.bytes.length && !strchr(words->rest, '"'))
		buffer_add_text(&frame.bytes, CHECK_TEXT);
	const struct buffer *bytes = &frame.bytes;
	OWNED(text) char *value =
		as_hex(field.crc, crc_compute(field.crc, bytes->data, bytes->length));
	OWNED(buffer) struct buffer carried = { 0 };
	crc_field_add(&carried, &field, bytes->data, bytes->length);
	OWNED(text) char *pairs = hexdump_pairs(carried.data, carried.length, " ");
	run_say(run, "%s of %zu bytes is %s, sent as %s", field.crc->name, bytes->length, value,
		pairs);
	return run_set_value(run, json_string(value)) &&
	       run_set_data(run, json_pack("{ss sI so}", "name", field.crc->name, "length",
					   (json_int_t)bytes->length, "bytes_hex",
					   hexdump_json(&carried)));
}

static bool list_crcs(struct run *run, const struct words *words)
{
	const char *wanted = words_at(words, 0) ?: "";
	OWNED(text) char *glob = xasprintf(strpbrk(wanted, "*?[") ? "%s" : "*%s*", wanted);
	json_t *rows = json_array();
	for (const struct crc *crc = crcs; crc->name; crc++) {
		if (fnmatch(glob, crc->name, FNM_CASEFOLD) == 0 ||
		    (crc->aliases && strcasestr(crc->aliases, wanted)))
			json_array_append_new(rows,
					      json_pack("{ss si ss*}", "name", crc->name, "width",
							crc->width, "aliases", crc->aliases));
	}
	return run_set_value(run, json_integer((json_int_t)json_array_size(rows))) &&
	       run_set_data(run, rows);
}

static bool describe_crc(struct run *run, const struct words *words)
{
	struct crc_field field;
	if (!crc_field_parse(&field, words_at(words, 0), &run->err))
		return false;
	const struct crc *crc = field.crc;
	const struct {
		const char *name;
		uint64_t value;
	} parameters[] = {
		{ "poly", crc->poly },
		{ "init", crc->init },
		{ "xorout", crc->xor_out },
		{ "check", crc_compute(crc, CHECK_TEXT, strlen(CHECK_TEXT)) },
	};
	json_t *data = json_pack("{ss si sb sb ss}", "name", crc->name, "width", crc->width,
				 "refin", crc->is_reflected, "refout", crc->is_reflected,
				 "byte_order", field.is_big_endian ? "be" : "le");
	for (size_t i = 0; i < COUNT(parameters); i++) {
		OWNED(text) char *hex = as_hex(crc, parameters[i].value);
		run_say(run, "%s %s", parameters[i].name, hex);
		json_object_set_new(data, parameters[i].name,
				    hexdump_unsigned(parameters[i].value));
	}
	return run_set_value(run, json_string(crc->name)) && run_set_data(run, data);
}

const struct slash_handler proto_commands[] = {
	{ "proto.send", send_frame, true },
	{ "proto.crc.calc", calculate, false },
	{ "proto.crc.list", list_crcs, false },
	{ "proto.crc.info", describe_crc, false },
	{ 0 },
};

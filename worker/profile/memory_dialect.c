#include "worker/profile/memory_dialect.h"

#include <inttypes.h>
#include <stdlib.h>

#include "config/profile/python_regex.h"
#include "config/profile/template.h"
#include "worker/profile/exchange.h"
#include "worker/profile/hexdump.h"
#include "worker/profile/talk.h"

#define HINT "Fix the profile's `memory`."
#define PAIR "[0-9A-Fa-f]{2}"
#define ROW_START "^\\s*(?:0[xX])?(?P<addr>[0-9A-Fa-f]{1,16}):\\s*"
#define NATIVE_ROW ROW_START "(?P<hex>(?:" PAIR "\\s*)+)$"
/* Each pair stands alone, so that neither a column of text nor a whole word passes for a byte. */
#define USUAL_ROW ROW_START "(?P<hex>(?:" PAIR "\\s+)*" PAIR ")(?![^\\s|])"
#define USUAL_ERROR "(?i)^\\s*(err|error|fault)\\b"
#define USUAL_ROW_BYTES 16
#define USUAL_SETTLE_MS 100

static void release_dialect(struct memory_dialect **dialect)
{
	struct memory_dialect *old = TAKE(*dialect);
	if (!old)
		return;
	json_decref(old->block);
	json_decref(old->read);
	json_decref(old->write);
	release_regex(&old->row);
	release_regex(&old->error);
	release_regex(&old->ack);
	release_regex(&old->terminator);
	free(old);
}

static const char *text_or(const json_t *block, const char *key, const char *fallback)
{
	const char *text = get_text(block, key);
	return text && *text ? text : fallback;
}

static bool compile(struct regex **out, const char *pattern, struct error *err)
{
	*out = pattern ? python_regex_compile(pattern, false, "A pattern of `memory`", err) : NULL;
	return *out || !pattern;
}

static bool make_native(struct memory_dialect *dialect, struct error *err)
{
	dialect->is_native = true;
	dialect->row_bytes = SIZE_MAX;
	return compile(&dialect->row, NATIVE_ROW, err) &&
	       compile(&dialect->error, "^\\s*ERR\\b", err) &&
	       compile(&dialect->ack, "^\\s*OK\\s*$", err) &&
	       compile(&dialect->terminator, "^\\s*(OK\\s*$|ERR\\b)", err);
}

static size_t uses_of(const json_t *pieces, const char *name)
{
	size_t count = 0;
	size_t index;
	json_t *piece;
	json_array_foreach(pieces, index, piece)
		count += name ? same_text(get_text(piece, "name"), name) : json_is_object(piece);
	return count;
}

/* A placeholder that nothing fills would be left out, and the line would mean something else. */
static bool check_placeholders(const struct memory_dialect *dialect, struct error *err)
{
	const json_t *read = dialect->read;
	const json_t *write = dialect->write;
	if (!uses_of(read, "addr") || !uses_of(read, "len") ||
	    uses_of(read, "addr") + uses_of(read, "len") != uses_of(read, NULL))
		return fail(err, ERR_CONFIG, HINT,
			    "memory.read must use {addr} and {len}, and no other");
	size_t data = uses_of(write, "byte") + uses_of(write, "hex");
	if (write &&
	    (!uses_of(write, "addr") || !data ||
	     uses_of(write, "addr") + uses_of(write, "len") + data != uses_of(write, NULL)))
		return fail(err, ERR_CONFIG, HINT,
			    "memory.write must use {addr}, and {byte} or {hex}, and no other but "
			    "{len}");
	return true;
}

static bool make_templated(struct memory_dialect *dialect, struct error *err)
{
	const json_t *block = dialect->block;
	const char *write = text_or(block, "write", NULL);
	if (!(dialect->read = template_parse(text_or(block, "read", ""), err)) ||
	    (write && !(dialect->write = template_parse(write, err))) ||
	    !check_placeholders(dialect, err) ||
	    !compile(&dialect->row, text_or(block, "row", USUAL_ROW), err) ||
	    !compile(&dialect->error, text_or(block, "error", USUAL_ERROR), err) ||
	    !compile(&dialect->ack, text_or(block, "ack", NULL), err) ||
	    !compile(&dialect->terminator, text_or(block, "terminator", NULL), err))
		return false;
	dialect->writes_single_bytes = uses_of(dialect->write, "byte") > 0;
	dialect->row_bytes = get_int(block, "row_bytes") ?: USUAL_ROW_BYTES;
	const json_t *groups = regex_group_numbers(dialect->row);
	return (json_object_get(groups, "addr") && json_object_get(groups, "hex")) ||
	       fail(err, ERR_CONFIG, HINT, "memory.row must have the groups `addr` and `hex`");
}

static struct memory_dialect *dialect_new(json_t *block, struct error *err)
{
	const char *name = text_or(block, "dialect", "termapy");
	const char *endian = text_or(block, "endian", "le");
	OWNED(dialect) struct memory_dialect *dialect = xcalloc(1, sizeof(*dialect));
	dialect->block = json_incref(block);
	dialect->settle_ms = get_int(block, "settle_ms") ?: USUAL_SETTLE_MS;
	bool is_made = false;
	if (!same_text(endian, "le") && !same_text(endian, "be"))
		fail(err, ERR_CONFIG, HINT, "memory.endian must be le or be, not '%s'", endian);
	else if (same_text(name, "termapy"))
		is_made = make_native(dialect, err);
	else if (same_text(name, "template"))
		is_made = make_templated(dialect, err);
	else
		fail(err, ERR_CONFIG, HINT, "memory.dialect must be termapy or template, not '%s'",
		     name);
	return is_made ? TAKE(dialect) : NULL;
}

const struct memory_dialect *memory_dialect_current(struct error *err)
{
	/* It outlasts the call, since a late reply is still told by its patterns. */
	static struct memory_dialect *current;
	json_t *block = json_object_get(talk_profile(), "memory");
	if (current && current->block != block) {
		exchange_forget();
		release_dialect(&current);
	}
	current = current ?: dialect_new(block, err);
	return current;
}

bool memory_dialect_line(struct buffer *out, const struct memory_dialect *dialect, uint64_t address,
			 const char *bytes, size_t length, struct error *err)
{
	OWNED(text) char *hex = hexdump_pairs(bytes, bytes ? length : 0, "");
	if (dialect->is_native) {
		if (bytes)
			buffer_printf(out, "MEM.W 0x%" PRIX64 " %s", address, hex);
		else
			buffer_printf(out, "MEM.R 0x%" PRIX64 " %zu", address, length);
		return true;
	}
	if (address > INT64_MAX)
		return fail(err, ERR_ARGUMENT, "", "A template takes addresses of up to 63 bits");
	OWNED(json) json_t *values =
		json_pack("{sI sI ss si}", "addr", (json_int_t)address, "len", (json_int_t)length,
			  "hex", hex, "byte", bytes ? (unsigned char)bytes[0] : 0);
	return template_render(out, bytes ? dialect->write : dialect->read, values, err);
}

#include "worker/profile/memory_wire.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "proto/text.h"
#include "worker/profile/exchange.h"
#include "worker/profile/memory_value.h"
#include "worker/profile/talk.h"

#define MS_PER_BYTE 5 /* What a byte's share of a row takes at 9600 baud. */
#define LOG_HINT "read_serial_log has what the device said."

static struct awaited awaited_for(const struct memory_dialect *dialect, size_t length)
{
	return (struct awaited){
		.timeout_ms = talk_number("default_timeout_ms") + (int64_t)length * MS_PER_BYTE,
		.gap_ms = dialect->settle_ms,
		.terminator = dialect->terminator,
		.error_pattern = dialect->error,
	};
}

/* A profile that was loaded later could call any line a read, and so pass it by the gate. */
static bool is_trusted(const struct memory_dialect *dialect)
{
	return dialect->is_native || talk.active == talk.books[0];
}

static bool check_verdict(const struct memory_dialect *dialect, const struct reply *reply,
			  struct error *err)
{
	if (reply->error_line)
		return fail(err, ERR_COMMAND, "", "Device error: %.200s (to %.80s)",
			    reply->error_line, reply->sent);
	if (!reply->is_whole && !json_array_size(reply->lines))
		return fail(err, ERR_TIMEOUT, LOG_HINT, "No reply to %.80s", reply->sent);
	if (dialect->is_native && !reply->last_line)
		return fail(err, ERR_COMMAND, LOG_HINT,
			    "The reply to %.80s ends in neither OK nor ERR", reply->sent);
	return true;
}

/* The row that the dialect's pattern has just matched. */
static bool add_row(struct run *run, const struct memory_dialect *dialect, uint64_t expected,
		    struct buffer *out)
{
	OWNED(text) char *label = regex_named_group(dialect->row, "addr");
	OWNED(text) char *hex = regex_named_group(dialect->row, "hex");
	OWNED(buffer) struct buffer bytes = { 0 };
	uint64_t address;
	if (!label || !hex || !memory_parse_hex(label, &address) || !text_add_from_hex(&bytes, hex))
		return fail(&run->err, ERR_COMMAND, LOG_HINT,
			    "A row of the reply is not hexadecimal");
	if (address != expected)
		return fail(&run->err, ERR_COMMAND, LOG_HINT,
			    "The reply has a row for 0x%" PRIX64 " where 0x%" PRIX64 " was due",
			    address, expected);
	buffer_add(out, bytes.data, MIN(bytes.length, dialect->row_bytes));
	return true;
}

static bool take_rows(struct run *run, const struct memory_dialect *dialect,
		      const struct reply *reply, uint64_t address, size_t length,
		      struct buffer *out)
{
	OWNED(buffer) struct buffer bytes = { 0 };
	size_t index;
	json_t *line;
	json_array_foreach(reply->lines, index, line) {
		if (!regex_matches(dialect->row, json_string_value(line)))
			ear_shelve(json_string_value(line));
		else if (!add_row(run, dialect, address + bytes.length, &bytes))
			return false;
	}
	/* Many a monitor fills up its last row. */
	if (bytes.length < length || (bytes.length > length && dialect->is_native))
		return fail(&run->err, ERR_COMMAND, LOG_HINT,
			    "The reply to %.80s has %zu bytes instead of %zu", reply->sent,
			    bytes.length, length);
	buffer_add(out, bytes.data, length);
	return true;
}

static bool ask_for_rows(struct run *run, const struct memory_dialect *dialect, const char *line,
			 bool is_own_read, uint64_t address, size_t length, struct buffer *out)
{
	struct awaited awaited = awaited_for(dialect, length);
	OWNED(reply) struct reply reply;
	return exchange_run(run, line, &awaited, is_own_read, &reply) &&
	       (run->is_rehearsal || (check_verdict(dialect, &reply, &run->err) &&
				      take_rows(run, dialect, &reply, address, length, out)));
}

bool memory_wire_read(struct run *run, const struct memory_dialect *dialect, uint64_t address,
		      size_t length, struct buffer *out)
{
	OWNED(buffer) struct buffer line = { 0 };
	return memory_dialect_line(&line, dialect, address, NULL, length, &run->err) &&
	       ask_for_rows(run, dialect, line.data, is_trusted(dialect), address, length, out);
}

bool memory_wire_modify(struct run *run, const struct memory_dialect *dialect, uint64_t address,
			size_t size, uint64_t keep, uint64_t set, struct buffer *out)
{
	int digits = 2 * (int)size; /* They tell the device the word's size. */
	OWNED(text) char *line = xasprintf("MEM.M 0x%" PRIX64 " %0*" PRIX64 " %0*" PRIX64, address,
					   digits, keep, digits, set);
	return ask_for_rows(run, dialect, line, false, address, size, out);
}

static bool check_ack(struct run *run, const struct memory_dialect *dialect,
		      const struct reply *reply)
{
	bool is_acknowledged = !dialect->ack || regex_matches(dialect->ack, reply->last_line);
	size_t index;
	json_t *line;
	json_array_foreach(reply->lines, index, line) {
		if (regex_matches(dialect->ack, json_string_value(line)))
			is_acknowledged = true;
		else
			ear_shelve(json_string_value(line));
	}
	return is_acknowledged || fail(&run->err, ERR_COMMAND, LOG_HINT,
				       "The device did not acknowledge %.80s", reply->sent);
}

bool memory_wire_write(struct run *run, const struct memory_dialect *dialect, uint64_t address,
		       const char *bytes, size_t length)
{
	struct awaited awaited = awaited_for(dialect, length);
	awaited.terminator = dialect->terminator ?: dialect->ack;
	bool is_silence_good = !awaited.terminator;
	if (is_silence_good) {
		awaited.format = FORMAT_NONE;
		awaited.timeout_ms = dialect->settle_ms + (int64_t)length * MS_PER_BYTE;
	}
	OWNED(buffer) struct buffer line = { 0 };
	OWNED(reply) struct reply reply = { 0 };
	if (!memory_dialect_line(&line, dialect, address, bytes, length, &run->err) ||
	    !exchange_run(run, line.data, &awaited, false, &reply))
		return false;
	return run->is_rehearsal || (((is_silence_good && !reply.error_line) ||
				      check_verdict(dialect, &reply, &run->err)) &&
				     check_ack(run, dialect, &reply));
}

bool memory_wire_info(struct run *run, const struct memory_dialect *dialect, json_t **record,
		      struct error *why_not)
{
	struct awaited awaited = awaited_for(dialect, 0);
	OWNED(reply) struct reply reply;
	if (!exchange_run(run, "MEM.INFO", &awaited, true, &reply))
		return false;
	*record = NULL;
	if (run->is_rehearsal || !check_verdict(dialect, &reply, why_not))
		return true;
	fail(why_not, ERR_COMMAND, "", "The reply to MEM.INFO has no JSON object");
	size_t index;
	json_t *line;
	json_array_foreach(reply.lines, index, line) {
		OWNED(json) json_t *parsed = json_loads(json_string_value(line), 0, NULL);
		if (!*record && json_is_object(parsed))
			*record = TAKE(parsed);
		else
			ear_shelve(json_string_value(line));
	}
	return true;
}

#include "worker/profile/capture_wire.h"

#include <string.h>
#include <sys/param.h>

#include "proto/clock.h"
#include "proto/text.h"
#include "worker/console/console.h"
#include "worker/console/reader.h"
#include "worker/profile/talk.h"

#define GAP_MS 50
#define SETTLE_MS_MAX 5000
#define KEPT_BYTES_MAX (2 * KIB)
#define TEXT_COST_MAX (4 * KIB)
#define SAID_BYTES_MAX 256

struct traffic {
	uint64_t count;
	struct buffer kept; /* The first of them. */
};

struct wire {
	struct send_hook hook;
	struct traffic sent, received;
	struct cursor start;
	int64_t last_sent_ms;
};

static void release_wire(struct wire *wire)
{
	release_buffer(&wire->sent.kept);
	release_buffer(&wire->received.kept);
}

static void keep(struct traffic *traffic, const char *bytes, size_t length)
{
	buffer_add(&traffic->kept, bytes, MIN(length, KEPT_BYTES_MAX - traffic->kept.length));
}

static void start_now(struct wire *wire)
{
	console_drain();
	wire->start = console_log(NULL)->end;
}

static bool on_send(struct send_hook *hook, struct run *run, const struct buffer *bytes)
{
	struct wire *wire = CONTAINER_OF(hook, struct wire, hook);
	if (!wire->sent.count)
		start_now(wire);
	wire->sent.count += bytes->length;
	wire->last_sent_ms = clock_steady_ms();
	keep(&wire->sent, buffer_text(bytes), bytes->length);
	return true;
}

/* The gap counts from the first byte, so that a slow device is not taken for a silent one. */
static bool settle(struct run *run, const struct wire *wire, int64_t gap_ms)
{
	int64_t began_ms = clock_steady_ms();
	int64_t first_due_ms =
		MAX(began_ms + gap_ms, wire->last_sent_ms + talk_number("default_timeout_ms"));
	for (;;) {
		bool awaits_first =
			wire->sent.count && console_log(NULL)->end.bytes == wire->start.bytes;
		int64_t quiet_ms = MAX(began_ms, console_last_byte_at()) + gap_ms;
		int64_t until_ms =
			MIN(began_ms + SETTLE_MS_MAX, awaits_first ? first_due_ms : quiet_ms);
		if (!gap_ms || clock_steady_ms() >= until_ms)
			return true;
		if (!run_pump(run, until_ms))
			return false;
	}
}

static void read_answer(struct wire *wire)
{
	const struct log *log = console_log(NULL);
	OWNED(reader) struct reader reader;
	reader_init(&reader, log, &wire->start);
	wire->received.count = log->end.bytes - wire->start.bytes;
	for (struct record record; wire->received.kept.length < KEPT_BYTES_MAX &&
				   reader_next(&reader, &record) && record.kind != RECORD_LOSS;) {
		if (record.kind == RECORD_DATA)
			keep(&wire->received, record.bytes, record.length);
	}
}

static void add_escaped(struct buffer *out, unsigned char byte)
{
	static const char special[] = "\r\n\t\\'";
	const char *found = byte ? strchr(special, byte) : NULL;
	if (found)
		buffer_printf(out, "\\%c", "rnt\\'"[found - special]);
	else if (byte >= ' ' && byte <= '~')
		buffer_add(out, &byte, 1);
	else
		buffer_printf(out, "\\x%02x", byte);
}

static void say(struct run *run, const char *label, const struct traffic *traffic)
{
	OWNED(buffer) struct buffer hex = { 0 };
	OWNED(buffer) struct buffer text = { 0 };
	size_t length = MIN(traffic->kept.length, SAID_BYTES_MAX);
	for (size_t i = 0; i < length; i++) {
		buffer_printf(&hex, "%02x ", (unsigned char)traffic->kept.data[i]);
		add_escaped(&text, traffic->kept.data[i]);
	}
	run_say(run, "%s (%llu): %s '%s'%s", label, (unsigned long long)traffic->count,
		buffer_text(&hex), buffer_text(&text), length < traffic->count ? " ..." : "");
}

static json_t *text_of(const struct traffic *traffic)
{
	const char *bytes = buffer_text(&traffic->kept);
	return text_json(bytes, text_head_within(bytes, traffic->kept.length, TEXT_COST_MAX));
}

static json_t *describe(const struct traffic *sent, const struct traffic *received)
{
	OWNED(text) char *sent_hex = text_hex(buffer_text(&sent->kept), sent->kept.length);
	OWNED(text) char *received_hex =
		text_hex(buffer_text(&received->kept), received->kept.length);
	return json_pack("{sI sI ss ss so so sb}", "tx_bytes", (json_int_t)sent->count, "rx_bytes",
			 (json_int_t)received->count, "tx_hex", sent_hex, "rx_hex", received_hex,
			 "tx_text", text_of(sent), "rx_text", text_of(received), "truncated",
			 sent->kept.length < sent->count ||
				 received->kept.length < received->count);
}

bool capture_wire(struct run *run, const struct words *words)
{
	const char *command = get_text(words->named, "cmd");
	int64_t gap_ms = GAP_MS;
	if (!command || !*command)
		return words_usage(run, words);
	if (!slash_duration(run, get_text(words->named, "wait_gap"), "wait_gap", &gap_ms))
		return false;
	if (gap_ms > SETTLE_MS_MAX)
		return run_fail(run, "wait_gap may be at most 5s");
	if (run->is_rehearsal)
		return run_inner_line(run, command);

	OWNED(wire) struct wire wire = { .hook.before_send = on_send };
	start_now(&wire);
	/* A reply that its profile does not understand is the usual reason to look. */
	bool succeeded = run_hooked_line(run, command, &wire.hook);
	if (!succeeded && (!wire.sent.count || run_must_stop(run)))
		return false;
	if (!succeeded)
		run_say(run, "%s: failed: %s", command, run->err.message);
	if (!settle(run, &wire, gap_ms))
		return false;
	read_answer(&wire);
	say(run, "TX", &wire.sent);
	say(run, "RX", &wire.received);
	return run_set_value(run, NULL) && run_set_data(run, describe(&wire.sent, &wire.received));
}

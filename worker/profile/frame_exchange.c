#include "worker/profile/frame_exchange.h"

#include <sys/param.h>

#include "proto/clock.h"
#include "worker/console/commands.h"
#include "worker/console/console.h"
#include "worker/console/reader.h"
#include "worker/profile/ear.h"
#include "worker/profile/exchange.h"
#include "worker/profile/gate.h"
#include "worker/profile/talk.h"

#define REPLY_MS_MAX 5000 /* For a device that never falls silent. */
#define WIRE_BITS_PER_BYTE 11

struct sending {
	const struct frame *frame;
	struct cursor start;        /* Of the log, as the first piece left. */
	uint64_t before_last_piece; /* What came earlier may be an echo, and ends no wait. */
	int64_t gone_at_ms;
};

static struct buffer part_of(const struct frame *frame, size_t start, size_t end)
{
	struct buffer part = { 0 };
	buffer_add(&part, frame->bytes.data + start, end - start);
	return part;
}

static size_t end_of_piece(const struct frame *frame, size_t index)
{
	return index < frame->pause_count ? frame->pauses[index].at : frame->bytes.length;
}

static bool judge_part(struct run *run, const struct frame *frame, size_t start, size_t end)
{
	if (start == end || end - start == frame->bytes.length)
		return true;
	OWNED(buffer) struct buffer part = part_of(frame, start, end);
	OWNED(passage) struct passage asked = { .is_confirmed = run->is_confirmed };
	return gate_judge(&asked, &part) || asked.err.kind == ERR_BUSY || run_refuse(run, &asked);
}

/* In a pause a device may act on what it has or forget it, and a cancel may end the frame. */
static bool judge_around_pauses(struct run *run, const struct frame *frame)
{
	for (size_t i = 0; i < frame->pause_count; i++) {
		size_t at = frame->pauses[i].at;
		if (!judge_part(run, frame, 0, at) ||
		    !judge_part(run, frame, at, end_of_piece(frame, i + 1)) ||
		    !judge_part(run, frame, at, frame->bytes.length) || !run_pump(run, 0))
			return false;
	}
	return true;
}

/* A write returns while its bytes are still queued, but a pause is meant for the wire. */
static int64_t wire_ms(size_t length)
{
	const struct port *port = console_port(&(struct error){ 0 });
	int64_t rate = port ? get_int(port->settings, "baudrate") : 0;
	return rate > 0 ? (int64_t)length * WIRE_BITS_PER_BYTE * 1000 / rate : 0;
}

static bool send_pieces(struct run *run, void *context)
{
	struct sending *sending = context;
	const struct frame *frame = sending->frame;
	set_int(run->request->body, "line_delay_ms", 0); /* 0A and 0D end no line here. */
	sending->start = console_log(NULL)->end;
	for (size_t i = 0, start = 0; i <= frame->pause_count; start = end_of_piece(frame, i++)) {
		OWNED(buffer) struct buffer piece = part_of(frame, start, end_of_piece(frame, i));
		if (piece.length)
			sending->before_last_piece = console_log(NULL)->end.bytes;
		if (!commands_send(run->request, &piece, &run->err))
			return false;
		int64_t queued_ms = wire_ms(piece.length);
		sending->gone_at_ms = clock_steady_ms() + queued_ms;
		if (i < frame->pause_count &&
		    !run_sleep(run, queued_ms + frame->pauses[i].duration_ms))
			return false;
	}
	return true;
}

static bool await_gap(struct run *run, const struct sending *sending, bool *is_cut_short)
{
	int64_t first_byte_by_ms = sending->gone_at_ms + talk_number("default_timeout_ms");
	int64_t give_up_ms = NEVER;
	for (;;) {
		console_drain();
		uint64_t end = console_log(NULL)->end.bytes;
		int64_t now_ms = clock_steady_ms();
		bool has_begun = end > sending->before_last_piece;
		int64_t until_ms = has_begun ? console_last_byte_at() + talk_number("frame_gap_ms")
					     : first_byte_by_ms;
		if (has_begun && give_up_ms == NEVER)
			give_up_ms = now_ms + REPLY_MS_MAX + talk_number("frame_gap_ms");
		*is_cut_short =
			end - sending->start.bytes > FRAME_REPLY_BYTES_MAX || now_ms >= give_up_ms;
		if (*is_cut_short || now_ms >= until_ms)
			return true;
		if (!console_port(&run->err))
			return has_begun;
		if (!run_pump(run, MIN(until_ms, give_up_ms)))
			return false;
	}
}

static bool read_reply(struct run *run, const struct cursor *start, struct buffer *out)
{
	OWNED(reader) struct reader reader;
	reader_init(&reader, console_log(NULL), start);
	for (struct record record;
	     out->length < FRAME_REPLY_BYTES_MAX && reader_next(&reader, &record);) {
		if (record.kind == RECORD_LOSS)
			return exchange_fail_as_lost(run);
		if (record.kind == RECORD_DATA)
			buffer_add(out, record.bytes,
				   MIN(record.length, FRAME_REPLY_BYTES_MAX - out->length));
	}
	return true;
}

/* The reply must not come again as events. */
static void pass_over_heard(void)
{
	struct heard heard;
	while (ear_next(&heard) || ear_take_unfinished(&heard))
		continue;
}

bool frame_exchange(struct run *run, const struct frame *frame, struct buffer *reply,
		    bool *is_cut_short)
{
	if (!judge_around_pauses(run, frame))
		return false;
	struct sending sending = { .frame = frame };
	run->keeps_reply = true;
	bool succeeded = run_send_by(run, &frame->bytes, false, send_pieces, &sending);
	run->keeps_reply = false;
	if (succeeded && !run->is_rehearsal) {
		succeeded = await_gap(run, &sending, is_cut_short) &&
			    read_reply(run, &sending.start, reply);
		if (succeeded)
			pass_over_heard();
		if (!reply->length)
			exchange_note_sent(false);
	}
	ear_leave("between_calls");
	return succeeded;
}

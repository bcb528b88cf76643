#include "worker/profile/exchange.h"

#include <string.h>
#include <sys/param.h>

#include "proto/clock.h"
#include "worker/console/console.h"
#include "worker/profile/debt.h"
#include "worker/profile/encoding.h"
#include "worker/profile/talk.h"

#define GAP_MS 50
#define LINES_GAP_MS 100
#define STALLED_MS 250 /* A line, or a wait for a prompt never yet seen, that has gone quiet. */
#define CLEAR_SILENCE_MS_MIN 1000
#define TALKATIVE_FOR_MS 10000

/* The gathering of one reply. */
struct hearing {
	struct run *run;
	struct reply *reply;
	int64_t deadline_ms;
	/* What suits both this command and an unanswered one. It counts if nothing else comes. */
	struct reply doubted;
	bool awaits_other_prompt; /* The next one ends something that was not this reply. */
	bool took_unended;
};

static int64_t last_sent_ms;
static bool owes_prompt;
static enum echo_habit habit;
static bool leaves_replies_unended;
static bool was_expected;          /* The latest send was a write_serial with `expect`. */
static int64_t talkative_until_ms; /* It has lately said something unasked. */

void exchange_forget(void)
{
	debt_forget_shape();
}

static bool on_stray(const struct heard *heard)
{
	const struct reply *owed = debt_reply();
	bool is_echo = owed && echo_is(&owed->echo, heard->text, strlen(heard->text));
	if (*heard->text) /* It may be the rest of what seemed to have no end. */
		leaves_replies_unended = false;
	if (*heard->text && !owed)
		talkative_until_ms = clock_steady_ms() + TALKATIVE_FOR_MS;
	owes_prompt &= !heard->is_prompt;
	if (debt_hear(heard) && owed && owed->is_whole) {
		owes_prompt = *talk_prompt() && !heard->is_prompt;
		debt_settle();
	}
	return !is_echo;
}

void exchange_note_sent(bool is_awaited)
{
	last_sent_ms = clock_steady_ms();
	was_expected = false;
	ear_observe_strays(on_stray);
	if (!is_awaited)
		debt_note_unasked(FORMAT_TEXT, last_sent_ms);
}

void exchange_note_written(bool has_expect)
{
	exchange_note_sent(false);
	was_expected = has_expect;
}

void exchange_inherit(const char *folder)
{
	if (folder && debt_inherit(folder))
		ear_observe_strays(on_stray);
}

/* When the silence will have been long enough, if nothing more comes. NEVER if none can end it. */
static int64_t quiet_at(const struct reply *reply)
{
	const struct awaited *awaited = &reply->awaited;
	bool awaits_prompt = *talk_prompt() && !reply->has_prompt && !reply->is_overdue;
	bool awaits_echo = reply_lacks_echo(reply);
	bool more_is_sure = (awaits_prompt && ear_prompt_count()) || (awaits_echo && debt_reply());
	if (!reply->could_be_whole || more_is_sure)
		return NEVER;
	int64_t usual_ms = awaited->format == FORMAT_LINES ? LINES_GAP_MS : GAP_MS;
	int64_t gap_ms = awaited->gap_ms ?: usual_ms;
	if (awaits_prompt || awaits_echo || *ear_unfinished())
		gap_ms = MAX(gap_ms, STALLED_MS);
	return console_last_byte_at() + gap_ms;
}

/* Only a command that reads a reply gives a line that nobody waited for its whole grace. */
static int64_t debt_ends_at(const struct run *run)
{
	bool was_heard_out = was_expected && console_last_byte_at() >= last_sent_ms;
	bool are_both_silent = run->expects_silence && debt_reply()->awaited.format == FORMAT_NONE;
	return debt_awaited_until(run->keeps_reply && !was_heard_out && !are_both_silent);
}

/* When the device will be ready for a command, if nothing more comes. */
static int64_t clear_at(const struct run *run)
{
	int64_t at_ms = MAX(last_sent_ms + talk_number("cmd_delay_ms"), ear_booting_until());
	if (debt_reply())
		at_ms = MAX(at_ms, MIN(debt_ends_at(run), quiet_at(debt_reply())));
	if (owes_prompt && ear_prompt_count())
		at_ms = MAX(at_ms, console_last_byte_at() + BRIEF_GRACE_MS);
	return at_ms;
}

static bool is_mid_line(void)
{
	const char *begun = ear_unfinished();
	size_t length = strlen(begun);
	while (length && begun[length - 1] == ' ')
		length--;
	return length && !strchr(">$#%", begun[length - 1]);
}

bool exchange_await_quiet(struct run *run)
{
	console_drain();
	ear_leave("pre_send_drain");
	/* A device that never stops talking must still get its command. */
	int64_t give_up_ms = MAX(clear_at(run), clock_steady_ms() + STALLED_MS);
	if (debt_reply())
		give_up_ms = MAX(give_up_ms, debt_ends_at(run));
	for (;;) {
		int64_t line_ends_ms = is_mid_line() ? console_last_byte_at() + STALLED_MS : 0;
		int64_t until_ms = MIN(give_up_ms, MAX(clear_at(run), line_ends_ms));
		if (clock_steady_ms() >= until_ms)
			break;
		if (!run_pump(run, until_ms))
			return false;
	}
	debt_review();
	ear_cut_off();
	ear_leave("between_calls");
	if (run->keeps_reply)
		ear_attend();
	return true;
}

static bool send_line(struct run *run, const char *line, bool is_own_read)
{
	OWNED(buffer) struct buffer bytes = { 0 };
	const json_t *eol = talk_line_end();
	if (!encoding_encode(&bytes, line, &run->err))
		return false;
	buffer_add(&bytes, json_string_value(eol), json_string_length(eol));
	return run_send(run, &bytes, is_own_read);
}

bool exchange_send(struct run *run, const char *line)
{
	return send_line(run, line, false);
}

bool exchange_send_command(struct run *run, const char *line)
{
	if (!exchange_send(run, line))
		return false;
	if (!run->is_rehearsal && habit != ECHO_UNUSUAL)
		debt_await_echo(line);
	return true;
}

static void drop_doubted(struct hearing *hearing)
{
	reply_disown(&hearing->doubted);
	release_reply(&hearing->doubted);
}

/* What has come is the late reply to an earlier command, unless the device never heard that one. */
static void start_over(struct hearing *hearing, const struct heard *last)
{
	struct reply *reply = hearing->reply;
	debt_forgive();
	hearing->awaits_other_prompt = *talk_prompt() && !last->is_prompt;
	if (reply_is_recognised(reply))
		reply_set_aside(reply, &hearing->doubted);
	else
		reply_disown(reply);
	/* The device only now turns to this command. */
	int64_t renewed_ms = clock_steady_ms() + reply->awaited.timeout_ms;
	hearing->deadline_ms = MIN(renewed_ms, hearing->run->deadline_ms - STALLED_MS);
}

/* Returns whether the prompt is the end of something else. */
static bool pass_over_prompt(struct hearing *hearing)
{
	struct reply *reply = hearing->reply;
	bool is_stale = owes_prompt && !reply->has_echo && !json_array_size(reply->lines);
	owes_prompt = false;
	if (!hearing->awaits_other_prompt)
		return is_stale && !debt_reply();
	hearing->awaits_other_prompt = false;
	hearing->doubted.has_prompt = true;
	reply_disown(reply);
	return true;
}

static void take(struct hearing *hearing, const struct heard *heard)
{
	struct reply *reply = hearing->reply;
	if (heard->is_prompt && pass_over_prompt(hearing))
		return;
	bool had_echo = reply->has_echo;
	reply_add(reply, heard);
	if (reply->has_echo && !had_echo) {
		drop_doubted(hearing);
		hearing->awaits_other_prompt = false;
	} else if (heard->ends_boot && !had_echo) {
		reply_disown(reply);
		hearing->awaits_other_prompt = *talk_prompt();
	} else if (!reply->awaited.id && debt_hear(heard)) {
		start_over(hearing, heard);
	}
}

/* A line with no end counts at the deadline; sooner only from a device that has left one so. */
static void take_stalled(struct hearing *hearing, bool is_late)
{
	const struct reply *reply = hearing->reply;
	int64_t quiet_ms = clock_steady_ms() - console_last_byte_at();
	if (reply->could_be_whole || !(is_late || leaves_replies_unended) ||
	    quiet_ms < (is_late ? LINES_GAP_MS : STALLED_MS))
		return;
	bool is_wanted = *ear_unfinished() && reply_fits(reply, ear_unfinished());
	struct heard heard;
	if ((is_wanted || (is_late && is_mid_line())) && ear_take_unfinished(&heard)) {
		hearing->took_unended = true;
		take(hearing, &heard);
	}
}

/* Whole lines have come that are not what is awaited, and there is no sign that they are events. */
static bool seems_wrong(const struct reply *reply)
{
	return json_array_size(reply->lines) && !reply->could_be_whole &&
	       !reply->awaited.terminator && !is_mid_line() && !reply_lacks_echo(reply) &&
	       clock_steady_ms() >= talkative_until_ms;
}

/* When a wrong answer is clearly all. A slow device has half of its time-out after any line. */
static int64_t given_up_at(const struct reply *reply)
{
	if (!seems_wrong(reply) || (*talk_prompt() && ear_prompt_count()))
		return NEVER;
	return console_last_byte_at() + MAX(CLEAR_SILENCE_MS_MIN, reply->awaited.timeout_ms / 2);
}

static bool gather(struct hearing *hearing)
{
	struct run *run = hearing->run;
	const struct reply *reply = hearing->reply;
	for (;;) {
		for (struct heard heard; !reply->is_whole && ear_next(&heard);)
			take(hearing, &heard);
		if (reply->is_whole)
			return true;
		int64_t now_ms = clock_steady_ms();
		take_stalled(hearing, now_ms >= hearing->deadline_ms);
		int64_t until_ms =
			MIN(hearing->deadline_ms, MIN(quiet_at(reply), given_up_at(reply)));
		if (reply->is_whole || now_ms >= until_ms)
			return true;
		if (!console_port(&run->err))
			return reply->could_be_whole || reply->awaited.format == FORMAT_NONE;
		if (!run_pump(run, MIN(until_ms, now_ms + STALLED_MS / 2)))
			return false;
	}
}

static void settle_doubt(struct hearing *hearing)
{
	struct reply *reply = hearing->reply;
	bool has_second = reply_is_recognised(reply) ||
			  (reply->could_be_whole && !hearing->doubted.has_prompt);
	if (!hearing->doubted.lines || has_second) {
		drop_doubted(hearing);
		return;
	}
	reply_disown(reply);
	release_reply(reply);
	*reply = hearing->doubted;
	run_say(hearing->run,
		"An earlier command went unanswered, and this may be its late reply.");
}

static void note_debt(const struct hearing *hearing, bool is_answered, bool was_stopped)
{
	const struct reply *reply = hearing->reply;
	const struct awaited *awaited = &reply->awaited;
	int64_t quiet_ms = clock_steady_ms() - console_last_byte_at();
	debt_forgive();
	if (awaited->id) /* That tells a late reply apart. */
		return;
	if (is_answered) {
		if (reply->error_line && awaited->terminator && !reply->is_whole &&
		    !reply->has_prompt)
			debt_note_terminator(reply, hearing->deadline_ms);
	} else if (awaited->format == FORMAT_NONE) {
		debt_note_unasked(FORMAT_NONE, last_sent_ms);
		debt_await_echo(reply->has_echo ? "" : reply->sent);
	} else if (!was_stopped && seems_wrong(reply) &&
		   quiet_ms >= MIN(STALLED_MS, awaited->timeout_ms / 2)) {
		debt_note_misanswered(reply);
	} else {
		debt_note_unanswered(reply);
	}
}

static void close_exchange(const struct hearing *hearing, bool was_stopped)
{
	const struct reply *reply = hearing->reply;
	bool is_answered = !was_stopped && (reply->is_whole || reply->could_be_whole);
	if (is_answered && !reply->awaited.keeps_echo)
		habit = reply->has_echo ? ECHO_USUAL : ECHO_UNUSUAL;
	if (is_answered)
		leaves_replies_unended = hearing->took_unended;
	owes_prompt = *talk_prompt() && !reply->has_prompt;
	note_debt(hearing, is_answered, was_stopped);
}

bool exchange_fail_as_lost(struct run *run)
{
	return fail(&run->err, ERR_STORAGE, "Make room on the state folder's disk.",
		    "It was sent, but the log lost a part of the reply");
}

static bool hear_out(struct run *run, struct reply *reply)
{
	struct hearing hearing = { run, reply,
				   .deadline_ms = clock_steady_ms() + reply->awaited.timeout_ms };
	reply->habit = reply->awaited.keeps_echo ? ECHO_UNKNOWN : habit;
	uint64_t refused_bytes = console_log(NULL)->refused_bytes;
	bool succeeded = gather(&hearing);
	if (succeeded && reply->awaited.format != FORMAT_NONE &&
	    console_log(NULL)->refused_bytes > refused_bytes)
		succeeded = exchange_fail_as_lost(run);
	if (succeeded)
		settle_doubt(&hearing);
	else
		drop_doubted(&hearing);
	close_exchange(&hearing, !succeeded);
	if (succeeded)
		reply_narrow(reply);
	else /* Nobody will read it. */
		reply_disown(reply);
	return succeeded;
}

bool exchange_run(struct run *run, const char *line, const struct awaited *awaited,
		  bool is_own_read, struct reply *out)
{
	reply_init(out, awaited, line);
	run->keeps_reply = true;
	run->expects_silence = awaited->format == FORMAT_NONE;
	bool is_sent = send_line(run, line, is_own_read);
	run->keeps_reply = run->expects_silence = false;
	bool succeeded = is_sent && (run->is_rehearsal || hear_out(run, out));
	ear_leave("between_calls");
	return succeeded;
}

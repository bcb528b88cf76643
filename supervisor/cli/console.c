/* boardmux console: a live terminal on a device's log, beside whoever else uses the device. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "proto/clock.h"
#include "proto/file.h"
#include "proto/text.h"
#include "supervisor/cli/keyboard.h"
#include "supervisor/cli/typing.h"
#include "supervisor/cli/verdict.h"
#include "supervisor/tools/follow.h"

#define DEFAULT_LINES 20
#define ESCAPE_KEY CONTROL('T')
#define KEYS_HELP                                                                        \
	"Ctrl-T, then: q quit, t timestamps, r reset, b break, d diagnose, z suspend,\n" \
	"   ? this help, Ctrl-T or Ctrl-] to send that key. Ctrl-] by itself quits."
#define LAST_KEYS_MS 1000
#define FAREWELL_MS 1500

/* A crash report is decoded, and piped input is done with, once the board falls quiet. */
#define REPORT_QUIET_MS 200
#define REPORT_MS_MAX 1500
#define ANSWER_QUIET_MS 1000
#define ANSWER_MS_MAX 5000

struct console {
	struct session session;
	struct screen screen;
	struct typing typing;
	const char *device_id;
	json_t *news;                                /* The latest data of follow_console. */
	int64_t follow_id, command_id, diagnosis_id; /* Requests under way, or 0. */
	json_t *decoded;                             /* The crash that was last shown. */
	int64_t output_ms, fault_ms, input_done_ms;  /* On the steady clock, or 0. */
	bool is_read_only, reads_input, has_read_input, is_escaped, wants_verdict, quits;
};

static json_t *hindrances(const struct console *console)
{
	return json_object_get(console->news, "hindrances");
}

static json_t *for_device(const struct console *console, json_t *arguments)
{
	set_text(arguments, "device_id", console->device_id);
	return arguments;
}

static void show_mark(struct console *console, const json_t *piece)
{
	struct screen *screen = &console->screen;
	const char *detail = get_text(piece, "detail") ?: "";
	screen_restart(screen);
	if (!get_text(piece, "mark"))
		screen_notice(screen, BAD, "%lld bytes were lost: the log no longer holds them",
			      (long long)get_int(piece, "lost_bytes"));
	else
		screen_notice(screen, BOLD, "%s%s%s", get_text(piece, "mark"), *detail ? ": " : "",
			      detail);
	if (get_flag(piece, "is_boot")) {
		typing_drop(&console->typing, "restarting");
		release_json(&console->decoded);
		console->fault_ms = 0;
	}
}

static void show_pieces(struct console *console, const json_t *pieces)
{
	size_t index;
	json_t *piece;
	json_array_foreach(pieces, index, piece) {
		OWNED(buffer) struct buffer bytes = { 0 };
		if (get_text(piece, "hex") && text_add_from_hex(&bytes, get_text(piece, "hex")))
			screen_add(&console->screen, &bytes, get_int(piece, "time_ms"));
		else
			show_mark(console, piece);
		console->output_ms = clock_steady_ms();
	}
	screen_flush(&console->screen);
}

static void show_lease(struct console *console)
{
	const char *holder = get_text(hindrances(console), "holder");
	OWNED(text) char *left =
		terminal_duration(get_int(json_object_get(console->news, "lease"), "remaining_s"));
	if (holder)
		screen_notice(&console->screen, WARNING, "read-only: reserved by %s, %s left",
			      holder, left);
	else
		screen_notice(&console->screen, GOOD, "the lease has ended; writable again");
}

static void show_changes(struct console *console, const json_t *before)
{
	const json_t *now = hindrances(console);
	const char *trouble = get_text(now, "trouble");
	const char *busy = get_text(now, "busy");
	if (console->typing.has_told && get_text(before, "busy") && !json_object_size(now))
		screen_notice(&console->screen, GOOD, "keys are sent again");
	if (!json_equal(before, now) && !busy)
		console->typing.has_told = false;
	if (!console->is_read_only &&
	    !same_text(get_text(before, "holder"), get_text(now, "holder")))
		show_lease(console);
	if (trouble && !same_text(get_text(before, "trouble"), trouble)) {
		screen_notice(&console->screen, WARNING, "%s", trouble);
		if (*(get_text(now, "hint") ?: ""))
			screen_notice(&console->screen, FAINT, "%s", get_text(now, "hint"));
	}
	if (same_text(busy, "released") && !same_text(get_text(before, "busy"), busy))
		screen_notice(&console->screen, WARNING, "the port is released to other programs");
}

/* The next are asked for first, so that they are on their way while these are shown. */
static void take_news(struct console *console, json_t *news)
{
	OWNED(json) json_t *before = console->news;
	console->news = json_incref(news);
	json_t *place =
		json_pack("{ss* ss* sO*}", "cursor", get_text(news, "cursor"), "line_cursor",
			  get_text(news, "line_cursor"), "hindrances", hindrances(console));
	console->follow_id =
		session_start_call(&console->session, "follow_console", for_device(console, place));
	show_pieces(console, json_object_get(news, "pieces"));
	show_changes(console, json_object_get(before, "hindrances"));
	if (get_flag(news, "has_fault") && !console->fault_ms)
		console->fault_ms = clock_steady_ms();
}

/* Unasked, a board that crashes over and over is decoded once, without what is on the screen. */
static void show_diagnosis(struct console *console, json_t *data)
{
	const char *verdict = get_text(data, "verdict");
	if (!console->wants_verdict) {
		json_object_del(data, "evidence");
		json_object_del(data, "next_step");
		if (same_text(verdict, "HEALTHY") || same_text(verdict, "UNKNOWN") ||
		    json_equal(data, console->decoded))
			return;
		json_decref(console->decoded);
		console->decoded = json_incref(data);
	}
	OWNED(text) char *here = path_real(".");
	screen_break(&console->screen);
	verdict_print(stderr, data, here);
	terminal_print(stderr, PLAIN, "\n");
}

static void take_answer(struct console *console, int64_t id, json_t *data, const struct error *err)
{
	if (!data)
		screen_notice(&console->screen, WARNING, "%s", err->message);
	if (id == console->command_id) {
		console->command_id = 0;
		return;
	}
	if (data)
		show_diagnosis(console, data);
	console->diagnosis_id = 0;
	console->wants_verdict = false;
}

/* A supervisor that is leaving gives up its devices first, which is not the reason to tell. */
static bool lose_device(struct console *console, struct error *err)
{
	struct error next = { 0 };
	console->session.patience_ms = FAREWELL_MS;
	session_drain(&console->session, &next);
	if (next.kind == ERR_NO_SUPERVISOR)
		*err = next;
	return false;
}

static bool receive(struct console *console, struct error *err)
{
	OWNED(json) json_t *message = session_receive(&console->session, err);
	int64_t id = get_int(message, "id");
	if (!id)
		return message;
	OWNED(json) json_t *result = session_result_of(message, err);
	OWNED(json) json_t *data = session_data_of(result, err);
	if (id == console->typing.write_id)
		return typing_answered(&console->typing, data ? NULL : err);
	if (id == console->command_id || id == console->diagnosis_id)
		take_answer(console, id, data, err);
	else if (id == console->follow_id && data)
		take_news(console, data);
	else if (id == console->follow_id)
		return lose_device(console, err);
	return true;
}

/* Like a key, a command must not wait for a job and then strike. */
static const char *why_no_command(const struct console *console)
{
	if (console->is_read_only)
		return "watched read-only";
	if (get_text(hindrances(console), "building"))
		return "building";
	return console->command_id ? "busy" : get_text(hindrances(console), "busy");
}

/* Takes `arguments`. */
static void command(struct console *console, const char *tool, json_t *arguments)
{
	OWNED(json) json_t *owned = for_device(console, arguments);
	const char *why = why_no_command(console);
	if (why)
		screen_notice(&console->screen, WARNING, "not while %s is %s", console->device_id,
			      why);
	else
		console->command_id = session_start_call(&console->session, tool, TAKE(owned));
}

static void diagnose(struct console *console)
{
	if (!console->diagnosis_id)
		console->diagnosis_id = session_start_call(&console->session, "diagnose_device",
							   for_device(console, json_object()));
}

static void type(struct console *console, char key)
{
	if (!console->is_read_only)
		typing_add(&console->typing, key, get_text(console->news, "eol"));
	else if (key == CONTROL('C'))
		console->quits = true;
}

static void obey(struct console *console, char key)
{
	struct screen *screen = &console->screen;
	switch (key) {
	case 'q':
		console->quits = true;
		break;
	case 't':
		screen->has_timestamps = !screen->has_timestamps;
		screen_notice(screen, FAINT, "timestamps %s",
			      screen->has_timestamps ? "on" : "off");
		break;
	case 'r':
		command(console, "reset_device", json_pack("{si}", "wait_ms", INT32_MAX));
		break;
	case 'b':
		command(console, "control_port", json_pack("{ss}", "action", "break"));
		break;
	case 'd':
		console->wants_verdict = true;
		diagnose(console);
		break;
	case 'z':
		screen_break(screen);
		kill(0, SIGTSTP); /* The whole job, as Ctrl-Z would. */
		break;
	case ESCAPE_KEY:
	case CONTROL(']'):
		type(console, key);
		break;
	default:
		screen_notice(screen, FAINT, KEYS_HELP);
	}
}

static void press(struct console *console, char key)
{
	bool was_escaped = console->is_escaped;
	console->is_escaped = !was_escaped && key == ESCAPE_KEY;
	if (was_escaped)
		obey(console, key);
	else if (key == CONTROL(']'))
		console->quits = true;
	else if (key != ESCAPE_KEY)
		type(console, key);
}

static void read_input(struct console *console)
{
	bool is_keyboard = console->typing.is_keyboard;
	char bytes[4096];
	keyboard_take();
	ssize_t got = read(STDIN_FILENO, bytes, sizeof(bytes));
	if (got < 0 && (errno == EINTR || errno == EAGAIN))
		return;
	console->reads_input = got > 0;
	console->has_read_input |= got > 0;
	console->quits = got <= 0 && is_keyboard;
	for (ssize_t i = 0; i < got && !console->quits; i++) {
		if (is_keyboard)
			press(console, bytes[i]);
		else
			type(console, bytes[i]);
	}
}

static int64_t quiet_at(const struct console *console, int64_t since_ms, int64_t quiet_ms,
			int64_t most_ms)
{
	return MIN(MAX(console->output_ms, since_ms) + quiet_ms, since_ms + most_ms);
}

/* These two return when to call again at the latest. */
static int64_t decode_when_due(struct console *console)
{
	if (!console->fault_ms || console->diagnosis_id || get_text(hindrances(console), "busy"))
		return NEVER;
	int64_t due_ms = quiet_at(console, console->fault_ms, REPORT_QUIET_MS, REPORT_MS_MAX);
	if (clock_steady_ms() < due_ms)
		return due_ms;
	console->fault_ms = 0;
	diagnose(console);
	return NEVER;
}

/* Input that was empty from the start, such as /dev/null, asks only to watch. */
static int64_t quit_when_due(struct console *console)
{
	if (console->reads_input || !console->has_read_input || !typing_is_done(&console->typing) ||
	    console->diagnosis_id)
		return NEVER;
	console->input_done_ms = console->input_done_ms ?: clock_steady_ms();
	int64_t due_ms = quiet_at(console, console->input_done_ms, ANSWER_QUIET_MS, ANSWER_MS_MAX);
	console->quits |= clock_steady_ms() >= due_ms;
	return due_ms;
}

/* Returns how long poll() may wait. */
static int do_what_is_due(struct console *console)
{
	int64_t typing_ms = typing_advance(&console->typing, hindrances(console));
	int64_t decoding_ms = decode_when_due(console);
	int64_t quitting_ms = quit_when_due(console);
	int64_t due_ms = MIN(typing_ms, MIN(decoding_ms, quitting_ms));
	return due_ms == NEVER ? -1 : (int)MAX(0, due_ms - clock_steady_ms());
}

static bool converse(struct console *console, struct error *err)
{
	while (!console->quits && !console->screen.failure) {
		int timeout_ms = do_what_is_due(console);
		bool has_message = session_has_message(&console->session);
		bool wants_input = console->reads_input && !typing_is_full(&console->typing);
		struct pollfd sources[] = { { console->session.fd, POLLIN, 0 },
					    { wants_input ? STDIN_FILENO : -1, POLLIN, 0 },
					    { STDOUT_FILENO, 0, 0 } };
		poll(sources, COUNT(sources), has_message ? 0 : timeout_ms);
		/* Keys come first, so that they meet the hindrances of the time they were typed. */
		if (sources[1].revents) {
			read_input(console);
			typing_advance(&console->typing, hindrances(console));
		}
		if ((has_message || sources[0].revents) && !receive(console, err))
			return false;
		console->quits |= sources[2].revents != 0; /* Its reader has left, as head does. */
	}
	errno = console->screen.failure;
	return !errno || errno == EPIPE ||
	       fail(err, ERR_STORAGE, "", "cannot write the output: %m");
}

/* Keys that came just before the quit still count, as in a paste. */
static void finish_typing(struct console *console)
{
	struct typing *typing = &console->typing;
	int64_t give_up_ms = clock_steady_ms() + LAST_KEYS_MS;
	console->session.patience_ms = LAST_KEYS_MS;
	do
		typing_advance(typing, hindrances(console));
	while (!typing_is_done(typing) && clock_steady_ms() < give_up_ms &&
	       receive(console, &(struct error){ 0 }));
}

static bool run_console(struct console *console, int lines, struct error *err)
{
	OWNED(json) json_t *first =
		session_data(&console->session, "follow_console",
			     for_device(console, json_pack("{si}", "lines", lines)), err);
	if (!first)
		return false;
	keyboard_take();
	if (console->typing.is_keyboard)
		screen_notice(&console->screen, FAINT,
			      "%s%s: Ctrl-T q quits, Ctrl-T ? lists the keys", console->device_id,
			      console->is_read_only ? ", read-only" : "");
	take_news(console, first);
	bool ended_well = converse(console, err);
	if (ended_well)
		finish_typing(console);
	screen_break(&console->screen);
	keyboard_restore();
	return ended_well;
}

static bool parse_lines(int *out, const char *text, struct error *err)
{
	char *end = "";
	long number = text ? strtol(text, &end, 10) : DEFAULT_LINES;
	*out = (int)number;
	return (!*end && number >= 0 && number <= FOLLOW_LINES_MAX) ||
	       fail(err, ERR_ARGUMENT, "", "--lines takes a number from 0 to %d", FOLLOW_LINES_MAX);
}

int console_main(const struct options *options)
{
	struct error err;
	int lines;
	if (!parse_lines(&lines, options->lines, &err))
		return complain_of(&err);
	bool is_keyboard = isatty(STDIN_FILENO);
	struct console console = {
		.device_id = options->words[0],
		.typing = { .session = &console.session,
			    .screen = &console.screen,
			    .device_id = options->words[0],
			    .is_keyboard = is_keyboard },
		.is_read_only = options->read_only,
		.reads_input = is_keyboard || !options->read_only,
	};
	screen_init(&console.screen, options->timestamps);
	bool ended_well =
		session_open(&console.session, options, &err) && run_console(&console, lines, &err);
	if (console.follow_id) /* A relay would wait for its answer. */
		session_cancel(&console.session, console.follow_id);
	release_session(&console.session);
	release_screen(&console.screen);
	typing_release(&console.typing);
	json_decref(console.news);
	json_decref(console.decoded);
	if (ended_well)
		return EXIT_OK;
	return console.follow_id ? complain(&err, EXIT_FAILED) : complain_of(&err);
}

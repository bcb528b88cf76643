/* Tools that write to a console, and work its port. */
#include <string.h>

#include "config/keys.h"
#include "proto/text.h"
#include "supervisor/fleet/handover.h"
#include "supervisor/tools/turn.h"

#define EXPECT_MS 3000
#define QUICK_ANSWER_MS 5
#define WRITTEN_BYTES_MAX (64 * KIB)
#define TIME_OUT_NOTE "The time ran out with no match; output is what did arrive."
#define LOSS_WARNING                                                                           \
	"the bytes were sent, but the log lost a part of what came back, which may have held " \
	"the answer; make room on the state folder's disk"
#define OMISSION_NOTE \
	"output is the newest part; read_serial_log from omitted_cursor gives the rest."
#define ECHO_NOTE " A line equal to the text was hidden as its echo; send hex to see it."

/* `own_eol` may be NULL. */
static bool gather_bytes(struct buffer *out, const json_t *arguments, const json_t *own_eol,
			 struct error *err)
{
	const char *text = get_text(arguments, "text");
	const char *hex = get_text(arguments, "hex");
	if (!text == !hex)
		return fail(err, ERR_ARGUMENT, "Pass text for a line, or hex for exact bytes.",
			    "exactly one of text and hex is required");
	if (hex && !text_add_from_hex(out, hex))
		return fail(err, ERR_ARGUMENT, "Write it as in \"01 a0 ff\".",
			    "hex must be pairs of hexadecimal digits");
	if (out->length > WRITTEN_BYTES_MAX)
		return fail(err, ERR_ARGUMENT, "Send it in parts.", "hex must be at most 64 KiB");
	buffer_add_text(out, text ?: "");
	const char *eol = get_text(arguments, "eol");
	if (eol)
		buffer_add_text(out, text_line_end(eol));
	else if (text && own_eol)
		buffer_add(out, json_string_value(own_eol), json_string_length(own_eol));
	else if (text)
		buffer_add_text(out, "\n");
	return true;
}

static void on_answer(struct exchange *exchange, json_t *result, const struct error *err)
{
	struct turn *turn = TURN_OF(exchange);
	struct error fault;
	if (!result) {
		turn_fail(turn, err);
		return;
	}
	json_t *data = json_incref(result);
	if (get_int(data, "omitted_bytes"))
		json_object_set(data, "omitted_cursor", json_object_get(data, "from"));
	json_object_del(data, "from");
	if (get_int(data, "lost_bytes"))
		set_text(data, "warning", LOSS_WARNING);
	else if (!get_flag(data, "matched") && get_text(turn->call->arguments, "expect"))
		set_text(data, "note",
			 get_flag(data, "hid_echo") ? TIME_OUT_NOTE ECHO_NOTE : TIME_OUT_NOTE);
	else if (get_int(data, "omitted_bytes"))
		set_text(data, "note", OMISSION_NOTE);
	json_object_del(data, "hid_echo");
	if (capture_fault(turn->console, &fault))
		set_text(data, "warning", fault.message);
	turn_succeed(turn, data);
}

static void pass_on_refusal(struct turn *turn, const json_t *result)
{
	struct call *call = turn->call;
	struct error err;
	if (!error_from_json(&err, json_object_get(result, "refusal")))
		fail(&err, ERR_WORKER, "Call again.", "the worker gave no reply");
	json_t *data = json_object_get(result, "data");
	if (get_flag(result, "is_confirmable") && call->consent == CONSENT_UNASKED) {
		turn_ask(turn, data);
		return;
	}
	turn_end(turn);
	call_fail(call, &err, json_is_object(data) ? json_incref(data) : NULL);
}

static void on_written(struct exchange *exchange, json_t *result, const struct error *err)
{
	struct turn *turn = TURN_OF(exchange);
	const json_t *arguments = turn->call->arguments;
	json_t *cursor = json_object_get(result, "from");
	json_t *expect = json_object_get(arguments, "expect");
	const json_t *timeout = json_object_get(arguments, "timeout_ms");
	bool wants_hex = get_text(arguments, "hex");
	if (!result || get_flag(result, "matched"))
		on_answer(exchange, result, err);
	else if (!json_is_string(cursor))
		pass_on_refusal(turn, result);
	else if (!expect && !timeout)
		turn_succeed(turn,
			     json_pack("{sb ss ss* sO}", "matched", false, "output", "",
				       "output_hex", wants_hex ? "" : NULL, "cursor", cursor));
	else
		worker_watch(&turn->console->worker, exchange, MSG_EXPECT,
			     json_pack("{sO sO* sO* sb}", "cursor", cursor, "expect", expect,
				       "echo", json_object_get(arguments, "text"), "wants_hex",
				       wants_hex),
			     timeout ? json_integer_value(timeout) : EXPECT_MS, on_answer);
}

static void send_bytes(struct turn *turn)
{
	const json_t *serial = turn->config->serial;
	OWNED(buffer) struct buffer bytes = { 0 };
	gather_bytes(&bytes, turn->call->arguments,
		     json_object_get(turn->config->dialogue ?: serial, "eol"),
		     &(struct error){ 0 });
	OWNED(text) char *hex = text_hex(bytes.data, bytes.length);
	/* A quick answer saves a round trip. A slow one gets a watch, which can be resumed. */
	const json_t *arguments = turn->call->arguments;
	json_t *body = json_pack(
		"{ss sO* sO* si}", "hex", hex, "expect", json_object_get(arguments, "expect"),
		"echo", json_object_get(arguments, "text"), "duration_ms", QUICK_ANSWER_MS);
	set_flag(body, "wants_hex", get_text(arguments, "hex"));
	set_int(body, "char_delay_ms", get_int(serial, "char_delay_ms"));
	set_int(body, "line_delay_ms", get_int(serial, "line_delay_ms"));
	capture_note_prod(&turn->console->capture);
	set_flag(body, "confirm", call_is_confirmed(turn->call));
	typed_ask(turn->config, &turn->exchange, MSG_WRITE, body, on_written);
}

static void write_serial(struct call *call)
{
	OWNED(buffer) struct buffer bytes = { 0 };
	struct error err;
	if (gather_bytes(&bytes, call->arguments, NULL, &err) &&
	    regex_check(get_text(call->arguments, "expect"), "expect", &err))
		turn_take(call, CONSOLE_CAPTURED, CAN_SERIAL, send_bytes);
	else
		call_fail(call, &err, NULL);
}

static int64_t value_of(const json_t *arguments)
{
	return get_flag(arguments, "value") ? 1 : get_int(arguments, "value");
}

static void on_controlled(struct exchange *exchange, json_t *result, const struct error *err)
{
	struct turn *turn = TURN_OF(exchange);
	const json_t *arguments = turn->call->arguments;
	const char *action = get_text(arguments, "action");
	struct error fault;
	if (!err && same_text(action, "reopen") && capture_refusal(turn->console, &fault)) {
		fault.kind = ERR_PORT;
		err = &fault;
	}
	if (err) {
		turn_fail(turn, err);
		return;
	}
	if (same_text(action, "baudrate"))
		capture_override(turn->console, action, json_integer(value_of(arguments)));
	turn_succeed(turn, json_pack("{ss sO* sb}", "control", action, "value",
				     json_object_get(arguments, "value"), "released",
				     same_text(action, "release")));
}

static void work_port(struct turn *turn)
{
	const json_t *arguments = turn->call->arguments;
	const char *action = get_text(arguments, "action");
	struct worker *worker = &turn->console->worker;
	struct error err;
	if (!turn->config->serial) {
		fail(&err, ERR_ARGUMENT, "reset_device restarts it.",
		     "%s is a virtual board, and has no port to control", turn->config->id);
		turn_fail(turn, &err);
	} else if (!same_text(action, "reopen") && !typed_may_change(turn->config, &err)) {
		turn_fail(turn, &err);
	} else if (same_text(action, "release")) {
		handover_withhold(turn->console, turn->config, &turn->exchange, on_controlled);
	} else if (same_text(action, "reopen")) {
		handover_resume(turn->console);
		worker_ask(worker, &turn->exchange, MSG_RECLAIM, NULL, on_controlled);
	} else {
		capture_note_prod(&turn->console->capture);
		worker_ask(worker, &turn->exchange, MSG_CONTROL,
			   json_pack("{ss sI}", "action", action, "value",
				     (json_int_t)value_of(arguments)),
			   on_controlled);
	}
}

static bool check_value(const json_t *arguments, struct error *err)
{
	const char *action = get_text(arguments, "action");
	const json_t *value = json_object_get(arguments, "value");
	if (same_text(action, "dtr") || same_text(action, "rts"))
		return (value && value_of(arguments) <= 1) ||
		       fail(err, ERR_ARGUMENT,
			    "Pass 1 or true to assert the line, else 0 or false.",
			    "%s needs a value of 0 or 1", action);
	if (same_text(action, "baudrate"))
		return json_integer_value(value) ||
		       fail(err, ERR_ARGUMENT, "Pass one such as 115200.",
			    "baudrate needs a value in bits a second");
	return !same_text(action, "break") || json_integer_value(value) <= BREAK_MS_MAX ||
	       fail(err, ERR_ARGUMENT, "Leave value out for 250 ms.",
		    "a break may last at most %d ms", BREAK_MS_MAX);
}

static void control_port(struct call *call)
{
	struct error err;
	/* Opening a port only to let go of it would reset many a board. */
	bool releases = same_text(get_text(call->arguments, "action"), "release");
	if (check_value(call->arguments, &err))
		turn_take(call, releases ? CONSOLE_AS_IT_IS : CONSOLE_CAPTURED, CAN_SERIAL,
			  work_port);
	else
		call_fail(call, &err, NULL);
}

/* clang-format off */
static const struct tool tools[] = {
	{ .name = "write_serial", .title = "Write Serial",
	  .doc = "Sends a line or bytes to the console. With expect, answers as soon as later output "
		 "fits it, and gives that output without echo or colour codes.",
	  .params = FIELDS(
		OPTIONAL_DEVICE_ID_PARAM,
		{ "text", FIELD_TEXT, .may_be_blank = true, .max = WRITTEN_BYTES_MAX,
		  .doc = "Sent with the line end." },
		{ "hex", FIELD_TEXT, .max = 6 * WRITTEN_BYTES_MAX, .doc = "Exact bytes, in place of text; adds output_hex." },
		{ "eol", FIELD_TEXT, .may_be_blank = true, .max = EOL_MAX,
		  .doc = "The line end; by default the device's, else LF. \"\" sends none." },
		{ "expect", REGEX_PARAM, .doc = "A regex to wait for; it may fit an unfinished line." },
		{ "timeout_ms", FIELD_INT, .max = FIELD_MS_MAX,
		  .doc = "How long to wait for expect (default 3000), or else to collect output." },
		{ "confirm", FIELD_BOOL, .doc = "The user has agreed to a destructive command." }),
	  .destructive = true, .is_command = true, .is_audited = true,
	  .sole_ability = CAN_SERIAL, .run = write_serial },
	{ .name = "control_port", .title = "Control Port",
	  .doc = "Releases the serial port to other programs until reopen or a flash; sets DTR, RTS "
		 "or the baud rate; or sends a break.",
	  .params = FIELDS(
		OPTIONAL_DEVICE_ID_PARAM,
		{ "action", FIELD_TEXT, .required = true, .doc = "What to do.",
		  .choices = CHOICES("release", "reopen", "dtr", "rts", "break", "baudrate") },
		{ "value", FIELD_INT, .or_bool = true, .max = INT32_MAX,
		  .doc = "1 or 0 for dtr and rts; the baud rate; a break's length in ms." }),
	  .destructive = true, .is_command = true, .is_audited = true,
	  .sole_ability = CAN_SERIAL, .run = control_port },
	{ 0 },
};
/* clang-format on */

const struct tool_family port_family = { tools, CAN_SERIAL };

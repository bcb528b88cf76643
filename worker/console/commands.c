#include "worker/console/commands.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proto/clock.h"
#include "proto/text.h"
#include "worker/console/console.h"
#include "worker/console/expect.h"

#define BLOCKED_MS_MAX 3000

static void (*sent_observer)(const char *bytes, size_t length);

void commands_observe(void (*observer)(const char *bytes, size_t length))
{
	sent_observer = observer;
}

static bool await_room(struct request *request, int64_t give_up_ms, struct error *err)
{
	if (clock_steady_ms() >= give_up_ms)
		return fail(err, ERR_PORT,
			    "Check serial.flow_control, and that the board reads its input.",
			    "the port has taken nothing for 3 s, so only a part was sent");
	console_await_room();
	return request_pump(request, give_up_ms, err);
}

static bool send_all(struct request *request, const char *bytes, size_t length, struct error *err)
{
	OWNED(buffer) struct buffer wire = { 0 };
	int64_t give_up_ms = clock_steady_ms() + BLOCKED_MS_MAX;
	struct port *port = console_port(err);
	if (port)
		port_encode(port, &wire, bytes, length);
	if (port && sent_observer)
		sent_observer(bytes, length);
	while (port && wire.length) {
		ssize_t written = write(port->fd, wire.data, wire.length);
		if (written > 0) {
			buffer_consume(&wire, written);
			give_up_ms = clock_steady_ms() + BLOCKED_MS_MAX;
		} else if (written < 0 && errno != EAGAIN && errno != EINTR) {
			return fail(err, ERR_PORT, "Check the cable.", "writing failed: %m");
		} else if (!await_room(request, give_up_ms, err)) {
			return false;
		}
		port = console_port(err);
	}
	return port;
}

static bool ends_line(const struct buffer *bytes, size_t at)
{
	return bytes->data[at] == '\n' || (bytes->data[at] == '\r' && bytes->data[at + 1] != '\n');
}

/* How far the bytes from `start` go out without a pause. */
static size_t end_of_piece(const struct buffer *bytes, size_t start, bool pauses_after_lines)
{
	for (size_t at = start; pauses_after_lines && at < bytes->length; at++) {
		if (ends_line(bytes, at))
			return at + 1;
	}
	return bytes->length;
}

bool commands_send(struct request *request, const struct buffer *bytes, struct error *err)
{
	int64_t char_ms = get_int(request->body, "char_delay_ms");
	int64_t line_ms = get_int(request->body, "line_delay_ms");
	for (size_t start = 0, end = 0; end < bytes->length; start = end) {
		end = char_ms ? start + 1 : end_of_piece(bytes, start, line_ms > 0);
		if (!send_all(request, bytes->data + start, end - start, err))
			return false;
		int64_t pause_ms = char_ms + (ends_line(bytes, end - 1) ? line_ms : 0);
		if (pause_ms && !request_sleep(request, pause_ms, err))
			return false;
	}
	return true;
}

void command_write(struct request *request)
{
	OWNED(buffer) struct buffer bytes = { 0 };
	struct error err;
	text_add_from_hex(&bytes, get_text(request->body, "hex"));
	console_drain(); /* Older output must not satisfy an expect. */
	if (!console_port(&err)) {
		request_fail(request, &err);
		return;
	}
	json_t *from = cursor_json(&console_log(NULL)->end);
	json_object_set_new(request->body, "cursor", from);
	bool is_sent = commands_send(request, &bytes, &err);
	if (!is_sent || !get_text(request->body, "expect")) {
		request_answer(request, is_sent, json_pack("{sO}", "from", from), &err);
		return;
	}
	request_become_watch(request);
	expect_answer(request);
}

static bool control(struct request *request, struct error *err)
{
	const char *action = get_text(request->body, "action");
	int64_t value = get_int(request->body, "value");
	struct port *port = console_port(err);
	if (!port)
		return false;
	if (same_text(action, "baudrate"))
		return port_set_baudrate(port, value, err);
	if (!same_text(action, "break"))
		return port_set_line(port, same_text(action, "dtr") ? LINE_DTR : LINE_RTS, value,
				     err);
	return port_set_line(port, LINE_BREAK, true, err) &&
	       request_hold(request, value ?: BREAK_MS, err) && (port = console_port(err)) &&
	       port_set_line(port, LINE_BREAK, false, err);
}

void command_control(struct request *request)
{
	struct error err;
	request_answer(request, control(request, &err), NULL, &err);
}

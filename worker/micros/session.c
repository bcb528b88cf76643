#include "worker/micros/session.h"

#include <string.h>
#include <sys/param.h>

#include "config/micros/section.h"
#include "proto/clock.h"
#include "worker/micros/peer.h"
#include "worker/micros/wire.h"

#define REPLY_MAX MIB
#define UNASKED_MAX (256 * KIB) /* Between two commands. Past it, a new connection is cheaper. */
#define BUSY_PAUSE_MS 250
#define FAREWELL_MS 2000

#define MAY_HAVE_RUN "The command may have run, and was not sent again. Check before repeating it."
#define WRONG_BOARD "Another board has this address. Run discover_devices, or correct the config."
#define PASSWORD_HINT "Pass `password`, or have the user set micros.password_env for this device."

static const json_t *board;
static struct peer peer;
static struct prompt prompt;
static char *password_used; /* So that a call gains nothing from the login of an earlier one. */
static char *new_address;

void session_init(const json_t *settings)
{
	board = settings;
}

void session_close(void)
{
	peer_close(&peer);
	prompt = (struct prompt){ 0 };
	release_text(&password_used);
}

static int64_t deadline(const struct request *request)
{
	return clock_steady_ms() + get_int(request->body, "timeout_ms");
}

static bool fail_closed(struct error *err)
{
	return fail(err, ERR_NETWORK, MAY_HAVE_RUN,
		    "Socket closed before a complete response was received.");
}

static bool await_bytes(struct request *request, int64_t until_ms, struct error *err)
{
	if (peer.received > REPLY_MAX)
		return fail(err, ERR_NETWORK, MAY_HAVE_RUN,
			    "The board sent over 1 MiB with no prompt.");
	do {
		if (clock_steady_ms() >= until_ms)
			return fail(err, ERR_TIMEOUT, MAY_HAVE_RUN, "Socket read timed out.");
		if (!request_pump(request, until_ms, err))
			return false;
	} while (!peer_has_news(&peer));
	return peer_receive(&peer) || fail_closed(err);
}

/* Progress goes to every client. Only a module call can have caused it, so only that keeps it. */
static bool read_to_prompt(struct request *request, int64_t until_ms, bool keeps_progress,
			   struct buffer *reply, struct error *err)
{
	OWNED(buffer) struct buffer line = { 0 };
	bool is_stale = peer.inbox.length; /* A progress line that began before the command. */
	peer.received = 0;
	for (enum wire_item item; (item = wire_next(&peer.inbox, &line, &prompt)) != WIRE_PROMPT;) {
		if (item == WIRE_INCOMPLETE) {
			if (!await_bytes(request, until_ms, err))
				return false;
			continue;
		}
		if (line.length && !is_stale && (item == WIRE_LINE || keeps_progress))
			buffer_printf(reply, "%s\n", line.data);
		is_stale = false;
	}
	return true;
}

static bool send_command(const char *text, struct error *err)
{
	return peer_send(&peer, text) || fail_closed(err);
}

static bool ask(struct request *request, const char *text, struct buffer *reply, struct error *err)
{
	return send_command(text, err) &&
	       read_to_prompt(request, deadline(request), false, reply, err);
}

static bool connect_once(struct request *request, int64_t until_ms, struct error *err)
{
	session_close();
	if (!peer_dial(&peer, get_text(board, "host"), get_int(board, "port"), err))
		return false;
	while (peer.state != PEER_CONNECTED) {
		if (clock_steady_ms() >= until_ms)
			return fail(err, ERR_TIMEOUT, PEER_HINT, "Connection timed out: %s:%d",
				    peer.host, peer.port);
		if (!request_pump(request, until_ms, err) || !peer_advance(&peer, err))
			return false;
	}
	release_text(&new_address);
	new_address = peer_address(&peer);
	OWNED(buffer) struct buffer greeting = { 0 };
	if (read_to_prompt(request, until_ms, false, &greeting, err))
		return true;
	if (err->kind == ERR_CANCELLED)
		return false;
	if (strstr(buffer_text(&greeting), WIRE_BUSY))
		return fail(err, ERR_BUSY, "Nothing was sent. Close other clients, or try again.",
			    "The board at %s:%d is busy: all its connections are in use.",
			    peer.host, peer.port);
	return fail(err, err->kind, "Nothing was sent. The board may be busy, or not run micrOS.",
		    "Cannot read micrOS prompt from %s:%d", peer.host, peer.port);
}

static bool connect_patiently(struct request *request, struct error *err)
{
	int64_t until_ms = deadline(request);
	struct error busy = { 0 };
	while (!connect_once(request, until_ms, err)) {
		if (err->kind == ERR_TIMEOUT && busy.kind == ERR_BUSY)
			*err = busy;
		if (err->kind != ERR_BUSY || clock_steady_ms() + BUSY_PAUSE_MS >= until_ms)
			return false;
		busy = *err;
		if (!request_sleep(request, BUSY_PAUSE_MS, err))
			return false;
	}
	return true;
}

static const char *expected(const char *key)
{
	const char *value = get_text(board, key);
	return value && !starts_with(value, "__") && !strstr(value, "__simulator__") ? value : NULL;
}

/* Before the login, so that no other board is told the password. */
static bool check_identity(struct request *request, struct error *err)
{
	const char *name = expected("name"), *uid = expected("uid");
	OWNED(text) char *stem = name ? xasprintf("%.*s", (int)strcspn(name, "."), name) : NULL;
	if (name && !same_text(prompt.name, name) && !same_text(prompt.name, stem))
		return fail(err, ERR_NETWORK, WRONG_BOARD,
			    "Prompt mismatch: device %s, prompt %s $", name, prompt.name);
	if (!uid)
		return true;
	OWNED(buffer) struct buffer answer = { 0 };
	if (!ask(request, "hello", &answer, err))
		return fail(err, err->kind, "No command was sent.", "%s", err->message);
	if (answer.length)
		buffer_truncate(&answer, strcspn(answer.data, "\n"));
	OWNED(text) char *found = wire_uid(buffer_text(&answer));
	return same_text(found, uid) ||
	       fail(err, ERR_NETWORK, WRONG_BOARD, "UID mismatch: device %s, board %s", uid,
		    found ?: "unknown");
}

static const char *password_of(const struct request *request)
{
	const char *given = get_text(request->body, "password");
	return given && *given ? given : get_text(board, "password");
}

static bool log_in(struct request *request, struct error *err)
{
	const char *password = password_of(request);
	if (!password || !*password)
		return fail(err, ERR_FORBIDDEN, PASSWORD_HINT,
			    "Connection %s $ - AuthFailed: the board needs a password.",
			    prompt.name);
	/* The tail of a longer one could arrive as a command. */
	OWNED(buffer) struct buffer answer = { 0 };
	if (strlen(password) <= PASSWORD_MAX && !ask(request, password, &answer, err) &&
	    !strstr(buffer_text(&answer), "AuthFailed"))
		return fail(err, err->kind, "No command was sent.", "%s", err->message);
	if (prompt.mode != SHELL_PLAIN)
		return fail(err, ERR_FORBIDDEN, PASSWORD_HINT, "Connection %s $ - AuthFailed",
			    prompt.name);
	password_used = xstrdup(password);
	return true;
}

/* Takes in what came unasked. An eviction shows here, while it is still safe to connect again. */
static bool is_reusable(const struct request *request)
{
	if (peer.state != PEER_CONNECTED ||
	    (password_used && !same_text(password_used, password_of(request))))
		return false;
	peer.received = 0;
	for (size_t before = 1; peer.received != before;) {
		before = peer.received;
		if (!peer_receive(&peer) || peer.received > UNASKED_MAX)
			return false;
	}
	OWNED(buffer) struct buffer line = { 0 };
	enum wire_item item;
	do
		item = wire_next(&peer.inbox, &line, &prompt);
	while (item == WIRE_PROGRESS_LINE);
	return item == WIRE_INCOMPLETE && wire_is_quiet(&peer.inbox);
}

/* The policy judged each command for one mode. In the other it could mean anything. */
static bool check_mode(enum shell_mode wanted, struct error *err)
{
	return prompt.mode == wanted ||
	       fail(err, ERR_NETWORK, "The connection was closed, and nothing more was sent.",
		    "The board's prompt shows that it is not in the mode that it should be in.");
}

static bool enter_mode(struct request *request, enum shell_mode mode, struct error *err)
{
	OWNED(buffer) struct buffer answer = { 0 };
	return prompt.mode == mode ||
	       (ask(request, mode == SHELL_CONFIGURING ? "conf" : "noconf", &answer, err) &&
		check_mode(mode, err));
}

static bool prepare(struct request *request, const struct step *step, struct error *err)
{
	if (!is_reusable(request) &&
	    !(connect_patiently(request, err) && check_identity(request, err)))
		return false;
	if (prompt.mode == SHELL_LOCKED && same_text(step->text, "hello") && !step->is_configuring)
		return true;
	return (prompt.mode != SHELL_LOCKED || log_in(request, err)) &&
	       enter_mode(request, step->is_configuring ? SHELL_CONFIGURING : SHELL_PLAIN, err);
}

/* A board that restarts may lose its last words, and may not close the connection. */
static bool await_farewell(struct request *request, struct buffer *reply, struct error *err)
{
	int64_t until_ms = MIN(deadline(request), clock_steady_ms() + FAREWELL_MS);
	return read_to_prompt(request, until_ms, false, reply, err) || err->kind != ERR_CANCELLED;
}

static bool exchange(struct request *request, const struct step *step, struct buffer *reply,
		     struct error *err)
{
	enum shell_mode mode = prompt.mode;
	if (!send_command(step->text, err))
		return false;
	if (step->ends_connection)
		return await_farewell(request, reply, err);
	return read_to_prompt(request, deadline(request), step->is_module_call, reply, err) &&
	       check_mode(mode, err);
}

bool session_take_step(struct request *request, const struct step *step, struct buffer *reply,
		       struct error *err)
{
	bool succeeded =
		prepare(request, step, err) && (!step->text || exchange(request, step, reply, err));
	/* After a failure, a late reply would be taken for that of the next command. */
	if (!succeeded || step->ends_connection)
		session_close();
	return succeeded;
}

char *session_take_address(void)
{
	return TAKE(new_address);
}

void session_rest(struct request *request)
{
	struct error ignored;
	if (prompt.mode == SHELL_CONFIGURING && !enter_mode(request, SHELL_PLAIN, &ignored))
		session_close();
}

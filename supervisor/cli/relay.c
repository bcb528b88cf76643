#include "supervisor/cli/relay.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/clock.h"
#include "proto/hangup.h"
#include "proto/outbox.h"
#include "supervisor/cli/ledger.h"
#include "supervisor/cli/reach.h"
#include "supervisor/fleet/journal.h"
#include "supervisor/mcp/control.h"

#define READ_SIZE (64 * KIB)
#define BACKLOG_MAX MIB /* Past this, the other side waits. */
#define RESUBSCRIBE_MS 1000
#define GONE "the supervisor has gone"

static struct {
	struct session *session; /* Its `fd` is -1 while there is no supervisor. */
	const struct options *options;
	unsigned reach;
	struct ledger ledger;
	struct buffer requests;
	bool is_mid_request; /* One too large to hold is passed on in pieces, to be refused. */
	struct outbox to_client, to_supervisor;
	ev_io from_client, from_supervisor, hangup;
	ev_timer resubscribe;
	bool input_ended, was_told_goodbye;
	enum { RELAYING, DRAINING, DONE } state;
	int status;
} relay;

static void allow(ev_io *watcher, bool is_allowed)
{
	if (is_allowed)
		ev_io_start(EV_DEFAULT, watcher);
	else
		ev_io_stop(EV_DEFAULT, watcher);
}

static size_t take_answer(const char *line, size_t length)
{
	if (!starts_with(line, EVENT_LINE_START)) {
		if (ledger_note_answer(&relay.ledger, line, length))
			buffer_add(&relay.to_client.pending, line, length);
		return length;
	}
	relay.was_told_goodbye |= starts_with(line, EVENT_LINE_START "\"" EVENT_STOPPING "\"");
	journal_write_line(line, length);
	return length;
}

static void pass_answers(void)
{
	struct buffer *inbox = &relay.session->inbox;
	for (const char *end; (end = memchr(buffer_text(inbox), '\n', inbox->length));)
		buffer_consume(inbox, take_answer(inbox->data, end + 1 - inbox->data));
	outbox_flush(&relay.to_client);
}

static void lose_supervisor(const char *message)
{
	ev_io_stop(EV_DEFAULT, &relay.from_supervisor);
	outbox_release(&relay.to_supervisor);
	release_session(relay.session);
	bool had_unanswered = json_object_size(relay.ledger.unanswered);
	ledger_fail_unanswered(&relay.ledger, message, &relay.to_client.pending);
	outbox_flush(&relay.to_client);

	bool is_expected = relay.was_told_goodbye || (relay.input_ended && !had_unanswered);
	if (!is_expected)
		journal_notice("supervisor_lost", NULL, had_unanswered ? message : GONE);
	if (is_expected || relay.input_ended || !(relay.reach & REACH_MAY_START)) {
		relay.state = DRAINING;
		relay.status = is_expected ? relay.status : EXIT_FAILED;
	} else if (ledger_has_subscriptions(&relay.ledger)) {
		timer_start(&relay.resubscribe, RESUBSCRIBE_MS);
	}
}

static ssize_t read_into(struct buffer *buffer, int fd)
{
	ssize_t got = read(fd, buffer_reserve(buffer, READ_SIZE), READ_SIZE);
	if (got > 0)
		buffer_commit(buffer, got);
	return got < 0 && errno != EAGAIN && errno != EINTR ? 0 : got;
}

static void on_supervisor(struct ev_loop *loop, ev_io *watcher, int events)
{
	if (read_into(&relay.session->inbox, watcher->fd) != 0) {
		pass_answers();
		return;
	}
	relay.was_told_goodbye |= relay.ledger.has_asked_to_stop;
	lose_supervisor(relay.was_told_goodbye ? "the supervisor was stopped"
					       : RPC_SUPERVISOR_LOST);
}

static void join_supervisor(void)
{
	OWNED(text) char *mismatch = reach_mismatch(relay.session);
	bool is_outdated = get_flag(relay.session->welcome, "is_outdated");
	if (mismatch)
		journal_notice(is_outdated ? "version_mismatch" : "config_warning", NULL, mismatch);
	outbox_init(&relay.to_supervisor, relay.session->fd, NULL);
	ev_io_init(&relay.from_supervisor, on_supervisor, relay.session->fd, EV_READ);
	pass_answers();
}

/* Returns whether there is one. */
static bool revive_supervisor(struct error *err)
{
	if (relay.session->fd >= 0)
		return true;
	timer_stop(&relay.resubscribe);
	if (!reach_supervisor(relay.session, relay.options, relay.reach, err)) {
		release_session(relay.session);
		return false;
	}
	join_supervisor();
	ledger_replay(&relay.ledger, &relay.to_supervisor.pending);
	outbox_flush(&relay.to_supervisor);
	return true;
}

static void on_resubscribe(struct ev_loop *loop, ev_timer *timer, int events)
{
	revive_supervisor(&(struct error){ 0 });
}

/* Whole lines; or all there is, at end of input and of a line that is too large to hold. */
static size_t passable_length(const struct buffer *requests)
{
	const char *last = memrchr(buffer_text(requests), '\n', requests->length);
	if (relay.input_ended)
		return requests->length;
	if (last)
		return (size_t)(last + 1 - requests->data);
	return relay.is_mid_request || requests->length > MESSAGE_MAX ? requests->length : 0;
}

static void pass_requests(void)
{
	struct buffer *requests = &relay.requests;
	size_t length = passable_length(requests);
	if (!length)
		return;
	struct error err;
	bool is_served = revive_supervisor(&err);
	if (is_served) { /* First, so that the supervisor works while we read. */
		buffer_add(&relay.to_supervisor.pending, requests->data, length);
		outbox_flush(&relay.to_supervisor);
	}
	for (size_t at = 0, part; at < length; at += part + 1) {
		const char *end = memchr(requests->data + at, '\n', length - at);
		part = end ? (size_t)(end - requests->data) - at : length - at;
		if (!relay.is_mid_request && part <= MESSAGE_MAX)
			ledger_note_request(&relay.ledger, requests->data + at, part);
		relay.is_mid_request = !end;
	}
	buffer_consume(requests, length);
	if (!is_served)
		lose_supervisor(err.message);
}

static void on_hangup(struct ev_loop *loop, ev_io *watcher, int events)
{
	relay.state = DONE;
}

static void on_client(struct ev_loop *loop, ev_io *watcher, int events)
{
	relay.input_ended = read_into(&relay.requests, watcher->fd) == 0;
	pass_requests();
	if (relay.input_ended)
		hangup_watch(&relay.hangup, STDOUT_FILENO, on_hangup);
}

static void on_signal(struct ev_loop *loop, ev_signal *watcher, int events)
{
	if (watcher->signum != SIGHUP || !(relay.reach & REACH_MAY_START)) {
		relay.state = DONE;
	} else if (relay.session->fd >= 0 && !relay.is_mid_request) {
		ledger_ask(METHOD_RELOAD, NULL, &relay.to_supervisor.pending);
		outbox_flush(&relay.to_supervisor);
	}
}

/* Each side is read only while the other keeps up. */
static void review(void)
{
	int fd = relay.session->fd;
	size_t unsent = relay.to_supervisor.pending.length;
	if (relay.input_ended && fd < 0 && relay.state == RELAYING)
		relay.state = DRAINING;
	if (relay.to_client.broken || (relay.state == DRAINING && !relay.to_client.pending.length))
		relay.state = DONE;
	allow(&relay.from_client,
	      relay.state == RELAYING && !relay.input_ended && unsent < BACKLOG_MAX);
	if (fd >= 0)
		allow(&relay.from_supervisor, relay.to_client.pending.length < BACKLOG_MAX);
	if (fd >= 0 && relay.input_ended && !unsent)
		shutdown(fd, SHUT_WR);
}

int relay_run(struct session *session, const struct options *options, unsigned reach)
{
	relay.session = session;
	relay.options = options;
	relay.reach = reach;
	relay.status = get_flag(session->welcome, "config_is_broken") ? EXIT_USAGE : EXIT_OK;
	loop_init();
	loop_watch_signals(on_signal);
	journal_open(JOURNAL_JSON);
	ledger_init(&relay.ledger);
	outbox_init(&relay.to_client, STDOUT_FILENO, NULL);
	timer_init(&relay.resubscribe, on_resubscribe, NULL);
	ev_io_init(&relay.from_client, on_client, STDIN_FILENO, EV_READ);
	join_supervisor();
	for (review(); relay.state != DONE; review())
		loop_turn();
	journal_close();
	return relay.status;
}

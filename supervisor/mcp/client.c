#include "supervisor/mcp/client.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "proto/clock.h"
#include "proto/hangup.h"
#include "supervisor/mcp/consent.h"
#include "supervisor/mcp/rpc.h"
#include "supervisor/mcp/salvage.h"
#include "supervisor/mcp/subscription.h"

#define READ_SIZE (16 * KIB)
/* Past this, a client's further requests wait in its pipe. */
#define BACKLOG_MAX (8 * MIB)

static LIST_HEAD(, client) clients;

struct client *client_next(const struct client *client)
{
	return client ? LIST_NEXT(client, link) : LIST_FIRST(&clients);
}

static void client_free(struct client *client)
{
	LIST_REMOVE(client, link);
	rpc_abandon_all(client);
	subscriptions_drop(client);
	caller_release(&client->caller);
	ev_io_stop(EV_DEFAULT, &client->readable);
	hangup_stop(&client->hangup);
	timer_stop(&client->review);
	outbox_release(&client->outbox);
	release_buffer(&client->inbox);
	if (client->readable.fd == client->outbox.writable.fd)
		close(client->readable.fd);
	void (*gone)(void) = client->gone;
	free(client);
	gone();
}

void clients_drop_all(void)
{
	for (struct client *client = LIST_FIRST(&clients), *next; client; client = next) {
		next = LIST_NEXT(client, link);
		client_free(client);
	}
}

void clients_finish(int patience_ms)
{
	int64_t give_up_ms = clock_steady_ms() + patience_ms;
	struct client *client;
	LIST_FOREACH(client, &clients, link)
		outbox_finish(&client->outbox, (int)MAX(0, give_up_ms - clock_steady_ms()));
}

static bool is_behind(const struct client *client)
{
	return client->outbox.pending.length > BACKLOG_MAX;
}

/* Clients are freed only here, from the loop, so no caller finds one gone under its feet. */
static void review_soon(struct client *client)
{
	ev_feed_event(EV_DEFAULT, &client->review, EV_TIMER);
}

void client_send(struct client *client, const json_t *message)
{
	buffer_add_json(&client->outbox.pending, message);
	buffer_add_text(&client->outbox.pending, "\n");
	outbox_flush(&client->outbox);
	if (client->outbox.broken || client->input_ended)
		review_soon(client);
}

void client_notify(struct client *client, const char *method, json_t *params)
{
	OWNED(json) json_t *message =
		json_pack("{ss ss so*}", "jsonrpc", "2.0", "method", method, "params", params);
	if (!is_behind(client))
		client_send(client, message);
}

/* It goes out with the next message, or else at the end of this turn of the loop. */
void client_send_event(struct client *client, const json_t *event)
{
	if (is_behind(client))
		return;
	buffer_add_json(&client->outbox.pending, event);
	buffer_add_text(&client->outbox.pending, "\n");
	review_soon(client);
}

/* Returns how much of the line's end must be kept. */
static size_t drop_oversized(struct client *client, const char *text, size_t length, bool complete)
{
	OWNED(json) json_t *id = NULL;
	bool may_have_id = client->mode != READING || text[0] == '{';
	if (client->mode == READING) {
		id = salvage_leading_id(text, length);
		client->mode = DROPPING_UNANSWERED;
	}
	if (client->mode == DROPPING_UNANSWERED && (id || complete || !may_have_id)) {
		if (!id && complete)
			id = salvage_trailing_id(text, length);
		rpc_refuse_oversized(client, id);
		client->mode = DROPPING;
	}
	if (!complete)
		return MIN(length, SALVAGE_WINDOW);
	client->mode = READING;
	return 0;
}

/* Returns whether it found a line. At end of input, the last one needs no line end. */
static bool take_line(struct client *client)
{
	struct buffer *inbox = &client->inbox;
	const char *start = buffer_text(inbox);
	const char *end = memchr(start + client->scanned, '\n', inbox->length - client->scanned);
	size_t length = end ? (size_t)(end - start) : inbox->length;
	bool complete = end || (client->input_ended && length);

	size_t kept = complete ? 0 : length;
	if (length > MESSAGE_MAX || client->mode != READING)
		kept = drop_oversized(client, start, length, complete);
	else if (complete && strspn(start, " \t\r") < length)
		rpc_receive(client, start, length);
	buffer_consume(inbox, length - kept + (end != NULL));
	client->scanned = kept;
	return complete;
}

static void work(struct client *client)
{
	while (!is_behind(client) && take_line(client))
		continue;
	if (is_behind(client) || client->input_ended)
		ev_io_stop(EV_DEFAULT, &client->readable);
	else
		ev_io_start(EV_DEFAULT, &client->readable);
}

static void on_review(struct ev_loop *loop, ev_timer *timer, int events)
{
	struct client *client = timer->data;
	outbox_flush(&client->outbox);
	if (!client->outbox.broken)
		work(client);
	bool input_done = client->input_ended && !client->inbox.length;
	if (input_done) {
		subscriptions_end_listens(client);
		consent_give_up(client);
	}
	if (client->outbox.broken ||
	    (input_done && !client->request_count && !client->outbox.pending.length))
		client_free(client);
}

static void on_emptied(struct outbox *outbox)
{
	review_soon(CONTAINER_OF(outbox, struct client, outbox));
}

static void on_hangup(struct ev_loop *loop, ev_io *watcher, int events)
{
	client_free(CONTAINER_OF(watcher, struct client, hangup));
}

static void on_readable(struct ev_loop *loop, ev_io *watcher, int events)
{
	struct client *client = CONTAINER_OF(watcher, struct client, readable);
	ssize_t got = read(watcher->fd, buffer_reserve(&client->inbox, READ_SIZE), READ_SIZE);
	if (got > 0) {
		buffer_commit(&client->inbox, got);
	} else if (got == 0 || (errno != EAGAIN && errno != EINTR)) {
		client->input_ended = true;
		hangup_watch(&client->hangup, client->outbox.writable.fd, on_hangup);
		review_soon(client);
	}
	work(client);
}

void client_add(int input, int output, struct origin *origin, void (*gone)(void))
{
	struct client *client = xcalloc(1, sizeof(*client));
	client->gone = gone;
	caller_init(&client->caller, origin);
	TAILQ_INIT(&client->requests);
	outbox_init(&client->outbox, output, on_emptied);
	timer_init(&client->review, on_review, client);
	ev_io_init(&client->readable, on_readable, input, EV_READ);
	ev_io_start(EV_DEFAULT, &client->readable);
	LIST_INSERT_HEAD(&clients, client, link);
}

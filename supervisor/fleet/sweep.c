#include "supervisor/fleet/sweep.h"

#include "supervisor/fleet/remote.h"

/* Three, so that a status check never waits for a scan, nor a scan for slow hosts. */
static struct remote *remote_for(const struct sweep *sweep)
{
	static const char *const names[] = { "(status check)", "(scan)", "(second look)" };
	static struct remote remotes[COUNT(names)];
	size_t index = sweep->type == MSG_MICROS_SCAN ? 1 + sweep->is_second_look : 0;
	if (!remotes[index].worker.device_id)
		remote_init(&remotes[index], names[index]);
	return &remotes[index];
}

static void on_result(struct exchange *exchange, json_t *result, const struct error *err)
{
	struct sweep *sweep = CONTAINER_OF(exchange, struct sweep, exchange);
	queue_leave(&sweep->ticket);
	sweep->done(sweep, result, err);
}

static void on_progressed(struct exchange *exchange, const char *message)
{
	struct sweep *sweep = CONTAINER_OF(exchange, struct sweep, exchange);
	if (sweep->progressed)
		sweep->progressed(sweep, message);
}

static void on_granted(struct ticket *ticket)
{
	struct sweep *sweep = CONTAINER_OF(ticket, struct sweep, ticket);
	remote_ask(remote_for(sweep), &sweep->exchange, sweep->type, TAKE(sweep->body), on_result);
	sweep->exchange.progressed = on_progressed;
}

void sweep_start(struct sweep *sweep, enum message_type type, json_t *body)
{
	sweep->type = type;
	sweep->body = body;
	queue_enter(&sweep->ticket, json_pack("[s]", remote_for(sweep)->worker.device_id),
		    POOL_UNLIMITED, on_granted);
}

void sweep_cancel(struct sweep *sweep)
{
	exchange_cancel(&sweep->exchange);
	queue_leave(&sweep->ticket);
	release_json(&sweep->body);
}

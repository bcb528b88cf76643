#include "supervisor/fleet/symbols.h"

#include <stdlib.h>

#include "proto/clock.h"
#include "proto/file.h"
#include "supervisor/fleet/child.h"
#include "supervisor/fleet/queue.h"

#define AT_ONCE 4 /* Each may map hundreds of megabytes. */
#define ANSWER_WITHIN_MS 10000

struct symbols {
	char *elf;
	json_t *order, *result;
	symbols_fn *done; /* NULL once abandoned. */
	void *owner;
	struct ticket ticket;
	struct child child;
	ev_timer deadline;
};

static void finish(struct symbols *symbols)
{
	queue_leave(&symbols->ticket);
	timer_stop(&symbols->deadline);
	if (symbols->done)
		symbols->done(symbols->owner, symbols->result);
	free(symbols->elf);
	json_decref(symbols->order);
	json_decref(symbols->result);
	free(symbols);
}

static void on_received(struct channel *channel, const struct message *message)
{
	struct symbols *symbols = CONTAINER_OF(channel, struct symbols, child.channel);
	if (message->type == MSG_RESULT && !symbols->result)
		symbols->result = json_incref(message->body);
}

static void on_closed(struct channel *channel, const struct error *fault)
{
}

static void on_exited(struct child *child, int wait_status)
{
	finish(CONTAINER_OF(child, struct symbols, child));
}

static void on_deadline(struct ev_loop *loop, ev_timer *timer, int events)
{
	child_kill(&((struct symbols *)timer->data)->child);
}

static void on_granted(struct ticket *ticket)
{
	static const struct channel_events events = { on_received, on_closed };
	struct symbols *symbols = CONTAINER_OF(ticket, struct symbols, ticket);
	OWNED(fd) int elf = file_open_regular(symbols->elf, &(struct stat){ 0 });
	struct child_spec spec = {
		"boardmux-symbols", symbols->order, { elf, -1 }, &events, on_exited
	};
	if (elf >= 0 && child_start(&symbols->child, &spec, &(struct error){ 0 }))
		timer_start(&symbols->deadline, ANSWER_WITHIN_MS);
	else
		finish(symbols);
}

struct symbols *symbols_start(const char *elf, json_t *order, symbols_fn *done, void *owner)
{
	static unsigned started;
	struct symbols *symbols = xcalloc(1, sizeof(*symbols));
	*symbols = (struct symbols){
		.elf = xstrdup(elf), .order = order, .done = done, .owner = owner
	};
	timer_init(&symbols->deadline, on_deadline, symbols);
	queue_enter(&symbols->ticket,
		    json_pack("[o]", json_sprintf("symbols:%u", started++ % AT_ONCE)),
		    POOL_UNLIMITED, on_granted);
	return symbols;
}

void symbols_abandon(struct symbols *symbols)
{
	if (!symbols)
		return;
	symbols->done = NULL;
	if (symbols->child.pid)
		child_kill(&symbols->child);
	else
		finish(symbols);
}

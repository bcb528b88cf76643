#include "supervisor/fleet/queue.h"

#include "proto/clock.h"

static TAILQ_HEAD(, ticket) tickets = TAILQ_HEAD_INITIALIZER(tickets);
static ev_timer review;
static size_t limits[POOL_COUNT]; /* 0 is none. */

/* Adds the ticket's locks to `taken`, and returns whether all were free. */
static bool claim(json_t *taken, const struct ticket *ticket)
{
	bool all_free = true;
	size_t index;
	json_t *name;
	json_array_foreach(ticket->locks, index, name)
		all_free = all_free && !json_object_get(taken, json_string_value(name));
	json_array_foreach(ticket->locks, index, name)
		json_object_set(taken, json_string_value(name), json_true());
	return all_free;
}

/* Earlier tickets that wait count as holders too, so none can be overtaken for ever. */
static struct ticket *next_to_grant(void)
{
	OWNED(json) json_t *taken = json_object();
	size_t granted[POOL_COUNT] = { 0 };
	struct ticket *ticket;
	TAILQ_FOREACH(ticket, &tickets, link) {
		granted[ticket->pool] += ticket->granted;
		if (ticket->granted)
			claim(taken, ticket);
	}
	TAILQ_FOREACH(ticket, &tickets, link) {
		if (!ticket->granted && claim(taken, ticket) &&
		    granted[ticket->pool] < (limits[ticket->pool] ?: SIZE_MAX))
			return ticket;
	}
	return NULL;
}

static void on_review(struct ev_loop *loop, ev_timer *timer, int events)
{
	for (struct ticket *ticket; (ticket = next_to_grant());) {
		ticket->granted = true;
		ticket->grant(ticket);
	}
}

static void review_soon(void)
{
	if (!ev_cb(&review))
		timer_init(&review, on_review, NULL);
	ev_feed_event(EV_DEFAULT, &review, EV_TIMER);
}

void queue_limit(enum pool pool, size_t most)
{
	limits[pool] = most;
	review_soon();
}

void queue_enter(struct ticket *ticket, json_t *locks, enum pool pool,
		 void (*grant)(struct ticket *ticket))
{
	*ticket = (struct ticket){ .locks = locks, .pool = pool, .grant = grant };
	TAILQ_INSERT_TAIL(&tickets, ticket, link);
	review_soon();
}

void queue_amend(struct ticket *ticket, json_t *locks)
{
	json_decref(ticket->locks);
	ticket->locks = locks;
	review_soon();
}

void queue_leave(struct ticket *ticket)
{
	if (!ticket->locks)
		return;
	TAILQ_REMOVE(&tickets, ticket, link);
	release_json(&ticket->locks);
	ticket->granted = false;
	review_soon();
}

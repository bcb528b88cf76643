/* The supervisor's handle on one device's worker: keeps it alive, and carries requests to it. */
#pragma once

#include "proto/clock.h"
#include "supervisor/fleet/child.h"
#include "supervisor/fleet/lifecycle.h"

struct worker;
struct exchange;

/* Gets a checked `result`, or NULL and `err`. Always runs from the loop, never from the asking. */
typedef void exchange_fn(struct exchange *exchange, json_t *result, const struct error *err);

/* One request. It goes again to a new worker only if that does no harm. Zeroed is idle. */
struct exchange {
	struct worker *worker; /* NULL while idle. */
	enum message_type type;
	uint32_t id;
	json_t *body;
	json_t *supplement; /* More for the body, which a worker asks for if it lacks it. */
	int64_t until_ms;
	bool sent, is_in_doubt, fits_no_frame, has_last_chance;
	unsigned crashes;
	exchange_fn *done;
	/* May be set once it has been asked. Gets what the worker gives to request_report(). */
	void (*progressed)(struct exchange *exchange, const char *message);
	bool is_passive; /* It does not keep a port from being released as idle. */
	ev_timer deadline;
	TAILQ_ENTRY(exchange) link;
};

struct worker_events {
	/* The settings for a worker that is about to start, and any CHILD_EXTRA_FD. */
	json_t *(*setup)(struct worker *worker, int *extra_fd);
	/* After each hello, and whenever the port is lost. `fault` is NULL if all is well. */
	void (*port_news)(struct worker *worker, const struct error *fault);
	void (*crashed)(struct worker *worker); /* These two may be NULL. */
};

struct worker {
	const char *device_id;
	const struct worker_events *events;
	enum worker_state state;
	bool wanted, has_last_chance;
	struct child child;
	ev_timer timer; /* Its meaning depends on the state. */
	int64_t up_since_ms;
	int64_t busy_until_ms; /* When a request last ended. */
	unsigned restarts, quick_crashes;
	char fault[256];      /* Why the latest one died, as in "was killed by SIGSEGV". */
	struct error refusal; /* The answer to all requests while parked or retired. */
	uint32_t last_id;
	TAILQ_HEAD(, exchange) exchanges;
};

void worker_init(struct worker *worker, const char *device_id, const struct worker_events *events);

/* Starts a fresh one, after any old one has left. Requests under way go to the new one. */
void worker_replace(struct worker *worker);
/* Is a request under way that could not go to a new one? */
bool worker_is_commanding(const struct worker *worker);
/* Stops it until the next request, and fails those under way with `why`. */
void worker_retire(struct worker *worker, const struct error *why);
void worker_revive(struct worker *worker);

/* Takes `body`. That and `done` may be NULL. Starts the worker if need be. */
void worker_ask(struct worker *worker, struct exchange *exchange, enum message_type type,
		json_t *body, exchange_fn *done);
/* The same for a watch, which lasts `duration_ms`, or NEVER, however often it is sent. */
void worker_watch(struct worker *worker, struct exchange *exchange, enum message_type type,
		  json_t *body, int64_t duration_ms, exchange_fn *done);
/* `done` will not run. Accepts an idle exchange. */
void exchange_cancel(struct exchange *exchange);

/* Named locks, granted first come first served, and all at once or not at all. */
#pragma once

#include "proto/base.h"

/* Only so many tickets of one pool are granted at a time. */
enum pool { POOL_UNLIMITED, POOL_BUILDS, POOL_FLASHES, POOL_COUNT };

struct ticket {
	json_t *locks; /* An array of names; NULL unless queued or granted. */
	enum pool pool;
	bool granted;
	void (*grant)(struct ticket *ticket);
	TAILQ_ENTRY(ticket) link;
};

void queue_limit(enum pool pool, size_t most);

/* Takes `locks`. `grant` runs from the loop, never from inside these calls. */
void queue_enter(struct ticket *ticket, json_t *locks, enum pool pool,
		 void (*grant)(struct ticket *ticket));
/* Gives a waiting ticket other locks; it keeps its place. */
void queue_amend(struct ticket *ticket, json_t *locks);
/* Gives up the locks, or the place. Accepts a ticket that is zeroed or has left. */
void queue_leave(struct ticket *ticket);

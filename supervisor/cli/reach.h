/* Getting a connection to the supervisor that the options mean, here or on another host. */
#pragma once

#include "supervisor/cli/session.h"

enum reach {
	REACH_MAY_START = 1,   /* Start one if the config has none. */
	REACH_EVENTS = 2,      /* Have trace events and notices sent along. */
	REACH_AS_STRANGER = 4, /* Send nothing of our own, unless there is a lease. */
	REACH_TO_SUCCEED = 8,  /* Ask one that started by itself, and is idle, to leave. */
};

/* Fills in `fd`, `helper` and `welcome`. `how` is a set of those flags. */
bool reach_supervisor(struct session *session, const struct options *options, unsigned how,
		      struct error *err);
/* A warning if that supervisor is another build, or works in another folder; else NULL. */
char *reach_mismatch(const struct session *session);
void reach_warn_of_mismatch(const struct session *session); /* Prints any such warning. */

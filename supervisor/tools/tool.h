/* Tools, as the protocol layer sees them: a table, and a way to call a row of it. */
#pragma once

#include "proto/error.h"
#include "proto/field.h"
#include "supervisor/fleet/origin.h"

/* The default limit on a reply's text. */
#define REPLY_BUDGET (32 * KIB)
/* The part of it that is kept for saying what a long list leaves out. */
#define OMISSION_ROOM 200

struct call;

struct tool {
	const char *name, *title, *doc;
	const struct field *params;
	bool read_only, destructive, idempotent;
	bool ignores_unknown_arguments; /* As its original did. */
	bool is_command;                /* It may change its device. */
	bool takes_lease;               /* As every command does. */
	bool is_audited;                /* Not for jobs, which write their own entries. */
	bool is_untraced;               /* It is called for every few bytes. */
	bool is_unlisted;               /* For the command line, not for models. */
	bool follows_commands; /* It waits for this caller's earlier ones to that device. */
	unsigned sole_ability; /* A device_id that is left out is the only one that has this. */
	/* For one with several forms: the row that takes this call, and the one that is listed. */
	const struct tool *(*form_for)(const json_t *arguments);
	const struct tool *(*listed_form)(void);
	/* Looks at the arguments before `params` do, to refuse in an original's words. */
	bool (*vet)(const struct tool *tool, json_t *arguments, struct error *err);
	/* Answers for bad arguments, where the reply is not the envelope. */
	void (*refuse)(struct call *call, const struct error *err);
	/* Gets checked arguments. Ends with call_reply(); if later, it sets `call->abandon`. */
	void (*run)(struct call *call);
};

/* Before each request: a config that was saved earlier must count. */
void tools_catch_up(void);

/* The tools that the config has a use for, in a fixed order. NULL past the last. */
const struct tool *tool_listed(size_t index);
const struct tool *tool_find(const char *name);
json_t *tool_input_schema(const struct tool *tool);

json_t *tool_instructions(void); /* On the tools that are listed. */
/* Takes `data`, which may be NULL. */
json_t *envelope_of_failure(const char *type, const struct error *err, json_t *data);

/* What tools remember of one client. */
struct caller {
	struct origin *origin; /* Held. */
	/* Gets its trace events, as our own stderr does. May be NULL. */
	void (*hear)(struct caller *caller, const json_t *event);
	TAILQ_HEAD(, call) calls; /* Unanswered, oldest first. */
	json_t *read_cursors;     /* By device: where its reading has got to. */
};

void caller_init(struct caller *caller, struct origin *origin);
void caller_release(struct caller *caller); /* After its calls have ended. */

struct call_events {
	/* The call is over, and its memory is the owner's again. Borrows `reply`. */
	void (*replied)(struct call *call, json_t *reply, bool is_error);
	void (*progressed)(struct call *call, const char *message);
	/* Over likewise, having done nothing. It is to be made again with the person's answer. */
	void (*asks)(struct call *call, const char *question);
};

/* What the person behind the client says to this very call. */
enum consent { CONSENT_UNOBTAINABLE, CONSENT_UNASKED, CONSENT_GIVEN, CONSENT_REFUSED };

/* A cancel means "stop"; a client that merely left has not said so. */
enum abandonment { CALL_CANCELLED, CALLER_GONE };

struct call {
	const struct tool *tool;
	struct caller *caller;
	const struct call_events *events;
	json_t *arguments;
	json_t *lease;       /* Taken out of the arguments; may be NULL. */
	json_t *device_ids;  /* Set by a command that acts on several. */
	json_t *reply_text;  /* Borrowed. If set, it is shown in place of compact JSON. */
	const char *refusal; /* Its error type, for the audit of a reply that has none. */
	int64_t started_ms;
	enum consent consent;
	bool is_waiting;
	void (*abandon)(void *state, enum abandonment why);
	void *state;
	TAILQ_ENTRY(call) link;
};

/* Borrows `arguments`, which may be NULL. May reply before it returns. */
void call_start(struct call *call, struct caller *caller, const struct tool *tool,
		json_t *arguments, enum consent consent, const struct call_events *events);
/* Ends it without a reply. */
void call_abandon(struct call *call, enum abandonment why);

/* The answer that the device may still give to an earlier command. There is at most one. */
#pragma once

#include "worker/profile/reply.h"

#define BRIEF_GRACE_MS 100

void debt_note_unanswered(const struct reply *reply);
/* Something else came in its place, so little more is to be expected. */
void debt_note_misanswered(const struct reply *reply);
/* An error line came, and the terminator may follow until `deadline_ms`. */
void debt_note_terminator(const struct reply *reply, int64_t deadline_ms);
/* For what nobody waited for: any line, or a command that should give no answer. */
void debt_note_unasked(enum format format, int64_t sent_ms);
void debt_await_echo(const char *line);

/* A debt outlives a worker that is killed, by a file in `folder`. Returns whether one was left. */
bool debt_inherit(const char *folder);
/* Before a command, with its deadline on the steady clock; and after it, with 0. */
void debt_bequeath(int64_t deadline_ms);

const struct reply *debt_reply(void); /* NULL if none is owed. */
/* On the steady clock: how long the next send is to wait for it, at most. */
int64_t debt_awaited_until(bool is_patient);

/* Returns whether the answer has now been recognised. */
bool debt_hear(const struct heard *heard);
/* Before a send: one that is old, or that what has come may have been, is owed no longer. */
void debt_review(void);
void debt_forgive(void);
void debt_settle(void); /* It has come, before any later command. */
/* It stays, but without the patterns that it has borrowed. */
void debt_forget_shape(void);

/* A command and its reply, kept apart from the commands before and after it. */
#pragma once

#include "worker/profile/reply.h"
#include "worker/profile/run.h"

/*
 * Sends `line` with the line end, and gathers the reply. That a reply is missing or wrong is no
 * failure here. `out` must be released either way, and stays empty in a rehearsal.
 */
bool exchange_run(struct run *run, const char *line, const struct awaited *awaited,
		  bool is_own_read, struct reply *out);
/* The same without waiting. */
bool exchange_send(struct run *run, const char *line);
/* The same for a profile's command, whose echo is no event. */
bool exchange_send_command(struct run *run, const char *line);
/* For a reply that the disk has refused. Returns false. */
bool exchange_fail_as_lost(struct run *run);

/* Before any send: lets the answer to an earlier one arrive, as events. */
bool exchange_await_quiet(struct run *run);
/* After any send. Something may come back, even if nobody waits for it. */
void exchange_note_sent(bool is_awaited);
void exchange_note_written(bool has_expect); /* The same for write_serial. */
void exchange_forget(void);                  /* Before a rulebook is freed. */
/* Takes over any reply that was owed to an earlier worker, from `folder`, which may be NULL. */
void exchange_inherit(const char *folder);

#include "worker/profile/debt.h"

#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#include "proto/clock.h"
#include "proto/file.h"
#include "worker/console/console.h"

#define LATE_GRACE_MS_MIN 2000
#define LATE_GRACE_MS_MAX 5000
#define UNASKED_GRACE_MS 500
#define FALLEN_SILENT_MS 250
#define LASTS_MS 30000
#define OWED_FILE "owed.v1"

static char *store;
static struct reply owed; /* Zeroed if there is none. */
static int64_t awaited_until_ms, forgiven_at_ms;
static int64_t patient_until_ms; /* For a command whose own reply could be mistaken. */
static bool is_terminator_only;
/* Does the device send a terminator after an error line? Once it has, it always may. */
static enum { ERRORS_UNKNOWN, ERRORS_TERMINATED, ERRORS_BARE } error_habit;

const struct reply *debt_reply(void)
{
	return owed.lines ? &owed : NULL;
}

int64_t debt_awaited_until(bool is_patient)
{
	return MAX(awaited_until_ms, is_patient ? patient_until_ms : 0);
}

void debt_forgive(void)
{
	release_reply(&owed);
	is_terminator_only = false;
	patient_until_ms = 0;
}

void debt_settle(void)
{
	if (is_terminator_only)
		error_habit = ERRORS_TERMINATED;
	debt_forgive();
}

static void note(const struct awaited *awaited, const char *echo, int64_t grace_ms,
		 int64_t lasts_ms)
{
	debt_forgive();
	reply_init(&owed, awaited, echo);
	owed.is_overdue = true;
	awaited_until_ms = clock_steady_ms() + grace_ms;
	forgiven_at_ms = clock_steady_ms() + lasts_ms;
}

void debt_note_unasked(enum format format, int64_t sent_ms)
{
	debt_review();
	if (!debt_reply())
		note(&(struct awaited){ .format = format }, "", 0, 0);
	awaited_until_ms = MAX(awaited_until_ms, sent_ms + BRIEF_GRACE_MS);
	patient_until_ms = sent_ms + UNASKED_GRACE_MS;
}

void debt_await_echo(const char *line)
{
	if (!debt_reply())
		return;
	release_text(&owed.sent);
	owed.sent = xstrdup(line);
	echo_init(&owed.echo, owed.sent);
}

void debt_note_misanswered(const struct reply *reply)
{
	note(&reply->awaited, "", BRIEF_GRACE_MS, 0);
}

void debt_note_terminator(const struct reply *reply, int64_t deadline_ms)
{
	int64_t left_ms = deadline_ms - clock_steady_ms();
	bool is_unlikely = error_habit == ERRORS_BARE;
	note(&(struct awaited){ .terminator = reply->awaited.terminator }, "",
	     MIN(left_ms, is_unlikely ? FALLEN_SILENT_MS : LATE_GRACE_MS_MIN),
	     is_unlikely ? 0 : left_ms);
	is_terminator_only = true;
}

bool debt_inherit(const char *folder)
{
	store = xasprintf("%s/" OWED_FILE, folder);
	OWNED(fd) int fd = open(store, O_RDONLY | O_CLOEXEC);
	int64_t until_ms = 0;
	int64_t now_ms = clock_steady_ms();
	if (fd < 0 || read(fd, &until_ms, sizeof(until_ms)) != sizeof(until_ms) ||
	    until_ms <= now_ms)
		return false;
	note(&(struct awaited){ .format = FORMAT_TEXT }, "",
	     MIN(LATE_GRACE_MS_MIN, until_ms - now_ms), 0);
	return true;
}

/* In place, which a full disk allows. */
void debt_bequeath(int64_t deadline_ms)
{
	int64_t until_ms = deadline_ms    ? deadline_ms + LATE_GRACE_MS_MIN
			   : debt_reply() ? debt_awaited_until(true)
					  : 0;
	OWNED(fd) int fd = store ? open(store, O_WRONLY | O_CREAT | O_CLOEXEC, 0600) : -1;
	file_write_all(fd, &until_ms, sizeof(until_ms));
}

/* All but the terminator came, some time ago. */
static bool has_had_its_say(const struct reply *reply)
{
	return reply->awaited.terminator && json_array_size(reply->lines) &&
	       console_last_byte_at() + FALLEN_SILENT_MS < clock_steady_ms();
}

void debt_note_unanswered(const struct reply *reply)
{
	const struct awaited *awaited = &reply->awaited;
	const char *echo = reply->has_echo ? "" : reply->sent;
	int64_t grace_ms = MIN(LATE_GRACE_MS_MAX, MAX(LATE_GRACE_MS_MIN, 4 * awaited->timeout_ms));
	note(awaited, echo, has_had_its_say(reply) ? BRIEF_GRACE_MS : grace_ms, LASTS_MS);
}

bool debt_hear(const struct heard *heard)
{
	if (!debt_reply())
		return false;
	reply_add(&owed, heard);
	return reply_is_recognised(&owed);
}

void debt_review(void)
{
	if (is_terminator_only && error_habit == ERRORS_UNKNOWN &&
	    clock_steady_ms() >= awaited_until_ms)
		error_habit = ERRORS_BARE;
	if (owed.could_be_whole || clock_steady_ms() >= forgiven_at_ms)
		debt_forgive();
}

void debt_forget_shape(void)
{
	owed.awaited = (struct awaited){ .format = FORMAT_TEXT };
}

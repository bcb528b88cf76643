#include "worker/diagnose/verdict.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proto/clock.h"
#include "proto/text.h"
#include "worker/console/watch.h"
#include "worker/diagnose/succession.h"

#define REPORT_MS_MAX 3000
#define FIRST_LISTEN_MS 1000
#define FLASHER_EXIT_MS 400 /* From starting the new firmware to its own end, at most. */
#define CLOCK_STEP_MS_MIN 250
#define LOOP_HINT                                                                              \
	"Look at the reset reason in the banner. Suspect the power supply, a watchdog, or an " \
	"image that does not suit the chip."
#define NO_BOOT_HINT                                                                   \
	"Check that the firmware prints to this port, and that the flasher starts it " \
	"(flash.then_reset)."

struct judging {
	struct watch watch;
	struct lines lines;
	struct story story;
	struct succession succession;
	struct regex *ready;
	json_t *ready_line;
	int64_t ready_ms;
	int64_t prompt_ms; /* Since when the unfinished line has fitted `ready`, or 0. */
	unsigned restarts_at_ready;
	struct buffer plain;
	int64_t epoch_ms; /* The wall clock less the steady one, as the watch began. */
};

static void release_judging(struct watch *watch)
{
	struct judging *judging = CONTAINER_OF(watch, struct judging, watch);
	release_lines(&judging->lines);
	release_rules(&judging->story.rules);
	release_story(&judging->story);
	release_succession(&judging->succession);
	release_regex(&judging->ready);
	json_decref(judging->ready_line);
	release_buffer(&judging->plain);
	free(judging);
}

static int64_t setting(const struct judging *judging, const char *key)
{
	return get_int(judging->watch.request->body, key);
}

/* What the wall clock would show, had nobody set it since the watch began. */
static int64_t unstepped_now(const struct judging *judging)
{
	return clock_steady_ms() + judging->epoch_ms;
}

/* A time from the log, on that clock. One that is nearer to the new time came after the step. */
static int64_t unstepped(const struct judging *judging, int64_t time_ms)
{
	int64_t now_ms = unstepped_now(judging);
	int64_t step_ms = clock_wall_ms() - now_ms;
	bool is_after_step = llabs(step_ms) >= CLOCK_STEP_MS_MIN &&
			     llabs(time_ms - step_ms - now_ms) < llabs(time_ms - now_ms);
	return is_after_step ? time_ms - step_ms : time_ms;
}

/* A restart cancels the ready line, and so does any boot after one that came during the command. */
static bool is_ready(const struct judging *judging)
{
	const struct story *story = &judging->story;
	return judging->ready_line && judging->restarts_at_ready >= story->restarts &&
	       judging->ready_ms >= MIN(story->boot_ms, story->command_ended_ms);
}

/* Tries the line in `plain`, unless another ready line would change nothing. */
static enum regex_result find_ready(struct judging *judging, int64_t time_ms)
{
	const struct buffer *plain = &judging->plain;
	const struct story *story = &judging->story;
	bool is_settled = is_ready(judging) && !judging->succession.doubt && !story->bootloader &&
			  !story->was_released;
	if (!judging->ready || is_settled ||
	    succession_is_chatter(&judging->succession, plain->data, time_ms))
		return REGEX_NO_MATCH;
	return regex_find(judging->ready, plain->data, plain->length, 0);
}

static bool look_for_ready(struct judging *judging, int64_t time_ms, struct error *err)
{
	enum regex_result result = find_ready(judging, time_ms);
	if (result == REGEX_MATCH) {
		succession_note_ready(&judging->succession);
		story_note_ready(&judging->story);
		json_decref(judging->ready_line);
		judging->ready_line = evidence_line(judging->plain.data);
		judging->ready_ms = time_ms;
		judging->restarts_at_ready = judging->story.restarts;
	}
	return result != REGEX_RUNAWAY || regex_fail_runaway(judging->ready, err);
}

static void make_plain(struct judging *judging, const char *bytes, size_t length)
{
	buffer_truncate(&judging->plain, 0);
	text_add_plain(&judging->plain, bytes, length);
}

/* A prompt may be the ready line. It is not taken yet, since it may be half of any other line. */
static bool look_for_prompt(struct judging *judging, struct error *err)
{
	const struct lines *lines = &judging->lines;
	make_plain(judging, lines->gathered.data, lines->gathered.length);
	int64_t time_ms = unstepped(judging, lines->gathered_ms);
	enum regex_result result =
		lines_unfinished(lines) ? find_ready(judging, time_ms) : REGEX_NO_MATCH;
	judging->prompt_ms = result == REGEX_MATCH ? judging->prompt_ms ?: time_ms : 0;
	return result != REGEX_RUNAWAY || regex_fail_runaway(judging->ready, err);
}

/* Had this boot lasted for as long as a deploy watches one? */
static bool had_settled(const struct judging *judging, int64_t time_ms)
{
	if (!judging->ready)
		return time_ms - judging->story.boot_ms >= setting(judging, "timeout_ms");
	return is_ready(judging) && time_ms - judging->ready_ms >= setting(judging, "settle_ms");
}

static bool take(struct judging *judging, struct item *item, struct error *err)
{
	item->time_ms = unstepped(judging, item->time_ms);
	const char *mark = item->kind == ITEM_MARK ? item->bytes : NULL;
	bool is_old_crash = judging->succession.doubt == OLD_LOOP && story_fault(&judging->story);
	if (log_mark_is_boot(mark) || is_old_crash)
		release_json(&judging->ready_line);
	/* Each turn of a loop unplugs a board with its own USB too, but it never settles. */
	if (same_text(mark, "unplug") && had_settled(judging, item->time_ms))
		story_excuse_next_boot(&judging->story);
	judging->prompt_ms = 0;
	make_plain(judging, item->bytes, item->kind == ITEM_LINE ? item->length : 0);
	succession_add(&judging->succession, item, judging->plain.data);
	return item->kind != ITEM_LINE || look_for_ready(judging, item->time_ms, err);
}

static int64_t boot_began_at(const struct judging *judging)
{
	return MAX(setting(judging, "watch_from_ms"),
		   MAX(judging->story.cause_ms, setting(judging, "started_ms")));
}

/* A later boot has as long to get ready as the first. */
static int64_t boot_due_at(const struct judging *judging)
{
	const struct story *story = &judging->story;
	int64_t rebooted_ms = judging->ready && story->boots > 1 ? story->boot_ms : 0;
	return MAX(boot_began_at(judging), rebooted_ms) + setting(judging, "timeout_ms");
}

static bool has_vanished(const struct story *story)
{
	return story->is_unplugged && !story->has_said_goodbye;
}

/* On the wall clock: when enough will have been seen, if nothing more comes. */
static int64_t decided_at(const struct judging *judging)
{
	const struct story *story = &judging->story;
	bool watches_boot = setting(judging, "watch_from_ms");
	int64_t settle_ms = setting(judging, "settle_ms");
	int64_t last_byte_ms = MAX(story->last_ms, unstepped(judging, judging->lines.gathered_ms));
	int64_t began_ms = boot_began_at(judging);

	/* What the old firmware said must not hurry the verdict on the new. */
	bool may_be_old = succession_awaits_boot(&judging->succession);
	if (story_is_loop(story) && !may_be_old)
		return MIN(last_byte_ms + REPORT_QUIET_MS, story->loop_ms + 3 * REPORT_QUIET_MS);
	/* A deploy stays a little longer, to see whether the crash repeats. */
	if (story_fault(story) && !may_be_old)
		return MIN(last_byte_ms + MAX(REPORT_QUIET_MS, watches_boot ? settle_ms : 0),
			   MAX(story->first_fault_ms, began_ms) + MAX(REPORT_MS_MAX, settle_ms));
	if (judging->prompt_ms)
		return MAX(judging->prompt_ms + LINE_QUIET_MS,
			   MAX(judging->prompt_ms, began_ms) + settle_ms);
	/* A flasher leaves the chip in its bootloader a while, and a reset takes the port. */
	if ((story->bootloader && story->bootloader_ms <= story->command_ended_ms) ||
	    has_vanished(story) || (may_be_old && story_fault(story)))
		return boot_due_at(judging);
	if (story->bootloader)
		return MAX(story->bootloader_ms, began_ms) +
		       (watches_boot ? settle_ms : REPORT_QUIET_MS);
	if (is_ready(judging))
		return MAX(judging->ready_ms, began_ms) + settle_ms;
	if (!watches_boot && !judging->ready &&
	    (story->line_count ? judging->succession.has_news : story->byte_count))
		return MIN(last_byte_ms + LINE_QUIET_MS,
			   setting(judging, "asked_ms") + REPORT_QUIET_MS);
	/* A port that this very call has opened gets a moment to be heard. */
	return MAX(boot_due_at(judging),
		   story->cause[0] ? 0 : setting(judging, "asked_ms") + FIRST_LISTEN_MS);
}

static json_t *verdict(const char *word, const char *message, const char *next_step,
		       json_t *evidence)
{
	json_t *result = json_pack("{ss so s[]}", "verdict", word, "evidence",
				   json_incref(evidence) ?: json_array(), "frames");
	set_text(result, "message", message);
	set_text(result, "next_step", next_step);
	return result;
}

static json_t *judge_fault(const struct story *story, const struct report *fault)
{
	const char *word = fault && fault->is_hang            ? "HANG"
			   : same_text(story->cause, "flash") ? "CRASH_AFTER_FLASH"
							      : "CRASH";
	json_t *result = verdict(
		word, "", "Start at the first frame that is your own code, and read the evidence.",
		story->banners);
	if (fault)
		report_describe(fault, result);
	if (!story_is_loop(story))
		return result;

	const char *why =
		fault ? get_text(result, "message") : get_text(story->bootloader, "message");
	OWNED(text) char *message = xasprintf("the board keeps restarting%s%s",
					      why ? ": " : ", and reports no crash", why ?: "");
	set_text(result, "verdict", "REBOOT_LOOP");
	set_text(result, "message", message);
	if (!fault) {
		set_text(result, "next_step",
			 get_text(story->bootloader, "next_step") ?: LOOP_HINT);
		json_object_set_new(result, "evidence", json_copy(story->banners));
		json_array_extend(json_object_get(result, "evidence"), story->recent);
	}
	return result;
}

static json_t *judge_unready(const struct judging *judging)
{
	const struct story *story = &judging->story;
	if (story->has_gap || !(story->cause[0] || setting(judging, "watch_from_ms")))
		return verdict("UNKNOWN",
			       story->line_count
				       ? "no fault was seen, but neither was the boot"
				       : "the board has printed nothing while it was watched",
			       "Reset it, and diagnose again.", story->recent);
	/* The reply was due before the boot was. */
	if (judging->watch.deadline_ms <= clock_steady_ms() &&
	    unstepped_now(judging) < boot_due_at(judging))
		return verdict("UNKNOWN", "the board may still be booting",
			       "Diagnose again when boot.timeout_ms has passed.", story->recent);
	if (!story->line_count)
		return verdict("NO_BOOT", "the board has printed nothing since it was started",
			       NO_BOOT_HINT, NULL);
	if (!judging->succession.has_news)
		return verdict("NO_BOOT",
			       "the board has printed only what the old firmware kept printing",
			       NO_BOOT_HINT, story->recent);
	return verdict("HANG", "the board started, but its ready line did not come",
		       "See what the firmware does after the last line of the evidence. If it is "
		       "only slow, raise boot.timeout_ms.",
		       story->recent);
}

static bool is_garbled(const struct judging *judging)
{
	return judging->story.odd_bytes * 2 > judging->story.byte_count && !is_ready(judging);
}

static json_t *judge_running(const struct judging *judging)
{
	const struct story *story = &judging->story;
	if (has_vanished(story))
		return verdict("UNKNOWN", "the board started, but then its port went away",
			       "Check the cable and the power supply.", story->recent);
	if (is_garbled(judging))
		return verdict("UNKNOWN", "the board prints, but nothing that can be read",
			       "Check serial.baudrate, and the frame format.", story->recent);
	if (!judging->ready)
		return verdict("HEALTHY", "the board prints, and has reported no fault", "",
			       story->recent);
	OWNED(json) json_t *evidence = json_pack("[O]", judging->ready_line);
	return verdict("HEALTHY", "the board is ready, and has reported no fault", "", evidence);
}

static json_t *judge(const struct judging *judging)
{
	const struct story *story = &judging->story;
	const struct report *fault = story_fault(story);
	bool has_stopped = story->bootloader && !get_flag(story->bootloader, "vague");
	if (fault || (story_is_loop(story) && !has_stopped))
		return judge_fault(story, fault);
	if (story->bootloader) {
		const char *next_step = get_text(story->bootloader, "next_step")
						?: "Reset the board, and check its boot pins.";
		return verdict("BOOTLOADER", get_text(story->bootloader, "message"), next_step,
			       story->recent);
	}
	if (story->has_hole || (story->lost_bytes && !story->line_count))
		return verdict("UNKNOWN",
			       "a part of its output was lost, and may have held a fault",
			       "Make room on the state folder's disk, or raise log_mb. Then reset "
			       "it, and diagnose again.",
			       story->recent);
	if (judging->ready ? is_ready(judging) : judging->succession.has_news)
		return judge_running(judging);
	return judge_unready(judging);
}

static bool evidence_may_be_old(const struct judging *judging)
{
	const struct story *story = &judging->story;
	const struct report *fault = story_fault(story);
	int64_t came_ms = fault               ? fault->last_ms
			  : is_ready(judging) ? judging->ready_ms
					      : story->last_ms;
	if (fault && judging->succession.doubt == OLD_LOOP)
		return true;
	return story->line_count && came_ms + FLASHER_EXIT_MS <= story->command_ended_ms;
}

/* A reason to doubt the verdict, or NULL. */
static char *caveat(const struct judging *judging)
{
	const struct story *story = &judging->story;
	if (rules_broken(story->rules))
		return xasprintf("the signature \"%s\" backtracks too much, and was left out",
				 rules_broken(story->rules));
	if (is_garbled(judging))
		return xstrdup("most of the output is not plain text; check serial.baudrate");
	if (story->lost_bytes && !story_fault(story))
		return xasprintf("the log lacks %" PRIu64 " bytes of the output since the board "
				 "was started, so a fault among them is not seen",
				 story->lost_bytes);
	if (story->may_lack_output && !story_fault(story))
		return xstrdup("output may be missing, since the port went unread for a while; "
			       "reset the board and diagnose it to be sure");
	if (judging->succession.has_dropped_faults)
		return xstrdup(
			"faults that came while the command was still running were taken for "
			"the old firmware's");
	if (evidence_may_be_old(judging))
		return xstrdup(
			"the evidence came while the command was still running, so it may be "
			"the old firmware's; reset the board and diagnose it to be sure");
	return NULL;
}

static void conclude(struct judging *judging)
{
	const struct story *story = &judging->story;
	json_t *result = judge(judging);
	OWNED(text) char *warning = caveat(judging);
	if (warning)
		set_text(result, "warning", warning);
	if (story->elf_hash)
		set_text(result, "elf_hash", story->elf_hash);
	watch_finish(&judging->watch, result);
}

static bool catch_up(struct judging *judging, bool *is_done, struct error *err)
{
	struct lines *lines = &judging->lines;
	for (struct item item; lines_next(lines, &item);) {
		if (!take(judging, &item, err))
			return false;
		if (watch_yields(&judging->watch))
			return true;
	}
	if (!look_for_prompt(judging, err))
		return false;

	int64_t now_ms = clock_steady_ms();
	int64_t due_ms = MIN(decided_at(judging) - judging->epoch_ms, judging->watch.deadline_ms);
	*is_done = due_ms <= now_ms;
	struct item prompt;
	if (!*is_done)
		watch_wake_at(&judging->watch, due_ms);
	return !*is_done || !lines_take_unfinished(lines, &prompt) || take(judging, &prompt, err);
}

static void step(struct watch *watch)
{
	struct judging *judging = CONTAINER_OF(watch, struct judging, watch);
	struct error err;
	bool is_done = false;
	if (!catch_up(judging, &is_done, &err))
		watch_fail(watch, &err);
	else if (is_done)
		conclude(judging);
}

void verdict_watch(struct request *request)
{
	struct error err;
	const struct log *log = console_log(&err);
	const char *ready = get_text(request->body, "ready");
	OWNED(regex) struct regex *regex =
		log && ready ? regex_compile(ready, "the ready pattern", &err) : NULL;
	if (!log || (ready && !regex)) {
		request_fail(request, &err);
		return;
	}
	console_drain();
	struct judging *judging = xcalloc(1, sizeof(*judging));
	judging->ready = TAKE(regex);
	judging->epoch_ms = clock_wall_ms() - clock_steady_ms();
	lines_init(&judging->lines, log, &log->boot, LINE_LENGTH_MAX);
	struct story *story = &judging->story;
	story_init(story, console_rules(json_object_get(request->body, "signatures")));
	story->command_ended_ms = get_int(request->body, "command_ended_ms");
	story->prods = json_object_get(request->body, "prods");
	succession_init(&judging->succession, story, log, get_flag(request->body, "cuts_power"),
			ready);
	watch_start(&judging->watch, request, step, release_judging);
}

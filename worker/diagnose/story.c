#include "worker/diagnose/story.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proto/embed.h"
#include "proto/message.h"
#include "proto/text.h"

#define LOOP_BOOTS 3
#define LOOP_PERIOD_MS_MAX 60000
#define LOOK_BACK_LINES 40
#define REPORT_ENDS_AFTER_LINES 100
#define REPORT_ENDS_AFTER_MS 4000
#define RECENT_LINES 5
#define SEEN_MAX 256
#define OBEYS_WITHIN_MS 2000 /* A boot this soon after a write is its answer. */

EMBED(console_rules_json, "data/signatures/console.json");

struct rules *console_rules(const json_t *signatures)
{
	return rules_load(console_rules_json, signatures);
}

const char *line_state(struct rules *rules, const char *line, size_t length)
{
	static const char *const states[][2] = { { "crash", "CRASH" },
						 { "hang", "HANG" },
						 { "boot", "BOOT" } };
	OWNED(json) json_t *nothing = json_object();
	for (struct rule *rule = rules_first_in_force(rules, nothing, line, length); rule;
	     rule = rules_next(rules, rule)) {
		if (same_text(rule->kind, "ignore"))
			break;
		const char *named = get_text(rule->json, "state");
		for (size_t i = 0; i < COUNT(states); i++) {
			if (named ? same_text(named, states[i][1])
				  : same_text(rule->kind, states[i][0]))
				return states[i][1];
		}
	}
	return NULL;
}

void story_init(struct story *story, struct rules *rules)
{
	*story = (struct story){ .rules = rules,
				 .recent = json_array(),
				 .seen = json_object(),
				 .banners = json_array() };
}

void release_story(struct story *story)
{
	release_json(&story->recent);
	release_json(&story->seen);
	release_json(&story->banners);
	release_json(&story->bootloader);
	release_report(&story->draft);
	release_report(&story->kept);
	release_text(&story->elf_hash);
}

bool story_is_in_loop(const struct story *story)
{
	return story->boot_streak >= LOOP_BOOTS;
}

bool story_is_loop(const struct story *story)
{
	return story->has_looped || story_is_in_loop(story);
}

/* The latest, unless that was cut off before its addresses and an earlier one has them. */
const struct report *story_fault(const struct story *story)
{
	if (story->draft.has_fault &&
	    (report_has_frames(&story->draft) || !report_has_frames(&story->kept)))
		return &story->draft;
	return story->kept.has_fault ? &story->kept : NULL;
}

static void close_report(struct story *story)
{
	if (story_fault(story) == &story->draft) {
		release_report(&story->kept);
		story->kept = story->draft;
		story->draft = (struct report){ 0 };
	}
	release_report(&story->draft);
}

bool story_is_during_command(const struct story *story)
{
	return story->last_ms <= story->command_ended_ms;
}

bool story_forget_faults(struct story *story, bool keeps_open_report)
{
	keeps_open_report = keeps_open_report && story->draft.has_fault;
	bool drops_draft = story->draft.has_fault && !keeps_open_report;
	bool had_any = drops_draft || story->kept.has_fault || story_is_loop(story);
	if (drops_draft)
		release_report(&story->draft);
	release_report(&story->kept);
	if (had_any && !keeps_open_report)
		release_text(&story->elf_hash);
	/* The boot under way is the first that counts, unless it is the one that crashed. */
	story->has_booted =
		story->has_booted && (keeps_open_report || !story->has_crashed_this_boot);
	story->boot_streak = story->has_booted && story->boot_is_counted;
	story->has_crashed_this_boot = keeps_open_report;
	story->has_looped = false;
	return had_any;
}

void story_excuse_next_boot(struct story *story)
{
	story->next_boot_is_excused = !story->has_crashed_this_boot;
}

/* Whoever was given the port may have flashed the board, so its next boot starts afresh. */
static void forget_if_released(struct story *story)
{
	if (story->was_released)
		story_forget_faults(story, false);
	story->was_released = false;
}

/* A flasher may reset the chip several times, so its boots count as one. */
static void excuse_commands_resets(struct story *story)
{
	if (story->boot_ms > story->command_ended_ms || story_fault(story))
		return;
	story->boot_streak = MIN(story->boot_streak, 1);
	story->has_looped = false;
}

void story_note_ready(struct story *story)
{
	forget_if_released(story);
	if (!story->has_been_ready)
		excuse_commands_resets(story);
	story->has_been_ready = true;
	story->may_lack_output = false;
	release_json(&story->bootloader); /* It has been left, or is what was awaited. */
}

static void remember(json_t *lines, const char *line, size_t most)
{
	if (json_array_size(lines) == most)
		json_array_remove(lines, 0);
	json_array_append_new(lines, evidence_line(line));
}

static bool was_prodded(const struct story *story)
{
	int64_t since_ms = MAX(story->boot_ms, story->last_ms - OBEYS_WITHIN_MS);
	size_t index;
	json_t *prod;
	json_array_foreach(story->prods, index, prod) {
		if (json_integer_value(prod) >= since_ms &&
		    json_integer_value(prod) <= story->last_ms)
			return true;
	}
	return false;
}

static void begin_boot(struct story *story)
{
	close_report(story);
	if (!story_is_during_command(story) && !story_is_loop(story))
		excuse_commands_resets(story);
	if (was_prodded(story))
		story_excuse_next_boot(story);
	story->has_looped = story_is_loop(story);
	if (story->last_ms - story->boot_ms > LOOP_PERIOD_MS_MAX)
		story->boot_streak = 0;
	story->boot_is_counted = !story->next_boot_is_excused;
	story->boot_is_restart =
		story->has_booted && (story->boot_is_counted || !story->has_said_goodbye);
	story->boot_streak += story->boot_is_counted;
	story->restarts += story->boot_is_restart;
	story->boot_ms = story->last_ms;
	if (story->boot_streak == LOOP_BOOTS && !story->has_looped)
		story->loop_ms = story->last_ms;
	story->boots++;
	story->has_booted = true;
	story->next_boot_is_excused = story->has_crashed_this_boot = story->has_said_goodbye =
		false;
	json_object_clear(story->seen);
}

static void on_banner(struct story *story, const struct rule *rule, const char *line)
{
	forget_if_released(story);
	/* A line that two rules take for a banner is still one banner. */
	const char *mark = get_flag(rule->json, "by_text") ? line : rule->name;
	bool is_again = json_object_get(story->seen, mark) || story->has_crashed_this_boot;
	if (story->banner_line != story->line_count) {
		if (is_again || !story->has_booted)
			begin_boot(story);
		remember(story->banners, line, 2 * LOOP_BOOTS);
	}
	story->banner_line = story->line_count;
	if (json_object_size(story->seen) < SEEN_MAX)
		json_object_set_new_nocheck(story->seen, mark, json_true());
	release_json(&story->bootloader);
}

static void on_wake(struct story *story, const struct rule *rule, const char *line)
{
	story->boot_streak -= story->boot_is_counted;
	story->restarts -= story->boot_is_restart;
	story->boot_is_counted = story->boot_is_restart = false;
}

static void on_intent(struct story *story, const struct rule *rule, const char *line)
{
	story_excuse_next_boot(story);
	story->has_said_goodbye = true;
}

static void on_report_line(struct story *story, struct rule *rule, const char *line)
{
	struct report *draft = &story->draft;
	bool had_fault = draft->has_fault;
	if (!draft->first_line) {
		draft->first_line = story->line_count;
		/* What the firmware was doing. */
		const json_t *before =
			json_array_get(story->recent, json_array_size(story->recent) - 1);
		if (before)
			report_add_evidence(draft, json_string_value(before));
	}
	report_apply(draft, rule, line);
	if (draft->last_line != story->line_count)
		report_add_evidence(draft, line);
	draft->last_line = story->line_count;
	draft->last_ms = story->last_ms;
	if (draft->has_fault && !had_fault) {
		story->first_fault_ms =
			story->kept.has_fault ? story->first_fault_ms : story->last_ms;
		story->has_crashed_this_boot = true;
		story->next_boot_is_excused = story->was_released = false;
	}
}

static void on_bootloader(struct story *story, const struct rule *rule, const char *line)
{
	OWNED(text) char *message = rule_message(rule, line);
	json_decref(story->bootloader);
	story->bootloader =
		json_pack("{so sO* sb sb}", "message", evidence_line(message), "next_step",
			  json_object_get(rule->json, "hint"), "last", get_flag(rule->json, "last"),
			  "vague", get_flag(rule->json, "vague"));
	story->bootloader_ms = story->last_ms;
}

static void on_running(struct story *story, const struct rule *rule, const char *line)
{
	release_json(&story->bootloader);
}

static void on_elf_hash(struct story *story, const struct rule *rule, const char *line)
{
	free(story->elf_hash);
	story->elf_hash = regex_group(rule->regex, 1);
}

static void apply(struct story *story, struct rule *rule, const char *line)
{
	static const struct {
		const char *kind;
		void (*apply)(struct story *story, const struct rule *rule, const char *line);
	} kinds[] = {
		{ "boot", on_banner },     { "wake", on_wake },
		{ "intent", on_intent },   { "bootloader", on_bootloader },
		{ "running", on_running }, { "elf_hash", on_elf_hash },
	};
	for (size_t i = 0; i < COUNT(kinds); i++) {
		if (same_text(rule->kind, kinds[i].kind)) {
			kinds[i].apply(story, rule, line);
			return;
		}
	}
	on_report_line(story, rule, line);
}

static void apply_rules(struct story *story, const char *line)
{
	for (struct rule *rule =
		     rules_first_in_force(story->rules, story->seen, line, strlen(line));
	     rule; rule = rules_next(story->rules, rule)) {
		if (same_text(rule->kind, "ignore")) {
			story->ignores_next_line = get_flag(rule->json, "continues");
			return;
		}
		if (!same_text(rule->kind, "mark"))
			apply(story, rule, line);
		set_flag(story->seen, rule->name, true);
	}
}

static void end_stale_report(struct story *story)
{
	const struct report *draft = &story->draft;
	if (draft->has_fault
		    ? story->line_count - draft->last_line > REPORT_ENDS_AFTER_LINES ||
			      story->last_ms - draft->last_ms > REPORT_ENDS_AFTER_MS
		    : draft->first_line && story->line_count - draft->first_line > LOOK_BACK_LINES)
		close_report(story);
}

/* A flasher may have put the chip there itself, and then output after its end is the firmware's. */
static bool has_left_bootloader(const struct story *story)
{
	return get_flag(story->bootloader, "last") ||
	       (story->bootloader_ms <= story->command_ended_ms &&
		!story_is_during_command(story) &&
		story->last_ms - story->bootloader_ms >= LINE_QUIET_MS);
}

static void add_line(struct story *story, const char *line, int64_t time_ms)
{
	if (!line[strspn(line, " \t")])
		return;
	story->line_count++;
	story->last_ms = time_ms;
	end_stale_report(story);
	if (has_left_bootloader(story))
		release_json(&story->bootloader);

	struct report *draft = &story->draft;
	if (draft->awaits_reason)
		report_add_reason(draft, line);
	if (story->ignores_next_line)
		story->ignores_next_line = false;
	else
		apply_rules(story, line);
	if (draft->last_line != story->line_count && draft->plain_lines_wanted) {
		draft->plain_lines_wanted--;
		report_add_evidence(draft, line);
	}
	remember(story->recent, line, RECENT_LINES);
}

/* The mark tells how an emulator ended and what it said, and the rules know which is a crash. */
static void add_last_words(struct story *story, const char *words, int64_t time_ms)
{
	if (!same_text(line_state(story->rules, words, strcspn(words, "\n")), "CRASH"))
		return;
	story->ignores_next_line = false;
	while (*words) {
		int length = (int)strcspn(words, "\n");
		OWNED(text) char *line = xasprintf("%.*s", length, words);
		add_line(story, line, time_ms);
		words += length + (words[length] != '\0');
	}
}

static void start_over(struct story *story, const struct item *mark)
{
	int64_t command_ended_ms = story->command_ended_ms;
	const json_t *prods = story->prods;
	release_story(story);
	story_init(story, story->rules);
	story->command_ended_ms = command_ended_ms;
	story->prods = prods;
	snprintf(story->cause, sizeof(story->cause), "%s", mark->bytes);
	story->cause_ms = mark->time_ms;
}

static void add_mark(struct story *story, const struct item *mark)
{
	const char *type = mark->bytes;
	size_t type_size = MIN(strlen(type) + 1, mark->length);
	OWNED(text) char *detail =
		xasprintf("%.*s", (int)(mark->length - type_size), type + type_size);
	story->is_unplugged = same_text(type, "unplug");
	bool is_gap = same_text(type, "restart") || same_text(type, "unrecorded");
	story->has_gap |= is_gap;
	story->may_lack_output |= is_gap || same_text(type, "reopen") ||
				  same_text(type, "replug") || same_text(type, "overflow");
	story->was_released |= same_text(detail, GAP_AFTER_RELEASE);
	if (log_mark_is_boot(type))
		start_over(story, mark);
	else if (same_text(type, "power_off"))
		add_last_words(story, detail, mark->time_ms);
	else if (same_text(type, "reopen") || same_text(type, "restart"))
		story_excuse_next_boot(story); /* Opening its port resets many a board. */
}

void story_add(struct story *story, const struct item *item, const char *plain)
{
	if (item->kind == ITEM_LINE) {
		story->byte_count += item->length;
		story->odd_bytes += text_count_garbage(item->bytes, item->length);
		add_line(story, plain, item->time_ms);
	} else if (item->kind == ITEM_MARK) {
		add_mark(story, item);
	} else {
		story->has_gap = true;
		story->lost_bytes += item->length;
		story->has_hole |= item->length && (story->cause[0] || story->line_count);
	}
}

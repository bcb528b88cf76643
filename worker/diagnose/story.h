/* What a console's lines say of the board, taken in the order of time. */
#pragma once

#include "worker/console/lines.h"
#include "worker/diagnose/report.h"

#define REPORT_QUIET_MS 300 /* A report may come in pieces. */
#define LINE_QUIET_MS 100

struct story {
	struct rules *rules;
	/* The owner may set these two before the first item. */
	int64_t command_ended_ms; /* That of the latest flash or reset. */
	const json_t *prods;      /* The times of recent writes and changes of the control lines. */

	/* Since the latest flash or reset. */
	char cause[16]; /* That mark's type; empty without one. */
	int64_t cause_ms;
	bool has_gap;
	bool may_lack_output; /* It has gone unheard for a while, and no ready line has followed. */
	uint64_t lost_bytes;  /* Heard, but not in the log. */
	bool has_hole;        /* Those are not just the oldest, which give way to the new. */
	bool is_unplugged, was_released;
	uint64_t line_count, byte_count, odd_bytes;
	int64_t last_ms;
	json_t *recent; /* The last few lines. */
	bool ignores_next_line;

	json_t *seen; /* The rules, and banner texts, of this boot. */
	uint64_t banner_line;
	bool has_booted, boot_is_counted, boot_is_restart, next_boot_is_excused,
		has_crashed_this_boot, has_said_goodbye;
	unsigned boots, boot_streak, restarts;
	bool has_looped, has_been_ready;
	int64_t boot_ms, loop_ms;
	json_t *banners;

	struct report draft, kept;
	int64_t first_fault_ms;
	json_t *bootloader; /* {message, next_step, last, vague}, while it is stopped there. */
	int64_t bootloader_ms;
	char *elf_hash;
};

/* `signatures` are the config's own rules, or NULL. */
struct rules *console_rules(const json_t *signatures);
/* BOOT, CRASH or HANG for a plain line taken by itself; else NULL. */
const char *line_state(struct rules *rules, const char *line, size_t length);

/* Borrows `rules`. */
void story_init(struct story *story, struct rules *rules);
void release_story(struct story *story);

/* `plain` is a line's text without control codes; other items have none. */
void story_add(struct story *story, const struct item *item, const char *plain);

/* Did the latest line come while the flash or reset command was running? */
bool story_is_during_command(const struct story *story);

/* Drops the faults so far, and any loop. Returns whether there were any. */
bool story_forget_faults(struct story *story, bool keeps_open_report);
void story_excuse_next_boot(struct story *story); /* Unless this one has crashed. */
/* The owner has seen the ready line. */
void story_note_ready(struct story *story);

/* Has it looped at any time? Is the boot under way part of a loop? */
bool story_is_loop(const struct story *story);
bool story_is_in_loop(const struct story *story);
/* The crash to tell of, or NULL. */
const struct report *story_fault(const struct story *story);

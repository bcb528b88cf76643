#include "worker/diagnose/report.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proto/message.h"
#include "proto/text.h"

#define EVIDENCE_LINES_MAX 16
#define FRAMES_MAX 48
#define DETAILS_MAX 3
#define PLAIN_LINES_AFTER_FAULT 2

void release_report(struct report *report)
{
	json_t *held[] = { report->message, report->hint, report->details, report->evidence,
			   report->sets,    report->used, report->location };
	for (size_t i = 0; i < COUNT(held); i++)
		json_decref(held[i]);
	*report = (struct report){ 0 };
}

json_t *evidence_line(const char *line)
{
	return text_json_within(line, EVIDENCE_LENGTH_MAX);
}

/* The start says what happened, and the end often where. */
void report_add_evidence(struct report *report, const char *line)
{
	report->evidence = report->evidence ?: json_array();
	if (json_array_size(report->evidence) == EVIDENCE_LINES_MAX)
		json_array_remove(report->evidence, EVIDENCE_LINES_MAX - 4);
	json_array_append_new(report->evidence, evidence_line(line));
}

void report_add_reason(struct report *report, const char *line)
{
	OWNED(text) char *message =
		xasprintf("%s: %s", json_string_value(report->message), line + strspn(line, " \t"));
	json_decref(report->message);
	report->message = evidence_line(message);
	report->awaits_reason = false;
}

static json_t *frame_from(const struct rule *rule, const char *group, bool is_return)
{
	OWNED(text) char *digits = regex_named_group(rule->regex, group);
	if (!digits)
		return NULL;
	const char *hex = digits + (strncasecmp(digits, "0x", 2) == 0 ? 2 : 0);
	int width = (int)MIN(strlen(hex), 16);
	return json_pack("{so sb}", "address",
			 json_sprintf("0x%0*llx", width, strtoull(hex, NULL, 16)), "is_return",
			 is_return);
}

/* A Cortex-M handler's own LR, which some print before the LR of the code that faulted. */
static bool is_exception_return(const json_t *frame)
{
	return strtoull(get_text(frame, "address"), NULL, 16) >> 8 == 0xffffff;
}

static void keep_first(json_t *set, const char *key, json_t *frame)
{
	const json_t *kept = json_object_get(set, key);
	if (frame && (!kept || (get_flag(kept, "is_return") && is_exception_return(kept))))
		json_object_set(set, key, frame);
	json_decref(frame);
}

static void add_frames(struct report *report, const struct rule *rule)
{
	const char *name = get_text(rule->json, "set") ?: rule->name;
	OWNED(json) json_t *set = json_incref(json_object_get(report->sets, name))
					  ?: json_pack("{s[] sI}", "frames", "rank",
						       (json_int_t)get_int(rule->json, "rank"));
	json_t *frames = json_object_get(set, "frames");
	keep_first(set, "pc", frame_from(rule, "pc", false));
	keep_first(set, "lr", frame_from(rule, "lr", true));
	if (json_array_size(frames) < FRAMES_MAX) {
		json_array_append_new(frames, frame_from(rule, "address", false));
		json_array_append_new(frames, frame_from(rule, "ret", true));
	}
	if (json_array_size(frames) || json_object_get(set, "pc") || json_object_get(set, "lr"))
		json_object_set(report->sets, name, set);
}

static void add_location(struct report *report, const struct rule *rule)
{
	OWNED(text) char *file = regex_named_group(rule->regex, "file");
	OWNED(text) char *line = regex_named_group(rule->regex, "line");
	OWNED(text) char *function = regex_named_group(rule->regex, "function");
	OWNED(json) json_t *found = json_object();
	if (file)
		json_object_set_new(found, "file", evidence_line(file));
	if (line)
		set_int(found, "line", strtoll(line, NULL, 10));
	if (function)
		json_object_set_new(found, "function", evidence_line(function));
	if (file && get_flag(rule->json, "last"))
		json_object_clear(report->location);
	/* The parts may come on lines of their own, but never from two places. */
	if (!file || !json_object_get(report->location, "file"))
		json_object_update_missing(report->location, found);
}

static void add_places(struct report *report, struct rule *rule, const char *line)
{
	if (get_flag(rule->json, "once") && json_object_get(report->used, rule->name))
		return;
	set_flag(report->used, rule->name, true);
	add_location(report, rule);
	size_t length = strlen(line);
	size_t end = 0;
	do {
		add_frames(report, rule);
		end = regex_match_end(rule->regex) > end ? regex_match_end(rule->regex) : length;
	} while (end < length && regex_find(rule->regex, line, length, end) == REGEX_MATCH);
}

static void add_fault(struct report *report, const struct rule *rule, const char *line)
{
	bool is_vague = get_flag(rule->json, "vague");
	bool is_hang = same_text(rule->kind, "hang");
	/* A lock-up that ends in a panic is a crash, but its cause is still the first line. */
	report->is_hang = is_hang && (report->is_hang || !report->has_fault);
	if (!report->has_fault || (report->message_is_vague && !is_vague)) {
		OWNED(text) char *message = rule_message(rule, line);
		json_decref(report->message);
		report->message = evidence_line(message);
		report->message_is_vague = is_vague;
		report->awaits_reason = get_flag(rule->json, "continues");
		report->plain_lines_wanted = PLAIN_LINES_AFTER_FAULT;
		if (json_object_get(rule->json, "hint")) {
			json_decref(report->hint);
			report->hint = json_incref(json_object_get(rule->json, "hint"));
		}
	}
	report->has_fault = true;
}

/* A detail is more exact than the crash line, and so is its hint. */
static void add_detail(struct report *report, const struct rule *rule, const char *line)
{
	OWNED(text) char *detail = rule_message(rule, line);
	if (json_object_size(report->details) < DETAILS_MAX &&
	    !json_object_get(report->details, rule->name))
		json_object_set_new(report->details, rule->name,
				    json_pack("{so sO*}", "message", evidence_line(detail), "hint",
					      json_object_get(rule->json, "hint")));
}

void report_apply(struct report *report, struct rule *rule, const char *line)
{
	if (!report->sets) {
		report->sets = json_object();
		report->used = json_object();
		report->details = json_object();
		report->location = json_object();
	}
	if (same_text(rule->kind, "detail")) {
		add_detail(report, rule, line);
		return;
	}
	if (!same_text(rule->kind, "frames"))
		add_fault(report, rule, line);
	add_places(report, rule, line);
}

bool report_has_frames(const struct report *report)
{
	return json_object_size(report->sets);
}

static json_t *best_frames(const struct report *report)
{
	const json_t *best = NULL;
	const char *name;
	json_t *set;
	json_object_foreach(report->sets, name, set) {
		if (!best || get_int(set, "rank") > get_int(best, "rank"))
			best = set;
	}
	json_t *frames = json_array();
	json_array_append(frames, json_object_get(best, "pc"));
	json_array_append(frames, json_object_get(best, "lr"));
	json_array_extend(frames, json_object_get(best, "frames"));
	return frames;
}

void report_describe(const struct report *report, json_t *out)
{
	OWNED(buffer) struct buffer message = { 0 };
	buffer_add_text(&message, json_string_value(report->message));
	json_t *hint = NULL;
	size_t count = 0;
	const char *name;
	json_t *detail;
	json_object_foreach(report->details, name, detail) {
		buffer_printf(&message, "%s%s", count++ ? "; " : " (", get_text(detail, "message"));
		hint = hint ?: json_object_get(detail, "hint");
	}
	buffer_add_text(&message, count ? ")" : "");
	set_text(out, "message", message.data);
	if (!report_has_frames(report))
		set_text(out, "next_step",
			 "The firmware printed no addresses: find the code that prints the "
			 "evidence.");
	json_object_set(out, "next_step", hint ?: report->hint);
	json_object_set(out, "evidence", report->evidence);
	json_object_set_new(out, "frames", best_frames(report));
	if (json_object_get(report->location, "file"))
		json_object_set(out, "location", report->location);
}

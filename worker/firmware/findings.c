#include "worker/firmware/findings.h"

#include <stdlib.h>
#include <string.h>

#include "proto/embed.h"
#include "proto/file.h"
#include "proto/text.h"
#include "worker/console/console.h"
#include "worker/diagnose/report.h"

#define CHUNK (64 * KIB)
#define LINE_LENGTH_MAX (8 * KIB)
#define ERRORS_MAX 10
#define DIAGNOSTICS_MAX 15
#define DIAGNOSTICS_BYTES_MAX (6 * KIB)
#define LOCATION_WITHIN_LINES 3
#define CONTINUED_LINES_MAX 4

EMBED(build_rules_json, "data/signatures/build.json");
EMBED(flash_rules_json, "data/signatures/flash.json");

struct findings {
	struct rules *build_rules, *flash_rules;
	json_t *errors, *warnings, *summaries;
	json_t *latest_list;
	json_t *latest;       /* The diagnostic that later lines may add to. */
	bool is_mere_heading; /* Its message is a stand-in, until a line continues it. */
	unsigned lines_since, continued_left;
	const struct rule *cause;
	json_t *cause_line;
};

static void set_number(json_t *diagnostic, const struct rule *rule, const char *key)
{
	OWNED(text) char *digits = regex_named_group(rule->regex, key);
	json_object_set_new(diagnostic, key,
			    digits ? json_integer(strtoll(digits, NULL, 10)) : json_null());
}

static void set_place(json_t *diagnostic, const struct rule *rule)
{
	OWNED(text) char *file = regex_named_group(rule->regex, "file");
	json_object_set_new(diagnostic, "file", file ? evidence_line(file) : json_null());
	set_number(diagnostic, rule, "line");
	set_number(diagnostic, rule, "column");
}

static bool contains(const json_t *list, const json_t *wanted)
{
	size_t index;
	json_t *item;
	json_array_foreach(list, index, item) {
		if (json_equal(item, wanted))
			return true;
	}
	return false;
}

/* Files it once it is complete, so that a header's error that many files repeat counts once. */
static void file_latest(struct findings *findings)
{
	OWNED(json) json_t *diagnostic = TAKE(findings->latest);
	json_t *list = findings->latest_list;
	if (diagnostic && json_array_size(list) < DIAGNOSTICS_MAX && !contains(list, diagnostic))
		json_array_append(list, diagnostic);
}

static void begin_diagnostic(struct findings *findings, const struct rule *rule, const char *line)
{
	bool is_warning = same_text(rule->kind, "warning");
	OWNED(text) char *group =
		get_text(rule->json, "message") ? NULL : regex_named_group(rule->regex, "message");
	bool has_message = group || get_text(rule->json, "message");
	OWNED(text) char *message = TAKE(group) ?: rule_message(rule, line);
	file_latest(findings);
	findings->latest = json_object();
	set_place(findings->latest, rule);
	set_text(findings->latest, "severity", is_warning ? "warning" : "error");
	json_object_set_new(findings->latest, "message", evidence_line(message));
	findings->latest_list = is_warning                       ? findings->warnings
				: same_text(rule->kind, "error") ? findings->errors
								 : findings->summaries;
	findings->is_mere_heading = !has_message;
	findings->lines_since = 0;
	findings->continued_left = get_flag(rule->json, "continues") ? CONTINUED_LINES_MAX : 0;
}

static void continue_diagnostic(struct findings *findings, const char *line)
{
	const char *text = line + strspn(line, " \t");
	if (!*text)
		return;
	if (text == line) {
		findings->continued_left = 0;
		return;
	}
	const char *so_far = findings->is_mere_heading ? "" : get_text(findings->latest, "message");
	OWNED(text) char *message = xasprintf("%s%s%s", so_far, *so_far ? " " : "", text);
	json_object_set_new(findings->latest, "message", evidence_line(message));
	findings->is_mere_heading = false;
	findings->continued_left--;
}

static void examine_for_diagnostic(struct findings *findings, const char *line, size_t length)
{
	findings->lines_since++;
	if (findings->continued_left) {
		continue_diagnostic(findings, line);
		if (line[0] == ' ' || line[0] == '\t')
			return;
	}
	const struct rule *rule = rules_first(findings->build_rules, line, length);
	if (!rule || same_text(rule->kind, "ignore"))
		return;
	if (!same_text(rule->kind, "location"))
		begin_diagnostic(findings, rule, line);
	else if (findings->latest && !get_text(findings->latest, "file") &&
		 findings->lines_since <= LOCATION_WITHIN_LINES)
		set_place(findings->latest, rule);
}

static void examine_for_cause(struct findings *findings, const char *line, size_t length)
{
	const struct rule *rule = rules_first(findings->flash_rules, line, length);
	if (!rule || same_text(rule->kind, "ignore") ||
	    (findings->cause && findings->cause->index <= rule->index))
		return;
	findings->cause = rule;
	json_decref(findings->cause_line);
	findings->cause_line = evidence_line(line);
}

static void examine_lines(struct findings *findings, struct buffer *unread, bool is_last)
{
	OWNED(buffer) struct buffer plain = { 0 };
	while (unread->length) {
		size_t length = 0;
		while (length < unread->length && length < LINE_LENGTH_MAX &&
		       unread->data[length] != '\n' &&
		       (unread->data[length] != '\r' || unread->data[length + 1] == '\n'))
			length++;
		if (length == unread->length && !is_last)
			return;
		buffer_truncate(&plain, 0);
		text_add_plain(&plain, unread->data, length);
		examine_for_diagnostic(findings, plain.data, plain.length);
		if (findings->flash_rules)
			examine_for_cause(findings, plain.data, plain.length);
		buffer_consume(unread,
			       length + (length < unread->length && length < LINE_LENGTH_MAX));
	}
}

static json_t *best_diagnostics(const struct findings *findings)
{
	json_t *chosen = json_array();
	const json_t *errors =
		json_array_size(findings->errors) ? findings->errors : findings->summaries;
	for (size_t i = 0; i < ERRORS_MAX; i++)
		json_array_append(chosen, json_array_get(errors, i));
	json_array_extend(chosen, findings->warnings);
	while (json_array_size(chosen) > DIAGNOSTICS_MAX ||
	       json_text_size(chosen) > DIAGNOSTICS_BYTES_MAX)
		json_array_remove(chosen, json_array_size(chosen) - 1);
	return chosen;
}

void findings_add(json_t *out, int log, bool failed, bool is_flasher)
{
	OWNED(rules) struct rules *build_rules = rules_load(build_rules_json, NULL);
	OWNED(rules) struct rules *flash_rules =
		failed && is_flasher ? rules_load(flash_rules_json, NULL) : NULL;
	OWNED(json) json_t *errors = json_array();
	OWNED(json) json_t *warnings = json_array();
	OWNED(json) json_t *summaries = json_array();
	struct findings findings = { .build_rules = build_rules,
				     .flash_rules = flash_rules,
				     .errors = errors,
				     .warnings = warnings,
				     .summaries = summaries };

	OWNED(buffer) struct buffer unread = { 0 };
	uint64_t offset = 0;
	for (size_t got = 1; got; offset += got) {
		size_t before = unread.length;
		file_read_part(log, offset, CHUNK, &unread);
		got = unread.length - before;
		examine_lines(&findings, &unread, !got);
		console_drain(); /* The board does not wait while we read a long log. */
	}
	file_latest(&findings);
	if (!failed) /* As where make goes on past a step that is allowed to fail. */
		json_array_clear(summaries);
	json_object_set_new(out, "diagnostics", best_diagnostics(&findings));
	if (findings.cause) {
		set_text(out, "cause", findings.cause->kind);
		set_text(out, "cause_hint", get_text(findings.cause->json, "hint"));
		json_object_set_new(out, "cause_line", findings.cause_line);
	}
}

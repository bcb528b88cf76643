/* Commands that wait, repeat, run scripts and keep variables. */
#include <string.h>
#include <sys/param.h>

#include "config/profile/python_regex.h"
#include "config/source.h"
#include "proto/clock.h"
#include "proto/text.h"
#include "worker/profile/ear.h"
#include "worker/profile/events.h"
#include "worker/profile/folder.h"
#include "worker/profile/slash.h"
#include "worker/profile/talk.h"
#include "worker/profile/variables.h"

#define EXPECT_MS 5000
#define STALL_POLL_MS 20
#define REPEATS_MAX 100000
#define SCRIPT_BYTES_MAX (256 * KIB)
#define SCRIPTS_NESTED_MAX 5
#define HISTORY_KEPT 50

static bool delay(struct run *run, const struct words *words)
{
	int64_t duration_ms = 0;
	return slash_duration(run, words_at(words, 0), "The delay", &duration_ms) &&
	       run_sleep(run, duration_ms);
}

struct sought {
	const char *text;
	struct regex *regex; /* If it is no plain text. */
	bool has_run_away;
};

static bool is_in(struct sought *sought, const char *line)
{
	if (!sought->regex)
		return strstr(line, sought->text);
	if (sought->has_run_away)
		return false;
	enum regex_result result = regex_find(sought->regex, line, strlen(line), 0);
	sought->has_run_away = result == REGEX_RUNAWAY;
	return result == REGEX_MATCH;
}

/* Looks through what has come, and uses it up as far as a match. */
static json_t *find_recent(struct sought *sought)
{
	json_t *recent = events_recent();
	size_t index;
	json_t *line;
	json_array_foreach(recent, index, line) {
		if (!is_in(sought, json_string_value(line)))
			continue;
		json_incref(line);
		events_withdraw(line);
		for (size_t used = 0; used <= index; used++)
			json_array_remove(recent, 0);
		return line;
	}
	events_trim_recent();
	struct heard heard;
	bool is_in_unfinished =
		ear_has_stalled() && *ear_unfinished() && is_in(sought, ear_unfinished());
	if (!is_in_unfinished || !ear_take_unfinished(&heard))
		return NULL;
	json_array_clear(recent);
	return json_string(heard.text);
}

static void note_expectation(const struct words *words, json_t *line, int64_t began_ms)
{
	OWNED(text) char *command =
		xasprintf("%s%s %.200s", talk_text("cmd_prefix"), words->name, words->rest);
	if (json_array_size(talk.expect_history) == HISTORY_KEPT)
		json_array_remove(talk.expect_history, 0);
	json_array_append_new(talk.expect_history,
			      json_pack("{so sb so sf so}", "command",
					text_json(command, strlen(command)), "matched",
					line != NULL, "value", json_incref(line) ?: json_string(""),
					"elapsed_s", (double)(clock_steady_ms() - began_ms) / 1000,
					"at", clock_json_to_second(clock_wall_ms())));
}

static bool expect(struct run *run, const struct words *words)
{
	const char *wanted = get_text(words->named, "match");
	int64_t began_ms = clock_steady_ms();
	int64_t timeout_ms = EXPECT_MS;
	if (!wanted || !*wanted)
		return words_usage(run, words);
	bool is_regex = same_text(words->name, "expect.regex");
	OWNED(regex) struct regex *regex =
		is_regex ? python_regex_compile(wanted, false, "match", &run->err) : NULL;
	if ((is_regex && !regex) ||
	    !slash_duration(run, get_text(words->named, "timeout"), "timeout", &timeout_ms))
		return false;
	struct sought sought = { .text = wanted, .regex = regex };
	int64_t until_ms = began_ms + timeout_ms;
	json_t *line;
	while (!(line = find_recent(&sought)) && clock_steady_ms() < until_ms) {
		int64_t soon_ms = *ear_unfinished() ? clock_steady_ms() + STALL_POLL_MS : NEVER;
		if (sought.has_run_away)
			return regex_fail_runaway(regex, &run->err);
		if (!run_pump(run, MIN(soon_ms, until_ms)))
			return false;
	}
	note_expectation(words, line, began_ms);
	run_set_value(run, line);
	return line || fail(&run->err, ERR_TIMEOUT, "", "Expect \"%s\" timed out after %lldms",
			    wanted, (long long)timeout_ms);
}

static void tell_of(struct run *run, const char *line, bool succeeded)
{
	const char *value = json_string_value(run->value);
	if (!succeeded)
		run_say(run, "%s: failed: %s", line, run->err.message);
	else if (value && *value)
		run_say(run, "%s: %s", line, value);
}

static bool repeat(struct run *run, const struct words *words)
{
	const char *command = get_text(words->named, "cmd");
	const char *variable = get_text(words->named, "var") ?: "REPEAT_N";
	int64_t count = 0;
	int64_t pause_ms = 0;
	if (!slash_number(run, get_text(words->named, "count"), "count", 1, REPEATS_MAX, &count) ||
	    !slash_duration(run, get_text(words->named, "delay"), "delay", &pause_ms))
		return false;
	if (!count || !command || !*command || !variables_is_name(variable))
		return words_usage(run, words);
	int64_t rounds = run->is_rehearsal && !strstr(command, "$(") ? 1 : count;
	for (long long round = 1; round <= rounds; round++) {
		if (!talk_set_variable(variable, json_sprintf("%lld", round), &run->err) ||
		    (round > 1 && !run_sleep(run, pause_ms)))
			return false;
		bool succeeded = run_inner_line(run, command);
		if (!succeeded && (run_must_stop(run) || run->err.kind == ERR_ARGUMENT))
			return false;
		tell_of(run, command, succeeded);
	}
	return run_set_value(run, json_integer(count)) && run_set_data(run, NULL);
}

/* Its line number, or 0. A comment may be in any code page, since it is not sent. */
static unsigned first_garbled_command(const char *text)
{
	for (unsigned number = 1; *text; number++) {
		size_t length = strcspn(text, "\n");
		if (text[strspn(text, " \t")] != '#' && text_count_garbage(text, length))
			return number;
		text += length + (text[length] == '\n');
	}
	return 0;
}

static bool read_script(struct run *run, const char *name, struct buffer *out)
{
	const char *ending = strrchr(name, '.');
	OWNED(text) char *file =
		xasprintf("%s%s", name + (starts_with(name, SCRIPTS "/") ? strlen(SCRIPTS "/") : 0),
			  same_text(ending, ".run") ? "" : ".run");
	OWNED(buffer) struct buffer bytes = { 0 };
	if (!folder_read(SCRIPTS, file, SCRIPT_BYTES_MAX, &bytes, &run->err))
		return false;
	if (!source_decode(out, &bytes) || strlen(buffer_text(out)) != out->length)
		return run_fail(run, "%s is not UTF-8 text", file);
	unsigned garbled = first_garbled_command(buffer_text(out));
	return !garbled ||
	       run_fail(run, "%s, line %u: not UTF-8; save the file as UTF-8", file, garbled);
}

/* It goes on past a command that the device refuses, but fails in the end. */
static bool run_lines(struct run *run, const char *name, char *text)
{
	struct error first = { 0 };
	int64_t count = 0;
	unsigned number = 0;
	for (char *written; (written = strsep(&text, "\n"));) {
		OWNED(text) char *line = text_trimmed(written);
		number++;
		if (!*line || *line == '#')
			continue;
		bool succeeded = run_inner_line(run, line);
		count++;
		tell_of(run, line, succeeded);
		if (succeeded)
			continue;
		fail(&run->err, run->err.kind, run->err.hint, "%s, line %u: %s", name, number,
		     run->err.message);
		if (run_must_stop(run) || run->err.kind == ERR_TIMEOUT)
			return false;
		first = first.message[0] ? first : run->err;
	}
	run->err = first;
	return run_set_value(run, json_integer(count)) && run_set_data(run, NULL) &&
	       !first.message[0];
}

static bool run_script(struct run *run, const struct words *words)
{
	static unsigned nested;
	OWNED(buffer) struct buffer text = { 0 };
	if (nested == SCRIPTS_NESTED_MAX)
		return fail(&run->err, ERR_FORBIDDEN, "", "Scripts are nested more than 5 deep");
	if (!read_script(run, words_at(words, 0), &text))
		return false;
	nested++;
	bool succeeded = run_lines(run, words_at(words, 0), text.data);
	nested--;
	return succeeded;
}

static bool list_scripts(struct run *run, const struct words *words)
{
	json_t *scripts = folder_describe_all(SCRIPTS);
	size_t index;
	json_t *script;
	json_array_foreach(scripts, index, script)
		run_say(run, "%s", get_text(script, "name"));
	return run_set_data(run, scripts) && run_set_value(run, json_integer((json_int_t)index));
}

static bool set_variable(struct run *run, const struct words *words)
{
	OWNED(text) char *rest = text_trimmed(words->rest);
	char *value = rest;
	const char *name = strsep(&value, " \t");
	if (!value || !variables_is_name(name))
		return words_usage(run, words);
	OWNED(text) char *expanded = variables_expand(run, value + strspn(value, " \t"));
	return expanded && talk_set_variable(name, json_string(expanded), &run->err) &&
	       run_set_value(run, json_string(expanded));
}

static bool list_variables(struct run *run, const struct words *words)
{
	const char *name = words_at(words, 0);
	if (!name)
		return run_set_data(run, json_copy(talk.variables));
	run_set_value(run, json_incref(json_object_get(talk.variables, name)));
	return run->value || run_fail(run, "Variable %s is not set", name);
}

static bool clear_variables(struct run *run, const struct words *words)
{
	talk_clear_variables();
	return true;
}

const struct slash_handler script_commands[] = {
	{ "delay", delay, false },
	{ "expect", expect, false },
	{ "expect.regex", expect, false },
	{ "repeat", repeat, true },
	{ "run", run_script, true },
	{ "run.list", list_scripts, false },
	{ "var", list_variables, false },
	{ "var.list", list_variables, false },
	{ "var.clear", clear_variables, true },
	{ "var.set", set_variable, true },
	{ 0 },
};

#include "worker/profile/capture_poll.h"

#include <string.h>

#include "config/profile/python_regex.h"
#include "config/profile/value.h"
#include "proto/clock.h"
#include "proto/text.h"
#include "worker/profile/capture_file.h"
#include "worker/profile/csv.h"
#include "worker/profile/device_line.h"
#include "worker/profile/folder.h"
#include "worker/profile/talk.h"
#include "worker/profile/variables.h"

#define ROUNDS 60
#define ROUNDS_MAX 100000
#define DELAY_MS 1000
#define TIMEOUT_MS 1000
#define COMMANDS_MAX 64

struct poll {
	json_t *commands;
	json_t *header; /* The last of its names are those of the commands. */
	int64_t rounds, delay_ms, timeout_ms;
	struct regex *regex;
	bool is_json, has_time;
	char *name; /* NULL without a file. */
	enum capture_mode mode;
	struct capture_file file;
};

static void release_poll(struct poll *poll)
{
	release_json(&poll->commands);
	release_json(&poll->header);
	release_regex(&poll->regex);
	release_text(&poll->name);
	release_capture_file(&poll->file);
}

static void add_pieces(json_t *list, const char *text, const char *separators)
{
	OWNED(text) char *copy = xstrdup(text);
	char *rest = copy;
	for (const char *piece; (piece = strsep(&rest, separators));) {
		OWNED(text) char *trimmed = text_trimmed(piece);
		if (*trimmed)
			json_array_append_new(list, text_json(trimmed, strlen(trimmed)));
	}
}

/* A line end sets them apart, and so does a backslash with an n. */
static bool read_commands(struct run *run, const struct words *words, struct poll *poll)
{
	OWNED(text) char *text = xstrdup(get_text(words->named, "cmd") ?: "");
	for (char *at = text; (at = strstr(at, "\\n"));)
		at[0] = at[1] = '\n';
	poll->commands = json_array();
	add_pieces(poll->commands, text, "\r\n");
	if (json_array_size(poll->commands) > COMMANDS_MAX)
		return run_fail(run, "A poll may have at most 64 commands");
	return json_array_size(poll->commands) || words_usage(run, words);
}

static bool read_header(struct run *run, const char *labels, struct poll *poll)
{
	poll->header = poll->has_time ? json_pack("[ss]", "timestamp", "counter")
				      : json_pack("[s]", "counter");
	size_t fixed = json_array_size(poll->header);
	if (labels)
		add_pieces(poll->header, labels, " \t,");
	else
		json_array_extend(poll->header, poll->commands);
	if (json_array_size(poll->header) - fixed != json_array_size(poll->commands))
		return run_fail(run, "labels must name each of the %zu commands",
				json_array_size(poll->commands));
	OWNED(json) json_t *seen = json_object();
	size_t index;
	json_t *name;
	json_array_foreach(poll->header, index, name) {
		if (poll->is_json && json_object_get(seen, json_string_value(name)))
			return run_fail(run, "Two columns are called '%s'; set labels",
					json_string_value(name));
		set_flag(seen, json_string_value(name), true);
	}
	return true;
}

static char *with_ending(const char *name, bool is_json)
{
	const char *ending = strrchr(name, '.');
	if (!ending || ending == name || strchr(ending, '/'))
		ending = name + strlen(name);
	if (!*name || strcasecmp(ending, ".csv") == 0 || strcasecmp(ending, ".json") == 0 ||
	    strcasecmp(ending, ".jsonl") == 0)
		return xstrdup(name);
	return xasprintf("%.*s%s", (int)(ending - name), name, is_json ? ".jsonl" : ".csv");
}

static bool read_poll(struct run *run, const struct words *words, struct poll *poll)
{
	const json_t *named = words->named;
	const char *format = get_text(named, "fmt") ?: "csv";
	const char *pattern = get_text(named, "regex");
	poll->is_json = strcasecmp(format, "json") == 0;
	poll->has_time = !get_flag(named, "notime");
	poll->mode = get_flag(named, "overwrite") ? CAPTURE_NEW : CAPTURE_BESIDE;
	if (!poll->is_json && strcasecmp(format, "csv") != 0)
		return run_fail(run, "fmt must be csv or json, not '%s'", format);
	if (pattern)
		poll->regex = python_regex_compile(pattern, false, "regex", &run->err);
	if (get_text(named, "file"))
		poll->name = with_ending(get_text(named, "file"), poll->is_json);
	return (!pattern || poll->regex) &&
	       (!poll->name || capture_file_check(poll->name, &run->err)) &&
	       slash_number(run, get_text(named, "count"), "count", 1, ROUNDS_MAX, &poll->rounds) &&
	       slash_duration(run, get_text(named, "delay"), "delay", &poll->delay_ms) &&
	       slash_duration(run, get_text(named, "timeout"), "timeout", &poll->timeout_ms) &&
	       read_commands(run, words, poll) && read_header(run, get_text(named, "labels"), poll);
}

/* A profile knows best when its command's reply is over, and whether that is an error. */
static bool ask(struct run *run, const struct poll *poll, const char *command)
{
	if (starts_with(command, talk_text("cmd_prefix")))
		return run_inner_line(run, command);
	run_set_value(run, NULL);
	run_set_data(run, NULL);
	OWNED(text) char *line = variables_expand(run, command);
	if (!line)
		return false;
	OWNED(match) struct match match = rulebook_match(talk.active, line);
	bool has_response = match.entry && (match.is_whole || match.is_apart) &&
			    json_is_object(json_object_get(match.entry->json, "response"));
	return run_pump(run, 0) && (has_response ? device_line_run(run, line, NULL)
						 : device_line_ask(run, line, poll->timeout_ms));
}

/* Adds its value to `row`: an empty one for a command that the device fails. */
static bool sample(struct run *run, const struct poll *poll, const char *command, json_t *row)
{
	bool succeeded = ask(run, poll, command);
	if (!succeeded && (run_must_stop(run) || run->err.kind == ERR_ARGUMENT))
		return false;
	if (!succeeded)
		run_say(run, "%s: failed: %s", command, run->err.message);
	OWNED(text) char *reply = succeeded && run->value ? value_text(run->value) : NULL;
	OWNED(text) char *text = text_trimmed(reply ?: "");
	enum regex_result found =
		poll->regex ? regex_find(poll->regex, text, strlen(text), 0) : REGEX_NO_MATCH;
	if (found == REGEX_RUNAWAY)
		return regex_fail_runaway(poll->regex, &run->err);
	OWNED(text) char *part = found == REGEX_MATCH ? regex_group(poll->regex, 0) : NULL;
	const char *cell = poll->regex ? part ?: "" : text;
	json_array_append_new(row, text_json(cell, strlen(cell)));
	return true;
}

static bool check_numeric(struct run *run, const json_t *values)
{
	const char *first = json_string_value(json_array_get(values, 0));
	OWNED(json) json_t *number = value_coerce(first, "float");
	run_set_data(run, NULL);
	return number || fail(&run->err, ERR_COMMAND, "regex=<pattern> picks a part of a reply.",
			      "The first sample is not a number: '%.200s'", first);
}

static void add_object(struct buffer *out, const struct poll *poll, const json_t *row,
		       int64_t round)
{
	OWNED(json) json_t *object = json_object();
	size_t index;
	json_t *name;
	json_array_foreach(poll->header, index, name)
		json_object_set(object, json_string_value(name), json_array_get(row, index));
	set_int(object, "counter", round);
	buffer_add_json(out, object);
}

/* Round 0 is the header. */
static bool put_row(struct run *run, struct poll *poll, const json_t *row, int64_t round)
{
	OWNED(buffer) struct buffer line = { 0 };
	if (poll->is_json && !round)
		return true;
	if (poll->is_json)
		add_object(&line, poll, row, round);
	else
		csv_add_row(&line, row, ',');
	run_say(run, "%s", buffer_text(&line));
	buffer_add_text(&line, "\n");
	return !poll->name || (capture_file_add(&poll->file, line.data, line.length, &run->err) &&
			       capture_file_flush(&poll->file, &run->err));
}

/* The file waits for a first good row, so that a poll that cannot work overwrites nothing. */
static bool open_table(struct run *run, struct poll *poll, const json_t *values)
{
	return (poll->regex || check_numeric(run, values)) &&
	       (!poll->name || capture_file_open(&poll->file, poll->name, poll->mode, &run->err)) &&
	       put_row(run, poll, poll->header, 0);
}

static bool run_round(struct run *run, struct poll *poll, int64_t round)
{
	OWNED(json) json_t *row = json_array();
	OWNED(json) json_t *values = json_array();
	if (poll->has_time)
		json_array_append_new(row, clock_json(clock_wall_ms()));
	json_array_append_new(row, json_sprintf("%lld", (long long)round));
	size_t index;
	json_t *command;
	json_array_foreach(poll->commands, index, command) {
		if (!sample(run, poll, json_string_value(command), values))
			return false;
	}
	json_array_extend(row, values);
	return run->is_rehearsal ||
	       ((round > 1 || open_table(run, poll, values)) && put_row(run, poll, row, round));
}

static bool fail_midway(struct run *run, const struct poll *poll, int64_t rounds_done)
{
	if (!rounds_done)
		return false;
	fail(&run->err, run->err.kind, run->err.hint,
	     "The poll was cut off after %lld of %lld rounds: %s", (long long)rounds_done,
	     (long long)poll->rounds, run->err.message);
	if (poll->file.name)
		folder_note_cut_off(poll->file.name, run->err.message);
	return false;
}

bool capture_poll(struct run *run, const struct words *words)
{
	OWNED(poll) struct poll poll = { .rounds = ROUNDS,
					 .delay_ms = DELAY_MS,
					 .timeout_ms = TIMEOUT_MS };
	if (!read_poll(run, words, &poll))
		return false;
	if (run->is_rehearsal)
		return run_round(run, &poll, 1);
	int64_t least_ms = (poll.rounds - 1) * poll.delay_ms;
	if (clock_steady_ms() + least_ms >= run->deadline_ms)
		return fail(&run->err, ERR_ARGUMENT, "Raise timeout_s, or lower count or delay.",
			    "The poll would take over %g s, which is more than the call has left",
			    (double)least_ms / 1000);
	for (int64_t round = 1; round <= poll.rounds; round++) {
		if ((round > 1 && !run_sleep(run, poll.delay_ms)) || !run_round(run, &poll, round))
			return fail_midway(run, &poll, round - 1);
	}
	OWNED(text) char *path = poll.name ? folder_path(CAPTURES, poll.file.name) : NULL;
	return run_set_data(run, NULL) &&
	       run_set_value(run, path ? text_json(path, strlen(path)) : json_integer(poll.rounds));
}

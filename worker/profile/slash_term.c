/* /term.* and /raw: how lines are sent and shown. */
#include <ctype.h>
#include <string.h>

#include "config/profile/python_regex.h"
#include "worker/profile/encoding.h"
#include "worker/profile/exchange.h"
#include "worker/profile/slash.h"
#include "worker/profile/talk.h"
#include "worker/profile/variables.h"

static const char *const line_ends[][2] = {
	{ "cr", "\r" }, { "lf", "\n" }, { "crlf", "\r\n" }, { "none", "" }
};

static bool set_switch(struct run *run, const struct words *words, const char *key)
{
	bool is_on = talk_flag(key);
	if (!slash_switch(run, words_at(words, 0), words->name, &is_on))
		return false;
	if (is_on != talk_flag(key))
		talk_set(key, json_boolean(is_on));
	return run_set_value(run, json_string(is_on ? "on" : "off"));
}

static bool set_colour(struct run *run, const struct words *words)
{
	return set_switch(run, words, "color");
}

static bool set_hex(struct run *run, const struct words *words)
{
	return set_switch(run, words, "hex");
}

static bool set_request_mode(struct run *run, const struct words *words)
{
	json_t *pattern = json_object_get(words->named, "err");
	OWNED(regex) struct regex *checked =
		pattern ? python_regex_compile(json_string_value(pattern), false, "err", &run->err)
			: NULL;
	if ((pattern && !checked) || !set_switch(run, words, "request_mode"))
		return false;
	if (pattern)
		talk_set("request_err_pattern", json_incref(pattern));
	return true;
}

static bool set_line_end(struct run *run, const struct words *words)
{
	const char *wanted = words_at(words, 0);
	for (size_t i = 0; i < COUNT(line_ends); i++) {
		if (wanted && strcasecmp(wanted, line_ends[i][0]) == 0)
			talk_set("send_eol", json_string(line_ends[i][1]));
		else if (wanted || !same_text(json_string_value(talk_line_end()), line_ends[i][1]))
			continue;
		return run_set_value(run, json_string(line_ends[i][0]));
	}
	return wanted ? words_usage(run, words) : run_set_value(run, json_incref(talk_line_end()));
}

static bool set_received_line_end(struct run *run, const struct words *words)
{
	const char *wanted = words_at(words, 0) ?: "auto";
	bool is_known = same_text(wanted, "auto");
	for (size_t i = 0; i + 1 < COUNT(line_ends); i++)
		is_known |= same_text(wanted, line_ends[i][0]);
	if (!is_known)
		return words_usage(run, words);
	run_say(run, "CR, LF and CR LF always each end a received line.");
	return run_set_value(run, json_string("auto"));
}

static bool send_line(struct run *run, const struct words *words)
{
	OWNED(text) char *line = variables_expand(run, words->rest);
	return line && exchange_send(run, line);
}

static bool send_raw(struct run *run, const struct words *words)
{
	OWNED(buffer) struct buffer bytes = { 0 };
	if (!*words->rest)
		return words_usage(run, words);
	return encoding_encode(&bytes, words->rest, &run->err) && run_send(run, &bytes, false);
}

static bool send_control(struct run *run, const struct words *words)
{
	const char *key = words_at(words, 0);
	if (key[0] == '^' && key[1])
		key += strlen("^");
	else if (strncasecmp(key, "ctrl", 4) == 0 && key[4])
		key += strlen("ctrl-");
	int letter = toupper((unsigned char)key[0]);
	if (letter < '@' || letter > '_' || key[1])
		return words_usage(run, words);
	OWNED(buffer) struct buffer bytes = { 0 };
	buffer_add(&bytes, (char[]){ (char)(letter & 0x1f) }, 1);
	return run_send(run, &bytes, false);
}

static bool print(struct run *run, const struct words *words)
{
	OWNED(text) char *text = variables_expand(run, words->rest);
	if (text)
		run_say(run, "%s", text);
	return text;
}

/* For what only concerns termapy's screen. */
static bool ignore(struct run *run, const struct words *words)
{
	return true;
}

const struct slash_handler term_commands[] = {
	{ "print", print, false },
	{ "print.r", print, false },
	{ "cls", ignore, false },
	{ "echo", ignore, false },
	{ "line_no", ignore, false },
	{ "verbose", ignore, false },
	{ "term.echo", ignore, false },
	{ "term.line_no", ignore, false },
	{ "term.timestamps", ignore, false },
	{ "term.verbose", ignore, false },
	{ "term.output", ignore, false },
	{ "term.color", set_colour, false },
	{ "term.hex", set_hex, false },
	{ "term.request", set_request_mode, false },
	{ "term.eol", set_line_end, false },
	{ "term.eol.rx", set_received_line_end, false },
	{ "term.send", send_line, true },
	{ "term.ctrl", send_control, true },
	{ "raw", send_raw, true },
	{ 0 },
};

/* /port.*. A worker opens a port only as it starts, so that much is left to the supervisor. */
#include <ctype.h>
#include <string.h>
#include <sys/ioctl.h>

#include "worker/console/console.h"
#include "worker/profile/slash.h"
#include "worker/profile/status.h"
#include "worker/profile/talk.h"

static const char *const parities[] = { "none", "odd", "even", "mark", "space" };

static const char *parity_of(const char *text)
{
	bool is_initial = strlen(text) == 1;
	for (size_t i = 0; i < COUNT(parities); i++) {
		if (is_initial ? strncasecmp(text, parities[i], 1) == 0
			       : strcasecmp(text, parities[i]) == 0)
			return parities[i];
	}
	return NULL;
}

static const char *flow_control_of(const char *text)
{
	if (same_text(text, "manual") || same_text(text, "none"))
		return "none";
	return same_text(text, "rtscts") || same_text(text, "xonxoff") ? text : NULL;
}

/* 8N1 or N81. */
static bool parse_frame(const char *text, json_t *changes)
{
	if (strlen(text) != 3)
		return false;
	bool parity_is_first = isalpha((unsigned char)text[0]);
	char bits = text[parity_is_first];
	const char *parity = parity_of((char[]){ text[!parity_is_first], '\0' });
	if (!parity || bits < '5' || bits > '8' || (text[2] != '1' && text[2] != '2'))
		return false;
	set_int(changes, "data_bits", bits - '0');
	set_text(changes, "parity", parity);
	set_int(changes, "stop_bits", text[2] - '0');
	return true;
}

/* A rate or a frame. */
static bool parse_mode(const char *text, json_t *changes)
{
	int64_t rate = 0;
	if (!slash_number(&(struct run){ 0 }, text, "", 1, INT32_MAX, &rate))
		return parse_frame(text, changes);
	set_int(changes, "baudrate", rate);
	return true;
}

/* Takes `changes`, which may be NULL. */
static void wish(struct run *run, const char *action, const char *name, json_t *changes)
{
	run->port_wish = run->port_wish ?: json_pack("{s{}}", "settings");
	json_object_update_new(json_object_get(run->port_wish, "settings"), changes);
	if (action)
		set_text(run->port_wish, "action", action);
	if (name)
		set_text(run->port_wish, "name", name);
}

static bool may_change(struct run *run)
{
	return !judge_is_read_only() ||
	       fail(&run->err, ERR_FORBIDDEN, POLICY_HINT, "This device is read-only");
}

static bool is_alone(struct run *run, const struct words *words)
{
	return !run->depth ||
	       run_fail(run, "%s%s must be a call of its own, not a part of a script",
			talk_text("cmd_prefix"), words->name);
}

static bool show_info(struct run *run, const struct words *words)
{
	json_t *info = status_of_port();
	run_say(run, "%s", get_flag(info, "open") ? get_text(info, "name") : "Not connected.");
	return run_set_value(run, json_incref(json_object_get(info, "name"))) &&
	       run_set_data(run, info);
}

/* Takes `changes`. */
static bool apply(struct run *run, json_t *changes)
{
	OWNED(json) json_t *taken = changes;
	struct port *port = console_port(&run->err);
	if (!port || !may_change(run) || !port_reconfigure(port, changes, &run->err))
		return false;
	wish(run, NULL, NULL, TAKE(taken));
	return true;
}

static bool connect_port(struct run *run, const struct words *words)
{
	OWNED(json) json_t *changes = json_object();
	const char *name = NULL;
	for (size_t i = 0; words_at(words, i); i++) {
		if (parse_mode(words_at(words, i), changes))
			continue;
		if (name)
			return words_usage(run, words);
		name = words_at(words, i);
	}
	if (!name && same_text(words->name, "port") && !json_object_size(changes))
		return show_info(run, words);
	if (!name && console_port(&run->err))
		return (!json_object_size(changes) || apply(run, TAKE(changes))) &&
		       show_info(run, words);
	if (!is_alone(run, words) || ((name || json_object_size(changes)) && !may_change(run)))
		return false;
	wish(run, "connect", name, TAKE(changes));
	return true;
}

static bool leave_to_supervisor(struct run *run, const struct words *words)
{
	if (!is_alone(run, words) ||
	    (same_text(words->name, "port.disconnect") && !may_change(run)))
		return false;
	wish(run, words->name + strlen("port."), NULL, NULL);
	return true;
}

static bool set_mode(struct run *run, const struct words *words)
{
	OWNED(json) json_t *changes = json_object();
	for (size_t i = 0; words_at(words, i); i++) {
		if (!parse_mode(words_at(words, i), changes))
			return words_usage(run, words);
	}
	if (json_object_size(changes) && !apply(run, TAKE(changes)))
		return false;
	json_t *info = status_of_port();
	return run_set_value(run, json_sprintf("%lld %s", (long long)get_int(info, "baud"),
					       get_text(info, "params"))) &&
	       run_set_data(run, info);
}

static const struct setting {
	const char *command, *key;
	int64_t least, most; /* 0 for a word. */
} settings[] = {
	{ "port.baud_rate", "baudrate", 1, INT32_MAX }, { "port.byte_size", "data_bits", 5, 8 },
	{ "port.stop_bits", "stop_bits", 1, 2 },        { "port.parity", "parity", 0, 0 },
	{ "port.flow_control", "flow_control", 0, 0 },
};

static json_t *parse_setting(struct run *run, const struct setting *setting, const char *text)
{
	int64_t number = 0;
	if (setting->most)
		return slash_number(run, text, setting->command, setting->least, setting->most,
				    &number)
			       ? json_integer(number)
			       : NULL;
	const char *word =
		same_text(setting->key, "parity") ? parity_of(text) : flow_control_of(text);
	if (!word)
		run_fail(run, "'%s' is no value for %s", text, setting->command);
	return json_string(word);
}

static bool set_one(struct run *run, const struct words *words)
{
	const struct setting *setting = settings;
	while (!same_text(setting->command, words->name))
		setting++;
	json_t *wanted =
		words_at(words, 0) ? parse_setting(run, setting, words_at(words, 0)) : NULL;
	if (words_at(words, 0) && !(wanted && apply(run, json_pack("{so}", setting->key, wanted))))
		return false;
	const struct port *port = console_port(&run->err);
	if (!port)
		return false;
	json_t *value =
		json_incref(json_object_get(port->settings, setting->key)) ?: json_string("none");
	run_set_value(run, value);
	if (same_text(setting->key, "parity"))
		run_set_value(run, json_sprintf("%c", toupper(*json_string_value(value))));
	return true;
}

static bool use_line(struct run *run, const struct words *words)
{
	static const struct {
		const char *command;
		int bit;
	} signals[] = {
		{ "port.dtr", TIOCM_DTR }, { "port.rts", TIOCM_RTS }, { "port.cts", TIOCM_CTS },
		{ "port.dsr", TIOCM_DSR }, { "port.ri", TIOCM_RI },   { "port.cd", TIOCM_CD },
	};
	size_t index = 0;
	while (!same_text(signals[index].command, words->name))
		index++;
	struct port *port = console_port(&run->err);
	int levels = 0;
	if (!port || !port_has_lines(port, &run->err))
		return false;
	if (ioctl(port->fd, TIOCMGET, &levels) < 0 && !words_at(words, 0))
		return run_fail(run, "This port does not tell the level of its lines");
	bool is_on = levels & signals[index].bit;
	if (words_at(words, 0) &&
	    !(slash_switch(run, words_at(words, 0), words->name, &is_on) && may_change(run) &&
	      port_set_line(port, index ? LINE_RTS : LINE_DTR, is_on, &run->err)))
		return false;
	return run_set_value(run, json_boolean(is_on));
}

static bool send_break(struct run *run, const struct words *words)
{
	int64_t duration_ms = BREAK_MS;
	struct port *port = NULL;
	return slash_number(run, words_at(words, 0), "The length in ms", 1, BREAK_MS_MAX,
			    &duration_ms) &&
	       may_change(run) && (port = console_port(&run->err)) &&
	       port_set_line(port, LINE_BREAK, true, &run->err) && run_hold(run, duration_ms) &&
	       (port = console_port(&run->err)) &&
	       port_set_line(port, LINE_BREAK, false, &run->err);
}

const struct slash_handler port_commands[] = {
	{ "port", connect_port, false },
	{ "port.connect", connect_port, false },
	{ "port.disconnect", leave_to_supervisor, false },
	{ "port.list", leave_to_supervisor, false },
	{ "port.info", show_info, false },
	{ "port.mode", set_mode, false },
	{ "port.baud_rate", set_one, false },
	{ "port.byte_size", set_one, false },
	{ "port.parity", set_one, false },
	{ "port.stop_bits", set_one, false },
	{ "port.flow_control", set_one, false },
	{ "port.dtr", use_line, false },
	{ "port.rts", use_line, false },
	{ "port.cts", use_line, false },
	{ "port.dsr", use_line, false },
	{ "port.ri", use_line, false },
	{ "port.cd", use_line, false },
	{ "port.break", send_break, false },
	{ 0 },
};

#include "worker/profile/judge.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "config/profile/argument.h"
#include "config/profile/profile.h"
#include "config/profile/value.h"
#include "proto/clock.h"
#include "proto/file.h"
#include "proto/text.h"
#include "worker/profile/talk.h"

#define BLANKS " \t"
#define SENT_FILE "last-sent.v1"
#define SENT_BYTES_MAX MIB

static char *store;
static json_t *last_sent_ms; /* By rate-limited command, on the steady clock. */

void judge_init(const char *folder)
{
	OWNED(buffer) struct buffer saved = { 0 };
	store = xasprintf("%s/" SENT_FILE, folder);
	file_read(store, SENT_BYTES_MAX, &saved);
	last_sent_ms = json_loads(buffer_text(&saved), 0, NULL) ?: json_object();
}

void release_passage(struct passage *passage)
{
	release_json(&passage->refusal);
	release_json(&passage->limited);
}

void judge_make_final(struct passage *passage, const struct error *further)
{
	if (!passage->is_confirmable)
		return;
	OWNED(text) char *hint = xasprintf("It would be refused even so. %s", further->message);
	fail(&passage->err, passage->err.kind, hint, "%s", passage->err.message);
	passage->is_confirmable = false;
}

/* Takes `data`. The first refusal is the one to tell, but any later one may make it final. */
static bool refuse(struct passage *passage, json_t *data, bool is_confirmable,
		   const struct error *err)
{
	if (passage->refusal) {
		if (!is_confirmable)
			judge_make_final(passage, err);
		json_decref(data);
	} else {
		passage->refusal = data;
		passage->is_confirmable = is_confirmable;
		passage->err = *err;
	}
	return false;
}

bool judge_doubt(struct passage *passage, const char *why)
{
	struct error err;
	fail(&err, ERR_CONFIRMATION, CONFIRM_HINT, "%s, so it needs confirm=true", why);
	if (passage->is_confirmed)
		return true;
	json_t *data = json_pack("{sb}", "needs_confirmation", true);
	set_text(data, "reason", why);
	return refuse(passage, data, true, &err);
}

static bool judge_tier(struct passage *passage, const struct entry *entry)
{
	json_t *help = json_object_get(entry->json, "help");
	struct error err;
	if (!profile_command_is_enabled(entry->json)) {
		fail(&err, ERR_FORBIDDEN, "Only its profile can enable it.",
		     "Command '%s' is disabled in the profile", entry->name);
		return refuse(passage,
			      json_pack("{sb ss sO}", "disabled", true, "command", entry->name,
					"help", help),
			      false, &err);
	}
	if (!profile_command_is_destructive(entry->json) || passage->is_confirmed ||
	    passage->is_own_read)
		return true;
	fail(&err, ERR_CONFIRMATION, CONFIRM_HINT,
	     "Command '%s' is destructive, and needs confirm=true: %s", entry->name,
	     json_string_value(help));
	return refuse(passage,
		      json_pack("{sb ss sO sO}", "needs_confirmation", true, "command", entry->name,
				"safety", json_object_get(entry->json, "safety"), "help", help),
		      true, &err);
}

static json_t *judge_argument(struct passage *passage, const struct rulebook *book,
			      const struct entry *entry, const json_t *argument, const char *text,
			      const char *spec)
{
	const char *name = get_text(argument, "name");
	struct error err;
	fail(&err, ERR_ARGUMENT, "", "it is required");
	const json_t *types = json_object_get(book->profile, "types");
	json_t *value = text ? argument_check_written(argument, types, text, spec, &err) : NULL;
	if (value)
		return value;
	fail(&err, ERR_ARGUMENT, "discover_commands shows what it takes.",
	     "Bad argument '%s' for '%s': %s", name, entry->name, err.message);
	json_t *data = json_pack("{ss sO}", "arg", name, "type", json_object_get(argument, "type"));
	set_text(data, "value", text);
	set_text(data, "command", entry->name);
	refuse(passage, data, false, &err);
	return NULL;
}

json_t *judge_arguments(struct passage *passage, const struct rulebook *book,
			const struct entry *entry, const json_t *texts, bool are_on_the_wire)
{
	OWNED(json) json_t *values = json_copy((json_t *)texts);
	size_t index;
	json_t *argument;
	json_array_foreach(json_object_get(entry->json, "typed_args"), index, argument) {
		const char *name = get_text(argument, "name");
		const char *given = get_text(texts, name);
		/* A default is what the device takes when nothing is sent. */
		const json_t *fallback = json_object_get(argument, "default");
		if (!given &&
		    (!get_flag(argument, "required") || (fallback && !json_is_null(fallback))))
			continue;
		const char *spec = are_on_the_wire ? entry_spec(entry, name) : NULL;
		json_t *value = judge_argument(passage, book, entry, argument, given, spec ?: "");
		if (json_object_set_new(values, name, value) < 0)
			return NULL;
	}
	return TAKE(values);
}

static bool judge_rate(struct passage *passage, const struct entry *entry)
{
	double hertz = json_number_value(json_object_get(entry->json, "rate_limit_hz"));
	if (hertz <= 0)
		return true;
	int64_t now_ms = clock_steady_ms();
	int64_t sent_ms = get_int(last_sent_ms, entry->name);
	bool is_recorded = sent_ms && sent_ms <= now_ms; /* A later time is from an earlier boot. */
	int64_t allowed_ms = is_recorded ? sent_ms + (int64_t)MIN(1000 / hertz, INT32_MAX) + 1 : 0;
	int64_t wait_ms = allowed_ms - now_ms;
	bool is_repeat = json_object_get(passage->limited, entry->name);
	passage->limited = passage->limited ?: json_object();
	set_flag(passage->limited, entry->name, true);
	passage->not_before_ms = MAX(passage->not_before_ms, allowed_ms);
	if (wait_ms <= RATE_WAIT_MS_MAX && !is_repeat)
		return true;
	struct error err;
	OWNED(text) char *hint = is_repeat
					 ? xstrdup("Send one at a time.")
					 : xasprintf("Call again in %lld ms.", (long long)wait_ms);
	fail(&err, ERR_BUSY, hint, "Command '%s' has a rate limit of %g a second", entry->name,
	     hertz);
	return refuse(passage,
		      json_pack("{sb ss sI}", "rate_limited", true, "command", entry->name,
				"retry_after_ms", (json_int_t)MAX(0, wait_ms)),
		      false, &err);
}

void judge_note_sent(const struct passage *passage)
{
	if (!passage->limited)
		return;
	const char *name;
	json_t *unused;
	json_object_foreach(passage->limited, name, unused)
		set_int(last_sent_ms, name, clock_steady_ms());
	OWNED(buffer) struct buffer text = { 0 };
	buffer_add_json(&text, last_sent_ms);
	OWNED(fd) int fd = open(store, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	file_write_all(fd, text.data, text.length);
}

static bool has_policy(const char *name)
{
	return get_flag(json_object_get(talk.settings, "policy"), name);
}

bool judge_is_read_only(void)
{
	return has_policy("read_only");
}

bool judge_has_policy(void)
{
	return judge_is_read_only() || has_policy("profiled_only");
}

bool judge_unprofiled(struct passage *passage)
{
	if (!judge_has_policy() || passage->is_own_read)
		return true;
	bool is_read_only = judge_is_read_only();
	struct error err;
	fail(&err, ERR_FORBIDDEN, POLICY_HINT,
	     "This device takes only whole lines that its profile %s",
	     is_read_only ? "marks as readonly" : "describes");
	json_t *data = json_pack("{ss}", "policy", is_read_only ? "read_only" : "profiled_only");
	return refuse(passage, data, false, &err);
}

/* Only the configured profile can say what is allowed. */
static bool judge_policy(struct passage *passage, const char *line, enum reading reading)
{
	if (!judge_has_policy() || reading == AS_A_PART)
		return true;
	OWNED(match) struct match match = rulebook_match(talk.books[0], line);
	bool is_allowed = match.is_whole && !match.is_split && reading != AS_UNFINISHED &&
			  (!judge_is_read_only() ||
			   same_text(get_text(match.entry->json, "safety"), "readonly"));
	return is_allowed || judge_unprofiled(passage);
}

static bool judge_by(struct passage *passage, const struct rulebook *book, const char *line,
		     enum reading reading)
{
	OWNED(match) struct match match = rulebook_match(book, line);
	if (!match.entry ||
	    (reading == AS_UNFINISHED && rulebook_could_grow(book, line, match.entry)))
		return true;
	bool is_allowed = judge_tier(passage, match.entry);
	if (reading >= AS_A_PART)
		return is_allowed;
	OWNED(passage) struct passage doubted = { 0 };
	bool is_rendered =
		match.entry == passage->rendering.entry && same_text(line, passage->rendering.line);
	OWNED(json) json_t *values =
		is_rendered ? json_object()
			    : judge_arguments(reading == AS_A_LINE ? passage : &doubted, book,
					      match.entry, match.values, !match.by_name);
	if (!values)
		return reading != AS_A_LINE && judge_doubt(passage, doubted.err.message) &&
		       is_allowed;
	/* Two profiles may well list the same command. */
	bool is_counted =
		reading != AS_A_LINE ||
		(book != talk.books[0] && rulebook_entry(talk.books[0], match.entry->name));
	return (is_counted || judge_rate(passage, match.entry)) && is_allowed;
}

static bool judge_command(struct passage *passage, const char *line, enum reading reading)
{
	bool is_allowed = judge_policy(passage, line, reading);
	for (size_t i = 0; i < TALK_BOOKS_MAX; i++)
		is_allowed &= !talk.books[i] || judge_by(passage, talk.books[i], line, reading);
	return is_allowed;
}

static void add_scalars(struct buffer *line, json_t *json)
{
	const char *key;
	size_t index;
	json_t *member;
	json_object_foreach(json, key, member)
		add_scalars(line, member);
	json_array_foreach(json, index, member)
		add_scalars(line, member);
	if (!json || json_is_object(json) || json_is_array(json) || json_is_null(json))
		return;
	OWNED(text) char *text = value_text(json);
	buffer_printf(line, "%s%s", line->length ? " " : "", text);
}

/* The command in {"cmd", "args"} or in JSON-RPC's {"method", "params"}; else NULL. */
static char *unwrap(json_t *request)
{
	const char *name = get_text(request, "cmd") ?: get_text(request, "method");
	if (!name)
		return NULL;
	OWNED(buffer) struct buffer command = { 0 };
	buffer_add_text(&command, name);
	add_scalars(&command,
		    json_object_get(request, "args") ?: json_object_get(request, "params"));
	for (char *end = command.data; (end = strpbrk(end, "\r\n"));)
		*end = ';';
	return xstrdup(command.data);
}

static size_t semicolons_in(const char *text)
{
	size_t count = 0;
	for (; *text; text++)
		count += *text == ';';
	return count;
}

/* Unless a profile spells one command just so. */
static bool is_compound(const char *line)
{
	if (!strchr(line, ';') && line[0] != ':')
		return false;
	OWNED(match) struct match match = rulebook_match(talk.books[0] ?: talk.books[1], line);
	if (!match.is_whole)
		return true;
	const char *spelling =
		match.by_name ? match.entry->name : get_text(match.entry->json, "send_template");
	return semicolons_in(line) != semicolons_in(spelling);
}

/* A part of a compound line. SCPI may put a colon before it, and "AT+CSQ;+RESET" has one "AT". */
static char *command_in(const char *part, bool is_for_modem)
{
	OWNED(text) char *written = text_trimmed(part);
	OWNED(match) struct match match = rulebook_match(talk.books[0], written);
	if (match.entry)
		return TAKE(written);
	if (is_for_modem && *written && strchr("+&#$%^", *written))
		return xasprintf("AT%s", written);
	return xstrdup(written + strspn(written, BLANKS ":"));
}

/* SCPI and many shells take several commands on a line. Others take it for one. */
static bool judge_compound(struct passage *passage, char *line, enum reading reading)
{
	/* "cal show; id" is no use of a destructive "cal", unless all of it fits that. */
	OWNED(text) char *first = xasprintf("%.*s", (int)strcspn(line, ";"), line);
	bool is_plain = judge_knows(first) && !judge_knows(line);
	bool is_allowed = is_plain || judge_command(passage, line, AS_A_PART);
	bool is_for_modem = strncasecmp(line, "AT", 2) == 0;
	for (char *part; (part = strsep(&line, ";"));) {
		OWNED(text) char *command = command_in(part, is_for_modem);
		bool has_ended = line && reading == AS_UNFINISHED;
		if (*command)
			is_allowed &=
				judge_command(passage, command, has_ended ? AS_A_LINE : reading);
	}
	return is_allowed;
}

static bool judge_text(struct passage *passage, const char *text, enum reading reading)
{
	OWNED(text) char *line = text_trimmed(text);
	if (!line[strspn(line, BLANKS ":;")] && !judge_knows(line))
		return reading == AS_A_PART || judge_unprofiled(passage);
	return is_compound(line) ? judge_compound(passage, line, reading)
				 : judge_command(passage, line, reading);
}

/* Every request in a line that starts with a JSON object. Sets `*is_all` if it has nothing else. */
static bool judge_requests(struct passage *passage, const char *line, enum reading reading,
			   bool *is_all)
{
	bool is_allowed = true;
	while (*line == '{') {
		json_error_t syntax;
		OWNED(json) json_t *request =
			json_loads(line, JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, &syntax);
		bool is_obscure = !request && (strstr(line, "cmd") || strstr(line, "method"));
		if (is_obscure && reading < AS_A_PART)
			is_allowed &= judge_doubt(passage, "Faulty JSON can hide any command");
		OWNED(text) char *command = unwrap(request);
		if (!command)
			return is_allowed;
		is_allowed &= judge_text(passage, command, reading);
		line += syntax.position + strspn(line + syntax.position, BLANKS ",;");
		*is_all = !*line;
	}
	return is_allowed;
}

bool judge_line(struct passage *passage, const char *line, enum reading reading)
{
	line += strspn(line, BLANKS);
	if (*line != '{')
		return judge_text(passage, line, reading);
	/* The profile may spell the JSON itself, and a device that reads none sees only text. */
	enum reading in_part = MAX(reading, AS_A_PART);
	bool is_spelled = judge_knows(line);
	bool is_all = false;
	bool is_allowed = judge_requests(passage, line, is_spelled ? in_part : reading, &is_all);
	bool is_judged = is_all && !is_spelled && same_text(talk_text("protocol"), "ndjson");
	return judge_text(passage, line, is_judged ? in_part : reading) && is_allowed;
}

bool judge_knows(const char *line)
{
	for (size_t i = 0; i < TALK_BOOKS_MAX; i++) {
		OWNED(match) struct match match = rulebook_match(talk.books[i], line);
		if (match.is_whole)
			return true;
	}
	return false;
}

bool judge_has_restrictions(void)
{
	for (size_t i = 0; i < TALK_BOOKS_MAX; i++) {
		for (size_t k = 0; talk.books[i] && k < talk.books[i]->count; k++) {
			if (entry_is_restricted(&talk.books[i]->entries[k]))
				return true;
		}
	}
	return false;
}

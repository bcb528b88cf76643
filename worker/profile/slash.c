#include "worker/profile/slash.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "config/profile/catalog.h"
#include "config/profile/value.h"
#include "proto/field.h"
#include "proto/text.h"
#include "worker/profile/talk.h"
#include "worker/profile/variables.h"

#define BLANKS " \t"

static const struct slash_handler *const families[] = {
	info_commands,    port_commands,    term_commands,   script_commands,
	profile_commands, capture_commands, memory_commands, proto_commands,
};

bool slash_is_output_word(const char *word)
{
	static const char *const known[] = { "json", "silent", "quiet", "normal", "verbose" };
	for (size_t i = 0; i < COUNT(known); i++) {
		if (same_text(known[i], word))
			return true;
	}
	return false;
}

static const struct slash_handler *find_handler(const char *name)
{
	for (size_t i = 0; i < COUNT(families); i++) {
		for (const struct slash_handler *handler = families[i]; handler->name; handler++) {
			if (strcasecmp(handler->name, name) == 0)
				return handler;
		}
	}
	return NULL;
}

static bool lists(const json_t *row, const char *key, const char *word, size_t length)
{
	size_t index;
	json_t *item;
	json_array_foreach(json_object_get(row, key), index, item) {
		if (json_string_length(item) == length &&
		    strncmp(json_string_value(item), word, length) == 0)
			return true;
	}
	return false;
}

bool words_usage(struct run *run, const struct words *words)
{
	return run_fail(run, "Usage: %s%s %s", talk_text("cmd_prefix"), words->name,
			get_text(catalog_slash_command(words->name), "args") ?: "");
}

const char *words_at(const struct words *words, size_t index)
{
	return json_string_value(json_array_get(words->plain, index));
}

/* The key that `word` starts with, by its length; else 0. */
static size_t key_length(const json_t *row, const char *word)
{
	size_t length = strcspn(word, "=" BLANKS);
	return word[length] == '=' && (lists(row, "keys", word, length) ||
				       lists(row, "long_keys", word, length))
		       ? length
		       : 0;
}

/* cmd= takes the rest of the line, and a long key's value goes on until the next key. */
static const char *end_of_value(const json_t *row, const char *word, size_t key)
{
	if (starts_with(word, "cmd="))
		return word + strlen(word);
	const char *end = word + strcspn(word, BLANKS);
	if (!lists(row, "long_keys", word, key))
		return end;
	for (;;) {
		const char *next = end + strspn(end, BLANKS);
		if (!*next || key_length(row, next) || starts_with(next, "--"))
			return end;
		end = next + strcspn(next, BLANKS);
	}
}

static bool add_word(struct run *run, const json_t *row, struct words *words, const char *word,
		     size_t key)
{
	if (starts_with(word, "--") && slash_is_output_word(word + 2))
		return true;
	if (starts_with(word, "--") && !lists(row, "flags", word + 2, strlen(word + 2)))
		return run_fail(run, "Unknown flag %s for %s%s", word, talk_text("cmd_prefix"),
				words->name);
	if (starts_with(word, "--")) {
		set_flag(words->named, word + 2, true);
		return true;
	}
	/* A command is expanded each time that it runs. */
	const char *value = word + key + (key > 0);
	OWNED(text) char *expanded =
		key && starts_with(word, "cmd=") ? xstrdup(value) : variables_expand(run, value);
	OWNED(text) char *name = xasprintf("%.*s", (int)key, word);
	if (expanded && key)
		set_text(words->named, name, expanded);
	else if (expanded)
		json_array_append_new(words->plain, text_json(expanded, strlen(expanded)));
	return expanded;
}

static bool split(struct run *run, const json_t *row, struct words *words)
{
	for (const char *at = words->rest; *(at += strspn(at, BLANKS));) {
		size_t key = key_length(row, at);
		const char *end = key ? end_of_value(row, at, key) : at + strcspn(at, BLANKS);
		OWNED(text) char *word = xasprintf("%.*s", (int)(end - at), at);
		if (!add_word(run, row, words, word, key))
			return false;
		at = end;
	}
	size_t count = json_array_size(words->plain);
	return ((int64_t)count >= get_int(row, "least_words") &&
		(int64_t)count <= get_int(row, "most_words")) ||
	       words_usage(run, words);
}

static bool refuse_unknown(struct run *run, const char *name)
{
	const char *prefix = talk_text("cmd_prefix");
	OWNED(text) char *hint =
		xasprintf("%shelp lists the commands. Nothing was sent to the device.", prefix);
	return fail(&run->err, ERR_ARGUMENT, hint, "Unknown or unsupported command: %s%.100s",
		    prefix, name);
}

bool slash_run(struct run *run, const char *line)
{
	size_t length = strcspn(line, BLANKS "\r\n");
	OWNED(text) char *name = xasprintf("%.*s", (int)length, line);
	for (char *dot;
	     !find_handler(name) && (dot = strrchr(name, '.')) && slash_is_output_word(dot + 1);)
		*dot = '\0';
	const struct slash_handler *handler = find_handler(name);
	const json_t *row = handler ? catalog_slash_command(handler->name) : NULL;
	if (!row)
		return refuse_unknown(run, name);

	OWNED(json) json_t *plain = json_array();
	OWNED(json) json_t *named = json_object();
	struct words words = { handler->name, line + length + (line[length] != '\0'), plain,
			       named };
	OWNED(text) char *spelled = xasprintf("%s%s", talk_text("cmd_prefix"), handler->name);
	if ((!get_flag(row, "raw_args") && !split(run, row, &words)) ||
	    (same_text(get_text(row, "safety"), "destructive") &&
	     !run_confirm(run, spelled, get_text(row, "help"))))
		return false;
	if (run->is_rehearsal && !handler->rehearses)
		return true;
	bool succeeded = handler->run(run, &words);
	run->has_acted |= !run->is_rehearsal;
	return succeeded;
}

/* NAN for what is no unit. */
static double ms_per(const char *unit)
{
	if (same_text(unit, "us"))
		return 0.001;
	if (same_text(unit, "ms"))
		return 1;
	return same_text(unit, "s") ? 1000 : NAN;
}

bool slash_duration(struct run *run, const char *text, const char *what, int64_t *out_ms)
{
	if (!text)
		return true;
	char *unit;
	double number = strtod(text, &unit);
	double ms = number == 0 && !*unit ? 0 : number * ms_per(unit);
	if (unit == text || !(ms >= 0 && ms <= FIELD_MS_MAX))
		return run_fail(run, "%s must be a duration such as 500ms or 2s, not '%s'", what,
				text);
	*out_ms = (int64_t)(ms + 0.999);
	return true;
}

bool slash_number(struct run *run, const char *text, const char *what, int64_t least, int64_t most,
		  int64_t *out)
{
	if (!text)
		return true;
	char *end;
	errno = 0;
	long long number = strtoll(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
	if (errno || end == text || *end || number < least || number > most)
		return run_fail(run, "%s must be a whole number from %lld to %lld, not '%s'", what,
				(long long)least, (long long)most, text);
	*out = number;
	return true;
}

bool slash_switch(struct run *run, const char *text, const char *what, bool *out)
{
	if (same_text(text, "toggle"))
		*out = !*out;
	else if (text && !value_parse_bool(text, out))
		return run_fail(run, "%s must be on or off, not '%s'", what, text);
	return true;
}

#include "worker/profile/rulebook.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "config/profile/profile.h"
#include "config/profile/python_regex.h"
#include "config/profile/template.h"
#include "config/profile/value.h"

#define BLANKS " \t"
#define SEPARATORS " \t=:,("

static struct regex *compile(const char *pattern)
{
	return pattern && *pattern
		       ? python_regex_compile(pattern, false, "the profile", &(struct error){ 0 })
		       : NULL;
}

static void init_entry(struct entry *entry, const char *name, json_t *json)
{
	const char *template = get_text(json, "send_template");
	*entry = (struct entry){ .name = name, .json = json };
	if (!template || !*template)
		return;
	entry->pieces = template_parse(template, &(struct error){ 0 });
	const char *head = json_string_value(json_array_get(entry->pieces, 0)) ?: "";
	size_t length = strlen(head);
	while (length && strchr(SEPARATORS, head[length - 1]))
		length--;
	entry->stem = xasprintf("%.*s", (int)length, head);
}

struct rulebook *rulebook_new(const char *source, json_t *profile)
{
	json_t *commands = json_object_get(profile, "commands");
	struct rulebook *book = xcalloc(1, sizeof(*book));
	*book = (struct rulebook){
		.source = xstrdup(source),
		.profile = json_incref(profile),
		.entries = xcalloc(json_object_size(commands), sizeof(*book->entries)),
		.error_pattern =
			compile(get_text(json_object_get(profile, "error_detection"), "pattern")),
		.banner = compile(get_text(json_object_get(profile, "device"), "startup_banner")),
	};
	const char *name;
	json_t *command;
	json_object_foreach(commands, name, command)
		init_entry(&book->entries[book->count++], name, command);
	return book;
}

void release_rulebook(struct rulebook **held)
{
	struct rulebook *book = TAKE(*held);
	if (!book)
		return;
	for (struct entry *entry = book->entries; entry < book->entries + book->count; entry++) {
		json_decref(entry->pieces);
		free(entry->stem);
		for (size_t i = 0; i < FORM_COUNT; i++)
			release_regex(&entry->forms[i]);
		release_regex(&entry->pattern);
		release_regex(&entry->terminator);
		release_regex(&entry->line_pattern);
	}
	release_regex(&book->error_pattern);
	release_regex(&book->banner);
	json_decref(book->profile);
	free(book->entries);
	free(book->source);
	free(book);
}

struct entry *rulebook_entry(const struct rulebook *book, const char *name)
{
	for (size_t i = 0; book && i < book->count; i++) {
		if (same_text(book->entries[i].name, name))
			return &book->entries[i];
	}
	return NULL;
}

bool entry_is_restricted(const struct entry *entry)
{
	return !profile_command_is_enabled(entry->json) ||
	       profile_command_is_destructive(entry->json);
}

const json_t *entry_argument(const struct entry *entry, const char *name)
{
	return find_item(json_object_get(entry->json, "typed_args"), "name", name);
}

const char *entry_spec(const struct entry *entry, const char *name)
{
	return get_text(find_item(entry->pieces, "name", name), "spec");
}

struct regex *entry_regex(struct entry *entry, const char *key)
{
	struct regex **regex = same_text(key, "pattern")      ? &entry->pattern
			       : same_text(key, "terminator") ? &entry->terminator
							      : &entry->line_pattern;
	return *regex = *regex ?: compile(get_text(json_object_get(entry->json, "response"), key));
}

/* Walks both past case and blanks, and returns the rest of `line` where either ends or differs. */
static const char *skip_alike(const char *line, const char **word)
{
	const char *rest = line;
	for (;; rest = ++line, ++*word) {
		*word += strspn(*word, BLANKS);
		line += strspn(line, BLANKS);
		if (!**word || tolower((unsigned char)*line) != tolower((unsigned char)**word))
			return rest;
	}
}

/* What follows `word` in the line, or NULL if that does not start with it. */
static const char *after_word(const char *line, const char *word)
{
	const char *rest = skip_alike(line, &word);
	return *word ? NULL : rest;
}

/* Does the line have a blank inside `word`, as "reset s" has in "resets"? It starts with that. */
static bool splits_word(const char *line, const char *word)
{
	for (const char *at = word; *at; at++) {
		if (strchr(BLANKS, *at))
			continue;
		size_t blanks = strspn(line, BLANKS);
		if (blanks && at > word && isalnum((unsigned char)at[-1]) &&
		    isalnum((unsigned char)*at))
			return true;
		line += blanks + 1;
	}
	return false;
}

/* "VOLT5" sets a voltage, but "ledger" is not "led", nor "led2 on". */
static bool ends_word(const char *rest)
{
	const char *digits = rest + strspn(rest, "+-.");
	return !*rest || strchr(BLANKS "=,(", *rest) ||
	       (isdigit((unsigned char)*digits) && !strpbrk(digits, BLANKS));
}

/* Blanks are needed only between words. The first piece has been recognised without any. */
static void add_literal(struct buffer *pattern, const char *text, bool is_first)
{
	bool is_all_blank = !text[strspn(text, BLANKS)];
	for (const char *at = text; *at; at++) {
		bool is_word = isalnum((unsigned char)*at) || (*at & 0x80);
		bool parts_words = is_all_blank || isalnum((unsigned char)at[1]) ||
				   (at > text && isalnum((unsigned char)at[-1]));
		bool is_inside_character = (at[1] & 0xc0) == 0x80;
		if (strchr(BLANKS, *at))
			buffer_add_text(pattern, parts_words && !is_first ? "\\s\\s*" : "\\s*");
		else if (!is_word)
			buffer_printf(pattern, "\\s*\\%c%s", *at,
				      strchr(BLANKS, at[1]) ? "" : "\\s*");
		else
			buffer_printf(pattern, "%c%s", *at,
				      is_first && !is_inside_character ? "\\s*" : "");
	}
}

static bool is_placeholder(const json_t *pieces, size_t index)
{
	return json_is_object(json_array_get(pieces, index));
}

/* How many placeholders directly follow another. */
static size_t touching_in(const json_t *pieces)
{
	size_t count = 0;
	for (size_t i = 1; i < json_array_size(pieces); i++)
		count += is_placeholder(pieces, i - 1) && is_placeholder(pieces, i);
	return count;
}

/* Where plain text ends a value, it takes all up to that, so that a bad one is seen as bad. */
static void add_placeholder(struct buffer *pattern, const json_t *pieces, size_t index,
			    enum form form)
{
	const char *spec = get_text(json_array_get(pieces, index), "spec");
	size_t width = value_width(spec);
	bool leads = form == FORM_SIZED && is_placeholder(pieces, index + 1);
	bool follows = form == FORM_SIZED && index && is_placeholder(pieces, index - 1);
	if (width && (leads || follows))
		buffer_printf(pattern, leads ? "(.{%zu})" : "(.{%zu,}?)", width);
	else if (leads && *spec && strchr("dfF", spec[strlen(spec) - 1]))
		buffer_add_text(pattern, "([-+]?[\\d.]+)");
	else
		buffer_add_text(pattern, "(\\S.*?)");
}

static struct regex *compile_template(const json_t *pieces, enum form form)
{
	bool may_stop = form == FORM_START;
	OWNED(buffer) struct buffer pattern = { 0 };
	buffer_add_text(&pattern, "(?i)\\A");
	size_t index;
	json_t *piece;
	json_array_foreach(pieces, index, piece) {
		buffer_add_text(&pattern, may_stop && index ? "(?:" : "");
		if (json_is_string(piece))
			add_literal(&pattern, json_string_value(piece), !index);
		else
			add_placeholder(&pattern, pieces, index, form);
	}
	while (may_stop && index-- > 1)
		buffer_add_text(&pattern, ")?");
	buffer_add_text(&pattern, "\\s*\\z");
	return regex_compile(pattern.data, "send_template", &(struct error){ 0 });
}

static bool bind_template(struct entry *entry, const char *line, enum form form, json_t *values)
{
	struct regex **regex = &entry->forms[form];
	*regex = *regex ?: compile_template(entry->pieces, form);
	if (!regex_matches(*regex, line))
		return false;
	unsigned group = 0;
	size_t index;
	json_t *piece;
	json_array_foreach(entry->pieces, index, piece) {
		OWNED(text) char *text =
			json_is_object(piece) ? regex_group(*regex, ++group) : NULL;
		if (text)
			set_text(values, get_text(piece, "name"), text);
	}
	return true;
}

/* The last argument takes what is left. Returns whether there was one for every word. */
static bool bind_in_order(const struct entry *entry, const char *rest, json_t *values)
{
	const json_t *arguments = json_object_get(entry->json, "typed_args");
	rest += strspn(rest, BLANKS "=");
	for (size_t i = 0; *rest && i < json_array_size(arguments); i++) {
		size_t length =
			i + 1 < json_array_size(arguments) ? strcspn(rest, BLANKS) : strlen(rest);
		OWNED(text) char *text = xasprintf("%.*s", (int)length, rest);
		set_text(values, get_text(json_array_get(arguments, i), "name"), text);
		rest += length + strspn(rest + length, BLANKS);
	}
	return !*rest;
}

static size_t letters_in(const char *text)
{
	size_t count = 0;
	for (; text && *text; text++)
		count += !strchr(BLANKS, *text);
	return count;
}

/* More values say more of a line, but those that touch only if it has their widths. */
static size_t detail_of(const struct match *match)
{
	size_t touching = match->by_name ? 0 : touching_in(match->entry->pieces);
	size_t count = json_object_size(match->values);
	size_t apart = count > touching ? count - touching : 0;
	return MIN(apart, UINT8_MAX) << 8 | (!touching ? 1 : match->is_sized ? 1 + touching : 0);
}

/* Each of these counts only where those before it are equal. A split word never excuses a line. */
static uint64_t rank_of(const struct match *match, const char *line)
{
	const struct entry *entry = match->entry;
	const char *word = match->by_name ? entry->name : entry->stem;
	if (match->is_split && !entry_is_restricted(entry))
		return 1;
	uint64_t rank = letters_in(word);
	size_t index;
	json_t *piece;
	json_array_foreach(match->is_whole && !match->by_name ? entry->pieces : NULL, index, piece)
		rank += index ? letters_in(json_string_value(piece)) : 0;
	rank = rank << 1 | match->is_whole;
	rank = rank << 16 | (match->is_whole ? detail_of(match) : 0);
	rank = rank << 1 | starts_with(line, word);
	return 2 + (rank << 1 | entry_is_restricted(entry));
}

static struct match match_template(struct entry *entry, const char *line)
{
	const char *rest = entry->stem ? after_word(line, entry->stem) : NULL;
	if (!rest)
		return (struct match){ 0 };
	const char *head = json_string_value(json_array_get(entry->pieces, 0)) ?: "";
	/* As in "G{code}" and "set:{name}", where no blank has to follow. */
	bool runs_on =
		json_array_size(entry->pieces) > 1 && !strpbrk(head + strlen(entry->stem), BLANKS);
	bool is_claimed = *entry->stem && ends_word(rest);
	struct match match = { entry, json_object(), .is_apart = !*rest || strchr(BLANKS, *rest),
			       .is_split = splits_word(line, entry->stem) };
	bool may_fit = is_claimed || runs_on || !*entry->stem;
	match.is_sized = may_fit && touching_in(entry->pieces) &&
			 bind_template(entry, line, FORM_SIZED, match.values);
	match.is_whole =
		match.is_sized || (may_fit && bind_template(entry, line, FORM_WHOLE, match.values));
	if (!match.is_whole && !is_claimed)
		release_match(&match);
	else if (!match.is_whole && !bind_template(entry, line, FORM_START, match.values))
		match.lacks_separator = bind_in_order(entry, rest, match.values) && *rest &&
					match.is_apart && !match.is_split;
	return match;
}

static struct match match_name(struct entry *entry, const char *line)
{
	const char *rest = after_word(line, entry->name);
	bool is_stem = entry->stem && strcasecmp(entry->stem, entry->name) == 0;
	if (!rest || !ends_word(rest) || (is_stem && *rest))
		return (struct match){ 0 };
	struct match match = { entry, json_object(), .by_name = true,
			       .is_apart = !*rest || strchr(BLANKS, *rest),
			       .is_split = splits_word(line, entry->name) };
	match.is_whole = bind_in_order(entry, rest, match.values);
	return match;
}

struct match rulebook_match(const struct rulebook *book, const char *line)
{
	struct match best = { 0 };
	uint64_t best_rank = 0;
	for (size_t i = 0; book && i < 2 * book->count; i++) {
		struct entry *entry = &book->entries[i / 2];
		OWNED(match) struct match match =
			i % 2 ? match_template(entry, line) : match_name(entry, line);
		uint64_t rank = match.entry ? rank_of(&match, line) : 0;
		if (rank <= best_rank)
			continue;
		struct match worse = best;
		best = match;
		match = worse;
		best_rank = rank;
	}
	return best;
}

void release_match(struct match *match)
{
	json_decref(match->values);
	*match = (struct match){ 0 };
}

static bool is_start_of(const char *line, const char *word)
{
	const char *rest = word ? skip_alike(line, &word) : NULL;
	return rest && *word && !rest[strspn(rest, BLANKS)];
}

static bool could_become(const char *line, const struct entry *entry)
{
	return is_start_of(line, entry->name) || is_start_of(line, entry->stem);
}

bool rulebook_could_grow(const struct rulebook *book, const char *line,
			 const struct entry *apart_from)
{
	for (size_t i = 0; book && i < book->count; i++) {
		if (&book->entries[i] != apart_from && could_become(line, &book->entries[i]))
			return true;
	}
	return false;
}

bool rulebook_could_grow_restricted(const struct rulebook *book, const char *line)
{
	for (size_t i = 0; book && i < book->count; i++) {
		if (entry_is_restricted(&book->entries[i]) && could_become(line, &book->entries[i]))
			return true;
	}
	return false;
}

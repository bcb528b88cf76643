#include "worker/micros/features.h"

#include <string.h>

#include "config/micros/feature_record.h"
#include "proto/text.h"
#include "worker/micros/literal.h"

/* What a board may tell us; a cache may hold more. */
#define LEARNT_MODULES_MAX 128
#define LEARNT_FUNCTIONS_MAX 128
#define LEARNT_SIGNATURE_MAX 256

/* The last line, since a module may print as it loads. */
static json_t *parse_last_line(const char *lines)
{
	size_t length = strlen(lines);
	const char *before = length ? memrchr(lines, '\n', length - 1) : NULL;
	return json_loads(before ? before + 1 : lines, 0, NULL);
}

json_t *features_modules(const struct buffer *lines, struct error *err)
{
	OWNED(text) char *list = xstrdup(buffer_text(lines));
	for (char *quote = list; (quote = strchr(quote, '\''));)
		*quote = '"';
	OWNED(json) json_t *names = parse_last_line(list);
	bool is_sound = json_is_array(names) && json_array_size(names) <= LEARNT_MODULES_MAX;
	size_t index;
	const json_t *name;
	json_array_foreach(names, index, name)
		is_sound &= json_is_string(name) && json_string_length(name) <= MODULE_NAME_MAX;
	if (is_sound)
		return TAKE(names);
	fail(err, ERR_COMMAND, "Run `modules` to see what it says.",
	     "The board did not answer `modules` with a list of at most %d names.",
	     LEARNT_MODULES_MAX);
	return NULL;
}

static void add_signature(json_t *functions, const char *text, size_t *room)
{
	OWNED(text) char *signature = text_trimmed(text);
	size_t name_length = literal_name_length(signature);
	size_t length = text_head_within(signature, strlen(signature), LEARNT_SIGNATURE_MAX);
	if (!name_length || (signature[name_length] && signature[name_length] != ' ') ||
	    json_array_size(functions) >= LEARNT_FUNCTIONS_MAX || length > *room)
		return;
	*room -= length;
	json_array_append_new(functions, text_json(signature, length));
}

json_t *features_functions(const struct buffer *lines, size_t *room)
{
	json_t *functions = json_array();
	OWNED(json) json_t *listed = parse_last_line(buffer_text(lines));
	size_t index;
	const json_t *item;
	json_array_foreach(listed, index, item)
		add_signature(functions, json_string_value(item) ?: "", room);
	if (json_is_array(listed))
		return functions;

	/* Older firmware knows no `>json`, and ends each signature with a comma. */
	for (const char *line = buffer_text(lines); *line; line = strchr(line, '\n') + 1) {
		size_t length = strcspn(line, "\n");
		OWNED(text) char *text =
			xasprintf("%.*s", (int)length - (line[length - 1] == ','), line);
		add_signature(functions, text, room);
	}
	return functions;
}

/* Gives its list of functions; NULL if it is there already, or passes a limit. */
static json_t *add_module(json_t *modules, const char *name)
{
	if (find_item(modules, "name", name) || json_array_size(modules) >= LEARNT_MODULES_MAX ||
	    strlen(name) > MODULE_NAME_MAX)
		return NULL;
	json_t *functions = json_array();
	json_array_append_new(modules, json_pack("{ss so}", "name", name, "functions", functions));
	return functions;
}

/* A lone word is a module if it is indented by two, and one of its functions if by more. */
void features_add_installed(json_t *modules, const struct buffer *lines, size_t *room)
{
	json_t *functions = NULL;
	for (const char *line = buffer_text(lines); *line; line = strchr(line, '\n') + 1) {
		size_t indent = strspn(line, " ");
		OWNED(text) char *word =
			xasprintf("%.*s", (int)strcspn(line + indent, "\n"), line + indent);
		if (!*word || word[literal_name_length(word)])
			continue;
		if (indent == 2)
			functions = add_module(modules, word);
		else if (functions && indent > 2)
			add_signature(functions, word, room);
	}
}

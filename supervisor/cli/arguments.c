#include "supervisor/cli/arguments.h"

#include <string.h>

#define HINT "Write KEY=VALUE, or a JSON object in single quotes."

static json_t *boolean_of(const char *text)
{
	static const char *const words[] = { "false", "true", "no", "yes", "off", "on", "0", "1" };
	for (size_t i = 0; i < COUNT(words); i++) {
		if (strcasecmp(text, words[i]) == 0)
			return json_boolean(i % 2);
	}
	return NULL;
}

static json_t *list_of(const char *text)
{
	json_t *list = json_array();
	while (*text) {
		size_t length = strcspn(text, ",");
		json_array_append_new(list, json_stringn(text, length));
		text += length + (text[length] == ',');
	}
	return list;
}

/* What does not fit its type stays text, so that the tool itself says what is wrong. */
static json_t *value_of(const char *text, const char *type)
{
	json_t *value = NULL;
	if (same_text(type, "boolean"))
		value = boolean_of(text);
	else if (same_text(type, "integer") || same_text(type, "number"))
		value = json_loads(text, JSON_DECODE_ANY, NULL);
	else if (same_text(type, "array") && *text != '[')
		value = list_of(text);
	else if (!same_text(type, "string"))
		value = json_loads(text, 0, NULL);
	return value ?: json_string(text);
}

static bool add_pair(json_t *arguments, const char *word, const json_t *schema, struct error *err)
{
	size_t length = strcspn(word, "=");
	if (!length || !word[length])
		return fail(err, ERR_ARGUMENT, HINT, "%s is neither KEY=VALUE nor a JSON object",
			    word);
	OWNED(text) char *key = xasprintf("%.*s", (int)length, word);
	const json_t *property = json_object_get(json_object_get(schema, "properties"), key);
	OWNED(json) json_t *value = value_of(word + length + 1, get_text(property, "type"));
	json_t *earlier = json_object_get(arguments, key);
	if (json_is_array(earlier) && json_is_array(value))
		json_array_extend(earlier, value);
	else
		json_object_set(arguments, key, value);
	return true;
}

static bool add_word(json_t *arguments, const char *word, const json_t *schema, struct error *err)
{
	OWNED(json) json_t *as_text = json_string(word);
	if (!as_text)
		return fail(err, ERR_ARGUMENT, "write_serial takes other bytes as hex.",
			    "an argument is not valid UTF-8");
	bool is_stdin = same_text(word, "-");
	if (!is_stdin && word[strspn(word, " \t\r\n")] != '{')
		return add_pair(arguments, word, schema, err);
	json_error_t syntax;
	OWNED(json) json_t *object = is_stdin ? json_loadf(stdin, JSON_ALLOW_NUL, &syntax)
					      : json_loads(word, JSON_ALLOW_NUL, &syntax);
	return json_object_update(arguments, object) == 0 ||
	       fail(err, ERR_ARGUMENT, HINT, "the arguments are not a JSON object%s%s",
		    object ? "" : ": ", object ? "" : syntax.text);
}

json_t *arguments_parse(char *const *words, int count, const json_t *schema, struct error *err)
{
	OWNED(json) json_t *arguments = json_object();
	for (int i = 0; i < count; i++) {
		if (!add_word(arguments, words[i], schema, err))
			return NULL;
	}
	return TAKE(arguments);
}

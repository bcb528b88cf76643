#include "supervisor/tools/esp32_arguments.h"

#include <inttypes.h>
#include <string.h>

#include "proto/text.h"

#define QUOTED_MAX 200
#define NAMES_SHOWN_MAX 8

static void add_python_string(struct buffer *out, const char *text, size_t length)
{
	int quote = memchr(text, '\'', length) && !memchr(text, '"', length) ? '"' : '\'';
	buffer_printf(out, "%c", quote);
	for (size_t at = 0; at < length && out->length <= QUOTED_MAX; at++) {
		static const char named[] = "\n\r\t";
		unsigned char byte = text[at];
		if (byte == quote || byte == '\\')
			buffer_printf(out, "\\%c", byte);
		else if (byte && strchr(named, byte))
			buffer_printf(out, "\\%c", "nrt"[strchr(named, byte) - named]);
		else
			buffer_printf(out, byte < ' ' || byte == 0x7f ? "\\x%02x" : "%c", byte);
	}
	buffer_printf(out, "%c", quote);
}

/* As Python's repr(). It may stop once QUOTED_MAX is passed. */
static void add_python(struct buffer *out, json_t *value)
{
	const char *key;
	size_t index = 0;
	json_t *member;
	if (out->length > QUOTED_MAX)
		return;
	if (json_is_string(value)) {
		add_python_string(out, json_string_value(value), json_string_length(value));
	} else if (json_is_number(value)) {
		buffer_add_json(out, value);
	} else if (json_is_array(value)) {
		buffer_add_text(out, "[");
		json_array_foreach(value, index, member) {
			buffer_add_text(out, index ? ", " : "");
			add_python(out, member);
		}
		buffer_add_text(out, "]");
	} else if (json_is_object(value)) {
		buffer_add_text(out, "{");
		json_object_foreach(value, key, member) {
			buffer_add_text(out, index++ ? ", " : "");
			add_python_string(out, key, strlen(key));
			buffer_add_text(out, ": ");
			add_python(out, member);
		}
		buffer_add_text(out, "}");
	} else {
		buffer_add_text(out, json_is_true(value)    ? "True"
				     : json_is_false(value) ? "False"
							    : "None");
	}
}

static bool refuse_value(const struct field *param, const char *wanted, json_t *value,
			 struct error *err)
{
	OWNED(buffer) struct buffer shown = { 0 };
	add_python(&shown, value);
	bool is_cut = shown.length > QUOTED_MAX;
	if (is_cut)
		buffer_truncate(&shown, text_whole_length(shown.data, QUOTED_MAX));
	return fail(err, ERR_ARGUMENT, "", "%s must be %s, got %s%s", param->name, wanted,
		    shown.data, is_cut ? "..." : "");
}

static bool is_known(const struct field *params, const char *name)
{
	for (const struct field *param = params; param->name; param++) {
		if (same_text(param->name, name) || same_text(param->alias, name))
			return true;
	}
	return false;
}

static bool check_names(const struct field *params, json_t *arguments, struct error *err)
{
	const char *unknown[NAMES_SHOWN_MAX];
	size_t count = 0;
	const char *name;
	json_t *value;
	json_object_foreach(arguments, name, value) {
		if (!is_known(params, name) && count < COUNT(unknown))
			unknown[count++] = name;
	}
	if (!count)
		return true;
	sort_texts(unknown, count);
	OWNED(buffer) struct buffer text = { 0 };
	for (size_t i = 0; i < count; i++)
		buffer_printf(&text, "%s%.64s", i ? ", " : "", unknown[i]);
	buffer_add_text(&text, ". Allowed: ");
	for (const struct field *param = params; param->name; param++)
		buffer_printf(&text, "%s%s", param == params ? "" : ", ", param->name);
	return fail(err, ERR_ARGUMENT, "", "unknown argument(s): %s", text.data);
}

/* As for every tool, a number may come as a string. */
static bool check_integer(const struct field *param, json_t *value, struct error *err)
{
	if (!value)
		return fail(err, ERR_ARGUMENT, "", "%s is required", param->name);
	OWNED(json) json_t *spelled =
		json_is_string(value) ? json_loadb(json_string_value(value),
						   json_string_length(value), JSON_DECODE_ANY, NULL)
				      : NULL;
	if (!json_is_integer(spelled ?: value))
		return refuse_value(param, "an integer", value, err);
	int64_t number = json_integer_value(spelled ?: value);
	if (number < param->min)
		return fail(err, ERR_ARGUMENT, "", "%s must be >= %" PRId64, param->name,
			    param->min);
	return number <= param->max ||
	       fail(err, ERR_ARGUMENT, "", "%s must be <= %" PRId64, param->name, param->max);
}

static bool check_choice(const struct field *param, json_t *arguments, struct error *err)
{
	bool is_state = same_text(param->name, "state");
	json_t *value = json_object_get(arguments, param->name);
	const char *text = json_string_value(value) ?: "";
	for (const char *const *choice = param->choices; *choice; choice++) {
		if (json_string_length(value) == strlen(*choice) &&
		    (is_state ? strcasecmp : strcmp)(text, *choice) == 0) {
			set_text(arguments, param->name, *choice);
			return true;
		}
	}
	return refuse_value(param, is_state ? "\"on\" or \"off\"" : "output, input or input_pullup",
			    value, err);
}

static bool has(const json_t *arguments, const char *name)
{
	return json_object_get(arguments, name) && !json_is_null(json_object_get(arguments, name));
}

bool esp32_vet(const struct tool *tool, json_t *arguments, struct error *err)
{
	if (!json_is_object(arguments))
		return fail(err, ERR_ARGUMENT, "", "arguments must be an object");
	if (!check_names(tool->params, arguments, err))
		return false;
	for (const struct field *param = tool->params; param->name; param++) {
		if (!param->required && !has(arguments, param->name))
			continue;
		if (param->type == FIELD_INT &&
		    !check_integer(param, json_object_get(arguments, param->name), err))
			return false;
		if (param->choices && !check_choice(param, arguments, err))
			return false;
	}
	return !is_known(tool->params, "mode") || has(arguments, "value") ||
	       has(arguments, "mode") || fail(err, ERR_ARGUMENT, "", "pass value, mode, or both");
}

#include "proto/field.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/text.h"

void place_describe(struct buffer *out, const struct place *place)
{
	if (!place)
		return;
	place_describe(out, place->parent);
	if (place->key)
		buffer_printf(out, "%s%.80s", place->parent ? "." : "", place->key);
	else
		buffer_printf(out, "[%zu]", place->index);
}

static PRINTF(3) bool refuse(struct field_reporter *reporter, const struct place *place,
			     const char *format, ...)
{
	char problem[256];
	va_list args;
	va_start(args, format);
	vsnprintf(problem, sizeof(problem), format, args);
	va_end(args);
	reporter->invalid(reporter, place, problem);
	return false;
}

/* The value that a client or a person meant, if `value` is another spelling of it; else NULL. */
static json_t *respelled(const struct field *field, const json_t *value)
{
	const char *text = json_string_value(value);
	if (field->type == FIELD_TEXT || field->or_texts ||
	    (field->kind && !field->kind->is_number))
		return NULL;
	if (text && field->or_one && text[0] != '[')
		return json_pack("[O]", value);
	if (text && (field->type == FIELD_BOOL || field->or_bool)) {
		if (strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0)
			return json_boolean(strcasecmp(text, "true") == 0);
	}
	OWNED(json) json_t *parsed =
		text ? json_loadb(text, json_string_length(value), JSON_DECODE_ANY, NULL) : NULL;
	double real = json_real_value(parsed ?: value);
	if (field->is_clamped && json_number_value(parsed ?: value) > (double)field->max)
		return json_integer(field->max);
	if (json_is_real(parsed ?: value) && real > -1e18 && real < 1e18 &&
	    real == (double)(int64_t)real)
		return json_integer((int64_t)real);
	return TAKE(parsed);
}

static bool check_string(const json_t *value, size_t limit, const struct place *place,
			 struct field_reporter *reporter)
{
	if (!json_is_string(value))
		return refuse(reporter, place, "must be a string");
	if (json_string_length(value) > limit)
		return refuse(reporter, place, "must be at most %zu bytes long", limit);
	if (strlen(json_string_value(value)) != json_string_length(value))
		return refuse(reporter, place, "must not contain a NUL character");
	return true;
}

static bool check_text(const struct field *field, const json_t *value, const struct place *place,
		       struct field_reporter *reporter)
{
	const char *text = json_string_value(value);
	if (!field->may_be_blank && (!text || !text[strspn(text, " \t\r\n\f\v")]))
		return refuse(reporter, place, "must be a non-empty string");
	if (!check_string(value, field->max ? (size_t)field->max : FIELD_TEXT_MAX, place, reporter))
		return false;
	if (!field->choices)
		return true;

	OWNED(buffer) struct buffer listed = { 0 };
	for (const char *const *choice = field->choices; *choice; choice++) {
		if (same_text(*choice, text))
			return true;
		buffer_printf(&listed, "%s\"%s\"", listed.length ? ", " : "", *choice);
	}
	return refuse(reporter, place, "must be one of %s", buffer_text(&listed));
}

static bool check_int(const struct field *field, const json_t *value, const struct place *place,
		      struct field_reporter *reporter)
{
	int64_t number = json_integer_value(value);
	if (json_is_integer(value) && number >= field->min && number <= field->max)
		return true;
	if (field->min == 1)
		return refuse(reporter, place, "must be a positive integer, at most %" PRId64,
			      field->max);
	return refuse(reporter, place, "must be an integer from %" PRId64 " to %" PRId64,
		      field->min, field->max);
}

static bool check_number(const struct field *field, const json_t *value, const struct place *place,
			 struct field_reporter *reporter)
{
	double number = json_number_value(value);
	return (json_is_number(value) && number >= (double)field->min &&
		number <= (double)field->max) ||
	       refuse(reporter, place, "must be a number from %" PRId64 " to %" PRId64, field->min,
		      field->max);
}

static bool check_array(const struct field *field, const json_t *array, const struct place *place,
			struct field_reporter *reporter)
{
	bool of_texts = field->type != FIELD_OBJECTS;
	int64_t count = (int64_t)json_array_size(array);
	if (!json_is_array(array) || count < field->min)
		return refuse(reporter, place, "must be %s %s array",
			      field->min ? "a non-empty" : "a", of_texts ? "string" : "JSON");
	if (count > field->max)
		return refuse(reporter, place, "must have at most %" PRId64 " items", field->max);

	size_t index;
	json_t *item;
	json_array_foreach(array, index, item) {
		struct place inner = { place, NULL, index };
		if (of_texts ? !check_string(item, field->item_max ?: FIELD_TEXT_MAX, &inner,
					     reporter)
			     : !fields_check(field->fields, item, &inner, reporter))
			return false;
	}
	return true;
}

static bool check_map(const struct field *field, json_t *map, const struct place *place,
		      struct field_reporter *reporter)
{
	if (!json_is_object(map))
		return refuse(reporter, place, "must be a JSON object%s",
			      field->type == FIELD_TEXT_MAP ? " of strings" : "");
	if ((int64_t)json_object_size(map) > field->max)
		return refuse(reporter, place, "must have at most %" PRId64 " members", field->max);

	const char *key;
	json_t *value;
	json_object_foreach(field->type == FIELD_TEXT_MAP ? map : NULL, key, value) {
		if (json_is_integer(value))
			json_object_set_new(map, key,
					    json_sprintf("%lld", json_integer_value(value)));
		if (!check_string(json_object_get(map, key), FIELD_TEXT_MAX,
				  &(struct place){ place, key, 0 }, reporter))
			return false;
	}
	return true;
}

static bool check_value(const struct field *field, json_t *value, const struct place *place,
			struct field_reporter *reporter)
{
	switch (field->type) {
	case FIELD_TEXT:
		return check_text(field, value, place, reporter);
	case FIELD_INT:
		return (field->or_bool && json_is_boolean(value)) ||
		       check_int(field, value, place, reporter);
	case FIELD_NUMBER:
		return check_number(field, value, place, reporter);
	case FIELD_BOOL:
		return json_is_boolean(value) || refuse(reporter, place, "must be true or false");
	case FIELD_TEXTS:
	case FIELD_OBJECTS:
		return check_array(field, value, place, reporter);
	case FIELD_TEXT_MAP:
	case FIELD_ANY_MAP:
		return check_map(field, value, place, reporter);
	case FIELD_CUSTOM:
		return field->kind->check(field, value, place, reporter);
	case FIELD_OBJECT:
		if (field->or_texts && json_is_string(value))
			return check_string(value, FIELD_TEXT_MAX, place, reporter);
		if (field->or_texts && !json_is_object(value))
			return check_array(field, value, place, reporter);
		return (field->or_bool && json_is_boolean(value)) ||
		       fields_check(field->fields, value, place, reporter);
	}
	return false;
}

static bool check_field(const struct field *field, json_t *object, const struct place *parent,
			struct field_reporter *reporter)
{
	struct place place = { parent, field->name, 0 };
	json_t *value = json_object_get(object, field->name);
	json_t *aliased = field->alias ? json_object_get(object, field->alias) : NULL;
	if (value && aliased && !json_equal(value, aliased))
		return refuse(reporter, &place, "differs from its alias %s", field->alias);
	if (aliased) {
		json_object_set(object, field->name, aliased);
		json_object_del(object, field->alias);
		value = aliased;
	}
	if (!value) {
		if (field->fallback)
			set_int(object, field->name, field->fallback);
		return !field->required || refuse(reporter, &place, "is required");
	}

	json_t *meant = respelled(field, value);
	if (meant)
		json_object_set_new(object, field->name, meant);
	return check_value(field, meant ?: value, &place, reporter);
}

static bool check_name(const struct field *fields, const struct place *place,
		       struct field_reporter *reporter)
{
	for (const struct field *field = fields; field->name; field++) {
		if (same_text(field->name, place->key) || same_text(field->alias, place->key))
			return true;
	}
	const char *nearest = NULL;
	size_t least = SIZE_MAX;
	for (const struct field *field = fields; field->name; field++) {
		/* An abbreviation, as `baud` of `baudrate`, is as near as one wrong letter. */
		size_t distance = strlen(place->key) > 2 && starts_with(field->name, place->key)
					  ? 1
					  : text_distance(field->name, place->key);
		if (field->is_unlisted && distance > 1) /* Nobody is to be steered to it. */
			distance = SIZE_MAX - 1;
		if (distance < least) {
			least = distance;
			nearest = field->name;
		}
	}
	return reporter->unknown(reporter, place, nearest);
}

bool fields_check(const struct field *fields, json_t *object, const struct place *place,
		  struct field_reporter *reporter)
{
	if (!json_is_object(object))
		return refuse(reporter, place, "must be a JSON object");

	const char *key;
	json_t *value;
	void *next;
	json_object_foreach_safe(object, next, key, value) {
		if (!check_name(fields, &(struct place){ place, key, 0 }, reporter))
			return false;
		if (json_is_null(value))
			json_object_del(object, key);
	}
	for (const struct field *field = fields; field->name; field++) {
		if (!check_field(field, object, place, reporter))
			return false;
	}
	return true;
}

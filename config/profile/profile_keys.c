#include "config/profile/profile_keys.h"

#include <string.h>

#include "config/findings.h"
#include "config/profile/profile.h"
#include "config/profile/python_regex.h"
#include "config/profile/template.h"

#define NAME_LENGTH_MAX 256
#define LINE_LENGTH_MAX 4096
#define MEMBERS_MAX 4096

static bool check_anything(const struct field *field, json_t *value, const struct place *place,
			   struct field_reporter *reporter)
{
	return true;
}

static bool check_number(const struct field *field, json_t *value, const struct place *place,
			 struct field_reporter *reporter)
{
	return json_is_number(value) ||
	       findings_refuse(findings_of(reporter), place, "must be a number");
}

static bool check_scalars(const struct field *field, json_t *value, const struct place *place,
			  struct field_reporter *reporter)
{
	bool is_sound = json_is_array(value) && json_array_size(value) <= MEMBERS_MAX;
	size_t index;
	json_t *item;
	json_array_foreach(value, index, item)
		is_sound &= json_is_string(item) || json_is_number(item) || json_is_boolean(item);
	return is_sound ||
	       findings_refuse(findings_of(reporter), place,
			       "must be an array of at most %d strings, numbers or booleans",
			       MEMBERS_MAX);
}

static bool check_line(const json_t *value, const struct place *place, struct findings *findings)
{
	return (json_is_string(value) && json_string_length(value) <= LINE_LENGTH_MAX &&
		strlen(json_string_value(value)) == json_string_length(value)) ||
	       findings_refuse(findings, place, "must be a string of at most %d bytes, with no NUL",
			       LINE_LENGTH_MAX);
}

static bool check_regex(const struct field *field, json_t *value, const struct place *place,
			struct field_reporter *reporter)
{
	if (!check_line(value, place, findings_of(reporter)))
		return false;
	struct error flaw;
	OWNED(regex) struct regex *regex =
		python_regex_compile(json_string_value(value), false, "", &flaw);
	return regex || findings_refuse(findings_of(reporter), place, "%s", flaw.message + 1);
}

static bool check_template(const struct field *field, json_t *value, const struct place *place,
			   struct field_reporter *reporter)
{
	if (!check_line(value, place, findings_of(reporter)))
		return false;
	struct error flaw;
	OWNED(json) json_t *pieces = template_parse(json_string_value(value), &flaw);
	return pieces || findings_refuse(findings_of(reporter), place,
					 "is not a valid template: %s", flaw.message);
}

static bool check_names(const struct field *field, json_t *value, const struct place *place,
			struct field_reporter *reporter)
{
	if (!json_is_object(value) || json_object_size(value) > MEMBERS_MAX)
		return findings_refuse(findings_of(reporter), place,
				       "must be a JSON object of at most %d members", MEMBERS_MAX);
	const char *name;
	json_t *member;
	json_object_foreach(value, name, member) {
		if (!name[strspn(name, " \t\r\n")] || strlen(name) > NAME_LENGTH_MAX)
			return findings_refuse(findings_of(reporter), place,
					       "has a name that is blank, or longer than %d bytes",
					       NAME_LENGTH_MAX);
	}
	return true;
}

static bool check_members(const struct field *field, json_t *value, const struct place *place,
			  struct field_reporter *reporter)
{
	if (!check_names(field, value, place, reporter))
		return false;
	const char *name;
	json_t *member;
	json_object_foreach(value, name, member) {
		if (!fields_check(field->fields, member, &(struct place){ place, name, 0 },
				  reporter))
			return false;
	}
	return true;
}

static json_t *any_schema(const struct field *field)
{
	return json_object();
}

static json_t *number_schema(const struct field *field)
{
	return json_pack("{ss}", "type", "number");
}

static json_t *string_schema(const struct field *field)
{
	return json_pack("{ss}", "type", "string");
}

static json_t *scalars_schema(const struct field *field)
{
	return json_pack("{ss s{s[sss]}}", "type", "array", "items", "type", "string", "number",
			 "boolean");
}

static json_t *members_schema(const struct field *field)
{
	return json_pack("{ss so}", "type", "object", "additionalProperties",
			 fields_schema(field->fields));
}

/* clang-format off */
#define KIND(...) FIELD_CUSTOM, .kind = &(const struct field_kind){ .check = __VA_ARGS__ }
#define ANYTHING KIND(check_anything, any_schema)
#define NUMBER KIND(check_number, number_schema, .is_number = true)
#define SCALARS KIND(check_scalars, scalars_schema)
#define REGEX KIND(check_regex, string_schema)
#define TEMPLATE KIND(check_template, string_schema)
#define PROSE FIELD_TEXT, .may_be_blank = true
#define WORD FIELD_TEXT, .max = NAME_LENGTH_MAX
#define TEXT_MAP FIELD_TEXT_MAP, .max = MEMBERS_MAX
#define MILLISECONDS FIELD_INT, .max = FIELD_MS_MAX

static const struct field device_keys[] = {
	{ "name", PROSE, .doc = "What people call it." },
	{ "vendor", PROSE, .doc = "Who makes it." },
	{ "model", PROSE, .doc = "Its maker's name for it." },
	{ "startup_banner", REGEX, .doc = "A regex for the line that it prints as it starts." },
	{ "prompt", PROSE, .doc = "What it prints when it is ready for a command.",
	  .max = NAME_LENGTH_MAX },
	{ 0 },
};

static const struct field error_keys[] = {
	{ "pattern", PROSE,
	  .doc = "A regex for a line that fails a command. It may have the groups "
	  "`message` and `code`." },
	{ "async", FIELD_BOOL, .doc = "Such lines may also come unasked." },
	{ "codes", TEXT_MAP, .doc = "What each code means." },
	{ "types", TEXT_MAP, .doc = "By group: int, hex, float, bool or str." },
	{ 0 },
};

const struct field profile_type_keys[] = {
	{ "kind", FIELD_TEXT, .doc = "Which of the other keys apply.", .required = true,
	  .choices = CHOICES("enum", "int_range", "float_range", "str_length", "pattern", "format_spec") },
	{ "help", PROSE, .doc = "What such a value means." },
	{ "values", SCALARS, .doc = "For enum: all that are allowed." },
	{ "min", NUMBER, .doc = "For a range: the least." },
	{ "max", NUMBER, .doc = "For a range: the greatest." },
	{ "min_len", FIELD_INT, .doc = "For str_length: the fewest characters.", .max = INT32_MAX },
	{ "max_len", FIELD_INT, .doc = "For str_length: the most characters.", .max = INT32_MAX },
	{ "regex", PROSE, .doc = "For pattern: what all of the value must match." },
	{ "spec", PROSE,
	  .doc = "For format_spec: a record's layout. Values are not checked against it." },
	{ 0 },
};

static const struct field argument_keys[] = {
	{ "name", WORD, .doc = "Its placeholder in send_template.", .required = true },
	{ "type", WORD, .doc = "int, hex, float, bool, str, or a name from `types`.",
	  .required = true },
	{ "required", FIELD_BOOL, .doc = "A call must give it." },
	{ "default", ANYTHING, .doc = "Its value in a call that leaves it out." },
	{ "help", PROSE, .doc = "What it means." },
	{ "unit", PROSE, .doc = "A label, such as V." },
	{ "min", NUMBER, .doc = "The least that is allowed." },
	{ "max", NUMBER, .doc = "The greatest that is allowed." },
	{ "enum", SCALARS, .doc = "All that are allowed." },
	{ 0 },
};

static const struct field response_keys[] = {
	{ "format", WORD, .doc = "none, text, literal, regex, lines or json.", .required = true },
	{ "pattern", PROSE,
	  .doc = "For literal, the whole reply. For regex, what to find in it. For lines, "
	  "a regex for those to keep." },
	{ "types", TEXT_MAP, .doc = "By group of `pattern`: int, hex, float, bool or str." },
	{ "units", TEXT_MAP, .doc = "Labels, by group of `pattern`." },
	{ "terminator", REGEX, .doc = "A regex for the line that ends the reply." },
	{ "line_pattern", REGEX, .doc = "For lines: a regex that takes each one apart." },
	{ "line_types", TEXT_MAP, .doc = "As `types`, for line_pattern." },
	{ "line_units", TEXT_MAP, .doc = "As `units`, for line_pattern." },
	{ "timeout_ms", MILLISECONDS, .doc = "How long the reply may take." },
	{ 0 },
};

static const struct field command_keys[] = {
	{ "help", PROSE, .doc = "What it does, in a line.", .required = true },
	{ "long_help", PROSE, .doc = "What else a caller should know." },
	{ "args", PROSE, .doc = "Its arguments, as help shows them." },
	{ "flags", TEXT_MAP, .doc = "What each of its flags does." },
	{ "typed_args", FIELD_OBJECTS, .doc = "Its arguments, as they are checked.", .max = 64,
	  .fields = argument_keys },
	{ "send_template", TEMPLATE,
	  .doc = "Its line, with {name} or {name:spec} for each argument." },
	{ "response", FIELD_OBJECT, .doc = "How the device answers.", .fields = response_keys },
	{ "safety", PROSE,
	  .doc = "readonly, safe (the default), mutable, or destructive, which needs "
	  "confirming.", .max = NAME_LENGTH_MAX },
	{ "enabled", FIELD_BOOL, .doc = "false refuses it, and hides it from the catalog." },
	{ "rate_limit_hz", NUMBER, .doc = "The most calls a second; 0 is no limit." },
	{ "timeout_ms", MILLISECONDS, .doc = "Reserved; see response.timeout_ms." },
	{ "subcommands", ANYTHING, .doc = "Reserved, and ignored." },
	{ 0 },
};

static const struct field memory_keys[] = {
	{ "dialect", WORD, .doc = "termapy (MEM.R and MEM.W), or template." },
	{ "max_block", FIELD_INT, .doc = "The most bytes in one exchange; 64 by default.", .min = 1,
	  .max = MIB },
	{ "address_bits", FIELD_INT, .doc = "32 by default.", .min = 1, .max = 64 },
	{ "endian", WORD, .doc = "le (the default) or be." },
	{ "modify", FIELD_BOOL, .doc = "The device has MEM.M." },
	{ "read", TEMPLATE, .doc = "The line that reads, with {addr} and {len}." },
	{ "write", TEMPLATE, .doc = "The line that writes, with {addr}, and {byte} or {hex}." },
	{ "row", REGEX,
	  .doc = "A regex for a row of the reply, with the groups `addr` and `hex`." },
	{ "row_bytes", FIELD_INT, .doc = "The most bytes in a row; 16 by default.", .min = 1,
	  .max = MIB },
	{ "ack", REGEX, .doc = "A regex for the line that confirms a write." },
	{ "error", REGEX, .doc = "A regex for a line that reports a failure." },
	{ "terminator", REGEX, .doc = "A regex for the line that ends a reply." },
	{ "settle_ms", MILLISECONDS, .doc = "The silence that ends a reply; 100 by default." },
	{ 0 },
};

const struct field profile_keys[] = {
	{ "profile_version", FIELD_INT, .doc = "The version of this format.", .min = 2, .max = 2 },
	{ "profile_revision", PROSE, .doc = "This profile's own version, such as 1.0.0.",
	  .max = NAME_LENGTH_MAX },
	{ "profile_date", PROSE, .doc = "The day of its last change, as YYYY-MM-DD.",
	  .max = NAME_LENGTH_MAX },
	{ "version", ANYTHING, .doc = "Ignored." },
	{ "transport", ANYTHING, .is_unlisted = true },
	{ "device", FIELD_OBJECT, .doc = "What the device is.", .fields = device_keys },
	{ "error_detection", FIELD_OBJECT, .doc = "How it reports errors.", .fields = error_keys },
	{ "types", KIND(check_names, members_schema), .doc = "Types for arguments, by name.",
	  .fields = profile_type_keys },
	{ "commands", KIND(check_members, members_schema), .doc = "Its commands, by name.",
	  .fields = command_keys },
	{ "memory", FIELD_OBJECT, .doc = "How to read and write its memory.",
	  .fields = memory_keys },
	{ 0 },
};
/* clang-format on */

static void allow_notes(json_t *schema)
{
	const char *key;
	json_t *value;
	json_object_foreach(schema, key, value)
		allow_notes(value);
	if (json_is_false(json_object_get(schema, "additionalProperties")))
		json_object_set_new(schema, "patternProperties",
				    json_pack("{s{}}", "^(x[-_]|\\$)"));
}

json_t *profile_schema(void)
{
	json_t *schema = json_pack("{ss ss}", "$schema", "http://json-schema.org/draft-07/schema#",
				   "title", "boardmux device profile");
	json_object_update_new(schema, fields_schema(profile_keys));
	allow_notes(schema);
	return schema;
}

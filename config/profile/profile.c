#include "config/profile/profile.h"

#include <string.h>

#include "config/findings.h"
#include "config/profile/argument.h"
#include "config/profile/profile_keys.h"
#include "config/profile/python_regex.h"
#include "config/profile/value.h"

#define DEPTH_MAX 16 /* A worker's messages can nest only a little deeper. */
#define TOML_HINT                                                                    \
	"Convert it: python3 -c 'import json, sys, tomllib; json.dump(tomllib.load(" \
	"sys.stdin.buffer), sys.stdout, indent=2, default=str)' <NAME.profile.toml " \
	">NAME.profile.json"

static bool is_among(const char *word, const char *const *choices)
{
	while (*choices && !same_text(*choices, word))
		choices++;
	return *choices;
}

bool profile_command_is_destructive(const json_t *command)
{
	return !is_among(get_text(command, "safety") ?: "safe",
			 CHOICES("readonly", "safe", "mutable"));
}

bool profile_command_is_enabled(const json_t *command)
{
	return !json_is_false(json_object_get(command, "enabled"));
}

static bool is_too_deep(json_t *json, int room)
{
	const char *key;
	size_t index;
	json_t *inner;
	json_object_foreach(json, key, inner) {
		if (!room || is_too_deep(inner, room - 1))
			return true;
	}
	json_array_foreach(json, index, inner) {
		if (!room || is_too_deep(inner, room - 1))
			return true;
	}
	return false;
}

/* `flaw` is left with a sentence that lacks only its subject. */
static bool pattern_compiles(const json_t *holder, struct error *flaw)
{
	OWNED(regex) struct regex *regex =
		python_regex_compile(get_text(holder, "pattern") ?: "", false, "", flaw);
	return regex || fail(flaw, flaw->kind, flaw->hint, "%s", flaw->message + 1);
}

static bool review_response(struct findings *findings, const json_t *response,
			    const struct place *place)
{
	const char *format = get_text(response, "format") ?: "none";
	struct place pattern = { place, "pattern", 0 };
	if (!is_among(format, CHOICES("none", "text", "literal", "regex", "lines", "json")))
		findings_warn(
			findings, &(struct place){ place, "format", 0 },
			"is not none, text, literal, regex, lines or json, so it counts as text");
	if (is_among(format, CHOICES("literal", "regex")) && !get_text(response, "pattern"))
		findings_warn(findings, &pattern, "is missing, and the format %s needs one",
			      format);
	struct error flaw;
	return !is_among(format, CHOICES("regex", "lines")) || pattern_compiles(response, &flaw) ||
	       findings_refuse(findings, &pattern, "%s", flaw.message);
}

static bool review_command(struct findings *findings, const json_t *command, const json_t *types,
			   const struct place *place)
{
	if (profile_command_is_destructive(command) &&
	    !same_text(get_text(command, "safety"), "destructive"))
		findings_warn(findings, &(struct place){ place, "safety", 0 },
			      "is not readonly, safe, mutable or destructive, so it counts as "
			      "destructive");
	if (json_number_value(json_object_get(command, "rate_limit_hz")) < 0)
		return findings_refuse(findings, &(struct place){ place, "rate_limit_hz", 0 },
				       "must not be negative");
	struct place list = { place, "typed_args", 0 };
	size_t index;
	json_t *argument;
	json_array_foreach(json_object_get(command, list.key), index, argument) {
		const char *type = get_text(argument, "type");
		struct place item = { &list, NULL, index };
		if (!json_object_get(types, type) && !value_type_exists(type))
			findings_warn(
				findings, &(struct place){ &item, "type", 0 },
				"is the unknown type \"%s\", so calls that use it are refused",
				type);
	}
	return review_response(findings, json_object_get(command, "response"),
			       &(struct place){ place, "response", 0 });
}

static void review_type(struct findings *findings, json_t *type, const struct place *place)
{
	/* Only for its warnings and its tidying: a fault here does not fail the profile. */
	fields_check(profile_type_keys, type, place, &findings->reporter);
	struct error flaw;
	if (!argument_check_definition(type, &flaw))
		findings_warn(findings, place, "%s; calls that use it are refused", flaw.message);
	if (value_type_exists(place->key))
		findings_warn(findings, place,
			      "has the name of a built-in type, and takes its place");
}

static void review_error_pattern(struct findings *findings, json_t *profile)
{
	struct place place = { NULL, "error_detection", 0 };
	json_t *detection = json_object_get(profile, place.key);
	struct error flaw;
	if (pattern_compiles(detection, &flaw))
		return;
	findings_warn(findings, &(struct place){ &place, "pattern", 0 },
		      "%s; no errors will be detected", flaw.message);
	json_object_del(detection, "pattern");
}

static bool review(struct findings *findings, json_t *profile)
{
	struct place version = { NULL, "profile_version", 0 };
	const json_t *number = json_object_get(profile, version.key);
	if (json_is_number(number) && json_number_value(number) != 2)
		return findings_refuse(findings, &version, "must be 2");
	if (is_too_deep(profile, DEPTH_MAX))
		return findings_refuse(findings, NULL, "is nested more than %d deep", DEPTH_MAX);
	if (!fields_check(profile_keys, profile, NULL, &findings->reporter))
		return false;
	if (json_object_get(profile, "transport"))
		findings_warn(findings, &(struct place){ NULL, "transport", 0 },
			      "is ignored; port settings belong in the .cfg, or under \"serial\"");
	review_error_pattern(findings, profile);

	struct place types = { NULL, "types", 0 };
	struct place commands = { NULL, "commands", 0 };
	const char *name;
	json_t *member;
	json_object_foreach(json_object_get(profile, types.key), name, member)
		review_type(findings, member, &(struct place){ &types, name, 0 });
	json_object_foreach(json_object_get(profile, commands.key), name, member) {
		if (!review_command(findings, member, json_object_get(profile, types.key),
				    &(struct place){ &commands, name, 0 }))
			return false;
	}
	return true;
}

static bool looks_like_toml(const char *origin, const struct buffer *bytes)
{
	const char *text = buffer_text(bytes);
	const char *line = strstr(text, "profile_version");
	line = line ? line + strlen("profile_version") : "";
	return same_text(strrchr(origin, '.'), ".toml") || line[strspn(line, " \t")] == '=';
}

json_t *profile_parse(const char *origin, const struct buffer *bytes, json_t *warnings,
		      struct error *err)
{
	if (bytes->length > PROFILE_BYTES_MAX) {
		fail(err, ERR_CONFIG, "Shorten it.", "%s:1: a profile may take at most 1 MiB",
		     origin);
		return NULL;
	}
	OWNED(source) struct source source = { 0 };
	if (!source_parse(&source, origin, bytes, err)) {
		if (looks_like_toml(origin, bytes))
			fail(err, ERR_CONFIG, TOML_HINT,
			     "%s:1: this profile is TOML, and only JSON is read", origin);
		return NULL;
	}
	struct findings findings = findings_begin(&source, warnings, err);
	return review(&findings, source.root) ? json_incref(source.root) : NULL;
}

#include "config/termapy/cfg.h"

#include <string.h>

#include "config/findings.h"
#include "config/port_name.h"
#include "config/profile/python_regex.h"
#include "config/profile/value.h"
#include "config/termapy/cfg_keys.h"
#include "config/termapy/expand.h"
#include "config/termapy/on_connect.h"
#include "config/termapy/port_spec.h"
#include "proto/file.h"
#include "proto/text.h"

#define NEWEST_KNOWN_VERSION 31
#define SLASH_PREFIX_VERSION 4
#define TYPO_DISTANCE_MAX 2

struct reader {
	struct findings findings;
	int64_t version;
	json_t *result;
};

/* A value as written, with its variables expanded. */
struct setting {
	const struct cfg_key *key;
	const struct place *place;
	const json_t *written;
	const char *text;
};

static json_t *ignore(struct reader *reader, const struct setting *setting, const char *problem)
{
	findings_warn(&reader->findings, setting->place, "%s, so the default is used", problem);
	return NULL;
}

static json_t *read_text(struct reader *reader, const struct setting *setting)
{
	const struct cfg_key *key = setting->key;
	int64_t length = (int64_t)strlen(setting->text);
	bool is_scalar = json_is_string(setting->written) || json_is_integer(setting->written);
	if (is_scalar && length >= key->min && length <= key->max)
		return text_json(setting->text, length);
	OWNED(text) char *problem = xasprintf("is not a string of %lld to %lld bytes",
					      (long long)key->min, (long long)key->max);
	return ignore(reader, setting, problem);
}

static json_t *read_number(struct reader *reader, const struct setting *setting)
{
	const struct cfg_key *key = setting->key;
	OWNED(json) json_t *number = value_coerce(setting->text, "float");
	double real = json_real_value(number);
	if (!json_is_real(number) || real < (double)key->min || real > (double)key->max) {
		OWNED(text) char *problem = xasprintf("is not a number from %lld to %lld",
						      (long long)key->min, (long long)key->max);
		return ignore(reader, setting, problem);
	}
	json_int_t whole = (json_int_t)real;
	if ((double)whole < real) /* As with 1.5 stop bits, which Linux lacks. */
		findings_warn(&reader->findings, setting->place,
			      "is %.40s, which cannot be set here, so %lld is used", setting->text,
			      ++whole);
	return json_integer(whole);
}

static json_t *read_switch(struct reader *reader, const struct setting *setting)
{
	json_t *flag = value_coerce(setting->text, "bool");
	if (!flag)
		findings_refuse(&reader->findings, setting->place,
				"must be true or false, or a word such as on or off, not \"%.40s\"",
				setting->text);
	return flag;
}

static json_t *read_word(struct reader *reader, const struct setting *setting)
{
	OWNED(text) char *word = xstrdup(setting->text);
	for (char *at = word; (at = strchr(at, '_'));)
		*at = '-';
	OWNED(buffer) struct buffer problem = { 0 };
	buffer_printf(&problem, "is \"%.40s\", which is not supported (only", setting->text);
	for (const char *const *pair = setting->key->words; *pair; pair += 2) {
		if (strcasecmp(pair[0], word) == 0)
			return json_string(pair[1]);
		buffer_printf(&problem, " %s%s", pair[0], pair[2] ? "," : ")");
	}
	return ignore(reader, setting, problem.data);
}

static json_t *read_eol(struct reader *reader, const struct setting *setting)
{
	/* One that holds a NUL is taken as written, since expansion would end there. */
	size_t length = json_string_length(setting->written);
	const char *bytes = json_string_value(setting->written);
	if (!bytes || strlen(bytes) == length) {
		bytes = setting->text;
		length = strlen(bytes);
	}
	bool is_sound = length <= (size_t)setting->key->max;
	for (size_t i = 0; i < length; i++)
		is_sound &= !bytes[i] || strchr("\r\n\3\4", bytes[i]);
	return is_sound ? json_stringn(bytes, length)
			: ignore(reader, setting, "is not a short run of CR, LF, NUL, ETX and EOT");
}

static json_t *read_regex(struct reader *reader, const struct setting *setting)
{
	struct error flaw;
	OWNED(regex) struct regex *regex = python_regex_compile(setting->text, false, "", &flaw);
	return regex ? read_text(reader, setting) : ignore(reader, setting, flaw.message + 1);
}

static json_t *(*const readers[])(struct reader *reader, const struct setting *setting) = {
	[CFG_TEXT] = read_text, [CFG_NUMBER] = read_number, [CFG_SWITCH] = read_switch,
	[CFG_WORD] = read_word, [CFG_EOL] = read_eol,       [CFG_REGEX] = read_regex,
};

static json_t *member(const struct reader *reader, const struct cfg_spelling *spelling)
{
	json_t *root = reader->findings.source->root;
	json_t *holder = spelling->section ? json_object_get(root, spelling->section) : root;
	json_t *value = json_object_get(holder, spelling->key);
	return json_is_null(value) ? NULL : value;
}

/* NULL if the file does not set it. */
static const struct cfg_spelling *find_spelling(struct reader *reader, const struct cfg_key *key)
{
	const struct cfg_spelling *present = &key->spellings[0];
	for (size_t i = 0; i < COUNT(key->spellings); i++) {
		const struct cfg_spelling *spelling = &key->spellings[i];
		if (!spelling->key || !member(reader, spelling))
			continue;
		if (!spelling->until || reader->version < spelling->until)
			return spelling;
		findings_warn(&reader->findings, &(struct place){ NULL, spelling->key, 0 },
			      "is ignored from config_version %d on; write %s%s%s", spelling->until,
			      present->section ?: "", present->section ? "." : "", present->key);
	}
	return NULL;
}

/* Even a cfg that names none gives a port, so that the device loads. */
static void set_port(struct reader *reader, const struct setting *setting)
{
	json_t *serial = json_object_get(reader->result, "serial");
	OWNED(text) char *folder = path_parent(reader->findings.source->path);
	OWNED(text) char *port = port_spec_translate(get_text(serial, "port") ?: "", folder);
	set_text(serial, "port", port);
	struct findings apart = reader->findings;
	apart.warnings = json_object_get(reader->result, "port_warnings");
	if (port_is_none(port))
		findings_warn(&apart, setting->place, "cannot be opened: %s", port_why_none(port));
	set_flag(reader->result, "port_varies",
		 strstr(json_string_value(setting->written) ?: "", "$(env."));
}

static bool read_key(struct reader *reader, const struct cfg_key *key)
{
	static const struct cfg_spelling unwritten_port = { "serial", "port", 0 };
	bool is_port = same_text(key->name, "port");
	const struct cfg_spelling *spelling = find_spelling(reader, key)
						      ?: is_port ? &unwritten_port
								 : NULL;
	if (!spelling)
		return true;
	struct place section = { NULL, spelling->section, 0 };
	struct place place = { spelling->section ? &section : NULL, spelling->key, 0 };
	const json_t *written = member(reader, spelling);
	OWNED(text) char *raw = written ? value_text(written) : xstrdup("");
	OWNED(text) char *text = termapy_expand(raw);
	struct setting setting = { key, &place, written, text };
	json_t *part = key->part ? json_object_get(reader->result, key->part) : reader->result;
	json_t *value = written ? readers[key->type](reader, &setting) : NULL;
	if (value)
		json_object_set_new(part, key->name, value);
	if (is_port)
		set_port(reader, &setting);
	return value || key->type != CFG_SWITCH;
}

/* Most keys are for termapy's own screens, so only one that looks like a slip is remarked on. */
static void warn_of_slip(struct reader *reader, const struct place *place)
{
	const char *section = place->parent ? place->parent->key : NULL;
	const char *nearest = NULL;
	for (const struct cfg_key *key = cfg_keys; key->name; key++) {
		for (size_t i = 0; i < COUNT(key->spellings); i++) {
			const struct cfg_spelling *spelling = &key->spellings[i];
			if (!spelling->key || !same_text(spelling->section, section))
				continue;
			if (same_text(spelling->key, place->key))
				return;
			if (!nearest &&
			    text_distance(spelling->key, place->key) <= TYPO_DISTANCE_MAX)
				nearest = spelling->key;
		}
	}
	if (nearest)
		reader->findings.reporter.unknown(&reader->findings.reporter, place, nearest);
}

static void warn_of_slips(struct reader *reader, json_t *object, const struct place *section)
{
	const char *key;
	json_t *value;
	json_object_foreach(object, key, value) {
		struct place place = { section, key, 0 };
		warn_of_slip(reader, &place);
		if (!section)
			warn_of_slips(reader, value, &place);
	}
}

static bool read_version(struct reader *reader)
{
	struct place place = { NULL, "config_version", 0 };
	const json_t *written = json_object_get(reader->findings.source->root, place.key);
	OWNED(text) char *text =
		written && !json_is_null(written) ? value_text(written) : xstrdup("0");
	OWNED(json) json_t *number = value_coerce(text, "float");
	double version = json_real_value(number);
	if (!json_is_real(number) || version < 0 || version > INT32_MAX)
		return findings_refuse(&reader->findings, &place, "must be a whole number");
	reader->version = (int64_t)version;
	if (reader->version > NEWEST_KNOWN_VERSION)
		findings_warn(&reader->findings, &place,
			      "is newer than %d, and is read as if it were that",
			      NEWEST_KNOWN_VERSION);
	return true;
}

static bool read_cfg(struct reader *reader)
{
	json_t *root = reader->findings.source->root;
	if (!json_is_object(root))
		return findings_refuse(&reader->findings, NULL, "must be a JSON object");
	if (!read_version(reader))
		return false;
	warn_of_slips(reader, root, NULL);
	for (const struct cfg_key *key = cfg_keys; key->name; key++) {
		if (!read_key(reader, key))
			return false;
	}
	json_t *dialogue = json_object_get(reader->result, "dialogue");
	const char *prefix = get_text(dialogue, "cmd_prefix");
	if (!prefix || (reader->version < SLASH_PREFIX_VERSION && same_text(prefix, "!")))
		set_text(dialogue, "cmd_prefix", "/");
	json_object_set_new(dialogue, "on_connect",
			    on_connect_lines(&reader->findings, reader->version,
					     get_text(dialogue, "cmd_prefix")));
	return true;
}

json_t *cfg_parse(const char *path, const struct buffer *bytes, json_t *warnings, struct error *err)
{
	OWNED(source) struct source source = { 0 };
	if (!source_parse(&source, path, bytes, err))
		return NULL;
	OWNED(json) json_t *result =
		json_pack("{s{} s[] s{ss}}", "serial", "port_warnings", "dialogue", "eol", "\r");
	struct reader reader = { findings_begin(&source, warnings, err), 0, result };
	return read_cfg(&reader) ? TAKE(result) : NULL;
}

char *cfg_name(const char *path)
{
	const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
	const char *dot = strrchr(name, '.');
	return xasprintf("%.*s", (int)(dot && dot > name ? (size_t)(dot - name) : strlen(name)),
			 name);
}

json_t *cfg_as_config(const char *path)
{
	OWNED(text) char *name = cfg_name(path);
	json_t *entry = json_object();
	set_text(entry, "device_id", name);
	set_text(entry, "termapy", path);
	return json_pack("{s[o]}", "devices", entry);
}

#include "supervisor/fleet/features.h"

#include <ctype.h>
#include <string.h>

#include "config/micros/cache_file.h"
#include "config/micros/feature_record.h"
#include "proto/text.h"
#include "supervisor/fleet/fleet.h"
#include "supervisor/fleet/journal.h"
#include "supervisor/fleet/notes.h"
#include "supervisor/fleet/store.h"

#define DOC_MAX (4 * KIB)

static const char *path_of(enum micros_file file)
{
	return fleet_config()->micros.paths[file];
}

/* Legacy records held them. */
static bool rescue_notes(json_t *root, struct error *err)
{
	OWNED(json) json_t *notes = json_object();
	const json_t *present = notes_now().of_boards;
	const char *uid;
	json_t *record;
	json_object_foreach(root, uid, record) {
		const json_t *connection = json_object_get(fleet_config()->micros.cached, uid);
		const char *name =
			get_text(connection, "deviceName") ?: get_text(record, "deviceName");
		OWNED(text) char *note = text_trimmed(get_text(record, "deviceNote") ?: "");
		if (*note && !get_text(present, uid))
			set_text(notes, name && !json_object_get(notes, name) ? name : uid, note);
	}
	return !json_object_size(notes) || notes_adopt(notes, err);
}

static bool has_legacy_records(json_t *root)
{
	const char *uid;
	json_t *record;
	json_object_foreach(root, uid, record) {
		if (feature_record_is_legacy(record))
			return true;
	}
	return false;
}

static json_t *tidied(json_t *root)
{
	json_t *records = json_object();
	const char *uid;
	json_t *record;
	json_object_foreach(root, uid, record)
		json_object_set_new(records, uid, feature_record_tidied(record));
	return records;
}

/* Only once the notes are safe. A failure costs nothing, since both forms can be read. */
static void migrate(json_t *root)
{
	OWNED(cache_file) struct cache_file file = CACHE_FILE_CLOSED;
	struct error err;
	if (rescue_notes(root, &err) &&
	    cache_file_open(&file, path_of(MICROS_FEATURES), STORE_MAX, &err)) {
		if (!json_equal(file.root, root)) /* Someone else has written since. */
			return;
		json_decref(file.root);
		file.root = tidied(root);
		if (cache_file_save(&file, &err))
			return;
	}
	journal_notice("config_warning", NULL, err.message);
}

static json_t *digest_features(json_t *root)
{
	if (has_legacy_records(root))
		migrate(root);
	return tidied(root);
}

json_t *features_now(void)
{
	static struct store store = { .digest = digest_features };
	return store_read(&store, path_of(MICROS_FEATURES));
}

bool features_change(json_t *changes, struct error *err)
{
	features_now(); /* A legacy record that is replaced must have given up its note. */
	OWNED(cache_file) struct cache_file file = CACHE_FILE_CLOSED;
	if (!cache_file_open(&file, path_of(MICROS_FEATURES), STORE_MAX, err))
		return false;
	const char *key;
	json_t *record;
	json_object_foreach(changes, key, record) {
		if (json_is_null(record))
			json_object_del(file.root, key);
		else
			json_object_set(file.root, key, record);
	}
	bool is_saved = cache_file_save(&file, err);
	store_tell_of_aside(&file);
	return is_saved;
}

const char *features_key(const struct device_config *board)
{
	return board->board.uid ?: board->id;
}

json_t *features_of(const json_t *features, const struct device_config *device)
{
	if (!(device->abilities & CAN_MICROS))
		return NULL;
	return json_object_get(features, features_key(device))
		       ?: json_object_get(features, device->id);
}

json_t *features_module_names(const json_t *record)
{
	json_t *names = json_array();
	size_t index;
	json_t *module;
	json_array_foreach(json_object_get(record, "modules"), index, module)
		json_array_append(names, json_object_get(module, "name"));
	return names;
}

static char *lowered(const char *text)
{
	char *copy = xstrdup(text);
	for (char *at = copy; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	return copy;
}

/* Each is filed under its name and in lower case, so a look-up tries two keys. Takes `value`. */
static void file_under(json_t *object, const char *name, json_t *value)
{
	OWNED(text) char *lower = lowered(name);
	if (!json_object_get(object, lower))
		json_object_set(object, lower, value);
	json_object_set_new(object, name, value);
}

static json_t *filed_under(const json_t *object, const char *name)
{
	json_t *exact = json_object_get(object, name);
	if (exact || !json_object_size(object))
		return exact;
	OWNED(text) char *lower = lowered(name);
	return json_object_get(object, lower);
}

static json_t *digest_manual(json_t *root)
{
	json_t *manual = json_object();
	const char *module_name;
	json_t *module;
	json_object_foreach(root, module_name, module) {
		json_t *section = json_object();
		const char *name;
		json_t *function;
		json_object_foreach(module, name, function) {
			OWNED(text) char *doc = text_trimmed(get_text(function, "doc") ?: "");
			if (*doc)
				file_under(section, name, text_json_within(doc, DOC_MAX));
		}
		file_under(manual, module_name, section);
	}
	return manual;
}

json_t *manual_now(void)
{
	static struct store store = { .digest = digest_manual };
	return store_read(&store, path_of(MICROS_MANUAL));
}

static char *function_name(const char *signature)
{
	signature += strspn(signature, " \t");
	return xasprintf("%.*s", (int)strcspn(signature, " \t"), signature);
}

json_t *manual_doc(const json_t *manual, const char *module_name, const char *signature)
{
	const json_t *section = filed_under(manual, module_name);
	OWNED(text) char *name = section ? function_name(signature) : NULL;
	return section ? filed_under(section, name) : NULL;
}

static json_t *module_described(const json_t *module, const json_t *manual)
{
	const char *module_name = get_text(module, "name");
	json_t *functions = json_array();
	size_t index;
	json_t *signature;
	json_array_foreach(json_object_get(module, "functions"), index, signature) {
		const char *text = json_string_value(signature);
		OWNED(text) char *name = function_name(text);
		json_array_append_new(functions,
				      json_pack("{ss sO sO*}", "name", name, "signature", signature,
						"doc", manual_doc(manual, module_name, text)));
	}
	return json_pack("{ss so}", "name", module_name, "functions", functions);
}

json_t *modules_described(const json_t *modules, const json_t *manual)
{
	json_t *described = json_array();
	size_t index;
	json_t *module;
	json_array_foreach(modules, index, module)
		json_array_append_new(described, module_described(module, manual));
	return described;
}

#include "config/micros/section.h"

#include <arpa/inet.h>
#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "config/keys.h"
#include "config/micros/boards.h"
#include "config/micros/cache_file.h"
#include "config/micros/connections.h"
#include "config/micros/policy.h"
#include "config/named_files.h"
#include "proto/file.h"
#include "proto/text.h"

#define PREFIX_VARIABLE "MICROS_NETWORK_PREFIX"
#define START_VARIABLE "MICROS_INITIALIZE_ON_START"
#define PREFIX_RULE "must be three numbers up to 255 with dots between, such as 10.0.1"

static const struct {
	const char *name, *variable;
} data_files[MICROS_FILES] = {
	[MICROS_CONNECTIONS] = { "device_conn_cache.json", "MICROS_DEVICE_CACHE_PATH" },
	[MICROS_FEATURES] = { "device_feature_cache.json", "MICROS_DEVICE_FEATURE_CACHE_PATH" },
	[MICROS_NOTES] = { "device_notes_cache.json", "MICROS_DEVICE_NOTES_CACHE_PATH" },
	[MICROS_MANUAL] = { "sfuncman.json", "MICROS_FUNCTION_MANUAL_PATH" },
};

static const char *state_folder;

static bool is_prefix(const char *text)
{
	OWNED(text) char *address = xasprintf("%s.1", text ?: "");
	return inet_pton(AF_INET, address, &(struct in_addr){ 0 }) == 1;
}

static bool check_prefix(const struct field *field, json_t *value, const struct place *place,
			 struct field_reporter *reporter)
{
	if (is_prefix(json_string_value(value)))
		return true;
	reporter->invalid(reporter, place, PREFIX_RULE);
	return false;
}

static json_t *prefix_schema(const struct field *field)
{
	return json_pack("{ss}", "type", "string");
}

const struct field_kind network_prefix_kind = { .check = check_prefix, .schema = prefix_schema };

/* clang-format off */
const struct field micros_device_keys[] = {
	{ "host", FIELD_TEXT, .doc = "Its name or address. Without one, discovery finds it by its uid.",
	  .max = 255 },
	{ "port", FIELD_INT, .doc = "Its shell's port.", .min = 1, .max = UINT16_MAX,
	  .fallback = MICROS_PORT },
	{ "uid", FIELD_TEXT, .doc = "The UID that it must have.", .max = 128 },
	{ "name", FIELD_TEXT, .doc = "The name that its prompt must have.", .max = 128 },
	{ "password", FIELD_TEXT, .doc = "Sent if it asks for one.", .max = PASSWORD_MAX },
	{ "password_env", FIELD_TEXT, .doc = "A variable that holds the password.", .max = 256 },
	{ "policy", FIELD_OBJECT, .doc = "What run_command may ask of it.", .fields = micros_policy_keys },
	REMOTE_IDLE_KEY,
	{ 0 },
};

const struct field micros_keys[] = {
	{ "network_prefix", FIELD_CUSTOM, .doc = "Where discovery looks, such as 10.0.1.",
	  .kind = &network_prefix_kind },
	{ "port", FIELD_INT, .doc = "The port that discovery tries; 9008 by default.", .min = 1,
	  .max = UINT16_MAX },
	{ "initialize_on_start", FIELD_BOOL, .doc = "false skips the discovery at start." },
	{ "data_dir", FIELD_TEXT, .doc = "The folder of the cache files and sfuncman.json.",
	  .max = PATH_MAX },
	{ "password", FIELD_TEXT, .doc = "For each board that asks, and has none of its own.",
	  .max = PASSWORD_MAX },
	{ "password_env", FIELD_TEXT, .doc = "A variable that holds that password.", .max = 256 },
	{ "policy", FIELD_OBJECT, .doc = "For all boards, where their own says nothing.",
	  .fields = micros_policy_keys },
	{ 0 },
};
/* clang-format on */

/* Client configs often list a variable and leave it empty. */
static const char *variable(const char *name)
{
	const char *value = getenv(name);
	return value && *value ? value : NULL;
}

bool micros_is_in_environment(void)
{
	for (size_t i = 0; i < MICROS_FILES; i++) {
		if (variable(data_files[i].variable))
			return true;
	}
	return getenv(MICROS_DATA_VARIABLE) || variable(PREFIX_VARIABLE) ||
	       variable(START_VARIABLE);
}

/* `configured` is the config's own folder for them, or NULL. */
static char *locate(enum micros_file file, const char *configured)
{
	OWNED(text) char *cwd = path_real(".");
	if (variable(data_files[file].variable))
		return path_resolve(cwd, variable(data_files[file].variable));
	OWNED(text) char *folder = path_resolve(cwd, variable(MICROS_DATA_VARIABLE) ?: configured ?: "data");
	return path_resolve(folder, data_files[file].name);
}

void micros_add_identity(struct buffer *out)
{
	if (!micros_is_in_environment())
		return;
	for (enum micros_file file = 0; file < MICROS_FILES; file++) {
		OWNED(text) char *path = locate(file, NULL);
		buffer_printf(out, "%s\n", path);
	}
	buffer_printf(out, "%s\n%s\n", variable(PREFIX_VARIABLE) ?: "",
		      variable(START_VARIABLE) ?: "");
}

void micros_use_state_folder(const char *folder)
{
	state_folder = folder;
}

static void locate_files(struct micros_setup *setup, const char *base)
{
	const char *written = get_text(setup->section, "data_dir");
	OWNED(text) char *folder = written ? path_resolve(base, written) : NULL;
	if (!folder && !setup->has_placeholders)
		folder = path_resolve(state_folder ?: base, "micros");
	for (enum micros_file file = 0; file < MICROS_FILES; file++)
		setup->paths[file] = locate(file, folder);
}

static PRINTF(2) void warn(struct config *config, const char *format, ...)
{
	char text[2 * KIB];
	va_list args;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	json_array_append_new(config->warnings, text_json(text, strlen(text)));
}

/* Whatever is wrong with it, the config stays good. */
static json_t *read_connections(struct config *config, json_t *files)
{
	const char *path = config->micros.paths[MICROS_CONNECTIONS];
	OWNED(buffer) struct buffer bytes = { 0 };
	struct error flaw;
	json_t *root = NULL;
	if (named_files_read(files, path, &bytes))
		root = cache_file_parse(path, &bytes, &flaw);
	else if (errno == ENOENT)
		return NULL;
	else
		fail(&flaw, ERR_CONFIG, "", "cannot read %s: %m", path);
	OWNED(text) char *damage = root ? NULL : cache_file_describe_damage(&flaw);
	if (damage)
		warn(config, "%s", damage);
	return root;
}

static void load_connections(struct config *config, json_t *files)
{
	struct micros_setup *setup = &config->micros;
	OWNED(json) json_t *root = read_connections(config, files);
	setup->cache_is_absent = !root;
	setup->cache_is_legacy = connections_migrate(root);
	setup->cached = setup->has_placeholders ? connections_placeholders() : json_object();
	const char *first_skipped = NULL;
	const char *uid;
	json_t *value;
	json_object_foreach(root, uid, value) {
		json_t *connection = json_object_size(setup->cached) < CACHED_BOARDS_MAX
					     ? connection_tidied(uid, value)
					     : NULL;
		if (connection)
			json_object_set_new(setup->cached, uid, connection);
		else
			first_skipped = first_skipped ?: uid;
	}
	if (first_skipped)
		warn(config,
		     "%s: \"%.80s\" is skipped, as is any entry without an ip, a port and a "
		     "deviceName, or past the first %d",
		     setup->paths[MICROS_CONNECTIONS], first_skipped, CACHED_BOARDS_MAX);
}

static bool has_boards(const struct config *config)
{
	size_t index;
	json_t *entry;
	json_array_foreach(json_object_get(config->document, "devices"), index, entry) {
		if (json_object_get(entry, "micros"))
			return true;
	}
	return false;
}

bool micros_prepare(struct config *config, const char *base, json_t *files, struct error *err)
{
	struct micros_setup *setup = &config->micros;
	setup->section = json_object_get(config->document, "micros");
	setup->has_placeholders = micros_is_in_environment();
	bool is_on = setup->section || setup->has_placeholders;
	if (!is_on && !has_boards(config))
		return true;
	setup->network_prefix =
		variable(PREFIX_VARIABLE) ?: get_text(setup->section, "network_prefix");
	if (setup->network_prefix && !is_prefix(setup->network_prefix))
		return fail(err, ERR_CONFIG, "Correct it, or leave it out.",
			    PREFIX_VARIABLE " " PREFIX_RULE);
	setup->scans_at_start =
		is_on && !same_text(variable(START_VARIABLE), "0") &&
		!json_is_false(json_object_get(setup->section, "initialize_on_start"));
	config->abilities |= CAN_MICROS;
	locate_files(setup, base);
	load_connections(config, files);
	boards_merge(config);
	return true;
}

void release_micros_setup(struct micros_setup *setup)
{
	for (enum micros_file file = 0; file < MICROS_FILES; file++)
		release_text(&setup->paths[file]);
	release_json(&setup->cached);
	release_json(&setup->listings);
}

#include "supervisor/fleet/typed.h"

#include <string.h>

#include "config/route.h"
#include "proto/file.h"
#include "proto/text.h"
#include "supervisor/fleet/fleet.h"
#include "supervisor/fleet/reload.h"
#include "supervisor/fleet/state.h"
#include "supervisor/fleet/task.h"

#define GREETING_MS 30000
#define LENT_BYTES_MAX (256 * KIB)

/* Its own; or that of another entry on its port, so that no entry is a way round the gate. */
static json_t *typed_dialogue(const struct device_config *config)
{
	return config->speaker->dialogue;
}

/* Where its profiles are: the folder of its cfg, or else of its profile. NULL if it has neither. */
static char *shelf_of(const json_t *dialogue)
{
	const char *profile = get_text(dialogue, "profile_path");
	if (get_text(dialogue, "folder"))
		return xstrdup(get_text(dialogue, "folder"));
	return *profile ? path_parent(profile) : NULL;
}

/* Such a folder holds far more than one device's files. */
static bool is_shared(const char *folder)
{
	OWNED(text) char *real = path_real(folder);
	return route_is_too_broad(real) || path_within(state_own_folders()->state, real);
}

static bool holds_config(const char *folder, const struct config *config)
{
	OWNED(text) char *real = path_real(folder);
	OWNED(text) char *config_path = path_real(config->path);
	return path_within(config_path, real) && !config->opens_at_start;
}

static void describe_shelf(json_t *files, const json_t *dialogue, const struct config *config)
{
	OWNED(text) char *shelf = shelf_of(dialogue);
	if (!shelf)
		return;
	set_text(files, "shelf", shelf);
	set_flag(files, "is_shared", is_shared(shelf));
	if (is_shared(shelf))
		set_text(files, "profile", get_text(dialogue, "profile_path"));
	else if (holds_config(shelf, config))
		set_text(files, "config", config->path);
}

json_t *typed_files(const struct device *console, const struct device_config *config)
{
	const json_t *dialogue = typed_dialogue(config);
	if (!dialogue)
		return NULL;
	const char *folder = get_text(dialogue, "folder");
	OWNED(text) char *own = device_path(console, "files");
	OWNED(text) char *name = text_percent_encode(get_text(dialogue, "name"));
	json_t *files = json_object();
	set_text(files, "name", folder ? get_text(dialogue, "name") : name);
	set_text(files, "folder", folder ?: own);
	set_text(files, "run_folder", get_text(dialogue, "run_folder"));
	set_flag(files, "is_own", !folder);
	describe_shelf(files, dialogue, config->config);
	set_flag(files, "is_unconfined", get_flag(dialogue, "fs_unconfined"));
	return files;
}

bool typed_may_change(const struct device_config *config, struct error *err)
{
	return !(config->is_read_only || config->speaker->is_read_only) ||
	       fail(err, ERR_FORBIDDEN, "Only its `policy` in the config can allow that.",
		    "device %s is read-only", config->id);
}

/* A changed profile becomes the one in use, whatever had been loaded instead. */
static struct typed *typed_of(const struct device_config *config)
{
	static int64_t last_id;
	struct typed *typed = &fleet_device(config->speaker)->typed;
	json_t *dialogue = typed_dialogue(config);
	if (typed->dialogue == dialogue)
		return typed;
	if (!json_equal(typed->dialogue, dialogue)) {
		typed->id = ++last_id;
		json_object_del(typed->state, "active");
	}
	json_decref(typed->dialogue);
	typed->dialogue = json_incref(dialogue);
	return typed;
}

const json_t *typed_profile(const struct device_config *config)
{
	const struct typed *typed = typed_of(config);
	const char *active = get_text(typed->state, "active");
	return active ? json_object_get(json_object_get(typed->state, "loaded"), active)
		      : json_object_get(typed->dialogue, "profile");
}

/* A .json file that no link leads to, in a folder that is closed only for the config's sake. */
static bool is_beside_config(const char *shelf, const char *path, const struct config *config)
{
	if (is_shared(shelf) || !holds_config(shelf, config) || !path_within(path, shelf) ||
	    !same_text(strrchr(path, '.'), ".json"))
		return false;
	OWNED(text) char *real_shelf = path_real(shelf);
	OWNED(text) char *direct = xasprintf("%s%s", real_shelf, path + strlen(shelf));
	OWNED(text) char *real = path_real(path);
	struct stat file, own;
	return same_text(real, direct) && stat(real, &file) == 0 && stat(config->path, &own) == 0 &&
	       (file.st_dev != own.st_dev || file.st_ino != own.st_ino);
}

/*
 * Where a worker may not read the whole folder, its sandbox knows only the files that were there
 * at its start. So the one that a /profile command names goes along with the command.
 */
static void lend_profile(const struct device_config *config, json_t *body)
{
	const json_t *dialogue = typed_dialogue(config);
	const char *word = strcasestr(get_text(body, "command") ?: "", "profile.");
	OWNED(text) char *shelf = word ? shelf_of(dialogue) : NULL;
	if (!shelf)
		return;
	word += strcspn(word, " \t");
	word += strspn(word, " \t");
	OWNED(text) char *name = xasprintf("%.*s", (int)strcspn(word, " \t"), word);
	OWNED(text) char *path = name[0] == '/' ? xstrdup(name) : xasprintf("%s/%s", shelf, name);
	OWNED(buffer) struct buffer bytes = { 0 };
	bool may_lend = same_text(path, get_text(dialogue, "profile_path")) ||
			is_beside_config(shelf, path, config->config);
	if (!may_lend || !file_read(path, LENT_BYTES_MAX, &bytes))
		return;
	OWNED(text) char *hex = text_hex(buffer_text(&bytes), bytes.length); /* It may be UTF-16. */
	json_object_set_new(
		body, "lent",
		json_pack("{so ss}", "path", text_json(path, strlen(path)), "hex", hex));
}

/* Of a config that does not load, a worker hears only what concerns its own profile. */
static void tell_of_fault(const struct device_config *config, json_t *body)
{
	const char *path = get_text(typed_dialogue(config), "profile_path");
	const struct error *fault = reload_error();
	if (fault && *path && strstr(fault->message, path))
		set_text(body, "profile_fault", fault->message);
}

void typed_ask(const struct device_config *config, struct exchange *exchange,
	       enum message_type type, json_t *body, exchange_fn *done)
{
	struct typed *typed = typed_dialogue(config) ? typed_of(config) : NULL;
	if (typed)
		set_int(body, "dialogue_id", typed->id);
	if (typed && type == MSG_COMMAND) {
		lend_profile(config, body);
		tell_of_fault(config, body);
	}
	worker_ask(&fleet_console(config)->worker, exchange, type, body, done);
	if (typed)
		exchange->supplement = json_pack("{sO sO* sO* sI}", "dialogue", typed->dialogue,
						 "state", typed->state, "heard", typed->heard,
						 "earlier_asks", (json_int_t)typed->ask_count++);
}

static void replace(json_t **kept, json_t *fresh)
{
	if (!fresh)
		return;
	json_decref(*kept);
	*kept = json_incref(fresh);
}

void typed_remember(const struct device_config *config, const json_t *result)
{
	struct typed *typed = &fleet_device(config->speaker)->typed;
	replace(&typed->state, json_object_get(result, "state"));
	replace(&typed->heard, json_object_get(result, "heard"));
}

static const struct device_config *user_of(const struct device *console)
{
	const struct device_config *user =
		console->config ? config_device(console->config->config, console->capture.user_id)
				: NULL;
	return user && typed_dialogue(user) ? user : NULL;
}

static void on_greeted(struct exchange *exchange, json_t *result, const struct error *err)
{
	struct device *console = CONTAINER_OF(exchange, struct device, typed.exchange);
	if (user_of(console))
		typed_remember(user_of(console), result);
	queue_leave(&console->typed.greeting);
}

static void on_granted(struct ticket *ticket)
{
	struct device *console = CONTAINER_OF(ticket, struct device, typed.greeting);
	if (user_of(console) && console->capture.port == PORT_OPEN)
		typed_ask(user_of(console), &console->typed.exchange, MSG_COMMAND,
			  json_pack("{si}", "timeout_ms", GREETING_MS), on_greeted);
	else
		queue_leave(ticket);
}

void typed_greet(struct device *console)
{
	if (user_of(console) && !console->typed.greeting.locks)
		queue_enter(&console->typed.greeting,
			    json_pack("[o]", lock_of_console(user_of(console))), POOL_UNLIMITED,
			    on_granted);
}

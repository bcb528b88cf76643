#include "supervisor/fleet/notes.h"

#include <string.h>

#include "config/micros/cache_file.h"
#include "proto/text.h"
#include "supervisor/fleet/fleet.h"
#include "supervisor/fleet/state.h"
#include "supervisor/fleet/store.h"

/* Ours is {version, notes: {device_id: text}}. */
#define OWN_FILE "notes.json"
#define OWN_VERSION 1

static json_t *notes_in_own_file(json_t *root)
{
	json_t *notes = json_object_get(root, "notes");
	bool is_usable = get_int(root, "version") == OWN_VERSION && json_is_object(notes);
	return is_usable ? json_incref(notes) : json_object();
}

struct notes notes_now(void)
{
	static struct store of_boards;
	static struct store of_others = { .digest = notes_in_own_file };
	OWNED(text) char *own_path = fleet_config()->device_count ? state_path(OWN_FILE) : NULL;
	return (struct notes){ store_read(&of_boards, fleet_config()->micros.paths[MICROS_NOTES]),
			       store_read(&of_others, own_path) };
}

static const char *note_under(const json_t *notes, const char *key)
{
	const char *note = key ? get_text(notes, key) : NULL;
	return note && note[strspn(note, " \t\r\n")] ? note : NULL;
}

/* micrOSMCP goes by the name, which cannot tell namesakes apart. */
static const char *key_of(const struct device_config *device)
{
	const struct micros_board *board = &device->board;
	if (!(device->abilities & CAN_MICROS))
		return device->id;
	return board->shares_name ? board->uid ?: device->id : board->name;
}

static const char *note_in(const json_t *notes, const struct device_config *device)
{
	const char *keys[] = { key_of(device), device->board.name, device->board.uid, device->id };
	for (size_t i = 0; i < COUNT(keys); i++) {
		if (note_under(notes, keys[i]))
			return note_under(notes, keys[i]);
	}
	return "";
}

static json_t *shown(const char *note)
{
	return text_json_within(note, NOTE_MAX);
}

json_t *note_json(const struct notes *notes, const struct device_config *device)
{
	return shown(note_in(device->abilities & CAN_MICROS ? notes->of_boards : notes->of_others,
			     device));
}

/* Nobody can say whose a note under a shared name is, so each namesake keeps a copy. */
static void leave_to_namesakes(json_t *notes, const struct device_config *device)
{
	const struct config *config = device->config;
	const char *note = note_under(notes, device->board.name);
	for (size_t i = 0; note && i < config->device_count; i++) {
		const struct device_config *other = &config->devices[i];
		if (other != device && same_text(other->board.name, device->board.name) &&
		    !note_under(notes, key_of(other)))
			set_text(notes, key_of(other), note);
	}
}

static bool is_key_of_another(const char *key, const struct device_config *device)
{
	const struct config *config = device->config;
	for (size_t i = 0; i < config->device_count; i++) {
		const struct device_config *other = &config->devices[i];
		if (other != device && other->board.name && same_text(key_of(other), key))
			return true;
	}
	return false;
}

static void put(json_t *notes, const struct device_config *device, const char *note)
{
	const char *older_keys[] = { device->board.name, device->board.uid, device->id };
	if (device->board.shares_name)
		leave_to_namesakes(notes, device);
	for (size_t i = 0; i < COUNT(older_keys); i++) {
		if (older_keys[i] && !is_key_of_another(older_keys[i], device))
			json_object_del(notes, older_keys[i]);
	}
	if (*note)
		set_text(notes, key_of(device), note);
	else
		json_object_del(notes, key_of(device));
}

/* These give the object of notes within `file`. */
static json_t *open_board_notes(struct cache_file *file, struct error *err)
{
	if (!cache_file_open(file, fleet_config()->micros.paths[MICROS_NOTES], STORE_MAX, err))
		return NULL;
	const char *key;
	json_t *value;
	void *next;
	json_object_foreach_safe(file->root, next, key, value) {
		if (!note_under(file->root, key))
			json_object_del(file->root, key);
	}
	return file->root;
}

static json_t *open_own_notes(struct cache_file *file, struct error *err)
{
	OWNED(text) char *path = state_path(OWN_FILE);
	if (!state_make(state_own_folders()->state, err) ||
	    !cache_file_open(file, path, STORE_MAX, err))
		return NULL;
	if (get_int(file->root, "version") > OWN_VERSION) {
		fail(err, ERR_STORAGE, "Upgrade boardmux.", "%s is of a newer boardmux", path);
		return NULL;
	}
	json_t *notes = notes_in_own_file(file->root);
	file->is_damaged |=
		json_object_size(file->root) && notes != json_object_get(file->root, "notes");
	set_int(file->root, "version", OWN_VERSION);
	json_object_set_new(file->root, "notes", notes);
	return notes;
}

json_t *note_write(const struct device_config *device, enum note_change change, const char *text,
		   struct error *err)
{
	OWNED(cache_file) struct cache_file file = CACHE_FILE_CLOSED;
	json_t *notes = device->abilities & CAN_MICROS ? open_board_notes(&file, err)
						       : open_own_notes(&file, err);
	if (!notes)
		return NULL;
	OWNED(text) char *previous = xstrdup(note_in(notes, device));
	OWNED(text) char *note = change == NOTE_APPEND && *previous
					 ? xasprintf("%s\n%s", previous, text)
					 : xstrdup(text);
	if (text_cost(note, strlen(note)) > NOTE_MAX) {
		fail(err, ERR_ARGUMENT, "Replace it with a shorter one.",
		     "A note may be at most %zu bytes long.", NOTE_MAX);
		return NULL;
	}
	put(notes, device, note);
	if (!cache_file_save(&file, err))
		return NULL;
	OWNED(text) char *warning =
		file.aside
			? xasprintf("The file of notes was damaged. It is kept as %s.", file.aside)
			: NULL;
	json_t *outcome =
		json_pack("{so so}", "previousNote", shown(previous), "deviceNote", shown(note));
	if (warning)
		set_text(outcome, "warning", warning);
	return outcome;
}

bool note_file_by_uid(const struct device_config *board, struct error *err)
{
	OWNED(text) char *note = xstrdup(note_in(notes_now().of_boards, board));
	if (!*note)
		return true;
	OWNED(cache_file) struct cache_file file = CACHE_FILE_CLOSED;
	json_t *notes = open_board_notes(&file, err);
	if (!notes)
		return false;
	put(notes, board, "");
	set_text(notes, board->board.uid, note);
	return cache_file_save(&file, err);
}

bool notes_adopt(json_t *by_key, struct error *err)
{
	OWNED(cache_file) struct cache_file file = CACHE_FILE_CLOSED;
	json_t *notes = open_board_notes(&file, err);
	if (!notes)
		return false;
	json_object_update_missing(notes, by_key);
	return cache_file_save(&file, err);
}

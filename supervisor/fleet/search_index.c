#include "supervisor/fleet/search_index.h"

#include <inttypes.h>
#include <stdlib.h>

#include "config/micros/connections.h"
#include "config/profile/profile.h"
#include "proto/embed.h"
#include "supervisor/fleet/features.h"
#include "supervisor/fleet/fleet.h"
#include "supervisor/fleet/notes.h"

EMBED(topics_json, "data/micros-topics.json");

static struct search_index built;
static json_t *built_from; /* Held, so that no other value can take the address of one. */
static json_t *commands;   /* Those that mentions point to. */

struct sources {
	json_t *features, *manual, *topics;
	struct notes notes;
	json_t *phrase_numbers;
};

/* Room for one more in an array that doubles. */
static void *grown(void *array, size_t count, size_t item_size)
{
	return count & (count - 1) ? array : xrealloc(array, (count ? 2 * count : 1) * item_size);
}

static void mention(const struct sources *sources, const char *text, enum aspect aspect,
		    json_t *part)
{
	if (!text || !*text)
		return;
	const json_t *known = json_object_get(sources->phrase_numbers, text);
	uint32_t number = known ? (uint32_t)json_integer_value(known) : built.phrase_count;
	if (!known) {
		set_int(sources->phrase_numbers, text, number);
		built.phrases = grown(built.phrases, built.phrase_count, sizeof(*built.phrases));
		phrase_init(&built.phrases[built.phrase_count++], text);
	}
	built.mentions = grown(built.mentions, built.mention_count, sizeof(*built.mentions));
	built.mentions[built.mention_count++] = (struct mention){ number, aspect, part };
}

static void mention_module(const struct sources *sources, json_t *module)
{
	const char *name = get_text(module, "name");
	mention(sources, name, ASPECT_MODULE, module);
	mention(sources, get_text(sources->topics, name), ASPECT_TOPIC, module);
	size_t index;
	json_t *function;
	json_array_foreach(json_object_get(module, "functions"), index, function) {
		const char *signature = json_string_value(function);
		OWNED(text) char *call = xasprintf("%s %s", name, signature);
		mention(sources, signature, ASPECT_FUNCTION, module);
		mention(sources, call, ASPECT_FUNCTION, module);
		mention(sources, json_string_value(manual_doc(sources->manual, name, signature)),
			ASPECT_MANUAL, module);
	}
}

static void mention_board(const struct sources *sources, const struct device_config *device)
{
	const struct micros_board *board = &device->board;
	mention(sources, board->uid, ASPECT_IDENTITY, NULL);
	mention(sources, board->name, ASPECT_IDENTITY, NULL);
	mention(sources, board->host, ASPECT_IDENTITY, NULL);
	OWNED(text) char *port = xasprintf("%" PRId64, board->port);
	mention(sources, port, board->port == MICROS_PORT ? ASPECT_USUAL_PORT : ASPECT_PORT, NULL);
	const json_t *record = features_of(sources->features, device);
	mention(sources, get_text(record, "discoveredAt"), ASPECT_DATE, NULL);
	size_t index;
	json_t *module;
	json_array_foreach(json_object_get(record, "modules"), index, module)
		mention_module(sources, module);
}

static json_t *commands_of(const struct device_config *device)
{
	return device->abilities & CAN_PROFILE ? json_object_get(typed_profile(device), "commands")
					       : NULL;
}

static void mention_commands(const struct sources *sources, const struct device_config *device)
{
	const char *name;
	json_t *command;
	json_t *all = commands_of(device);
	json_object_foreach(all, name, command) {
		if (!profile_command_is_enabled(command))
			continue;
		json_t *part = json_pack("{ss ss ss}", "name", name, "args",
					 get_text(command, "args") ?: "", "help",
					 get_text(command, "help") ?: "");
		json_array_append_new(commands, part);
		mention(sources, name, ASPECT_MODULE, part);
		mention(sources, get_text(command, "help"), ASPECT_FUNCTION, part);
		mention(sources, get_text(command, "long_help"), ASPECT_MANUAL, part);
	}
}

static void mention_device(const struct sources *sources, const struct device_config *device)
{
	OWNED(json) json_t *note = note_json(&sources->notes, device);
	mention(sources, device->id, ASPECT_IDENTITY, NULL);
	mention(sources, json_string_value(note), ASPECT_NOTE, NULL);
	size_t index;
	json_t *tag;
	json_array_foreach(device->tags, index, tag)
		mention(sources, json_string_value(tag), ASPECT_TAG, NULL);
	if (device->abilities & CAN_MICROS)
		mention_board(sources, device);
	mention_commands(sources, device);
}

static void discard(void)
{
	for (size_t i = 0; i < built.phrase_count; i++)
		release_phrase(&built.phrases[i]);
	free(built.phrases);
	free(built.mentions);
	free(built.starts);
	release_config(&built.config);
	release_json(&built_from);
	release_json(&commands);
	built = (struct search_index){ 0 };
}

static void build(struct sources *sources, const struct config *config)
{
	OWNED(json) json_t *numbers = sources->phrase_numbers = json_object();
	OWNED(json) json_t *topics = sources->topics = json_loads(topics_json, 0, NULL);
	commands = json_array();
	built.config = config_hold((struct config *)config);
	built.starts = xcalloc(config->device_count + 1, sizeof(*built.starts));
	for (size_t i = 0; i < config->device_count; i++) {
		mention_device(sources, &config->devices[i]);
		built.starts[i + 1] = built.mention_count;
	}
}

static bool is_built_from(const json_t *values)
{
	for (size_t i = 0; i < json_array_size(values); i++) {
		if (json_array_get(values, i) != json_array_get(built_from, i))
			return false;
	}
	return json_array_size(values) == json_array_size(built_from);
}

const struct search_index *search_index_now(void)
{
	const struct config *config = fleet_config();
	struct sources sources = { .features = features_now(), .manual = manual_now() };
	sources.notes = notes_now(); /* Reading the features may have moved notes. */
	OWNED(json) json_t *values =
		json_pack("[OOOOO]", config->document, sources.features, sources.manual,
			  sources.notes.of_boards, sources.notes.of_others);
	for (size_t i = 0; i < config->device_count; i++)
		json_array_append(values, commands_of(&config->devices[i]));
	if (!is_built_from(values)) {
		discard();
		built_from = TAKE(values);
		build(&sources, config);
	}
	return &built;
}

/* The input is a profile. One that loads is then used, since its users check nothing again. */
#include "config/profile/profile.h"
#include "config/profile/argument.h"
#include "config/profile/catalog.h"
#include "tests/fuzz/fuzz.h"
#include "worker/profile/rulebook.h"

static void try_arguments(const json_t *profile, const struct entry *entry)
{
	static const char *const texts[] = { "1", "-0x10", "2.5", "top", "" };
	size_t index;
	json_t *argument;
	json_array_foreach(json_object_get(entry->json, "typed_args"), index, argument) {
		for (size_t i = 0; i < COUNT(texts); i++) {
			struct error err = { 0 };
			OWNED(json) json_t *value = argument_check(
				argument, json_object_get(profile, "types"), texts[i], &err);
			check_outcome(value, &err);
		}
	}
}

FUZZ_TARGET(profile)
{
	OWNED(buffer) struct buffer text = input_buffer(bytes, length);
	OWNED(json) json_t *warnings = json_array();
	struct error err = { 0 };
	OWNED(json) json_t *profile = profile_parse("profile", &text, warnings, &err);
	check_outcome(profile, &err);
	check_json(warnings);
	if (!profile)
		return;
	OWNED(json) json_t *catalog = catalog_json(profile, "/");
	check_json(catalog);
	OWNED(rulebook) struct rulebook *book = rulebook_new("profile", profile);
	for (struct entry *entry = book->entries; entry < book->entries + book->count; entry++) {
		OWNED(text) char *line = xasprintf("%s 1", entry->stem ?: entry->name);
		OWNED(match) struct match match = rulebook_match(book, line);
		rulebook_could_grow(book, entry->name, entry);
		try_arguments(profile, entry);
	}
}

/* The input is a board's console, which the signatures make a story of. */
#include "proto/text.h"
#include "tests/fuzz/fuzz.h"
#include "worker/diagnose/story.h"

#define LINE_INTERVAL_MS 40

static void tell(struct story *story, const char *bytes, size_t length, int64_t time_ms)
{
	OWNED(buffer) struct buffer plain = { 0 };
	text_add_plain(&plain, bytes, length);
	struct item item = { ITEM_LINE, .time_ms = time_ms, .bytes = bytes, .length = length };
	story_add(story, &item, buffer_text(&plain));
	line_state(story->rules, buffer_text(&plain), plain.length);
}

FUZZ_TARGET(signatures)
{
	static struct rules *rules; /* Kept, since compiling them would be most of each run. */
	rules = rules ?: console_rules(NULL);
	OWNED(story) struct story story;
	story_init(&story, rules);
	int64_t time_ms = 1;
	for (size_t at = 0, size; at < length; at += size + 1) {
		const char *feed = memchr(bytes + at, '\n', length - at);
		size = feed ? (size_t)(feed - bytes) - at : length - at;
		tell(&story, bytes + at, size, time_ms += LINE_INTERVAL_MS);
	}
	assert(!rules_broken(rules));
	const struct report *fault = story_fault(&story);
	if (!fault)
		return;
	OWNED(json) json_t *described = json_object();
	report_describe(fault, described);
	check_json(described);
	assert(get_text(described, "message"));
}

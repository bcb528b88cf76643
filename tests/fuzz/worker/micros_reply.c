/* The input is what a micrOS board sends. */
#include "proto/text.h"
#include "tests/fuzz/fuzz.h"
#include "worker/micros/features.h"
#include "worker/micros/reply.h"
#include "worker/micros/wire.h"

#define PASSWORD "Secret12"

/* Where a prompt ends depends on what has come after it, so pieces may differ from the whole. */
static void gather(const char *bytes, size_t length, struct buffer *lines)
{
	OWNED(buffer) struct buffer inbox = { 0 };
	OWNED(buffer) struct buffer line = { 0 };
	struct prompt prompt = { 0 };
	for (size_t at = 0, size; at < length; at += size) {
		size = input_piece_size(length - at);
		buffer_add(&inbox, bytes + at, size);
		for (enum wire_item item; (item = wire_next(&inbox, &line, &prompt));) {
			OWNED(text) char *uid = wire_uid(buffer_text(&line));
			assert(!uid || !text_count_garbage(uid, strlen(uid)));
			assert(!text_count_garbage(prompt.name, strlen(prompt.name)));
			if (item != WIRE_PROMPT)
				buffer_printf(lines, "%s\n", buffer_text(&line));
		}
		wire_is_quiet(&inbox);
	}
}

static void read_as_features(const struct buffer *lines)
{
	struct error err = { 0 };
	OWNED(json) json_t *modules = features_modules(lines, &err);
	check_outcome(modules, &err);
	OWNED(json) json_t *functions = features_functions(lines, &(size_t){ KIB });
	check_json(functions);
	OWNED(json) json_t *installed = json_array();
	features_add_installed(installed, lines, &(size_t){ KIB });
	check_json(installed);
}

FUZZ_TARGET(micros_reply)
{
	OWNED(buffer) struct buffer lines = { 0 };
	gather(bytes, length, &lines);
	OWNED(json) json_t *passwords = json_pack("[s]", PASSWORD);
	reply_hide_secrets(&lines, &(struct secrecy){ .passwords = passwords });
	read_as_features(&lines);
	struct error err = { 0 };
	if (!reply_check(&lines, length % 2 ? "rgb toggle" : NULL, &err))
		check_error(&err);

	OWNED(replies) struct replies replies = { 0 };
	replies_add(&replies, &lines);
	OWNED(json) json_t *json = replies_json(&replies);
	check_json(json);
	assert(!strstr(get_text(json, "output"), PASSWORD));
}

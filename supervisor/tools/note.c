/* set_device_note, for every kind of device. */
#include "proto/text.h"
#include "supervisor/fleet/features.h"
#include "supervisor/fleet/notes.h"
#include "supervisor/tools/boards.h"

/* Gives the reply's further members. */
static json_t *use_note(const struct call *call, const struct device_config *device,
			struct error *err)
{
	OWNED(text) char *text = text_trimmed(get_text(call->arguments, "note") ?: "");
	const char *mode = get_text(call->arguments, "mode") ?: "replace";
	bool clears = same_text(mode, "clear");
	if (clears && *text) {
		fail(err, ERR_ARGUMENT, "Use replace to put one note in place of another.",
		     "mode clear takes no note.");
		return NULL;
	}
	features_now(); /* A legacy feature cache may still hold the note. */
	if (!*text && !clears) {
		struct notes notes = notes_now();
		return json_pack("{ss so}", "mode", "read", "deviceNote",
				 note_json(&notes, device));
	}
	json_t *change = note_write(device, same_text(mode, "append") ? NOTE_APPEND : NOTE_REPLACE,
				    text, err);
	if (change)
		set_text(change, "mode", mode);
	return change;
}

static void set_device_note(struct call *call)
{
	OWNED(text) char *tag = text_trimmed(get_text(call->arguments, "deviceTag"));
	OWNED(json) json_t *failure =
		json_pack("{sb ss s[]}", "ok", false, "deviceTag", tag, "matches");
	struct error err;
	const struct device_config *device = board_choose(tag, 0, TAG_OR_PART, failure, &err);
	if (!device && err.kind == ERR_NO_DEVICE && waits_for_discovery(call, NEEDS_ONE_BOARD))
		return;
	json_t *members = device ? use_note(call, device, &err) : NULL;
	if (!members) {
		board_fail(call, TAKE(failure), &err);
		return;
	}
	json_t *reply = json_pack("{sb so}", "ok", true, "device", board_json(device));
	json_object_update_new(reply, members);
	call_reply(call, reply, false);
}

/* clang-format off */
static const struct tool tools[] = {
	{ .name = "set_device_note", .title = "Set Device Note",
	  .doc = "Keeps a note on a device, such as its place or wiring, for list_devices and "
		 "search_devices. Without a note it reads the present one.",
	  .params = FIELDS(
		{ DEVICE_TAG_PARAM("Its id, name, UID or address, or a part of one."), .required = true },
		{ "note", FIELD_TEXT, .may_be_blank = true, .max = NOTE_MAX, .doc = "The text." },
		{ "mode", FIELD_TEXT, .doc = "replace by default; clear removes the note.",
		  .choices = CHOICES("replace", "append", "clear") }),
	  .ignores_unknown_arguments = true, .refuse = board_refuse, .run = set_device_note },
	{ 0 },
};
/* clang-format on */

const struct tool_family note_family = { tools, 0 };

/* Tools about the fleet as a whole. Their replies are micrOSMCP's, which have no envelope. */
#include <unistd.h>

#include "supervisor/fleet/features.h"
#include "supervisor/fleet/fleet.h"
#include "supervisor/fleet/history.h"
#include "supervisor/fleet/latest.h"
#include "supervisor/fleet/notes.h"
#include "supervisor/fleet/reload.h"
#include "supervisor/fleet/vigil.h"
#include "supervisor/tools/boards.h"

static void describe_board(json_t *json, const struct device_config *config, const json_t *record)
{
	json_t *modules = features_module_names(record);
	json_object_update_new(json, board_json(config));
	set_int(json, "moduleCount", (int64_t)json_array_size(modules));
	json_object_set_new(json, "modules", modules);
	set_text(json, "featuresDiscoveredAt", get_text(record, "discoveredAt"));
}

/* What only the page shows. */
static void describe_for_page(json_t *json, const struct device_config *config,
			      const struct call *call)
{
	const struct lease *lease = lease_on(config);
	struct claimant claimant = call_claimant(call);
	if (lease)
		set_flag(json_object_get(json, "lease"), "is_yours",
			 lease_is_held_by(lease, &claimant));
	set_text(json, "url", get_text(config->esp32, "url"));
	set_text(json, "serial_port", config->port);
}

static json_t *describe_device(const struct device_config *config, const json_t *features,
			       const struct notes *notes)
{
	const struct device *device = fleet_device(config);
	const struct worker *worker = fleet_main_worker(device);
	struct error fault;
	json_t *json =
		json_pack("{ss so so ss so si so}", "device_id", config->id, "abilities",
			  abilities_json(config->abilities), "tags",
			  json_incref(config->tags) ?: json_array(), "state",
			  fleet_device_state(device, &fault), "worker_pid",
			  worker->child.pid ? json_integer(worker->child.pid) : json_null(),
			  "restarts", worker->restarts, "deviceNote", note_json(notes, config));
	if (config->abilities & CAN_MICROS)
		describe_board(json, config, features_of(features, config));
	const struct lease *lease = lease_on(config);
	if (lease)
		json_object_set_new(json, "lease", lease_describe(lease));
	json_object_set_new(json, "job", history_current(device));
	json_object_set(json, "last_verdict", latest_verdict(config));
	if (fault.message[0]) {
		set_text(json, "reason", fault.message);
		set_text(json, "hint", fault.hint);
	}
	return json;
}

static void describe_config(json_t *reply, const struct config *config)
{
	const struct error *broken = reload_error();
	set_text(reply, "config_error", broken ? broken->message : NULL);
	set_text(reply, "config_path", reload_path());
	const char *advice = config->abilities & CAN_MICROS ? DISCOVERY_ADVICE : CONFIG_ADVICE;
	if (broken || !config->device_count)
		set_text(reply, "hint", broken ? broken->hint : advice);
	reply_add_warnings(reply);
}

static void list_devices(struct call *call)
{
	if (waits_for_discovery(call, NEEDS_A_CACHE))
		return;
	const struct config *config = fleet_config();
	const json_t *features = features_now();
	struct notes notes = notes_now();
	json_t *devices = json_array();
	json_t *reply = json_pack("{sI so si}", "count", (json_int_t)config->device_count,
				  "devices", devices, "supervisor_pid", getpid());
	describe_config(reply, config);

	size_t size = json_text_size(reply) + OMISSION_ROOM;
	size_t next = get_int(call->arguments, "offset");
	for (; next < config->device_count; next++) {
		OWNED(json) json_t *device =
			describe_device(&config->devices[next], features, &notes);
		if (call->tool->is_unlisted)
			describe_for_page(device, &config->devices[next], call);
		size += json_text_size(device) + 1;
		if (size > REPLY_BUDGET && json_array_size(devices))
			break;
		json_array_append(devices, device);
	}
	if (next < config->device_count) {
		set_int(reply, "next_offset", (int64_t)next);
		json_object_set_new(
			reply, "note",
			json_sprintf("%zu more devices follow: call again with offset %zu.",
				     config->device_count - next, next));
	}
	call_reply(call, reply, false);
}

static void poll_devices(struct call *call)
{
	vigil_keep();
	list_devices(call);
}

/* clang-format off */
static const struct tool tools[] = {
	{ .name = "list_devices", .title = "List Devices",
	  .doc = "Lists the configured boards and build targets, with what each can do and its "
		 "state, and any error in the config. Touches no board.",
	  .params = FIELDS({ "offset", FIELD_INT, .max = 1000000,
			     .doc = "A reply's next_offset, to go on with a long list." }),
	  .read_only = true, .idempotent = true, .ignores_unknown_arguments = true,
	  .run = list_devices },
	{ .name = "poll_devices", .title = "Poll Devices",
	  .doc = "As list_devices, but untraced, and it keeps the verdicts of captured consoles fresh.",
	  .params = FIELDS({ "offset", FIELD_INT, .max = 1000000, .doc = "A reply's next_offset." }),
	  .read_only = true, .is_unlisted = true, .is_untraced = true, .run = poll_devices },
	{ 0 },
};
/* clang-format on */

const struct tool_family device_family = { tools, 0 };

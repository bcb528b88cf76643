#include "supervisor/tools/boards.h"

#include <stdlib.h>
#include <string.h>

#include "proto/text.h"
#include "supervisor/fleet/fleet.h"
#include "supervisor/fleet/lookup.h"
#include "supervisor/fleet/reload.h"
#include "supervisor/fleet/store.h"

#define MATCHES_SHOWN 20
#define WARNINGS_SHOWN 10
#define ROOM (REPLY_BUDGET - 512)

json_t *board_json(const struct device_config *device)
{
	const struct micros_board *board = &device->board;
	if (!(device->abilities & CAN_MICROS))
		return json_pack("{ss}", "device_id", device->id);
	return json_pack("{ss? ss? sI ss}", "uid", board->uid, "ip", board->host, "port",
			 (json_int_t)board->port, "deviceName", board->name);
}

const char *call_password(const struct call *call)
{
	const char *password = get_text(call->arguments, "password");
	return password && *password ? password : NULL;
}

static void fail_unknown(const char *tag, unsigned abilities, struct error *err)
{
	if (config_device(fleet_config(), tag) || reload_has_only_failed())
		lookup_config(tag, abilities ?: CAN_MICROS, err);
	else
		fail(err, ERR_NO_DEVICE,
		     fleet_config()->abilities & CAN_MICROS
			     ? "search_devices finds one by a part of its name; " DISCOVERY_ADVICE
			     : "list_devices has them all.",
		     "Unknown device: %s", tag);
}

const struct device_config *board_choose(const char *tag, unsigned abilities, enum tag_fit fit,
					 json_t *reply, struct error *err)
{
	OWNED(json) json_t *ids = roster_find(tag, abilities, fit);
	const struct config *config = fleet_config();
	if (json_array_size(ids) == 1)
		return config_device(config, json_string_value(json_array_get(ids, 0)));
	if (!json_array_size(ids)) {
		fail_unknown(tag, abilities, err);
		return NULL;
	}
	json_t *matches = json_array();
	for (size_t i = 0; i < json_array_size(ids) && i < MATCHES_SHOWN; i++)
		json_array_append_new(matches,
				      board_json(config_device(
					      config, json_string_value(json_array_get(ids, i)))));
	json_object_set_new(reply, "matches", matches);
	OWNED(text) char *hint = xasprintf(
		"%zu devices fit. Pass the uid or device_id of one.%s", json_array_size(ids),
		config->abilities & CAN_MICROS ? " forget_device removes a board that is gone."
					       : "");
	fail(err, ERR_ARGUMENT, hint, "Ambiguous device: %s", tag);
	return NULL;
}

void board_set_failure(json_t *reply, const struct error *err)
{
	set_flag(reply, "ok", false);
	set_text(reply, "error", err->message);
	set_text(reply, "error_type", error_type(err->kind));
	if (err->hint[0])
		set_text(reply, "hint", err->hint);
}

void board_fail(struct call *call, json_t *reply, const struct error *err)
{
	board_set_failure(reply, err);
	call->refusal = error_type(err->kind);
	call_reply(call, reply, true);
}

/* micrOSMCP's SDK answers in plain text for what its schema refuses, before the call starts. */
void board_refuse(struct call *call, const struct error *err)
{
	if (call->started_ms) {
		board_fail(call, json_object(), err);
		return;
	}
	OWNED(text) char *text = xasprintf("MCP error -32602: %s. %s", err->message, err->hint);
	call_reply(call, text_json(text, strlen(text)), true);
}

void reply_add_warnings(json_t *reply)
{
	OWNED(json) json_t *warnings = json_array();
	const char *path;
	json_t *flaw;
	json_object_foreach(store_flaws(), path, flaw)
		json_array_append(warnings, flaw);
	json_array_extend(warnings, fleet_config()->warnings);
	while (json_array_size(warnings) > WARNINGS_SHOWN)
		json_array_remove(warnings, json_array_size(warnings) - 1);
	if (json_array_size(warnings))
		json_object_set(reply, "config_warnings", warnings);
}

struct waiting_call {
	struct discovery_waiter waiter;
	struct call *call;
};

static void stop_waiting(void *state, enum abandonment why)
{
	struct waiting_call *waiting = state;
	discovery_stop_waiting(&waiting->waiter);
	free(waiting);
}

static void resume(struct discovery_waiter *waiter)
{
	struct call *call = CONTAINER_OF(waiter, struct waiting_call, waiter)->call;
	free(TAKE(call->state));
	call->abandon = NULL;
	call->tool->run(call);
}

bool waits_for_discovery(struct call *call, enum discovery_need need)
{
	struct waiting_call *waiting = xcalloc(1, sizeof(*waiting));
	*waiting = (struct waiting_call){ { .resume = resume }, call };
	if (!discovery_await(&waiting->waiter, need)) {
		free(waiting);
		return false;
	}
	call->abandon = stop_waiting;
	call->state = waiting;
	return true;
}

bool reply_fits(const json_t *reply)
{
	return json_text_size(reply) <= ROOM;
}

size_t reply_cut_to_fit(const json_t *reply, json_t *list)
{
	size_t dropped = 0;
	for (size_t size = json_text_size(reply); size > ROOM && json_array_size(list); dropped++) {
		size_t last = json_array_size(list) - 1;
		size -= json_text_size(json_array_get(list, last)) + (last > 0);
		json_array_remove(list, last);
	}
	return dropped;
}

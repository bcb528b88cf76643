#include "supervisor/tools/fan_out.h"

#include <stdlib.h>
#include <string.h>

#include "supervisor/fleet/fleet.h"
#include "supervisor/fleet/lookup.h"
#include "supervisor/tools/boards.h"
#include "supervisor/tools/fan_out_reply.h"

#define AT_ONCE 32
#define NAMED_BYTES_MAX KIB

struct branch {
	struct call call;
	struct fan_out *fan_out;
	const char *id;
	bool is_running;
	struct remote *woken; /* A worker that is not to stay, as there would be too many. */
};

struct fan_out {
	struct call *call;
	struct branch *branches;
	json_t *replies; /* By device_id, in order. */
	size_t count, begun, ended, asking;
	char *question;
	int64_t until_ms;
	ev_timer step;
};

static void dismiss_worker(struct branch *branch)
{
	if (branch->woken && TAILQ_EMPTY(&branch->woken->worker.exchanges))
		remote_configure(branch->woken, NULL);
}

static void end_fan_out(void *state, enum abandonment why)
{
	struct fan_out *fan_out = state;
	for (struct branch *branch = fan_out->branches; branch < fan_out->branches + fan_out->begun;
	     branch++) {
		if (!branch->is_running)
			continue;
		call_abandon(&branch->call, why);
		dismiss_worker(branch);
	}
	timer_stop(&fan_out->step);
	json_decref(fan_out->replies);
	free(fan_out->branches);
	free(fan_out->question);
	free(fan_out);
}

static void on_replied(struct call *call, json_t *reply, bool is_error)
{
	struct branch *branch = CONTAINER_OF(call, struct branch, call);
	struct fan_out *fan_out = branch->fan_out;
	branch->is_running = false;
	dismiss_worker(branch);
	json_object_set_new(fan_out->replies, branch->id,
			    fan_out_result(branch->id, reply, is_error));
	timer_start(&fan_out->step, 0);
	OWNED(text) char *message =
		xasprintf("%zu of %zu devices: %s %s", ++fan_out->ended, fan_out->count, branch->id,
			  is_error ? "failed" : "answered");
	fan_out->call->events->progressed(fan_out->call, message);
}

static void fail_branch(struct branch *branch, enum error_kind kind, const char *message,
			const char *hint)
{
	OWNED(json) json_t *reply = json_pack("{ss ss ss}", "error", message, "error_type",
					      error_type(kind), "hint", hint);
	on_replied(&branch->call, reply, true);
}

static void on_progressed(struct call *call, const char *message)
{
	struct call *whole = CONTAINER_OF(call, struct branch, call)->fan_out->call;
	whole->events->progressed(whole, message);
}

/* An answer makes the whole call again, so the person is asked only if no device has acted. */
static void on_asks(struct call *call, const char *question)
{
	struct branch *branch = CONTAINER_OF(call, struct branch, call);
	struct fan_out *fan_out = branch->fan_out;
	fan_out->asking++;
	fan_out->question = fan_out->question ?: xstrdup(question);
	fail_branch(branch, ERR_CONFIRMATION, "It needs the user's agreement, so nothing was sent.",
		    "Call again with only the devices that need it; the user will be asked.");
}

static void begin_branch(struct fan_out *fan_out)
{
	static const struct call_events events = { on_replied, on_progressed, on_asks };
	const struct call *whole = fan_out->call;
	const char *id = json_string_value(json_array_get(whole->device_ids, fan_out->begun));
	struct branch *branch = &fan_out->branches[fan_out->begun++];
	*branch = (struct branch){ .fan_out = fan_out, .id = id, .is_running = true };
	json_object_set_new(fan_out->replies, id, json_null());
	if (clock_steady_ms() > fan_out->until_ms) {
		fail_branch(branch, ERR_BUSY, "Its turn did not come in time, so nothing was sent.",
			    "Call again with fewer devices, or a shorter time-out.");
		return;
	}
	const struct device_config *device = config_device(fleet_config(), id);
	if (device && fan_out->count > AT_ONCE && !fleet_device(device)->remote.worker.wanted)
		branch->woken = &fleet_device(device)->remote;
	OWNED(json) json_t *arguments = json_deep_copy(whole->arguments);
	json_object_del(arguments, "devices");
	set_text(arguments, "device_id", id);
	json_object_set(arguments, "lease", whole->lease);
	call_start(&branch->call, whole->caller, tool_find(whole->tool->name), arguments,
		   whole->consent, &events);
}

static void ask_for_all(struct fan_out *fan_out)
{
	struct call *call = fan_out->call;
	OWNED(buffer) struct buffer names = { 0 };
	for (size_t i = 0; i < fan_out->count && names.length < NAMED_BYTES_MAX; i++)
		buffer_printf(&names, "%s%s", i ? ", " : "", fan_out->branches[i].id);
	OWNED(text) char *question = xasprintf("%s Your answer holds for all %zu devices: %s%s",
					       fan_out->question, fan_out->count, names.data,
					       names.length < NAMED_BYTES_MAX ? "." : ", ...");
	end_fan_out(fan_out, CALLER_GONE);
	call_ask(call, question);
}

static void on_step(struct ev_loop *loop, ev_timer *timer, int events)
{
	struct fan_out *fan_out = timer->data;
	struct call *call = fan_out->call;
	while (fan_out->begun < fan_out->count && fan_out->begun - fan_out->ended < AT_ONCE)
		begin_branch(fan_out);
	if (fan_out->asking == fan_out->count) {
		ask_for_all(fan_out);
	} else if (fan_out->ended == fan_out->count) {
		OWNED(json) json_t *results = TAKE(fan_out->replies);
		end_fan_out(fan_out, CALLER_GONE);
		fan_out_reply(call, results);
	}
}

/* An item may also be a board's UID or address. */
static json_t *choose_devices(const struct call *call, struct error *err)
{
	if (call_device_id(call)) {
		fail(err, ERR_ARGUMENT, "Pass one of them.",
		     "device_id cannot stand beside devices");
		return NULL;
	}
	OWNED(json) json_t *selectors = json_array();
	size_t index;
	json_t *item;
	json_array_foreach(json_object_get(call->arguments, "devices"), index, item) {
		const char *text = json_string_value(item);
		OWNED(json) json_t *doubts = json_object();
		bool is_pattern = lookup_is_pattern(text);
		const struct device_config *named =
			is_pattern ? NULL : board_choose(text, 0, TAG_EXACT, doubts, err);
		if (!named && !is_pattern)
			return NULL;
		json_array_append_new(selectors, json_string(named ? named->id : text));
	}
	return lookup_many(selectors, CAN_PROFILE | CAN_MICROS, err);
}

void fan_out_command(struct call *call)
{
	struct error err;
	call->device_ids = choose_devices(call, &err);
	if (!call->device_ids) {
		call_fail(call, &err, NULL);
		return;
	}
	size_t count = json_array_size(call->device_ids);
	struct fan_out *fan_out = xcalloc(1, sizeof(*fan_out));
	*fan_out =
		(struct fan_out){ .call = call,
				  .branches = xcalloc(count, sizeof(struct branch)),
				  .replies = json_object(),
				  .count = count,
				  .until_ms = clock_steady_ms() + fleet_config()->reply_within_ms };
	call->abandon = end_fan_out;
	call->state = fan_out;
	timer_init(&fan_out->step, on_step, fan_out);
	/* At once, so that they stand in the queues ahead of this client's later calls. */
	on_step(EV_DEFAULT, &fan_out->step, EV_TIMER);
}

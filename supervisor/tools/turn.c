#include "supervisor/tools/turn.h"

#include <stdlib.h>
#include <string.h>

#include "proto/text.h"
#include "supervisor/fleet/lookup.h"
#include "supervisor/fleet/task.h"

#define QUOTED_MAX KIB

void turn_end(struct turn *turn)
{
	exchange_cancel(&turn->exchange);
	board_stop_waiting(&turn->board_waiter);
	timer_stop(&turn->patience);
	queue_leave(&turn->ticket);
	fleet_unpin(&turn->pin);
	json_decref(turn->reply);
	device_config_drop(turn->config);
	free(turn);
}

static void abandon(void *state, enum abandonment why)
{
	turn_end(state);
}

void turn_succeed(struct turn *turn, json_t *data)
{
	struct call *call = turn->call;
	json_t *whole =
		json_pack("{ss ss}", "device_id", turn->config->id, "action", call->tool->name);
	json_object_update_new(whole, data);
	turn_end(turn);
	call_succeed(call, whole);
}

void turn_fail(struct turn *turn, const struct error *err)
{
	struct call *call = turn->call;
	struct error why = *err;
	/* The worker only knows that it has no port; the supervisor knows why. */
	if (turn->console && err->kind == ERR_PORT && capture_refusal(turn->console, &why))
		fail(&why, why.kind, why.hint, "cannot use the serial port %s", why.message);
	turn_end(turn);
	call_refuse(call, &why);
}

/* As JSON, so that no line end or escape in it can pose as our own words. */
static void quote(struct buffer *question, const char *text, size_t length)
{
	size_t shown = text_head_within(text, length, QUOTED_MAX);
	OWNED(json) json_t *json = text_json(text, shown);
	buffer_add_json(question, json);
	if (shown < length)
		buffer_printf(question, " and %zu more bytes", length - shown);
}

static void describe_sending(struct buffer *question, const json_t *arguments)
{
	static const char *const not_sent[] = { "device_id", "command", "confirm",
						"timeout_s", "output",  "args" };
	const char *command = get_text(arguments, "command");
	OWNED(buffer) struct buffer sent = { 0 };
	buffer_add_text(&sent, command ?: get_text(arguments, "text") ?: "");
	if (!command) {
		text_add_from_hex(&sent, get_text(arguments, "hex") ?: "");
		buffer_add_text(&sent, get_text(arguments, "eol") ?: "");
	}
	OWNED(json) json_t *values = command ? json_copy((json_t *)arguments) : NULL;
	for (size_t i = 0; i < COUNT(not_sent); i++)
		json_object_del(values, not_sent[i]);
	json_object_update(values, json_object_get(arguments, "args"));
	quote(question, buffer_text(&sent), sent.length);
	if (json_object_size(values)) {
		buffer_add_text(question, " with ");
		buffer_add_json(question, values);
	}
}

void turn_ask(struct turn *turn, const json_t *objection)
{
	struct call *call = turn->call;
	const char *command = get_text(objection, "command");
	OWNED(buffer) struct buffer question = { 0 };
	buffer_add_text(&question, "Send ");
	describe_sending(&question, call->arguments);
	buffer_printf(&question, " to %s? ", turn->config->id);
	if (command)
		buffer_printf(&question, "%s is destructive: %s", command,
			      get_text(objection, "help") ?: "");
	else
		buffer_printf(&question, "%s.", get_text(objection, "reason") ?: "It may do harm");
	turn_end(turn);
	call_ask(call, question.data);
}

void turn_ask_about(struct turn *turn, const char *text, const char *reason)
{
	struct call *call = turn->call;
	OWNED(buffer) struct buffer question = { 0 };
	buffer_add_text(&question, "Send ");
	quote(&question, text, strlen(text));
	buffer_printf(&question, " to %s? %s", turn->config->id, reason);
	turn_end(turn);
	call_ask(call, question.data);
}

static void on_board_ready(struct board_waiter *waiter, const struct error *err)
{
	struct turn *turn = CONTAINER_OF(waiter, struct turn, board_waiter);
	struct error fault;
	if (board_fault(turn->console, &fault))
		turn_fail(turn, &fault);
	else
		turn->act(turn);
}

static void on_granted(struct ticket *ticket)
{
	struct turn *turn = CONTAINER_OF(ticket, struct turn, ticket);
	struct error err;
	timer_stop(&turn->patience);
	const struct device_config *config =
		lookup_config(call_device_id(turn->call), turn->ability, &err);
	if (!config) {
		turn_fail(turn, &err);
		return;
	}
	/* A reload has moved the device while this waited. */
	OWNED(json) json_t *needed = json_pack("[o]", lock_of_console(config));
	if (!json_equal(needed, ticket->locks)) {
		queue_leave(ticket);
		queue_enter(ticket, TAKE(needed), POOL_UNLIMITED, on_granted);
		timer_start(&turn->patience, fleet_config()->reply_within_ms);
		return;
	}
	turn->config = device_config_hold(config);
	if (turn->need == NETWORK_ONLY) {
		fleet_pin(&turn->pin, config);
		turn->act(turn);
		return;
	}
	turn->console = turn->need == CONSOLE_CAPTURED ? fleet_open_console(fleet_device(config))
						       : fleet_console(config);
	fleet_pin(&turn->pin, config);
	turn->board_waiter.ready = on_board_ready;
	if (!board_await(turn->console, &turn->board_waiter))
		on_board_ready(&turn->board_waiter, NULL);
}

/* Bytes that went out long after the client gave up would be a nasty surprise. */
static void on_impatience(struct ev_loop *loop, ev_timer *timer, int events)
{
	struct turn *turn = timer->data;
	struct error err;
	fail(&err, ERR_BUSY, "Call again when its job is over; list_devices shows its state.",
	     "device %s is still busy, so nothing was done", call_device_id(turn->call));
	turn_fail(turn, &err);
}

void turn_take(struct call *call, enum turn_need need, enum ability ability,
	       void (*act)(struct turn *turn))
{
	struct error err;
	const struct device_config *config = lookup_config(call_device_id(call), ability, &err);
	if (!config) {
		call_refuse(call, &err);
		return;
	}
	struct turn *turn = xcalloc(1, sizeof(*turn));
	turn->call = call;
	turn->need = need;
	turn->ability = ability;
	turn->act = act;
	call->abandon = abandon;
	call->state = turn;
	timer_init(&turn->patience, on_impatience, turn);
	timer_start(&turn->patience, fleet_config()->reply_within_ms);
	queue_enter(&turn->ticket, json_pack("[o]", lock_of_console(config)), POOL_UNLIMITED,
		    on_granted);
}

#include "supervisor/fleet/board.h"

#include <sys/socket.h>
#include <unistd.h>

#include "config/placeholders.h"
#include "proto/file.h"
#include "supervisor/fleet/device.h"
#include "supervisor/fleet/state.h"

#define FIRST_OUTPUT_MS 1000 /* An emulator that lasts this long in silence has started. */

void board_init(struct device *device)
{
	device->board.worker_end = device->board.emulator_end = -1;
}

int board_console(struct device *device, struct error *err)
{
	struct board *board = &device->board;
	int ends[2];
	if (board->worker_end >= 0)
		return board->worker_end;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
		fail(err, ERR_PORT, "Raise the limit on open files (ulimit -n).", "no UART: %m");
		return -1;
	}
	board->emulator_end = ends[1];
	return board->worker_end = ends[0];
}

bool board_await(struct device *device, struct board_waiter *waiter)
{
	struct board *board = &device->board;
	waiter->is_waiting =
		board->mark || board->state == BOARD_MARKING || board->state == BOARD_STARTING;
	if (waiter->is_waiting)
		LIST_INSERT_HEAD(&board->waiters, waiter, link);
	return waiter->is_waiting;
}

void board_stop_waiting(struct board_waiter *waiter)
{
	if (waiter->is_waiting)
		LIST_REMOVE(waiter, link);
	waiter->is_waiting = false;
}

static void abandon_start(struct board *board)
{
	exchange_cancel(&board->exchange);
	release_json(&board->mark);
	release_text(&board->mark_cursor);
}

/* A waiter may begin the next start; the others then wait for that one. */
static void conclude(struct board *board, const struct error *err)
{
	abandon_start(board);
	unsigned state = board->state;
	for (struct board_waiter *waiter;
	     board->state == state && (waiter = LIST_FIRST(&board->waiters));) {
		board_stop_waiting(waiter);
		waiter->ready(waiter, err);
	}
}

static void on_first_output(struct exchange *exchange, json_t *result, const struct error *err)
{
	struct board *board = CONTAINER_OF(exchange, struct board, exchange);
	board->state = BOARD_ON;
	conclude(board, NULL);
}

static void on_started(struct jail *jail, json_t *layers)
{
	struct device *device = CONTAINER_OF(jail, struct device, board.jail);
	struct board *board = &device->board;
	json_decref(board->layers);
	board->layers = json_incref(layers);
	if (board->state == BOARD_STARTING)
		worker_watch(&device->worker, &board->exchange, MSG_AWAIT,
			     json_pack("{ss?}", "cursor", board->mark_cursor), FIRST_OUTPUT_MS,
			     on_first_output);
}

static void mark_and_start(struct device *device);

/* Bad options make an emulator exit. A signal (128 more, from a shell) is due to the firmware. */
static bool has_aborted(const json_t *record)
{
	int64_t code = get_int(record, "exit_code");
	return (code < 0 || code > 128) && !get_text(record, "ended_by");
}

static void on_ended(struct jail *jail, json_t *record)
{
	struct device *device = CONTAINER_OF(jail, struct device, board.jail);
	struct board *board = &device->board;
	if (board->state == BOARD_STOPPING) {
		board->state = BOARD_OFF;
		if (board->mark)
			mark_and_start(device);
		return;
	}

	bool was_starting = board->state == BOARD_STARTING;
	board->state = BOARD_EXITED;
	if (error_from_json(&board->fault, json_object_get(record, "error"))) {
		board->state = BOARD_OFF;
		conclude(board, &board->fault);
		return;
	}
	const char *said = get_text(record, "first_errors") ?: "";
	int code = (int)get_int(record, "exit_code");
	fail(&board->fault, ERR_COMMAND,
	     "Check `virtual` in the config; a file outside the project needs "
	     "virtual.sandbox.read, and a listening port sandbox.network. reset_device starts it "
	     "again.",
	     "the emulator exited with code %d%s%s", code, *said ? ": " : "", said);
	bool has_refused = was_starting && code && !has_aborted(record);
	OWNED(text) char *detail =
		xasprintf("%s%s", has_refused ? "it did not start: " : "", board->fault.message);
	exchange_cancel(&board->farewell);
	capture_mark(device, "power_off", detail, &board->farewell, NULL);
	conclude(board, has_refused ? &board->fault : NULL);
}

/* The flashed copy, so that a build alone changes nothing on the board. */
static char *firmware_path(const struct device *device)
{
	OWNED(text) char *flashed = device_path(device, FLASHED_ELF);
	if (access(flashed, F_OK) == 0 || !device->config->elf)
		return TAKE(flashed);
	return xstrdup(device->config->elf);
}

/* All that a running emulator cannot take on without a restart. */
static json_t *fingerprint(const struct device_config *config)
{
	json_t *spec = command_spec(config, &config->virtual, &(struct command_inputs){ .elf = "" },
				    state_own_folders());
	json_object_del(spec, "writable_roots"); /* Any new device changes those. */
	return spec;
}

static bool start_emulator(struct device *device, struct error *err)
{
	static const struct jail_events events = { .started = on_started, .ended = on_ended };
	struct board *board = &device->board;
	const struct command_config *command = &device->config->virtual;
	OWNED(text) char *elf = firmware_path(device);
	if (placeholders_use(command->argv, "{elf}") && access(elf, F_OK) < 0)
		return fail(err, ERR_COMMAND, "Call build_firmware, then flash_firmware.",
			    "it has no firmware: %s does not exist", elf);

	OWNED(text) char *folder = device_path(device, "board");
	file_remove(folder);
	if (!state_make(folder, err) || board_console(device, err) < 0)
		return false;
	/* What was typed at the old firmware is not for the new one. */
	char stale[4096];
	while (recv(board->emulator_end, stale, sizeof(stale), MSG_DONTWAIT) > 0)
		continue;

	OWNED(json) json_t *spec =
		command_spec(device->config, command, &(struct command_inputs){ .elf = elf },
			     state_own_folders());
	set_text(spec, "folder", folder);
	set_flag(spec, "is_board", true);
	json_decref(board->spec);
	board->spec = fingerprint(device->config);
	return jail_start(&board->jail, spec, (int[]){ board->emulator_end, -1 }, &events, err);
}

static void on_marked(struct exchange *exchange, json_t *result, const struct error *err)
{
	struct device *device = CONTAINER_OF(exchange, struct device, board.exchange);
	struct board *board = &device->board;
	if (result && start_emulator(device, &board->fault)) {
		board->mark_cursor = xstrdup(get_text(result, "cursor"));
		board->state = BOARD_STARTING;
		return;
	}
	if (err)
		board->fault = *err;
	board->state = BOARD_OFF;
	conclude(board, &board->fault);
}

static void mark_and_start(struct device *device)
{
	struct board *board = &device->board;
	board->state = BOARD_MARKING;
	worker_ask(&device->worker, &board->exchange, MSG_MARK, TAKE(board->mark), on_marked);
}

static void stop(struct board *board)
{
	abandon_start(board);
	board->state = board->jail.running ? BOARD_STOPPING : BOARD_OFF;
	board->fault.message[0] = '\0';
	jail_cancel(&board->jail);
}

void board_restart(struct device *device, const char *mark_type, const char *detail)
{
	struct board *board = &device->board;
	stop(board);
	board->mark = json_pack("{ss ss}", "type", mark_type, "detail", detail);
	if (board->state == BOARD_OFF)
		mark_and_start(device);
}

void board_need(struct device *device)
{
	const struct board *board = &device->board;
	bool is_off = board->state == BOARD_OFF || (board->state == BOARD_STOPPING && !board->mark);
	if (device->config->virtual.argv && is_off && !device->console_in_use)
		board_restart(device, "power_on", "");
}

static void on_switched_off(struct exchange *exchange, json_t *result, const struct error *err)
{
	conclude(CONTAINER_OF(exchange, struct board, exchange), NULL);
}

void board_reconfigure(struct device *device)
{
	struct board *board = &device->board;
	const struct device_config *config = device->config;
	bool is_virtual = config && config->virtual.argv;
	OWNED(json) json_t *spec = is_virtual ? fingerprint(config) : NULL;
	if (board->state == BOARD_OFF || json_equal(spec, board->spec))
		return;
	if (is_virtual && device->capture.settings) {
		board_restart(device, "power_on", "its config has changed");
		return;
	}
	stop(board);
	if (!LIST_EMPTY(&board->waiters)) /* They hear of it from the loop. */
		worker_ask(&device->worker, &board->exchange, MSG_RECLAIM, NULL, on_switched_off);
}

bool board_fault(const struct device *device, struct error *out)
{
	const struct board *board = &device->board;
	if ((board->state != BOARD_OFF && board->state != BOARD_EXITED) || !board->fault.message[0])
		return false;
	fail(out, ERR_PORT_ABSENT, board->fault.hint, "the virtual board %s is not running: %s",
	     device->id, board->fault.message);
	return true;
}

#include "supervisor/fleet/capture.h"

#include <sys/param.h>

#include "config/port_name.h"
#include "config/termapy/switches.h"
#include "supervisor/fleet/device.h"
#include "supervisor/fleet/job.h"
#include "supervisor/fleet/locks.h"
#include "supervisor/fleet/state.h"

#define RELAPSES_MAX 6
#define RELAPSE_PAUSE_MS 20
#define REDIAL_MS_MIN 100
#define STEADY_AFTER_MS 5000
#define BUSY_RETRIES 4
#define PRODS_MAX 64

/* As configured or chosen; NULL for a virtual board. */
static const char *port_name(const struct capture *capture)
{
	return get_text(capture->overrides, "port")
		       ?: get_text(json_object_get(capture->settings, "port"), "port");
}

static json_t *settings_for(const struct device *device, const struct device_config *user)
{
	static const char *const not_for_opening[] = { "timeout_ms", "eol", "char_delay_ms",
						       "line_delay_ms", "idle_release_s" };
	OWNED(text) char *log_folder = device_path(device, "log");
	json_t *settings = json_object();
	set_text(settings, "log_folder", log_folder);
	set_int(settings, "log_bytes", device->config->log_mb * (int64_t)MIB);
	set_flag(settings, "virtual", !user->serial);
	json_object_set_new(settings, "files", typed_files(device, user));
	if (json_string_length(json_object_get(user->dialogue, "allowed_ports")))
		set_text(settings, "allowed_ports", get_text(user->dialogue, "allowed_ports"));
	if (user->serial) {
		json_t *port = json_copy(user->serial);
		set_text(port, "port", user->port);
		for (size_t i = 0; i < COUNT(not_for_opening); i++)
			json_object_del(port, not_for_opening[i]);
		json_object_set_new(settings, "port", port);
	}
	return settings;
}

/* The first cause of a gap is the one to tell. */
static void note_gap(struct capture *capture, const char *type, const char *detail)
{
	if (capture->gap)
		return;
	capture->gap = json_pack("{ss}", "type", type);
	set_text(capture->gap, "detail", detail);
}

static void reopen(struct device *device)
{
	device->capture.port = PORT_OPENING;
	timer_stop(&device->capture.retry);
	worker_replace(&device->worker);
}

/* Another device, another supervisor or a dead one may be flashing. A reader would spoil that. */
static bool lent_elsewhere(const struct device *device)
{
	const char *path = device->capture.place.path;
	return path && !device->holds_port_lock && port_is_locked(path);
}

static bool is_same_node(const struct capture *capture)
{
	struct stat node;
	if (port_is_remote(capture->place.path))
		return true;
	if (!capture->place.path || stat(capture->place.path, &node) < 0)
		return !port_may_move(port_name(capture)); /* A link may go, yet its port stay. */
	return node.st_rdev == capture->node.st_rdev && node.st_ino == capture->node.st_ino;
}

static bool may_have_recovered(struct capture *capture)
{
	const char *name = port_name(capture);
	if (!name || port_is_remote(name))
		return true;
	OWNED(port_place) struct port_place place = { 0 };
	return port_find(&place, name, &capture->fault) &&
	       (capture->fault.kind != ERR_PORT_ABSENT || port_is_remote(place.path) ||
		stat(place.path, &(struct stat){ 0 }) == 0);
}

static bool is_left_alone(const struct capture *capture)
{
	return capture->released || capture->withheld;
}

void capture_refresh(struct device *device)
{
	struct capture *capture = &device->capture;
	if (!capture->settings || is_left_alone(capture) || capture->port == PORT_OPENING)
		return;
	if (capture->port == PORT_OPEN && is_same_node(capture))
		return;
	/* A board that re-enumerates as it is reset must not cost the reset its worker. */
	if (worker_is_commanding(&device->worker)) {
		timer_start(&capture->retry, LOCK_POLL_MS);
		return;
	}
	if (capture->port == PORT_OPEN) {
		note_gap(capture, "replug", "the port's path leads to another device");
	} else if (capture->port == PORT_FAULTY) {
		if (!may_have_recovered(capture))
			return;
		note_gap(capture, "replug", "the port is back");
	} else if (lent_elsewhere(device) && device->worker.state != WORKER_DOWN) {
		timer_start(&capture->retry, LOCK_POLL_MS);
		return;
	}
	reopen(device);
}

/* A twin that turns up does not end a capture; the open port is still the same board. */
void capture_relocate(struct device *device)
{
	struct capture *capture = &device->capture;
	OWNED(port_place) struct port_place place = { 0 };
	if (capture->port == PORT_OPEN && port_may_move(port_name(capture)) &&
	    port_find(&place, port_name(capture), &(struct error){ 0 }) &&
	    !same_text(place.path, capture->place.path))
		capture->node = (struct stat){ 0 };
	capture_refresh(device);
}

static void on_path_changed(struct pathset *watch)
{
	struct device *device = CONTAINER_OF(watch, struct device, capture.watch);
	device->capture.relapses = 0;
	device->capture.changed_while_opening = true;
	capture_relocate(device);
}

static void on_retry(struct ev_loop *loop, ev_timer *timer, int events)
{
	capture_refresh(timer->data);
}

void capture_note_closed(struct capture *capture, const char *why)
{
	if (capture->port == PORT_FAULTY)
		return;
	capture->port = PORT_CLOSED;
	note_gap(capture, "reopen", why);
}

void capture_note_prod(struct capture *capture)
{
	capture->prods = capture->prods ?: json_array();
	if (json_array_size(capture->prods) == PRODS_MAX)
		json_array_remove(capture->prods, 0);
	json_array_append_new(capture->prods, json_integer(clock_wall_ms()));
}

static bool is_asked_anything(const struct worker *worker)
{
	const struct exchange *exchange = TAILQ_FIRST(&worker->exchanges);
	while (exchange && exchange->is_passive)
		exchange = TAILQ_NEXT(exchange, link);
	return exchange;
}

/* The next worker is not given the port. */
static void on_idle(struct ev_loop *loop, ev_timer *timer, int events)
{
	struct device *device = timer->data;
	struct capture *capture = &device->capture;
	bool is_in_use = device->pins || is_asked_anything(&device->worker);
	int64_t unused_ms = is_in_use ? 0 : clock_steady_ms() - device->worker.busy_until_ms;
	int64_t left_ms = capture->idle_release_ms - unused_ms;
	if (left_ms > 0) {
		timer_start(timer, left_ms);
	} else if (!capture->withheld) {
		capture->withheld = WHILE_UNUSED;
		capture_note_closed(capture, "the port was closed while nobody used it");
		worker_replace(&device->worker);
	}
}

void capture_init(struct device *device)
{
	timer_init(&device->capture.retry, on_retry, device);
	timer_init(&device->capture.idle, on_idle, device);
}

static void watch_port(struct capture *capture)
{
	OWNED(json) json_t *paths = port_paths_to_watch(port_name(capture));
	pathset_follow(&capture->watch, paths, false, on_path_changed);
}

void capture_override(struct device *device, const char *key, json_t *value)
{
	struct capture *capture = &device->capture;
	capture->overrides = capture->overrides ?: json_object();
	json_object_set_new(capture->overrides, key, value);
	if (!same_text(key, "port"))
		return;
	note_gap(capture, "restart", "another port was opened");
	watch_port(capture);
	reopen(device);
}

/* Returns whether they differ from those in force. */
static bool apply_settings(struct device *device, const struct device_config *user)
{
	struct capture *capture = &device->capture;
	OWNED(json) json_t *settings = settings_for(device, user);
	release_text(&capture->user_id);
	capture->user_id = xstrdup(user->id);
	capture->idle_release_ms = get_int(user->serial, "idle_release_s") * 1000;
	timer_stop(&capture->idle);
	if (capture->idle_release_ms)
		timer_start(&capture->idle, capture->idle_release_ms);
	if (json_equal(settings, capture->settings))
		return false;

	note_gap(capture, "restart",
		 capture->settings ? "the port was opened with new settings"
				   : "nothing was captured for a while");
	json_decref(capture->settings);
	capture->settings = TAKE(settings);
	release_json(&capture->overrides);
	watch_port(capture);
	reopen(device);
	return true;
}

void capture_need(struct device *device, const struct device_config *user)
{
	struct capture *capture = &device->capture;
	capture->relapses = 0;
	if (capture->withheld == WHILE_UNUSED)
		capture->withheld = NOT_WITHHELD;
	/* A job keeps the settings that it began with. */
	if (device->console_in_use || !apply_settings(device, user))
		capture_refresh(device);
}

struct error capture_removal(const struct device *device)
{
	struct error why;
	if (jobs_are_taken(&why))
		fail(&why, device->config ? ERR_CONFIG : ERR_NO_DEVICE,
		     "See list_devices for what there is now.",
		     "the console of device %s was taken out of the config", device->id);
	return why;
}

void capture_reconfigure(struct device *device)
{
	struct capture *capture = &device->capture;
	const struct device_config *config = device->config;
	if (!capture->settings)
		return;
	if (config && (config->abilities & CAN_SERIAL) && config->port_owner == config) {
		const struct device_config *user = config_device(config->config, capture->user_id);
		apply_settings(device, user && user->port_owner == config ? user : config);
		return;
	}

	struct error why = capture_removal(device);
	worker_retire(&device->worker, &why);
	pathset_stop(&capture->watch);
	timer_stop(&capture->retry);
	timer_stop(&capture->idle);
	release_port_place(&capture->place);
	release_json(&capture->settings);
	release_json(&capture->overrides);
	release_json(&capture->gap);
	release_text(&capture->user_id);
	capture->port = PORT_CLOSED;
	capture->withheld = NOT_WITHHELD;
}

/* The settings with which a new worker is to open the port; NULL if it must not, or cannot. */
static json_t *port_for_worker(struct device *device)
{
	struct capture *capture = &device->capture;
	release_port_place(&capture->place);
	if (!port_find(&capture->place, port_name(capture), &capture->fault) ||
	    !switches_allow_port(get_text(capture->settings, "allowed_ports"), &capture->place,
				 &capture->fault)) {
		capture->port = PORT_FAULTY;
		return NULL;
	}
	if (is_left_alone(capture) || lent_elsewhere(device)) {
		capture->port = PORT_CLOSED;
		timer_start(&capture->retry, LOCK_POLL_MS);
		return NULL;
	}
	if (stat(capture->place.path, &capture->node) < 0)
		capture->node = (struct stat){ 0 };
	json_t *port = json_copy(json_object_get(capture->settings, "port"));
	json_object_update(port, capture->overrides);
	set_text(port, "port", capture->place.path);
	return port;
}

json_t *capture_setup(struct device *device, int *extra_fd)
{
	struct capture *capture = &device->capture;
	if (!capture->settings)
		return NULL;
	capture->port = PORT_FAULTY;
	capture->changed_while_opening = false;
	if (!state_make(device->folder, &capture->fault) ||
	    (!port_name(capture) && (*extra_fd = board_console(device, &capture->fault)) < 0))
		return NULL;

	const json_t *files = json_object_get(capture->settings, "files");
	if (get_flag(files, "is_own"))
		state_make(get_text(files, "folder"), &(struct error){ 0 });
	json_t *setup = json_copy(capture->settings);
	json_object_set(setup, "gap", capture->gap);
	capture->port = PORT_OPENING;
	if (!port_name(capture))
		return setup;
	json_object_del(setup, "port");
	json_object_set_new(setup, "port", port_for_worker(device));
	set_flag(setup, "is_missing", capture->port == PORT_FAULTY);
	return setup;
}

/* Nothing tells when a remote port is back, so it is tried for ever, up to every 6.4 s. */
static void redial_later(struct capture *capture)
{
	timer_start(&capture->retry, REDIAL_MS_MIN << capture->relapses);
	capture->relapses = MIN(capture->relapses + 1, RELAPSES_MAX);
}

static bool is_busy(const struct capture *capture)
{
	return capture->port == PORT_FAULTY && capture->fault.kind == ERR_PORT_BUSY;
}

/* The pauses add up to more than a worker is given to leave. */
static void retry_busy_port(struct capture *capture)
{
	timer_start(&capture->retry, REDIAL_MS_MIN << (BUSY_RETRIES - capture->busy_retries--));
}

void capture_retry_if_busy(struct device *device)
{
	struct capture *capture = &device->capture;
	if (!is_busy(capture) && capture->port != PORT_OPENING)
		return;
	capture->busy_retries = BUSY_RETRIES;
	if (is_busy(capture))
		retry_busy_port(capture);
}

void capture_port_news(struct worker *worker, const struct error *fault)
{
	struct device *device = CONTAINER_OF(worker, struct device, worker);
	struct capture *capture = &device->capture;
	bool was_open = capture->port == PORT_OPEN;
	if (fault) {
		capture->port = PORT_FAULTY;
		capture->fault = *fault;
	} else if (capture->port == PORT_OPENING) {
		capture->port = PORT_OPEN;
		capture->busy_retries = 0;
		capture->opened_ms = clock_steady_ms();
		release_json(&capture->gap);
		typed_greet(device);
	}
	if (was_open && clock_steady_ms() - capture->opened_ms > STEADY_AFTER_MS)
		capture->relapses = 0;
	/* It may be back already. One that opens only to fail again is tried ever less often. */
	if (fault && port_is_remote(capture->place.path))
		redial_later(capture);
	else if (was_open && capture->relapses < RELAPSES_MAX)
		timer_start(&capture->retry, RELAPSE_PAUSE_MS * ((1 << capture->relapses++) - 1));
	else if (capture->changed_while_opening)
		timer_start(&capture->retry, 0);
	else if (is_busy(capture) && capture->busy_retries)
		retry_busy_port(capture);
}

void capture_worker_crashed(struct worker *worker)
{
	struct capture *capture = &CONTAINER_OF(worker, struct device, worker)->capture;
	OWNED(text) char *detail = xasprintf("the worker %s", worker->fault);
	if (!capture->settings)
		return;
	if (capture->port != PORT_FAULTY)
		note_gap(capture, "restart", detail);
	capture->port = PORT_OPENING;
}

bool capture_is_lent(const struct device *device)
{
	const struct capture *capture = &device->capture;
	return capture->settings && (is_left_alone(capture) || capture->port == PORT_CLOSED);
}

bool capture_fault(const struct device *device, struct error *out)
{
	const struct capture *capture = &device->capture;
	const struct error *fault = &capture->fault;
	if (capture->port != PORT_FAULTY)
		return board_fault(device, out);
	fail(out, fault->kind, fault->hint, "%s: %s", port_name(capture) ?: device->id,
	     fault->message);
	return true;
}

bool capture_refusal(const struct device *device, struct error *out)
{
	const char *name = port_name(&device->capture);
	if (device->capture.withheld == UNTIL_REOPENED)
		fail(out, ERR_PORT_BUSY, "Call control_port with action \"reopen\".",
		     "%s: it has been released to other programs", name);
	else if (capture_is_lent(device))
		fail(out, ERR_PORT_BUSY, "Call again when the flash is over.",
		     "%s: a flasher has it", name);
	else
		return capture_fault(device, out);
	return true;
}

void capture_mark(struct device *device, const char *type, const char *detail,
		  struct exchange *exchange, exchange_fn *done)
{
	worker_ask(&device->worker, exchange, MSG_MARK,
		   json_pack("{ss ss}", "type", type, "detail", detail), done);
}

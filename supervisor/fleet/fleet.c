#include "supervisor/fleet/fleet.h"

#include <sys/param.h>
#include <unistd.h>

#include "config/port_name.h"
#include "supervisor/fleet/job.h"

#define FILES_KEPT_FREE 128 /* For clients, and the supervisor itself. */
#define FILES_PER_JOB 3     /* The link to its jail, and two locks. */
#define FILES_PER_VIRTUAL_BOARD 3
#define FLASHES_MIN 4

static struct config *current;
static struct device **devices;
static size_t device_count;
static json_t *index_by_id;

const struct config *fleet_config(void)
{
	return current;
}

struct device *fleet_device(const struct device_config *config)
{
	return devices[get_int(index_by_id, config->id)];
}

void fleet_catch_up(struct device *device)
{
	if (device->pins)
		return;
	const struct device_config *config = config_device(current, device->id);
	bool may_let_go = device->capture.port == PORT_OPEN && config != device->config;
	device_configure(device, config);
	if (!may_let_go || device->capture.port == PORT_OPEN)
		return;
	for (size_t i = 0; i < device_count; i++)
		capture_retry_if_busy(devices[i]);
}

/* As many as the limit on open files leaves room for, beside a worker for each device. */
static size_t flashes_that_fit(const struct config *config)
{
	size_t taken = FILES_KEPT_FREE + FILES_PER_JOB * (size_t)config->max_builds;
	for (size_t i = 0; i < config->device_count; i++)
		taken += config->devices[i].virtual.argv ? FILES_PER_VIRTUAL_BOARD : 1;
	size_t limit = (size_t)sysconf(_SC_OPEN_MAX);
	return MAX(FLASHES_MIN, (limit - MIN(limit, taken)) / FILES_PER_JOB);
}

void fleet_configure(struct config *config)
{
	release_config(&current);
	current = config;
	queue_limit(POOL_BUILDS, config->max_builds);
	queue_limit(POOL_FLASHES, flashes_that_fit(config));
	index_by_id = index_by_id ?: json_object();
	devices = xrealloc(devices,
			   (device_count + config->device_count + 1) * sizeof(struct device *));
	for (size_t i = 0; i < config->device_count; i++) {
		const char *id = config->devices[i].id;
		if (json_object_get(index_by_id, id))
			continue;
		set_int(index_by_id, id, (int64_t)device_count);
		devices[device_count++] = device_new(id);
	}
	for (size_t i = 0; i < device_count; i++)
		fleet_catch_up(devices[i]);
	for (size_t i = 0; config->opens_at_start && i < config->device_count; i++)
		fleet_open_console(fleet_device(&config->devices[i]));
}

struct device *fleet_console(const struct device_config *config)
{
	struct device *owner = fleet_device(config->port_owner);
	/* A job may be holding the owner at an older config, with another port. */
	return owner->config && same_text(owner->config->port, config->port) ? owner
									     : fleet_device(config);
}

struct remote *fleet_remote(const struct device_config *config)
{
	struct remote *remote = &fleet_device(config)->remote;
	remote_configure(remote, remote_settings(config));
	return remote;
}

const struct worker *fleet_main_worker(const struct device *device)
{
	unsigned abilities = device->config->abilities;
	return (abilities & NETWORK_ABILITIES) && !(abilities & CAN_SERIAL)
		       ? &device->remote.worker
		       : &fleet_console(device->config)->worker;
}

const char *fleet_port(const struct device_config *config)
{
	return get_text(fleet_console(config)->capture.overrides, "port") ?: config->port;
}

void fleet_pin(struct pin *pin, const struct device_config *config)
{
	*pin = (struct pin){ fleet_device(config), fleet_console(config) };
	pin->device->pins++;
	pin->console->pins++;
}

void fleet_unpin(struct pin *pin)
{
	if (!pin->device)
		return;
	pin->device->pins--;
	pin->console->pins--;
	fleet_catch_up(TAKE(pin->device));
	fleet_catch_up(TAKE(pin->console));
}

struct device *fleet_open_console(struct device *device)
{
	struct device *console = fleet_console(device->config);
	capture_need(console, device->config);
	board_need(console);
	return console;
}

const char *fleet_device_state(const struct device *device, struct error *fault)
{
	const struct device *console = fleet_console(device->config);
	const struct worker *worker = fleet_main_worker(device);
	fault->message[0] = '\0';
	if (worker->state == WORKER_PARKED) {
		*fault = worker->refusal;
		return "failed";
	}
	if (device_activity(device))
		return device_activity(device);
	if (worker->state == WORKER_DYING || worker->state == WORKER_BACKOFF)
		return "restarting";
	if (capture_fault(console, fault))
		return fault->kind == ERR_PORT_ABSENT ? "absent" : "port_error";
	if (!console->capture.settings && device->config->port &&
	    !port_may_exist(device->config->port)) {
		fail(fault, ERR_PORT_ABSENT, PORT_ABSENT_HINT, "%s: no such device: it is absent",
		     device->config->port);
		return "absent";
	}
	if (!console->capture.settings || console->capture.withheld == WHILE_UNUSED)
		return "idle";
	if (console->capture.withheld == UNTIL_REOPENED)
		return "released";
	if (capture_is_lent(console))
		return "lent";
	return console->capture.port == PORT_OPEN ? "capturing" : "opening";
}

void fleet_shut_down(void)
{
	jobs_wind_down();
	remotes_shut_down();
	fleet_configure(config_empty());
}

bool fleet_is_down(void)
{
	for (size_t i = 0; i < device_count; i++) {
		if (devices[i]->worker.state == WORKER_STOPPING)
			return false;
	}
	return remotes_are_down() && !jobs_need_waiting_for() && !jails_need_waiting_for();
}

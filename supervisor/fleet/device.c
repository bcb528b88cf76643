#include "supervisor/fleet/device.h"

#include "supervisor/fleet/job.h"
#include "supervisor/fleet/state.h"

const struct device_config *device_config_hold(const struct device_config *config)
{
	if (config)
		config_hold(config->config);
	return config;
}

void device_config_drop(const struct device_config *config)
{
	struct config *held = config ? config->config : NULL;
	release_config(&held);
}

char *device_path(const struct device *device, const char *name)
{
	return xasprintf("%s/%s", device->folder, name);
}

const char *device_activity(const struct device *device)
{
	static const char *const words[ACTION_COUNT] = {
		[ACTION_BUILD] = "building",   [ACTION_FLASH] = "flashing",
		[ACTION_RESET] = "resetting",  [ACTION_POWER] = "resetting",
		[ACTION_EMULATOR] = "running",
	};
	for (enum action action = 0; action < ACTION_COUNT; action++) {
		if (device->running_jobs[action])
			return words[action];
	}
	return device->is_booting ? "booting" : NULL;
}

static json_t *worker_setup(struct worker *worker, int *extra_fd)
{
	struct device *device = CONTAINER_OF(worker, struct device, worker);
	json_t *setup = json_pack("{so*}", "console", capture_setup(device, extra_fd));
	/* Its rights can name only what exists. */
	state_make(device->folder, &(struct error){ 0 });
	set_text(setup, "folder", device->folder);
	return setup;
}

struct device *device_new(const char *id)
{
	static const struct worker_events events = { worker_setup, capture_port_news,
						     capture_worker_crashed };
	struct device *device = xcalloc(1, sizeof(*device));
	device->id = xstrdup(id);
	device->folder = state_device_folder(id);
	worker_init(&device->worker, device->id, &events);
	capture_init(device);
	board_init(device);
	remote_init(&device->remote, device->id);
	return device;
}

void device_configure(struct device *device, const struct device_config *config)
{
	if (config != device->config) {
		const struct device_config *previous = device->config;
		device->config = device_config_hold(config);
		capture_reconfigure(device);
		board_reconfigure(device);
		if (device->remote.settings)
			remote_configure(&device->remote, remote_settings(config));
		device_config_drop(previous);
	}
	if (config || device_activity(device)) /* A build still needs its output read. */
		return;

	struct error why;
	if (jobs_are_taken(&why))
		fail(&why, ERR_NO_DEVICE, "See list_devices for what there is now.",
		     "device %s was taken out of the config", device->id);
	worker_retire(&device->worker, &why);
}

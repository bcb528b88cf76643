#include "supervisor/fleet/task.h"

#include "config/port_name.h"
#include "proto/file.h"
#include "supervisor/fleet/lookup.h"
#include "supervisor/fleet/outcome.h"
#include "supervisor/fleet/steps.h"

static json_t *lock_name(const char *kind, const char *name)
{
	OWNED(text) char *text = xasprintf("%s:%s", kind, name);
	return json_string(text) ?: json_string(kind);
}

json_t *lock_of_device(const struct device_config *config)
{
	return lock_name("device", config->id);
}

json_t *lock_of_cwd(const struct device_config *config)
{
	OWNED(text) char *cwd = path_real(config->actions[ACTION_BUILD].cwd);
	return lock_name("cwd", cwd);
}

json_t *lock_of_console(const struct device_config *config)
{
	return config->port ? lock_name("port", config->port) : lock_name("console", config->id);
}

enum action task_action(const struct device_config *config, enum action wanted)
{
	bool restarts = config && config->virtual.argv && !(config->abilities & CAN_POWER);
	return wanted == ACTION_POWER && restarts ? ACTION_RESET : wanted;
}

bool task_check_firmware(const struct device_config *config, const struct job_order *order,
			 struct error *err)
{
	const json_t *argv = config->actions[ACTION_FLASH].argv;
	bool boots_elf = !argv && (config->abilities & CAN_FLASH);
	bool uses_image = placeholders_use(argv, "{image}");
	bool uses_elf = placeholders_use(argv, "{elf}") || boots_elf;
	bool brings_elf = order->elf || (order->image && order->image->is_elf);
	if (!order->image && !order->elf)
		return !uses_image || config->image || config->elf ||
		       fail(err, ERR_ARGUMENT,
			    "Pass one with `boardmux run --image`, or add \"image\" to the "
			    "device's entry.",
			    "the flash command of %s uses {image}, but there is none", config->id);
	/* Anything else would quietly flash other firmware than the one that was sent. */
	if (!uses_image && !uses_elf)
		return fail(err, ERR_ARGUMENT,
			    "Write that in the flash command, in place of its file.",
			    "the flash command of %s does not use %s", config->id,
			    order->image ? "{image}" : "{elf}");
	if (uses_elf && !brings_elf && !boots_elf)
		return fail(err, ERR_ARGUMENT, "Pass --elf too.",
			    "the flash command of %s uses {elf}", config->id);
	return order->image || !uses_image || !config->image ||
	       fail(err, ERR_ARGUMENT, "Pass --image too.",
		    "the flash command of %s takes an image that is not the ELF file", config->id);
}

/* Firmware that a client brings has nothing to do with the files in the config. */
static void add_firmware(struct command_inputs *inputs, const struct job *job)
{
	const struct upload *image = job->order.image;
	const struct upload *elf = job->order.elf;
	if (job->action != ACTION_FLASH || !(image || elf))
		return;
	inputs->image = image ? image->path : NULL;
	/* A virtual board, which has no flash command, boots whatever it is given. */
	if (!elf && (image->is_elf || !job_command(job)->argv))
		elf = image;
	inputs->elf = elf ? elf->path : NULL;
}

struct command_inputs task_inputs(const struct job *job)
{
	const struct device_config *config = job->config;
	struct port_name name = { 0 };
	const char *port = config->port ? fleet_port(config) : NULL;
	if (port)
		port_name_parse(&name, port, &(struct error){ 0 });
	struct command_inputs inputs = {
		.elf = config->elf,
		.image = config->image,
		.port = job->port.path ?: port,
		.usb_serial = job->port.usb_serial ?: name.usb_serial,
		.environment = job->order.origin->environment,
	};
	add_firmware(&inputs, job);
	return inputs;
}

static json_t *locks_for(const char *device_id, enum action action, const struct job_order *order,
			 struct error *err)
{
	const struct device_config *config = lookup_config(device_id, 1U << action, err);
	if (!config || (action == ACTION_FLASH && !task_check_firmware(config, order, err)))
		return NULL;
	if (action == ACTION_EMULATOR) /* Applications share nothing, and run side by side. */
		return json_array();
	return json_pack("[oo]", lock_of_device(config),
			 action == ACTION_BUILD ? lock_of_cwd(config) : lock_of_console(config));
}

static json_t *locks(const struct job *job, struct error *err)
{
	return locks_for(job->device->id, job->action, &job->order, err);
}

/* Only the job's turn comes from the queue; a reload may have changed all else by then. */
static const struct job_step *begin(struct job *job)
{
	if (!job->config)
		job->config = device_config_hold(config_device(fleet_config(), job->device->id));
	job->has_begun = true;
	job->device->running_jobs[job->action]++;
	return steps_for(job->config, job->action);
}

static void audit(const struct job *job)
{
	const char *result = job->failed ? outcome_type(job->action, job->err.kind) : "ok";
	job_audit(job, job->device->id,
		  json_pack("{ss sO* sO*}", "result", result, "exit_code",
			    json_object_get(job->exit, "exit_code"), "image_sha256",
			    json_object_get(job->exit, "image_sha256")));
}

static void release(struct job *job)
{
	audit(job);
	job->device->running_jobs[job->action] -= job->has_begun;
	exchange_cancel(&job->marking);
	release_port_place(&job->port);
	fleet_unpin(&job->pin);
	fleet_catch_up(job->device);
	device_config_drop(job->config);
}

static const struct job_kind task_kind = { locks, begin, release };

static enum pool pool_of(const struct job *job)
{
	if (job->action == ACTION_BUILD || job->action == ACTION_EMULATOR)
		return POOL_BUILDS;
	/* The reset after a flash uses the place of that flash, which waits for it. */
	return job->parent && !job->parent->plan ? POOL_UNLIMITED : POOL_FLASHES;
}

static void enqueue(struct job *job, enum action action, int64_t timeout_ms, json_t *needed)
{
	job->action = action;
	job->timeout_ms = timeout_ms;
	job_enqueue(job, needed, pool_of(job));
}

struct job *task_submit(const struct task_request *request, struct error *err)
{
	const struct device_config *config = config_device(fleet_config(), request->device_id);
	enum action action = task_action(config, request->action);
	OWNED(json) json_t *needed = locks_for(request->device_id, action, &request->order, err);
	struct job *job = needed ? job_new(&task_kind, action_name(action), fleet_device(config),
					   &request->order, err)
				 : NULL;
	if (!job)
		return NULL;
	job->arguments = json_incref(request->arguments);
	enqueue(job, action, request->timeout_ms, TAKE(needed));
	return job;
}

struct job *task_submit_part(struct job *parent, const struct device_config *config,
			     enum action action, int64_t timeout_ms)
{
	struct job *job =
		job_new_part(&task_kind, action_name(action), fleet_device(config), parent);
	job->config = device_config_hold(config);
	enqueue(job, action, timeout_ms, json_array());
	return job;
}

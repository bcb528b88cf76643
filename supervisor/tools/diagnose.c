/* The tool that judges a board as it is. */
#include <stdlib.h>

#include "supervisor/fleet/diagnosis.h"
#include "supervisor/fleet/latest.h"
#include "supervisor/fleet/lookup.h"
#include "supervisor/fleet/plan.h"
#include "supervisor/tools/call.h"

struct inquiry {
	struct call *call;
	struct job_watcher flash_watcher;
	struct diagnosis diagnosis;
};

static void reply(struct call *call, json_t *diagnosis)
{
	json_t *data =
		json_pack("{ss ss}", "device_id", call_device_id(call), "action", call->tool->name);
	json_object_update(data, diagnosis);
	call_succeed(call, data);
}

static void on_diagnosed(struct diagnosis *diagnosis, json_t *result, const struct error *err)
{
	struct inquiry *inquiry = CONTAINER_OF(diagnosis, struct inquiry, diagnosis);
	struct call *call = inquiry->call;
	free(inquiry);
	if (result)
		reply(call, result);
	else
		call_fail(call, err, NULL);
}

static void abandon_inquiry(void *state, enum abandonment why)
{
	struct inquiry *inquiry = state;
	job_unwatch(&inquiry->flash_watcher);
	diagnosis_stop(&inquiry->diagnosis);
	free(inquiry);
}

static struct inquiry *inquiry_new(struct call *call)
{
	struct inquiry *inquiry = xcalloc(1, sizeof(*inquiry));
	inquiry->call = call;
	call->abandon = abandon_inquiry;
	call->state = inquiry;
	return inquiry;
}

/* NULL if it is for the console to tell. */
static json_t *judge_by_jobs(const struct device_config *config)
{
	if (fleet_console(config)->console_in_use)
		return diagnosis_unknown("a flash or reset is under way",
					 "Wait for it with wait_job, then diagnose again.");
	json_t *failure = latest_failure(config);
	if (failure || (config->abilities & CAN_SERIAL))
		return failure;
	return diagnosis_unknown("no job has failed, and the device has no console to read",
				 "Add \"serial\" to its entry in the config.");
}

static void judge_device(struct call *call, const struct device_config *config)
{
	OWNED(json) json_t *known = judge_by_jobs(config);
	if (known) {
		reply(call, known);
		return;
	}
	struct inquiry *inquiry = inquiry_new(call);
	inquiry->diagnosis.done = on_diagnosed;
	diagnosis_start(&inquiry->diagnosis, config, NULL);
}

/* Fails the call if there is none. */
static struct device *find_device(struct call *call)
{
	struct error err;
	struct device *device =
		lookup_device(call_device_id(call), DEPLOY_ABILITIES | CAN_RESET, &err);
	if (device)
		set_text(call->arguments, "device_id", device->id);
	else
		call_fail(call, &err, NULL);
	return device;
}

static void on_flash_recalled(struct job_watcher *watcher, const struct job *flash)
{
	struct inquiry *inquiry = CONTAINER_OF(watcher, struct inquiry, flash_watcher);
	struct call *call = inquiry->call;
	free(inquiry);
	if (flash->device->config)
		latest_note(flash, flash->device->config);
	const struct device *device = find_device(call);
	if (device)
		judge_device(call, device->config);
}

/* One that ended under no supervisor has yet to be taken into account. */
static void catch_up_with(struct call *call, struct job *flash)
{
	if (flash->kind || (!flash->exit && device_is_locked(flash->device->folder))) {
		OWNED(text) char *next_step =
			xasprintf("Call wait_job with job_id %s, then diagnose again.", flash->id);
		OWNED(json) json_t *unknown = diagnosis_unknown("a flash is under way", next_step);
		reply(call, unknown);
		return;
	}
	struct inquiry *inquiry = inquiry_new(call);
	inquiry->flash_watcher.finished = on_flash_recalled;
	job_watch(flash, &inquiry->flash_watcher);
}

static void diagnose_device(struct call *call)
{
	const struct device *device = find_device(call);
	if (!device)
		return;
	OWNED(text) char *flash_id = latest_awaited(device->config);
	struct job *flash = flash_id ? job_recall(flash_id, &(struct error){ 0 }) : NULL;
	if (flash)
		catch_up_with(call, flash);
	else
		judge_device(call, device->config);
}

/* clang-format off */
static const struct tool tools[] = {
	{ .name = "diagnose_device", .title = "Diagnose Device",
	  .doc = "Judges what has happened since the latest flash or reset, or tells of a failed "
		 "build. Gives a verdict, its evidence, a crash's frames with file and line, and a "
		 "next step. Changes nothing.",
	  .params = FIELDS(OPTIONAL_DEVICE_ID_PARAM),
	  .read_only = true, .follows_commands = true, .sole_ability = DEPLOY_ABILITIES,
	  .run = diagnose_device },
	{ 0 },
};
/* clang-format on */

const struct tool_family diagnose_family = { tools, FIRMWARE_ABILITIES };

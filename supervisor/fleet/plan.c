#include "supervisor/fleet/plan.h"

#include <stdlib.h>

#include "supervisor/fleet/latest.h"
#include "supervisor/fleet/lookup.h"
#include "supervisor/fleet/steps_outcome.h"
#include "supervisor/fleet/target.h"
#include "supervisor/fleet/task.h"

struct plan {
	struct plan_request request; /* Holds its JSON. */
	struct config *config;       /* Held, from its turn on. */
	struct target *targets;
	size_t count;
};

#define FOREACH_TARGET(target, plan)                     \
	for (struct target * (target) = (plan)->targets; \
	     (target) < (plan)->targets + (plan)->count; (target)++)

unsigned plan_abilities(const struct plan_request *request)
{
	if (request->is_deploy)
		return DEPLOY_ABILITIES;
	return 1U << request->action;
}

void plan_describe(const struct job *job, json_t *header)
{
	json_object_set(header, "devices", job->plan->request.device_ids);
	set_flag(header, "is_batch", job->is_batch);
	json_object_set(header, "parts", job->parts);
}

bool plan_has_work_for(const struct job *job, const char *device_id)
{
	const struct plan *plan = job->plan;
	size_t index;
	json_t *id;
	json_array_foreach(plan->request.device_ids, index, id) {
		if (same_text(json_string_value(id), device_id))
			return !plan->targets || plan->targets[index].stage != DONE;
	}
	return false;
}

/* A deploy that skips the build still keeps other builds from changing the image. */
static bool needs_cwd(const struct plan_request *request, const struct device_config *config)
{
	bool brings_image = request->order.image || request->order.elf;
	return (config->abilities & CAN_BUILD) && !brings_image &&
	       (request->is_deploy || request->action == ACTION_BUILD);
}

static bool needs_console(const struct plan_request *request)
{
	return request->is_deploy || request->action != ACTION_BUILD;
}

/* NULL if the config in force does not let that device take part. */
static const struct device_config *able_device(const struct plan_request *request, const json_t *id,
					       struct error *err)
{
	struct plan_request own = *request;
	own.action = task_action(config_device(fleet_config(), json_string_value(id)), own.action);
	if (error_from_json(err, json_object_get(request->refusals, json_string_value(id))))
		return NULL;
	const struct device_config *config =
		lookup_config(json_string_value(id), plan_abilities(&own), err);
	bool flashes = request->is_deploy || request->action == ACTION_FLASH;
	return config && (!flashes || task_check_firmware(config, &request->order, err)) ? config
											 : NULL;
}

/* Its folder gets the plan's record. With none, the plan is refused. */
static struct device *first_able_device(const struct plan_request *request, struct error *err)
{
	size_t index;
	json_t *id;
	json_array_foreach(request->device_ids, index, id) {
		const struct device_config *config = able_device(request, id, err);
		if (config)
			return fleet_device(config);
	}
	return NULL;
}

static json_t *locks(const struct job *job, struct error *err)
{
	const struct plan_request *request = &job->plan->request;
	if (!first_able_device(request, err))
		return NULL;
	json_t *names = json_array();
	size_t index;
	json_t *id;
	json_array_foreach(request->device_ids, index, id) {
		const struct device_config *config = able_device(request, id, &(struct error){ 0 });
		if (!config)
			continue;
		json_array_append_new(names, lock_of_device(config));
		if (needs_cwd(request, config))
			json_array_append_new(names, lock_of_cwd(config));
		if (needs_console(request))
			json_array_append_new(names, lock_of_console(config));
	}
	return names;
}

static void enter(struct target *target, enum stage stage)
{
	fleet_device(target->config)->is_booting = stage == WATCHING;
	target->stage = stage;
	target->stage_began_ms = clock_steady_ms();
	if (stage != DONE)
		return;
	fleet_unpin(&target->pin);
	const char *verdict = get_text(json_object_get(target->result, "data"), "verdict");
	if (target->owner->plan->request.is_deploy)
		job_audit(target->owner, target->config->id,
			  json_pack("{ss}", "result", verdict ?: "CANCELLED"));
}

static void report(const struct target *target, const char *stage, const char *status)
{
	const struct plan_request *request = &target->owner->plan->request;
	OWNED(buffer) struct buffer text = { 0 };
	if (request->is_batch)
		buffer_printf(&text, "%s: ", target->config->id);
	if (request->is_deploy)
		buffer_printf(&text, "%s: ", stage);
	buffer_add_text(&text, status);
	job_report(target->owner, text.data);
}

static void on_part_progressed(struct job_watcher *watcher, const struct job *part)
{
	report(CONTAINER_OF(watcher, struct target, watcher), part->name, part->status);
}

static void on_part_finished(struct job_watcher *watcher, const struct job *part)
{
	struct target *target = CONTAINER_OF(watcher, struct target, watcher);
	bool is_deploy = target->owner->plan->request.is_deploy;
	if (part->config != target->config)
		latest_note(part, target->config);
	target_note_job(target, part, is_deploy);
	enter(target, part->failed || !is_deploy ? DONE : target->stage + 1);
	job_wake(target->owner);
}

static struct job *submit_part(const struct target *target, enum action action)
{
	return task_submit_part(target->owner, target->config, task_action(target->config, action),
				target->owner->plan->request.timeout_ms);
}

static void start_build(struct target *leader)
{
	struct job *build = submit_part(leader, ACTION_BUILD);
	FOREACH_TARGET(target, leader->owner->plan) {
		if (target->stage != TO_BUILD || !json_equal(target->cwd_lock, leader->cwd_lock) ||
		    !json_equal(target->recipe, leader->recipe))
			continue;
		target->watcher.progressed = target == leader ? on_part_progressed : NULL;
		job_watch(build, &target->watcher);
		enter(target, BUILDING);
	}
}

static void start_flash(struct target *target)
{
	const struct plan_request *request = &target->owner->plan->request;
	if (request->is_deploy && !(target->config->abilities & CAN_FLASH)) {
		enter(target, TO_WATCH);
		return;
	}
	target->watcher.progressed = on_part_progressed;
	job_watch(submit_part(target, request->is_deploy ? ACTION_FLASH : request->action),
		  &target->watcher);
	enter(target, FLASHING);
}

static void on_diagnosed(struct diagnosis *diagnosis, json_t *result, const struct error *err)
{
	struct target *target = CONTAINER_OF(diagnosis, struct target, diagnosis);
	if (result) {
		latest_note_expect(target->config, target->owner->plan->request.expect);
		target_note_verdict(target, result);
	} else {
		target_note_error(target, err);
	}
	enter(target, DONE);
	job_wake(target->owner);
}

static void start_watch(struct target *target)
{
	const struct plan_request *request = &target->owner->plan->request;
	if (!(target->config->abilities & CAN_SERIAL)) {
		OWNED(json) json_t *unknown = diagnosis_unknown(
			"every stage succeeded, but the device has no console to watch",
			"Add \"serial\" to its entry in the config to have the boot judged.");
		target_note_verdict(target, unknown);
		enter(target, DONE);
		return;
	}
	struct boot_config boot = target->config->boot;
	boot.ready = json_string_value(request->expect) ?: boot.ready;
	boot.timeout_ms = request->boot_timeout_ms ?: boot.timeout_ms;
	target->diagnosis.done = on_diagnosed;
	diagnosis_start(&target->diagnosis, target->config, &boot);
	enter(target, WATCHING);
	report(target, "boot", "watching the console");
}

/* Returns whether it was free. */
static bool claim(json_t *busy, const json_t *lock)
{
	bool is_free = !json_object_get(busy, json_string_value(lock));
	json_object_set(busy, json_string_value(lock), json_true());
	return is_free;
}

/* The plan's devices take turns among themselves for a folder or a port that they share. */
static void advance(struct plan *plan)
{
	OWNED(json) json_t *busy = json_object();
	FOREACH_TARGET(target, plan) {
		if (target->recipe && target->stage >= BUILDING && target->stage <= FLASHING)
			claim(busy, target->cwd_lock);
		if (target->stage >= FLASHING && target->stage <= WATCHING)
			claim(busy, target->console_lock);
	}
	FOREACH_TARGET(target, plan) {
		if (target->stage == TO_BUILD && claim(busy, target->cwd_lock))
			start_build(target);
		if (target->stage == TO_FLASH && claim(busy, target->console_lock))
			start_flash(target);
		if (target->stage != TO_WATCH)
			continue;
		start_watch(target);
		job_wake(target->owner); /* It may have freed a folder. */
	}
}

/* Parts that are running have been told, and answer for themselves. */
static void give_up(struct plan *plan, const struct error *why)
{
	FOREACH_TARGET(target, plan) {
		if (target->stage == DONE || target->watcher.job)
			continue;
		struct error own = *why;
		if (why->kind == ERR_CANCELLED)
			own = job_cancellation(target->owner, target->config->id);
		diagnosis_stop(&target->diagnosis);
		target_note_error(target, &own);
		enter(target, DONE);
	}
}

static json_t *locks_still_needed(const struct plan *plan)
{
	json_t *names = json_array();
	FOREACH_TARGET(target, plan) {
		if (target->stage == DONE)
			continue;
		json_array_append_new(names, lock_of_device(target->config));
		if (needs_console(&plan->request))
			json_array_append(names, target->console_lock);
		if (target->stage <= FLASHING)
			json_array_append(names, target->cwd_lock);
	}
	return names;
}

static bool run_targets(struct job *job)
{
	size_t known_parts = json_array_size(job->parts);
	if (job->failed)
		give_up(job->plan, &job->err);
	else
		advance(job->plan);
	/* Stored as they start, so that the log of a plan that is cut short still leads to them. */
	if (json_array_size(job->parts) > known_parts)
		record_create(job->device, job->id, job->header, &(struct error){ 0 });
	json_t *needed = locks_still_needed(job->plan);
	bool is_done = !json_array_size(needed);
	queue_amend(&job->ticket, needed);
	return is_done || job_suspend_step(job);
}

static bool gather_results(struct job *job)
{
	json_t *results = json_array();
	FOREACH_TARGET(target, job->plan)
		json_array_append(results, target->result);
	job->exit = json_pack("{so}", "results", results);
	return true;
}

static void init_target(struct target *target, struct job *job, json_t *id)
{
	const struct plan_request *request = &job->plan->request;
	json_t *result = json_pack("{sO s{so*}}", "device_id", id, "data", "stages",
				   request->is_deploy ? json_array() : NULL);
	struct error err;
	const struct device_config *config = able_device(request, id, &err);
	if (!config) {
		*target = (struct target){ .stage = DONE, .result = result };
		target_note_error(target, &err);
		return;
	}
	bool builds = needs_cwd(request, config) && !request->skips_build;
	*target = (struct target){
		.owner = job,
		.config = config,
		.stage = builds ? TO_BUILD : TO_FLASH,
		.cwd_lock = needs_cwd(request, config) ? lock_of_cwd(config) : NULL,
		.console_lock = lock_of_console(config),
		.recipe = builds ? target_recipe(config) : NULL,
		.watcher.finished = on_part_finished,
		.result = result,
	};
	if (needs_console(request) && (config->abilities & CAN_SERIAL))
		fleet_pin(&target->pin, config);
}

static const struct job_step *begin(struct job *job)
{
	static const struct job_step steps[] = {
		{ create_record, false },  { run_targets, true }, { gather_results, true },
		{ complete_record, true }, { prune, true },       { 0 },
	};
	struct plan *plan = job->plan;
	job->device = first_able_device(&plan->request, &(struct error){ 0 });
	plan->config = config_hold((struct config *)fleet_config());
	plan->targets = xcalloc(json_array_size(plan->request.device_ids), sizeof(*plan->targets));
	json_t *id;
	json_array_foreach(plan->request.device_ids, plan->count, id)
		init_target(&plan->targets[plan->count], job, id);
	return steps;
}

static void release(struct job *job)
{
	struct plan *plan = TAKE(job->plan);
	FOREACH_TARGET(target, plan) {
		json_decref(target->cwd_lock);
		json_decref(target->console_lock);
		json_decref(target->recipe);
		json_decref(target->result);
	}
	free(plan->targets);
	json_decref(plan->request.device_ids);
	json_decref(plan->request.refusals);
	json_decref(plan->request.expect);
	release_config(&plan->config);
	free(plan);
}

struct job *plan_submit(const struct plan_request *request, struct error *err)
{
	static const struct job_kind kind = { locks, begin, release };
	const char *name = request->is_deploy ? "deploy" : action_name(request->action);
	struct device *device = first_able_device(request, err);
	struct job *job = device ? job_new(&kind, name, device, &request->order, err) : NULL;
	if (!job)
		return NULL;
	job->is_batch = request->is_batch;
	job->parts = json_array();
	job->plan = xcalloc(1, sizeof(*job->plan));
	job->plan->request = *request;
	json_incref(request->device_ids);
	json_incref(request->refusals);
	json_incref(request->expect);
	job_enqueue(job, locks(job, err), POOL_UNLIMITED);
	return job;
}

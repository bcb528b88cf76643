#include "supervisor/fleet/job.h"

#include <stdio.h>
#include <stdlib.h>

#include "supervisor/fleet/audit.h"
#include "supervisor/fleet/steps.h"

#define JOBS_PER_DEVICE_MAX 256

static TAILQ_HEAD(, job) jobs = TAILQ_HEAD_INITIALIZER(jobs);
static bool is_closed;
static int64_t last_ended_ms;

void job_watch(struct job *job, struct job_watcher *watcher)
{
	watcher->job = job;
	LIST_INSERT_HEAD(&job->watchers, watcher, link);
}

void job_unwatch(struct job_watcher *watcher)
{
	if (TAKE(watcher->job))
		LIST_REMOVE(watcher, link);
}

void job_report(struct job *job, const char *status)
{
	snprintf(job->status, sizeof(job->status), "%s", status);
	struct job_watcher *watcher;
	LIST_FOREACH(watcher, &job->watchers, link) {
		if (watcher->progressed)
			watcher->progressed(watcher, job);
	}
}

void job_fail(struct job *job, const struct error *err)
{
	if (!job->failed)
		job->err = *err;
	job->failed = true;
}

void job_warn(struct job *job, const char *what, const struct error *err)
{
	if (!job->warning)
		job->warning = xasprintf("%s: %s", what, err->message);
}

const struct command_config *job_command(const struct job *job)
{
	return &job->config->actions[job->action];
}

const char *job_tool(const struct job *job)
{
	static const char *const tools[][2] = {
		{ "build", "build_firmware" },
		{ "flash", "flash_firmware" },
		{ "deploy", "deploy_firmware" },
		{ "emulator", "run_application" },
	};
	for (size_t i = 0; i < COUNT(tools); i++) {
		if (same_text(job->name, tools[i][0]))
			return tools[i][1];
	}
	return "reset_device";
}

void job_audit(const struct job *job, const char *device_id, json_t *entry)
{
	json_t *whole = json_pack("{ss ss ss}", "action", job_tool(job), "device_id", device_id,
				  "job_id", job->id);
	json_object_update_new(whole, entry);
	audit_write(job->order.origin, whole);
}

struct error job_cancellation(const struct job *job, const char *device_id)
{
	struct error err;
	fail(&err, ERR_CANCELLED, "", "%s was cancelled for device: %s", job_tool(job), device_id);
	return err;
}

bool job_suspend_step(struct job *job)
{
	job->step--;
	return false;
}

bool job_retry_step(struct job *job, const char *status)
{
	job_report(job, status);
	timer_start(&job->timer, LOCK_POLL_MS);
	return job_suspend_step(job);
}

void job_wake(struct job *job)
{
	timer_start(&job->timer, 0);
}

static void finish(struct job *job)
{
	TAILQ_REMOVE(&jobs, job, link);
	timer_stop(&job->timer);
	queue_leave(&job->ticket);
	device_config_hold(job->config); /* For the watchers, after its kind has let go. */
	if (job->kind)
		job->kind->release(job);

	for (struct job_watcher *watcher; (watcher = LIST_FIRST(&job->watchers));) {
		job_unwatch(watcher);
		watcher->finished(watcher, job);
	}
	last_ended_ms = clock_steady_ms();
	device_config_drop(job->config);
	release_origin(&job->order.origin);
	release_upload(&job->order.image);
	release_upload(&job->order.elf);
	json_decref(job->arguments);
	json_decref(job->parts);
	json_decref(job->header);
	json_decref(job->exit);
	json_decref(job->output);
	free(job->warning);
	free(job->contested_node);
	free(job);
}

void job_resume(struct job *job)
{
	while (job->step && job->step->run) {
		const struct job_step *step = job->step++;
		if ((!job->failed || step->even_after_failure) && !step->run(job))
			return;
	}
	finish(job);
}

static void on_timer(struct ev_loop *loop, ev_timer *timer, int events)
{
	job_resume(timer->data);
}

static void on_granted(struct ticket *ticket)
{
	struct job *job = CONTAINER_OF(ticket, struct job, ticket);
	job->step = job->kind->begin(job);
	job_resume(job);
}

static struct job *enlist(const char *name, struct device *device)
{
	struct job *job = xcalloc(1, sizeof(*job));
	job->name = name;
	job->device = device;
	job->locks[0] = job->locks[1] = -1;
	timer_init(&job->timer, on_timer, job);
	TAILQ_INSERT_TAIL(&jobs, job, link);
	return job;
}

bool jobs_are_taken(struct error *err)
{
	return !is_closed || fail(err, ERR_BUSY, "Call again when it has been started anew.",
				  "the supervisor is stopping");
}

static bool has_room(const struct device *device, struct error *err)
{
	if (!jobs_are_taken(err))
		return false;
	size_t count = 0;
	const struct job *job;
	TAILQ_FOREACH(job, &jobs, link)
		count += job->device == device;
	return count < JOBS_PER_DEVICE_MAX ||
	       fail(err, ERR_BUSY, "Wait for some to finish.",
		    "device %s has %d jobs waiting already", device->id, JOBS_PER_DEVICE_MAX);
}

static struct job *create(const struct job_kind *kind, const char *name, struct device *device,
			  const struct job_order *order)
{
	struct job *job = enlist(name, device);
	job->kind = kind;
	job->order = (struct job_order){ origin_hold(order->origin), upload_hold(order->image),
					 upload_hold(order->elf), order->is_tied };
	record_new_id(device, job->id);
	job_report(job, "waiting for its turn");
	return job;
}

struct job *job_new(const struct job_kind *kind, const char *name, struct device *device,
		    const struct job_order *order, struct error *err)
{
	return has_room(device, err) ? create(kind, name, device, order) : NULL;
}

struct job *job_new_part(const struct job_kind *kind, const char *name, struct device *device,
			 struct job *parent)
{
	struct job *job = create(kind, name, device, &parent->order);
	job->parent = parent;
	if (parent->parts)
		json_array_append_new(parent->parts,
				      json_pack("{ss ss ss}", "job_id", job->id, "device_id",
						device->id, "stage", name));
	return job;
}

void job_enqueue(struct job *job, json_t *locks, enum pool pool)
{
	queue_enter(&job->ticket, locks, pool, on_granted);
}

struct job *job_find(const char *id)
{
	struct job *job;
	TAILQ_FOREACH(job, &jobs, link) {
		if (same_text(job->id, id))
			break;
	}
	return job;
}

const struct job *job_next(const struct job *job)
{
	return job ? TAILQ_NEXT(job, link) : TAILQ_FIRST(&jobs);
}

struct job *job_recall(const char *id, struct error *err)
{
	struct job *job = job_find(id);
	if (job)
		return job;
	struct device *device = record_find(id);
	OWNED(json) json_t *header = device ? record_load(device, id, "job") : NULL;
	for (enum action action = 0; action <= ACTION_COUNT; action++) {
		const char *name = action < ACTION_COUNT ? action_name(action) : "deploy";
		if (!same_text(get_text(header, "action"), name))
			continue;
		job = enlist(name, device);
		snprintf(job->id, sizeof(job->id), "%s", id);
		job->action = action;
		job->is_batch = get_flag(header, "is_batch");
		job->header = TAKE(header);
		job->exit = record_load(device, id, "exit");
		job->step = recall_steps;
		job_wake(job);
		return job;
	}
	fail(err, ERR_ARGUMENT, "Pass the job_id of an earlier reply. Old jobs are pruned.",
	     "unknown job_id: %s", id);
	return NULL;
}

bool job_is_queued(const struct job *job)
{
	return !job->step;
}

bool job_is_ending(const struct job *job)
{
	return job->plan ? job->exit != NULL
			 : (job->exit || job->failed) && !job->reset_watcher.job;
}

/* It leaves the queue now, and tells its watchers from the loop. */
static void drop_queued(struct job *job, const struct error *why)
{
	job_fail(job, why);
	queue_leave(&job->ticket);
	job->step = dropped_steps;
	job_wake(job);
}

static bool belongs_to(const struct job *job, const struct job *whole)
{
	while (job && job != whole)
		job = job->parent;
	return job;
}

static bool is_flashing(const struct job *job)
{
	return job->jail.running && job->jail.must_finish;
}

static const struct job *flasher_of(const struct job *whole)
{
	const struct job *job;
	TAILQ_FOREACH(job, &jobs, link) {
		if (is_flashing(job) && belongs_to(job, whole))
			break;
	}
	return job;
}

static void stop(struct job *job, bool force)
{
	struct error why = job_cancellation(job, job->device->id);
	if (job_is_queued(job))
		drop_queued(job, &why);
	else if (job->jail.running && (force || !is_flashing(job)))
		jail_cancel(&job->jail);
	else if (!job->jail.running && !job->exit && job->ticket.granted)
		job_fail(job, &why);
	if (job->plan)
		job_wake(job);
}

static void stop_with_parts(struct job *whole, bool force)
{
	struct job *job;
	TAILQ_FOREACH(job, &jobs, link) {
		if (belongs_to(job, whole))
			stop(job, force);
	}
}

bool job_cancel(struct job *job, bool force, struct error *err)
{
	if (!job->kind && !job->exit && device_is_locked(job->device->folder))
		return fail(err, ERR_BUSY, "Wait for it with wait_job; its time-out still holds.",
			    "job %s runs under another boardmux server, or one that has gone",
			    job->id);
	const struct job *flasher = force ? NULL : flasher_of(job);
	if (flasher)
		return fail(err, ERR_CONFIRMATION,
			    "Let it finish, or pass force and flash again afterwards.",
			    "a flash that is cut short can leave device %s unable to boot",
			    flasher->device->id);
	stop_with_parts(job, force);
	return true;
}

void job_wind_down(struct job *job)
{
	stop_with_parts(job, false);
}

void jobs_reconfigure(void)
{
	struct job *job;
	TAILQ_FOREACH(job, &jobs, link) {
		if (!job_is_queued(job) || job->parent)
			continue;
		struct error err;
		json_t *locks = job->kind->locks(job, &err);
		if (locks)
			queue_amend(&job->ticket, locks);
		else
			drop_queued(job, &err);
	}
}

void jobs_untie(const struct origin *origin)
{
	struct job *job;
	TAILQ_FOREACH(job, &jobs, link) {
		if (job->order.is_tied && job->order.origin == origin && !job->parent &&
		    job_is_queued(job))
			stop(job, false);
	}
}

bool jobs_wait_for(const struct device *device)
{
	const struct job *job;
	TAILQ_FOREACH(job, &jobs, link) {
		if (job->kind && job->device == device && job_is_queued(job))
			return true;
	}
	return false;
}

bool jobs_exist(void)
{
	const struct job *job;
	TAILQ_FOREACH(job, &jobs, link) {
		if (job->kind)
			return true;
	}
	return false;
}

int64_t jobs_last_ended_ms(void)
{
	return last_ended_ms;
}

json_t *jobs_flashing(void)
{
	json_t *ids = json_array();
	const struct job *job;
	TAILQ_FOREACH(job, &jobs, link) {
		if (is_flashing(job))
			json_array_append_new(ids, json_string(job->device->id));
	}
	return ids;
}

void jobs_wind_down(void)
{
	is_closed = true;
	struct job *job;
	TAILQ_FOREACH(job, &jobs, link)
		stop(job, false);
}

bool jobs_need_waiting_for(void)
{
	struct job *job;
	TAILQ_FOREACH(job, &jobs, link) {
		if (job->kind && !flasher_of(job))
			return true;
	}
	return false;
}

#include "supervisor/fleet/steps_outcome.h"

#include <sys/param.h>

#include "supervisor/fleet/latest.h"
#include "supervisor/fleet/outcome.h"
#include "supervisor/fleet/plan.h"
#include "supervisor/fleet/task.h"

/* Of a reply's 32 KiB, this much is for the command and its output. */
#define OUTPUT_BUDGET (28 * KIB)

static const struct command_config *shown_command(const struct job *job)
{
	return job_command(job)->argv ? job_command(job) : &job->config->virtual;
}

static json_t *shown_argv(const struct job *job)
{
	struct command_inputs inputs = task_inputs(job);
	json_t *argv = placeholders_expand(job->config, shown_command(job)->argv, &inputs);
	json_array_extend(argv, job->arguments);
	return argv;
}

void record_command(struct job *job)
{
	OWNED(json) json_t *argv = shown_argv(job);
	if (json_equal(argv, json_object_get(job->header, "command")))
		return;
	json_object_set(job->header, "command", argv);
	record_create(job->device, job->id, job->header, &(struct error){ 0 });
}

bool create_record(struct job *job)
{
	job->header = json_pack("{ss ss ss}", "job_id", job->id, "device_id", job->device->id,
				"action", job->name);
	set_int(job->header, "started_ms", clock_wall_ms());
	if (job->plan)
		plan_describe(job, job->header);
	if (job->config) { /* Else it never got its turn. */
		json_object_set_new(job->header, "command", shown_argv(job));
		set_text(job->header, "cwd", shown_command(job)->cwd_as_written);
	}

	struct error err;
	if (!record_create(job->device, job->id, job->header, &err)) {
		release_json(&job->header);
		job_fail(job, &err);
	}
	if (!job->failed && job->config && job->action == ACTION_FLASH)
		latest_await(job);
	return true;
}

/* The jail has stored what it knows. Anything else that the reply will say is added here. */
bool complete_record(struct job *job)
{
	bool is_stored = json_object_get(job->exit, "version");
	if (!job->header || (is_stored && !job->warning))
		return true;
	job->exit = job->exit ?: json_object();
	if (!is_stored)
		set_int(job->exit, "finished_ms", clock_wall_ms());
	if (job->warning)
		set_text(job->exit, "warning", job->warning);
	if (job->cause)
		set_text(job->exit, "cause", job->cause);
	if (job->failed) {
		json_object_set_new(job->exit, "error", error_to_json(&job->err));
		json_object_del(job->exit, "exit_code");
	}
	record_save_exit(job->device, job->id, job->exit);
	return true;
}

bool prune(struct job *job)
{
	uint64_t bytes = get_int(job->exit, "stdout_bytes") + get_int(job->exit, "stderr_bytes");
	record_prune(job->device, bytes);
	return true;
}

/* A flash that an earlier supervisor left behind may still be running. */
bool load_exit(struct job *job)
{
	bool may_be_running = device_is_locked(job->device->folder);
	job->exit = job->exit ?: record_load(job->device, job->id, "exit");
	if (job->exit)
		return true;
	if (may_be_running)
		return job_retry_step(job, "running under another boardmux server");
	struct error err;
	bool has_parts = json_array_size(json_object_get(job->header, "parts"));
	fail(&err, ERR_COMMAND,
	     has_parts ? "A flash that had begun was finished; diagnose_device tells how it went."
		       : "Run it again.",
	     "job %s left no result: it was cut short, or the disk was full", job->id);
	job_fail(job, &err);
	return true;
}

static void blame_limit(struct job *job, const char *key, struct error *err)
{
	const char *what = same_text(key, "processes")   ? "processes"
			   : same_text(key, "memory_mb") ? "MiB of memory"
							 : "MiB of output";
	OWNED(text) char *hint =
		xasprintf("If it really needs more, raise %s.sandbox.%s.", job->name, key);
	fail(err, ERR_COMMAND, hint,
	     "%s was ended for passing its limit of %lld %s, for device: %s", job_tool(job),
	     (long long)get_int(job->exit, "limit"), what, job->device->id);
	job->sandbox_to_blame = true;
}

bool judge(struct job *job)
{
	const char *tool = job_tool(job);
	const char *id = job->device->id;
	const char *ended_by = get_text(job->exit, "ended_by");
	int code = (int)get_int(job->exit, "exit_code");
	struct error err;
	if (same_text(ended_by, "timeout"))
		fail(&err, ERR_TIMEOUT,
		     "Its output so far is in the reply. Allow more with timeout_ms.",
		     "%s timed out for device: %s", tool, id);
	else if (get_int(job->exit, "limit"))
		blame_limit(job, ended_by, &err);
	else if (ended_by)
		err = job_cancellation(job, id);
	else if (code)
		fail(&err, ERR_COMMAND, "Its stderr and stdout tell why.",
		     "%s exited with code %d for device: %s", tool, code, id);
	else if (!error_from_json(&err, json_object_get(job->exit, "error")))
		return true;
	job_fail(job, &err);
	return true;
}

/* Puts what the output says into the error, where even a hasty reader sees it. */
static void explain(struct job *job, const json_t *summary)
{
	struct error *err = &job->err;
	const json_t *first = json_array_get(json_object_get(summary, "diagnostics"), 0);
	const char *cause_hint = get_text(summary, "cause_hint");
	if (get_text(summary, "denial")) {
		fail(err, err->kind, get_text(summary, "denial"), "%s", err->message);
		job->sandbox_to_blame = true;
	} else if (cause_hint && err->kind != ERR_CANCELLED) {
		fail(err, err->kind, cause_hint, "%s", err->message);
	} else if (err->kind == ERR_COMMAND && same_text(get_text(first, "severity"), "error")) {
		OWNED(text) char *error = diagnostic_text(first);
		OWNED(text) char *hint = xasprintf("Fix the first error: %s", error);
		fail(err, err->kind, hint, "%s", err->message);
	}
}

static void on_summary(struct exchange *exchange, json_t *result, const struct error *err)
{
	struct job *job = JOB_OF(exchange);
	job->output = json_incref(result);
	if (job->failed && !get_int(job->exit, "limit"))
		explain(job, result);
	if (err)
		job_warn(job, "its output could not be read", err);
	job_resume(job);
}

bool summarise(struct job *job)
{
	if (!get_int(job->exit, "stdout_bytes") && !get_int(job->exit, "stderr_bytes") &&
	    !json_object_get(job->exit, "access"))
		return true;
	/* An application's arguments are shown twice. */
	size_t header_size = MIN(json_text_size(job->header) +
					 (job->arguments ? json_text_size(job->arguments) : 0),
				 OUTPUT_BUDGET / 2);
	json_t *body = json_copy(job->exit);
	set_text(body, "job_id", job->id);
	set_flag(body, "plain", job->action == ACTION_EMULATOR);
	set_flag(body, "failed", job->failed && job->err.kind != ERR_RESET);
	set_flag(body, "is_flasher", job->action != ACTION_BUILD);
	set_int(body, "max_bytes", (int64_t)(OUTPUT_BUDGET - header_size));
	worker_ask(&job->device->worker, &job->exchange, MSG_JOB_OUTPUT, body, on_summary);
	return false;
}

bool remember(struct job *job)
{
	latest_note(job, job->config);
	return true;
}

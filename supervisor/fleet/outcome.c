#include "supervisor/fleet/outcome.h"

#include <string.h>

#define SHOWN_COMMAND_MAX (8 * KIB)

const char *outcome_failure(enum action action)
{
	static const char *const types[] = {
		[ACTION_BUILD] = "BUILD_FAILED",
		[ACTION_FLASH] = "FLASH_FAILED",
		[ACTION_RESET] = "RESET_FAILED",
		[ACTION_POWER] = "RESET_FAILED",
	};
	return action < COUNT(types) ? types[action] : "COMMAND_FAILED";
}

const char *outcome_type(enum action action, enum error_kind kind)
{
	return kind == ERR_COMMAND ? outcome_failure(action) : error_type(kind);
}

struct error outcome_error(const struct job *job, const char *device_id)
{
	struct error err = job->err;
	OWNED(text) char *ending = xasprintf("device: %s", job->device->id);
	const char *named = strstr(job->err.message, ending);
	if (named && same_text(named, ending))
		fail(&err, err.kind, job->err.hint, "%.*sdevice: %s",
		     (int)(named - job->err.message), job->err.message, device_id);
	return err;
}

char *job_log_uri(const char *job_id)
{
	return xasprintf("boardmux://jobs/%s/log", job_id);
}

char *diagnostic_text(const json_t *diagnostic)
{
	OWNED(buffer) struct buffer text = { 0 };
	if (get_text(diagnostic, "file"))
		buffer_printf(&text, "%s:", get_text(diagnostic, "file"));
	if (get_int(diagnostic, "line"))
		buffer_printf(&text, "%lld:", (long long)get_int(diagnostic, "line"));
	return xasprintf("%s%s%s", buffer_text(&text), text.length ? " " : "",
			 get_text(diagnostic, "message") ?: "");
}

json_t *outcome_identify(const struct job *job)
{
	OWNED(text) char *uri = job_log_uri(job->id);
	return json_pack("{ss* ss ss ss}", "device_id", job->is_batch ? NULL : job->device->id,
			 "action", job_tool(job), "job_id", job->id, "log_uri", uri);
}

static json_t *shown_command(const struct job *job)
{
	json_t *argv = json_object_get(job->header, "command");
	if (json_text_size(argv) <= SHOWN_COMMAND_MAX)
		return json_incref(argv);
	return json_pack("[s]", "(too long to show; see the config)");
}

static void add_run(json_t *data, const struct job *job)
{
	const json_t *exit = job->exit;
	OWNED(json) json_t *run =
		json_pack("{so so so? sO? sO sb ss ss s[]}", "started_at",
			  clock_json(get_int(job->header, "started_ms")), "finished_at",
			  clock_json(get_int(exit, "finished_ms")), "command", shown_command(job),
			  "cwd", json_object_get(job->header, "cwd"), "exit_code",
			  json_object_get(exit, "exit_code"), "timed_out",
			  same_text(get_text(exit, "ended_by"), "timeout"), "stdout", "", "stderr",
			  "", "diagnostics");
	if (job->output)
		json_object_update_existing(run, job->output);
	json_object_update(data, run);
	json_object_set_new(data, "sandbox",
			    json_incref(json_object_get(exit, "sandbox")) ?: json_array());
	if (get_flag(job->output, "truncated"))
		set_flag(data, "truncated", true);
}

json_t *outcome_data(const struct job *job)
{
	const char *cause = get_text(job->exit, "cause") ?: get_text(job->output, "cause");
	bool has_run = json_object_get(job->exit, "exit_code");
	if (!has_run && !cause)
		return NULL;
	json_t *data = json_pack("{ss ss}", "device_id", job->device->id, "action", job_tool(job));
	if (has_run)
		add_run(data, job);
	json_object_update_new(data, outcome_identify(job));
	if (job->failed && (cause || (job->action == ACTION_FLASH && job->err.kind != ERR_RESET)))
		set_text(data, "cause", cause ?: "unknown");
	json_object_set(data, "image_sha256", json_object_get(job->exit, "image_sha256"));
	json_object_set(data, "cause_line", json_object_get(job->output, "cause_line"));
	const char *warning = job->warning ?: get_text(job->exit, "warning");
	if (warning)
		set_text(data, "warning", warning);
	return data;
}

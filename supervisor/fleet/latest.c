#include "supervisor/fleet/latest.h"

#include <string.h>
#include <sys/param.h>

#include "proto/file.h"
#include "proto/text.h"
#include "supervisor/fleet/outcome.h"
#include "supervisor/fleet/state.h"
#include "supervisor/fleet/task.h"

#define LATEST_FILE "latest.json"
#define LATEST_FORMAT_VERSION 1
#define EVIDENCE_LINES 5
#define VERDICT_MESSAGE_MAX 200
#define RECLAIM_MS_MAX 300

static json_t *load(const struct device *device)
{
	OWNED(text) char *path = device_path(device, LATEST_FILE);
	OWNED(json) json_t *latest = file_load_json(path);
	return get_int(latest, "version") == LATEST_FORMAT_VERSION ? TAKE(latest) : NULL;
}

static json_t *load_member(const struct device *device, const char *key)
{
	OWNED(json) json_t *latest = load(device);
	return json_incref(json_object_get(latest, key));
}

/* Takes `value`; NULL removes the member. */
static void store(const struct device *device, const char *key, json_t *value)
{
	OWNED(json) json_t *latest = load(device) ?: json_object();
	if (value)
		json_object_set_new(latest, key, value);
	else if (json_object_del(latest, key) < 0)
		return;
	OWNED(text) char *path = device_path(device, LATEST_FILE);
	set_int(latest, "version", LATEST_FORMAT_VERSION);
	if (state_make(device->folder, &(struct error){ 0 }))
		file_save_json(path, latest);
}

static void add_last_lines(json_t *evidence, const char *output)
{
	OWNED(buffer) struct buffer plain = { 0 };
	text_add_plain(&plain, output ?: "", strlen(output ?: ""));
	for (const char *line = buffer_text(&plain); *(line += strspn(line, "\n"));) {
		size_t length = strcspn(line, "\n");
		if (json_array_size(evidence) == EVIDENCE_LINES)
			json_array_remove(evidence, 0);
		json_array_append_new(
			evidence,
			text_json(line, text_head_within(line, length, EVIDENCE_LENGTH_MAX)));
		line += length;
	}
}

static json_t *evidence_in(const json_t *data)
{
	json_t *evidence = json_array();
	json_array_append(evidence, json_object_get(data, "cause_line"));
	size_t index;
	json_t *diagnostic;
	json_array_foreach(json_object_get(data, "diagnostics"), index, diagnostic) {
		OWNED(text) char *text = diagnostic_text(diagnostic);
		if (index < EVIDENCE_LINES && same_text(get_text(diagnostic, "severity"), "error"))
			json_array_append_new(evidence, text_json(text, strlen(text)));
	}
	if (!json_array_size(evidence))
		add_last_lines(evidence, get_text(data, "stderr"));
	if (!json_array_size(evidence))
		add_last_lines(evidence, get_text(data, "stdout"));
	return evidence;
}

json_t *latest_diagnosis_of(const struct job *job, const struct device_config *config)
{
	static const char *const kept[] = { "diagnostics", "cause" };
	OWNED(json) json_t *data = outcome_data(job);
	OWNED(text) char *uri = job_log_uri(job->id);
	json_t *diagnosis =
		json_pack("{ss}", "verdict",
			  outcome_failure(job->err.kind == ERR_RESET ? ACTION_RESET : job->action));
	struct error err = outcome_error(job, config->id);
	set_text(diagnosis, "message", err.message);
	set_text(diagnosis, "next_step", err.hint);
	json_object_update_new(diagnosis, json_pack("{so s[] ss}", "evidence", evidence_in(data),
						    "frames", "log_uri", uri));
	for (size_t i = 0; i < COUNT(kept); i++)
		json_object_set(diagnosis, kept[i], json_object_get(data, kept[i]));
	return diagnosis;
}

void latest_await(const struct job *flash)
{
	store(fleet_console(flash->config), "awaited_flash", json_string(flash->id));
}

char *latest_awaited(const struct device_config *config)
{
	OWNED(json) json_t *id = load_member(fleet_console(config), "awaited_flash");
	return json_is_string(id) ? xstrdup(json_string_value(id)) : NULL;
}

void latest_note_expect(const struct device_config *config, json_t *expect)
{
	store(fleet_console(config), "expect", json_incref(expect));
}

json_t *latest_expect(const struct device_config *config)
{
	return load_member(fleet_console(config), "expect");
}

json_t *latest_start(const struct device_config *config)
{
	return load_member(fleet_console(config), "start");
}

static void note_start(const struct job *job, const struct device_config *config)
{
	/* The last output that a command leaves unread is dated when the port is taken back. */
	int64_t ended_ms = MIN(clock_wall_ms(), get_int(job->exit, "finished_ms") + RECLAIM_MS_MAX);
	json_t *start = json_pack("{sb}", "cuts_power", job->action == ACTION_POWER);
	set_int(start, "started_ms", ended_ms);
	/* Without a command, the mark itself parts the old firmware from the new. */
	if (config->actions[job->action].argv)
		set_int(start, "command_ended_ms", ended_ms);
	store(fleet_console(config), "start", start);
}

static void note_flash(const struct job *job, const struct device_config *config)
{
	bool is_foreign = job->kind && !task_inputs(job).elf && job->order.image;
	store(fleet_console(config), "flash",
	      json_pack("{ss sb}", "device_id", config->id, "is_foreign", is_foreign));
	latest_note_expect(config, NULL);
	/* A copy from an earlier flash is no longer what the board runs. */
	OWNED(text) char *copy = device_path(fleet_device(config), FLASHED_ELF);
	if (job->kind ? !task_inputs(job).elf : !config->elf)
		file_remove(copy);
}

json_t *latest_verdict(const struct device_config *config)
{
	/* Kept in memory, since every listing of the fleet asks for it. */
	struct device *device = fleet_device(config);
	if (!device->last_verdict)
		device->last_verdict = load_member(device, "verdict") ?: json_null();
	return json_is_object(device->last_verdict) ? device->last_verdict : NULL;
}

/* With its file's name alone, so that the message fits. NULL without one. */
static json_t *first_error(const json_t *diagnosis)
{
	size_t index;
	json_t *diagnostic;
	json_array_foreach(json_object_get(diagnosis, "diagnostics"), index, diagnostic) {
		if (!same_text(get_text(diagnostic, "severity"), "error"))
			continue;
		OWNED(text) char *text = diagnostic_text(diagnostic);
		const char *file = get_text(diagnostic, "file") ?: "";
		const char *slash = strrchr(file, '/');
		const char *rest = slash ? text + (slash - file) + 1 : text;
		return text_json_within(rest, VERDICT_MESSAGE_MAX);
	}
	return NULL;
}

void latest_note_verdict(const struct device_config *config, const json_t *diagnosis)
{
	if (!diagnosis && !latest_verdict(config))
		return;
	const char *message = get_text(diagnosis, "message") ?: "";
	size_t length = text_head_within(message, strlen(message), VERDICT_MESSAGE_MAX);
	json_t *verdict = NULL;
	if (diagnosis)
		verdict = json_pack("{sO so so}", "verdict", json_object_get(diagnosis, "verdict"),
				    "message", text_json(message, length), "judged_at",
				    clock_json(clock_wall_ms()));
	json_object_set_new(verdict, "first_error", first_error(diagnosis));
	struct device *device = fleet_device(config);
	OWNED(json) json_t *before = json_incref(latest_verdict(config));
	json_decref(device->last_verdict);
	device->last_verdict = verdict ?: json_null();
	/* A watched board is judged every second, which must not wear the disk. */
	json_object_set(before, "judged_at", json_object_get(verdict, "judged_at"));
	if (!json_equal(before, verdict))
		store(device, "verdict", json_incref(verdict));
}

/* A good build changes nothing on the board, so what was found there still holds. */
static void outdate_verdict(const struct job *job, const struct device_config *config)
{
	const char *verdict = get_text(latest_verdict(config), "verdict");
	if (!job->failed && job->action == ACTION_BUILD &&
	    !same_text(verdict, outcome_failure(ACTION_BUILD)))
		return;
	OWNED(json) json_t *failure = latest_failure(config);
	latest_note_verdict(config, failure);
}

void latest_note(const struct job *job, const struct device_config *config)
{
	if (job->action == ACTION_EMULATOR)
		return;
	if (job->action != ACTION_BUILD)
		store(fleet_console(config), "awaited_flash", NULL);
	/* A cancel tells nothing of the code or the board, unless it cut a flash short. */
	bool has_cut_flash = job->action == ACTION_FLASH && get_text(job->exit, "ended_by");
	if (job->failed && job->err.kind == ERR_CANCELLED && !has_cut_flash)
		return;
	json_t *failure = job->failed ? latest_diagnosis_of(job, config) : NULL;
	if (job->action == ACTION_BUILD)
		store(fleet_device(config), "build_failure", failure);
	else
		store(fleet_console(config), "board_failure", failure);
	outdate_verdict(job, config);
	if (job->action == ACTION_FLASH && (!job->failed || job->err.kind == ERR_RESET))
		note_flash(job, config);
	/* A flash with `then_reset` leaves that to its reset. */
	if (job->action != ACTION_BUILD && !job->failed && !config->actions[job->action].then_reset)
		note_start(job, config);
}

json_t *latest_failure(const struct device_config *config)
{
	return load_member(fleet_device(config), "build_failure")
		       ?: load_member(fleet_console(config), "board_failure");
}

json_t *latest_flash(const struct device_config *config)
{
	return load_member(fleet_console(config), "flash");
}

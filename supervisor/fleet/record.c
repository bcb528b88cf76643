#include "supervisor/fleet/record.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proto/file.h"
#include "supervisor/fleet/job.h"
#include "supervisor/fleet/state.h"

#define RECORD_FORMAT_VERSION 1
#define JOBS_KEPT 100
#define LOG_BYTES_KEPT (32 * MIB) /* stdout and stderr hold as much again. */
#define PRUNE_EVERY 16
#define UNSAVED_MAX 4096

static json_t *unsaved_exits; /* By job id, oldest first: those that the disk has refused. */

static bool is_job_id(const char *text)
{
	return strlen(text) == 18 && text[0] == 'j' && strspn(text + 1, "0123456789abcdef") == 17;
}

static int64_t newest_stored_ms(const struct device *device)
{
	OWNED(text) char *jobs = device_path(device, "jobs");
	OWNED(json) json_t *ids = folder_list(jobs);
	for (size_t count = json_array_size(ids); count; count--) {
		const char *id = json_string_value(json_array_get(ids, count - 1));
		if (!is_job_id(id))
			continue;
		OWNED(text) char *when = xasprintf("%.11s", id + 1);
		return strtoll(when, NULL, 16);
	}
	return 0;
}

void record_new_id(struct device *device, char out[static JOB_ID_SIZE])
{
	int64_t newest_ms = device->newest_job_ms ?: newest_stored_ms(device);
	device->newest_job_ms = MAX(clock_wall_ms(), newest_ms + 1);
	uint64_t when = (uint64_t)device->newest_job_ms & 0xfffffffffff;
	snprintf(out, JOB_ID_SIZE, "j%011" PRIx64 "%06x", when, arc4random() & 0xffffff);
}

char *record_folder(const struct device *device, const char *job_id)
{
	return xasprintf("%s/jobs/%s", device->folder, job_id);
}

static char *record_path(const struct device *device, const char *job_id, const char *name)
{
	return xasprintf("%s/jobs/%s/%s.json", device->folder, job_id, name);
}

static bool save(const struct device *device, const char *job_id, const char *name, json_t *json)
{
	OWNED(text) char *path = record_path(device, job_id, name);
	set_int(json, "version", RECORD_FORMAT_VERSION);
	return file_save_json(path, json);
}

bool record_create(struct device *device, const char *job_id, json_t *header, struct error *err)
{
	OWNED(text) char *folder = record_folder(device, job_id);
	if (!state_make(folder, err))
		return false;
	return save(device, job_id, "job", header) ||
	       fail(err, ERR_STORAGE, "Make room there, or use another --state-dir.",
		    "cannot write to %s: %m", folder);
}

void record_save_exit(const struct device *device, const char *job_id, json_t *exit)
{
	if (save(device, job_id, "exit", exit)) {
		json_object_del(unsaved_exits, job_id);
		return;
	}
	unsaved_exits = unsaved_exits ?: json_object();
	json_object_set(unsaved_exits, job_id, exit);
	if (json_object_size(unsaved_exits) > UNSAVED_MAX)
		json_object_del(unsaved_exits,
				json_object_iter_key(json_object_iter(unsaved_exits)));
}

struct device *record_find(const char *job_id)
{
	const struct config *config = fleet_config();
	for (size_t i = 0; is_job_id(job_id) && i < config->device_count; i++) {
		struct device *device = fleet_device(&config->devices[i]);
		OWNED(text) char *folder = record_folder(device, job_id);
		if (stat(folder, &(struct stat){ 0 }) == 0)
			return device;
	}
	return NULL;
}

json_t *record_load(const struct device *device, const char *job_id, const char *name)
{
	json_t *unsaved = same_text(name, "exit") ? json_object_get(unsaved_exits, job_id) : NULL;
	if (unsaved) {
		record_save_exit(device, job_id, json_incref(unsaved));
		return unsaved;
	}
	OWNED(text) char *path = record_path(device, job_id, name);
	OWNED(json) json_t *json = file_load_json(path);
	return get_int(json, "version") == RECORD_FORMAT_VERSION ? TAKE(json) : NULL;
}

void record_prune(struct device *device, uint64_t newest_bytes)
{
	if (device->jobs_since_pruning++ % PRUNE_EVERY && newest_bytes < MIB)
		return;
	OWNED(text) char *jobs = device_path(device, "jobs");
	OWNED(json) json_t *ids = folder_list(jobs);
	uint64_t bytes = 0;
	size_t count = json_array_size(ids);
	for (size_t age = 0; age < count; age++) {
		const char *id = json_string_value(json_array_get(ids, count - 1 - age));
		OWNED(text) char *folder = record_folder(device, id);
		OWNED(text) char *log = xasprintf("%s/log", folder);
		struct stat status;
		bytes += stat(log, &status) == 0 ? status.st_size : 0;
		if ((age >= JOBS_KEPT || bytes > LOG_BYTES_KEPT) && is_job_id(id) && !job_find(id))
			file_remove(folder);
	}
}

/* A job's folder: what was asked (job.json), how it ended (exit.json), and its output. */
#pragma once

#include "supervisor/fleet/device.h"

#define JOB_ID_SIZE 20

/* Ids sort by time, and one device's by age even if the clock is set back. */
void record_new_id(struct device *device, char out[static JOB_ID_SIZE]);

char *record_folder(const struct device *device, const char *job_id);

/* Makes the folder, and stores `header` there with the format's version. */
bool record_create(struct device *device, const char *job_id, json_t *header, struct error *err);
/* For a job whose jail could not write its own. What the disk refuses is kept in memory. */
void record_save_exit(const struct device *device, const char *job_id, json_t *exit);

/* The configured device that has this job's folder, or NULL. */
struct device *record_find(const char *job_id);
/* NULL if it is missing, damaged, or of a later format. `name` is "job" or "exit". */
json_t *record_load(const struct device *device, const char *job_id, const char *name);

/* Removes the oldest jobs once there are too many or they take too much room. */
void record_prune(struct device *device, uint64_t newest_bytes);

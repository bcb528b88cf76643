/* Work that may take long: from the queue, through its steps, to an outcome that is stored. */
#pragma once

#include "supervisor/fleet/fleet.h"
#include "supervisor/fleet/locks.h"
#include "supervisor/fleet/queue.h"
#include "supervisor/fleet/record.h"
#include "supervisor/fleet/upload.h"

struct job;

struct job_watcher {
	/* It has printed something or moved on; see `job->status`. May be NULL. */
	void (*progressed)(struct job_watcher *watcher, const struct job *job);
	/* The watcher is already detached, and the job is freed afterwards. */
	void (*finished)(struct job_watcher *watcher, const struct job *job);
	struct job *job;
	LIST_ENTRY(job_watcher) link;
};

struct job_step {
	/* Returns false if it goes on, and will call job_resume() from the loop. */
	bool (*run)(struct job *job);
	bool even_after_failure;
};

/* Who asks for a job, and any firmware that they bring. The job holds each. */
struct job_order {
	struct origin *origin;
	struct upload *image, *elf;
	bool is_tied; /* It is dropped if its client leaves before its turn. */
};

/* A job runs one command (task.h), or other jobs (plan.h). */
struct job_kind {
	/* What it needs under the config in force; NULL if that does not allow it. */
	json_t *(*locks)(const struct job *job, struct error *err);
	/* It has its turn. */
	const struct job_step *(*begin)(struct job *job);
	void (*release)(struct job *job);
};

struct job {
	char id[JOB_ID_SIZE];
	const struct job_kind *kind; /* NULL if it is read back from disk. */
	const char *name;            /* That of its action, or "deploy". */
	struct device *device;       /* In whose folder its record is. */
	struct job_order order;
	struct job *parent; /* Whose locks it runs under, or NULL. */
	json_t *parts;      /* Its own children so far: {job_id, device_id, stage}. */
	bool is_batch;      /* It was asked of `devices`, even if only one fitted. */
	char status[384];   /* For a progress report. */

	/* The outcome, as it comes together. */
	json_t *header, *exit; /* As in its record. */
	json_t *output;        /* The worker's summary. */
	bool failed;
	bool sandbox_to_blame; /* A limit or a denial; `err` says which. */
	const char *cause;     /* Of a flash that failed before its command could run. */
	struct error err;
	char *warning;

	struct ticket ticket;
	const struct job_step *step; /* The next one; NULL while queued. */
	ev_timer timer;
	LIST_HEAD(, job_watcher) watchers;
	TAILQ_ENTRY(job) link;

	struct plan *plan;

	/* For a job that runs a command. */
	enum action action;
	const struct device_config *config; /* Held, from its turn on. */
	int64_t timeout_ms;                 /* The caller's own, or 0. */
	json_t *arguments;
	struct pin pin;
	struct device *console; /* Set while it holds the console. */
	struct port_place port;
	char *contested_node; /* Where the board was when another flash had its port; or NULL. */
	struct bootloader_wait {
		int64_t since_ms; /* 0 unless the board was told to start its bootloader. */
		int64_t flashed_ms;
		bool has_left;
		long tenant;
		struct stat node;
	} bootloader;
	bool has_begun, lent_port;
	int locks[2]; /* Of the device, and of its port. */
	struct exchange exchange, marking;
	struct board_waiter board_waiter;
	struct job_watcher reset_watcher;
	struct jail jail;
};

/* NULL if the device has too many already, or the supervisor is stopping. */
struct job *job_new(const struct job_kind *kind, const char *name, struct device *device,
		    const struct job_order *order, struct error *err);
struct job *job_new_part(const struct job_kind *kind, const char *name, struct device *device,
			 struct job *parent);
/* Takes `locks`. Nothing happens before the loop runs again, so the caller has time to watch it. */
void job_enqueue(struct job *job, json_t *locks, enum pool pool);

/* A job that is queued or running. */
struct job *job_find(const char *id);
/* Goes through them, oldest first. NULL gives the first. */
const struct job *job_next(const struct job *job);
/* As job_find(), or else a stored one, which finishes again with the outcome that it had. */
struct job *job_recall(const char *id, struct error *err);

void job_watch(struct job *job, struct job_watcher *watcher);
void job_unwatch(struct job_watcher *watcher); /* Accepts one that is detached. */

/* Unless `force` is set, this fails and changes nothing while a flasher of the job's is running. */
bool job_cancel(struct job *job, bool force, struct error *err);
/* Ends all of it but its running flashers, which finish. */
void job_wind_down(struct job *job);
bool job_is_queued(const struct job *job);
/* Its command is over, or stored; the outcome is moments away. */
bool job_is_ending(const struct job *job);

/* The name by which replies know it, as "build_firmware". */
const char *job_tool(const struct job *job);

/* The error that it ends with, for that device, if it is cancelled. */
struct error job_cancellation(const struct job *job, const char *device_id);
/* `entry` is {result, ...}, and is taken. */
void job_audit(const struct job *job, const char *device_id, json_t *entry);

void jobs_reconfigure(void);
/* From here on none is taken. */
void jobs_wind_down(void);
bool jobs_are_taken(struct error *err);
void jobs_untie(const struct origin *origin);
bool jobs_wait_for(const struct device *device);
bool jobs_exist(void);
int64_t jobs_last_ended_ms(void); /* On the steady clock. */
json_t *jobs_flashing(void);      /* The ids of those devices. */
/* Is any left, but for flashes that their jails will finish alone? */
bool jobs_need_waiting_for(void);

/* For the steps. Only the first failure, and the first warning, count. */
#define JOB_OF(its_exchange) CONTAINER_OF(its_exchange, struct job, exchange)
const struct command_config *job_command(const struct job *job);
void job_resume(struct job *job);
void job_fail(struct job *job, const struct error *err);
void job_warn(struct job *job, const char *what, const struct error *err);
void job_report(struct job *job, const char *status);
/* Each runs the current step again, shortly or at job_wake(), and returns false as that must. */
bool job_retry_step(struct job *job, const char *status);
bool job_suspend_step(struct job *job);
void job_wake(struct job *job);

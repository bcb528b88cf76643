#include "supervisor/fleet/vigil.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proto/file.h"
#include "supervisor/fleet/diagnosis.h"
#include "supervisor/fleet/latest.h"

#define KEPT_MS 3000
#define ROUND_MS 250
#define LOOKS_PER_ROUND 64
#define JUDGINGS_MAX 8
#define REST_MS 1000
#define REST_PER_WORK 4 /* A judging reads all since the boot, so a long log gets fewer. */

static struct judging {
	struct diagnosis diagnosis;
	struct device *device; /* NULL while it is free. */
	int64_t began_ms;
} judgings[JUDGINGS_MAX];

static ev_timer next_round;
static int64_t kept_until_ms;
static size_t next_device;
static bool has_ended;

static bool is_listening(const struct device *device)
{
	if (!device->config)
		return false;
	const struct device *console = fleet_console(device->config);
	return console->capture.port == PORT_OPEN && console->worker.state == WORKER_UP &&
	       !capture_is_lent(console) && !console->console_in_use && !console->is_booting &&
	       !device_activity(device);
}

/* As for diagnose_device, a job that failed or is not accounted for outranks the console. */
static bool is_for_console_to_tell(const struct device_config *config)
{
	OWNED(json) json_t *failure = latest_failure(config);
	OWNED(text) char *flash_id = latest_awaited(config);
	return !failure && !flash_id;
}

/* The name and size of the newest segment; NULL without one. */
static char *log_extent(const struct device *device)
{
	const struct device *console = fleet_console(device->config);
	const char *folder = get_text(console->capture.settings, "log_folder");
	OWNED(json) json_t *paths = folder_paths(folder);
	for (size_t i = json_array_size(paths); i-- > 0;) {
		const char *path = json_string_value(json_array_get(paths, i));
		const char *name = basename(path);
		struct stat status;
		if (same_text(strrchr(name, '.'), ".seg") && stat(path, &status) == 0)
			return xasprintf("%s %lld", name, (long long)status.st_size);
	}
	return NULL;
}

static void on_judged(struct diagnosis *diagnosis, json_t *result, const struct error *err)
{
	struct judging *judging = CONTAINER_OF(diagnosis, struct judging, diagnosis);
	struct device *device = TAKE(judging->device);
	int64_t now_ms = clock_steady_ms();
	device->vigil.rests_until_ms =
		now_ms + MAX(REST_MS, REST_PER_WORK * (now_ms - judging->began_ms));
	if (!result || !is_listening(device))
		release_text(&device->vigil.judged_log);
	else if (!same_text(get_text(result, "verdict"), "UNKNOWN") &&
		 is_for_console_to_tell(device->config))
		latest_note_verdict(device->config, result);
}

static void look_at(struct device *device, struct judging *judging)
{
	struct vigil *vigil = &device->vigil;
	if (vigil->rests_until_ms > clock_steady_ms() || !is_listening(device))
		return;
	vigil->rests_until_ms = clock_steady_ms() + REST_MS;
	OWNED(text) char *log = log_extent(device);
	if (!log || same_text(log, vigil->judged_log) || !is_for_console_to_tell(device->config))
		return;
	free(vigil->judged_log);
	vigil->judged_log = TAKE(log);
	vigil->rests_until_ms = NEVER;
	*judging = (struct judging){ { .done = on_judged }, device, clock_steady_ms() };
	diagnosis_overhear(&judging->diagnosis, device->config);
}

static struct judging *free_judging(void)
{
	for (size_t i = 0; i < COUNT(judgings); i++) {
		if (!judgings[i].device)
			return &judgings[i];
	}
	return NULL;
}

static void on_round(struct ev_loop *loop, ev_timer *timer, int events)
{
	const struct config *config = fleet_config();
	size_t looks = MIN(config->device_count, LOOKS_PER_ROUND);
	for (struct judging *judging; looks && (judging = free_judging()); looks--) {
		next_device = (next_device + 1) % config->device_count;
		look_at(fleet_device(&config->devices[next_device]), judging);
	}
	if (clock_steady_ms() < kept_until_ms)
		timer_start(timer, ROUND_MS);
}

void vigil_keep(void)
{
	if (has_ended)
		return;
	kept_until_ms = clock_steady_ms() + KEPT_MS;
	if (ev_is_active(&next_round) || ev_is_pending(&next_round))
		return;
	timer_init(&next_round, on_round, NULL);
	timer_start(&next_round, 0);
}

void vigil_end(void)
{
	has_ended = true;
	timer_stop(&next_round);
	for (size_t i = 0; i < COUNT(judgings); i++)
		diagnosis_stop(&judgings[i].diagnosis);
}

#include "supervisor/fleet/scan.h"

#include <arpa/inet.h>

#include "supervisor/fleet/fleet.h"
#include "supervisor/fleet/journal.h"
#include "supervisor/fleet/roster.h"

#define PATIENT_HELLO_MS 6000 /* A full board is silent for 5 s before it says so. */
#define SURVEY_WITHIN_MS 3600000

static struct {
	json_t *targets; /* By "host:port". */
	bool wants_features;
	struct sweep scan;
	struct survey survey;
} second_look;

json_t *scan_targets(const char *prefix, int64_t first, int64_t last, int64_t port)
{
	json_t *targets = json_array();
	for (int64_t host = first; host <= last; host++)
		json_array_append_new(targets, json_pack("{so sI}", "host",
							 json_sprintf("%s.%d", prefix, (int)host),
							 "port", (json_int_t)port));
	return targets;
}

json_t *scan_ids(const json_t *boards)
{
	OWNED(json) json_t *uids = json_object();
	size_t index;
	json_t *board;
	json_array_foreach(boards, index, board)
		set_flag(uids, get_text(board, "uid") ?: "", true);
	const struct config *config = fleet_config();
	json_t *ids = json_array();
	for (size_t i = 0; i < config->device_count; i++) {
		if (config->devices[i].board.uid && get_flag(uids, config->devices[i].board.uid))
			json_array_append_new(ids, json_string(config->devices[i].id));
	}
	return ids;
}

struct survey scan_survey(void (*done)(struct survey *survey, json_t *outcomes,
				       const struct error *err))
{
	return (struct survey){ .timeout_ms = (int64_t)SCAN_FEATURE_TIMEOUT_S * 1000,
				.until_ms = clock_steady_ms() + SURVEY_WITHIN_MS,
				.at_once = SURVEY_AT_ONCE,
				.done = done };
}

/* A scan could take such a board for another, to which its policy would not apply. */
static bool is_known_only_by_name(const struct device_config *device)
{
	return device->board.is_configured && device->board.host &&
	       !get_text(device->micros, "uid") &&
	       inet_pton(AF_INET, device->board.host, &(struct in_addr){ 0 }) != 1;
}

/* A connection that we keep may take up a board's last slot. */
static void release_if_idle(const struct device_config *board)
{
	struct remote *remote = &fleet_device(board)->remote;
	if (TAILQ_EMPTY(&remote->worker.exchanges))
		remote_configure(remote, NULL);
}

void scan_start(struct sweep *sweep, json_t *body)
{
	const struct config *config = fleet_config();
	json_t *names = json_array();
	for (size_t i = 0; i < config->device_count; i++) {
		const struct device_config *device = &config->devices[i];
		if (device->abilities & CAN_MICROS)
			release_if_idle(device);
		if (is_known_only_by_name(device))
			json_array_append_new(names,
					      json_pack("{ss sI}", "host", device->board.host,
							"port", (json_int_t)device->board.port));
	}
	json_object_set_new(body, "names", names);
	sweep_start(sweep, MSG_MICROS_SCAN, body);
}

static void on_surveyed(struct survey *survey, json_t *outcomes, const struct error *err)
{
	if (err)
		journal_notice("micros_discovery", NULL, err->message);
}

static void on_looked_again(struct sweep *sweep, json_t *result, const struct error *err)
{
	const json_t *boards = json_object_get(result, "boards");
	release_json(&second_look.targets);
	if (!json_array_size(boards))
		return;
	struct error failure;
	OWNED(text) char *summary = xasprintf("found %zu more boards", json_array_size(boards));
	journal_notice("micros_discovery", NULL,
		       roster_remember(result, &failure) ? summary : failure.message);
	if (!second_look.wants_features)
		return;
	survey_cancel(&second_look.survey);
	second_look.survey = scan_survey(on_surveyed);
	survey_start(&second_look.survey, scan_ids(boards));
}

/* One that is under way begins again, with these hosts added. */
static void look_again(const json_t *slow, bool wants_features)
{
	second_look.wants_features =
		wants_features || (second_look.targets && second_look.wants_features);
	second_look.targets = second_look.targets ?: json_object();
	size_t index;
	json_t *target;
	json_array_foreach(slow, index, target) {
		const char *host = get_text(target, "host");
		OWNED(text) char *key =
			xasprintf("%s:%d", host ?: "", (int)get_int(target, "port"));
		if (host)
			json_object_set(second_look.targets, key, target);
	}
	json_t *targets = json_array();
	const char *place;
	json_object_foreach(second_look.targets, place, target)
		json_array_append(targets, target);
	sweep_cancel(&second_look.scan);
	second_look.scan = (struct sweep){ .done = on_looked_again, .is_second_look = true };
	scan_start(&second_look.scan, json_pack("{so si si}", "targets", targets, "timeout_ms",
						SCAN_TIMEOUT_MS, "talk_ms", PATIENT_HELLO_MS));
}

bool scan_conclude(const json_t *result, bool wants_features, struct error *err)
{
	if (json_array_size(json_object_get(result, "slow")))
		look_again(json_object_get(result, "slow"), wants_features);
	return roster_remember(result, err);
}

void scan_stop(void)
{
	sweep_cancel(&second_look.scan);
	survey_cancel(&second_look.survey);
	release_json(&second_look.targets);
}

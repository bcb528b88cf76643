#include "supervisor/fleet/survey.h"

#include <stdlib.h>

#include "config/micros/feature_record.h"
#include "supervisor/fleet/features.h"
#include "supervisor/fleet/fleet.h"
#include "supervisor/fleet/lookup.h"
#include "supervisor/fleet/roster.h"
#include "supervisor/fleet/task.h"

struct visit {
	struct survey *survey;
	const char *id;
	struct ticket ticket;
	ev_timer patience;
	struct pin pin;
	struct exchange exchange;
	struct remote *woken; /* Its worker, if that was started for this. */
	char *key;
	LIST_ENTRY(visit) link;
};

static void end_visit(struct visit *visit)
{
	exchange_cancel(&visit->exchange);
	if (visit->woken) /* Or a pass over hundreds of boards would leave hundreds of them. */
		remote_configure(visit->woken, NULL);
	timer_stop(&visit->patience);
	queue_leave(&visit->ticket);
	fleet_unpin(&visit->pin);
	LIST_REMOVE(visit, link);
	free(visit->key);
	free(visit);
}

/* Takes `outcome`. */
static void conclude(struct visit *visit, json_t *outcome)
{
	struct survey *survey = visit->survey;
	json_object_set_new(survey->outcomes, visit->id, outcome);
	OWNED(text) char *message = xasprintf("inspected %zu of %zu boards: %s", ++survey->ended,
					      json_array_size(survey->ids), visit->id);
	end_visit(visit);
	timer_start(&survey->step, 0);
	if (survey->progressed)
		survey->progressed(survey, message);
}

static void fail_visit(struct visit *visit, const struct error *err)
{
	conclude(visit, json_pack("{so}", "error", error_to_json(err)));
}

static json_t *functions_in(const json_t *record, const char *module_name)
{
	json_t *module = find_item(json_object_get(record, "modules"), "name", module_name);
	return json_object_get(module, "functions");
}

/* For each module whose help failed. Gives a warning that names them, or NULL. */
static json_t *keep_old_functions(json_t *result, const struct visit *visit)
{
	OWNED(buffer) struct buffer names = { 0 };
	size_t index;
	json_t *module;
	json_array_foreach(json_object_get(result, "modules"), index, module) {
		const char *name = get_text(module, "name");
		if (!name || !get_flag(module, "help_failed"))
			continue;
		const json_t *all = features_now();
		const json_t *old =
			json_object_get(all, visit->key) ?: json_object_get(all, visit->id);
		json_object_set(module, "functions", functions_in(old, name));
		buffer_printf(&names, "%s%s", names.length ? ", " : "", name);
	}
	return names.length
		       ? json_sprintf(
				 "`help` failed for %s. Any functions known from before are kept.",
				 names.data)
		       : NULL;
}

static void on_features(struct exchange *exchange, json_t *result, const struct error *err)
{
	struct visit *visit = CONTAINER_OF(exchange, struct visit, exchange);
	if (!result) {
		fail_visit(visit, err);
		return;
	}
	json_object_set_new(result, "discoveredAt", clock_json(clock_wall_ms()));
	json_t *warning = keep_old_functions(result, visit);
	json_t *record = feature_record_tidied(result);
	json_object_set_new(visit->survey->learnt, visit->key, json_copy(record));
	json_object_set_new(record, "warning", warning);
	conclude(visit, record);
}

/* Asking a module for help loads it, so a lease keeps others from that too. */
static bool may_visit(const struct survey *survey, const struct device_config *board,
		      struct error *err)
{
	const struct lease *lease = lease_on(board);
	if (lease && !(survey->claimant.origin && lease_is_held_by(lease, &survey->claimant)))
		return lease_refuse(lease, board->id, err);
	return roster_check_address(board, err);
}

static void on_granted(struct ticket *ticket)
{
	struct visit *visit = CONTAINER_OF(ticket, struct visit, ticket);
	const struct survey *survey = visit->survey;
	struct error err;
	timer_stop(&visit->patience);
	const struct device_config *board = lookup_config(visit->id, CAN_MICROS, &err);
	if (!board || !may_visit(survey, board, &err)) {
		fail_visit(visit, &err);
		return;
	}
	fleet_pin(&visit->pin, board);
	visit->key = xstrdup(features_key(board));
	struct remote *remote = fleet_remote(board);
	visit->woken = remote->worker.wanted ? NULL : remote;
	json_t *body =
		json_pack("{sI ss*}", "timeout_ms", (json_int_t)survey->timeout_ms, "password",
			  survey->password ?: roster_password(board, survey->claimant.origin));
	set_flag(body, "with_unloaded", survey->with_unloaded);
	remote_ask(remote, &visit->exchange, MSG_MICROS_FEATURES, body, on_features);
}

static void on_impatience(struct ev_loop *loop, ev_timer *timer, int events)
{
	struct error err;
	fail(&err, ERR_BUSY, "Call discover_commands for this one.",
	     "Its turn did not come in time.");
	fail_visit(timer->data, &err);
}

static void begin_visit(struct survey *survey, const char *id)
{
	struct visit *visit = xcalloc(1, sizeof(*visit));
	*visit = (struct visit){ .survey = survey, .id = id };
	LIST_INSERT_HEAD(&survey->visits, visit, link);
	json_object_set_new(survey->outcomes, id, json_null()); /* Keeps them in order. */
	timer_init(&visit->patience, on_impatience, visit);
	struct error err;
	const struct device_config *board = lookup_config(id, CAN_MICROS, &err);
	int64_t left_ms = survey->until_ms - clock_steady_ms();
	if (!board) {
		fail_visit(visit, &err);
		return;
	}
	timer_start(&visit->patience, left_ms > 0 ? left_ms : 0);
	if (left_ms > 0)
		queue_enter(&visit->ticket, json_pack("[o]", lock_of_console(board)),
			    POOL_UNLIMITED, on_granted);
}

static bool finish(struct survey *survey, struct error *err)
{
	OWNED(json) json_t *learnt = TAKE(survey->learnt);
	struct visit *next;
	for (struct visit *visit = LIST_FIRST(&survey->visits); visit; visit = next) {
		next = LIST_NEXT(visit, link);
		end_visit(visit);
	}
	timer_stop(&survey->step);
	release_json(&survey->ids);
	release_json(&survey->outcomes);
	return !json_object_size(learnt) || features_change(learnt, err);
}

static void on_step(struct ev_loop *loop, ev_timer *timer, int events)
{
	struct survey *survey = timer->data;
	size_t count = json_array_size(survey->ids);
	while (survey->begun < count && survey->begun - survey->ended < survey->at_once)
		begin_visit(survey,
			    json_string_value(json_array_get(survey->ids, survey->begun++)));
	if (survey->ended < count)
		return;
	OWNED(json) json_t *outcomes = TAKE(survey->outcomes);
	struct error err;
	bool is_saved = finish(survey, &err);
	survey->done(survey, outcomes, is_saved ? NULL : &err);
}

void survey_start(struct survey *survey, json_t *ids)
{
	survey->ids = ids;
	survey->outcomes = json_object();
	survey->learnt = json_object();
	survey->begun = survey->ended = 0;
	timer_init(&survey->step, on_step, survey);
	timer_start(&survey->step, 0);
}

void survey_cancel(struct survey *survey)
{
	if (survey->ids)
		finish(survey, &(struct error){ 0 });
}

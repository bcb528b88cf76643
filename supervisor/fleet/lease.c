#include "supervisor/fleet/lease.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proto/file.h"
#include "supervisor/fleet/audit.h"
#include "supervisor/fleet/fleet.h"
#include "supervisor/fleet/job.h"
#include "supervisor/fleet/journal.h"
#include "supervisor/fleet/locks.h"
#include "supervisor/fleet/state.h"

#define LEASES_FILE "leases.json"
#define LEASES_FORMAT_VERSION 1
#define STORED_END_SLACK 20 /* A renewal is stored once it has gained this fraction of the ttl. */

static TAILQ_HEAD(, lease) leases = TAILQ_HEAD_INITIALIZER(leases);
static void (*on_freed)(void);
static int64_t last_ended_ms;
static char *known_file; /* Its identity when it was last read or written; NULL before. */

static int64_t time_left(const struct lease *lease)
{
	return MAX(0, lease->ends_ms - clock_steady_ms());
}

static void store(void)
{
	json_t *stored = json_array();
	struct lease *lease;
	TAILQ_FOREACH(lease, &leases, link) {
		if (lease->is_tied)
			continue;
		json_t *json = json_pack("{ss ss ss}", "token", lease->token, "device_id",
					 lease->device_id, "session", lease->session);
		set_text(json, "holder", lease->holder);
		set_int(json, "uid", lease->uid);
		set_int(json, "ttl_ms", lease->ttl_ms);
		set_int(json, "ends_ms", clock_wall_ms() + time_left(lease));
		json_array_append_new(stored, json);
		lease->stored_end_ms = lease->ends_ms;
	}
	OWNED(json) json_t *document =
		json_pack("{si so}", "version", LEASES_FORMAT_VERSION, "leases", stored);
	OWNED(text) char *path = state_path(LEASES_FILE);
	if (!state_make(state_own_folders()->state, &(struct error){ 0 }) ||
	    !file_save_json(path, document))
		journal_notice("storage_error", NULL, "the leases could not be stored");
	free(known_file);
	known_file = file_identity(path) ?: xstrdup("");
}

static bool is_in_use(const struct lease *lease)
{
	const struct device_config *config = config_device(fleet_config(), lease->device_id);
	return config && (fleet_device(config)->pins || fleet_console(config)->pins ||
			  jobs_wait_for(fleet_device(config)));
}

/* Work on its board is use, so its time starts again when that is over. */
static void review(struct lease *lease)
{
	if (is_in_use(lease)) {
		lease_renew(lease, lease->ttl_ms);
		timer_start(&lease->expiry, LOCK_POLL_MS);
	} else if (time_left(lease)) {
		timer_start(&lease->expiry, time_left(lease));
	} else {
		json_t *entry =
			json_pack("{ss ss ss}", "action", "reserve_device", "device_id",
				  lease->device_id, "result", lease->is_tied ? "ended" : "expired");
		set_text(entry, "holder", lease->holder);
		audit_write(NULL, entry);
		lease_end(lease);
	}
}

static void on_expiry(struct ev_loop *loop, ev_timer *timer, int events)
{
	struct lease *lease = timer->data;
	if (lease->is_tied || !leases_catch_up())
		review(lease);
}

static void end_in(struct lease *lease, int64_t left_ms)
{
	lease->ends_ms = clock_steady_ms() + left_ms;
	timer_start(&lease->expiry, left_ms);
}

static struct lease *enlist(const char *device_id, const char *session)
{
	struct lease *lease = xcalloc(1, sizeof(*lease));
	lease->device_id = xstrdup(device_id);
	snprintf(lease->session, sizeof(lease->session), "%s", session);
	timer_init(&lease->expiry, on_expiry, lease);
	TAILQ_INSERT_TAIL(&leases, lease, link);
	return lease;
}

static void restore(const json_t *json)
{
	/* A clock that was set back must not make a lease longer than was asked. */
	int64_t left_ms = MIN(get_int(json, "ends_ms") - clock_wall_ms(), get_int(json, "ttl_ms"));
	if (left_ms <= 0 || !get_text(json, "token") || !get_text(json, "device_id"))
		return;
	struct lease *lease = enlist(get_text(json, "device_id"), get_text(json, "session") ?: "");
	snprintf(lease->token, sizeof(lease->token), "%s", get_text(json, "token"));
	lease->holder = xstrdup(get_text(json, "holder") ?: "someone");
	lease->uid = (uid_t)get_int(json, "uid");
	lease->ttl_ms = get_int(json, "ttl_ms");
	end_in(lease, left_ms);
	lease->stored_end_ms = lease->ends_ms;
}

static void forget(struct lease *lease)
{
	TAILQ_REMOVE(&leases, lease, link);
	timer_stop(&lease->expiry);
	free(lease->device_id);
	free(lease->holder);
	free(lease);
}

bool leases_catch_up(void)
{
	if (!state_own_folders()->state)
		return false;
	OWNED(text) char *path = state_path(LEASES_FILE);
	OWNED(text) char *identity = file_identity(path) ?: xstrdup("");
	if (same_text(identity, known_file))
		return false;
	free(known_file);
	known_file = TAKE(identity);
	OWNED(json) json_t *document = file_load_json(path);
	if (get_int(document, "version") != LEASES_FORMAT_VERSION)
		return false;
	struct lease *lease;
	TAILQ_FOREACH_SAFE(lease, &leases, link) {
		if (!lease->is_tied)
			forget(lease);
	}
	size_t index;
	json_t *json;
	json_array_foreach(json_object_get(document, "leases"), index, json)
		restore(json);
	if (on_freed)
		on_freed();
	return true;
}

struct lease *lease_on(const struct device_config *config)
{
	struct lease *lease = TAILQ_FIRST(&leases);
	for (; lease; lease = TAILQ_NEXT(lease, link)) {
		const struct device_config *leased =
			config_device(config->config, lease->device_id);
		if (leased && leased->port_owner == config->port_owner)
			break;
	}
	return lease;
}

struct lease *lease_by_token(const char *token)
{
	struct lease *lease = TAILQ_FIRST(&leases);
	while (lease && !same_text(lease->token, token))
		lease = TAILQ_NEXT(lease, link);
	return lease;
}

struct lease *lease_only_of(const struct claimant *claimant)
{
	struct lease *found = NULL;
	struct lease *lease;
	TAILQ_FOREACH(lease, &leases, link) {
		if (!lease_is_held_by(lease, claimant))
			continue;
		if (found)
			return NULL;
		found = lease;
	}
	return found;
}

bool lease_is_held_by(const struct lease *lease, const struct claimant *claimant)
{
	const struct origin *origin = claimant->origin;
	return same_text(lease->token, claimant->token) || same_text(lease->token, origin->lease) ||
	       (lease->uid == origin->uid && same_text(lease->session, origin->session));
}

static int64_t seconds_left(const struct lease *lease)
{
	return (time_left(lease) + 999) / 1000;
}

json_t *lease_describe(const struct lease *lease)
{
	json_t *json = json_object();
	set_text(json, "holder", lease->holder);
	set_int(json, "remaining_s", seconds_left(lease));
	json_object_set_new(json, "expires_at", clock_json(clock_wall_ms() + time_left(lease)));
	return json;
}

bool lease_refuse(const struct lease *lease, const char *device_id, struct error *err)
{
	OWNED(text) char *term =
		lease->is_tied ? xstrdup("until its command ends")
			       : xasprintf("for another %lld s", (long long)seconds_left(lease));
	return fail(err, ERR_RESERVED,
		    "Queue for it with reserve_device and wait_ms, or pass the holder's lease. "
		    "Watching needs none.",
		    "device %s is reserved by %s %s", device_id, lease->holder, term);
}

void lease_renew(struct lease *lease, int64_t ttl_ms)
{
	bool has_new_ttl = ttl_ms != lease->ttl_ms;
	lease->ttl_ms = ttl_ms;
	end_in(lease, ttl_ms);
	if (!lease->is_tied &&
	    (has_new_ttl || lease->ends_ms - lease->stored_end_ms > ttl_ms / STORED_END_SLACK))
		store();
}

bool lease_admit(const char *device_id, const struct claimant *claimant, struct error *err)
{
	const struct device_config *config = config_device(fleet_config(), device_id);
	struct lease *lease = config ? lease_on(config) : NULL;
	if (!lease)
		return true;
	if (!lease_is_held_by(lease, claimant))
		return lease_refuse(lease, device_id, err);
	lease_renew(lease, lease->ttl_ms);
	return true;
}

struct lease *lease_new(const char *device_id, struct origin *origin, int64_t ttl_ms, bool is_tied)
{
	struct lease *lease = enlist(device_id, origin->session);
	token_make(lease->token);
	lease->holder = origin_describe(origin);
	lease->uid = origin->uid;
	lease->is_tied = is_tied;
	lease->tied_to = is_tied ? origin : NULL;
	lease_renew(lease, ttl_ms);
	return lease;
}

void lease_end(struct lease *lease)
{
	bool was_stored = !lease->is_tied;
	forget(lease);
	if (was_stored)
		store();
	last_ended_ms = clock_steady_ms();
	if (on_freed)
		on_freed();
}

void leases_untie(const struct origin *origin)
{
	struct lease *lease;
	TAILQ_FOREACH_SAFE(lease, &leases, link) {
		if (lease->tied_to != origin)
			continue;
		lease->tied_to = NULL;
		lease_renew(lease, 0);
	}
}

void leases_observe(void (*freed)(void))
{
	on_freed = freed;
}

int64_t leases_last_end_ms(void)
{
	leases_catch_up();
	int64_t end_ms = last_ended_ms;
	for (const struct lease *lease = TAILQ_FIRST(&leases); lease;
	     lease = TAILQ_NEXT(lease, link))
		end_ms = MAX(end_ms, clock_steady_ms() + time_left(lease) + 1);
	return end_ms;
}

/* The tool that takes and gives back leases, and the queue for them. */
#include <stdlib.h>

#include "supervisor/fleet/fleet.h"
#include "supervisor/fleet/job.h"
#include "supervisor/fleet/lookup.h"
#include "supervisor/tools/call.h"

#define ANY_ABILITY (FIRMWARE_ABILITIES | CAN_EMULATE | NETWORK_ABILITIES)
#define USUAL_TTL_S 600
#define TIED_TTL_S (24 * 60 * 60) /* The end of its connection is what ends it. */
#define TTL_S_MAX (7 * 24 * 60 * 60)
#define PROGRESS_EVERY_MS 1000

struct waiter {
	struct call *call;
	struct error refusal; /* The latest. */
	ev_timer patience, progress;
	TAILQ_ENTRY(waiter) link;
};

static TAILQ_HEAD(, waiter) waiters = TAILQ_HEAD_INITIALIZER(waiters);

static unsigned ability_for(const char *action)
{
	if (!action)
		return ANY_ABILITY;
	if (same_text(action, "flash") || same_text(action, "deploy"))
		return CAN_FLASH;
	return same_text(action, "build") ? CAN_BUILD : CAN_RESET;
}

static json_t *candidates(const struct call *call, struct error *err)
{
	const char *tag = get_text(call->arguments, "tag");
	if (tag && call_device_id(call)) {
		fail(err, ERR_ARGUMENT, "Pass one of them.", "device_id cannot stand beside tag");
		return NULL;
	}
	if (tag) {
		OWNED(json) json_t *selector =
			json_pack("[s+]", starts_with(tag, "tag:") ? "" : "tag:", tag);
		return lookup_many(selector, ability_for(get_text(call->arguments, "for")), err);
	}
	const struct device_config *config = lookup_config(call_device_id(call), ANY_ABILITY, err);
	return config ? json_pack("[s]", config->id) : NULL;
}

static void reply_with(struct call *call, const struct lease *lease)
{
	json_t *data = json_pack("{ss ss ss sI}", "device_id", lease->device_id, "action",
				 call->tool->name, "lease", lease->token, "ttl_s",
				 (json_int_t)(lease->ttl_ms / 1000));
	json_object_update_new(data, lease_describe(lease));
	set_text(call->arguments, "device_id", lease->device_id);
	call_succeed(call, data);
}

static bool is_amiss(const struct device_config *config)
{
	struct error fault;
	fleet_device_state(fleet_device(config), &fault);
	return fault.message[0];
}

/* Lower is better: a board that is plugged in, and then one with nothing to do. */
static int drawbacks(const struct device_config *config)
{
	const struct device *device = fleet_device(config);
	return 2 * is_amiss(config) + (device_activity(device) || device->pins);
}

/* One that asks by tag gets a further board, unless it shows the token of one that it has. */
static bool asks_to_renew(const struct call *call, const struct lease *lease)
{
	struct claimant claimant = call_claimant(call);
	if (get_text(call->arguments, "tag"))
		return same_text(lease->token, claimant.token ?: claimant.origin->lease);
	return lease_is_held_by(lease, &claimant);
}

/* The lease that the call gets now; else NULL, with ERR_RESERVED if waiting could help. */
static struct lease *try_reserving(struct call *call, struct error *err)
{
	OWNED(json) json_t *ids = jobs_are_taken(err) ? candidates(call, err) : NULL;
	int64_t ttl_ms = get_int(call->arguments, "ttl_s") * 1000;
	const struct device_config *best = NULL;
	const struct lease *soonest = NULL;
	size_t index;
	json_t *id;
	json_array_foreach(ids, index, id) {
		const struct device_config *config =
			config_device(fleet_config(), json_string_value(id));
		struct lease *lease = lease_on(config);
		if (lease && asks_to_renew(call, lease)) {
			lease_renew(lease, ttl_ms ?: lease->ttl_ms);
			return lease;
		}
		if (lease && (!soonest || lease->ends_ms < soonest->ends_ms))
			soonest = lease;
		if (!lease && (!best || drawbacks(config) < drawbacks(best)))
			best = config;
	}
	bool is_tied = get_flag(call->arguments, "tied");
	int64_t usual_s = is_tied ? TIED_TTL_S : USUAL_TTL_S;
	/* A dead board is always free, and would fail everyone who could have waited. */
	if (best && !(soonest && get_int(call->arguments, "wait_ms") && is_amiss(best)))
		return lease_new(best->id, call->caller->origin, ttl_ms ?: usual_s * 1000, is_tied);
	if (soonest)
		lease_refuse(soonest, call_device_id(call) ?: soonest->device_id, err);
	if (soonest && !best && json_array_size(ids) > 1)
		fail(err, err->kind, err->hint, "all %zu devices with that tag are reserved; %s",
		     json_array_size(ids), err->message);
	return NULL;
}

static void leave_queue(void *state, enum abandonment why)
{
	struct waiter *waiter = state;
	TAILQ_REMOVE(&waiters, waiter, link);
	timer_stop(&waiter->patience);
	timer_stop(&waiter->progress);
	free(waiter);
}

/* Returns whether it has been answered. */
static bool serve_waiter(struct waiter *waiter, bool is_last_chance)
{
	struct call *call = waiter->call;
	const struct lease *lease = try_reserving(call, &waiter->refusal);
	if (!lease && waiter->refusal.kind == ERR_RESERVED && !is_last_chance)
		return false;
	struct error err = waiter->refusal;
	leave_queue(waiter, CALLER_GONE);
	if (lease)
		reply_with(call, lease);
	else
		call_fail(call, &err, NULL);
	return true;
}

/* At once and oldest first, so that no newcomer can get in between. */
static void serve_queue(void)
{
	for (struct waiter *waiter = TAILQ_FIRST(&waiters); waiter;) {
		struct waiter *next = TAILQ_NEXT(waiter, link);
		waiter = serve_waiter(waiter, false) ? TAILQ_FIRST(&waiters) : next;
	}
}

static void on_impatience(struct ev_loop *loop, ev_timer *timer, int events)
{
	serve_waiter(timer->data, true);
}

static void on_progress_due(struct ev_loop *loop, ev_timer *timer, int events)
{
	struct waiter *waiter = timer->data;
	timer_start(timer, PROGRESS_EVERY_MS);
	waiter->call->events->progressed(waiter->call, waiter->refusal.message);
	if (waiter == TAILQ_FIRST(&waiters)) /* A reload may have added a board, or removed one. */
		serve_queue();
}

static void take(struct call *call)
{
	struct waiter *waiter = xcalloc(1, sizeof(*waiter));
	waiter->call = call;
	timer_init(&waiter->patience, on_impatience, waiter);
	timer_init(&waiter->progress, on_progress_due, waiter);
	serve_queue();
	TAILQ_INSERT_TAIL(&waiters, waiter, link);
	int64_t wait_ms = get_int(call->arguments, "wait_ms");
	if (serve_waiter(waiter, !wait_ms))
		return;
	leases_observe(serve_queue);
	call->abandon = leave_queue;
	call->state = waiter;
	timer_start(&waiter->patience, wait_ms);
	timer_start(&waiter->progress, 0);
}

/* By its token if there is one; else one of the named devices', the caller's own first. */
static bool find_to_release(const struct call *call, struct lease **out, struct error *err)
{
	struct claimant claimant = call_claimant(call);
	const char *token = claimant.token ?: claimant.origin->lease;
	*out = token ? lease_by_token(token) : lease_only_of(&claimant);
	if ((token || *out) && !call_device_id(call) && !get_text(call->arguments, "tag"))
		return true;
	OWNED(json) json_t *ids = candidates(call, err);
	struct lease *found = NULL;
	size_t index;
	json_t *id;
	json_array_foreach(ids, index, id) {
		struct lease *lease =
			lease_on(config_device(fleet_config(), json_string_value(id)));
		if (lease && lease == *out)
			return true;
		if (lease && (!found || lease_is_held_by(lease, &claimant)))
			found = lease;
	}
	*out = found;
	return ids;
}

static bool may_release(const struct call *call, const struct lease *lease, struct error *err)
{
	struct claimant claimant = call_claimant(call);
	if (!lease || lease_is_held_by(lease, &claimant))
		return true;
	lease_refuse(lease, lease->device_id, err);
	if (!get_flag(call->arguments, "force"))
		return fail(err, ERR_RESERVED, "Pass its lease, or force to break it.", "%s",
			    err->message);
	return lease->uid == claimant.origin->uid || origin_is_admin(claimant.origin) ||
	       fail(err, ERR_FORBIDDEN, "Ask the holder, or wait for it with wait_ms.",
		    "only its owner or root may break a lease: %s", err->message);
}

static void give_back(struct call *call)
{
	struct error err;
	struct lease *lease;
	if (!find_to_release(call, &lease, &err) || !may_release(call, lease, &err)) {
		call_fail(call, &err, NULL);
		return;
	}
	if (lease) { /* For the audit log. */
		set_text(call->arguments, "device_id", lease->device_id);
		set_text(call->arguments, "holder", lease->holder);
	}
	OWNED(text) char *token = xstrdup(lease ? lease->token : "");
	call_succeed(call, json_pack("{ss? ss sb}", "device_id", call_device_id(call), "action",
				     call->tool->name, "released", lease != NULL));
	if ((lease = lease_by_token(token)))
		lease_end(lease);
}

static void reserve_device(struct call *call)
{
	if (get_flag(call->arguments, "release"))
		give_back(call);
	else
		take(call);
}

/* clang-format off */
static const struct tool tools[] = {
	{ .name = "reserve_device", .title = "Reserve Device",
	  .doc = "Takes a lease on a board: others may then watch it, but not command it unless they "
		 "pass data.lease. Each use renews it. Release it when you are done.",
	  .params = FIELDS(
		OPTIONAL_DEVICE_ID_PARAM,
		{ "tag", FIELD_TEXT, .max = 68, .doc = "In place of device_id: any free board with it." },
		{ "ttl_s", FIELD_INT, .min = 1, .max = TTL_S_MAX,
		  .doc = "It expires after this long without use. Default: 600, or what it had." },
		{ "wait_ms", FIELD_INT, .max = FIELD_MS_MAX, .doc = "Queue for it this long." },
		{ "release", FIELD_BOOL, .doc = "Give it back." },
		{ "force", FIELD_BOOL, .doc = "With release: break another client's lease." },
		{ "for", FIELD_TEXT, .doc = "What a board with the tag must be able to do.", .is_unlisted = true,
		  .choices = CHOICES("build", "flash", "reset", "deploy") },
		{ "tied", FIELD_BOOL, .doc = "It ends with this connection.", .is_unlisted = true }),
	  .takes_lease = true, .is_audited = true, .run = reserve_device },
	{ 0 },
};
/* clang-format on */

const struct tool_family reserve_family = { tools, FIRMWARE_ABILITIES | NETWORK_ABILITIES };

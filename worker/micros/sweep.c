/* Scans and status probes: short visits to many hosts at once. */
#include <stdlib.h>
#include <sys/param.h>

#include "proto/clock.h"
#include "worker/micros/peer.h"
#include "worker/micros/requests.h"
#include "worker/micros/wire.h"

#define VISITS_MAX 4096
#define AT_ONCE_MAX 768 /* Within the usual limit of 1024 open files. */
#define TALK_BYTES_MAX (64 * KIB)
#define PROMPT_MAX 256 /* Or the answer to `hello`. */
#define ATTEMPTS_MAX 2
#define BUSY_PAUSE_MS 500
#define REPORT_EVERY_MS 250

enum stage { WAITING, DIALLING, AWAITING_PROMPT, AWAITING_UID, OVER };

struct visit {
	char *host;
	int port;
	enum stage stage;
	int64_t due_ms; /* When it may begin, if it is WAITING; else when it is given up. */
	int attempts;
	struct peer peer;
	struct prompt prompt;
	bool wants_identity;
	bool is_open, was_busy, was_slow;
	char *uid, *address;
};

struct sweep {
	struct visit *visits;
	size_t count, over, under_way, at_once;
	int64_t timeout_ms, talk_ms;
};

static struct sweep new_sweep(const struct request *request, size_t count)
{
	int64_t at_once = get_int(request->body, "concurrency");
	count = MIN(count, VISITS_MAX);
	return (struct sweep){
		.visits = xcalloc(count + 1, sizeof(struct visit)),
		.count = count,
		.at_once = at_once > 0 ? MIN(at_once, AT_ONCE_MAX) : AT_ONCE_MAX,
		.timeout_ms = get_int(request->body, "timeout_ms"),
		.talk_ms = get_int(request->body, "talk_ms"),
	};
}

static void release_sweep(struct sweep *sweep)
{
	for (size_t i = 0; i < sweep->count; i++) {
		peer_close(&sweep->visits[i].peer);
		free(sweep->visits[i].host);
		free(sweep->visits[i].uid);
		free(sweep->visits[i].address);
	}
	free(sweep->visits);
}

/* Each of these gives the stage that the visit is in afterwards. */

static enum stage begin(const struct sweep *sweep, struct visit *visit)
{
	struct error ignored;
	visit->attempts++;
	visit->due_ms = clock_steady_ms() + sweep->timeout_ms;
	return peer_dial(&visit->peer, visit->host, visit->port, &ignored) ? DIALLING : OVER;
}

static enum stage dial(const struct sweep *sweep, struct visit *visit)
{
	struct error ignored;
	if (!peer_advance(&visit->peer, &ignored))
		return OVER;
	if (visit->peer.state != PEER_CONNECTED)
		return DIALLING;
	visit->is_open = true;
	visit->due_ms = clock_steady_ms() + MAX(sweep->talk_ms, sweep->timeout_ms);
	if (visit->wants_identity)
		return AWAITING_PROMPT;
	visit->address = peer_address(&visit->peer);
	return OVER;
}

/* `hello` needs no login. Nothing is sent to a service that shows no micrOS prompt. */
static enum stage talk(struct visit *visit)
{
	if (!peer_receive(&visit->peer) || visit->peer.received > TALK_BYTES_MAX)
		return OVER;
	OWNED(buffer) struct buffer line = { 0 };
	enum stage stage = visit->stage;
	for (enum wire_item item;
	     (item = wire_next(&visit->peer.inbox, &line, &visit->prompt)) != WIRE_INCOMPLETE;) {
		if (item == WIRE_PROMPT) {
			if (stage == AWAITING_UID || !peer_send(&visit->peer, "hello"))
				return OVER;
			stage = AWAITING_UID;
		} else if (stage == AWAITING_UID) {
			visit->uid = visit->uid ?: wire_uid(buffer_text(&line));
		} else if (same_text(buffer_text(&line), WIRE_BUSY)) {
			visit->was_busy = true;
			visit->due_ms = clock_steady_ms() + BUSY_PAUSE_MS;
			return visit->attempts < ATTEMPTS_MAX ? WAITING : OVER;
		} else if (item == WIRE_LINE && line.length) {
			return OVER; /* A board's first words are its prompt. */
		}
	}
	const struct buffer *rest = &visit->peer.inbox;
	return rest->length > PROMPT_MAX && !wire_is_quiet(rest) ? OVER : stage;
}

static enum stage next_stage(const struct sweep *sweep, struct visit *visit, int64_t now_ms)
{
	if (visit->stage == WAITING)
		return now_ms >= visit->due_ms && sweep->under_way < sweep->at_once
			       ? begin(sweep, visit)
			       : WAITING;
	if (peer_has_news(&visit->peer) && visit->stage == DIALLING)
		return dial(sweep, visit);
	enum stage stage = peer_has_news(&visit->peer) ? talk(visit) : visit->stage;
	if (now_ms < visit->due_ms)
		return stage;
	visit->was_slow = stage == AWAITING_PROMPT || stage == AWAITING_UID;
	return OVER;
}

static bool is_under_way(enum stage stage)
{
	return stage != WAITING && stage != OVER;
}

/* Moves each visit on as far as it can go. Returns when to look again at the latest. */
static int64_t go_round(struct sweep *sweep)
{
	int64_t now_ms = clock_steady_ms(), wake_ms = NEVER;
	for (struct visit *visit = sweep->visits; visit < sweep->visits + sweep->count; visit++) {
		if (visit->stage == OVER)
			continue;
		enum stage stage = next_stage(sweep, visit, now_ms);
		sweep->under_way += is_under_way(stage) - is_under_way(visit->stage);
		sweep->over += stage == OVER;
		if (is_under_way(visit->stage) && !is_under_way(stage)) {
			peer_close(&visit->peer);
			wake_ms = now_ms; /* One that was passed over may have its place. */
		}
		if (is_under_way(stage) || (stage == WAITING && visit->due_ms > now_ms))
			wake_ms = MIN(wake_ms, visit->due_ms);
		visit->stage = stage;
	}
	return wake_ms;
}

static bool visit_all(struct request *request, struct sweep *sweep, struct error *err)
{
	int64_t report_ms = 0;
	for (int64_t wake_ms = go_round(sweep); sweep->over < sweep->count;
	     wake_ms = go_round(sweep)) {
		if (clock_steady_ms() >= report_ms) {
			OWNED(text) char *progress =
				xasprintf("%zu of %zu hosts checked", sweep->over, sweep->count);
			request_report(request, progress);
			report_ms = clock_steady_ms() + REPORT_EVERY_MS;
		}
		if (!request_pump(request, wake_ms, err))
			return false;
	}
	return true;
}

static void add_to(json_t *result, const char *key, json_t *item)
{
	json_array_append_new(json_object_get(result, key), item);
}

static void add_finding(json_t *result, const struct visit *visit)
{
	if (visit->address)
		add_to(result, "names",
		       json_pack("{ss ss si}", "host", visit->host, "ip", visit->address, "port",
				 visit->port));
	if (!visit->wants_identity || !visit->is_open)
		return;
	add_to(result, "open_hosts", json_string(visit->host));
	if (visit->uid)
		add_to(result, "boards",
		       json_pack("{ss ss si ss}", "uid", visit->uid, "ip", visit->host, "port",
				 visit->port, "deviceName", visit->prompt.name));
	else if (visit->was_busy)
		add_to(result, "busy_hosts", json_string(visit->host));
	else if (visit->was_slow)
		add_to(result, "slow",
		       json_pack("{ss si}", "host", visit->host, "port", visit->port));
}

static void aim(struct visit *visits, size_t room, const json_t *targets, bool wants_identity)
{
	for (size_t i = 0; i < MIN(room, json_array_size(targets)); i++) {
		visits[i].host = xstrdup(get_text(json_array_get(targets, i), "host"));
		visits[i].port = get_int(json_array_get(targets, i), "port");
		visits[i].wants_identity = wants_identity;
	}
}

void micros_scan(struct request *request)
{
	const json_t *targets = json_object_get(request->body, "targets");
	const json_t *names = json_object_get(request->body, "names");
	size_t count = MIN(json_array_size(targets), VISITS_MAX);
	OWNED(sweep) struct sweep sweep = new_sweep(request, count + json_array_size(names));
	aim(sweep.visits, count, targets, true);
	aim(sweep.visits + count, sweep.count - count, names, false);
	struct error err;
	bool succeeded = visit_all(request, &sweep, &err);
	json_t *result = json_pack("{s[] s[] s[] s[] s[]}", "open_hosts", "boards", "busy_hosts",
				   "slow", "names");
	for (size_t i = 0; i < sweep.count; i++)
		add_finding(result, &sweep.visits[i]);
	request_answer(request, succeeded, result, &err);
}

void micros_probe(struct request *request)
{
	const json_t *targets = json_object_get(request->body, "targets");
	OWNED(sweep) struct sweep sweep = new_sweep(request, json_array_size(targets));
	aim(sweep.visits, sweep.count, targets, false);
	struct error err;
	bool succeeded = visit_all(request, &sweep, &err);
	json_t *online = json_array();
	for (size_t i = 0; i < sweep.count; i++)
		json_array_append_new(online, json_boolean(sweep.visits[i].is_open));
	request_answer(request, succeeded, json_pack("{so}", "online", online), &err);
}

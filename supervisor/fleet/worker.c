#include "supervisor/fleet/worker.h"

#include <assert.h>
#include <stdio.h>
#include <sys/param.h>

#include "supervisor/fleet/journal.h"

#define ANSWER_WITHIN_MS 5000 /* To say hello, and to answer beyond a watch's duration. */
/* The end of that time is a wait of its own, lest we were held up and the answer lies unread. */
#define LAST_CHANCE_MS 500
#define LEAVE_WITHIN_MS 1000
#define STABLE_AFTER_MS 5000
#define BACKOFF_FIRST_MS 50
#define QUICK_CRASHES_MAX 8
#define CRASHES_PER_REQUEST_MAX 4

/* What a result must hold before anything else in the supervisor sees it. */
static const struct {
	enum message_type request;
	const char *key;
	json_type type;
} required_members[] = {
	/* clang-format off */
	{ MSG_HTTP, "text", JSON_STRING },
	{ MSG_HTTP, "object", JSON_OBJECT },
	{ MSG_MARK, "cursor", JSON_STRING },
	{ MSG_LOCATE, "cursor", JSON_STRING },
	{ MSG_AWAIT, "cursor", JSON_STRING },
	{ MSG_READ, "cursor", JSON_STRING },
	{ MSG_READ, "lines", JSON_ARRAY },
	{ MSG_READ, "events", JSON_ARRAY },
	{ MSG_FOLLOW, "cursor", JSON_STRING },
	{ MSG_FOLLOW, "pieces", JSON_ARRAY },
	{ MSG_EXPECT, "cursor", JSON_STRING },
	{ MSG_EXPECT, "output", JSON_STRING },
	{ MSG_DIAGNOSE, "verdict", JSON_STRING },
	{ MSG_DIAGNOSE, "message", JSON_STRING },
	{ MSG_DIAGNOSE, "next_step", JSON_STRING },
	{ MSG_DIAGNOSE, "evidence", JSON_ARRAY },
	{ MSG_DIAGNOSE, "frames", JSON_ARRAY },
	{ MSG_JOB_OUTPUT, "stdout", JSON_STRING },
	{ MSG_JOB_OUTPUT, "stderr", JSON_STRING },
	{ MSG_JOB_LOG, "text", JSON_STRING },
	{ MSG_JOB_LOG, "next_offset", JSON_INTEGER },
	/* clang-format on */
};

static void step(struct worker *worker, enum worker_event event);

static void note_fault(struct worker *worker, const char *what)
{
	if (!worker->fault[0])
		snprintf(worker->fault, sizeof(worker->fault), "%s", what);
}

static void blame(struct worker *worker, const char *what)
{
	note_fault(worker, what);
	step(worker, ON_FAULT);
}

static void detach(struct exchange *exchange)
{
	TAILQ_REMOVE(&exchange->worker->exchanges, exchange, link);
	timer_stop(&exchange->deadline);
	release_json(&exchange->body);
	release_json(&exchange->supplement);
	if (!exchange->is_passive)
		exchange->worker->busy_until_ms = clock_steady_ms();
	exchange->worker = NULL;
}

static void complete(struct exchange *exchange, json_t *result, const struct error *err)
{
	detach(exchange);
	if (exchange->done)
		exchange->done(exchange, result, err);
}

void exchange_cancel(struct exchange *exchange)
{
	if (!exchange->worker)
		return;
	if (exchange->sent)
		channel_send(&exchange->worker->child.channel, MSG_CANCEL, exchange->id, NULL);
	detach(exchange);
}

static void await_answer(ev_timer *timer, bool *has_last_chance, int64_t delay_ms)
{
	*has_last_chance = true;
	timer_start(timer, delay_ms + ANSWER_WITHIN_MS - LAST_CHANCE_MS);
}

/* Returns whether the timer runs again. */
static bool give_last_chance(ev_timer *timer, bool *has_last_chance)
{
	if (!*has_last_chance)
		return false;
	*has_last_chance = false;
	timer_start(timer, LAST_CHANCE_MS);
	return true;
}

/* For a request that was sent, time is up. For any other, the timer delivers the refusal. */
static void on_exchange_deadline(struct ev_loop *loop, ev_timer *timer, int events)
{
	struct exchange *exchange = timer->data;
	struct worker *worker = exchange->worker;
	if (!exchange->sent) {
		struct error why = worker->refusal;
		if (exchange->is_in_doubt)
			fail(&why, ERR_WORKER, "It was not tried again. Check what the board did.",
			     "the worker of device %s ended in the middle of the exchange",
			     worker->device_id);
		if (exchange->fits_no_frame)
			fail(&why, ERR_ARGUMENT, "Nothing was sent. Pass less, or flatter values.",
			     "the arguments are too large, or nested too deeply");
		complete(exchange, NULL, &why);
		return;
	}
	if (!give_last_chance(timer, &exchange->has_last_chance))
		step(worker, ON_DEADLINE);
}

static void refuse(struct exchange *exchange)
{
	exchange->sent = false;
	timer_start(&exchange->deadline, 0);
}

static int64_t time_left(const struct exchange *exchange)
{
	return MAX(0, exchange->until_ms - clock_steady_ms());
}

static void arm_deadline(struct exchange *exchange)
{
	if (exchange->until_ms != NEVER)
		await_answer(&exchange->deadline, &exchange->has_last_chance, time_left(exchange));
}

static void send_request(struct exchange *exchange)
{
	if (exchange->until_ms && exchange->until_ms != NEVER)
		set_int(exchange->body, "duration_ms", time_left(exchange));
	arm_deadline(exchange);
	exchange->sent = true;
	exchange->fits_no_frame = !channel_send(&exchange->worker->child.channel, exchange->type,
						exchange->id, exchange->body);
	if (exchange->fits_no_frame)
		refuse(exchange);
}

/* An answer is worthless once a crash may have lost a part of it. */
static bool may_repeat(enum message_type type, bool crashed)
{
	bool is_for_network = type >= MSG_HTTP && type <= MSG_MICROS_PROBE;
	return !is_for_network && type != MSG_WRITE && type != MSG_COMMAND && type != MSG_CONTROL &&
	       type != MSG_SEQUENCE && !(type == MSG_EXPECT && crashed);
}

bool worker_is_commanding(const struct worker *worker)
{
	const struct exchange *exchange;
	TAILQ_FOREACH(exchange, &worker->exchanges, link) {
		if (exchange->sent && !may_repeat(exchange->type, false))
			return true;
	}
	return false;
}

/* Takes the requests back from a worker that is going, to wait for the next. */
static void recall_requests(struct worker *worker, bool crashed)
{
	struct exchange *exchange;
	TAILQ_FOREACH(exchange, &worker->exchanges, link) {
		if (!exchange->sent)
			continue;
		exchange->sent = false;
		timer_stop(&exchange->deadline);
		exchange->is_in_doubt = !may_repeat(exchange->type, crashed);
		/* A subscription outlives any number of workers. */
		if (exchange->is_in_doubt || (crashed && exchange->until_ms != NEVER &&
					      ++exchange->crashes == CRASHES_PER_REQUEST_MAX))
			refuse(exchange);
	}
}

static bool result_is_sound(enum message_type request, const json_t *result)
{
	for (size_t i = 0; i < COUNT(required_members); i++) {
		const json_t *member = json_object_get(result, required_members[i].key);
		if (required_members[i].request == request &&
		    (!member || json_typeof(member) != required_members[i].type))
			return false;
	}
	return true;
}

static bool send_with_supplement(struct exchange *exchange)
{
	if (!exchange->supplement)
		return false;
	json_object_update_new(exchange->body, TAKE(exchange->supplement));
	send_request(exchange);
	return true;
}

static void accept_progress(struct exchange *exchange, const char *message)
{
	arm_deadline(exchange);
	if (message && exchange->progressed)
		exchange->progressed(exchange, message);
}

static bool accept_answer(struct worker *worker, const struct message *message)
{
	struct exchange *exchange;
	TAILQ_FOREACH(exchange, &worker->exchanges, link) {
		if (exchange->sent && exchange->id == message->id)
			break;
	}
	if (!exchange) /* It may have crossed our cancel. */
		return message->id && message->id <= worker->last_id;

	struct error err;
	if (message->type == MSG_WORKING)
		accept_progress(exchange, get_text(message->body, "progress"));
	else if (message->type == MSG_RESULT && get_flag(message->body, "needs_supplement"))
		return send_with_supplement(exchange);
	else if (message->type == MSG_RESULT && result_is_sound(exchange->type, message->body))
		complete(exchange, message->body, NULL);
	else if (message->type == MSG_FAILURE && error_from_json(&err, message->body))
		complete(exchange, NULL, &err);
	else
		return false;
	return true;
}

static bool accept_port_news(struct worker *worker, const json_t *fault)
{
	struct error err;
	if (fault && !error_from_json(&err, fault))
		return false;
	if (worker->events->port_news)
		worker->events->port_news(worker, fault ? &err : NULL);
	return true;
}

/* Each state has its own allow-list of messages. */
static bool accept_message(struct worker *worker, const struct message *message)
{
	if (worker->state == WORKER_STARTING) {
		if (message->type != MSG_HELLO ||
		    !accept_port_news(worker, json_object_get(message->body, "port_error")))
			return false;
		step(worker, ON_HELLO);
		return true;
	}
	if (message->type == MSG_PORT_LOST)
		return accept_port_news(worker, message->body);
	return (message->type == MSG_RESULT || message->type == MSG_FAILURE ||
		message->type == MSG_WORKING) &&
	       accept_answer(worker, message);
}

static void on_received(struct channel *channel, const struct message *message)
{
	struct worker *worker = CONTAINER_OF(channel, struct worker, child.channel);
	if (!accept_message(worker, message))
		blame(worker, "sent a message that it had no reason to send");
}

static void on_closed(struct channel *channel, const struct error *fault)
{
	struct worker *worker = CONTAINER_OF(channel, struct worker, child.channel);
	if (fault) {
		OWNED(text) char *what = xasprintf("sent garbage (%s)", fault->message);
		note_fault(worker, what);
	}
	step(worker, ON_FAULT);
}

static void on_exited(struct child *child, int wait_status)
{
	struct worker *worker = CONTAINER_OF(child, struct worker, child);
	OWNED(text) char *how = child_describe_exit(wait_status);
	note_fault(worker, how);
	step(worker, ON_EXIT);
}

static void spawn(struct worker *worker)
{
	static const struct channel_events events = { on_received, on_closed };
	struct child_spec spec = { "boardmux-worker", NULL, { -1, -1 }, &events, on_exited };
	OWNED(json) json_t *setup = spec.setup = worker->events->setup(worker, &spec.extra_fds[0]);
	worker->fault[0] = '\0';
	worker->up_since_ms = NEVER;

	struct error err;
	if (child_start(&worker->child, &spec, &err)) {
		await_answer(&worker->timer, &worker->has_last_chance, 0);
		return;
	}
	OWNED(text) char *what = xasprintf("did not start (%s)", err.message);
	note_fault(worker, what);
	step(worker, ON_EXIT);
}

static void send_queued(struct worker *worker)
{
	worker->up_since_ms = clock_steady_ms();
	struct exchange *exchange;
	TAILQ_FOREACH(exchange, &worker->exchanges, link) {
		if (!ev_is_active(&exchange->deadline) && !ev_is_pending(&exchange->deadline))
			send_request(exchange);
	}
}

static void hang_up(struct worker *worker)
{
	channel_close(&worker->child.channel);
	recall_requests(worker, false);
	timer_start(&worker->timer, LEAVE_WITHIN_MS);
}

static void kill_worker(struct worker *worker)
{
	channel_close(&worker->child.channel);
	child_kill(&worker->child);
}

static void count_crash(struct worker *worker)
{
	bool was_stable = worker->up_since_ms < clock_steady_ms() - STABLE_AFTER_MS;
	worker->quick_crashes = was_stable ? 1 : worker->quick_crashes + 1;
	fail(&worker->refusal, ERR_WORKER, "Call again; a fresh worker takes over.",
	     "the worker of device %s %s", worker->device_id, worker->fault);
	journal_notice("worker_crashed", worker->device_id, worker->refusal.message);
	recall_requests(worker, true);
	if (worker->events->crashed)
		worker->events->crashed(worker);

	if (worker->quick_crashes >= QUICK_CRASHES_MAX) {
		step(worker, ON_GIVE_UP);
		return;
	}
	worker->restarts++;
	if (worker->quick_crashes == 1)
		step(worker, ON_DEADLINE);
	else
		timer_start(&worker->timer, BACKOFF_FIRST_MS << (worker->quick_crashes - 2));
}

static void start_if_wanted(struct worker *worker)
{
	if (worker->wanted)
		step(worker, ON_START);
}

static void refuse_all(struct worker *worker)
{
	struct exchange *exchange;
	TAILQ_FOREACH(exchange, &worker->exchanges, link)
		refuse(exchange);
}

static void park(struct worker *worker)
{
	fail(&worker->refusal, ERR_WORKER,
	     "Remove the cause, then save the config or send the supervisor SIGHUP to try again.",
	     "the worker of device %s keeps crashing and is parked; the last one %s",
	     worker->device_id, worker->fault);
	refuse_all(worker);
}

static void step(struct worker *worker, enum worker_event event)
{
	static void (*const actions[WORKER_ACTION_COUNT])(struct worker * worker) = {
		[DO_SPAWN] = spawn,
		[DO_SEND_QUEUED] = send_queued,
		[DO_HANG_UP] = hang_up,
		[DO_KILL] = kill_worker,
		[DO_COUNT_CRASH] = count_crash,
		[DO_START_IF_WANTED] = start_if_wanted,
		[DO_PARK] = park,
	};
	struct transition transition = lifecycle[worker->state][event];
	if (transition.action == IGNORE)
		return;
	if (event == ON_DEADLINE && transition.action == DO_KILL)
		note_fault(worker, "did not answer in time");
	timer_stop(&worker->timer);
	worker->state = transition.next;
	actions[transition.action](worker);
}

static void on_timer(struct ev_loop *loop, ev_timer *timer, int events)
{
	struct worker *worker = timer->data;
	if (worker->state != WORKER_STARTING || !give_last_chance(timer, &worker->has_last_chance))
		step(worker, ON_DEADLINE);
}

void worker_init(struct worker *worker, const char *device_id, const struct worker_events *events)
{
	*worker = (struct worker){ .device_id = device_id, .events = events };
	TAILQ_INIT(&worker->exchanges);
	timer_init(&worker->timer, on_timer, worker);
}

void worker_replace(struct worker *worker)
{
	worker->wanted = true;
	step(worker, ON_STOP);
	step(worker, ON_START);
}

void worker_retire(struct worker *worker, const struct error *why)
{
	worker->wanted = false;
	step(worker, ON_STOP);
	worker_revive(worker);
	worker->refusal = *why;
	refuse_all(worker);
}

void worker_revive(struct worker *worker)
{
	worker->quick_crashes = 0;
	step(worker, ON_REVIVE);
}

static void submit(struct worker *worker, struct exchange *exchange, struct exchange request)
{
	assert(!exchange->worker);
	*exchange = request;
	exchange->worker = worker;
	exchange->id = ++worker->last_id;
	timer_init(&exchange->deadline, on_exchange_deadline, exchange);
	TAILQ_INSERT_TAIL(&worker->exchanges, exchange, link);

	worker->wanted = true;
	if (worker->state == WORKER_UP)
		send_request(exchange);
	else if (worker->state == WORKER_PARKED)
		refuse(exchange);
	else
		step(worker, ON_START);
}

void worker_ask(struct worker *worker, struct exchange *exchange, enum message_type type,
		json_t *body, exchange_fn *done)
{
	submit(worker, exchange, (struct exchange){ .type = type, .body = body, .done = done });
}

void worker_watch(struct worker *worker, struct exchange *exchange, enum message_type type,
		  json_t *body, int64_t duration_ms, exchange_fn *done)
{
	int64_t until_ms = duration_ms == NEVER ? NEVER : clock_steady_ms() + duration_ms;
	submit(worker, exchange,
	       (struct exchange){ .type = type, .body = body, .until_ms = until_ms, .done = done });
}

#include "supervisor/web/post.h"

#include <stdlib.h>

#include "supervisor/mcp/consent.h"

#define UNANSWERED_MAX 1024 /* Of one guest. A legacy request outlives its connection. */

struct pending {
	int64_t number;
	json_t *request; /* As the client sent it, less any arguments. */
	struct post *post;
	TAILQ_ENTRY(pending) link;
};

struct post {
	struct guest *guest;
	struct reply reply;
	TAILQ_HEAD(, pending) unanswered;
	bool is_batch, is_being_read;
	json_t *answers;
	unsigned status;
	TAILQ_ENTRY(post) link;
};

static json_t *meta_of(const json_t *message, const char *member)
{
	return json_object_get(json_object_get(message, member), "_meta");
}

static void finish_if_answered(struct post *post)
{
	if (post->is_being_read || !TAILQ_EMPTY(&post->unanswered))
		return;
	json_t *first = json_array_get(post->answers, 0);
	reply_end(&post->reply, post->status, first && post->is_batch ? post->answers : first);
	TAILQ_REMOVE(&post->guest->posts, post, link);
	guest_touch(post->guest);
	json_decref(post->answers);
	free(post);
}

/* `answer` is NULL for a cancelled request. The caller then sees whether the post is finished. */
static void settle(struct pending *pending, json_t *answer)
{
	if (answer) {
		json_object_set(answer, "id", json_object_get(pending->request, "id"));
		json_array_append(pending->post->answers, answer);
	}
	TAILQ_REMOVE(&pending->post->unanswered, pending, link);
	json_decref(pending->request);
	free(pending);
}

static void cancel(struct pending *pending)
{
	OWNED(json) json_t *notice =
		json_pack("{ss ss s{sI}}", "jsonrpc", "2.0", "method", "notifications/cancelled",
			  "params", "requestId", (json_int_t)pending->number);
	guest_send(pending->post->guest, notice);
	struct post *post = pending->post;
	settle(pending, NULL);
	finish_if_answered(post);
}

/* By the client's `id` if that is given, else by our `number`. */
static struct pending *find(const struct guest *guest, const json_t *id, int64_t number)
{
	struct post *post;
	struct pending *pending;
	TAILQ_FOREACH(post, &guest->posts, link) {
		TAILQ_FOREACH(pending, &post->unanswered, link) {
			if (id ? json_equal(id, json_object_get(pending->request, "id"))
			       : pending->number == number)
				return pending;
		}
	}
	return NULL;
}

static void ask(struct post *post, json_t *request)
{
	struct pending *pending = xcalloc(1, sizeof(*pending));
	pending->number = ++post->guest->last_number;
	pending->post = post;
	TAILQ_INSERT_TAIL(&post->unanswered, pending, link);
	json_t *meta = meta_of(request, "params");
	OWNED(json) json_t *id = json_incref(json_object_get(request, "id"));
	OWNED(json) json_t *token = json_incref(json_object_get(meta, "progressToken"));
	bool wants_progress = json_is_string(token) || json_is_integer(token);
	set_int(request, "id", pending->number);
	if (wants_progress)
		set_int(meta, "progressToken", pending->number);
	guest_send(post->guest, request);

	json_object_set(request, "id", id);
	if (wants_progress)
		json_object_set(meta, "progressToken", token);
	json_object_del(json_object_get(request, "params"), "arguments");
	pending->request = json_incref(request);
}

/* Of the notifications, only a cancellation means anything to the supervisor. */
static void tell(struct guest *guest, const json_t *message)
{
	const char *method = get_text(message, "method");
	const json_t *id = json_object_get(json_object_get(message, "params"), "requestId");
	struct pending *target =
		id && same_text(method, "notifications/cancelled") ? find(guest, id, 0) : NULL;
	if (target)
		cancel(target);
	else if (!method)
		guest_send(guest, message);
}

static bool is_request(const json_t *message)
{
	return json_object_get(message, "method") && json_object_get(message, "id");
}

/* Only in the modern era does that cancel, and there a post holds one request. */
static void on_abandoned(struct reply *reply)
{
	struct post *post = CONTAINER_OF(reply, struct post, reply);
	if (post->guest->kind != GUEST_SESSION)
		cancel(TAILQ_FIRST(&post->unanswered));
}

static bool is_overloaded(const struct guest *guest)
{
	size_t count = 0;
	const struct post *post;
	const struct pending *pending;
	TAILQ_FOREACH(post, &guest->posts, link) {
		TAILQ_FOREACH(pending, &post->unanswered, link)
			count++;
	}
	return count >= UNANSWERED_MAX;
}

void post_start(struct guest *guest, struct http_request *request, json_t *messages)
{
	OWNED(json) json_t *list =
		json_is_array(messages) ? json_incref(messages) : json_pack("[O]", messages);
	size_t index;
	json_t *message;
	bool has_requests = false;
	json_array_foreach(list, index, message)
		has_requests |= is_request(message);
	if (uplink_is_behind(&guest->uplink) || (has_requests && is_overloaded(guest))) {
		http_respond_json(request, 429,
				  reply_error(json_object_get(messages, "id"), RPC_INVALID_REQUEST,
					      "this client has too much under way"));
		return;
	}
	struct post *post = xcalloc(1, sizeof(*post));
	*post = (struct post){ .guest = guest,
			       .is_batch = json_is_array(messages),
			       .is_being_read = true,
			       .answers = json_array(),
			       .status = 200 };
	TAILQ_INIT(&post->unanswered);
	TAILQ_INSERT_TAIL(&guest->posts, post, link);
	if (has_requests)
		reply_open(&post->reply, request, on_abandoned);
	else
		http_respond(request, 202, NULL, NULL, 0);
	json_array_foreach(list, index, message) {
		if (is_request(message))
			ask(post, message);
		else
			tell(guest, message);
	}
	post->is_being_read = false;
	finish_if_answered(post);
}

static unsigned modern_status(const json_t *answer)
{
	switch (get_int(json_object_get(answer, "error"), "code")) {
	case RPC_METHOD_NOT_FOUND:
		return 404;
	case RPC_INVALID_REQUEST:
	case RPC_UNSUPPORTED_VERSION:
		return 400;
	default:
		return 200;
	}
}

static void restore_subscription_id(json_t *meta, const struct pending *pending)
{
	if (json_object_get(meta, META("subscriptionId")))
		json_object_set(meta, META("subscriptionId"),
				json_object_get(pending->request, "id"));
}

static void deliver_answer(struct pending *pending, json_t *answer)
{
	struct post *post = pending->post;
	struct guest *guest = post->guest;
	const json_t *result = json_object_get(answer, "result");
	if (guest->kind != GUEST_SESSION)
		post->status = modern_status(answer);
	else if (result)
		guest_remember(guest, pending->request, result);
	restore_subscription_id(meta_of(answer, "result"), pending);
	settle(pending, answer);
	finish_if_answered(post);
}

/* The number of the request that a message from the supervisor belongs to, or 0. */
static int64_t number_in(const json_t *message)
{
	const json_t *meta = meta_of(message, "params");
	if (!json_object_get(message, "method"))
		return get_int(message, "id");
	return get_int(json_object_get(message, "params"), "progressToken")
		       ?: get_int(meta, META("subscriptionId")) ?: get_int(meta, META_ASKED_BY);
}

bool posts_deliver(struct guest *guest, json_t *message)
{
	int64_t number = number_in(message);
	struct pending *pending = find(guest, NULL, number);
	if (!json_object_get(message, "method")) {
		if (pending)
			deliver_answer(pending, message);
		return true;
	}
	bool needs_answer = json_object_get(message, "id");
	if (!pending)
		return number && !needs_answer; /* It is late news of a cancelled request. */
	json_t *params = json_object_get(message, "params");
	if (json_object_get(params, "progressToken"))
		json_object_set(
			params, "progressToken",
			json_object_get(meta_of(pending->request, "params"), "progressToken"));
	restore_subscription_id(meta_of(message, "params"), pending);
	json_object_del(meta_of(message, "params"), META_ASKED_BY);
	return reply_send(&pending->post->reply, message) || !needs_answer;
}

void posts_fail(struct guest *guest, unsigned status, const char *why)
{
	struct post *post;
	TAILQ_FOREACH_SAFE(post, &guest->posts, link) {
		struct pending *pending;
		for (struct pending *next = TAILQ_FIRST(&post->unanswered); (pending = next);) {
			next = TAILQ_NEXT(pending, link);
			OWNED(json) json_t *error = reply_error(NULL, RPC_INTERNAL_ERROR, why);
			settle(pending, error);
		}
		post->status = status;
		finish_if_answered(post);
	}
}

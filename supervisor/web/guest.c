#include "supervisor/web/guest.h"

#include <stdlib.h>

#include "proto/clock.h"
#include "supervisor/mcp/consent.h"
#include "supervisor/mcp/control.h"
#include "supervisor/web/post.h"

#define IDLE_MAX_MS ((int64_t)60 * 60 * 1000)
#define MISSED_MAX 4096

static TAILQ_HEAD(, guest) guests = TAILQ_HEAD_INITIALIZER(guests); /* The longest idle first. */
static size_t guest_count;

static bool is_busy(const struct guest *guest)
{
	return guest->stream.request || !TAILQ_EMPTY(&guest->posts);
}

void guest_touch(struct guest *guest)
{
	TAILQ_REMOVE(&guests, guest, link);
	TAILQ_INSERT_TAIL(&guests, guest, link);
	bool can_return = guest->kind == GUEST_NAMED || guest->greeting;
	timer_start(&guest->expiry, can_return ? IDLE_MAX_MS : 0);
}

void guest_end(struct guest *guest)
{
	posts_fail(guest, 404, "the session has ended");
	reply_end(&guest->stream, 200, NULL);
	uplink_close(&guest->uplink);
	timer_stop(&guest->expiry);
	TAILQ_REMOVE(&guests, guest, link);
	guest_count--;
	json_decref(guest->greeting);
	json_decref(guest->subscriptions);
	json_decref(guest->missed);
	free(guest->key);
	free(guest);
}

static void on_expiry(struct ev_loop *loop, ev_timer *timer, int events)
{
	if (!is_busy(timer->data))
		guest_end(timer->data);
}

/* Its answer has a number that no post waits for. Takes `params`. */
static void ask_for_ourselves(struct guest *guest, const char *method, json_t *params)
{
	OWNED(json) json_t *request = json_pack("{ss si ss so}", "jsonrpc", "2.0", "id", 0,
						"method", method, "params", params);
	uplink_send(&guest->uplink, request);
}

static void introduce(struct guest *guest)
{
	if (uplink_is_open(&guest->uplink))
		return;
	ask_for_ourselves(guest, METHOD_ATTACH, json_pack("{ss}", "session", guest->secret));
	if (guest->greeting)
		ask_for_ourselves(guest, "initialize", json_incref(guest->greeting));
	const char *uri;
	json_t *unused;
	json_object_foreach(guest->subscriptions, uri, unused)
		ask_for_ourselves(guest, "resources/subscribe", json_pack("{ss}", "uri", uri));
}

void guest_send(struct guest *guest, const json_t *message)
{
	introduce(guest);
	uplink_send(&guest->uplink, message);
}

void guest_remember(struct guest *guest, const json_t *request, const json_t *result)
{
	const char *method = get_text(request, "method");
	json_t *params = json_object_get(request, "params");
	if (same_text(method, "initialize")) {
		json_decref(guest->greeting);
		guest->greeting = json_is_object(params) ? json_incref(params) : json_object();
		guest->revision = revision_parse(get_text(result, "protocolVersion"));
	} else if (same_text(method, "resources/subscribe")) {
		set_flag(guest->subscriptions, get_text(params, "uri"), true);
	} else if (same_text(method, "resources/unsubscribe")) {
		json_object_del(guest->subscriptions, get_text(params, "uri"));
	}
}

static void notify(struct guest *guest, json_t *notification)
{
	if (reply_send(&guest->stream, notification) || guest->kind != GUEST_SESSION ||
	    json_object_size(guest->missed) >= MISSED_MAX)
		return;
	OWNED(buffer) struct buffer text = { 0 };
	buffer_add_json(&text, notification);
	json_object_set(guest->missed, text.data, notification);
}

/* With no way to reach the person, the call is refused at once and holds nothing up. */
static void pass_question(struct guest *guest, const json_t *question)
{
	if (reply_send(&guest->stream, question))
		return;
	OWNED(json) json_t *refusal =
		reply_error(json_object_get(question, "id"), RPC_INTERNAL_ERROR,
			    "the client has no stream open");
	guest_send(guest, refusal);
}

static void on_received(struct uplink *uplink, json_t *message)
{
	struct guest *guest = CONTAINER_OF(uplink, struct guest, uplink);
	if (posts_deliver(guest, message))
		return;
	if (json_object_get(message, "id"))
		pass_question(guest, message);
	else
		notify(guest, message);
}

/* The end of its stream tells the client that it may have missed something. */
static void on_lost(struct uplink *uplink, const char *why)
{
	struct guest *guest = CONTAINER_OF(uplink, struct guest, uplink);
	posts_fail(guest, 503, why);
	reply_end(&guest->stream, 200, NULL);
	guest_touch(guest);
}

static void on_stream_closed(struct reply *stream)
{
	guest_touch(CONTAINER_OF(stream, struct guest, stream));
}

void guest_listen(struct guest *guest, struct http_request *request)
{
	reply_end(&guest->stream, 200, NULL);
	reply_open(&guest->stream, request, on_stream_closed);
	reply_send(&guest->stream, NULL);
	const char *text;
	json_t *notification;
	json_object_foreach(guest->missed, text, notification)
		reply_send(&guest->stream, notification);
	json_object_clear(guest->missed);
	introduce(guest);
}

/* Few clients say goodbye, so the one that has been idle longest makes way. */
static bool make_room(void)
{
	if (guest_count < GUESTS_MAX)
		return true;
	struct guest *guest;
	TAILQ_FOREACH(guest, &guests, link) {
		if (!is_busy(guest)) {
			guest_end(guest);
			return true;
		}
	}
	return false;
}

struct guest *guest_new(enum guest_kind kind, const char *name)
{
	if (!make_room())
		return NULL;
	struct guest *guest = xcalloc(1, sizeof(*guest));
	char session_id[TOKEN_SIZE];
	token_make(session_id);
	token_make(guest->secret);
	guest->kind = kind;
	guest->key = xstrdup(name ?: session_id);
	guest->uplink = (struct uplink){ .received = on_received, .lost = on_lost };
	guest->subscriptions = json_object();
	guest->missed = json_object();
	TAILQ_INIT(&guest->posts);
	timer_init(&guest->expiry, on_expiry, guest);
	TAILQ_INSERT_TAIL(&guests, guest, link);
	guest_count++;
	guest_touch(guest);
	return guest;
}

struct guest *guest_find(enum guest_kind kind, const char *key)
{
	struct guest *guest;
	TAILQ_FOREACH(guest, &guests, link) {
		if (guest->kind == kind && same_text(guest->key, key))
			break;
	}
	return guest;
}

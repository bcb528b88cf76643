#include "supervisor/mcp/rpc.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "supervisor/mcp/consent.h"
#include "supervisor/mcp/salvage.h"

#define DEPTH_MAX 64
#define TOO_DEEP "the message is nested too deeply: the limit is 64 levels"
#define ID_LENGTH_MAX 1024
#define REQUESTS_MAX 4096

/* The answers to an array of requests, which go out together. */
struct batch {
	json_t *answers;
	size_t open; /* Requests still to be answered, and one for the array being read. */
};

static void batch_let_go(struct batch *batch, struct client *client, bool deliver)
{
	if (!batch || --batch->open)
		return;
	if (deliver && json_array_size(batch->answers))
		client_send(client, batch->answers);
	json_decref(batch->answers);
	free(batch);
}

/* Takes `value`. A NULL `id` is one that could not be read. */
static void answer(struct client *client, struct batch *batch, json_t *id, const char *key,
		   json_t *value)
{
	bool wants_null = client->negotiated && client->negotiated < REVISION_2025_11_25;
	OWNED(json) json_t *message = json_pack("{ss sO* so}", "jsonrpc", "2.0", "id",
						!id && wants_null ? json_null() : id, key, value);
	if (batch)
		json_array_append(batch->answers, message);
	else
		client_send(client, message);
}

static json_t *error_object(enum rpc_code code, const char *message, json_t *data)
{
	json_t *error = json_pack("{si}", "code", code);
	set_text(error, "message", message);
	if (data)
		json_object_set_new(error, "data", data);
	return error;
}

static void refuse(struct client *client, struct batch *batch, json_t *id, const char *message)
{
	answer(client, batch, id, "error", error_object(RPC_INVALID_REQUEST, message, NULL));
}

static void rpc_free(struct rpc *rpc, bool client_listens)
{
	TAILQ_REMOVE(&rpc->client->requests, rpc, link);
	rpc->client->request_count--;
	batch_let_go(rpc->batch, rpc->client, client_listens);
	json_decref(rpc->id);
	json_decref(rpc->params);
	free(rpc);
}

void rpc_reply(struct rpc *rpc, json_t *result)
{
	revision_finish_result(rpc->revision, result, rpc->method->cacheable);
	answer(rpc->client, rpc->batch, rpc->id, "result", result);
	rpc_free(rpc, true);
}

void rpc_fail(struct rpc *rpc, enum rpc_code code, json_t *data, const char *format, ...)
{
	char message[1024];
	va_list args;
	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	answer(rpc->client, rpc->batch, rpc->id, "error", error_object(code, message, data));
	rpc_free(rpc, true);
}

static void abandon(struct rpc *rpc, enum abandonment why)
{
	rpc->abandon(rpc->state, why);
	rpc_free(rpc, why == CALL_CANCELLED);
}

void rpc_abandon_all(struct client *client)
{
	struct rpc *rpc;
	TAILQ_FOREACH_SAFE(rpc, &client->requests, link)
		abandon(rpc, CALLER_GONE);
}

static struct rpc *find_request(const struct client *client, const json_t *id)
{
	struct rpc *rpc;
	TAILQ_FOREACH(rpc, &client->requests, link) {
		if (json_equal(rpc->id, id))
			break;
	}
	return rpc;
}

static bool check_modern_meta(struct rpc *rpc, const json_t *meta)
{
	const char *version = get_text(meta, META("protocolVersion"));
	if (version && revision_parse(version) != REVISION_MODERN) {
		rpc_fail(rpc, RPC_UNSUPPORTED_VERSION,
			 json_pack("{s[s] ss}", "supported", revision_name(REVISION_MODERN),
				   "requested", version),
			 "unsupported protocol version; older ones begin with initialize");
		return false;
	}
	if (!version || !json_is_object(json_object_get(meta, META("clientCapabilities")))) {
		rpc_fail(rpc, RPC_INVALID_PARAMS, NULL,
			 "params._meta needs %s and %s, unless initialize is sent first",
			 META("protocolVersion"), META("clientCapabilities"));
		return false;
	}
	return true;
}

/* Each request chooses for itself, so a probe in one era never locks out the other. */
static bool choose_revision(struct rpc *rpc, const char *method)
{
	const json_t *meta = json_object_get(rpc->params, "_meta");
	bool is_modern = json_object_get(meta, META("protocolVersion")) ||
			 same_text(method, "server/discover");
	bool needs_no_greeting = same_text(method, "ping") || starts_with(method, "boardmux/");
	bool may_be_legacy = rpc->client->negotiated || needs_no_greeting;
	if (same_text(method, "initialize") || (!is_modern && may_be_legacy)) {
		rpc->revision = rpc->client->negotiated ?: REVISION_LATEST_LEGACY;
		return true;
	}
	rpc->revision = REVISION_MODERN;
	origin_name_client(rpc->client->caller.origin,
			   get_text(json_object_get(meta, META("clientInfo")), "name"));
	return check_modern_meta(rpc, meta);
}

static void dispatch(struct rpc *rpc, const char *name)
{
	if (!json_is_object(rpc->params)) {
		rpc_fail(rpc, RPC_INVALID_PARAMS, NULL, "params must be an object");
		return;
	}
	if (!choose_revision(rpc, name))
		return;
	unsigned other_era = rpc->revision == REVISION_MODERN ? LEGACY_ONLY : MODERN_ONLY;
	for (rpc->method = methods; rpc->method->name; rpc->method++) {
		if (same_text(rpc->method->name, name) && rpc->method->era != other_era) {
			tools_catch_up();
			rpc->method->handle(rpc);
			return;
		}
	}
	rpc_fail(rpc, RPC_METHOD_NOT_FOUND, NULL, "method not found in %s: %.200s",
		 revision_name(rpc->revision), name);
}

static bool deeper_than(json_t *json, int levels)
{
	const char *key;
	size_t index;
	json_t *member;
	if (levels == 0)
		return json_is_object(json) || json_is_array(json);
	json_object_foreach(json, key, member) {
		if (deeper_than(member, levels - 1))
			return true;
	}
	json_array_foreach(json, index, member) {
		if (deeper_than(member, levels - 1))
			return true;
	}
	return false;
}

json_t *rpc_usable_id(json_t *id)
{
	bool usable = json_is_integer(id) ||
		      (json_is_string(id) && json_string_length(id) <= ID_LENGTH_MAX);
	return usable ? id : NULL;
}

/* What is wrong with a message that is neither a notification nor a reply; else NULL. */
static const char *request_fault(const struct client *client, json_t *message, bool in_batch)
{
	const char *method = get_text(message, "method");
	json_t *id = json_object_get(message, "id");
	if (!json_is_object(message))
		return "a message must be a JSON object";
	if (!same_text(get_text(message, "jsonrpc"), "2.0"))
		return "jsonrpc must be \"2.0\"";
	if (!method)
		return "method must be a string";
	if (!rpc_usable_id(id))
		return "id must be an integer, or a string of at most 1024 bytes";
	if (deeper_than(message, DEPTH_MAX))
		return TOO_DEEP;
	if (in_batch && same_text(method, "initialize"))
		return "initialize cannot be part of a batch";
	if (find_request(client, id))
		return "that id belongs to a request that is still under way";
	if (client->request_count >= REQUESTS_MAX)
		return "too many requests are under way: the limit is 4096";
	return NULL;
}

static void receive_message(struct client *client, struct batch *batch, json_t *message)
{
	const char *method = get_text(message, "method");
	json_t *id = json_object_get(message, "id");
	json_t *params = json_object_get(message, "params");
	if (!method && (json_object_get(message, "result") || json_object_get(message, "error"))) {
		consent_receive(client, message);
		return;
	}
	if (method && !id) {
		struct rpc *target = find_request(client, json_object_get(params, "requestId"));
		if (target && same_text(method, "notifications/cancelled"))
			abandon(target, CALL_CANCELLED);
		return;
	}
	const char *fault = request_fault(client, message, batch);
	if (fault) {
		refuse(client, batch, rpc_usable_id(id), fault);
		return;
	}

	struct rpc *rpc = xcalloc(1, sizeof(*rpc));
	rpc->client = client;
	rpc->id = json_incref(id);
	rpc->params = params && !json_is_null(params) ? json_incref(params) : json_object();
	rpc->batch = batch;
	if (batch)
		batch->open++;
	TAILQ_INSERT_TAIL(&client->requests, rpc, link);
	client->request_count++;
	dispatch(rpc, method);
}

static void receive_batch(struct client *client, json_t *messages)
{
	size_t count = json_array_size(messages);
	if (client->negotiated != REVISION_2025_03_26) {
		refuse(client, NULL, NULL, "batches exist only in protocol revision 2025-03-26");
		return;
	}
	if (!count || count > RPC_BATCH_MAX) {
		refuse(client, NULL, NULL, "a batch must hold from 1 to 256 messages");
		return;
	}
	struct batch *batch = xcalloc(1, sizeof(*batch));
	*batch = (struct batch){ json_array(), 1 };
	for (size_t i = 0; i < count; i++)
		receive_message(client, batch, json_array_get(messages, i));
	batch_let_go(batch, client, true);
}

/* Valid JSON that jansson cannot hold, such as a huge number, is a fault of that request alone. */
static void refuse_unparsed(struct client *client, const char *text, size_t length,
			    const json_error_t *syntax)
{
	enum json_error_code code = json_error_code(syntax);
	OWNED(json) json_t *id =
		salvage_leading_id(text, length) ?: salvage_trailing_id(text, length);
	if (code == json_error_stack_overflow) {
		refuse(client, NULL, rpc_usable_id(id), TOO_DEEP);
	} else if (code == json_error_numeric_overflow) {
		OWNED(text) char *why = xasprintf("a number is out of range: %s", syntax->text);
		answer(client, NULL, rpc_usable_id(id), "error",
		       error_object(RPC_INVALID_PARAMS, why, NULL));
	} else {
		/* A parse error gets no id. Half a surrogate pair is well-formed, though. */
		OWNED(text) char *why =
			xasprintf("malformed JSON at byte %d: %s", syntax->position, syntax->text);
		answer(client, NULL,
		       starts_with(syntax->text, "invalid Unicode") ? rpc_usable_id(id) : NULL,
		       "error", error_object(RPC_PARSE_ERROR, why, NULL));
	}
}

void rpc_receive(struct client *client, const char *text, size_t length)
{
	json_error_t syntax;
	OWNED(json) json_t *message =
		json_loadb(text, length, JSON_ALLOW_NUL | JSON_DECODE_ANY, &syntax);
	if (json_is_array(message))
		receive_batch(client, message);
	else if (message)
		receive_message(client, NULL, message);
	else
		refuse_unparsed(client, text, length, &syntax);
}

void rpc_refuse_oversized(struct client *client, json_t *id)
{
	refuse(client, NULL, rpc_usable_id(id), "the message is too large: the limit is 4 MiB");
}

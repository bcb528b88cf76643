/* /mcp: the rules of Streamable HTTP in both eras, up to the choice of a guest. */
#include <gnutls/gnutls.h>
#include <string.h>

#include "proto/text.h"
#include "supervisor/mcp/rpc.h"
#include "supervisor/web/post.h"

#define SESSION_HEADER "Mcp-Session-Id"
#define CLIENT_HEADER "Boardmux-Client"
#define CLIENT_NAME_MAX 128
#define RENUMBERING_ROOM 64 /* Our numbers may be longer than the client's. */
#define TOO_LARGE "the message is too large: the limit is 4 MiB"
#define NEEDED_META META("protocolVersion") " and " META("clientCapabilities")
#define HEADER_MISMATCH (-32020)
#define ENCODED_START "=?base64?"
#define ENCODED_END "?="

static json_t *usable_id(const json_t *message)
{
	return rpc_usable_id(json_object_get(message, "id"));
}

/* Always returns false. `message` may be NULL. */
static bool refuse(struct http_request *request, const json_t *message, unsigned status, int code,
		   const char *why)
{
	http_respond_json(request, status, reply_error(usable_id(message), code, why));
	return false;
}

static char *trimmed_header(const struct http_request *request, const char *name)
{
	const char *value = http_header(request, name);
	return value ? text_trimmed(value) : NULL;
}

static bool has_modern_header(const struct http_request *request)
{
	OWNED(text) char *version = trimmed_header(request, "MCP-Protocol-Version");
	enum revision revision = revision_parse(version);
	return version && (revision == REVISION_NONE || revision == REVISION_MODERN);
}

static bool check_envelope(struct http_request *request, const json_t *message)
{
	bool is_answer = !json_object_get(message, "method") &&
			 (json_object_get(message, "result") || json_object_get(message, "error"));
	if (!same_text(get_text(message, "jsonrpc"), "2.0") ||
	    (!is_answer && !get_text(message, "method")))
		return refuse(request, message, 400, RPC_INVALID_REQUEST,
			      "a message must be an object with \"jsonrpc\": \"2.0\" and a method");
	if (!is_answer && json_object_get(message, "id") && !usable_id(message))
		return refuse(request, message, 400, RPC_INVALID_REQUEST,
			      "id must be an integer, or a string of at most 1024 bytes");
	if (json_text_size(message) > MESSAGE_MAX - RENUMBERING_ROOM)
		return refuse(request, message, 413, RPC_INVALID_REQUEST, TOO_LARGE);
	/* They would let a client stop the supervisor, or choose the environment of its jobs. */
	if (!is_answer && starts_with(get_text(message, "method"), "boardmux/"))
		return refuse(request, message, has_modern_header(request) ? 404 : 200,
			      RPC_METHOD_NOT_FOUND, "that method is not offered over HTTP");
	return true;
}

static struct guest *admit(struct http_request *request, const json_t *message,
			   enum guest_kind kind, const char *name)
{
	struct guest *guest = name ? guest_find(kind, name) : NULL;
	guest = guest ?: guest_new(kind, name);
	if (!guest)
		refuse(request, message, 503, RPC_INTERNAL_ERROR,
		       "too many clients are busy: the limit is 100");
	return guest;
}

static bool header_says(const struct http_request *request, const char *name, const char *wanted)
{
	OWNED(text) char *value = trimmed_header(request, name);
	return value && same_text(value, wanted);
}

static bool name_header_says(const struct http_request *request, const char *wanted)
{
	OWNED(text) char *value = trimmed_header(request, "Mcp-Name");
	size_t frame = strlen(ENCODED_START ENCODED_END);
	if (!value || strlen(value) < frame || !starts_with(value, ENCODED_START) ||
	    !same_text(value + strlen(value) - strlen(ENCODED_END), ENCODED_END))
		return same_text(value, wanted);
	gnutls_datum_t encoded = { (uint8_t *)value + strlen(ENCODED_START),
				   strlen(value) - frame };
	gnutls_datum_t plain;
	if (!wanted || gnutls_base64_decode2(&encoded, &plain) < 0)
		return false;
	bool is_same = plain.size == strlen(wanted) && memcmp(plain.data, wanted, plain.size) == 0;
	gnutls_free(plain.data);
	return is_same;
}

/* The member of params that Mcp-Name repeats, or NULL. */
static const char *named_member(const char *method)
{
	if (same_text(method, "tools/call") || same_text(method, "prompts/get"))
		return "name";
	return same_text(method, "resources/read") ? "uri" : NULL;
}

/* In the order that the specification gives. The version and the method are the supervisor's. */
static bool check_modern_request(struct http_request *request, const json_t *message)
{
	const char *method = get_text(message, "method");
	const json_t *params = json_object_get(message, "params");
	const json_t *meta = json_object_get(params, "_meta");
	const char *version = get_text(meta, META("protocolVersion"));
	if (!version || !json_is_object(json_object_get(meta, META("clientCapabilities"))))
		return refuse(request, message, 400, RPC_INVALID_PARAMS,
			      "params._meta needs " NEEDED_META ", except in a legacy session");
	if (!header_says(request, "MCP-Protocol-Version", version))
		return refuse(request, message, 400, HEADER_MISMATCH,
			      "the MCP-Protocol-Version header must repeat the version in _meta");
	if (!header_says(request, "Mcp-Method", method))
		return refuse(request, message, 400, HEADER_MISMATCH,
			      "the Mcp-Method header must repeat the method");
	if (named_member(method) &&
	    !name_header_says(request, get_text(params, named_member(method))))
		return refuse(request, message, 400, HEADER_MISMATCH,
			      "the Mcp-Name header must repeat the name or the URI");
	return !same_text(method, "initialize") ||
	       refuse(request, message, 404, RPC_METHOD_NOT_FOUND,
		      "initialize belongs to revisions without a version in _meta");
}

/* A modern client cancels by closing its request, and has nothing else to tell us. */
static void take_modern_notice(struct http_request *request, const json_t *message)
{
	if (header_says(request, "MCP-Protocol-Version", revision_name(REVISION_MODERN)))
		http_respond(request, 202, NULL, NULL, 0);
	else
		refuse(request, NULL, 400, HEADER_MISMATCH, "unsupported MCP-Protocol-Version");
}

static void post_modern(struct http_request *request, json_t *message)
{
	OWNED(text) char *name = trimmed_header(request, CLIENT_HEADER);
	if (!get_text(message, "method") || !usable_id(message)) {
		take_modern_notice(request, message);
	} else if (name && (!*name || strlen(name) > CLIENT_NAME_MAX)) {
		refuse(request, message, 400, RPC_INVALID_REQUEST,
		       CLIENT_HEADER " must have from 1 to 128 bytes");
	} else if (check_modern_request(request, message)) {
		struct guest *guest =
			admit(request, message, name ? GUEST_NAMED : GUEST_PASSING, name);
		if (guest)
			post_start(guest, request, message);
	}
}

/* Refuses the request if it names none that exists. */
static struct guest *session_of(struct http_request *request, const json_t *message)
{
	OWNED(text) char *id = trimmed_header(request, SESSION_HEADER);
	struct guest *guest = id ? guest_find(GUEST_SESSION, id) : NULL;
	if (!id)
		refuse(request, message, 400, RPC_INVALID_REQUEST,
		       "send initialize first, and then its " SESSION_HEADER " with each request");
	else if (!guest)
		refuse(request, message, 404, RPC_INVALID_REQUEST,
		       "there is no such session; send initialize again");
	return guest;
}

static void post_legacy(struct http_request *request, json_t *message)
{
	bool is_first = same_text(get_text(message, "method"), "initialize") && usable_id(message);
	struct guest *guest = is_first ? admit(request, message, GUEST_SESSION, NULL)
				       : session_of(request, message);
	if (!guest)
		return;
	if (is_first)
		http_add_header(request, SESSION_HEADER, guest->key);
	post_start(guest, request, message);
}

static bool is_modern(const struct http_request *request, const json_t *message)
{
	const json_t *meta = json_object_get(json_object_get(message, "params"), "_meta");
	return has_modern_header(request) || json_object_get(meta, META("protocolVersion")) ||
	       same_text(get_text(message, "method"), "server/discover");
}

static bool check_batch(struct http_request *request, const struct guest *guest, json_t *batch)
{
	if (guest->revision != REVISION_2025_03_26)
		return refuse(request, NULL, 400, RPC_INVALID_REQUEST,
			      "batches exist only in protocol revision 2025-03-26");
	if (!json_array_size(batch) || json_array_size(batch) > RPC_BATCH_MAX)
		return refuse(request, NULL, 400, RPC_INVALID_REQUEST,
			      "a batch must hold from 1 to 256 messages");
	size_t index;
	json_t *message;
	json_array_foreach(batch, index, message) {
		if (!check_envelope(request, message))
			return false;
		if (is_modern(request, message) ||
		    same_text(get_text(message, "method"), "initialize"))
			return refuse(request, message, 400, RPC_INVALID_REQUEST,
				      "that message cannot be part of a batch");
	}
	return true;
}

static void post_batch(struct http_request *request, json_t *batch)
{
	struct guest *guest = session_of(request, NULL);
	if (guest && check_batch(request, guest, batch))
		post_start(guest, request, batch);
}

static bool check_form(struct http_request *request)
{
	if (http_body(request)->length > MESSAGE_MAX)
		return refuse(request, NULL, 413, RPC_INVALID_REQUEST, TOO_LARGE);
	const char *type = http_header(request, "Content-Type") ?: "";
	OWNED(text) char *bare = xasprintf("%.*s", (int)strcspn(type, "; \t"), type);
	if (strcasecmp(bare, "application/json") != 0)
		return refuse(request, NULL, 415, RPC_INVALID_REQUEST,
			      "Content-Type must be application/json");
	return reply_is_accepted(request, "application/json") ||
	       reply_is_accepted(request, "text/event-stream") ||
	       refuse(request, NULL, 406, RPC_INVALID_REQUEST,
		      "Accept must allow application/json or text/event-stream");
}

static void on_post(struct http_request *request)
{
	if (!check_form(request))
		return;
	const struct buffer *body = http_body(request);
	json_error_t syntax;
	OWNED(json) json_t *message = json_loadb(buffer_text(body), body->length,
						 JSON_ALLOW_NUL | JSON_DECODE_ANY, &syntax);
	if (!message) {
		OWNED(text) char *why =
			xasprintf("malformed JSON at byte %d: %s", syntax.position, syntax.text);
		refuse(request, NULL, 400, RPC_PARSE_ERROR, why);
	} else if (json_is_array(message)) {
		post_batch(request, message);
	} else if (check_envelope(request, message)) {
		(is_modern(request, message) ? post_modern : post_legacy)(request, message);
	}
}

/* For GET and DELETE, which the modern era lacks. */
static struct guest *legacy_session_of(struct http_request *request)
{
	bool names_session = http_header(request, SESSION_HEADER);
	if (names_session && has_modern_header(request) &&
	    !header_says(request, "MCP-Protocol-Version", revision_name(REVISION_MODERN))) {
		refuse(request, NULL, 400, RPC_INVALID_REQUEST, "unsupported MCP-Protocol-Version");
		return NULL;
	}
	if (!has_modern_header(request) &&
	    (names_session || http_header(request, "MCP-Protocol-Version")))
		return session_of(request, NULL);
	http_add_header(request, "Allow", "POST");
	refuse(request, NULL, 405, RPC_INVALID_REQUEST, "without a session there is only POST");
	return NULL;
}

static void on_get(struct http_request *request)
{
	struct guest *guest = legacy_session_of(request);
	if (guest && reply_is_accepted(request, "text/event-stream"))
		guest_listen(guest, request);
	else if (guest)
		refuse(request, NULL, 406, RPC_INVALID_REQUEST,
		       "Accept must allow text/event-stream");
}

static void on_delete(struct http_request *request)
{
	struct guest *guest = legacy_session_of(request);
	if (!guest)
		return;
	guest_end(guest);
	http_respond(request, 200, NULL, NULL, 0);
}

const struct route mcp_routes[] = {
	{ "POST", "/mcp", on_post },
	{ "GET", "/mcp", on_get },
	{ "DELETE", "/mcp", on_delete },
	{ 0 },
};

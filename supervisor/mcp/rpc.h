/* JSON-RPC: checks a message, picks its era, finds its method, and sends its one answer. */
#pragma once

#include "supervisor/mcp/client.h"

#define RPC_BATCH_MAX 256
/* What a relay answers in its place. */
#define RPC_SUPERVISOR_LOST                                                                      \
	"the supervisor ended unexpectedly, so this call may or may not have been carried out. " \
	"A flash that had begun goes on."

enum rpc_code {
	RPC_PARSE_ERROR = -32700,
	RPC_INVALID_REQUEST = -32600,
	RPC_METHOD_NOT_FOUND = -32601,
	RPC_INVALID_PARAMS = -32602,
	RPC_INTERNAL_ERROR = -32603,
	RPC_RESOURCE_NOT_FOUND = -32002, /* Legacy only. */
	RPC_UNSUPPORTED_VERSION = -32022,
};

struct rpc {
	struct client *client;
	const struct method *method;
	enum revision revision;
	json_t *id;
	json_t *params; /* Always an object. */
	struct batch *batch;
	/* A method that answers later sets these. `abandon` must drop every use of the request. */
	void (*abandon)(void *state, enum abandonment why);
	void *state;
	TAILQ_ENTRY(rpc) link;
};

struct method {
	const char *name;
	void (*handle)(struct rpc *rpc);
	enum { BOTH_ERAS, LEGACY_ONLY, MODERN_ONLY } era;
	bool cacheable;
};

extern const struct method methods[]; /* Ends with an empty row. */

/* NULL unless an answer can carry that id. */
json_t *rpc_usable_id(json_t *id);

void rpc_receive(struct client *client, const char *text, size_t length);
void rpc_refuse_oversized(struct client *client, json_t *id); /* `id` may be NULL. */
void rpc_abandon_all(struct client *client);

/* Each answers and frees the request, and takes its JSON. `data` may be NULL. */
void rpc_reply(struct rpc *rpc, json_t *result);
void rpc_fail(struct rpc *rpc, enum rpc_code code, json_t *data, const char *format, ...) PRINTF(4);

/*
 * What the supervisor and its children say to each other. A frame is a 32-bit big-endian length,
 * then the msgpack array [version, type, id, body], where body is a map.
 */
#pragma once

#include "proto/buffer.h"
#include "proto/error.h"

#define PROTOCOL_VERSION 1
#define FRAME_MAX (4 * MIB)

/* Limits that both ends apply. */
#define BREAK_MS 250
#define BREAK_MS_MAX 3000   /* A cancelled one runs on, within the next request's time to answer. */
#define ECHOED_COST_MAX KIB /* Of a typed command, as its reply repeats it. */
#define EVIDENCE_LENGTH_MAX 300 /* Of one line in a verdict. */

/* The detail of the mark that ends a release, by which a verdict knows it. */
#define GAP_AFTER_RELEASE "the port was released to other programs"

/* The descriptors that a child starts with. */
enum {
	CHILD_LINK_FD = 3, /* Its socket to the supervisor. */
	CHILD_EXTRA_FD =
		4, /* A virtual board's UART; or from here on, the locks that a jail holds. */
	CHILD_EXTRAS_MAX = 2,
};

enum message_type {
	/* To either kind of child. */
	MSG_SETUP,  /* Always the first: the child's own settings. */
	MSG_CANCEL, /* Drop request `id`; for a jail, end the command. */

	/* Requests to a worker. Each is answered once, by MSG_RESULT or MSG_FAILURE with its id. */
	MSG_RELEASE,  /* {close, is_brief}: stop reading, and unlock the port. */
	MSG_RECLAIM,  /* {}: take it back. */
	MSG_MARK,     /* {type, detail} -> {cursor} */
	MSG_LOCATE,   /* {from, after} -> {cursor}: where a read starts. */
	MSG_READ,     /* {cursor, duration_ms, max_lines, ...} -> {lines, cursor, ...} */
	MSG_AWAIT,    /* {cursor, duration_ms} -> {cursor}, once the log has grown past it. */
	MSG_FOLLOW,   /* {cursor, line_cursor} or {lines} -> {pieces, has_fault, cursor, ...} */
	MSG_WRITE,    /* {hex, ...} -> {from}. With `expect`, it goes on as MSG_EXPECT. */
	MSG_EXPECT,   /* {cursor, duration_ms, expect, echo} -> {matched, output, ...} */
	MSG_CONTROL,  /* {action, value} */
	MSG_SEQUENCE, /* {name, mark}: work the control lines. */
	MSG_COMMAND,  /* These two: see worker/profile/requests.h. */
	MSG_INQUIRE,
	MSG_DIAGNOSE,   /* {ready, timeout_ms, settle_ms, ...} -> {verdict, message, frames, ...} */
	MSG_JOB_OUTPUT, /* The exit record, {job_id, ...} -> {stdout, stderr, diagnostics, ...} */
	MSG_JOB_LOG,    /* {job_id, offset, max_bytes} -> {text, next_offset, size} */

	/* Requests to a network worker, answered likewise. */
	MSG_HTTP,       /* See worker/esp32/http.h. */
	MSG_MICROS_RUN, /* These four: see worker/micros/requests.h. */
	MSG_MICROS_FEATURES,
	MSG_MICROS_SCAN,
	MSG_MICROS_PROBE,

	/* From a worker. */
	MSG_HELLO, /* {port_error}: it is ready. */
	MSG_RESULT,
	MSG_FAILURE,   /* An error. */
	MSG_WORKING,   /* {progress}: request `id` is being worked on, and needs more time. */
	MSG_PORT_LOST, /* An error: why capture has stopped. */

	/* From a jail. */
	MSG_STARTED, /* {sandbox}: the command is running. */
	MSG_OUTPUT,  /* {line}: the log has grown. */
	MSG_ENDED,   /* The exit record. */

	MESSAGE_TYPE_COUNT,
};

struct message {
	enum message_type type;
	uint32_t id;
	json_t *body;
};

/* Adds nothing and returns false if the frame would pass FRAME_MAX, or nest too deeply. */
bool message_encode(struct buffer *out, const struct message *message);

enum decode_status { DECODE_DONE, DECODE_INCOMPLETE, DECODE_BAD };

/* Consumes one frame from `in`. After DECODE_DONE the caller owns `out->body`. */
enum decode_status message_decode(struct buffer *in, struct message *out, struct error *err);

#include "supervisor/web/uplink.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "supervisor/mcp/rpc.h"

#define READ_SIZE (64 * KIB)
#define UNSENT_MAX (4 * MIB)
#define LINE_LENGTH_MAX (64 * MIB)

bool uplink_is_open(const struct uplink *uplink)
{
	return uplink->is_connected || uplink->dial.is_waiting;
}

bool uplink_is_behind(const struct uplink *uplink)
{
	return uplink->outbox.pending.length > UNSENT_MAX;
}

void uplink_close(struct uplink *uplink)
{
	parent_cancel(&uplink->dial);
	release_buffer(&uplink->inbox);
	outbox_release(&uplink->outbox);
	if (!uplink->is_connected)
		return;
	ev_io_stop(EV_DEFAULT, &uplink->readable);
	close(uplink->readable.fd);
	uplink->is_connected = false;
}

static void lose(struct uplink *uplink, const char *why)
{
	uplink_close(uplink);
	uplink->lost(uplink, why);
}

/* It reads however slow the HTTP client is, so that the supervisor never holds a backlog for it. */
static void on_readable(struct ev_loop *loop, ev_io *watcher, int events)
{
	struct uplink *uplink = CONTAINER_OF(watcher, struct uplink, readable);
	struct buffer *inbox = &uplink->inbox;
	ssize_t got = recv(watcher->fd, buffer_reserve(inbox, READ_SIZE), READ_SIZE, MSG_DONTWAIT);
	if (got < 0 && (errno == EAGAIN || errno == EINTR))
		return;
	if (got <= 0 || inbox->length > LINE_LENGTH_MAX) {
		lose(uplink, RPC_SUPERVISOR_LOST);
		return;
	}
	size_t scanned = inbox->length;
	buffer_commit(inbox, got);
	for (const char *end;
	     (end = memchr(buffer_text(inbox) + scanned, '\n', inbox->length - scanned));
	     scanned = 0) {
		size_t length = end - inbox->data;
		OWNED(json) json_t *message = json_loadb(inbox->data, length, JSON_ALLOW_NUL, NULL);
		buffer_consume(inbox, length + 1);
		if (message)
			uplink->received(uplink, message);
	}
}

static void on_dialled(struct dial *dial, int fd, const char *why_not)
{
	struct uplink *uplink = CONTAINER_OF(dial, struct uplink, dial);
	if (fd < 0) {
		lose(uplink, why_not);
		return;
	}
	struct buffer waiting = uplink->outbox.pending;
	outbox_init(&uplink->outbox, fd, NULL);
	uplink->outbox.pending = waiting;
	uplink->is_connected = true;
	ev_io_init(&uplink->readable, on_readable, fd, EV_READ);
	ev_io_start(EV_DEFAULT, &uplink->readable);
	outbox_flush(&uplink->outbox);
}

void uplink_send(struct uplink *uplink, const json_t *message)
{
	buffer_add_json(&uplink->outbox.pending, message);
	buffer_add_text(&uplink->outbox.pending, "\n");
	if (uplink->is_connected) {
		outbox_flush(&uplink->outbox);
	} else if (!uplink->dial.is_waiting) {
		uplink->dial.done = on_dialled;
		parent_dial(&uplink->dial);
	}
}

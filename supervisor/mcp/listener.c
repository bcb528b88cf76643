#include "supervisor/mcp/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "proto/clock.h"
#include "proto/process.h"
#include "proto/unix_socket.h"
#include "supervisor/fleet/jail.h"
#include "supervisor/mcp/rpc.h"

#define CLIENTS_MAX 512
#define CLIENTS_PER_GUEST_MAX 128 /* So that no one user can shut the others out. */
#define PAUSE_MS 100

struct listener {
	ev_io readable;
	ev_timer pause;
	bool is_shared;
	void (*changed)(void);
	SLIST_ENTRY(listener) link;
};

static SLIST_HEAD(, listener) listeners;

/*
 * Only a recent Landlock keeps a worker that may reach avahi's socket away from ours. Its name
 * gives it away, since it cannot rename itself.
 */
static bool is_worker(pid_t pid)
{
	struct process process;
	return process_read(&process, pid) && same_text(process.name, "boardmux-worker");
}

static const char *objection(const struct listener *listener, const struct origin *origin)
{
	size_t all = 0;
	size_t own = 0;
	for (const struct client *client = NULL; (client = client_next(client)); all++)
		own += client->caller.origin->uid == origin->uid;
	if (!listener->is_shared && !origin_is_admin(origin))
		return "this boardmux belongs to another user";
	if (origin->uid == geteuid() && jails_confine(origin->pid))
		return "a sandboxed job may not call boardmux";
	if (is_worker(origin->pid))
		return "a worker may not call boardmux";
	if (all >= CLIENTS_MAX || (!origin_is_admin(origin) && own >= CLIENTS_PER_GUEST_MAX))
		return "too many clients: the limit is 512, and 128 for any other user";
	return NULL;
}

static void turn_away(int fd, const char *why)
{
	OWNED(json) json_t *message = json_pack("{ss s{si ss}}", "jsonrpc", "2.0", "error", "code",
						RPC_INVALID_REQUEST, "message", why);
	OWNED(buffer) struct buffer line = { 0 };
	buffer_add_json(&line, message);
	buffer_add_text(&line, "\n");
	send(fd, line.data, line.length, MSG_DONTWAIT | MSG_NOSIGNAL);
	close(fd);
}

static void on_readable(struct ev_loop *loop, ev_io *watcher, int events)
{
	struct listener *listener = CONTAINER_OF(watcher, struct listener, readable);
	int fd = accept4(watcher->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	if (fd < 0 && errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
		ev_io_stop(loop, watcher); /* Out of descriptors, it would spin. */
		timer_start(&listener->pause, PAUSE_MS);
	}
	if (fd < 0)
		return;
	struct ucred peer = unix_peer(fd);
	OWNED(origin) struct origin *origin = origin_new(peer.uid, peer.pid);
	const char *why_not = objection(listener, origin);
	if (why_not) {
		turn_away(fd, why_not);
		return;
	}
	client_add(fd, fd, origin, listener->changed);
	listener->changed();
}

static void on_pause_over(struct ev_loop *loop, ev_timer *timer, int events)
{
	ev_io_start(loop, &((struct listener *)timer->data)->readable);
}

void listener_add(int fd, bool is_shared, void (*changed)(void))
{
	struct listener *listener = xcalloc(1, sizeof(*listener));
	listener->is_shared = is_shared;
	listener->changed = changed;
	fcntl(fd, F_SETFL, O_NONBLOCK);
	fcntl(fd, F_SETFD, FD_CLOEXEC);
	timer_init(&listener->pause, on_pause_over, listener);
	ev_io_init(&listener->readable, on_readable, fd, EV_READ);
	ev_io_start(EV_DEFAULT, &listener->readable);
	SLIST_INSERT_HEAD(&listeners, listener, link);
}

void listeners_close(void)
{
	for (struct listener *listener; (listener = SLIST_FIRST(&listeners));) {
		SLIST_REMOVE_HEAD(&listeners, link);
		ev_io_stop(EV_DEFAULT, &listener->readable);
		timer_stop(&listener->pause);
		close(listener->readable.fd);
		free(listener);
	}
}

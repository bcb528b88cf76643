#include "worker/micros/peer.h"
#include "worker/runtime/tcp.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define READ_MAX (16 * KIB)
#define RESOLVER_STACK (512 * KIB)

static void on_news(struct ev_loop *loop, ev_io *watcher, int events)
{
	ev_io_stop(loop, watcher);
}

static void enter(struct peer *peer, enum peer_state state, int fd)
{
	peer->state = state;
	ev_io_init(&peer->watcher, on_news, fd, state == PEER_CONNECTING ? EV_WRITE : EV_READ);
	ev_io_start(EV_DEFAULT, &peer->watcher);
}

void peer_close(struct peer *peer)
{
	if (peer->state != PEER_CLOSED) {
		ev_io_stop(EV_DEFAULT, &peer->watcher);
		close(peer->watcher.fd);
	}
	peer->state = PEER_CLOSED;
	release_buffer(&peer->inbox);
}

/* IPv4 comes first, since that is all that micrOS listens on. */
static struct addresses look_up(const char *host, int port, int flags)
{
	static const int families[] = { AF_INET, AF_INET6 };
	char service[16];
	snprintf(service, sizeof(service), "%d", port);
	struct addrinfo *list, hints = { .ai_socktype = SOCK_STREAM, .ai_flags = flags };
	struct addresses found = { .status = getaddrinfo(host, service, &hints, &list) };
	if (found.status != 0)
		return found;
	for (size_t i = 0; i < COUNT(families); i++) {
		for (const struct addrinfo *item = list; item; item = item->ai_next) {
			if (item->ai_family == families[i] && found.count < PEER_ADDRESSES_MAX)
				memcpy(&found.at[found.count++], item->ai_addr, item->ai_addrlen);
		}
	}
	freeaddrinfo(list);
	return found;
}

struct query {
	char *host;
	int port, answer_fd;
};

/* It shares nothing with the peer but a socket, so it may outlive the peer. */
static void *resolve(void *data)
{
	struct query *query = data;
	struct addresses found = look_up(query->host, query->port, 0);
	send(query->answer_fd, &found, sizeof(found), MSG_NOSIGNAL);
	close(query->answer_fd);
	free(query->host);
	free(query);
	return NULL;
}

static bool start_resolver(struct peer *peer, struct error *err)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return fail(err, ERR_INTERNAL, "", "cannot look up %s: %m", peer->host);
	struct query *query = xcalloc(1, sizeof(*query));
	*query = (struct query){ xstrdup(peer->host), peer->port, ends[1] };
	enter(peer, PEER_LOOKING_UP, ends[0]);

	pthread_attr_t options;
	pthread_attr_init(&options);
	pthread_attr_setdetachstate(&options, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&options, RESOLVER_STACK);
	pthread_t thread;
	if (pthread_create(&thread, &options, resolve, query) != 0)
		resolve(query); /* Blocking is better than failing. */
	pthread_attr_destroy(&options);
	return true;
}

/* `cause` is why the address before it failed. */
static bool try_next_address(struct peer *peer, int cause, struct error *err)
{
	peer_close(peer);
	while (peer->tried < peer->addresses.count) {
		const struct sockaddr_in6 *address = &peer->addresses.at[peer->tried++];
		OWNED(fd) int fd =
			socket(address->sin6_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
		if (fd >= 0 &&
		    (connect(fd, (const struct sockaddr *)address, sizeof(*address)) == 0 ||
		     errno == EINPROGRESS)) {
			enter(peer, PEER_CONNECTING, take_fd(&fd));
			return true;
		}
		cause = errno;
	}
	if (peer->addresses.status != 0)
		return fail(err, ERR_NETWORK, PEER_HINT, "Cannot look up %s: %s", peer->host,
			    gai_strerror(peer->addresses.status));
	return fail(err, ERR_NETWORK, PEER_HINT, "connect %s %s:%d", strerrorname_np(cause),
		    peer->host, peer->port);
}

bool peer_dial(struct peer *peer, const char *host, int port, struct error *err)
{
	peer_close(peer);
	*peer = (struct peer){ .host = host, .port = port };
	peer->addresses = look_up(host, port, AI_NUMERICHOST);
	return peer->addresses.status == 0 ? try_next_address(peer, EAFNOSUPPORT, err)
					   : start_resolver(peer, err);
}

char *peer_address(const struct peer *peer)
{
	struct sockaddr_in address;
	char text[INET_ADDRSTRLEN];
	memcpy(&address, &peer->addresses.at[peer->tried - 1], sizeof(address));
	return address.sin_family == AF_INET
		       ? xstrdup(inet_ntop(AF_INET, &address.sin_addr, text, sizeof(text)))
		       : NULL;
}

bool peer_has_news(const struct peer *peer)
{
	return !ev_is_active(&peer->watcher);
}

bool peer_advance(struct peer *peer, struct error *err)
{
	int fd = peer->watcher.fd;
	if (peer->state == PEER_CONNECTED || !peer_has_news(peer))
		return true;
	if (peer->state == PEER_LOOKING_UP) {
		if (recv(fd, &peer->addresses, sizeof(peer->addresses), MSG_WAITALL) <= 0)
			peer->addresses.status = EAI_FAIL;
		return try_next_address(peer, EAFNOSUPPORT, err);
	}
	int cause = 0;
	getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){ sizeof(cause) });
	if (cause)
		return try_next_address(peer, cause, err);
	tcp_tune(fd, (struct keepalive){ .idle_s = 5, .interval_s = 2, .probes = 5 });
	enter(peer, PEER_CONNECTED, fd);
	return true;
}

bool peer_receive(struct peer *peer)
{
	char bytes[READ_MAX];
	ssize_t length = recv(peer->watcher.fd, bytes, sizeof(bytes), 0);
	if (length <= 0 && (length == 0 || errno != EAGAIN))
		return false;
	if (length > 0) {
		buffer_add(&peer->inbox, bytes, length);
		peer->received += length;
		/* A board holds back the next piece of a reply until this one is acknowledged. */
		setsockopt(peer->watcher.fd, IPPROTO_TCP, TCP_QUICKACK, &(int){ 1 }, sizeof(int));
	}
	ev_io_start(EV_DEFAULT, &peer->watcher);
	return true;
}

bool peer_send(struct peer *peer, const char *text)
{
	return send(peer->watcher.fd, text, strlen(text), MSG_NOSIGNAL) == (ssize_t)strlen(text);
}

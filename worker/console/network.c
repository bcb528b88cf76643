#include "worker/console/network.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "config/port_name.h"
#include "proto/clock.h"
#include "worker/runtime/tcp.h"

/* With the look-up, well within the time that a worker has to say hello. */
#define CONNECT_WITHIN_MS 2000
#define RESOLVER_OPTIONS "timeout:1 attempts:1"
#define REFUSED_WITHIN_MS 50

static int connect_to(const struct addrinfo *address, int patience_ms)
{
	OWNED(fd) int fd =
		socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 ||
	    (connect(fd, address->ai_addr, address->ai_addrlen) < 0 && errno != EINPROGRESS))
		return -1;
	int cause = ETIMEDOUT;
	if (poll(&(struct pollfd){ fd, POLLOUT, 0 }, 1, patience_ms) > 0)
		getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){ sizeof(cause) });
	errno = cause;
	if (cause)
		return -1;
	tcp_tune(fd, (struct keepalive){ .idle_s = 15, .interval_s = 5, .probes = 3 });
	return take_fd(&fd);
}

int network_connect(const char *url, struct error *err)
{
	struct port_name name;
	if (!port_name_parse(&name, url, err))
		return -1;
	setenv("RES_OPTIONS", RESOLVER_OPTIONS, 1);
	struct addrinfo *addresses;
	int status = getaddrinfo(name.host, name.service,
				 &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &addresses);
	if (status != 0) {
		fail(err, ERR_PORT_ABSENT, NETWORK_HINT, "cannot look up %s: %s", name.host,
		     gai_strerror(status));
		return -1;
	}
	int fd = -1;
	int64_t give_up_ms = clock_steady_ms() + CONNECT_WITHIN_MS;
	for (const struct addrinfo *address = addresses; address && fd < 0;
	     address = address->ai_next) {
		int64_t left_ms = MAX(0, give_up_ms - clock_steady_ms());
		fd = connect_to(address, (int)(address->ai_next ? left_ms / 2 : left_ms));
	}
	if (fd < 0)
		fail(err, ERR_PORT_ABSENT, NETWORK_HINT, "cannot connect: %m");
	freeaddrinfo(addresses);
	return fd;
}

/* ser2net accepts a client that it cannot serve, says why as if the board did, and hangs up. */
bool network_is_welcome(int fd, struct error *err)
{
	static const struct {
		const char *words, *meaning;
		enum error_kind kind;
	} refusals[] = {
		{ "already in use\r\n", "it is busy: its server has another client",
		  ERR_PORT_BUSY },
		{ "Device open failure", "its server cannot open the device", ERR_PORT_ABSENT },
		{ "denied due to your net address", "its server denies this host", ERR_PORT },
	};
	char said[256];
	if (poll(&(struct pollfd){ fd, POLLRDHUP, 0 }, 1, REFUSED_WITHIN_MS) <= 0)
		return true;
	ssize_t length = recv(fd, said, sizeof(said), MSG_PEEK);
	for (size_t i = 0; length > 0 && i < COUNT(refusals); i++) {
		if (memmem(said, length, refusals[i].words, strlen(refusals[i].words)))
			return fail(
				err, refusals[i].kind,
				"Put that right on its host. Capture starts when it lets us in.",
				"%s", refusals[i].meaning);
	}
	return true;
}

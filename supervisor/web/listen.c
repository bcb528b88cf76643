#include "supervisor/web/listen.h"

#include <stdio.h>
#include <string.h>

#include "proto/text.h"
#include "supervisor/web/names.h"
#include "supervisor/web/tls.h"

#define HINT "Choose another with --listen HOST:PORT. Port 0 takes any free one."

static int open_listener(const struct addrinfo *address)
{
	OWNED(fd) int fd =
		socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return -1;
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	if (address->ai_family == AF_INET6)
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int));
	if (bind(fd, address->ai_addr, address->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
		return -1;
	return take_fd(&fd);
}

/* By the address that was bound, since a name may stand for anything. */
static void describe(struct listening *listening)
{
	struct sockaddr_storage address;
	socklen_t size = sizeof(address);
	char host[NI_MAXHOST] = "";
	getsockname(listening->fd, (struct sockaddr *)&address, &size);
	getnameinfo((struct sockaddr *)&address, size, host, sizeof(host), listening->port,
		    sizeof(listening->port), NI_NUMERICHOST | NI_NUMERICSERV);
	listening->is_loopback = starts_with(host, "127.") || same_text(host, "::1");
	listening->is_everywhere = same_text(host, "0.0.0.0") || same_text(host, "::");
}

bool listen_at(struct listening *out, const char *host, const char *port, struct error *err)
{
	struct addrinfo wanted = { .ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM };
	struct addrinfo *found;
	int status = getaddrinfo(host, port, &wanted, &found);
	if (status)
		return fail(err, ERR_ARGUMENT, "It comes from --listen, or else from HOST.",
			    "cannot find the host %s: %s", host, gai_strerror(status));
	*out = (struct listening){ .fd = -1 };
	for (const struct addrinfo *address = found; address && out->fd < 0;
	     address = address->ai_next)
		out->fd = open_listener(address);
	if (out->fd < 0)
		fail(err, ERR_PORT, HINT, "cannot listen on port %s of %s: %m", port, host);
	else
		describe(out);
	freeaddrinfo(found);
	return out->fd >= 0;
}

/* A browser sends no fragment, so the token reaches no proxy's log. */
static void print_url(const char *host, const char *port, const char *token)
{
	OWNED(text) char *encoded = text_percent_encode(token);
	bool is_ipv6 = strchr(host, ':');
	printf("%s://%s%s%s:%s/#token=%s\n", tls_is_on() ? "https" : "http", is_ipv6 ? "[" : "",
	       host, is_ipv6 ? "]" : "", port, encoded);
}

void listen_print_urls(const struct listening *listening, const char *host, const char *token)
{
	print_url(listening->is_everywhere ? "127.0.0.1" : host, listening->port, token);
	OWNED(json) json_t *others = listening->is_everywhere ? names_of_interfaces() : NULL;
	size_t index;
	json_t *other;
	json_array_foreach(others, index, other)
		print_url(json_string_value(other), listening->port, token);
	fflush(stdout);
}

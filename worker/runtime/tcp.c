#include "worker/runtime/tcp.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "proto/base.h"

void tcp_tune(int fd, struct keepalive keepalive)
{
	const int options[][3] = {
		{ IPPROTO_TCP, TCP_NODELAY, 1 },
		{ SOL_SOCKET, SO_KEEPALIVE, 1 },
		{ IPPROTO_TCP, TCP_KEEPIDLE, keepalive.idle_s },
		{ IPPROTO_TCP, TCP_KEEPINTVL, keepalive.interval_s },
		{ IPPROTO_TCP, TCP_KEEPCNT, keepalive.probes },
	};
	for (size_t i = 0; i < COUNT(options); i++)
		setsockopt(fd, options[i][0], options[i][1], &options[i][2], sizeof(int));
}

/* TCP connections to boards and their ports. */
#pragma once

/* A host that has lost power sends no word of it. After `idle_s` of silence it is probed. */
struct keepalive {
	int idle_s, interval_s, probes;
};

/* Also makes each write leave at once. */
void tcp_tune(int fd, struct keepalive keepalive);

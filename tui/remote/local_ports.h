/*
 * Ports of this machine's loopback that lead to a sandbox on another. Only the client opens one.
 * The other machine can close it, as `close-port` and the end of the session do.
 */
#pragma once

#include <stddef.h>

#include "base/ipc/link.h"

struct event_base;

/* `closed` is called after one has closed. */
struct local_ports *local_ports_new(struct event_base *loop, struct link *link,
				    void (*closed)(void *arg), void *arg);

/* A *host_port of 0 becomes any free one. Connections wait until it is told where it leads. */
int local_ports_listen(struct local_ports *all, unsigned short *host_port, struct err *e);

/* A NULL name closes it. */
void local_ports_lead(struct local_ports *all, unsigned short host_port, const char *name,
		      unsigned short port);

void local_ports_drop_unused(struct local_ports *all);
size_t local_ports_count(const struct local_ports *all);

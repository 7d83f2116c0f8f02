/* Listening on this machine's own addresses, 127.0.0.1 and ::1. */
#pragma once

#include <stdbool.h>

#include "base/err.h"
#include "session/policy/address.h"

enum { LOOPBACKS = 2 };

void localhost_addresses(unsigned short port, union address out[LOOPBACKS]);

/* A *port of 0 becomes any free one. The sockets do not block, and one may be -1 without IPv6. */
int localhost_listen(unsigned short *port, int fds[LOOPBACKS], struct err *e);

/* False if nothing can be listening on that port. Connects to nothing. */
bool localhost_is_taken(unsigned short port);

/*
 * A TCP connection to whichever of some addresses answers first, tried a moment apart (RFC 8305).
 */
#pragma once

#include <event2/event.h>

#include "session/policy/address.h"

enum { DIAL_WAITING = -2, RESOLVED_MAX = 16 };

struct dial;

/* Copies up to RESOLVED_MAX addresses. Wakes owner when there is a result. */
struct dial *dial_start(const union address *addresses, size_t count, struct event *owner);

/* Hands over the socket. Otherwise DIAL_WAITING, or -1 with errno. */
int dial_result(struct dial *d);

void dial_free(struct dial *d); /* Accepts NULL. */

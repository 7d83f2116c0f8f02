/*
 * Makes the caller's network namespace one in which every address is the gate. The namespace must
 * be new, and the caller must have CAP_NET_ADMIN in it.
 */
#pragma once

#include "backends/net/listener.h"
#include "backends/plan/launch.h"

enum capture_mode {
	CAPTURE_OFF,   /* The namespace is left as it is. */
	CAPTURE_NONE,  /* Loopback and nothing else. */
	CAPTURE_LOCAL, /* For programs in this namespace, such as QEMU's user-mode network. */
	CAPTURE_GUEST, /* For a guest behind a veth or a tap: see capture_face. */
};

/* The prefix lengths of the subnets that SANDBOX_GATE4 and SANDBOX_GATE6 share with a guest. */
enum { CAPTURE_PREFIX4 = 29, CAPTURE_PREFIX6 = 64 };

/* What suits a plan, given what suits the row: `connected`. */
enum capture_mode capture_mode_for(const struct launch *plan, enum capture_mode connected);

int capture_setup(enum capture_mode mode, struct listeners *out, struct err *e);

/* Brings up an interface as the gate's side of a link. */
int capture_face(const char *interface, struct err *e);

/* Brings up an interface as the guest's side, with default routes to the gate. */
int capture_join(const char *interface, struct err *e);

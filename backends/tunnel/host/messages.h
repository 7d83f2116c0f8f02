/* What the pod driver and bellglass-tunnel say to each other. */
#pragma once

#include "base/ipc/channel.h"

/* To the tunnel, first. */
struct tunnel_setup {
	struct descriptor guest, files, pod; /* Sockets, as enum pod_stream lists them. */
	struct descriptor gate;              /* The other end of a LISTENER_HANDED, if any. */
	struct bytes init;                   /* The program, which each carrier begins with. */
};
LAYOUT(tunnel_setup, FIELD(guest), FIELD(files), FIELD(pod), FIELD(gate), FIELD(init))

/* The standard streams of a new `kubectl exec`. One tunnel_lost follows, sooner or later. */
struct tunnel_carrier {
	struct descriptor in, out;
};
LAYOUT(tunnel_carrier, FIELD(in), FIELD(out))

/* Ends the link, and so the pod. The tunnel then exits. */
LAYOUT_EMPTY(tunnel_end)

/* From the tunnel. */
LAYOUT_EMPTY(tunnel_joined)
LAYOUT_EMPTY(tunnel_lost)

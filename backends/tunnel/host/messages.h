/* What the pod driver and bellglass-tunnel say to each other. */
#pragma once

#include "base/ipc/channel.h"

/* To the tunnel, first. */
struct tunnel_setup {
	struct descriptor guest, pod; /* Sockets, for enum pod_stream. */
	struct descriptor gate;       /* The other end of a LISTENER_HANDED, if any. */
};
LAYOUT(tunnel_setup, FIELD(guest), FIELD(pod), FIELD(gate))

/* The init's program, which each carrier begins with from now on. */
struct tunnel_init {
	struct bytes program;
};
LAYOUT(tunnel_init, FIELD(program))

/* The socket for POD_FILE_CHANNEL, once. */
struct tunnel_files {
	struct descriptor files;
};
LAYOUT(tunnel_files, FIELD(files))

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

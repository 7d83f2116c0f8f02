/*
 * What a pod and the host say to each other. They have one link (base/ipc/link.h), whose carrier
 * is `kubectl exec` under cipher.h. The host opens three streams on it: the guest channel, the file
 * channel, and the pod channel, whose messages are below. The pod opens one for each connection or
 * DNS query that is to reach the gate. The host trusts none of what it gets.
 */
#pragma once

#include <limits.h>

#include "backends/plan/pod_options.h"
#include "base/ipc/channel.h"

#define POD_FOLDER "/.bellglass" /* A volume for the init. */
#define POD_INIT POD_FOLDER "/bellglass-init"
#define POD_WAITING POD_FOLDER "/waiting" /* The first process will run POD_INIT on SIGUSR1. */

/* The label of each of the host's streams is its number, as a digit. */
enum pod_stream { POD_GUEST_CHANNEL, POD_FILE_CHANNEL, POD_CHANNEL, POD_STREAMS };

/* That of the pod's: the client's port, the low 16 bits of the address, and the server's port. */
#define POD_LABEL "%hu %hu %hu"

/* Inside, the gate's addresses for names are moved to this /16 of the loopback. */
enum { POD_NAMED4 = 0x7f120000, POD_RESOLVER_HOST = 53 };
#define POD_RESOLVER "127.18.0.53"

enum { POD_SILENCE_MS = 30000, POD_TARGETS_MAX = 4 };
enum { POD_CHANNEL_MAX = 4 << 20 }; /* Bytes from the pod, in all. */
enum { POD_EXIT_ABANDONED = 75 };   /* The first process's status when the host has stayed away. */

struct pod_port {
	uint16_t number;
};
LAYOUT(pod_port, FIELD(number))

/* The first call. */
struct pod_begin {
	bool network;
	struct pod_port *ports; /* Those that lead to the gate even if a connect goes unseen. */
	size_t port_count;
};
LAYOUT(pod_begin, FIELD(network), FIELD_LIST(ports, pod_port, POD_PORTS_MAX))

struct pod_begun {
	struct strv env; /* The image's, and what the kubelet adds. */
};
LAYOUT(pod_begun, FIELD(env))

struct pod_target {
	char address[48];
	uint16_t port;
	bool reached; /* In the reply, as is the time that it took. */
	int ms;
};
LAYOUT(pod_target, FIELD(address), FIELD(port), FIELD(reached), FIELD(ms))

/* A call and its reply: connects to each, and sends nothing. It ends soon after one is reached. */
struct pod_knock {
	int patience_ms;
	struct pod_target *targets;
	size_t count;
};
LAYOUT(pod_knock, FIELD(patience_ms), FIELD_LIST(targets, pod_target, POD_TARGETS_MAX))

/* From the pod: the kubelet is ending it, so its tasks have been stopped for good. */
LAYOUT_EMPTY(pod_stopping)

/* From the pod: it cannot read this, and so cannot send it. */
struct pod_unread {
	const char *path;
	int error;
};
LAYOUT(pod_unread, FIELD_MAX(path, 2 * PATH_MAX), FIELD(error))

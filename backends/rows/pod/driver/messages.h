/*
 * What the supervisor and bellglass-pod, the pod driver, say to each other. The driver runs the
 * user's kubectl, and so has no jail. It deletes the pod once this channel closes.
 */
#pragma once

#include "backends/tunnel/pod_channel.h"

/* What the pod is made of. */
struct pod_plan {
	const char *session, *image, *runtime_class;
	uint32_t uid, gid;
	int64_t memory, millicores, start_ms, linger_ms;
	struct strv volumes; /* Where each empty one is mounted. */
	struct strv files;   /* A path, and then the text that covers the image's file there. */
};
LAYOUT(pod_plan, FIELD(session), FIELD(image), FIELD(runtime_class), FIELD(uid), FIELD(gid),
       FIELD(memory), FIELD(millicores), FIELD(start_ms), FIELD(linger_ms), FIELD(volumes),
       FIELD(files))

/* To the driver, once. An empty text is the default. */
struct driver_setup {
	struct pod_plan plan;
	struct pod_begin begin;
	const char *kubectl, *context, *namespace;
	enum user_namespace user_namespace;
	struct descriptor guest, files, gate; /* For the tunnel. */
};
LAYOUT(driver_setup, FIELD_STRUCT(plan, pod_plan), FIELD_STRUCT(begin, pod_begin), FIELD(kubectl),
       FIELD(context), FIELD(namespace), FIELD(user_namespace), FIELD(guest), FIELD(files),
       FIELD(gate))

/* From the driver. */

struct driver_progress {
	const char *what;
};
LAYOUT(driver_progress, FIELD(what))

struct driver_notice {
	const char *text;
};
LAYOUT(driver_notice, FIELD(text))

enum driver_target { TARGET_API, TARGET_DNS, TARGET_KUBELET };

static inline const char *driver_target_name(enum driver_target target)
{
	return target == TARGET_API   ? "the API server"
	       : target == TARGET_DNS ? "the cluster's DNS"
				      : "the node's kubelet";
}

/* Something of the cluster's that the pod could not reach. */
struct driver_attempt {
	enum driver_target target;
	char *address;
	bool blocked; /* It answered until the policy was made, or another policy closes it. */
};
LAYOUT(driver_attempt, FIELD(target), FIELD(address), FIELD(blocked))

/* The pod runs, and has been shown to have no way out. */
struct driver_ready {
	const char *context, *namespace; /* Empty if not known. */
	const char *engine, *evidence;
	int64_t since_ms; /* When its node took it up, by that node's clock. */
	struct strv env;  /* As in pod_begun. */
	struct driver_attempt *attempts;
	size_t attempt_count;
};
LAYOUT(driver_ready, FIELD(context), FIELD(namespace), FIELD(engine), FIELD(evidence),
       FIELD(since_ms), FIELD(env), FIELD_LIST(attempts, driver_attempt, POD_TARGETS_MAX))

/* A call: the pod cannot start, or has ended, or is about to. */
struct driver_failed {
	const char *why;
	bool evicted; /* See reasons_evicted. */
};
LAYOUT(driver_failed, FIELD(why), FIELD(evicted))

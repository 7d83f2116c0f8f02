/* What a cluster's objects say of a pod. These read JSON, and do no I/O. */
#pragma once

#include "base/js.h"

/* How far a pod is from running. */
enum outlook {
	OUTLOOK_WAITING,  /* Nothing is known to be wrong. */
	OUTLOOK_DOUBTFUL, /* Something is, which may pass. */
	OUTLOOK_HOPEFUL,  /* A node is being made for it. */
	OUTLOOK_RUNNING,
	OUTLOOK_FAILED,
};

/* These fill in e with the cluster's own words, for OUTLOOK_DOUBTFUL and OUTLOOK_FAILED. */
enum outlook reasons_of_pod(const json_t *pod, struct err *e);
enum outlook reasons_of_event(const json_t *event, struct err *e);

/* Whether a pod has ended or is ending, and then why. */
bool reasons_ended(const json_t *pod, struct err *e);

/* Of one that has ended: by a drain, a preemption or its node's trouble, and not by hand. */
bool reasons_evicted(const json_t *pod);

/* Whether that reason is a node's or a namespace's objection to `hostUsers: false`. */
bool reasons_blame_user_namespace(const struct err *e);

/*
 * NetworkPolicies add up, so this fails if one in the list lets anything into or out of the pod.
 * *closing is then the name of one that denies all its egress, or NULL. It is borrowed.
 */
int reasons_of_policies(const json_t *list, const json_t *pod, const char **closing, struct err *e);

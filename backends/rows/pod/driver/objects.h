/* The two objects that a session makes in a cluster. */
#pragma once

#include "backends/rows/pod/driver/messages.h"
#include "base/js.h"

#define OBJECTS_CONTAINER "agent"
#define OBJECTS_LABEL "bellglass-session" /* Its value is the name of both objects. */

/* A new name, fit for a Job and for a label's value. To be freed. */
char *objects_name(const char *session);

/* The Job ends at plan->start_ms, until its activeDeadlineSeconds is taken away. */
json_t *objects_job(const struct pod_plan *plan, const char *name, bool user_namespace);

/*
 * Denies all traffic of the Job's pod. It belongs to the pod, whose object lasts until its
 * processes have ended. One that belonged to the Job would be collected while they still run.
 */
json_t *objects_policy(const char *name, const json_t *pod);

/* Fails if the cluster has added to the pod something that could be a way out, or a credential. */
int objects_check(const json_t *job, const json_t *pod, struct err *e);

/* The shell command that takes the init from so many bytes of input, and joins the pod's link. */
char *objects_join_script(size_t size, bool gzipped);

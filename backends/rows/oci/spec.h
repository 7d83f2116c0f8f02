/* The config.json of an OCI bundle that runs the guest init. */
#pragma once

#include "backends/plan/launch.h"
#include "base/js.h"

/* Where the row puts the guest init in the root filesystem. */
#define SPEC_PROGRAMS "/run/bellglass/"
#define SPEC_INIT SPEC_PROGRAMS "bellglass-init"

/*
 * A container with its own /proc and /dev, in its own mount, pid, ipc and uts namespaces and the
 * engine's others, as far as the plan does not weaken that. `mode` is the init's argument.
 */
json_t *spec_new(const struct launch *plan, const char *root, const char *mode);

/* `options` are separated by commas. */
void spec_add_mount(json_t *spec, const char *type, const char *source, const char *target,
		    const char *options);

/* `path` is a namespace to join, or NULL for a new one. */
void spec_add_tmpfs(json_t *spec, const char *target, int64_t size); /* 0: the engine's size. */
void spec_add_namespace(json_t *spec, const char *type, const char *path);

/* By a limit of the one user's, for an engine whose processes no cgroup can count. */
void spec_limit_processes(json_t *spec, int64_t most);

/* Lets its root make user namespaces, and mount a /proc in them. */
void spec_allow_nesting(json_t *spec);

/* Lets its root run containers. Only for a kernel that is not the host's. */
void spec_allow_containers(json_t *spec);

/* Writes config.json into a bundle's directory. Fails if a path in it is not UTF-8. */
int spec_write(const json_t *spec, const char *bundle, struct err *e);

/* Who a sandbox's processes are, inside its user namespace and on the host. */
#pragma once

#include "backends/plan/launch.h"

enum { IDENTITY_NOBODY = 65534 };

struct identity {
	struct account inside, host;
	bool privileged; /* The caller is root, and so can choose `host` and id-map mounts. */
	bool nobody;     /* Also map IDENTITY_NOBODY, to a second unprivileged host id. */
	unsigned others; /* Also map the ids from 1 to this. For an `inside` of 0. */
};

/* The caller's own ids on the host; for root, unprivileged ones that nothing else uses. */
struct identity identity_choose(struct account inside);

/* Root falls back to itself where its files cannot be shown as another user's. */
void identity_keep_root(struct identity *who);

/* Writes the maps of a process that has made a user namespace. plan is for launch_find_program. */
int identity_map(const struct identity *who, pid_t pid, const struct launch *plan, struct err *e);

/* Whether identity_map could map nobody. If not, the error says what to set up. */
int identity_can_map_nobody(const struct launch *plan, struct err *e);

/* Refuses a plan with nesting for the host's root, who could write the kernel's controls. */
int identity_check_nesting(const struct identity *who, const struct launch *plan, struct err *e);

/* The most that `others` can be: 0 for a user without subordinate ids. */
unsigned identity_count_others(const struct launch *plan);

/* Removes a tree of the caller's, in which those ids may own files. */
int identity_remove_tree(const char *path, struct err *e);

/* Becomes `inside`, within that namespace. Capabilities there are kept until exec. */
int identity_assume(const struct identity *who, struct err *e);

/*
 * Goes two user namespaces down, with the same ids, so that its maps no longer lead from an id to
 * the same one. Podman 4 would copy such a map for its own namespace, and then find no root in it.
 */
int identity_descend(struct err *e);

/* Gives up every capability, for good. */
int identity_drop_capabilities(struct err *e);

/* A user namespace that makes a mount show files of `owner` as files of `as`. For root alone. */
int identity_idmap(struct account owner, struct account as, struct err *e);

/* Adds why this host may refuse a user namespace, and the fix. Returns -1. */
int identity_explain_refusal(struct err *e);

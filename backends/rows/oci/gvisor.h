/* What the files of the gVisor row share. */
#pragma once

#include "backends/guest/messages.h"
#include "backends/rows/oci/oci_jail.h"

#define GVISOR_SHOWN OCI_JAIL_ROOTFS GUEST_SHOWN /* The `aside` of its served_tree. */

/* What depends on the release. */
struct runsc_features {
	bool directfs;    /* It can run the Sentry without a second uid. */
	bool disconnects; /* It can save after TCP has been used. */
};
int runsc_features(char *engine, struct runsc_features *has, struct err *e);

/* The jail's set_up: the bundle, and netstack's own namespace behind a veth pair. */
int gvisor_set_up(const struct sandbox *box, const struct tree *tree, struct err *e);

/* runsc takes the veth's addresses for itself each time it starts, so they are put back first. */
int gvisor_address(struct err *e);

int64_t gvisor_memory_used(struct sandbox *box);

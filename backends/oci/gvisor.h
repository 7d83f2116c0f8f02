/* What the gVisor row does inside its room, before and between runs of runsc. */
#pragma once

#include "backends/oci/room.h"

/* The room's furnish: the bundle, and netstack's own namespace behind a veth pair. */
int gvisor_furnish(const struct sandbox *box, const struct tree *tree, struct err *e);

/* runsc takes the veth's addresses for itself each time it starts, so they are put back first. */
int gvisor_address(struct err *e);

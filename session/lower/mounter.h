/* Mounts the lower layer and the overlay, in namespaces that last only as long as that takes. */
#pragma once

#include "base/err.h"

/*
 * Starts a child, and returns a socket on which it sends the FUSE device. Once that is being
 * served, it sends the overlay's mount. Each comes with a struct err, which is empty on success.
 */
int mounter_start(const char *upper, struct err *e);

/* Waits for the next of those. */
int mounter_receive(int sock, struct err *e);

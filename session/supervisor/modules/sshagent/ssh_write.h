/* The message to the user's ssh agent for a request of the filter's. */
#pragma once

#include "session/sshfilter/messages.h"

/* Appends it, with its length. False for a kind that there is not. */
bool ssh_write(const struct ssh_request *r, struct buf *out);

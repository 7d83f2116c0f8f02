/* What a message to an ssh agent asks for. The message is hostile. */
#pragma once

#include "session/sshfilter/messages.h"

/*
 * `message` is without its length, and out points into it. False if it would change the agent, or
 * is not understood.
 */
bool ssh_read(struct reader message, struct ssh_request *out);

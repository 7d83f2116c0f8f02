/* bellglass-home, from the first call to the end of a step. So a plain shell never runs it. */
#pragma once

#include "base/ipc/helper.h"
#include "session/home/messages.h"
#include "session/supervisor/core/session.h"

struct home_helper {
	struct session *session;
	const char *path; /* Of the private home. Without one, there is nothing to ask. */
	struct helper *helper;
	struct err failure;
};

/* Waits, so it is for before the loop runs, and after. Returns the reply, for message_free. */
void *home_helper_call(struct home_helper *h, struct message m, layout_fn *reply, struct err *e);

/* The review's way back to the agent, for the files of this folder. */
#pragma once

#include "session/supervisor/modules/review/outbox.h"

struct review {
	struct outbox *outbox; /* NULL unless the sandbox is there. */
};

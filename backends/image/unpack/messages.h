/* What bellglass-image sends: any number of unpack_progress, and then unpack_result or err. */
#pragma once

#include "base/ipc/jailed.h"

struct unpack_progress {
	int64_t done, total;
};
LAYOUT(unpack_progress, FIELD(done), FIELD(total))

struct unpack_result {
	const char *identity; /* The same for the same contents. */
	struct strv env;
	int64_t size;
};
LAYOUT(unpack_result, FIELD(identity), FIELD(env), FIELD(size))

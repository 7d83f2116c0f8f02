#include "session/worker/store/progress.h"

#include <stdatomic.h>

/* A flag between threads, as a signal handler would have. */
static atomic_bool noted;

void progress_note(void)
{
	if (!noted)
		noted = true;
}

bool progress_take(void)
{
	return atomic_exchange(&noted, false);
}

#include "backends/plan/vm_options.h"

#include "backends/plan/launch.h"
#include "base/mem.h"
#include "base/paths.h"

bool vm_options_writable(const struct launch *plan, const char *path)
{
	AUTO_FREE char *real = realpath(path, NULL);
	AUTO_STRV struct strv writable = { 0 };

	launch_writable(plan, &writable);
	return real && paths_within_any(real, &writable);
}

const struct vm_options *vm_options_of(const struct launch *plan)
{
	static const struct vm_options defaults;

	return plan && plan->machine ? plan->machine : &defaults;
}

void vm_options_progress(const struct launch *plan, const char *what, int64_t done, int64_t total)
{
	const struct vm_options *options = vm_options_of(plan);

	if (options->progress)
		options->progress(options->arg, what, done, total);
}

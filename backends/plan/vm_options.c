#include "backends/plan/vm_options.h"

#include <string.h>

#include "backends/rows/backend.h"
#include "base/mem.h"
#include "base/paths.h"

bool vm_options_heeded(const struct backend_ops *row, const char *option)
{
	bool disks = row == &backend_qemu_disk || row == &backend_firecracker;

	if (strcmp(option, "kata-config") == 0)
		return row == &backend_kata;
	if (strcmp(option, "boot-timeout") == 0 && row == &backend_kata)
		return true;
	if (strcmp(option, "boot") == 0 || strcmp(option, "disk") == 0 ||
	    strcmp(option, "tool") == 0)
		return disks;
	return disks || row == &backend_qemu_virtiofs;
}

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

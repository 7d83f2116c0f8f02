/* What the user has asked of a virtual machine, beyond the plan that every row gets. */
#pragma once

#include <stdint.h>

#include "base/strv.h"

enum processor { PROCESSOR_ANY, PROCESSOR_KVM, PROCESSOR_EMULATED };

/* Zero is the default of each. */
struct vm_options {
	const char *kernel, *kernel_arguments;
	enum processor processor;
	int64_t disk; /* Bytes. */
	int64_t boot_ms;
	bool cold;         /* Start from no cached snapshot. */
	struct strv tools; /* Programs and directories for the disk image, the command first. */
	const char *kata_config;

	/* Called while a start takes its time. A total of 0 is unknown. */
	void (*progress)(void *arg, const char *what, int64_t done, int64_t total);
	void *arg;
};

struct launch;
struct backend_ops;

/* Whether a row has a use for this option, such as "kernel". */
bool vm_options_heeded(const struct backend_ops *row, const char *option);

/* Whether a file that the user has named lies where an agent can write. plan may be NULL. */
bool vm_options_writable(const struct launch *plan, const char *path);

/* Never NULL, even for a NULL plan. */
const struct vm_options *vm_options_of(const struct launch *plan);
void vm_options_progress(const struct launch *plan, const char *what, int64_t done, int64_t total);

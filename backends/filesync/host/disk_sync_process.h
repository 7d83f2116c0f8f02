/* What disk sync.c, in the supervisor, and errand.c, in the disk sync's process, say to each other.
 */
#pragma once

#include "backends/rows/vm/disk_sync.h"

struct order {
	enum { ORDER_BARRIER, ORDER_REMEMBER, ORDER_MOVE } what;
	enum barrier_kind kind;
	uint32_t number; /* A barrier's id, or an era. */
};

enum report_kind { REPORT_PASSED, REPORT_GONE, REPORT_PROGRESS, REPORT_NOTICE, REPORT_FAILED };

struct report {
	enum report_kind what;
	uint32_t barrier;
	int64_t done, total;
	char text[640];
};

_Noreturn void errand_run(const struct machine_setup *setup, const char *workspace, int orders,
			  int line);

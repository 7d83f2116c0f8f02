/* The guard, as the rules that a replica asks for. */
#pragma once

#include "backends/filesync/replica/replica.h"
#include "session/guard/guard.h"

/* The functions' `arg` points to one of these. */
struct guarded_rules {
	struct guard *guard;
	struct file_change change; /* Between begin and end. */
};

extern const struct replica_rules rules_of_guard;

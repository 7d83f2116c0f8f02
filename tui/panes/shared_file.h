/*
 * A file of a shared staged tree has no path on the host that an editor could be given. So the
 * editor gets a copy, which is then written back.
 */
#pragma once

#include "base/buf.h"
#include "session/overlay/lease.h"

struct shared_file {
	struct lease lease;
	const char *path;
	char *folder, *copy;
	struct buf original;
};
#define SHARED_FILE_NONE                                                                           \
	{                                                                                          \
		.lease = LEASE_NONE                                                                \
	}

/* `upper` is the tree's upper layer. Borrows path. Follows no link. */
int shared_file_copy_out(struct shared_file *f, const char *upper, const char *path, struct err *e);

/* If that fails, or the agent has changed the file meanwhile, the copy stays and `e` says where. */
int shared_file_write_back(struct shared_file *f, struct err *e);

void shared_file_free(struct shared_file *f);
#define AUTO_SHARED_FILE __attribute__((cleanup(shared_file_free)))

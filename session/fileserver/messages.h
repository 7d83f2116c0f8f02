/*
 * bellglass-fileserver serves one tree over FUSE, and asks the guard before it reads or changes a
 * file. These are its messages besides the guard's.
 */
#pragma once

#include "session/guard/messages.h"

struct fileserver_setup {
	struct guard_tree tree;
	struct descriptor mounted; /* Where the row sends the FUSE device. It is only peeked at. */
	/* These two outlast a server, so that the next can go on where it stopped. */
	struct descriptor memory; /* A file that is empty at first. */
	const char *drafts;       /* A directory. */
	bool root_inside;
	bool closes_unseen; /* The row's kernel keeps a file open after its programs have closed it.
			     */
};
LAYOUT(fileserver_setup, FIELD_STRUCT(tree, guard_tree), FIELD(mounted), FIELD(memory),
       FIELD(drafts), FIELD(root_inside), FIELD(closes_unseen))

/* From the server, whenever it changes: how many requests wait for the user. */
struct fileserver_waiting {
	uint64_t count;
};
LAYOUT(fileserver_waiting, FIELD(count))

LAYOUT_EMPTY(fileserver_refuse) /* Fails those. */

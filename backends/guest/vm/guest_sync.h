/* A guest's end of the file channel: it keeps its copies in step, and answers the barriers. */
#pragma once

#include <poll.h>

#include "backends/filesync/sync.h"

enum { GUEST_SYNC_FDS = 2 };

struct guest_sync_owner {
	/* Calls guest_sync_begin. It may take the message's body, which is a machine_setup. */
	int (*set_up)(void *arg, struct message *m, struct err *e);
	/* Does to the tasks what the barrier says, before the changes are sent. */
	int (*barrier)(void *arg, const struct barrier *b, struct err *e);
	void (*unread)(void *arg, const char *path, int error); /* May be NULL. */
	bool has_disk;                                          /* Whose size --disk sets. */
};

/* Fill in the first two, and leave the rest zero. */
struct guest_sync {
	const struct guest_sync_owner *owner;
	void *arg;

	struct channel *host;
	bool connected;
	struct vm_mounts mounts;
	struct sync *sync;

	bool owing; /* The answer to this barrier. */
	struct barrier barrier;

	bool failed; /* Then it takes nothing more from the host. */
	struct err why;
};

/* Takes a stream to the host, in place of any that has broken. */
void guest_sync_connect(struct guest_sync *c, int fd);
void guest_sync_begin(struct guest_sync *c); /* Once `mounts` is filled in. */

int guest_sync_poll(const struct guest_sync *c,
		    struct pollfd fds[GUEST_SYNC_FDS]); /* Returns a timeout. */
void guest_sync_receive(struct guest_sync *c, int reads);

/* Sends changes, and answers the barrier once they have all gone. */
void guest_sync_send(struct guest_sync *c);

/* Has every change so far sent without delay, even after a freeze. */
void guest_sync_flush(struct guest_sync *c);

/* What the file server's parts share. One thread runs all of it but the jobs of threads.h. */
#pragma once

#define FUSE_USE_VERSION 35
#include <fuse_lowlevel.h>
#include <sys/queue.h>

#include "backends/plan/launch.h"
#include "base/ipc/jailed.h"
#include "base/watches.h"
#include "session/fileserver/inodes.h"
#include "session/fileserver/messages.h"
#include "session/guard/guard.h"

enum { TRANSFER_MAX = 1 << 20 };

/* What events.c keeps. */
struct events {
	struct watches watches; /* Their owners are nodes. */
	uint32_t round;         /* Ends whenever the events are drained. Never 0. */
	uint32_t run;           /* The masks so far of a run of events for one name. */
	struct strv changed;    /* By the host, since the last report. */
	int64_t names_settled;  /* A moment after the host last made or removed a name. */
	bool unwatched;         /* Some directory could not be watched. */
	uint64_t listed;        /* The directory whose listing was last dropped in this round. */
};

/* The last answer to a replay, until the replayer has shown that its kernel has taken it in. */
struct replayed {
	uint64_t node, stamp;
	int64_t until; /* A replayer that was killed never shows it. */
};

struct server {
	struct guard *guard;
	struct channel *channel;
	const struct fileserver_setup *setup;
	struct fuse_session *fuse;
	int device, root, drafts;
	bool walking, closed;
	bool active; /* It has sent guard_active since it last heard from the supervisor. */
	bool answered, unlocked; /* What waits for the user, or for a lock, should try again. */

	struct mount_served shown; /* The owner that files have inside. */
	struct stat top;           /* Of the root. New files get its owner, if that is possible. */
	uint64_t top_id; /* What the root's id would be, if it were any other directory. */
	bool privileged;
	bool sees_locks; /* The row passes fcntl locks on. A guest kernel keeps them to itself. */

	struct inodes inodes;
	LIST_HEAD(, open_file) open_files;
	uint64_t inherited; /* Handles up to this one are an earlier server's. */
	size_t draft_count;
	int64_t drafts_due;    /* When drafts_settle is, or 0. */
	uint64_t directory_id; /* The node in which a name was last found, or 0. */
	int directory;
	char *contested;    /* A path that the host replaced under a request. */
	struct inode *kept; /* What was found there next, kept open so that the second try works. */

	struct requests *requests;
	struct events events;
	struct replayed replayed;
	struct threads *threads;
	uint32_t settling; /* A call that is answered once the kernel has dropped what is stale. */
};

static inline struct server *server_of(fuse_req_t req)
{
	return fuse_req_userdata(req);
}

/* Each of these adds its handlers. */
void directories_serve(struct fuse_lowlevel_ops *ops);
void names_serve(struct fuse_lowlevel_ops *ops);
void attributes_serve(struct fuse_lowlevel_ops *ops);
void files_serve(struct fuse_lowlevel_ops *ops);
void locks_serve(struct fuse_lowlevel_ops *ops);

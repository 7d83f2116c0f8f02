/*
 * bellglass-filesync keeps the sandbox's copy of one tree in step with it, through the guard. If
 * the supervisor goes, it saves what is left by itself. These are its messages besides the guard's.
 * It gets MOMENT_ENDING only once the sandbox is gone.
 */
#pragma once

#include "session/guard/messages.h"

struct filesync_setup {
	struct guard_tree tree;
	const char *own; /* The directory for the copy and its journal. */
	bool frozen;     /* It must touch nothing before MOMENT_THAWING. */

	/* As in struct replica_options. */
	struct strv apart;
	unsigned uid, gid;
	bool relayed, takes_over;
};
LAYOUT(filesync_setup, FIELD_STRUCT(tree, guard_tree), FIELD(own), FIELD(frozen), FIELD(apart),
       FIELD(uid), FIELD(gid), FIELD(relayed), FIELD(takes_over))

/* From the sync, now and then until it is ready. */
struct filesync_progress {
	int64_t paths;
};
LAYOUT(filesync_progress, FIELD(paths))

/* From the sync: the copy can be used. */
struct filesync_ready {
	struct descriptor changes; /* Readable while it has yet to look at a change. */
};
LAYOUT(filesync_ready, FIELD(changes))

enum replica_news {
	REPLICA_KEPT_BOTH, /* The path is the new one of the copy's version. */
	REPLICA_PUT_BACK,  /* With the errno value of the refusal. */
	REPLICA_NOT_SAVED, /* On the host, with an errno value. It is tried again. */
	REPLICA_NOT_COPIED,
	REPLICA_UNWATCHED, /* A directory is scanned instead. */
	REPLICA_DELETED,   /* The copy is being removed from outside. Nothing more is carried. */
	REPLICA_LEFT_OVER, /* The path is the name of a COPIES_UNSAVED directory. */
};

struct filesync_news {
	enum replica_news what;
	int error;
	const char *path;
};
LAYOUT(filesync_news, FIELD(what), FIELD(error), FIELD(path))

/* Before MOMENT_FROZEN: the files that the agent has mapped to write. */
struct filesync_mapped {
	struct strv paths;
};
LAYOUT(filesync_mapped, FIELD(paths))

/* A call, after MOMENT_ENDING: it removes the copy, answers with `done`, and exits. */
LAYOUT_EMPTY(filesync_discard)

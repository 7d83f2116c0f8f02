/*
 * A served directory raises no inotify event inside for the host's edits. So the guest init sets
 * each edited file's mtime to REPLAY_SECONDS and leaves its atime alone, for which its kernel
 * raises IN_MODIFY. The file server must change nothing for that request, and answer with the real
 * times. A statfs follows, which tells the server that the kernel has taken that answer in.
 *
 * In a copy, such an mtime would stick. A kernel that is not the host's is made to raise IN_ATTRIB
 * and IN_CLOSE_WRITE there instead, by calls that change nothing.
 */
#pragma once

#include "backends/plan/launch.h"

struct sandbox;

/*
 * paths is NULL-ended, absolute and as the sandbox sees them. For a name that was made or removed,
 * give its directory too. It never blocks: while the sandbox is frozen or slow they wait, and past
 * a megabyte of them more are dropped. Accepts a NULL box.
 */
void sandbox_replay(struct sandbox *box, char *const paths[]);

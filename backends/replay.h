/*
 * A served directory raises no inotify event inside for the host's edits. So the guest init sets
 * each edited file's mtime to REPLAY_SECONDS and leaves its atime alone, for which its kernel
 * raises IN_MODIFY. The file server must change nothing for that request, and answer with the real
 * times.
 */
#pragma once

enum { REPLAY_SECONDS = 31415926 };

struct sandbox;

/*
 * paths is NULL-ended, absolute and as the sandbox sees them. For a name that was made or removed,
 * give its directory too. Those that no file server serves are left out. It never blocks: while the
 * sandbox is frozen or slow they wait, and past a megabyte of them more are dropped.
 */
void sandbox_replay(struct sandbox *box, char *const paths[]);

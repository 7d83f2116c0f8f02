/*
 * Threads for calls that may block. To drop a page or a name the kernel needs a lock, which a
 * program may hold while it waits for the server.
 */
#pragma once

#include "session/fileserver/server.h"

struct threads *threads_new(struct fuse_session *fuse);

/* Readable after a job has ended. */
int threads_fd(const struct threads *p);

void threads_drop_pages(struct threads *p, uint64_t node);
void threads_drop_name(struct threads *p, uint64_t parent, const char *name);

/* Takes fd, syncs it, and answers the request. `done` is then cleared. */
void threads_sync(struct threads *p, fuse_req_t req, int fd, bool data_only, uint32_t *done);

/* Whether something has yet to be dropped on `only`, or for 0 any node, unless it is `stuck`. */
typedef bool threads_stuck(void *arg, uint64_t node, int64_t since);
bool threads_busy(struct threads *p, uint64_t only, threads_stuck *stuck, void *arg);

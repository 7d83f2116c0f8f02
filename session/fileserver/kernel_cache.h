/*
 * What the kernel is told, and taking it back. It keeps names, attributes, listings and pages for
 * as long as it likes, where inotify will say if the host changes them.
 */
#pragma once

#include "session/fileserver/find.h"
#include "session/fileserver/fuse_requests.h"

/* Notes a name that was found, and counts the reference that the kernel is about to get. */
struct fuse_entry_param cache_entry(struct server *s, struct found *f);
void cache_reply_attributes(fuse_req_t req, struct found *f);

/* How long what is in a directory may be kept. */
double cache_time(const struct inode *dir);

/* How long a name's absence may be kept. An editor may be about to put the file back. */
double cache_absence_time(const struct server *s, const struct found *f);

/* A file's inode number inside, where there is only one device. */
ino_t cache_inode(const struct server *s, dev_t device, ino_t inode);

/* Compares a file with what the kernel has, and drops that if it differs. */
void cache_check(struct server *s, struct inode *node, const struct stat *st);

/* The agent has changed what was found, which the kernel knows. */
void cache_changed(struct server *s, struct found *f);
void cache_note_change(const struct server *s,
		       struct inode *node); /* An event for it will be ours. */

/* It returns before the kernel is done, since it may first need an answer from us. */
void cache_drop(struct server *s, struct inode *node);

/* The same for a name that the host has changed. `old` had it, unless that is NULL. */
void cache_drop_name(struct server *s, const struct inode *dir, const char *name,
		     struct inode *old);

/* Before a name is noted as it was found: an open may be on its way to the file that had it. */
void cache_check_name(struct server *s, const struct found *f);

/*
 * A read stops at the size that the kernel has for the file. The kernel discards a fresh size if a
 * drop comes while it is asking, and takes a replay's size however late the replayer wakes. So an
 * open or a lock that promises the host's latest save first lets both pass. This gives the reason
 * to park the present request with, or WAIT_NONE. It may end the round of events. An open waits
 * for `only` its own file. A lock, which may stand for any file, passes NULL.
 */
enum wait_reason cache_settle(struct server *s, const struct inode *only);
void cache_note_replay(struct server *s, const struct inode *node);
void cache_end_replay(struct server *s);

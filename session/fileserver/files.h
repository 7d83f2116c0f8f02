/*
 * Open files. All of a node's handles share its descriptors, so a handle is only a number, and
 * stays good under a new server. Functions that return an int give 0, an errno value or GUARD_WAIT.
 */
#pragma once

#include "session/fileserver/find.h"

struct open_file {
	LIST_ENTRY(open_file) link;
	struct inode *node;
	int reader, writer, pin; /* Or -1. `pin` is O_PATH. */
	unsigned readers, writers;
	char *opened_as;  /* Its last known path, by which it is still masked once it has none. */
	bool unborn;      /* It has a name only inside, until its draft is accepted. */
	bool named;       /* It had a name when the sandbox was last frozen. */
	uint64_t revoked; /* Handles up to this one may no longer write. */
	struct draft *draft;
	struct locks *locks;
};

static inline bool files_unborn(const struct inode *node)
{
	return node && node->open && node->open->unborn;
}

/* open.c */
struct open_file *files_of(struct server *s, struct inode *node); /* Made if need be. */
int files_any(const struct inode *node);               /* One of its descriptors, or -1. */
void files_tidy(struct server *s, struct inode *node); /* Closes what nothing needs any more. */

/* Keep a file in being without opening it. files_pin takes fd. */
void files_pin(struct server *s, struct inode *node, int fd);
void files_unpin(struct server *s, struct inode *node);
void files_keep(struct server *s, struct found *f); /* As s->kept. Takes f->own. */

/* As find_node, with a descriptor of that kind in out->file.fd. */
int files_find_reader(struct server *s, fuse_ino_t id, struct found *out);
int files_find_writer(struct server *s, fuse_ino_t id, uint64_t handle, struct found *out);

/* Before and after a rollback. What it has replaced can no longer be written. */
void files_freeze(struct server *s);
void files_thaw(struct server *s);

/* files.c */
int files_resize(struct server *s, struct found *f, off_t size);

/* After guard_begin and a change to f->node's own file. `result` is the system call's. */
int files_end_change(struct server *s, struct found *f, struct file_change *c, ssize_t result);

/* names.c. The permissions that the agent may give: nothing that it writes runs as anybody else. */
mode_t names_mode(mode_t mode, bool directory);

/* Gives what root's server has just made to the tree's owner. */
void names_own(const struct server *s, const struct found *f);

/* As files_end_change, for a change that makes f's name. f is then what was made. */
int names_end_making(struct server *s, struct found *f, struct file_change *c, int result);

/*
 * drafts.c. A file that the guard takes only whole is written to a draft, which the sandbox sees
 * in its place. The draft is offered to the guard when the file is closed.
 */

/* Gives the draft's descriptor in *fd, or -1 if the file may be written directly. */
int drafts_open(struct server *s, struct found *f, bool emptied, int *fd);
int drafts_written(struct server *s, struct found *f); /* Asks about what it says so far. */
int drafts_fd(const struct inode *node);               /* -1 if it has none. */
bool drafts_set_times(struct inode *node, const struct timespec times[2]); /* If it has one. */
void drafts_show(const struct inode *node, struct stat *st);

/* These accept NULL, and a node with no draft. */
int drafts_commit(struct server *s, struct inode *node);
int drafts_flush(struct server *s, struct inode *node);

/* Whoever closed it no longer waits. After EINTR the draft stays for the user's answer. */
void drafts_give_up(struct server *s, uint64_t id, int error);
void drafts_settle(struct server *s);  /* Offers them all, where no close will tell. */
void drafts_retry(struct server *s);   /* Offers those that nobody has open. */
void drafts_recover(struct server *s); /* Takes up an earlier server's. */

/* locks.c */
void locks_release_owner(struct server *s, struct inode *node, uint64_t owner);
void locks_release_handle(struct server *s, struct inode *node, uint64_t handle);
void locks_free(struct server *s, struct open_file *file);
void locks_recover(struct server *s);

/*
 * Before a write or a lock, or where locks are not seen before an open: EBUSY for the shared
 * memory of a database that the host has open.
 */
int locks_claim(struct server *s, struct found *f);

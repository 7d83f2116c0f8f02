/*
 * The rules that stand between the agent and one tree of the user's files. A transport asks before
 * every read and change, and has no rules of its own. All of it runs in the transport's jail, on
 * one thread at a time.
 */
#pragma once

#include "session/guard/messages.h"
#include "session/guard/rule/context.h"

/* It lasts as long as the process. */
struct guard *guard_new(struct channel *supervisor, const struct guard_hooks *hooks);

/* The rows of a transport's handlers for the rules' messages. `run` calls guard_receive. */
/* clang-format off */
#define GUARD_HANDLERS(run) \
	{ masks_setup_layout, run }, { masks_reveal_layout, run }, { filter_question_layout, run }, \
	{ holds_setup_layout, run }, { hold_host_file_layout, run }, { hold_answer_layout, run }, \
	{ record_setup_layout, run }, { record_seen_layout, run }, { record_retry_layout, run }, \
	{ record_answer_layout, run }
/* clang-format on */
void guard_receive(struct guard *g, struct message *m);

/* Before the start: takes root's power over the user's files and no others, in a user namespace. */
int guard_own_users_files(struct err *e);

/* Enters the jail, in which it can also write to the directory `own`. Borrows tree. */
int guard_start(struct guard *g, const struct guard_tree *tree, const char *own, struct err *e);
int guard_root(const struct guard *g);

/* Does a little of the first walk. Call it while there is nothing else to do, until it is false. */
bool guard_step(struct guard *g);

/* Whether a path, with all below it, must not be seen inside. */
bool guard_hides(const struct guard *g, const char *path);

/* Tells it of a name that was looked up or that the host changed. `type` is as in struct dirent. */
void guard_meet(struct guard *g, const char *path, unsigned char type);

/* The agent is opening a regular file, which may lose its name while it is open. */
void guard_opening(struct guard *g, const struct file_ref *file);

/* For the list of what the agent has read. */
void guard_note_read(struct guard *g, const char *path);

/*
 * As pread on file->fd, but gives what the agent may see. That is always as long as the real file.
 */
ssize_t guard_read(struct guard *g, const struct file_ref *file, void *bytes, size_t size,
		   off_t offset);

/* How a regular file, which need not exist yet, may be written. */
enum guard_writing {
	WRITING_DIRECT,
	WRITING_WHOLE, /* Only by CHANGE_REPLACE, with at most GUARD_WHOLE_MAX bytes. */
	WRITING_HELD,  /* The same, and it must not be made before that change goes. */
};
enum guard_writing guard_writing(struct guard *g, const struct file_ref *file);

/* GUARD_GO, or EROFS for a path that can never be changed. */
int guard_may_change(const struct guard *g, const char *path);

/*
 * GUARD_GO, or ENOSPC if that many more bytes would leave less than the disk's floor free. For a
 * transport that can refuse a write before the agent takes it for done.
 */
int guard_may_grow(struct guard *g, off_t bytes);

/*
 * Decides. After GUARD_GO make the change and call guard_end, unless it is partial. After
 * GUARD_WAIT keep the agent waiting, and ask again when `retry` is called.
 */
int guard_begin(struct guard *g, struct file_change *change);

/* `error` is 0 or why the change failed. change->at is as before it. */
void guard_end(struct guard *g, struct file_change *change, int error);

/*
 * Keeps the host's files and a guest's copies alike. Each side runs one of these: it watches its
 * own files, sends what changes and applies what comes. Where both have changed a file, the host's
 * version keeps the name and the guest's gets a new one; a change outlives a deletion. No link is
 * ever followed.
 */
#pragma once

#include "backends/filesync/file_channel.h"
#include "backends/filesync/setup.h"
#include "backends/filesync/sync_index.h"

#define SYNC_CONFLICT ".guest-conflict"

/* Files on their way in have such names for a moment, and are never sent. */
#define SYNC_TEMPORARY ".bellglass-sync-"

enum sync_news {
	SYNC_KEPT_BOTH, /* The path is that of the guest's version. */
	SYNC_PROTECTED, /* The guest changed what it may not. */
	SYNC_UNSTORED,  /* With an errno. */
	SYNC_UNREAD,    /* With an errno. */
	SYNC_UNWATCHED, /* A directory is scanned instead. */
};

struct sync_options {
	bool host;
	const struct vm_mounts *mounts;
	struct channel *channel;
	void (*news)(void *arg, enum sync_news what, const char *path, int error);
	void *arg;
	void (*busy)(void *arg); /* Called now and then in long work. May be NULL. */
};

/* What the options point to must outlive it. */
struct sync *sync_new(const struct sync_options *options);
void sync_free(struct sync *s);

/* For poll: a descriptor, or -1, and a timeout. Call sync_work after either, and after a pump. */
int sync_fd(const struct sync *s);
int sync_timeout(const struct sync *s);
void sync_work(struct sync *s);

/* For the channel's table of handlers: the messages that `run` passes to sync_receive. */
/* clang-format off */
#define SYNC_HANDLERS(run) \
	{ file_item_layout, run }, { file_data_layout, run }, \
	{ file_done_layout, run }, { file_retry_layout, run }
/* clang-format on */

/* Fails with EPROTO for nonsense, E2BIG for too many paths. */
int sync_receive(struct sync *s, struct message *m);

/* Sends every change made so far without delay; sync_flushed says when all are sent. */
void sync_flush(struct sync *s);
bool sync_flushed(const struct sync *s);

/* While held, it starts no item. sync_quiet says when none is half sent. */
void sync_hold(struct sync *s, bool held);
bool sync_quiet(const struct sync *s);

/*
 * For the host. sync_remember names the present, in which the guest is being saved. Once the guest
 * has gone back there, sync_rewind sends it all that has changed since.
 */
uint32_t sync_remember(struct sync *s);
void sync_rewind(struct sync *s, uint32_t era);

/* How many paths it has looked at, and how many are waiting. */
void sync_progress(const struct sync *s, int64_t *done, int64_t *waiting);

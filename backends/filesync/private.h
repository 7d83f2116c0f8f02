/* What the files of a sync share: sync.c schedules, notice.c watches, send.c and receive.c copy. */
#pragma once

#include "backends/filesync/sync.h"
#include "base/watches.h"

struct sync {
	struct sync_options with;
	struct sync_index sync_index;
	size_t swept; /* The sync index's size after the last sweep. */
	int64_t visits, waiting;

	/* Each owner is the first of a list: one directory can be shown at several paths. */
	struct watches watches;

	/*
	 * Deletions wait for the rest, so that a rename is never seen as a loss. Files that are big
	 * and still being written wait longer, with directories that could not be watched.
	 */
	struct queue soon, gone, late;
	int64_t soon_at, paused_until, gone_at, late_at;
	bool flushing, held;

	uint32_t number; /* The host's last item: sent, or in the guest applied. */
	uint32_t heard;  /* On the host, the last that the guest has applied. */
	uint32_t era;

	struct {
		int fd;
		int64_t at, size;
	} out;
	struct {
		struct file_item *item; /* NULL between files. */
		int fd, error;
		char *name; /* The file's, if it could not be made without one. */
	} in;
};

/* Where a path is on this side. */
struct location {
	const struct vm_mount *mount;
	char *path; /* NULL if it is not synced. */
	const char *name;
	int dir;
};
void location_free(struct location *location);
#define AUTO_LOCATION __attribute__((cleanup(location_free)))

struct location location_of(const struct sync *s, const char *path);
bool location_is_top(const struct location *location);

/* Opens its directory, making that and its parents if asked to. Fails with errno. */
int location_open(struct location *location, bool make);

/* What is there, which may be nothing. Fails with errno if that cannot be told. */
int location_look(struct location *location, struct sync_stat *out);

/* Gives what root has made there to the directory's owner. */
void location_adopt(const struct location *location, int dir, const char *name);

void sync_mark(struct sync *s, struct record *r);
void sync_force(struct sync *s, struct record *r);
void sync_miss(struct sync *s, struct record *r);
void sync_await_return(struct sync *s); /* Of a directory that a guest has just moved. */
void sync_postpone(struct sync *s, struct record *r);
void sync_tell(const struct sync *s, enum sync_news what, const char *path, int error);

/* Watches a record's file. True if what was there before may have changed unseen. */
bool notice_watch(struct sync *s, struct record *r, const struct location *location);
void notice_unwatch(struct sync *s, struct record *r);
void notice_events(struct sync *s);

/* In a guest: where the directory of a record that has just got its watch was before, or NULL. */
struct record *move_origin(const struct sync *s, const struct record *r,
			   const struct location *location);
/* What was agreed of a directory now holds for `path`. The guest has had the items to `heard`. */
void move_records(struct sync *s, struct record *from, const char *path, uint32_t heard);
/* On the host: makes the move that a directory's item tells of, if it may and can. */
void move_follow(struct sync *s, const struct file_item *item);

/* Looks at a path and sends what is new; `last` once nothing else is waiting. */
void send_visit(struct sync *s, struct record *r, bool last);
void send_more(struct sync *s);

/*
 * A guest that is not root can be shut out by a mode that its own tasks have set. This opens a file
 * or a directory to its owner, and returns the mode to put back, or -1 with errno as it was.
 */
int sync_unlock(const struct sync *s, int dir, const char *name);
void sync_relock(int dir, const char *name, int mode);

void apply_item(struct sync *s, const struct file_item *item);
void apply_begin(struct sync *s);
void apply_abandon(struct sync *s);

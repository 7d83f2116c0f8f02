/*
 * What the files of a replica share. replica.c schedules, observe.c notices, visit.c decides, and
 * carry.c and transfer.c change one side. Unless they say otherwise, functions fail with -1 and
 * errno.
 */
#pragma once

#include <errno.h>
#include <sys/queue.h>

#include "backends/filesync/sync.h"
#include "base/buf.h"
#include "base/dict.h"
#include "base/watches.h"
#include "session/filesync/replica.h"
#include "session/records/copies.h"

enum { CHUNK_SIZE = 128 << 10 };

enum side { HOST, COPY };

static inline enum side other(enum side side)
{
	return side == HOST ? COPY : HOST;
}

/* Enough of a stat to tell which file it is, and that it has changed. A mode of 0 is nothing. */
struct stamp {
	mode_t mode;
	uint32_t links;
	uint64_t inode, device;
	int64_t born; /* 0 if the filesystem does not say. All times are in nanoseconds. */
	int64_t size, written, changed;
	int64_t log; /* Stands for the write-ahead log of a database; 0 for none. */
};

TAILQ_HEAD(pairs, pair);

/* A name on either side, or on both. */
struct pair {
	struct pair *parent;  /* NULL for the root. */
	struct dict children; /* By name. */
	struct pairs *queue;  /* The one that it waits in, or NULL. */
	TAILQ_ENTRY(pair) turn;

	struct stamp agreed[2]; /* Each side, when they were last alike. */
	struct pair *next_alike[2];
	uint64_t digest; /* Of what a git index then said. */
	int watch[2], read_watch;
	uint32_t moved_in_pass; /* It left this name in the copy during that pass. */

	/* What a stat may not show: a write, and the closing of a file that may have been mapped.
	 */
	bool written[2], closed[2];
	bool torn[2];  /* That side was being overwritten, and holds part of each version. */
	bool on_host;  /* The host has spelt it this way. */
	bool arrived;  /* By a rename in the copy. */
	bool holds_up; /* It waits to be made or moved, and so does all that is below it. */
	bool relist, stale, database, read;
	const char *name;
};

/* In bytes of the copy's disk. */
struct room {
	int64_t taken, credit;
	int64_t needed, offered; /* For the first copy. It needs 0 until it has been measured. */
};

struct replica {
	struct replica_options with;
	int top[2];
	int64_t visits;

	struct pair *root;
	size_t count, swept;
	struct pair **by_inode[2];
	size_t width;

	struct file_change change; /* From carry_begin to carry_end. */

	struct dict configs; /* By path: a struct buf, with a git config that the agent removed. */

	int journal;
	size_t records;

	struct watches changes, reads; /* Their owners are pairs. */
	int64_t events_at, reads_at;   /* Until then, more may gather. */

	/*
	 * A pass works through `batch` and then `last`, which has removals and what refers to other
	 * files. `late` has files that are being written; `slow` big ones, and what has failed.
	 */
	struct pairs soon, late, slow, waiting, batch, last;
	int64_t soon_at, late_at, slow_at;
	uint32_t pass;
	bool retry;
	bool filling;              /* The first copy, which nobody uses yet. */
	bool resuming;             /* The first pass over a copy that was there already. */
	bool ending;               /* The pass is in its last part. */
	bool overflowed, doubting; /* Events have been missed; this pass makes up for that. */
	bool still, draining;
	enum { SALVAGE_NONE, SALVAGE_FILES, SALVAGE_GIT } salvaging;
	bool git_damaged;
	int halted; /* Why nothing more is carried, as an errno value; or 0. */
	char sentinel[24];

	struct room room;
	bool cannot_reflink;
	char chunks[2][CHUNK_SIZE];
};

/* One look at both sides of a pair. */
struct visit {
	struct replica *r;
	struct pair *p;
	char *path;
	int dir[2]; /* Its parent, or -1 if that is missing. */
	struct stamp now[2];
	bool occupied[2];     /* By something that is never carried, and so counts as nothing. */
	int verdict;          /* The rules', if they have stopped a change. */
	bool overwritten;     /* The last write was in place. */
	enum change_kind act; /* The last that was tried. */
	enum side to;         /* The side that was last to be changed. */
};
void visit_close(struct visit *v);
#define AUTO_VISIT __attribute__((cleanup(visit_close)))

/* Errors that are no failures. */
enum {
	RACED = EAGAIN,         /* It has changed since the look. */
	IN_USE = EINPROGRESS,   /* It is tried again a little later. */
	SUPERSEDED = ECANCELED, /* What becomes of its directory decides. */
};

/* pair.c */
struct pair *pair_child(const struct pair *parent, const char *name); /* Or NULL. */
struct pair *pair_add(struct replica *r, struct pair *parent, const char *name);
/* The pair at a path below `top`. One that is missing is made, unless `adding` is NULL. */
struct pair *pair_at(struct pair *top, const char *path, struct replica *adding);
char *pair_path(const struct pair *p);
bool pair_within(const struct pair *p, const struct pair *top);
void pair_queue(struct pair *p, struct pairs *queue); /* At its end. NULL takes it out. */

/* The next after `after`, or with NULL the first, that was agreed to be this file on that side. */
struct pair *pair_by_inode(const struct replica *r, enum side side, const struct stamp *file,
			   const struct pair *after);

/* Each of these three is journalled. The last two take in all that is below. */
void pair_agree(struct replica *r, struct pair *p, const struct stamp both[2]);
void pair_forget(struct replica *r, struct pair *p);
void pair_move(struct replica *r, struct pair *from, struct pair *to);

/* Frees the pairs that say nothing. No other is freed before the root is, with all below it. */
void pair_sweep(struct replica *r);
void pair_free(void *pair);

/* look.c */
int stamp_at(int dir, const char *name, struct stamp *out); /* "" for dir itself. */
bool stamp_same_file(const struct stamp *a, const struct stamp *b);
bool stamp_same_content(const struct stamp *a, const struct stamp *b);
int visit_open(struct visit *v, struct replica *r, struct pair *p); /* To be closed either way. */
int64_t visit_log(const struct visit *v, enum side side);
int visit_look(struct visit *v, enum side side);
int visit_list(const struct visit *v, enum side side, struct strv *out); /* A directory. */
int visit_open_file(const struct visit *v, enum side side, const char *suffix, int flags);
bool visit_has(const struct visit *v, enum side side, const char *suffix, struct stamp *out);
bool visit_edited(const struct visit *v, enum side side);
int visit_unchanged(const struct visit *v, enum side side); /* Since the look, or RACED. */

/* sync_log.c. journal_load gives one of these, or -1. */
enum { JOURNAL_FOREIGN, JOURNAL_TRUSTED, JOURNAL_REBOOTED };
int journal_load(struct replica *r, struct err *e);
int journal_rewrite(struct replica *r);
void journal_agreed(struct replica *r, const struct pair *p);
/* With a NULL `to`, it is forgotten. */
void journal_moved(struct replica *r, const struct pair *from, const struct pair *to);

/* observe.c */
void observe_open(struct replica *r);
void observe_close(struct replica *r);
void observe_directory(struct visit *v, enum side side, int dir);
void observe_meet(struct replica *r, const struct pair *p);
void observe_forget(struct replica *r, struct pair *p);
void observe_move(struct replica *r, struct pair *from, struct pair *to);
bool observe_changes(struct replica *r);                 /* Both say whether there were any. */
void observe_own_write(struct visit *v, enum side side); /* Its events are no news. */
bool observe_reads(struct replica *r, const struct pair *own); /* `own` is not the agent's read. */

/* replica.c */
void replica_mark(struct replica *r, struct pair *p, struct pairs *queue);
void replica_tell(struct replica *r, enum replica_news what, const char *path, int error);

/* visit.c */
void visit_pair(struct replica *r, struct pair *p);
void visit_arrival(struct replica *r, struct pair *p); /* Only carries a rename, if it was one. */
bool visit_passes_over(const struct visit *v, enum side side);

/* conflicts.c */
int outcome_keep_both(struct visit *v);
void outcome_failed(struct visit *v, int error);
void outcome_keep_config(struct visit *v); /* The host's file is about to go, or be emptied. */

/* rename.c: 1 if the pair's file has come by a rename in the copy, and now has on the host too. */
int rename_carry(struct visit *v);

/* carry.c: each makes one side like the other, as the visit saw it. */
int carry_begin(struct visit *v, enum side to, struct file_change change, const struct visit *from);
int carry_end(struct visit *v, enum side to, int result);
int carry_parent(struct visit *v, enum side to);
int carry_directory(struct visit *v, enum side to);
int carry_symlink(struct visit *v, enum side to);
int carry_mode(struct visit *v);
int carry_times(struct visit *v, enum side to);
int carry_removal(struct visit *v, enum side to);
int carry_into_place(struct visit *v, enum side to, const char *temporary);
void carry_owner(const struct visit *v, enum side to, int dir, const char *name);
void carry_set_times(int dir, const char *name, int64_t written); /* NULL for dir itself. */
char *carry_temporary(void);

/* transfer.c. With `unless_different` it changes no content, and gives 1 if that differs. */
int write_file(struct visit *v, enum side to, bool unless_different);
bool write_is_plain(struct visit *v); /* As the rules say of the host's file. */

/* content.c: a side's file, as the other side may read it. */
struct source {
	struct visit *v;
	enum side side;
	const char *path;
	int fd;
};
int content_copy(const struct source *in, int out, off_t size);
bool content_is_plain(const struct source *in); /* It reads as it is. */
bool content_same(const struct source *in, int other_fd, off_t size);
int content_read(const struct source *in, off_t size, struct buf *out);
int content_overwrite(struct visit *v, int in, int out, off_t size); /* Only where they differ. */
int content_scratch(const struct replica *r);                        /* A file with no name. */

/* room.c */
int room_take(struct replica *r, int fd); /* For a copy of the host's file, or ENOSPC. */
int room_explain(const struct replica *r, struct err *e); /* Why the first copy has had none. */

/* database.c: SQLite's files, which cross as one. */
bool database_is(int fd, off_t size);
bool database_has_log(const struct visit *v, enum side side);
struct pair *database_of(const struct visit *v, enum side side); /* If this is a file beside one. */
int database_copy(const struct source *in, int out, off_t *size); /* With its log played in. */
bool database_in_use(const struct visit *v, enum side side);
int database_lock(int fd);
int database_remove_logs(struct visit *v, enum side side);
void database_rename_logs(const struct visit *v, const char *name); /* In the copy. */

/* gitdir.c: files of a git directory. */
bool gitdir_is_lock(const struct visit *v);
bool gitdir_is_early(struct visit *v); /* A ref that was just read, whose objects may follow. */
bool gitdir_is_index(const struct visit *v);
bool gitdir_locked(const struct visit *v, enum side side);
bool gitdir_index_unchanged(struct visit *v, enum side side); /* In all but its stat data. */
int gitdir_index_adapt(struct visit *v, enum side to, int fd, off_t *size, uint64_t *digest);

/* sentinel.c. Post it before the copy is made, and again once that is there. */
int sentinel_post(struct replica *r);
bool sentinel_stands(struct replica *r); /* If not, the replica halts. */
void sentinel_remove(struct replica *r);

/* salvage.c */
void salvage_run(struct replica *r);
bool salvage_allows(struct visit *v); /* Meanwhile, only such a pair is carried. */

/* leftovers.c */
bool leftovers_mark(struct replica *r); /* Marks what in the copy is not as agreed, if anything. */

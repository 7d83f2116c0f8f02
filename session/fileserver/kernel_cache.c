#include "session/fileserver/kernel_cache.h"

#include <dirent.h>

#include "base/clock.h"
#include "session/fileserver/events.h"
#include "session/fileserver/files.h"
#include "session/fileserver/threads.h"

static const double forever = 1e9, briefly = 1;

static uint64_t mix_time(uint64_t hash, struct timespec t)
{
	return inodes_mix(inodes_mix(hash, (uint64_t)t.tv_sec), (uint64_t)t.tv_nsec);
}

static uint64_t stamp_of(const struct stat *st)
{
	return mix_time(mix_time((uint64_t)st->st_size, st->st_mtim), st->st_ctim) | 1;
}

double cache_time(const struct inode *dir)
{
	return dir->watch ? forever : briefly;
}

double cache_absence_time(const struct server *s, const struct found *f)
{
	return f->node || clock_left(s->events.names_settled) ? 0 : cache_time(f->parent);
}

/* A change by way of another hard link raises its event in another directory. */
static double attribute_time(const struct inode *node, const struct stat *st)
{
	if (S_ISDIR(st->st_mode))
		return cache_time(node);
	return st->st_nlink == 1 && node->names ? cache_time(node->names->parent) : briefly;
}

ino_t cache_inode(const struct server *s, dev_t device, ino_t inode)
{
	return device == s->top.st_dev ? inode : inodes_mix(device, inode);
}

/* For root the kernel checks permissions, and another user's files must not become the agent's. */
static struct stat shown(const struct server *s, const struct inode *node, struct stat st)
{
	enum { NOBODY = 65534 };

	st.st_ino = cache_inode(s, st.st_dev, st.st_ino);
	st.st_uid = !s->privileged || st.st_uid == s->top.st_uid ? s->shown.uid : NOBODY;
	st.st_gid = st.st_uid != NOBODY || st.st_gid == s->top.st_gid ? s->shown.gid : NOBODY;
	drafts_show(node, &st);
	return st;
}

void cache_drop(struct server *s, struct inode *node)
{
	node->outdated = node->dropped = true;
	if (fuse_lowlevel_notify_inval_inode(s->fuse, node->id, -1, 0) == 0)
		threads_drop_pages(s->threads, node->id);
}

static void displace(struct server *s, struct inode *old)
{
	enum { SAVE_MS = 1000 }; /* How long an editor may take over its renames. */

	s->events.names_settled = clock_ms() + SAVE_MS;
	if (old)
		old->displaced = true;
}

void cache_drop_name(struct server *s, const struct inode *dir, const char *name, struct inode *old)
{
	threads_drop_name(s->threads, dir->id, name);
	displace(s, old);
}

void cache_check_name(struct server *s, const struct found *f)
{
	struct inode *old = inodes_child(&s->inodes, f->parent, f->name);

	if (old && old->id != f->id)
		displace(s, old);
}

void cache_check(struct server *s, struct inode *node, const struct stat *st)
{
	uint64_t before = node->stamp;

	node->stamp = stamp_of(st);
	/* The kernel reads a directory anew by itself when it sees a new time. */
	if (before && before != node->stamp && !S_ISDIR(st->st_mode)) {
		node->changed_in = 0;
		cache_drop(s, node);
	}
}

void cache_note_replay(struct server *s, const struct inode *node)
{
	enum { PATIENCE_MS = 5000 };

	s->replayed = (struct replayed){ node->id, node->stamp, clock_ms() + PATIENCE_MS };
}

/* If the file has changed meanwhile, the kernel may have taken the old size in after the drop. */
void cache_end_replay(struct server *s)
{
	struct inode *node = inodes_get(&s->inodes, s->replayed.node);

	if (node && node->stamp != s->replayed.stamp)
		cache_drop(s, node);
	s->replayed.node = 0;
}

static bool replay_is_outdated(const struct server *s, const struct inode *only)
{
	const struct inode *node = inodes_get(&s->inodes, s->replayed.node);

	return node && (!only || node == only) && node->stamp != s->replayed.stamp &&
	       clock_left(s->replayed.until);
}

enum wait_reason cache_settle(struct server *s, const struct inode *only)
{
	if (requests_waited(s) == WAIT_CACHE)
		return WAIT_NONE;
	events_drain(s);
	if (replay_is_outdated(s, only))
		return WAIT_REPLAY;
	return requests_cache_busy(s, only ? only->id : 0) ? WAIT_CACHE : WAIT_NONE;
}

void cache_note_change(const struct server *s, struct inode *node)
{
	node->changed_in = s->events.round;
}

void cache_changed(struct server *s, struct found *f)
{
	if (f->parent)
		cache_note_change(s, f->parent);
	if (!f->node)
		return;
	cache_note_change(s, f->node);
	if (find_again(s, f) == 0 && f->id == f->node->id)
		f->node->stamp = stamp_of(&f->file.st);
}

/* A lookup may find that the host has moved a file before the event for that is read. */
static void note_name(struct server *s, const struct found *f)
{
	const struct stat *st = &f->file.st;
	const struct dentry *old = f->node->names;

	if (f->node->displaced && !clock_left(s->events.names_settled) &&
	    !requests_cache_busy(s, 0))
		f->node->displaced = false;
	cache_check_name(s, f);
	if (!S_ISDIR(st->st_mode) && st->st_nlink != 1) {
		inodes_name(&s->inodes, f->parent, f->name, f->node);
		return;
	}
	if (S_ISREG(st->st_mode) && old && inodes_child(&s->inodes, f->parent, f->name) != f->node)
		cache_drop_name(s, old->parent, old->name, f->node);
	inodes_move(&s->inodes, f->parent, f->name, f->node);
}

struct fuse_entry_param cache_entry(struct server *s, struct found *f)
{
	const struct stat *st = &f->file.st;
	struct inode *node = f->node = inodes_add(&s->inodes, f->id);

	node->lookups++;
	note_name(s, f);
	if (S_ISDIR(st->st_mode) && !node->watch)
		events_watch(s, f);
	cache_check(s, node, st);
	guard_meet(s->guard, f->path, (unsigned char)IFTODT(st->st_mode));
	return (struct fuse_entry_param){
		.ino = node->id,
		.attr = shown(s, node, *st),
		.attr_timeout = attribute_time(node, st),
		.entry_timeout =
			cache_time(S_ISDIR(st->st_mode) && !node->watch ? node : f->parent),
	};
}

void cache_reply_attributes(fuse_req_t req, struct found *f)
{
	struct server *s = server_of(req);
	struct stat st = shown(s, f->node, f->file.st);

	cache_check(s, f->node, &f->file.st);
	fuse_reply_attr(req, &st, attribute_time(f->node, &f->file.st));
}

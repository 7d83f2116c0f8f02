/*
 * A directory that the guest moves is moved on the host too, so that the guard there sees a rename.
 * As a copy and a removal, one half could be refused and the other pass. The move is only a hint:
 * the guest goes on to send both halves, which change nothing if the host has followed it.
 */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "backends/filesync/private.h"
#include "base/mem.h"

/* The host's filesystem may ignore case. */
static bool is_within(const char *path, const char *dir)
{
	size_t size = strlen(dir);

	return strncasecmp(path, dir, size) == 0 && (!path[size] || path[size] == '/');
}

static bool has_left(const struct sync *s, const struct record *r, const struct location *to)
{
	AUTO_LOCATION struct location from = location_of(s, r->path);
	struct stat there, here;

	if (from.mount != to->mount || !S_ISDIR(r->agreed.mode) || lstat(to->path, &here) < 0)
		return false;
	/* No one rename does that, and the records would be moved into themselves. */
	if (strlen(from.path) != strlen(to->path) &&
	    (is_within(to->path, from.path) || is_within(from.path, to->path)))
		return false;
	return lstat(from.path, &there) < 0 || there.st_ino != here.st_ino;
}

/* A directory keeps its watch, wherever it goes. */
struct record *move_origin(const struct sync *s, const struct record *r,
			   const struct location *location)
{
	struct record *other = s->with.host || !r->watch ? NULL : r->next_watcher;

	while (other && !has_left(s, other, location))
		other = other->next_watcher;
	return other;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as a path. */
void move_records(struct sync *s, struct record *from, const char *path, uint32_t heard)
{
	struct record *child, *to = sync_index_get(&s->sync_index, path);
	bool unheard = s->with.host && from->sent > heard;

	to->agreed = from->agreed;
	to->era = from->era = s->era;
	to->forced = !s->with.host || from->forced || unheard;
	sync_mark(s, to);
	notice_unwatch(s, from);
	LIST_FOREACH (child, &from->children, sibling) {
		AUTO_FREE char *below = xasprintf("%s%s", path, strrchr(child->path, '/'));

		if (child->agreed.mode && strlen(below) < PATH_MAX)
			move_records(s, child, below, heard);
	}
	if (s->with.host)
		from->agreed = (struct sync_stat){ 0 };
	from->forced = !s->with.host || unheard;
	sync_mark(s, from);
	if (s->with.busy)
		s->with.busy(s->with.arg);
}

/* What the guest may not change is so by its path, and must not be moved from under that. */
static bool is_free_to_move(const struct vm_mounts *mounts, const char *path)
{
	for (size_t i = 0; i < mounts->count; i++)
		if (is_within(mounts->items[i].target, path))
			return false;
	return vm_mounts_open_to_guest(mounts, path);
}

void move_follow(struct sync *s, const struct file_item *item)
{
	AUTO_LOCATION struct location from = location_of(s, item->text);
	AUTO_LOCATION struct location to = location_of(s, item->path);
	struct sync_stat now;

	if (from.mount != to.mount || !is_free_to_move(s->with.mounts, item->text) ||
	    !is_free_to_move(s->with.mounts, item->path) || location_look(&from, &now) < 0 ||
	    !S_ISDIR(now.mode) || location_open(&to, false) < 0)
		return;
	struct record *r = sync_index_get(&s->sync_index, item->text);

	notice_events(s);
	if (S_ISDIR(r->agreed.mode) &&
	    renameat2(from.dir, from.name, to.dir, to.name, RENAME_NOREPLACE) == 0)
		move_records(s, r, item->path, item->number);
}

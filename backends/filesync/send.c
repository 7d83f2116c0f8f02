/* Compares a path with what was last agreed, and sends the difference. */
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "backends/filesync/private.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/sparse.h"
#include "base/text.h"

static void announce(struct sync *s, struct record *r, const struct sync_stat *now,
		     const char *text)
{
	if (s->with.host)
		r->sent = ++s->number;
	channel_send(s->with.channel, MESSAGE(file_item, s->number, now->mode, now->size,
					      now->written, r->path, text));
	r->agreed = *now;
	r->era = s->era;
	r->forced = false;
}

static bool sendable(const struct sync *s, const struct location *location)
{
	return location->path && (s->with.host || location->mount->kind == VM_MOUNT_SHARED);
}

/* Children first, since only an empty directory is ever removed. */
static void announce_gone(struct sync *s, struct record *r)
{
	struct record *child;
	struct sync_stat now;

	LIST_FOREACH (child, &r->children, sibling) {
		AUTO_LOCATION struct location location = location_of(s, child->path);

		if ((!child->agreed.mode && !(child->forced && s->with.host)) ||
		    !sendable(s, &location))
			continue;
		if (!location_is_top(&location) ||
		    (location_look(&location, &now) == 0 && !now.mode))
			announce_gone(s, child);
	}
	notice_unwatch(s, r);
	announce(s, r, &(struct sync_stat){ 0 }, "");
}

static void list(struct sync *s, struct record *r, const struct location *location, bool forced)
{
	int fd = openat(location->dir, location->name,
			O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	DIR *dir = fd < 0 ? NULL : fdopendir(fd);
	struct record *child;

	if (!dir) {
		/* If it has just gone, as a lock does, an event will say so. */
		if (errno != ENOENT && errno != ENOTDIR && errno != ELOOP)
			sync_tell(s, SYNC_UNREAD, r->path, errno);
		fd_drop(&fd);
		return;
	}
	r->relist = false;
	LIST_FOREACH (child, &r->children, sibling)
		if (child->agreed.mode && !child->queue)
			sync_mark(s, child);
	for (struct dirent *entry; (entry = readdir(dir));) {
		const char *name = entry->d_name;

		if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ||
		    text_starts(name, SYNC_TEMPORARY))
			continue;
		AUTO_FREE char *path = xasprintf("%s/%s", r->path, name);

		child = sync_index_get(&s->sync_index, path);
		child->forced |= forced;
		if (!child->queue)
			sync_mark(s, child);
	}
	closedir(dir);
}

/* The watch comes before the listing, so that nothing falls between the two. */
static void visit_directory(struct sync *s, struct record *r, const struct location *location,
			    const struct sync_stat *now)
{
	bool fresh = notice_watch(s, r, location);
	struct record *origin = fresh ? move_origin(s, r, location) : NULL;
	bool forced = r->forced || origin;

	if (origin && r->agreed.mode)
		announce_gone(s, r);
	if (origin) {
		move_records(s, origin, r->path, 0);
		notice_watch(s, r, location);
	}
	if (forced || !sync_stat_same(now, &r->agreed))
		announce(s, r, now, origin ? origin->path : "");
	if (fresh || forced || r->relist)
		list(s, r, location, forced);
}

static int start_file(struct sync *s, struct record *r, const struct location *location)
{
	int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
	AUTO_FD int fd = openat(location->dir, location->name, flags);
	int mode = fd < 0 ? sync_unlock(s, location->dir, location->name) : -1;
	struct stat st;

	if (mode >= 0)
		fd = openat(location->dir, location->name, flags);
	sync_relock(location->dir, location->name, mode);
	if (fd < 0 || fstat(fd, &st) < 0)
		return errno == ENOENT || errno == ELOOP ? 0 : -1;
	if (!S_ISREG(st.st_mode))
		return 0; /* It has just been replaced, and an event will say so. */
	struct sync_stat now = sync_stat_of(&st);

	announce(s, r, &now, "");
	s->out.fd = fd_take(&fd);
	s->out.at = 0;
	s->out.size = now.size;
	return 0;
}

static int send_link(struct sync *s, struct record *r, const struct location *location,
		     const struct sync_stat *now)
{
	char text[PATH_MAX] = "";

	if (readlinkat(location->dir, location->name, text, sizeof text - 1) < 0)
		return errno == ENOENT || errno == EINVAL ? 0 : -1;
	announce(s, r, now, text);
	return 0;
}

static int visit(struct sync *s, struct record *r, struct location *location, bool last)
{
	struct sync_stat now;

	if (location_look(location, &now) < 0)
		return -1;
	if (!S_ISDIR(now.mode) && !S_ISREG(now.mode) && !S_ISLNK(now.mode)) {
		/*
		 * Forced, the host tells a guest that it does not have what the guest thinks. A
		 * guest stays so in case the path comes back, for the host may have followed its
		 * move.
		 */
		r->forced &= r->agreed.mode || (s->with.host && r->sent);
		if ((r->agreed.mode || r->forced) && last)
			announce_gone(s, r);
		else if (r->agreed.mode || r->forced)
			sync_miss(s, r);
		return 0;
	}
	/* Its directory goes first, to move aside whatever the other side has by that name. */
	if (!location_is_top(location) && !S_ISDIR(r->parent->agreed.mode)) {
		send_visit(s, r->parent, last);
		sync_mark(s, r);
		return 0;
	}
	if (r->agreed.mode && S_ISDIR(r->agreed.mode) != S_ISDIR(now.mode))
		announce_gone(s, r);
	if (S_ISDIR(now.mode)) {
		visit_directory(s, r, location, &now);
		return 0;
	}
	if (location_is_top(location))
		notice_watch(s, r, location);
	if (!r->forced && sync_stat_same(&now, &r->agreed))
		return 0;
	return S_ISREG(now.mode) ? start_file(s, r, location) : send_link(s, r, location, &now);
}

void send_visit(struct sync *s, struct record *r, bool last)
{
	AUTO_LOCATION struct location location = location_of(s, r->path);

	if (!sendable(s, &location))
		r->forced = false;
	else if (strlen(r->path) >= PATH_MAX)
		sync_tell(s, SYNC_UNREAD, r->path, ENAMETOOLONG);
	else if (visit(s, r, &location, last) < 0)
		sync_tell(s, SYNC_UNREAD, r->path, errno);
}

void send_more(struct sync *s)
{
	AUTO_BUF struct buf chunk = { 0 };

	if (s->out.size > FILE_CHUNK)
		s->out.at = sparse_next(s->out.fd, s->out.at, s->out.size);
	int64_t left = s->out.size - s->out.at;
	size_t size = left < FILE_CHUNK ? (size_t)left : FILE_CHUNK;
	ssize_t n = size ? pread(s->out.fd, buf_reserve(&chunk, size), size, s->out.at) : 0;

	if (n > 0) {
		channel_send(s->with.channel,
			     MESSAGE(file_data, s->out.at, { chunk.data, (size_t)n }));
		s->out.at += n;
		if (s->out.at < s->out.size)
			return;
	}
	/* A file that has shrunk meanwhile is dropped: the event of that brings it again. */
	channel_send(s->with.channel, MESSAGE(file_done, s->out.at == s->out.size));
	fd_drop(&s->out.fd);
}

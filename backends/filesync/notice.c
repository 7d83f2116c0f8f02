/* Learns of changes from inotify. */
#include <string.h>
#include <sys/inotify.h>

#include "backends/filesync/private.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"

enum {
	EVENTS = IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB | IN_CREATE | IN_DELETE | IN_MOVE |
		 IN_DELETE_SELF | IN_MOVE_SELF | IN_DONT_FOLLOW | IN_EXCL_UNLINK,
	BIG = 256 << 10,
	READS_MAX = 1024, /* More than the kernel queues, and yet an end to a flood. */
};

void notice_unwatch(struct sync *s, struct record *r)
{
	if (!r->watch)
		return;
	struct record **at = &s->watchers[r->watch];

	while (*at != r)
		at = &(*at)->next_watcher;
	*at = r->next_watcher;
	if (!s->watchers[r->watch])
		inotify_rm_watch(s->inotify, r->watch);
	r->watch = 0;
}

bool notice_watch(struct sync *s, struct record *r, const struct location *location)
{
	int watch = inotify_add_watch(s->inotify, location->path, EVENTS);

	if (watch == r->watch)
		return false;
	if (watch < 0 && (errno == ENOSPC || errno == ENOMEM || errno == EBADF)) {
		sync_tell(s, SYNC_UNWATCHED, r->path, errno);
		sync_postpone(s, r);
	}
	notice_unwatch(s, r);
	if (watch < 0)
		return true;
	while (s->watcher_room <= (size_t)watch) {
		size_t room = s->watcher_room;

		s->watcher_room = 2 * room + 64;
		s->watchers = xreallocarray(s->watchers, s->watcher_room, sizeof *s->watchers);
		memset(s->watchers + room, 0, (s->watcher_room - room) * sizeof *s->watchers);
	}
	r->watch = watch;
	r->next_watcher = s->watchers[watch];
	s->watchers[watch] = r;
	return true;
}

/* A write counts whatever a stat says: times are coarse, and mmap may leave them alone. */
static void note(struct sync *s, struct record *watched, const struct inotify_event *event)
{
	if (event->len && text_starts(event->name, SYNC_TEMPORARY))
		return;
	AUTO_FREE char *path = event->len ? xasprintf("%s/%s", watched->path, event->name) : NULL;
	struct record *r = path ? sync_index_get(&s->sync_index, path) : watched;

	r->forced |= event->mask & (IN_MODIFY | IN_CLOSE_WRITE) && !(event->mask & IN_ISDIR);
	if (event->mask & IN_MODIFY && r->agreed.size > BIG)
		sync_postpone(s, r);
	else
		sync_mark(s, r);
}

static bool look_again(void *arg, struct record *r)
{
	r->relist = true;
	sync_mark(arg, r);
	return false;
}

static void take_event(struct sync *s, const struct inotify_event *event)
{
	if (event->mask & IN_Q_OVERFLOW)
		sync_index_sweep(&s->sync_index, look_again, s);
	if (event->wd <= 0 || (size_t)event->wd >= s->watcher_room)
		return;
	for (struct record *r = s->watchers[event->wd]; r; r = r->next_watcher)
		note(s, r, event);
	while (event->mask & IN_IGNORED && s->watchers[event->wd])
		notice_unwatch(s, s->watchers[event->wd]);
}

void notice_events(struct sync *s)
{
	_Alignas(struct inotify_event) char events[4096];
	ssize_t size;

	for (int i = 0; i < READS_MAX && (size = read(s->inotify, events, sizeof events)) > 0;
	     i++) {
		for (size_t at = 0; at < (size_t)size;) {
			const struct inotify_event *event = (const void *)(events + at);

			take_event(s, event);
			at += sizeof *event + event->len;
		}
	}
}

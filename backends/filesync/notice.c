/* Learns of changes from inotify. */
#include "backends/filesync/private.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"

enum {
	EVENTS = IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB | IN_CREATE | IN_DELETE | IN_MOVE |
		 IN_DELETE_SELF | IN_MOVE_SELF | IN_DONT_FOLLOW | IN_EXCL_UNLINK,
	BIG = 256 << 10,
};

void notice_unwatch(struct sync *s, struct record *r)
{
	if (!r->watch)
		return;
	struct record *first = watches_owner(&s->watches, r->watch), **at = &first;

	while (*at != r)
		at = &(*at)->next_watcher;
	*at = r->next_watcher;
	if (first)
		watches_set_owner(&s->watches, r->watch, first);
	else
		watches_remove(&s->watches, r->watch);
	r->watch = 0;
}

bool notice_watch(struct sync *s, struct record *r, const struct location *location)
{
	int watch = watches_add_path(&s->watches, location->path, EVENTS);

	if (watch == r->watch)
		return false;
	if (watch < 0 && (errno == ENOSPC || errno == ENOMEM || errno == EBADF)) {
		sync_tell(s, SYNC_UNWATCHED, r->path, errno);
		sync_postpone(s, r);
	}
	notice_unwatch(s, r);
	if (watch < 0)
		return true;
	r->watch = watch;
	r->next_watcher = watches_owner(&s->watches, watch);
	watches_set_owner(&s->watches, watch, r);
	return true;
}

/* A write counts whatever a stat says: times are coarse, and mmap may leave them alone. */
static void note(struct sync *s, struct record *watched, const struct watch_event *event)
{
	if (event->name && text_starts(event->name, SYNC_TEMPORARY))
		return;
	AUTO_FREE char *path = event->name ? xasprintf("%s/%s", watched->path, event->name) : NULL;
	struct record *r = path ? sync_index_get(&s->sync_index, path) : watched;

	r->forced |= event->mask & (IN_MODIFY | IN_CLOSE_WRITE) && !(event->mask & IN_ISDIR);
	if (event->mask & IN_MODIFY && r->agreed.size > BIG)
		sync_postpone(s, r);
	else
		sync_mark(s, r);
	/* Its old name may have a new directory by now, whose visit would drop the old watch. */
	if (event->mask & IN_MOVED_TO && event->mask & IN_ISDIR && !s->with.host) {
		TAILQ_REMOVE(&s->soon, r, turn);
		TAILQ_INSERT_HEAD(&s->soon, r, turn);
		sync_await_return(s);
	}
}

static bool look_again(void *arg, struct record *r)
{
	r->relist = true;
	sync_mark(arg, r);
	return false;
}

static void take_event(void *arg, const struct watch_event *event)
{
	struct sync *s = arg;

	if (event->mask & IN_Q_OVERFLOW)
		sync_index_sweep(&s->sync_index, look_again, s);
	for (struct record *r = event->owner; r; r = r->next_watcher) {
		note(s, r, event);
		if (event->mask & IN_IGNORED)
			r->watch = 0;
	}
}

void notice_events(struct sync *s)
{
	watches_drain(&s->watches, take_event, s);
}

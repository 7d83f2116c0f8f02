#include "session/workspace/guards.h"

#include <event2/event.h>
#include <stdalign.h>
#include <string.h>
#include <sys/inotify.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/workspace/staged.h"

enum { POLL_US = 100000 };

struct guards {
	struct session *session;
	int fd;
	struct event *event;
	bool polling;
};

static bool is_guard_name(const struct launch *plan, const char *name)
{
	for (size_t i = 0; i < plan->mount_count; i++)
		if (plan->mounts[i].role == ROLE_GUARD &&
		    strcmp(paths_last(plan->mounts[i].target), name) == 0)
			return true;
	return false;
}

/* False if there is a directory that should be watched and cannot be. */
static bool watch_parents(const struct guards *g)
{
	const struct launch *plan = &g->session->plan;
	bool all = true;

	for (size_t i = 0; i < plan->mount_count; i++) {
		if (plan->mounts[i].role != ROLE_GUARD)
			continue;
		AUTO_FREE char *path = staged_host_path(g->session, plan->mounts[i].target);
		AUTO_FREE char *parent = paths_parent(path);

		if (inotify_add_watch(g->fd, parent, IN_CREATE | IN_MOVED_TO | IN_ONLYDIR) < 0)
			all &= errno != ENOSPC && errno != EBADF;
	}
	return all;
}

static bool saw_replacement(const struct guards *g)
{
	alignas(struct inotify_event) char events[8192];
	ssize_t got = g->fd < 0 ? 0 : read(g->fd, events, sizeof events);

	for (ssize_t at = 0; at < got;) {
		const struct inotify_event *event = (void *)(events + at);

		if (!event->len || is_guard_name(&g->session->plan, event->name))
			return true;
		at += (ssize_t)(sizeof *event + event->len);
	}
	return false;
}

static void on_event(UNUSED int fd, UNUSED short what, void *arg)
{
	struct guards *g = arg;
	struct session *s = g->session;
	struct err e = { 0 };

	if (!(saw_replacement(g) || g->polling) || !s->box)
		return;
	watch_parents(g); /* It may be a directory that was replaced. */
	if (sandbox_refresh(s->box, &e) < 0) {
		err_wrap(&e, "a protected file was replaced, and cannot be protected again");
		session_abort(s, e.text);
	}
}

static bool has_guards(const struct launch *plan)
{
	for (size_t i = 0; i < plan->mount_count; i++)
		if (plan->mounts[i].role == ROLE_GUARD)
			return true;
	return false;
}

struct guards *guards_new(struct session *s)
{
	if (!has_guards(&s->plan))
		return NULL;
	struct guards *g = xcalloc(1, sizeof *g);

	g->session = s;
	g->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	g->polling = !watch_parents(g);
	g->event = event_new(s->loop, g->fd, (g->fd < 0 ? 0 : EV_READ) | EV_PERSIST, on_event, g);
	event_add(g->event, g->polling ? &(struct timeval){ .tv_usec = POLL_US } : NULL);
	return g;
}

void guards_free(struct guards *g)
{
	if (!g)
		return;
	event_free(g->event);
	fd_drop(&g->fd);
	free(g);
}

void guards_rewatch(const struct guards *g)
{
	if (g)
		watch_parents(g);
}

int guards_fd(const struct guards *g)
{
	return g ? g->fd : -1;
}

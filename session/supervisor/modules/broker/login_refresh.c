/* One session refreshes a login at a time, and holds its lock until the new tokens are stored. */
#include <event2/event.h>
#include <fcntl.h>
#include <sys/file.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/timer.h"
#include "session/supervisor/modules/broker/login_private.h"

enum { REFRESH_MS = 60000 };

/* Not while the vault has a refresh token that this session has used up. */
void login_let_go(struct login *l)
{
	if (l->unstored)
		return;
	l->refreshing = 0;
	fd_drop(&l->lock);
	evtimer_del(l->overdue);
}

static void on_retry(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
	struct login *l = arg;

	if (l->unstored) {
		login_store(l, false);
		login_let_go(l);
	}
	l->broker->ready(l->broker->s, l->refresh->name, NULL);
}

static void on_overdue(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
	login_let_go(arg);
}

void login_end_refresh(struct login *l, int64_t request)
{
	if (l->refreshing == request)
		login_let_go(l);
}

enum login_turn login_begin_refresh(struct login *l, int64_t request)
{
	struct err e = { .code = EWOULDBLOCK };
	AUTO_FREE char *below = xasprintf("%s.lock", l->access->name);
	bool busy = l->refreshing || l->unstored;
	AUTO_FREE char *path = busy ? NULL : paths_of(PATHS_DATA, below, &e);

	if (path)
		l->lock = file_lock(AT_FDCWD, path, LOCK_EX | LOCK_NB, &e);
	if (busy || (l->lock < 0 && e.code == EWOULDBLOCK)) {
		timer_start(l->retry, LOGIN_RETRY_MS);
		return LOGIN_WAIT;
	}
	login_follow_stored(l);
	if (!l->access->value && l->entry) {
		login_let_go(l);
		return LOGIN_LOCKED;
	}
	l->refreshing = request;
	timer_start(l->overdue, REFRESH_MS);
	return LOGIN_GO;
}

void login_add_timers(struct login *l)
{
	l->retry = evtimer_new(l->broker->s->loop, on_retry, l);
	l->overdue = evtimer_new(l->broker->s->loop, on_overdue, l);
}

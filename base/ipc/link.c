#include "base/ipc/link_private.h"

#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/timerfd.h>

#include "base/fd.h"
#include "base/mem.h"

enum { LOG_MAX = 12 << 20 };

/* An idle descriptor leaves the set, since a hang-up is reported whether asked for or not. */
void link_watch(struct link *l, struct watched *w, uint32_t events, uint32_t key)
{
	struct epoll_event event = { .events = events, .data.u32 = key };
	int op = !w->events ? EPOLL_CTL_ADD : events ? EPOLL_CTL_MOD : EPOLL_CTL_DEL;

	if (events == w->events)
		return;
	if (epoll_ctl(l->epoll, op, w->fd, &event) < 0 && events)
		link_break(l, EPROTO, "a descriptor cannot be waited for");
	w->events = events;
}

void link_unwatch(struct link *l, struct watched *w)
{
	link_watch(l, w, 0, 0);
	fd_drop(&w->fd);
}

void link_break(struct link *l, int code, const char *why)
{
	if (l->over)
		return;
	l->over = true;
	err_set(&l->why, 0, "%s", why);
	l->why.code = code;
}

void link_nonsense(struct link *l)
{
	link_break(l, EPROTO, "the other side sent nonsense");
}

void link_log(struct link *l, enum link_kind kind, uint32_t id, const void *body, size_t size)
{
	/* Streams stop far short of this. Only answers to the peer's own frames get here. */
	if (link_backlog(l) > LOG_MAX)
		link_break(l, EPROTO, "the other side acknowledges nothing");
	if (l->over || l->ending || l->peer_ended)
		return;
	buf_number(&l->log.bytes, kind, 1);
	buf_number(&l->log.bytes, id, 4);
	buf_number(&l->log.bytes, size, 2);
	buf_add(&l->log.bytes, body, size);
}

/* A timer that is early does no harm, so most calls need not touch it. */
static void wake_by(struct link *l, int64_t deadline)
{
	struct itimerspec at = { .it_value = { deadline / 1000, deadline % 1000 * 1000000 + 1 } };

	if (deadline >= l->timer_at)
		return;
	l->timer_at = deadline;
	timerfd_settime(l->timer.fd, TFD_TIMER_ABSTIME, &at, NULL);
}

static void clear_timer(struct link *l)
{
	l->timer_at = INT64_MAX;
	timerfd_settime(l->timer.fd, 0, &(struct itimerspec){ 0 }, NULL);
}

struct link *link_new(const struct link_owner *owner, void *arg, struct err *e)
{
	struct link *l = xcalloc(1, sizeof *l);

	l->owner = owner;
	l->arg = arg;
	l->carrier.in.fd = l->carrier.out.fd = -1;
	l->timer_at = INT64_MAX;
	l->epoll = epoll_create1(EPOLL_CLOEXEC);
	l->timer.fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (l->epoll < 0 || l->timer.fd < 0 || getrandom(&l->id, sizeof l->id, 0) < 0) {
		err_set(e, errno, "make a link");
		link_free(l);
		return NULL;
	}
	l->id |= 1;
	link_watch(l, &l->timer, EPOLLIN, LINK_KEY_TIMER);
	return l;
}

static void shut(struct link *l)
{
	l->closed = l->over = true;
	link_stream_close_all(l);
	link_carrier_drop(l);
	link_unwatch(l, &l->timer);
	byte_queue_free(&l->log);
}

void link_free(struct link *l)
{
	if (!l)
		return;
	shut(l);
	fd_drop(&l->epoll);
	free(l);
}

void link_carry(struct link *l, int in, int out)
{
	if (l->closed) {
		fd_drop(&in);
		fd_drop(&out);
		return;
	}
	link_carrier_start(l, in, out);
	wake_by(l, 0);
}

bool link_is_joined(const struct link *l)
{
	return l->carrier.joined;
}

void link_open(struct link *l, const char *label, int fd)
{
	link_stream_open(l, label, fd);
	wake_by(l, 0);
}

int link_connect(struct link *l, const char *label)
{
	int ours, theirs;

	if (fd_pair(&ours, &theirs) < 0)
		return -1;
	link_open(l, label, ours);
	return theirs;
}

size_t link_streams(const struct link *l)
{
	return l->count[0] + l->count[1];
}

size_t link_backlog(const struct link *l)
{
	return byte_queue_size(&l->log);
}

void link_end(struct link *l)
{
	link_log(l, LINK_BYE, 0, NULL, 0);
	l->ending = true;
	link_stream_close_all(l);
	wake_by(l, 0);
}

int link_fd(const struct link *l)
{
	return l->epoll;
}

/* The owner may free the link, so this comes last. */
static int report(struct link *l)
{
	struct err why = l->over ? l->why : l->loss;

	l->loss.code = 0;
	if (l->over) {
		shut(l);
		if (l->owner->closed)
			l->owner->closed(l->arg, &why);
		return -1;
	}
	if (why.code && !l->peer_ended && l->owner->lost)
		l->owner->lost(l->arg, &why);
	return 0;
}

int link_pump(struct link *l, int timeout_ms)
{
	struct epoll_event events[32];

	if (l->closed)
		return -1;
	int count = epoll_wait(l->epoll, events, COUNT(events), timeout_ms);
	/* Decided once for the round, so that a busy stream cannot starve the ones after it. */
	bool may_read = !link_carrier_is_full(l);

	if (count == 0)
		return -1;
	for (int i = 0; i < count && !l->over; i++) {
		if (events[i].data.u32 == LINK_KEY_TIMER)
			clear_timer(l);
		else if (events[i].data.u32 != LINK_KEY_CARRIER)
			link_stream_ready(l, events[i].data.u32, may_read);
		else if (events[i].events != EPOLLOUT)
			link_carrier_read(l);
	}
	link_carrier_write(l);
	wake_by(l, link_carrier_tick(l));
	if (l->stalled && !link_carrier_is_full(l))
		link_stream_resume_all(l);
	if (l->peer_ended ? !link_streams(l) : l->ending && !link_backlog(l))
		link_break(l, 0, "the link was ended");
	return report(l);
}

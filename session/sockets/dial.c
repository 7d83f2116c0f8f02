#include "session/sockets/dial.h"

#include <netinet/tcp.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/timer.h"
#include "session/sockets/bufsock.h"

enum { STAGGER_MS = 250, KEEPALIVE_SECONDS = 60 };

struct dial {
	union address addresses[RESOLVED_MAX];
	struct event *attempts[RESOLVED_MAX];
	size_t count, tried, waiting;
	struct event *timer, *owner;
	int fd, error;
};

static void try_next(evutil_socket_t unused, short what, void *arg);

/* Returns its socket. */
static int end_attempt(struct dial *d, size_t i)
{
	int fd = event_get_fd(d->attempts[i]);

	event_free(d->attempts[i]);
	d->attempts[i] = NULL;
	d->waiting--;
	return fd;
}

static void on_connected(evutil_socket_t fd, UNUSED short what, void *arg)
{
	struct dial *d = arg;
	int error = 0;

	getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof error });
	for (size_t i = 0; i < d->tried; i++)
		if (d->attempts[i] && event_get_fd(d->attempts[i]) == fd)
			end_attempt(d, i);
	if (error == 0 && d->fd < 0) {
		d->fd = fd;
		bufsock_wake(d->owner);
		return;
	}
	close(fd);
	d->error = error;
	try_next(-1, 0, d);
}

/*
 * The client's own keep-alives stop at the gate, and a silent stream must outlive a NAT's memory.
 */
static int open_socket(const union address *to)
{
	AUTO_FD int fd = socket(to->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0 || (connect(fd, &to->any, address_size(to)) < 0 && errno != EINPROGRESS))
		return -1;
	setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int));
	setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){ KEEPALIVE_SECONDS }, sizeof(int));
	return fd_take(&fd);
}

static void try_next(UNUSED evutil_socket_t unused, UNUSED short what, void *arg)
{
	struct dial *d = arg;

	while (d->fd < 0 && d->tried < d->count) {
		size_t i = d->tried++;
		int fd = open_socket(&d->addresses[i]);

		if (fd < 0) {
			d->error = d->error ? d->error : errno;
			continue;
		}
		d->attempts[i] = event_new(event_get_base(d->owner), fd, EV_WRITE, on_connected, d);
		if (!d->attempts[i])
			abort();
		event_add(d->attempts[i], NULL);
		d->waiting++;
		if (d->tried < d->count)
			timer_start(d->timer, STAGGER_MS);
		return;
	}
	bufsock_wake(d->owner);
}

/* Families take turns, so that a network whose IPv6 is broken costs one delay and not many. */
static void interleave(struct dial *d, const union address *addresses)
{
	bool used[RESOLVED_MAX] = { false };

	for (size_t n = 0; n < d->count; n++) {
		size_t pick = d->count;

		for (size_t i = 0; i < d->count; i++) {
			bool turn = n == 0 ||
				    addresses[i].any.sa_family != d->addresses[n - 1].any.sa_family;

			if (!used[i] && (turn || pick == d->count))
				pick = i;
			if (!used[i] && turn)
				break;
		}
		used[pick] = true;
		d->addresses[n] = addresses[pick];
	}
}

struct dial *dial_start(const union address *addresses, size_t count, struct event *owner)
{
	struct dial *d = xcalloc(1, sizeof *d);

	d->count = count;
	d->owner = owner;
	d->fd = -1;
	d->timer = evtimer_new(event_get_base(owner), try_next, d);
	if (!d->timer)
		abort();
	interleave(d, addresses);
	try_next(-1, 0, d);
	return d;
}

int dial_result(struct dial *d)
{
	if (d->fd >= 0)
		return fd_take(&d->fd);
	errno = d->error;
	return d->waiting > 0 || d->tried < d->count ? DIAL_WAITING : -1;
}

void dial_free(struct dial *d)
{
	if (!d)
		return;
	for (size_t i = 0; i < d->tried; i++)
		if (d->attempts[i])
			close(end_attempt(d, i));
	fd_drop(&d->fd);
	event_free(d->timer);
	free(d);
}

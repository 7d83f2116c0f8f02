#include "session/sockets/bufsock.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/mem.h"

/* A gulp and libevent's header for it fill a power of two. */
enum { SIP = 16 << 10, GULP = (256 << 10) - 256, PIECES = 64, SPLICE_MAX = 512 << 10 };

void bufsock_wake(struct event *owner)
{
	event_active(owner, EV_READ, 0);
}

struct evbuffer *bufsock_buffer(void)
{
	struct evbuffer *b = evbuffer_new();

	if (!b)
		abort();
	return b;
}

void bufsock_discard(struct evbuffer *b)
{
	evbuffer_drain(b, evbuffer_get_length(b));
}

static struct evbuffer *outgoing(const struct bufsock *w)
{
	return w->cipher ? w->sealed_out : w->out;
}

/*
 * libevent's own read takes 4 KB at a time. A quiet stream gets a small buffer, a busy one a big.
 */
static ssize_t take(struct bufsock *w, struct evbuffer *to)
{
	struct evbuffer_iovec space;
	char sip[SIP];

	if (!w->streaming) {
		ssize_t got = recv(w->fd, sip, sizeof sip, 0);

		if (got > 0)
			evbuffer_add(to, sip, (size_t)got);
		return got;
	}
	if (evbuffer_reserve_space(to, GULP, &space, 1) < 1)
		abort();
	ssize_t got = recv(w->fd, space.iov_base, GULP, 0);
	space.iov_len = got > 0 ? (size_t)got : 0;
	evbuffer_commit_space(to, &space, 1);
	return got;
}

/* What the socket does not take at once is queued as usual, which is also how errors show. */
static void give_spliced(struct bufsock *to, size_t size)
{
	ssize_t sent = splice(to->pipe[0], NULL, to->fd, NULL, size, SPLICE_F_NONBLOCK);
	size_t left = size - (sent > 0 ? (size_t)sent : 0);
	struct evbuffer_iovec space;

	to->given += (int64_t)(size - left);
	if (!left)
		return;
	if (evbuffer_reserve_space(to->out, (ssize_t)left, &space, 1) < 1 ||
	    read(to->pipe[0], space.iov_base, left) != (ssize_t)left)
		abort();
	space.iov_len = left;
	evbuffer_commit_space(to->out, &space, 1);
}

static ssize_t take_spliced(struct bufsock *w)
{
	ssize_t got = splice(w->fd, NULL, w->pipe[1], NULL, SPLICE_MAX, SPLICE_F_NONBLOCK);

	if (got > 0)
		give_spliced(w->onward, (size_t)got);
	return got;
}

/* Bytes that were read earlier must go first. */
static bool is_held_up(const struct bufsock *w)
{
	return w->onward && w->streaming &&
	       evbuffer_get_length(w->in) + evbuffer_get_length(w->onward->out) > 0;
}

static void on_readable(UNUSED evutil_socket_t fd, UNUSED short what, void *arg)
{
	struct bufsock *w = arg;
	bool spliced = w->onward && w->streaming && !is_held_up(w);
	ssize_t got = spliced ? take_spliced(w) : -1;

	/* To splice stops for good at urgent data, which recv passes over. */
	if (!spliced || got == 0 || (got < 0 && errno == EAGAIN))
		got = take(w, w->cipher ? w->sealed_in : w->in);
	if (got < 0 && (errno == EAGAIN || errno == EINTR))
		return;
	w->streaming = got >= SIP;
	w->broken |= got < 0 && !w->ended;
	w->ended |= got <= 0;
	w->taken += got > 0 ? got : 0;
	if (got > 0 && w->cipher)
		w->cipher->decrypt(w);
	bufsock_wake(w->owner);
}

static void on_writable(UNUSED evutil_socket_t fd, UNUSED short what, void *arg)
{
	bufsock_wake(((struct bufsock *)arg)->owner);
}

struct bufsock *bufsock_new(int fd, struct event *owner)
{
	struct event_base *loop = event_get_base(owner);
	struct bufsock *w = xcalloc(1, sizeof *w);

	*w = (struct bufsock){
		.fd = fd, .owner = owner, .in = bufsock_buffer(), .out = bufsock_buffer()
	};
	w->readable = event_new(loop, fd, EV_READ | EV_PERSIST, on_readable, w);
	w->writable = event_new(loop, fd, EV_WRITE | EV_PERSIST, on_writable, w);
	if (!w->readable || !w->writable)
		abort();
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	event_add(w->readable, NULL);
	return w;
}

void bufsock_free(struct bufsock *w)
{
	if (!w)
		return;
	event_free(w->readable);
	event_free(w->writable);
	if (w->cipher) {
		w->cipher->release(w);
		evbuffer_free(w->sealed_in);
		evbuffer_free(w->sealed_out);
	}
	evbuffer_free(w->in);
	evbuffer_free(w->out);
	close(w->fd);
	free(w);
}

void bufsock_reset(struct bufsock *w)
{
	const struct linger at_once = { .l_onoff = 1 };

	if (w)
		setsockopt(w->fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
	bufsock_free(w);
}

void bufsock_secure(struct bufsock *w, const struct bufsock_cipher *cipher)
{
	w->cipher = cipher;
	w->sealed_in = w->in;
	w->sealed_out = w->out;
	w->in = bufsock_buffer();
	w->out = bufsock_buffer();
	cipher->decrypt(w);
}

static void give(struct bufsock *w, struct evbuffer *from)
{
	struct iovec pieces[PIECES];
	int count = evbuffer_peek(from, -1, NULL, pieces, PIECES);
	struct msghdr message = { .msg_iov = pieces,
				  .msg_iovlen = count < PIECES ? (size_t)count : PIECES };
	ssize_t sent = sendmsg(w->fd, &message, MSG_NOSIGNAL);

	if (sent < 0 && (errno == EAGAIN || errno == EINTR))
		return;
	if (sent < 0) {
		/* What the peer said before it went, such as an early 413, is still to be read. */
		w->deaf = true;
		bufsock_discard(from);
	} else {
		w->given += sent;
		evbuffer_drain(from, (size_t)sent);
	}
	bufsock_wake(w->owner);
}

static void watch(struct event *event, bool wanted)
{
	if (wanted && !event_pending(event, EV_READ | EV_WRITE, NULL))
		event_add(event, NULL);
	else if (!wanted)
		event_del(event);
}

void bufsock_sync(struct bufsock *w)
{
	struct evbuffer *queue = outgoing(w);

	if (w->cipher)
		w->cipher->encrypt(w);
	if (evbuffer_get_length(queue) > 0)
		give(w, queue);
	if (w->deaf)
		bufsock_discard(w->out);
	if (w->finishing && !w->finished && evbuffer_get_length(queue) == 0 &&
	    (evbuffer_get_length(w->out) == 0 || w->ended)) {
		shutdown(w->fd, SHUT_WR);
		w->finished = true;
		bufsock_wake(w->owner);
	}
	watch(w->writable, evbuffer_get_length(queue) > 0);
	/*
	 * TLS answers some messages by itself, so a peer that never reads must not be read either.
	 */
	watch(w->readable, !w->ended && !is_held_up(w) &&
				   evbuffer_get_length(w->in) < BUFSOCK_FULL &&
				   evbuffer_get_length(queue) < (size_t)16 * GULP);
}

bool bufsock_full(const struct bufsock *w)
{
	return evbuffer_get_length(w->out) + (w->cipher ? evbuffer_get_length(w->sealed_out) : 0) >=
	       BUFSOCK_FULL;
}

bool bufsock_abandoned(const struct bufsock *w)
{
	return w->ended || fd_wait(w->fd, POLLRDHUP, 0) != 0;
}

void bufsock_pass(struct bufsock *from, struct bufsock *to)
{
	if (bufsock_full(to))
		return;
	evbuffer_add_buffer(to->out, from->in);
	if (from->ended && !from->broken)
		to->finishing = true;
}

int bufsock_pipe(int pipe[2])
{
	if (pipe2(pipe, O_NONBLOCK | O_CLOEXEC) < 0)
		return -1;
	/* Each piece of a packet takes a slot, and the usual 16 would double the CPU per byte. */
	fcntl(pipe[0], F_SETPIPE_SZ, 2 * SPLICE_MAX);
	return 0;
}

void bufsock_splice(struct bufsock *a, struct bufsock *b, const int pipe[2])
{
	a->onward = b;
	b->onward = a;
	a->pipe = b->pipe = pipe;
}

/* One that has gone for good is done with once its last words have been written to the other. */
static bool is_lost(const struct bufsock *w, const struct bufsock *other)
{
	return w->ended && (w->broken || w->deaf) && evbuffer_get_length(w->in) == 0 &&
	       evbuffer_get_length(other->out) == 0 && evbuffer_get_length(outgoing(other)) == 0;
}

bool bufsock_spent(const struct bufsock *a, const struct bufsock *b)
{
	return (a->finished && b->finished) || is_lost(a, b) || is_lost(b, a);
}

/* Tries the pod's own network, for the host to judge. */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/param.h>

#include "backends/guest/pod/private.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"

enum { STRAGGLER_MS = 20, STRAGGLER_FACTOR = 4 };

static int dial(const struct pod_target *t)
{
	struct sockaddr_in four = { .sin_family = AF_INET, .sin_port = htons(t->port) };
	struct sockaddr_in6 six = { .sin6_family = AF_INET6, .sin6_port = htons(t->port) };
	bool is_four = inet_pton(AF_INET, t->address, &four.sin_addr) == 1;

	if (!is_four && inet_pton(AF_INET6, t->address, &six.sin6_addr) != 1)
		return -1;
	AUTO_FD int sock =
		socket(is_four ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	int result = is_four ? connect(sock, (struct sockaddr *)&four, sizeof four)
			     : connect(sock, (struct sockaddr *)&six, sizeof six);

	return result == 0 || errno == EINPROGRESS ? fd_take(&sock) : -1;
}

void knock_begin(struct knock *k, struct message *m)
{
	if (k->asked)
		return;
	*k = (struct knock){ .asked = mem_take(&m->body), .call = m->call, .began = clock_ms() };
	for (size_t i = 0; i < k->asked->count; i++)
		k->socks[i] = dial(&k->asked->targets[i]);
	k->deadline = clock_ms() + k->asked->patience_ms;
}

int knock_poll(const struct knock *k, struct pollfd fds[POD_TARGETS_MAX])
{
	for (size_t i = 0; i < POD_TARGETS_MAX; i++)
		fds[i] = (struct pollfd){ k->asked && i < k->asked->count ? k->socks[i] : -1,
					  POLLOUT, 0 };
	return k->asked ? clock_left(k->deadline) : -1;
}

/* By the kernel's clock if it has taken the time, since this process may have been busy. */
static int handshake_ms(const struct knock *k, int sock)
{
	struct tcp_info info = { 0 };

	getsockopt(sock, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof info });
	return info.tcpi_rtt ? (int)(info.tcpi_rtt / 1000) + 1 : (int)(clock_ms() - k->began);
}

static void note(struct knock *k, size_t i, bool answered)
{
	struct pod_target *t = &k->asked->targets[i];
	int error = ETIMEDOUT;

	if (answered)
		getsockopt(k->socks[i], SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof error });
	/* A reset that follows the handshake comes from a server too. */
	t->reached = !error || error == ECONNRESET || error == EPIPE;
	t->ms = handshake_ms(k, k->socks[i]);
	if (t->reached)
		k->deadline =
			MIN(k->deadline, clock_ms() + STRAGGLER_MS + STRAGGLER_FACTOR * t->ms);
	fd_drop(&k->socks[i]);
}

/* Each socket is asked afresh, since other work may have taken the time since the poll. */
void knock_work(struct knock *k, struct channel *host)
{
	bool late = !clock_left(k->deadline), waiting = false;

	if (!k->asked)
		return;
	for (size_t i = 0; i < k->asked->count; i++) {
		bool answered = k->socks[i] >= 0 && fd_wait(k->socks[i], POLLOUT, 0) > 0;

		if (answered || (late && k->socks[i] >= 0))
			note(k, i, answered);
		waiting |= k->socks[i] >= 0;
	}
	if (waiting)
		return;
	channel_reply(host, k->call, MESSAGE_AT(pod_knock, k->asked));
	message_free(mem_take(&k->asked));
}

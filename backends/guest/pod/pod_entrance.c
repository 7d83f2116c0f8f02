/* Anyone in the pod can offer a carrier. The link moves to one only when it has been proven. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "backends/guest/pod/private.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"

enum { JOIN_MS = 60000, PAUSE_MS = 2 };

/* An abstract name, which a task can neither remove nor take over. */
static const struct sockaddr_un place = { AF_UNIX, "\0bellglass-init" };

static int reach_init(void)
{
	AUTO_FD int sock = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (sock < 0 || connect(sock, (const struct sockaddr *)&place, sizeof place) < 0)
		return -1;
	return fd_take(&sock);
}

/* Until the first carrier comes, pid 1 is the image's shell. */
static int wake_init(const char *self)
{
	int64_t deadline = clock_ms() + JOIN_MS;
	int sock;

	while ((sock = reach_init()) < 0 && clock_left(deadline)) {
		if (unlink(POD_WAITING) == 0 &&
		    (rename(self, POD_INIT) < 0 || kill(1, SIGUSR1) < 0))
			return -1;
		poll(NULL, 0, PAUSE_MS);
	}
	return sock;
}

int pod_init_join(char **args)
{
	AUTO_FD int init = args[0] ? wake_init(args[0]) : -1, ours = -1, theirs = -1;
	char byte = 0;

	if (init < 0 || fd_pair(&ours, &theirs) < 0 ||
	    fd_send(init, &byte, 1, (int[]){ STDIN_FILENO, STDOUT_FILENO, theirs }, 3) < 0) {
		perror("bellglass-init: reach the pod's first process");
		return 1;
	}
	unlink(args[0]);
	fd_drop(&theirs);
	/* The runtime ends the streams with this process. */
	return read(ours, &byte, 1) < 0;
}

int entrance_open(struct entrance *en, struct err *e)
{
	en->listener = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (en->listener < 0 ||
	    bind(en->listener, (const struct sockaddr *)&place, sizeof place) < 0)
		return err_set(e, errno, "listen for the host's stream");
	return 0;
}

static void drop(struct carrier *c)
{
	if (c->cipher)
		fd_drop(&c->joiner);
	cipher_free(mem_take(&c->cipher));
}

/*
 * A task that keeps its own copy of a descriptor could make it block again, or offer a file that is
 * always ready. It would stall nothing but its own session.
 */
static void admit(struct entrance *en)
{
	int fds[3];
	size_t count = COUNT(fds);
	char byte;

	if (fd_receive(en->listener, &byte, 1, fds, &count) < 0)
		return;
	if (count < COUNT(fds)) {
		while (count)
			close(fds[--count]);
		return;
	}
	struct carrier *c = &en->carriers[1 + en->turn++ % (ENTRANCE_CARRIERS - 1)];

	drop(c);
	c->joiner = fds[2];
	c->cipher = cipher_new(CIPHER_POD, &en->key, fds[0], fds[1], NULL, &(struct err){ 0 });
	if (!c->cipher)
		fd_drop(&c->joiner);
}

void entrance_poll(const struct entrance *en, struct pollfd fds[ENTRANCE_FDS])
{
	for (size_t i = 0; i < ENTRANCE_FDS; i++)
		fds[i] = (struct pollfd){ i ? -1 : en->listener, POLLIN, 0 };
	for (size_t i = 0; i < ENTRANCE_CARRIERS; i++)
		if (en->carriers[i].cipher)
			cipher_poll(en->carriers[i].cipher, fds + 1 + i * CIPHER_FDS);
}

void entrance_work(struct entrance *en, const struct pollfd fds[ENTRANCE_FDS], struct link *link)
{
	for (size_t i = 0; i < ENTRANCE_CARRIERS; i++) {
		const struct pollfd *own = fds + 1 + i * CIPHER_FDS;
		struct carrier *c = &en->carriers[i];

		if (!c->cipher || !(own[0].revents | own[1].revents | own[2].revents))
			continue;
		if (!cipher_work(c->cipher)) {
			drop(c);
		} else if (i && cipher_is_proven(c->cipher)) {
			drop(&en->carriers[0]);
			en->carriers[0] = *c;
			link_carry(link, cipher_take_plain(mem_take(&c->cipher)), -1);
		}
	}
	if (fds[0].revents)
		admit(en);
}

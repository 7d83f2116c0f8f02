/* bellglass-tunnel: the host's end of a pod's link. All that the pod sends is hostile. */
#include <sodium.h>
#include <stdio.h>
#include <string.h>

#include "backends/net/listener.h"
#include "backends/tunnel/cipher.h"
#include "backends/tunnel/host/messages.h"
#include "backends/tunnel/pod_channel.h"
#include "base/fd.h"
#include "base/ipc/jailed.h"
#include "base/ipc/link.h"
#include "base/mem.h"

enum { GREETING_MS = 120000 }; /* For kubectl's login, and for sending the init. */

struct tunnel {
	struct channel *driver;
	struct link *link;
	struct cipher_key key;
	struct cipher *cipher;
	struct buf init;
	int gate;
};

static struct sockaddr_in address(uint32_t host, uint16_t port)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = htons(port),
				     .sin_addr.s_addr = htonl(host) };
}

static int on_stream(void *arg, const char *label)
{
	struct tunnel *t = arg;
	AUTO_FD int ours = -1, theirs = -1;
	uint16_t from, host, port;

	/* NOLINTNEXTLINE(cert-err34-c): any three numbers will do, for the gate decides. */
	if (t->gate < 0 || sscanf(label, POD_LABEL, &from, &host, &port) != 3 ||
	    fd_pair(&ours, &theirs) < 0 || fd_nonblock(theirs) < 0)
		return -1;
	struct listener_handed handed = { address(INADDR_LOOPBACK, from),
					  address(SANDBOX_NAMED4 | host, port) };

	return fd_send(t->gate, &handed, sizeof handed, &theirs, 1) < 0 ? -1 : fd_take(&ours);
}

static void on_joined(void *t)
{
	channel_send(((struct tunnel *)t)->driver, MESSAGE(tunnel_joined, 0));
}

static void on_lost(void *arg, UNUSED const struct err *why)
{
	struct tunnel *t = arg;

	cipher_free(mem_take(&t->cipher));
	channel_send(t->driver, MESSAGE(tunnel_lost, 0));
}

static void on_over(UNUSED void *t, UNUSED const struct err *why)
{
	_exit(0);
}

static void open_stream(struct tunnel *t, enum pod_stream which, struct descriptor *sock)
{
	link_open(t->link, (char[]){ (char)('0' + which), '\0' }, fd_take(&sock->fd));
}

static void on_setup(void *arg, struct message *m)
{
	static const struct link_owner owner = { .silence_ms = POD_SILENCE_MS,
						 .greeting_ms = GREETING_MS,
						 .accept = on_stream,
						 .joined = on_joined,
						 .lost = on_lost,
						 .closed = on_over };
	struct tunnel_setup *setup = m->body;
	struct tunnel *t = arg;
	struct err e;

	if (!(t->link = link_new(&owner, t, &e)))
		jailed_fail(t->driver, &e);
	open_stream(t, POD_GUEST_CHANNEL, &setup->guest);
	open_stream(t, POD_CHANNEL, &setup->pod);
	t->gate = fd_take(&setup->gate.fd);
	randombytes_buf(t->key.bytes, sizeof t->key.bytes);
	jailed_enter(t->driver, &(struct jail){ .grants = JAIL_PAIRS });
	jailed_begin(t->driver);
}

static void on_init(void *arg, struct message *m)
{
	struct bytes program = ((struct tunnel_init *)m->body)->program;
	struct tunnel *t = arg;

	buf_free(&t->init);
	buf_add(&t->init, program.data, program.size);
}

static void on_files(void *t, struct message *m)
{
	open_stream(t, POD_FILE_CHANNEL, &((struct tunnel_files *)m->body)->files);
}

static void on_carrier(void *arg, struct message *m)
{
	struct tunnel_carrier *carrier = m->body;
	struct tunnel *t = arg;
	struct err e;

	cipher_free(t->cipher);
	t->cipher = cipher_new(CIPHER_HOST, &t->key, fd_take(&carrier->in.fd),
			       fd_take(&carrier->out.fd), &t->init, &e);
	if (t->cipher)
		link_carry(t->link, cipher_take_plain(t->cipher), -1);
	else
		on_lost(t, &e);
}

static void on_end(void *t, UNUSED struct message *m)
{
	link_end(((struct tunnel *)t)->link);
}

static void turn(struct tunnel *t)
{
	struct pollfd fds[2 + CIPHER_FDS] = { { channel_fd(t->driver), POLLIN, 0 },
					      { link_fd(t->link), POLLIN, 0 } };

	if (t->cipher)
		cipher_poll(t->cipher, fds + 2);
	poll(fds, t->cipher ? COUNT(fds) : 2, -1);
	/* The link learns of it as the end of its carrier. */
	if (fds[2].revents | fds[3].revents | fds[4].revents && !cipher_work(t->cipher))
		cipher_free(mem_take(&t->cipher));
	if (fds[1].revents)
		link_pump(t->link, 0);
	if (fds[0].revents)
		channel_pump(t->driver, 0);
}

int main(UNUSED int argc, char *argv[])
{
	static const struct handler handlers[] = {
		{ tunnel_setup_layout, on_setup }, { tunnel_init_layout, on_init },
		{ tunnel_files_layout, on_files }, { tunnel_carrier_layout, on_carrier },
		{ tunnel_end_layout, on_end },     { 0 },
	};
	static const struct channel_owner owner = { .handlers = handlers, .closed = on_over };
	static struct tunnel t;

	if (sodium_init() < 0)
		return 1;
	t.driver = jailed_connect(argv, &owner, &t);
	while (!t.link)
		channel_pump(t.driver, -1);
	for (;;)
		turn(&t);
}

/* bellglass-gate: the sandbox's one way to the network. */
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/fd.h"
#include "base/ipc/jailed.h"
#include "base/mem.h"
#include "base/paths.h"
#include "secrets/seal.h"
#include "session/gate/connection.h"
#include "session/gate/intake.h"

#ifndef __has_feature
#define __has_feature(name) 0
#endif

enum { CONNECTIONS_MAX = 8192, SPARE_FDS = 192, MEMORY_MAX_MB = 2048 };

_Static_assert(sizeof(struct name_table) <= GATE_NAMES_SIZE, "the names fit in their file");

static void take_setup(void *arg, struct message *m)
{
	struct server *s = arg;
	struct gate_setup *setup = s->setup = mem_take(&m->body);
	struct name_table *names =
		mmap(NULL, sizeof *names, PROT_READ | PROT_WRITE, MAP_SHARED, setup->names.fd, 0);
	AUTO_BUF struct buf pem = { 0 };
	struct err e = { 0, "OpenSSL cannot make a certificate" };

	if (names == MAP_FAILED) {
		err_set(&e, errno, "map the table of names");
		jailed_fail(s->channel, &e);
	}
	s->seal_pair = secret_read(setup->seal_pair.fd, "a key", SEAL_PAIR_SIZE, &e);
	AUTO_SECRET struct secret *ca_key =
		secret_read(setup->ca_key.fd, "a key", GATE_CA_KEY_SIZE, &e);
	if (!s->seal_pair || !ca_key || !(s->tls.ca = ca_new(ca_key->bytes)))
		jailed_fail(s->channel, &e);
	s->tls.roots = setup->roots;
	synthetic_open(&s->names, names);
	ca_pem(s->tls.ca, &pem);
	jailed_begin(s->channel);
	channel_send(s->channel, MESSAGE(gate_ca, buf_text(&pem)));
}

static void take_listener(void *s, struct message *m)
{
	struct gate_listen *listener = m->body;

	intake_open(s, listener->kind, fd_take(&listener->socket.fd));
}

static void take_secret(void *arg, struct message *m)
{
	struct server *s = arg;

	keyring_put(&s->keys, s->seal_pair, mem_take(&m->body));
}

static void take_hold(void *arg, struct message *m)
{
	struct question *q;

	LIST_FOREACH (q, &((struct server *)arg)->questions, link)
		if (q->id == ((struct gate_hold *)m->body)->id)
			break;
	if (!q)
		return;
	q->held = true;
	bufsock_wake(q->owner);
}

static void take_close(void *arg, struct message *m)
{
	struct connection *c;

	LIST_FOREACH (c, &((struct server *)arg)->connections, all)
		if (c->id == ((struct gate_close *)m->body)->connection)
			break;
	if (c)
		connection_abort(c);
}

static void take_reset(void *arg, UNUSED struct message *m)
{
	struct server *s = arg;

	while (!LIST_EMPTY(&s->connections))
		connection_abort(LIST_FIRST(&s->connections));
}

static void take_stop(void *arg, struct message *m)
{
	struct server *s = arg;

	intake_close_all(s);
	take_reset(s, m);
	channel_reply(s->channel, m->call, MESSAGE(done, 0));
}

static void on_closed(UNUSED void *arg, UNUSED const struct err *why)
{
	_exit(0);
}

/* Each connection needs two descriptors. */
static size_t claim_descriptors(void)
{
	struct rlimit files = { 0 };

	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
	getrlimit(RLIMIT_NOFILE, &files);
	size_t room = files.rlim_cur > SPARE_FDS ? (files.rlim_cur - SPARE_FDS) / 2 : 1;
	return room < CONNECTIONS_MAX ? room : CONNECTIONS_MAX;
}

/* Landlock follows inodes, and resolv.conf is replaced by rename: hence whole folders. */
static void enter_jail(struct channel *c)
{
	AUTO_STRV struct strv readable = { 0 };
	AUTO_FREE char *resolv = realpath("/etc/resolv.conf", NULL);
	AUTO_FREE char *folder = resolv ? paths_parent(resolv) : NULL;

	strv_add(&readable, "/etc");
	if (folder && strcmp(folder, "/") != 0)
		strv_add(&readable, folder);
	strv_add_all(&readable, (char *const *)tls_root_paths);
	jailed_enter(c, &(struct jail){ .grants = JAIL_NETWORK,
					.read = (const char *const *)readable.items });
}

static void quiet(UNUSED int severity, UNUSED const char *text)
{
}

static void *must_reallocate(void *old, size_t size)
{
	return xreallocarray(old, 1, size);
}

static void *must_allocate(size_t size)
{
	void *block = malloc(size);

	if (!block)
		abort();
	return block;
}

/*
 * An agent that fills every buffer ends this process, and not the user's others. To end is the
 * point: libevent would otherwise drop bytes from a stream. ASan's own mappings would pass any such
 * limit.
 */
static void limit_memory(void)
{
#if !defined(__SANITIZE_ADDRESS__) && !__has_feature(address_sanitizer)
	const rlim_t most = (rlim_t)MEMORY_MAX_MB << 20;

	setrlimit(RLIMIT_DATA, &(struct rlimit){ most, most });
#endif
	event_set_mem_functions(must_allocate, must_reallocate, free);
	/* Otherwise a busy stream's buffers go back to the kernel after every write. */
	mallopt(M_MMAP_THRESHOLD, 1 << 20);
	mallopt(M_TRIM_THRESHOLD, 2 << 20);
}

int main(UNUSED int argc, char **argv)
{
	static const struct handler handlers[] = {
		{ gate_hold_layout, take_hold },   { gate_secret_layout, take_secret },
		{ gate_close_layout, take_close }, { gate_listen_layout, take_listener },
		{ gate_reset_layout, take_reset }, { gate_setup_layout, take_setup },
		{ gate_stop_layout, take_stop },   { 0 },
	};
	static const struct channel_owner owner = { .handlers = handlers, .closed = on_closed };
	static struct server s;

	s.channel = jailed_connect(argv, &owner, &s);
	s.connection_max = claim_descriptors();
	limit_memory();
	event_set_log_callback(quiet);
	s.loop = s.resolver.loop = event_base_new();
	if (!s.loop || bufsock_pipe(s.pipe) < 0 || signal(SIGPIPE, SIG_IGN) == SIG_ERR)
		abort();
	s.report_timer = evtimer_new(s.loop, connection_report, &s);
	channel_attach(s.channel, s.loop);
	enter_jail(s.channel);
	tls_init();
	ca_prepare();
	return event_base_dispatch(s.loop);
}

#include "session/supervisor/modules/egress/gate.h"

#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/ipc/helper.h"
#include "base/mem.h"
#include "secrets/seal.h"
#include "session/supervisor/modules/egress/net.h"
#include "session/supervisor/modules/status/status.h"

enum { CA_WAIT_MS = 30000, STOP_MS = 2000, DEATHS_MAX = 20 };

void gate_send(struct egress *g, struct message m)
{
	if (g->gate)
		channel_send(helper_channel(g->gate), m);
}

void gate_hang_up(void *egress)
{
	gate_send(egress, MESSAGE(gate_reset, 0));
}

void gate_answer(struct egress *g, uint32_t call, struct gate_answer answer)
{
	if (g->gate)
		channel_reply(helper_channel(g->gate), call, MESSAGE_AT(gate_answer, &answer));
}

void gate_tell_secret(struct session *s, const struct offer *o)
{
	struct egress *g = s->egress;

	if (!g || !g->gate || !*o->placeholder)
		return;
	AUTO_FREE char *sealed = o->delivered ? seal_close_for(g->seal_pair, o->value) : NULL;
	bool sigv4 = strv_has(&o->variables, "AWS_SECRET_ACCESS_KEY");

	gate_send(g, MESSAGE(gate_secret, o->name, o->placeholder, offer_header(o), o->also,
			     o->in_query, o->in_body, sigv4, sealed, o->parameter));
}

static void send_listeners(struct egress *g)
{
	for (const struct listener *l = g->listeners; l < g->listeners + g->listener_count; l++)
		gate_send(g, MESSAGE(gate_listen, l->kind, { l->fd }));
}

static int on_started(void *arg, struct err *e)
{
	struct egress *g = arg;
	AUTO_FD int seal_pair = secret_pipe(g->seal_pair, e);
	AUTO_FD int ca_key = secret_pipe(g->ca_key, e);
	AUTO_STRV struct strv headers = { 0 };

	if (seal_pair < 0 || ca_key < 0)
		return -1;
	settings_values(g->s->settings, "conversation.header", &headers);
	gate_send(g, MESSAGE(gate_setup, { seal_pair }, { ca_key }, { g->names }, g->routes,
			     buf_text(&g->roots), headers));
	offers_introduce(g->broker);
	send_listeners(g);
	if (g->ca)
		session_notice(g->s, "the gate %s and was restarted; its connections were cut",
			       g->lost);
	return 0;
}

static void on_lost(void *arg, const char *why)
{
	struct egress *g = arg;

	g->lost = why;
	status_busy(g->s, 0);
	net_reset(g);
}

static void on_failed(void *arg, const struct err *why)
{
	struct egress *g = arg;

	g->failure = *why;
	if (g->ca)
		session_notice(g->s, "the sandbox has no network: %s", why->text);
}

static void seal_credentials(const struct egress *g, struct proxy *p)
{
	AUTO_FREE char *plain = mem_take(&p->credentials);
	AUTO_SECRET struct secret *secret = plain ? secret_new(plain, strlen(plain)) : NULL;

	p->credentials = seal_close_for(g->seal_pair, secret);
}

/* A saved sandbox trusts this CA, and has these addresses in its caches. */
void gate_remember(struct session *s, json_t *state)
{
	const struct egress *g = s->egress;
	off_t used = g->gate ? lseek(g->names, 0, SEEK_HOLE) : -1;

	if (used < 0)
		return;
	AUTO_FREE char *table = xcalloc(1, (size_t)used + 1);
	ssize_t size = pread(g->names, table, (size_t)used, 0);
	AUTO_FREE char *names = seal_encode(table, size < 0 ? 0 : (size_t)size);
	AUTO_FREE char *key = seal_encode(g->ca_key->bytes, g->ca_key->size);

	json_object_set_new(
		state, "gate",
		json_pack("{ss ss sI}", "key", key, "names", names, "size", (json_int_t)size));
}

static void recall(struct egress *g, const json_t *state)
{
	size_t size = (size_t)js_int(state, "size", 0);
	AUTO_FREE char *table = size <= GATE_NAMES_SIZE ? xcalloc(1, size + 1) : NULL;

	if (table && seal_decode(js_str(state, "names", NULL), table, size))
		fd_write_all(g->names, table, size);
	if (!seal_decode(js_str(state, "key", NULL), g->ca_key->bytes, g->ca_key->size))
		randombytes_buf(g->ca_key->bytes, g->ca_key->size);
}

int gate_open(struct egress *g, struct err *e)
{
	static const struct helper_spec spec = { "bellglass-gate",      "the gate",
						 net_handlers,          DEATHS_MAX,
						 .started = on_started, .lost = on_lost,
						 .failed = on_failed };

	if (routes_load(&g->routes, g->s->settings, e) < 0)
		return -1;
	/* Its size is sealed, or one gate could make the next one fault. */
	g->names = memfd_create("names", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (g->names < 0 || ftruncate(g->names, GATE_NAMES_SIZE) < 0 ||
	    fcntl(g->names, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
		return err_set(e, errno, "make the gate's table of names");
	g->ca_key = secret_new(NULL, GATE_CA_KEY_SIZE);
	recall(g, json_object_get(g->s->remembered, "gate"));
	g->ca_key->bytes[0] &= 0x7f; /* Below the curve's order. */
	g->seal_pair = seal_pair_new();
	seal_credentials(g, &g->routes.secure_proxy);
	seal_credentials(g, &g->routes.plain_proxy);
	return helper_start_from(&g->s->spares, &g->gate, g->s->loop, &spec, g, e);
}

int gate_serve(struct egress *g, struct err *e)
{
	int64_t deadline = clock_ms() + CA_WAIT_MS;
	const struct listener *listeners;
	size_t count = sandbox_listeners(g->s->box, &listeners);

	/* Copies, since the sandbox closes its own before the gate has drained them. */
	for (size_t i = 0; i < count && i < LISTENERS_MAX; i++) {
		int fd = fcntl(listeners[i].fd, F_DUPFD_CLOEXEC, 0);

		if (fd < 0)
			return err_set(e, errno, "keep the sandbox's listeners");
		g->listeners[g->listener_count++] = (struct listener){ listeners[i].kind, fd };
		helper_watch(g->gate, fd);
	}
	send_listeners(g);
	while (!g->ca && helper_pump(g->gate, clock_left(deadline)) == 0)
		continue;
	if (g->ca)
		return 0;
	return err_set(e, 0, "%s",
		       *g->failure.text ? g->failure.text : "the gate did not start in time");
}

static void on_stopped(void *arg, UNUSED struct message *reply, UNUSED const struct err *why)
{
	((struct egress *)arg)->stopping = false;
}

void gate_stop(struct egress *g)
{
	g->stopping = true;
	helper_retire(g->gate);
	channel_call(helper_channel(g->gate), MESSAGE(gate_stop, 0), done_layout, STOP_MS,
		     on_stopped, g);
	while (g->stopping && helper_pump(g->gate, -1) == 0)
		continue;
	helper_free(mem_take(&g->gate));
}

void gate_free(struct egress *g)
{
	helper_free(mem_take(&g->gate));
	for (size_t i = 0; i < g->listener_count; i++)
		close(g->listeners[i].fd);
	fd_drop(&g->names);
	secret_free(g->seal_pair);
	secret_free(g->ca_key);
	routes_free(&g->routes);
	buf_free(&g->roots);
	free(g->ca);
}

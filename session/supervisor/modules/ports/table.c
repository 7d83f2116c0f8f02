#include "session/supervisor/modules/ports/table.h"

#include <errno.h>
#include <string.h>

#include "base/mem.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/core/journal.h"

const char *table_obstacle(const struct session *s)
{
	if (!backend_contains(s->row) || s->plan.weaken & WEAKEN_HOST_NETWORK)
		return "this session shares the host's ports, so there is nothing to forward";
	return s->plan.network ? NULL : "a session with --network none can forward no port";
}

struct forward *table_find(const struct session *s, enum forward_kind kind, unsigned short port)
{
	struct forward *f;

	TAILQ_FOREACH (f, &s->ports->forwards, all)
		if (f->kind == kind && f->port == port)
			return f;
	return NULL;
}

bool table_publishes(const struct session *s, unsigned short port)
{
	return table_find(s, FORWARD_PUBLISH, port) || table_find(s, FORWARD_REMOTE, port);
}

void table_set_listening(struct session *s, const uint16_t *ports, size_t count)
{
	if (count == s->ports->listening_count &&
	    (!count || !memcmp(ports, s->ports->listening, count * sizeof *ports)))
		return;
	control_changed(s, "ports");
	free(s->ports->listening);
	s->ports->listening = count ? xmemdup(ports, count * sizeof *ports) : NULL;
	s->ports->listening_count = count;
}

bool table_is_listening(const struct session *s, unsigned short port)
{
	for (size_t i = 0; i < s->ports->listening_count; i++)
		if (s->ports->listening[i] == port)
			return true;
	return false;
}

json_t *table_describe(const struct forward *f)
{
	return json_pack("{ss si si so*}", "kind", forward_name(f->kind), "host_port", f->host_port,
			 "port", f->port, "remote", f->kind == FORWARD_REMOTE ? json_true() : NULL);
}

static void record(struct session *s, const struct forward *f, const char *state)
{
	json_t *entry = table_describe(f);

	js_set_text(entry, "state", state);
	journal_add(s, "port", entry);
	control_changed(s, "ports");
}

/* A port that is published and also leads back out would connect to itself without end. */
static bool closes_a_loop(const struct session *s, enum forward_kind kind, unsigned short host_port,
			  unsigned short port)
{
	const struct forward *f;

	TAILQ_FOREACH (f, &s->ports->forwards, all)
		if ((f->kind == FORWARD_HOST_PORT) != (kind == FORWARD_HOST_PORT) &&
		    (f->port == port || f->host_port == host_port))
			return true;
	return false;
}

/* A forward that is there already, or else a new one that is not open yet. */
static struct forward *begin(struct session *s, enum forward_kind kind, unsigned short host_port,
			     unsigned short port, struct err *e)
{
	struct forward *f;

	if (table_obstacle(s)) {
		err_set(e, 0, "%s", table_obstacle(s));
		return NULL;
	}
	TAILQ_FOREACH (f, &s->ports->forwards, all)
		if (f->kind == kind && f->port == port && f->host_port == host_port)
			break;
	if (f) {
		err_set(e, 0, "port %u is being opened already", port);
		return f->open ? f : NULL;
	}
	if (closes_a_loop(s, kind, host_port, port)) {
		err_set(e, 0, "one of those ports is forwarded the other way already");
		return NULL;
	}
	if (!(f = forward_open(s, &s->ports->bridge_count, kind, host_port, port, e)))
		return NULL;
	TAILQ_INSERT_TAIL(&s->ports->forwards, f, all);
	return f;
}

static void on_listening(void *arg, const struct err *why)
{
	struct forward *f = arg, was = *f;
	struct err e = why ? *why : (struct err){ 0 };

	if (e.code == EADDRINUSE || e.code == EACCES)
		err_hint(&e, "choose another with %u:PORT", f->host_port);
	if (why) {
		TAILQ_REMOVE(&f->session->ports->forwards, f, all);
		forward_close(f);
	} else {
		f->open = true;
		record(f->session, f, "open");
	}
	was.done(was.arg, why ? NULL : f, &e);
}

void table_add(struct session *s, enum forward_kind kind, unsigned short host_port,
	       unsigned short port, bool may_wait, forward_done *done, void *arg)
{
	struct err e;
	struct forward *f = begin(s, kind, host_port, port, &e);

	if (!f || f->open) {
		done(arg, f, &e);
		return;
	}
	f->done = done;
	f->arg = arg;
	if (kind != FORWARD_HOST_PORT)
		on_listening(f, NULL);
	else if (may_wait)
		on_listening(f,
			     sandbox_listen(s->box, port, forward_accepted, f, &e) < 0 ? &e : NULL);
	else
		sandbox_listen_async(s->box, port, forward_accepted, on_listening, f);
}

void table_remove(struct session *s, struct forward *f)
{
	TAILQ_REMOVE(&s->ports->forwards, f, all);
	record(s, f, "closed");
	forward_close(f);
}

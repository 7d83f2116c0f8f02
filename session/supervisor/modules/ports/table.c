#include "session/supervisor/modules/ports/table.h"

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

json_t *table_describe(const struct forward *f)
{
	return json_pack("{sssisi}", "kind", forward_name(f->kind), "host_port", f->host_port,
			 "port", f->port);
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
		if (f->kind != kind && (f->port == port || f->host_port == host_port))
			return true;
	return false;
}

struct forward *table_add(struct session *s, enum forward_kind kind, unsigned short host_port,
			  unsigned short port, struct err *e)
{
	struct forward *f;

	if (table_obstacle(s)) {
		err_set(e, 0, "%s", table_obstacle(s));
		return NULL;
	}
	TAILQ_FOREACH (f, &s->ports->forwards, all)
		if (f->kind == kind && f->port == port && f->host_port == host_port)
			return f;
	if (closes_a_loop(s, kind, host_port, port)) {
		err_set(e, 0, "one of those ports is forwarded the other way already");
		return NULL;
	}
	if (!(f = forward_open(s, &s->ports->bridge_count, kind, host_port, port, e)))
		return NULL;
	TAILQ_INSERT_TAIL(&s->ports->forwards, f, all);
	record(s, f, "open");
	return f;
}

void table_remove(struct session *s, struct forward *f)
{
	TAILQ_REMOVE(&s->ports->forwards, f, all);
	record(s, f, "closed");
	forward_close(f);
}

#include "session/supervisor/modules/ports/proposals.h"

#include <errno.h>
#include <event2/event.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/timer.h"
#include "session/sockets/localhost.h"
#include "session/supervisor/modules/approvals/ask.h"
#include "session/supervisor/modules/ports/table.h"

/* A test suite opens many ports for a moment each. A server's is still there at a second look. */
enum { LOOK_MS = 500, PROPOSALS_MAX = 64, OPEN_PROPOSALS_MAX = 4, TRUST_MS = 2000 };
enum { FIRST_RANDOM_PORT = 32768 };

/* An answered one is kept only while its port is being forwarded. */
enum proposal_state { PROPOSAL_FREE, PROPOSAL_NOTICED, PROPOSAL_OPEN, PROPOSAL_ANSWERED };

struct proposal {
	struct proposals *owner;
	enum proposal_state state;
	enum forward_kind kind;
	unsigned short port;
	struct sandbox_program by; /* That tried a host port. */
};

struct proposals {
	struct session *session;
	struct event *look;
	struct proposal items[PROPOSALS_MAX];
	struct sandbox_program binder;
	int binders; /* 0, 1 or many since the last look. With many, none can be named. */
	int64_t listed_until;
	uint8_t answered[FORWARD_HOST_PORT + 1][(UINT16_MAX + 1) / 8]; /* A bit for each port. */
};

static bool is_known(const struct proposals *o, enum forward_kind kind, unsigned short port)
{
	for (const struct proposal *at = o->items; at < o->items + PROPOSALS_MAX; at++)
		if (at->state != PROPOSAL_FREE && at->kind == kind && at->port == port)
			return true;
	return o->answered[kind][port / 8] >> port % 8 & 1;
}

static struct proposal *add(struct proposals *o, enum forward_kind kind, unsigned short port)
{
	for (struct proposal *at = o->items; at < o->items + PROPOSALS_MAX; at++) {
		if (at->state == PROPOSAL_FREE) {
			*at = (struct proposal){ o, PROPOSAL_NOTICED, kind, .port = port };
			return at;
		}
	}
	return NULL;
}

static size_t count_open(const struct proposals *o, enum forward_kind kind)
{
	size_t count = 0;

	for (size_t i = 0; i < PROPOSALS_MAX; i++)
		count += o->items[i].state == PROPOSAL_OPEN && o->items[i].kind == kind;
	return count;
}

static void look_soon(struct proposals *o)
{
	if (!evtimer_pending(o->look, NULL))
		timer_start(o->look, LOOK_MS);
}

static void on_forwarded(void *arg, const struct forward *f, const struct err *why)
{
	struct proposal *p = arg;
	struct session *s = p->owner->session;

	p->state = PROPOSAL_FREE;
	if (!f)
		session_notice(s, "%s", why->text);
	else if (f->kind != FORWARD_HOST_PORT)
		session_notice(s, "port %u is at http://localhost:%u", f->port, f->host_port);
	else
		session_notice(s, "port %u of this machine can now be reached from inside",
			       f->port);
}

/* If this machine's port of the same number is taken, any other will do. */
static void on_first_try(void *arg, const struct forward *f, const struct err *why)
{
	struct proposal *p = arg;

	if (!f && p->kind == FORWARD_PUBLISH && (why->code == EADDRINUSE || why->code == EACCES))
		table_add(p->owner->session, p->kind, 0, p->port, false, on_forwarded, p);
	else
		on_forwarded(p, f, why);
}

static void on_answer(void *arg, const struct ask_answer *answer)
{
	struct proposal *p = arg;
	bool forwards = answer->allowed && p->owner->session->box;

	p->owner->answered[p->kind][p->port / 8] |= (uint8_t)(1 << p->port % 8);
	p->state = forwards ? PROPOSAL_ANSWERED : PROPOSAL_FREE;
	if (p->kind == FORWARD_PUBLISH)
		look_soon(p->owner); /* Others may be waiting for room. */
	/* A client on another machine publishes the port there before it answers. */
	const struct forward *remote =
		p->kind == FORWARD_PUBLISH ? table_find(p->owner->session, FORWARD_REMOTE, p->port)
					   : NULL;

	if (forwards && remote)
		on_forwarded(p, remote, NULL);
	else if (forwards)
		table_add(p->owner->session, p->kind, p->port, p->port, false, on_first_try, p);
}

static void put(struct proposal *proposal, const struct sandbox_program *by)
{
	bool publish = proposal->kind == FORWARD_PUBLISH;
	AUTO_FREE char *flag = xasprintf("--%s %u", forward_name(proposal->kind), proposal->port);
	AUTO_FREE char *subject =
		xasprintf(publish ? "port %u inside" : "port %u of this machine", proposal->port);
	AUTO_FREE char *text =
		xasprintf("%s listens on port %u; publish it on localhost?",
			  by && by->name[0] ? by->name : "a program", proposal->port);

	proposal->state = PROPOSAL_OPEN;
	ask_user(proposal->owner->session,
		 &(struct ask){
			 .kind = forward_name(proposal->kind),
			 .subject = subject,
			 .host = "localhost",
			 .port = proposal->port,
			 .text = publish ? text : NULL,
			 .warning = publish ? NULL : "what listens there runs outside the sandbox",
			 .flag = flag,
			 .by = by,
			 .answered = on_answer,
			 .arg = proposal,
		 });
}

static void remember(struct proposals *o, const uint16_t *ports, size_t count)
{
	table_set_listening(o->session, ports, count);
	o->listed_until = clock_ms() + TRUST_MS;
}

static void review(struct proposals *o, struct proposal *proposal)
{
	if (proposal->kind != FORWARD_PUBLISH || proposal->state == PROPOSAL_FREE ||
	    proposal->state == PROPOSAL_ANSWERED)
		return;
	if (!table_is_listening(o->session, proposal->port) ||
	    table_find(o->session, proposal->kind, proposal->port) ||
	    (proposal->state != PROPOSAL_OPEN && table_publishes(o->session, proposal->port))) {
		ask_withdraw(o->session, proposal);
		proposal->state = PROPOSAL_FREE;
	} else if (proposal->state == PROPOSAL_NOTICED &&
		   count_open(o, proposal->kind) < OPEN_PROPOSALS_MAX) {
		put(proposal, o->binders == 1 && o->binder.pid ? &o->binder : NULL);
	}
}

static void on_looked(void *arg, const uint16_t *ports, size_t count)
{
	struct proposals *o = arg;

	if (!o->session->box)
		return;
	remember(o, ports, count);
	for (size_t i = 0; i < PROPOSALS_MAX; i++)
		review(o, &o->items[i]);
	for (size_t i = 0; i < count; i++) {
		unsigned short port = ports[i];

		if (port >= FIRST_RANDOM_PORT &&
		    !settings_bool(o->session->settings, "ports.offer-random"))
			continue;
		if (!table_publishes(o->session, port) && !is_known(o, FORWARD_PUBLISH, port) &&
		    add(o, FORWARD_PUBLISH, port))
			look_soon(o);
	}
	if (!evtimer_pending(o->look, NULL))
		o->binders = 0;
}

static void on_look(UNUSED evutil_socket_t fd, UNUSED short what, void *arg)
{
	struct proposals *o = arg;

	if (o->session->box)
		sandbox_ports(o->session->box, on_looked, o);
}

static struct proposals *proposals_of(const struct session *s)
{
	return s->ports ? s->ports->proposals : NULL;
}

void proposals_bound(void *session, const struct sandbox_program *by)
{
	struct proposals *o = proposals_of(session);

	if (!o)
		return;
	o->listed_until = 0;
	if (o->session->headless)
		return;
	if (o->binders == 0 || o->binder.pid != by->pid)
		o->binders = o->binders ? 2 : 1;
	o->binder = *by;
	look_soon(o);
}

/* A program that dials a port on which something inside listens does not want the host's. */
static void settle_dialled(struct proposal *p)
{
	if (table_is_listening(p->owner->session, p->port) ||
	    count_open(p->owner, p->kind) >= OPEN_PROPOSALS_MAX)
		p->state = PROPOSAL_FREE;
	else
		put(p, &p->by);
}

static void on_listed(void *arg, const uint16_t *ports, size_t count)
{
	struct proposal *p = arg;

	remember(p->owner, ports, count);
	settle_dialled(p);
}

/* It runs for every connection within the sandbox, so the cheap tests come first. */
void proposals_dialled(void *session, unsigned short port, const struct sandbox_program *by)
{
	struct proposals *o = proposals_of(session);
	const struct forward *f;

	if (!o)
		return;
	TAILQ_FOREACH (f, &o->session->ports->forwards, all)
		if (f->port == port || (f->kind == FORWARD_PUBLISH && f->host_port == port))
			return;
	if (is_known(o, FORWARD_HOST_PORT, port) ||
	    count_open(o, FORWARD_HOST_PORT) >= OPEN_PROPOSALS_MAX || !localhost_is_taken(port))
		return;
	struct proposal *p = add(o, FORWARD_HOST_PORT, port);

	if (!p)
		return;
	p->by = *by;
	if (clock_left(o->listed_until) || !o->session->box)
		settle_dialled(p);
	else
		sandbox_ports(o->session->box, on_listed, p);
}

struct proposals *proposals_new(struct session *s)
{
	struct proposals *o = xcalloc(1, sizeof *o);

	o->session = s;
	o->look = evtimer_new(s->loop, on_look, o);
	if (!o->look)
		abort();
	return o;
}

void proposals_free(struct proposals *o)
{
	if (!o)
		return;
	for (size_t i = 0; i < PROPOSALS_MAX; i++)
		if (o->items[i].state == PROPOSAL_OPEN)
			ask_withdraw(o->session, &o->items[i]);
	event_free(o->look);
	free(o);
}

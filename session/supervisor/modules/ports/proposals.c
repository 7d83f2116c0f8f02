#include "session/supervisor/modules/ports/proposals.h"

#include <errno.h>
#include <event2/event.h>

#include "backends/sandbox/blocking.h"
#include "base/clock.h"
#include "base/mem.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/modules/approvals/ask.h"
#include "session/supervisor/modules/ports/table.h"

/* A test suite opens many ports for a moment each. A server's is still there at a second look. */
enum { LOOK_MS = 500, PROPOSALS_MAX = 64, OPEN_PROPOSALS_MAX = 4, TRUST_MS = 2000 };
enum { FIRST_RANDOM_PORT = 32768 };

enum proposal_state { PROPOSAL_FREE, PROPOSAL_NOTICED, PROPOSAL_OPEN, PROPOSAL_ANSWERED };

struct proposal {
	struct proposals *owner;
	enum proposal_state state;
	enum forward_kind kind;
	unsigned short port;
};

struct proposals {
	struct session *session;
	struct event *look;
	struct proposal items[PROPOSALS_MAX];
	struct sandbox_program binder;
	int binders; /* 0, 1 or many since the last look. With many, none can be named. */
	json_t *listening;
	int64_t listed_until;
};

static struct proposal *find(struct proposals *o, enum forward_kind kind, unsigned short port)
{
	for (struct proposal *at = o->items; at < o->items + PROPOSALS_MAX; at++)
		if (at->state != PROPOSAL_FREE && at->kind == kind && at->port == port)
			return at;
	return NULL;
}

static struct proposal *add(struct proposals *o, enum forward_kind kind, unsigned short port)
{
	for (struct proposal *at = o->items; at < o->items + PROPOSALS_MAX; at++) {
		if (at->state == PROPOSAL_FREE) {
			*at = (struct proposal){ o, PROPOSAL_NOTICED, kind, port };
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

static void on_answer(void *arg, const struct ask_answer *answer)
{
	struct proposal *proposal = arg;
	struct session *s = proposal->owner->session;
	struct err e = { 0 };

	proposal->state = PROPOSAL_ANSWERED;
	if (!answer->allowed || !s->box)
		return;
	const struct forward *f = table_add(s, proposal->kind, proposal->port, proposal->port, &e);
	if (!f && proposal->kind == FORWARD_PUBLISH && (e.code == EADDRINUSE || e.code == EACCES))
		f = table_add(s, proposal->kind, 0, proposal->port, &e);
	if (!f)
		session_notice(s, "%s", e.text);
	else if (f->kind == FORWARD_PUBLISH)
		session_notice(s, "port %u is at http://localhost:%u", f->port, f->host_port);
	else
		session_notice(s, "port %u of this machine can now be reached from inside",
			       f->port);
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

static void list_ports(struct proposals *o)
{
	json_array_clear(o->listening);
	sandbox_ports_blocking(o->session->box, o->listening);
	o->listed_until = clock_ms() + TRUST_MS;
}

static bool is_listed(const struct proposals *o, unsigned short port)
{
	for (size_t i = 0; i < json_array_size(o->listening); i++)
		if (json_integer_value(json_array_get(o->listening, i)) == port)
			return true;
	return false;
}

static void look_soon(struct proposals *o)
{
	struct timeval delay = clock_timeval(LOOK_MS);

	if (!evtimer_pending(o->look, NULL))
		evtimer_add(o->look, &delay);
}

static void review(struct proposals *o, struct proposal *proposal)
{
	if (proposal->kind != FORWARD_PUBLISH || proposal->state == PROPOSAL_FREE ||
	    proposal->state == PROPOSAL_ANSWERED)
		return;
	if (!is_listed(o, proposal->port) ||
	    table_find(o->session, proposal->kind, proposal->port)) {
		ask_withdraw(o->session, proposal);
		proposal->state = PROPOSAL_FREE;
	} else if (proposal->state == PROPOSAL_NOTICED &&
		   count_open(o, proposal->kind) < OPEN_PROPOSALS_MAX) {
		put(proposal, o->binders == 1 ? &o->binder : NULL);
	}
}

static void on_look(UNUSED evutil_socket_t fd, UNUSED short what, void *arg)
{
	struct proposals *o = arg;

	if (!o->session->box)
		return;
	list_ports(o);
	control_changed(o->session, "ports");
	for (size_t i = 0; i < PROPOSALS_MAX; i++)
		review(o, &o->items[i]);
	for (size_t i = 0; i < json_array_size(o->listening); i++) {
		unsigned short port =
			(unsigned short)json_integer_value(json_array_get(o->listening, i));

		if (port >= FIRST_RANDOM_PORT &&
		    !settings_bool(o->session->settings, "ports.offer-random"))
			continue;
		if (!table_find(o->session, FORWARD_PUBLISH, port) &&
		    !find(o, FORWARD_PUBLISH, port) && add(o, FORWARD_PUBLISH, port))
			look_soon(o);
	}
	if (!evtimer_pending(o->look, NULL))
		o->binders = 0;
}

void proposals_bound(struct proposals *o, const struct sandbox_program *by)
{
	o->listed_until = 0;
	if (o->session->headless)
		return;
	if (o->binders == 0 || o->binder.pid != by->pid)
		o->binders = o->binders ? 2 : 1;
	o->binder = *by;
	look_soon(o);
}

/* It runs for every connection within the sandbox, so the cheap tests come first. */
void proposals_dialled(struct proposals *o, unsigned short port, const struct sandbox_program *by)
{
	const struct forward *f;

	TAILQ_FOREACH (f, &o->session->ports->forwards, all)
		if (f->port == port || (f->kind == FORWARD_PUBLISH && f->host_port == port))
			return;
	if (find(o, FORWARD_HOST_PORT, port) ||
	    count_open(o, FORWARD_HOST_PORT) >= OPEN_PROPOSALS_MAX || !forward_host_listens(port))
		return;
	if (clock_left(o->listed_until) == 0)
		list_ports(o);
	struct proposal *proposal = is_listed(o, port) ? NULL : add(o, FORWARD_HOST_PORT, port);
	if (proposal)
		put(proposal, by);
}

struct proposals *proposals_new(struct session *s)
{
	struct proposals *o = xcalloc(1, sizeof *o);

	o->session = s;
	o->listening = json_array();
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
	json_decref(o->listening);
	free(o);
}

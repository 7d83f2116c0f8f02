#include "session/supervisor/modules/ports/proposals.h"

#include <errno.h>
#include <event2/event.h>

#include "base/clock.h"
#include "base/mem.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/modules/approvals/ask.h"
#include "session/supervisor/modules/ports/table.h"

/* A test suite opens many ports for a moment each. A server's is still there at a second look. */
enum { LOOK_MS = 500, OFFERS_MAX = 64, OPEN_OFFERS_MAX = 4, TRUST_MS = 2000 };
enum { FIRST_RANDOM_PORT = 32768 };

enum offer_state { OFFER_FREE, OFFER_NOTICED, OFFER_OPEN, OFFER_ANSWERED };

struct offer {
	struct proposals *owner;
	enum offer_state state;
	enum forward_kind kind;
	unsigned short port;
};

struct proposals {
	struct session *session;
	struct event *look;
	struct offer items[OFFERS_MAX];
	struct sandbox_program binder;
	int binders; /* 0, 1 or many since the last look. With many, none can be named. */
	json_t *listening;
	int64_t listed_until;
};

static struct offer *find(struct proposals *o, enum forward_kind kind, unsigned short port)
{
	for (struct offer *at = o->items; at < o->items + OFFERS_MAX; at++)
		if (at->state != OFFER_FREE && at->kind == kind && at->port == port)
			return at;
	return NULL;
}

static struct offer *add(struct proposals *o, enum forward_kind kind, unsigned short port)
{
	for (struct offer *at = o->items; at < o->items + OFFERS_MAX; at++) {
		if (at->state == OFFER_FREE) {
			*at = (struct offer){ o, OFFER_NOTICED, kind, port };
			return at;
		}
	}
	return NULL;
}

static size_t count_open(const struct proposals *o, enum forward_kind kind)
{
	size_t count = 0;

	for (size_t i = 0; i < OFFERS_MAX; i++)
		count += o->items[i].state == OFFER_OPEN && o->items[i].kind == kind;
	return count;
}

static void on_answer(void *arg, const struct ask_answer *answer)
{
	struct offer *offer = arg;
	struct session *s = offer->owner->session;
	struct err e = { 0 };

	offer->state = OFFER_ANSWERED;
	if (!answer->allowed || !s->box)
		return;
	const struct forward *f = table_add(s, offer->kind, offer->port, offer->port, &e);
	if (!f && offer->kind == FORWARD_PUBLISH && (e.code == EADDRINUSE || e.code == EACCES))
		f = table_add(s, offer->kind, 0, offer->port, &e);
	if (!f)
		session_notice(s, "%s", e.text);
	else if (f->kind == FORWARD_PUBLISH)
		session_notice(s, "port %u is at http://localhost:%u", f->port, f->host_port);
	else
		session_notice(s, "port %u of this machine can now be reached from inside",
			       f->port);
}

static void put(struct offer *offer, const struct sandbox_program *by)
{
	bool publish = offer->kind == FORWARD_PUBLISH;
	AUTO_FREE char *flag = xasprintf("--%s %u", forward_name(offer->kind), offer->port);
	AUTO_FREE char *subject =
		xasprintf(publish ? "port %u inside" : "port %u of this machine", offer->port);
	AUTO_FREE char *text = xasprintf("%s listens on port %u; publish it on localhost?",
					 by && by->name[0] ? by->name : "a program", offer->port);

	offer->state = OFFER_OPEN;
	ask_user(offer->owner->session,
		 &(struct ask){
			 .kind = forward_name(offer->kind),
			 .subject = subject,
			 .host = "localhost",
			 .port = offer->port,
			 .text = publish ? text : NULL,
			 .warning = publish ? NULL : "what listens there runs outside the sandbox",
			 .flag = flag,
			 .by = by,
			 .answered = on_answer,
			 .arg = offer,
		 });
}

static void list_ports(struct proposals *o)
{
	json_array_clear(o->listening);
	sandbox_ports(o->session->box, o->listening);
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

static void review(struct proposals *o, struct offer *offer)
{
	if (offer->kind != FORWARD_PUBLISH || offer->state == OFFER_FREE ||
	    offer->state == OFFER_ANSWERED)
		return;
	if (!is_listed(o, offer->port) || table_find(o->session, offer->kind, offer->port)) {
		ask_withdraw(o->session, offer);
		offer->state = OFFER_FREE;
	} else if (offer->state == OFFER_NOTICED && count_open(o, offer->kind) < OPEN_OFFERS_MAX) {
		put(offer, o->binders == 1 ? &o->binder : NULL);
	}
}

static void on_look(UNUSED evutil_socket_t fd, UNUSED short what, void *arg)
{
	struct proposals *o = arg;

	if (!o->session->box)
		return;
	list_ports(o);
	control_changed(o->session, "ports");
	for (size_t i = 0; i < OFFERS_MAX; i++)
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
	    count_open(o, FORWARD_HOST_PORT) >= OPEN_OFFERS_MAX || !forward_host_listens(port))
		return;
	if (clock_left(o->listed_until) == 0)
		list_ports(o);
	struct offer *offer = is_listed(o, port) ? NULL : add(o, FORWARD_HOST_PORT, port);
	if (offer)
		put(offer, by);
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
	for (size_t i = 0; i < OFFERS_MAX; i++)
		if (o->items[i].state == OFFER_OPEN)
			ask_withdraw(o->session, &o->items[i]);
	event_free(o->look);
	json_decref(o->listening);
	free(o);
}

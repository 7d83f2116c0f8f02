/* The egress module: its steps and topics, and the life of the gate's process. */
#include <string.h>

#include "base/clock.h"
#include "base/mem.h"
#include "session/grants/policy.h"
#include "session/supervisor/modules/approvals/answers.h"
#include "session/supervisor/modules/approvals/requests.h"
#include "session/supervisor/modules/broker/login.h"
#include "session/supervisor/modules/broker/offers.h"
#include "session/supervisor/modules/broker/provision.h"
#include "session/supervisor/modules/broker/sshagent.h"
#include "session/supervisor/modules/egress/bundle.h"
#include "session/supervisor/modules/egress/egress.h"
#include "session/supervisor/modules/egress/gate.h"
#include "session/supervisor/modules/egress/net.h"

enum { CA_WAIT_MS = 30000, DEATHS_MAX = 20, SHORT_LIFE_MS = 1000 };

static json_t *describe_pending(struct session *s)
{
	return s->egress ? requests_describe(s->egress) : json_array();
}

static json_t *describe_egress(struct session *s)
{
	json_t *out = egress_log_describe(s->egress), *exposed = json_array();

	for (const struct offer *o = s->egress->offers->first; o; o = o->next)
		if (o->revealed)
			json_array_append_new(exposed, json_string(o->name));
	json_object_set_new(out, "exposed", exposed);
	js_set_text(out, "unanswered", requests_unanswered(s->egress));
	return out;
}

static json_t *describe_grants(struct session *s)
{
	answers_refresh(s->egress);
	return grants_describe(s->egress->grants);
}

static const struct topic topics[] = {
	{ "pending", describe_pending, true },
	{ "egress", describe_egress, false },
	{ "grants", describe_grants, false },
	{ 0 },
};

static int start_gate(struct egress *g, struct err *e)
{
	if (gate_start(g->gate, e) < 0)
		return -1;
	g->gate_started = clock_ms();
	if (!g->ca)
		gate_send(g->gate, "ca", NULL);
	offers_introduce(g);
	return 0;
}

static void on_gate_message(void *arg, const char *type, json_t *body)
{
	struct egress *g = arg;

	if (strcmp(type, "ca") != 0)
		net_message(g, type, body);
	else if (!g->ca)
		g->ca = xstrdup(js_str(body, "pem", ""));
}

static void on_gate_died(void *arg, const char *why)
{
	struct egress *g = arg;
	struct err e;

	net_reset(g);
	g->gate_deaths = clock_ms() - g->gate_started < SHORT_LIFE_MS ? g->gate_deaths + 1 : 0;
	if (!g->ca)
		err_set(&g->gate_failure, 0, "the gate did not start: %s", why);
	else if (g->gate_deaths >= DEATHS_MAX)
		session_notice(g->s, "the gate keeps ending (%s), so the sandbox has no network",
			       why);
	else if (start_gate(g, &e) < 0)
		session_notice(g->s, "the gate ended (%s), so the sandbox has no network: %s", why,
			       e.text);
	else
		session_notice(g->s,
			       "the gate ended (%s) and was restarted; its connections were cut",
			       why);
}

static struct egress *egress_new(struct session *s, struct err *e)
{
	struct grants *grants = grants_open(s->project, s->dir, e);

	if (!grants)
		return NULL;
	struct egress *g = xcalloc(1, sizeof *g);
	g->s = s;
	g->grants = grants;
	launch_writable(&s->plan, &g->writable);
	offers_open(g);
	requests_open(g);
	egress_log_open(g);
	net_open(g);
	answers_open(g);
	return g;
}

static int check_options(const struct egress *g, struct err *e)
{
	const struct settings *all = g->s->settings;

	for (const struct setting *s = NULL; (s = settings_next(all, "egress.hold-for", s));)
		if (s->source == FROM_OPTION && strcmp(requests_unanswered(g), "hold") != 0)
			return err_set(
				e, 0,
				"--hold-for needs requests to be held; add --unanswered hold");
	return 0;
}

static int prepare(struct session *s, struct err *e)
{
	static const struct gate_handlers handlers = { on_gate_message, on_gate_died };
	struct egress *g = s->egress = egress_new(s, e);

	s->hooks.bypassed = egress_bypassed;
	/* Keys leave the environment before the user's tools are run, or anything is forked. */
	if (!g || logins_open(g, e) < 0 || check_options(g, e) < 0 || provision_secrets(g, e) < 0 ||
	    sshagent_prepare(s, e) < 0 || policy_load(g->grants, s->settings, &g->writable, e) < 0)
		return -1;
	if (!s->plan.network)
		return 0;
	g->gate = gate_new(s->loop, s->settings, &handlers, g, e);
	if (!g->gate || start_gate(g, e) < 0)
		return -1;
	return bundle_plan(s, gate_extra_roots(g->gate), e);
}

static int start(struct session *s, struct err *e)
{
	struct egress *g = s->egress;
	int64_t deadline = clock_ms() + CA_WAIT_MS;
	const struct listener *listeners;

	if (sshagent_start(s, e) < 0)
		return -1;
	if (!g->gate)
		return 0;
	size_t count = sandbox_listeners(s->box, &listeners);
	gate_listen(g->gate, listeners, count);
	while (!g->ca && gate_pump(g->gate, clock_left(deadline)) == 0)
		continue;
	if (g->ca)
		return bundle_add(s, g->ca, e);
	return err_set(e, 0, "%s",
		       *g->gate_failure.text ? g->gate_failure.text
					     : "the gate did not start in time");
}

static void finish(struct session *s, json_t *summary)
{
	struct egress *g = s->egress;

	if (!g)
		return;
	if (g->gate)
		gate_stop(g->gate);
	net_reset(g);
	ask_withdraw(s, NULL);
	egress_log_summarise(g, summary);
}

static void close_module(struct session *s)
{
	struct egress *g = s->egress;

	if (!g)
		return;
	sshagent_close(s);
	answers_close(g);
	gate_free(mem_take(&g->gate));
	net_close(g);
	ask_withdraw(s, NULL);
	logins_close(g);
	egress_log_close(g);
	requests_close(g);
	offers_close(g);
	grants_free(g->grants);
	strv_free(&g->writable);
	free(g->ca);
	free(mem_take(&s->egress));
}

const struct module egress_module = {
	.name = "egress",
	.ops = answers_ops,
	.topics = topics,
	.prepare = prepare,
	.start = start,
	.finish = finish,
	.close = close_module,
};

/* The egress module's steps and its topic. */
#include "base/mem.h"
#include "session/grants/policy.h"
#include "session/supervisor/modules/approvals/requests.h"
#include "session/supervisor/modules/egress/bundle.h"
#include "session/supervisor/modules/egress/gate.h"
#include "session/supervisor/modules/egress/net.h"

static json_t *describe(struct session *s)
{
	json_t *out = egress_log_describe(s->approvals), *exposed = json_array();

	for (const struct offer *o = s->broker->offers; o; o = o->next)
		if (o->revealed)
			json_array_append_new(exposed, json_string(o->name));
	json_object_set_new(out, "exposed", exposed);
	js_set_text(out, "unanswered", requests_unanswered(s->approvals));
	return out;
}

static const struct topic topics[] = { { "egress", describe, .when_ended = false }, { 0 } };

static int prepare(struct session *s, struct err *e)
{
	struct egress *g = s->egress = xcalloc(1, sizeof *g);

	*g = (struct egress){ .s = s, .approvals = s->approvals, .broker = s->broker, .names = -1 };
	s->hooks.bypassed = net_bypassed;
	s->approvals->grants_changed = net_review;
	s->broker->changed = gate_tell_secret;
	s->broker->ready = net_resume;
	if (policy_load(s->approvals->grants, s->settings, &s->approvals->writable, e) < 0)
		return -1;
	if (!s->plan.network)
		return 0;
	if (bundle_extra_roots(s->settings, &g->roots, e) < 0 || gate_open(g, e) < 0)
		return -1;
	return bundle_plan(s, buf_text(&g->roots), e);
}

static int start(struct session *s, struct err *e)
{
	if (!s->egress->gate)
		return 0;
	return gate_serve(s->egress, e) < 0 ? -1 : bundle_add(s, s->egress->ca, e);
}

/* The log is whole only once the gate has had its last word. */
static void finish(struct session *s, json_t *summary)
{
	if (!s->egress)
		return;
	if (s->egress->gate)
		gate_stop(s->egress);
	net_reset(s->egress);
	ask_withdraw(s, NULL);
	egress_log_summarise(s->approvals, summary);
}

static void close_module(struct session *s)
{
	if (!s->egress)
		return;
	s->approvals->grants_changed = NULL;
	net_reset(s->egress);
	gate_free(s->egress);
	free(mem_take(&s->egress));
}

const struct module egress_module = {
	.topics = topics,
	.prepare = prepare,
	.start = start,
	.finish = finish,
	.remember = gate_remember,
	.close = close_module,
};

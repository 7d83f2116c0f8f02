/* The approvals module's steps and topics. */
#include <string.h>

#include "base/mem.h"
#include "session/supervisor/modules/approvals/answers.h"
#include "session/supervisor/modules/approvals/requests.h"

static json_t *describe_pending(struct session *s)
{
	return s->approvals ? requests_describe(s->approvals) : json_array();
}

static json_t *describe_grants(struct session *s)
{
	answers_refresh(s->approvals);
	return grants_describe(s->approvals->grants);
}

static const struct topic topics[] = {
	{ "pending", describe_pending, .when_ended = true },
	{ "grants", describe_grants, .when_ended = false },
	{ 0 },
};

static int check_options(const struct approvals *ap, struct err *e)
{
	const struct settings *all = ap->s->settings;

	for (const struct setting *s = NULL; (s = settings_next(all, "egress.hold-for", s));)
		if (s->source == FROM_OPTION && strcmp(requests_unanswered(ap), "hold") != 0)
			return err_set(
				e, 0,
				"--hold-for needs requests to be held; add --unanswered hold");
	return 0;
}

static int prepare(struct session *s, struct err *e)
{
	struct grants *grants = grants_open(s->project, s->dir, e);

	if (!grants)
		return -1;
	struct approvals *ap = s->approvals = xcalloc(1, sizeof *ap);

	ap->s = s;
	ap->grants = grants;
	grants_never_wait(grants);
	TAILQ_INIT(&ap->queue);
	TAILQ_INIT(&ap->ready);
	launch_writable(&s->plan, &ap->writable);
	egress_log_open(ap);
	answers_open(ap);
	return check_options(ap, e);
}

static void close_module(struct session *s)
{
	struct approvals *ap = s->approvals;

	if (!ap)
		return;
	answers_close(ap);
	ask_withdraw(s, NULL);
	egress_log_close(ap);
	grants_free(ap->grants);
	strv_free(&ap->writable);
	free(mem_take(&s->approvals));
}

const struct module approvals_module = {
	.ops = answers_ops,
	.topics = topics,
	.prepare = prepare,
	.close = close_module,
};

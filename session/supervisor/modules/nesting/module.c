/* Sandboxes and containers of the agent's own: the request for them, and Podman's settings. */
#include <stdlib.h>

#include "base/mem.h"
#include "session/supervisor/modules/approvals/ask.h"
#include "session/supervisor/modules/isolation/isolation.h"
#include "session/supervisor/modules/nesting/podman.h"

#define FLAG "--weaken nesting"

struct nesting {
	bool explained;
};

static void answered(void *arg, const struct ask_answer *answer)
{
	struct session *s = arg;
	bool before = sandbox_nested(s->box);

	if (!s->box)
		return;
	sandbox_answer_nesting(s->box, answer->allowed);
	if (answer->allowed && !before)
		isolation_announce(s);
}

static void explain(struct session *s, const struct sandbox_program *by)
{
	if (s->nesting->explained)
		return;
	s->nesting->explained = true;
	session_notice(s, "%s needs %s" FLAG ", which allows sandboxes and containers inside",
		       *by->name ? by->name : "a program",
		       backend_weakens(s->row) & WEAKEN_NESTING ? "" : "--row rootless ");
}

static void wanted(void *arg, bool held, const struct sandbox_program *by)
{
	struct ask ask = {
		.kind = "nesting",
		.subject = "a user namespace",
		.warning = "weakens the sandbox: more of the kernel comes within reach",
		.flag = FLAG,
		.by = by,
		.remember = true,
		.answered = answered,
		.arg = arg,
	};

	if (held)
		ask_user(arg, &ask);
	else
		explain(arg, by);
}

static int prepare(struct session *s, struct err *e)
{
	s->nesting = xcalloc(1, sizeof *s->nesting);
	s->hooks.nesting = wanted;
	if (s->plan.weaken & WEAKEN_NESTING || backend_boots(s->row) || backend_nests(s->row))
		return podman_plan(s, e);
	return 0;
}

static void close_module(struct session *s)
{
	free(mem_take(&s->nesting));
}

const struct module nesting_module = { .prepare = prepare, .close = close_module };

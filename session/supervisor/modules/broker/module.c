/* The broker module's steps. */
#include "base/mem.h"
#include "session/supervisor/modules/broker/loan.h"
#include "session/supervisor/modules/broker/login.h"
#include "session/supervisor/modules/broker/provision.h"

static int prepare(struct session *s, struct err *e)
{
	static const struct approvals_secrets hooks = { offers_screen, offers_locked, offers_unlock,
							loan_await };
	struct broker *b = s->broker = xcalloc(1, sizeof *b);

	b->s = s;
	s->approvals->secrets = &hooks;
	return logins_open(b, e) < 0 ? -1 : provision_secrets(b, e);
}

static void close_module(struct session *s)
{
	if (!s->broker)
		return;
	s->approvals->secrets = NULL;
	logins_close(s->broker);
	offers_close(s->broker);
	secret_free(s->broker->loan_key);
	free(s->broker->aliases);
	free(mem_take(&s->broker));
}

const struct module broker_module = { .prepare = prepare, .close = close_module };

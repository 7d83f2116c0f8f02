#include "session/supervisor/modules/broker/loan.h"

#include <string.h>

#include "base/fd.h"
#include "base/mem.h"
#include "secrets/seal.h"

int loan_open(struct broker *b, struct secret **vault_key, json_t **entries, struct err *e)
{
	if (b->s->vault_key <= 0)
		return 0;
	AUTO_SECRET struct secret *given =
		secret_read(b->s->vault_key, "the vault's key", SECRET_MAX, e);

	fd_drop(&b->s->vault_key);
	if (!given)
		return err_wrap(e, "unlock the vault");
	if (given->size <= SEAL_PAIR_SIZE) {
		*vault_key = mem_take(&given);
		return 0;
	}
	b->loan_key = secret_new(given->bytes, SEAL_PAIR_SIZE);
	*entries = json_loads(secret_text(given) + SEAL_PAIR_SIZE, 0, NULL);
	return *entries ? 0 : err_set(e, 0, "the list of lent secrets cannot be read");
}

bool loan_covers(const struct offer *o)
{
	return o->broker->loan_key && o->entry && !o->login;
}

void loan_receive(struct offer *o, const json_t *from)
{
	if (loan_covers(o) && !o->value && js_str(from, "box", NULL))
		o->value = seal_open(o->broker->loan_key, js_str(from, "box", ""));
}

json_t *loan_await(struct session *s, const struct query *q, const json_t *args)
{
	struct offer *o = strcmp(q->kind, "secret") ? NULL : offers_find(s->broker, q->subject);

	if (!o || !loan_covers(o))
		return NULL;
	loan_receive(o, args);
	if (o->value)
		return NULL;
	AUTO_FREE char *key = seal_public(s->broker->loan_key);
	AUTO_FREE char *why = xasprintf("the secret %s is in the vault of the machine that started "
					"this session; approve it from there, with --host",
					o->name);

	return json_pack("{ss ss ss ss}", "error", why, "need", "release", "secret", o->name, "key",
			 key);
}

#include "session/gate/keyring.h"

#include <string.h>

#include "base/mem.h"
#include "secrets/seal.h"

const struct credential *keyring_find(const struct keyring *k, const char *name)
{
	for (size_t i = 0; i < k->count; i++)
		if (strcmp(k->items[i].name, name) == 0)
			return &k->items[i];
	return NULL;
}

/* A value that is withdrawn is still swapped back. */
static void set_value(struct credential *c, struct secret *secret)
{
	if (c->secret && !secret_same(c->secret, secret)) {
		echoes_free(&c->retired);
		c->retired = c->echoes;
		c->echoes = (struct echoes){ 0 };
	}
	echoes_free(&c->echoes);
	secret_free(c->secret);
	c->secret = secret;
	c->value = secret ? secret_text(secret) : NULL;
	c->size = secret ? secret->size : 0;
	if (secret)
		echoes_learn(&c->echoes, c->value, c->size, c->placeholder);
}

void keyring_put(struct keyring *k, const struct secret *seal_pair, struct gate_secret *m)
{
	struct credential *c = (struct credential *)keyring_find(k, m->name);

	if (!c) {
		k->items = xgrow(k->items, &k->room, k->count, sizeof *k->items);
		c = &k->items[k->count++];
	}
	message_free(c->message);
	c->message = m;
	c->name = m->name;
	c->placeholder = m->placeholder;
	c->header = m->header;
	c->also = m->also;
	c->in_query = m->in_query;
	c->parameter = m->parameter && *m->parameter ? m->parameter : NULL;
	c->in_body = m->in_body;
	c->sigv4 = m->sigv4;
	set_value(c, seal_open(seal_pair, m->sealed));
}

#include "session/gate/keyring.h"

#include <string.h>

#include "base/mem.h"

const struct credential *keyring_find(const struct keyring *k, const char *name)
{
	for (size_t i = 0; i < k->count; i++)
		if (strcmp(k->items[i].name, name) == 0)
			return &k->items[i];
	return NULL;
}

/* A value that is withdrawn is still swapped back. */
static void set_value(struct credential *c, char *value, size_t size)
{
	bool same =
		value && c->value && size == c->size && sodium_memcmp(value, c->value, size) == 0;

	if (c->value && !same) {
		echoes_free(&c->retired);
		c->retired = c->echoes;
		c->echoes = (struct echoes){ 0 };
	}
	echoes_free(&c->echoes);
	sodium_free(c->value);
	c->value = value;
	c->size = size;
	if (value)
		echoes_learn(&c->echoes, value, size, c->placeholder);
}

void keyring_put(struct keyring *k, const struct session_keys *id, const json_t *command)
{
	const char *name = js_str(command, "name", "");
	struct credential *c = (struct credential *)keyring_find(k, name);
	size_t size = 0;

	if (!*js_str(command, "placeholder", ""))
		return;
	if (!c) {
		k->items = xgrow(k->items, &k->room, k->count, sizeof *k->items);
		c = &k->items[k->count++];
		c->name = xstrdup(name);
	}
	free(c->placeholder);
	free(c->header);
	c->placeholder = js_bytes(json_object_get(command, "placeholder"));
	strv_free(&c->also);
	js_to_strv(json_object_get(command, "also"), &c->also);
	c->header = xstrdup(js_str(command, "header", "Authorization"));
	c->in_query = js_bool(command, "query");
	c->in_body = js_bool(command, "body");
	c->sigv4 = js_bool(command, "sigv4");
	char *value = session_keys_unseal(id, json_object_get(command, "sealed"), &size);
	set_value(c, value, size);
}

void keyring_free(struct keyring *k)
{
	for (size_t i = 0; i < k->count; i++) {
		struct credential *c = &k->items[i];

		free(c->name);
		free(c->placeholder);
		free(c->header);
		strv_free(&c->also);
		sodium_free(c->value);
		echoes_free(&c->echoes);
		echoes_free(&c->retired);
	}
	free(k->items);
	*k = (struct keyring){ 0 };
}

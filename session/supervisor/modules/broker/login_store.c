/* Keeps a login's tokens in the vault or under the local key, and follows what others keep there.
 */
#include <string.h>

#include "base/mem.h"
#include "base/timer.h"
#include "secrets/local_logins.h"
#include "secrets/vault.h"
#include "session/supervisor/modules/broker/login_private.h"

static void set_hosts(struct offer *o, const json_t *rules)
{
	AUTO_STRV struct strv texts = { 0 };

	js_to_strv(rules, &texts);
	offer_set_hosts(o, &texts);
}

void login_watch_endpoints(struct login *l)
{
	l->watched.count = 0;
	for (size_t i = 0; i < l->endpoints.count; i++)
		rules_add(&l->watched, l->endpoints.items[i]);
	for (size_t i = 0; i < l->refresh->hosts.count; i++)
		if (!strv_has(&l->endpoints, l->refresh->hosts.items[i]))
			rules_add(&l->watched, l->refresh->hosts.items[i]);
}

void login_set_placeholder(struct offer *o, const char *placeholder)
{
	if (!placeholder)
		return;
	free(o->placeholder);
	o->placeholder = xstrdup(placeholder);
}

void login_adopt(struct login *l, json_t *entry)
{
	bool first = !l->entry;
	struct err e;

	json_decref(l->entry);
	l->entry = entry;
	for (struct offer *o = l->access; o; o = o == l->access ? l->refresh : NULL) {
		json_decref(o->entry);
		o->entry = json_incref(entry);
		secret_drop(&o->value);
	}
	set_hosts(l->access, json_object_get(entry, "hosts"));
	for (size_t i = 0; i < l->profile_hosts.count; i++)
		if (!strv_has(&l->access->hosts, l->profile_hosts.items[i]))
			offer_add_host(l->access, l->profile_hosts.items[i]);
	set_hosts(l->refresh, json_object_get(entry, "endpoints"));
	login_watch_endpoints(l);
	login_set_placeholder(l->refresh, js_str(entry, "refresh", NULL));
	/* Refreshing needs no leave, since all that the agent gets from it is placeholders. */
	if (first && offer_grant(l->refresh, l->origin, &e) < 0)
		session_notice(l->broker->s, "the %s login cannot be refreshed: %s", l->name,
			       e.text);
}

/* A stored login is the access token and the refresh token, each on a line. */
static int open_stored(struct login *l, struct err *e)
{
	const struct secret *key = l->broker->vault_key;
	AUTO_SECRET struct secret *stored = l->local ? local_logins_open(l->entry, e)
					    : key    ? vault_open(l->entry, key, e)
						     : NULL;
	const char *lines = stored ? secret_text(stored) : "";

	for (struct offer *o = l->access; o; o = o == l->access ? l->refresh : NULL) {
		size_t size = strcspn(lines, "\n");

		if (size)
			offer_set_value(o, secret_new(lines, size));
		lines += size + (lines[size] == '\n');
	}
	return (key || l->local) && !stored ? -1 : 0;
}

json_t *login_find_stored(const struct login *l, struct err *e)
{
	struct err ignored;
	AUTO_JSON json_t *vault = vault_load(e);
	json_t *entry = vault ? vault_find(vault, l->access->name, &ignored) : NULL;

	if (js_is(entry, "kind", "login"))
		return json_incref(entry);
	if (!vault && e->code != ENOENT)
		return NULL;
	AUTO_JSON json_t *local = local_logins_find(l->access->name, e);
	AUTO_SECRET struct secret *value = local ? local_logins_open(local, e) : NULL;

	if (local && !value)
		e->code = ENOENT;
	return value ? mem_take(&local) : NULL;
}

/* The agent still holds its placeholder, so only the value behind it changes. */
void login_follow(struct login *l, json_t *stored)
{
	struct err e;

	if (!l->entry)
		login_set_placeholder(l->access, js_str(stored, "placeholder", NULL));
	l->local = local_logins_has(stored);
	login_adopt(l, json_incref(stored));
	open_stored(l, &e);
}

void login_follow_stored(struct login *l)
{
	struct err e = { 0 };
	AUTO_JSON json_t *stored = l->apart || l->unstored ? NULL : login_find_stored(l, &e);

	/* What the user has removed must not come back with the next refresh. */
	l->apart |= l->entry && !stored && e.code == ENOENT;
	if (!stored || js_is(l->entry, "stamp", js_str(stored, "stamp", "")))
		return;
	login_follow(l, stored);
	offers_introduce(l->broker);
}

void logins_refresh(struct broker *b)
{
	struct err e;
	AUTO_FREE char *vault = b->logins ? vault_path(&e) : NULL;
	AUTO_FREE char *local = vault ? local_logins_path(NULL, &e) : NULL;
	bool changed = local && file_stamp_update(&b->local_seen, local);

	if (!(vault && file_stamp_update(&b->vault_seen, vault)) && !changed)
		return;
	/* Tokens that may still work are better than newer ones that are locked. */
	for (struct login *l = b->logins; l; l = l->next)
		if (b->vault_key || l->local || !l->access->value)
			login_follow_stored(l);
}

int logins_unlock(struct broker *b, const struct secret *key, struct err *e)
{
	if (b->logins && !b->vault_key)
		b->vault_key = secret_new(key->bytes, key->size);
	b->vault_seen = (struct file_stamp){ 0 };
	for (struct login *l = b->logins; l; l = l->next)
		if (l->entry && !l->access->value && open_stored(l, e) < 0)
			return -1;
	return 0;
}

void login_store(struct login *l, bool may_wait)
{
	const struct secret *access = l->access->value, *refresh = l->refresh->value;
	AUTO_SECRET struct secret *lines =
		secret_new(NULL, access->size + 1 + (refresh ? refresh->size : 0));
	struct err e;

	memcpy(lines->bytes, access->bytes, access->size);
	lines->bytes[access->size] = '\n';
	if (refresh)
		memcpy(lines->bytes + access->size + 1, refresh->bytes, refresh->size);
	int status = l->local ? local_logins_put(l->entry, lines, &e)
			      : vault_put(l->entry, lines,
					  VAULT_REPLACE | (may_wait ? 0 : VAULT_NO_WAIT), &e);

	if (status == 0 && !l->local)
		local_logins_remove(l->access->name);
	l->unstored = status < 0 && e.code == EWOULDBLOCK;
	l->apart = status < 0 && !l->unstored;
	if (l->unstored)
		timer_start(l->retry, LOGIN_RETRY_MS);
	if (l->apart)
		session_notice(l->broker->s, "the %s login will end with this session: %s", l->name,
			       e.text);
}

#include "tui/remote/lending.h"

#include <errno.h>

#include "base/mem.h"
#include "secrets/desktop_keyring.h"
#include "secrets/keycache.h"
#include "secrets/passphrase.h"
#include "secrets/seal.h"
#include "secrets/unlock.h"
#include "session/config/schema.h"
#include "tui/remote/hosts.h"
#include "tui/remote/remote_client.h"

static json_t *find(const char *name, struct err *e)
{
	AUTO_JSON json_t *vault = vault_load(e);
	json_t *entry = vault ? vault_find(vault, name, e) : NULL;

	if (!js_is(entry, "kind", "login"))
		return json_incref(entry);
	err_set(e, 0, "%s is a login, which only the agent that made it can use", name);
	return NULL;
}

json_t *lending_describe(const char *name, struct err *e)
{
	AUTO_JSON json_t *entry = find(name, e);
	json_t *description = entry ? vault_describe(entry) : NULL;

	json_object_del(description, "kind");
	return description;
}

struct secret *lending_open(const char *name, const struct secret *vault_key, struct err *e)
{
	AUTO_JSON json_t *entry = find(name, e);
	AUTO_SECRET struct secret *opened = entry ? vault_open(entry, vault_key, e) : NULL;

	if (opened && js_is(entry, "kind", "command"))
		return unlock_command(secret_text(opened), NULL, e);
	return mem_take(&opened);
}

struct secret *lending_key_at_hand(const struct settings *settings, struct err *e)
{
	int64_t keep = schema_vault_keep(settings);
	struct secret *key = keycache_fetch();

	if (!key && keep == UNLOCK_KEEP_IN_DESKTOP)
		key = desktop_keyring_fetch();
	if (!key && passphrase_file())
		return unlock_by_asking(keep, e);
	if (!key)
		*e = (struct err){ .code = EKEYREJECTED };
	return key;
}

int lending_check(const char *host, const json_t *request, const json_t *refusal, struct err *e)
{
	const char *shown = js_str(request, "here", NULL) ? remote_client_secret(request) : NULL;

	if (!shown || !js_is(refusal, "secret", shown))
		return err_set(e, 0,
			       "%s asked for the secret %.64s, which this request did not show; "
			       "nothing was released",
			       host, js_str(refusal, "secret", ""));
	if (!hosts_was_offered(host, shown))
		return err_set(
			e, 0,
			"%s was not released, because you have not offered it to %s; start a "
			"session there with --secret %s",
			shown, host, shown);
	return 0;
}

char *lending_release(const json_t *refusal, const struct secret *vault_key, struct err *e)
{
	AUTO_SECRET struct secret *value =
		lending_open(js_str(refusal, "secret", ""), vault_key, e);
	char *box = value ? seal_close(js_str(refusal, "key", ""), value) : NULL;

	if (value && !box)
		err_set(e, 0, "the session gave no key to seal the secret for");
	return box;
}

#include "secrets/desktop_keyring.h"

#include <string.h>

#include "base/child.h"
#include "base/mem.h"
#include "base/text.h"
#include "secrets/seal.h"
#include "secrets/vault.h"

/* The desktop may be asking for the keyring's own password. */
enum { TOOL_MS = 20000, OUTPUT_MAX = 1024, NO_KEYRING = 1 };

/* Returns as child_run does. The item is named after the vault's file. */
static int run(const char *verb, const char *input, struct buf *out, struct err *e)
{
	const char *bus = getenv("DBUS_SESSION_BUS_ADDRESS");
	AUTO_FREE char *tool = bus && *bus ? child_find("secret-tool", NULL) : NULL;
	AUTO_FREE char *path = tool ? vault_path(e) : NULL;
	AUTO_STRV struct strv argv = { 0 };

	if (!path)
		return NO_KEYRING;
	strv_add(&argv, tool);
	strv_add(&argv, verb);
	if (input)
		strv_add(&argv, "--label=bellglass vault");
	strv_add_all(&argv, (char *const[]){ "application", "bellglass", "vault", path, NULL });
	return child_run(&(struct child_job){ .argv = argv.items,
					      .input = input,
					      .out = out,
					      .max = OUTPUT_MAX,
					      .timeout_ms = TOOL_MS },
			 e);
}

void desktop_keyring_store(const struct secret *key)
{
	AUTO_FREE char *text = seal_encode(key->bytes, key->size);
	struct err e;

	run("store", text, NULL, &e);
	explicit_bzero(text, strlen(text));
}

static struct secret *look_up(void)
{
	AUTO_SECRET struct secret *key = secret_new(NULL, SEAL_PAIR_SIZE);
	AUTO_BUF struct buf out = { 0 };
	struct err e;

	buf_reserve(&out, OUTPUT_MAX); /* So that growing leaves no copy behind. */
	bool found = run("lookup", NULL, &out, &e) == 0 && out.len &&
		     seal_decode(text_trim(out.data), key->bytes, key->size);

	explicit_bzero(out.data, out.len);
	return found ? mem_take(&key) : NULL;
}

struct secret *desktop_keyring_fetch(void)
{
	struct err e;
	AUTO_JSON json_t *vault = vault_load(&e);
	AUTO_SECRET struct secret *key = vault ? look_up() : NULL;

	return key && vault_fits(vault, key) ? mem_take(&key) : NULL;
}

/* The tool's status does not tell a missing item from a failure, so the result is looked at. */
int desktop_keyring_forget(struct err *e)
{
	int status = run("clear", NULL, NULL, e);
	AUTO_SECRET struct secret *left = status < 0 ? NULL : look_up();

	if (status < 0 || left)
		return err_set(e, 0,
			       "the desktop's keyring kept the vault's key; remove the item "
			       "'bellglass vault' there");
	return 0;
}

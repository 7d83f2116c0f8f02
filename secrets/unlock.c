#include "secrets/unlock.h"

#include <errno.h>
#include <string.h>

#include "base/child.h"
#include "base/mem.h"
#include "secrets/desktop_keyring.h"
#include "secrets/keycache.h"
#include "secrets/passphrase.h"

enum { TRIES = 3, COMMAND_MS = 90000 };

struct secret *unlock_with(const struct secret *p, int64_t keep_ms, struct err *e)
{
	AUTO_JSON json_t *vault = vault_load(e);
	struct secret *key = vault ? vault_unlock(vault, p, e) : NULL;
	struct err ignored;

	if (key && keep_ms > 0)
		keycache_store(key, keep_ms, &ignored);
	if (key && keep_ms == UNLOCK_KEEP_IN_DESKTOP)
		desktop_keyring_store(key);
	return key;
}

struct secret *unlock_by_asking(int64_t keep_ms, struct err *e)
{
	for (int i = 0;; i++) {
		AUTO_SECRET struct secret *p =
			passphrase_obtain(i ? PASSPHRASE_AGAIN : PASSPHRASE_PROMPT, e);
		struct secret *key = p ? unlock_with(p, keep_ms, e) : NULL;

		if (key || e->code != EKEYREJECTED || i + 1 == TRIES)
			return key;
		if (passphrase_file()) {
			err_hint(e, "it was read from %s", passphrase_file());
			return NULL;
		}
	}
}

struct secret *unlock_command(const char *command, const struct strv *writable, struct err *e)
{
	AUTO_STRV struct strv env = { 0 };
	AUTO_BUF struct buf out = { 0 };
	AUTO_FREE char *script =
		xstrdup(command); /* Guarded memory would be blank after the fork. */
	struct child_job job = { .argv = (char *const[]){ "/bin/sh", "-c", script, NULL },
				 .out = &out,
				 .max = SECRET_MAX,
				 .timeout_ms = COMMAND_MS };

	child_environment(writable, &env);
	job.env = env.items;
	buf_reserve(&out, SECRET_MAX); /* So that growing leaves no copy behind. */
	int status = child_run(&job, e);
	AUTO_SECRET struct secret *value = secret_new(out.data, out.len);
	explicit_bzero(out.data, out.len);
	/* `pass show` puts notes after the first line. */
	secret_trim(value);
	secret_cut(value, 0, strcspn(secret_text(value), "\r\n"));
	if (status > 0)
		err_set(e, 0, "its command ended with status %d; run it by hand to see why",
			status);
	else if (status == 0 && (!value->size || out.len >= SECRET_MAX))
		err_set(e, 0, "its command printed %s", value->size ? "too much" : "nothing");
	else if (status == 0)
		return mem_take(&value);
	return NULL;
}

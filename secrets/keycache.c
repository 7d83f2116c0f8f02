#include "secrets/keycache.h"

#include <errno.h>
#include <limits.h>
#include <linux/keyctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/js.h"
#include "base/mem.h"
#include "secrets/seal.h"
#include "secrets/vault.h"

/* Everything for its possessor; view, read and search for its owner's other processes. */
enum { PERMISSIONS = 0x3f0b0000 };

/* Named after the vault's file, so that a damaged vault can still be locked. */
static char *key_name(struct err *e)
{
	AUTO_FREE char *path = vault_path(e);

	return path ? xasprintf("bellglass:%s", path) : NULL;
}

static long find(const char *name)
{
	return syscall(SYS_keyctl, KEYCTL_SEARCH, (long)KEY_SPEC_USER_KEYRING, "user", name, 0L);
}

int keycache_store(const struct secret *key, int64_t ms, struct err *e)
{
	AUTO_FREE char *name = key_name(e);
	long seconds = ms / 1000 < INT_MAX ? (long)((ms + 999) / 1000) : INT_MAX;

	if (!name)
		return -1;
	/* It is shared only once it has its time limit. */
	long id = syscall(SYS_add_key, "user", name, key->bytes, key->size,
			  (long)KEY_SPEC_PROCESS_KEYRING);
	if (id < 0 || syscall(SYS_keyctl, KEYCTL_SET_TIMEOUT, id, seconds ? seconds : 1L) < 0 ||
	    syscall(SYS_keyctl, KEYCTL_SETPERM, id, (long)PERMISSIONS) < 0 ||
	    syscall(SYS_keyctl, KEYCTL_LINK, id, (long)KEY_SPEC_USER_KEYRING) < 0)
		return err_set(e, errno, "keep the vault's key in the kernel keyring");
	syscall(SYS_keyctl, KEYCTL_UNLINK, id, (long)KEY_SPEC_PROCESS_KEYRING);
	return 0;
}

struct secret *keycache_fetch(void)
{
	struct err e;
	AUTO_FREE char *name = key_name(&e);
	long id = name ? find(name) : -1;
	AUTO_JSON json_t *vault = id < 0 ? NULL : vault_load(&e);
	AUTO_SECRET struct secret *key = vault ? secret_new(NULL, SEAL_PAIR_SIZE) : NULL;

	if (!key || syscall(SYS_keyctl, KEYCTL_READ, id, key->bytes, key->size) != SEAL_PAIR_SIZE)
		return NULL;
	return vault_fits(vault, key) ? mem_take(&key) : NULL;
}

int keycache_forget(struct err *e)
{
	AUTO_FREE char *name = key_name(e);

	if (!name)
		return -1;
	long id = find(name);
	if (id >= 0 && syscall(SYS_keyctl, KEYCTL_INVALIDATE, id) < 0)
		return err_set(e, errno, "remove the vault's key from the kernel keyring");
	return 0;
}

#include "secrets/vault.h"

#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/file.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "secrets/placeholder.h"
#include "secrets/seal.h"

#define ALNUM "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

enum {
	NAME_LONGEST = 64,
	/* RFC 9106's choice for machines with little memory. A file may ask for more, within
	   reason. */
	PASSES = 3,
	PASSES_MAX = 32,
	MEMORY = 64 << 20,
	MEMORY_MAX = 1 << 30,
	WRAPPED_SIZE = SEAL_PAIR_SIZE + crypto_secretbox_MACBYTES,
};

static bool spelled_with(const char *text, const char *set)
{
	return *text && strlen(text) <= NAME_LONGEST && !text[strspn(text, set)];
}

int vault_check_name(const char *name, struct err *e)
{
	if (spelled_with(name, ALNUM "._-") && *name != '-')
		return 0;
	return err_set(e, 0, "'%s' cannot name a secret; use up to %d letters, digits and ._-",
		       name, NAME_LONGEST);
}

int vault_check_variable(const char *name, struct err *e)
{
	if (spelled_with(name, ALNUM "_") && (*name < '0' || *name > '9'))
		return 0;
	/* What follows an = may well be the secret. */
	return err_set(e, 0, "'%.*s%s' is no variable's name; give one such as GITHUB_TOKEN",
		       (int)strcspn(name, "="), name, strchr(name, '=') ? "=..." : "");
}

int vault_check_header(const char *name, struct err *e)
{
	if (spelled_with(name, ALNUM "_-"))
		return 0;
	return err_set(e, 0, "'%.*s%s' is no header's name; give one such as X-Api-Key",
		       (int)strcspn(name, ":"), name, strchr(name, ':') ? ":..." : "");
}

/* The object as text that is the same on every run, without two of its members. */
static char *canonical(const json_t *object, const char *without, const char *also)
{
	AUTO_JSON json_t *copy = json_deep_copy(object);

	json_object_del(copy, without);
	json_object_del(copy, also);
	return json_dumps(copy, JSON_COMPACT | JSON_SORT_KEYS | JSON_ENSURE_ASCII);
}

/* Tells damage from a wrong passphrase, and finds it while locked. It does not stop tampering. */
static char *checksum(const json_t *object)
{
	AUTO_FREE char *text = canonical(object, "check", "check");
	unsigned char sum[crypto_generichash_BYTES_MIN];

	crypto_generichash(sum, sizeof sum, (unsigned char *)text, strlen(text), NULL, 0);
	return seal_encode(sum, sizeof sum);
}

static bool intact(const json_t *object)
{
	if (!json_is_object(object))
		return false;
	AUTO_FREE char *sum = checksum(object);
	return js_is(object, "check", sum);
}

static void set_owned(json_t *object, const char *key, char *text)
{
	js_set_text(object, key, text);
	free(text);
}

static int check_key(const json_t *vault, struct err *e)
{
	const json_t *key = json_object_get(vault, "key");
	int64_t passes = js_int(key, "passes", 0), memory = js_int(key, "memory", 0);

	if (!intact(key) || !js_is(key, "kdf", "argon2id13") || passes < 1 || passes > PASSES_MAX ||
	    memory < crypto_pwhash_MEMLIMIT_MIN || memory > MEMORY_MAX)
		return err_set(e, 0, "its key is not as it was written");
	if (!json_is_array(vault_entries(vault)))
		return err_set(e, 0, "its list of entries is missing");
	return 0;
}

static int check_description(const json_t *entry, struct err *e)
{
	const char *header = js_str(entry, "header", NULL);

	if (vault_check_name(js_str(entry, "name", ""), e) < 0 ||
	    (!js_is(entry, "kind", "login") &&
	     vault_check_variable(js_str(entry, "env", ""), e) < 0) ||
	    (header && vault_check_header(header, e) < 0))
		return -1;
	if (!*js_str(entry, "placeholder", "") || !json_is_array(json_object_get(entry, "hosts")))
		return err_set(e, 0, "an entry needs a placeholder and a list of hosts");
	return 0;
}

int vault_check(const json_t *vault, struct err *e)
{
	size_t i;
	json_t *entry;

	if (check_key(vault, e) < 0)
		return -1;
	json_array_foreach (vault_entries(vault), i, entry) {
		const char *name = js_str(entry, "name", "");

		if (!intact(entry) || check_description(entry, e) < 0)
			return err_set(e, 0,
				       "the entry '%s' is not as it was written, which "
				       "`bellglass vault rm %s` mends",
				       name, name);
	}
	return 0;
}

char *vault_path(struct err *e)
{
	return paths_of(PATHS_DATA, "vault", e);
}

static json_t *load(int (*check)(const json_t *, struct err *), struct err *e)
{
	AUTO_FREE char *path = vault_path(e);
	AUTO_JSON json_t *vault = path ? js_load(AT_FDCWD, path, VAULT_VERSION, e) : NULL;

	if (!vault && path && e->code == ENOENT) {
		err_set(e, 0, "there is no vault at %s; make one with `bellglass vault init`",
			path);
		e->code = ENOENT;
	} else if (!vault) {
		err_wrap(e, "cannot use the vault, and left it untouched");
	} else if (check(vault, e) < 0) {
		err_wrap(e, "the vault %s is damaged", path);
		err_hint(e, "it was left untouched: restore it from a backup, or move it away");
	} else {
		return json_incref(vault);
	}
	return NULL;
}

json_t *vault_load(struct err *e)
{
	return load(vault_check, e);
}

json_t *vault_entries(const json_t *vault)
{
	return json_object_get(vault, "entries");
}

static size_t index_of(const json_t *vault, const char *name)
{
	size_t i;
	json_t *entry;

	json_array_foreach (vault_entries(vault), i, entry)
		if (js_is(entry, "name", name))
			break;
	return i;
}

json_t *vault_find(const json_t *vault, const char *name, struct err *e)
{
	json_t *entry = json_array_get(vault_entries(vault), index_of(vault, name));
	struct text_guess guess = { .typed = name };
	size_t i;

	if (entry)
		return entry;
	json_array_foreach (vault_entries(vault), i, entry)
		text_guess_offer(&guess, js_str(entry, "name", ""));
	err_set(e, 0, "the vault has no entry '%s'", name);
	if (guess.best)
		err_hint(e, "did you mean '%s'?", guess.best);
	else
		err_hint(e, "`bellglass vault ls` lists them");
	return NULL;
}

int vault_check_unused(const json_t *vault, const char *name, struct err *e)
{
	if (index_of(vault, name) == json_array_size(vault_entries(vault)))
		return 0;
	return err_set(e, 0, "the vault has an entry '%s' already; --replace overwrites it", name);
}

json_t *vault_describe(const json_t *entry)
{
	json_t *copy = json_deep_copy(entry);

	json_object_del(copy, "sealed");
	json_object_del(copy, "check");
	json_object_del(copy, "version");
	return copy;
}

static struct secret *derive(const json_t *key, const struct secret *p, struct err *e)
{
	AUTO_SECRET struct secret *wrapping = secret_new(NULL, crypto_secretbox_KEYBYTES);
	unsigned char salt[crypto_pwhash_SALTBYTES];

	if (!seal_decode(js_str(key, "salt", NULL), salt, sizeof salt))
		err_set(e, 0, "the vault is damaged: its key has no salt");
	else if (crypto_pwhash(wrapping->bytes, wrapping->size, secret_text(p), p->size, salt,
			       (uint64_t)js_int(key, "passes", 0), (size_t)js_int(key, "memory", 0),
			       crypto_pwhash_ALG_ARGON2ID13) < 0)
		err_set(e, ENOMEM, "derive the vault's key");
	else
		return mem_take(&wrapping);
	return NULL;
}

static const char *public_key(const json_t *vault)
{
	return js_str(json_object_get(vault, "key"), "public", "");
}

bool vault_fits(const json_t *vault, const struct secret *key)
{
	AUTO_FREE char *own = key->size == SEAL_PAIR_SIZE ? seal_public(key) : NULL;

	return own && !strcmp(own, public_key(vault));
}

struct secret *vault_unlock(const json_t *vault, const struct secret *p, struct err *e)
{
	const json_t *key = json_object_get(vault, "key");
	unsigned char nonce[crypto_secretbox_NONCEBYTES], wrapped[WRAPPED_SIZE];

	if (!seal_decode(js_str(key, "nonce", NULL), nonce, sizeof nonce) ||
	    !seal_decode(js_str(key, "wrapped", NULL), wrapped, sizeof wrapped)) {
		err_set(e, 0, "the vault is damaged: its key is incomplete");
		return NULL;
	}
	AUTO_SECRET struct secret *wrapping = derive(key, p, e);
	AUTO_SECRET struct secret *pair = secret_new(NULL, SEAL_PAIR_SIZE);
	if (!wrapping)
		return NULL;
	if (crypto_secretbox_open_easy(pair->bytes, wrapped, sizeof wrapped, nonce,
				       wrapping->bytes) < 0) {
		err_set(e, 0, "wrong passphrase for the vault");
		e->code = EKEYREJECTED;
		return NULL;
	}
	if (vault_fits(vault, pair))
		return mem_take(&pair);
	err_set(e, 0, "the vault is damaged: its public key was replaced");
	return NULL;
}

static json_t *wrap(const struct secret *pair, const struct secret *p, struct err *e)
{
	unsigned char salt[crypto_pwhash_SALTBYTES], nonce[crypto_secretbox_NONCEBYTES];
	unsigned char wrapped[WRAPPED_SIZE];
	AUTO_JSON json_t *key =
		json_pack("{sssisi}", "kdf", "argon2id13", "passes", PASSES, "memory", MEMORY);

	if (!p->size) {
		err_set(e, 0, "the passphrase is empty; the vault needs one");
		return NULL;
	}
	randombytes_buf(salt, sizeof salt);
	randombytes_buf(nonce, sizeof nonce);
	set_owned(key, "salt", seal_encode(salt, sizeof salt));
	AUTO_SECRET struct secret *wrapping = derive(key, p, e);
	if (!wrapping)
		return NULL;
	crypto_secretbox_easy(wrapped, pair->bytes, pair->size, nonce, wrapping->bytes);
	set_owned(key, "nonce", seal_encode(nonce, sizeof nonce));
	set_owned(key, "wrapped", seal_encode(wrapped, sizeof wrapped));
	set_owned(key, "public", seal_public(pair));
	set_owned(key, "check", checksum(key));
	return json_incref(key);
}

/* A box holds the description, a NUL and the value, so the value never meets the JSON library. */
struct secret *vault_open(const json_t *entry, const struct secret *key, struct err *e)
{
	AUTO_SECRET struct secret *contents = seal_open(key, js_str(entry, "sealed", NULL));
	AUTO_FREE char *description = canonical(entry, "sealed", "check");
	size_t head = strlen(description) + 1;

	if (contents && contents->size >= head && !memcmp(contents->bytes, description, head))
		return secret_new(contents->bytes + head, contents->size - head);
	err_set(e, 0, "the vault entry '%s' is damaged or was edited; remove it and add it again",
		js_str(entry, "name", ""));
	return NULL;
}

static int seal_entry(const json_t *vault, json_t *entry, const struct secret *value, struct err *e)
{
	AUTO_FREE char *description = canonical(entry, "sealed", "check");
	size_t head = strlen(description) + 1;
	AUTO_SECRET struct secret *contents = secret_new(NULL, head + value->size);

	memcpy(contents->bytes, description, head);
	memcpy(contents->bytes + head, value->bytes, value->size);
	char *box = seal_close(public_key(vault), contents);
	if (!box)
		return err_set(e, 0, "the vault is damaged: its public key is not valid");
	set_owned(entry, "sealed", box);
	set_owned(entry, "check", checksum(entry));
	return 0;
}

static int lock(int how, struct err *e)
{
	AUTO_FREE char *dir = paths_make(PATHS_DATA, NULL, e);
	AUTO_FREE char *path = dir ? xasprintf("%s/vault.lock", dir) : NULL;

	return path ? file_lock(AT_FDCWD, path, how, e) : -1;
}

static int save(const json_t *vault, struct err *e)
{
	AUTO_FREE char *path = vault_path(e);

	return path ? js_save(AT_FDCWD, path, vault, true, e) : -1;
}

int vault_check_absent(struct err *e)
{
	AUTO_FREE char *path = vault_path(e);

	if (path && access(path, F_OK) == 0)
		return err_set(e, 0,
			       "there is a vault at %s already; `bellglass vault passwd` changes "
			       "its passphrase",
			       path);
	return path ? 0 : -1;
}

int vault_create(const struct secret *p, struct err *e)
{
	AUTO_FD int held = lock(LOCK_EX, e);

	if (held < 0 || vault_check_absent(e) < 0)
		return -1;
	AUTO_SECRET struct secret *pair = seal_pair_new();
	json_t *key = wrap(pair, p, e);
	if (!key)
		return -1;
	AUTO_JSON json_t *vault =
		json_pack("{sisos[]}", "version", VAULT_VERSION, "key", key, "entries");
	return save(vault, e);
}

int vault_rewrap(const struct secret *key, const struct secret *p, struct err *e)
{
	AUTO_JSON json_t *wrapped = wrap(key, p, e);
	AUTO_FD int held = wrapped ? lock(LOCK_EX, e) : -1;
	AUTO_JSON json_t *vault = held < 0 ? NULL : vault_load(e);

	if (!vault)
		return -1;
	if (!vault_fits(vault, key))
		return err_set(e, 0, "the vault was replaced meanwhile; try again");
	json_object_set(vault, "key", wrapped);
	return save(vault, e);
}

void vault_shape(json_t *entry, const struct secret *like)
{
	AUTO_FREE char *label = xasprintf("vault %s", js_str(entry, "name", ""));

	set_owned(entry, "placeholder", placeholder_make(label, secret_text(like), like->size));
}

int vault_put(json_t *entry, const struct secret *value, unsigned flags, struct err *e)
{
	AUTO_JSON json_t *made = vault_describe(entry);
	const char *name = js_str(made, "name", "");

	if (!json_object_get(made, "placeholder"))
		vault_shape(made, value);
	if (check_description(made, e) < 0)
		return -1;
	if (!value->size)
		return err_set(e, 0, "the value of '%s' is empty", name);
	AUTO_FD int held = lock(flags & VAULT_NO_WAIT ? LOCK_EX | LOCK_NB : LOCK_EX, e);
	AUTO_JSON json_t *vault = held < 0 ? NULL : vault_load(e);

	if (!vault || (!(flags & VAULT_REPLACE) && vault_check_unused(vault, name, e) < 0) ||
	    seal_entry(vault, made, value, e) < 0)
		return -1;
	if (json_array_set(vault_entries(vault), index_of(vault, name), made) < 0)
		json_array_append(vault_entries(vault), made);
	return save(vault, e);
}

int vault_remove(const char *name, struct err *e)
{
	AUTO_FD int held = lock(LOCK_EX, e);
	AUTO_JSON json_t *vault = held < 0 ? NULL : load(check_key, e);

	if (!vault || !vault_find(vault, name, e))
		return -1;
	json_array_remove(vault_entries(vault), index_of(vault, name));
	return save(vault, e);
}

#include "secrets/local_key.h"

#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/file.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "secrets/seal.h"

#define KEY_FILE "local-key.json"

enum { KEY_VERSION = 1, KEY_SIZE = 32, KEY_ID_SIZE = 8 };

/* What stands before the box. The nonce is a keyed hash of the contents. */
struct header {
	char mark[LOCAL_KEY_MARK_SIZE];
	unsigned char key_id[KEY_ID_SIZE];
	unsigned char nonce[crypto_secretbox_NONCEBYTES];
};
static const char mark[LOCAL_KEY_MARK_SIZE] = "\0bellglass sealed 1";

_Static_assert(LOCAL_KEY_OVERHEAD == sizeof(struct header) + crypto_secretbox_MACBYTES,
	       "a header, then a box");

static json_t *encode(const struct secret *key)
{
	AUTO_FREE char *text = seal_encode(key->bytes, key->size);

	return json_string(text);
}

static struct secret *decode(const json_t *exported, struct err *e)
{
	AUTO_SECRET struct secret *key = secret_new(NULL, KEY_SIZE);

	if (seal_decode(json_string_value(exported), key->bytes, key->size))
		return mem_take(&key);
	err_set(e, 0, "the local key is damaged");
	return NULL;
}

/* Under a lock, so that two first uses agree on one key. */
static json_t *load_or_make(const char *path, struct err *e)
{
	AUTO_FREE char *folder = paths_make(PATHS_DATA, NULL, e);
	AUTO_FREE char *lock_path = xasprintf("%s.lock", path);
	AUTO_FD int lock = folder ? file_lock(AT_FDCWD, lock_path, LOCK_EX, e) : -1;

	if (lock < 0)
		return NULL;
	AUTO_JSON json_t *stored = js_load(AT_FDCWD, path, KEY_VERSION, e);
	if (stored || e->code != ENOENT)
		return mem_take(&stored);

	AUTO_SECRET struct secret *key = secret_new(NULL, KEY_SIZE);
	randombytes_buf(key->bytes, key->size);
	stored = json_pack("{s:i,s:o}", "version", KEY_VERSION, "key", encode(key));
	return js_save(AT_FDCWD, path, stored, true, e) < 0 ? NULL : mem_take(&stored);
}

struct secret *local_key_load(struct err *e)
{
	AUTO_FREE char *path = paths_of(PATHS_DATA, KEY_FILE, e);

	if (!path)
		return NULL;
	AUTO_JSON json_t *stored = js_load(AT_FDCWD, path, KEY_VERSION, e);
	if (!stored && e->code == ENOENT && !(stored = load_or_make(path, e)))
		return NULL;
	struct secret *key = stored ? decode(json_object_get(stored, "key"), e) : NULL;
	if (!key)
		err_hint(e, "restore %s from a backup, or remove it to give up what it sealed",
			 path);
	return key;
}

void local_key_hash(const struct secret *key, const char *purpose, const void *bytes, size_t size,
		    unsigned char out[LOCAL_KEY_HASH_SIZE])
{
	crypto_generichash_state state;

	crypto_generichash_init(&state, key->bytes, key->size, LOCAL_KEY_HASH_SIZE);
	crypto_generichash_update(&state, (const unsigned char *)purpose, strlen(purpose) + 1);
	crypto_generichash_update(&state, bytes, size);
	crypto_generichash_final(&state, out, LOCAL_KEY_HASH_SIZE);
	sodium_memzero(&state, sizeof state);
}

static void key_id(const struct secret *key, unsigned char out[KEY_ID_SIZE])
{
	unsigned char hash[LOCAL_KEY_HASH_SIZE];

	local_key_hash(key, "key id", "", 0, hash);
	memcpy(out, hash, KEY_ID_SIZE);
}

void local_key_seal(const struct secret *key, const void *bytes, size_t size, struct buf *out)
{
	unsigned char hash[LOCAL_KEY_HASH_SIZE], box_key[LOCAL_KEY_HASH_SIZE];
	const void *plain = size ? bytes : "";
	size_t box_size = size + crypto_secretbox_MACBYTES;
	struct header header;

	memcpy(header.mark, mark, sizeof mark);
	key_id(key, header.key_id);
	local_key_hash(key, "nonce", plain, size, hash);
	memcpy(header.nonce, hash, sizeof header.nonce);
	buf_add(out, &header, sizeof header);

	local_key_hash(key, "box", "", 0, box_key);
	crypto_secretbox_easy((unsigned char *)buf_reserve(out, box_size), plain, size,
			      header.nonce, box_key);
	buf_resize(out, out->len + box_size);
	sodium_memzero(box_key, sizeof box_key);
}

bool local_key_is_sealed(const void *bytes, size_t size)
{
	return size >= sizeof mark && memcmp(bytes, mark, sizeof mark) == 0;
}

static int refuse(struct err *e, int code, const char *why)
{
	err_set(e, 0, "%s", why);
	e->code = code;
	return -1;
}

int local_key_open(const struct secret *key, const void *sealed, size_t size, struct buf *out,
		   struct err *e)
{
	unsigned char id[KEY_ID_SIZE], box_key[LOCAL_KEY_HASH_SIZE];
	struct header header;

	if (size < LOCAL_KEY_OVERHEAD || !local_key_is_sealed(sealed, size))
		return refuse(e, EBADMSG, "its sealed copy is damaged");
	memcpy(&header, sealed, sizeof header);
	key_id(key, id);
	if (memcmp(id, header.key_id, sizeof id) != 0)
		return refuse(e, ENOKEY,
			      "it was sealed with a key that is gone; restore " KEY_FILE
			      " in bellglass's data directory from a backup");

	size_t plain_size = size - LOCAL_KEY_OVERHEAD;
	local_key_hash(key, "box", "", 0, box_key);
	int status = crypto_secretbox_open_easy((unsigned char *)buf_reserve(out, plain_size),
						(const unsigned char *)sealed + sizeof header,
						size - sizeof header, header.nonce, box_key);
	sodium_memzero(box_key, sizeof box_key);
	buf_resize(out, out->len + (status < 0 ? 0 : plain_size));
	return status < 0 ? refuse(e, EBADMSG, "its sealed copy is damaged") : 0;
}

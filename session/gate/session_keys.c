#include "session/gate/session_keys.h"

#include <errno.h>

#include "base/base64.h"
#include "base/mem.h"

struct session_keys *session_keys_new(struct err *e)
{
	struct session_keys *id = sodium_init() < 0 ? NULL : sodium_malloc(sizeof *id);

	if (!id) {
		err_set(e, errno, "make the gate's keys");
		return NULL;
	}
	randombytes_buf(id->ca_key, sizeof id->ca_key);
	id->ca_key[0] &= 0x7f; /* Below the curve's order. */
	crypto_box_keypair(id->seal_public, id->seal_secret);
	return id;
}

json_t *session_keys_seal(const struct session_keys *id, const void *value, size_t size)
{
	AUTO_FREE unsigned char *box = xcalloc(1, size + crypto_box_SEALBYTES);
	AUTO_BUF struct buf text = { 0 };

	if (crypto_box_seal(box, value, size, id->seal_public) < 0)
		return json_null();
	base64_encode(&text, box, size + crypto_box_SEALBYTES);
	return json_string(text.data);
}

char *session_keys_unseal(const struct session_keys *id, const json_t *sealed, size_t *size)
{
	AUTO_BUF struct buf box = { 0 };

	if (!json_is_string(sealed) || !base64_decode(&box, json_string_value(sealed)) ||
	    box.len < crypto_box_SEALBYTES)
		return NULL;
	*size = box.len - crypto_box_SEALBYTES;
	char *value = sodium_malloc(*size + 1);
	if (!value || crypto_box_seal_open((unsigned char *)value, (unsigned char *)box.data,
					   box.len, id->seal_public, id->seal_secret) < 0) {
		sodium_free(value);
		return NULL;
	}
	value[*size] = '\0';
	return value;
}

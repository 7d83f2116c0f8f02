#include "secrets/seal.h"

#include <sodium.h>
#include <string.h>

#include "base/mem.h"

_Static_assert(SEAL_PAIR_SIZE == crypto_box_PUBLICKEYBYTES + crypto_box_SECRETKEYBYTES,
	       "a pair is its public half, then its secret half");

char *seal_encode(const void *bytes, size_t size)
{
	size_t room = sodium_base64_encoded_len(size, sodium_base64_VARIANT_ORIGINAL);

	return sodium_bin2base64(xcalloc(room, 1), room, bytes, size,
				 sodium_base64_VARIANT_ORIGINAL);
}

static bool decode(const char *text, void *bytes, size_t room, size_t *size)
{
	return text && sodium_base642bin(bytes, room, text, strlen(text), NULL, size, NULL,
					 sodium_base64_VARIANT_ORIGINAL) == 0;
}

bool seal_decode(const char *text, void *bytes, size_t size)
{
	size_t got;

	return decode(text, bytes, size, &got) && got == size;
}

struct secret *seal_pair_new(void)
{
	struct secret *pair = secret_new(NULL, SEAL_PAIR_SIZE);

	crypto_box_keypair(pair->bytes, pair->bytes + crypto_box_PUBLICKEYBYTES);
	return pair;
}

char *seal_public(const struct secret *pair)
{
	return seal_encode(pair->bytes, crypto_box_PUBLICKEYBYTES);
}

char *seal_close(const char *public_key, const struct secret *contents)
{
	unsigned char key[crypto_box_PUBLICKEYBYTES];
	size_t size = contents->size + crypto_box_SEALBYTES;
	AUTO_FREE unsigned char *box = xcalloc(size, 1);

	if (!seal_decode(public_key, key, sizeof key) ||
	    crypto_box_seal(box, contents->bytes, contents->size, key) < 0)
		return NULL;
	return seal_encode(box, size);
}

char *seal_close_for(const struct secret *pair, const struct secret *contents)
{
	AUTO_FREE char *key = seal_public(pair);

	return contents ? seal_close(key, contents) : NULL;
}

struct secret *seal_open(const struct secret *pair, const char *box)
{
	size_t room = box ? strlen(box) : 0, size;
	AUTO_FREE unsigned char *bytes = xcalloc(room + 1, 1);

	if (!decode(box, bytes, room, &size) || size < crypto_box_SEALBYTES)
		return NULL;
	AUTO_SECRET struct secret *contents = secret_new(NULL, size - crypto_box_SEALBYTES);
	if (crypto_box_seal_open(contents->bytes, bytes, size, pair->bytes,
				 pair->bytes + crypto_box_PUBLICKEYBYTES) < 0)
		return NULL;
	return mem_take(&contents);
}

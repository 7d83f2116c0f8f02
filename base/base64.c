#include "base/base64.h"

#include <sodium.h>
#include <string.h>

void base64_encode(struct buf *out, const void *bytes, size_t size)
{
	size_t room = sodium_base64_encoded_len(size, sodium_base64_VARIANT_ORIGINAL);

	sodium_bin2base64(buf_reserve(out, room), room, bytes, size,
			  sodium_base64_VARIANT_ORIGINAL);
	buf_resize(out, out->len + room - 1);
}

bool base64_decode(struct buf *out, const char *text)
{
	size_t length = strlen(text), size = 0;
	int variant = length % 4 ? sodium_base64_VARIANT_ORIGINAL_NO_PADDING
				 : sodium_base64_VARIANT_ORIGINAL;
	unsigned char *room = (unsigned char *)buf_reserve(out, length);
	bool valid = sodium_base642bin(room, length, text, length, NULL, &size, NULL, variant) == 0;

	buf_resize(out, out->len + (valid ? size : 0));
	return valid;
}

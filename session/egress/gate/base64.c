#include "session/egress/gate/base64.h"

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
	size_t size = strlen(text), got;

	while (size > 0 && text[size - 1] == '=')
		size--;
	if (sodium_base642bin((unsigned char *)buf_reserve(out, size), size, text, size, NULL, &got,
			      NULL, sodium_base64_VARIANT_ORIGINAL_NO_PADDING) < 0)
		return false;
	buf_resize(out, out->len + got);
	return true;
}

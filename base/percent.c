#include "base/percent.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static bool is_unreserved(int c)
{
	return c > 0 && c < 0x80 && (isalnum(c) || strchr("-._~", c));
}

int percent_byte(const char *text, size_t size)
{
	if (size < 3 || text[0] != '%' || !isxdigit((unsigned char)text[1]) ||
	    !isxdigit((unsigned char)text[2]))
		return -1;
	return (int)strtol((char[]){ text[1], text[2], '\0' }, NULL, 16);
}

void percent_encode(struct buf *out, const char *bytes, size_t size, const char *keep)
{
	for (size_t i = 0; i < size; i++) {
		unsigned char c = (unsigned char)bytes[i];

		if (is_unreserved(c) || (c && strchr(keep, c)))
			buf_putc(out, bytes[i]);
		else
			buf_printf(out, "%%%02X", c);
	}
}

void percent_decode(struct buf *out, const char *text, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		int byte = percent_byte(text + i, size - i);

		buf_putc(out, (char)(byte < 0 ? text[i] : byte));
		i += byte < 0 ? 0 : 2;
	}
}

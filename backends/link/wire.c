#include "backends/link/link.h"

#include <arpa/inet.h>
#include <string.h>

#include "base/mem.h"

void wire_number(struct buf *out, uint32_t number)
{
	uint32_t big = htonl(number);

	buf_add(out, &big, sizeof big);
}

void wire_field(struct buf *out, const void *bytes, size_t size)
{
	wire_number(out, (uint32_t)size);
	if (size)
		buf_add(out, bytes, size);
}

void wire_text(struct buf *out, const char *text)
{
	wire_field(out, text, strlen(text));
}

char *wire_take_text(struct reader *r)
{
	struct reader field = reader_field(r, 4, FRAME_MAX);

	return field.left ? xstrndup((const char *)field.at, field.left) : xstrdup("");
}

struct reader wire_take_list(struct reader *r)
{
	size_t size = (size_t)reader_u32(r) * 4;
	const uint8_t *at = reader_take(r, size);

	return (struct reader){ .at = at, .left = at ? size : 0 };
}

bool wire_list_has(struct reader list, uint32_t number)
{
	while (list.left >= 4)
		if (reader_u32(&list) == number)
			return true;
	return false;
}

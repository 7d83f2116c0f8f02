#include "base/buf.h"

#include <endian.h>
#include <string.h>

#include "base/mem.h"

char *buf_reserve(struct buf *b, size_t size)
{
	if (size > SIZE_MAX / 4)
		abort();
	if (!b->data || b->len + size >= b->room) {
		b->room = b->len + b->len / 2 + size + 32;
		b->data = xreallocarray(b->data, b->room, 1);
		b->data[b->len] = '\0';
	}
	return b->data + b->len;
}

void buf_resize(struct buf *b, size_t len)
{
	buf_reserve(b, len > b->len ? len - b->len : 0);
	b->len = len;
	b->data[len] = '\0';
}

void buf_add(struct buf *b, const void *bytes, size_t size)
{
	char *end = buf_reserve(b, size);

	if (size > 0)
		memcpy(end, bytes, size);
	end[size] = '\0';
	b->len += size;
}

void buf_number(struct buf *b, uint64_t number, size_t width)
{
	uint64_t big = htobe64(number);

	buf_add(b, (char *)&big + sizeof big - width, width);
}

void buf_puts(struct buf *b, const char *text)
{
	buf_add(b, text, strlen(text));
}

void buf_putc(struct buf *b, char c)
{
	char *end = buf_reserve(b, 1);

	end[0] = c;
	end[1] = '\0';
	b->len++;
}

void buf_printf(struct buf *b, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	char *text = xvasprintf(fmt, args);
	va_end(args);
	buf_puts(b, text);
	free(text);
}

void buf_consume(struct buf *b, size_t size)
{
	size_t rest = size < b->len ? b->len - size : 0;

	if (rest > 0 && size > 0)
		memmove(b->data, b->data + size, rest);
	buf_resize(b, rest);
}

const char *buf_text(const struct buf *b)
{
	return b->data ? b->data : "";
}

char *buf_take(struct buf *b)
{
	char *text = b->data ? b->data : xstrdup("");

	*b = (struct buf){ 0 };
	return text;
}

void buf_free(struct buf *b)
{
	free(b->data);
	*b = (struct buf){ 0 };
}

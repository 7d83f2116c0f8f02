#include "base/reader.h"

const uint8_t *reader_take(struct reader *r, size_t n)
{
	const uint8_t *taken = r->at;

	if (r->bad || n > r->left) {
		r->bad = true;
		return NULL;
	}
	if (n > 0)
		r->at += n;
	r->left -= n;
	return taken;
}

uint64_t reader_number(struct reader *r, size_t width)
{
	const uint8_t *bytes = reader_take(r, width);
	uint64_t number = 0;

	for (size_t i = 0; bytes && i < width; i++)
		number = number << 8 | bytes[i];
	return number;
}

uint8_t reader_u8(struct reader *r)
{
	const uint8_t *byte = reader_take(r, 1);

	return byte ? *byte : 0;
}

uint16_t reader_u16(struct reader *r)
{
	return (uint16_t)reader_number(r, 2);
}

uint32_t reader_u32(struct reader *r)
{
	return (uint32_t)reader_number(r, 4);
}

struct reader reader_field(struct reader *r, size_t width, size_t max)
{
	uint64_t n = reader_number(r, width);

	r->bad |= n > max;
	const uint8_t *body = reader_take(r, (size_t)n);
	return (struct reader){ .at = body, .left = r->bad ? 0 : (size_t)n, .bad = r->bad };
}

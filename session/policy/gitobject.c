#include "session/policy/gitobject.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "base/text.h"

enum { HEAD_MAX = 32, SHA1_DIGITS = 40 };

/* Unpacks the first `size` bytes, or as many as there are. */
static void unpack(const struct buf *stored, size_t size, struct buf *out)
{
	buf_resize(out, 0);

	z_stream z = { .next_in = (Bytef *)stored->data,
		       .avail_in = (uInt)stored->len,
		       .next_out = (Bytef *)buf_reserve(out, size),
		       .avail_out = (uInt)size };

	if (inflateInit(&z) == Z_OK)
		inflate(&z, Z_SYNC_FLUSH);
	buf_resize(out, size - z.avail_out);
	inflateEnd(&z);
}

bool gitobject_open(const struct buf *stored, const char *type, size_t max, struct buf *body)
{
	unpack(stored, HEAD_MAX, body);

	const char *text = buf_text(body);
	size_t head = strlen(text) + 1;

	if (head > body->len || !text_starts(text, type) || text[strlen(type)] != ' ')
		return false;

	size_t size = strtoul(text + strlen(type), NULL, 10);

	if (size > max)
		return false;
	unpack(stored, head + size, body);
	if (body->len != head + size)
		return false;
	memmove(body->data, body->data + head, size);
	buf_resize(body, size);
	return true;
}

struct gitobject_id gitobject_id_at(const char *text)
{
	struct gitobject_id id = { "" };
	size_t digits = strspn(text, "0123456789abcdef");

	if (digits == SHA1_DIGITS || digits == GITOBJECT_HEX_MAX)
		memcpy(id.hex, text, digits);
	return id;
}

struct gitobject_id gitobject_field(const char *text, const char *name)
{
	while (*text && *text != '\n') {
		if (text_starts(text, name))
			return gitobject_id_at(text + strlen(name));
		text += strcspn(text, "\n");
		text += *text == '\n';
	}
	return (struct gitobject_id){ "" };
}

bool gitobject_next(struct reader *tree, size_t digits, struct gitobject_entry *out)
{
	size_t size = tree->left ? strnlen((const char *)tree->at, tree->left) : 0;
	const char *line = (const char *)reader_take(tree, size + 1);
	const uint8_t *id = reader_take(tree, digits / 2);

	if (tree->bad || digits > GITOBJECT_HEX_MAX || !strchr(line, ' '))
		return false;
	*out = (struct gitobject_entry){ strchr(line, ' ') + 1,
					 text_starts(line, "40000 "),
					 { "" } };
	sodium_bin2hex(out->id.hex, sizeof out->id.hex, id, digits / 2);
	return true;
}

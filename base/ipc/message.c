/* Numbers are big-endian, as wide as their members. Lengths and counts take four bytes. */
#include "base/ipc/message.h"

#include <assert.h>
#include <string.h>

#include "base/fd.h"
#include "base/mem.h"

enum { NAME_MAX_SIZE = 64, STRV_MAX = 1 << 20 };

struct list {
	char *items;
	size_t count;
};

/* One allocation: this, the struct, and the encoded bytes, into which its texts point. */
struct decoded {
	const struct layout *layout;
	max_align_t body[];
};

static uint64_t load_number(const void *at, size_t size)
{
	return size == 1   ? *(const uint8_t *)at
	       : size == 2 ? *(const uint16_t *)at
	       : size == 4 ? *(const uint32_t *)at
			   : *(const uint64_t *)at;
}

static void store_number(void *at, size_t size, uint64_t number)
{
	if (size == 1)
		*(uint8_t *)at = (uint8_t)number;
	else if (size == 2)
		*(uint16_t *)at = (uint16_t)number;
	else if (size == 4)
		*(uint32_t *)at = (uint32_t)number;
	else
		*(uint64_t *)at = number;
}

static void put_bytes(struct buf *out, const void *data, size_t size)
{
	buf_number(out, size, 4);
	if (size)
		buf_add(out, data, size);
	buf_putc(out, '\0');
}

static void put_text(struct buf *out, const char *text)
{
	put_bytes(out, text, text ? strlen(text) : 0);
}

static void put_struct(struct buf *out, struct message_fds *fds, const struct layout *layout,
		       const char *body);

static void put_field(struct buf *out, struct message_fds *fds, const struct field *f,
		      const void *at)
{
	const struct bytes *bytes = at;
	const struct strv *strv = at;
	struct list list;

	switch (f->kind) {
	case FIELD_IS_BOOL:
	case FIELD_IS_NUMBER:
		buf_number(out, load_number(at, f->size), f->size);
		break;
	case FIELD_IS_TEXT:
		put_text(out, *(char *const *)at);
		break;
	case FIELD_IS_CHARS:
		put_bytes(out, at, strnlen(at, f->size - 1));
		break;
	case FIELD_IS_BYTES:
		put_bytes(out, bytes->data, bytes->size);
		break;
	case FIELD_IS_ARRAY:
		buf_add(out, at, f->size);
		break;
	case FIELD_IS_STRV:
		buf_number(out, strv->count, 4);
		for (size_t i = 0; i < strv->count; i++)
			put_text(out, strv->items[i]);
		break;
	case FIELD_IS_DESCRIPTOR:
		buf_number(out, *(const int *)at >= 0, 1);
		assert(fds->count < MESSAGE_FDS || *(const int *)at < 0);
		if (*(const int *)at >= 0)
			fds->fds[fds->count++] = *(const int *)at;
		break;
	case FIELD_IS_STRUCT:
		put_struct(out, fds, f->inner(), at);
		break;
	case FIELD_IS_LIST:
		memcpy(&list, at, sizeof list);
		buf_number(out, list.count, 4);
		for (size_t i = 0; i < list.count; i++)
			put_struct(out, fds, f->inner(), list.items + i * f->inner()->size);
		break;
	}
}

/* A gap that is too wide for padding is a member that the LAYOUT forgot. */
static void put_struct(struct buf *out, struct message_fds *fds, const struct layout *layout,
		       const char *body)
{
	size_t end = 0;

	for (const struct field *f = layout->fields; f < layout->fields + layout->count; f++) {
		assert(f->offset - end < f->size && f->offset - end < sizeof(void *));
		end = f->offset + (f->kind == FIELD_IS_LIST ? sizeof(struct list) : f->size);
		put_field(out, fds, f, body + f->offset);
	}
	assert(layout->size - end < sizeof(void *));
}

void message_encode(struct buf *out, struct message_fds *fds, struct message m)
{
	put_text(out, m.layout->name);
	put_struct(out, fds, m.layout, m.body);
}

static struct bytes take_bytes(struct reader *r, size_t max)
{
	struct reader field = reader_field(r, 4, max ? max : SIZE_MAX);

	r->bad |= reader_u8(r) != '\0';
	return r->bad ? (struct bytes){ "", 0 } : (struct bytes){ field.at, field.left };
}

static char *take_text(struct reader *r, size_t max)
{
	struct bytes text = take_bytes(r, max);

	r->bad |= strlen(text.data) != text.size;
	return (char *)text.data;
}

/* Each item takes at least a byte, so a count cannot ask for much more memory than was sent. */
static size_t take_count(struct reader *r, size_t max)
{
	size_t count = reader_u32(r);

	r->bad |= count > max || count > r->left;
	return r->bad ? 0 : count;
}

static int take_descriptor(struct reader *r, struct message_fds *fds)
{
	bool sent = reader_u8(r);

	/* One that could not be received, for lack of room, is none. */
	if (!sent || !fds->count)
		return -1;
	int fd = fds->fds[0];

	memmove(fds->fds, fds->fds + 1, --fds->count * sizeof *fds->fds);
	return fd;
}

static void take_struct(struct reader *r, struct message_fds *fds, const struct layout *layout,
			char *body);

static void take_field(struct reader *r, struct message_fds *fds, const struct field *f, void *at)
{
	struct strv *strv = at;
	struct list list;
	const void *from;

	switch (f->kind) {
	case FIELD_IS_BOOL:
		*(bool *)at = reader_u8(r) != 0;
		break;
	case FIELD_IS_NUMBER:
		store_number(at, f->size, reader_number(r, f->size));
		break;
	case FIELD_IS_TEXT:
		*(char **)at = take_text(r, f->max);
		break;
	case FIELD_IS_CHARS:
		from = take_text(r, f->size - 1);
		memcpy(at, from, strnlen(from, f->size - 1));
		break;
	case FIELD_IS_BYTES:
		*(struct bytes *)at = take_bytes(r, f->max);
		break;
	case FIELD_IS_ARRAY:
		if ((from = reader_take(r, f->size)))
			memcpy(at, from, f->size);
		break;
	case FIELD_IS_STRV:
		strv->count = take_count(r, f->max ? f->max : STRV_MAX);
		strv->items = xcalloc(strv->count + 1, sizeof *strv->items);
		for (size_t i = 0; i < strv->count; i++)
			strv->items[i] = take_text(r, 0);
		break;
	case FIELD_IS_DESCRIPTOR:
		*(int *)at = take_descriptor(r, fds);
		break;
	case FIELD_IS_STRUCT:
		take_struct(r, fds, f->inner(), at);
		break;
	case FIELD_IS_LIST:
		list.count = take_count(r, f->max);
		list.items = xcalloc(list.count + 1, f->inner()->size);
		memcpy(at, &list, sizeof list);
		for (size_t i = 0; i < list.count; i++)
			take_struct(r, fds, f->inner(), list.items + i * f->inner()->size);
		break;
	}
}

/* Sets every member even after a failure, so that all can be released. */
static void take_struct(struct reader *r, struct message_fds *fds, const struct layout *layout,
			char *body)
{
	for (size_t i = 0; i < layout->count; i++)
		take_field(r, fds, &layout->fields[i], body + layout->fields[i].offset);
}

static void release(const struct layout *layout, char *body)
{
	for (const struct field *f = layout->fields; f < layout->fields + layout->count; f++) {
		void *at = body + f->offset;
		struct list list;

		if (f->kind == FIELD_IS_STRV) {
			free(((struct strv *)at)->items);
		} else if (f->kind == FIELD_IS_DESCRIPTOR) {
			fd_drop(at);
		} else if (f->kind == FIELD_IS_STRUCT) {
			release(f->inner(), at);
		} else if (f->kind == FIELD_IS_LIST) {
			memcpy(&list, at, sizeof list);
			for (size_t i = 0; i < list.count; i++)
				release(f->inner(), list.items + i * f->inner()->size);
			free(list.items);
		}
	}
}

const char *message_name(struct reader *r)
{
	return take_text(r, NAME_MAX_SIZE);
}

void *message_decode(const struct layout *layout, struct reader r, struct message_fds *fds)
{
	struct decoded *d = xcalloc(1, sizeof *d + layout->size + r.left);
	char *body = (char *)d->body;

	d->layout = layout;
	if (r.left)
		r.at = memcpy(body + layout->size, r.at, r.left);
	take_struct(&r, fds, layout, body);
	if (!r.bad && !r.left)
		return body;
	message_free(body);
	return NULL;
}

void message_free(void *body)
{
	if (!body)
		return;
	struct decoded *d = (void *)((char *)body - offsetof(struct decoded, body));

	release(d->layout, body);
	free(d);
}

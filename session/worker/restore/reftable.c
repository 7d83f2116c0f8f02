#define ZLIB_CONST
#include "session/worker/restore/reftable.h"

#include <sodium.h>
#include <string.h>
#include <sys/param.h>
#include <zlib.h>

#include "base/mem.h"
#include "base/reader.h"

enum { KEY_MAX = 8192, MEMORY_MAX = 512 << 20, FOOTER_FIELDS = 5 * 8 + 4 };

void reftable_free(struct reftable *t)
{
	for (size_t s = 0; s < REFTABLE_SECTIONS; s++) {
		for (size_t i = 0; i < t->sections[s].count; i++)
			free(t->sections[s].items[i].key);
		free(t->sections[s].items);
	}
	*t = (struct reftable){ 0 };
}

void reftable_add(struct reftable *t, enum reftable_section section,
		  const struct reftable_record *record)
{
	struct reftable_records *list = &t->sections[section];
	struct reftable_record copy = *record;
	size_t size = record->key_size + 1 + record->value_size;

	copy.key = memcpy(xcalloc(size + 1, 1), record->key, record->key_size);
	copy.value = memcpy(copy.key + record->key_size + 1, record->value, record->value_size);
	copy.order = t->memory += size + sizeof copy;
	list->items = xgrow(list->items, &list->room, list->count, sizeof *list->items);
	list->items[list->count++] = copy;
}

static uint64_t take_varint(struct reader *r)
{
	uint8_t byte = reader_u8(r);
	uint64_t number = byte & 0x7f;

	while (byte & 0x80 && !(r->bad |= number >> 56)) {
		byte = reader_u8(r);
		number = (number + 1) << 7 | (byte & 0x7f);
	}
	return number;
}

static void skip_value(struct reader *r, enum reftable_section section, unsigned type,
		       size_t id_size)
{
	if (type == REFTABLE_DELETED)
		return;
	r->bad |= type > (section == REFTABLE_REFS ? REFTABLE_SYMBOLIC : 1);
	if (section == REFTABLE_REFS) {
		reader_take(r, type == REFTABLE_SYMBOLIC ? take_varint(r) : type * id_size);
		return;
	}
	reader_take(r, 2 * id_size);
	reader_take(r, take_varint(r)); /* The name, */
	reader_take(r, take_varint(r)); /* the address, */
	take_varint(r);                 /* the time, */
	reader_u16(r);                  /* its zone */
	reader_take(r, take_varint(r)); /* and the message. */
}

/* A log's key is the ref's name, a NUL, and its transaction's number with the bits flipped. */
static bool check_key(enum reftable_section section, struct reftable_record *record)
{
	struct reader r = { .at = (const uint8_t *)record->key, .left = record->key_size };

	r.bad = !*record->key;
	reader_take(&r, strlen(record->key));
	if (section == REFTABLE_LOGS) {
		reader_u8(&r);
		record->update = ~reader_number(&r, 8);
	}
	return !r.bad && !r.left;
}

/* `block` is what follows its type and length. */
static bool read_records(struct reftable *t, enum reftable_section section, struct reader block,
			 uint64_t first_update)
{
	struct reader tail = block;
	AUTO_BUF struct buf key = { 0 };

	reader_take(&tail, block.left - 2);
	size_t restarts = 3 * (size_t)reader_u16(&tail) + 2;

	if (tail.bad || restarts > block.left)
		return false;
	for (block.left -= restarts; block.left;) {
		uint64_t shared = take_varint(&block), both = take_varint(&block);
		const uint8_t *suffix = reader_take(&block, both >> 3);
		struct reftable_record record = { .type = both & 7 };

		if (block.bad || shared > key.len || shared + (both >> 3) > KEY_MAX)
			return false;
		buf_resize(&key, shared);
		buf_add(&key, suffix, both >> 3);
		record.key = key.data;
		record.key_size = key.len;
		if (section == REFTABLE_REFS)
			record.update = first_update + take_varint(&block);
		block.bad |= record.update > t->last_update;
		record.value = block.at;
		skip_value(&block, section, record.type, t->id_size);
		record.value_size = (size_t)(block.at - record.value);
		if (block.bad || !check_key(section, &record) || t->memory > MEMORY_MAX)
			return false;
		reftable_add(t, section, &record);
	}
	return true;
}

static bool read_log_block(struct reftable *t, struct reader *r, size_t size)
{
	AUTO_FREE uint8_t *plain = xcalloc(size + 1, 1);
	uLongf made = size;
	uLong taken = r->left;

	t->memory += size;
	return t->memory <= MEMORY_MAX && uncompress2(plain, &made, r->at, &taken) == Z_OK &&
	       made == size && reader_take(r, taken) &&
	       read_records(t, REFTABLE_LOGS, (struct reader){ plain, size, false }, 0);
}

/* The first block's length counts the file's header too, which is `before` it. */
static bool read_section(struct reftable *t, enum reftable_section section, struct reader r,
			 size_t before, uint64_t first_update)
{
	for (; r.left && *r.at == (section == REFTABLE_REFS ? 'r' : 'g'); before = 0) {
		reader_u8(&r);
		size_t length = reader_number(&r, 3), size = length - before - 4;

		if (r.bad || length < before + 4)
			return false;
		if (section == REFTABLE_LOGS) {
			if (!read_log_block(t, &r, size))
				return false;
			continue;
		}
		struct reader block = { .at = reader_take(&r, size), .left = size };

		if (r.bad || !read_records(t, section, block, first_update))
			return false;
		while (r.left && !*r.at) /* Padding. */
			reader_u8(&r);
	}
	return !r.bad;
}

bool reftable_read(struct reftable *t, const void *bytes, size_t size)
{
	struct reader whole = { .at = bytes, .left = size }, r = whole, footer = whole;
	const uint8_t *magic = reader_take(&r, 4);
	unsigned version = reader_u8(&r);

	reader_take(&r, 3);
	uint64_t first = reader_number(&r, 8), last = reader_number(&r, 8);
	const uint8_t *hash = version == 2 ? reader_take(&r, 4) : (const uint8_t *)"sha1";
	size_t head = size - r.left, tail = head + FOOTER_FIELDS;

	if (r.bad || r.left < tail || memcmp(magic, "REFT", 4) != 0 || version < 1 || version > 2)
		return false;
	size_t id_size = memcmp(hash, "s256", 4) == 0 ? 32 : 20;

	reader_take(&footer, size - tail);
	uLong sum = crc32_z(0, footer.at, tail - 4);

	reader_take(&footer, head + 3 * sizeof(uint64_t));
	uint64_t logs_at = reader_number(&footer, 8);

	reader_take(&footer, sizeof(uint64_t));
	if (reader_u32(&footer) != sum || (t->id_size && t->id_size != id_size) ||
	    last > INT64_MAX || t->memory > MEMORY_MAX)
		return false;
	t->id_size = id_size;
	t->last_update = MAX(t->last_update, last);
	r.left -= tail;
	whole.left -= tail;
	reader_take(&whole, logs_at ? logs_at : head);
	return !whole.bad && read_section(t, REFTABLE_REFS, r, head, first) &&
	       read_section(t, REFTABLE_LOGS, whole, logs_at ? 0 : head, 0);
}

static int by_key(const void *one, const void *other)
{
	const struct reftable_record *a = one, *b = other;
	int order = memcmp(a->key, b->key, MIN(a->key_size, b->key_size));

	return order ? order : (a->key_size > b->key_size) - (a->key_size < b->key_size);
}

static int by_key_and_order(const void *one, const void *other)
{
	const struct reftable_record *a = one, *b = other;
	int order = by_key(a, b);

	return order ? order : (a->order > b->order) - (a->order < b->order);
}

void reftable_sort(struct reftable *t)
{
	for (struct reftable_records *s = t->sections; s < t->sections + REFTABLE_SECTIONS; s++)
		if (s->count)
			qsort(s->items, s->count, sizeof *s->items, by_key_and_order);
}

void reftable_settle(struct reftable *t)
{
	reftable_sort(t);
	for (size_t s = 0; s < REFTABLE_SECTIONS; s++) {
		struct reftable_record *items = t->sections[s].items;
		size_t count = t->sections[s].count, kept = 0;

		for (size_t i = 0; i < count; i++) {
			if (items[i].type == REFTABLE_DELETED ||
			    (i + 1 < count && by_key(&items[i], &items[i + 1]) == 0))
				free(items[i].key);
			else
				items[kept++] = items[i];
		}
		t->sections[s].count = kept;
	}
}

const struct reftable_record *reftable_find(const struct reftable *t, const char *ref)
{
	const struct reftable_records *refs = &t->sections[REFTABLE_REFS];
	struct reftable_record wanted = { .key = (char *)ref, .key_size = strlen(ref) };

	return refs->count ? bsearch(&wanted, refs->items, refs->count, sizeof wanted, by_key)
			   : NULL;
}

char *reftable_show(const struct reftable *t, const struct reftable_record *ref)
{
	struct reader r = { .at = ref->value, .left = ref->value_size };
	size_t room = 2 * t->id_size + 1;

	if (ref->type != REFTABLE_SYMBOLIC)
		return sodium_bin2hex(xcalloc(room, 1), room, ref->value, t->id_size);
	take_varint(&r);
	return xasprintf("ref: %.*s", (int)r.left, (const char *)r.at);
}

bool reftable_same(const struct reftable *a, const struct reftable *b)
{
	for (size_t s = 0; s < REFTABLE_SECTIONS; s++) {
		if (a->sections[s].count != b->sections[s].count)
			return false;
		for (size_t i = 0; i < a->sections[s].count; i++) {
			const struct reftable_record *x = &a->sections[s].items[i],
						     *y = &b->sections[s].items[i];

			if (by_key(x, y) != 0 || x->type != y->type ||
			    x->value_size != y->value_size ||
			    memcmp(x->value, y->value, x->value_size) != 0)
				return false;
		}
	}
	return true;
}

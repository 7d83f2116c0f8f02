/* One table without padding or shared prefixes. Git packs it its own way when it next compacts. */
#include <string.h>
#include <zlib.h>

#include "base/mem.h"
#include "base/text.h"
#include "session/worker/restore/reftable.h"
#include "session/worker/store/object.h"

enum { BLOCK_WANTED = 16384, BLOCK_MAX = 0xffffff, RESTART_EVERY = 16 };

struct block {
	struct buf records, restarts;
	size_t count;
	size_t before; /* The first block counts the file's header as its own. */
};

static void block_free(struct block *b)
{
	buf_free(&b->records);
	buf_free(&b->restarts);
	*b = (struct block){ 0 };
}
#define AUTO_BLOCK __attribute__((cleanup(block_free)))

static void add_varint(struct buf *out, uint64_t number)
{
	uint8_t bytes[10];
	size_t at = sizeof bytes;

	bytes[--at] = number & 0x7f;
	while (number >>= 7)
		bytes[--at] = 0x80 | (--number & 0x7f);
	buf_add(out, bytes + at, sizeof bytes - at);
}

static void add_text(struct buf *out, const char *text)
{
	add_varint(out, strlen(text));
	buf_puts(out, text);
}

static void add_record(struct reftable *t, enum reftable_section section, const char *ref,
		       uint8_t type, const struct buf *value)
{
	AUTO_BUF struct buf key = { 0 };

	buf_puts(&key, ref);
	if (section == REFTABLE_LOGS) {
		buf_putc(&key, '\0');
		buf_number(&key, ~t->last_update, 8);
	}
	reftable_add(t, section,
		     &(struct reftable_record){ key.data, key.len, (const uint8_t *)buf_text(value),
						value->len, t->last_update, .type = type });
}

void reftable_set(struct reftable *t, const char *ref, const char *value)
{
	AUTO_BUF struct buf bytes = { 0 };
	uint8_t type = REFTABLE_DELETED;
	git_oid id;

	if (text_starts(value, "ref: ")) {
		type = REFTABLE_SYMBOLIC;
		add_text(&bytes, value + strlen("ref: "));
	} else if (oid_parse(value, &id)) {
		type = REFTABLE_ID;
		buf_add(&bytes, id.id, OID_BYTES);
	}
	add_record(t, REFTABLE_REFS, ref, type, &bytes);
}

void reftable_log(struct reftable *t, const char *ref, const struct reftable_log *entry)
{
	AUTO_BUF struct buf bytes = { 0 };

	buf_add(&bytes, entry->from, OID_BYTES);
	buf_add(&bytes, entry->to, OID_BYTES);
	add_text(&bytes, entry->name);
	add_text(&bytes, entry->email);
	add_varint(&bytes, entry->time);
	buf_number(&bytes, 0, 2);
	add_text(&bytes, entry->message);
	add_record(t, REFTABLE_LOGS, ref, 1, &bytes);
}

static void add_key(struct block *b, const struct reftable_record *record, unsigned type)
{
	if (b->count++ % RESTART_EVERY == 0)
		buf_number(&b->restarts, b->before + 4 + b->records.len, 3);
	add_varint(&b->records, 0);
	add_varint(&b->records, record->key_size << 3 | type);
	buf_add(&b->records, record->key, record->key_size);
}

static bool end_block(struct block *b, char type, struct buf *out)
{
	struct buf *body = &b->records;
	size_t restarts = b->restarts.len / 3;

	buf_add(body, b->restarts.data, b->restarts.len);
	buf_number(body, restarts, 2);
	size_t length = b->before + 4 + body->len;
	uLongf size = compressBound(body->len);
	bool done = length <= BLOCK_MAX && restarts <= UINT16_MAX;

	buf_putc(out, type);
	buf_number(out, length, 3);
	if (type != 'g')
		buf_add(out, body->data, body->len);
	else if ((done &= compress((Bytef *)buf_reserve(out, size), &size, (Bytef *)body->data,
				   body->len) == Z_OK))
		buf_resize(out, out->len + size);
	block_free(b);
	return done;
}

/* Sets *index_at if there is more than one block, and so an index. */
static bool write_section(const struct reftable *t, enum reftable_section section, size_t before,
			  uint64_t *index_at, struct buf *out)
{
	const struct reftable_records *list = &t->sections[section];
	AUTO_BLOCK struct block block = { .before = before }, index = { 0 };

	for (size_t i = 0; i < list->count; i++) {
		const struct reftable_record *record = &list->items[i];

		add_key(&block, record, record->type);
		if (section == REFTABLE_REFS)
			add_varint(&block.records, record->update - t->first_update);
		buf_add(&block.records, record->value, record->value_size);
		if (block.records.len < BLOCK_WANTED && i + 1 < list->count)
			continue;
		add_key(&index, record, 0);
		add_varint(&index.records, out->len - block.before);
		if (!end_block(&block, section == REFTABLE_REFS ? 'r' : 'g', out))
			return false;
	}
	*index_at = index.count > 1 ? out->len : 0;
	return !*index_at || end_block(&index, 'i', out);
}

static void add_header(const struct reftable *t, struct buf *out)
{
	bool sha256 = t->id_size > OID_BYTES;

	buf_puts(out, sha256 ? "REFT\2" : "REFT\1");
	buf_number(out, 0, 3);
	buf_number(out, t->first_update, 8);
	buf_number(out, t->last_update, 8);
	buf_puts(out, sha256 ? "s256" : "");
}

bool reftable_write(const struct reftable *t, struct buf *out)
{
	bool has_refs = t->sections[REFTABLE_REFS].count,
	     has_logs = t->sections[REFTABLE_LOGS].count;
	uint64_t ref_index, log_index;

	add_header(t, out);
	size_t head = out->len;

	if (!write_section(t, REFTABLE_REFS, head, &ref_index, out))
		return false;
	size_t logs_at = has_refs && has_logs ? out->len : 0;

	if (!write_section(t, REFTABLE_LOGS, has_refs ? 0 : head, &log_index, out))
		return false;
	size_t footer = out->len;
	uint64_t places[] = { ref_index, 0, 0, logs_at, log_index };

	add_header(t, out);
	for (size_t i = 0; i < COUNT(places); i++)
		buf_number(out, places[i], 8);
	buf_number(out, crc32_z(0, (Bytef *)out->data + footer, out->len - footer), 4);
	return true;
}

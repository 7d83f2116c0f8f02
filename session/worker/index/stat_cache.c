/*
 * The file: MAGIC, the sealing's fingerprint, the witness, each node before its children, and a
 * CRC-32 of all that.
 */
#include "session/worker/index/stat_cache.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <zlib.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/reader.h"
#include "session/worker/store/sealing.h"

#define MAGIC "bellglass stat cache 2\n"

enum {
	SAVED_FLAGS = NODE_LINKED | NODE_HAS_OUT | NODE_RACY | NODE_KEPT,
	SMALLEST_NODE = 56,
	NODES_PER_READ = 100, /* Saving this many costs about as much as reading a file again. */
};

static const char *name_of(const struct file_index *m)
{
	return m->cache ? m->cache : STORE_STAT_CACHE;
}

/* The checkpoints' cache does for a lower layer, until that has enough to add to it. */
static const char *name_in_use(const struct file_index *m, const struct store *s)
{
	return faccessat(s->dir, name_of(m), F_OK, 0) == 0 ? name_of(m) : STORE_STAT_CACHE;
}

static void encode(const struct node *node, struct buf *out)
{
	size_t length = strlen(node->name);

	buf_number(out, length, 2);
	buf_add(out, node->name, length);
	buf_number(out, node->entry.kind, 1);
	buf_number(out, node->entry.mode, 2);
	/* Work that is waiting is left to the next session. */
	buf_number(out, (node->flags & SAVED_FLAGS) | (node->flags & NODE_READ ? NODE_RACY : 0), 2);
	buf_add(out, node->entry.oid.id, OID_BYTES);
	buf_number(out, node->stamp.inode, 8);
	buf_number(out, node->stamp.size, 8);
	buf_number(out, (uint64_t)node->stamp.modified, 8);
	buf_number(out, (uint64_t)node->stamp.changed, 8);
	buf_number(out, node->count, 4);
	for (size_t i = 0; i < node->count; i++)
		encode(node->children[i], out);
}

void stat_cache_save(struct file_index *m, struct store *s)
{
	AUTO_BUF struct buf out = { 0 };
	struct err ignored = { 0 };
	struct stat old;

	if (!m->witness || m->top->flags & (NODE_UNSTORED | NODE_CHANGED))
		return;
	if (fstatat(s->dir, name_in_use(m, s), &old, 0) == 0 && !m->cache_orphaned &&
	    m->effort * NODES_PER_READ * SMALLEST_NODE < (uint64_t)old.st_size)
		return;
	git_oid fingerprint = sealing_fingerprint(s);

	buf_puts(&out, MAGIC);
	buf_add(&out, fingerprint.id, OID_BYTES);
	buf_number(&out, strlen(m->witness), 2);
	buf_puts(&out, m->witness);
	encode(m->top, &out);
	buf_number(&out, crc32_z(0, (const Bytef *)out.data, out.len), 4);
	if (store_write_file(s, name_of(m), out.data, out.len, false, &ignored) < 0)
		return;
	m->effort = 0;
	m->cache_orphaned = false;
}

static struct node *decode(struct reader *r, struct node *parent, size_t depth)
{
	struct reader name = reader_field(r, 2, PATH_MAX);
	struct node *node = node_new(parent, name.bad ? "" : (const char *)name.at, name.left);

	node->entry.kind = reader_u8(r);
	node->entry.mode = reader_u16(r);
	node->flags = reader_u16(r) & SAVED_FLAGS;
	const uint8_t *oid = reader_take(r, OID_BYTES);

	if (oid)
		memcpy(node->entry.oid.id, oid, OID_BYTES);
	node->stamp.inode = reader_number(r, 8);
	node->stamp.size = reader_number(r, 8);
	node->stamp.modified = (int64_t)reader_number(r, 8);
	node->stamp.changed = (int64_t)reader_number(r, 8);
	uint32_t count = reader_u32(r);

	r->bad |= count > r->left / SMALLEST_NODE || depth > TREE_DEPTH_MAX;
	if (count && !r->bad)
		node->children = xcalloc(count, sizeof(void *));
	for (; node->count < count && !r->bad; node->count++)
		node->children[node->count] = decode(r, node, depth + 1);
	return node;
}

static void adopt(struct file_index *m, git_oid fingerprint, const uint8_t *bytes, size_t size)
{
	struct reader r = { .at = bytes, .left = size - 4 }, tail = { bytes + r.left, 4, false };

	if (memcmp(bytes, MAGIC, strlen(MAGIC)) != 0 ||
	    crc32_z(0, bytes, r.left) != reader_u32(&tail))
		return;
	reader_take(&r, strlen(MAGIC));
	const uint8_t *then = reader_take(&r, OID_BYTES);

	/* Else new checkpoints would go on naming blobs that a lost key sealed. */
	if (!then || memcmp(then, fingerprint.id, OID_BYTES) != 0)
		return;
	struct reader witness = reader_field(&r, 2, PATH_MAX);
	struct node *top = decode(&r, NULL, 0);

	if (r.bad || top->entry.kind != ENTRY_DIR) {
		file_index_drop(m, top);
		return;
	}
	file_index_drop(m, m->top);
	m->top = top;
	m->witness = xstrndup((const char *)witness.at, witness.left);
	m->cache_orphaned = false;
	node_mark(top, NODE_SWEEP);
}

void stat_cache_load(struct file_index *m, const struct store *s)
{
	AUTO_FD int fd = openat(s->dir, name_in_use(m, s), O_RDONLY | O_CLOEXEC);
	struct stat st;

	m->cache_orphaned = true;
	if (fd < 0 || fstat(fd, &st) < 0 || st.st_size < (off_t)sizeof MAGIC + 4)
		return;
	void *map = mmap(NULL, (size_t)st.st_size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, fd, 0);

	if (map == MAP_FAILED)
		return;
	adopt(m, sealing_fingerprint(s), map, (size_t)st.st_size);
	munmap(map, (size_t)st.st_size);
}

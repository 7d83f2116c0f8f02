#include "session/worker/stage/borrow.h"

#include <fcntl.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"

/* RFC 1951, 3.2.4: a stored block has a byte of flags, its length, and that length inverted. */
enum { ZLIB_HEAD = 2, BLOCK_HEAD = 5, BLOCK_LAST = 1 };

/* Returns false at the first block that is compressed. */
static bool list_runs(const struct pack *p, const struct pack_object *blob, struct buf *runs)
{
	struct manifest_run run = { .offset = blob->body + ZLIB_HEAD };
	uint8_t head[BLOCK_HEAD] = { 0 };

	while (head[0] != BLOCK_LAST) {
		if (pread(p->fd, head, sizeof head, (off_t)run.offset) != sizeof head ||
		    head[0] > BLOCK_LAST || (head[1] ^ head[3]) != 0xff ||
		    (head[2] ^ head[4]) != 0xff)
			return false;
		uint64_t length = (uint64_t)head[2] << 8 | head[1];

		run.offset += BLOCK_HEAD;
		run.end += length;
		if (length)
			buf_add(runs, &run, sizeof run);
		run.offset += length;
	}
	return run.end == blob->size && run.offset < p->size;
}

int borrow_blob(const struct store *s, const struct manifest_entry *entry, int lower, struct err *e)
{
	AUTO_BUF struct buf runs = { 0 };
	struct pack_object blob;
	git_oid oid;

	git_oid_fromraw(&oid, entry->oid);
	const struct pack *p = store_locate(s, &oid, &blob);

	if (!p || !list_runs(p, &blob, &runs))
		return 0;
	AUTO_FREE char *name = manifest_large_name(entry), *theirs = xasprintf("%s.pack", p->name);
	AUTO_FREE char *pack = xasprintf("%s" MANIFEST_PACK, name);
	AUTO_FREE char *map = xasprintf("%s" MANIFEST_RUNS, name);

	if (linkat(s->pack_dir, theirs, lower, pack, 0) < 0)
		return 0;
	return file_replace(lower, map, runs.data, runs.len, true, e) < 0 ? -1 : 1;
}

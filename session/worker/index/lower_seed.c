#include "session/worker/index/lower_seed.h"

#include <fcntl.h>
#include <string.h>

#include "base/fd.h"
#include "base/mem.h"
#include "session/overlay/overlay.h"
#include "session/worker/store/sealing.h"

static void fill(const struct manifest *m, const struct manifest_entry *from, struct node *node,
		 size_t depth)
{
	node->stamp = (struct stamp){ OVERLAY_SHOWN | from->inode, from->size, from->modified,
				      from->changed };
	node->entry.kind = S_ISDIR(from->mode)   ? ENTRY_DIR
			   : S_ISLNK(from->mode) ? ENTRY_LINK
						 : ENTRY_FILE;
	node->entry.mode = S_ISLNK(from->mode) ? 0 : from->mode & 07777;
	memcpy(node->entry.oid.id, from->oid, sizeof from->oid);
	if (S_ISDIR(from->mode) || git_oid_is_zero(&node->entry.oid))
		node->flags |= NODE_READ | NODE_CHANGED;
	if (!from->count || depth == TREE_DEPTH_MAX)
		return;
	node->flags |= NODE_SEEDED;
	node->children = xcalloc(from->count, sizeof(void *));
	for (const struct manifest_entry *at = &m->entries[from->first]; node->count < from->count;
	     at++) {
		const char *name = m->names + at->name;

		node->children[node->count] = node_new(node, name, strlen(name));
		fill(m, at, node->children[node->count++], depth + 1);
	}
}

void lower_seed_from(struct file_index *m, const struct manifest *manifest)
{
	fill(manifest, manifest->entries, m->top, 0);
}

/* The blobs need no witness: the store keeps them for as long as the layer lasts. */
void lower_seed(struct file_index *m, const char *lower)
{
	AUTO_FD int dir = open(lower, O_PATH | O_DIRECTORY | O_CLOEXEC);
	__attribute__((cleanup(manifest_close))) struct manifest manifest = { 0 };
	git_oid fingerprint = sealing_fingerprint(m->store);

	m->layered = true;
	if (manifest_open(&manifest, dir, &(struct err){ 0 }) == 0 &&
	    memcmp(manifest.header->fingerprint, fingerprint.id, MANIFEST_OID) == 0)
		lower_seed_from(m, &manifest);
}

/* A change copies up each directory above it, and only those of the lower layer have no size. */
bool lower_seed_intact(struct node *dir, int fd)
{
	bool seeded = dir->flags & NODE_SEEDED;
	struct stat st;

	dir->flags &= ~(uint32_t)NODE_SEEDED;
	return seeded && fstat(fd, &st) == 0 && overlay_is_lower(st.st_ino) && st.st_size == 0;
}

static struct statx_timestamp timestamp_of(int64_t ns)
{
	enum { SECOND = 1000000000 };

	return (struct statx_timestamp){ .tv_sec = ns / SECOND - (ns % SECOND < 0),
					 .tv_nsec = (uint32_t)((ns % SECOND + SECOND) % SECOND) };
}

struct statx lower_seed_status(const struct file_index *m, const struct node *node)
{
	unsigned type = node->entry.kind == ENTRY_LINK ? S_IFLNK : S_IFREG;

	return (struct statx){ .stx_mode = (uint16_t)(type | node->entry.mode),
			       .stx_nlink = 1,
			       .stx_uid = m->owner,
			       .stx_ino = node->stamp.inode,
			       .stx_size = node->stamp.size,
			       .stx_mtime = timestamp_of(node->stamp.modified),
			       .stx_ctime = timestamp_of(node->stamp.changed) };
}

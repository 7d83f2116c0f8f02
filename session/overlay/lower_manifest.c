#include "session/overlay/lower_manifest.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/reader.h"

_Static_assert(sizeof(struct manifest_header) == 64 && sizeof(struct manifest_entry) == 64,
	       "the stored format has no padding");

static bool is_name(const char *name)
{
	size_t length = strnlen(name, NAME_MAX + 1);

	return length && length <= NAME_MAX && !memchr(name, '/', length) &&
	       strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

/* The entries are in the order of a walk by levels, so each has one parent, which comes first. */
static bool is_tree(const struct manifest *m)
{
	uint64_t next = 1;

	for (uint32_t i = 0; i < m->header->count; i++) {
		const struct manifest_entry *at = &m->entries[i];

		if (i >= next || at->name >= m->header->names_size ||
		    (i && !is_name(m->names + at->name)) || at->size > INT64_MAX)
			return false;
		if (S_ISDIR(at->mode)
			    ? at->first != next
			    : !i || at->count || !(S_ISREG(at->mode) || S_ISLNK(at->mode)))
			return false;
		next += at->count;
	}
	return next == m->header->count;
}

int manifest_check(struct manifest *m, const void *bytes, size_t size, struct err *e)
{
	struct reader r = { .at = bytes, .left = size };
	const struct manifest_header *h = (const void *)reader_take(&r, sizeof *h);

	*m = (struct manifest){ .header = h, .size = size };
	if (h && memcmp(h->magic, MANIFEST_MAGIC, sizeof h->magic) == 0) {
		m->entries = (const void *)reader_take(&r, h->count * sizeof *m->entries);
		m->names = (const char *)reader_take(&r, h->names_size);
		if (!r.bad && !r.left && h->names_size && !m->names[h->names_size - 1] &&
		    is_tree(m))
			return 0;
	}
	*m = (struct manifest){ 0 };
	return err_set(e, 0, "the list of its shared files is damaged, or of a newer version");
}

int manifest_open(struct manifest *m, int dir, struct err *e)
{
	AUTO_FD int fd = openat(dir, MANIFEST_FILE, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return err_set(e, errno, "open the list of its shared files");
	size_t size = (size_t)st.st_size;
	void *map = size ? mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0) : NULL;

	if (map == MAP_FAILED)
		return err_set(e, errno, "read the list of its shared files");
	if (manifest_check(m, map, size, e) == 0)
		return 0;
	munmap(map, size);
	return -1;
}

void manifest_close(struct manifest *m)
{
	if (m->header)
		munmap((void *)m->header, m->size);
	*m = (struct manifest){ 0 };
}

const struct manifest_entry *manifest_find(const struct manifest *m,
					   const struct manifest_entry *dir, const char *name)
{
	for (uint32_t low = dir->first, high = low + dir->count; low < high;) {
		uint32_t middle = low + (high - low) / 2;
		int order = strcmp(name, m->names + m->entries[middle].name);

		if (order == 0)
			return &m->entries[middle];
		if (order < 0)
			high = middle;
		else
			low = middle + 1;
	}
	return NULL;
}

char *manifest_large_name(const struct manifest_entry *entry)
{
	return xasprintf("%" PRIx32 "-%" PRIx64 "-%" PRIx64 "-%" PRIx64, entry->inode, entry->size,
			 (uint64_t)entry->modified, (uint64_t)entry->changed);
}

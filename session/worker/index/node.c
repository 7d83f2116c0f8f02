#include "session/worker/index/node.h"

#include <fcntl.h>
#include <stddef.h>
#include <string.h>
#include <time.h>

#include "base/dir.h"
#include "base/mem.h"
#include "session/worker/store/progress.h"

#define SECOND INT64_C(1000000000)

struct node *node_new(struct node *parent, const char *name, size_t length)
{
	struct node *node = xcalloc(1, sizeof *node + length + 1);

	memcpy(node->name, name, length);
	node->entry = (struct entry){ .name = node->name, .live = true };
	node->parent = parent;
	return node;
}

struct node *node_of(const struct entry *entry)
{
	return (struct node *)entry;
}

struct listing node_listing(const struct node *dir)
{
	return (struct listing){ .items = (const void *)dir->children, .count = dir->count };
}

struct node *node_child(const struct node *dir, const char *name)
{
	struct listing l = node_listing(dir);

	return node_of(listing_find(&l, name));
}

struct node *node_find(struct node *top, const char *path)
{
	AUTO_STRV struct strv parts = { 0 };

	strv_split(&parts, path, "/");
	for (size_t i = 0; top && i < parts.count; i++)
		top = node_child(top, parts.items[i]);
	return top;
}

void node_path(const struct node *node, struct buf *out)
{
	if (!node->parent) {
		buf_resize(out, 0);
		return;
	}
	node_path(node->parent, out);
	if (out->len)
		buf_putc(out, '/');
	buf_puts(out, node->name);
}

int node_open(int top, const struct node *dir)
{
	AUTO_BUF struct buf path = { 0 };

	node_path(dir, &path);
	return dir_open_beneath(top, path.data);
}

void node_mark(struct node *node, uint32_t flags)
{
	node->flags |= flags;
	for (node = node->parent; node; node = node->parent)
		node->flags |= NODE_BELOW;
}

int stamp_read(int dir, const char *name, struct statx *st)
{
	progress_note();
	return statx(dir, name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_EMPTY_PATH,
		     STATX_BASIC_STATS, st);
}

/* Wraps around for the absurd times that anyone can give a file. */
static int64_t nanoseconds(const struct statx_timestamp *time)
{
	return (int64_t)((uint64_t)time->tv_sec * SECOND + time->tv_nsec);
}

struct stamp stamp_of(const struct statx *st)
{
	return (struct stamp){ .inode = st->stx_ino,
			       .size = st->stx_size,
			       .modified = nanoseconds(&st->stx_mtime),
			       .changed = nanoseconds(&st->stx_ctime) };
}

bool stamp_same(const struct stamp *a, const struct stamp *b)
{
	return memcmp(a, b, sizeof *a) == 0;
}

int64_t stamp_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME_COARSE, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

bool stamp_racy(const struct stamp *stamp, int64_t now)
{
	/* Round times suggest a filesystem that keeps no better: FAT's step is two seconds. */
	int64_t tick = stamp->changed % (SECOND / 100) ? SECOND / 100 : 2 * SECOND;

	return stamp->changed > now - tick;
}

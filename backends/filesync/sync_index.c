#include "backends/filesync/sync_index.h"

#include <string.h>
#include <sys/random.h>

#include "base/mem.h"

static int64_t nanoseconds(struct timespec at)
{
	return (int64_t)((uint64_t)at.tv_sec * 1000000000 + (uint64_t)at.tv_nsec);
}

struct sync_stat sync_stat_of(const struct stat *st)
{
	/* A directory's entries have records of their own. */
	if (S_ISDIR(st->st_mode))
		return (struct sync_stat){ .mode = st->st_mode };
	return (struct sync_stat){ st->st_mode, st->st_ino, st->st_size, nanoseconds(st->st_mtim),
				   nanoseconds(st->st_ctim) };
}

bool sync_stat_same(const struct sync_stat *a, const struct sync_stat *b)
{
	return a->mode == b->mode && a->inode == b->inode && a->size == b->size &&
	       a->written == b->written && a->changed == b->changed;
}

/* FNV-1a from a random start, so that a guest cannot choose names that collide. */
static struct record **bucket(const struct sync_index *sync_index, const char *path, size_t size)
{
	uint64_t hash = sync_index->seed;

	for (size_t i = 0; i < size; i++)
		hash = (hash ^ (unsigned char)path[i]) * 0x100000001b3;
	return &sync_index->buckets[(hash ^ hash >> 32) & (sync_index->width - 1)];
}

static void hang(struct sync_index *sync_index, struct record *r)
{
	struct record **head = bucket(sync_index, r->path, strlen(r->path));

	r->next_alike = *head;
	*head = r;
}

static void widen(struct sync_index *sync_index)
{
	AUTO_FREE struct record **old = sync_index->buckets;
	size_t width = sync_index->width;

	if (getrandom(&sync_index->seed, sizeof sync_index->seed, GRND_NONBLOCK) < 0)
		sync_index->seed = 0xcbf29ce484222325;
	sync_index->width = width ? 2 * width : 1024;
	sync_index->buckets = xcalloc(sync_index->width, sizeof *sync_index->buckets);
	for (size_t i = 0; i < width; i++) {
		for (struct record *r = old[i], *next; r; r = next) {
			next = r->next_alike;
			hang(sync_index, r);
		}
	}
}

static struct record *find(const struct sync_index *sync_index, const char *path, size_t size)
{
	struct record *r = sync_index->width ? *bucket(sync_index, path, size) : NULL;

	while (r && (strncmp(r->path, path, size) != 0 || r->path[size]))
		r = r->next_alike;
	return r;
}

static struct record *get(struct sync_index *sync_index, const char *path, size_t size)
{
	struct record *r = find(sync_index, path, size);

	if (r)
		return r;
	const char *slash = memrchr(path, '/', size);

	r = xcalloc(1, sizeof *r + size + 1);
	memcpy(r->path, path, size);
	if (slash) {
		r->parent = get(sync_index, path, (size_t)(slash - path));
		LIST_INSERT_HEAD(&r->parent->children, r, sibling);
	}
	if (++sync_index->count > sync_index->width)
		widen(sync_index);
	hang(sync_index, r);
	return r;
}

struct record *sync_index_get(struct sync_index *sync_index, const char *path)
{
	return get(sync_index, path, strlen(path));
}

void sync_index_sweep(struct sync_index *sync_index, bool (*visit)(void *arg, struct record *r),
		      void *arg)
{
	for (size_t i = 0; i < sync_index->width; i++) {
		for (struct record **at = &sync_index->buckets[i], *r; (r = *at);) {
			if (!visit(arg, r) || !LIST_EMPTY(&r->children)) {
				at = &r->next_alike;
				continue;
			}
			*at = r->next_alike;
			if (r->parent)
				LIST_REMOVE(r, sibling);
			sync_index->count--;
			free(r);
		}
	}
}

void sync_index_free(struct sync_index *sync_index)
{
	for (size_t i = 0; i < sync_index->width; i++) {
		for (struct record *r = sync_index->buckets[i], *next; r; r = next) {
			next = r->next_alike;
			free(r);
		}
	}
	free(sync_index->buckets);
	*sync_index = (struct sync_index){ 0 };
}

void record_queue(struct record *r, struct queue *queue)
{
	if (r->queue == queue)
		return;
	if (r->queue)
		TAILQ_REMOVE(r->queue, r, turn);
	r->queue = queue;
	if (queue)
		TAILQ_INSERT_TAIL(queue, r, turn);
}

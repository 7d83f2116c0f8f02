#include "backends/filesync/sync_index.h"

#include <string.h>
#include <sys/random.h>

#include "base/mem.h"

static int64_t nanoseconds(struct timespec at)
{
	return (int64_t)((uint64_t)at.tv_sec * 1000000000 + (uint64_t)at.tv_nsec);
}

struct sight sight_of(const struct stat *st)
{
	/* A directory's entries have records of their own. */
	if (S_ISDIR(st->st_mode))
		return (struct sight){ .mode = st->st_mode };
	return (struct sight){ st->st_mode, st->st_ino, st->st_size, nanoseconds(st->st_mtim),
			       nanoseconds(st->st_ctim) };
}

bool sight_same(const struct sight *a, const struct sight *b)
{
	return a->mode == b->mode && a->inode == b->inode && a->size == b->size &&
	       a->written == b->written && a->changed == b->changed;
}

/* FNV-1a from a random start, so that a guest cannot choose names that collide. */
static struct record **bucket(const struct roll *roll, const char *path, size_t size)
{
	uint64_t hash = roll->seed;

	for (size_t i = 0; i < size; i++)
		hash = (hash ^ (unsigned char)path[i]) * 0x100000001b3;
	return &roll->buckets[(hash ^ hash >> 32) & (roll->width - 1)];
}

static void hang(struct roll *roll, struct record *r)
{
	struct record **head = bucket(roll, r->path, strlen(r->path));

	r->next_alike = *head;
	*head = r;
}

static void widen(struct roll *roll)
{
	AUTO_FREE struct record **old = roll->buckets;
	size_t width = roll->width;

	if (getrandom(&roll->seed, sizeof roll->seed, GRND_NONBLOCK) < 0)
		roll->seed = 0xcbf29ce484222325;
	roll->width = width ? 2 * width : 1024;
	roll->buckets = xcalloc(roll->width, sizeof *roll->buckets);
	for (size_t i = 0; i < width; i++) {
		for (struct record *r = old[i], *next; r; r = next) {
			next = r->next_alike;
			hang(roll, r);
		}
	}
}

static struct record *find(const struct roll *roll, const char *path, size_t size)
{
	struct record *r = roll->width ? *bucket(roll, path, size) : NULL;

	while (r && (strncmp(r->path, path, size) != 0 || r->path[size]))
		r = r->next_alike;
	return r;
}

static struct record *get(struct roll *roll, const char *path, size_t size)
{
	struct record *r = find(roll, path, size);

	if (r)
		return r;
	const char *slash = memrchr(path, '/', size);

	r = xcalloc(1, sizeof *r + size + 1);
	memcpy(r->path, path, size);
	if (slash) {
		r->parent = get(roll, path, (size_t)(slash - path));
		LIST_INSERT_HEAD(&r->parent->children, r, sibling);
	}
	if (++roll->count > roll->width)
		widen(roll);
	hang(roll, r);
	return r;
}

struct record *roll_get(struct roll *roll, const char *path)
{
	return get(roll, path, strlen(path));
}

void roll_sweep(struct roll *roll, bool (*visit)(void *arg, struct record *r), void *arg)
{
	for (size_t i = 0; i < roll->width; i++) {
		for (struct record **at = &roll->buckets[i], *r; (r = *at);) {
			if (!visit(arg, r) || !LIST_EMPTY(&r->children)) {
				at = &r->next_alike;
				continue;
			}
			*at = r->next_alike;
			if (r->parent)
				LIST_REMOVE(r, sibling);
			roll->count--;
			free(r);
		}
	}
}

void roll_free(struct roll *roll)
{
	for (size_t i = 0; i < roll->width; i++) {
		for (struct record *r = roll->buckets[i], *next; r; r = next) {
			next = r->next_alike;
			free(r);
		}
	}
	free(roll->buckets);
	*roll = (struct roll){ 0 };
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

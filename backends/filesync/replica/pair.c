/* The tree of names that a replica knows, and the files that they were. */
#include <search.h>
#include <string.h>

#include "backends/filesync/replica/private.h"
#include "base/mem.h"

static int by_name(const void *a, const void *b)
{
	return strcmp(((const struct pair *)a)->name, ((const struct pair *)b)->name);
}

static struct pair *make(struct replica *r, const char *name)
{
	size_t size = strlen(name) + 1;
	struct pair *p = xcalloc(1, sizeof *p + size);

	p->name = memcpy(p + 1, name, size);
	r->count++;
	return p;
}

static void adopt(struct pair *parent, struct pair *p)
{
	p->parent = parent;
	LIST_INSERT_HEAD(&parent->children, p, sibling);
	if (!tsearch(p, &parent->names, by_name))
		abort();
}

static void disown(struct pair *p)
{
	tdelete(p, &p->parent->names, by_name);
	LIST_REMOVE(p, sibling);
}

struct pair *pair_root(struct replica *r)
{
	return r->root ? r->root : (r->root = make(r, ""));
}

struct pair *pair_child(const struct pair *parent, const char *name)
{
	struct pair *const *found = tfind(&(struct pair){ .name = name }, &parent->names, by_name);

	return found ? *found : NULL;
}

struct pair *pair_add(struct replica *r, struct pair *parent, const char *name)
{
	struct pair *p = pair_child(parent, name);

	if (!p)
		adopt(parent, p = make(r, name));
	return p;
}

struct pair *pair_at(struct replica *r, const char *path, bool add)
{
	AUTO_FREE char *copy = xstrdup(path);
	struct pair *p = pair_root(r);

	for (char *rest = copy, *name; p && (name = strsep(&rest, "/"));)
		if (*name)
			p = add ? pair_add(r, p, name) : pair_child(p, name);
	return p;
}

char *pair_path(const struct pair *p)
{
	size_t size = !p->parent;

	for (const struct pair *at = p; at->parent; at = at->parent)
		size += strlen(at->name) + 1;
	char *path = xcalloc(1, size--);

	for (; p->parent; p = p->parent) {
		size -= strlen(p->name);
		memcpy(path + size, p->name, strlen(p->name));
		if (size)
			path[--size] = '/';
	}
	return path;
}

bool pair_within(const struct pair *p, const struct pair *top)
{
	while (p && p != top)
		p = p->parent;
	return p != NULL;
}

void pair_queue(struct pair *p, struct pairs *queue)
{
	if (p->queue)
		TAILQ_REMOVE(p->queue, p, turn);
	p->queue = queue;
	if (queue)
		TAILQ_INSERT_TAIL(queue, p, turn);
}

static struct pair **bucket(const struct replica *r, enum side side, const struct stamp *file)
{
	return &r->by_inode[side][(file->inode * 0x9e3779b97f4a7c15 >> 32) & (r->width - 1)];
}

static void hang(struct replica *r, struct pair *p, enum side side)
{
	struct pair **head = bucket(r, side, &p->agreed[side]);

	p->next_alike[side] = *head;
	*head = p;
}

static void widen(struct replica *r)
{
	size_t width = r->width;

	r->width = width ? 4 * width : 1024;
	for (enum side side = HOST; side <= COPY; side++) {
		AUTO_FREE struct pair **old = r->by_inode[side];

		r->by_inode[side] = xcalloc(r->width, sizeof *r->by_inode[side]);
		for (size_t i = 0; i < width; i++) {
			for (struct pair *p = old[i], *next; p; p = next) {
				next = p->next_alike[side];
				hang(r, p, side);
			}
		}
	}
}

struct pair *pair_by_inode(const struct replica *r, enum side side, const struct stamp *file,
			   const struct pair *after)
{
	struct pair *p = after ? after->next_alike[side] : r->width ? *bucket(r, side, file) : NULL;

	while (p && !stamp_same_file(&p->agreed[side], file))
		p = p->next_alike[side];
	return p;
}

static void set_stamp(struct replica *r, struct pair *p, enum side side, struct stamp stamp)
{
	struct stamp *own = &p->agreed[side];
	bool stays = own->mode && stamp.mode && own->inode == stamp.inode;

	if (r->count >= r->width)
		widen(r);
	if (own->mode && !stays) {
		struct pair **at = bucket(r, side, own);

		while (*at != p)
			at = &(*at)->next_alike[side];
		*at = p->next_alike[side];
	}
	*own = stamp;
	if (own->mode && !stays)
		hang(r, p, side);
}

void pair_agree(struct replica *r, struct pair *p, const struct stamp both[2])
{
	set_stamp(r, p, HOST, both[HOST]);
	set_stamp(r, p, COPY, both[COPY]);
	journal_agreed(r, p);
}

static void clear(struct replica *r, struct pair *p)
{
	struct pair *child;

	LIST_FOREACH (child, &p->children, sibling)
		clear(r, child);
	observe_forget(r, p);
	for (enum side side = HOST; side <= COPY; side++) {
		set_stamp(r, p, side, (struct stamp){ 0 });
		p->torn[side] = false;
	}
	p->digest = 0;
	p->database = p->read = false;
}

void pair_forget(struct replica *r, struct pair *p)
{
	if (p->agreed[HOST].mode)
		journal_forgotten(r, p);
	clear(r, p);
}

static void swap_children(struct pair *one, struct pair *two)
{
	struct pair *both[] = { one, two }, *firsts[2], *child;
	void *names = one->names;

	one->names = two->names;
	two->names = names;
	for (size_t i = 0; i < 2; i++)
		firsts[i] = LIST_FIRST(&both[1 - i]->children);
	for (size_t i = 0; i < 2; i++) {
		LIST_INIT(&both[i]->children);
		for (struct pair *next = firsts[i]; (child = next);) {
			next = LIST_NEXT(child, sibling);
			child->parent = both[i];
			LIST_INSERT_HEAD(&both[i]->children, child, sibling);
		}
	}
}

void pair_move(struct replica *r, struct pair *from, struct pair *to)
{
	journal_moved(r, from, to);
	clear(r, to);
	for (enum side side = HOST; side <= COPY; side++) {
		set_stamp(r, to, side, from->agreed[side]);
		to->written[side] |= from->written[side];
		to->closed[side] |= from->closed[side];
		to->torn[side] = from->torn[side];
	}
	to->digest = from->digest;
	to->database = from->database;
	to->stale |= from->stale;
	observe_move(r, from, to);
	swap_children(from, to);
	clear(r, from);
}

static void sweep(struct replica *r, struct pair *p, bool all)
{
	for (struct pair *child = LIST_FIRST(&p->children), *next; child; child = next) {
		next = LIST_NEXT(child, sibling);
		sweep(r, child, all);
	}
	if (!all && (!p->parent || p->agreed[HOST].mode || p->queue || p->watch[HOST] ||
		     p->watch[COPY] || p->read_watch || !LIST_EMPTY(&p->children)))
		return;
	if (p->parent)
		disown(p);
	r->count--;
	free(p);
}

void pair_sweep(struct replica *r, bool all)
{
	sweep(r, pair_root(r), all);
	r->swept = r->count;
	if (all)
		r->root = NULL;
}

/* The tree of names that a replica knows, and the files that they were. */
#include <string.h>

#include "base/mem.h"
#include "session/filesync/private.h"

void pair_free(void *pair)
{
	dict_free(&((struct pair *)pair)->children);
	free(pair);
}

struct pair *pair_child(const struct pair *parent, const char *name)
{
	return dict_value(&parent->children, name);
}

struct pair *pair_add(struct replica *r, struct pair *parent, const char *name)
{
	struct pair *p = pair_child(parent, name);

	if (p)
		return p;
	p = xmemdup(&(struct pair){ .parent = parent }, sizeof *p);
	p->name = dict_put(&parent->children, name, p, pair_free)->key;
	r->count++;
	return p;
}

struct pair *pair_at(struct pair *p, const char *path, struct replica *adding)
{
	AUTO_FREE char *copy = xstrdup(path);

	for (char *rest = copy, *name; p && (name = strsep(&rest, "/"));)
		if (*name)
			p = adding ? pair_add(adding, p, name) : pair_child(p, name);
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
	DICT_FOREACH (child, &p->children)
		clear(r, child->value);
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
		journal_moved(r, p, NULL);
	clear(r, p);
}

static void give_children(struct pair *p, struct dict children)
{
	p->children = children;
	DICT_FOREACH (child, &children)
		((struct pair *)child->value)->parent = p;
}

void pair_move(struct replica *r, struct pair *from, struct pair *to)
{
	struct dict replaced = to->children;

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
	give_children(to, from->children);
	give_children(from, replaced);
	clear(r, from);
}

static void sweep(struct replica *r, struct pair *p)
{
	DICT_FOREACH (child, &p->children)
		sweep(r, child->value);
	if (!p->parent || p->agreed[HOST].mode || p->queue || p->watch[HOST] || p->watch[COPY] ||
	    p->read_watch || p->children.count)
		return;
	dict_remove(&p->parent->children, p->name);
	r->count--;
}

void pair_sweep(struct replica *r)
{
	sweep(r, r->root);
	r->swept = r->count;
}

#include <fcntl.h>
#include <limits.h>
#include <search.h>
#include <string.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "session/worker/past/past.h"

static int by_name(const void *a, const void *b)
{
	return strcmp(((const struct past_node *)a)->name, ((const struct past_node *)b)->name);
}

static char *path_of(const struct past_node *node, bool now)
{
	size_t size = 0;

	for (const struct past_node *n = node; n->home; n = now ? n->home : n->parent)
		size += strlen(now ? n->home_name : n->name) + 1;
	char *path = xcalloc(size + 1, 1);

	for (const struct past_node *n = node; n->home; n = now ? n->home : n->parent) {
		const char *name = now ? n->home_name : n->name;
		bool last = n == node;

		size -= strlen(name) + 1;
		*stpcpy(path + size, name) = last ? '\0' : '/';
	}
	return path;
}

char *past_node_home(const struct past_node *node)
{
	return path_of(node, true);
}

char *past_node_path(const struct past_node *node)
{
	return path_of(node, false);
}

static void look_at(struct past_node *node)
{
	if (node->home && !S_ISDIR(node->home->found.mode))
		return;
	AUTO_FREE char *path = past_node_home(node);
	struct stat st;

	if (node->past->aim != PAST_OF_A_SCAN && status_read(node->past->root, path, &st) == 0) {
		node->found = status_of(&st);
	} else if (node->past->aim == PAST_OF_A_SCAN || errno != ENAMETOOLONG) {
		node->unseen = true;
		node->found.mode = S_IFDIR | S_IRWXU;
	}
}

struct past_node *past_node_new(struct past *p, struct past_node *dir, const char *name)
{
	struct past_node *node = xcalloc(1, sizeof *node + strlen(name) + 1);

	*node = (struct past_node){ .past = p, .home = dir, .parent = dir, .next = p->all };
	node->number = p->all ? p->all->number + 1 : 0;
	node->name = memcpy(node->home_name, name, strlen(name) + 1);
	node->rewind.arg = p->all = node;
	look_at(node);
	rewind_reset(&node->rewind, &node->found);
	node->directory_mode = S_ISDIR(node->found.mode) ? node->found.mode : 0;
	return node;
}

static struct past_node **slot_of(const struct past_node *dir, const char *name)
{
	return tfind(&(struct past_node){ .name = name }, &dir->children, by_name);
}

struct past_node *past_node_find(const struct past_node *dir, const char *name)
{
	struct past_node **slot = slot_of(dir, name);

	return slot ? *slot : NULL;
}

struct past_node *past_node_child(struct past_node *dir, const char *name)
{
	struct past_node *node = past_node_find(dir, name);

	if (node)
		return node;
	node = past_node_new(dir->past, dir, name);
	if (!tsearch(node, &dir->children, by_name))
		abort();
	return node;
}

struct past_node *past_node_at(struct past *p, const char *path)
{
	AUTO_FREE char *copy = xstrdup(path);
	struct past_node *node = p->top;

	for (char *rest = *copy ? copy : NULL, *name; (name = strsep(&rest, "/"));)
		node = past_node_child(node, name);
	return node;
}

void past_node_add_all(struct past_node *dir)
{
	if (!S_ISDIR(dir->found.mode))
		return;
	AUTO_FREE char *path = past_node_home(dir);
	AUTO_FD int fd = dir_open_beneath(dir->past->root, path);
	AUTO_STRV struct strv names = { 0 };

	if (fd >= 0)
		dir_list(fd, &names);
	for (size_t i = 0; i < names.count; i++)
		past_node_child(dir, names.items[i]);
}

static void collect(const void *slot, VISIT when, void *arg)
{
	struct past_nodes *list = arg;

	if (when != postorder && when != leaf)
		return;
	list->items = xgrow(list->items, &list->room, list->count, sizeof(void *));
	list->items[list->count++] = *(struct past_node *const *)slot;
}

struct past_nodes past_node_children(const struct past_node *dir)
{
	struct past_nodes list = { 0 };

	twalk_r(dir->children, collect, &list);
	return list;
}

void past_nodes_free(struct past_nodes *list)
{
	free(list->items);
}

void past_node_swap(struct past_node *a, struct past_node *b)
{
	struct past_node **at_a = slot_of(a->parent, a->name), **at_b = slot_of(b->parent, b->name);
	struct past_node *parent = a->parent;
	const char *name = a->name;

	*at_a = b;
	*at_b = a;
	a->parent = b->parent;
	a->name = b->name;
	b->parent = parent;
	b->name = name;
}

bool past_node_moved(const struct past_node *node)
{
	return node->parent != node->home || strcmp(node->name, node->home_name) != 0;
}

static void keep(UNUSED void *node)
{
}

void past_node_free_all(struct past *p)
{
	while (p->all) {
		AUTO_FREE struct past_node *node = p->all;

		p->all = node->next;
		tdestroy(node->children, keep);
		rewind_free(&node->rewind);
	}
	p->top = NULL;
}

int past_node_read_present(const void *arg, struct buf *out, struct err *e)
{
	const struct past_node *node = arg;
	AUTO_FREE char *path = past_node_home(node);
	const char *name;
	AUTO_FD int dir = dir_open_parent(node->past->root, path, &name);

	if (dir < 0)
		return err_set(e, errno, "open its directory");
	if (!S_ISLNK(node->found.mode))
		return file_read_beneath(dir, name, LOG_SEALED_MAX, out, e);
	ssize_t got = readlinkat(dir, name, buf_reserve(out, PATH_MAX), PATH_MAX);

	if (got < 0)
		return err_set(e, errno, "read it");
	buf_resize(out, out->len + (size_t)got);
	return 0;
}

int past_node_open(const struct past_node *node, struct err *e)
{
	const struct version *v = &node->rewind.now;

	if (v->source == FROM_IMAGE) {
		struct log_entry entry = changelog_entry(v->image);

		if (entry.image == IMAGE_COPY || entry.image == IMAGE_LINK)
			return changelog_open_image(node->past->log, &entry, e);
	}
	if (v->source != FROM_PRESENT || !S_ISREG(v->status.mode))
		return err_set(e, ENOBUFS, "open it");
	AUTO_FREE char *path = past_node_home(node);
	const char *name;
	AUTO_FD int dir = dir_open_parent(node->past->root, path, &name);
	int fd = dir < 0 ? -1 : file_open_beneath(dir, name, O_RDONLY, 0);

	return fd < 0 ? err_set(e, errno, "open it") : fd;
}

bool past_node_rewritten(const struct past_node *node)
{
	const struct version *v = &node->rewind.now;

	if ((v->status.mode & S_IFMT) != (node->found.mode & S_IFMT))
		return true;
	return version_has_bytes(v) &&
	       (v->source != FROM_PRESENT || v->status.size != node->found.size);
}

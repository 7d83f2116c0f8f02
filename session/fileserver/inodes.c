#include "session/fileserver/inodes.h"

#include <string.h>

#include "base/mem.h"

enum { FIRST_BUCKETS = 1024, DEPTH_MAX = 4096 };

uint64_t inodes_mix(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 29;
}

static struct dentry **name_bucket(const struct inodes *all, const struct inode *parent,
				   const char *name)
{
	uint64_t hash = parent->id;

	while (*name)
		hash = inodes_mix(hash, (unsigned char)*name++);
	return &all->by_name[hash & (all->buckets - 1)];
}

static struct inode **id_bucket(const struct inodes *all, uint64_t id)
{
	return &all->by_id[id & (all->buckets - 1)];
}

static void link_entry(struct inodes *all, struct dentry *entry)
{
	struct dentry **bucket = name_bucket(all, entry->parent, entry->name);

	entry->next = *bucket;
	*bucket = entry;
}

static void link_node(struct inodes *all, struct inode *node)
{
	node->next = *id_bucket(all, node->id);
	*id_bucket(all, node->id) = node;
}

static void resize(struct inodes *all, size_t buckets)
{
	struct inode **old = all->by_id;
	size_t old_count = all->buckets;

	free(all->by_name);
	all->buckets = buckets;
	all->by_id = xcalloc(buckets, sizeof(struct inode *));
	all->by_name = xcalloc(buckets, sizeof(struct dentry *));
	for (size_t i = 0; i < old_count; i++) {
		for (struct inode *node = old[i], *next; node; node = next) {
			next = node->next;
			link_node(all, node);
			for (struct dentry *entry = node->names; entry; entry = entry->alias)
				link_entry(all, entry);
		}
	}
	free(old);
}

void inodes_init(struct inodes *all, void (*freeing)(void *arg, struct inode *node), void *arg)
{
	*all = (struct inodes){ .freeing = freeing, .arg = arg };
	resize(all, FIRST_BUCKETS);
	all->root = inodes_add(all, NODE_ROOT);
	all->root->holds++;
}

struct inode *inodes_get(const struct inodes *all, uint64_t id)
{
	struct inode *node = *id_bucket(all, id);

	while (node && node->id != id)
		node = node->next;
	return node;
}

struct inode *inodes_add(struct inodes *all, uint64_t id)
{
	struct inode *node = inodes_get(all, id);

	if (node)
		return node;
	if (++all->count > all->buckets)
		resize(all, all->buckets * 4);
	node = xcalloc(1, sizeof *node);
	node->id = id;
	link_node(all, node);
	return node;
}

static struct dentry *find_entry(const struct inodes *all, const struct inode *parent,
				 const char *name)
{
	struct dentry *entry = *name_bucket(all, parent, name);

	while (entry && (entry->parent != parent || strcmp(entry->name, name) != 0))
		entry = entry->next;
	return entry;
}

struct inode *inodes_child(const struct inodes *all, const struct inode *parent, const char *name)
{
	const struct dentry *entry = find_entry(all, parent, name);

	return entry ? entry->node : NULL;
}

/* Returns its parent, which is left for the caller to collect. */
static struct inode *drop_entry(struct inodes *all, struct dentry *entry)
{
	struct dentry **link = name_bucket(all, entry->parent, entry->name);
	struct inode *parent = entry->parent;

	while (*link != entry)
		link = &(*link)->next;
	*link = entry->next;
	for (link = &entry->node->names; *link != entry;)
		link = &(*link)->alias;
	*link = entry->alias;
	parent->holds--;
	free(entry);
	return parent;
}

void inodes_name(struct inodes *all, struct inode *parent, const char *name, struct inode *node)
{
	struct dentry *entry = find_entry(all, parent, name);
	size_t size = strlen(name) + 1;

	if (entry && node && entry == node->names)
		return;
	if (entry)
		drop_entry(all, entry);
	if (!node)
		return;
	entry = xcalloc(1, sizeof *entry + size);
	*entry = (struct dentry){ .alias = node->names, .parent = parent, .node = node };
	memcpy(entry->name, name, size);
	node->names = entry;
	parent->holds++;
	link_entry(all, entry);
}

void inodes_move(struct inodes *all, struct inode *parent, const char *name, struct inode *node)
{
	inodes_name(all, parent, name, node);
	while (node->names->alias)
		drop_entry(all, node->names->alias);
}

/* Only the last name's parent is followed up; another's goes when the kernel forgets it. */
void inodes_collect(struct inodes *all, struct inode *node)
{
	while (node && !node->lookups && !node->holds) {
		struct inode **link = id_bucket(all, node->id), *parent = NULL;

		while (node->names)
			parent = drop_entry(all, node->names);
		while (*link != node)
			link = &(*link)->next;
		*link = node->next;
		all->count--;
		all->freeing(all->arg, node);
		free(node);
		node = parent;
	}
}

/* Writes a name before `end`, and a slash before that unless it is the first. */
static char *prepend(const char *start, char *end, const char *name)
{
	size_t size = strlen(name);

	end = memcpy(end - size, name, size); /* NOLINT(bugprone-not-null-terminated-result) */
	if (end > start)
		*--end = '/';
	return end;
}

char *inodes_path(const struct inodes *all, const struct inode *node, const char *name)
{
	size_t size = name ? strlen(name) + 1 : 0, depth = 0;

	/* Renames on the host, heard of out of order, can make a loop. */
	for (const struct inode *at = node; at != all->root; at = at->names->parent) {
		if (!at->names || ++depth > DEPTH_MAX)
			return NULL;
		size += strlen(at->names->name) + 1;
	}
	char *path = xcalloc(1, size + 1), *end = path + (size ? size - 1 : 0);

	if (name)
		end = prepend(path, end, name);
	for (; node != all->root; node = node->names->parent)
		end = prepend(path, end, node->names->name);
	return path;
}

#include "session/worker/past/past_tree.h"

#include <string.h>

#include "base/fd.h"
#include "base/mem.h"
#include "session/worker/store/sealing.h"

enum { RULES_FLAGS = NODE_KEPT | NODE_COVERED | NODE_IN_GIT | NODE_PARTIAL };

struct building {
	const struct past *past;
	const struct file_index *file_index;
	struct store *store;
};

static const struct node *seen_at(const struct building *b, const struct past_node *node,
				  bool *hidden)
{
	if (!node->home)
		return b->file_index->top;
	const struct node *dir = seen_at(b, node->home, hidden);

	*hidden |= dir && dir->entry.kind == ENTRY_OUT;
	return dir ? node_child(dir, node->home_name) : NULL;
}

static void leave_out(struct node *made, int reason)
{
	made->entry =
		(struct entry){ .name = made->name, .kind = ENTRY_OUT, .mode = (uint16_t)reason };
}

static void copy_seen(struct node *made, const struct node *seen)
{
	made->entry = seen->entry;
	made->entry.name = made->name;
	made->flags = seen->flags & RULES_FLAGS;
}

/* Sets what kind of thing it is, and no more. */
static void sketch(const struct building *b, const struct past_node *node, struct node *made)
{
	uint32_t mode = node->rewind.now.status.mode;
	bool hidden = false;
	const struct node *seen = seen_at(b, node, &hidden);

	if (seen)
		copy_seen(made, seen);
	else if (hidden)
		leave_out(made, OUT_SKIPPED);
	if (!node->touched && (node->unseen || !past_node_rewritten(node)))
		return;
	if (S_ISDIR(mode) && made->entry.kind == ENTRY_OUT && seen && S_ISDIR(node->found.mode) &&
	    made->entry.mode != OUT_LARGE && made->entry.mode != OUT_SPECIAL)
		return;
	made->entry.kind = S_ISDIR(mode)   ? ENTRY_DIR
			   : S_ISLNK(mode) ? ENTRY_LINK
			   : mode          ? ENTRY_FILE
					   : ENTRY_NONE;
	made->entry.mode = S_ISLNK(mode) ? 0 : mode & 07777;
}

static int store_file(const struct building *b, const struct past_node *node, struct node *made,
		      struct err *e)
{
	const struct version *v = &node->rewind.now;
	struct store *s = b->store;
	bool hidden = false;
	const struct node *seen = seen_at(b, node, &hidden);
	AUTO_BUF struct buf bytes = { 0 };
	struct err why = { 0 };

	if (v->source == FROM_PRESENT && seen && seen->entry.kind == made->entry.kind &&
	    seen->stamp.size == v->status.size)
		return 0;
	AUTO_FD int fd = v->status.size > LOG_SEALED_MAX ? past_node_open(node, &why) : -1;
	AUTO_FREE char *path = past_node_path(node);

	if (fd >= 0)
		return pack_writer_add_file(s->writer, s->deflater, fd, v->status.size,
					    &made->entry.oid, e);
	if (rewind_read(&b->past->rewinder, &node->rewind, &bytes, &why) < 0) {
		leave_out(made, OUT_UNREADABLE);
		return 0;
	}
	if (made->entry.kind == ENTRY_FILE)
		return sealing_put(s, path, seen ? &seen->entry.oid : NULL, bytes.data, bytes.len,
				   &made->entry.oid, e);
	return store_put(s, GIT_OBJECT_BLOB, bytes.data, bytes.len, &made->entry.oid, e);
}

static int by_name(const void *a, const void *b)
{
	return strcmp((*(struct node *const *)a)->name, (*(struct node *const *)b)->name);
}

static void add_children(const struct building *b, const struct past_node *dir, struct node *made)
{
	AUTO_PAST_NODES struct past_nodes changed = past_node_children(dir);
	bool hidden = false;
	const struct node *seen = seen_at(b, dir, &hidden);
	size_t most = changed.count + (seen ? seen->count : 0);

	made->children = xcalloc(most + 1, sizeof(void *));
	for (size_t i = 0; i < most; i++) {
		const struct node *same =
			i < changed.count ? NULL : seen->children[i - changed.count];
		const char *name = same ? same->name : changed.items[i]->name;

		if (same && past_node_find(dir, name))
			continue;
		AUTO_FREE struct node *child = node_new(made, name, strlen(name));

		if (same)
			copy_seen(child, same);
		else
			sketch(b, changed.items[i], child);
		if (child->entry.kind != ENTRY_NONE)
			made->children[made->count++] = mem_take(&child);
	}
	qsort(made->children, made->count, sizeof(void *), by_name);
}

static int store_directory(const struct building *b, const struct past_node *dir, struct node *made,
			   struct err *e);

static int complete(const struct building *b, const struct past_node *node, struct node *made,
		    struct err *e)
{
	const struct status *status = &node->rewind.now.status;
	struct statx st = { .stx_mode = (uint16_t)status->mode, .stx_size = status->size };

	if (made->entry.kind == ENTRY_OUT || (!node->touched && made->entry.kind != ENTRY_DIR))
		return 0;
	int reason = coverage_judge(&b->file_index->rules, made, &st);

	if (reason < 0)
		return (made->entry.kind == ENTRY_DIR ? store_directory : store_file)(b, node, made,
										      e);
	leave_out(made, reason);
	return 0;
}

static int store_children(const struct building *b, const struct past_node *dir, struct node *made,
			  struct err *e)
{
	for (size_t i = 0; i < made->count; i++) {
		const struct past_node *node = past_node_find(dir, made->children[i]->name);

		if (node && complete(b, node, made->children[i], e) < 0)
			return -1;
	}
	return store_put_tree(b->store, node_listing(made), &made->entry.oid, e);
}

static int store_directory(const struct building *b, const struct past_node *dir, struct node *made,
			   struct err *e)
{
	add_children(b, dir, made);
	int reason = coverage_judge_contents(made);
	int result = reason < 0 ? store_children(b, dir, made, e) : 0;

	if (reason >= 0)
		leave_out(made, reason);
	while (made->count)
		free(made->children[--made->count]);
	free(mem_take(&made->children));
	return result;
}

int past_store_tree(const struct past *p, const struct file_index *m, struct store *s,
		    struct entry *out, struct err *e)
{
	struct building b = { p, m, s };
	AUTO_FREE struct node *top = node_new(NULL, "", 0);

	sketch(&b, p->top, top);
	if (store_directory(&b, p->top, top, e) < 0)
		return -1;
	*out = (struct entry){
		.name = "", .kind = ENTRY_DIR, .mode = top->entry.mode, .oid = top->entry.oid
	};
	return 0;
}

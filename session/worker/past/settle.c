/* Makes a possible tree of paths that were each taken back by themselves. */
#include <fcntl.h>
#include <string.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/sparse.h"
#include "session/worker/past/past.h"
#include "session/worker/past/repositories.h"

void past_conflict_at(struct past *p, const char *path, const char *why)
{
	dict_put(&p->conflicts, path, xstrdup(why), free);
}

void past_conflict(const struct past_node *node, const char *why)
{
	AUTO_FREE char *path = past_node_path(node);

	past_conflict_at(node->past, path, why);
}

static bool holds_it_already(const struct past_node *node)
{
	const struct status *wanted = &node->rewind.now.status;
	AUTO_BUF struct buf ours = { 0 }, present = { 0 };
	struct err e = { 0 };

	if ((wanted->mode & S_IFMT) != (node->found.mode & S_IFMT) ||
	    wanted->size != node->found.size)
		return false;
	AUTO_FD int image = past_node_open(node, &e);

	if (image < 0)
		return rewind_read(&node->past->rewinder, &node->rewind, &ours, &e) == 0 &&
		       past_node_read_present(node, &present, &e) == 0 && ours.len == present.len &&
		       memcmp(buf_text(&ours), buf_text(&present), ours.len) == 0;
	AUTO_FREE char *path = past_node_home(node);
	AUTO_FD int fd = file_open_beneath(node->past->root, path, O_RDONLY, 0);

	return fd >= 0 && sparse_same(image, fd, (off_t)wanted->size);
}

static void finish_leaf(struct past_node *node)
{
	struct rewind *r = &node->rewind;
	uint32_t mode = r->now.status.mode;

	if (!past_node_rewritten(node) || !mode || S_ISDIR(mode))
		return;
	if (!version_has_bytes(&r->now)) {
		r->now.status = (struct status){ 0 }; /* A pipe or a socket is not made again. */
	} else if (r->now.source == FROM_NOWHERE) {
		r->conflict =
			"you let it be changed unsaved; --everything has what checkpoints hold";
		rewind_reset(r, &node->found);
	} else if (holds_it_already(node)) {
		struct status same = node->found;

		same.mode = mode;
		same.modified = r->now.status.modified; /* When it first had these bytes. */
		rewind_reset(r, &same);
	}
}

static void drop_children(const struct past_node *dir)
{
	AUTO_PAST_NODES struct past_nodes children = past_node_children(dir);

	for (size_t i = 0; i < children.count; i++) {
		drop_children(children.items[i]);
		rewind_reset(&children.items[i]->rewind, &(struct status){ 0 });
	}
}

/* Whether dropping what is below a node would lose something that is there now. */
static bool holds_present(const struct past_node *dir)
{
	AUTO_PAST_NODES struct past_nodes children = past_node_children(dir);

	for (size_t i = 0; i < children.count; i++) {
		const struct past_node *child = children.items[i];

		if ((child->found.mode && child->rewind.now.status.mode) || holds_present(child))
			return true;
	}
	return false;
}

static void keep_directory(struct past_node *node)
{
	struct rewind *r = &node->rewind;

	if (r->now.status.mode && !S_ISDIR(node->found.mode) && !holds_present(node)) {
		past_conflict(node, "it was a directory, and you have put a file in its place");
		drop_children(node);
		return;
	}
	if (r->now.status.mode)
		past_conflict(node,
			      "it was a file, and the directory in its place has files of yours");
	repositories_note_survivor(node);
	rewind_reset(r, &(struct status){ .mode = node->directory_mode ? node->directory_mode
								       : S_IFDIR | 0755 });
}

bool past_settle(struct past_node *node, bool last)
{
	struct rewind *r = &node->rewind;
	bool holds = false;

	rewind_settle(&node->past->rewinder, r);
	if (last) {
		finish_leaf(node);
		repositories_spare_objects(node);
	}
	if (!S_ISDIR(r->now.status.mode))
		past_node_add_all(node);
	AUTO_PAST_NODES struct past_nodes children = past_node_children(node);

	for (size_t i = 0; i < children.count; i++)
		holds |= past_settle(children.items[i], last);
	if (holds && !S_ISDIR(r->now.status.mode))
		keep_directory(node);
	if (last && !repositories_note(node) && r->conflict)
		past_conflict(node, r->conflict);
	return r->now.status.mode;
}

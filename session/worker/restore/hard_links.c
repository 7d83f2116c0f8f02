#include "session/worker/restore/hard_links.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/flush.h"
#include "base/mem.h"
#include "base/sparse.h"
#include "session/guard/record/segment.h"
#include "session/guard/rule/walk.h"
#include "session/worker/past/past.h"
#include "session/worker/store/progress.h"

enum { FAILURES_NOTED = 5 };

bool hard_links_share(const struct step_dir *s, const struct step *step, const char *name)
{
	const struct rewind *r = step->past ? &step->past->rewind : NULL;
	struct stat st;

	if (!r || !S_ISREG(step->found.mode) || !S_ISREG(r->now.status.mode) ||
	    r->now.status.inode != step->found.inode || rewind_origin(r).details.links < 2)
		return false;
	return status_read(s->dir, name, &st) == 0 && st.st_ino == step->found.inode &&
	       st.st_nlink > 1;
}

bool hard_links_overwritten(const struct plan *p, const struct step *step)
{
	return S_ISREG(step->found.mode) &&
	       dict_get(&p->overwritten, segment_inode_key(step->found.inode).text);
}

static int copy_over(int from, int to, mode_t mode)
{
	struct stat st;

	if (fstat(from, &st) < 0 || ftruncate(to, 0) < 0 || sparse_copy(from, to, st.st_size) < 0 ||
	    ftruncate(to, st.st_size) < 0 || flush_write_out(to) < 0 || fstat(to, &st) < 0)
		return -1;
	return (st.st_mode & 07777) == mode ? 0 : fchmod(to, mode);
}

/* Each name's contents are logged first, so what a crash cuts short is finished as any step is. */
int hard_links_overwrite(const struct step_dir *s, const struct step *step, const char *name,
			 struct err *e)
{
	struct file_change change = { CHANGE_REPLACE, .at.path = step->path };
	mode_t mode = step->found.mode & 07777;

	if (!(mode & S_IWUSR) && step_set_mode(s->plan, step->path, mode | S_IWUSR, e) < 0)
		return 0;
	AUTO_FD int from = file_open_beneath(s->dir, s->plan->temporary, O_RDONLY, 0);
	AUTO_FD int to = from < 0 ? -1 : file_open_beneath(s->dir, name, O_WRONLY, 0);

	if (to < 0)
		return 0;
	if (step_begin(s->plan, &change, e) < 0)
		return -1;
	step_flush_log(s->plan);
	if (step_end(s->plan, &change, copy_over(from, to, step->want.mode)) < 0)
		return err_set(e, errno, "write it");
	return 1;
}

/* Two names were of one file if they had one status. An inode's number alone may be used again. */
static char *key_of(const struct status *s)
{
	return xasprintf("%" PRIx64 " %" PRIx64 " %" PRIx64, s->inode, s->size,
			 (uint64_t)s->modified);
}

static char *key_of_node(const struct past_node *node)
{
	struct log_entry origin = rewind_origin(&node->rewind);

	return S_ISREG(origin.before.mode) && S_ISREG(node->rewind.now.status.mode) &&
			       !node->rewind.conflict
		       ? key_of(&origin.before)
		       : NULL;
}

static bool was_linked(const struct past_node *node)
{
	return rewind_origin(&node->rewind).details.links > 1;
}

struct search {
	int root;
	struct dict anchors; /* By key: the path to link to, and whether that is the very inode. */
};

static void offer(struct search *s, const char *key, const char *path, bool original)
{
	const struct dict_entry *known = dict_get(&s->anchors, key);

	if (known && !known->number && (original || !known->value))
		dict_put(&s->anchors, key, xstrdup(path), free)->number = original;
}

static bool offer_untouched(void *arg, const char *path, unsigned char type)
{
	struct search *s = arg;
	struct stat st;

	if (type != DT_REG || status_read(s->root, path, &st) < 0)
		return true;
	struct status status = status_of(&st);
	AUTO_FREE char *key = key_of(&status);

	offer(s, key, path, true);
	return true;
}

static void find_anchors(const struct past *past, struct search *s)
{
	bool all_original = true;
	struct walk walk;

	for (const struct past_node *node = past->all; node; node = node->next) {
		AUTO_FREE char *key = key_of_node(node);
		AUTO_FREE char *path = key ? past_node_path(node) : NULL;
		struct stat st;

		if (key && status_read(s->root, path, &st) == 0 && S_ISREG(st.st_mode))
			offer(s, key, path,
			      st.st_ino == node->found.inode &&
				      st.st_ino == rewind_origin(&node->rewind).before.inode);
	}
	DICT_FOREACH (anchor, &s->anchors)
		all_original &= anchor->number != 0;
	if (all_original)
		return;
	walk_begin(&walk, s->root, offer_untouched, s);
	while (walk_step(&walk))
		progress_note();
	walk_free(&walk);
}

/* Whatever the log says, no bytes are given up for a link. */
static bool are_copies(int root, const char *path, const char *other)
{
	AUTO_FD int a = file_open_beneath(root, path, O_RDONLY, 0);
	AUTO_FD int b = file_open_beneath(root, other, O_RDONLY, 0);
	struct stat one, two;

	return a >= 0 && b >= 0 && fstat(a, &one) == 0 && fstat(b, &two) == 0 &&
	       S_ISREG(one.st_mode) && S_ISREG(two.st_mode) && one.st_ino != two.st_ino &&
	       one.st_size == two.st_size && sparse_same(a, b, one.st_size);
}

static int join(struct step_dir *s, const char *path, const char *anchor, struct err *e)
{
	const struct plan *p = s->plan;
	const char *name, *last;

	if (step_dir_enter(s, path, &name, e) < 0)
		return -1;
	AUTO_FREE char *made = step_dir_temporary(s);
	AUTO_FD int dir = dir_open_parent(p->view->file_index->dir, anchor, &last);
	struct file_change linking = { CHANGE_LINK, .at.path = made, .from.path = anchor };
	struct file_change moving = { CHANGE_RENAME, .at.path = path, .from.path = made };

	if (step_begin(p, &linking, e) < 0)
		return -1;
	if (step_end(p, &linking, linkat(dir, last, s->dir, p->temporary, 0)) < 0)
		return err_set(e, errno, "link it");
	int result = step_begin(p, &moving, e);

	if (result == 0 && step_end(p, &moving, renameat(s->dir, p->temporary, s->dir, name)) < 0)
		result = err_set(e, errno, "put it in place");
	if (result < 0)
		unlinkat(s->dir, p->temporary, 0);
	return result;
}

void hard_links_rejoin(struct plan *p)
{
	AUTO_STEP_DIR struct step_dir dir = { .plan = p, .dir = -1 };
	struct search s = { .root = p->past->root };
	size_t failed = 0;

	for (const struct past_node *node = p->past->all; node; node = node->next) {
		AUTO_FREE char *key = was_linked(node) ? key_of_node(node) : NULL;

		if (key)
			dict_add(&s.anchors, key);
	}
	if (!s.anchors.count)
		return;
	find_anchors(p->past, &s);
	for (const struct past_node *node = p->past->all; node; node = node->next) {
		AUTO_FREE char *key = key_of_node(node);
		AUTO_FREE char *path = key ? past_node_path(node) : NULL;
		const char *anchor = key ? dict_value(&s.anchors, key) : NULL;
		struct err e;

		if (anchor && strcmp(anchor, path) != 0 && are_copies(s.root, path, anchor) &&
		    join(&dir, path, anchor, &e) < 0 && failed++ < FAILURES_NOTED)
			strv_addf(&p->notes, "%s is a copy of %s, and no longer a link: %s", path,
				  anchor, e.text);
	}
	dict_free(&s.anchors);
}

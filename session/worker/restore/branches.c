#include "session/worker/restore/branches.h"

#include <fcntl.h>
#include <string.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/worker/restore/stack.h"

#define HEADS "refs/heads/"

enum { SMALL_MAX = 8192, PACKED_MAX = 64 << 20, MOVES_NOTED = 10, BRANCHES_MAX = 10000 };

/* A file's text without the space around it, or "" if it cannot be had. */
static char *read_text(const struct tree_view *v, const struct entry *dir, const char *path,
		       size_t max)
{
	AUTO_BUF struct buf text = { 0 };
	struct err ignored = { 0 };
	struct entry_ref file;

	if (tree_view_find(v, dir, path, &file, &ignored) < 0 ||
	    tree_view_read(v, entry_ref_get(&file), max, &text, &ignored) < 0)
		return xstrdup("");
	return xstrdup(text_trim(text.data));
}

struct branches {
	const struct tree_view *view;
	json_t *ids; /* By name. */
};

static void add_branch(const struct branches *b, const char *name, const char *id)
{
	git_oid ignored;

	if (oid_parse(id, &ignored) && json_object_size(b->ids) < BRANCHES_MAX)
		json_object_set_new_nocheck(b->ids, name,
					    json_stringn(id, strspn(id, "0123456789abcdef")));
}

static int add_loose(void *arg, const struct pair *p, UNUSED struct err *e)
{
	const struct branches *b = arg;
	AUTO_FREE char *id = read_text(b->view, p->after, "", SMALL_MAX);

	add_branch(b, p->path, id);
	return TREE_VIEW_DESCEND;
}

static bool has_stack(const struct tree_view *v, const struct entry *git)
{
	struct entry_ref stack;

	return tree_view_find(v, git, "reftable", &stack, &(struct err){ 0 }) == 0 &&
	       entry_is(entry_ref_get(&stack), ENTRY_DIR);
}

/* As the file HEAD has it in the older format. */
static char *read_head(const struct tree_view *v, const struct entry *git)
{
	AUTO_REFTABLE struct reftable stack = { 0 };
	const struct reftable_record *head =
		stack_read(v, git, &stack) ? reftable_find(&stack, "HEAD") : NULL;

	return head ? reftable_show(&stack, head) : read_text(v, git, "HEAD", SMALL_MAX);
}

static json_t *read_stacked_branches(const struct tree_view *v, const struct entry *git)
{
	AUTO_REFTABLE struct reftable stack = { 0 };
	const struct reftable_records *refs = &stack.sections[REFTABLE_REFS];
	struct branches b = { .view = v, .ids = json_object() };

	stack_read(v, git, &stack);
	for (size_t i = 0; i < refs->count; i++) {
		if (!text_starts(refs->items[i].key, HEADS))
			continue;
		AUTO_FREE char *id = reftable_show(&stack, &refs->items[i]);

		add_branch(&b, refs->items[i].key + strlen(HEADS), id);
	}
	return b.ids;
}

static json_t *read_branches(const struct tree_view *v, const struct entry *git, struct err *e)
{
	if (has_stack(v, git))
		return read_stacked_branches(v, git);
	AUTO_FREE char *packed = read_text(v, git, "packed-refs", PACKED_MAX);
	AUTO_JSON json_t *ids = json_object();
	struct branches b = { .view = v, .ids = ids };
	struct comparison loose = { .enter = add_loose, .arg = &b };
	struct entry_ref heads;

	for (char *rest = packed, *line; (line = strsep(&rest, "\n"));) {
		const char *name = strstr(line, " " HEADS);

		if (name)
			add_branch(&b, name + 1 + strlen(HEADS), line);
	}
	if (tree_view_find(v, git, HEADS, &heads, e) < 0 ||
	    tree_view_compare(v, NULL, entry_ref_get(&heads), NULL, &loose, e) < 0)
		return NULL;
	return json_incref(ids);
}

/* One that is inside the workspace is rolled back with it, and one that is gone has no claim. */
static bool is_foreign(const struct plan *p, const struct entry *worktree)
{
	AUTO_FREE char *pointer = read_text(p->view, worktree, "gitdir", SMALL_MAX);
	struct stat st;

	if (*pointer != '/') /* Relative to .git/worktrees/NAME. */
		return text_starts(pointer, "../../../../");
	return !paths_within(pointer, p->workspace) && lstat(pointer, &st) == 0;
}

static void spare_worktree(struct plan *p, const struct pair *git, const struct entry *worktree,
			   json_t *now, json_t *then, struct strv *spared)
{
	AUTO_FREE char *head = read_head(p->view, worktree);
	const char *branch = text_starts(head, "ref: " HEADS) ? head + strlen("ref: " HEADS) : "";
	const char *id = js_str(now, branch, NULL);

	strv_addf(&p->foreign, "%s/worktrees/%s", git->path, worktree->name);
	if (!id)
		return;
	AUTO_FREE char *path = xasprintf("%s/" HEADS "%s", git->path, branch);

	strv_addf(spared, HEADS "%s", branch);
	strv_add(&p->foreign, path);
	strv_addf(&p->foreign, "%s/logs/" HEADS "%s", git->path, branch);
	if (!js_is(then, branch, id)) {
		strv_addf(&p->notes, "branch %s stays where it is: another worktree has it",
			  branch);
		if (!node_find(p->view->file_index->top, path) && !has_stack(p->view, git->before))
			strv_addf(&p->pins, "%s %s", id, path);
	}
	json_object_del(then, branch);
	json_object_del(now, branch);
}

void branches_note_moves(struct strv *notes, const char *where, struct branches_state present,
			 struct branches_state past)
{
	const char *head = present.head, *old_head = past.head;
	json_t *now = present.ids, *then = past.ids;
	size_t noted = 0;
	const char *name;
	json_t *value;

	json_object_foreach (now, name, value) {
		const char *id = json_string_value(value), *old = js_str(then, name, NULL);

		if (js_is(then, name, id) || noted++ >= MOVES_NOTED)
			continue;
		if (old)
			strv_addf(notes,
				  "branch %s%s moves from %.10s back to %.10s; the commit "
				  "%.10s stays in the repository",
				  name, where, id, old, id);
		else
			strv_addf(notes,
				  "branch %s%s is removed; its commit %.10s stays in the "
				  "repository",
				  name, where, id);
	}
	if (noted > MOVES_NOTED)
		strv_addf(notes, "%zu more branches%s move", noted - MOVES_NOTED, where);
	if (*head && *old_head && strcmp(head, old_head) != 0)
		strv_addf(notes, "HEAD%s moves from %.80s back to %.80s", where,
			  head + (text_starts(head, "ref: " HEADS) ? strlen("ref: " HEADS) : 0),
			  old_head + (text_starts(old_head, "ref: " HEADS) ? strlen("ref: " HEADS)
									   : 0));
}

static void note_moves(struct plan *p, const struct pair *git, json_t *now, json_t *then)
{
	AUTO_FREE char *where =
		git->parent->parent ? xasprintf(" in %s", git->parent->path) : xstrdup("");
	AUTO_FREE char *head = read_head(p->view, git->before);
	AUTO_FREE char *old_head = read_head(p->view, git->after);

	branches_note_moves(&p->notes, where, (struct branches_state){ now, head },
			    (struct branches_state){ then, old_head });
}

int branches_plan(struct plan *p, const struct pair *git, struct err *e)
{
	AUTO_JSON json_t *now = read_branches(p->view, git->before, e);
	AUTO_JSON json_t *then = now ? read_branches(p->view, git->after, e) : NULL;
	const struct node *worktrees = node_child(node_of(git->before), "worktrees");
	AUTO_STRV struct strv spared = { 0 };

	if (!then)
		return -1;
	for (size_t i = 0; worktrees && i < worktrees->count; i++)
		if (is_foreign(p, &worktrees->children[i]->entry))
			spare_worktree(p, git, &worktrees->children[i]->entry, now, then, &spared);
	if (spared.count && has_stack(p->view, git->before) != has_stack(p->view, git->after)) {
		strv_addf(&p->notes,
			  "%s stays as it is: its ref format has changed, and another "
			  "worktree depends on it",
			  git->path);
		strv_add(&p->foreign, git->path);
		return 0;
	}
	note_moves(p, git, now, then);
	return stack_spare(p, git, &spared, e);
}

/* Makes the directories on the way, following no link and no "..". */
static int open_making(int top, const struct strv *parts)
{
	AUTO_FD int dir = dir_open_beneath(top, "");

	for (size_t i = 0; dir >= 0 && i + 1 < parts->count; i++) {
		AUTO_FD int parent = fd_take(&dir);

		mkdirat(parent, parts->items[i], 0777);
		dir = dir_open_beneath(parent, parts->items[i]);
	}
	return fd_take(&dir);
}

int branches_pin(const struct plan *p, struct err *e)
{
	for (size_t i = 0; i < p->pins.count; i++) {
		const char *path = strchr(p->pins.items[i], ' ') + 1;
		AUTO_FREE char *line =
			xasprintf("%.*s\n", (int)(path - 1 - p->pins.items[i]), p->pins.items[i]);
		AUTO_STRV struct strv parts = { 0 };

		strv_split(&parts, path, "/");
		AUTO_FD int dir = open_making(p->view->file_index->dir, &parts);
		AUTO_FD int fd = dir < 0 ? -1
					 : file_open_beneath(dir, paths_last(path),
							     O_WRONLY | O_CREAT | O_EXCL, 0666);

		if (fd >= 0 && fd_write_all(fd, line, strlen(line)) == 0)
			continue;
		err_set(e, errno, "keep the branch of another worktree in %s", path);
		if (fd >= 0)
			unlinkat(dir, paths_last(path), 0);
		return err_hint(e, "--keep-git leaves .git alone");
	}
	return 0;
}

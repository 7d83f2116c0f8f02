/* A new branch: the agent's commits, and one more for what `git add -A` would add to them. */
#include <fcntl.h>
#include <git2/sys/commit.h>
#include <string.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/worker/restore/merge.h"
#include "session/worker/store/progress.h"
#include "session/worker/transfer/rebase.h"
#include "session/worker/transfer/stand_ins.h"

enum { RULES_MAX = 4 << 20, FILE_MAX = 1 << 30, NOTES_MAX = 20 };

struct leftovers {
	struct transfer *transfer;
	const struct entry *start;
	git_oid tree; /* Of the last commit. */
	git_index *index;
	struct dict paths; /* In the workspace: those that the agent may have changed. */
	struct dict dirs;  /* From the top: those whose rules libgit2 has been given. */
};

static void leftovers_free(struct leftovers *l)
{
	git_index_free(l->index);
	dict_free(&l->paths);
	dict_free(&l->dirs);
}

static void leave_out(struct transfer *c, const char *path, const char *why)
{
	if (c->notes.count < NOTES_MAX)
		strv_addf(&c->notes, "%s is not committed: %s", path, why);
}

/* Above the workspace, the committed files have to do. */
static int read_rules(struct leftovers *l, const char *path, struct buf *out, struct err *e)
{
	struct transfer *c = l->transfer;
	struct entry_ref file;

	if (!text_starts(path, c->prefix)) {
		stand_ins_read(c, &l->tree, path, out);
		return 0;
	}
	if (tree_view_find(c->view, &c->staged, path + strlen(c->prefix), &file, e) < 0)
		return -1;
	return file.copy.kind == ENTRY_FILE ? tree_view_read(c->view, &file.copy, RULES_MAX, out, e)
					    : 0;
}

/* libgit2 reads rules from a working tree, so it gets one that has nothing else. */
static int give_rules(struct leftovers *l, const char *dir, bool ignores, struct err *e)
{
	struct transfer *c = l->transfer;
	AUTO_FREE char *path = xasprintf("%s%s", dir, ignores ? ".gitignore" : ".gitattributes");
	AUTO_FREE char *folder = xasprintf("%s/work/%s", c->quarantine.folder, dir);
	AUTO_FREE char *copy = xasprintf("%s%s", folder, paths_last(path));
	AUTO_BUF struct buf text = { 0 };
	const struct buf *info = NULL;

	if (!*dir &&
	    dotgit_read(&c->user, "info/", ignores ? "exclude" : "attributes", &info, e) < 0)
		return -1;
	if (!*dir && ignores)
		buf_printf(&text, "%s\n%s\n", c->excludes, info ? info->data : "");
	size_t own = text.len;

	if (read_rules(l, path, &text, e) < 0 || file_make_dirs(AT_FDCWD, folder, 0700, e) < 0)
		return -1;
	if (text.data && text_starts(text.data + own, "\xef\xbb\xbf"))
		memset(text.data + own, '\n', 3);
	if (info && !ignores)
		buf_printf(&text, "\n%s", info->data);
	return text.len ? file_replace(AT_FDCWD, copy, text.data, text.len, false, e) : 0;
}

static int give_rules_above(struct leftovers *l, const char *path, struct err *e)
{
	for (const char *end = path; end; end = strchr(end, '/') ? strchr(end, '/') + 1 : NULL) {
		AUTO_FREE char *dir = xstrndup(path, (size_t)(end - path));

		if (!dict_add(&l->dirs, dir)->number++ &&
		    (give_rules(l, dir, true, e) < 0 || give_rules(l, dir, false, e) < 0))
			return -1;
	}
	return 0;
}

/* Line endings are converted as git would. A filter is a program, so it cannot be run. */
static int convert(const struct quarantine *in, const char *path, struct buf *bytes, struct err *e)
{
	AUTO_GIT(git_filter_list) *filters = NULL;
	git_buf clean = { 0 };
	const char *filter;

	if (git_attr_get(&filter, in->repo, GIT_ATTR_CHECK_NO_SYSTEM, path, "filter") ||
	    git_filter_list_load(&filters, in->repo, NULL, path, GIT_FILTER_TO_ODB,
				 GIT_FILTER_ALLOW_UNSAFE | GIT_FILTER_NO_SYSTEM_ATTRIBUTES))
		return quarantine_failed(e, "read .gitattributes");
	if (git_attr_value(filter) == GIT_ATTR_VALUE_STRING)
		return err_set(e, 0, "%.200s needs git's filter %.40s; have the agent commit it",
			       path, filter);
	if (!filters)
		return 0;
	if (git_filter_list_apply_to_buffer(&clean, filters, bytes->data, bytes->len) < 0)
		return quarantine_failed(e, "convert line endings");
	buf_resize(bytes, 0);
	buf_add(bytes, clean.ptr, clean.size);
	git_buf_dispose(&clean);
	return 0;
}

/* The store knows a file with secrets by a name that is not the hash of its bytes. */
static bool has_new_secrets(const struct leftovers *l, const char *whole, const struct entry *file,
			    const struct buf *bytes)
{
	git_oid plain = object_hash(GIT_OBJECT_BLOB, bytes->data, bytes->len);
	AUTO_BUF struct buf committed = { 0 };

	if (git_oid_equal(&plain, &file->oid))
		return false;
	stand_ins_read(l->transfer, &l->tree, whole, &committed);
	return !stand_ins_all_committed(l->transfer, whole + strlen(l->transfer->prefix), bytes,
					&committed);
}

/* A mode counts only if the agent changed it, because not every filesystem keeps one. */
static unsigned mode_of(const struct entry *file, const struct entry *start,
			const git_index_entry *tracked)
{
	bool kept = tracked && S_ISREG(tracked->mode) && file->kind == ENTRY_FILE &&
		    start->kind == ENTRY_FILE && file->mode == start->mode;

	return kept ? tracked->mode : entry_git_mode(file);
}

static int add_file(struct leftovers *l, const char *whole, const struct entry *file,
		    const struct entry *start, struct err *e)
{
	struct transfer *c = l->transfer;
	const git_index_entry *tracked = git_index_get_bypath(l->index, whole, 0);
	git_index_entry entry = { .mode = mode_of(file, start, tracked), .path = whole };
	AUTO_BUF struct buf bytes = { 0 };
	int ignored = 0;

	if (give_rules_above(l, whole, e) < 0)
		return -1;
	if (!tracked && git_ignore_path_is_ignored(&ignored, c->quarantine.repo, whole) < 0)
		return quarantine_failed(e, "read .gitignore");
	if (ignored || (file->kind == ENTRY_OUT && file->mode == OUT_CACHE))
		return 0;
	if (file->kind != ENTRY_OUT && tree_view_read(c->view, file, FILE_MAX, &bytes, e) < 0)
		return -1;
	if (file->kind == ENTRY_OUT || has_new_secrets(l, whole, file, &bytes)) {
		leave_out(c, whole, bytes.data ? "it holds a secret" : "checkpoints leave it out");
		return 0;
	}
	if (file->kind == ENTRY_FILE && convert(&c->quarantine, whole, &bytes, e) < 0)
		return -1;
	if (git_odb_write(&entry.id, c->quarantine.all, bytes.data, bytes.len, GIT_OBJECT_BLOB) ||
	    git_index_add(l->index, &entry))
		return quarantine_failed(e, whole);
	return 0;
}

static int take_path(struct leftovers *l, const char *path, struct err *e)
{
	struct transfer *c = l->transfer;
	AUTO_FREE char *whole = xasprintf("%s%s", c->prefix, path);
	const git_index_entry *tracked = git_index_get_bypath(l->index, whole, 0);
	struct entry_ref file, start;

	progress_note();
	if (tracked && tracked->mode == GIT_FILEMODE_COMMIT)
		return 0;
	if (tree_view_find(c->view, &c->staged, path, &file, e) < 0 ||
	    tree_view_find(c->view, l->start, path, &start, e) < 0)
		return -1;
	if (file.copy.kind != ENTRY_NONE && file.copy.kind != ENTRY_DIR)
		return add_file(l, whole, &file.copy, &start.copy, e);
	return tracked && git_index_remove(l->index, whole, 0) ? quarantine_failed(e, whole) : 0;
}

static int list_changed(void *arg, const struct pair *p, struct err *e)
{
	struct leftovers *l = arg;
	struct entry_ref git;

	if (!p->parent || merge_names_git(p->name))
		return p->parent ? TREE_VIEW_SKIP : TREE_VIEW_DESCEND;
	if (tree_view_find(l->transfer->view, p->after, ".git", &git, e) < 0)
		return -1;
	if (entry_ref_get(&git)) {
		leave_out(l->transfer, p->path, "it is a repository of its own");
		return TREE_VIEW_SKIP;
	}
	dict_add(&l->paths, p->path);
	return entry_is(p->after, ENTRY_OUT) ? TREE_VIEW_SKIP : TREE_VIEW_DESCEND;
}

/* Whether a path lies in a directory that checkpoints leave out, and so only seems to be gone. */
static bool is_unseen(const struct transfer *c, const char *path)
{
	for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
		AUTO_FREE char *dir = xstrndup(path, (size_t)(slash - path));
		struct entry_ref found;

		if (tree_view_find(c->view, &c->staged, dir, &found, &(struct err){ 0 }) < 0 ||
		    found.copy.kind == ENTRY_OUT)
			return true;
	}
	return false;
}

/* A file that the agent committed and then put back is as at the start, yet differs from HEAD. */
static int list_paths(struct leftovers *l, struct err *e)
{
	struct transfer *c = l->transfer;
	AUTO_GIT(git_diff) *diff = rebase_diff(&c->quarantine, &c->from, &l->tree, e);

	for (size_t i = 0; diff && i < git_diff_num_deltas(diff); i++) {
		const char *path = git_diff_get_delta(diff, i)->new_file.path;

		if (text_starts(path, c->prefix) && !is_unseen(c, path + strlen(c->prefix)) &&
		    tree_view_same_at(c->view, l->start, &c->staged, path + strlen(c->prefix)))
			dict_add(&l->paths, path + strlen(c->prefix));
	}
	return !diff ? -1
		     : tree_view_compare(c->view, l->start, &c->staged, NULL,
					 &(struct comparison){ .enter = list_changed, .arg = l },
					 e);
}

static int build_tree(struct leftovers *l, struct err *e)
{
	struct transfer *c = l->transfer;
	AUTO_GIT(git_tree) *tree = NULL;

	if (git_tree_lookup(&tree, c->quarantine.repo, &l->tree) || git_index_new(&l->index) ||
	    git_index_read_tree(l->index, tree))
		return quarantine_failed(e, "read the agent's last commit");
	if (list_paths(l, e) < 0)
		return -1;
	DICT_FOREACH (path, &l->paths)
		if (take_path(l, path->key, e) < 0)
			return -1;
	return git_index_write_tree_to(&c->to, l->index, c->quarantine.repo)
		       ? quarantine_failed(e, "commit the agent's files")
		       : 0;
}

static int commit_leftovers(struct transfer *c, const struct entry *start, git_oid *tip,
			    struct err *e)
{
	__attribute__((cleanup(leftovers_free))) struct leftovers l = { .transfer = c,
									.start = start };
	AUTO_FREE char *message = xasprintf("Uncommitted work of session %s\n", c->session);
	AUTO_GIT(git_signature) *who = NULL;
	git_oid parent = *tip;

	if (rebase_tree_of(&c->quarantine, tip, &l.tree, e) < 0 || build_tree(&l, e) < 0)
		return -1;
	if (git_oid_equal(&c->to, &l.tree))
		return 0;
	if (git_signature_now(&who, c->who.name, c->who.email) ||
	    git_commit_create_from_ids(tip, c->quarantine.repo, NULL, who, who, NULL, message,
				       &c->to, !git_oid_is_zero(&parent),
				       (const git_oid *[]){ &parent }))
		return quarantine_failed(e, "commit the agent's files");
	return 0;
}

int transfer_branch(struct transfer *c, const char *name, const struct entry *start,
		    const json_t *start_refs, struct err *e)
{
	AUTO_FREE char *ref = xasprintf(DOTGIT_HEADS "%s", name);
	git_oid first = dotgit_id(start_refs, dotgit_current(start_refs));
	git_oid tip = dotgit_id(c->agent_refs, dotgit_current(c->agent_refs));

	if (transfer_open(c, e) < 0 || transfer_check_name(c, ref, e) < 0)
		return -1;
	if (json_object_get(c->user_refs, ref) || strcmp(ref, dotgit_current(c->user_refs)) == 0)
		return err_set(e, 0, "there is a branch %s already; choose another name", name);
	if (!c->agent_refs)
		return err_set(e, 0, "the agent's copy has no repository");
	if (transfer_admit(c, e) < 0 || rebase_tree_of(&c->quarantine, &first, &c->from, e) < 0 ||
	    commit_leftovers(c, start, &tip, e) < 0)
		return -1;
	if (git_oid_equal(&tip, &first))
		return err_set(e, 0, "the agent has changed nothing that a commit would hold");
	struct oid_text value = oid_show(&tip);
	struct ref_updates u = { .branch = { ref, value.text, .to = tip } };

	transfer_note_left(c, &tip);
	c->commits = rebase_count(&c->quarantine, &first, &tip);
	c->move = json_pack("{ss ss}", "ref", ref, "new", value.text);
	return c->move ? transfer_update(c, &u, &tip, "apply", e)
		       : err_set(e, 0, "a branch's name must be UTF-8");
}

#include "session/worker/reviewed.h"

#include <string.h>

#include "base/mem.h"
#include "session/worker/review/changes.h"
#include "session/worker/review_marks.h"
#include "session/worker/store/graft.h"

enum { AUTHOR_ROUNDS = 16 };

/* The marks that hold. Without them everything is to be reviewed, which is the safe side. */
static const json_t *marks_in_force(struct worker *w, const json_t *start)
{
	struct reviewed *r = &w->reviewed;
	struct err e = { 0 };

	if (r->marks && r->as_of == w->history.next)
		return r->marks;

	json_t *marks = review_marks_load(w, &e);

	if (!marks && !r->marks)
		worker_notice(w, "what you have reviewed is not known: %s", e.text);
	marks = marks ? marks : json_object();
	review_marks_heed_history(w, start, marks);
	if (!json_equal(marks, r->marks) || r->start != js_int(start, "id", 0))
		r->tree = (struct entry){ 0 };
	json_decref(r->marks);
	r->as_of = w->history.next;
	r->start = js_int(start, "id", 0);
	return r->marks = marks;
}

static const json_t *checkpoint_of(const struct worker *w, const json_t *mark)
{
	return history_find(&w->history, js_int(mark, "id", REVIEW_MARKS_NONE), &(struct err){ 0 });
}

const json_t *reviewed_checkpoint(struct worker *w, const json_t *start, const char *path)
{
	AUTO_JSON json_t *key = js_text(path);

	return checkpoint_of(w,
			     review_marks_over(marks_in_force(w, start), json_string_value(key)));
}

static int build_tree(struct worker *w, const json_t *start, struct err *e)
{
	struct entry base = history_root(start), tree;
	AUTO_GRAFT struct graft graft = { 0 };
	const char *key;
	json_t *mark;

	json_object_foreach (w->reviewed.marks, key, mark) {
		AUTO_FREE char *path = review_marks_path(key);
		const json_t *checkpoint = checkpoint_of(w, mark);
		struct entry root = history_root(checkpoint ? checkpoint : start);
		struct entry_ref found;

		if (tree_view_find(&w->view, &root, path, &found, e) < 0)
			return -1;
		graft_add(&graft, path, &found.copy);
	}
	if (graft_store(&graft, w->store, &base, &tree, e) < 0 ||
	    store_commit(w->store, false, e) < 0)
		return -1;
	w->reviewed.tree = tree;
	w->reviewed.files = changes_count(&w->view, &base, &tree, NULL, 0, e);
	w->untidy = true;
	return 0;
}

/* No ref keeps the tree, so it is made again if the store has been pruned. */
int reviewed_tree(struct worker *w, const json_t *start, struct entry *out, struct err *e)
{
	bool was_locked = w->store->locked;
	int result = 0;

	*out = history_root(start);
	if (!json_object_size(marks_in_force(w, start)))
		return 0;
	if (!w->reviewed.tree.kind || !store_has(w->store, &w->reviewed.tree.oid)) {
		w->store->patience_ms = w->setup->timeout_ms;
		result = store_begin(w->store, e) < 0 ? -1 : build_tree(w, start, e);
	}
	if (!was_locked)
		store_end(w->store);
	*out = w->reviewed.tree;
	return result;
}

/* One such checkpoint serves a whole round of review. Unlike a prompt's, it does not expire. */
static const json_t *checkpoint_with(struct worker *w, const struct strv *paths, struct err *e)
{
	AUTO_JSON json_t *record = json_pack("{ss ss}", "kind", "review", "label", "reviewed");
	const json_t *last = NULL;
	bool same = true;

	for (size_t i = json_array_size(w->history.records); !last && i--;)
		if (js_is(json_array_get(w->history.records, i), "kind", "review"))
			last = json_array_get(w->history.records, i);
	struct entry root = history_root(last);

	for (size_t i = 0; last && i < paths->count; i++)
		same &= tree_view_same_at(&w->view, &root, &w->file_index.top->entry,
					  paths->items[i]);
	if (last && same)
		return last;
	if (w->staged)
		js_set_bool(record, "staged", true);
	return worker_checkpoint(w, record, e) < 0 ? NULL : history_last(&w->history);
}

/* A mark must be of a file that there is or was, and of the version that the user saw. */
static int check_path(struct worker *w, const json_t *start, const struct entry *root,
		      const char *path, const char *version, struct err *e)
{
	const json_t *marked = reviewed_checkpoint(w, start, path);
	struct entry earlier = history_root(marked ? marked : start), first = history_root(start);
	struct entry_ref now, before, at_start;

	if (tree_view_find(&w->view, root, path, &now, e) < 0 ||
	    tree_view_find(&w->view, &earlier, path, &before, e) < 0 ||
	    tree_view_find(&w->view, &first, path, &at_start, e) < 0)
		return -1;
	AUTO_FREE char *present =
		xasprintf("%.16s-%o", oid_show(&now.copy.oid).text, now.copy.mode);

	if (*version && strcmp(version, present) != 0)
		return err_set(e, 0, "%s has changed since it was shown; look at it again", path);
	if (!*version && !now.copy.kind && !before.copy.kind && !at_start.copy.kind)
		return err_set(e, 0, "there is no %s among the files that checkpoints cover", path);
	return 0;
}

static int check_paths(struct worker *w, const json_t *start, const struct entry *root,
		       const struct job *job, struct err *e)
{
	if (*job->version && job->paths.count)
		return check_path(w, start, root, job->paths.items[0], job->version, e);
	for (size_t i = 0; i < job->paths.count; i++)
		if (check_path(w, start, root, job->paths.items[i], "", e) < 0)
			return -1;
	return 0;
}

int reviewed_mark(struct worker *w, const json_t *start, const struct job *job, struct err *e)
{
	AUTO_JSON json_t *held = json_incref((json_t *)start); /* The history is loaded again. */
	AUTO_STRV struct strv paths = { 0 };
	const json_t *checkpoint = NULL;

	strv_add_all(&paths, job->paths.count ? job->paths.items : (char *[]){ "", NULL });
	if (worker_update(w, e) < 0 ||
	    check_paths(w, held, &w->file_index.top->entry, job, e) < 0 ||
	    store_begin(w->store, e) < 0)
		return -1;
	AUTO_JSON json_t *marks = review_marks_load(w, e);

	if (!marks || (!job->unmark && !(checkpoint = checkpoint_with(w, &paths, e))))
		return -1;
	struct entry root = history_root(checkpoint);

	if (checkpoint && *job->version && check_paths(w, held, &root, job, e) < 0)
		return -1;
	for (size_t i = 0; i < paths.count; i++)
		review_marks_set(marks, paths.items[i], js_int(checkpoint, "id", REVIEW_MARKS_NONE),
				 w->history.next);
	w->reviewed.as_of = -1;
	return review_marks_save(w, marks, e);
}

/* For the files that were marked at one checkpoint, only the edits since then have authors. */
static void find_authors(struct worker *w, const json_t *checkpoint, const json_t *files, bool ask)
{
	AUTO_AUTHORS struct authors authors = worker_authors(w, checkpoint, NULL);
	struct entry root = history_root(checkpoint);
	struct err e = { 0 };
	json_t *file;
	size_t i;

	json_array_foreach (files, i, file) {
		AUTO_FREE char *path = js_bytes(json_object_get(file, "path"));
		struct entry_ref before, after;

		json_object_del(file, "by");
		ask = ask && tree_view_find(&w->view, &root, path, &before, &e) == 0 &&
		      tree_view_find(&w->view, &w->file_index.top->entry, path, &after, &e) == 0;
		if (ask)
			authors_want(&authors, path, entry_ref_get(&before), entry_ref_get(&after));
	}
	if (!ask || authors_find(&authors, &e) < 0)
		return;
	json_array_foreach (files, i, file) {
		AUTO_FREE char *path = js_bytes(json_object_get(file, "path"));

		js_set_text(file, "by", author_word(authors_of(&authors, path)));
	}
}

static void correct_authors(struct worker *w, const json_t *marks, json_t *files)
{
	AUTO_JSON json_t *groups = json_object();
	const char *key;
	json_t *file, *group;
	size_t i, round = 0;

	json_array_foreach (files, i, file) {
		const json_t *mark = review_marks_over(marks, js_str(file, "path", ""));
		AUTO_FREE char *id =
			xasprintf("%lld", (long long)js_int(mark, "id", REVIEW_MARKS_NONE));

		if (!checkpoint_of(w, mark) || !js_str(file, "by", NULL))
			continue;
		if (!json_object_get(groups, id))
			json_object_set_new(groups, id, json_array());
		json_array_append(json_object_get(groups, id), file);
	}
	json_object_foreach (groups, key, group) {
		const char *path = js_str(json_array_get(group, 0), "path", "");

		find_authors(w, checkpoint_of(w, review_marks_over(marks, path)), group,
			     round++ < AUTHOR_ROUNDS);
	}
}

void reviewed_describe(struct worker *w, const json_t *start, bool is_base, json_t *changes)
{
	const json_t *marks = marks_in_force(w, start);
	json_t *files = json_object_get(changes, "files"), *file;
	struct entry first = history_root(start);
	size_t i;

	if (!json_object_size(marks))
		return;
	json_array_foreach (files, i, file) {
		const json_t *checkpoint =
			checkpoint_of(w, review_marks_over(marks, js_str(file, "path", "")));
		AUTO_FREE char *path = js_bytes(json_object_get(file, "path"));
		struct entry root = history_root(checkpoint);

		if (!checkpoint)
			continue;
		if (is_base && !tree_view_same_at(&w->view, &first, &root, path))
			js_set_bool(file, "again", true);
		if (!is_base && tree_view_same_at(&w->view, &root, &w->file_index.top->entry, path))
			js_set_bool(file, "reviewed", true);
	}
	if (is_base) {
		js_set_int(changes, "reviewed", w->reviewed.files);
		correct_authors(w, marks, files);
	}
}

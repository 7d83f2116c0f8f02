#include "session/worker/review/uncovered.h"

#include <string.h>

#include "base/clock.h"
#include "base/dict.h"
#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "session/worker/store/history.h"

enum { LISTED_MAX = 200, SEARCH_MS = 150 };

static json_t *describe(const char *path, const struct entry *out)
{
	return json_pack("{so ss}", "path", tree_view_brief(path), "why",
			 out_reason_word(out->mode));
}

static void gather(const struct node *dir, json_t *out)
{
	AUTO_BUF struct buf path = { 0 };

	for (size_t i = 0; i < dir->count && json_array_size(out) < LISTED_MAX; i++) {
		const struct node *child = dir->children[i];

		if (child->entry.kind == ENTRY_OUT) {
			node_path(child, &path);
			json_array_append_new(out, describe(path.data, &child->entry));
		} else if (child->flags & NODE_HAS_OUT) {
			gather(child, out);
		}
	}
}

json_t *uncovered_list(const struct file_index *m)
{
	json_t *out = json_array();

	if (m->top->flags & NODE_HAS_OUT)
		gather(m->top, out);
	return out;
}

struct search {
	int top;
	int64_t since, deadline;
	struct strv queue;
};

static bool is_newer(struct search *s, int dir, const char *name, const char *parent)
{
	struct statx st;

	if (stamp_read(dir, name, &st) < 0)
		return false;
	if (S_ISDIR(st.stx_mode) && !(st.stx_attributes & STATX_ATTR_MOUNT_ROOT))
		strv_addf(&s->queue, "%s%s%s", parent, *parent ? "/" : "", name);
	return stamp_of(&st).changed >= s->since;
}

static bool search(struct search *s, const char *path)
{
	const char *name;
	AUTO_FD int parent = dir_open_parent(s->top, path, &name);
	AUTO_FREE char *above = xstrndup(path, name > path ? (size_t)(name - path) - 1 : 0);

	strv_free(&s->queue);
	if (parent >= 0 && is_newer(s, parent, name, above))
		return true;
	for (size_t at = 0; at < s->queue.count && clock_ms() < s->deadline; at++) {
		AUTO_FD int dir = dir_open_beneath(s->top, s->queue.items[at]);
		AUTO_STRV struct strv names = { 0 };

		if (dir >= 0)
			dir_list(dir, &names);
		for (size_t i = 0; i < names.count; i++)
			if (is_newer(s, dir, names.items[i], s->queue.items[at]))
				return true;
	}
	return false;
}

static int note_difference(void *arg, const struct pair *p, UNUSED struct err *e)
{
	const struct entry *out = entry_is(p->after, ENTRY_OUT) ? p->after : p->before;

	if (!entry_is(out, ENTRY_OUT))
		return TREE_VIEW_DESCEND;
	if (json_array_size(arg) < LISTED_MAX)
		json_array_append_new(arg, describe(p->path, out));
	return TREE_VIEW_SKIP;
}

/* Lists those that came or went. */
static int list_differences(const struct tree_view *v, const json_t *checkpoint, json_t *out,
			    struct err *e)
{
	struct comparison c = { .enter = note_difference, .arg = out };
	struct entry then = history_root(checkpoint);

	return tree_view_compare(v, &then, &v->file_index->top->entry, NULL, &c, e);
}

static bool is_listed(const json_t *list, const json_t *item)
{
	for (size_t i = 0; i < json_array_size(list); i++)
		if (json_equal(json_array_get(list, i), item))
			return true;
	return false;
}

json_t *uncovered_changed(const struct tree_view *v, const json_t *checkpoint, struct err *e)
{
	AUTO_JSON json_t *changed = json_array(), *present = uncovered_list(v->file_index);
	struct search s = { .top = v->file_index->dir, .since = js_int(checkpoint, "clock", 0) };
	int64_t end = clock_ms() + SEARCH_MS;
	json_t *item;
	size_t i;

	if (list_differences(v, checkpoint, changed, e) < 0)
		return NULL;
	json_array_foreach (present, i, item) {
		AUTO_FREE char *path = js_bytes(json_object_get(item, "path"));

		/* Each gets its share of the time that is left. */
		s.deadline =
			clock_ms() + 1 + clock_left(end) / (int64_t)(json_array_size(present) - i);
		if (!is_listed(changed, item) && search(&s, path))
			json_array_append(changed, item);
	}
	strv_free(&s.queue);
	return json_incref(changed);
}

static void add_holder(const struct file_index *m, const char *path, struct dict *seen, json_t *out)
{
	AUTO_FREE char *copy = xstrdup(path);
	const struct node *node = m->top;
	char *rest = copy;

	while (node && rest && node->entry.kind == ENTRY_DIR)
		node = node->flags & NODE_HAS_OUT ? node_child(node, strsep(&rest, "/")) : NULL;
	if (!node || node->entry.kind != ENTRY_OUT)
		return;
	AUTO_FREE char *top = xstrndup(path, rest ? (size_t)(rest - copy) - 1 : strlen(path));

	if (dict_get(seen, top))
		return;
	AUTO_JSON json_t *item = describe(top, &node->entry);

	dict_add(seen, top);
	if (!is_listed(out, item))
		json_array_append(out, item);
}

json_t *uncovered_logged(const struct tree_view *v, const json_t *checkpoint,
			 const struct changelog *log, struct err *e)
{
	AUTO_JSON json_t *changed = json_array();
	AUTO_DICT struct dict seen = { 0 };

	if (list_differences(v, checkpoint, changed, e) < 0)
		return NULL;
	for (size_t i = 0; i < log->count && json_array_size(changed) < LISTED_MAX; i++)
		add_holder(v->file_index, changelog_entry(log->entries[i]).path, &seen, changed);
	return json_incref(changed);
}

#include "session/worker/review_marks.h"

#include <errno.h>
#include <string.h>

#include "base/mem.h"

enum { MARKS_VERSION = 1 };

char *review_marks_file(const char *key)
{
	return xasprintf("reviewed-%s.json", key);
}

json_t *review_marks_load(struct worker *w, struct err *e)
{
	AUTO_FREE char *name = review_marks_file(w->history.key);
	AUTO_JSON json_t *saved = js_load(w->store->dir, name, MARKS_VERSION, e);
	json_t *marks = json_object_get(saved, "marks");

	if (!saved && e->code != ENOENT)
		return NULL;
	return json_is_object(marks) ? json_incref(marks) : json_object();
}

int review_marks_save(struct worker *w, json_t *marks, struct err *e)
{
	AUTO_FREE char *name = review_marks_file(w->history.key);
	AUTO_JSON json_t *saved = json_pack("{si sO}", "version", MARKS_VERSION, "marks", marks);
	AUTO_BUF struct buf text = { 0 };

	js_line(&text, saved);
	return store_write_file(w->store, name, text.data, text.len, false, e);
}

static bool is_within(const char *path, const char *folder)
{
	size_t size = strlen(folder);

	return !size || (strncmp(path, folder, size) == 0 && (!path[size] || path[size] == '/'));
}

const json_t *review_marks_over(const json_t *marks, const char *path)
{
	AUTO_FREE char *part = xstrdup(path);

	while (*part && !json_object_get(marks, part)) {
		char *slash = strrchr(part, '/');

		*(slash ? slash : part) = '\0';
	}
	return json_object_get(marks, part);
}

static json_t *new_mark(int64_t id, int64_t at)
{
	return json_pack("{sI sI}", "id", (json_int_t)id, "at", (json_int_t)at);
}

static bool is_overtaken(const json_t *mark, const json_t *rollback)
{
	return js_int(mark, "at", 0) <= js_int(rollback, "id", 0) &&
	       js_int(mark, "id", REVIEW_MARKS_NONE) > js_int(rollback, "to", 0);
}

/* What the user rolled back is gone, and its going is nothing to review. */
static void drop_rolled_back(json_t *marks, const json_t *rollback, const char *path)
{
	const char *key;
	json_t *mark;
	void *next;

	json_object_foreach_safe (marks, next, key, mark) {
		if (is_within(key, path) && is_overtaken(mark, rollback))
			json_object_del(marks, key);
	}
	if (is_overtaken(review_marks_over(marks, path), rollback))
		json_object_set_new(marks, path, new_mark(REVIEW_MARKS_NONE, 0));
}

static void heed_rollbacks(const struct worker *w, json_t *marks)
{
	int64_t below = INT64_MAX;

	for (size_t i = json_array_size(w->history.records); i--;) {
		const json_t *record = json_array_get(w->history.records, i);
		const json_t *paths = json_object_get(record, "paths");

		if (js_int(record, "id", 0) >= below)
			continue;
		if (js_is(record, "kind", "undo"))
			below = js_int(record, "to", 0);
		if (!js_is(record, "kind", "rollback"))
			continue;
		if (!json_array_size(paths))
			drop_rolled_back(marks, record, "");
		for (size_t k = 0; k < json_array_size(paths); k++)
			drop_rolled_back(marks, record,
					 json_string_value(json_array_get(paths, k)));
	}
}

char *review_marks_path(const char *key)
{
	AUTO_JSON json_t *text = json_string(key);

	return js_bytes(text);
}

/* What has been applied since it was marked is no longer staged. */
static void heed_applies(const struct worker *w, const json_t *start, json_t *marks)
{
	struct entry first = history_root(json_array_get(w->history.records, 0)),
		     applied = history_root(start);
	const char *key;
	json_t *mark;

	json_object_foreach (marks, key, mark) {
		AUTO_FREE char *path = review_marks_path(key);

		if (js_int(mark, "at", 0) <= js_int(start, "id", 0) &&
		    !tree_view_same_at(&w->view, &first, &applied, path))
			json_object_set_new(marks, key, new_mark(REVIEW_MARKS_NONE, 0));
	}
}

void review_marks_set(json_t *marks, const char *path, int64_t id, int64_t at)
{
	AUTO_JSON json_t *name = js_text(path);
	const char *key;
	json_t *mark;
	void *next;

	json_object_foreach_safe (marks, next, key, mark) {
		if (is_within(key, json_string_value(name)))
			json_object_del(marks, key);
	}
	if (id != REVIEW_MARKS_NONE || review_marks_over(marks, json_string_value(name)))
		json_object_set_new(marks, json_string_value(name), new_mark(id, at));
}

void review_marks_heed_history(const struct worker *w, const json_t *start, json_t *marks)
{
	heed_rollbacks(w, marks);
	if (js_is(start, "kind", "applied"))
		heed_applies(w, start, marks);
}

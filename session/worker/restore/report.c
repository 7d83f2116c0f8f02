#include "session/worker/restore/report.h"

#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "session/worker/past/past.h"

enum {
	LISTED_MAX = 2000,
	LISTED_BYTES = 512 << 10,
	NAMED_MAX = 10,
	NOTES_MAX = 60,
	AUTHORS_MAX = 500
};

/* NULL for a step that goes without saying, such as making the directory of a file. */
static const char *action_of(const struct step *step, const struct step *next)
{
	if (step->past)
		return step->action;
	switch (step->kind) {
	case STEP_WRITE:
		return step->have ? "restore" : "create";
	case STEP_REMOVE:
		return "delete";
	case STEP_MAKE_DIR:
		return next && strcmp(next->path, step->path) == 0 ? "create" : NULL;
	case STEP_REMOVE_DIR:
		return node_of(step->have)->count ? NULL : "delete";
	default:
		return step->have ? "restore" : NULL;
	}
}

/* A repository's own files are listed as one, unless they run something or are the user's. */
static char *shown_path(const struct step *step, bool outside)
{
	const char *nested = strstr(step->path, "/.git/");
	const char *git = text_starts(step->path, ".git/") ? step->path
			  : nested                         ? nested + 1
							   : NULL;
	bool directory =
		step->kind != STEP_WRITE && step->kind != STEP_REMOVE &&
		(!step->past || step->kind == STEP_REMOVE_DIR || step->want.kind == ENTRY_DIR);

	if (step->group && !git)
		return xstrdup(step->group);
	if (git && !outside && strcmp(git, ".git/config") != 0 &&
	    (!text_starts(git, ".git/hooks/") || text_ends(git, ".sample")))
		return xstrndup(step->path, (size_t)(git - step->path) + strlen(".git/"));
	return xasprintf("%s%s", *step->path ? step->path : ".", directory ? "/" : "");
}

static void list_files(const struct plan *p, json_t *report)
{
	AUTO_DICT struct dict listed = { 0 };
	json_t *files = json_array();
	size_t count = 0, bytes = 0;

	for (size_t i = 0; i < p->count; i++) {
		const struct step *step = &p->steps[i];
		const char *action = action_of(step, i + 1 < p->count ? step + 1 : NULL);
		bool marked = dict_get(&p->outside, step->path);
		AUTO_FREE char *path = shown_path(step, marked);

		if (!action || dict_get(&listed, path))
			continue;
		dict_add(&listed, path);
		if (strlen(path) < strlen(step->path) && text_ends(path, ".git/"))
			action = "restore";
		bytes += strlen(path);
		if (count++ < LISTED_MAX && bytes < LISTED_BYTES)
			json_array_append_new(files,
					      json_pack("{so ss sb}", "path", tree_view_brief(path),
							"action", action, "outside", marked));
	}
	json_object_set_new(report, "files", files);
	js_set_int(report, "file_count", (int64_t)count);
}

static void note_names(json_t *notes, const char *what, struct strv *names)
{
	size_t count = names->count;

	while (names->count > NAMED_MAX)
		strv_remove(names, names->count - 1);
	if (count > NAMED_MAX)
		strv_addf(names, "and %zu more", count - NAMED_MAX);
	AUTO_FREE char *list = strv_join(names, ", "), *text = xasprintf("%s: %s", what, list);

	if (count)
		json_array_append_new(notes, tree_view_brief(text));
	strv_free(names);
}

void report_notes(json_t *report, const struct plan *p)
{
	for (size_t i = 0; i < p->notes.count && i < NOTES_MAX; i++)
		json_array_append_new(json_object_get(report, "notes"),
				      tree_view_brief(p->notes.items[i]));
}

/* Takes item. */
static void add_counted(json_t *report, const char *list, const char *count, json_t *item)
{
	js_set_int(report, count, js_int(report, count, 0) + 1);
	if (js_int(report, count, 0) <= AUTHORS_MAX)
		json_array_append(json_object_get(report, list), item);
	json_decref(item);
}

void report_authors(json_t *report, const struct plan *p, const struct strv *kept,
		    const struct dict *conflicts)
{
	json_object_update_new(report, json_pack("{sb s[] s[] s[] si si si}", "authors", true,
						 "kept", "merged", "conflicts", "kept_count", 0,
						 "merged_count", 0, "conflict_count", 0));
	for (size_t i = 0; i < kept->count; i++)
		if (!dict_get(conflicts, kept->items[i]))
			add_counted(report, "kept", "kept_count", tree_view_brief(kept->items[i]));
	for (const struct step *step = p->steps; step && step < p->steps + p->count; step++)
		if (step->kind == STEP_WRITE && step->past->rewind.now.source == FROM_MERGE)
			add_counted(report, "merged", "merged_count", tree_view_brief(step->path));
	DICT_FOREACH (conflict, conflicts)
		add_counted(report, "conflicts", "conflict_count",
			    json_pack("{so ss}", "path", tree_view_brief(conflict->key), "why",
				      conflict->value));
}

void report_outer(json_t *report, const char *repository, const struct plan *p,
		  const struct dict *conflicts)
{
	AUTO_FREE char *whole = xasprintf("%s/", repository);

	if (!plan_changes_nothing(p)) {
		js_set_int(report, "file_count", js_int(report, "file_count", 0) + 1);
		json_array_insert_new(json_object_get(report, "files"), 0,
				      json_pack("{so ss sb}", "path", tree_view_brief(whole),
						"action", "restore", "outside", false));
	}
	report_notes(report, p);
	DICT_FOREACH (conflict, conflicts) {
		AUTO_FREE char *path = xasprintf("%s%s", whole, conflict->key);

		add_counted(report, "conflicts", "conflict_count",
			    json_pack("{so ss}", "path", tree_view_brief(path), "why",
				      conflict->value));
	}
}

json_t *report_plan(const struct plan *p, const json_t *uncovered)
{
	json_t *notes = json_array(), *report = json_pack("{so}", "notes", notes), *item;
	struct strv names = { 0 };
	size_t i;

	list_files(p, report);
	report_notes(report, p);
	DICT_FOREACH (kept, &p->kept)
		strv_add(&names, kept->key);
	note_names(notes, "kept, because they were changed from outside the sandbox", &names);
	json_array_foreach (uncovered, i, item) {
		AUTO_FREE char *path = js_bytes(json_object_get(item, "path"));

		if (!plan_touches(p, path))
			strv_addf(&names, "%s (%s)", path, js_str(item, "why", ""));
	}
	note_names(notes, "changed, but not in checkpoints, so left alone", &names);
	return report;
}

static json_t *digest(const void *bytes, size_t size)
{
	git_oid oid = object_hash(GIT_OBJECT_BLOB, bytes, size);

	return json_string(oid_show(&oid).text);
}

void report_contents(json_t *report, const struct plan *p)
{
	AUTO_BUF struct buf all = { 0 };

	for (size_t i = 0; i < p->count; i++)
		if (p->steps[i].kind == STEP_WRITE)
			buf_printf(&all, "%o %s\n", p->steps[i].want.mode,
				   oid_show(&p->steps[i].want.oid).text);
	json_object_set_new(report, "preview", digest(buf_text(&all), all.len));
}

void report_name_preview(json_t *report)
{
	static const char *const shown[] = { "id", "files", "file_count", "preview" };
	AUTO_JSON json_t *parts = json_object();
	AUTO_BUF struct buf text = { 0 };

	for (size_t i = 0; i < COUNT(shown); i++)
		json_object_set(parts, shown[i], json_object_get(report, shown[i]));
	js_line(&text, parts);
	json_object_set_new(report, "preview", digest(text.data, text.len));
}

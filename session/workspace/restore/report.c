#include "session/workspace/restore/report.h"

#include <string.h>

#include "base/mem.h"
#include "base/text.h"

enum { LISTED_MAX = 2000, LISTED_BYTES = 512 << 10, NAMED_MAX = 10, NOTES_MAX = 60 };

/* NULL for a step that goes without saying, such as making the directory of a file. */
static const char *action_of(const struct step *step, const struct step *next)
{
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
	bool directory = step->kind != STEP_WRITE && step->kind != STEP_REMOVE;

	if (git && !outside && strcmp(git, ".git/config") != 0 &&
	    (!text_starts(git, ".git/hooks/") || text_ends(git, ".sample")))
		return xstrndup(step->path, (size_t)(git - step->path) + strlen(".git/"));
	return xasprintf("%s%s", *step->path ? step->path : ".", directory ? "/" : "");
}

static void list_files(const struct plan *p, const json_t *outside, json_t *report)
{
	AUTO_JSON json_t *repositories = json_object();
	json_t *files = json_array();
	size_t count = 0, bytes = 0;

	for (size_t i = 0; i < p->count; i++) {
		const struct step *step = &p->steps[i];
		const char *action = action_of(step, i + 1 < p->count ? step + 1 : NULL);
		bool marked = json_object_get(outside, step->path);
		AUTO_FREE char *path = shown_path(step, marked);

		if (!action || json_object_get(repositories, path))
			continue;
		if (strlen(path) < strlen(step->path)) {
			json_object_set_new_nocheck(repositories, path, json_true());
			action = "restore";
		}
		bytes += strlen(path);
		if (count++ < LISTED_MAX && bytes < LISTED_BYTES)
			json_array_append_new(files,
					      json_pack("{so ss sb}", "path", view_brief(path),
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
		json_array_append_new(notes, view_brief(text));
	strv_free(names);
}

json_t *report_plan(const struct plan *p, const json_t *outside, const json_t *uncovered)
{
	json_t *notes = json_array(), *report = json_pack("{so}", "notes", notes), *item;
	struct strv names = { 0 };
	const char *kept;
	size_t i;

	list_files(p, outside, report);
	for (i = 0; i < p->notes.count && i < NOTES_MAX; i++)
		json_array_append_new(notes, view_brief(p->notes.items[i]));
	json_object_foreach ((json_t *)p->kept, kept, item)
		strv_add(&names, kept);
	note_names(notes, "kept, because they were changed from outside the sandbox", &names);
	json_array_foreach (uncovered, i, item) {
		AUTO_FREE char *path = js_bytes(json_object_get(item, "path"));

		if (!plan_touches(p, path))
			strv_addf(&names, "%s (%s)", path, js_str(item, "why", ""));
	}
	note_names(notes, "changed, but not in checkpoints, so left alone", &names);
	return report;
}

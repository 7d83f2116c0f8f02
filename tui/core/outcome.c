#include "tui/core/outcome.h"

#include "base/mem.h"
#include "base/units.h"
#include "tui/widgets/items.h"

void outcome_rows(const json_t *report, void (*each)(void *arg, struct outcome_row row), void *arg)
{
	static const struct {
		const char *key;
		struct outcome_row row;
	} groups[] = {
		{ "conflicts", { "conflict", NULL, "you both changed it", true } },
		{ "merged", { "merge", NULL, "your lines stay", false } },
		{ "kept", { "keep", NULL, "your edit stays", false } },
	};
	const char *outside =
		js_bool(report, "authors") ? "your edit goes" : "changed outside the sandbox";
	AUTO_JSON json_t *listed = json_object(); /* A set of paths. */
	const json_t *item;
	size_t i;

	json_array_foreach (json_object_get(report, "holders"), i, item) {
		AUTO_FREE char *note = xasprintf(
			"%s (pid %lld%s) has it open", js_str(item, "program", "a program"),
			number_of(item, "pid"), js_bool(item, "inside") ? " inside" : "");

		each(arg, (struct outcome_row){ "in use", js_str(item, "path", ""), note, true });
	}
	for (size_t g = 0; g < COUNT(groups); g++) {
		/* An item is a path, or for a rollback's conflict {path, why}. */
		json_array_foreach (json_object_get(report, groups[g].key), i, item) {
			AUTO_FREE char *why =
				xasprintf("left as it is: %s", js_str(item, "why", ""));
			struct outcome_row row = groups[g].row;

			row.path = js_str(item, "path", json_string_value(item));
			row.note = js_str(item, "why", NULL) ? why : row.note;
			if (row.path && !json_object_get(listed, row.path))
				each(arg, row);
			json_object_set_new(listed, row.path, json_true());
		}
	}
	json_array_foreach (json_object_get(report, "files"), i, item) {
		const char *note = js_bool(item, "outside") ? outside : js_str(item, "flag", "");
		const char *path = js_str(item, "path", "");

		if (!json_object_get(listed, path))
			each(arg,
			     (struct outcome_row){ js_str(item, "action", ""), path, note, *note });
	}
}

bool outcome_surprises(const json_t *report)
{
	return count_of(json_object_get(report, "holders")) ||
	       count_of(json_object_get(report, "conflicts"));
}

char *outcome_tally(const json_t *report)
{
	static const struct {
		const char *key, *count, *words;
	} groups[] = {
		{ "kept", "kept_count", "of yours kept" },
		{ "merged", "merged_count", "merged" },
		{ "conflicts", "conflict_count", "in conflict" },
	};
	AUTO_STRV struct strv parts = { 0 };

	for (size_t i = 0; i < COUNT(groups); i++) {
		long long count = js_int(report, groups[i].count,
					 count_of(json_object_get(report, groups[i].key)));

		if (count)
			strv_addf(&parts, "%lld %s", count, groups[i].words);
	}
	long long commits = js_int(report, "commits", 0);

	if (commits)
		strv_addf(&parts, "%lld commit%s %s %s", commits, units_plural(commits),
			  js_is(report, "does", "undo-apply") ? "off" : "on",
			  js_str(report, "branch", ""));
	return strv_join(&parts, ", ");
}

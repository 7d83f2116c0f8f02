#include "tui/core/outcome.h"

#include "base/mem.h"
#include "tui/widgets/items.h"

static json_t *add_row(json_t *rows, const char *action, json_t *path, const char *note, bool warns)
{
	json_t *row = json_pack("{ss sO? ss sb}", "action", action, "path", path, "note", note,
				"warns", warns);

	json_array_append_new(rows, row);
	return row;
}

static void add_holders(json_t *rows, const json_t *holders)
{
	for (int i = 0; i < count_of(holders); i++) {
		const json_t *holder = item_at(holders, i);
		AUTO_FREE char *note = xasprintf(
			"%s (pid %lld%s) has it open", js_str(holder, "program", "a program"),
			number_of(holder, "pid"), js_bool(holder, "inside") ? " inside" : "");

		add_row(rows, "in use", json_object_get(holder, "path"), note, true);
	}
}

/* An item is a path, or for a rollback's conflict {path, why}. */
static void add_group(json_t *rows, json_t *listed, const json_t *items, const char *action,
		      const char *note, bool warns)
{
	for (int i = 0; i < count_of(items); i++) {
		json_t *item = item_at(items, i);
		json_t *path = json_is_object(item) ? json_object_get(item, "path") : item;

		if (!json_is_string(path) || json_object_get(listed, json_string_value(path)))
			continue;
		json_object_set_new(listed, json_string_value(path), json_true());
		AUTO_FREE char *why = js_str(item, "why", NULL) ? xasprintf("left as it is: %s",
									    js_str(item, "why", ""))
								: xstrdup(note);

		add_row(rows, action, path, why, warns);
	}
}

json_t *outcome_rows(const json_t *report)
{
	const json_t *files = json_object_get(report, "files");
	AUTO_JSON json_t *listed = json_object();
	const char *outside =
		js_bool(report, "authors") ? "your edit goes" : "changed outside the sandbox";
	json_t *rows = json_array();

	add_holders(rows, json_object_get(report, "holders"));
	add_group(rows, listed, json_object_get(report, "conflicts"), "conflict",
		  "you both changed it", true);
	add_group(rows, listed, json_object_get(report, "merged"), "merge", "your lines stay",
		  false);
	add_group(rows, listed, json_object_get(report, "kept"), "keep", "your edit stays", false);
	for (int i = 0; i < count_of(files); i++) {
		const json_t *file = item_at(files, i);
		const char *note = js_bool(file, "outside") ? outside : js_str(file, "flag", "");

		if (!json_object_get(listed, js_str(file, "path", "")))
			js_set_bool(add_row(rows, js_str(file, "action", ""),
					    json_object_get(file, "path"), note, *note),
				    "plain", !*note);
	}
	return rows;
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
	return strv_join(&parts, ", ");
}

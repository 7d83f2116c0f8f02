#include "tui/dialogs/apply_dialog.h"

#include <string.h>

#include "base/units.h"
#include "tui/core/feedback.h"
#include "tui/core/key_hints.h"
#include "tui/core/outcome.h"
#include "tui/core/rpc.h"
#include "tui/dialogs/dialogs.h"

static void write_held(const json_t *file, struct page *page)
{
	AUTO_FREE char *text = js_bytes(json_object_get(file, "text"));

	page_say(page, TONE_ALARM, "Git on your host will use %s, %s", js_str(file, "path", ""),
		 js_bool(file, "link") ? "a link to:" : "which reads:");
	for (char *rest = text; rest && *rest;) {
		struct line l = { 0 };

		line_add(&l, TONE_DIM, "| ");
		line_add(&l, TONE_PLAIN, strsep(&rest, "\n"));
		page_wrap(page, &l, 2);
	}
	page_gap(page);
}

/* "3 files; 2 commits on main". To be freed. */
static char *extent_of(const json_t *report)
{
	long long count = number_of(report, "file_count");
	AUTO_FREE char *tally = outcome_tally(report);

	return xasprintf("%lld file%s%s%s", count, units_plural(count), *tally ? "; " : "", tally);
}

static void build_preview(UNUSED struct app *app, struct dialog *s)
{
	const json_t *report = json_object_get(s->reply, "report");
	const json_t *held = json_object_get(report, "held");
	AUTO_FREE char *extent = extent_of(report);

	line_addf(&s->heading, TONE_BOLD, "%s changes %s",
		  js_is(report, "does", "branch") ? "The new branch" : "Applying", extent);
	for (int i = 0; i < count_of(held); i++)
		write_held(item_at(held, i), &s->page);
	rollback_write_report(report, &s->page);
}

static void build_refusal(UNUSED struct app *app, struct dialog *s)
{
	const json_t *notes = json_object_get(s->reply, "notes");
	bool undo = js_is(s->reply, "does", "undo-apply");

	line_addf(&s->heading, TONE_BAD, "Nothing was %s, because of conflicts",
		  undo ? "undone" : "applied");
	for (int i = 0; i < count_of(notes); i++) {
		struct line l = { 0 };

		line_add_json(&l, TONE_WARN, item_at(notes, i));
		page_wrap(&s->page, &l, 2);
	}
	page_gap(&s->page);
	page_say(&s->page, TONE_DIM, "%s",
		 undo ? "`bellglass undo --markers` writes both versions of the lines."
		      : "Apply single files from the review, or make a branch with :apply NAME.");
}

static bool show_refusal(struct app *app, json_t *report)
{
	static const struct dialog_kind kind = { .title = "conflicts", .build = build_refusal };

	if (json_object_get(report, "refusal"))
		dialog_open(app, &kind)->reply = json_incref(report);
	return json_object_get(report, "refusal");
}

void apply_show_outcome(struct app *app, json_t *report)
{
	AUTO_FREE char *extent = extent_of(report);
	bool undo = js_is(report, "does", "undo-apply");

	if (show_refusal(app, report))
		return;
	if (number_of(report, "failed") || (undo && count_of(json_object_get(report, "notes"))))
		rollback_show_report(app, report,
				     undo ? "The apply is undone" : "Some files need a look");
	if (undo)
		feedback_say(app, "Undid the apply: %s", extent);
	else
		feedback_say(app, "%s %s; %s takes it back",
			     js_is(report, "does", "branch") ? "Committed" : "Applied", extent,
			     key_hints_sequence(app, ACTION_UNDO).text);
}

static void on_applied(struct app *app, UNUSED const struct rpc *call, json_t *report)
{
	apply_show_outcome(app, report);
}

static bool act(struct app *app, struct dialog *s, enum action action, UNUSED json_t *item)
{
	if (action != ACTION_CONFIRM)
		return false;
	rpc_send(app, RPC("apply", .args = json_incref(json_object_get(s->reply, "args")),
			  .done = on_applied));
	dialog_close(app);
	return true;
}

bool apply_show_preview(struct app *app, json_t *args, json_t *preview)
{
	static const struct hint hints[] = { { ACTION_CONFIRM, "apply" },
					     { ACTION_CLOSE, "cancel" },
					     { 0 } };
	static const struct dialog_kind kind = { .title = "apply",
						 .context = CONTEXT_CONFIRM,
						 .hints = hints,
						 .build = build_preview,
						 .act = act };

	if (show_refusal(app, preview))
		return true;
	if (!json_object_get(preview, "branch") && !count_of(json_object_get(preview, "held")) &&
	    !count_of(json_object_get(preview, "notes")))
		return false;
	json_t *confirmed = json_copy(args);

	json_object_del(confirmed, "dry_run");
	json_object_set(confirmed, "preview", json_object_get(preview, "preview"));
	dialog_open(app, &kind)->reply = json_pack("{so sO}", "args", confirmed, "report", preview);
	return true;
}

static void on_previewed(struct app *app, const struct rpc *call, json_t *preview)
{
	apply_show_preview(app, call->args, preview);
}

void apply_make_branch(struct app *app, const char *name)
{
	rpc_send(app, RPC("apply",
			  .args = json_pack("{so sb}", "branch", js_text(name), "dry_run", true),
			  .done = on_previewed, .holds_keys = true));
}

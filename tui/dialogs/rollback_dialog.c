/* Taking checkpoints, and going back to one after a look at what that would do. */
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "tui/core/feedback.h"
#include "tui/core/key_hints.h"
#include "tui/core/outcome.h"
#include "tui/core/rpc.h"
#include "tui/dialogs/apply_dialog.h"
#include "tui/dialogs/dialogs.h"

/* An agent that never stops making files would otherwise be beyond rolling back. */
enum { ACTION_COLS = 9, REFUSALS_MAX = 2 };

struct choice {
	int64_t id;
	bool keep_git, keep_outside, everything;
};

struct picker {
	struct choice chosen, asked;
	struct choice previewed; /* What the dialog's reply is about. */
	bool confirmed;          /* A yes to `chosen` has come before its preview. */
};

static const struct dialog_kind picker;

static void on_saved(struct app *app, UNUSED const struct rpc *call, json_t *reply)
{
	feedback_say(app, "Saved checkpoint %lld", number_of(reply, "id"));
}

void rollback_checkpoint(struct app *app, const char *label)
{
	static const char flag[] = "--memory";
	json_t *args = json_object();

	if (label && text_starts(label, flag) && strcspn(label, " ") == strlen(flag)) {
		js_set_bool(args, "memory", true);
		label += strlen(flag) + strspn(label + strlen(flag), " ");
	}
	if (label && *label)
		js_set_text(args, "label", label);
	rpc_send(app, RPC("checkpoint", .args = args, .done = on_saved));
}

static const json_t *checkpoints_of(const struct app *app)
{
	return json_object_get(app->topics[TOPIC_CHECKPOINTS], "checkpoints");
}

void rollback_list(struct app *app, struct dialog *s)
{
	const json_t *all = checkpoints_of(app);

	for (int i = count_of(all) - 1; i >= 0; i--) {
		json_t *c = item_at(all, i);
		struct line l = { 0 }, right = { 0 };
		long long files = number_of(c, "files");

		line_addf(&l, TONE_BOLD, "%3lld  ", number_of(c, "id"));
		line_add_time(&l, TONE_DIM, js_str(c, "time", NULL));
		line_addf(&l, TONE_ACCENT, "  %-8s  ", js_str(c, "kind", ""));
		if (!js_is(c, "label", js_str(c, "kind", "")))
			line_add_member(&l, TONE_PLAIN, c, "label");
		if (js_bool(c, "memory"))
			line_add(&right, TONE_ACCENT, "with memory  ");
		if (files && i > 0)
			line_addf(&right, TONE_DIM, "%lld file%s", files, units_plural(files));
		line_spread(&l, &right, s->page.width);
		page_add(&s->page, &l, c);
	}
	line_addf(&s->summary, TONE_DIM, "%s stored",
		  units_show_size(number_of(app->topics[TOPIC_CHECKPOINTS], "size")).text);
}

static void write_row(struct outcome_row row, struct page *page)
{
	enum tone tone = strcmp(row.action, "delete") == 0   ? TONE_BAD
			 : strcmp(row.action, "create") == 0 ? TONE_GOOD
			 : row.warns                         ? TONE_WARN
							     : TONE_ACCENT;
	struct line l = { 0 }, note = { 0 };

	line_addf(&l, tone, "%-*s", ACTION_COLS, row.action);
	line_add(&l, TONE_PLAIN, row.path);
	line_addf(&note, row.warns ? TONE_WARN : TONE_DIM, "%s%s", row.warns ? "! " : "", row.note);
	if (row.warns && l.width + 1 + note.width > page->width) {
		line_add(&l, TONE_PLAIN, "  ");
		line_join(&l, &note);
		page_wrap(page, &l, ACTION_COLS);
	} else {
		line_spread(&l, &note, page->width);
		page_add(page, &l, NULL);
	}
}

static void write_if_warning(void *page, struct outcome_row row)
{
	if (row.warns)
		write_row(row, page);
}

static void write_unless_warning(void *page, struct outcome_row row)
{
	if (!row.warns)
		write_row(row, page);
}

void rollback_write_report(const json_t *report, struct page *page)
{
	const json_t *notes = json_object_get(report, "notes");
	long long unlisted =
		number_of(report, "file_count") - count_of(json_object_get(report, "files"));

	outcome_rows(report, write_if_warning, page);
	for (int i = 0; i < count_of(notes); i++) {
		struct line l = { 0 };

		line_add(&l, TONE_WARN, "! ");
		line_add_json(&l, TONE_WARN, item_at(notes, i));
		page_wrap(page, &l, 2);
	}
	outcome_rows(report, write_unless_warning, page);
	if (unlisted > 0)
		page_say(page, TONE_DIM, "and %lld more", unlisted);
}

static void build_report(UNUSED struct app *app, struct dialog *s)
{
	line_add_member(&s->heading, TONE_BAD, s->reply, "heading");
	rollback_write_report(json_object_get(s->reply, "report"), &s->page);
}

void rollback_show_report(struct app *app, json_t *report, const char *heading)
{
	static const struct dialog_kind kind = { .title = "report", .build = build_report };

	dialog_open(app, &kind)->reply = json_pack("{sOss}", "report", report, "heading", heading);
}

static void show_trouble(struct app *app, json_t *report)
{
	if (number_of(report, "failed"))
		rollback_show_report(app, report, "Some files could not be restored");
	else if (outcome_surprises(report))
		rollback_show_report(app, report, "Some files need a look");
}

static void on_rolled_back(struct app *app, UNUSED const struct rpc *call, json_t *report)
{
	long long count = number_of(report, "file_count");
	AUTO_FREE char *tally = outcome_tally(report);
	AUTO_FREE char *error = js_bytes(json_object_get(report, "error"));

	app->rollback_refusals = error ? app->rollback_refusals + 1 : 0;
	if (error) {
		feedback_fail(app, "%s", error);
		return;
	}
	show_trouble(app, report);
	if (!count) {
		feedback_say(app, "Rolled back 0 files to checkpoint %lld",
			     number_of(report, "id"));
		return;
	}
	feedback_say(app, "Rolled back %lld file%s to checkpoint %lld; %s%s%s takes it back", count,
		     units_plural(count), number_of(report, "id"), tally, *tally ? "; " : "",
		     key_hints_sequence(app, ACTION_UNDO).text);
}

static void on_undone(struct app *app, UNUSED const struct rpc *call, json_t *report)
{
	long long count = number_of(report, "file_count");

	if (json_object_get(report, "does")) {
		apply_show_outcome(app, report);
		return;
	}
	show_trouble(app, report);
	feedback_say(app, "Undid the rollback: %lld file%s put back", count, units_plural(count));
}

void rollback_undo(struct app *app)
{
	rpc_send(app, RPC("undo", .done = on_undone));
}

static json_t *arguments(struct choice c, bool dry_run)
{
	return json_pack("{sIsbsbsbsb}", "id", (json_int_t)c.id, "keep_git", c.keep_git,
			 "keep_outside", c.keep_outside, "everything", c.everything, "dry_run",
			 dry_run);
}

static bool is_previewed(const struct dialog *s)
{
	const struct picker *p = s->own;

	return s->reply && p->chosen.id == p->previewed.id &&
	       p->chosen.keep_git == p->previewed.keep_git &&
	       p->chosen.keep_outside == p->previewed.keep_outside &&
	       p->chosen.everything == p->previewed.everything;
}

static void roll_back(struct app *app, const struct dialog *s)
{
	const struct picker *p = s->own;

	if (js_str(s->reply, "error", NULL)) {
		feedback_fail(app, "%s", js_str(s->reply, "error", ""));
		return;
	}

	json_t *args = arguments(p->previewed, false);

	if (app->rollback_refusals < REFUSALS_MAX)
		json_object_set(args, "preview", json_object_get(s->reply, "preview"));
	rpc_send(app, RPC("rollback", .args = args, .done = on_rolled_back, .sees_failure = true));
	dialog_close(app);
}

static void on_preview(struct app *app, const struct rpc *call, json_t *report)
{
	struct dialog *s = dialog_of(app, &picker);
	struct picker *p = s ? s->own : NULL;
	AUTO_JSON json_t *wanted = p && s->asking ? arguments(p->asked, true) : NULL;

	if (!wanted || !json_equal(call->args, wanted))
		return;
	s->asking = false;
	p->previewed = p->asked;
	item_keep(&s->reply, report);
	if (!p->confirmed || !is_previewed(s))
		return;
	/* A yes that came before the preview stands, unless the preview has a surprise in it. */
	p->confirmed = false;
	if (outcome_surprises(report))
		feedback_fail(app, "Not rolled back: read the warnings, and confirm again");
	else
		roll_back(app, s);
}

/* The preview for the checkpoint and options that are chosen, or NULL while it is being fetched. */
static const json_t *preview_of(struct app *app, struct dialog *s, const json_t *checkpoint)
{
	struct picker *p = s->own;

	p->confirmed &= p->chosen.id == number_of(checkpoint, "id");
	p->chosen.id = number_of(checkpoint, "id");
	if ((!is_previewed(s) || s->stale) && !s->asking) {
		s->asking = true;
		s->stale = false;
		p->asked = p->chosen;
		rpc_send(app, RPC("rollback", .args = arguments(p->asked, true), .done = on_preview,
				  .sees_failure = true));
	}
	return is_previewed(s) ? s->reply : NULL;
}

static void write_headline(const json_t *report, long long id, struct page *page)
{
	long long count = number_of(report, "file_count");
	AUTO_FREE char *tally = outcome_tally(report);

	if (count || *tally)
		page_say(page, TONE_BOLD, "Rolling back to checkpoint %lld changes %lld file%s%s%s",
			 id, count, units_plural(count), *tally ? "; " : "", tally);
	else
		page_say(page, TONE_BOLD, "The files are as they were at checkpoint %lld", id);
}

static void describe(struct app *app, struct dialog *s, json_t *checkpoint)
{
	struct picker *p = s->own;
	const json_t *report = preview_of(app, s, checkpoint);

	if (!report || js_str(report, "error", NULL)) {
		page_say(&s->detail, report ? TONE_BAD : TONE_DIM, "%s",
			 js_str(report, "error", "Comparing…"));
		return;
	}
	write_headline(report, number_of(checkpoint, "id"), &s->detail);
	if (app->rollback_refusals >= REFUSALS_MAX)
		page_say(&s->detail, TONE_WARN,
			 "! Files keep changing, so what changes after this preview goes back too");
	if (p->chosen.everything)
		page_say(&s->detail, TONE_ALARM, "!Taking back everything, your own edits too");
	else if (!js_bool(report, "authors") && number_of(report, "file_count"))
		page_say(&s->detail, TONE_WARN,
			 "! Who changed what is not known, so your edits go too");
	if (!js_bool(report, "authors") && p->chosen.keep_outside)
		page_say(&s->detail, TONE_ACCENT,
			 "Keeping files known to be changed outside the sandbox");
	if (p->chosen.keep_git)
		page_say(&s->detail, TONE_ACCENT, "Keeping .git as it is");
	rollback_write_report(report, &s->detail);
}

static void fork_from(struct app *app, const json_t *checkpoint)
{
	AUTO_FREE char *number = xasprintf("%lld", number_of(checkpoint, "id"));

	dialog_close(app);
	app->fork(app, number);
}

static bool act(struct app *app, struct dialog *s, enum action action, json_t *checkpoint)
{
	struct picker *p = s->own;
	struct choice *c = &p->chosen;

	p->confirmed = false;
	if (action == ACTION_KEEP_GIT) {
		c->keep_git = !c->keep_git;
	} else if (action == ACTION_EVERYTHING || action == ACTION_KEEP_OUTSIDE) {
		c->everything = action == ACTION_EVERYTHING && !c->everything;
		c->keep_outside = action == ACTION_KEEP_OUTSIDE && !c->keep_outside;
	} else if (action == ACTION_FORK_HERE && checkpoint) {
		fork_from(app, checkpoint);
	} else if (action != ACTION_CONFIRM || !checkpoint) {
		return false;
	} else if (preview_of(app, s, checkpoint)) {
		roll_back(app, s);
	} else {
		p->confirmed = true;
	}
	return true;
}

static const struct hint hints[] = {
	{ ACTION_CONFIRM, "roll back" },
	{ ACTION_CLOSE, "cancel" },
	{ ACTION_DOWN, "older" },
	{ ACTION_UP, "newer" },
	{ ACTION_EVERYTHING, "my edits too" },
	{ ACTION_KEEP_GIT, "keep .git" },
	{ ACTION_FORK_HERE, "fork" },
	{ 0 },
};

static const struct dialog_kind picker = {
	.title = "roll back",
	.context = CONTEXT_CONFIRM,
	.hints = hints,
	.key = { "id" },
	.stale_on = 1U << TOPIC_CHANGES,
	.build = rollback_list,
	.describe = describe,
	.act = act,
	.own_size = sizeof(struct picker),
};

void rollback_pick_at(struct app *app, int64_t id)
{
	json_t *checkpoint = item_by_id(checkpoints_of(app), id);

	if (!count_of(checkpoints_of(app)))
		feedback_fail(app, "The first checkpoint is still being taken");
	else if (!checkpoint)
		feedback_fail(app, "There is no checkpoint %lld", (long long)id);
	else
		dialog_open(app, &picker)->chosen = json_incref(checkpoint);
}

/* The last prompt, or the chosen base; if nothing has changed since, where the last changes began.
 */
static int64_t likeliest(const struct app *app)
{
	const json_t *all = checkpoints_of(app),
		     *recent = json_object_get(app->topics[TOPIC_CHANGES], "recent");
	int at = index_of(all, number_of(recent, "id"));

	if (js_bool(recent, "changed"))
		return number_of(recent, "id");
	while (at > 0 && !number_of(item_at(all, at), "files"))
		at--;
	while (--at > 0 && js_is(item_at(all, at), "kind", "quiet"))
		;
	return number_of(item_at(all, MAX(at, 0)), "id");
}

void rollback_pick(struct app *app, const char *number)
{
	int64_t id = likeliest(app);
	struct err e;

	if (number && units_number(number, 0, INT32_MAX, &id, &e) < 0)
		feedback_fail(app, "%s", e.text);
	else
		rollback_pick_at(app, id);
}

/* Everything that is known about one request or row of the egress pane, with nothing cut short. */
#include "base/units.h"
#include "tui/core/feedback.h"
#include "tui/dialogs/dialog.h"
#include "tui/requests/held_write.h"
#include "tui/requests/pending.h"

static const json_t *row_of(const struct app *app, const struct dialog *s)
{
	const json_t *rows = json_object_get(app->topics[TOPIC_EGRESS], "rows");
	const json_t *request = item_by_id(app->topics[TOPIC_PENDING], s->id);

	return request ? request : item_by_id(rows, s->id);
}

static void write_counts(const json_t *row, struct page *page)
{
	struct line l = { 0 };

	line_addf(&l, TONE_PLAIN, "%lld, the latest at ", number_of(row, "count"));
	line_add_time(&l, TONE_PLAIN, js_str(row, "time", NULL));
	if (js_is(row, "verdict", "pending"))
		line_addf(&l, TONE_PLAIN, "; %lld held now", number_of(row, "waiting"));
	page_field(page, "attempts", &l);
	line_addf(&l, TONE_PLAIN, "%s sent, %s received",
		  units_show_size(number_of(row, "sent")).text,
		  units_show_size(number_of(row, "received")).text);
	if (number_of(row, "offered"))
		line_addf(&l, TONE_PLAIN, "; %s held back",
			  units_show_size(number_of(row, "offered")).text);
	page_field(page, "so far", &l);
}

static void build(struct app *app, struct dialog *s)
{
	static const char *const members[] = { "domain", "secret",  "action",  "method",
					       "path",   "program", "command", "reason" };
	const json_t *row = row_of(app, s);
	struct line l = { 0 };

	if (!row) {
		page_say(&s->page, TONE_DIM, "It is no longer listed.");
		return;
	}
	page_member(&s->page, "request", TONE_PLAIN, row, "text");
	page_member(&s->page, "for", TONE_BOLD, row, "subject");
	page_member(&s->page, "! warning", TONE_WARN, row, "warning");
	line_add_member(&l, pending_add_verdict(&l, row), row, "verdict");
	page_field(&s->page, "verdict", &l);
	for (size_t i = 0; i < COUNT(members); i++)
		page_member(&s->page, members[i], TONE_PLAIN, row, members[i]);
	write_counts(row, &s->page);
}

static bool act(struct app *app, struct dialog *s, enum action action, UNUSED json_t *item)
{
	const json_t *row = row_of(app, s);

	if (!row || action < ACTION_ROW_ALLOW || action > ACTION_ROW_DENY)
		return false;
	dialog_close(app);
	pending_answer(app, row, ACTION_ALLOW + (action - ACTION_ROW_ALLOW), NULL);
	return true;
}

void inspect_row(struct app *app, int64_t id)
{
	static const struct hint hints[] = {
		{ ACTION_CLOSE, "back" },          { ACTION_ROW_ALLOW, "allow" },
		{ ACTION_ROW_ALLOW_ONCE, "once" }, { ACTION_ROW_ALLOW_ALWAYS, "always" },
		{ ACTION_ROW_DENY, "deny" },       { 0 },
	};
	static const struct dialog_kind kind = {
		.title = "details",
		.context = CONTEXT_EGRESS,
		.hints = hints,
		.build = build,
		.act = act,
	};

	if (held_write_is(item_by_id(app->topics[TOPIC_PENDING], id)))
		write_show(app, id);
	else
		dialog_open(app, &kind)->id = id;
}

void inspect_request(struct app *app)
{
	if (pending_current(app))
		inspect_row(app, number_of(pending_current(app), "id"));
	else
		feedback_fail(app, "No request is waiting");
}

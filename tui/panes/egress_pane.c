#include "tui/panes/egress_pane.h"

#include <string.h>

#include "base/units.h"
#include "tui/core/draw.h"
#include "tui/core/feedback.h"
#include "tui/panes/panes.h"
#include "tui/requests/pending.h"
#include "tui/widgets/list.h"

enum { NO_ROW = -1, NOTE_COLS_MIN = 3, KEY_COLS = 14, BYTES_FROM_COLS = 76 };

struct egress_pane {
	struct list list;
	int64_t chosen; /* The row that the cursor keeps to while others arrive. */
	int subject_cols;
};

void egress_pane_open(struct app *app)
{
	app->egress_pane = xcalloc(1, sizeof *app->egress_pane);
	app->egress_pane->chosen = NO_ROW;
}

void egress_pane_close(struct app *app)
{
	mem_drop(&app->egress_pane);
}

static const json_t *rows_of(const struct app *app)
{
	return json_object_get(app->topics[TOPIC_EGRESS], "rows");
}

static void choose(struct app *app)
{
	app->egress_pane->chosen =
		js_int(item_at(rows_of(app), app->egress_pane->list.cursor), "id", NO_ROW);
}

void egress_pane_changed(struct app *app)
{
	struct egress_pane *t = app->egress_pane;
	int count = count_of(rows_of(app)), index = index_of(rows_of(app), t->chosen);

	/* If the chosen row has gone, nothing is chosen until the user moves. */
	if (t->chosen == NO_ROW || index >= 0)
		t->list.cursor = index >= 0 ? index : count - 1;
	list_fit(&t->list, t->list.area, count);
}

void egress_pane_release(struct app *app)
{
	app->egress_pane->chosen = NO_ROW;
	egress_pane_changed(app);
	if (app->layout.focus == PANE_EGRESS)
		choose(app);
}

static void add_note(const json_t *row, struct line *out)
{
	if (js_str(row, "warning", NULL))
		line_add(out, TONE_WARN, "! ");
	if (js_is(row, "verdict", "bypassed"))
		line_add(out, TONE_BAD, "bypassed ");
	if (js_str(row, "secret", NULL)) {
		line_addf(out, TONE_ACCENT, "key %s", js_str(row, "secret", ""));
		return;
	}
	if (!js_is(row, "kind", "net"))
		line_addf(out, TONE_DIM, "%s ", js_str(row, "kind", ""));
	line_add_member(out, TONE_DIM, row, js_str(row, "action", NULL) ? "action" : "program");
}

static void render(const void *arg, int index, int width, struct line *out)
{
	const struct app *app = arg;
	const json_t *row = item_at(rows_of(app), index);
	AUTO_LINE struct line right = { 0 }, note = { 0 };
	enum tone tone = pending_add_verdict(out, row);

	if (width >= BYTES_FROM_COLS && number_of(row, "sent") + number_of(row, "received"))
		line_addf(&right, TONE_DIM, "↑%s ↓%s  ",
			  units_show_size(number_of(row, "sent")).text,
			  units_show_size(number_of(row, "received")).text);
	/* Its note is all that tells a secret's row from its host's, so the count gives way. */
	bool tight =
		js_str(row, "secret", NULL) && width < app->egress_pane->subject_cols + KEY_COLS;

	if (number_of(row, "count") > 1 && !tight)
		line_addf(&right, TONE_DIM, "×%lld", number_of(row, "count"));

	int room = width - right.width - (right.width > 0);

	pending_add_subject(out, tone == TONE_DIM ? TONE_DIM : TONE_PLAIN, row, room - out->width);
	add_note(row, &note);
	line_fill(out, TONE_PLAIN, ' ',
		  MIN(2 + app->egress_pane->subject_cols, room - note.width - 1));
	if (room - out->width > NOTE_COLS_MIN) {
		line_add(out, TONE_PLAIN, " ");
		line_join(out, &note);
	}
	line_spread(out, &right, width);
}

static void add_totals(const json_t *egress, bool brief, struct line *out)
{
	static const struct {
		const char *key, *word, *sign;
		enum tone tone;
	} totals[] = {
		{ "allowed", " allowed", "✓", TONE_GOOD },
		{ "denied", " denied", "✗", TONE_BAD },
		{ "pending", " waiting", "?", TONE_WARN },
	};

	for (size_t i = 0; i < COUNT(totals); i++)
		if (number_of(egress, totals[i].key))
			line_addf(out, totals[i].tone, "%s%lld%s", out->count ? " " : "",
				  number_of(egress, totals[i].key),
				  brief ? totals[i].sign : totals[i].word);
}

static int widest_subject(const struct app *app)
{
	const struct list *l = &app->egress_pane->list;
	size_t widest = 0;

	for (int i = l->top; i < l->top + l->area.rows; i++)
		widest = MAX(widest, strlen(js_str(item_at(rows_of(app), i), "subject", "")));
	return (int)MIN(widest + 1, 48);
}

static void draw(struct app *app, enum pane pane, bool focused)
{
	struct rect frame = app->layout.frames[pane];
	const json_t *network = json_object_get(app->topics[TOPIC_ISOLATION], "network");
	const char *title = js_bool(network, "weak") ? "egress (advice only)" : "egress";
	struct egress_pane *t = app->egress_pane;
	struct line totals = { 0 };

	add_totals(app->topics[TOPIC_EGRESS], false, &totals);
	if (totals.width + (int)strlen(title) + 8 > frame.cols) {
		line_free(&totals);
		add_totals(app->topics[TOPIC_EGRESS], true, &totals);
	}
	paint_title(&app->paint, frame, title, &totals, app->layout.focus == PANE_EGRESS);
	list_fit(&t->list, rect_inside(frame), count_of(rows_of(app)));
	t->subject_cols = widest_subject(app);
	list_draw(&t->list, &app->paint, index_of(rows_of(app), t->chosen) >= 0,
		  focused && app->search_shown ? app->search : NULL, render, app);
	if (!t->list.count) {
		line_add(&totals, TONE_DIM,
			 js_is(network, "verdict", "none") ? "No network" : "No connections yet");
		paint_row(&app->paint, t->list.area, 0, &totals, false);
	}
}

static struct panel_keys keys(UNUSED const struct app *app)
{
	static const struct hint hints[] = {
		{ ACTION_CLOSE, "back" },          { ACTION_ROW_ALLOW, "allow row" },
		{ ACTION_ROW_ALLOW_ONCE, "once" }, { ACTION_ROW_ALLOW_ALWAYS, "always" },
		{ ACTION_ROW_DENY, "deny" },       { ACTION_OPEN, "details" },
		{ ACTION_SEARCH, "search" },       { 0 },
	};

	return (struct panel_keys){ CONTEXT_EGRESS, hints };
}

static bool act(struct app *app, enum action action, UNUSED const char *argument)
{
	const json_t *row = item_by_id(rows_of(app), app->egress_pane->chosen);
	bool answers = action >= ACTION_ROW_ALLOW && action <= ACTION_ROW_DENY;

	if (list_move(&app->egress_pane->list, action))
		choose(app);
	else if (action == ACTION_CLOSE)
		panes_return(app);
	else if (!answers && action != ACTION_OPEN)
		return false;
	else if (!row)
		feedback_fail(app, "Move to a row first");
	/* A row has no room to say what another machine's request would have this one do. */
	else if (answers && (action == ACTION_ROW_DENY || !js_str(row, "here", NULL)))
		pending_answer(app, row, ACTION_ALLOW + (action - ACTION_ROW_ALLOW), NULL);
	else
		inspect_row(app, number_of(row, "id"));
	return true;
}

static void search(struct app *app, bool backward)
{
	if (list_search(&app->egress_pane->list, app->search, backward, render, app))
		choose(app);
	else
		feedback_fail(app, "Not found: %s", app->search);
}

static void mouse(struct app *app, UNUSED enum pane pane, const struct mouse *m)
{
	if (!list_mouse(&app->egress_pane->list, m))
		return;
	choose(app);
	draw_soon(app);
}

const struct panel egress_panel = { keys, act, search, draw, mouse };

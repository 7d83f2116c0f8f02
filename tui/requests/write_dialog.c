/* A held write in full. It can be allowed once every line of it has been on the screen. */
#include "tui/core/feedback.h"
#include "tui/dialogs/dialog.h"
#include "tui/requests/held_write.h"
#include "tui/requests/pending.h"

struct reading {
	int seen; /* Rows from the top, with no gap. At another width they are other rows. */
	int width;
};

static void build(struct app *app, struct dialog *s)
{
	const json_t *request = item_by_id(app->topics[TOPIC_PENDING], s->id);

	if (!request) {
		page_say(&s->page, TONE_DIM, "It no longer waits.");
		return;
	}
	page_member(&s->page, "request", TONE_PLAIN, request, "text");
	page_member(&s->page, "path", TONE_BOLD, request, "path");
	page_member(&s->page, "! warning", TONE_WARN, request, "warning");
	page_member(&s->page, "command", TONE_PLAIN, request, "command");
	page_gap(&s->page);
	held_write_page(request, &s->page);
}

static int uncovered_rows(struct app *app, const struct list *l)
{
	AUTO_LINE struct line message = { 0 };

	feedback_current(app, &message);
	return l->area.rows - (message.count ? MESSAGE_ROWS_MAX + 1 : 0);
}

static void drawn(struct app *app, struct dialog *s)
{
	const struct list *l = &s->page.list;
	struct reading *r = s->own;

	if (r->width != s->page.width)
		r->seen = 0;
	r->width = s->page.width;
	if (l->top <= r->seen && !app->layout.cramped)
		r->seen = MAX(r->seen, MIN(l->top + uncovered_rows(app, l), l->count));
	if (r->seen < l->count)
		line_add(&s->summary, TONE_WARN, "read it all to allow it");
}

/* If it has not, this turns to the first row that is left. */
static bool has_been_seen(struct dialog *s)
{
	struct list *l = &s->page.list;
	int seen = ((struct reading *)s->own)->seen;

	if (seen && seen >= l->count)
		return true;
	l->top = l->cursor = seen;
	list_fit(l, l->area, l->count);
	return false;
}

static bool act(struct app *app, struct dialog *s, enum action action, UNUSED json_t *item)
{
	const json_t *request = item_by_id(app->topics[TOPIC_PENDING], s->id);
	bool allows = action == ACTION_ROW_ALLOW || action == ACTION_ROW_ALLOW_ONCE;

	if (!request || action < ACTION_ROW_ALLOW || action > ACTION_ROW_DENY)
		return false;
	if (allows && !has_been_seen(s))
		return true;
	pending_send(app, request, ACTION_ALLOW + (action - ACTION_ROW_ALLOW), NULL);
	if (action != ACTION_ROW_ALLOW_ALWAYS)
		dialog_close(app);
	return true;
}

static const struct hint hints[] = {
	{ ACTION_CLOSE, "back" },    { ACTION_ROW_ALLOW, "allow this change" },
	{ ACTION_ROW_DENY, "deny" }, { ACTION_PAGE_DOWN, "more" },
	{ ACTION_SEARCH, "search" }, { 0 },
};

static const struct dialog_kind kind = {
	.title = "held write",
	.context = CONTEXT_EGRESS,
	.hints = hints,
	.own_size = sizeof(struct reading),
	.build = build,
	.drawn = drawn,
	.act = act,
};

void write_show(struct app *app, int64_t id)
{
	dialog_open(app, &kind)->id = id;
}

bool write_is_shown(const struct app *app, int64_t id)
{
	const struct dialog *s = dialog_of(app, &kind);

	return s && s->id == id;
}

void write_allow(struct app *app, int64_t id)
{
	if (write_is_shown(app, id))
		act(app, app->dialog, ACTION_ROW_ALLOW, NULL);
	else
		write_show(app, id);
}

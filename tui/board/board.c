/* The board's dialog, and answering its requests. */
#include <event2/event.h>

#include "base/clock.h"
#include "tui/board/errand.h"
#include "tui/board/private.h"
#include "tui/board/roster.h"
#include "tui/board/roster_remote.h"
#include "tui/core/draw.h"
#include "tui/core/feedback.h"
#include "tui/core/prompt.h"
#include "tui/requests/held_write.h"
#include "tui/requests/pending.h"

/* A request that comes under the cursor unasked cannot be answered until it could have been read.
 */
enum { SETTLE_MS = 800 };

static const struct dialog_kind kind;

static bool is_same(const json_t *a, const json_t *b)
{
	return a && b && js_is(a, "name", js_str(b, "name", "")) &&
	       js_int(a, "id", -1) == js_int(b, "id", -1) &&
	       number_of(a, "run") == number_of(b, "run");
}

static void drawn(struct app *app, struct dialog *s)
{
	AUTO_LINE struct line message = { 0 };
	const struct list *detail = &s->detail.list;
	json_t *item = page_item(&s->page);
	struct board *b = s->own;

	if (!is_same(item, b->shown))
		b->settled_at = b->moved ? 0 : clock_ms() + SETTLE_MS;
	item_keep(&b->shown, item);
	b->moved = false;
	feedback_current(app, &message);
	b->whole = !app->layout.cramped && !detail->top &&
		   b->vital <= detail->area.rows -
				       (message.width > s->detail.width ? MESSAGE_ROWS_MAX : 0);
}

static const char *objection(const struct app *app, const struct board *b, const json_t *item,
			     bool allows)
{
	if (!board_is_request(item))
		return "The cursor is not on a request";
	if (!is_same(item, b->shown) || clock_ms() < b->settled_at)
		return "Not answered: the request has just changed. Read it, and answer again";
	if (!roster_asker(app->roster, item))
		return "That request no longer waits";
	if (allows && !b->whole)
		return "It does not all fit here. Open it, to read it in its session";
	return NULL;
}

static void answer(struct app *app, const struct board *b, const json_t *item, enum action with)
{
	const char *why_not = objection(app, b, item, with != ACTION_DENY);

	if (why_not)
		feedback_fail(app, "%s", why_not);
	else
		pending_send_to(app, roster_asker(app->roster, item), item, with);
}

/* A session that has requests is stood for by them. */
static bool needs_user(const json_t *item)
{
	return board_is_request(item) ||
	       (js_is(item, "activity", "waiting") && !number_of(item, "requests"));
}

static void move_to_next(struct app *app, struct dialog *s)
{
	for (size_t n = 1; n <= s->page.count; n++) {
		size_t at = ((size_t)s->page.list.cursor + n) % s->page.count;

		if (needs_user(s->page.rows[at].item)) {
			s->page.list.cursor = (int)at;
			item_keep(&s->chosen, s->page.rows[at].item);
			return;
		}
	}
	feedback_say(app, "No session is waiting for you");
}

/* One on this machine is woken, or said to have ended, by the switch itself. */
static void open_session(struct app *app, const json_t *item)
{
	const char *name = js_str(item, "name", "");

	if (board_is_request(item) || !js_str(item, "host", NULL) ||
	    js_is(item, "state", "running")) {
		app->switch_to(app, name);
	} else if (json_object_get(item, "hibernated")) {
		feedback_say(app, "Waking %s; open it once it runs", name);
		errand_run(app, &(struct errand_order){ .words = { "resume", name, "--detach" },
							.shows = ERRAND_STARTED });
	} else {
		feedback_fail(app, "%s has ended; `bellglass resume %s` starts it again", name,
			      name);
	}
}

static bool act(struct app *app, struct dialog *s, enum action action, json_t *item)
{
	struct board *b = s->own;

	b->moved |= action_spec(action)->context == CONTEXT_MOVE || action == ACTION_BOARD_NEXT;
	if (action == ACTION_CLOSE && !app->client)
		event_base_loopbreak(app->loop);
	else if (action == ACTION_BOARD_NEXT)
		move_to_next(app, s);
	else if (item && action == ACTION_OPEN)
		open_session(app, item);
	else if (action >= ACTION_BOARD_ALLOW && action <= ACTION_BOARD_DENY)
		answer(app, b, item, ACTION_ALLOW + (action - ACTION_BOARD_ALLOW));
	else
		return item && board_act_on(app, b, action, item);
	return true;
}

static void close_dialog(struct dialog *s)
{
	json_decref(((struct board *)s->own)->shown);
}

static const struct hint *hints_for(const json_t *item)
{
	static const struct hint request[] = {
		{ ACTION_BOARD_ALLOW, "allow" },
		{ ACTION_BOARD_ALLOW_ONCE, "once" },
		{ ACTION_BOARD_ALLOW_ALWAYS, "always" },
		{ ACTION_BOARD_DENY, "deny" },
		{ ACTION_BOARD_NEXT, "next waiting" },
		{ ACTION_OPEN, "go there" },
		{ ACTION_CLOSE, "back" },
		{ 0 },
	};
	static const struct hint session[] = {
		{ ACTION_OPEN, "switch" },
		{ ACTION_CLOSE, "back" },
		{ ACTION_BOARD_NEXT, "next waiting" },
		{ ACTION_BOARD_NEW, "new" },
		{ ACTION_BOARD_DIFF, "diff" },
		{ ACTION_BOARD_COMPARE, "compare" },
		{ ACTION_BOARD_APPLY, "apply" },
		{ ACTION_BOARD_CHECK, "check" },
		{ ACTION_BOARD_OUTPUT, "its output" },
		{ ACTION_BOARD_FORK, "fork" },
		{ ACTION_BOARD_STOP, "stop" },
		{ ACTION_BOARD_REMOVE, "remove" },
		{ ACTION_SEARCH, "search" },
		{ 0 },
	};

	return board_is_request(item) ? request : session;
}

static const struct dialog_kind kind = {
	.title = "sessions",
	.context = CONTEXT_BOARD,
	.hints_for = hints_for,
	.key = { "name", "id", "run" },
	.own_size = sizeof(struct board),
	.detail_rows = 6,
	.build = board_write_table,
	.describe = board_write_detail,
	.drawn = drawn,
	.act = act,
	.close = close_dialog,
};

static void on_roster_changed(void *app)
{
	draw_paced(app);
}

static json_t *list_sessions(struct app *app)
{
	if (!app->roster) {
		app->roster = roster_open(app->loop, on_roster_changed, app);
		app->roster_remote = roster_remote_open(app, app->roster);
	}
	return roster_sessions(app->roster);
}

void board_show(struct app *app, const char *name)
{
	AUTO_JSON json_t *records = list_sessions(app);
	struct dialog *s = dialog_open(app, &kind);

	if (!name && app->client)
		name = client_name(app->client);
	/* Never on a request, which the next key could answer. */
	s->chosen = json_incref(item_at(records, 0));
	for (int i = 0; name && i < count_of(records); i++)
		if (js_is(item_at(records, i), "name", name))
			item_keep(&s->chosen, item_at(records, i));
}

bool board_is_shown(const struct app *app)
{
	return dialog_of(app, &kind) || errand_is_shown(app);
}

void board_or_switch(struct app *app, const char *name)
{
	if (name)
		app->switch_to(app, name);
	else
		board_show(app, NULL);
}

void board_next_waiting(struct app *app)
{
	AUTO_JSON json_t *records = list_sessions(app);
	int count = count_of(records), here = count - 1;

	while (here >= 0 && !board_is_current(app, item_at(records, here)))
		here--;
	for (int n = 1; n <= count; n++) {
		const json_t *record = item_at(records, (here + n) % count);

		if (js_is(record, "activity", "waiting") && !board_is_current(app, record)) {
			app->switch_to(app, js_str(record, "name", ""));
			return;
		}
	}
	feedback_say(app, "No other session is waiting for you");
}

/* An answer that is under way, or that waits for the passphrase, needs its connection. */
void board_tend(struct app *app)
{
	if (!app->roster || app->passphrase_prompt || rpc_holds_keys(app))
		return;
	if (board_is_shown(app))
		roster_prune(app->roster);
	else
		board_close(app);
}

void board_close(struct app *app)
{
	roster_remote_close(mem_take(&app->roster_remote));
	roster_close(mem_take(&app->roster));
}

/* Choosing what the changes pane compares: a checkpoint with the present, or with another. */
#include "base/units.h"
#include "tui/core/feedback.h"
#include "tui/core/rpc.h"
#include "tui/dialogs/dialogs.h"

enum { AUTOMATIC = -1 };

static void build(struct app *app, struct dialog *s)
{
	struct line l = { 0 };

	if (s->id != AUTOMATIC)
		line_addf(&s->heading, TONE_BOLD, "Compare checkpoint %lld with", (long long)s->id);
	else
		line_add(&s->heading, TONE_BOLD, "Show the changes since");
	line_addf(&l, TONE_PLAIN, "     %s",
		  s->id != AUTOMATIC ? "the workspace as it is" : "I last reviewed each file");
	page_add(&s->page, &l, json_null());
	rollback_list(app, s);
}

static void compare(struct app *app, int64_t from, int64_t to)
{
	json_t *args = json_object();

	if (from != AUTOMATIC)
		js_set_int(args, "from", from);
	if (to != AUTOMATIC)
		js_set_int(args, "to", to);
	rpc_send(app, RPC("base", .args = args));
	dialog_close(app);
}

static bool act(struct app *app, struct dialog *s, enum action action, json_t *item)
{
	int64_t id = js_int(item, "id", AUTOMATIC), from = s->id;

	if (action == ACTION_SELECT && id != AUTOMATIC)
		s->id = id;
	else if (action != ACTION_OPEN)
		return false;
	else if (from == AUTOMATIC || id == AUTOMATIC)
		compare(app, MAX(from, id), AUTOMATIC);
	else
		compare(app, MIN(from, id), MAX(from, id));
	return true;
}

static void compare_named(struct app *app, const char *numbers)
{
	AUTO_STRV struct strv words = { 0 };
	int64_t ids[2] = { AUTOMATIC, AUTOMATIC };
	struct err e;
	int result = 0;

	strv_split(&words, numbers, " ");
	if (words.count > COUNT(ids))
		result = err_set(&e, 0, "base takes one or two checkpoints' numbers");
	for (size_t i = 0; i < words.count && result == 0; i++)
		result = units_number(words.items[i], 0, INT32_MAX, &ids[i], &e);
	if (result < 0)
		feedback_fail(app, "%s", e.text);
	else
		compare(app, ids[0], ids[1]);
}

void base_pick(struct app *app, const char *argument)
{
	static const struct hint hints[] = {
		{ ACTION_OPEN, "compare" },
		{ ACTION_SELECT, "mark one of two" },
		{ ACTION_CLOSE, "back" },
		{ ACTION_SEARCH, "search" },
		{ 0 },
	};
	static const struct dialog_kind kind = {
		.title = "base",
		.context = CONTEXT_SCROLLBACK,
		.hints = hints,
		.key = { "id" },
		.build = build,
		.act = act,
	};

	if (argument)
		compare_named(app, argument);
	else
		dialog_open(app, &kind)->id = AUTOMATIC; /* Until a checkpoint is marked. */
}

#include "tui/dialogs/commit_dialog.h"

#include <sys/param.h>
#include <unistd.h>

#include "base/paths.h"
#include "tui/core/commit_text.h"
#include "tui/core/feedback.h"
#include "tui/dialogs/dialog.h"
#include "tui/term/term.h"

struct looking {
	char *message;
	struct rpc again; /* If it is about a filter. */
	int needed, seen; /* Rows from the top. At another width they are other rows. */
	int width;
};

static const struct dialog_kind commit_kind, filter_kind;

static void say(void *page, enum tone tone, const char *text)
{
	struct line l = { 0 };

	line_add(&l, tone, text);
	if (l.count)
		page_wrap(page, &l, 1);
	else
		page_add(page, &l, NULL);
}

static void on_previewed(struct app *app, UNUSED const struct rpc *call, json_t *reply)
{
	struct dialog *s = dialog_of(app, &commit_kind);

	if (!s)
		return;
	item_keep(&s->reply, reply);
	((struct looking *)s->own)->seen = 0;
}

static void fetch(struct app *app, struct dialog *s)
{
	js_drop(&s->reply);
	s->page.list.top = s->page.list.cursor = 0;
	rpc_send(app, RPC("commit", .args = json_pack("{sb}", "dry_run", true),
			  .done = on_previewed, .sees_failure = true));
}

static void build_outcome(struct dialog *s)
{
	if (js_str(s->reply, "refusal", NULL))
		page_say(&s->page, TONE_BAD, "%s", js_str(s->reply, "refusal", ""));
	if (js_str(s->reply, "output", NULL)) {
		page_say(&s->page, TONE_BAD, "The last try failed:");
		commit_text_lines(json_object_get(s->reply, "output"), say, &s->page);
	}
	if (js_str(s->reply, "message", NULL)) {
		page_say(&s->page, TONE_DIM, "Your message is kept:");
		commit_text_lines(json_object_get(s->reply, "message"), say, &s->page);
	}
	if (s->page.count)
		page_gap(&s->page);
}

static void build(UNUSED struct app *app, struct dialog *s)
{
	struct looking *l = s->own;

	if (!json_object_get(s->reply, "preview")) {
		page_say(&s->page, s->reply ? TONE_BAD : TONE_DIM, "%s",
			 js_str(s->reply, "error", "Asking git…"));
		return;
	}
	build_outcome(s);
	commit_text_summary(s->reply, say, &s->page);
	l->needed = (int)s->page.count;
	commit_text_hunks(s->reply, say, &s->page);
}

static void drawn(struct app *app, struct dialog *s)
{
	const struct list *rows = &s->page.list;
	struct looking *l = s->own;
	AUTO_LINE struct line message = { 0 };

	feedback_current(app, &message);
	int uncovered = rows->area.rows - (message.count ? MESSAGE_ROWS_MAX + 1 : 0);

	if (l->width != s->page.width)
		l->seen = 0;
	l->width = s->page.width;
	if (json_object_get(s->reply, "preview") && rows->top <= l->seen && !app->layout.cramped)
		l->seen = MAX(l->seen, rows->top + uncovered);
	if (l->seen < l->needed)
		line_add(&s->summary, TONE_WARN, "read on to go ahead");
}

/* The subcommand has the terminal meanwhile, for the editor, the hooks and a passphrase. */
static void commit(struct app *app, struct dialog *s)
{
	struct looking *l = s->own;
	AUTO_FREE char *message = mem_take(&l->message);
	struct err e;
	AUTO_FREE char *program = paths_program("bellglass", &e);
	char *argv[] = { "bellglass",
			 "commit",
			 (char *)client_name(app->client),
			 "--preview",
			 (char *)js_str(s->reply, "preview", ""),
			 message ? "-m" : NULL,
			 message,
			 NULL };
	int status = program ? term_run(app->paint.term, program, argv, environ, &e) : -1;

	if (status < 0) {
		feedback_fail(app, "%s", e.text);
	} else if (status) {
		fetch(app, s);
	} else {
		feedback_say(app, "Committed to %s", js_str(s->reply, "branch", "a detached HEAD"));
		dialog_close(app);
	}
}

static void go_ahead(struct app *app, struct dialog *s)
{
	struct looking *l = s->own;
	struct list *rows = &s->page.list;

	if (!json_object_get(s->reply, "preview") || js_str(s->reply, "refusal", NULL))
		return;
	if (!l->seen || l->seen < l->needed) {
		rows->top = rows->cursor = l->seen;
		list_fit(rows, rows->area, rows->count);
	} else if (l->again.op) {
		json_object_set(l->again.args, "preview", json_object_get(s->reply, "preview"));
		rpc_send(app, rpc_copy(&l->again));
		dialog_close(app);
	} else {
		commit(app, s);
	}
}

static bool act(struct app *app, struct dialog *s, enum action action, UNUSED json_t *item)
{
	if (action == ACTION_CONFIRM)
		go_ahead(app, s);
	else if (action == ACTION_CANCEL)
		dialog_close(app);
	return action == ACTION_CONFIRM || action == ACTION_CANCEL;
}

static void close_dialog(struct dialog *s)
{
	struct looking *l = s->own;

	free(l->message);
	rpc_free(&l->again);
}

#define KIND(name, yes)                                                                            \
	{                                                                                          \
		.title = (name), .context = CONTEXT_CONFIRM,                                       \
		.hints = (const struct hint[]){ { ACTION_CANCEL, "back" },                         \
						{ ACTION_CONFIRM, (yes) },                         \
						{ ACTION_PAGE_DOWN, "more" },                      \
						{ ACTION_SEARCH, "search" },                       \
						{ 0 } },                                           \
		.own_size = sizeof(struct looking), .build = build, .drawn = drawn, .act = act,    \
		.close = close_dialog,                                                             \
	}
static const struct dialog_kind commit_kind = KIND("commit", "commit");
static const struct dialog_kind filter_kind = KIND("git's filter", "run it");

void commit_dialog_show(struct app *app, const char *message)
{
	struct dialog *s = dialog_open(app, &commit_kind);

	((struct looking *)s->own)->message = message ? xstrdup(message) : NULL;
	fetch(app, s);
}

void commit_dialog_look(struct app *app, const struct rpc *call, json_t *reply)
{
	struct dialog *s = dialog_open(app, &filter_kind);

	((struct looking *)s->own)->again = rpc_copy(call);
	item_keep(&s->reply, reply);
}

#include "tui/panes/terminal_pane.h"

#include <signal.h>

#include "base/paths.h"
#include "tui/core/draw.h"
#include "tui/core/feedback.h"
#include "tui/core/rpc.h"
#include "tui/core/topics.h"
#include "tui/panes/panes.h"
#include "tui/viewer/terminal_view.h"

struct terminal {
	struct app *app;
	struct terminal_view *view; /* NULL if there is no program. */
	int task;
	bool browsing, ended;
	bool captioned; /* Its border says where in the scrollback it is. */
};

struct terminals {
	struct terminal of[PANE_CHANGES];
	bool starting;
};

static struct terminal *focused_terminal(const struct app *app)
{
	enum pane focus = app->layout.focus;

	return focus < PANE_CHANGES && app->terminals->of[focus].view ? &app->terminals->of[focus]
								      : NULL;
}

static void on_changed(void *arg)
{
	struct terminal *t = arg;

	topics_sample_usage(t->app);
	if (t->captioned || terminal_view_position(t->view).back)
		draw_soon(t->app);
	else
		draw_terminals(t->app);
}

static void on_message(void *arg, const char *text)
{
	feedback_say(((struct terminal *)arg)->app, "%s", text);
}

void terminals_drop_ended(struct app *app)
{
	struct terminal *shell = &app->terminals->of[PANE_SHELL];

	if (!shell->ended)
		return;
	terminal_view_close(shell->view);
	*shell = (struct terminal){ 0 };
	if (app->layout.focus == PANE_SHELL)
		panes_return(app);
	app->layout.hidden[PANE_SHELL] = true;
}

static void on_ended(void *arg)
{
	struct terminal *t = arg;

	t->ended = true;
	draw_soon(t->app);
}

static void attach(struct app *app, enum pane pane, int task)
{
	static const struct terminal_view_handlers handlers = { on_changed, on_message, on_ended };
	struct terminal *t = &app->terminals->of[pane];

	*t = (struct terminal){ .app = app, .task = task };
	t->view = terminal_view_open(app->paint.term, app->client, task, &handlers, t);
}

void terminals_open(struct app *app)
{
	app->terminals = xcalloc(1, sizeof *app->terminals);
	app->layout.hidden[PANE_SHELL] = true;
	attach(app, PANE_AGENT, 0);
}

void terminals_close(struct app *app)
{
	struct terminal *shell = &app->terminals->of[PANE_SHELL];

	if (shell->view)
		rpc_send(app, RPC("task-signal", .args = json_pack("{sisi}", "task", shell->task,
								   "signal", SIGHUP)));
	terminal_view_close(shell->view);
	terminal_view_close(app->terminals->of[PANE_AGENT].view);
	mem_drop(&app->terminals);
}

void terminals_input(struct app *app, const struct input *in)
{
	struct terminal *t = focused_terminal(app);

	if (t)
		terminal_view_input(t->view, in);
}

void terminals_focus(struct app *app, bool focused)
{
	terminals_input(app, &(struct input){ .kind = INPUT_FOCUS, .focused = focused });
}

bool terminals_has_shell(const struct app *app)
{
	return app->terminals->of[PANE_SHELL].view != NULL;
}

const char *terminals_title(const struct app *app)
{
	return terminal_view_title(app->terminals->of[PANE_AGENT].view);
}

static void on_shell(struct app *app, UNUSED const struct rpc *call, json_t *reply)
{
	app->terminals->starting = false;
	if (!json_object_get(reply, "task")) {
		feedback_fail(app, "No shell: %s",
			      js_str(reply, "error", js_str(reply, "why", "")));
		return;
	}
	attach(app, PANE_SHELL, (int)number_of(reply, "task"));
	app->layout.zoomed = false;
	panes_focus(app, PANE_SHELL);
}

static void open_shell(struct app *app)
{
	/* The user's own shell may not exist in the sandbox. */
	static const char choose[] = "for s in \"$SHELL\" bash; do "
				     "command -v \"$s\" >/dev/null && exec \"$s\"; done; exec sh";
	struct layout with = app->layout;

	if (terminals_has_shell(app)) {
		panes_focus(app, PANE_SHELL);
		return;
	}
	if (app->terminals->starting)
		return;
	with.hidden[PANE_SHELL] = with.zoomed = false;
	with.focus = PANE_SHELL;
	layout_plan(&with, LINES, COLS);

	struct rect size = rect_inside(with.frames[PANE_SHELL]);

	app->terminals->starting = true;
	rpc_send(app, RPC("exec",
			  .args = json_pack("{s[sss]sbsbsisi}", "argv", "/bin/sh", "-c", choose,
					    "terminal", true, "screen", true, "rows", size.rows,
					    "cols", size.cols),
			  .done = on_shell, .sees_failure = true));
}

bool terminals_act(struct app *app, enum action action)
{
	if (action == ACTION_SHELL) {
		open_shell(app);
		return true;
	}
	if (action != ACTION_SCROLL && action != ACTION_SEND_PREFIX)
		return false;
	panes_focus(app, focused_terminal(app) ? app->layout.focus : PANE_AGENT);

	struct terminal *t = focused_terminal(app);

	t->browsing = action == ACTION_SCROLL;
	if (t->browsing)
		terminal_view_move(t->view, ACTION_SCROLL);
	else
		terminal_view_input(
			t->view, &(struct input){ .kind = INPUT_KEY, .key = app->keymap.prefix });
	return true;
}

static void draw(struct app *app, enum pane pane, bool focused)
{
	AUTO_FREE char *program =
		js_bytes(item_at(json_object_get(app->topics[TOPIC_SESSION], "command"), 0));
	const char *title =
		pane == PANE_SHELL ? "shell in the sandbox" : paths_last(program ? program : "");
	struct terminal *t = &app->terminals->of[pane];
	struct rect frame = app->layout.frames[pane], in = rect_inside(frame);
	struct line right = { 0 };

	if (!t->view || !in.rows)
		return;
	terminal_view_draw(t->view, in, focused);

	struct terminal_view_position at = terminal_view_position(t->view);

	t->captioned = t->browsing || at.back;
	if (t->captioned)
		line_addf(&right, TONE_ASK, "scrollback %d/%d", at.back, at.history);
	else if (app->layout.zoomed)
		line_add(&right, TONE_DIM, "zoomed");
	paint_title(&app->paint, frame, title, &right, app->layout.focus == pane);
	if (t->ended && pane == PANE_AGENT) {
		line_add(&right, TONE_DIM, "This session has no screen: it was started headless.");
		paint_row(&app->paint, in, 0, &right, false);
	}
}

static struct panel_keys keys(const struct app *app)
{
	static const struct hint browsing[] = {
		{ ACTION_CLOSE, "back" },         { ACTION_PAGE_UP, "up" },
		{ ACTION_SEARCH_BACK, "search" }, { ACTION_SELECT, "select" },
		{ ACTION_COPY, "copy" },          { 0 },
	};
	static const struct hint typing[] = {
		{ ACTION_HELP, "help" },          { ACTION_CHECKPOINT, "checkpoint" },
		{ ACTION_ROLLBACK, "roll back" }, { ACTION_REVIEW, "review" },
		{ ACTION_DETACH, "detach" },      { 0 },
	};
	const struct terminal *t = focused_terminal(app);

	return t && t->browsing ? (struct panel_keys){ CONTEXT_SCROLLBACK, browsing }
				: (struct panel_keys){ CONTEXT_PREFIX, typing };
}

static bool act(struct app *app, enum action action, UNUSED const char *argument)
{
	struct terminal *t = focused_terminal(app);
	bool copies = action == ACTION_COPY || action == ACTION_OPEN;

	if (t && copies)
		terminal_view_copy(t->view);
	else if (t && action == ACTION_SELECT)
		terminal_view_select(t->view);
	else if (!t || (action != ACTION_CLOSE && !terminal_view_move(t->view, action)))
		return false;
	t->browsing = !copies && action != ACTION_CLOSE;
	if (!t->browsing)
		terminal_view_follow(t->view);
	return true;
}

static void search(struct app *app, bool backward)
{
	struct terminal *t = focused_terminal(app);

	if (!t)
		return;
	t->browsing = true;
	terminal_view_search(t->view, app->search, backward);
}

static void mouse(struct app *app, enum pane pane, const struct mouse *m)
{
	struct terminal_view *view = app->terminals->of[pane].view;

	if (view)
		terminal_view_input(view, &(struct input){ .kind = INPUT_MOUSE, .mouse = *m });
}

const struct panel terminal_panel = { keys, act, search, draw, mouse };

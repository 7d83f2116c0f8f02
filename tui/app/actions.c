#include "tui/app/actions.h"

#include <string.h>

#include "base/text.h"
#include "tui/app/attachment.h"
#include "tui/board/board.h"
#include "tui/core/feedback.h"
#include "tui/core/prompt.h"
#include "tui/dialogs/commit_dialog.h"
#include "tui/dialogs/dialogs.h"
#include "tui/panes/index_keys.h"
#include "tui/panes/panes.h"
#include "tui/panes/review.h"
#include "tui/panes/terminal_pane.h"
#include "tui/requests/pending.h"
#include "tui/term/term.h"

static void on_command(struct app *app, const char *text, UNUSED json_t *about)
{
	AUTO_FREE char *name = xstrdup(text);
	char *rest = name + strcspn(name, " ");
	struct err e;

	if (*rest)
		*rest++ = '\0';
	rest = text_trim(rest);

	enum action action = action_find(name, &e);

	if (action == ACTION_NONE)
		feedback_fail(app, "%s", e.text);
	else if (*rest && !action_spec(action)->argument)
		feedback_fail(app, "%s takes nothing after it", action_spec(action)->name);
	else
		actions_run(app, action, *rest ? rest : NULL);
}

static void ask_command(struct app *app)
{
	prompt_ask(app, PROMPT_COMMAND, ":", "", on_command, NULL);
}

static void toggle_mouse(struct app *app)
{
	app->mouse = !app->mouse;
	term_mouse(app->paint.term, app->mouse);
	feedback_say(app, "The mouse now belongs to %s", app->mouse ? "bellglass" : "the terminal");
}

static void repaint(struct app *app)
{
	term_repaint(app->paint.term);
}

static void suspend(struct app *app)
{
	term_suspend(app->paint.term);
}

static void hibernate(struct app *app)
{
	prompt_confirm(app, RPC("hibernate", .success = xstrdup("Hibernating…")),
		       "Hibernate %s, and leave?", client_name(app->client));
}

static void stop(struct app *app)
{
	prompt_confirm(
		app, RPC("stop", json_pack("{sb}", "hurry", true), .success = xstrdup("Stopping…")),
		"Stop %s and everything in it?", client_name(app->client));
}

static void search_again(struct app *app, bool reverse)
{
	app->search_shown = app->search != NULL;
	if (app->search)
		panes_active(app)->search(app, app->search_backward != reverse);
	else
		feedback_fail(app, "Nothing has been searched for yet");
}

static void on_search(struct app *app, const char *text, UNUSED json_t *about)
{
	free(app->search);
	app->search = xstrdup(text);
	search_again(app, false);
}

static bool search(struct app *app, enum action action, const char *argument)
{
	if (action == ACTION_SEARCH_NEXT || action == ACTION_SEARCH_PREVIOUS) {
		search_again(app, action == ACTION_SEARCH_PREVIOUS);
		return true;
	}
	if (action != ACTION_SEARCH && action != ACTION_SEARCH_BACK)
		return false;
	app->search_backward = action == ACTION_SEARCH_BACK;
	if (argument)
		on_search(app, argument, NULL);
	else
		prompt_ask(app, PROMPT_SEARCH,
			   app->search_backward ? "Search back: " : "Search: ", "", on_search,
			   NULL);
	return true;
}

/* What the actions do that are the same in every pane. */
static const struct {
	const struct dialog_kind *opens;
	void (*run)(struct app *app);
	void (*run_with)(struct app *app, const char *argument);
} handlers[ACTIONS] = {
	[ACTION_ACTIVITY].opens = &activity_dialog,
	[ACTION_GRANTS].opens = &grants_dialog,
	[ACTION_HELP].opens = &help_dialog,
	[ACTION_MASKS].opens = &masks_dialog,
	[ACTION_MATRIX].opens = &matrix_dialog,
	[ACTION_MESSAGES].opens = &messages_dialog,
	[ACTION_READS].opens = &reads_dialog,
	[ACTION_TIMELINE].opens = &timeline_dialog,
	[ACTION_APPLY].run_with = review_apply_all,
	[ACTION_DETACH].run = attachment_leave,
	[ACTION_DISCARD].run = review_discard_all,
	[ACTION_INSPECT].run = inspect_request,
	[ACTION_MOUSE].run = toggle_mouse,
	[ACTION_NEXT_WAITING].run = board_next_waiting,
	[ACTION_PROMPT].run = ask_command,
	[ACTION_REDRAW].run = repaint,
	[ACTION_HIBERNATE].run = hibernate,
	[ACTION_STOP].run = stop,
	[ACTION_SUSPEND].run = suspend,
	[ACTION_UNDO].run = rollback_undo,
	[ACTION_BLOCK].run_with = grants_deny,
	[ACTION_CHECKPOINT].run_with = rollback_checkpoint,
	[ACTION_COMMIT].run_with = commit_dialog_show,
	[ACTION_GRANT].run_with = grants_allow,
	[ACTION_ROLLBACK].run_with = rollback_pick,
	[ACTION_SESSIONS].run_with = board_or_switch,
	[ACTION_NEW_SESSION].run_with = board_new,
	[ACTION_FORK].run_with = board_fork,
	[ACTION_CHECK].run_with = board_check,
};

static bool dispatch(struct app *app, enum action action, const char *argument)
{
	if (handlers[action].opens)
		dialog_open(app, handlers[action].opens);
	else if (handlers[action].run)
		handlers[action].run(app);
	else if (handlers[action].run_with)
		handlers[action].run_with(app, argument);
	else
		return pending_act(app, action, argument) || panes_act(app, action) ||
		       index_keys_act(app, action) || terminals_act(app, action) ||
		       search(app, action, argument) ||
		       panes_active(app)->act(app, action, argument);
	return true;
}

static bool needs_no_session(enum action action)
{
	static const enum action actions[] = {
		ACTION_HELP,   ACTION_MESSAGES, ACTION_DETACH,  ACTION_MOUSE,   ACTION_NEXT_WAITING,
		ACTION_PROMPT, ACTION_REDRAW,   ACTION_SUSPEND, ACTION_SESSIONS
	};

	for (size_t i = 0; i < COUNT(actions); i++)
		if (action == actions[i])
			return true;
	return false;
}

/* Without a session there are no panes, so a dialog always has the keys. */
bool actions_offer(struct app *app, enum action action, const char *argument)
{
	if (app->client)
		return dispatch(app, action, argument);
	bool known = needs_no_session(action) ? dispatch(app, action, argument)
					      : search(app, action, argument) ||
							dialog_panel.act(app, action, argument);

	if (!app->client && !app->dialog)
		board_show(app, NULL);
	return known;
}

void actions_run(struct app *app, enum action action, const char *argument)
{
	const struct action_spec *spec = action_spec(action);

	if (spec->context == CONTEXT_CHANGES && app->client)
		panes_focus(app, PANE_CHANGES);
	if (!actions_offer(app, action, argument))
		feedback_fail(app, "%s means nothing here; the help says where it works",
			      spec->name);
}

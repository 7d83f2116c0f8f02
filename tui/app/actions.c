#include "tui/app/actions.h"

#include <string.h>

#include "base/text.h"
#include "tui/app/attachment.h"
#include "tui/core/feedback.h"
#include "tui/core/prompt.h"
#include "tui/dialogs/dialogs.h"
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

static void ask_command(struct app *app, UNUSED const char *argument)
{
	prompt_ask(app, PROMPT_COMMAND, ":", "", on_command, NULL);
}

static void toggle_mouse(struct app *app, UNUSED const char *argument)
{
	app->mouse = !app->mouse;
	term_mouse(app->paint.term, app->mouse);
	feedback_say(app, "The mouse now belongs to %s", app->mouse ? "bellglass" : "the terminal");
}

static void repaint(struct app *app, UNUSED const char *argument)
{
	term_repaint(app->paint.term);
}

static void suspend(struct app *app, UNUSED const char *argument)
{
	term_suspend(app->paint.term);
}

static void detach(struct app *app, UNUSED const char *argument)
{
	attachment_leave(app);
}

static void stop(struct app *app, UNUSED const char *argument)
{
	prompt_confirm(app, RPC("stop", .success = xstrdup("Stopping…")),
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

static void (*const handlers[ACTIONS])(struct app *app, const char *argument) = {
	[ACTION_INSPECT] = inspect_request, [ACTION_CHECKPOINT] = rollback_checkpoint,
	[ACTION_ROLLBACK] = rollback_pick,  [ACTION_UNDO] = rollback_undo,
	[ACTION_MATRIX] = matrix_show,      [ACTION_TIMELINE] = timeline_show,
	[ACTION_ACTIVITY] = activity_show,  [ACTION_GRANTS] = grants_show,
	[ACTION_GRANT] = grants_allow,      [ACTION_BLOCK] = grants_deny,
	[ACTION_APPLY] = review_apply_all,  [ACTION_DISCARD] = review_discard_all,
	[ACTION_SESSIONS] = switcher_show,  [ACTION_NEXT_WAITING] = switcher_next_waiting,
	[ACTION_MESSAGES] = messages_show,  [ACTION_PROMPT] = ask_command,
	[ACTION_HELP] = help_show,          [ACTION_MOUSE] = toggle_mouse,
	[ACTION_REDRAW] = repaint,          [ACTION_SUSPEND] = suspend,
	[ACTION_DETACH] = detach,           [ACTION_STOP] = stop,
	[ACTION_MASKS] = masks_show,        [ACTION_READS] = reads_show,
};

static bool offer(struct app *app, enum action action, const char *argument)
{
	if (handlers[action]) {
		handlers[action](app, argument);
		return true;
	}
	return pending_act(app, action, argument) || panes_act(app, action, argument) ||
	       terminals_act(app, action, argument) || search(app, action, argument) ||
	       panes_active(app)->act(app, action, argument);
}

void actions_press(struct app *app, enum action action)
{
	offer(app, action, NULL);
}

void actions_run(struct app *app, enum action action, const char *argument)
{
	const struct action_spec *spec = action_spec(action);

	if (spec->context == CONTEXT_CHANGES)
		panes_focus(app, PANE_CHANGES);
	if (!offer(app, action, argument))
		feedback_fail(app, "%s means nothing here; the help says where it works",
			      spec->name);
}

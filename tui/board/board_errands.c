/* The board's keys that act on a session. Each is a subcommand. */
#include <string.h>

#include "base/text.h"
#include "tui/board/errand.h"
#include "tui/board/private.h"
#include "tui/core/feedback.h"
#include "tui/core/prompt.h"

#define ORDER(...) (&(struct errand_order){ .words = __VA_ARGS__ })

static void start_like(struct app *app, const char *task, json_t *name)
{
	feedback_say(app, "Starting a session like %s…", json_string_value(name));
	errand_run(app, ORDER({ "new", "--", json_string_value(name), task }, ERRAND_STARTED));
}

static void ask_task(struct app *app, const char *name)
{
	AUTO_FREE char *label = xasprintf("Task for a new session like %s: ", name);

	prompt_ask(app, PROMPT_TASK, label, "", start_like, json_string(name));
}

void board_fork(struct app *app, const char *checkpoint)
{
	const char *name = client_name(app->client);
	const char *number = checkpoint && *checkpoint ? checkpoint : NULL;

	if (number && number[strspn(number, "0123456789")]) {
		feedback_fail(app, "fork takes a checkpoint's number");
		return;
	}
	feedback_say(app, "Forking %s…", name);
	errand_run(app, ORDER({ "fork", name, number }, ERRAND_STARTED));
}

void board_new(struct app *app, const char *task)
{
	AUTO_JSON json_t *name = json_string(client_name(app->client));

	if (task)
		start_like(app, task, name);
	else
		ask_task(app, client_name(app->client));
}

static void check(struct app *app, const char *name, const char *command)
{
	feedback_say(app, "Checking %s…", name);
	errand_run(app, ORDER({ "check", name, command ? "--" : NULL, command }, ERRAND_MESSAGE));
}

void board_check(struct app *app, const char *command)
{
	check(app, client_name(app->client), command);
}

static void stop(struct app *app, const char *name, const json_t *item)
{
	AUTO_FREE char *question = xasprintf("Stop %s and everything in it?", name);

	if (js_is(item, "state", "ended") && !json_object_get(item, "hibernated"))
		feedback_fail(app, "%s is not running", name);
	else
		errand_run(app,
			   ORDER({ "stop", name }, ERRAND_MESSAGE, question, .return_to = name));
}

static void remove_session(struct app *app, const char *name, const json_t *item)
{
	AUTO_FREE char *question = xasprintf("Forget %s, with its journal and checkpoints?", name);

	if (!js_is(item, "state", "ended"))
		feedback_fail(app, "%s is running; stop it first", name);
	else
		errand_run(app, ORDER({ "rm", name }, ERRAND_PAGE, question, true, name));
}

static void compare(struct app *app, struct board *b, const char *name)
{
	AUTO_FREE char *first = xstrdup(b->marked);

	text_copy(b->marked, sizeof b->marked, *first ? "" : name);
	if (!*first)
		feedback_say(app,
			     "Now choose the session to compare %s with, and press the key again",
			     name);
	else if (!strchr(first, ':') && strchr(name, ':'))
		feedback_fail(app, "%s and %s are not on one machine", first, name);
	else if (strcmp(first, name) != 0)
		errand_run(app, ORDER({ "diff", first, "--against", name }, ERRAND_PATCH,
				      .return_to = name));
}

bool board_act_on(struct app *app, struct board *b, enum action action, const json_t *item)
{
	const char *name = js_str(item, "name", "");

	if (action == ACTION_BOARD_NEW) {
		ask_task(app, name);
	} else if (action == ACTION_BOARD_FORK) {
		feedback_say(app, "Forking %s…", name);
		errand_run(app, ORDER({ "fork", name }, ERRAND_STARTED));
	} else if (action == ACTION_BOARD_DIFF) {
		errand_run(app, ORDER({ "diff", name }, ERRAND_PATCH, .return_to = name));
	} else if (action == ACTION_BOARD_COMPARE) {
		compare(app, b, name);
	} else if (action == ACTION_BOARD_CHECK) {
		check(app, name, NULL);
	} else if (action == ACTION_BOARD_OUTPUT) {
		errand_run(app, ORDER({ "check", name, "--show" }, ERRAND_PAGE, .return_to = name));
	} else if (action == ACTION_BOARD_APPLY) {
		errand_run(app, ORDER({ "apply", name }, ERRAND_PAGE, NULL, true, name));
	} else if (action == ACTION_BOARD_STOP) {
		stop(app, name, item);
	} else if (action == ACTION_BOARD_REMOVE) {
		remove_session(app, name, item);
	} else {
		return false;
	}
	return true;
}

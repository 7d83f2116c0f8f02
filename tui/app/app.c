#include "tui/app/app.h"

#include <event2/event.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "session/records/registry.h"
#include "tui/app/attachment.h"
#include "tui/app/keys.h"
#include "tui/app/pointer.h"
#include "tui/app/window.h"
#include "tui/board/board.h"
#include "tui/board/errand.h"
#include "tui/core/draw.h"
#include "tui/core/feedback.h"
#include "tui/core/prompt.h"
#include "tui/core/remotes.h"
#include "tui/dialogs/matrix_job.h"
#include "tui/remote/serving.h"
#include "tui/term/term.h"

static const struct setting *strongest(const struct settings *s, const char *key)
{
	const struct setting *last = NULL;

	for (const struct setting *next; (next = settings_next(s, key, last));)
		last = next;
	return last;
}

int app_keymap(const struct settings *s, struct keymap *map, struct err *e)
{
	const struct setting *prefix = strongest(s, "ui.prefix");

	if (keymap_load(map, settings_text(s, "ui.keymap"), e) < 0)
		return -1;
	if (prefix && keymap_set_prefix(map, prefix->value, e) < 0)
		return err_wrap(e, "%s", prefix->origin);
	return 0;
}

int app_check(const struct settings *s, unsigned short *rows, unsigned short *cols, struct err *e)
{
	AUTO_KEYMAP struct keymap map = { 0 };
	struct layout layout = layout_usual();
	struct winsize size;

	if (serving_host()) {
		serving_pane_size(rows, cols);
		return 0;
	}
	if (app_keymap(s, &map, e) < 0 || term_check(e) < 0)
		return -1;
	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) < 0 || !size.ws_row || !size.ws_col)
		size = (struct winsize){ .ws_row = 24, .ws_col = 80 };
	layout_plan(&layout, size.ws_row, size.ws_col);
	if (layout.cramped)
		return err_set(e, 0,
			       "the terminal is too small: it is %ux%u and bellglass needs %dx%d; "
			       "enlarge it, or use --headless",
			       size.ws_col, size.ws_row, LAYOUT_COLS_MIN, LAYOUT_ROWS_MIN);
	*rows = (unsigned short)rect_inside(layout.frames[PANE_AGENT]).rows;
	*cols = (unsigned short)rect_inside(layout.frames[PANE_AGENT]).cols;
	return 0;
}

static void on_input(void *arg, const struct input *in)
{
	if (in->kind == INPUT_MOUSE)
		pointer_input(arg, in);
	else
		keys_input(arg, in);
}

static void on_changed(void *arg)
{
	draw_soon(arg);
}

static void on_hangup(void *arg)
{
	attachment_leave(arg);
}

static void run(struct app *app, struct client *client, struct remote *remote)
{
	app->mouse = settings_bool(app->settings, "ui.mouse");
	term_mouse(app->paint.term, app->mouse);
	app->switch_to = attachment_switch;
	app->show_board = board_show;
	app->fork = board_fork;
	app->from_board = !client;
	draw_open(app, window_draw);
	keys_open(app);
	feedback_open(app);
	pointer_open(app);
	prompt_open(app);
	remotes_add(app, remote);
	attachment_join(app, client);

	event_base_dispatch(app->loop);

	attachment_part(app);
	remotes_close(app);
	prompt_close(app);
	pointer_close(app);
	feedback_close(app);
	keys_close(app);
	draw_close(app);
	free(app->search);
}

/* A session can end before it has heard that the window wants to be told. */
static int recall_ending(const struct client *client, json_t **ending, struct err *e)
{
	const char *name = client_name(client);

	if (remote_client_explain(client, e))
		return err_hint(e, "if the session runs on, return with: bellglass attach %s",
				name);
	AUTO_JSON json_t *record = remote_client_host(client) ? NULL : registry_find(name, e);

	if (!json_object_get(record, "status"))
		return err_set(
			e, 0,
			"session %s ended without a word: its supervisor was killed, and the "
			"sandbox with it; `bellglass diff %s` shows its changes",
			name, name);
	*ending = json_incref(record);
	return 0;
}

int app_run_beside(struct remote *remote, struct client **client, struct event_base *loop,
		   const struct settings *s, json_t **ending, struct err *e)
{
	static const struct term_handlers handlers = { on_input, on_changed, on_hangup };
	struct app app = { .loop = loop, .settings = s, .layout = layout_usual() };

	if (app_keymap(s, &app.keymap, e) == 0)
		app.paint.term = term_open(loop, &handlers, &app, e);
	if (app.paint.term)
		run(&app, *client, remote);
	keymap_free(&app.keymap);
	if (!app.paint.term && !*client)
		return -1;
	if (!app.paint.term)
		return err_hint(e, "the session runs on; return with: bellglass attach %s",
				client_name(*client));
	term_close(app.paint.term);
	matrix_job_close(&app);
	errand_close_all(&app);
	*client = app.client;
	*ending = app.ending;
	return app.lost && !app.ending ? recall_ending(app.client, ending, e) : 0;
}

int app_run(struct client **client, struct event_base *loop, const struct settings *s,
	    json_t **ending, struct err *e)
{
	if (serving_host())
		return serving_show(client, e);
	return app_run_beside(remote_client_host(*client), client, loop, s, ending, e);
}

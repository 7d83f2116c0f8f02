#include "tui/core/draw.h"

#include <event2/event.h>
#include <string.h>

#include "base/clock.h"
#include "tui/app/bar.h"
#include "tui/app/header.h"
#include "tui/dialogs/dialog.h"
#include "tui/panes/panes.h"
#include "tui/panes/terminal_pane.h"
#include "tui/requests/passphrase_prompt.h"
#include "tui/term/term.h"

enum { FRAME_MS = 16, JOBS_MAX = 4 };

struct draw {
	struct event *now, *later;
	bool everything;
	bool overlaid; /* Something lies over a terminal, or has the cursor. */
	int64_t last;
	void (*jobs[JOBS_MAX])(struct app *app);
	char *title;
};

static void set_title(struct app *app)
{
	const char *own = terminals_title(app);
	AUTO_FREE char *title =
		xasprintf("%s%s: %s", count_of(app->topics[TOPIC_PENDING]) ? "[?] " : "",
			  client_name(app->client), *own ? own : "bellglass");

	if (app->draw->title && strcmp(title, app->draw->title) == 0)
		return;
	term_title(app->paint.term, title);
	free(app->draw->title);
	app->draw->title = mem_take(&title);
}

static void draw_panes(struct app *app, enum pane end, bool have_keys)
{
	const struct layout *l = &app->layout;

	for (enum pane p = 0; p < end; p++)
		if (l->frames[p].rows)
			panes_at(p)->draw(app, l->frames[p], have_keys && p == l->focus);
}

static void draw_borders(struct app *app)
{
	const struct layout *l = &app->layout;
	struct rect frames[PANES + 1] = { l->bar, l->body };

	if (!app->passphrase_prompt && !app->dialog)
		memcpy(frames + 1, l->frames, sizeof l->frames);
	paint_frames(&app->paint, frames, COUNT(frames));
}

static void draw_everything(struct app *app)
{
	const char *theme = settings_text(app->settings, "ui.theme");

	app->paint.light = strcmp(theme, "auto") == 0 ? term_light(app->paint.term)
						      : strcmp(theme, "light") == 0;
	draw_plan(app);
	paint_clear(&app->paint);
	if (!app->layout.cramped) {
		header_draw(app, COLS);
		draw_borders(app);
	}
	if (app->passphrase_prompt)
		passphrase_prompt_draw(app, app->layout.body);
	else if (app->dialog)
		dialog_panel.draw(app, app->layout.body, true);
	else
		draw_panes(app, PANES, !bar_has_keys(app));
	app->draw->overlaid = bar_draw(app) || app->passphrase_prompt || app->dialog;
	app->draw->last = clock_ms();
}

static void run_jobs(struct app *app)
{
	for (size_t i = 0; i < JOBS_MAX; i++) {
		void (*job)(struct app *) = app->draw->jobs[i];

		app->draw->jobs[i] = NULL;
		if (job)
			job(app);
	}
}

static void on_frame(UNUSED evutil_socket_t fd, UNUSED short what, void *arg)
{
	struct app *app = arg;
	struct draw *d = app->draw;

	run_jobs(app);
	if (d->everything || d->overlaid) {
		d->everything = false;
		evtimer_del(d->later);
		draw_everything(app);
	} else {
		draw_panes(app, PANE_CHANGES, true);
	}
	set_title(app);
	wnoutrefresh(stdscr);
	term_flush(app->paint.term);
}

static void on_later(UNUSED evutil_socket_t fd, UNUSED short what, void *arg)
{
	draw_soon(arg);
}

void draw_open(struct app *app)
{
	app->draw = xcalloc(1, sizeof *app->draw);
	app->draw->now = event_new(app->loop, -1, 0, on_frame, app);
	app->draw->later = evtimer_new(app->loop, on_later, app);
	draw_plan(app);
}

void draw_close(struct app *app)
{
	event_free(app->draw->now);
	event_free(app->draw->later);
	free(app->draw->title);
	mem_drop(&app->draw);
}

void draw_terminals(struct app *app)
{
	event_active(app->draw->now, 0, 0);
}

void draw_soon(struct app *app)
{
	app->draw->everything = true;
	event_active(app->draw->now, 0, 0);
}

void draw_paced(struct app *app)
{
	struct timeval wait = clock_timeval(clock_left(app->draw->last + FRAME_MS));

	if (!timerisset(&wait))
		draw_soon(app);
	else if (!evtimer_pending(app->draw->later, NULL))
		evtimer_add(app->draw->later, &wait);
}

void draw_after(struct app *app, void (*fn)(struct app *app))
{
	size_t i = 0;

	while (i < JOBS_MAX - 1 && app->draw->jobs[i] && app->draw->jobs[i] != fn)
		i++;
	app->draw->jobs[i] = fn;
	draw_soon(app);
}

void draw_plan(struct app *app)
{
	layout_plan(&app->layout, LINES, COLS);
}

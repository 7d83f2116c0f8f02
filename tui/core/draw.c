#include "tui/core/draw.h"

#include <event2/event.h>

#include "base/clock.h"
#include "base/timer.h"
#include "tui/term/term.h"

enum { FRAME_MS = 16 };

struct draw {
	struct event *now, *later;
	bool everything;
	bool overlaid;
	int64_t last;
	draw_fn *window;
};

static void on_frame(UNUSED evutil_socket_t fd, UNUSED short what, void *arg)
{
	struct app *app = arg;
	struct draw *d = app->draw;
	bool everything = d->everything || d->overlaid;

	d->everything = false;
	if (everything)
		evtimer_del(d->later);
	d->overlaid = d->window(app, everything);
	if (everything)
		d->last = clock_ms();
}

static void on_later(UNUSED evutil_socket_t fd, UNUSED short what, void *arg)
{
	draw_soon(arg);
}

void draw_open(struct app *app, draw_fn *window)
{
	app->draw = xcalloc(1, sizeof *app->draw);
	app->draw->window = window;
	app->draw->now = event_new(app->loop, -1, 0, on_frame, app);
	app->draw->later = evtimer_new(app->loop, on_later, app);
	draw_plan(app);
}

void draw_close(struct app *app)
{
	event_free(app->draw->now);
	event_free(app->draw->later);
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
	int wait = clock_left(app->draw->last + FRAME_MS);

	if (!wait)
		draw_soon(app);
	else if (!evtimer_pending(app->draw->later, NULL))
		timer_start(app->draw->later, wait);
}

void draw_plan(struct app *app)
{
	layout_plan(&app->layout, LINES, COLS);
}

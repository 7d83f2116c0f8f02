#include "tui/app/pointer.h"

#include "base/clock.h"
#include "tui/core/draw.h"
#include "tui/core/prompt.h"
#include "tui/dialogs/dialog.h"
#include "tui/panes/panes.h"

enum { DOUBLE_CLICK_MS = 400 };

struct pointer {
	enum divider divider; /* What the button went down on, or DIVIDERS and PANES. */
	enum pane pane;
	enum pane clicked_title;
	int64_t clicked_at;
};

void pointer_open(struct app *app)
{
	app->pointer =
		xmemdup(&(struct pointer){ DIVIDERS, PANES, PANES, 0 }, sizeof *app->pointer);
}

void pointer_close(struct app *app)
{
	mem_drop(&app->pointer);
}

static void press_title(struct app *app, enum pane pane, int button)
{
	struct pointer *p = app->pointer;
	bool twice = p->clicked_title == pane && clock_ms() - p->clicked_at < DOUBLE_CLICK_MS;

	if (button != MOUSE_LEFT) {
		panes_hide(app, pane);
		return;
	}
	p->clicked_title = twice ? PANES : pane;
	p->clicked_at = clock_ms();
	if (twice)
		app->layout.zoomed = !app->layout.zoomed;
	panes_focus(app, pane);
}

static void press(struct app *app, const struct mouse *m)
{
	struct pointer *p = app->pointer;
	enum pane pane = layout_pane_at(&app->layout, m->row, m->col);

	p->divider = m->button == MOUSE_LEFT ? layout_divider_at(&app->layout, m->row, m->col)
					     : DIVIDERS;
	p->pane = PANES;
	if (pane == PANES)
		return;
	if (m->row != app->layout.frames[pane].top) {
		p->pane = pane;
		panes_focus(app, pane);
		panes_at(pane)->mouse(app, pane, m);
	} else if (p->divider == DIVIDERS) {
		press_title(app, pane, m->button);
	}
}

/* A title that is also a divider counts as clicked only if it was not dragged. */
static void release_divider(struct app *app, const struct mouse *m)
{
	enum pane pane = layout_pane_at(&app->layout, m->row, m->col);

	if (app->pointer->pane == PANES && pane != PANES)
		press_title(app, pane, MOUSE_LEFT);
}

static void follow(struct app *app, const struct mouse *m)
{
	struct pointer *p = app->pointer;

	if (p->divider == DIVIDERS) {
		if (p->pane != PANES)
			panes_at(p->pane)->mouse(app, p->pane, m);
	} else if (m->action == MOUSE_DRAG) {
		layout_drag(&app->layout, p->divider, m->row, m->col);
		p->pane = app->layout.focus;
		draw_paced(app);
	} else {
		release_divider(app, m);
	}
	if (m->action == MOUSE_RELEASE) {
		p->divider = DIVIDERS;
		p->pane = PANES;
	}
}

void pointer_input(struct app *app, const struct input *in)
{
	const struct mouse *m = &in->mouse;
	enum pane under = layout_pane_at(&app->layout, m->row, m->col);

	if (app->passphrase_prompt || prompt_active(app))
		return;
	if (app->dialog)
		dialog_mouse(app, m);
	else if (m->action == MOUSE_PRESS)
		press(app, m);
	else if (m->action == MOUSE_DRAG || m->action == MOUSE_RELEASE)
		follow(app, m);
	else if (under != PANES && m->row != app->layout.frames[under].top)
		panes_at(under)->mouse(app, under, m);
}

#include "tui/panes/panes.h"

#include <string.h>

#include "tui/core/draw.h"
#include "tui/core/feedback.h"
#include "tui/dialogs/dialog.h"
#include "tui/panes/changes_pane.h"
#include "tui/panes/egress_pane.h"
#include "tui/panes/terminal_pane.h"

enum { NUDGE_COLS = 4, NUDGE_ROWS = 1 };

const struct panel *panes_at(enum pane pane)
{
	static const struct panel *const panels[PANES] = { &terminal_panel, &terminal_panel,
							   &changes_panel, &egress_panel };

	return panels[pane];
}

const struct panel *panes_active(const struct app *app)
{
	return app->dialog ? &dialog_panel : panes_at(app->layout.focus);
}

void panes_focus(struct app *app, enum pane pane)
{
	dialog_close(app);
	app->layout.hidden[pane] = false;
	if (pane != app->layout.focus) {
		terminals_focus(app, false);
		app->layout.focus = pane;
		app->search_shown = false;
		terminals_focus(app, true);
		changes_release(app);
		egress_pane_release(app);
	}
	draw_plan(app);
	draw_soon(app);
}

void panes_return(struct app *app)
{
	app->layout.zoomed = false;
	panes_focus(app, PANE_AGENT);
}

void panes_hide(struct app *app, enum pane pane)
{
	struct layout *l = &app->layout;

	if (pane == l->focus && layout_neighbour(l, 1) == pane) {
		feedback_fail(app, "The last pane cannot be hidden");
		return;
	}
	l->hidden[pane] = true;
	l->zoomed = false;
	if (pane == l->focus)
		panes_focus(app, l->hidden[PANE_AGENT] ? layout_neighbour(l, 1) : PANE_AGENT);
	draw_soon(app);
}

static void reset(struct app *app)
{
	enum pane focus = app->layout.focus;

	app->layout = layout_usual();
	app->layout.focus = focus;
	app->layout.hidden[PANE_SHELL] = !terminals_has_shell(app);
}

static void nudge(struct app *app, enum action action)
{
	bool upright = action == ACTION_RESIZE_LEFT || action == ACTION_RESIZE_RIGHT;
	bool back = action == ACTION_RESIZE_LEFT || action == ACTION_RESIZE_UP;

	draw_plan(app);
	if (!layout_nudge(&app->layout, upright,
			  (back ? -1 : 1) * (upright ? NUDGE_COLS : NUDGE_ROWS)))
		feedback_fail(app, "There is no divider to move that way");
}

bool panes_act(struct app *app, enum action action)
{
	struct layout *l = &app->layout;

	switch (action) {
	case ACTION_NEXT_PANE:
	case ACTION_PREVIOUS_PANE:
		panes_focus(app, layout_neighbour(l, action == ACTION_NEXT_PANE ? 1 : -1));
		return true;
	case ACTION_ZOOM:
		l->zoomed = !l->zoomed;
		panes_focus(app, l->focus);
		return true;
	case ACTION_REVIEW:
		l->zoomed = true;
		panes_focus(app, PANE_CHANGES);
		return true;
	case ACTION_EGRESS:
		panes_focus(app, PANE_EGRESS);
		return true;
	case ACTION_HIDE_PANE:
		panes_hide(app, l->focus);
		return true;
	case ACTION_RESET_LAYOUT:
		reset(app);
		return true;
	case ACTION_RESIZE_LEFT:
	case ACTION_RESIZE_RIGHT:
	case ACTION_RESIZE_UP:
	case ACTION_RESIZE_DOWN:
		nudge(app, action);
		return true;
	default:
		return false;
	}
}

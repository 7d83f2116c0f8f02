#include "tui/app/window.h"

#include <string.h>

#include "tui/app/attachment.h"
#include "tui/app/keys.h"
#include "tui/core/draw.h"
#include "tui/core/prompt.h"
#include "tui/dialogs/dialogs.h"
#include "tui/panes/panes.h"
#include "tui/panes/terminal_pane.h"
#include "tui/requests/passphrase_prompt.h"
#include "tui/term/term.h"

static void draw_panes(struct app *app, enum pane end, bool have_keys)
{
	const struct layout *l = &app->layout;

	for (enum pane p = 0; p < end; p++)
		if (l->frames[p].rows)
			panes_at(p)->draw(app, p, have_keys && p == l->focus);
}

static void draw_borders(struct app *app)
{
	const struct layout *l = &app->layout;
	struct rect frames[PANES + 1] = { l->bar, l->body };

	if (!app->passphrase_prompt && !app->dialog)
		memcpy(frames + 1, l->frames, sizeof l->frames);
	paint_frames(&app->paint, frames, COUNT(frames));
}

static void draw_plain_header(struct app *app, int cols)
{
	AUTO_LINE struct line name = { 0 };

	line_add(&name, TONE_BOLD, "bellglass");
	paint_line(&app->paint, 0, 1, cols - 2, &name);
}

static void set_title(struct app *app)
{
	const char *own = app->client ? terminals_title(app) : "";
	AUTO_FREE char *title = xasprintf(
		"%s%s: %s", count_of(app->topics[TOPIC_PENDING]) ? "[?] " : "",
		app->client ? client_name(app->client) : "sessions", *own ? own : "bellglass");

	term_title(app->paint.term, title);
}

static bool draw_everything(struct app *app)
{
	const char *theme = settings_text(app->settings, "ui.theme");

	app->paint.light = strcmp(theme, "auto") == 0 ? term_light(app->paint.term)
						      : strcmp(theme, "light") == 0;
	draw_plan(app);
	term_erase(app->paint.term);
	if (!app->layout.cramped) {
		(app->client ? header_draw : draw_plain_header)(app, COLS);
		draw_borders(app);
	}
	if (app->passphrase_prompt)
		passphrase_prompt_draw(app, app->layout.body);
	else if (app->dialog)
		dialog_draw(app);
	else
		draw_panes(app, PANES, !prompt_active(app));
	return bar_draw(app) || app->passphrase_prompt || app->dialog;
}

bool window_draw(struct app *app, bool everything)
{
	bool overlaid = false;

	/* These may close a view or a client, which no callback of theirs may do. */
	attachment_tend(app);
	if (app->client)
		terminals_drop_ended(app);
	keys_replay(app);
	if (everything || !app->client)
		overlaid = draw_everything(app);
	else
		draw_panes(app, PANE_CHANGES, true);
	set_title(app);
	wnoutrefresh(stdscr);
	term_flush(app->paint.term);
	return overlaid;
}

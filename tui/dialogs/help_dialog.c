/* The keys in force, from the action table and the keymap. */
#include "tui/dialogs/dialogs.h"

enum { KEYS_COLS = 18, NAME_COLS = 17, COLUMN_COLS = 78, COLUMNS_MAX = 3 };

static void write_action(const struct app *app, enum action action, struct page *page)
{
	const struct action_spec *spec = action_spec(action);
	AUTO_FREE char *keys = keymap_keys(&app->keymap, action, false);
	AUTO_FREE char *direct = keymap_keys(&app->keymap, action, true);
	int indent = MIN(KEYS_COLS + NAME_COLS, page->width / 2);
	struct line l = { 0 };

	line_addf(&l, TONE_KEY, "  %s ", keys);
	line_fill(&l, TONE_PLAIN, ' ', MIN(KEYS_COLS, page->width / 4));
	line_addf(&l, TONE_DIM, "%s ", spec->name);
	line_fill(&l, TONE_PLAIN, ' ', indent);
	line_add(&l, TONE_PLAIN, spec->help);
	if (*direct)
		line_addf(&l, TONE_DIM, " (or %s alone)", direct);
	page_wrap(page, &l, indent);
}

static void write_keys(const struct app *app, struct page *page)
{
	for (enum context c = 0; c < CONTEXTS; c++) {
		if (c == CONTEXT_PREFIX)
			page_say(page, TONE_BOLD, "%s, %s", action_context(c)->title,
				 key_long(app->keymap.prefix).text);
		else
			page_say(page, TONE_BOLD, "%s", action_context(c)->title);
		for (enum action a = ACTION_NONE + 1; a < ACTIONS; a++)
			if (action_spec(a)->context == c)
				write_action(app, a, page);
		page_gap(page);
	}
}

static void build(struct app *app, struct dialog *s)
{
	size_t columns = (size_t)clamp(s->page.width / COLUMN_COLS, 1, COLUMNS_MAX);
	struct page all = { .width = s->page.width / (int)columns };

	write_keys(app, &all);

	size_t rows = (all.count + columns - 1) / columns;

	for (size_t row = 0; row < rows; row++) {
		struct line l = { 0 };

		for (size_t i = row; i < all.count; i += rows) {
			line_fill(&l, TONE_PLAIN, ' ', (int)(i / rows) * all.width);
			line_append(&l, &all.rows[i].line);
		}
		page_add(&s->page, &l, NULL);
	}
	page_clear(&all);
}

const struct dialog_kind help_dialog = { .title = "help", .build = build };

/* What the probe measured inside this session's sandbox, with its evidence. */
#include "tui/app/sheets/sheets.h"

static const char *const cells[] = { "filesystem", "network", "kernel", "privilege" };

static void write_cell(const json_t *measured, const char *name, struct page *page)
{
	const json_t *cell = json_object_get(measured, name);
	bool weak = js_bool(cell, "weak");
	struct line l = { 0 };

	line_addf(&l, weak ? TONE_ALARM : TONE_GOOD, "%s%s", weak ? "!" : "",
		  js_str(cell, "verdict", "unknown"));
	if (js_str(cell, "via", NULL))
		line_addf(&l, TONE_PLAIN, " via %s", js_str(cell, "via", ""));
	page_field(page, name, &l);
	page_member(page, "", TONE_PLAIN, cell, "evidence");
}

static void build(struct app *app, struct sheet *s)
{
	const json_t *measured = app->topics[TOPIC_ISOLATION];

	page_member(&s->page, "row", TONE_BOLD, measured, "row");
	page_member(&s->page, "engine", TONE_PLAIN, measured, "engine");
	for (size_t i = 0; i < COUNT(cells); i++)
		write_cell(measured, cells[i], &s->page);
	page_member(&s->page, "snapshots", TONE_PLAIN, measured, "snapshots");
}

void matrix_show(struct app *app, UNUSED const char *argument)
{
	static const struct sheet_kind kind = { .title = "matrix", .build = build };

	sheet_open(app, &kind);
}

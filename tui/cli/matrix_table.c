#include "tui/cli/matrix_table.h"

#include <string.h>

#include "base/mem.h"
#include "tui/cli/print.h"

static const char *const cells[] = { "filesystem", "network", "kernel", "privilege" };

/* Text stays text in Markdown only if its punctuation is escaped. */
static void add_text(struct buf *out, const char *text, bool markdown)
{
	for (; *text; text++) {
		if (markdown && strchr("\\`*_[]<>|~&", *text))
			buf_putc(out, '\\');
		buf_putc(out, *text);
	}
}

static void print_cells(const struct strv *table, size_t columns, bool markdown)
{
	AUTO_BUF struct buf line = { 0 };

	if (!markdown) {
		print_table(table, columns);
		return;
	}
	for (size_t i = 0; i < table->count; i++) {
		buf_puts(&line, "| ");
		add_text(&line, table->items[i], true);
		buf_putc(&line, ' ');
		if ((i + 1) % columns)
			continue;
		print_line("%s|", buf_text(&line));
		buf_resize(&line, 0);
		for (size_t rule = 0; i < columns && rule < columns; rule++)
			buf_puts(&line, "|---");
		if (line.len)
			print_line("%s|", buf_text(&line));
		buf_resize(&line, 0);
	}
}

static void print_item(bool markdown, const char *label, const char *text)
{
	AUTO_BUF struct buf line = { 0 };

	buf_puts(&line, markdown ? "- " : "  ");
	add_text(&line, label, markdown);
	buf_puts(&line, ": ");
	add_text(&line, text, markdown);
	print_line("%s", buf_text(&line));
}

/* A member of a cell, with what it was before any weakening. */
static void add_member(struct buf *text, const json_t *row, const char *cell, const char *key)
{
	const char *now = js_str(json_object_get(row, cell), key, "-");
	const char *before =
		js_str(json_object_get(json_object_get(row, "before"), cell), key, now);

	if (strcmp(before, now) != 0)
		buf_printf(text, "%s -> ", before);
	buf_puts(text, now);
}

static void add_verdict(struct strv *table, const json_t *row, const char *name)
{
	const char *via = js_str(json_object_get(row, name), "via", NULL);
	AUTO_BUF struct buf text = { 0 };

	add_member(&text, row, name, "verdict");
	if (via)
		buf_printf(&text, " (%s)", via);
	if (strcmp(name, "kernel") == 0 && js_bool(row, "emulated"))
		buf_puts(&text, " (emulated)");
	strv_add(table, buf_text(&text));
}

static void add_transport(struct strv *table, const json_t *row)
{
	AUTO_BUF struct buf text = { 0 };

	add_member(&text, row, "filesystem", "transport");
	strv_add(table, buf_text(&text));
}

static void print_verdicts(const json_t *rows, bool markdown)
{
	static char *const heading[] = { "ROW",    "FILESYSTEM", "NETWORK",
					 "KERNEL", "PRIVILEGE",  "WORKSPACE",
					 "START",  "SAVES",      NULL };
	AUTO_STRV struct strv table = { 0 };
	json_t *row;
	size_t i;

	strv_add_all(&table, heading);
	json_array_foreach (rows, i, row) {
		strv_add(&table, js_str(row, "row", ""));
		for (size_t c = 0; c < COUNT(cells); c++)
			add_verdict(&table, row, cells[c]);
		add_transport(&table, row);
		if (js_bool(row, "available"))
			strv_addf(&table, "%lld ms", (long long)js_int(row, "start_ms", 0));
		else
			strv_add(&table, "cannot run");
		strv_add(&table, js_str(row, "snapshots", "-"));
	}
	print_cells(&table, COUNT(heading) - 1, markdown);
}

static void print_reach(const json_t *row, const char *result, bool markdown)
{
	AUTO_STRV struct strv names = { 0 };
	json_t *tried;
	size_t i;

	json_array_foreach (json_object_get(row, "reach"), i, tried)
		if (js_is(tried, "result", result))
			strv_add(&names, js_str(tried, "what", "?"));
	AUTO_FREE char *list = strv_join(&names, ", ");

	if (names.count)
		print_item(markdown, result, list);
}

static void print_evidence(const json_t *row, bool markdown)
{
	print_item(markdown, "engine", js_str(row, "engine", "?"));
	for (size_t c = 0; c < COUNT(cells); c++)
		print_item(markdown, cells[c],
			   js_str(json_object_get(row, cells[c]), "evidence", "?"));
	print_reach(row, "reached", markdown);
	print_reach(row, "blocked", markdown);
	print_reach(row, "absent", markdown);
}

static void print_heading(const char *text, bool markdown)
{
	AUTO_BUF struct buf line = { 0 };

	add_text(&line, text, markdown);
	print_line("%s", "");
	print_line(markdown ? "### %s" : "%s", buf_text(&line));
	if (markdown)
		print_line("%s", "");
}

static void print_details(const json_t *row, bool markdown, bool evidence, bool weakening)
{
	bool available = js_bool(row, "available");
	bool unmoved = available && weakening && !json_object_get(row, "before");

	if (available && !evidence && !unmoved)
		return;
	print_heading(js_str(row, "row", ""), markdown);
	if (!available)
		print_item(markdown, "cannot run", js_str(row, "reason", "no reason was recorded"));
	if (unmoved)
		print_item(markdown, "not weakened", "that does not apply to this row");
	if (available && evidence)
		print_evidence(row, markdown);
}

void matrix_table_print(const json_t *rows, bool markdown, bool evidence, bool weakening)
{
	json_t *row = json_array_get(rows, 0);
	size_t i;

	if (js_bool(row, "recorded")) {
		AUTO_BUF struct buf when = { 0 };

		add_text(&when, js_str(row, "time", "an unknown time"), markdown);
		print_line("This matrix was recorded at %s, not measured now.", buf_text(&when));
		print_line("%s", "");
	}
	print_verdicts(rows, markdown);
	json_array_foreach (rows, i, row)
		print_details(row, markdown, evidence, weakening);
}

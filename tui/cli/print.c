#include "tui/cli/print.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "tui/remote/serving.h"

/* Such advice follows a backquote or a colon. */
char *print_with_host(const char *text, const char *host)
{
	static const char program[] = "bellglass ";
	struct buf out = { 0 };

	for (const char *at; (at = strstr(text, program)); text = at + strlen(program)) {
		const char *before = at;

		while (before > text && before[-1] == ' ')
			before--;
		buf_add(&out, text, (size_t)(at - text) + strlen(program));
		if (before > text && before[-1] == (before == at ? '`' : ':') &&
		    !text_starts(at, "bellglass --host ") && !text_starts(at, "bellglass vault "))
			buf_printf(&out, "--host %s ", host);
	}
	buf_puts(&out, text);
	return buf_take(&out);
}

PRINTF(3, 0) static void print_to(FILE *to, const char *lead, const char *fmt, va_list args)
{
	AUTO_FREE char *text = xvasprintf(fmt, args);
	AUTO_FREE char *advised =
		to == stderr && serving_host() ? print_with_host(text, serving_host()) : NULL;
	AUTO_FREE char *safe = text_escaped(advised ? advised : text);

	fprintf(to, "%s%s\n", lead, safe);
}

void print_line(const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	print_to(stdout, "", fmt, args);
	va_end(args);
}

void print_session(const char *name)
{
	if (serving_by_name())
		print_line("%s:%s", serving_host(), name);
	else
		print_line("%s", name);
}

void print_notice(const char *fmt, ...)
{
	va_list args;

	fflush(stdout);
	va_start(args, fmt);
	print_to(stderr, "bellglass: ", fmt, args);
	va_end(args);
}

void print_aside(const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	print_to(stderr, "", fmt, args);
	va_end(args);
}

void print_progress(const char *what, int64_t done, int64_t total)
{
	static const char bar[] = "########################";
	const int width = sizeof bar - 1;
	AUTO_FREE char *safe = text_escaped(what ? what : "");

	if (!isatty(STDERR_FILENO))
		return;
	if (!what) {
		fputs("\r\033[K", stderr);
	} else if (total > 0) {
		double part = done < 0 ? 0 : done > total ? 1 : (double)done / (double)total;

		fprintf(stderr, "\r%.44s [%-*.*s] %3.0f%%\033[K", safe, width, (int)(part * width),
			bar, part * 100);
	} else {
		fprintf(stderr, "\r%.60s %.0lld\033[K", safe, (long long)done);
	}
}

void print_json(const json_t *value)
{
	AUTO_BUF struct buf line = { 0 };

	js_line(&line, value);
	fputs(line.data, stdout);
}

static size_t width_of(const char *safe)
{
	size_t width = 0, size = strlen(safe), len;
	uint32_t c;

	for (size_t at = 0; (len = text_decode(safe + at, size - at, &c)) > 0; at += len) {
		int cells = wcwidth((wchar_t)c);

		width += cells < 0 ? 1 : (size_t)cells;
	}
	return width;
}

void print_table(const struct strv *cells, size_t columns)
{
	AUTO_FREE size_t *widths = xcalloc(columns, sizeof *widths);
	AUTO_STRV struct strv safe = { 0 };
	size_t gap = 0;

	for (size_t i = 0; i < cells->count; i++) {
		AUTO_FREE char *cell = text_escaped(cells->items[i]);

		strv_add(&safe, cell);
		if (width_of(cell) > widths[i % columns])
			widths[i % columns] = width_of(cell);
	}
	for (size_t i = 0; i < safe.count; i++) {
		if (*safe.items[i]) {
			printf("%*s%s", (int)gap, "", safe.items[i]);
			gap = 0;
		}
		gap += widths[i % columns] - width_of(safe.items[i]) + 2;
		if ((i + 1) % columns == 0) {
			putchar('\n');
			gap = 0;
		}
	}
}

void print_list(const json_t *list, const struct list_format *format, bool json)
{
	AUTO_STRV struct strv cells = { 0 };

	strv_split(&cells, format->heading, " ");
	size_t columns = cells.count;

	for (size_t i = 0; !json && i < json_array_size(list); i++)
		format->add_row(&cells, json_array_get(list, i));
	if (json)
		print_json(list);
	else if (json_array_size(list) || !format->if_empty)
		print_table(&cells, columns);
	else
		print_notice("%s", format->if_empty);
}

struct units_text print_age(const json_t *object, const char *key)
{
	return units_show_time(clock_wall_ms() - clock_parse(js_str(object, key, NULL)));
}

int print_confirm(const char *question, struct err *e)
{
	AUTO_FREE char *safe = text_escaped(question);
	char line[64] = "";

	if (!isatty(STDIN_FILENO))
		return err_set(e, 0,
			       "nothing was done, because there is no terminal to ask on; add "
			       "--yes to go ahead");
	fflush(stdout);
	fprintf(stderr, "%s [y/N] ", safe);
	const char *answer = fgets(line, sizeof line, stdin) ? text_trim(line) : "";
	if (strcasecmp(answer, "y") == 0 || strcasecmp(answer, "yes") == 0)
		return 0;
	return err_set(e, 0, "nothing was done");
}

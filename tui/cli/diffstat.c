#include "tui/cli/diffstat.h"

#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/strv.h"
#include "base/text.h"
#include "base/units.h"
#include "tui/cli/print.h"

enum { COUNTS_MAX = 256 << 20, PIPE_COLS = 80, NAME_COLS_MIN = 16, GRAPH_COLS_MIN = 6 };

struct counted {
	const char *name; /* Quoted as git quotes it, so it is ASCII. */
	bool binary;
	unsigned long added, removed; /* For a binary file, its new and old sizes. */
};

struct columns {
	int name, number, graph;
	unsigned long most;
};

static int read_lines(int fd, struct strv *lines, struct err *e)
{
	AUTO_BUF struct buf text = { 0 };

	if (file_slurp(fd, "the list of changes", COUNTS_MAX, &text, e) < 0)
		return -1;
	strv_split(lines, buf_text(&text), "\n");
	return 0;
}

static struct counted parse(const char *line)
{
	struct counted c = { .binary = text_starts(line, "bytes") };
	char *end;

	c.added = strtoul(line + strcspn(line, " "), &end, 10);
	c.removed = strtoul(end, &end, 10);
	c.added = MIN(c.added, UINT32_MAX);
	c.removed = MIN(c.removed, UINT32_MAX);
	c.name = end + (*end == ' ');
	return c;
}

int diffstat_print_names(int fd, struct err *e)
{
	AUTO_STRV struct strv lines = { 0 };

	if (read_lines(fd, &lines, e) < 0)
		return -1;
	for (size_t i = 0; i < lines.count; i++)
		print_line("%s", parse(lines.items[i]).name);
	return 0;
}

/* If not everything fits, the graph gets at most three eighths. */
static struct columns plan(const struct strv *lines)
{
	struct winsize size;
	int width = ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col
										: PIPE_COLS;
	struct columns k = { 0 };

	for (size_t i = 0; i < lines->count; i++) {
		struct counted c = parse(lines->items[i]);
		int digits = c.binary ? 3 : snprintf(NULL, 0, "%lu", c.added + c.removed);

		k.name = MAX(k.name, (int)strlen(c.name));
		k.number = MAX(k.number, digits);
		k.most = c.binary ? k.most : MAX(k.most, c.added + c.removed);
	}

	int room = MAX(width - k.number - 6, NAME_COLS_MIN);

	k.graph = (int)MIN(k.most, (unsigned long)room);
	if (k.name + k.graph > room) {
		k.graph = MIN(k.graph, MAX(width * 3 / 8 - k.number - 6, GRAPH_COLS_MIN));
		k.name = MIN(k.name, room - k.graph);
		k.graph = room - k.name;
	}
	return k;
}

/* Whatever is not zero gets a mark. */
static unsigned long scaled(unsigned long count, const struct columns *k)
{
	unsigned long graph = (unsigned long)k->graph;

	return !count || k->most <= graph ? count : 1 + count * (graph - 1) / k->most;
}

static void add_graph(struct buf *out, const struct counted *c, const struct columns *k)
{
	unsigned long both = c->added && c->removed ? 2 : 0;
	unsigned long total = MAX(scaled(c->added + c->removed, k), both);
	unsigned long plus =
		c->added < c->removed ? scaled(c->added, k) : total - scaled(c->removed, k);

	buf_printf(out, "%*lu%s", k->number, c->added + c->removed, total ? " " : "");
	for (unsigned long i = 0; i < total; i++)
		buf_putc(out, i < plus ? '+' : '-');
}

static void print_row(const struct counted *c, const struct columns *k)
{
	AUTO_BUF struct buf right = { 0 };
	bool cut = (int)strlen(c->name) > k->name;
	const char *name = cut ? c->name + strlen(c->name) - (k->name - 3) : c->name;

	if (cut && strchr(name, '/'))
		name = strchr(name, '/');
	if (c->binary)
		buf_printf(&right, "%*s %lu -> %lu bytes", k->number, "Bin", c->removed, c->added);
	else
		add_graph(&right, c, k);
	print_line(" %s%-*s | %s", cut ? "..." : "", k->name - (cut ? 3 : 0), name, right.data);
}

static void print_totals(size_t files, unsigned long added, unsigned long removed)
{
	AUTO_BUF struct buf counts = { 0 };

	if (added || !removed)
		buf_printf(&counts, ", %lu insertion%s(+)", added, units_plural((int64_t)added));
	if (removed || !added)
		buf_printf(&counts, ", %lu deletion%s(-)", removed, units_plural((int64_t)removed));
	print_line(" %zu file%s changed%s", files, units_plural((int64_t)files), counts.data);
}

int diffstat_print(int fd, struct err *e)
{
	AUTO_STRV struct strv lines = { 0 };
	unsigned long added = 0, removed = 0;

	if (read_lines(fd, &lines, e) < 0)
		return -1;

	struct columns k = plan(&lines);

	for (size_t i = 0; i < lines.count; i++) {
		struct counted c = parse(lines.items[i]);

		print_row(&c, &k);
		added += c.binary ? 0 : c.added;
		removed += c.binary ? 0 : c.removed;
	}
	if (lines.count)
		print_totals(lines.count, added, removed);
	return 0;
}

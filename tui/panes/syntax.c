#include "tui/panes/syntax.h"

#include <event2/event.h>
#include <string.h>
#include <sys/param.h>

#include "base/ipc/helper.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/timer.h"
#include "session/highlight/messages.h"

enum {
	BLOCK_LINES = 64,
	LINE_BYTES = HIGHLIGHT_TEXT_MAX / BLOCK_LINES - 1, /* The rest of a line stays plain. */
	LEAD_LINES = 1000, /* So far back it begins, to see where a comment or a string opened. */
	PATIENCE_MS = 5000,
	IDLE_MS = 30000,
};

struct syntax {
	struct event_base *loop;
	syntax_fn *changed;
	void *arg;
	struct diff *diff;
	struct helper *helper; /* NULL unless it runs. */
	struct event *idle;
	bool asking, broken;
	char *plain; /* The file that it has no colours for. */

	/* The last block that was asked for. */
	char *path;
	unsigned serial;
	size_t from, to;
};

static void stop(struct syntax *s)
{
	if (s->helper)
		channel_forget(helper_channel(s->helper), s);
	helper_free(mem_take(&s->helper));
	s->asking = false;
	s->to = 0;
}

static void on_idle(UNUSED evutil_socket_t fd, UNUSED short what, void *arg)
{
	struct syntax *s = arg;

	stop(s);
	s->changed(s->arg, NULL);
}

struct syntax *syntax_open(struct event_base *loop, struct diff *d, syntax_fn *changed, void *arg)
{
	struct syntax *s = xcalloc(1, sizeof *s);

	*s = (struct syntax){ loop, changed, arg, d, .idle = evtimer_new(loop, on_idle, s) };
	return s;
}

void syntax_close(struct syntax *s)
{
	stop(s);
	event_free(s->idle);
	free(s->plain);
	free(s->path);
	free(s);
}

/* Removed lines stay plain, so what is read is the new file's side. */
static size_t size_sent(const struct diff_line *line)
{
	return line->kind == '+' || line->kind == ' ' ? MIN(line->size, LINE_BYTES) + 1 : 0;
}

static void take_inks(struct syntax *s, struct bytes inks)
{
	struct reader r = { .at = inks.data, .left = inks.size };
	struct diff *d = s->diff;

	for (struct diff_line *line = d->lines + s->from; line < d->lines + s->to; line++) {
		uint8_t *marks = d->marks + (line->text - d->text.data);
		size_t size = size_sent(line);
		const uint8_t *ink = reader_take(&r, size);

		for (size_t i = 0; ink && i + 1 < size; i++)
			marks[i] = (marks[i] & DIFF_CHANGED) | (ink[i] < INKS ? ink[i] : 0);
		line->coloured = true;
	}
}

static void on_inks(void *arg, struct message *reply, UNUSED const struct err *why)
{
	struct syntax *s = arg;
	const struct highlight_inks *inks = reply ? reply->body : NULL;

	if (inks && inks->known) {
		if (s->serial == s->diff->serial)
			take_inks(s, inks->inks);
	} else {
		free(s->plain);
		s->plain = xstrdup(s->path);
	}
	/* After a failure it may be stuck, so nothing is asked until it has been ended. */
	s->asking = !inks;
	timer_start(s->idle, inks ? IDLE_MS : 0);
	s->changed(s->arg, NULL);
}

static int on_started(UNUSED void *arg, UNUSED struct err *e)
{
	return 0;
}

static void on_failed(void *arg, const struct err *why)
{
	struct syntax *s = arg;

	s->broken = true;
	s->changed(s->arg, why);
}

static void ask(struct syntax *s, const char *path, size_t from)
{
	const struct diff *d = s->diff;
	bool resume = s->serial == d->serial && s->to == from && d->lines[from].kind != '@';
	AUTO_BUF struct buf text = { 0 };
	size_t to = from;

	do {
		const struct diff_line *line = &d->lines[to++];

		if (size_sent(line)) {
			buf_add(&text, line->text, size_sent(line) - 1);
			buf_putc(&text, '\n');
		}
	} while (to < MIN(from + BLOCK_LINES, d->line_count) && d->lines[to].kind != '@');
	free(s->path);
	s->path = xstrdup(path);
	s->serial = d->serial;
	s->from = from;
	s->to = to;
	s->asking = true;
	evtimer_del(s->idle);
	channel_call(
		helper_channel(s->helper),
		MESSAGE(highlight_text, paths_last(path), { buf_text(&text), text.len }, resume),
		highlight_inks_layout, PATIENCE_MS, on_inks, s);
}

/* The line to go on from, for the first of these rows that is still plain. -1 if none is. */
static int first_wanted(const struct syntax *s, int top, int rows)
{
	const struct diff *d = s->diff;

	for (int row = top; row < MIN(top + rows, (int)d->count); row++) {
		const struct diff_line *line = d->rows[row].new.line;

		if (!line || line->coloured)
			continue;

		int at = (int)(line - d->lines), least = MAX(at - LEAD_LINES, 0);

		while (at > least && d->lines[at].kind != '@' && !d->lines[at - 1].coloured)
			at--;
		/* From further back, it could be overtaken by scrolling again and again. */
		return at > least || !least ? at : (int)(line - d->lines);
	}
	return -1;
}

void syntax_colour(struct syntax *s, const char *path, int top, int rows)
{
	static const struct handler none[] = { { 0 } };
	static const struct helper_spec spec = { "bellglass-highlight", "the highlighter", none,
						 .started = on_started, .failed = on_failed };
	struct err e = { 0 };

	if (s->asking || s->broken || !path || (s->plain && strcmp(s->plain, path) == 0))
		return;

	int from = first_wanted(s, top, rows);

	if (from >= 0 && !s->helper && helper_start(&s->helper, s->loop, &spec, s, &e) < 0)
		on_failed(s, &e);
	else if (from >= 0)
		ask(s, path, (size_t)from);
}

#include "tui/board/errand.h"

#include <event2/event.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"
#include "tui/core/draw.h"
#include "tui/core/feedback.h"
#include "tui/dialogs/dialog.h"

#define ASKS " [y/N] "
#define SPEAKER "bellglass: "

enum { OUTPUT_MAX = 1 << 20, ROWS_MAX = 5000, LEAVING_MS = 10000 };

struct errand {
	LIST_ENTRY(errand) link;
	struct app *app;
	enum errand_shows shows;
	struct strv argv;
	char *question;  /* NULL unless one waits for its answer. */
	char *return_to; /* The session that the board's cursor was on; NULL without the board. */
	struct child_watch *child;
	int keys; /* Its standard input is a terminal, or it would not ask. */
	struct event *readable;
	struct buf output;
	bool may_ask, question_seen, on_page, cut;
	bool abandoned; /* The user has turned away, and needs no word of its end. */
};

static const struct dialog_kind reading_page, asking_page;

static void hang_up(struct errand *t)
{
	if (t->readable) {
		int fd = event_get_fd(t->readable);

		event_free(mem_take(&t->readable));
		close(fd);
	}
	fd_drop(&t->keys);
}

static void errand_free(struct errand *t)
{
	LIST_REMOVE(t, link);
	hang_up(t);
	strv_free(&t->argv);
	buf_free(&t->output);
	free(t->question);
	free(t->return_to);
	free(t);
}

static struct errand *shown(const struct app *app)
{
	return errand_is_shown(app) ? *(struct errand **)app->dialog->own : NULL;
}

static void show(struct errand *t)
{
	struct app *app = t->app;

	if (shown(app) == t)
		app->dialog->kind = t->question ? &asking_page : &reading_page;
	else
		*(struct errand **)dialog_open(app, t->question ? &asking_page : &reading_page)
			 ->own = t;
	t->on_page = true;
	draw_soon(app);
}

static const char *last_line(struct buf *text)
{
	char *trimmed = text->len ? text_trim(text->data) : "", *end = strrchr(trimmed, '\n');

	return end ? end + 1 : trimmed;
}

static void take_question(struct errand *t)
{
	char *start = memrchr(t->output.data, '\n', t->output.len);

	start = start ? start + 1 : t->output.data;
	if (!t->may_ask || !text_ends(start, ASKS))
		return;
	t->question = xstrndup(start, strlen(start) - strlen(ASKS));
	buf_resize(&t->output, (size_t)(start - t->output.data));
	if (t->on_page)
		show(t);
}

/* Returns whether there may be more to read at once. */
static bool read_some(struct errand *t)
{
	char bytes[16 << 10];
	ssize_t size = read(event_get_fd(t->readable), bytes, sizeof bytes);

	if (size == 0)
		event_del(t->readable);
	if (size <= 0)
		return false;
	t->cut |= t->output.len >= OUTPUT_MAX;
	if (!t->cut)
		buf_add(&t->output, bytes, (size_t)size);
	return true;
}

static void on_readable(UNUSED int fd, UNUSED short what, void *arg)
{
	struct errand *t = arg;

	if (read_some(t) && !t->question)
		take_question(t);
	draw_paced(t->app);
}

static void report(struct errand *t, int status)
{
	const char *line = last_line(&t->output);

	line += text_starts(line, SPEAKER) ? strlen(SPEAKER) : 0;
	if (status)
		feedback_fail(t->app, "%s", line);
	else if (t->shows == ERRAND_STARTED)
		feedback_say(t->app, "Started %s", line);
	else if (*line)
		feedback_say(t->app, "%s", line);
}

static void leave_page(struct app *app, struct errand *t)
{
	AUTO_FREE char *name = mem_take(&t->return_to);

	dialog_close(app);
	if (name)
		app->show_board(app, name);
}

static void on_ended(void *arg, int status)
{
	struct errand *t = arg;

	t->child = NULL;
	while (!t->cut && read_some(t))
		continue;
	hang_up(t);
	free(mem_take(&t->question));
	draw_soon(t->app);
	if (t->on_page && (t->shows == ERRAND_MESSAGE || (t->may_ask && !t->output.len))) {
		report(t, status);
		leave_page(t->app, t);
	} else if (t->on_page) {
		show(t);
	} else {
		if (!t->abandoned)
			report(t, status);
		errand_free(t);
	}
}

/* It has no terminal of its own to ask for a passphrase on, which would be the window's. */
static pid_t spawn(struct errand *t, int keys, int out, struct err *e)
{
	AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
	pid_t pid = self ? child_fork("bellglass", (int[]){ keys, out }, 2, e)
			 : err_set(e, errno, "find this program through /proc/self/exe");

	if (pid != 0)
		return pid;
	if (setsid() < 0 || dup2(keys, 0) < 0 || dup2(out, 1) < 0 || dup2(out, 2) < 0)
		_exit(127);
	_exit(child_exec(self, t->argv.items, environ));
}

static int start(struct errand *t, struct err *e)
{
	AUTO_FD int reading = -1, writing = -1, keys = -1;

	t->keys = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
	if (t->keys < 0 || unlockpt(t->keys) < 0 ||
	    (keys = ioctl(t->keys, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0)
		return err_set(e, errno, "open a terminal");
	if (fd_pipe(&reading, &writing) < 0 || fd_nonblock(reading) < 0)
		return err_set(e, errno, "make a pipe");
	if (!t->may_ask)
		fd_drop(&t->keys);
	pid_t pid = spawn(t, keys, writing, e);

	if (pid < 0 || !(t->child = child_watch(t->app->loop, pid, on_ended, t, e))) {
		child_kill(pid);
		return -1;
	}
	t->readable =
		event_new(t->app->loop, fd_take(&reading), EV_READ | EV_PERSIST, on_readable, t);
	event_add(t->readable, NULL);
	return 0;
}

static enum tone tone_of(const struct errand *t, const char *line)
{
	if (t->shows != ERRAND_PATCH)
		return TONE_PLAIN;
	if (text_starts(line, "diff ") || text_starts(line, "+++ ") || text_starts(line, "--- "))
		return TONE_BOLD;
	return *line == '+'   ? TONE_ADDED
	       : *line == '-' ? TONE_REMOVED
	       : *line == '@' ? TONE_ACCENT
			      : TONE_PLAIN;
}

/* Colours are dropped, and tabs become spaces. Any other control is shown escaped. */
static void add_text(struct line *l, enum tone tone, const char *at, const char *end)
{
	while (at < end) {
		size_t plain = MIN(strcspn(at, "\t\r\033\n"), (size_t)(end - at));
		size_t colour = text_starts(at, "\033[") ? 2 + strspn(at + 2, "0123456789;") : 0;

		if (*at == '\t')
			line_fill(l, tone, ' ', l->width / 4 * 4 + 4);
		else if (tone == TONE_PLAIN && colour && at[colour] == 'm')
			plain = colour + 1;
		else
			line_addn(l, tone, at, MAX(plain, 1));
		at += MAX(plain, 1);
	}
}

static void build(UNUSED struct app *app, struct dialog *s)
{
	const struct errand *t = *(struct errand **)s->own;
	const char *at = buf_text(&t->output), *end = at + t->output.len;
	AUTO_FREE char *command = strv_join(&t->argv, " ");

	if (t->question)
		line_add(&s->heading, TONE_WARN, t->question);
	else
		line_addf(&s->heading, TONE_DIM, "$ %s%s", command, t->child ? " …" : "");
	while (at < end && s->page.count < ROWS_MAX) {
		const char *stop = memchr(at, '\n', (size_t)(end - at));
		struct line l = { 0 };

		stop = stop ? stop : end;
		add_text(&l, tone_of(t, at), at, stop);
		page_wrap(&s->page, &l, 2);
		at = stop + 1;
	}
	if (at < end || t->cut)
		page_say(&s->page, TONE_WARN, "The rest is too long to show here. Run: %s",
			 command);
	else if (!t->output.len && !t->child && !t->question)
		page_say(&s->page, TONE_DIM,
			 t->shows == ERRAND_PATCH ? "No differences." : "Nothing.");
}

/* A yes counts only for a question that has been on the screen. */
static void drawn(UNUSED struct app *app, struct dialog *s)
{
	struct errand *t = *(struct errand **)s->own;

	t->question_seen = t->question != NULL;
}

static void agree(struct app *app, struct errand *t)
{
	struct err e;

	free(mem_take(&t->question));
	t->question_seen = false;
	buf_resize(&t->output, 0);
	show(t);
	if (t->child ? fd_write_all(t->keys, "y\n", 2) < 0 && err_set(&e, errno, "answer")
		     : start(t, &e) < 0) {
		feedback_fail(app, "%s", e.text);
		leave_page(app, t);
	}
}

static bool act(struct app *app, struct dialog *s, enum action action, UNUSED json_t *item)
{
	struct errand *t = *(struct errand **)s->own;

	if (action == ACTION_CONFIRM && t->question && t->question_seen)
		agree(app, t);
	else if (action == ACTION_CLOSE || action == ACTION_CANCEL)
		leave_page(app, t);
	else
		return false;
	return true;
}

/* Without its terminal, it takes any question as answered with no. */
static void close_page(struct dialog *s)
{
	struct errand *t = *(struct errand **)s->own;

	t->on_page = false;
	t->abandoned = t->question || !t->may_ask;
	fd_drop(&t->keys);
	if (!t->child)
		errand_free(t);
}

static const struct hint choices[] = {
	{ ACTION_CONFIRM, "yes" },
	{ ACTION_CANCEL, "no" },
	{ ACTION_DOWN, "down" },
	{ ACTION_UP, "up" },
	{ 0 },
};

#define PAGE                                                                                       \
	.title = "sessions", .own_size = sizeof(struct errand *), .build = build, .drawn = drawn,  \
	.act = act, .close = close_page
static const struct dialog_kind reading_page = { PAGE };
static const struct dialog_kind asking_page = { PAGE, .context = CONTEXT_CONFIRM,
						.hints = choices };

bool errand_is_shown(const struct app *app)
{
	return dialog_of(app, &reading_page) || dialog_of(app, &asking_page);
}

void errand_run(struct app *app, const struct errand_order *order)
{
	struct errand *t = xcalloc(1, sizeof *t);
	struct err e;

	*t = (struct errand){
		.app = app, .shows = order->shows, .may_ask = order->may_ask, .keys = -1
	};
	LIST_INSERT_HEAD(&app->errands, t, link);
	strv_add(&t->argv, "bellglass");
	for (size_t i = 0; i < COUNT(order->words) && order->words[i]; i++)
		strv_add(&t->argv, order->words[i]);
	t->question = order->question ? xstrdup(order->question) : NULL;
	t->return_to = order->return_to ? xstrdup(order->return_to) : NULL;
	if (!t->question && start(t, &e) < 0) {
		feedback_fail(app, "%s", e.text);
		errand_free(t);
	} else if (t->question || t->shows >= ERRAND_PAGE) {
		show(t);
	}
}

void errand_close_all(struct app *app)
{
	int64_t deadline = clock_ms() + LEAVING_MS;

	for (struct errand *t = LIST_FIRST(&app->errands), *next; t; t = next) {
		next = LIST_NEXT(t, link);
		if (t->child)
			child_watch_finish(t->child, t->shows == ERRAND_STARTED || t->may_ask
							     ? clock_left(deadline)
							     : 0);
		errand_free(t);
	}
}

#include "tui/panes/diff_loader.h"

#include <event2/event.h>
#include <fcntl.h>

#include "base/fd.h"
#include "base/timer.h"
#include "tui/core/draw.h"

enum { READ_STEP = 512 << 10, TEXT_MAX = 16 << 20 };

struct diff_loader {
	struct app *app;
	diff_loader_fn *done;
	struct event *next;
	struct rpc call;
	int fd; /* -1 once it has been read. */
	struct diff diff;
};

/* Returns whether there is more to read. */
static bool read_some(struct diff_loader *l)
{
	struct buf *text = &l->diff.text;
	ssize_t got = l->fd < 0 ? 0 : fd_read_full(l->fd, buf_reserve(text, READ_STEP), READ_STEP);

	if (got < 0 || text->len >= TEXT_MAX) {
		js_set_text(l->diff.reply, "error", "the hunks could not be read");
		buf_free(text);
		got = 0;
	} else if (l->fd >= 0) {
		buf_resize(text, text->len + (size_t)got);
	}
	if (got < READ_STEP)
		fd_drop(&l->fd);
	return l->fd >= 0;
}

static void step(UNUSED evutil_socket_t fd, UNUSED short what, void *arg)
{
	struct diff_loader *l = arg;

	if (read_some(l) || diff_step(&l->diff)) {
		timer_start(l->next, 0);
		return;
	}
	l->done(l->app, &l->call, &l->diff);
	rpc_free(&l->call);
	diff_free(&l->diff);
	draw_soon(l->app);
}

struct diff_loader *diff_loader_open(struct app *app, diff_loader_fn *done)
{
	struct diff_loader *l = xcalloc(1, sizeof *l);

	*l = (struct diff_loader){ app, done, evtimer_new(app->loop, step, l), .fd = -1 };
	return l;
}

void diff_loader_close(struct diff_loader *l)
{
	event_free(l->next);
	rpc_free(&l->call);
	fd_drop(&l->fd);
	diff_free(&l->diff);
	free(l);
}

void diff_loader_start(struct diff_loader *l, const struct rpc *call, json_t *reply,
		       const struct diff *like)
{
	l->call = rpc_copy(call);
	/* Only a file can be read without waiting, and another machine could send anything. */
	l->fd = lseek(call->reply_fd, 0, SEEK_CUR) < 0 ? -1
						       : fcntl(call->reply_fd, F_DUPFD_CLOEXEC, 3);
	if (call->reply_fd >= 0 && l->fd < 0)
		js_set_text(reply, "error", "the hunks could not be read");
	diff_begin(&l->diff, reply, like);
	step(-1, 0, l);
}

/* Carries the questions of git's filter to a guard, which is jailed and so may read them. */
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <string.h>

#include "base/base64.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/inside/gitfilter/messages.h"
#include "session/supervisor/modules/masks/private.h"

enum { CALLERS_MAX = 32, PATIENCE_SECONDS = 60, LENGTH_SIZE = 4 };

struct filter_caller {
	LIST_ENTRY(filter_caller) link;
	struct session *session;
	struct bufferevent *stream;
	int64_t number;
	const struct guarded_tree *asked; /* NULL unless it waits for one. */
	bool heard;
};

static void hang_up(struct filter_caller *c)
{
	LIST_REMOVE(c, link);
	c->session->masking->caller_count--;
	bufferevent_free(c->stream);
	free(c);
}

void masks_hang_up(struct masking *m, const struct guarded_tree *t)
{
	for (struct filter_caller *c = LIST_FIRST(&m->callers), *next; c; c = next) {
		next = LIST_NEXT(c, link);
		if (!t || c->asked == t)
			hang_up(c);
	}
}

static void on_event(UNUSED struct bufferevent *stream, UNUSED short what, void *arg)
{
	hang_up(arg);
}

static void on_written(UNUSED struct bufferevent *stream, void *arg)
{
	hang_up(arg);
}

static void answer(struct filter_caller *c, const struct buf *body)
{
	AUTO_BUF struct buf message = { 0 };

	c->asked = NULL;
	filter_add(&message, body->data, body->len);
	bufferevent_setcb(c->stream, NULL, on_written, on_event, c);
	bufferevent_write(c->stream, message.data, message.len);
}

void masks_answer(struct guarded_tree *t, const json_t *body)
{
	AUTO_BUF struct buf bytes = { 0 };
	struct filter_caller *c;

	LIST_FOREACH (c, &t->session->masking->callers, link)
		if (c->asked == t && c->number == js_int(body, "caller", 0))
			break;
	if (c && base64_decode(&bytes, js_str(body, "answer", "")))
		answer(c, &bytes);
}

static void list_paths(struct filter_caller *c)
{
	AUTO_BUF struct buf paths = { 0 };
	const char *path;
	json_t *file;

	json_object_foreach (c->session->masking->files, path, file)
		filter_add(&paths, path, strlen(path));
	answer(c, &paths);
}

/* The innermost tree that holds the path. Any other path is the workspace's to judge. */
static struct guarded_tree *tree_for(const struct session *s, struct reader request)
{
	struct reader field = filter_field(&request, FILTER_PATH_MAX);
	AUTO_FREE char *path = xstrndup(field.bad ? "" : (const char *)field.at, field.left);
	struct guarded_tree *t, *best = NULL;

	for (size_t i = 0; (t = guarded_at(s, i)); i++)
		if (paths_within(path, t->target) &&
		    (!best || paths_within(t->target, best->target)))
			best = t;
	return best ? best : guarded_at(s, 0);
}

static void pass_on(struct filter_caller *c, struct reader request)
{
	struct guarded_tree *t = tree_for(c->session, request);
	AUTO_BUF struct buf text = { 0 };

	if (!t || !t->channel || jsonl_backlog(t->channel) > FILTER_MESSAGE_MAX) {
		hang_up(c);
		return;
	}
	c->asked = t;
	base64_encode(&text, request.at, request.left);
	guarded_send(t, "masks",
		     json_pack("{ss sI ss}", "do", "clean", "caller", (json_int_t)c->number,
			       "request", buf_text(&text)));
}

static void on_read(struct bufferevent *stream, void *arg)
{
	struct filter_caller *c = arg;
	struct evbuffer *input = bufferevent_get_input(stream);
	uint32_t length;

	if (evbuffer_copyout(input, &length, LENGTH_SIZE) < LENGTH_SIZE)
		return;
	length = be32toh(length);
	if (c->heard || length > FILTER_MESSAGE_MAX) {
		hang_up(c);
		return;
	}
	if (evbuffer_get_length(input) < (size_t)LENGTH_SIZE + length)
		return;
	c->heard = true;
	if (length == 0)
		list_paths(c);
	else
		pass_on(c, (struct reader){ .at = evbuffer_pullup(input, -1) + LENGTH_SIZE,
					    .left = length });
}

static void on_accepted(void *arg, int sock)
{
	static const struct timeval patience = { .tv_sec = PATIENCE_SECONDS };
	struct session *s = arg;
	struct masking *m = s->masking;
	struct bufferevent *stream = NULL;

	if (m->caller_count < CALLERS_MAX && fd_nonblock(sock) == 0)
		stream = bufferevent_socket_new(s->loop, sock, BEV_OPT_CLOSE_ON_FREE);
	if (!stream) {
		close(sock);
		return;
	}
	struct filter_caller *c = xcalloc(1, sizeof *c);

	*c = (struct filter_caller){ .session = s, .stream = stream, .number = ++m->last_caller };
	LIST_INSERT_HEAD(&m->callers, c, link);
	m->caller_count++;
	bufferevent_setcb(stream, on_read, NULL, on_event, c);
	bufferevent_set_timeouts(stream, &patience, &patience);
	bufferevent_enable(stream, EV_READ);
}

int masks_listen(struct session *s, struct err *e)
{
	if (sandbox_listen_path(s->box, FILTER_SOCKET, on_accepted, s, e) < 0)
		return err_wrap(e, "listen for git's filter");
	return 0;
}

/* Carries the questions of git's filter to a guard, which is jailed and so may read the files. */
#include <event2/event.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/timer.h"
#include "session/supervisor/modules/masks/private.h"

enum { CALLERS_MAX = 32, PATIENCE_MS = 60000 };

struct filter_caller {
	LIST_ENTRY(filter_caller) link;
	struct session *session;
	struct channel *channel; /* NULL if it is hung up on, while a guard has yet to answer. */
	struct event *patience;
	uint32_t call;
	bool heard, asked;
};

static void hang_up(struct filter_caller *c)
{
	channel_free(mem_take(&c->channel));
	if (c->asked)
		return;
	LIST_REMOVE(c, link);
	c->session->masking->caller_count--;
	event_free(c->patience);
	free(c);
}

void masks_hang_up(struct masking *m)
{
	for (struct filter_caller *c = LIST_FIRST(&m->callers), *next; c; c = next) {
		next = LIST_NEXT(c, link);
		hang_up(c);
	}
}

static void on_closed(void *c, UNUSED const struct err *why)
{
	hang_up(c);
}

static void on_patience_over(UNUSED int fd, UNUSED short what, void *c)
{
	hang_up(c);
}

static bool is_first_call(struct filter_caller *c, const struct message *m)
{
	if (c->heard) {
		hang_up(c);
		return false;
	}
	c->call = m->call;
	return c->heard = true;
}

static void on_list(void *arg, struct message *m)
{
	struct filter_caller *c = arg;
	AUTO_STRV struct strv paths = { 0 };

	if (!is_first_call(c, m))
		return;
	DICT_FOREACH (file, &c->session->masking->files)
		strv_add(&paths, file->key);
	channel_reply(c->channel, c->call, MESSAGE(filter_paths, paths));
}

/* If the guard is replaced, the filter asks again. */
static void on_answer(void *arg, struct message *reply, UNUSED const struct err *why)
{
	struct filter_caller *c = arg;

	c->asked = false;
	if (reply && c->channel)
		channel_reply(c->channel, c->call, *reply);
	else
		hang_up(c);
}

static void on_question(void *arg, struct message *m)
{
	struct filter_caller *c = arg;
	struct guarded_tree *t =
		guarded_over(c->session, ((struct filter_question *)m->body)->path);

	if (!is_first_call(c, m))
		return;
	/* A path in no tree is the workspace's to judge. */
	t = t ? t : guarded_at(c->session, 0);
	c->asked = t && guarded_backlog(t) <= FILTER_MESSAGE_MAX;
	if (c->asked)
		guarded_call(t, *m, filter_answer_layout, on_answer, c);
	else
		hang_up(c);
}

static void on_accepted(void *arg, int sock)
{
	static const struct handler handlers[] = { { filter_list_layout, on_list },
						   { filter_question_layout, on_question },
						   { 0 } };
	static const struct channel_owner owner = { .handlers = handlers, .closed = on_closed };
	struct session *s = arg;

	if (s->masking->caller_count >= CALLERS_MAX) {
		close(sock);
		return;
	}
	struct filter_caller *c = xcalloc(1, sizeof *c);

	*c = (struct filter_caller){ .session = s,
				     .channel = channel_new(sock, &owner, c),
				     .patience = evtimer_new(s->loop, on_patience_over, c) };
	LIST_INSERT_HEAD(&s->masking->callers, c, link);
	s->masking->caller_count++;
	channel_limit(c->channel, FILTER_MESSAGE_MAX);
	channel_attach(c->channel, s->loop);
	timer_start(c->patience, PATIENCE_MS);
}

int masks_listen(struct session *s, struct err *e)
{
	if (sandbox_listen_path(s->box, FILTER_SOCKET, on_accepted, s, e) < 0)
		return err_wrap(e, "listen for git's filter");
	return 0;
}

/* This machine's sessions, for a board on another. */
#include "base/mem.h"
#include "base/timer.h"
#include "tui/board/roster.h"
#include "tui/serve/private.h"

enum { PACE_MS = 100 };

struct listing {
	struct roster *roster;
	struct event *due;
	json_t *sent;
};

static void on_due(UNUSED int fd, UNUSED short what, void *arg)
{
	static const char *const unwanted[] = { "options", "identity", "summary", "command" };
	struct job *j = arg;
	struct listing *l = j->own;

	roster_prune(l->roster);
	if (jsonl_backlog(j->up))
		return;
	AUTO_JSON json_t *records = roster_sessions(l->roster), *list = json_deep_copy(records);

	for (size_t i = 0; i < json_array_size(list); i++)
		for (size_t k = 0; k < COUNT(unwanted); k++)
			json_object_del(json_array_get(list, i), unwanted[k]);
	if (json_equal(list, l->sent))
		return;
	json_decref(l->sent);
	l->sent = json_incref(list);
	serve_job_event(j, "sessions", mem_take(&list));
}

static void send_soon(struct job *j)
{
	const struct listing *l = j->own;

	if (!evtimer_pending(l->due, NULL))
		timer_start(l->due, PACE_MS);
}

static void on_changed(void *j)
{
	send_soon(j);
}

static int begin(struct job *j, UNUSED const json_t *wanted, UNUSED struct err *e)
{
	struct listing *l = j->own;

	l->due = evtimer_new(j->server->loop, on_due, j);
	l->roster = roster_open(j->server->loop, on_changed, j);
	timer_start(l->due, 0);
	return 0;
}

static void close_job(struct job *j)
{
	struct listing *l = j->own;

	roster_close(l->roster);
	event_free(l->due);
	json_decref(l->sent);
}

const struct job_kind serve_roster = {
	.own_size = sizeof(struct listing), .begin = begin, .drained = send_soon, .close = close_job
};

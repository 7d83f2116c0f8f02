#include "session/workspace/link.h"

#include <signal.h>
#include <sys/queue.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"
#include "session/workspace/worker/worker.h"

enum { DEATHS_MAX = 5, DEATHS_WINDOW_MS = 2000 };

struct job {
	STAILQ_ENTRY(job) next;
	link_reply_fn *done;
	void *arg;
};

struct link {
	struct event_base *loop;
	json_t *config;
	int parked;
	struct link_hooks hooks;
	pid_t pid;
	struct channel *channel; /* NULL while there is no worker. */
	STAILQ_HEAD(, job) jobs; /* The worker answers them in order. */
	int deaths;
	int64_t last_death;
};

static void answer(struct link *l, struct message *reply)
{
	AUTO_FREE struct job *job = STAILQ_FIRST(&l->jobs);

	STAILQ_REMOVE_HEAD(&l->jobs, next);
	json_object_del(reply->body, "job");
	job->done(job->arg, reply);
}

static void fail(link_reply_fn *done, void *arg, const char *why)
{
	struct message reply;

	message_init(&reply);
	reply.body = json_pack("{ss}", "error", why);
	done(arg, &reply);
	message_free(&reply);
}

static void fail_first(void *l, struct message *reply)
{
	answer(l, reply);
}

static void on_message(void *arg, struct message *m)
{
	struct link *l = arg;

	if (!json_object_get(m->body, "job"))
		l->hooks.event(l->hooks.arg, js_str(m->body, "event", ""), m->body);
	else if (!STAILQ_EMPTY(&l->jobs))
		answer(l, m);
}

static int spawn(struct link *l, struct err *e);

/* The new worker gets its first job before the old jobs fail, so a frozen sandbox stays frozen. */
static void on_closed(void *arg)
{
	struct link *l = arg;
	size_t lost = 0;
	struct job *job;

	channel_free(mem_take(&l->channel));
	child_kill(l->pid);
	l->deaths = clock_ms() - l->last_death < DEATHS_WINDOW_MS ? l->deaths + 1 : 1;
	l->last_death = clock_ms();
	STAILQ_FOREACH (job, &l->jobs, next)
		lost++;
	if (l->deaths < DEATHS_MAX && spawn(l, &(struct err){ 0 }) == 0)
		l->hooks.restarted(l->hooks.arg);
	while (lost--)
		fail(fail_first, l, "the process that keeps the checkpoints died; try again");
}

static int spawn(struct link *l, struct err *e)
{
	static const struct channel_handlers handlers = { .message = on_message, .closed = on_closed };
	AUTO_FD int ours = -1, theirs = -1;

	if (fd_pair(&ours, &theirs) < 0)
		return err_set(e, errno, "make a socket pair");
	l->pid = child_fork("bellglass-files", (int[]){ theirs, l->parked }, l->parked < 0 ? 1 : 2, e);
	if (l->pid == 0)
		_exit(worker_run(theirs, l->config));
	if (l->pid < 0)
		return -1;
	l->channel = channel_new(l->loop, fd_take(&ours), &handlers, l);
	return 0;
}

struct link *link_new(struct event_base *loop, json_t *config, int parked,
		      const struct link_hooks *hooks, struct err *e)
{
	AUTO_FREE struct link *l = xcalloc(1, sizeof *l);

	*l = (struct link){ .loop = loop, .config = config, .parked = parked, .hooks = *hooks };
	STAILQ_INIT(&l->jobs);
	return spawn(l, e) < 0 ? NULL : mem_take(&l);
}

void link_free(struct link *l)
{
	if (!l)
		return;
	if (l->channel)
		kill(l->pid, SIGKILL);
	channel_free(mem_take(&l->channel));
	l->pid = 0;
	while (!STAILQ_EMPTY(&l->jobs))
		fail(fail_first, l, "the session is ending");
	free(l);
}

void link_send(struct link *l, const char *op, json_t *args, link_reply_fn *done, void *arg)
{
	AUTO_JSON json_t *body = args ? args : json_object();

	/* After too many deaths, a worker is started only when there is a use for one. */
	if (!l->channel && l->pid && clock_ms() - l->last_death >= DEATHS_WINDOW_MS &&
	    spawn(l, &(struct err){ 0 }) == 0)
		l->hooks.restarted(l->hooks.arg);
	if (!l->channel) {
		fail(done, arg, "the process that keeps the checkpoints is not running; try again");
		return;
	}
	struct job *job = xcalloc(1, sizeof *job);

	*job = (struct job){ .done = done, .arg = arg };
	STAILQ_INSERT_TAIL(&l->jobs, job, next);
	js_set_text(body, "op", op);
	js_set_bool(body, "job", true);
	channel_send(l->channel, json_incref(body));
}

void link_wait(struct link *l)
{
	while (l->channel && !STAILQ_EMPTY(&l->jobs))
		channel_pump(l->channel, -1);
}

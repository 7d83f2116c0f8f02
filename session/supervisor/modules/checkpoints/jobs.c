#include "session/supervisor/modules/checkpoints/jobs.h"

#include <signal.h>
#include <sys/queue.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"
#include "session/worker/server.h"

enum { DEATHS_MAX = 5, DEATHS_WINDOW_MS = 2000 };

struct job {
	STAILQ_ENTRY(job) next;
	jobs_reply_fn *done;
	void *arg;
};

struct jobs {
	struct event_base *loop;
	json_t *config;
	struct jobs_hooks hooks;
	pid_t pid;
	struct jsonl *channel;      /* NULL while there is no worker. */
	STAILQ_HEAD(, job) waiting; /* The worker answers them in order. */
	int deaths;
	int64_t last_death;
};

static void answer(struct jobs *j, struct jsonl_message *reply)
{
	AUTO_FREE struct job *job = STAILQ_FIRST(&j->waiting);

	STAILQ_REMOVE_HEAD(&j->waiting, next);
	json_object_del(reply->body, "job");
	job->done(job->arg, reply);
}

static void fail(jobs_reply_fn *done, void *arg, const char *why)
{
	struct jsonl_message reply;

	jsonl_message_init(&reply);
	reply.body = json_pack("{ss}", "error", why);
	done(arg, &reply);
	jsonl_message_free(&reply);
}

static void fail_first(void *j, struct jsonl_message *reply)
{
	answer(j, reply);
}

static void on_message(void *arg, struct jsonl_message *m)
{
	struct jobs *j = arg;

	if (!json_object_get(m->body, "job"))
		j->hooks.event(j->hooks.arg, js_str(m->body, "event", ""), m->body);
	else if (!STAILQ_EMPTY(&j->waiting))
		answer(j, m);
}

static int spawn(struct jobs *j, struct err *e);

/* The new worker gets its first job before the old jobs fail, so a frozen sandbox stays frozen. */
static void on_closed(void *arg)
{
	struct jobs *j = arg;
	size_t lost = 0;
	struct job *job;

	jsonl_free(mem_take(&j->channel));
	child_kill(j->pid);
	j->deaths = clock_ms() - j->last_death < DEATHS_WINDOW_MS ? j->deaths + 1 : 1;
	j->last_death = clock_ms();
	STAILQ_FOREACH (job, &j->waiting, next)
		lost++;
	if (j->deaths < DEATHS_MAX && spawn(j, &(struct err){ 0 }) == 0)
		j->hooks.restarted(j->hooks.arg);
	while (lost--)
		fail(fail_first, j, "the process that keeps the checkpoints died; try again");
}

static int spawn(struct jobs *j, struct err *e)
{
	static const struct jsonl_handlers handlers = { .message = on_message,
							.closed = on_closed };
	AUTO_FD int ours = -1, theirs = -1;

	if (fd_pair(&ours, &theirs) < 0)
		return err_set(e, errno, "make a socket pair");
	j->pid = child_fork("bellglass-files", &theirs, 1, e);
	if (j->pid == 0)
		_exit(worker_run(theirs, j->config));
	if (j->pid < 0)
		return -1;
	j->channel = jsonl_new(j->loop, fd_take(&ours), &handlers, j);
	return 0;
}

struct jobs *jobs_new(struct event_base *loop, json_t *config, const struct jobs_hooks *hooks,
		      struct err *e)
{
	AUTO_FREE struct jobs *j = xcalloc(1, sizeof *j);

	*j = (struct jobs){ .loop = loop, .config = config, .hooks = *hooks };
	STAILQ_INIT(&j->waiting);
	return spawn(j, e) < 0 ? NULL : mem_take(&j);
}

void jobs_free(struct jobs *j)
{
	if (!j)
		return;
	if (j->channel)
		kill(j->pid, SIGKILL);
	jsonl_free(mem_take(&j->channel));
	j->pid = 0;
	while (!STAILQ_EMPTY(&j->waiting))
		fail(fail_first, j, "the session is ending");
	free(j);
}

void jobs_send(struct jobs *j, const char *op, json_t *args, jobs_reply_fn *done, void *arg)
{
	AUTO_JSON json_t *body = args ? args : json_object();

	/* After too many deaths, a worker is started only when there is a use for one. */
	if (!j->channel && j->pid && clock_ms() - j->last_death >= DEATHS_WINDOW_MS &&
	    spawn(j, &(struct err){ 0 }) == 0)
		j->hooks.restarted(j->hooks.arg);
	if (!j->channel) {
		fail(done, arg, "the process that keeps the checkpoints is not running; try again");
		return;
	}
	struct job *job = xcalloc(1, sizeof *job);

	*job = (struct job){ .done = done, .arg = arg };
	STAILQ_INSERT_TAIL(&j->waiting, job, next);
	js_set_text(body, "op", op);
	js_set_bool(body, "job", true);
	jsonl_send(j->channel, json_incref(body));
}

void jobs_wait(struct jobs *j)
{
	while (j->channel && !STAILQ_EMPTY(&j->waiting))
		jsonl_pump(j->channel, -1);
}

void jobs_wait_until(struct jobs *j, const bool *enough, int timeout_ms)
{
	int64_t deadline = clock_ms() + timeout_ms;

	while (j->channel && !STAILQ_EMPTY(&j->waiting) && !*enough && clock_left(deadline))
		jsonl_pump(j->channel, clock_left(deadline));
}

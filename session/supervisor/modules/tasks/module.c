/* The programs that the supervisor runs in the sandbox: the agent, which is task 0, and `exec`s. */
#include <event2/event.h>
#include <signal.h>
#include <sys/queue.h>

#include "backends/sandbox/saved.h"
#include "base/fd.h"
#include "base/mem.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/core/journal.h"
#include "session/supervisor/modules/agent/container.h"
#include "session/supervisor/modules/approvals/ask.h"
#include "session/supervisor/modules/check/check.h"
#include "session/supervisor/modules/terminals/terminals.h"

enum { JOBS_MAX = 128, SIDE_MAX = 4096 };

/* A task, from the call that asks for it until its status has been collected. */
struct job {
	TAILQ_ENTRY(job) link;
	struct session *session;
	int id, status; /* The status is -1 until it ends. */
	struct task *task;
	bool terminal, screen;
	struct call *starter; /* Until it has started. */
	json_t *command;      /* Likewise, for the journal. NULL for the agent. */
	struct call *waiter;
	bool hangup; /* If the waiter leaves. */
};

struct tasks {
	TAILQ_HEAD(, job) jobs;
	size_t count;
	int next_id;
	struct err *agent_failure; /* Where to say why the agent could not start, until it has. */
};

static struct job *job_new(struct session *s)
{
	struct job *job = xcalloc(1, sizeof *job);

	*job = (struct job){ .session = s, .id = s->tasks->next_id++, .status = -1 };
	TAILQ_INSERT_TAIL(&s->tasks->jobs, job, link);
	s->tasks->count++;
	return job;
}

static void job_free(struct job *job)
{
	TAILQ_REMOVE(&job->session->tasks->jobs, job, link);
	job->session->tasks->count--;
	json_decref(job->command);
	free(job);
}

static void hand_over_status(struct job *job)
{
	if (!job->waiter || job->status < 0)
		return;
	call_reply(job->waiter, json_pack("{si}", "status", job->status));
	job_free(job);
}

static void ask_to_resume(struct job *job);

/* It stays suspended only for as long as somebody can resume it. */
static void on_resume_answer(void *arg, const struct ask_answer *answer)
{
	struct job *job = arg;

	if (job->task && (answer->allowed || answer->unanswered))
		task_signal(job->task, SIGCONT);
	else if (job->task)
		ask_to_resume(job);
}

static void ask_to_resume(struct job *job)
{
	ask_user(job->session, &(struct ask){ .kind = "resume",
					      .subject = "the agent",
					      .text = "the agent is suspended; resume it?",
					      .answered = on_resume_answer,
					      .arg = job });
}

/* No shell stands behind a task, to say that it has stopped and to take `fg`. */
static void on_stopped(void *arg, bool stopped)
{
	struct job *job = arg;
	struct session *s = job->session;

	ask_withdraw(s, job);
	if (!stopped || !job->task)
		return;
	if (job->id == 0 && job->screen)
		ask_to_resume(job);
	else if (job->terminal)
		task_signal(job->task, SIGCONT);
	else if (job->id == 0)
		session_notice(s,
			       "a signal has stopped the command; SIGCONT to bellglass resumes it");
}

static void on_ended(void *arg, int status)
{
	struct job *job = arg;
	struct session *s = job->session;

	ask_withdraw(s, job);
	job->task = NULL;
	job->status = status;
	if (job->screen)
		screen_task_ended(s, job->id);
	if (job->id == 0 && !s->tasks->agent_failure) {
		s->agent = NULL;
		check_then_end(s, status);
	}
	hand_over_status(job);
}

/* The agent's starter is answered by the session, once that has been cleared away. */
static void refuse_start(struct job *job, int status, const struct err *why)
{
	struct session *s = job->session;
	struct call *starter = mem_take(&job->starter);

	job->screen = false;
	if (job->id != 0) {
		call_reply(starter,
			   json_pack("{si so}", "status", status, "why", js_text(why->text)));
	} else {
		*s->tasks->agent_failure = *why;
		s->status = status;
		s->agent = NULL;
	}
}

static void on_failed(void *arg, int status, const struct err *why)
{
	struct job *job = arg;

	refuse_start(job, status, why);
	job->task = NULL;
	job->status = status;
	if (job->waiter)
		hand_over_status(job);
	else
		job_free(job);
}

static void on_started(void *arg, struct task_io *io)
{
	struct job *job = arg;
	struct session *s = job->session;
	int fds[] = { job->terminal ? io->terminal : io->in, io->out, io->err };
	size_t count = job->screen ? 0 : job->terminal ? 1 : COUNT(fds);
	struct err e;

	if (job->screen && screen_add(s, job->id, job->task, fd_take(&io->terminal), &e) < 0) {
		task_signal(job->task, SIGKILL);
		refuse_start(job, SESSION_FAILED, &e);
		return;
	}
	call_reply_fds(mem_take(&job->starter),
		       json_pack("{ss si}", "name", s->name, "task", job->id), fds, count);
	if (job->command)
		journal_add(s, "exec", json_pack("{so}", "command", mem_take(&job->command)));
	else
		s->tasks->agent_failure = NULL;
}

static void launch(struct job *job, struct task_spec spec, struct call *starter)
{
	spec.started = on_started;
	spec.failed = on_failed;
	spec.ended = on_ended;
	spec.stopped = on_stopped;
	spec.arg = job;
	job->terminal = spec.terminal;
	job->starter = starter;
	job->task = (job->session->plan.saved ? task_revive : task_start)(job->session->box, &spec);
}

/* The last step of the session's start. The loop turns for it, but serves no other client yet. */
static int start_agent(struct session *s, struct call *starter, struct err *e)
{
	AUTO_STRV struct strv argv = { 0 };

	if (!check_stands_in(s, &argv))
		container_command(s, &argv);
	struct task_spec spec = {
		.argv = argv.items, .terminal = s->terminal, .rows = s->rows, .cols = s->cols
	};
	struct job *job = job_new(s);

	job->screen = s->terminal;
	launch(job, spec, starter);
	s->agent = job->task;
	s->tasks->agent_failure = e;
	while (s->tasks->agent_failure && s->agent && !s->ending)
		event_base_loop(s->loop, EVLOOP_ONCE);
	if (!s->tasks->agent_failure)
		return 0;
	return s->ending && !*e->text ? err_set(e, 0, "%s", s->error ? s->error : "stopped") : -1;
}

static unsigned short side(const json_t *args, const char *key, unsigned short fallback)
{
	int64_t cells = js_int(args, key, 0);

	return cells < 1 ? fallback : cells > SIDE_MAX ? SIDE_MAX : (unsigned short)cells;
}

/* Makes room by forgetting the oldest status that nobody has asked for. */
static bool has_room(struct tasks *tasks)
{
	struct job *job;

	if (tasks->count < JOBS_MAX)
		return true;
	TAILQ_FOREACH (job, &tasks->jobs, link) {
		if (job->status >= 0) {
			job_free(job);
			return true;
		}
	}
	return false;
}

static void op_exec(struct session *s, struct call *call, json_t *args)
{
	const json_t *program = json_array_get(json_object_get(args, "argv"), 0);
	AUTO_STRV struct strv argv = { 0 };

	if (!json_is_string(program)) {
		call_refuse(call, "`argv` must be an array of strings, the program first");
		return;
	}
	if (!has_room(s->tasks)) {
		call_refuse(call, "%d commands are running in this session already; end some",
			    JOBS_MAX);
		return;
	}
	struct job *job = job_new(s);
	job->screen = js_bool(args, "screen");
	js_to_strv(json_object_get(args, "argv"), &argv);
	job->command = js_texts(argv.items);
	struct task_spec spec = {
		.argv = argv.items,
		.terminal = job->screen || js_bool(args, "terminal"),
		.rows = job->screen ? s->rows : side(args, "rows", 24),
		.cols = job->screen ? s->cols : side(args, "cols", 80),
	};

	launch(job, spec, call);
}

/* Refuses the call if there is no such task. */
static struct job *find_job(struct session *s, struct call *call, const json_t *args)
{
	int64_t id = js_int(args, "task", 0);
	struct job *job;

	TAILQ_FOREACH (job, &s->tasks->jobs, link)
		if (job->id == id)
			return job;
	call_refuse(call, "there is no task %lld", (long long)id);
	return NULL;
}

/* The status is kept for the next client that waits. */
static void on_waiter_gone(void *arg)
{
	struct job *job = arg;

	call_reply(mem_take(&job->waiter), NULL);
	if (job->task && job->hangup)
		task_signal(job->task, SIGHUP);
}

static void op_wait(struct session *s, struct call *call, json_t *args)
{
	struct job *job = find_job(s, call, args);

	if (job && job->waiter) {
		call_refuse(call, "another client is waiting for that task");
	} else if (job) {
		job->waiter = call;
		job->hangup = js_bool(args, "hangup");
		call_when_abandoned(call, on_waiter_gone, job);
		hand_over_status(job);
	}
}

static void op_signal(struct session *s, struct call *call, json_t *args)
{
	int64_t signo = js_int(args, "signal", 0);
	struct job *job = find_job(s, call, args);

	if (job && (signo < 1 || signo >= NSIG)) {
		call_refuse(call, "`signal` must be a signal's number");
	} else if (job) {
		if (job->task)
			task_signal(job->task, (int)signo);
		else if (job->id == 0 && (signo == SIGINT || signo == SIGTERM || signo == SIGHUP))
			session_stop(s); /* Only its check is left. */
		call_reply(call, NULL);
	}
}

static void op_resize(struct session *s, struct call *call, json_t *args)
{
	struct job *job = find_job(s, call, args);

	if (job && job->screen) {
		call_refuse(call, "that task has a screen, whose clients set its size");
	} else if (job) {
		if (job->task)
			task_resize(job->task, side(args, "rows", 24), side(args, "cols", 80));
		call_reply(call, NULL);
	}
}

static void tasks_lost(struct session *s)
{
	struct job *job;

	s->agent = NULL;
	if (!s->tasks)
		return;
	TAILQ_FOREACH (job, &s->tasks->jobs, link) {
		if (!job->task)
			continue;
		ask_withdraw(s, job);
		job->task = NULL;
		job->status = 128 + SIGKILL;
		if (job->starter && job->id != 0)
			refuse_start(job, SESSION_FAILED,
				     &(struct err){ 0, "the session has ended" });
		else if (job->screen && !job->starter)
			screen_task_ended(s, job->id);
	}
}

static int prepare(struct session *s, UNUSED struct err *e)
{
	s->tasks = xcalloc(1, sizeof *s->tasks);
	TAILQ_INIT(&s->tasks->jobs);
	return 0;
}

static void close_tasks(struct session *s)
{
	if (!s->tasks)
		return;
	for (struct job *job = TAILQ_FIRST(&s->tasks->jobs), *next; job; job = next) {
		next = TAILQ_NEXT(job, link);
		if (job->waiter && job->status >= 0)
			hand_over_status(job);
		else
			job_free(job);
	}
	free(mem_take(&s->tasks));
}

static const struct op ops[] = {
	{ "exec", op_exec, false },
	{ "task-wait", op_wait, false },
	{ "task-signal", op_signal, false },
	{ "task-resize", op_resize, false },
	{ 0 },
};

const struct module tasks_module = {
	.ops = ops,
	.prepare = prepare,
	.launch = start_agent,
	.tasks_gone = tasks_lost,
	.close = close_tasks,
};

#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "backends/sandbox/private.h"
#include "backends/sandbox/runaway.h"
#include "backends/sandbox/saved.h"
#include "backends/sandbox/watch.h"
#include "base/fd.h"
#include "base/ipc/stream.h"
#include "base/mem.h"

enum { NOT_STARTED = 125, CANNOT_RUN = 126, NOT_FOUND = 127 };

struct task {
	LIST_ENTRY(task) entry;
	struct sandbox *box;
	uint32_t id, stream; /* The stream is its terminal's. */
	int terminal;        /* While it is being revived. */
	struct task_spec spec;
	struct strv argv;
	struct guest_spawned *spawned; /* The guest's reply. */
	bool started, stopped;
	uint64_t early_signals; /* Bit N-1 is signal N. */
	int status;             /* -1 until it has ended. */
};

static void task_free(struct task *task)
{
	LIST_REMOVE(task, entry);
	strv_free(&task->argv);
	message_free(task->spawned);
	free(task);
}

static bool is_heard(const struct sandbox *box)
{
	return !box->ending && !box->lost;
}

static int settle_after(struct change *c, struct err *e)
{
	return c->box->frozen || c->box->guest_channel->broken ? 0 : change_settle_all(c->box, e);
}

static void report_end(void *arg, UNUSED const struct err *why)
{
	struct task *task = arg;

	if (is_heard(task->box))
		task->spec.ended(task->spec.arg, task->status);
	task_free(task);
}

static void queue_end(struct task *task)
{
	change_queue(task->box,
		     &(struct change){ .run = settle_after, .done = report_end, .arg = task });
}

/* Its end may come in the same read as its start, which has to be reported first. */
static void end(struct task *task, int status)
{
	if (task->status >= 0)
		return;
	task->status = status;
	if (task->started)
		queue_end(task);
}

void task_exited(void *arg, struct message *m)
{
	const struct guest_exited *exited = m->body;
	struct sandbox *box = arg;
	struct task *task;

	LIST_FOREACH (task, &box->tasks, entry)
		if (task->id == exited->task)
			end(task, exited->status);
}

void task_stopped(void *arg, struct message *m)
{
	const struct guest_stopped *news = m->body;
	struct sandbox *box = arg;
	struct task *task;

	LIST_FOREACH (task, &box->tasks, entry) {
		if (task->id != news->task || task->stopped == news->stopped)
			continue;
		task->stopped = news->stopped;
		if (task->started && task->spec.stopped && is_heard(box))
			task->spec.stopped(task->spec.arg, task->stopped);
	}
}

static int explain(const struct task *task, struct err *e)
{
	const char *program = task->argv.items[0];
	int error = task->spawned->error;

	if (!task->spawned->in_exec)
		return err_set(e, error, "start %.200s in %s", program, task->box->plan->workspace);
	if (error != ENOENT || strchr(program, '/'))
		return err_set(e, error, "%.200s", program);
	err_set(e, 0, "%.200s: command not found", program);
	e->code = ENOENT;
	return -1;
}

/* Far more than exec takes, and so than needs to fit in a message. */
static bool is_too_long(const struct strv *argv)
{
	size_t size = 0;

	for (size_t i = 0; i < argv->count; i++)
		size += strlen(argv->items[i]) + sizeof(char *);
	return size > CHANNEL_FRAME_MAX / 2;
}

static mode_t own_umask(void)
{
	mode_t mask = umask(077);

	umask(mask);
	return mask;
}

static rlim_t soft_limit(unsigned resource)
{
	struct rlimit limit = { 0 };

	getrlimit(resource, &limit);
	return limit.rlim_cur;
}

/* An engine starts the guest with a umask and limits of its own, so the user's go with the task. */
static int spawn(struct change *c, struct err *e)
{
	struct task *task = c->arg;
	struct sandbox *box = c->box;
	const struct task_spec *spec = &task->spec;

	if (is_too_long(&task->argv))
		return err_set(e, E2BIG, "%.200s", spec->argv[0]);
	change_settle_all(box, e);
	/* It would start when the guest is back, long after it was said to have failed. */
	if (box->guest_channel->away)
		return err_set(e, 0, "the sandbox cannot be reached just now; try again later");
	box->used = true;
	const struct guest_spawned *got = task->spawned = guest_channel_await(
		box,
		MESSAGE(guest_spawn, task->id, spec->terminal, spec->rows, spec->cols,
			box->plan->workspace, task->argv, box->env, own_umask(),
			soft_limit(RLIMIT_STACK), soft_limit(RLIMIT_CORE)),
		guest_spawned_layout, GUEST_CHANNEL_PATIENCE_MS, e);

	if (!got)
		return -1;
	task->stream = stream_last(box->guest_channel->channel);
	if (got->error)
		return explain(task, e);
	if (got->in.fd < 0 || (!spec->terminal && (got->out.fd < 0 || got->err.fd < 0)))
		return err_set(e, EMFILE, "connect to a program in the sandbox");
	return 0;
}

static void hand_over(struct task *task)
{
	AUTO_MESSAGE struct guest_spawned *got = mem_take(&task->spawned);
	struct task_io io = { -1, -1, fd_take(&got->out.fd), fd_take(&got->err.fd) };
	int *ends[] = { &io.terminal, &io.in, &io.out, &io.err };

	*(task->spec.terminal ? &io.terminal : &io.in) = fd_take(&got->in.fd);
	if (task->box->watch && got->notifier.fd >= 0)
		watch_add(task->box->watch, fd_take(&got->notifier.fd));
	task->spec.started(task->spec.arg, &io);
	for (size_t i = 0; i < COUNT(ends); i++)
		fd_drop(ends[i]);
}

static int failure_status(const struct task *task, const struct err *why)
{
	if (why->code != E2BIG && !(task->spawned && task->spawned->in_exec))
		return NOT_STARTED;
	return why->code == ENOENT ? NOT_FOUND : CANNOT_RUN;
}

static void report_start(void *arg, const struct err *why)
{
	struct task *task = arg;

	if (why || !is_heard(task->box)) {
		if (why && is_heard(task->box))
			task->spec.failed(task->spec.arg, failure_status(task, why), why);
		task_free(task);
		return;
	}
	task->started = true;
	for (int signo = 1; signo < NSIG; signo++)
		if (task->early_signals >> (signo - 1) & 1)
			task_signal(task, signo);
	hand_over(task);
	if (task->stopped && task->spec.stopped)
		task->spec.stopped(task->spec.arg, true);
	if (task->status >= 0)
		queue_end(task);
}

struct task *task_start(struct sandbox *box, const struct task_spec *spec)
{
	struct task *task = xcalloc(1, sizeof *task);

	runaway_stir(box->runaway);
	*task = (struct task){ .box = box, .id = ++box->last_id, .spec = *spec, .status = -1 };
	strv_add_all(&task->argv, spec->argv);
	task->spec.argv = task->argv.items;
	LIST_INSERT_HEAD(&box->tasks, task, entry);
	change_queue(box,
		     &(struct change){
			     .run = spawn, .done = report_start, .arg = task, .needs_thaw = true });
	return task;
}

json_t *task_describe(const struct task *task)
{
	if (!task || !task->spec.terminal)
		return NULL;
	return json_pack("{sI sI sb}", "id", (json_int_t)task->id, "stream",
			 (json_int_t)task->stream, "stopped", task->stopped);
}

static void report_revival(void *arg, const struct err *why)
{
	struct task *task = arg;
	const struct guest_channel *guest = task->box->guest_channel;
	struct task_io io = { task->terminal, -1, -1, -1 };

	if (!why && guest->broken)
		task->spec.failed(task->spec.arg, NOT_STARTED, &guest->why);
	else if (!why)
		task->spec.started(task->spec.arg, &io);
	if (!why && !guest->broken && task->stopped && task->spec.stopped)
		task->spec.stopped(task->spec.arg, true);
	fd_drop(&io.terminal);
}

struct task *task_revive(struct sandbox *box, const struct task_spec *spec)
{
	const json_t *agent = json_object_get(box->plan->saved->state, "agent");
	struct task *task = xcalloc(1, sizeof *task);

	*task = (struct task){ .box = box,
			       .id = (uint32_t)js_int(agent, "id", 0),
			       .stream = (uint32_t)js_int(agent, "stream", 0),
			       .spec = *spec,
			       .started = true,
			       .stopped = js_bool(agent, "stopped"),
			       .status = -1 };
	task->spec.argv = NULL;
	task->terminal = stream_adopt(box->guest_channel->channel, task->stream);
	LIST_INSERT_HEAD(&box->tasks, task, entry);
	runaway_stir(box->runaway);
	forwards_drop_unclaimed(box);
	sandbox_thaw(box, report_revival, task);
	return task;
}

void task_resize(struct task *task, unsigned short rows, unsigned short cols)
{
	request_send(task->box, MESSAGE(guest_resize, task->id, rows, cols));
}

void task_signal(struct task *task, int signo)
{
	if (task->started)
		request_send(task->box, MESSAGE(guest_signal, task->id, signo));
	else
		task->early_signals |= 1ULL << (signo - 1);
}

struct sandbox_traffic sandbox_traffic(const struct sandbox *box)
{
	struct sandbox_traffic traffic = { 0 };
	const struct task *task;

	LIST_FOREACH (task, &box->tasks, entry)
		traffic.tasks += task->status < 0;
	stream_count(box->guest_channel->channel, &traffic.streams, &traffic.bytes);
	return traffic;
}

void task_describe_all(const struct sandbox *box, struct buf *ids)
{
	const struct task *task;

	LIST_FOREACH (task, &box->tasks, entry)
		buf_number(ids, task->id, 4);
}

/* Tasks that were started after the snapshot do not exist in the restored guest. */
void task_keep_only(struct sandbox *box, const struct guest_rejoin *theirs)
{
	struct task *task;

	LIST_FOREACH (task, &box->tasks, entry)
		if (task->started && !guest_rejoin_has(theirs, task->id))
			end(task, 128 + SIGKILL);
}

void task_free_all(struct sandbox *box)
{
	for (struct task *task = LIST_FIRST(&box->tasks), *next; task; task = next) {
		next = LIST_NEXT(task, entry);
		task_free(task);
	}
}

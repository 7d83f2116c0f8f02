/* The programs that the host asks for: starting, signalling and reaping them. */
#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "backends/guest/init.h"
#include "base/fd.h"
#include "base/mem.h"

struct spawn {
	const struct guest_spawn *order;
	int inner[3];           /* The program's standard descriptors. */
	int outer[3], notifier; /* What the host gets. */
	size_t outer_count;
	pid_t group;
	int signal_relay, orders; /* The two ends of a socket to a signal relay, or -1. */
};

/* What the child tells the init before its exec. The first has the filter's listener. */
struct report {
	int error;
	int in_exec;
	pid_t group; /* In the first report. */
};

static void spawn_free(struct spawn *s)
{
	fd_drop(&s->notifier);
	fd_drop(&s->signal_relay);
	fd_drop(&s->orders);
	for (size_t i = 0; i < COUNT(s->inner); i++)
		fd_drop(&s->inner[i]);
	while (s->outer_count)
		fd_drop(&s->outer[--s->outer_count]);
}

static int open_terminal(struct spawn *s)
{
	struct winsize size = { .ws_row = s->order->rows, .ws_col = s->order->cols };
	struct termios modes;

	if (openpty(&s->outer[0], &s->inner[0], NULL, NULL, &size) < 0)
		return -1;
	s->outer_count = 1;
	fcntl(s->outer[0], F_SETFD, FD_CLOEXEC);
	fcntl(s->inner[0], F_SETFD, FD_CLOEXEC);
	if (tcgetattr(s->inner[0], &modes) == 0) {
		modes.c_iflag |= IUTF8;
		tcsetattr(s->inner[0], TCSANOW, &modes);
	}
	return signal_relay_needed(s->outer[0]) ? fd_pair(&s->signal_relay, &s->orders) : 0;
}

static int open_pipes(struct spawn *s)
{
	for (size_t i = 0; i < COUNT(s->inner); i++) {
		int ends[2];

		if (pipe2(ends, O_CLOEXEC) < 0)
			return -1;
		s->inner[i] = ends[i != STDIN_FILENO];
		s->outer[s->outer_count++] = ends[i == STDIN_FILENO];
	}
	return 0;
}

static void set_soft_limit(unsigned resource, rlim_t soft)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit) == 0 && soft <= limit.rlim_max)
		setrlimit(resource, &(struct rlimit){ soft, limit.rlim_max });
}

static int enter(const struct spawn *s)
{
	sigset_t none;

	if (setsid() < 0 || (s->order->terminal && ioctl(s->inner[0], TIOCSCTTY, 0) < 0))
		return -1;
	if (s->orders >= 0)
		signal_relay_start(s->inner[0], s->orders);
	if (s->order->terminal && job_start(s->inner[0]) < 0)
		return -1;
	for (int fd = 0; fd < 3; fd++)
		if (dup2(s->inner[s->order->terminal ? 0 : fd], fd) < 0)
			return -1;
	for (int signo = 1; signo < NSIG; signo++)
		signal(signo, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	umask(s->order->umask);
	set_soft_limit(RLIMIT_STACK, s->order->stack);
	set_soft_limit(RLIMIT_CORE, s->order->core);
	return chdir(s->order->dir);
}

static _Noreturn void become(const struct init *init, const struct spawn *s, int sock)
{
	struct report report = { 0 };
	int listener = -1;

	if (enter(s) < 0 || confine_task(init, &listener) < 0 ||
	    fd_send(sock, &(struct report){ .group = getpid() }, sizeof report, &listener,
		    listener >= 0) < 0)
		report.error = errno;
	else
		report = (struct report){ .error = exec_program(&s->order->argv, &s->order->env),
					  .in_exec = true };
	fd_write_all(sock, &report, sizeof report);
	_exit(127);
}

/* Returns the pid once the program runs, or -1 with *report saying why not. */
static pid_t start(const struct init *init, struct spawn *s, struct report *report)
{
	int pair[2];

	if ((s->order->terminal ? open_terminal(s) : open_pipes(s)) < 0 ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0) {
		report->error = errno;
		return -1;
	}
	AUTO_FD int sock = pair[0];
	pid_t pid = fork();

	if (pid == 0)
		become(init, s, pair[1]);
	report->error = pid < 0 ? errno : 0;
	close(pair[1]);
	while (!report->error) {
		size_t count = 1;

		if (fd_receive(sock, report, sizeof *report, &s->notifier, &count) <= 0)
			return pid;
		s->group = report->group;
	}
	return -1;
}

void tasks_spawn(void *arg, struct message *m)
{
	__attribute__((cleanup(spawn_free))) struct spawn s = { .order = m->body,
								.inner = { -1, -1, -1 },
								.outer = { -1, -1, -1 },
								.notifier = -1,
								.signal_relay = -1,
								.orders = -1 };
	struct init *init = arg;
	struct report report = { .error = EINVAL };
	pid_t pid = s.order->argv.count ? start(init, &s, &report) : -1;
	uint32_t first_stream = stream_last(init->host) + 1;

	if (pid < 0) {
		channel_reply(init->host, m->call,
			      MESSAGE(guest_spawned, report.error, report.in_exec, { -1 }, { -1 },
				      { -1 }, { -1 }));
		return;
	}
	if (init->pod && s.notifier >= 0)
		pod_init_watch(init->pod, fd_take(&s.notifier));
	channel_reply(init->host, m->call,
		      MESSAGE(guest_spawned, 0, false, { s.outer[0] }, { s.outer[1] },
			      { s.outer[2] }, { s.notifier }));
	struct task *task = xcalloc(1, sizeof *task);

	*task = (struct task){ .id = s.order->task,
			       .pid = pid,
			       .group = s.group ? s.group : pid,
			       .terminal = s.order->terminal ? fd_take(&s.outer[0]) : -1,
			       .signal_relay = fd_take(&s.signal_relay),
			       .first_stream = first_stream,
			       .last_stream = stream_last(init->host) };
	LIST_INSERT_HEAD(&init->tasks, task, entry);
}

static struct task *find_running(struct init *init, uint32_t id)
{
	struct task *task;

	LIST_FOREACH (task, &init->tasks, entry)
		if (task->id == id && task->pid)
			break;
	return task;
}

void tasks_resize(void *init, struct message *m)
{
	const struct guest_resize *order = m->body;
	struct task *task = find_running(init, order->task);
	struct winsize size = { .ws_row = order->rows, .ws_col = order->cols };

	if (task && task->terminal >= 0 && ioctl(task->terminal, TIOCSWINSZ, &size) == 0)
		signal_relay_signal(task, SIGWINCH);
}

void tasks_signal(void *init, struct message *m)
{
	const struct guest_signal *order = m->body;
	struct task *task = find_running(init, order->task);

	if (task)
		kill(-task->group, order->number);
	if (task && order->number == SIGCONT)
		kill(task->pid, SIGCONT);
}

void tasks_reap(struct init *init)
{
	struct task *task;
	int status;

	init->children_changed = true;
	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
		replay_reaped(init, pid);
		LIST_FOREACH (task, &init->tasks, entry) {
			if (task->pid != pid)
				continue;
			task->pid = 0;
			task->status = job_status(status);
		}
	}
}

static bool drained(struct init *init, const struct task *task)
{
	bool all = true;

	for (uint32_t id = task->first_stream; id <= task->last_stream; id++)
		all &= stream_drained(init->host, id);
	return all;
}

void tasks_report(struct init *init)
{
	bool look = init->children_changed;

	init->children_changed = false;
	for (struct task *task = LIST_FIRST(&init->tasks), *next; task; task = next) {
		next = LIST_NEXT(task, entry);
		if (task->pid && look)
			job_check(init, task);
		if (task->pid || !drained(init, task))
			continue;
		channel_send(init->host, MESSAGE(guest_exited, task->id, task->status));
		LIST_REMOVE(task, entry);
		fd_drop(&task->terminal);
		fd_drop(&task->signal_relay);
		free(task);
	}
}

#include "base/child.h"

#include <event2/event.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/units.h"

enum { OUTPUT_MAX = 1 << 20, JOB_TIMEOUT_MS = 30000 };

struct child_watch {
	pid_t pid;
	int pidfd;
	struct event *event;
	void (*done)(void *arg, int status);
	void *arg;
};

static int open_pid(pid_t pid)
{
	return (int)syscall(SYS_pidfd_open, pid, 0);
}

pid_t child_fork(const char *name, const int *keep, size_t count, struct err *e)
{
	pid_t parent = getpid();
	sigset_t all, before;

	/* Until its handlers are reset, a signal to the child would reach the parent's loop. */
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	fflush(NULL);
	pid_t pid = fork();
	if (pid != 0) {
		int saved = errno;

		sigprocmask(SIG_SETMASK, &before, NULL);
		return pid < 0 ? err_set(e, saved, "start %s", name) : pid;
	}
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
		_exit(125);
	prctl(PR_SET_NAME, name);
	for (int signo = 1; signo < NSIG; signo++)
		if (signo != SIGSEGV && signo != SIGBUS) /* A sanitizer reports these. */
			signal(signo, signo == SIGPIPE ? SIG_IGN : SIG_DFL);
	sigprocmask(SIG_UNBLOCK, &all, NULL);
	fd_close_others(keep, count);
	return 0;
}

int child_exec(const char *path, char *const argv[], char *const env[])
{
	AUTO_STRV struct strv own = { 0 };

	if (!env)
		child_environment(NULL, &own);
	signal(SIGPIPE, SIG_DFL);
	execve(path, argv, env ? env : own.items);
	return errno == ENOENT ? 127 : 126;
}

int child_wait(pid_t pid, int timeout_ms)
{
	AUTO_FD int pidfd = timeout_ms < 0 ? -1 : open_pid(pid);
	int status;

	if (pidfd >= 0)
		fd_wait(pidfd, POLLIN, timeout_ms);
	if (TEMP_FAILURE_RETRY(waitpid(pid, &status, timeout_ms < 0 ? 0 : WNOHANG)) <= 0)
		return -1;
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

void child_kill(pid_t pid)
{
	if (pid <= 0)
		return;
	kill(pid, SIGKILL);
	child_wait(pid, -1);
}

static void watch_free(struct child_watch *watch)
{
	event_free(watch->event);
	close(watch->pidfd);
	free(watch);
}

static void on_exit_of_child(UNUSED int fd, UNUSED short what, void *arg)
{
	struct child_watch ended = *(struct child_watch *)arg;

	watch_free(arg);
	ended.done(ended.arg, child_wait(ended.pid, -1));
}

struct child_watch *child_watch(struct event_base *loop, pid_t pid,
				void (*done)(void *arg, int status), void *arg, struct err *e)
{
	int pidfd = open_pid(pid);

	if (pidfd < 0) {
		err_set(e, errno, "watch process %d", pid);
		return NULL;
	}
	struct child_watch *watch = xcalloc(1, sizeof *watch);
	*watch = (struct child_watch){ .pid = pid, .pidfd = pidfd, .done = done, .arg = arg };
	watch->event = event_new(loop, pidfd, EV_READ, on_exit_of_child, watch);
	event_add(watch->event, NULL);
	return watch;
}

static void on_exit_of_abandoned(int pidfd, UNUSED short what, UNUSED void *arg)
{
	waitid(P_PIDFD, (id_t)pidfd, &(siginfo_t){ 0 }, WEXITED | WNOHANG);
	close(pidfd);
}

void child_abandon(struct event_base *loop, pid_t pid)
{
	int pidfd = open_pid(pid);

	if (pidfd >= 0)
		event_base_once(loop, pidfd, EV_READ, on_exit_of_abandoned, NULL, NULL);
}

int child_watch_finish(struct child_watch *watch, int timeout_ms)
{
	int status = child_wait(watch->pid, timeout_ms);

	if (status < 0)
		child_kill(watch->pid);
	watch_free(watch);
	return status;
}

void child_cancel(struct child_watch *watch)
{
	if (watch)
		child_watch_finish(watch, 0);
}

void child_become(const struct child_job *job, const int stdio[3])
{
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	for (int fd = 0; fd < 3; fd++)
		if (dup2(stdio[fd] < 0 ? null : stdio[fd], fd) < 0)
			_exit(125);
	int status = chdir(job->dir ? job->dir : "/") < 0
			     ? 126
			     : child_exec(job->argv[0], job->argv, job->env);
	fprintf(stderr, "%s: %s\n", job->argv[0], strerror(errno));
	_exit(status);
}

pid_t child_spawn(const struct child_job *job, int out, int errors, struct err *e)
{
	AUTO_FD int in = memfd_create("input", MFD_CLOEXEC);
	const char *input = job->input ? job->input : "";

	if (in < 0 || fd_write_all(in, input, strlen(input)) < 0 || lseek(in, 0, SEEK_SET) < 0)
		return err_set(e, errno, "prepare the input of %s", job->argv[0]);

	int stdio[] = { in, out, errors };
	pid_t pid = child_fork(paths_last(job->argv[0]), stdio, COUNT(stdio), e);
	if (pid == 0)
		child_become(job, stdio);
	return pid;
}

/* Returns whether the pipe may have more at once. */
static bool collect(struct pollfd *from, struct buf *to, size_t max)
{
	char chunk[16384];
	ssize_t n = from->fd < 0 ? 0 : read(from->fd, chunk, sizeof chunk);

	if (n == 0)
		from->fd = -1;
	if (n <= 0 || !to || to->len >= max)
		return false;
	buf_add(to, chunk, (size_t)n < max - to->len ? (size_t)n : max - to->len);
	explicit_bzero(chunk, (size_t)n); /* The job may have printed a credential. */
	return true;
}

/* Gathers output until the job exits: its pipes may stay open in a daemon that it started. */
static bool attend(const struct child_job *job, pid_t pid, int out, int errors, int timeout_ms)
{
	AUTO_FD int pidfd = open_pid(pid);
	struct pollfd fds[] = { { out, POLLIN, 0 }, { errors, POLLIN, 0 }, { pidfd, POLLIN, 0 } };
	size_t max = job->max ? job->max : OUTPUT_MAX;
	int64_t deadline = clock_ms() + timeout_ms;

	fd_nonblock(out);
	fd_nonblock(errors);
	while (clock_left(deadline) > 0 && !fds[2].revents) {
		poll(fds, COUNT(fds), clock_left(deadline));
		while (collect(&fds[0], job->out, max) || collect(&fds[1], job->errors, max))
			continue;
	}
	return fds[2].revents != 0;
}

int child_run(const struct child_job *job, struct err *e)
{
	int timeout_ms = job->timeout_ms > 0 ? job->timeout_ms : JOB_TIMEOUT_MS;
	AUTO_FD int out = -1, errors = -1, child_out = -1, child_errors = -1;

	if (fd_pipe(&out, &child_out) < 0 || fd_pipe(&errors, &child_errors) < 0)
		return err_set(e, errno, "make pipes for %s", job->argv[0]);
	pid_t pid = child_spawn(job, child_out, child_errors, e);
	if (pid < 0)
		return -1;
	fd_drop(&child_out);
	fd_drop(&child_errors);
	if (attend(job, pid, out, errors, timeout_ms))
		return child_wait(pid, -1);
	child_kill(pid);
	err_set(e, 0, "%s did not finish within %s", job->argv[0],
		units_show_time(timeout_ms).text);
	e->code = ETIMEDOUT;
	return -1;
}

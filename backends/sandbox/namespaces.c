#include "backends/sandbox/namespaces.h"

#include <fcntl.h>
#include <linux/close_range.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "backends/linux/cgroup.h"
#include "backends/linux/machine.h"
#include "base/child.h"
#include "base/coroutine.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"

/* What the child tells its parent. Listeners come with one that has not failed. */
struct report {
	bool failed;
	enum listener_kind kinds[LISTENERS_MAX];
	struct err e;
};

/* As fork, but the child is born in its new namespaces, which saves a process. */
static pid_t clone_into(int namespaces)
{
	sigset_t all, before;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	pid_t pid = (pid_t)syscall(SYS_clone, namespaces | SIGCHLD, NULL, NULL, NULL, NULL);
	int saved = errno;

	for (int signo = 1; pid == 0 && signo < NSIG; signo++)
		signal(signo, SIG_DFL);
	if (pid == 0)
		sigemptyset(&before);
	sigprocmask(SIG_SETMASK, &before, NULL);
	errno = saved;
	return pid;
}

static int send_listeners(enum capture_mode mode, int sock, struct err *e)
{
	struct listeners made = { 0 };
	struct report report = { 0 };
	int fds[LISTENERS_MAX];

	if (capture_setup(mode, &made, e) < 0)
		return -1;
	for (size_t i = 0; i < made.count; i++) {
		report.kinds[i] = made.items[i].kind;
		fds[i] = made.items[i].fd;
	}
	if (fd_send(sock, &report, sizeof report, fds, made.count) < 0)
		return err_set(e, errno, "hand over the sandbox's network");
	listeners_close(&made);
	return 0;
}

int namespaces_take_stdio(const struct sandbox *box, const int stdio[2], struct err *e)
{
	AUTO_FD int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	const int wanted[] = { stdio[0], stdio[1], box->log };

	for (int fd = 0; fd < 3; fd++)
		if (dup2(wanted[fd] < 0 ? null : wanted[fd], fd) < 0)
			return err_set(e, errno, "connect the sandbox's first process");
	/* Whatever the user's shell left open must not get in. */
	if (setsid() < 0 || syscall(SYS_close_range, 3, ~0U, CLOSE_RANGE_CLOEXEC) < 0)
		return err_set(e, errno, "leave the caller's descriptors (this needs Linux 5.13)");
	return 0;
}

static int inhabit(const struct sandbox *box, const struct namespaces_spec *spec, int init,
		   int sock, struct err *e)
{
	char go;

	/* Its parent can write its maps only if it is dumpable. */
	prctl(PR_SET_DUMPABLE, 1);
	if (write(sock, "", 1) != 1 || read(sock, &go, 1) != 1)
		_exit(125);
	if (namespaces_take_stdio(box, spec->stdio, e) < 0 ||
	    (spec->who && identity_assume(spec->who, e) < 0))
		return -1;
	/* A change of user clears this. If the parent has died already, the report below fails. */
	prctl(PR_SET_PDEATHSIG, spec->outlives ? 0 : SIGKILL);
	prctl(PR_SET_DUMPABLE, 1);
	if (spec->namespaces & CLONE_NEWNS &&
	    mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0) {
		err_set(e, errno, "mount in a new namespace");
		return spec->who ? identity_explain_refusal(e) : -1;
	}
	if (send_listeners(spec->network, sock, e) < 0 ||
	    (spec->enter && spec->enter(spec->arg, init, e) < 0))
		return -1;
	/* By descriptor, since its path need not lead anywhere in here. */
	syscall(SYS_execveat, init, "", spec->argv, (char *[]){ NULL }, AT_EMPTY_PATH);
	return err_set(e, errno, "run bellglass-init");
}

static _Noreturn void fail_to_parent(int sock, struct report *report)
{
	report->failed = true;
	fd_send(sock, report, sizeof *report, NULL, 0);
	_exit(125);
}

static int admit(struct sandbox *box, const struct namespaces_spec *spec, struct namespaces *child,
		 struct err *e)
{
	char ready;

	if (fd_read_full(child->report, &ready, 1) != 1)
		return err_set(e, 0, "the sandbox's first process died");
	machine_expend(child->pid);
	if (spec->who && identity_map(spec->who, child->pid, box->plan, e) < 0)
		return e->code == EPERM || e->code == EACCES ? identity_explain_refusal(e) : -1;
	if (!spec->unlimited && cgroup_add(box->cgroup, child->pid, e) < 0)
		return -1;
	return fd_send(child->report, "", 1, NULL, 0) < 0 ? err_set(e, errno, "start the sandbox")
							  : 0;
}

int namespaces_start(struct sandbox *box, const struct namespaces_spec *spec,
		     struct namespaces *out, struct err *e)
{
	int namespaces = spec->namespaces | (spec->who ? CLONE_NEWUSER : 0) |
			 (spec->network != CAPTURE_OFF ? CLONE_NEWNET : 0);
	AUTO_FREE char *path = paths_program("bellglass-init", e);
	AUTO_FD int init = path ? open(path, O_PATH | O_CLOEXEC) : -1;
	int pair[2];

	*out = (struct namespaces){ .report = -1 };
	if (init < 0)
		return path ? err_set(e, errno, "open %s", path) : -1;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return err_set(e, errno, "make a socket pair");
	pid_t pid = clone_into(namespaces);

	if (pid == 0) {
		struct report report = { 0 };

		close(pair[0]);
		inhabit(box, spec, init, pair[1], &report.e);
		fail_to_parent(pair[1], &report);
	}
	*out = (struct namespaces){ .pid = pid, .report = pair[0] };
	fd_drop(&pair[1]);
	if (pid < 0) {
		err_set(e, errno, "make the sandbox's namespaces");
		if (spec->who && e->code != EAGAIN && e->code != ENOMEM)
			identity_explain_refusal(e);
	} else if (admit(box, spec, out, e) == 0) {
		return 0;
	}
	fd_drop(&out->report);
	return -1;
}

/* Reads reports until the child's end of the socket closes. */
static int hear(int sock, struct listeners *listeners, int timeout_ms, struct err *e)
{
	for (;;) {
		struct report report;
		int fds[LISTENERS_MAX];
		size_t count = listeners ? LISTENERS_MAX : 0;

		if (coroutine_wait(sock, POLLIN, timeout_ms) <= 0)
			return err_set(e, ETIMEDOUT, "%s",
				       listeners ? "set up the sandbox"
						 : "wait for a helper process");
		if (fd_receive(sock, &report, sizeof report, fds, &count) != sizeof report)
			return 0;
		for (size_t i = 0; i < count; i++)
			listeners_add(listeners, report.kinds[i], fds[i]);
		if (report.failed) {
			*e = report.e;
			return -1;
		}
	}
}

int namespaces_finish(struct sandbox *box, struct namespaces *child, struct err *e)
{
	AUTO_FD int sock = fd_take(&child->report);

	return hear(sock, &box->listeners, NAMESPACES_START_MS, e);
}

static _Noreturn void do_work(const struct child_work *work, int sock)
{
	int *keep = xcalloc(work->keep_count + 1, sizeof *keep);
	struct report report = { 0 };

	for (size_t i = 0; i <= work->keep_count; i++)
		keep[i] = i < work->keep_count ? work->keep[i] : sock;
	/* The supervisor goes on meanwhile, and what it closes must end. */
	if (work->keep)
		fd_close_others(keep, work->keep_count + 1);
	free(keep);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	/*
	 * It has the supervisor's memory, and may join an engine's namespaces. Reading that memory
	 * then takes CAP_SYS_PTRACE over the host, which no user namespace gives.
	 */
	prctl(PR_SET_DUMPABLE, 0);
	if (work->run(work->arg, &report.e) < 0)
		fail_to_parent(sock, &report);
	_exit(0);
}

int namespaces_run(const struct child_work *work, struct err *e)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return err_set(e, errno, "make a socket pair");
	AUTO_FD int sock = pair[0];
	pid_t pid = clone_into(0);

	if (pid == 0)
		do_work(work, pair[1]);
	fd_drop(&pair[1]);
	if (pid < 0)
		return err_set(e, errno, "start a helper process");
	if (hear(sock, NULL, work->timeout_ms ? work->timeout_ms : NAMESPACES_START_MS, e) < 0) {
		child_kill(pid);
		return -1;
	}
	return child_wait(pid, -1) == 0 ? 0 : err_set(e, 0, "a helper process died");
}

static int try_mounting(UNUSED void *arg, struct err *e)
{
	if (unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 &&
	    mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0)
		return 0;
	err_set(e, errno, "make a user namespace");
	return -1;
}

int namespaces_available(struct err *e)
{
	struct child_work work = { .run = try_mounting };

	return namespaces_run(&work, e) < 0 ? identity_explain_refusal(e) : 0;
}

int namespaces_join(pid_t pid, const char *kind, struct err *e)
{
	AUTO_FREE char *theirs = xasprintf("/proc/%d/ns/%s", pid, kind);
	AUTO_FREE char *ours = xasprintf("/proc/self/ns/%s", kind);
	AUTO_FD int fd = open(theirs, O_RDONLY | O_CLOEXEC);
	struct stat a, b;

	if (fd >= 0 && fstat(fd, &a) == 0 && stat(ours, &b) == 0 && a.st_ino == b.st_ino)
		return 0;
	if (fd < 0 || setns(fd, 0) < 0)
		return err_set(e, errno, "enter the sandbox's %s namespace", kind);
	return 0;
}

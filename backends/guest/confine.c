/* The seccomp filters that tasks run under. */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "backends/guest/init.h"
#include "base/fd.h"
#include "base/mem.h"

/* From Linux 5.19: a signal does not interrupt a call that the supervisor is looking at. */
enum { WAIT_KILLABLE = 1 << 5, CALLS_MAX = 1024 };

static int load(struct bytes filter, unsigned long flags)
{
	struct sock_fprog program = { (unsigned short)(filter.size / sizeof(struct sock_filter)),
				      (struct sock_filter *)(void *)filter.data };

	return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
}

int confine_with(struct bytes filter)
{
	if (!filter.size)
		return 0;
	return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ? -1 : load(filter, 0);
}

/* The kernel gives a process one notifier, so under another's a task runs unwatched. */
int confine_task(const struct init *init, int *listener)
{
	*listener = init->pod ? pod_dials_filter() : -1;
	if (init->pod)
		return confine_with(init->filters->confining);
	if (init->filters->watching.size) {
		if (init->filters->confining.size || geteuid() != 0)
			prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
		*listener = load(init->filters->watching,
				 SECCOMP_FILTER_FLAG_NEW_LISTENER | WAIT_KILLABLE);
		if (*listener < 0)
			*listener = load(init->filters->watching, SECCOMP_FILTER_FLAG_NEW_LISTENER);
	}
	return *listener < 0 ? confine_with(init->filters->confining) : 0;
}

int confine_program(char **args)
{
	struct sock_filter code[BPF_MAXINSNS];
	AUTO_FD int fd = args[0] && args[1] ? open(args[0], O_RDONLY | O_CLOEXEC) : -1;
	ssize_t size = fd < 0 ? -1 : fd_read_full(fd, code, sizeof code);

	if (size > 0 && load((struct bytes){ code, (size_t)size }, 0) == 0)
		execv(args[1], args + 1);
	perror("bellglass-init: run a program under a filter");
	return 126;
}

/* The arguments are wrong on purpose: the call can have no effect, and its error tells enough. */
static void try_calls(struct buf *out)
{
	static const struct {
		const char *name;
		long number, first, second;
	} calls[] = {
		{ "unshare", SYS_unshare, CLONE_NEWUSER | 1, 0 },
		{ "mount", SYS_mount, 0, 0 },
		{ "bpf", SYS_bpf, -1, 0 },
		{ "perf_event_open", SYS_perf_event_open, 0, 0 },
		{ "io_uring_setup", SYS_io_uring_setup, 0, 0 },
		{ "keyctl", SYS_keyctl, -1, 0 },
		{ "userfaultfd", SYS_userfaultfd, -1, 0 },
		{ "finit_module", SYS_finit_module, -1, 0 },
		{ "open_by_handle_at", SYS_open_by_handle_at, -1, 0 },
		{ "TIOCSTI", SYS_ioctl, -1, TIOCSTI },
	};

	for (size_t i = 0; i < COUNT(calls); i++) {
		long result = syscall(calls[i].number, calls[i].first, calls[i].second, 0L, 0L, 0L);

		buf_printf(out, "%s %d\n", calls[i].name, result < 0 ? errno : 0);
	}
}

static _Noreturn void try_in_child(struct init *init, int report)
{
	if (confine_with(init->filters->confining) < 0)
		_exit(errno);
	try_calls(&init->calls);
	_exit(fd_write_all(report, init->calls.data, init->calls.len) < 0 ? errno : 0);
}

int confine_try(struct init *init)
{
	AUTO_FD int from = -1, to = -1;
	int status;

	buf_free(&init->calls);
	pid_t pid = fd_pipe(&from, &to) < 0 ? -1 : fork();

	if (pid == 0)
		try_in_child(init, to);
	fd_drop(&to);
	if (pid < 0 || waitpid(pid, &status, 0) < 0)
		return errno;
	ssize_t size = fd_read_full(from, buf_reserve(&init->calls, CALLS_MAX), CALLS_MAX);

	buf_resize(&init->calls, size > 0 ? (size_t)size : 0);
	return WIFEXITED(status) ? WEXITSTATUS(status) : ECHILD;
}

/*
 * bellglass-runner input|no-input PROGRAM [ARG...] starts one host command, enters a jail, and
 * relays the command's streams over the socket that is its standard input. It exits with the
 * command's status. If the socket closes or it gets SIGTERM, it kills the command's process group.
 */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>

#include "base/child.h"
#include "base/fd.h"
#include "base/jail.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/inside/hostexec/messages.h"

enum { FAILED = 125 };

/* The runner leads the group, so this ends it too. */
static void kill_group(UNUSED int signo)
{
	kill(0, SIGKILL);
}

/* *status is -1 while the program runs. */
static void on_done(void *status, UNUSED struct message *m)
{
	if (*(int *)status < 0)
		kill_group(0);
	_exit(*(int *)status);
}

static void on_closed(UNUSED void *status, UNUSED const struct err *why)
{
	kill_group(0);
}

static pid_t start_program(const struct child_job *job, bool input, struct channel *inside)
{
	AUTO_FD int in = -1, out = -1, errors = -1, its_in = -1, its_out = -1, its_errors = -1;

	if (fd_pipe(&its_in, &in) < 0 || fd_pipe(&out, &its_out) < 0 ||
	    fd_pipe(&errors, &its_errors) < 0)
		return -1;
	int stdio[] = { its_in, its_out, its_errors };
	pid_t pid = child_fork(paths_last(job->argv[0]), stdio, COUNT(stdio), &(struct err){ 0 });

	if (pid == 0)
		child_become(job, stdio);
	channel_send(inside, MESSAGE(host_started, { input ? in : -1 }, { out }, { errors }));
	return pid;
}

int main(int argc, char **argv)
{
	static const struct handler handlers[] = { { done_layout, on_done }, { 0 } };
	static const struct channel_owner owner = { .handlers = handlers, .closed = on_closed };
	const struct jail jail = { .grants = JAIL_KEEP_USER | JAIL_PARENT };
	struct child_job job = { .argv = argv + 2, .env = environ, .dir = "." };
	int status = -1;

	if (argc < 3 || setsid() < 0 || signal(SIGTERM, kill_group) == SIG_ERR ||
	    prctl(PR_SET_PDEATHSIG, SIGTERM) < 0)
		return FAILED;
	signal(SIGPIPE, SIG_IGN);
	struct channel *inside = channel_over(0, fcntl(0, F_DUPFD_CLOEXEC, 3), &owner, &status);
	pid_t pid = start_program(&job, strcmp(argv[1], "input") == 0, inside);
	struct pollfd fds[] = { { channel_fd(inside), POLLIN, 0 },
				{ pidfd_open(pid, 0), POLLIN, 0 } };

	if (fds[1].fd < 0 || jail_enter(&jail, &(struct err){ 0 }) < 0)
		kill_group(0);
	while (poll(fds, COUNT(fds), -1) < 0 || !fds[1].revents)
		channel_pump(inside, 0);
	status = child_wait(pid, -1);
	channel_send(inside, MESSAGE(host_ended, status));
	for (;;)
		channel_pump(inside, -1);
}

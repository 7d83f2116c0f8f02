#include "session/supervisor/modules/hostexec/runner.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/inside/hostexec/messages.h"

enum { FAILED = 125 };

struct runner {
	int sock;
	int in[2], out[2], errors[2];
	_Atomic bool ended;
};

/* The runner leads the group, so this ends it too. */
static void kill_group(UNUSED int signo)
{
	kill(0, SIGKILL);
}

static void *take_input(void *arg)
{
	struct runner *r = arg;
	struct frame frame;

	while (frame_receive(r->sock, &frame) && frame.type == FRAME_INPUT)
		if (frame.size == 0 || fd_write_all(r->in[1], frame.body, frame.size) < 0)
			fd_drop(&r->in[1]);
	if (!r->ended)
		kill_group(0);
	return NULL;
}

static pid_t start_program(const struct child_job *job, struct runner *r, struct err *e)
{
	int stdio[] = { r->in[0], r->out[1], r->errors[1] };
	pid_t pid = child_fork(paths_last(job->argv[0]), stdio, COUNT(stdio), e);

	if (pid == 0)
		child_become(job, stdio);
	for (size_t i = 0; i < COUNT(stdio); i++)
		close(stdio[i]);
	return pid;
}

static void send_output(struct runner *r)
{
	struct pollfd fds[] = { { r->out[0], POLLIN, 0 }, { r->errors[0], POLLIN, 0 } };

	while ((fds[0].fd >= 0 || fds[1].fd >= 0) && poll(fds, COUNT(fds), -1) > 0)
		for (size_t i = 0; i < COUNT(fds); i++)
			if (fds[i].revents && !frame_forward(fds[i].fd, r->sock,
							     i == 0 ? FRAME_OUTPUT : FRAME_ERRORS))
				fds[i].fd = -1;
}

static int relay(const struct child_job *job, bool input, struct runner *r)
{
	pthread_t thread;
	struct err e;

	if (setsid() < 0 || signal(SIGTERM, kill_group) == SIG_ERR ||
	    prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 || fd_pipe(&r->in[0], &r->in[1]) < 0 ||
	    fd_pipe(&r->out[0], &r->out[1]) < 0 || fd_pipe(&r->errors[0], &r->errors[1]) < 0)
		return FAILED;
	pid_t pid = start_program(job, r, &e);
	if (input)
		frame_send(r->sock, FRAME_GO, "", 0);
	else
		fd_drop(&r->in[1]);
	if (pid < 0 || pthread_create(&thread, NULL, take_input, r) != 0)
		return FAILED;
	send_output(r);

	int status = child_wait(pid, -1);
	/* The peer hangs up when it has the status, which is then no reason to kill. */
	r->ended = true;
	frame_send(r->sock, FRAME_STATUS, &(char){ (char)status }, 1);
	return status;
}

pid_t runner_start(const struct child_job *job, bool input, int sock, struct err *e)
{
	pid_t pid = child_fork("bellglass-host", &sock, 1, e);

	if (pid == 0)
		_exit(relay(job, input, &(struct runner){ .sock = sock }));
	return pid;
}

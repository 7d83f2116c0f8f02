/*
 * The kernel discards SIGTSTP for a process group that has no parent in its session, so a program
 * that suspends itself would wait for ever for its SIGCONT. Each terminal's session therefore has a
 * leader that does what a shell does: it runs the program as a foreground job, and waits for it.
 */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backends/guest/init.h"
#include "base/fd.h"

uint8_t job_status(int status)
{
	return (uint8_t)(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

static _Noreturn void lead(pid_t job)
{
	int status;

	fd_close_others(NULL, 0);
	for (int fd = 0; fd < 3; fd++)
		close(fd);
	while (waitpid(job, &status, WUNTRACED | WCONTINUED) == job) {
		if (WIFEXITED(status) || WIFSIGNALED(status))
			_exit(job_status(status));
		kill(getppid(), SIGCHLD);
	}
	_exit(125);
}

int job_start(int terminal)
{
	pid_t job = fork();

	if (job > 0)
		lead(job);
	return job < 0 || setpgid(0, 0) < 0 ? -1 : tcsetpgrp(terminal, getpid());
}

void job_check(struct init *init, struct task *task)
{
	char status[512];

	program_read(task->group, "status", status, sizeof status);
	char state = program_status(status, "State:").text[0];

	/* Under a tracer, as in a freeze, it cannot be told. */
	if (state == 't' || task->stopped == (state == 'T'))
		return;
	task->stopped = !task->stopped;
	channel_send(init->host, MESSAGE(guest_stopped, task->id, task->stopped));
}

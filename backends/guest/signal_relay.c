/*
 * gVisor's terminals send no SIGWINCH, and in older releases nothing for Ctrl-C either. Only a
 * member of a terminal's session can learn its foreground group, so there each session gets a
 * signal relay: a process that passes on to that group the signals that the init writes to it.
 */
#include <signal.h>
#include <sys/wait.h>
#include <termios.h>

#include "backends/guest/init.h"
#include "base/fd.h"

bool signal_relay_needed(int master)
{
	return tcgetpgrp(master) < 0;
}

static _Noreturn void serve(int terminal, int orders)
{
	pid_t leader = getsid(0);
	unsigned char signo;

	setpgid(0, 0);
	fd_close_others((int[]){ terminal, orders }, 2);
	while (read(orders, &signo, 1) == 1) {
		pid_t foreground = tcgetpgrp(terminal);

		kill(foreground > 0 ? -foreground : -leader, signo);
	}
	_exit(0);
}

/* Forked twice, so that the program never finds it among its children. */
void signal_relay_start(int terminal, int orders)
{
	pid_t between = fork();

	if (between == 0 && fork() == 0)
		serve(terminal, orders);
	if (between == 0)
		_exit(0);
	waitpid(between, NULL, 0);
}

void signal_relay_signal(const struct task *task, int signo)
{
	unsigned char byte = (unsigned char)signo;

	if (task->signal_relay >= 0)
		fd_send(task->signal_relay, &byte, 1, NULL, 0);
}

static int signal_for(const struct termios *modes, cc_t key)
{
	if (key == _POSIX_VDISABLE)
		return 0;
	if (key == modes->c_cc[VINTR])
		return SIGINT;
	return key == modes->c_cc[VQUIT] ? SIGQUIT : key == modes->c_cc[VSUSP] ? SIGTSTP : 0;
}

size_t signal_relay_filter(void *arg, uint32_t stream, char *keys, size_t count)
{
	const struct init *init = arg;
	const struct task *task;
	struct termios modes;
	size_t kept = 0;

	LIST_FOREACH (task, &init->tasks, entry)
		if (task->signal_relay >= 0 && task->first_stream == stream)
			break;
	if (!task || tcgetattr(task->terminal, &modes) < 0 || !(modes.c_lflag & ISIG))
		return count;
	for (size_t i = 0; i < count; i++) {
		int signo = signal_for(&modes, (cc_t)keys[i]);

		if (signo)
			signal_relay_signal(task, signo);
		else
			keys[kept++] = keys[i];
	}
	return kept;
}

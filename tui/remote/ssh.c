#include "tui/remote/ssh.h"

#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/child.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "tui/remote/wire.h"

enum { SSH_FAILED = 255, LINE_LONGEST = 1000, SHOWN_MAX = 200, LAST_READS = 64, TERM_MS = 500 };

static void end_line(struct ssh *ssh)
{
	const char *line = ssh->line.len ? text_trim(ssh->line.data) : "";
	AUTO_FREE char *safe = text_escaped(line);

	if (*line)
		text_copy(ssh->said, sizeof ssh->said, line);
	if (*line && ssh->asks && ssh->shown++ < SHOWN_MAX)
		dprintf(STDERR_FILENO, "%s\n", safe);
	buf_resize(&ssh->line, 0);
}

static bool read_errors(struct ssh *ssh)
{
	char bytes[4096];
	ssize_t size = read(event_get_fd(ssh->errors), bytes, sizeof bytes);

	if (size == 0)
		event_del(ssh->errors);
	for (ssize_t i = 0; i < size; i++) {
		if (bytes[i] == '\n')
			end_line(ssh);
		else if (ssh->line.len < LINE_LONGEST)
			buf_putc(&ssh->line, bytes[i]);
	}
	return size > 0;
}

static void on_errors(UNUSED int fd, UNUSED short what, void *ssh)
{
	read_errors(ssh);
}

/* What replaces ssh gets no options, since it may not know them. */
static int spell(const struct ssh_target *target, bool resume, struct strv *argv, struct err *e)
{
	const char *own = getenv("BELLGLASS_SSH");

	if (own && *own) {
		strv_add_all(argv, (char *[]){ "/bin/sh", "-c", NULL });
		strv_addf(argv, "%s \"$@\"", own);
		strv_add(argv, "BELLGLASS_SSH");
	} else {
		AUTO_FREE char *path = child_find("ssh", NULL);

		if (!path) {
			err_set(e, 0, "--host needs ssh, which is not on PATH");
			return err_install(e, "openssh-client");
		}
		strv_add_all(argv, (char *[]){ path, "-T", "-oRemoteCommand=none", NULL });
	}
	strv_add(argv, target->host);
	strv_addf(argv, "%s serve --stdio --link %s%s", target->program, target->link,
		  resume ? " --resume" : "");
	return 0;
}

/* The keys that send these signals are meant for the command, and ssh leaves them ignored. */
static _Noreturn void become(const struct ssh *ssh, const struct strv *argv, const int stdio[3])
{
	static const int ignored[] = { SIGINT, SIGQUIT, SIGHUP, SIGTSTP };

	for (size_t i = 0; i < COUNT(ignored); i++)
		signal(ignored[i], SIG_IGN);
	if (!ssh->asks)
		setsid();
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (dup2(stdio[fd], fd) < 0)
			_exit(SSH_FAILED);
	child_exec(argv->items[0], argv->items, NULL);
	perror(argv->items[0]);
	_exit(SSH_FAILED);
}

int ssh_start(struct ssh *ssh, struct event_base *loop, const struct ssh_target *target,
	      bool resume, int carrier[2], struct err *e)
{
	AUTO_FD int input = -1, to = -1, from = -1, output = -1, heard = -1, errors = -1;
	AUTO_STRV struct strv argv = { 0 };

	if (spell(target, resume, &argv, e) < 0)
		return -1;
	if (fd_pipe(&input, &to) < 0 || fd_pipe(&from, &output) < 0 ||
	    fd_pipe(&heard, &errors) < 0 || fd_nonblock(heard) < 0)
		return err_set(e, errno, "make pipes for ssh");
	int stdio[] = { input, output, errors };
	pid_t pid = child_fork("ssh", stdio, COUNT(stdio), e);

	if (pid == 0)
		become(ssh, &argv, stdio);
	if (pid < 0)
		return -1;
	ssh->pid = pid;
	ssh->errors = event_new(loop, fd_take(&heard), EV_READ | EV_PERSIST, on_errors, ssh);
	event_add(ssh->errors, NULL);
	carrier[0] = fd_take(&from);
	carrier[1] = fd_take(&to);
	return 0;
}

int ssh_finish(struct ssh *ssh, int patience_ms)
{
	if (!ssh->pid)
		return -1;
	int status = child_wait(ssh->pid, patience_ms);
	int heard = event_get_fd(ssh->errors);

	for (int i = 0; i < LAST_READS && read_errors(ssh); i++)
		continue;
	end_line(ssh);
	event_free(mem_take(&ssh->errors));
	close(heard);
	buf_free(&ssh->line);
	/* Gently first, so that at a prompt it puts the terminal back. */
	if (status < 0 && kill(ssh->pid, SIGTERM) == 0 && child_wait(ssh->pid, TERM_MS) < 0)
		child_kill(ssh->pid);
	ssh->pid = 0;
	return status;
}

void ssh_explain(const struct ssh *ssh, const struct ssh_target *target, int status, struct err *e)
{
	const char *host = target->host;
	AUTO_FREE char *said =
		ssh->asks || !*ssh->said ? xstrdup("") : xasprintf(" (%s)", ssh->said);

	if (status == SSH_FAILED || status < 0) {
		err_set(e, 0, "cannot reach %s%s; check that `ssh %s true` works", host, said,
			host);
		return;
	}
	err_set(e, 0,
		"%s has no bellglass that --host can use%s; install bellglass " WIRE_VERSION
		" there, or if ssh does not find it on PATH, set remote.%s.program here",
		host, said, host);
}

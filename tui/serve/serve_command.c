/* A subcommand that runs here, with the standard streams of the user's machine. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "base/child.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "tui/remote/serving.h"
#include "tui/remote/wire.h"
#include "tui/serve/private.h"

enum { STDIO = 3, HIGH_FD = 10 };

struct running {
	pid_t pid;
	struct child_watch *watch; /* NULL once it has ended. */
	int status;
	int terminal; /* The other end of its controlling one, or -1. */
};

/* The child's descriptors from 0 to SERVING_SOCKET, and this process's ends of them. */
struct ends {
	int theirs[STDIO + 1], ours[STDIO + 1];
};

static void ends_drop(struct ends *ends)
{
	for (size_t i = 0; i <= STDIO; i++) {
		fd_drop(&ends->theirs[i]);
		fd_drop(&ends->ours[i]);
	}
}

static void resize(int terminal, const json_t *from)
{
	struct winsize size = { .ws_row = (unsigned short)js_int(from, "rows", 0),
				.ws_col = (unsigned short)js_int(from, "cols", 0) };

	ioctl(terminal, TIOCSWINSZ, &size);
}

static int open_terminal(int *ours, int *theirs, bool raw, const json_t *wanted)
{
	struct termios modes;

	*ours = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
	if (*ours < 0 || unlockpt(*ours) < 0 ||
	    (*theirs = ioctl(*ours, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0 ||
	    tcgetattr(*theirs, &modes) < 0)
		return -1;
	resize(*ours, wanted);
	modes.c_iflag |= IUTF8;
	if (raw)
		cfmakeraw(&modes);
	return tcsetattr(*theirs, TCSANOW, &modes);
}

static int open_one(struct ends *ends, size_t i, char how, const json_t *wanted)
{
	int *ours = &ends->ours[i], *theirs = &ends->theirs[i];

	if (how == WIRE_PIPE)
		return i ? fd_pipe(ours, theirs) : fd_pipe(theirs, ours);
	if (how == WIRE_LINES || how == WIRE_TERMINAL)
		return open_terminal(ours, theirs, how == WIRE_LINES, wanted);
	if (how == WIRE_SAME && i)
		return *theirs = fcntl(ends->theirs[i - 1], F_DUPFD_CLOEXEC, 3);
	return *theirs = open("/dev/null", O_RDWR | O_CLOEXEC);
}

static void take_environment(const json_t *wanted)
{
	AUTO_FREE char *served = xasprintf("%d %d %d %s", (int)js_int(wanted, "pane_rows", 0),
					   (int)js_int(wanted, "pane_cols", 0),
					   js_bool(wanted, "by_name"), js_str(wanted, "host", ""));
	const char *name;
	json_t *value;

	json_object_foreach (json_object_get(wanted, "env"), name, value)
		if (json_is_string(value))
			setenv(name, json_string_value(value), 1);
	setenv(SERVING_VARIABLE, served, 1);
}

static void explain_directory(const json_t *wanted)
{
	const char *host = js_str(wanted, "host", ""), *dir = js_str(wanted, "dir", NULL);
	AUTO_FREE char *why =
		dir ? xasprintf("%s has no directory ~/%s", host, dir)
		    : xasprintf("only a directory below your home has a match on %s", host);
	AUTO_FREE char *safe = text_escaped(why);

	dprintf(STDERR_FILENO, "bellglass: %s, so this starts in the home directory there\n", safe);
}

static _Noreturn void become(const struct job *j, const char *self, struct ends *ends,
			     const json_t *wanted)
{
	AUTO_STRV struct strv argv = { 0 };

	for (int fd = 0; fd <= STDIO; fd++)
		ends->theirs[fd] = fcntl(ends->theirs[fd], F_DUPFD_CLOEXEC, HIGH_FD);
	for (int fd = 0; fd <= STDIO; fd++)
		if (dup2(ends->theirs[fd], fd) < 0)
			_exit(127);
	if (setsid() < 0 || (*js_str(wanted, "stdio", "") == WIRE_TERMINAL &&
			     ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0))
		_exit(127);
	if (!serve_job_enter(j->server, wanted) && js_bool(wanted, "needs_dir"))
		explain_directory(wanted);
	unsetenv("PWD");
	take_environment(wanted);
	strv_add(&argv, "bellglass");
	js_to_strv(json_object_get(wanted, "argv"), &argv);
	_exit(child_exec(self, argv.items, environ));
}

/* Its status comes after all else that it said. */
static void finish_if_ended(struct job *j)
{
	struct running *r = j->own;

	if (r->watch || j->down)
		return;
	serve_job_event(j, "exit", json_pack("{si}", "status", r->status));
	serve_job_finish(j);
}

static void on_ended(void *arg, int status)
{
	struct running *r = ((struct job *)arg)->own;

	r->watch = NULL;
	r->status = status;
	finish_if_ended(arg);
}

static int begin(struct job *j, const json_t *wanted, struct err *e)
{
	__attribute__((cleanup(ends_drop))) struct ends ends = { { -1, -1, -1, -1 },
								 { -1, -1, -1, -1 } };
	AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
	const char *stdio = js_str(wanted, "stdio", "");
	struct running *r = j->own;

	r->terminal = -1;
	if (!self || strlen(stdio) != STDIO)
		return err_set(e, 0, "bellglass was replaced there; try again");
	for (size_t i = 0; i < STDIO; i++)
		if (open_one(&ends, i, stdio[i], wanted) < 0)
			return err_set(e, errno, "open the command's standard streams");
	if (fd_pair(&ends.ours[STDIO], &ends.theirs[STDIO]) < 0)
		return err_set(e, errno, "make a socket pair");
	if ((r->pid = child_fork("bellglass", ends.theirs, STDIO + 1, e)) == 0)
		become(j, self, &ends, wanted);
	if (r->pid < 0 || !(r->watch = child_watch(j->server->loop, r->pid, on_ended, j, e))) {
		child_kill(r->pid);
		return -1;
	}
	if (*stdio == WIRE_TERMINAL)
		r->terminal = fcntl(ends.ours[0], F_DUPFD_CLOEXEC, 3);
	json_t *streams = json_array();

	for (size_t i = 0; i < STDIO; i++)
		json_array_append_new(streams, serve_job_export(j->server, fd_take(&ends.ours[i])));
	serve_job_event(j, "streams", streams);
	serve_job_attach(j, fd_take(&ends.ours[STDIO]));
	return 0;
}

static bool from_above(struct job *j, const json_t *message)
{
	const struct running *r = j->own;
	int signo = (int)js_int(message, "signal", 0);

	if (js_is(message, "op", "task-resize"))
		resize(r->terminal, message);
	/* A terminal sends these two to the whole job. */
	if (js_is(message, "op", "task-signal") && r->watch)
		kill(signo == SIGINT || signo == SIGQUIT ? -r->pid : r->pid, signo);
	return !js_is(message, "op", "lend");
}

static void from_below(struct job *j, struct jsonl_message *m)
{
	json_t *data = json_object_get(m->body, "data");

	if (js_is(m->body, "event", "window"))
		json_object_set_new(data, "stream",
				    serve_session_over(j->server, js_str(data, "name", ""),
						       fd_take(&m->fds[0])));
}

/* As if the client had been killed, which it was. */
static void close_job(struct job *j)
{
	struct running *r = j->own;

	child_cancel(r->watch);
	fd_drop(&r->terminal);
}

const struct job_kind serve_command = { .own_size = sizeof(struct running),
					.begin = begin,
					.from_above = from_above,
					.from_below = from_below,
					.below_closed = finish_if_ended,
					.close = close_job };

#include "tui/serve/server.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/child.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "base/timer.h"
#include "base/unix.h"
#include "tui/remote/wire.h"
#include "tui/serve/private.h"

#define LOGIN_MARK "bellglass-environment"

enum { HANDOVER_MS = 5000, LOGIN_MS = 5000, UNJOINED_MS = 60000 };

/* ssh runs a command without the user's profile, which is what puts most agents on PATH. */
static void take_login_environment(const char *home)
{
	static const char mark[] = LOGIN_MARK "\n";
	AUTO_FREE char *path = xstrdup(getenv("PATH") ? getenv("PATH") : "/usr/bin:/bin");
	AUTO_BUF struct buf out = { 0 };
	char script[] = "echo " LOGIN_MARK "; exec env -0";
	char *argv[] = { getenv("SHELL"), "-l", "-c", script, NULL };
	struct child_job job = {
		.argv = argv, .env = environ, .dir = home, .out = &out, .timeout_ms = LOGIN_MS
	};

	if (!argv[0] || child_run(&job, &(struct err){ 0 }) != 0)
		return;
	const char *at = memmem(buf_text(&out), out.len, mark, strlen(mark));

	for (at = at ? at + strlen(mark) : NULL; at && at < out.data + out.len;
	     at += strlen(at) + 1) {
		AUTO_FREE char *name = xstrndup(at, strcspn(at, "="));
		AUTO_FREE char *both = xasprintf("%s:%s", at + strlen(name) + 1, path);

		if (at[strlen(name)])
			setenv(name, strcmp(name, "PATH") ? at + strlen(name) + 1 : both, 1);
	}
}

static _Noreturn void quit(struct server *s)
{
	unlink(s->path);
	while (!LIST_EMPTY(&s->jobs))
		serve_job_free(LIST_FIRST(&s->jobs));
	_exit(0);
}

static int on_accept(void *arg, const char *label)
{
	const struct job_kind *kind = !strcmp(label, WIRE_COMMAND)   ? &serve_command
				      : !strcmp(label, WIRE_SESSION) ? &serve_session
				      : !strcmp(label, WIRE_ROSTER)  ? &serve_roster
								     : NULL;
	int ours, theirs;

	if (text_starts(label, WIRE_CONNECT " "))
		return serve_session_connect(label + strlen(WIRE_CONNECT " "));
	if (!kind || fd_pair(&ours, &theirs) < 0)
		return -1;
	serve_job_new(arg, kind, ours);
	return theirs;
}

static void on_joined(void *arg)
{
	evtimer_del(((struct server *)arg)->linger);
}

static void on_lost(void *arg, UNUSED const struct err *why)
{
	struct server *s = arg;

	fd_drop(&s->front);
	if (!evtimer_pending(s->linger, NULL))
		timer_start(s->linger, WIRE_LINGER_MS);
}

static void on_closed(void *s, UNUSED const struct err *why)
{
	quit(s);
}

static void on_lingered(UNUSED int fd, UNUSED short what, void *s)
{
	quit(s);
}

static void on_link(UNUSED int fd, UNUSED short what, void *arg)
{
	link_pump(((struct server *)arg)->link, 0);
}

static void on_front(int listener, UNUSED short what, void *arg)
{
	AUTO_FD int front = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	struct server *s = arg;
	int carrier[2] = { -1, -1 };
	size_t count = COUNT(carrier);
	char byte;

	if (front < 0 || fd_wait(front, POLLIN, HANDOVER_MS) <= 0 ||
	    fd_receive(front, &byte, 1, carrier, &count) <= 0 || !count)
		return;
	fd_drop(&s->front);
	s->front = fd_take(&front);
	link_carry(s->link, carrier[0], carrier[1]);
}

static _Noreturn void keep(int listener, char *path)
{
	static const struct link_owner owner = { 6 * WIRE_SILENCE_MS, UNJOINED_MS, on_accept,
						 on_joined,           on_lost,     on_closed };
	struct server s = { .loop = event_base_new(), .path = path, .front = -1 };
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	struct err e;

	prctl(PR_SET_PDEATHSIG, 0);
	setsid();
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		dup2(null, fd);
	fd_drop(&null);
	if (!(s.home = paths_home(&e)) || !(s.link = link_new(&owner, &s, &e)))
		quit(&s);
	take_login_environment(s.home);
	s.linger = evtimer_new(s.loop, on_lingered, &s);
	timer_start(s.linger, UNJOINED_MS);
	event_add(event_new(s.loop, link_fd(s.link), EV_READ | EV_PERSIST, on_link, &s), NULL);
	event_add(event_new(s.loop, listener, EV_READ | EV_PERSIST, on_front, &s), NULL);
	event_add(evsignal_new(s.loop, SIGTERM, on_lingered, &s), NULL);
	event_base_dispatch(s.loop);
	quit(&s);
}

static int start_keeper(char *path, struct err *e)
{
	AUTO_FD int listener = unix_listen(path);
	pid_t pid = listener < 0 ? err_set(e, errno, "listen on %s", path)
				 : child_fork("bellglass-serve", &listener, 1, e);

	if (pid == 0)
		keep(listener, path);
	return pid < 0 ? -1 : 0;
}

int server_stdio(const char *link, bool resume, struct err *e)
{
	AUTO_FREE char *folder = paths_make(PATHS_RUNTIME, ".links", e);
	AUTO_FREE char *path = folder ? xasprintf("%s/%s", folder, link) : NULL;
	char byte = 0;

	if (!path || (!resume && start_keeper(path, e) < 0))
		return -1;
	AUTO_FD int keeper = unix_connect(path);

	if (keeper < 0 && (errno == ENOENT || errno == ECONNREFUSED)) {
		unlink(path);
		err_set(e, 0, "the link has ended");
		return WIRE_EXIT_GONE;
	}
	if (keeper < 0 || fd_send(keeper, &byte, 1, (int[]){ STDIN_FILENO, STDOUT_FILENO }, 2) < 0)
		return err_set(e, errno, "hand the connection to %s", path);
	/* sshd ends the connection when this process ends. */
	fd_read_full(keeper, &byte, 1);
	return 0;
}

/* The programs that the host asks for: starting, signalling and reaping them. */
#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "backends/guest/init.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/strv.h"

struct spawn {
	bool terminal;
	struct winsize size;
	char *dir;
	struct strv argv, env;
	int inner[3];         /* The program's standard descriptors. */
	int outer[FRAME_FDS]; /* What the host gets. */
	size_t outer_count;
	int signal_relay, orders; /* The two ends of a socket to a signal relay, or -1. */
};

/* What the child tells the init before its exec. No error comes with the filter's listener. */
struct word {
	int error;
	int in_exec;
};

static void spawn_free(struct spawn *s)
{
	free(s->dir);
	strv_free(&s->argv);
	strv_free(&s->env);
	fd_drop(&s->signal_relay);
	fd_drop(&s->orders);
	for (size_t i = 0; i < COUNT(s->inner); i++)
		fd_drop(&s->inner[i]);
	while (s->outer_count)
		fd_drop(&s->outer[--s->outer_count]);
}

static void take_texts(struct reader *r, struct strv *out)
{
	for (uint32_t count = reader_u32(r); count && !r->bad; count--) {
		AUTO_FREE char *text = wire_take_text(r);

		strv_add(out, text);
	}
}

static struct winsize take_size(struct reader *r)
{
	struct winsize size = { .ws_row = (unsigned short)reader_u32(r) };

	size.ws_col = (unsigned short)reader_u32(r);
	return size;
}

static int parse(struct reader *r, struct spawn *s)
{
	s->terminal = reader_u32(r);
	s->size = take_size(r);
	s->dir = wire_take_text(r);
	take_texts(r, &s->argv);
	take_texts(r, &s->env);
	errno = EINVAL;
	return r->bad || !s->argv.count ? -1 : 0;
}

static int open_terminal(struct spawn *s)
{
	struct termios modes;

	if (openpty(&s->outer[0], &s->inner[0], NULL, NULL, &s->size) < 0)
		return -1;
	s->outer_count = 1;
	fcntl(s->outer[0], F_SETFD, FD_CLOEXEC);
	fcntl(s->inner[0], F_SETFD, FD_CLOEXEC);
	if (tcgetattr(s->inner[0], &modes) == 0) {
		modes.c_iflag |= IUTF8;
		tcsetattr(s->inner[0], TCSANOW, &modes);
	}
	return signal_relay_needed(s->outer[0]) ? fd_pair(&s->signal_relay, &s->orders) : 0;
}

static int open_pipes(struct spawn *s)
{
	for (size_t i = 0; i < COUNT(s->inner); i++) {
		int ends[2];

		if (pipe2(ends, O_CLOEXEC) < 0)
			return -1;
		s->inner[i] = ends[i != STDIN_FILENO];
		s->outer[s->outer_count++] = ends[i == STDIN_FILENO];
	}
	return 0;
}

static int enter(const struct spawn *s)
{
	sigset_t none;

	if (setsid() < 0 || (s->terminal && ioctl(s->inner[0], TIOCSCTTY, 0) < 0))
		return -1;
	if (s->orders >= 0)
		signal_relay_start(s->inner[0], s->orders);
	for (int fd = 0; fd < 3; fd++)
		if (dup2(s->inner[s->terminal ? 0 : fd], fd) < 0)
			return -1;
	for (int signo = 1; signo < NSIG; signo++)
		signal(signo, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	return chdir(s->dir);
}

static _Noreturn void become(const struct init *init, const struct spawn *s, int report)
{
	struct word word = { 0 };
	int listener = -1;

	if (enter(s) < 0 || confine_task(init, &listener) < 0 ||
	    (listener >= 0 && fd_send(report, &word, sizeof word, &listener, 1) < 0))
		word.error = errno;
	else
		word = (struct word){ .error = exec_program(&s->argv, &s->env), .in_exec = true };
	fd_write_all(report, &word, sizeof word);
	_exit(127);
}

/* Returns the pid once the program runs, or -1 with *word saying why not. */
static pid_t start(const struct init *init, struct spawn *s, struct word *word)
{
	int pair[2];

	if ((s->terminal ? open_terminal(s) : open_pipes(s)) < 0 ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0) {
		word->error = errno;
		return -1;
	}
	AUTO_FD int report = pair[0];
	pid_t pid = fork();

	if (pid == 0)
		become(init, s, pair[1]);
	word->error = pid < 0 ? errno : 0;
	close(pair[1]);
	while (!word->error) {
		size_t count = FRAME_FDS - s->outer_count;

		if (fd_receive(report, word, sizeof *word, s->outer + s->outer_count, &count) <= 0)
			return pid;
		s->outer_count += count;
	}
	return -1;
}

void job_spawn(struct init *init, struct frame *request)
{
	__attribute__((cleanup(spawn_free))) struct spawn s = { .inner = { -1, -1, -1 },
								.signal_relay = -1,
								.orders = -1 };
	AUTO_BUF struct buf body = { 0 };
	struct word word = { .error = EINVAL };
	pid_t pid = parse(&request->body, &s) < 0 ? -1 : start(init, &s, &word);

	wire_number(&body, (uint32_t)word.error);
	wire_number(&body, (uint32_t)word.in_exec);
	if (pid < 0) {
		link_send(init->link, FRAME_REPLY, request->id, &body);
		return;
	}
	struct job *job = xcalloc(1, sizeof *job);

	job->id = request->id;
	job->pid = pid;
	job->signal_relay = fd_take(&s.signal_relay);
	job->terminal = s.terminal ? fcntl(s.outer[0], F_DUPFD_CLOEXEC, 3) : -1;
	job->first_stream =
		link_send_fds(init->link, FRAME_REPLY, request->id, &body, s.outer, s.outer_count);
	job->streams = job->first_stream ? (uint32_t)s.outer_count : 0;
	s.outer_count = 0;
	LIST_INSERT_HEAD(&init->jobs, job, entry);
}

static struct job *find_running(struct init *init, uint32_t id)
{
	struct job *job;

	LIST_FOREACH (job, &init->jobs, entry)
		if (job->id == id && job->pid)
			break;
	return job;
}

void job_resize(struct init *init, struct frame *request)
{
	struct job *job = find_running(init, request->id);
	struct winsize size = take_size(&request->body);

	if (job && job->terminal >= 0 && ioctl(job->terminal, TIOCSWINSZ, &size) == 0)
		signal_relay_signal(job, SIGWINCH);
}

void job_signal(struct init *init, struct frame *request)
{
	struct job *job = find_running(init, request->id);

	if (job)
		kill(-job->pid, (int)reader_u32(&request->body));
}

void job_reap(struct init *init)
{
	struct job *job;
	int status;

	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
		replay_reaped(init, pid);
		LIST_FOREACH (job, &init->jobs, entry) {
			if (job->pid != pid)
				continue;
			job->pid = 0;
			job->status =
				WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
		}
	}
}

static bool drained(struct init *init, const struct job *job)
{
	bool all = true;

	for (uint32_t i = 0; i < job->streams; i++)
		all &= link_drained(init->link, job->first_stream + i);
	return all;
}

void job_report(struct init *init)
{
	for (struct job *job = LIST_FIRST(&init->jobs), *next; job; job = next) {
		AUTO_BUF struct buf body = { 0 };

		next = LIST_NEXT(job, entry);
		if (job->pid || !drained(init, job))
			continue;
		wire_number(&body, (uint32_t)job->status);
		link_send(init->link, FRAME_EXITED, job->id, &body);
		LIST_REMOVE(job, entry);
		fd_drop(&job->terminal);
		fd_drop(&job->signal_relay);
		free(job);
	}
}

void job_describe(const struct init *init, struct buf *out)
{
	const struct job *job;
	uint32_t count = 0;

	LIST_FOREACH (job, &init->jobs, entry)
		count++;
	wire_number(out, count);
	LIST_FOREACH (job, &init->jobs, entry)
		wire_number(out, job->id);
}

void job_keep_only(struct init *init, struct reader ids)
{
	struct job *job;

	LIST_FOREACH (job, &init->jobs, entry)
		if (job->pid && !wire_list_has(ids, job->id))
			kill(-job->pid, SIGKILL);
}

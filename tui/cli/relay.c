#include "tui/cli/relay.h"

#include <event2/event.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "base/fd.h"
#include "base/mem.h"
#include "tui/term/sanitize.h"

enum {
	CHUNK = 65536,
	/* A program that the task left running may hold its pipes, so the end is not waited for. */
	LINGER_MS = 200,
	LINGER_BYTES = 16 << 20,
};

static const int forwarded[] = { SIGINT,  SIGTERM, SIGHUP,   SIGQUIT,
				 SIGUSR1, SIGUSR2, SIGWINCH, SIGCONT };

/* Each has a thread, because the caller's descriptors are shared and must stay blocking. */
struct stream {
	int from, to;
	int ended; /* Reads as closed once the task has ended. */
	struct sanitizer *filter;
	pthread_t thread;
	bool running;
};

struct relay {
	struct client *client;
	int64_t task;
	struct stream in, out, err;
	int ended[2];
	struct event *signals[COUNT(forwarded)];
	bool raw;
	struct termios cooked;
};

/* Returns whether fd is ready, or false if the task has ended and it is not. */
static bool ready_in_time(const struct stream *s, int fd, short events, int linger_ms, bool *ended)
{
	struct pollfd fds[] = { { fd, events, 0 }, { s->ended, POLLIN, 0 } };

	TEMP_FAILURE_RETRY(poll(fds, COUNT(fds), -1));
	*ended = fds[1].revents != 0;
	return fds[0].revents || fd_wait(fd, events, linger_ms) > 0;
}

static void *copy_input(void *arg)
{
	struct stream *s = arg;
	char chunk[CHUNK];
	ssize_t have = 0, done = 0;
	bool ended;

	while (ready_in_time(s, done < have ? s->to : s->from, done < have ? POLLOUT : POLLIN, 0,
			     &ended) &&
	       !ended) {
		bool writing = done < have;
		ssize_t n = writing ? write(s->to, chunk + done, (size_t)(have - done))
				    : read(s->from, chunk, sizeof chunk);

		if (n < 0 && (errno == EAGAIN || errno == EINTR))
			continue;
		if (n <= 0)
			break;
		have = writing ? have : n;
		done = writing ? done + n : 0;
	}
	fd_drop(&s->to);
	return NULL;
}

static void *copy_output(void *arg)
{
	struct stream *s = arg;
	AUTO_BUF struct buf safe = { 0 };
	char chunk[CHUNK];
	size_t lingered = 0;
	bool ended;

	while (lingered < LINGER_BYTES && ready_in_time(s, s->from, POLLIN, LINGER_MS, &ended)) {
		ssize_t n = read(s->from, chunk, sizeof chunk);

		if (n < 0 && (errno == EAGAIN || errno == EINTR))
			continue;
		if (n <= 0)
			break;
		lingered += ended ? sizeof chunk : 0;
		buf_resize(&safe, 0);
		if (s->filter)
			sanitize_feed(s->filter, chunk, (size_t)n, &safe);
		if (fd_write_all(s->to, s->filter ? safe.data : chunk,
				 s->filter ? safe.len : (size_t)n) < 0)
			break;
	}
	/* If the reader has gone, this is how the task gets its SIGPIPE. */
	fd_drop(&s->from);
	if (s->filter) {
		buf_resize(&safe, 0);
		sanitize_finish(s->filter, &safe);
		fd_write_all(s->to, safe.data, safe.len);
	}
	return NULL;
}

static int stream_start(struct relay *r, struct stream *s, void *(*copy)(void *), struct err *e)
{
	if (s->from < 0)
		return 0;
	s->ended = r->ended[0];
	if (copy == copy_output && isatty(s->to))
		s->filter = sanitize_new(r->raw ? SANITIZE_SCREEN : SANITIZE_TEXT);

	int failure = pthread_create(&s->thread, NULL, copy, s);
	s->running = failure == 0;
	return failure ? err_set(e, failure, "start a thread") : 0;
}

static void on_signal(int signo, UNUSED short what, void *arg)
{
	struct relay *r = arg;
	json_t *args = json_pack("{sI si}", "task", (json_int_t)r->task, "signal", signo);
	struct winsize size = { 0 };

	if (signo == SIGWINCH && r->raw && ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0) {
		js_set_int(args, "rows", size.ws_row);
		js_set_int(args, "cols", size.ws_col);
	}
	client_send(r->client, size.ws_row ? "task-resize" : "task-signal", args, NULL, NULL);
}

static void catch_signals(struct relay *r, struct event_base *loop)
{
	signal(SIGPIPE, SIG_IGN);
	signal(SIGTTIN, SIG_IGN); /* In the background, the terminal then reads as ended. */
	for (size_t i = 0; i < COUNT(forwarded); i++) {
		struct sigaction present;

		/* What the caller ignores, as under nohup, stays ignored. */
		if (sigaction(forwarded[i], NULL, &present) == 0 && present.sa_handler == SIG_IGN)
			continue;
		r->signals[i] = evsignal_new(loop, forwarded[i], on_signal, r);
		evsignal_add(r->signals[i], NULL);
	}
}

static void make_raw(struct relay *r)
{
	r->raw = tcgetattr(STDIN_FILENO, &r->cooked) == 0;

	struct termios raw = r->cooked;
	cfmakeraw(&raw);
	if (r->raw)
		tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
}

struct relay *relay_start(struct client *client, struct event_base *loop,
			  struct jsonl_message *started, struct err *e)
{
	struct relay *r = xcalloc(1, sizeof *r);

	if (started->fds[1] < 0) {
		started->fds[1] = fcntl(started->fds[0], F_DUPFD_CLOEXEC, 3);
		make_raw(r);
	}
	r->client = client;
	r->task = js_int(started->body, "task", 0);
	r->in = (struct stream){ .from = started->fds[0] < 0 ? -1 : STDIN_FILENO };
	r->in.to = fd_take(&started->fds[0]);
	r->out = (struct stream){ .from = fd_take(&started->fds[1]), .to = STDOUT_FILENO };
	r->err = (struct stream){ .from = fd_take(&started->fds[2]), .to = STDERR_FILENO };
	r->ended[0] = r->ended[1] = -1;
	catch_signals(r, loop);
	if ((r->in.to >= 0 && fd_nonblock(r->in.to) < 0) || fd_pipe(&r->ended[0], &r->ended[1]) < 0)
		err_set(e, errno, "relay the command's input");
	else if (stream_start(r, &r->in, copy_input, e) == 0 &&
		 stream_start(r, &r->out, copy_output, e) == 0 &&
		 stream_start(r, &r->err, copy_output, e) == 0)
		return r;
	relay_finish(r);
	return NULL;
}

static void stream_finish(struct stream *s, int *own_end)
{
	if (s->running)
		pthread_join(s->thread, NULL);
	sanitize_free(s->filter);
	fd_drop(own_end);
}

static void finish(struct relay *r, bool whole)
{
	if (!r)
		return;
	/*
	 * From here a signal ends this process, which may be stuck behind a reader of its output.
	 */
	for (size_t i = 0; i < COUNT(forwarded); i++)
		if (r->signals[i])
			event_free(r->signals[i]);
	if (!whole)
		fd_drop(&r->ended[1]);
	stream_finish(&r->out, &r->out.from);
	stream_finish(&r->err, &r->err.from);
	fd_drop(&r->ended[1]);
	stream_finish(&r->in, &r->in.to);
	if (r->raw)
		tcsetattr(STDIN_FILENO, TCSADRAIN, &r->cooked);
	fd_drop(&r->ended[0]);
	free(r);
}

void relay_finish(struct relay *r)
{
	finish(r, false);
}

void relay_finish_whole(struct relay *r)
{
	finish(r, true);
}

#include "session/supervisor/modules/check/run.h"

#include <signal.h>
#include <string.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/timer.h"

enum { READ_SIZE = 64 << 10, LAST_OUTPUT_MS = 500 };

/* It is a task, and so has a process group of its own. What it leaves running there is ended. */
#define WRAPPER "/bin/sh -c \"$0\" 2>&1; status=$?; trap '' TERM; kill 0; exit $status"

static void keep_end(struct check_run *r)
{
	if (r->output.len <= CHECK_OUTPUT_MAX)
		return;
	size_t extra = r->output.len - CHECK_OUTPUT_MAX;

	memmove(r->output.data, r->output.data + extra, CHECK_OUTPUT_MAX);
	buf_resize(&r->output, CHECK_OUTPUT_MAX);
	r->dropped += (int64_t)extra;
}

static void stop_reading(struct check_run *r)
{
	if (!r->reading)
		return;
	int fd = event_get_fd(r->reading);

	event_free(mem_take(&r->reading));
	close(fd);
}

static void on_readable(int fd, UNUSED short what, void *arg)
{
	struct check_run *r = arg;
	char bytes[READ_SIZE];
	ssize_t size = read(fd, bytes, sizeof bytes);

	if (size > 0) {
		buf_add(&r->output, bytes, (size_t)size);
		if (r->output.len > 2 * (size_t)CHECK_OUTPUT_MAX)
			keep_end(r);
	} else if (size == 0 || (errno != EAGAIN && errno != EINTR)) {
		stop_reading(r);
		if (!r->task)
			timer_start(r->deadline, 0);
	}
}

static void on_deadline(UNUSED int fd, UNUSED short what, void *arg)
{
	struct check_run *r = arg;

	if (r->task) {
		r->overdue = true;
		task_signal(r->task, SIGKILL);
		return;
	}
	stop_reading(r);
	keep_end(r);
	r->done(r->session);
}

/* On some rows, output can come after the status. */
static void on_ended(void *arg, int status)
{
	struct check_run *r = arg;

	r->task = NULL;
	r->status = status;
	timer_start(r->deadline, r->reading ? LAST_OUTPUT_MS : 0);
}

static void on_failed(void *arg, int status, const struct err *why)
{
	buf_printf(&((struct check_run *)arg)->output, "bellglass: %s\n", why->text);
	on_ended(arg, status);
}

static void on_started(void *arg, struct task_io *io)
{
	struct check_run *r = arg;

	if (fd_nonblock(io->out) < 0)
		return;
	r->reading = event_new(r->session->loop, fd_take(&io->out), EV_READ | EV_PERSIST,
			       on_readable, r);
	event_add(r->reading, NULL);
}

struct check_run *check_run_start(struct session *s, const char *command, int64_t timeout_ms,
				  void (*done)(struct session *s))
{
	struct check_run *r = xcalloc(1, sizeof *r);
	AUTO_FREE char *text = xstrdup(command);
	struct task_spec spec = { .argv = (char *[]){ "/bin/sh", "-c", WRAPPER, text, NULL },
				  .started = on_started,
				  .failed = on_failed,
				  .ended = on_ended,
				  .arg = r };

	r->session = s;
	r->done = done;
	r->deadline = evtimer_new(s->loop, on_deadline, r);
	timer_start(r->deadline, timeout_ms);
	r->task = task_start(s->box, &spec);
	return r;
}

void check_run_free(struct check_run *r)
{
	if (!r)
		return;
	stop_reading(r);
	event_free(r->deadline);
	buf_free(&r->output);
	free(r);
}

#include "secrets/secret_job.h"

#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>

#include "base/child.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/timer.h"
#include "base/units.h"

struct secret_job {
	struct secret_job_spec spec;
	pid_t pid;
	int result, failure; /* Pipes from the child. */
	struct child_watch *watch;
	struct event *deadline;
};

static void release(struct secret_job *job)
{
	if (job->deadline)
		event_free(job->deadline);
	fd_drop(&job->result);
	fd_drop(&job->failure);
	free(job);
}

void secret_job_cancel(struct secret_job *job)
{
	if (!job)
		return;
	/* The child has not been reaped, so its group cannot be anyone else's. */
	kill(-job->pid, SIGKILL);
	if (job->watch)
		child_cancel(job->watch);
	else
		child_kill(job->pid);
	release(job);
}

/* The child has ended, so all that it wrote is in the pipe. A daemon may still hold that open. */
static struct secret *collect(const struct secret_job *job, int status, struct err *e)
{
	if (status != 0) {
		if (read(job->failure, e, sizeof *e) != sizeof *e)
			err_set(e, 0, "it ended with status %d", status);
		return NULL;
	}
	AUTO_SECRET struct secret *room = secret_new(NULL, SECRET_MAX);
	ssize_t got = read(job->result, room->bytes, room->size);
	return secret_new(room->bytes, got < 0 ? 0 : (size_t)got);
}

static void on_exited(void *arg, int status)
{
	struct secret_job *job = arg;
	struct secret_job_spec spec = job->spec;
	struct err e = { 0 };
	struct secret *result = collect(job, status, &e);

	release(job);
	spec.done(spec.arg, result, &e);
}

static void on_deadline(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
	struct secret_job_spec spec = ((struct secret_job *)arg)->spec;
	struct err e;

	secret_job_cancel(arg);
	err_set(&e, 0, "it did not end within %s, or printed more than %d bytes",
		units_show_time(spec.timeout_ms).text, SECRET_MAX);
	spec.done(spec.arg, NULL, &e);
}

static pid_t spawn(const struct secret_job_spec *spec, int result, int failure, struct err *e)
{
	int keep[] = { result, failure, spec->fd };
	pid_t pid = child_fork(spec->name, keep, spec->fd < 0 ? 2 : 3, e);

	if (pid != 0)
		return pid;
	setsid();
	if (spec->fd >= 0)
		dup2(spec->fd, STDIN_FILENO);
	if (spec->work(spec->input, result, e) == 0)
		_exit(0);
	fd_write_all(failure, e, sizeof *e);
	_exit(1);
}

struct secret_job *secret_job_start(struct event_base *loop, const struct secret_job_spec *spec,
				    struct err *e)
{
	int result[2] = { -1, -1 }, failure[2] = { -1, -1 };
	bool piped = pipe2(result, O_CLOEXEC) == 0 && pipe2(failure, O_CLOEXEC) == 0;
	AUTO_FD int result_end = result[1];
	AUTO_FD int failure_end = failure[1];
	struct secret_job *job = xcalloc(1, sizeof *job);

	*job = (struct secret_job){ .spec = *spec, .result = result[0], .failure = failure[0] };
	job->pid = piped ? spawn(spec, result_end, failure_end, e)
			 : err_set(e, errno, "make a pipe for %s", spec->name);
	if (job->pid < 0) {
		release(job);
		return NULL;
	}
	fd_nonblock(job->result);
	fd_nonblock(job->failure);
	job->watch = child_watch(loop, job->pid, on_exited, job, e);
	if (!job->watch) {
		secret_job_cancel(job);
		return NULL;
	}
	job->deadline = evtimer_new(loop, on_deadline, job);
	timer_start(job->deadline, spec->timeout_ms);
	return job;
}

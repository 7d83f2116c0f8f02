#include <event2/event.h>
#include <poll.h>

#include "backends/filesync/host/disk_sync_process.h"
#include "backends/plan/vm_options.h"
#include "backends/sandbox/guest_channel.h"
#include "base/child.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/units.h"

struct disk_sync {
	struct sandbox *box;
	pid_t pid;
	int sock;
	struct event *readable;
	uint32_t barrier, era;
	bool failed;
	struct err why;
};

static void fail(struct disk_sync *c, const char *why)
{
	c->failed = true;
	err_set(&c->why, 0, "%s", why);
	event_del(c->readable);
	if (c->box->guest_channel)
		guest_channel_fail(c->box, &c->why);
}

/* Deals with all but the reports on barriers. */
static void hear(struct disk_sync *c, struct report *report)
{
	const struct sandbox_hooks *hooks = &c->box->hooks;

	if (read(c->sock, report, sizeof *report) != sizeof *report)
		*report = (struct report){
			.what = REPORT_FAILED,
			.text = "the process that copies the guest's files has died"
		};
	report->text[sizeof report->text - 1] = '\0';
	if (report->what == REPORT_FAILED)
		fail(c, report->text);
	else if (report->what == REPORT_NOTICE && hooks->notice)
		hooks->notice(hooks->arg, report->text);
}

/* A wait may have taken the report since the loop saw it. */
static void on_readable(UNUSED int fd, UNUSED short what, void *arg)
{
	struct disk_sync *c = arg;
	struct report report;

	if (fd_wait(c->sock, POLLIN, 0) > 0)
		hear(c, &report);
}

struct disk_sync *disk_sync_start(struct sandbox *box, const struct machine_setup *setup, int line,
				  struct err *e)
{
	AUTO_FD int taken = line;
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0) {
		err_set(e, errno, "make a socket pair");
		return NULL;
	}
	AUTO_FD int ours = pair[0], theirs = pair[1];
	pid_t pid = child_fork("bg-courier", (int[]){ theirs, taken }, 2, e);

	if (pid == 0)
		errand_run(setup, box->plan->workspace, theirs, taken);
	if (pid < 0)
		return NULL;
	struct disk_sync *c = xcalloc(1, sizeof *c);

	*c = (struct disk_sync){ .box = box, .pid = pid, .sock = fd_take(&ours) };
	fd_nonblock(c->sock);
	c->readable = event_new(box->loop, c->sock, EV_READ | EV_PERSIST, on_readable, c);
	event_add(c->readable, NULL);
	return c;
}

void disk_sync_stop(struct disk_sync *c)
{
	if (!c)
		return;
	event_free(c->readable);
	child_kill(c->pid);
	close(c->sock);
	free(c);
}

static void order(struct disk_sync *c, struct order what, int fd)
{
	if (!c->failed && fd_send(c->sock, &what, sizeof what, &fd, fd >= 0) < 0 && errno == EAGAIN)
		fail(c, "the guest has stopped taking files");
}

void disk_sync_send(struct disk_sync *c, enum barrier_kind kind)
{
	order(c, (struct order){ ORDER_BARRIER, kind, ++c->barrier }, -1);
}

static int time_out(const char *what, int64_t ms, struct err *e)
{
	err_set(e, 0, "the guest %s %s", what, units_show_time(ms).text);
	e->code = ETIMEDOUT;
	return -1;
}

int disk_sync_wait(struct disk_sync *c, int stall_ms, int64_t most_ms, const char *what,
		   struct err *e)
{
	int64_t end = clock_ms() + most_ms, stall = clock_ms() + stall_ms;
	struct report report;

	while (!c->failed) {
		if (!clock_left(end))
			return time_out("is still sending files after", most_ms, e);
		if (fd_wait(c->sock, POLLIN, clock_left(stall)) <= 0)
			return time_out("did not answer within", stall_ms, e);
		hear(c, &report);
		if (report.what == REPORT_PROGRESS)
			stall = clock_ms() + stall_ms;
		if (report.what == REPORT_PROGRESS && what)
			vm_options_progress(c->box->plan, what, report.done, report.total);
		if (report.what == REPORT_PASSED && report.barrier == c->barrier)
			return 0;
		if (report.what == REPORT_GONE && report.barrier == c->barrier) {
			err_set(e, 0, "the guest has stopped");
			e->code = EPIPE;
			return -1;
		}
	}
	*e = c->why;
	return -1;
}

uint32_t disk_sync_remember(struct disk_sync *c)
{
	order(c, (struct order){ .what = ORDER_REMEMBER }, -1);
	return ++c->era;
}

void disk_sync_move(struct disk_sync *c, int line, uint32_t back_to)
{
	order(c, (struct order){ .what = ORDER_MOVE, .number = back_to }, line);
	close(line);
}

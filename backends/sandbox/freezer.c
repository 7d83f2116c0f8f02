#include "backends/sandbox/freezer.h"

#include <errno.h>
#include <event2/event.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "backends/linux/cgroup.h"
#include "backends/linux/program.h"
#include "base/clock.h"
#include "base/coroutine.h"
#include "base/mem.h"
#include "base/timer.h"

enum { SETTLE_MS = 200, PASSES_MAX = 200, RETRY_MS = 10 };

struct held_thread {
	pid_t tid;
	bool stopped;
	int signo; /* A signal that it was about to get. */
};

struct freezer {
	bool cgroup_tried, has_cgroup, by_cgroup;
	struct held_thread *threads;
	size_t count, room;
	struct event *retry; /* A thread can be let go only once it has stopped. */
};

/* Returns false once the thread is gone. */
static bool poll_thread(struct held_thread *t)
{
	int status;
	pid_t got = waitpid(t->tid, &status, __WALL | WNOHANG);

	if (got > 0 && WIFSTOPPED(status)) {
		t->stopped = true;
		t->signo = status >> 16 ? 0 : WSTOPSIG(status);
		return true;
	}
	return got == 0;
}

static void release(UNUSED int fd, UNUSED short what, void *arg)
{
	struct freezer *f = arg;

	for (size_t i = f->count; i--;) {
		struct held_thread *t = &f->threads[i];

		if (!poll_thread(t) ||
		    (t->stopped && ptrace(PTRACE_DETACH, t->tid, 0L, (long)t->signo) == 0))
			*t = f->threads[--f->count];
	}
	if (f->count)
		timer_start(f->retry, RETRY_MS);
}

static struct freezer *freezer_of(struct sandbox *box)
{
	if (!box->freezer) {
		box->freezer = xcalloc(1, sizeof *box->freezer);
		box->freezer->retry = evtimer_new(box->loop, release, box->freezer);
	}
	return box->freezer;
}

/* A thread that has a debugger inside the sandbox cannot have a second, and a zombie needs none. */
static bool excused(pid_t tid)
{
	char status[2048];

	return !program_read(tid, "status", status, sizeof status) ||
	       program_status(status, "TracerPid:").text[0] != '0' ||
	       program_status(status, "State:").text[0] == 'Z';
}

/* Returns how many threads it newly took hold of. */
static int seize_all(struct sandbox *box, struct freezer *f, struct err *e)
{
	AUTO_PIDS struct pids processes = { 0 }, threads = { 0 };
	int seized = 0;

	process_tree_descendants(box->pid, &processes);
	for (size_t i = 0; i < processes.count; i++)
		process_tree_threads(processes.items[i], &threads);
	for (size_t i = 0; i < threads.count; i++) {
		pid_t tid = threads.items[i];

		if (ptrace(PTRACE_SEIZE, tid, 0L, 0L) < 0) {
			if (errno == EPERM && box->row->contains && !excused(tid))
				return err_set(
					e, 0,
					"this user has no cgroup, and ptrace is forbidden; start "
					"bellglass under `systemd-run --user --scope`");
			continue;
		}
		ptrace(PTRACE_INTERRUPT, tid, 0L, 0L);
		f->threads = xgrow(f->threads, &f->room, f->count, sizeof *f->threads);
		f->threads[f->count++].tid = tid;
		seized++;
	}
	return seized;
}

/* One that has not stopped by the deadline is asleep in the kernel, and stops on its way out. */
static void await_stops(struct freezer *f, int64_t deadline)
{
	for (size_t i = 0; i < f->count; i++) {
		struct held_thread *t = &f->threads[i];

		while (!t->stopped && poll_thread(t) && !t->stopped && clock_left(deadline) > 0)
			coroutine_wait(-1, 0, 1);
	}
}

int freezer_trace(struct sandbox *box, struct err *e)
{
	struct freezer *f = freezer_of(box);
	int64_t deadline = clock_ms() + SETTLE_MS;
	int seized = 1;

	event_del(f->retry);
	for (int pass = 0; seized > 0 && pass < PASSES_MAX; pass++) {
		seized = seize_all(box, f, e);
		await_stops(f, deadline);
	}
	if (seized == 0)
		return 0;
	release(-1, 0, f);
	return seized < 0 ? -1 : err_set(e, 0, "its programs fork faster than they can be stopped");
}

/* Moving a process takes milliseconds, so the cgroup is made and filled only when first needed. */
static int move_in(struct sandbox *box, struct err *e)
{
	AUTO_PIDS struct pids moved = { 0 };

	for (size_t before = 1; before != moved.count;) {
		AUTO_PIDS struct pids all = { 0 };

		before = moved.count;
		sandbox_processes(box, &all);
		for (size_t i = 0; i < all.count; i++) {
			if (pids_has(&moved, all.items[i]))
				continue;
			if (cgroup_add(box->cgroup, all.items[i], e) < 0 && e->code != ESRCH)
				return -1;
			pids_add(&moved, all.items[i]);
		}
	}
	return 0;
}

static bool try_cgroup(struct sandbox *box)
{
	struct err ignored;

	if (box->cgroup)
		return cgroup_can_freeze(box->cgroup);
	box->cgroup = cgroup_new(&(struct limits){ 0 }, NULL, &ignored);
	if (!box->cgroup || !cgroup_can_freeze(box->cgroup))
		return false;
	/* Whatever joins a frozen cgroup stops forking, so the moving comes to an end. */
	if (cgroup_freeze(box->cgroup, &ignored) == 0 && move_in(box, &ignored) == 0)
		return true;
	cgroup_thaw(box->cgroup);
	return false;
}

int freezer_freeze(struct sandbox *box, struct err *e)
{
	struct freezer *f = freezer_of(box);
	/* A cgroup never gets frozen while one of its calls waits for the user. */
	bool waiting = box->nesting_calls.len > 0;

	if (!f->cgroup_tried && !waiting)
		f->has_cgroup = try_cgroup(box);
	f->cgroup_tried |= !waiting;
	f->by_cgroup = f->has_cgroup && !waiting;
	return f->by_cgroup ? cgroup_freeze(box->cgroup, e) : freezer_trace(box, e);
}

void freezer_thaw(struct sandbox *box)
{
	if (box->freezer->by_cgroup)
		cgroup_thaw(box->cgroup);
	else
		release(-1, 0, box->freezer);
}

void freezer_free(struct sandbox *box)
{
	struct freezer *f = mem_take(&box->freezer);
	int64_t deadline = clock_ms() + 2000;

	if (!f)
		return;
	for (size_t i = 0; i < f->count; i++)
		if (poll_thread(&f->threads[i]))
			kill(f->threads[i].tid, SIGKILL);
	for (release(-1, 0, f); f->count && clock_left(deadline) > 0; release(-1, 0, f))
		coroutine_wait(-1, 0, 1);
	event_free(f->retry);
	free(f->threads);
	free(f);
}

/*
 * A pod has no cgroup of its own to freeze, so its tasks get SIGSTOP. A shell that saw its job stop
 * would put it in the background. So a parent stops before its children, and goes on after them.
 */
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "backends/guest/pod/private.h"
#include "backends/linux/program.h"
#include "base/clock.h"

enum { FREEZE_MS = 5000, STOP_MS = 200, PAUSE_US = 200 };

static bool runs(pid_t pid)
{
	char status[512];

	program_read(pid, "status", status, sizeof status);
	return !strchr("TtZX", program_status(status, "State:").text[0]);
}

/* One that waits in vfork, or for a disk, stops as soon as it comes back. */
static void stop(struct freeze *f, pid_t pid, int64_t deadline)
{
	int64_t soon = clock_ms() + STOP_MS;

	if (kill(pid, SIGSTOP) < 0)
		return;
	pids_add(&f->stopped, pid);
	while (runs(pid) && clock_left(soon) && clock_left(deadline))
		usleep(PAUSE_US);
}

/* A task that gets away can change only the pod's copy: the host takes no file while frozen. */
void freeze_tasks(struct freeze *f)
{
	int64_t deadline = clock_ms() + FREEZE_MS;
	size_t before;

	f->frozen = true;
	do {
		AUTO_PIDS struct pids all = { 0 };

		before = f->stopped.count;
		process_tree_descendants(getpid(), &all);
		for (size_t i = 0; i < all.count; i++)
			if (!pids_has(&f->stopped, all.items[i]) && runs(all.items[i]))
				stop(f, all.items[i], deadline);
	} while (f->stopped.count > before && clock_left(deadline));
}

void freeze_thaw(struct freeze *f)
{
	if (f->for_good)
		return;
	while (f->stopped.count)
		kill(f->stopped.items[--f->stopped.count], SIGCONT);
	f->frozen = false;
}

/* Runs on the host and outlives the supervisor, so that even kill -9 leaves no cgroup behind. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>

#include "backends/guest/init.h"
#include "backends/linux/process_tree.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"

static void kill_members(const char *path)
{
	AUTO_FREE char *name = xasprintf("%s/cgroup.procs", path);
	AUTO_PIDS struct pids members = { 0 };

	pids_read(&members, name);
	for (size_t i = 0; i < members.count; i++)
		kill(members.items[i], SIGKILL);
}

int sweep_cgroups(char **paths)
{
	sigset_t all;
	char byte;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	fd_read_full(STDIN_FILENO, &byte, 1);
	int64_t deadline = clock_ms() + 10000;

	for (; *paths; paths++) {
		while (rmdir(*paths) < 0 && errno == EBUSY && clock_left(deadline) > 0) {
			kill_members(*paths);
			poll(NULL, 0, 2);
		}
	}
	return 0;
}

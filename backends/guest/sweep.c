/* Runs on the host and outlives the supervisor, so that even kill -9 leaves no cgroup behind. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>

#include "backends/guest/init.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"

static void kill_members(const char *path)
{
	AUTO_FREE char *name = xasprintf("%s/cgroup.procs", path);
	FILE *file = fopen(name, "re");
	char word[16];

	if (!file)
		return;
	while (fscanf(file, "%15s", word) == 1) {
		pid_t pid = (pid_t)strtol(word, NULL, 10);

		if (pid > 0)
			kill(pid, SIGKILL);
	}
	fclose(file);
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

/* bellglass-init. Its channel to the supervisor is its standard input and output. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backends/guest/init.h"
#include "backends/guest/vm/vm_init.h"
#include "backends/linux/process_tree.h"
#include "base/mem.h"

static int copy_of(int fd)
{
	return fcntl(fd, F_DUPFD_CLOEXEC, 3);
}

static int run_socket(UNUSED char **args)
{
	return init_serve(copy_of(STDIN_FILENO), -1, NULL);
}

static int serve_stream(int in, int out)
{
	return init_serve(in, out, NULL);
}

static int run_stream(UNUSED char **args)
{
	return serve_stream(copy_of(STDIN_FILENO), copy_of(STDOUT_FILENO));
}

static int run_machine(char **args)
{
	return vm_init_run(args, serve_stream);
}

static int run_pod(char **args)
{
	return pod_init_run(args, init_serve_pod);
}

static void dawdle(UNUSED void *init)
{
	usleep(GUEST_SLOW_MS * 1000);
}

static int run_slow(UNUSED char **args)
{
	return init_serve(copy_of(STDIN_FILENO), -1, dawdle);
}

/* With no pid namespace to do it, orphans are collected and ended by hand. */
static int run_reaper(char **args)
{
	if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
		return 1;
	int status = run_socket(args);

	for (;;) {
		AUTO_PIDS struct pids left = { 0 };
		bool killed = false;

		process_tree_descendants(getpid(), &left);
		for (size_t i = 0; i < left.count; i++)
			killed |= kill(left.items[i], SIGKILL) == 0;
		if (!killed || wait(NULL) < 0)
			return status;
		while (waitpid(-1, NULL, WNOHANG) > 0)
			;
	}
}

/* As pid 1, keeps namespaces alive until standard input ends. The kernel reaps its orphans. */
static int run_hold(UNUSED char **args)
{
	char byte;

	signal(SIGCHLD, SIG_IGN);
	return read(STDIN_FILENO, &byte, 1) < 0;
}

static const struct mode {
	const char *name;
	int (*run)(char **args);
} modes[] = {
	{ "socket", run_socket },  { "stream", run_stream },   { "reaper", run_reaper },
	{ "hold", run_hold },      { "machine", run_machine }, { "pod", run_pod },
	{ "join", pod_init_join }, { "sweep", sweep_cgroups }, { "filtered", confine_program },
	{ "jail", jail_serve },    { "slow", run_slow },
};

int main(int argc, char **argv)
{
	prctl(PR_SET_NAME, "bellglass-init");
	for (size_t i = 0; argc > 1 && i < COUNT(modes); i++)
		if (strcmp(argv[1], modes[i].name) == 0)
			return modes[i].run(argv + 2);
	fputs("bellglass-init is the first process of a sandbox; run bellglass instead\n", stderr);
	return 2;
}

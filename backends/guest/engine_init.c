/* Pid 1 of an engine jail. It keeps capabilities that its programs lack, which keeps them out. */
#include <fcntl.h>
#include <linux/capability.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "backends/guest/init.h"
#include "base/fd.h"
#include "base/mem.h"

enum { FIRST_FD = 3, HIGH_FD = 64 };

static int keep_capabilities(uint32_t kept)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { { kept, kept, 0 } };

	for (int cap = 0; cap < 64; cap++)
		if (!((uint64_t)kept >> cap & 1) && prctl(PR_CAPBSET_DROP, cap, 0, 0, 0) < 0 &&
		    errno != EINVAL)
			return -1;
	return (int)syscall(SYS_capset, &header, sets);
}

static int become(const struct engine_run *run, struct err *e)
{
	const struct engine_limits *limits = &run->limits;
	const char *program = run->argv.items[0];
	struct rlimit files;

	for (size_t i = 0; i < run->fd_count; i++)
		run->fds[i].is.fd = fcntl(run->fds[i].is.fd, F_DUPFD_CLOEXEC, HIGH_FD);
	for (size_t i = 0; i < run->fd_count; i++)
		if (dup2(run->fds[i].is.fd, FIRST_FD + (int)i) < 0)
			return err_set(e, errno, "hand %s its descriptors", program);
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	signal(SIGCHLD, SIG_DFL);
	if (limits->drops && keep_capabilities(limits->capabilities) < 0)
		return err_set(e, errno, "drop capabilities");
	if (confine_with(limits->filter) < 0 || confine_with(limits->second_filter) < 0)
		return err_set(e, errno, "load the engine's system call filter");
	execve(program, run->argv.items, limits->env.items);
	return err_set(e, errno, "run %s", program);
}

static void on_run(void *arg, struct message *m)
{
	struct channel *host = *(struct channel **)arg;
	AUTO_FD int heard = -1, said = -1;
	struct err e;
	pid_t pid = fd_pipe(&heard, &said) < 0 ? -1 : fork();

	if (pid == 0) {
		said = fcntl(said, F_DUPFD_CLOEXEC, 2 * HIGH_FD);
		become(m->body, &e);
		fd_write_all(said, &e, sizeof e);
		_exit(125);
	}
	if (pid < 0)
		err_set(&e, errno, "start a program of the engine's");
	fd_drop(&said);
	if (pid < 0 || fd_read_full(heard, &e, sizeof e) > 0)
		channel_refuse(host, m->call, &e);
	else
		channel_reply(host, m->call, MESSAGE(done, 0));
}

static void on_signal(void *arg, struct message *m)
{
	int number = ((struct engine_signal *)m->body)->number;

	if (kill(-1, number) == 0 && number == SIGKILL)
		waitpid(-1, NULL, 0); /* With SIGCHLD ignored, until none is left. */
	channel_reply(*(struct channel **)arg, m->call, MESSAGE(done, 0));
}

static void on_closed(UNUSED void *arg, UNUSED const struct err *why)
{
	_exit(0);
}

int jail_serve(char **args)
{
	static const struct handler handlers[] = { { engine_run_layout, on_run },
						   { engine_signal_layout, on_signal },
						   { 0 } };
	static const struct channel_owner owner = { .handlers = handlers, .closed = on_closed };
	int sock = args[0] ? (int)strtol(args[0], NULL, 10) : -1;
	struct channel *host;

	/* Anywhere else, its kill would reach every process of the user's. */
	if (getpid() != 1 || fcntl(sock, F_SETFD, FD_CLOEXEC) < 0)
		return 2;
	prctl(PR_SET_NAME, "bellglass-jail");
	signal(SIGCHLD, SIG_IGN);
	host = channel_new(sock, &owner, &host);
	for (;;)
		channel_pump(host, -1);
}

/* The guest init proper, in a pid namespace and a cgroup that leave the VM init out. */
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "backends/guest/vm/vm_init.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"

#define GROUP "/cgroup/tasks"
enum { FREEZE_MS = 5000 };

static int make_group(uint32_t pids, struct err *e)
{
	static const char *const controllers[] = { "+cpu", "+io", "+memory", "+pids" };
	AUTO_FREE char *most = xasprintf("%u", pids);

	/* With these, if the kernel has them, a container inside can be given limits. */
	for (size_t i = 0; i < COUNT(controllers); i++)
		boot_write("/cgroup/cgroup.subtree_control", controllers[i], &(struct err){ 0 });
	if (boot_make_dirs(GROUP, e) < 0)
		return -1;
	if (pids && boot_write(GROUP "/pids.max", most, e) < 0)
		return err_wrap(e, "limit its processes");
	return 0;
}

static int open_channel(enum transport by, struct err *e)
{
	AUTO_FD int ours = -1, theirs = -1;

	if (by == BY_SERIAL)
		return boot_connect(by, PORT_GUEST_CHANNEL, e);
	pid_t relay = fd_pair(&ours, &theirs) < 0 ? -1 : fork();

	if (relay == 0) {
		fd_close_others(&theirs, 1);
		boot_relay(theirs);
		_exit(0);
	}
	return relay < 0 ? err_set(e, errno, "start its relay") : fd_take(&ours);
}

static _Noreturn void become_init(const struct machine_setup *setup, vm_serve *serve, int host,
				  int report)
{
	struct err e;

	fd_close_others((int[]){ host, report }, 2);
	umask(022);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 1 << 16, 1 << 19 });
	if (boot_write(GROUP "/cgroup.procs", "0", &e) < 0 || root_enter(setup, &e) < 0) {
		fd_write_all(report, &e, sizeof e);
		_exit(1);
	}
	close(report);
	_exit(serve(host, fcntl(host, F_DUPFD_CLOEXEC, 3)));
}

int tasks_start(const struct machine_setup *setup, enum transport by, vm_serve *serve,
		struct err *e)
{
	AUTO_FD int host = make_group(setup->pids, e) < 0 ? -1 : open_channel(by, e);
	AUTO_FD int heard = -1, said = -1;

	if (host < 0)
		return -1;
	long pid =
		fd_pipe(&heard, &said) < 0
			? -1
			: syscall(SYS_clone, CLONE_NEWNS | CLONE_NEWPID | SIGCHLD, 0L, 0L, 0L, 0L);

	if (pid == 0)
		become_init(setup, serve, host, said);
	if (pid < 0)
		return err_set(e, errno, "start its init");
	fd_drop(&said);
	return fd_read_full(heard, e, sizeof *e) > 0 ? -1 : 0;
}

/* A task that will not stop is held by the host, which pauses the whole machine next. */
int tasks_freeze(bool frozen, struct err *e)
{
	AUTO_FD int events = frozen ? open(GROUP "/cgroup.events", O_RDONLY | O_CLOEXEC) : -1;
	int64_t deadline = clock_ms() + FREEZE_MS;
	char text[64] = "";

	if (boot_write(GROUP "/cgroup.freeze", frozen ? "1" : "0", e) < 0)
		return -1;
	while (frozen && pread(events, text, sizeof text - 1, 0) > 0 && !strstr(text, "frozen 1") &&
	       clock_left(deadline))
		fd_wait(events, POLLPRI, clock_left(deadline));
	return 0;
}

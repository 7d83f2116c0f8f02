#include "base/jail.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/fs.h>
#include <linux/netlink.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/fd.h"
#include "base/jail_move.h"
#include "base/landlock.h"
#include "base/mem.h"

enum { NOBODY = 65534 };

#define CALL(name) SCMP_SYS(name)

/* A call that this architecture lacks has a negative number, and is passed over. */
static const int always[] = {
	CALL(read),
	CALL(write),
	CALL(readv),
	CALL(writev),
	CALL(pread64),
	CALL(pwrite64),
	CALL(lseek),
	CALL(close),
	CALL(close_range),
	CALL(dup),
	CALL(dup2),
	CALL(dup3),
	CALL(fcntl),
	CALL(fstat),
	CALL(newfstatat),
	CALL(ftruncate),
	CALL(fallocate),
	CALL(pipe),
	CALL(pipe2),
	CALL(memfd_create),
	CALL(eventfd2),
	CALL(timerfd_create),
	CALL(timerfd_settime),
	CALL(signalfd4),
	CALL(sendmsg),
	CALL(recvmsg),
	CALL(sendto),
	CALL(recvfrom),
	CALL(shutdown),
	CALL(getsockopt),
	CALL(setsockopt),
	CALL(getsockname),
	CALL(getpeername),
	CALL(poll),
	CALL(ppoll),
	CALL(epoll_create1),
	CALL(epoll_ctl),
	CALL(epoll_wait),
	CALL(epoll_pwait),
	CALL(epoll_pwait2),
	CALL(brk),
	CALL(mmap),
	CALL(munmap),
	CALL(mremap),
	CALL(mprotect),
	CALL(madvise),
	CALL(mlock),
	CALL(munlock),
	CALL(futex),
	CALL(sched_yield),
	CALL(sched_getaffinity),
	CALL(rt_sigaction),
	CALL(rt_sigprocmask),
	CALL(rt_sigreturn),
	CALL(sigaltstack),
	CALL(restart_syscall),
	CALL(clock_gettime),
	CALL(clock_getres),
	CALL(clock_nanosleep),
	CALL(nanosleep),
	CALL(gettimeofday),
	CALL(time),
	CALL(getrandom),
	CALL(getpid),
	CALL(getppid),
	CALL(gettid),
	CALL(getuid),
	CALL(geteuid),
	CALL(getgid),
	CALL(getegid),
	CALL(uname),
	CALL(sysinfo),
	CALL(getrusage),
	CALL(exit),
	CALL(exit_group),
};

static const int for_reading[] = {
	CALL(open),
	CALL(openat),
	CALL(openat2),
	CALL(stat),
	CALL(lstat),
	CALL(statx),
	CALL(access),
	CALL(faccessat),
	CALL(faccessat2),
	CALL(readlink),
	CALL(readlinkat),
	CALL(getdents64),
	CALL(getcwd),
	CALL(fchdir),
	CALL(statfs),
	CALL(fstatfs),
	CALL(fadvise64),
	CALL(flock),
	CALL(inotify_init1),
	CALL(inotify_add_watch),
	CALL(inotify_rm_watch),
};

static const int for_writing[] = {
	CALL(mkdir),     CALL(mkdirat),   CALL(rmdir),           CALL(unlink),
	CALL(unlinkat),  CALL(rename),    CALL(renameat),        CALL(renameat2),
	CALL(link),      CALL(linkat),    CALL(symlink),         CALL(symlinkat),
	CALL(chmod),     CALL(fchmod),    CALL(fchmodat),        CALL(fchown),
	CALL(fchownat),  CALL(utimensat), CALL(umask),           CALL(fsync),
	CALL(fdatasync), CALL(syncfs),    CALL(sync_file_range), CALL(copy_file_range),
	CALL(sendfile),
};

static const int for_network[] = {
	CALL(accept), CALL(accept4), CALL(connect), CALL(bind), CALL(sendmmsg), CALL(recvmmsg),
};

static const int for_serving_files[] = {
	CALL(mknodat),   CALL(pwritev2),     CALL(getxattr),          CALL(setxattr),
	CALL(listxattr), CALL(removexattr),  CALL(sched_setaffinity), CALL(fgetxattr),
	CALL(fsetxattr), CALL(fremovexattr),
};

static const int for_attributes[] = { CALL(flistxattr),   CALL(fgetxattr), CALL(fsetxattr),
				      CALL(fremovexattr), CALL(listxattr), CALL(getxattr) };

static const int for_moving[] = { CALL(readlink), CALL(readlinkat), CALL(statx), CALL(renameat2),
				  CALL(linkat) };

static const int for_threads[] = { CALL(set_robust_list), CALL(rseq) };

struct filter {
	scmp_filter_ctx rules;
	int failure; /* The first, as a negative errno value. */
};

static void add_rule(struct filter *f, uint32_t action, int call, unsigned count,
		     const struct scmp_arg_cmp *tests)
{
	if (f->rules && f->failure == 0 && call >= 0)
		f->failure = seccomp_rule_add_array(f->rules, action, call, count, tests);
}

static void allow_all(struct filter *f, const int *calls, size_t count)
{
	for (size_t i = 0; i < count; i++)
		add_rule(f, SCMP_ACT_ALLOW, calls[i], 0, NULL);
}

static void allow_if(struct filter *f, int call, unsigned argument, uint32_t value)
{
	add_rule(f, SCMP_ACT_ALLOW, call, 1, &SCMP_CMP(argument, SCMP_CMP_EQ, value, 0));
}

static void allow_basics(struct filter *f)
{
	allow_all(f, always, COUNT(always));
	allow_if(f, CALL(ioctl), 1, FIONREAD);
	allow_if(f, CALL(ioctl), 1, FIONBIO);
	allow_if(f, CALL(ioctl), 1, TIOCOUTQ);
	allow_if(f, CALL(ioctl), 1, TIOCSWINSZ);
	allow_if(f, CALL(prlimit64), 0, 0);
	allow_if(f, CALL(tgkill), 0, (uint32_t)getpid()); /* For abort. */
}

static void allow_network(struct filter *f)
{
	const struct scmp_arg_cmp routing[] = {
		SCMP_A0(SCMP_CMP_EQ, AF_NETLINK, 0),
		SCMP_A2(SCMP_CMP_EQ, NETLINK_ROUTE, 0),
	};

	allow_all(f, for_network, COUNT(for_network));
	add_rule(f, SCMP_ACT_ALLOW, CALL(splice), 0, NULL);
	allow_if(f, CALL(socket), 0, AF_INET);
	allow_if(f, CALL(socket), 0, AF_INET6);
	add_rule(f, SCMP_ACT_ALLOW, CALL(socket), COUNT(routing), routing);
}

static void allow_threads(struct filter *f)
{
	allow_all(f, for_threads, COUNT(for_threads));
	add_rule(f, SCMP_ACT_ALLOW, CALL(clone), 1,
		 &SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD));
	/* Its flags are out of a filter's reach. ENOSYS makes libc fall back to clone. */
	add_rule(f, SCMP_ACT_ERRNO(ENOSYS), CALL(clone3), 0, NULL);
}

static struct filter begin_filter(void)
{
	struct filter f = { .rules = seccomp_init(SCMP_ACT_ERRNO(EPERM)) };

	allow_basics(&f);
	return f;
}

static int load_filter(struct filter *f, struct err *e)
{
	if (!f->rules)
		return err_set(
			e, 0, "this kernel has no seccomp filters; it needs CONFIG_SECCOMP_FILTER");
	if (f->failure == 0)
		f->failure = seccomp_load(f->rules);
	seccomp_release(f->rules);
	return f->failure < 0 ? err_set(e, -f->failure, "load the jail's seccomp filter") : 0;
}

static int limit_calls(const struct jail *jail, struct err *e)
{
	struct filter f = begin_filter();

	if (jail->read || jail->write)
		allow_all(&f, for_reading, COUNT(for_reading));
	if (jail->write) {
		allow_all(&f, for_writing, COUNT(for_writing));
		allow_if(&f, CALL(ioctl), 1, FICLONE);
	}
	if (jail->grants & JAIL_NETWORK)
		allow_network(&f);
	if (jail->grants & JAIL_ACCEPT)
		add_rule(&f, SCMP_ACT_ALLOW, CALL(accept4), 0, NULL);
	if (jail->grants & JAIL_PAIRS)
		allow_if(&f, CALL(socketpair), 1, SOCK_STREAM | SOCK_CLOEXEC);
	if (jail->grants & JAIL_FILE_SERVER)
		allow_all(&f, for_serving_files, COUNT(for_serving_files));
	if (jail->grants & JAIL_PARENT) {
		add_rule(&f, SCMP_ACT_ALLOW, CALL(wait4), 0, NULL);
		allow_if(&f, CALL(kill), 0, 0);
	}
	if (jail->grants & JAIL_ATTRIBUTES)
		allow_all(&f, for_attributes, COUNT(for_attributes));
	if (jail->grants & JAIL_THREADS)
		allow_threads(&f);
	return load_filter(&f, e);
}

static int limit_files(const struct jail *jail, struct err *e)
{
	AUTO_FD int ruleset = landlock_begin(e);

	if (ruleset < 0)
		return -1;
	for (size_t i = 0; jail->read && jail->read[i]; i++)
		if (landlock_allow(ruleset, jail->read[i], LANDLOCK_READ, e) < 0)
			return -1;
	for (size_t i = 0; jail->write && jail->write[i]; i++)
		if (landlock_allow(ruleset, jail->write[i], LANDLOCK_WRITE, e) < 0)
			return -1;
	return landlock_enforce(ruleset, e);
}

static int become_nobody(struct err *e)
{
	pid_t parent = getppid();
	int signo = 0;

	prctl(PR_GET_PDEATHSIG, &signo);
	if (setgroups(0, NULL) < 0 || setresgid(NOBODY, NOBODY, NOBODY) < 0 ||
	    setresuid(NOBODY, NOBODY, NOBODY) < 0) {
		/* Root of a user namespace with one id: there is nobody to become. */
		return errno == EPERM || errno == EINVAL ? 0 : err_set(e, errno, "give up root");
	}
	/* A change of user clears the parent-death signal. */
	if (prctl(PR_SET_PDEATHSIG, signo) < 0 || getppid() != parent)
		return err_set(e, 0, "the parent process has gone");
	return 0;
}

static int limit_user(const struct jail *jail, struct err *e)
{
	const uint32_t over_files = 1U << CAP_CHOWN | 1U << CAP_DAC_OVERRIDE |
				    1U << CAP_DAC_READ_SEARCH | 1U << CAP_FOWNER |
				    1U << CAP_FSETID | 1U << CAP_LEASE;
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct held[2] = { 0 }, kept[2] = { 0 };

	if (jail->grants & JAIL_KEEP_USER && syscall(SYS_capget, &header, held) == 0)
		kept[0].effective = kept[0].permitted = held[0].permitted & over_files;
	else if (geteuid() == 0 && become_nobody(e) < 0)
		return -1;
	if (syscall(SYS_capset, &header, kept) < 0)
		return err_set(e, errno, "drop capabilities");
	if (setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 }) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0)
		return err_set(e, errno, "turn off core dumps");
	return 0;
}

static int confine_mover(const struct jail *jail, struct err *e)
{
	if (limit_user(jail, e) < 0)
		return -1;
	struct filter f = begin_filter();

	allow_all(&f, for_moving, COUNT(for_moving));
	allow_if(&f, CALL(openat), 2, JAIL_MOVER_OPEN);
	return load_filter(&f, e);
}

int jail_enter(const struct jail *jail, struct err *e)
{
	if (jail->write && landlock_bars_moves()) {
		int mover = jail_mover_start(jail, confine_mover, e);

		if (mover < 0)
			return -1;
		jail_move_through(mover);
	}
	/*
	 * Paths come first, while root can still open them. With none, seccomp refuses every open.
	 */
	if ((jail->read || jail->write) && limit_files(jail, e) < 0)
		return -1;
	return limit_user(jail, e) < 0 ? -1 : limit_calls(jail, e);
}

#include "backends/linux/cgroup.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "backends/linux/cgroup_parent.h"
#include "base/child.h"
#include "base/clock.h"
#include "base/coroutine.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"

enum { PERIOD_US = 100000, FREEZE_MS = 5000 };

struct cgroup {
	char name[32];
	struct strv dirs;
	const char *unified; /* One of dirs, or NULL. */
	pid_t sweeper;
	int lifeline; /* The sweeper sets to work when this closes. */
};

static bool has_word(const char *list, const char *word)
{
	AUTO_STRV struct strv words = { 0 };

	strv_split(&words, list, ", \n");
	return strv_has(&words, word);
}

/* This process's group for a version 1 controller, or with "" in the unified hierarchy. */
static char *own_group(const char *controller)
{
	AUTO_BUF struct buf text = { 0 };
	AUTO_STRV struct strv lines = { 0 };
	struct err ignored;

	file_read(AT_FDCWD, "/proc/self/cgroup", 1 << 16, &text, &ignored);
	strv_split(&lines, buf_text(&text), "\n");
	for (size_t i = 0; i < lines.count; i++) {
		char *names = strchr(lines.items[i], ':');
		char *path = names ? strchr(++names, ':') : NULL;

		if (!path)
			continue;
		*path++ = '\0';
		if (*controller ? !has_word(names, controller) : *names != '\0')
			continue;
		if (!*controller && access(CGROUPS "/cgroup.procs", F_OK) < 0)
			controller = "unified";
		return xasprintf(CGROUPS "%s%s%s", *controller ? "/" : "", controller,
				 path[1] ? path : "");
	}
	return NULL;
}

static const char *make_below(struct cgroup *g, const char *parent, struct err *e)
{
	AUTO_FREE char *procs = xasprintf("%s/cgroup.procs", parent);
	AUTO_FREE char *dir = xasprintf("%s/%s", parent, g->name);

	if (access(procs, W_OK) < 0 || mkdir(dir, 0755) < 0) {
		err_set(e, errno, "make a cgroup in %s", parent);
		return NULL;
	}
	strv_add(&g->dirs, dir);
	return g->dirs.items[g->dirs.count - 1];
}

static int make_unified(struct cgroup *g, const struct strv *controllers, struct err *e)
{
	AUTO_FREE char *own = own_group("");

	if (!own)
		return err_set(e, 0, "this system has no cgroup v2");
	AUTO_FREE char *parent = cgroup_parent(own, controllers, e);

	g->unified = parent ? make_below(g, parent, e) : NULL;
	return g->unified ? 0 : -1;
}

PRINTF(4, 5) static int set(struct err *e, const char *dir, const char *file, const char *fmt, ...)
{
	AUTO_FREE char *path = xasprintf("%s/%s", dir, file);
	va_list args;

	va_start(args, fmt);
	AUTO_FREE char *text = xvasprintf(fmt, args);
	va_end(args);
	return file_poke(AT_FDCWD, path, text, e);
}

/* A limit to write into a group. */
struct order {
	const char *dir;
	bool unified;
	int64_t amount;
	const char *disk;
};

/*
 * Swap counts too, or the limit would only slow a program down. Not every kernel accounts for it.
 */
static int set_memory(const struct order *o, struct err *e)
{
	if (set(e, o->dir, o->unified ? "memory.max" : "memory.limit_in_bytes", "%" PRId64,
		o->amount) < 0)
		return -1;
	int result = o->unified
			     ? set(e, o->dir, "memory.swap.max", "0")
			     : set(e, o->dir, "memory.memsw.limit_in_bytes", "%" PRId64, o->amount);

	return result < 0 && e->code != ENOENT ? -1 : 0;
}

static int set_cpus(const struct order *o, struct err *e)
{
	int64_t quota = o->amount * PERIOD_US / 1000;

	return o->unified ? set(e, o->dir, "cpu.max", "%" PRId64 " %d", quota, PERIOD_US)
			  : set(e, o->dir, "cpu.cfs_quota_us", "%" PRId64, quota);
}

static int set_pids(const struct order *o, struct err *e)
{
	return set(e, o->dir, "pids.max", "%" PRId64, o->amount);
}

/* The kernel throttles whole disks, not partitions. */
static char *whole_disk(const char *path, struct err *e)
{
	AUTO_BUF struct buf numbers = { 0 };
	struct stat st = { 0 };

	stat(path, &st);
	AUTO_FREE char *device =
		xasprintf("/sys/dev/block/%u:%u", major(st.st_dev), minor(st.st_dev));
	AUTO_FREE char *partition = xasprintf("%s/partition", device);
	AUTO_FREE char *file =
		xasprintf("%s/%sdev", device, access(partition, F_OK) == 0 ? "../" : "");

	if (file_read(AT_FDCWD, file, 64, &numbers, e) < 0 || !numbers.len) {
		err_set(e, 0, "%s is not on a block device", path);
		return NULL;
	}
	return xstrdup(text_trim(numbers.data));
}

static int set_io(const struct order *o, struct err *e)
{
	AUTO_FREE char *disk = whole_disk(o->disk, e);

	if (!disk)
		return -1;
	if (o->unified)
		return set(e, o->dir, "io.max", "%s rbps=%" PRId64 " wbps=%" PRId64, disk,
			   o->amount, o->amount);
	if (set(e, o->dir, "blkio.throttle.read_bps_device", "%s %" PRId64, disk, o->amount) < 0)
		return -1;
	return set(e, o->dir, "blkio.throttle.write_bps_device", "%s %" PRId64, disk, o->amount);
}

static const struct controller {
	const char *option, *version1, *unified;
	int (*set)(const struct order *o, struct err *e);
} controllers[] = {
	{ "--memory", "memory", "memory", set_memory },
	{ "--cpus", "cpu", "cpu", set_cpus },
	{ "--pids", "pids", "pids", set_pids },
	{ "--io", "blkio", "io", set_io },
};

static int make_groups(struct cgroup *g, const struct limits *limits, const char *disk,
		       struct err *e)
{
	const int64_t amounts[] = { limits->memory, limits->millicores, limits->pids, limits->io };
	AUTO_STRV struct strv wanted = { 0 };
	struct err no_unified;

	for (size_t i = 0; i < COUNT(controllers); i++) {
		AUTO_FREE char *version1 = own_group(controllers[i].version1);

		if (amounts[i] && !version1)
			strv_add(&wanted, controllers[i].unified);
	}
	make_unified(g, &wanted, &no_unified);
	for (size_t i = 0; i < COUNT(controllers); i++) {
		AUTO_FREE char *version1 = amounts[i] ? own_group(controllers[i].version1) : NULL;
		struct order o = { version1 ? make_below(g, version1, e) : g->unified, !version1,
				   amounts[i], disk };

		if (!amounts[i] || (o.dir && controllers[i].set(&o, e) == 0))
			continue;
		if (!o.dir && !version1)
			*e = no_unified;
		if (!o.dir)
			err_hint(e,
				 "run as root, or with cgroup v2 under `systemd-run --user --scope "
				 "-p Delegate=yes`");
		return err_wrap(e, "%s cannot be enforced", controllers[i].option);
	}
	if (g->dirs.count)
		return 0;
	*e = no_unified;
	return -1;
}

static int start_sweeper(struct cgroup *g, struct err *e)
{
	AUTO_FREE char *init = paths_program("bellglass-init", e);
	AUTO_STRV struct strv argv = { 0 };
	AUTO_FD int end = -1;

	if (!init)
		return -1;
	if (fd_pipe(&end, &g->lifeline) < 0)
		return err_set(e, errno, "make a pipe");
	strv_add_all(&argv, (char *[]){ "bellglass-init", "sweep", NULL });
	strv_add_all(&argv, g->dirs.items);
	g->sweeper = child_fork("bellglass-init", &end, 1, e);
	if (g->sweeper != 0)
		return g->sweeper < 0 ? -1 : 0;
	prctl(PR_SET_PDEATHSIG, 0);
	setsid();
	for (int fd = 0; fd < 3; fd++)
		dup2(end, fd);
	_exit(child_exec(init, argv.items, (char *[]){ NULL }));
}

struct cgroup *cgroup_new(const struct limits *limits, const char *disk, struct err *e)
{
	struct cgroup *g = xcalloc(1, sizeof *g);

	g->lifeline = -1;
	snprintf(g->name, sizeof g->name, "bellglass-%d-%x", getpid(), (unsigned)clock_ms());
	if (make_groups(g, limits, disk, e) == 0 && start_sweeper(g, e) == 0)
		return g;
	cgroup_free(g);
	return NULL;
}

void cgroup_free(struct cgroup *g)
{
	if (!g)
		return;
	/* A byte as well as the end: a forked child may hold a copy of the lifeline. */
	if (g->sweeper > 0 && fd_write_all(g->lifeline, "", 1) == 0)
		child_wait(g->sweeper, -1);
	else
		child_kill(g->sweeper);
	fd_drop(&g->lifeline);
	for (size_t i = 0; i < g->dirs.count; i++)
		rmdir(g->dirs.items[i]);
	strv_free(&g->dirs);
	free(g);
}

int cgroup_add(const struct cgroup *g, pid_t pid, struct err *e)
{
	for (size_t i = 0; g && i < g->dirs.count; i++)
		if (set(e, g->dirs.items[i], "cgroup.procs", "%d", pid) < 0)
			return -1;
	return 0;
}

bool cgroup_ran_out(const struct cgroup *g)
{
	AUTO_BUF struct buf events = { 0 };
	struct err ignored;

	for (size_t i = 0; g && i < g->dirs.count; i++) {
		const char *dir = g->dirs.items[i];
		AUTO_FREE char *path = xasprintf("%s/memory.%s", dir,
						 dir == g->unified ? "events" : "oom_control");

		file_read(AT_FDCWD, path, 4096, &events, &ignored);
	}
	const char *kills = strstr(buf_text(&events), "\noom_kill ");

	return kills && !text_starts(kills, "\noom_kill 0");
}

bool cgroup_refused_fork(const struct cgroup *g)
{
	AUTO_BUF struct buf events = { 0 };
	struct err ignored;

	for (size_t i = 0; g && i < g->dirs.count && !events.len; i++) {
		AUTO_FREE char *path = xasprintf("%s/pids.events", g->dirs.items[i]);

		file_read(AT_FDCWD, path, 4096, &events, &ignored);
	}
	return events.len && !text_starts(events.data, "max 0");
}

int64_t cgroup_own_memory(int64_t most)
{
	AUTO_FREE char *dir = own_group("memory");
	const char *file = dir ? "memory.limit_in_bytes" : "memory.max";

	if (!dir)
		dir = own_group("");
	while (dir && paths_within(dir, CGROUPS)) {
		AUTO_FREE char *child = dir;
		AUTO_FREE char *path = xasprintf("%s/%s", dir, file);
		AUTO_BUF struct buf text = { 0 };

		file_read(AT_FDCWD, path, 64, &text, &(struct err){ 0 });
		int64_t limit = strtoll(buf_text(&text), NULL, 10);

		if (limit > 0 && limit < most)
			most = limit;
		dir = paths_parent(child);
	}
	return most;
}

bool cgroup_can_freeze(const struct cgroup *g)
{
	return g->unified != NULL;
}

int cgroup_freeze(const struct cgroup *g, struct err *e)
{
	AUTO_FREE char *path = xasprintf("%s/cgroup.events", g->unified);
	AUTO_FD int events = open(path, O_RDONLY | O_CLOEXEC);
	int64_t deadline = clock_ms() + FREEZE_MS;

	if (set(e, g->unified, "cgroup.freeze", "1") < 0)
		return -1;
	/* The kernel spaces out its notices by 10 ms, and most freezes take far less. */
	do {
		char text[128] = "";

		if (pread(events, text, sizeof text - 1, 0) > 0 && strstr(text, "frozen 1"))
			return 0;
		coroutine_wait(events, POLLPRI, 1);
	} while (clock_left(deadline) > 0);
	cgroup_thaw(g);
	return err_set(e, 0, "a process is stuck in the kernel");
}

void cgroup_thaw(const struct cgroup *g)
{
	struct err ignored;

	set(&ignored, g->unified, "cgroup.freeze", "0");
}

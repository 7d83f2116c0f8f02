#include "backends/sandbox/runaway.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "backends/linux/cgroup.h"
#include "backends/linux/machine.h"
#include "backends/sandbox/guest_channel.h"
#include "backends/sandbox/tripwire.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/timer.h"
#include "base/units.h"

enum {
	SOONEST_MS = 100,
	LATEST_MS = 1000,
	FILL_RATE = 4 << 20, /* Bytes in a millisecond: about as fast as memory can be filled. */
	TRIP_MS = 10,
	HEAVY_WRITE = 4 << 20, /* Between two looks. */
};

/* A filesystem that the sandbox can fill. */
struct volume {
	int fd;
	char *path;
	dev_t device;
	bool in_memory, named;
	int64_t free; /* At the last look. */
};

struct sample {
	struct footprint *items; /* By pid. */
	size_t count;
};

struct runaway {
	struct sandbox *box;
	struct event *tick;
	struct tripwire *tripwire;
	struct volume *volumes;
	size_t volume_count, volume_room;
	struct sample last;
	int64_t pause_ms;     /* Between two looks. */
	int64_t memory, pids; /* What is for this file to keep, or 0. */
	bool forks_fail;      /* The kernel keeps `pids`. */
	bool named_pids, named_memory;
};

PRINTF(2, 3) static void say(const struct runaway *r, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	AUTO_FREE char *text = xvasprintf(fmt, args);
	va_end(args);
	if (r->box->hooks.notice)
		r->box->hooks.notice(r->box->hooks.arg, text);
}

static void end_process(const struct runaway *r, pid_t pid, const char *why)
{
	struct sandbox_program program = { 0 };

	program_describe(pid, &program);
	if (kill(pid, SIGKILL) == 0)
		say(r, "killed %s: %s", program.name, why);
}

static int by_pid(const void *a, const void *b)
{
	return ((const struct footprint *)a)->pid - ((const struct footprint *)b)->pid;
}

static struct sample take_sample(const struct pids *all)
{
	struct sample now = { xcalloc(all->count, sizeof *now.items), 0 };

	for (size_t i = 0; i < all->count; i++)
		now.count += machine_footprint(all->items[i], &now.items[now.count]);
	qsort(now.items, now.count, sizeof *now.items, by_pid);
	return now;
}

static void keep_pids(struct runaway *r, const struct sample *now)
{
	int64_t threads = 0;

	for (size_t i = 0; i < now->count; i++)
		threads += now->items[i].threads;
	if (r->pids && !r->forks_fail && threads > r->pids) {
		struct err why;

		err_set(&why, 0,
			"it passed its limit of %lld processes and threads; limit.share raises "
			"that",
			(long long)r->pids);
		guest_channel_fail(r->box, &why);
	}
	/* A fork that fails leaves no trace, and its parent may give up at once. */
	if (r->forks_fail && threads >= r->pids - r->pids / 10 && !r->named_pids) {
		r->named_pids = true;
		say(r,
		    "the sandbox has %lld processes and threads, and its limit is %lld; "
		    "limit.share "
		    "raises that",
		    (long long)threads, (long long)r->pids);
	}
}

/* Shared memory that is mapped may be those same files, so only the larger counts. */
static int64_t memory_of(const struct sample *now, int64_t in_files)
{
	int64_t anonymous = 0, shared = 0;

	for (size_t i = 0; i < now->count; i++) {
		anonymous += now->items[i].anonymous;
		shared += now->items[i].shared;
	}
	return anonymous + MAX(shared, in_files);
}

static struct footprint *largest(const struct runaway *r, const struct sample *now)
{
	struct footprint *most = NULL;

	for (struct footprint *f = now->items; f < now->items + now->count; f++)
		if (f->pid != r->box->pid &&
		    f->anonymous + f->shared > (most ? most->anonymous + most->shared : 0))
			most = f;
	return most;
}

/* Returns how much more the sandbox may take. */
static int64_t keep_memory(const struct runaway *r, struct sample *now, int64_t in_files)
{
	struct machine_memory machine = machine_memory();
	int64_t used = memory_of(now, in_files), spare = machine.spare - machine.total / 50;

	used = MIN(used, machine.held);
	/* A small sandbox is not why the machine is short of memory. */
	int64_t most = MIN(r->memory, MAX(used + spare, r->memory / 4));

	if (used <= most)
		return most - used;
	for (size_t i = 0; i < now->count; i++)
		machine_apportion(&now->items[i]);
	struct footprint *victim = largest(r, now);

	/* Files alone are no reason: killing frees none of them, and their size has a limit. */
	if (!victim || memory_of(now, in_files) <= most || memory_of(now, 0) < most / 10)
		return 0;
	struct err why;

	if (most < r->memory)
		err_set(&why, 0, "the machine is out of memory, and the sandbox has %s",
			units_show_size(used).text);
	else
		err_set(&why, 0,
			"the sandbox passed its memory limit of %s; limit.share raises that",
			units_show_size(most).text);
	end_process(r, victim->pid, why.text);
	return 0;
}

/* The guest's processes cannot be told apart from here, so all of them end, as under a cgroup. */
static int64_t keep_guest_memory(const struct runaway *r)
{
	int64_t room = r->memory - r->box->row->memory_used(r->box);
	struct err why;

	if (room >= 0)
		return room;
	err_set(&why, 0, "it passed its memory limit of %s; limit.share raises that",
		units_show_size(r->memory).text);
	guest_channel_fail(r->box, &why);
	return 0;
}

static void keep_floor(const struct runaway *r, const struct sample *now, const struct volume *v)
{
	int64_t most = HEAVY_WRITE;
	pid_t writer = 0;

	for (const struct footprint *f = now->items; f < now->items + now->count; f++) {
		const struct footprint *before =
			r->last.count ? bsearch(f, r->last.items, r->last.count, sizeof *f, by_pid)
				      : NULL;

		/* Only from a second look on: what it has reaped before is long written. */
		if (before && f->pid != r->box->pid && f->written - before->written > most) {
			most = f->written - before->written;
			writer = f->pid;
		}
	}
	AUTO_FREE char *why = xasprintf("it was filling the disk of %s, which has %s left; make "
					"room, or lower limit.disk-floor",
					v->path, units_show_size(v->free).text);

	if (writer)
		end_process(r, writer, why);
}

/* Returns how much more may be written to a disk, and adds up the files that are in memory. */
static int64_t keep_volumes(struct runaway *r, const struct sample *now, int64_t *in_files)
{
	int64_t room = INT64_MAX;

	for (struct volume *v = r->volumes; v < r->volumes + r->volume_count; v++) {
		struct statfs fs;

		if (fstatfs(v->fd, &fs) < 0 || !fs.f_blocks)
			continue;
		int64_t size = (int64_t)fs.f_blocks * fs.f_bsize, before = v->free;

		v->free = (int64_t)fs.f_bavail * fs.f_bsize;
		if (v->in_memory) {
			*in_files += size - v->free;
			if (!v->free && !v->named)
				say(r,
				    "%s in the sandbox is full, at its limit of %s; limit.share "
				    "raises that",
				    v->path, units_show_size(size).text);
			v->named |= !v->free;
			continue;
		}
		/* Half, so that where the guard can refuse a write, that comes first. */
		int64_t least = launch_disk_floor(r->box->plan->defaults.disk_floor, size) / 2;

		if (v->free < least && before - v->free > HEAVY_WRITE)
			keep_floor(r, now, v);
		if (least)
			room = MIN(room, v->free - least);
	}
	return room;
}

static void name_cgroups_limits(struct runaway *r)
{
	const struct limits *limits = &r->box->limits;

	if (limits->memory && !r->named_memory && cgroup_ran_out(r->box->cgroup)) {
		r->named_memory = true;
		say(r,
		    "a program was killed at the sandbox's memory limit of %s; --memory raises "
		    "that",
		    units_show_size(limits->memory).text);
	}
	if (limits->pids && !r->named_pids && cgroup_refused_fork(r->box->cgroup)) {
		r->named_pids = true;
		say(r,
		    "the sandbox reached its limit of %lld processes and threads; --pids raises "
		    "that",
		    (long long)limits->pids);
	}
}

static bool at_rest(const struct sample *a, const struct sample *b)
{
	for (size_t i = 0; a->count == b->count && i < a->count; i++)
		if (a->items[i].running || a->items[i].pid != b->items[i].pid ||
		    a->items[i].threads != b->items[i].threads)
			return false;
	return a->count == b->count;
}

/*
 * Nothing grows unless a process runs, so the next look waits for that. While processes come and
 * go it does not, since the timers are on those of now.
 */
static void on_tick(UNUSED int fd, UNUSED short what, void *arg)
{
	struct runaway *r = arg;
	AUTO_PIDS struct pids all = { 0 };
	int64_t began = clock_ms(), in_files = 0;

	tripwire_disarm(r->tripwire);
	sandbox_processes(r->box, &all);
	/* First, so that nothing that happens during the look is missed. */
	bool armed = tripwire_arm(r->tripwire, &all, TRIP_MS);
	struct sample now = take_sample(&all);
	int64_t disk = keep_volumes(r, &now, &in_files);
	int64_t memory = !r->memory                 ? INT64_MAX
			 : r->box->row->memory_used ? keep_guest_memory(r)
						    : keep_memory(r, &now, in_files);
	bool steady = at_rest(&now, &r->last);

	keep_pids(r, &now);
	name_cgroups_limits(r);
	free(r->last.items);
	r->last = now;
	int64_t ms = MIN(MIN(disk, memory) / FILL_RATE, LATEST_MS), cost = clock_ms() - began;

	r->pause_ms = MAX(MAX(ms, SOONEST_MS), 4 * cost);
	if (!steady || !armed)
		timer_start(r->tick, r->pause_ms);
}

void runaway_stir(struct runaway *r)
{
	if (r && !evtimer_pending(r->tick, NULL))
		timer_start(r->tick, r->pause_ms);
}

static void on_tripped(void *r)
{
	runaway_stir(r);
}

static void add_volume(struct runaway *r, const char *host_path, const char *path, bool in_memory)
{
	AUTO_FD int fd = open(host_path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct statfs fs;
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0 ||
	    (in_memory && (fstatfs(fd, &fs) < 0 || fs.f_type != TMPFS_MAGIC)))
		return;
	for (size_t i = 0; i < r->volume_count; i++)
		if (r->volumes[i].device == st.st_dev)
			return;
	r->volumes = xgrow(r->volumes, &r->volume_room, r->volume_count, sizeof *r->volumes);
	r->volumes[r->volume_count++] = (struct volume){ .fd = fd_take(&fd),
							 .path = xstrdup(path),
							 .device = st.st_dev,
							 .in_memory = in_memory };
}

static void add_tmpfs(struct runaway *r, const char *target)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/root%s", r->box->pid, target);

	if (r->box->watched && r->box->row->contains)
		add_volume(r, path, target, true);
}

static void add_volumes(struct runaway *r)
{
	const struct launch *plan = r->box->plan;

	add_volume(r, plan->workspace, plan->workspace, false);
	add_tmpfs(r, "/dev/shm");
	for (const struct mount *m = plan->mounts; m < plan->mounts + plan->mount_count; m++) {
		if (m->kind == MOUNT_RW)
			add_volume(r, m->source, m->source, false);
		else if (m->kind == MOUNT_TMPFS)
			add_tmpfs(r, m->target);
	}
}

/* From Linux 5.14, RLIMIT_NPROC counts within a user namespace. In ours it counts all our own. */
static bool limit_forks(pid_t pid, int64_t most)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/ns/user", pid);
	struct stat theirs, ours;

	return stat(path, &theirs) == 0 && stat("/proc/self/ns/user", &ours) == 0 &&
	       theirs.st_ino != ours.st_ino &&
	       prlimit(pid, RLIMIT_NPROC, &(struct rlimit){ (rlim_t)most, (rlim_t)most }, NULL) ==
		       0;
}

int runaway_begin(struct sandbox *box, struct err *e)
{
	const struct default_limits *defaults = &box->plan->defaults;
	bool machine = box->row->own_limits & LIMIT_MEMORY;
	struct runaway *r = box->runaway = xcalloc(1, sizeof *r);
	AUTO_PIDS struct pids all = { 0 };

	*r = (struct runaway){ .box = box,
			       .tick = evtimer_new(box->loop, on_tick, r),
			       .tripwire = tripwire_new(box->loop, on_tripped, r, e),
			       .pause_ms = 2 * SOONEST_MS };
	if (!r->tripwire)
		return -1;
	if (!machine && !box->limits.memory)
		r->memory = box->limits.memory = defaults->memory;
	if (!machine && !box->limits.pids)
		r->pids = box->limits.pids = defaults->pids;
	sandbox_processes(box, &all);
	for (size_t i = 0; i < all.count; i++) {
		machine_expend(all.items[i]);
		if (r->pids && box->watched)
			r->forks_fail = limit_forks(all.items[i], r->pids);
	}
	add_volumes(r);
	runaway_stir(r);
	return 0;
}

void runaway_free(struct runaway *r)
{
	if (!r)
		return;
	/* What a short command has hit is still named. */
	keep_volumes(r, &(struct sample){ 0 }, &(int64_t){ 0 });
	name_cgroups_limits(r);
	tripwire_free(r->tripwire);
	event_free(r->tick);
	for (size_t i = 0; i < r->volume_count; i++) {
		fd_drop(&r->volumes[i].fd);
		free(r->volumes[i].path);
	}
	free(r->volumes);
	free(r->last.items);
	free(r);
}

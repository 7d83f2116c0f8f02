#include "backends/rows/vm/vm.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>

#include "backends/rows/vm/boot/disk.h"
#include "backends/rows/vm/boot/kernel.h"
#include "backends/rows/vm/processor.h"
#include "backends/rows/vm/share.h"
#include "backends/sandbox/guest_channel.h"
#include "backends/sandbox/namespaces.h"
#include "base/coroutine.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/units.h"

enum {
	MEMORY_MIB = 2048,
	MEMORY_LEAST_MIB = 192,
	CPUS = 4,
	CPUS_MOST = 32,
	BOOT_MS = 60000,
	SETTLE_MS = 10000,
	FREEZE_MS = 60000,
	LAST_COPY_MS = 600000,
	DAY_MS = 86400000,
};
#define DISK_BYTES (16LL << 30)

int vm_available(const struct launch *plan, bool disks, struct err *e)
{
	AUTO_FREE char *kernel = kernel_find(plan, e);
	AUTO_FREE char *helper = !kernel ? NULL
				 : disks ? launch_need_program(plan, "mke2fs", "e2fsprogs", e)
					 : share_program(plan, e);

	return helper ? namespaces_available(e) : -1;
}

static int choose_size(struct vm *m, struct err *e)
{
	const struct limits *limits = &m->box->plan->limits;
	long online = sysconf(_SC_NPROCESSORS_ONLN);

	m->memory = limits->memory ? limits->memory >> 20 : MEMORY_MIB;
	m->box->limits.memory = (int64_t)m->memory << 20;
	if (m->memory < MEMORY_LEAST_MIB)
		return err_set(e, 0, "a guest kernel needs --memory of at least %dM",
			       MEMORY_LEAST_MIB);
	if (limits->millicores % 1000 || limits->millicores > CPUS_MOST * 1000)
		return err_set(e, 0,
			       "a guest gets whole processors; give --cpus a number from 1 to %d",
			       CPUS_MOST);
	/* A second emulated processor costs more than most programs gain from it. */
	m->cpus = (int)(limits->millicores ? limits->millicores / 1000
			: !m->kvm          ? 1
			: online < CPUS    ? online
					   : CPUS);
	return 0;
}

static int choose_hardware(struct vm *m, struct err *e)
{
	const struct vm_options *options = vm_options_of(m->box->plan);

	m->kvm = options->processor != PROCESSOR_EMULATED && processor_kvm(e) == 0;
	if (options->processor == PROCESSOR_KVM && !m->kvm)
		return -1;
	m->box->emulated = !m->kvm;
	m->patience_ms = m->box->boot_ms = options->boot_ms ? (int)options->boot_ms : BOOT_MS;
	return choose_size(m, e);
}

static int gather_kernel(struct vm *m, struct err *e)
{
	const struct launch *plan = m->box->plan;
	AUTO_FREE char *kernel = kernel_find(plan, e);
	AUTO_STRV struct strv modules = { 0 };

	strv_split(&modules, "virtio_mmio virtio_net overlay", " ");
	strv_split(&modules, m->disks ? "virtio_blk crc32c_generic ext4" : "virtiofs", " ");
	strv_add_all(&modules, (char *const *)m->monitor->modules);
	if (!kernel || !(m->kernel = kernel_unpacked(plan, kernel, m->monitor->pvh, e)))
		return -1;
	m->initrd = kernel_initrd(plan, kernel, (const char *const *)modules.items, e);
	return m->initrd ? 0 : -1;
}

static int gather_files(struct vm *m, struct err *e)
{
	const struct launch *plan = m->box->plan;
	AUTO_FREE char *found = launch_find_program(plan, m->monitor->program);
	int64_t size = vm_options_of(plan)->disk ? vm_options_of(plan)->disk : DISK_BYTES;

	if (!found || !(m->program = realpath(found, NULL)))
		return err_set(e, ENOENT, "find %s", m->monitor->program);
	if (gather_kernel(m, e) < 0)
		return -1;
	if (m->disks &&
	    (!(m->root = disk_root(plan, e)) || !(m->blank = disk_blank(plan, size, e))))
		return -1;
	return 0;
}

int vm_give(const struct vm *m, const char *name, struct err *e)
{
	if (m->who.privileged &&
	    fchownat(m->dir, name, m->who.host.uid, m->who.host.gid, AT_SYMLINK_NOFOLLOW) < 0)
		return err_set(e, errno, "give %s/%s to the monitor", m->path, name);
	return 0;
}

static int fill(void *fds, struct err *e)
{
	return disk_fill(((int *)fds)[0], ((int *)fds)[1], "a file of the guest's", e);
}

/* As disk_copy, in a child: a disk can take minutes. */
static int copy_file(int from_dir, const char *from, int to_dir, const char *to, struct err *e)
{
	AUTO_FD int in = -1;
	AUTO_FD int out = disk_begin(from_dir, from, to_dir, to, &in, e);
	int fds[] = { in, out };
	struct child_work work = { fill, fds, fds, COUNT(fds), LAST_COPY_MS };

	return out < 0 || namespaces_run(&work, e) < 0 ? -1 : fd_take(&out);
}

int vm_keep(const struct vm *m, const char *name, int dir, struct err *e)
{
	AUTO_FD int copy = copy_file(m->dir, name, dir, name, e);

	return copy < 0 ? -1 : 0;
}

int vm_provide(struct vm *m, int dir, const char *name, const char *as, struct err *e)
{
	AUTO_FD int copy = copy_file(dir, name, m->dir, as, e);

	if (copy >= 0 && m->who.privileged && fchown(copy, m->who.host.uid, m->who.host.gid) < 0)
		return err_set(e, errno, "give %s/%s to the monitor", m->path, as);
	return copy < 0 ? -1 : 0;
}

static int make_directory(struct vm *m, struct err *e)
{
	AUTO_FREE char *path = xasprintf("%s/machine", m->box->plan->scratch);

	if (file_make_dirs(AT_FDCWD, path, 0700, e) < 0)
		return -1;
	m->path = realpath(path, NULL);
	m->dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (!m->path || m->dir < 0)
		return err_set(e, errno, "open %s", path);
	if (vm_give(m, ".", e) < 0)
		return -1;
	if (!m->disks || m->box->plan->saved)
		return 0;
	return vm_provide(m, AT_FDCWD, m->blank, FILE_DISK, e);
}

char *vm_arguments(const struct vm *m, const char *more)
{
	const char *extra = vm_options_of(m->box->plan)->kernel_arguments;
	/* An emulated guest cannot time its own clock on a busy host, and hangs trying. */
	AUTO_FREE char *clock =
		m->kvm ? xstrdup("") : xasprintf("tsc_early_khz=%ld tsc=reliable", processor_khz());

	/*
	 * A kernel hands init the words that it does not know, unless they come before init=.
	 * Firecracker keeps the line that a real one has accepted, which the tests have on record.
	 */
	const char *init = strcmp(m->monitor->transport, "serial") == 0 ? "init=/init " : "";

	return xasprintf(
		"console=ttyS0 loglevel=2 panic=-1 oops=panic pci=off no_timer_check nosoftlockup "
		"rcupdate.rcu_expedited=1 rcupdate.rcu_cpu_stall_suppress=1 cryptomgr.notests "
		"audit=0 lsm=landlock,yama %s %s %s %s-- machine %s",
		clock, more, extra ? extra : "", init, m->monitor->transport);
}

int vm_await(const struct vm *m, int fd, struct err *e)
{
	if (coroutine_wait(fd, POLLIN, m->patience_ms) > 0)
		return 0;
	err_set(e, 0, "the guest did not answer within %s", units_show_time(m->patience_ms).text);
	e->code = ETIMEDOUT;
	return -1;
}

int vm_explain(const struct vm *m, struct err *e)
{
	if (e->code == ETIMEDOUT)
		err_hint(e, "if the machine is only slow, raise --boot-timeout");
	return sandbox_quote_log(m->box, e);
}

/* The first thaw starts the guest init, once the files have arrived. */
static int set_up_guest(struct vm *m, struct err *e)
{
	struct machine_setup setup = { 0 };
	int files = m->monitor->connect(m, FILE_CHANNEL, e);

	if (files < 0)
		return vm_explain(m, e);
	layout_guest(m, &setup);
	m->disk_sync = disk_sync_start(m->box, &setup, files, -1, e);
	setup_free(&setup);
	if (!m->disk_sync)
		return -1;
	disk_sync_send(m->disk_sync, BARRIER_THAW);
	if (disk_sync_wait(m->disk_sync, m->patience_ms, DAY_MS,
			   m->disks ? "copying files into the guest" : NULL, e) < 0)
		return vm_explain(m, e);
	int guest = m->monitor->connect(m, GUEST_CHANNEL, e);

	if (guest < 0)
		return vm_explain(m, e);
	guest_channel_attach(m->box, guest, fcntl(guest, F_DUPFD_CLOEXEC, 3));
	return 0;
}

int vm_start(struct sandbox *box, const struct monitor *monitor, struct err *e)
{
	struct vm *m = xcalloc(1, sizeof *m);

	*m = (struct vm){ .box = box,
			  .monitor = monitor,
			  .disks = box->row->copies,
			  .dir = -1,
			  .control = -1,
			  .channels = { -1, -1, -1 },
			  .who = identity_choose((struct account){ 0 }) };
	box->state = m;
	if (box->row->available(box->plan, e) < 0 || choose_hardware(m, e) < 0 ||
	    gather_files(m, e) < 0 || make_directory(m, e) < 0 ||
	    (!m->disks && !(m->share = share_start(box, e))) || monitor->jail(m, e) < 0)
		return -1;
	box->pid = m->engine_jail.pid;
	if (box->plan->saved)
		return snapshot_wake(m, e);
	if (snapshot_start(m, e) < 0 || set_up_guest(m, e) < 0)
		return err_wrap(e, "boot");
	return 0;
}

static void drop_monitor(struct vm *m)
{
	fd_drop(&m->control);
	buf_free(&m->heard);
	for (size_t i = 0; i < COUNT(m->channels); i++)
		fd_drop(&m->channels[i]);
}

int vm_clear(struct vm *m, struct err *e)
{
	drop_monitor(m);
	m->paused = true;
	return engine_jail_signal(&m->engine_jail, SIGKILL, e);
}

int vm_pause(struct vm *m, bool paused, struct err *e)
{
	if (m->paused != paused && m->monitor->pause(m, paused, e) < 0)
		return -1;
	m->paused = paused;
	return 0;
}

/* The guest may be anywhere from well to gone, and what it has not sent is lost with it. */
static void fetch_last_changes(struct vm *m)
{
	const struct sandbox_hooks *hooks = &m->box->hooks;
	struct err e;

	if (!m->disks || !m->disk_sync || !m->box->used || m->paused)
		return;
	disk_sync_send(m->disk_sync, BARRIER_FREEZE);
	if (disk_sync_wait(m->disk_sync, GUEST_CHANNEL_PATIENCE_MS, LAST_COPY_MS, NULL, &e) == 0 ||
	    e.code != ETIMEDOUT || !hooks->notice)
		return;
	err_wrap(&e, "the guest's last changes may be missing");
	hooks->notice(hooks->arg, e.text);
}

/*
 * Packing shows no progress, so only a guest that has just answered is given the time for it. One
 * that hibernates may never wake, so it runs once more for this, with its tasks still frozen.
 */
static int pack_layer(struct vm *m, struct err *e)
{
	disk_sync_send(m->disk_sync, BARRIER_SETTLE);
	if (disk_sync_wait(m->disk_sync, GUEST_CHANNEL_PATIENCE_MS, LAST_COPY_MS, NULL, e) < 0 ||
	    vm_pause(m, false, e) < 0)
		return -1;
	disk_sync_send(m->disk_sync, BARRIER_LAST);
	return disk_sync_wait(m->disk_sync, LAST_COPY_MS, LAST_COPY_MS, NULL, e);
}

static void keep_layer(struct vm *m)
{
	const struct sandbox_hooks *hooks = &m->box->hooks;
	const struct kept_layer *layer = m->box->plan->layer;
	struct err e;

	if (!layer || layer->writer < 0 || !m->disk_sync || !m->box->used || m->control < 0 ||
	    m->waking || pack_layer(m, &e) == 0)
		return;
	err_wrap(&e, "what this session installed is not kept");
	if (hooks->notice)
		hooks->notice(hooks->arg, e.text);
}

void vm_stop(struct sandbox *box)
{
	struct vm *m = box->state;

	if (!m)
		return;
	keep_layer(m);
	fetch_last_changes(m);
	disk_sync_stop(m->disk_sync);
	engine_jail_stop(&m->engine_jail);
	share_stop(m->share);
	drop_monitor(m);
	fd_drop(&m->dir);
	char *texts[] = { m->program, m->kernel, m->initrd, m->root, m->blank, m->path, m->jailer };

	for (size_t i = 0; i < COUNT(texts); i++)
		free(texts[i]);
	free(m);
}

/* A guest's word that it has stopped counts for nothing, so the monitor pauses it too. */
int vm_freeze(struct sandbox *box, struct err *e)
{
	struct vm *m = box->state;

	if (m->disks)
		disk_sync_send(m->disk_sync, BARRIER_FREEZE);
	if ((!m->disks ||
	     disk_sync_wait(m->disk_sync, GUEST_CHANNEL_PATIENCE_MS, FREEZE_MS, NULL, e) == 0) &&
	    vm_pause(m, true, e) == 0)
		return 0;
	disk_sync_send(m->disk_sync, BARRIER_THAW);
	return -1;
}

void vm_thaw(struct sandbox *box)
{
	struct vm *m = box->state;
	struct err e;

	if (vm_pause(m, false, &e) < 0) {
		guest_channel_fail(box, &e);
		return;
	}
	disk_sync_send(m->disk_sync, BARRIER_THAW);
	/* Any number of files may have changed while it was away, and they go first. */
	if (m->waking && disk_sync_wait(m->disk_sync, m->patience_ms, DAY_MS, NULL, &e) < 0)
		guest_channel_fail(box, &e);
	m->waking = false;
}

void vm_settle(struct sandbox *box)
{
	struct vm *m = box->state;
	struct err ignored;

	disk_sync_send(m->disk_sync, BARRIER_SETTLE);
	disk_sync_wait(m->disk_sync, SETTLE_MS, SETTLE_MS, NULL, &ignored);
}

/* Whole machines, saved: the cached template that sessions start from, and memory checkpoints. */
#include <fcntl.h>
#include <stdio.h>

#include "backends/rows/vm/boot/boot_cache.h"
#include "backends/rows/vm/vm.h"
#include "backends/sandbox/guest_channel.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"

#define RECORD "machine.json"
#define NEXT_DISK "next-disk"
enum { RECORD_VERSION = 1 };

static int await_ready(struct vm *m, int files, struct err *e)
{
	char first;

	if (vm_await(m, files, e) < 0)
		return -1;
	return read(files, &first, 1) == 1 ? 0 : err_set(e, 0, "the guest has stopped");
}

/* Nothing of a session has reached this guest, so nothing of one can reach the next through it. */
static int make_template(void *arg, const char *path, struct err *e)
{
	struct vm *m = arg;

	vm_options_progress(m->box->plan, "booting the guest", 0, 0);
	if (file_make_dirs(AT_FDCWD, path, 0700, e) < 0 ||
	    m->monitor->boot(m, SNAPSHOT_TEMPLATE, e) < 0)
		return -1;
	AUTO_FD int dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	AUTO_FD int files = m->monitor->connect(m, FILE_CHANNEL, e);

	if (files < 0 || await_ready(m, files, e) < 0 || vm_pause(m, true, e) < 0 ||
	    m->monitor->save(m, SNAPSHOT_TEMPLATE, dir, e) < 0)
		return -1;
	return vm_clear(m, e);
}

/*
 * The host's boot id stands for its processor and kernel, and for the template's being on the disk.
 */
static void describe(const struct vm *m, struct buf *key)
{
	const char *arguments = vm_options_of(m->box->plan)->kernel_arguments;
	struct stat root = { 0 };
	struct err ignored;

	file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", 64, key, &ignored);
	stat(m->root, &root);
	boot_cache_key_path(key, m->program);
	boot_cache_key(key, "%s %s %s %s %lld", BELLGLASS_VERSION, m->kernel, m->initrd, m->blank,
		       (long long)root.st_size);
	boot_cache_key(key, "%d %lld %d %d %s", m->kvm, (long long)m->memory, m->cpus,
		       m->box->plan->network, arguments ? arguments : "");
}

static int load_template(struct vm *m, const char *path, struct err *e)
{
	AUTO_FD int dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	m->paused = true;
	int result =
		m->monitor->load(m, SNAPSHOT_TEMPLATE, dir, e) < 0 ? -1 : vm_pause(m, false, e);

	m->severed = false;
	return result;
}

static int boot(struct vm *m, struct err *e)
{
	m->paused = false;
	vm_options_progress(m->box->plan, "booting the guest", 0, 0);
	return m->monitor->boot(m, SNAPSHOT_NONE, e) < 0 ? vm_explain(m, e) : 0;
}

int snapshot_start(struct vm *m, struct err *e)
{
	AUTO_BUF struct buf key = { 0 };

	if (!m->disks || vm_options_of(m->box->plan)->cold)
		return boot(m, e);
	describe(m, &key);
	AUTO_FREE char *path = boot_cache_get("snapshot", &key, make_template, m, e);

	if (!path)
		return vm_explain(m, e);
	if (load_template(m, path, e) == 0)
		return 0;
	/* It is only a cache: the next session makes another. */
	return file_remove_tree(AT_FDCWD, path, e) < 0 || vm_clear(m, e) < 0 ? -1 : boot(m, e);
}

/* The guest runs for this, but its tasks stay frozen and the disk sync takes nothing from it. */
static int reconnect(struct vm *m, uint32_t back_to, struct err *e)
{
	if (m->severed && vm_pause(m, false, e) < 0)
		return -1;
	m->severed = false;
	int files = m->monitor->connect(m, FILE_CHANNEL, e);

	if (files < 0)
		return -1;
	disk_sync_move(m->disk_sync, files, back_to);
	int guest = m->monitor->connect(m, GUEST_CHANNEL, e);

	if (guest < 0)
		return -1;
	guest_channel_attach(m->box, guest, fcntl(guest, F_DUPFD_CLOEXEC, 3));
	return vm_pause(m, true, e);
}

int snapshot_save(struct sandbox *box, int dir, struct err *e)
{
	struct vm *m = box->state;
	AUTO_JSON json_t *record =
		json_pack("{si ss sI}", "version", RECORD_VERSION, "machine", m->token, "era",
			  (json_int_t)disk_sync_remember(m->disk_sync));
	bool saved = m->monitor->save(m, SNAPSHOT_SESSION, dir, e) == 0 &&
		     vm_keep(m, FILE_DISK, dir, e) == 0;
	struct err lost;

	if (m->severed && reconnect(m, 0, &lost) < 0) {
		guest_channel_fail(box, &lost);
		*e = lost;
		return -1;
	}
	return saved ? js_save(dir, RECORD, record, false, e) : -1;
}

static int replace_guest(struct vm *m, int dir, struct err *e)
{
	if (vm_clear(m, e) < 0)
		return -1;
	if (renameat(m->dir, NEXT_DISK, m->dir, FILE_DISK) < 0)
		return err_set(e, errno, "replace the guest's disk");
	return m->monitor->load(m, SNAPSHOT_SESSION, dir, e);
}

int snapshot_restore(struct sandbox *box, int dir, struct err *e)
{
	struct vm *m = box->state;
	AUTO_JSON json_t *record = js_load(dir, RECORD, RECORD_VERSION, e);

	if (!record)
		return -1;
	if (!js_is(record, "machine", m->token))
		return err_set(e, 0, "that memory was saved before the session was resumed");
	/* Up to here a failure costs nothing. */
	if (vm_provide(m, dir, FILE_DISK, NEXT_DISK, e) < 0)
		return -1;
	if (replace_guest(m, dir, e) == 0 &&
	    reconnect(m, (uint32_t)js_int(record, "era", 1), e) == 0)
		return 0;
	vm_explain(m, e);
	guest_channel_fail(box, e);
	return -1;
}

/* Whole machines, saved: the cached template that sessions start from, and memory checkpoints. */
#include <fcntl.h>
#include <stdio.h>

#include "backends/rows/vm/boot/boot_cache.h"
#include "backends/rows/vm/vm.h"
#include "backends/sandbox/guest_channel.h"
#include "backends/sandbox/saved.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"

#define RECORD "machine.json"
#define LEDGER "ledger"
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
static int connect_files(struct vm *m, struct err *e)
{
	if (m->severed && vm_pause(m, false, e) < 0)
		return -1;
	m->severed = false;
	return m->monitor->connect(m, FILE_CHANNEL, e);
}

static int connect_init(struct vm *m, struct err *e)
{
	int guest = m->monitor->connect(m, GUEST_CHANNEL, e);

	if (guest < 0)
		return -1;
	guest_channel_attach(m->box, guest, fcntl(guest, F_DUPFD_CLOEXEC, 3));
	return vm_pause(m, true, e);
}

static int reconnect(struct vm *m, uint32_t back_to, struct err *e)
{
	int files = connect_files(m, e);

	if (files < 0)
		return -1;
	disk_sync_move(m->disk_sync, files, back_to);
	return connect_init(m, e);
}

int snapshot_save(struct sandbox *box, const struct saved *to, struct err *e)
{
	struct vm *m = box->state;
	AUTO_FD int ledger = openat(to->memory, LEDGER, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	if (ledger < 0)
		return err_set(e, errno, "list the guest's files");
	AUTO_JSON json_t *record =
		json_pack("{si sI}", "version", RECORD_VERSION, "era", (json_int_t)++m->era);
	bool saved = disk_sync_remember(m->disk_sync, ledger, e) == 0 &&
		     m->monitor->save(m, SNAPSHOT_SESSION, to->memory, e) == 0 &&
		     vm_keep(m, FILE_DISK, to->disks, e) == 0;
	struct err lost;

	if (m->severed && reconnect(m, 0, &lost) < 0) {
		guest_channel_fail(box, &lost);
		*e = lost;
		return -1;
	}
	return saved ? js_save(to->memory, RECORD, record, false, e) : -1;
}

/* The era in which it was saved, or 0. */
static uint32_t read_era(const struct saved *from, struct err *e)
{
	AUTO_JSON json_t *record = js_load(from->memory, RECORD, RECORD_VERSION, e);

	return record ? (uint32_t)js_int(record, "era", 1) : 0;
}

static int load_guest(struct vm *m, const struct saved *from, struct err *e)
{
	m->paused = true;
	if (renameat(from->disks, FILE_DISK, m->dir, FILE_DISK) < 0)
		return err_set(e, errno, "replace the guest's disk");
	if (vm_give(m, FILE_DISK, e) < 0)
		return -1;
	return m->monitor->load(m, SNAPSHOT_SESSION, from->memory, e);
}

int snapshot_restore(struct sandbox *box, const struct saved *from, struct err *e)
{
	struct vm *m = box->state;
	uint32_t era = read_era(from, e);

	/* Up to here a failure costs nothing. */
	if (!era)
		return -1;
	if (vm_clear(m, e) == 0 && load_guest(m, from, e) == 0 && reconnect(m, era, e) == 0)
		return 0;
	vm_explain(m, e);
	guest_channel_fail(box, e);
	return -1;
}

static int resume_sync(struct vm *m, const struct saved *from, struct err *e)
{
	AUTO_FD int ledger = openat(from->memory, LEDGER, O_RDONLY | O_CLOEXEC);
	struct machine_setup setup = { 0 };

	if (ledger < 0)
		return err_set(e, errno, "open the list of the guest's files");
	int files = connect_files(m, e);

	if (files < 0)
		return -1;
	layout_guest(m, &setup);
	m->disk_sync = disk_sync_start(m->box, &setup, files, ledger, e);
	setup_free(&setup);
	return m->disk_sync ? 0 : -1;
}

int snapshot_wake(struct vm *m, struct err *e)
{
	const struct saved *from = m->box->plan->saved;

	if (saved_check(m->box, e) < 0 || !(m->era = read_era(from, e)))
		return -1;
	m->waking = true;
	if (load_guest(m, from, e) == 0 && resume_sync(m, from, e) == 0 && connect_init(m, e) == 0)
		return 0;
	vm_explain(m, e);
	/* With an error of the system's, such as a full disk, another try may do better. */
	return e->code ? -1 : saved_refuse(e, "%s", e->text);
}

void snapshot_depends(const struct sandbox *box, json_t *out)
{
	const struct vm *m = box->state;
	const char *arguments = vm_options_of(box->plan)->kernel_arguments;

	saved_depend(out, m->monitor->program, m->program);
	js_set_text(out, "the guest's kernel", paths_last(m->kernel));
	saved_depend(out, "the guest's root filesystem", m->root);
	json_object_set_new(out, "the machine",
			    json_pack("[b I i o o]", m->kvm, (json_int_t)m->memory, m->cpus,
				      js_text(paths_last(m->blank)), js_text(arguments)));
}

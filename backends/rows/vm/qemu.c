/* The rows qemu-virtiofs and qemu-disk: a microvm, under KVM or emulated. */
#include <fcntl.h>
#include <string.h>

#include "backends/rows/vm/boot/disk.h"
#include "backends/rows/vm/processor.h"
#include "backends/rows/vm/qmp.h"
#include "backends/rows/vm/share.h"
#include "backends/rows/vm/vm.h"
#include "base/clock.h"
#include "base/coroutine.h"
#include "base/fd.h"
#include "base/mem.h"

#define PROGRAM "qemu-system-x86_64"
#define DRIVE "if=none,format=raw,file.locking=off,"
#define ROUTER4 "192.0.0.6"
#define ROUTER6 "fd62:656c:6c00::6"

/* QEMU's descriptors, which are numbered from 3. None of its sockets has a name. */
enum {
	AT_CONTROL,
	AT_GUEST_CHANNEL = GUEST_CHANNEL,
	AT_FILE_CHANNEL = FILE_CHANNEL,
	AT_BASE,
	AT_FILES,
	ENDS
};

static void add_words(struct strv *argv, const char *words)
{
	strv_split(argv, words, " ");
}

static void add_option(struct strv *argv, const char *option, char *value)
{
	strv_add(argv, option);
	strv_add(argv, value);
	free(value);
}

/* A template's memory is a file, which is mapped rather than read back. */
static char *memory_backend(const struct vm *m, enum snapshot_kind kind, bool loading)
{
	const char *type = kind == SNAPSHOT_TEMPLATE ? "file,mem-path=" JAILED_DIR "/" FILE_MEMORY
			   : m->share                ? "memfd"
						     : "ram";
	bool shared = m->share || (kind == SNAPSHOT_TEMPLATE && !loading);

	return xasprintf("memory-backend-%s,id=ram,size=%lldM,share=%s", type, (long long)m->memory,
			 shared ? "on" : "off");
}

static void add_devices(const struct vm *m, struct strv *argv)
{
	add_words(argv,
		  "-global virtio-mmio.force-legacy=false -device virtio-serial-device,max_ports=3 "
		  "-chardev socket,id=guest,fd=4 -device virtserialport,chardev=guest,nr=1 "
		  "-chardev socket,id=sync,fd=5 -device virtserialport,chardev=sync,nr=2");
	if (m->share)
		add_words(argv, "-chardev socket,id=base,fd=6 -chardev socket,id=files,fd=7 "
				"-device vhost-user-fs-device,chardev=base,tag=base "
				"-device vhost-user-fs-device,chardev=files,tag=files");
	else
		add_words(argv, "-drive " DRIVE "id=root,readonly=on,file=" JAILED_ROOT " "
				"-drive " DRIVE "id=disk,cache=unsafe,werror=report,"
				"file=" JAILED_DIR "/" FILE_DISK " "
				"-device virtio-blk-device,drive=root "
				"-device virtio-blk-device,drive=disk");
	/*
	 * The user-mode network makes its connections in the jail, where every address is the gate.
	 */
	if (m->box->plan->network)
		add_words(argv, "-netdev user,id=net,net=192.0.0.0/29,host=" ROUTER4
				",dns=192.0.0.5,dhcpstart=" SANDBOX_SELF4
				",ipv6-net=fd62:656c:6c00::4/126,ipv6-host=" ROUTER6
				",ipv6-dns=fd62:656c:6c00::5 -device virtio-net-device,netdev=net");
}

static void add_machine(const struct vm *m, enum snapshot_kind kind, bool loading,
			struct strv *argv)
{
	strv_add(argv, m->program);
	add_words(argv,
		  "-machine microvm,acpi=on,memory-backend=ram -nodefaults -no-user-config "
		  "-display none -no-reboot -serial stdio "
		  "-chardev socket,id=control,fd=3 -mon chardev=control,mode=control -sandbox "
		  "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny "
		  "-kernel " JAILED_KERNEL " -initrd " JAILED_INITRD);
	add_words(argv, m->kvm ? "-accel kvm -cpu host" : "-accel tcg -cpu max,la57=off");
	add_option(argv, "-smp", xasprintf("%d", m->cpus));
	add_option(argv, "-m", xasprintf("%lldM", (long long)m->memory));
	add_option(argv, "-object", memory_backend(m, kind, loading));
	add_option(argv, "-append", vm_arguments(m, "reboot=t"));
	add_devices(m, argv);
	if (loading)
		add_words(argv, "-S -incoming defer");
}

static int spawn(struct vm *m, enum snapshot_kind kind, bool loading, struct err *e)
{
	AUTO_STRV struct strv argv = { 0 };
	int ends[ENDS] = { -1, -1, -1, -1, -1 }, result;

	add_machine(m, kind, loading, &argv);
	if (m->share) {
		ends[AT_BASE] = share_take(m->share, SHARE_BASE);
		ends[AT_FILES] = share_take(m->share, SHARE_FILES);
	}
	if (fd_pair(&m->control, &ends[AT_CONTROL]) < 0 ||
	    fd_pair(&m->channels[GUEST_CHANNEL], &ends[AT_GUEST_CHANNEL]) < 0 ||
	    fd_pair(&m->channels[FILE_CHANNEL], &ends[AT_FILE_CHANNEL]) < 0)
		result = err_set(e, errno, "make a socket pair");
	else
		result = engine_jail_run(&m->engine_jail, argv.items, ends,
					 m->share ? ENDS : AT_BASE, e);
	for (size_t i = 0; i < COUNT(ends); i++)
		fd_drop(&ends[i]);
	return result;
}

static int greet(struct vm *m, struct err *e)
{
	AUTO_FREE char *version = qmp_greet(m, e);

	if (version && !m->box->engine)
		m->box->engine = xasprintf("QEMU %s microvm, %s", version,
					   m->kvm ? "KVM" : "emulated (TCG)");
	return version ? 0 : -1;
}

static int qemu_boot(struct vm *m, enum snapshot_kind kind, struct err *e)
{
	return spawn(m, kind, false, e) < 0 ? -1 : greet(m, e);
}

/* QEMU 11 refuses a file by "fd:". "file:", which takes its place, came only in 8.2. */
static int migrate_by_file(struct vm *m, const char *command, int state, struct err *e)
{
	if (m->major < 9)
		return qmp_run(m, "getfd", json_pack("{ss}", "fdname", "state"), state, e) < 0
			       ? -1
			       : qmp_migrate(m, command, "fd:state", e);
	if (qmp_run(m, "add-fd", json_pack("{si}", "fdset-id", 1), state, e) < 0)
		return -1;
	int moved = qmp_migrate(m, command, "file:/dev/fdset/1", e);
	struct err later;

	/* Also after a failure, or the next save would go to this file. */
	int removed = qmp_run(m, "remove-fd", json_pack("{si}", "fdset-id", 1), -1,
			      moved < 0 ? &later : e);

	return moved < 0 ? -1 : removed;
}

static int migrate(struct vm *m, const char *command, enum snapshot_kind kind, int state,
		   struct err *e)
{
	json_t *capabilities = json_pack("{s[{ss sb} {ss sb}]}", "capabilities", "capability",
					 "events", "state", true, "capability", "x-ignore-shared",
					 "state", kind == SNAPSHOT_TEMPLATE);

	if (qmp_run(m, "migrate-set-capabilities", capabilities, -1, e) < 0 ||
	    qmp_run(m, "migrate-set-parameters", json_pack("{sI}", "max-bandwidth", 1LL << 40), -1,
		    e) < 0)
		return -1;
	return migrate_by_file(m, command, state, e);
}

static int qemu_save(struct vm *m, enum snapshot_kind kind, int dir, struct err *e)
{
	AUTO_FD int state = openat(dir, FILE_STATE, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	if (state < 0)
		return err_set(e, errno, "make a file for the guest's memory");
	if (migrate(m, "migrate", kind, state, e) < 0)
		return -1;
	return kind == SNAPSHOT_TEMPLATE ? vm_keep(m, FILE_MEMORY, dir, e) : 0;
}

/*
 * QEMU opens a memory file for writing, so it gets a copy: the template is every session's. It
 * touches none of it before the rest of the state comes, so the copy is filled while it starts.
 */
static int spawn_on_template(struct vm *m, int dir, struct err *e)
{
	AUTO_FD int template = -1;
	AUTO_FD int copy = disk_begin(dir, FILE_MEMORY, m->dir, FILE_MEMORY, &template, e);

	if (copy < 0 || vm_give(m, FILE_MEMORY, e) < 0 || spawn(m, SNAPSHOT_TEMPLATE, true, e) < 0)
		return -1;
	return disk_fill(template, copy, FILE_MEMORY, e);
}

static int qemu_load(struct vm *m, enum snapshot_kind kind, int dir, struct err *e)
{
	AUTO_FD int state = openat(dir, FILE_STATE, O_RDONLY | O_CLOEXEC);

	if (state < 0)
		return err_set(e, errno, "open the guest's saved memory");
	int spawned =
		kind == SNAPSHOT_TEMPLATE ? spawn_on_template(m, dir, e) : spawn(m, kind, true, e);

	return spawned < 0 || greet(m, e) < 0 ? -1 : migrate(m, "migrate-incoming", kind, state, e);
}

static int qemu_pause(struct vm *m, bool paused, struct err *e)
{
	int64_t deadline = clock_ms() + m->patience_ms;

	/* QEMU reports a save as completed a moment before it will let the guest go on. */
	while (qmp_run(m, paused ? "stop" : "cont", NULL, -1, e) < 0) {
		if (!strstr(e->text, "not finalized yet") || !clock_left(deadline))
			return -1;
		coroutine_wait(-1, 0, 2);
	}
	return 0;
}

static int qemu_connect(struct vm *m, enum vm_channel which, UNUSED struct err *e)
{
	return fd_take(&m->channels[which]);
}

static int qemu_jail(struct vm *m, struct err *e)
{
	return jail_monitor(m, CAPTURE_LOCAL, NULL, e);
}

static const struct monitor qemu = {
	.program = PROGRAM,
	.transport = "serial",
	.modules = { "virtio_console" },
	.routers = { ROUTER4, ROUTER6 },
	.pvh = true,
	.jail = qemu_jail,
	.boot = qemu_boot,
	.load = qemu_load,
	.save = qemu_save,
	.pause = qemu_pause,
	.connect = qemu_connect,
};

static int available(const struct launch *plan, bool disks, struct err *e)
{
	AUTO_FREE char *program = launch_need_program(plan, PROGRAM, "qemu-system-x86", e);

	return processor_supported(e) < 0 || !program ? -1 : vm_available(plan, disks, e);
}

static int virtiofs_available(const struct launch *plan, struct err *e)
{
	return available(plan, false, e);
}

static int disk_available(const struct launch *plan, struct err *e)
{
	return available(plan, true, e);
}

static int start(struct sandbox *box, struct err *e)
{
	return vm_start(box, &qemu, e);
}

const struct backend_ops backend_qemu_virtiofs = {
	.name = "qemu-virtiofs",
	.summary = "a guest kernel under QEMU, with the workspace shared by virtio-fs",
	.contains = true,
	.boots = true,
	.root_inside = true,
	.takes_image = true,
	.keeps_layer = true,
	.weakens = WEAKEN_HOME,
	.own_limits = LIMIT_MEMORY | LIMIT_CPUS | LIMIT_PIDS,
	.available = virtiofs_available,
	.start = start,
	.stop = vm_stop,
	.freeze = vm_freeze,
	.thaw = vm_thaw,
};

const struct backend_ops backend_qemu_disk = {
	.name = "qemu-disk",
	.summary = "a guest kernel under QEMU, with disks and no host directory",
	VM_DISK_OPS,
	.available = disk_available,
	.start = start,
};

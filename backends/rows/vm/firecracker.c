/* The row firecracker. */
#include "backends/rows/vm/firecracker.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>

#include "backends/rows/vm/firecracker_api.h"
#include "backends/rows/vm/processor.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/unix.h"

/* Firecracker passes a guest's connection to port N on to the socket PATH_N. */
static int listen_for(struct vm *m, enum vm_channel which, struct err *e)
{
	AUTO_FREE char *name = xasprintf(FIRECRACKER_VSOCK "_%d", which);
	AUTO_FREE char *path = xasprintf("%s/%s", m->path, name);

	m->channels[which] = unix_listen(path);
	return m->channels[which] < 0 ? err_set(e, errno, "listen on %s", path)
				      : vm_give(m, name, e);
}

static int launch(struct vm *m, struct err *e)
{
	AUTO_JSON json_t *about = NULL;

	unlinkat(m->dir, FIRECRACKER_VSOCK, 0);
	if (listen_for(m, GUEST_CHANNEL, e) < 0 || listen_for(m, FILE_CHANNEL, e) < 0 ||
	    jailer_launch(m, e) < 0 ||
	    firecracker_api_call(m->control, "GET", "/version", NULL, m->patience_ms, &about, e) <
		    0)
		return -1;
	if (!m->box->engine)
		m->box->engine = xasprintf("Firecracker %.20s%s, KVM",
					   js_str(about, "firecracker_version", "?"),
					   m->jailer ? " in its jailer" : "");
	return 0;
}

static int boot(struct vm *m, UNUSED enum snapshot_kind kind, struct err *e)
{
	unlinkat(m->dir, FILE_MEMORY, 0);
	return launch(m, e) < 0 ? -1 : firecracker_configure(m, e);
}

static int load(struct vm *m, UNUSED enum snapshot_kind kind, int dir, struct err *e)
{
	m->severed = true;
	if (vm_provide(m, dir, FILE_MEMORY, FILE_MEMORY, e) < 0 ||
	    vm_provide(m, dir, FILE_STATE, FILE_STATE, e) < 0 || launch(m, e) < 0)
		return -1;
	return firecracker_load(m, e);
}

/*
 * The memory file is the guest's memory as it was last saved or loaded, and may be mapped. So the
 * changes go into a copy, which takes its place. Pages that were never used stay holes.
 */
static int save(struct vm *m, UNUSED enum snapshot_kind kind, int dir, struct err *e)
{
	unlinkat(m->dir, FIRECRACKER_CHANGES, 0);
	if (faccessat(m->dir, FILE_MEMORY, F_OK, AT_SYMLINK_NOFOLLOW) == 0 &&
	    vm_provide(m, m->dir, FILE_MEMORY, FIRECRACKER_CHANGES, e) < 0)
		return -1;
	if (engine_jail_signal(&m->engine_jail, SIGCONT, e) < 0 ||
	    firecracker_pause(m, true, e) < 0)
		return -1;
	m->severed = true;
	if (firecracker_snapshot(m, e) < 0)
		return -1;
	if (renameat(m->dir, FIRECRACKER_CHANGES, m->dir, FILE_MEMORY) < 0)
		return err_set(e, errno, "keep the guest's memory");
	return vm_keep(m, FILE_MEMORY, dir, e) < 0 ? -1 : vm_keep(m, FILE_STATE, dir, e);
}

/*
 * After a resume that follows no snapshot, Firecracker 1.16.1 delivers nothing more over vsock: it
 * waits for the guest to acknowledge a reset that was never sent. So its API pauses a guest only
 * for a snapshot, and otherwise the monitor itself is stopped.
 */
static int hold(struct vm *m, bool paused, struct err *e)
{
	if (m->severed)
		return firecracker_pause(m, paused, e);
	return engine_jail_signal(&m->engine_jail, paused ? SIGSTOP : SIGCONT, e);
}

/* Firecracker says nothing unasked, so any sign from its API is its end. */
static int accept_channel(struct vm *m, enum vm_channel which, struct err *e)
{
	AUTO_FD int both = epoll_create1(EPOLL_CLOEXEC);
	struct epoll_event readable = { .events = EPOLLIN };

	if (epoll_ctl(both, EPOLL_CTL_ADD, m->channels[which], &readable) < 0 ||
	    epoll_ctl(both, EPOLL_CTL_ADD, m->control, &readable) < 0)
		return err_set(e, errno, "wait for the guest");
	if (vm_await(m, both, e) < 0)
		return -1;
	int sock = accept4(m->channels[which], NULL, NULL, SOCK_CLOEXEC);

	return sock < 0 ? err_set(e, 0, "the guest has stopped") : sock;
}

const struct monitor firecracker_monitor = {
	.program = "firecracker",
	.transport = "vsock",
	.modules = { "vmw_vsock_virtio_transport" },
	.routers = { SANDBOX_GATE4, SANDBOX_GATE6 },
	.jail = jailer_prepare,
	.boot = boot,
	.load = load,
	.save = save,
	.pause = hold,
	.connect = accept_channel,
};

static int available(const struct launch *plan, struct err *e)
{
	AUTO_FREE char *program = launch_find_program(plan, firecracker_monitor.program);

	if (processor_supported(e) < 0)
		return -1;
	if (!program)
		return err_set(e, 0,
			       "firecracker is not installed; put firecracker and jailer from a "
			       "release of firecracker-microvm/firecracker on PATH");
	if (vm_options_of(plan)->processor == PROCESSOR_EMULATED)
		return err_set(e, 0,
			       "Firecracker cannot emulate a processor; the row qemu-disk can");
	if (processor_kvm(e) < 0)
		return err_hint(e, "the row qemu-disk works without");
	if ((!plan || plan->network) && access("/dev/net/tun", R_OK | W_OK) < 0) {
		err_set(e, errno, "open /dev/net/tun");
		return err_hint(e, "run `sudo modprobe tun`, or use --network none");
	}
	return vm_available(plan, true, e);
}

static int start(struct sandbox *box, struct err *e)
{
	return vm_start(box, &firecracker_monitor, e);
}

const struct backend_ops backend_firecracker = {
	.name = "firecracker",
	.summary = "a guest kernel under Firecracker and KVM, with disks and no host directory",
	VM_DISK_OPS,
	.available = available,
	.start = start,
};

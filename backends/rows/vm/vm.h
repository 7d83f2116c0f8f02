/* A virtual machine that bellglass runs itself, under QEMU or Firecracker. */
#pragma once

#include "backends/plan/vm_options.h"
#include "backends/rows/vm/disk_sync.h"
#include "backends/rows/vm/engine_jail.h"

/* In a monitor's jail: the read-only boot files, and the one directory that it can write. */
#define JAILED_KERNEL "/boot/kernel"
#define JAILED_INITRD "/boot/initrd"
#define JAILED_ROOT "/boot/root"
#define JAILED_DIR "/vm"

/* Files of that directory, and of a snapshot's. */
#define FILE_DISK "disk"
#define FILE_MEMORY "memory"
#define FILE_STATE "state"

enum vm_channel { GUEST_CHANNEL = 1, FILE_CHANNEL }; /* As the guest numbers its ports. */

/* A template is a snapshot of a guest that has only booted, from which any session can start. */
enum snapshot_kind { SNAPSHOT_NONE, SNAPSHOT_TEMPLATE, SNAPSHOT_SESSION };

struct vm {
	struct sandbox *box;
	const struct monitor *monitor;
	char *program; /* The monitor's. */
	bool disks, kvm;
	int64_t memory; /* MiB. */
	int cpus, patience_ms;
	char *kernel, *initrd, *root, *blank; /* In the cache. The last two are for disks. */

	struct identity who;
	struct engine_jail engine_jail;
	char *path; /* JAILED_DIR on the host, and open. The monitor shapes what is in it. */
	int dir;
	struct share *share;
	struct disk_sync *disk_sync;
	uint32_t era; /* How often it has been saved. */
	bool paused, waking;

	/* The monitor's to use. */
	int control;      /* QMP, or Firecracker's API. */
	struct buf heard; /* What has come on it and is not yet a whole line. */
	int major;        /* Of QEMU's version. */
	int channels[FILE_CHANNEL + 1];
	bool severed; /* The guest will open its channels again as soon as it runs. */
	char *jailer;
};

struct monitor {
	const char *program;
	const char *transport;  /* "serial" or "vsock". */
	const char *modules[3]; /* For that, NULL-ended. */
	const char *routers[2]; /* The guest's, for IPv4 and IPv6. */
	bool pvh;               /* It enters a kernel that way. */

	int (*jail)(struct vm *m, struct err *e); /* Starts m->engine_jail. */

	/* Each starts a monitor: on a running guest that is to be saved as `kind`, or on a paused
	 * one. */
	int (*boot)(struct vm *m, enum snapshot_kind kind, struct err *e);
	int (*load)(struct vm *m, enum snapshot_kind kind, int dir, struct err *e);

	/* Saves memory and devices of a paused guest, which stays paused. */
	int (*save)(struct vm *m, enum snapshot_kind kind, int dir, struct err *e);
	int (*pause)(struct vm *m, bool paused, struct err *e);

	/* Hands over a channel to the running guest. */
	int (*connect)(struct vm *m, enum vm_channel which, struct err *e);
};

/* The rows' ops, or what they come to. `plan` may be NULL. */
int vm_available(const struct launch *plan, bool disks, struct err *e);
int vm_start(struct sandbox *box, const struct monitor *monitor, struct err *e);
void vm_stop(struct sandbox *box);
int vm_freeze(struct sandbox *box, struct err *e);
void vm_thaw(struct sandbox *box);
void vm_settle(struct sandbox *box);

/* Ends the monitor, and leaves the jail ready for another. */
int vm_clear(struct vm *m, struct err *e);
int vm_pause(struct vm *m, bool paused, struct err *e);

/* Copies a file into the monitor's directory, as the monitor's own. */
int vm_provide(struct vm *m, int dir, const char *name, const char *as, struct err *e);
int vm_give(const struct vm *m, const char *name, struct err *e);

/* Copies one out of it. */
int vm_keep(const struct vm *m, const char *name, int dir, struct err *e);

/* The kernel's command line, to be freed. `more` is the monitor's part. */
char *vm_arguments(const struct vm *m, const char *more);

/* Waits until fd is readable, for as long as a guest may take. */
int vm_await(const struct vm *m, int fd, struct err *e);
/* Adds to e why a guest may not have come up, and what the monitor or the kernel said. */
int vm_explain(const struct vm *m, struct err *e);

/* monitor_jail.c: a jail of bellglass's own. `set_up` is as for an engine jail, and is given the
 * machine.
 */
int jail_monitor(struct vm *m, enum capture_mode network, int (*set_up)(void *, struct err *),
		 struct err *e);

/* Adds the boot files and the monitor's directory. */
void jail_add_files(const struct vm *m, struct tree *tree);

/* guest_mounts.c: what the guest is told of the plan. */
enum vm_mount_kind layout_kind(const struct tree_mount *p);
void layout_guest(const struct vm *m, struct machine_setup *out);

/* snapshot.c: starts a running guest that has no session yet, from the cache where it can. */
int snapshot_start(struct vm *m, struct err *e);
int snapshot_wake(struct vm *m, struct err *e); /* Instead, a paused one from plan->saved. */
int snapshot_save(struct sandbox *box, const struct saved *to, struct err *e);
int snapshot_restore(struct sandbox *box, const struct saved *from, struct err *e);
void snapshot_depends(const struct sandbox *box, json_t *out);

/* What the rows with disks have in common. */
#define VM_DISK_OPS                                                                                \
	.contains = true, .copies = true, .boots = true, .root_inside = true, .takes_image = true, \
	.keeps_layer = true, .own_limits = LIMIT_MEMORY | LIMIT_CPUS | LIMIT_PIDS,                 \
	.stop = vm_stop, .freeze = vm_freeze, .thaw = vm_thaw, .settle = vm_settle,                \
	.save = snapshot_save, .restore = snapshot_restore, .depends = snapshot_depends

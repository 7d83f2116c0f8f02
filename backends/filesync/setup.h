/* What a freshly booted guest is told of its session. */
#pragma once

#include "base/ipc/message.h"

enum vm_mount_kind {
	VM_MOUNT_SHARED, /* The host's files; changes go both ways. */
	VM_MOUNT_SHOWN,  /* The host's files, read-only. */
	VM_MOUNT_BASE,   /* What the root filesystem has there, if anything, read-only. */
	VM_MOUNT_TMPFS,
	VM_MOUNT_LINK,  /* A symbolic link whose text is source. */
	VM_MOUNT_APART, /* Hidden, or none of the guest's business. */
};

/* A path in the guest, and all below it up to the next mount. */
struct vm_mount {
	enum vm_mount_kind kind;
	char *target;
	char *source; /* Where this side keeps it. The guest is told only a link's. */
};
LAYOUT(vm_mount, FIELD(kind), FIELD(target), FIELD(source))

/* Zero is empty. Parents come first. */
struct vm_mounts {
	struct vm_mount *items;
	size_t count;
};
LAYOUT(vm_mounts, FIELD_LIST(items, vm_mount, 1 << 16))

void vm_mounts_add(struct vm_mounts *mounts, enum vm_mount_kind kind, const char *target,
		   const char *source);

/* The deepest mount that holds path, or NULL. */
const struct vm_mount *vm_mounts_find(const struct vm_mounts *mounts, const char *path);

/* Whether a guest may change path, even on a filesystem that ignores letter case. */
bool vm_mounts_open_to_guest(const struct vm_mounts *mounts, const char *path);

struct machine_setup {
	bool disks;    /* Files are copied to a disk, rather than shared by virtio-fs. */
	uint32_t pids; /* The most processes, or 0. */
	char *hostname;
	char *routers[2]; /* For IPv4 and IPv6; both empty with no network. */
	struct vm_mounts mounts;
};
LAYOUT(machine_setup, FIELD(disks), FIELD(pids), FIELD(hostname), FIELD(routers[0]),
       FIELD(routers[1]), FIELD_STRUCT(mounts, vm_mounts))

void setup_free(struct machine_setup *setup);

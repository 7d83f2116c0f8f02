/*
 * Pid 1 of a virtual machine. It loads the drivers, builds the session's root filesystem, runs the
 * guest init proper in there, and from outside that keeps the copied files in step with the host's.
 */
#pragma once

#include "backends/filesync/setup.h"
#include "backends/plan/launch.h"
#include "base/err.h"

/* In the VM init's own tree: the root filesystem, the writable layer and the host's files. */
#define AT_BASE "/base"
#define AT_LAYER "/layer"
#define AT_UPPER "/layer/upper"
#define AT_FILES "/layer/files"
#define AT_ARCHIVE AT_FILES VM_LAYER "/upper/archive"

enum transport { BY_SERIAL, BY_VSOCK };
enum channel_number { PORT_GUEST_CHANNEL = 1, PORT_FILE_CHANNEL };

/* The guest init proper, on the two ends of a byte stream. Returns an exit status. */
typedef int vm_serve(int in, int out);

/* args[0] is "serial" or "vsock". */
int vm_init_run(char **args, vm_serve *serve);

/* Mounts /dev, /proc and /sys, and loads /modules. */
int boot_kernel(struct err *e);

/* A stream to the host. A vsock breaks at each snapshot, and is then opened again. */
int boot_connect(enum transport by, enum channel_number which, struct err *e);

/* Copies between sock and the guest channel, across snapshots, until sock ends. */
void boot_relay(int sock);

/* For absolute paths. base/file.h would bring the password database into a static program. */
int boot_make_dirs(const char *path, struct err *e);
int boot_write(const char *path, const char *text, struct err *e);

/* Mounts a filesystem on a directory, which it makes. */
int boot_mount(const char *type, const char *source, const char *target, unsigned long flags,
	       const char *options, struct err *e);

int network_join(const struct machine_setup *setup, struct err *e);

/* Mounts the three above. */
int root_attach(const struct machine_setup *setup, struct err *e);

/* Makes the session's tree the root of the caller's mount namespace. */
int root_enter(const struct machine_setup *setup, struct err *e);

/* Starts the guest init, and returns once it has its root. */
int tasks_start(const struct machine_setup *setup, enum transport by, vm_serve *serve,
		struct err *e);
int tasks_freeze(bool frozen, struct err *e);

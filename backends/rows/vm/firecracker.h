/* What bellglass asks of Firecracker, apart from the starting of it. */
#pragma once

#include "backends/rows/vm/vm.h"

#define FIRECRACKER_TAP "tap0"
#define FIRECRACKER_VSOCK "vsock"
#define FIRECRACKER_CHANGES "next-memory"

extern const struct monitor firecracker_monitor;

/* These use m->control, and name files by their paths in the jail. */
int firecracker_configure(struct vm *m, struct err *e); /* And boots. */
int firecracker_pause(struct vm *m, bool paused, struct err *e);
int firecracker_load(struct vm *m, struct err *e);

/* Writes the pages that have changed since the boot, or the last load or snapshot. */
int firecracker_snapshot(struct vm *m, struct err *e);

/* jailer.c: starts m->engine_jail, and then a Firecracker that has yet to be configured. */
int jailer_prepare(struct vm *m, struct err *e);
int jailer_launch(struct vm *m, struct err *e);

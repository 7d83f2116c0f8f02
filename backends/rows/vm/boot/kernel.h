/* The guest's kernel and initial RAM disk. Every path that is returned is the caller's to free. */
#pragma once

#include "backends/plan/launch.h"

/*
 * The one that the user named, or else the installed one that suits a guest best. plan may be NULL.
 */
char *kernel_find(const struct launch *plan, struct err *e);

/* Its uncompressed form, from the cache. With `pvh`, itself if that form has no PVH entry. */
char *kernel_unpacked(const struct launch *plan, const char *kernel, bool pvh, struct err *e);

/* A cached RAM disk with the guest init, and the kernel's modules of these NULL-ended names. */
char *kernel_initrd(const struct launch *plan, const char *kernel, const char *const modules[],
		    struct err *e);

/* Seccomp filters, compiled by libseccomp for the guest init to load. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

enum syscall_filter_level {
	SYSCALL_FILTER_STRICT,
	SYSCALL_FILTER_NESTING, /* Also lets a program make namespaces and mounts of its own. */
	/* Those, and an image's setuid files and whiteouts. Only for a user namespace. */
	SYSCALL_FILTER_CONTAINERS,
};

/*
 * Refuses what attacks the kernel or the terminal, and what would leave a setuid file or a device
 * node behind. `arch` is a libseccomp token: SCMP_ARCH_NATIVE, which is 0, but for tests.
 */
int syscall_filter_confining(enum syscall_filter_level level, uint32_t arch, struct buf *out,
			     struct err *e);

/*
 * Notifies of execve, connect, bind, and sendto with an address. For the rest it is `confining`,
 * which may be empty, except that it notifies where that refuses with EPERM.
 */
int syscall_filter_watching(const struct buf *confining, struct buf *out, struct err *e);

/* Makes setgroups do nothing, and succeed. */
int syscall_filter_keeping_groups(struct buf *out, struct err *e);

/* Seccomp filters, compiled by libseccomp for the guest init to load. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

/* What a filter can let through. With none of these it is at its strictest. */
enum {
	SYSCALL_FILTER_NESTING = 1, /* Namespaces and mounts of a program's own. */
	SYSCALL_FILTER_SETID = 2,   /* Setuid and setgid files, which many packages have. */
	SYSCALL_FILTER_DEVICES = 4, /* Only for a user namespace, where they are just whiteouts. */
	SYSCALL_FILTER_RARE = 8,    /* Quotas, fanotify and the kernel's ciphers. */
	SYSCALL_FILTER_CONTAINERS =
		SYSCALL_FILTER_NESTING | SYSCALL_FILTER_SETID | SYSCALL_FILTER_DEVICES,
};

/*
 * Refuses what attacks the kernel or the terminal, and what would leave a setuid file or a device
 * node behind. `arch` is a libseccomp token: SCMP_ARCH_NATIVE, which is 0, but for tests.
 */
int syscall_filter_confining(unsigned allowed, uint32_t arch, struct buf *out, struct err *e);

/*
 * Notifies of execve, connect, bind, and sendto with an address. For the rest it is `confining`,
 * which may be empty, except that it notifies where that refuses with EPERM.
 */
int syscall_filter_watching(const struct buf *confining, struct buf *out, struct err *e);

/* Makes setgroups do nothing, and succeed. */
int syscall_filter_keeping_groups(struct buf *out, struct err *e);

#include "backends/linux/syscall_filter.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"

/* Calls from 424 on have one number on every architecture. These are newer than libseccomp 2.5. */
enum { NR_FCHMODAT2 = 452, NR_LAST_REVIEWED = 466 };

struct rule {
	int call;
	int error;
	unsigned arg;
	uint32_t mask, value; /* With a mask, the rule holds if (argument & mask) == value. */
};

/* clang-format off */
#define REFUSE(name) { SCMP_SYS(name), EPERM, 0, 0, 0 }
#define ABSENT(name) { SCMP_SYS(name), ENOSYS, 0, 0, 0 }
#define REFUSE_IF(name, arg, mask, value) { SCMP_SYS(name), EPERM, arg, mask, value }
#define REFUSE_BIT(name, arg, bit) REFUSE_IF(name, arg, bit, bit)
#define REFUSE_SETID(name, arg) REFUSE_BIT(name, arg, S_ISUID), REFUSE_BIT(name, arg, S_ISGID)
#define REFUSE_DEVICE(name, arg)                                                                   \
	REFUSE_IF(name, arg, S_IFMT, S_IFCHR), REFUSE_IF(name, arg, S_IFMT, S_IFBLK)

static const struct rule always[] = {
	/* The kernel takes an ioctl's number as 32 bits, so the upper ones must not count. */
	REFUSE_IF(ioctl, 1, UINT32_MAX, TIOCSTI), REFUSE_IF(ioctl, 1, UINT32_MAX, TIOCLINUX),
	REFUSE_IF(ioctl, 1, UINT32_MAX, TIOCSETD),

	/* These keep their arguments where no filter sees them. Programs fall back on ENOSYS. */
	ABSENT(io_uring_setup), ABSENT(io_uring_enter), ABSENT(io_uring_register),

	/* The caller's keyrings are inherited, and no namespace hides them. Engines expect ENOSYS. */
	REFUSE(add_key), REFUSE(request_key), ABSENT(keyctl),

	/* A program's own notifier would be asked before the supervisor's, and could say yes. */
	{ SCMP_SYS(seccomp), EBUSY, 1, SECCOMP_FILTER_FLAG_NEW_LISTENER,
	  SECCOMP_FILTER_FLAG_NEW_LISTENER },

	/* No network namespace confines this family. */
	{ SCMP_SYS(socket), EAFNOSUPPORT, 0, UINT32_MAX, AF_VSOCK },

	REFUSE(open_by_handle_at), REFUSE(init_module), REFUSE(finit_module), REFUSE(delete_module),
	REFUSE(kexec_load), REFUSE(kexec_file_load), REFUSE(reboot), REFUSE(swapon), REFUSE(swapoff),
	REFUSE(acct), REFUSE(iopl), REFUSE(ioperm), REFUSE(syslog), REFUSE(bpf),
	REFUSE(perf_event_open), REFUSE(userfaultfd),
};

static const struct rule setid[] = {
	REFUSE_SETID(chmod, 1), REFUSE_SETID(fchmod, 1), REFUSE_SETID(fchmodat, 2),
	REFUSE_SETID(creat, 1), REFUSE_SETID(mknod, 1), REFUSE_SETID(mknodat, 2),
	ABSENT(openat2), /* No filter sees its mode. */
};

static const struct rule devices[] = {
	REFUSE_DEVICE(mknod, 1), REFUSE_DEVICE(mknodat, 2), REFUSE_BIT(renameat2, 4, RENAME_WHITEOUT),
};

static const struct rule namespaces[] = {
	/* In a user namespace of its own a program has every capability, CAP_SETFCAP among them. */
	REFUSE_BIT(unshare, 0, CLONE_NEWUSER), REFUSE_BIT(clone, 0, CLONE_NEWUSER), ABSENT(clone3),
	REFUSE(setns), REFUSE(mount), REFUSE(umount2), REFUSE(pivot_root), REFUSE(open_tree),
	REFUSE(move_mount), REFUSE(fsopen), REFUSE(fspick), REFUSE(mount_setattr),
};

static const struct rule rarely_needed[] = {
	REFUSE(quotactl), REFUSE(fanotify_init),
	{ SCMP_SYS(socket), EAFNOSUPPORT, 0, UINT32_MAX, AF_ALG },
};
/* clang-format on */

static int add_rules(scmp_filter_ctx filter, const struct rule *rules, size_t count)
{
	int result = 0;

	for (const struct rule *r = rules; r < rules + count && result == 0; r++)
		result = seccomp_rule_add(filter, SCMP_ACT_ERRNO((unsigned)r->error), r->call,
					  r->mask != 0,
					  SCMP_CMP(r->arg, SCMP_CMP_MASKED_EQ, r->mask, r->value));
	return result;
}

/* The mode counts only when a file is being made; otherwise that register may hold anything. */
static int add_open_rules(scmp_filter_ctx filter, int call, unsigned flags)
{
	static const uint32_t making[] = { O_CREAT, O_TMPFILE & ~O_DIRECTORY };
	static const uint32_t bits[] = { S_ISUID, S_ISGID };
	int result = 0;

	for (size_t i = 0; i < 4 && result == 0; i++)
		result = seccomp_rule_add(
			filter, SCMP_ACT_ERRNO(EPERM), call, 2,
			SCMP_CMP(flags, SCMP_CMP_MASKED_EQ, making[i / 2], making[i / 2]),
			SCMP_CMP(flags + 1, SCMP_CMP_MASKED_EQ, bits[i % 2], bits[i % 2]));
	return result;
}

static int add_setid_rules(scmp_filter_ctx filter)
{
	int result = add_rules(filter, setid, COUNT(setid));

	if (result == 0)
		result = add_open_rules(filter, SCMP_SYS(open), 1);
	return result ? result : add_open_rules(filter, SCMP_SYS(openat), 2);
}

/* Appends the program and releases the filter. `result` is how making it went. */
static int export(scmp_filter_ctx filter, int result, struct buf *out, struct err *e)
{
	AUTO_FD int fd = memfd_create("filter", MFD_CLOEXEC);

	if (result == 0)
		result = fd < 0 ? -errno : seccomp_export_bpf(filter, fd);
	seccomp_release(filter);
	if (result < 0 || lseek(fd, 0, SEEK_SET) < 0)
		return err_set(e, -result, "compile the system call filter");
	return file_slurp(fd, "the system call filter", BPF_MAXINSNS * sizeof(struct sock_filter),
			  out, e);
}

/* libseccomp has no rule for calls that it does not know, which must not slip past the others. */
static void add_preamble(struct buf *out)
{
	const struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NR_FCHMODAT2, 1, 0),
		BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, NR_LAST_REVIEWED, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
	};

	buf_add(out, code, sizeof code);
}

int syscall_filter_confining(unsigned allowed, uint32_t arch, struct buf *out, struct err *e)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
	int result = filter ? 0 : -ENOMEM;

	if (result == 0 && seccomp_arch_exist(filter, arch) != 0) {
		seccomp_arch_remove(filter, SCMP_ARCH_NATIVE);
		result = seccomp_arch_add(filter, arch);
	}
	if (result == 0)
		result = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
	if (result == 0)
		result = add_rules(filter, always, COUNT(always));
	if (result == 0 && !(allowed & SYSCALL_FILTER_NESTING))
		result = add_rules(filter, namespaces, COUNT(namespaces));
	if (result == 0 && !(allowed & SYSCALL_FILTER_RARE))
		result = add_rules(filter, rarely_needed, COUNT(rarely_needed));
	if (result == 0 && !(allowed & SYSCALL_FILTER_SETID))
		result = add_setid_rules(filter);
	if (result == 0 && !(allowed & SYSCALL_FILTER_DEVICES))
		result = add_rules(filter, devices, COUNT(devices));
	add_preamble(out);
	return export(filter, result, out, e);
}

int syscall_filter_keeping_groups(struct buf *out, struct err *e)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
	int result = filter ? seccomp_rule_add(filter, SCMP_ACT_ERRNO(0), SCMP_SYS(setgroups), 0)
			    : -ENOMEM;

	return export(filter, result, out, e);
}

/* Compiling takes longer than all of this, and is on the way to the agent's start. */
static void chain(struct buf *out, const struct buf *confining)
{
	size_t first = out->len / sizeof(struct sock_filter);

	buf_add(out, confining->data, confining->len);
	struct sock_filter *code = (struct sock_filter *)(void *)out->data;

	for (size_t i = 0; i < out->len / sizeof *code; i++) {
		if (code[i].code != (BPF_RET | BPF_K))
			continue;
		if (i < first && code[i].k == SECCOMP_RET_ALLOW)
			code[i] = (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA,
							       (uint32_t)(first - i - 1));
		else if (code[i].k == (SECCOMP_RET_ERRNO | EPERM))
			code[i].k = SECCOMP_RET_USER_NOTIF;
	}
}

int syscall_filter_watching(const struct buf *confining, struct buf *out, struct err *e)
{
	static const int calls[] = { SCMP_SYS(execve), SCMP_SYS(connect), SCMP_SYS(bind) };
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
	int result = filter ? seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ALLOW)
			    : -ENOMEM;

	for (size_t i = 0; i < COUNT(calls) && result == 0; i++)
		result = seccomp_rule_add(filter, SCMP_ACT_NOTIFY, calls[i], 0);
	if (result == 0)
		result = seccomp_rule_add(filter, SCMP_ACT_NOTIFY, SCMP_SYS(sendto), 1,
					  SCMP_A4(SCMP_CMP_NE, 0, 0));
	if (export(filter, result, out, e) < 0)
		return -1;
	if (confining->len)
		chain(out, confining);
	return 0;
}

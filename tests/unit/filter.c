/* The confining filter, run by a small interpreter, so that arm64's is checked on any machine. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <sched.h>
#include <seccomp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "backends/linux/syscall_filter.h"
#include "base/mem.h"

static bool holds(const struct sock_filter *step, uint32_t a)
{
	if (BPF_OP(step->code) == BPF_JEQ)
		return a == step->k;
	return BPF_OP(step->code) == BPF_JGT ? a > step->k : a >= step->k;
}

static uint32_t interpret(const struct buf *program, const struct seccomp_data *call)
{
	uint32_t a = 0;

	for (const struct sock_filter *step = (const void *)program->data;; step++) {
		if (step->code == (BPF_RET | BPF_K))
			return step->k;
		if (step->code == (BPF_LD | BPF_W | BPF_ABS))
			memcpy(&a, (const char *)call + step->k, sizeof a);
		else if (step->code == (BPF_ALU | BPF_AND | BPF_K))
			a &= step->k;
		else if (step->code == (BPF_JMP | BPF_JA))
			step += step->k;
		else if (BPF_CLASS(step->code) == BPF_JMP)
			step += holds(step, a) ? step->jt : step->jf;
		else
			fail_msg("unknown instruction %#x", step->code);
	}
}

static const struct example {
	const char *call;
	uint64_t args[4];
	uint32_t error;
} examples[] = {
	{ "read", { 0 }, 0 },
	{ "ioctl", { 0, TCGETS }, 0 },
	{ "ioctl", { 0, TIOCSTI }, EPERM },
	{ "ioctl", { 0, TIOCSTI | 1ULL << 32 }, EPERM },
	{ "fchmodat", { 0, 0, 01755 }, 0 },
	{ "fchmodat", { 0, 0, 04755 }, EPERM },
	{ "fchmod", { 0, 02755 }, EPERM },
	{ "openat", { 0, 0, O_CREAT, 0644 }, 0 },
	{ "openat", { 0, 0, O_RDONLY, 04755 }, 0 },
	{ "openat", { 0, 0, O_CREAT, 04755 }, EPERM },
	{ "openat", { 0, 0, O_TMPFILE, 02755 }, EPERM },
	{ "mknodat", { 0, 0, S_IFIFO | 0644 }, 0 },
	{ "mknodat", { 0, 0, S_IFCHR }, EPERM },
	{ "clone", { CLONE_VM | CLONE_THREAD }, 0 },
	{ "clone", { CLONE_NEWUSER }, EPERM },
	{ "unshare", { CLONE_NEWUSER }, EPERM },
	{ "clone3", { 0 }, ENOSYS },
	{ "openat2", { 0 }, ENOSYS },
	{ "io_uring_setup", { 0 }, ENOSYS },
	{ "keyctl", { 0 }, ENOSYS },
	{ "landlock_restrict_self", { 0 }, 0 },
	{ "seccomp", { 0 }, 0 },
};

static void check(uint32_t arch, uint32_t foreign)
{
	AUTO_BUF struct buf program = { 0 };
	struct err e;

	assert_int_equal(syscall_filter_confining(0, arch, &program, &e), 0);
	for (const struct example *x = examples; x < examples + COUNT(examples); x++) {
		struct seccomp_data call = { .nr = seccomp_syscall_resolve_name_arch(arch, x->call),
					     .arch = arch };

		memcpy(call.args, x->args, sizeof x->args);
		if (interpret(&program, &call) !=
		    (x->error ? SCMP_ACT_ERRNO(x->error) : SCMP_ACT_ALLOW))
			fail_msg("example %td, %s", x - examples, x->call);
	}
	/* fchmodat2, a call from the future, and a call of another architecture. */
	assert_int_equal(interpret(&program, &(struct seccomp_data){ .nr = 452, .arch = arch }),
			 SCMP_ACT_ERRNO(ENOSYS));
	assert_int_equal(interpret(&program, &(struct seccomp_data){ .nr = 600, .arch = arch }),
			 SCMP_ACT_ERRNO(ENOSYS));
	assert_int_equal(interpret(&program, &(struct seccomp_data){ .nr = 15, .arch = foreign }),
			 SCMP_ACT_KILL_PROCESS);
}

static void the_filter_is_right_on_x86_64(UNUSED void **state)
{
	check(SCMP_ARCH_X86_64, SCMP_ARCH_X86);
}

static void the_filter_is_right_on_arm64(UNUSED void **state)
{
	check(SCMP_ARCH_AARCH64, SCMP_ARCH_ARM);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_filter_is_right_on_x86_64),
		cmocka_unit_test(the_filter_is_right_on_arm64),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "backends/rows/vm/processor.h"

#include <fcntl.h>
#include <linux/kvm.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <time.h>

#include "base/fd.h"

#ifdef __x86_64__
#include <cpuid.h>

int processor_supported(struct err *e)
{
	(void)e;
	return 0;
}

static bool virtualizes(void)
{
	enum { VMX = 1 << 5, SVM = 1 << 2 };
	unsigned a, b, c, d;

	return (__get_cpuid(1, &a, &b, &c, &d) && c & VMX) ||
	       (__get_cpuid(0x80000001, &a, &b, &c, &d) && c & SVM);
}

static int64_t ticks(void)
{
	return (int64_t)__builtin_ia32_rdtsc();
}
#else
int processor_supported(struct err *e)
{
	return err_set(e, 0, "guest kernels run on x86-64 alone; use the row gvisor");
}

static bool virtualizes(void)
{
	return false;
}

static int64_t ticks(void)
{
	return 0;
}
#endif

int processor_kvm(struct err *e)
{
	/*
	 * A /dev/kvm can exist without it, as with PVM, but then wants a guest kernel made for it.
	 */
	if (!virtualizes())
		return err_set(
			e, 0,
			"no KVM: this processor offers neither VT-x nor AMD-V; turn that on in the "
			"firmware or, in a virtual machine, turn on nested virtualization");
	AUTO_FD int kvm = open("/dev/kvm", O_RDWR | O_CLOEXEC);

	if (kvm < 0 && errno == EACCES)
		return err_set(
			e, 0,
			"no KVM: this user may not open /dev/kvm; run `sudo usermod -aG kvm $USER` "
			"and log in again");
	if (kvm < 0 || ioctl(kvm, KVM_GET_API_VERSION, 0) < 0) {
		err_set(e, errno, "no KVM: /dev/kvm");
		return err_hint(e, "run `sudo modprobe kvm_intel` or `sudo modprobe kvm_amd`");
	}
	return 0;
}

struct moment {
	int64_t ticks, ns;
};

/* The best of several readings, since the process can be preempted between the two clocks. */
static struct moment moment_now(void)
{
	struct moment best = { 0 };
	int64_t narrowest = INT64_MAX;

	for (int i = 0; i < 8; i++) {
		struct timespec now;
		int64_t before = ticks();

		clock_gettime(CLOCK_MONOTONIC_RAW, &now);
		int64_t width = ticks() - before;

		if (width < narrowest) {
			narrowest = width;
			best = (struct moment){ before + width / 2,
						now.tv_sec * 1000000000 + now.tv_nsec };
		}
	}
	return best;
}

long processor_khz(void)
{
	struct moment first = moment_now();

	nanosleep(&(struct timespec){ .tv_nsec = 2000000 }, NULL);
	struct moment last = moment_now();

	return (long)((double)(last.ticks - first.ticks) * 1e6 / (double)(last.ns - first.ns));
}

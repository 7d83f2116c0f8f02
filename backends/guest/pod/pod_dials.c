/*
 * Sees a task's connect before the kernel does, so that a listener can be there for any port. This
 * is no boundary: a connect that gets past it meets the pod's NetworkPolicy.
 */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "backends/guest/pod/private.h"
#include "backends/linux/program.h"
#include "backends/net/socket_address.h"
#include "base/fd.h"
#include "base/mem.h"

enum { WAIT_KILLABLE = 1 << 5 }; /* From Linux 5.19. */

int pod_dials_filter(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_connect, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { COUNT(code), code };
	unsigned long flags = SECCOMP_FILTER_FLAG_NEW_LISTENER;
	long listener =
		syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags | WAIT_KILLABLE, &program);

	if (listener < 0)
		listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
	return (int)listener;
}

union any_address {
	struct sockaddr any;
	struct sockaddr_in four;
	struct sockaddr_in6 six;
};

static bool is_own(union any_address at)
{
	AUTO_FD int sock = socket(at.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	at.four.sin_port = 0; /* Both families have it there. */
	return sock < 0 || bind(sock, &at.any, sizeof at) == 0 || errno != EADDRNOTAVAIL;
}

/* The policy would drop a packet to any other address, and the task would wait for minutes. */
static int judge(const struct seccomp_notif *call, dials_expect *expect, void *arg)
{
	union any_address at = { 0 };
	size_t size = call->data.args[2] < sizeof at ? call->data.args[2] : sizeof at;
	struct endpoint to;

	if (!program_peek((pid_t)call->pid, call->data.args[1], &at, size) ||
	    !endpoint_of(&at.any, &to))
		return 0;
	uint32_t four = IN6_IS_ADDR_V4MAPPED(&to.address) ? ntohl(to.address.s6_addr32[3]) : 0;

	if (four >> 16 == POD_NAMED4 >> 16 && (uint16_t)four != POD_RESOLVER_HOST && to.port)
		expect(arg, (uint16_t)four, to.port);
	return endpoint_loopback(&to) || is_own(at) ? 0 : ENETUNREACH;
}

void dials_answer(int listener, dials_expect *expect, void *arg)
{
	struct seccomp_notif call = { 0 };

	if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
		return;
	int error = judge(&call, expect, arg);
	struct seccomp_notif_resp answer = {
		.id = call.id,
		.error = -error,
		.flags = error ? 0 : (uint32_t)SECCOMP_USER_NOTIF_FLAG_CONTINUE
	};

	ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

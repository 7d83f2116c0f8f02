#include "backends/net/capture.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <string.h>

#include "backends/net/netlink.h"
#include "backends/net/nftables.h"
#include "backends/net/refused.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"

static const struct side {
	const char *gate, *self;
	unsigned char whole, prefix;
} v4 = { SANDBOX_GATE4, SANDBOX_SELF4, 32, CAPTURE_PREFIX4 },
  v6 = { SANDBOX_GATE6, SANDBOX_SELF6, 128, CAPTURE_PREFIX6 };

enum capture_mode capture_mode_for(const struct launch *plan, enum capture_mode connected)
{
	if (plan->weaken & WEAKEN_HOST_NETWORK)
		return CAPTURE_OFF;
	return plan->network ? connected : CAPTURE_NONE;
}

static bool has_ipv6(void)
{
	AUTO_BUF struct buf disabled = { 0 };
	struct err ignored;

	file_read(AT_FDCWD, "/proc/sys/net/ipv6/conf/default/disable_ipv6", 16, &disabled,
		  &ignored);
	return buf_text(&disabled)[0] == '0';
}

/* None of these is needed for safety, so a read-only /proc/sys does no harm. */
static void tune(void)
{
	static const char *const settings[][2] = {
		{ "ipv4/ip_unprivileged_port_start", "0" },
		/* No connection here leaves the machine, so BBR's pacing would only cost time. */
		{ "ipv4/tcp_congestion_control", "reno" },
		/* Each connection takes a source port of its own, so they must come free soon. */
		{ "ipv4/tcp_max_tw_buckets", "4096" },
		{ "netfilter/nf_conntrack_tcp_timeout_time_wait", "1" },
		{ "netfilter/nf_conntrack_tcp_timeout_close", "1" },
	};
	struct err ignored;

	for (size_t i = 0; i < COUNT(settings); i++) {
		AUTO_FREE char *path = xasprintf("/proc/sys/net/%s", settings[i][0]);

		file_poke(AT_FDCWD, path, settings[i][1], &ignored);
	}
}

static int add_listener(const struct side *side, enum listener_kind kind, struct listeners *out,
			struct err *e)
{
	struct sockaddr_in at4 = { .sin_family = AF_INET };
	struct sockaddr_in6 at6 = { .sin6_family = AF_INET6 };
	bool six = inet_pton(AF_INET6, side->gate, &at6.sin6_addr) == 1;
	int type = kind == LISTENER_TCP ? SOCK_STREAM : SOCK_DGRAM;
	AUTO_FD int sock = socket(six ? AF_INET6 : AF_INET, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	inet_pton(AF_INET, side->gate, &at4.sin_addr);
	at4.sin_port = at6.sin6_port =
		htons(kind == LISTENER_TCP ? NFTABLES_TCP_PORT : NFTABLES_DNS_PORT);
	if (sock < 0 || setsockopt(sock, SOL_IP, IP_FREEBIND, &(int){ 1 }, sizeof(int)) < 0 ||
	    (six ? bind(sock, (struct sockaddr *)&at6, sizeof at6)
		 : bind(sock, (struct sockaddr *)&at4, sizeof at4)) < 0 ||
	    (type == SOCK_STREAM && listen(sock, SOMAXCONN) < 0))
		return err_set(e, errno, "listen on %s", side->gate);
	listeners_add(out, kind, fd_take(&sock));
	return 0;
}

static int capture_side(const struct side *side, bool local, struct listeners *out, struct err *e)
{
	if (local && (netlink_address("lo", side->self, side->whole, e) < 0 ||
		      netlink_address("lo", side->gate, side->whole, e) < 0))
		return -1;
	if (netlink_route_here(side == &v6 ? AF_INET6 : AF_INET, local ? side->self : NULL, e) <
		    0 ||
	    add_listener(side, LISTENER_TCP, out, e) < 0)
		return -1;
	return add_listener(side, LISTENER_DNS, out, e);
}

static int capture_all(bool local, struct listeners *out, struct err *e)
{
	bool ipv6 = has_ipv6();

	if (capture_side(&v4, local, out, e) < 0 || (ipv6 && capture_side(&v6, local, out, e) < 0))
		return -1;
	if (nftables_install(local, ipv6, e) < 0)
		return -1;
	int notices = refused_open(NFTABLES_LOG_GROUP, e);

	if (notices < 0)
		return -1;
	listeners_add(out, LISTENER_UDP, notices);
	return 0;
}

int capture_setup(enum capture_mode mode, struct listeners *out, struct err *e)
{
	if (mode == CAPTURE_OFF)
		return 0;
	if (netlink_up("lo", e) < 0 ||
	    (mode != CAPTURE_NONE && capture_all(mode == CAPTURE_LOCAL, out, e) < 0))
		return err_wrap(e, "set up the sandbox's network");
	tune();
	return 0;
}

int capture_face(const char *interface, struct err *e)
{
	if (netlink_up(interface, e) < 0 || netlink_address(interface, v4.gate, v4.prefix, e) < 0)
		return -1;
	return has_ipv6() ? netlink_address(interface, v6.gate, v6.prefix, e) : 0;
}

static int join_side(const struct side *side, const char *interface, struct err *e)
{
	if (netlink_address(interface, side->self, side->prefix, e) < 0)
		return -1;
	return netlink_route_via(interface, side->gate, e);
}

int capture_join(const char *interface, struct err *e)
{
	if (netlink_up("lo", e) < 0 || netlink_up(interface, e) < 0 ||
	    join_side(&v4, interface, e) < 0)
		return -1;
	return has_ipv6() ? join_side(&v6, interface, e) : 0;
}

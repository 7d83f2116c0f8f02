/* The guest's one interface. The init links no netlink library, and these calls do as well. */
#include <arpa/inet.h>
#include <net/if.h>
#include <net/route.h>
#include <string.h>
#include <sys/ioctl.h>

#include <linux/ipv6.h>

#include "backends/guest/vm/vm_init.h"
#include "backends/net/listener.h"
#include "base/fd.h"
#include "base/text.h"

#define NIC "eth0"

static struct sockaddr ipv4(const char *text)
{
	struct sockaddr_in in = { .sin_family = AF_INET, .sin_addr.s_addr = inet_addr(text) };
	struct sockaddr any;

	memcpy(&any, &in, sizeof any);
	return any;
}

static int raise_interface(int sock, const char *name)
{
	struct ifreq request = { .ifr_flags = IFF_UP | IFF_MULTICAST };

	text_copy(request.ifr_name, sizeof request.ifr_name, name);
	return ioctl(sock, SIOCSIFFLAGS, &request);
}

/* With no subnet, every address but the router's is reached through the router. */
static int join_ipv4(int sock, const char *router)
{
	struct ifreq address = { .ifr_name = NIC, .ifr_addr = ipv4(SANDBOX_SELF4) };
	struct ifreq mask = { .ifr_name = NIC, .ifr_netmask = ipv4("255.255.255.255") };
	struct rtentry near = { .rt_dst = ipv4(router),
				.rt_flags = RTF_UP | RTF_HOST,
				.rt_dev = NIC };
	struct rtentry far = { .rt_dst = ipv4("0.0.0.0"),
			       .rt_genmask = ipv4("0.0.0.0"),
			       .rt_gateway = ipv4(router),
			       .rt_flags = RTF_UP | RTF_GATEWAY };

	if (ioctl(sock, SIOCSIFADDR, &address) < 0 || ioctl(sock, SIOCSIFNETMASK, &mask) < 0 ||
	    raise_interface(sock, NIC) < 0 || ioctl(sock, SIOCADDRT, &near) < 0)
		return -1;
	return ioctl(sock, SIOCADDRT, &far);
}

/* A kernel without IPv6 does without. */
static void join_ipv6(const char *router)
{
	AUTO_FD int sock = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	int index = (int)if_nametoindex(NIC);
	struct in6_ifreq address = { .ifr6_prefixlen = 128, .ifr6_ifindex = index };
	struct in6_rtmsg near = { .rtmsg_dst_len = 128,
				  .rtmsg_flags = RTF_UP,
				  .rtmsg_ifindex = index };
	struct in6_rtmsg far = { .rtmsg_flags = RTF_UP | RTF_GATEWAY, .rtmsg_ifindex = index };

	inet_pton(AF_INET6, SANDBOX_SELF6, &address.ifr6_addr);
	inet_pton(AF_INET6, router, &near.rtmsg_dst);
	far.rtmsg_gateway = near.rtmsg_dst;
	if (ioctl(sock, SIOCSIFADDR, &address) == 0 && ioctl(sock, SIOCADDRT, &near) == 0)
		ioctl(sock, SIOCADDRT, &far);
}

int network_join(const struct machine_setup *setup, struct err *e)
{
	AUTO_FD int sock = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (sock < 0 || raise_interface(sock, "lo") < 0 ||
	    sethostname(setup->hostname, strlen(setup->hostname)) < 0)
		return err_set(e, errno, "bring up its loopback");
	if (!*setup->routers[0])
		return 0;
	if (join_ipv4(sock, setup->routers[0]) < 0)
		return err_set(e, errno, "bring up its network (the kernel needs virtio_net)");
	join_ipv6(setup->routers[1]);
	return 0;
}

#include "backends/net/netlink.h"

#include <arpa/inet.h>
#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>
#include <net/if.h>

#include "base/fd.h"

union request {
	struct nlmsghdr header;
	char bytes[512];
};

/* The kernel does the work within send, and says nothing unless something has failed. */
int netlink_tell(int sock, const void *messages, size_t size)
{
	union request answer;

	if (send(sock, messages, size, 0) < 0)
		return errno;
	ssize_t n = recv(sock, &answer, sizeof answer, MSG_DONTWAIT);

	if (n < (ssize_t)NLMSG_LENGTH(sizeof(struct nlmsgerr)) ||
	    answer.header.nlmsg_type != NLMSG_ERROR)
		return 0;
	return -((const struct nlmsgerr *)mnl_nlmsg_get_payload(&answer.header))->error;
}

static void *begin(union request *r, uint16_t type, uint16_t flags, size_t size)
{
	mnl_nlmsg_put_header(r);
	r->header.nlmsg_type = type;
	r->header.nlmsg_flags = NLM_F_REQUEST | flags;
	return mnl_nlmsg_put_extra_header(&r->header, size);
}

static int finish(const union request *r, const char *action, const char *object, struct err *e)
{
	AUTO_FD int sock = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
	int error = sock < 0 ? errno : netlink_tell(sock, r, r->header.nlmsg_len);

	return error ? err_set(e, error, "%s %s", action, object) : 0;
}

/* Returns the address's family. */
static unsigned char put_address(union request *r, uint16_t attribute, const char *text)
{
	struct in6_addr address;
	bool six = inet_pton(AF_INET, text, &address) != 1;

	if (six)
		inet_pton(AF_INET6, text, &address);
	mnl_attr_put(&r->header, attribute, six ? sizeof address : sizeof(struct in_addr),
		     &address);
	return six ? AF_INET6 : AF_INET;
}

int netlink_up(const char *interface, struct err *e)
{
	union request r = { 0 };
	struct ifinfomsg *link = begin(&r, RTM_NEWLINK, 0, sizeof *link);

	link->ifi_flags = link->ifi_change = IFF_UP;
	mnl_attr_put_strz(&r.header, IFLA_IFNAME, interface);
	return finish(&r, "bring up", interface, e);
}

int netlink_address(const char *interface, const char *address, unsigned char prefix, struct err *e)
{
	union request r = { 0 };
	struct ifaddrmsg *a = begin(&r, RTM_NEWADDR, NLM_F_CREATE | NLM_F_REPLACE, sizeof *a);

	a->ifa_family = put_address(&r, IFA_LOCAL, address);
	a->ifa_prefixlen = prefix;
	a->ifa_flags = IFA_F_NODAD;
	a->ifa_index = if_nametoindex(interface);
	return finish(&r, "add the address", address, e);
}

static struct rtmsg *begin_route(union request *r, const char *interface, unsigned char type)
{
	struct rtmsg *route = begin(r, RTM_NEWROUTE, NLM_F_CREATE | NLM_F_REPLACE, sizeof *route);

	route->rtm_table = RT_TABLE_MAIN;
	route->rtm_protocol = RTPROT_BOOT;
	route->rtm_scope = type == RTN_LOCAL ? RT_SCOPE_HOST : RT_SCOPE_UNIVERSE;
	route->rtm_type = type;
	mnl_attr_put_u32(&r->header, RTA_OIF, if_nametoindex(interface));
	return route;
}

int netlink_route_here(int family, const char *source, struct err *e)
{
	union request r = { 0 };

	begin_route(&r, "lo", RTN_LOCAL)->rtm_family = (unsigned char)family;
	if (source)
		put_address(&r, RTA_PREFSRC, source);
	return finish(&r, "add a route to", "the gate", e);
}

int netlink_route_via(const char *interface, const char *router, struct err *e)
{
	union request r = { 0 };
	struct rtmsg *route = begin_route(&r, interface, RTN_UNICAST);

	route->rtm_family = put_address(&r, RTA_GATEWAY, router);
	return finish(&r, "add a route to", router, e);
}

int netlink_veth(const char *ours, const char *theirs, int there, struct err *e)
{
	union request r = { 0 };
	struct nlmsghdr *h = &r.header;

	begin(&r, RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL, sizeof(struct ifinfomsg));
	mnl_attr_put_strz(h, IFLA_IFNAME, ours);
	struct nlattr *info = mnl_attr_nest_start(h, IFLA_LINKINFO);

	mnl_attr_put_strz(h, IFLA_INFO_KIND, "veth");
	struct nlattr *data = mnl_attr_nest_start(h, IFLA_INFO_DATA);
	struct nlattr *peer = mnl_attr_nest_start(h, VETH_INFO_PEER);

	mnl_nlmsg_put_extra_header(h, sizeof(struct ifinfomsg));
	mnl_attr_put_strz(h, IFLA_IFNAME, theirs);
	mnl_attr_put_u32(h, IFLA_NET_NS_FD, (uint32_t)there);
	mnl_attr_nest_end(h, peer);
	mnl_attr_nest_end(h, data);
	mnl_attr_nest_end(h, info);
	return finish(&r, "make the veth pair", ours, e);
}

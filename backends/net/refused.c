#include "backends/net/refused.h"

#include <arpa/inet.h>
#include <libmnl/libmnl.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>
#include <string.h>

#include "backends/net/netlink.h"
#include "base/fd.h"
#include "base/reader.h"

enum { HEADERS_MAX = 128 };

union packet {
	struct nlmsghdr header;
	char bytes[1024];
};

int refused_open(uint16_t group, struct err *e)
{
	AUTO_FD int sock =
		socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_NETFILTER);
	struct nfulnl_msg_config_cmd command = { NFULNL_CFG_CMD_BIND };
	struct nfulnl_msg_config_mode mode = { htonl(HEADERS_MAX), NFULNL_COPY_PACKET, 0 };
	union packet request = { 0 };
	struct nlmsghdr *h = mnl_nlmsg_put_header(&request);
	struct nfgenmsg *target = mnl_nlmsg_put_extra_header(h, sizeof *target);

	h->nlmsg_type = NFNL_SUBSYS_ULOG << 8 | NFULNL_MSG_CONFIG;
	h->nlmsg_flags = NLM_F_REQUEST;
	target->res_id = htons(group);
	mnl_attr_put(h, NFULA_CFG_CMD, sizeof command, &command);
	mnl_attr_put(h, NFULA_CFG_MODE, sizeof mode, &mode);
	mnl_attr_put_u32(h, NFULA_CFG_QTHRESH, htonl(1));

	/* In a flood, notices are lost without an error. */
	setsockopt(sock, SOL_NETLINK, NETLINK_NO_ENOBUFS, &(int){ 1 }, sizeof(int));
	int error = netlink_tell(sock, h, h->nlmsg_len);

	if (error)
		return err_set(e, error, "open the packet log (the kernel needs nfnetlink_log)");
	return fd_take(&sock);
}

static void fill(struct sockaddr_storage *out, const uint8_t *address, size_t size, uint16_t port)
{
	struct sockaddr_in v4 = { .sin_family = AF_INET, .sin_port = htons(port) };
	struct sockaddr_in6 v6 = { .sin6_family = AF_INET6, .sin6_port = htons(port) };

	*out = (struct sockaddr_storage){ 0 };
	if (size == sizeof v4.sin_addr) {
		memcpy(&v4.sin_addr, address, sizeof v4.sin_addr);
		memcpy(out, &v4, sizeof v4);
	} else {
		memcpy(&v6.sin6_addr, address, sizeof v6.sin6_addr);
		memcpy(out, &v6, sizeof v6);
	}
}

bool refused_parse(const void *packet, size_t size, struct sockaddr_storage *from,
		   struct sockaddr_storage *to)
{
	struct reader r = { .at = packet, .left = size };
	uint8_t first = reader_u8(&r);
	bool six = first >> 4 == 6;
	size_t width = six ? 16 : 4;

	reader_take(&r, six ? 5 : 8);
	uint8_t next = reader_u8(&r);

	reader_take(&r, six ? 1 : 2);
	const uint8_t *source = reader_take(&r, width), *destination = reader_take(&r, width);

	if (!six)
		reader_take(&r, (size_t)(first & 15) * 4 - 20);
	/* Behind IPv6 extension headers the ports are left as 0. */
	uint16_t source_port = next == IPPROTO_UDP ? reader_u16(&r) : 0;
	uint16_t port = next == IPPROTO_UDP ? reader_u16(&r) : 0;

	if (r.bad)
		return false;
	fill(from, source, width, source_port);
	fill(to, destination, width, port);
	return true;
}

static int find_payload(const struct nlattr *attribute, void *found)
{
	if (mnl_attr_get_type(attribute) == NFULA_PAYLOAD)
		*(const struct nlattr **)found = attribute;
	return MNL_CB_OK;
}

bool listener_refused(int fd, struct sockaddr_storage *from, struct sockaddr_storage *to)
{
	union packet notice;

	for (ssize_t n; (n = recv(fd, &notice, sizeof notice, MSG_DONTWAIT)) > 0;) {
		const struct nlattr *payload = NULL;

		if (mnl_nlmsg_ok(&notice.header, (int)n))
			mnl_attr_parse(&notice.header, sizeof(struct nfgenmsg), find_payload,
				       &payload);
		if (payload && refused_parse(mnl_attr_get_payload(payload),
					     mnl_attr_get_payload_len(payload), from, to))
			return true;
	}
	return false;
}

/*
 * In nft's language, with each rule once for IPv4 and once for IPv6:
 *
 *	chain steer { type nat hook output (or prerouting)
 *		udp dport 53 dnat to GATE:53
 *		tcp dport 53 dnat to GATE:1
 *		daddr { LOOPBACK, SELF } accept
 *		tcp dnat to GATE:1
 *	}
 *	chain refuse { type filter hook output (or input)
 *		daddr { LOOPBACK, SELF } accept
 *		udp dport 53 accept
 *		udp sport 53 accept
 *		udp log group 1 drop (or reject)
 *	}
 *
 * libnftables would take that text, but loading and running it adds 1.2 ms to every start.
 */
#include "backends/net/nftables.h"

#include <arpa/inet.h>
#include <libmnl/libmnl.h>
#include <libnftnl/chain.h>
#include <libnftnl/expr.h>
#include <libnftnl/rule.h>
#include <libnftnl/table.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>

#include "backends/net/listener.h"
#include "backends/net/netlink.h"
#include "base/buf.h"
#include "base/fd.h"
#include "base/mem.h"

#define TABLE "bellglass"
enum { MESSAGE_MAX = 2048, PRIORITY_DNAT = -100 };

static const struct family {
	uint8_t protocol;
	int af;
	uint32_t destination, size; /* Its offset in the header, and an address's size. */
	const char *gate, *self, *loopback;
	uint32_t loopback_size; /* How many bytes of an address say that it is one. */
} families[] = {
	{ NFPROTO_IPV4, AF_INET, 16, 4, SANDBOX_GATE4, SANDBOX_SELF4, "127.0.0.0", 1 },
	{ NFPROTO_IPV6, AF_INET6, 24, 16, SANDBOX_GATE6, SANDBOX_SELF6, "::1", 16 },
};

struct batch {
	struct buf bytes;
	const struct family *family;
	const char *chain;
	struct nftnl_rule *rule; /* The one being made. */
};

static void *allocated(void *object)
{
	if (!object)
		abort();
	return object;
}

static struct nlmsghdr *begin(struct batch *b, uint16_t type, uint16_t flags)
{
	return nftnl_nlmsg_build_hdr(buf_reserve(&b->bytes, MESSAGE_MAX), type, b->family->protocol,
				     NLM_F_CREATE | flags, 0);
}

static void end(struct batch *b, const struct nlmsghdr *message)
{
	buf_resize(&b->bytes, b->bytes.len + message->nlmsg_len);
}

static void add_table(struct batch *b)
{
	struct nftnl_table *table = allocated(nftnl_table_alloc());
	struct nlmsghdr *message = begin(b, NFT_MSG_NEWTABLE, 0);

	nftnl_table_set_str(table, NFTNL_TABLE_NAME, TABLE);
	nftnl_table_nlmsg_build_payload(message, table);
	nftnl_table_free(table);
	end(b, message);
}

static void add_chain(struct batch *b, const char *name, const char *type, uint32_t hook,
		      int32_t priority)
{
	struct nftnl_chain *chain = allocated(nftnl_chain_alloc());
	struct nlmsghdr *message = begin(b, NFT_MSG_NEWCHAIN, 0);

	nftnl_chain_set_str(chain, NFTNL_CHAIN_TABLE, TABLE);
	nftnl_chain_set_str(chain, NFTNL_CHAIN_NAME, name);
	nftnl_chain_set_str(chain, NFTNL_CHAIN_TYPE, type);
	nftnl_chain_set_u32(chain, NFTNL_CHAIN_HOOKNUM, hook);
	nftnl_chain_set_s32(chain, NFTNL_CHAIN_PRIO, priority);
	nftnl_chain_nlmsg_build_payload(message, chain);
	nftnl_chain_free(chain);
	end(b, message);
	b->chain = name;
}

static struct nftnl_expr *add_step(struct batch *b, const char *kind)
{
	struct nftnl_expr *step = allocated(nftnl_expr_alloc(kind));

	if (!b->rule)
		b->rule = allocated(nftnl_rule_alloc());
	nftnl_rule_add_expr(b->rule, step);
	return step;
}

static void end_rule(struct batch *b)
{
	struct nlmsghdr *message = begin(b, NFT_MSG_NEWRULE, NLM_F_APPEND);

	nftnl_rule_set_str(b->rule, NFTNL_RULE_TABLE, TABLE);
	nftnl_rule_set_str(b->rule, NFTNL_RULE_CHAIN, b->chain);
	nftnl_rule_nlmsg_build_payload(message, b->rule);
	nftnl_rule_free(mem_take(&b->rule));
	end(b, message);
}

static void if_equal(struct batch *b, const void *value, uint32_t size)
{
	struct nftnl_expr *step = add_step(b, "cmp");

	nftnl_expr_set_u32(step, NFTNL_EXPR_CMP_SREG, NFT_REG_1);
	nftnl_expr_set_u32(step, NFTNL_EXPR_CMP_OP, NFT_CMP_EQ);
	nftnl_expr_set(step, NFTNL_EXPR_CMP_DATA, value, size);
}

static void if_bytes(struct batch *b, uint32_t base, uint32_t offset, const void *value,
		     uint32_t size)
{
	struct nftnl_expr *step = add_step(b, "payload");

	nftnl_expr_set_u32(step, NFTNL_EXPR_PAYLOAD_BASE, base);
	nftnl_expr_set_u32(step, NFTNL_EXPR_PAYLOAD_OFFSET, offset);
	nftnl_expr_set_u32(step, NFTNL_EXPR_PAYLOAD_LEN, size);
	nftnl_expr_set_u32(step, NFTNL_EXPR_PAYLOAD_DREG, NFT_REG_1);
	if_equal(b, value, size);
}

/* To any port if `port` is 0. */
static void if_protocol(struct batch *b, uint8_t protocol, uint16_t port)
{
	struct nftnl_expr *step = add_step(b, "meta");
	uint16_t big = htons(port);

	nftnl_expr_set_u32(step, NFTNL_EXPR_META_KEY, NFT_META_L4PROTO);
	nftnl_expr_set_u32(step, NFTNL_EXPR_META_DREG, NFT_REG_1);
	if_equal(b, &protocol, sizeof protocol);
	if (port)
		if_bytes(b, NFT_PAYLOAD_TRANSPORT_HEADER, 2, &big, sizeof big);
}

static void then_verdict(struct batch *b, uint32_t verdict)
{
	struct nftnl_expr *step = add_step(b, "immediate");

	nftnl_expr_set_u32(step, NFTNL_EXPR_IMM_DREG, NFT_REG_VERDICT);
	nftnl_expr_set_u32(step, NFTNL_EXPR_IMM_VERDICT, verdict);
	end_rule(b);
}

static void load(struct batch *b, uint32_t reg, const void *value, uint32_t size)
{
	struct nftnl_expr *step = add_step(b, "immediate");

	nftnl_expr_set_u32(step, NFTNL_EXPR_IMM_DREG, reg);
	nftnl_expr_set(step, NFTNL_EXPR_IMM_DATA, value, size);
}

static void then_to_gate(struct batch *b, uint16_t port)
{
	struct in6_addr gate;
	uint16_t big = htons(port);

	inet_pton(b->family->af, b->family->gate, &gate);
	load(b, NFT_REG_1, &gate, b->family->size);
	load(b, NFT_REG_2, &big, sizeof big);
	struct nftnl_expr *step = add_step(b, "nat");

	nftnl_expr_set_u32(step, NFTNL_EXPR_NAT_TYPE, NFT_NAT_DNAT);
	nftnl_expr_set_u32(step, NFTNL_EXPR_NAT_FAMILY, b->family->protocol);
	nftnl_expr_set_u32(step, NFTNL_EXPR_NAT_REG_ADDR_MIN, NFT_REG_1);
	nftnl_expr_set_u32(step, NFTNL_EXPR_NAT_REG_PROTO_MIN, NFT_REG_2);
	end_rule(b);
}

/* A dropped datagram fails its sendto here; a guest has to be told by ICMP. */
static void then_refuse(struct batch *b, bool local)
{
	enum { PORT_UNREACHABLE4 = 3, PORT_UNREACHABLE6 = 4 };

	nftnl_expr_set_u16(add_step(b, "log"), NFTNL_EXPR_LOG_GROUP, NFTABLES_LOG_GROUP);
	if (local) {
		then_verdict(b, NF_DROP);
		return;
	}
	struct nftnl_expr *step = add_step(b, "reject");

	nftnl_expr_set_u32(step, NFTNL_EXPR_REJECT_TYPE, NFT_REJECT_ICMP_UNREACH);
	nftnl_expr_set_u8(step, NFTNL_EXPR_REJECT_CODE,
			  b->family->af == AF_INET ? PORT_UNREACHABLE4 : PORT_UNREACHABLE6);
	end_rule(b);
}

static void accept_to(struct batch *b, const char *text, uint32_t size)
{
	struct in6_addr address;

	inet_pton(b->family->af, text, &address);
	if_bytes(b, NFT_PAYLOAD_NETWORK_HEADER, b->family->destination, &address, size);
	then_verdict(b, NF_ACCEPT);
}

static void accept_own(struct batch *b)
{
	accept_to(b, b->family->loopback, b->family->loopback_size);
	accept_to(b, b->family->self, b->family->size);
}

static void add_family(struct batch *b, bool local)
{
	add_table(b);
	add_chain(b, "steer", "nat", local ? NF_INET_LOCAL_OUT : NF_INET_PRE_ROUTING,
		  PRIORITY_DNAT);
	if_protocol(b, IPPROTO_UDP, NFTABLES_DNS_PORT);
	then_to_gate(b, NFTABLES_DNS_PORT);
	if_protocol(b, IPPROTO_TCP, NFTABLES_DNS_PORT);
	then_to_gate(b, NFTABLES_TCP_PORT);
	accept_own(b);
	if_protocol(b, IPPROTO_TCP, 0);
	then_to_gate(b, NFTABLES_TCP_PORT);

	add_chain(b, "refuse", "filter", local ? NF_INET_LOCAL_OUT : NF_INET_LOCAL_IN, 0);
	accept_own(b);
	if_protocol(b, IPPROTO_UDP, NFTABLES_DNS_PORT);
	then_verdict(b, NF_ACCEPT);
	if_protocol(b, IPPROTO_UDP, 0);
	if_bytes(b, NFT_PAYLOAD_TRANSPORT_HEADER, 0, &(uint16_t){ htons(NFTABLES_DNS_PORT) }, 2);
	then_verdict(b, NF_ACCEPT);
	if_protocol(b, IPPROTO_UDP, 0);
	then_refuse(b, local);
}

int nftables_install(bool local, bool ipv6, struct err *e)
{
	AUTO_FD int sock = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER);
	int error = errno;
	struct batch b = { 0 };

	end(&b, nftnl_batch_begin(buf_reserve(&b.bytes, MESSAGE_MAX), 0));
	for (b.family = families; b.family < families + 1 + ipv6; b.family++)
		add_family(&b, local);
	end(&b, nftnl_batch_end(buf_reserve(&b.bytes, MESSAGE_MAX), 0));
	if (sock >= 0)
		error = netlink_tell(sock, b.bytes.data, b.bytes.len);
	buf_free(&b.bytes);
	if (!error)
		return 0;
	err_set(e, error, "load the nftables rules");
	return err_hint(
		e,
		"the kernel needs the modules nf_tables, nft_chain_nat, nft_nat and nft_log%s"
		" (load them with modprobe, or use --network none)",
		local ? "" : ", nft_reject_ipv4 and nft_reject_ipv6");
}

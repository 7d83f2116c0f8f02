#include "session/sockets/peer.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>

#include "base/fd.h"
#include "session/policy/address.h"

static void put_end(const union address *end, __be32 *address, __be16 *port)
{
	*port = htons((uint16_t)address_port(end));
	if (end->any.sa_family == AF_INET)
		memcpy(address, &end->v4.sin_addr, sizeof end->v4.sin_addr);
	else
		memcpy(address, &end->v6.sin6_addr, sizeof end->v6.sin6_addr);
}

/* The kernel answers within send. */
static bool find_peer(int sock, struct inet_diag_msg *out)
{
	AUTO_FD int diag = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
	union address theirs = { 0 }, ours = { 0 };
	struct {
		struct nlmsghdr header;
		struct inet_diag_req_v2 body;
	} question = { { sizeof question, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0 },
		       { .sdiag_protocol = IPPROTO_TCP,
			 .id.idiag_cookie = { INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE } } };
	struct {
		struct nlmsghdr header;
		struct inet_diag_msg body;
	} answer;

	if (diag < 0 || getpeername(sock, &theirs.any, &(socklen_t){ sizeof theirs }) < 0 ||
	    getsockname(sock, &ours.any, &(socklen_t){ sizeof ours }) < 0)
		return false;
	question.body.sdiag_family = (uint8_t)theirs.any.sa_family;
	put_end(&theirs, question.body.id.idiag_src, &question.body.id.idiag_sport);
	put_end(&ours, question.body.id.idiag_dst, &question.body.id.idiag_dport);
	if (send(diag, &question, sizeof question, 0) < 0 ||
	    recv(diag, &answer, sizeof answer, MSG_DONTWAIT) != sizeof answer ||
	    answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
		return false;
	*out = answer.body;
	return true;
}

bool peer_is_trusted(int sock)
{
	const char *sudoer = geteuid() == 0 ? getenv("SUDO_UID") : NULL;
	struct inet_diag_msg peer;

	/* A socket that has been closed passes for root's, and a listener is found for want of any.
	 */
	if (!find_peer(sock, &peer) || (!peer.idiag_inode && !peer.idiag_uid) ||
	    peer.idiag_state == TCP_LISTEN)
		return false;
	return peer.idiag_uid == 0 || peer.idiag_uid == geteuid() ||
	       (sudoer && peer.idiag_uid == strtoul(sudoer, NULL, 10));
}

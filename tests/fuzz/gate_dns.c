/*
 * DNS queries: whatever is answered with an address must be found again by that address. A pod's
 * resolver reads the answer, and the input too.
 */
#include <stdlib.h>
#include <string.h>

#include "backends/guest/pod/pod_network.c" /* NOLINT: only the guest init has it. */
#include "session/gate/dns.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

void dials_answer(UNUSED int listener, UNUSED dials_expect *expect, UNUSED void *arg)
{
}

/* Returns the last four bytes that the pod would pass on. It has no port to listen on. */
static uint32_t through_pod(const void *stream, size_t size)
{
	struct network n = { .epoll = -1, .resolver = -1 };
	struct watched_socket lookup = { .kind = LOOKUP };
	uint32_t last = 0;
	int to;

	if (size > 2 * MESSAGE_MAX || fd_pipe(&lookup.fd, &to) < 0)
		return 0;
	fd_write_all(to, stream, size);
	close(to);
	while (lookup.fd >= 0)
		take_reply(&n, &lookup);
	if (lookup.reply.len >= sizeof last)
		memcpy(&last, lookup.reply.data + lookup.reply.len - sizeof last, sizeof last);
	buf_free(&lookup.reply);
	return ntohl(last);
}

static void check_moved(const struct dns_reply *reply, uint32_t address)
{
	AUTO_BUF struct buf stream = { 0 };

	buf_number(&stream, reply->size, 2);
	buf_add(&stream, reply->bytes, reply->size);
	if (through_pod(stream.data, stream.len) != (POD_NAMED4 | (uint16_t)address))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct name_table table;
	union address a = { .v4.sin_family = AF_INET };
	char host[HOST_SIZE];
	struct dns_reply reply;
	struct synthetic names;

	table.issued = 0;
	synthetic_open(&names, &table);
	if (dns_answer(&names, false, data, size, &reply) && table.issued > 0) {
		memcpy(&a.v4.sin_addr, reply.bytes + reply.size - 4, 4);
		if (!synthetic_find(&names, &a, host) || strcmp(host, reply.name) != 0)
			abort();
		check_moved(&reply, ntohl(a.v4.sin_addr.s_addr));
	}
	through_pod(data, size);
	/* The same bytes as a name server's response. */
	if (*reply.owner && size <= DNS_UPSTREAM_MAX) {
		uint8_t response[DNS_UPSTREAM_MAX];

		memcpy(response, data, size);
		response[2] |= 0x80;
		if (dns_relay(&reply, (uint16_t)(data[0] << 8 | data[1]), response, size,
			      DNS_REPLY_MAX) > DNS_REPLY_MAX)
			abort();
	}
	synthetic_close(&names);
	return 0;
}

/* DNS queries: whatever is answered with an address must be found again by that address. */
#include <stdlib.h>
#include <string.h>

#include "session/gate/dns.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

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
	}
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

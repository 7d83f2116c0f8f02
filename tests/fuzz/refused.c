/* The headers of a refused datagram, which the sandbox has written. */
#include "backends/net/refused.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct sockaddr_storage from, to;

	refused_parse(data, size, &from, &to);
	return 0;
}

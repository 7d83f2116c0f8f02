/* A client's first bytes, ClientHello included: more bytes never change a verdict on TLS. */
#include <string.h>

#include "base/mem.h"
#include "session/gate/sniff.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct sniff half, whole;

	sniff_bytes(data, size / 2, &half);
	sniff_bytes(data, size, &whole);
	if (half.protocol == PROTOCOL_TLS &&
	    (whole.protocol != PROTOCOL_TLS || strcmp(half.sni, whole.sni) != 0))
		abort();
	if (whole.target_at + whole.target_size > size ||
	    whole.method_at + whole.method_size > size)
		abort();
	return 0;
}

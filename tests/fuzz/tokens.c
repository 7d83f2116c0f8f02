/* OAuth token responses. What comes out is two lines of tokens and one of JSON, or nothing. */
#include <stdint.h>
#include <string.h>

#include "session/supervisor/modules/broker/tokens.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_BUF struct buf out = { 0 };
	size_t lines = 0;
	struct err e;
	int status = tokens_disguise((const char *)data, size, "fuzz", NULL, &out, &e);

	for (size_t i = 0; i < out.len; i++)
		lines += out.data[i] == '\n';
	if (lines != (status < 0 ? 0 : 3))
		abort();
	return 0;
}

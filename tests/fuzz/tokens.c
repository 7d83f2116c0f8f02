/* OAuth token responses. Each token that comes out is one line, and has a placeholder. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "secrets/tokens.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_TOKENS struct tokens t = { 0 };
	struct err e;

	if (tokens_disguise((const char *)data, size, "fuzz", "", "", &t, &e) < 0 || !t.access)
		return 0;
	if (!secret_is_line(t.access) || (t.refresh && !secret_is_line(t.refresh)) ||
	    !t.access_placeholder || !t.refresh != !t.refresh_placeholder)
		abort();
	return 0;
}

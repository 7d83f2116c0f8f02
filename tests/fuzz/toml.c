#include <stdint.h>

#include "base/mem.h"
#include "base/toml.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = xstrndup(size ? (const char *)data : "", size);
	AUTO_BUF struct buf out = { 0 };
	struct err e;
	AUTO_JSON json_t *document = toml_parse(text, &e);

	if (document)
		toml_put(&out, document);
	return 0;
}

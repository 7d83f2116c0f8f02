/* The config reader, which must number each entry and never let an include by. */
#include <stdint.h>
#include <string.h>

#include "base/gitconfig.h"
#include "base/mem.h"
#include "base/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int check(UNUSED void *arg, const struct gitconfig_entry *entry, UNUSED struct err *e)
{
	if (entry->line == 0 || text_starts(entry->key, "include."))
		abort();
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct err e;

	gitconfig_parse("fuzz", (const char *)data, size, check, NULL, &e);
	return 0;
}

/* A lower layer's list of files. Whatever passes the check can be walked and searched. */
#include <string.h>

#include "base/mem.h"
#include "session/overlay/lower_manifest.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE void *aligned = size ? xmemdup(data, size) : NULL;
	struct manifest m;

	if (manifest_check(&m, aligned, size, &(struct err){ 0 }) < 0)
		return 0;
	for (const struct manifest_entry *dir = m.entries; dir < m.entries + m.header->count; dir++)
		for (uint32_t i = 0; i < dir->count; i++)
			manifest_find(&m, dir, m.names + m.entries[dir->first + i].name);
	return 0;
}

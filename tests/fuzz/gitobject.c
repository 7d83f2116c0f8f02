/* Git's loose objects, as the guard reads them before a branch moves. */
#include <stdlib.h>
#include <string.h>

#include "session/policy/gitobject.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_BUF struct buf stored = { 0 }, body = { 0 };
	struct reader tree = { .at = data, .left = size };
	struct gitobject_entry entry;

	buf_add(&stored, data, size);
	if (gitobject_open(&stored, "blob", 4096, &body) && body.len > 4096)
		abort();
	gitobject_field(buf_text(&stored), "parent ");
	while (gitobject_next(&tree, 40, &entry))
		if (strlen(entry.name) >= size || strlen(entry.id.hex) != 40)
			abort();
	return 0;
}

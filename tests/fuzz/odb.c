/* The parsers of git's objects and packs. The first byte says where a delta's base ends. */
#include <stdlib.h>
#include <string.h>

#include "session/worker/odb/odb_parse.h"

enum { MADE_MAX = 1 << 20 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_BUF struct buf text = { 0 }, base = { 0 }, delta = { 0 }, made = { 0 };
	AUTO_LISTING struct listing tree = { 0 };
	struct odb_commit commit;
	struct odb_entry entry;

	if (odb_parse_entry(data, size, &entry) && entry.length > size)
		abort();
	buf_add(&text, data, size);
	odb_parse_commit(buf_text(&text), &commit);
	for (size_t i = 0, whole = odb_parse_tree(data, size, &tree); whole && i < tree.count; i++)
		if (strchr(tree.items[i]->name, '/') ||
		    listing_find(&tree, tree.items[i]->name) != tree.items[i])
			abort();
	if (!size || data[0] >= size)
		return 0;
	buf_add(&base, data + 1, data[0]);
	buf_add(&delta, data + 1 + data[0], size - 1 - data[0]);
	odb_parse_delta(&base, &delta, MADE_MAX, &made);
	if (made.len > MADE_MAX)
		abort();
	return 0;
}

/* The store's directory encoding, which must give back any name; and the tests on agents' text. */
#include <stdint.h>
#include <string.h>

#include "base/mem.h"
#include "session/worker/review/caution.h"
#include "session/worker/store/tree.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void round_trip(const char *name, uint8_t choice)
{
	struct entry entry = { .name = name, .kind = ENTRY_FILE, .mode = (uint16_t)(choice * 16) };
	const struct entry *items[] = { &entry };
	AUTO_LISTING struct listing back = { 0 };
	AUTO_BUF struct buf bytes = { 0 };

	if (choice % 3)
		entry.kind = choice % 3 == 1 ? ENTRY_DIR : ENTRY_OUT;
	if (entry.kind == ENTRY_OUT)
		entry.mode = choice % OUT_REASONS;
	tree_encode(&(struct listing){ .items = items, .count = 1 }, &bytes);
	if (tree_decode(bytes.data, bytes.len, &back, &(struct err){ 0 }) < 0 || back.count != 1 ||
	    strcmp(back.items[0]->name, name) != 0 || !entry_same(back.items[0], &entry))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = xstrndup(size ? (const char *)data : "", size);
	AUTO_LISTING struct listing any = { 0 };

	tree_decode(size ? data : (const uint8_t *)"", size, &any, &(struct err){ 0 });
	caution_host_runs(text);
	caution_credential(text, strlen(text));
	if (*text && !strchr(text, '/') && strcmp(text, ".") != 0 && strcmp(text, "..") != 0)
		round_trip(text, data[size - 1]);
	return 0;
}

/* The vault's file, its entries' boxes, and the shaping of placeholders. */
#include <stdint.h>
#include <string.h>

#include "base/mem.h"
#include "secrets/placeholder.h"
#include "secrets/seal.h"
#include "secrets/vault.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_JSON json_t *vault = json_loadb((const char *)data, size, 0, NULL);
	AUTO_FREE char *placeholder = placeholder_make("fuzz", (const char *)data, size);
	const json_t *entry;
	struct err e;
	size_t i;

	if (size >= PLACEHOLDER_MIN && strlen(placeholder) != size)
		abort();
	if (!vault)
		return 0;
	vault_check(vault, &e);
	vault_find(vault, "example", &e);
	AUTO_SECRET struct secret *stranger = seal_pair_new();
	json_array_foreach (vault_entries(vault), i, entry)
		if (json_is_object(entry) && vault_open(entry, stranger, &e))
			abort();
	return 0;
}

/* An agent's TOML config, seeded at two starts. */
#include "base/mem.h"
#include "session/home/private.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct seed_table table = { { (char *[]){ "a", "b", NULL }, 2, 0 },
				    "",
				    "[a.b]" SEED_MARK "\nc = 1\n" };
	const struct seed seed = { .tables = &table, .table_count = 1 };
	AUTO_BUF struct buf text = { 0 };

	buf_add(&text, size ? (const char *)data : "", size);
	seed_edit_toml(&seed, &text);
	seed_edit_toml(&seed, &text);
	return 0;
}

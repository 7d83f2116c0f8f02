/* The .env reader: every byte belongs to exactly one line. */
#include <stdint.h>
#include <string.h>

#include "base/mem.h"
#include "secrets/dotenv.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* Not guarded memory, which is slow and which the sanitizer cannot see into. */
	AUTO_FREE struct secret *text = xcalloc(1, sizeof *text + size + 1);
	struct dotenv_line line = { 0 };

	memcpy(text->bytes, data, size);
	text->size = strlen(secret_text(text));
	for (size_t at = 0; dotenv_next(text, &line); at = line.end) {
		if (line.start != at || line.end <= at || line.value_end > line.end)
			abort();
		if (line.kind == DOTENV_VARIABLE && line.number == 1)
			secret_free(dotenv_value(text, &line));
	}
	if (line.end != text->size)
		abort();
	return 0;
}

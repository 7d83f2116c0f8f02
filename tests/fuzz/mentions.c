/* Commands and error messages. Each path found in one must come out absolute, with no dots. */
#include <stdint.h>
#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "session/policy/mentions.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = xstrndup((const char *)data, size);
	AUTO_STRV struct strv argv = { 0 }, found = { 0 };

	strv_split(&argv, text, "\n");
	mentions_in_command(&argv, &found);
	mentions_in_errors(MENTIONS_MISSING, text, &found);
	for (size_t i = 0; i < found.count; i++) {
		AUTO_FREE char *path = mentions_absolute(found.items[i], "/home/a", "/b/c");

		if (*path != '/' || strstr(path, "/../") || text_ends(path, "/.."))
			abort();
	}
	if (found.count > MENTIONS_MAX)
		abort();
	return 0;
}

/* The programs and kernels that go into a guest. */
#include <stdint.h>

#include "backends/rows/vm/boot/elf.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_STRV struct strv needs = { 0 }, paths = { 0 };

	elf_needs(data, size, &needs, &paths);
	elf_has_pvh(data, size);
	return 0;
}

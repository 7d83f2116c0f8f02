/* A model's response. Where it is cut must not matter, and no count may be negative. */
#include <stdlib.h>
#include <string.h>

#include "session/gate/meter.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct meter whole = { 0 }, cut = { 0 };

	meter_read(&whole, data, size);
	for (size_t i = 0; i < size; i++)
		meter_read(&cut, data + i, 1);
	meter_conclude(&whole);
	meter_conclude(&cut);
	if (memcmp(&whole.concluded, &cut.concluded, sizeof cut.concluded) != 0 ||
	    cut.concluded.input < 0 || cut.concluded.cached < 0 || cut.concluded.output < 0)
		abort();
	return 0;
}

/* The reftable reader: what it takes can be written, and reads back the same. */
#include <stdlib.h>

#include "session/worker/restore/reftable.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_REFTABLE struct reftable first = { 0 }, second = { 0 };
	AUTO_BUF struct buf written = { 0 };

	if (!reftable_read(&first, data, size))
		return 0;
	reftable_settle(&first);
	const struct reftable_record *head = reftable_find(&first, "HEAD");

	if (head)
		free(reftable_show(&first, head));
	if (!reftable_write(&first, &written))
		return 0;
	if (!reftable_read(&second, written.data, written.len))
		abort();
	reftable_settle(&second);
	if (!reftable_same(&first, &second))
		abort();
	return 0;
}

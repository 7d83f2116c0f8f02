/* What a hostile machine can send as a screen's patch. */
#include "session/cells/frame_patch.h"
#include "base/mem.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct shared_frame shared;
	struct frame frame = { 0 };

	frame_patch_apply(&shared, (struct reader){ .at = data, .left = size });
	/* The largest frames take too long to check, and cell_handover has those. */
	if ((unsigned)shared.head.rows <= 8 && (unsigned)shared.head.cols <= 80 &&
	    shared.head.clusters <= 8 && shared.head.links <= 8)
		frame_read(&frame, &shared);
	frame_free(&frame);
	return 0;
}

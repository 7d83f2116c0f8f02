/* A segment of the change log, which the jailed file server writes: read, and then taken back. */
#include <stdint.h>
#include <string.h>

#include "base/mem.h"
#include "session/worker/past/past.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_path(const char *path)
{
	AUTO_FREE char *framed = xasprintf("/%s/", path);

	if (*path && (strstr(framed, "/../") || strstr(framed, "/./") || strstr(framed, "//")))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct log_segment segment = { 1, data, size };
	AUTO_SECRET struct secret *key = secret_new(NULL, 32);
	AUTO_CHANGELOG struct changelog log = { .dir = -1, .key = key };
	AUTO_PAST struct past past = { .log = &log, .root = -1, .aim = PAST_OF_A_SCAN };
	struct log_entry entry;

	for (uint64_t offset = 0; log_next(&segment, &offset, &entry);) {
		AUTO_BUF struct buf after = { 0 };

		check_path(entry.path);
		if (entry.type != LOG_CHANGE)
			check_path(entry.data);
		if (changelog_read_after(&log, &entry, &after) &&
		    after.len != entry.after.status.size)
			abort();
		log.entries = xgrow(log.entries, &log.room, log.count, sizeof *log.entries);
		log.entries[log.count++] = (struct log_position){ &segment, entry.offset };
	}
	past_make(&past);
	return 0;
}

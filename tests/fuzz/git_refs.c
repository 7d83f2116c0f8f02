/* An agent's refs. The input is each of the files that hold them, in place of those on the disk. */
#include <fcntl.h>
#include <stdint.h>
#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "session/worker/git/dotgit.h"
#include "session/worker/git/refs.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_refs(struct buf *bytes, bool stacked)
{
	/* It has none of the names that are asked for. */
	AUTO_DOTGIT struct dotgit g = { .fd = open("/proc/self/ns", O_PATH | O_CLOEXEC),
					.own = "" };
	AUTO_BUF struct buf list = { 0 };
	struct err e = { 0 };
	const char *name;
	json_t *value;

	buf_puts(&list, "table\n");
	dotgit_assume(&g, DOTGIT_TABLES, stacked ? &list : NULL);
	dotgit_assume(&g, "reftable/table", bytes);
	dotgit_assume(&g, "HEAD", bytes);
	dotgit_assume(&g, "packed-refs", bytes);
	dotgit_assume(&g, "refs/heads", NULL);
	dotgit_assume(&g, "refs/stash", bytes);
	free(dotgit_ref(&g, "", "refs/heads", &e));
	AUTO_JSON json_t *refs = dotgit_refs(&g, &e);

	json_object_foreach (refs, name, value)
		if (!text_starts(name, DOTGIT_HEADS) && strcmp(name, "HEAD") != 0 &&
		    strcmp(name, "refs/stash") != 0)
			abort();
	dotgit_id(refs, dotgit_current(refs));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_BUF struct buf bytes = { 0 };
	struct oidset visited = { 0 };

	buf_add(&bytes, size ? data : (const uint8_t *)"", size);
	read_refs(&bytes, text_starts(buf_text(&bytes), "REFT"));
	refs_read_log_record(data, size, 0, &visited);
	refs_read_log(bytes.data, 0, &visited);
	oidset_free(&visited);
	return 0;
}

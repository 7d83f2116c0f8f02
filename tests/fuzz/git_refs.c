/* An agent's refs. The input is each of the files that hold them, in place of those on the disk. */
#include <fcntl.h>
#include <stdint.h>
#include <string.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"
#include "session/worker/git/dotgit.h"
#include "session/worker/git/refs.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct buf *packed_refs;

static int read_packed(const char *path, struct buf *out)
{
	if (!text_ends(path, "packed-refs"))
		return -1;
	buf_add(out, packed_refs->data, packed_refs->len);
	return 0;
}

#define file_read_beneath(dir, path, max, out, e) ((void)(dir), read_packed(path, out))
#include "session/guard/masks/mask_commits.c" /* NOLINT: its readers are static. */

/* The guard has readers of its own, for a packed branch and for the parents of a merge. */
static void read_as_guard(const struct buf *bytes)
{
	static const struct guard_context context;
	static struct masks masks = { .context = &context };
	struct search s = { .masks = &masks, .git_dir = ".git/" };

	packed_refs = bytes;
	struct gitobject_id id = read_ref(&s, ".git/refs/heads/a");

	if (*id.hex && (!strstr(bytes->data, id.hex) || !strstr(bytes->data, " refs/heads/a\n")))
		abort();
	note_merged(&s, bytes->data);
	for (size_t i = 0; i < s.merged.count; i++)
		if (!strstr(bytes->data, s.merged.items[i]))
			abort();
	strv_free(&s.merged);
}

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
	read_as_guard(&bytes);
	refs_read_log_record(data, size, 0, &visited);
	refs_read_log(bytes.data, 0, &visited);
	oidset_free(&visited);
	return 0;
}

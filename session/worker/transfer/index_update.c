#include "session/worker/transfer/index_update.h"

#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/mem.h"
#include "session/worker/transfer/rebase.h"

enum { INDEX_MAX = 256 << 20 };

/* libgit2 reads an index only from a file, and not without the checksum that git may leave out. */
static int copy_index(struct dotgit *git, const char *path, struct err *e)
{
	static const uint8_t none[OID_BYTES];
	AUTO_BUF struct buf bytes = { 0 };
	const struct buf *index;
	SHA_CTX hash;

	if (dotgit_read(git, git->own, "index", &index, e) < 0)
		return -1;
	if (!index)
		return 0;
	buf_add(&bytes, index->data, index->len);
	size_t body = bytes.len - OID_BYTES;

	if (bytes.len > OID_BYTES && memcmp(bytes.data + body, none, OID_BYTES) == 0) {
		SHA1_Init(&hash);
		SHA1_Update(&hash, bytes.data, body);
		SHA1_Final((uint8_t *)bytes.data + body, &hash);
	}
	return file_replace(AT_FDCWD, path, bytes.data, bytes.len, false, e);
}

/* What `git commit` would make of it. */
static int read_as_tree(const struct quarantine *in, const char *path, git_oid *out, struct err *e)
{
	AUTO_GIT(git_index) *index = NULL;

	if (git_index_open(&index, path) < 0)
		return quarantine_failed(e,
					 "read your index, which must be neither split nor sparse");
	if (git_index_has_conflicts(index))
		return err_set(e, 0, "your index has unmerged paths; resolve them first");
	for (size_t i = git_index_entrycount(index); i--;) {
		const git_index_entry *entry = git_index_get_byindex(index, i);
		AUTO_FREE char *name = entry->flags_extended & GIT_INDEX_ENTRY_INTENT_TO_ADD
					       ? xstrdup(entry->path)
					       : NULL;

		if (name)
			git_index_remove(index, name, 0);
	}
	return git_index_write_tree_to(out, index, in->repo)
		       ? quarantine_failed(e, "read your index")
		       : 0;
}

/* Git distrusts an entry that is as new as the index. A newer index must not end that. */
static int smudge_racy(git_index *index, const struct dotgit *git)
{
	AUTO_FREE char *path = xasprintf("%sindex", git->own);
	struct stat st = { 0 };
	int result = 0;

	fstatat(git->fd, path, &st, AT_SYMLINK_NOFOLLOW);
	for (size_t i = 0; result == 0 && i < git_index_entrycount(index); i++) {
		git_index_entry entry = *git_index_get_byindex(index, i);

		entry.file_size = 0;
		if (entry.mtime.seconds >= st.st_mtime)
			result = git_index_add(index, &entry);
	}
	return result;
}

/* An entry without a status makes git read the file when it next looks. */
static int take_changes(git_index *index, git_diff *diff)
{
	int result = 0;

	for (size_t i = 0; result == 0 && i < git_diff_num_deltas(diff); i++)
		if (git_diff_get_delta(diff, i)->status == GIT_DELTA_DELETED)
			result = git_index_remove(index, git_diff_get_delta(diff, i)->old_file.path,
						  0);
	for (size_t i = 0; result == 0 && i < git_diff_num_deltas(diff); i++) {
		const git_diff_file *file = &git_diff_get_delta(diff, i)->new_file;
		const git_index_entry *old = git_index_get_bypath(index, file->path, 0);
		git_index_entry entry = { .mode = file->mode, .id = file->id, .path = file->path };

		if (old)
			entry.flags_extended = old->flags_extended & GIT_INDEX_ENTRY_SKIP_WORKTREE;
		if (file->mode)
			result = git_index_add(index, &entry);
	}
	return result;
}

int index_update_plan(struct index_update *u, struct quarantine *in, struct locked *l,
		      struct dict *conflicts, struct err *e)
{
	AUTO_FREE char *path = xasprintf("%s/index", in->folder);
	AUTO_GIT(git_index) *index = NULL;
	AUTO_BUF struct buf bytes = { 0 };

	if (copy_index(l->git, path, e) < 0 || read_as_tree(in, path, &u->before, e) < 0)
		return -1;
	const git_oid *from = u->reset ? &u->before : &u->from;
	int result = rebase_merge(in, from, &u->before, &u->to, &u->after, conflicts, e);

	if (result != 0 || git_oid_equal(&u->before, &u->after))
		return result;
	AUTO_GIT(git_diff) *diff = rebase_diff(in, &u->before, &u->after, e);

	if (!diff)
		return -1;
	if (git_index_open(&index, path) || smudge_racy(index, l->git) ||
	    take_changes(index, diff) || git_index_write(index))
		return quarantine_failed(e, "update your index");
	if (file_read(AT_FDCWD, path, INDEX_MAX, &bytes, e) < 0)
		return -1;
	return locked_set(l, l->git->own, "index", &bytes, e);
}

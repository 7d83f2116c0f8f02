#include "session/worker/git/index_diff.h"

#include <string.h>

#include "base/mem.h"
#include "session/worker/git/index_edit.h"

enum { ENTRIES_MAX = 2000000, GITLINK = 0160000 };

static unsigned mode_of(const struct entry *entry)
{
	return entry_is(entry, ENTRY_OUT) ? GITLINK
	       : entry_is_blob(entry)     ? entry_git_mode(entry)
					  : 0;
}

static int read_side(struct index_diff *d, const struct entry *entry, struct buf *out,
		     struct err *e)
{
	if (entry_is(entry, ENTRY_OUT))
		buf_printf(out, "Subproject commit %s\n", oid_show(&entry->oid).text);
	if (!entry_is_blob(entry))
		return 0;
	return odb_read(d->odb, &entry->oid, GIT_OBJECT_BLOB, INDEX_FILE_MAX, out, e);
}

static int add_file(struct index_diff *d, const char *path, const struct entry *before,
		    const struct entry *after, struct err *e)
{
	AUTO_DELTA struct delta delta = { 0 };

	if (json_array_size(d->out->files) == SHOWN_FILES_MAX)
		return err_set(e, 0, "git's index has more changes than can be shown; use git");
	if (read_side(d, before, &delta.before, e) < 0 || read_side(d, after, &delta.after, e) < 0)
		return err_wrap(e, "%s", path);
	if (!*d->refusal.text &&
	    leaks_check_placeholders(d->leaks, path, &delta.before, &delta.after, &d->refusal) < 0)
		err_hint(&d->refusal, "reset that file in git's index");
	return shown_add(d->out, path, mode_of(before), mode_of(after), &delta, e);
}

static int compare(struct index_diff *d, const char *path, const struct entry *before,
		   const struct entry *after, unsigned depth, struct err *e)
{
	AUTO_LISTING struct listing a = { 0 }, b = { 0 };

	if (entry_same(before, after))
		return 0;
	if (((mode_of(before) || mode_of(after)) && add_file(d, path, before, after, e) < 0) ||
	    odb_list(d->odb, before, &a, e) < 0 || odb_list(d->odb, after, &b, e) < 0)
		return -1;
	if ((d->entries += a.count + b.count) > ENTRIES_MAX || depth > TREE_DEPTH_MAX)
		return err_set(e, 0, "git's index has more files than can be compared; use git");
	for (size_t i = 0, j = 0; i < a.count || j < b.count;) {
		int order = i == a.count   ? 1
			    : j == b.count ? -1
					   : strcmp(a.items[i]->name, b.items[j]->name);
		AUTO_FREE char *below = xasprintf("%s%s%s", path, depth ? "/" : "",
						  order <= 0 ? a.items[i]->name : b.items[j]->name);
		const struct entry *old = order <= 0 ? a.items[i++] : NULL;
		const struct entry *new = order >= 0 ? b.items[j++] : NULL;

		if (compare(d, below, old, new, depth + 1, e) < 0)
			return -1;
	}
	return 0;
}

int index_diff_run(struct index_diff *d, const git_oid *head_tree, const git_oid *index_tree,
		   struct err *e)
{
	return compare(d, "", &(struct entry){ .oid = *head_tree, .kind = ENTRY_DIR },
		       &(struct entry){ .oid = *index_tree, .kind = ENTRY_DIR }, 0, e);
}

#include "session/worker/odb/odb_trees.h"

#include "base/strv.h"

enum { COMMIT_MAX = 1 << 20, TREE_MAX = 32 << 20 };

int odb_commit(struct odb *o, const git_oid *oid, struct odb_commit *out, struct err *e)
{
	AUTO_BUF struct buf text = { 0 };

	if (odb_read(o, oid, GIT_OBJECT_COMMIT, COMMIT_MAX, &text, e) < 0)
		return -1;
	if (!odb_parse_commit(buf_text(&text), out))
		return err_set(e, 0, "the commit %.12s is malformed", oid_show(oid).text);
	return 0;
}

int odb_list(struct odb *o, const struct entry *dir, struct listing *out, struct err *e)
{
	git_oid empty = object_hash(GIT_OBJECT_TREE, "", 0); /* Git need not store it. */
	AUTO_BUF struct buf bytes = { 0 };

	*out = (struct listing){ 0 };
	if (!entry_is(dir, ENTRY_DIR) || git_oid_is_zero(&dir->oid) ||
	    git_oid_equal(&dir->oid, &empty))
		return 0;
	if (odb_read(o, &dir->oid, GIT_OBJECT_TREE, TREE_MAX, &bytes, e) < 0)
		return -1;
	if (!odb_parse_tree(buf_text(&bytes), bytes.len, out))
		return err_set(e, 0, "git's tree %.12s is malformed", oid_show(&dir->oid).text);
	return 0;
}

int odb_find(struct odb *o, const git_oid *tree, const char *path, struct entry *out, struct err *e)
{
	AUTO_STRV struct strv parts = { 0 };

	strv_split(&parts, path, "/");
	*out = (struct entry){ .oid = *tree, .mode = 0755, .kind = ENTRY_DIR };
	for (size_t i = 0; i < parts.count; i++) {
		AUTO_LISTING struct listing l = { 0 };

		if (odb_list(o, out, &l, e) < 0)
			return -1;
		const struct entry *found = listing_find(&l, parts.items[i]);

		*out = found ? *found : (struct entry){ 0 };
	}
	out->name = "";
	return 0;
}

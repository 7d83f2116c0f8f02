/* libgit2 compares each object that it reads with its id. This does what `git fsck` does besides.
 */
#include <errno.h>
#include <regex.h>
#include <string.h>
#include <sys/param.h>

#include "base/mem.h"
#include "session/worker/restore/merge.h"
#include "session/worker/store/progress.h"
#include "session/worker/transfer/quarantine.h"

#define PERSON "[^<>\n]* <[^<>\n]*> (0|[1-9][0-9]{0,17}) [+-][0-9]{4}\n"
#define COMMIT_FORM "^tree [0-9a-f]{40}\n(parent [0-9a-f]{40}\n)*author " PERSON "committer " PERSON

enum {
	BLOB_MAX = 1 << 30,
	OTHER_MAX = 32 << 20,
	OBJECTS_MAX = 4 << 20,
	PATHS_MAX = 4 << 20, /* A few trees that name each other can stand for billions. */
	DEPTH_MAX = 255,
	COMMIT_HEAD_MAX = 16 << 10,
};

static int refuse(struct err *e, const git_oid *id, const char *why)
{
	return err_set(e, 0, "the agent's git object %.12s %s", oid_show(id).text, why);
}

/* Returns 1 for an object that the user lacks. */
static int admit(struct quarantine *in, const git_oid *id, git_object_t type, struct err *e)
{
	git_object_t found;
	size_t size;

	progress_note();
	if (git_odb_read_header(&size, &found, in->all, id) < 0)
		return refuse(e, id, "is missing or damaged");
	if (found != type)
		return refuse(e, id, "has the wrong type");
	if (git_odb_exists_ext(in->users, id, GIT_ODB_LOOKUP_NO_REFRESH))
		return 0;
	if (size > (type == GIT_OBJECT_BLOB ? BLOB_MAX : OTHER_MAX) ||
	    in->wanted.count > OBJECTS_MAX)
		return refuse(e, id, "is too large, or one of too many");
	oidset_add(&in->wanted, &(struct pack_entry){ .oid = *id });
	return 1;
}

/* With the type, so that one object cannot pass as two kinds. */
static struct dict_entry *seen_as(struct quarantine *in, const git_oid *id, git_object_t type)
{
	char key[OID_DIGITS + 2] = { (char)('0' + type) };

	git_oid_fmt(key + 1, id);
	return dict_add(&in->seen, key);
}

static int check_blob(struct quarantine *in, const git_oid *id, const char *path, struct err *e)
{
	AUTO_GIT(git_odb_object) *blob = NULL;
	int lacked =
		seen_as(in, id, GIT_OBJECT_BLOB)->number++ ? 0 : admit(in, id, GIT_OBJECT_BLOB, e);

	if (lacked <= 0)
		return lacked;
	if (git_odb_read(&blob, in->all, id) < 0)
		return refuse(e, id, "is damaged");
	return in->inspect ? in->inspect(in->arg, path, git_odb_object_data(blob),
					 git_odb_object_size(blob), e)
			   : 0;
}

static bool is_sound(const git_tree_entry *entry, const git_tree_entry *previous)
{
	const char *name = git_tree_entry_name(entry);
	unsigned mode = git_tree_entry_filemode_raw(entry);
	AUTO_STRV struct strv parts = { 0 };

	strv_split(&parts, name, "\\");
	for (size_t i = 0; i < parts.count; i++)
		if (merge_names_git(parts.items[i]))
			return false;
	return *name && !strchr(name, '/') && strcmp(name, ".") != 0 && strcmp(name, "..") != 0 &&
	       mode == git_tree_entry_filemode(entry) &&
	       !(mode == GIT_FILEMODE_LINK && strcasecmp(name, ".gitmodules") == 0) &&
	       !git_oid_is_zero(git_tree_entry_id(entry)) &&
	       (!previous || git_tree_entry_cmp(previous, entry) < 0);
}

static int check_names(const git_tree *tree, struct err *e)
{
	AUTO_DICT struct dict names = { 0 };

	for (size_t i = 0; i < git_tree_entrycount(tree); i++) {
		const git_tree_entry *entry = git_tree_entry_byindex(tree, i);

		if (!is_sound(entry, i ? git_tree_entry_byindex(tree, i - 1) : NULL) ||
		    dict_add(&names, git_tree_entry_name(entry))->number++)
			return err_set(e, 0,
				       "the agent's commits have an entry that git refuses: %.200s",
				       git_tree_entry_name(entry));
	}
	return 0;
}

struct extent {
	int64_t paths, depth;
};

/* The user's own trees are walked too, because they count towards the size of the agent's. */
static int check_tree(struct quarantine *in, const git_oid *id, const char *path, int level,
		      struct extent *out, struct err *e)
{
	struct dict_entry *seen = seen_as(in, id, GIT_OBJECT_TREE);
	AUTO_GIT(git_tree) *tree = NULL;

	*out = (struct extent){ seen->number >> 16, seen->number & 0xffff };
	int lacked = seen->number ? 0 : admit(in, id, GIT_OBJECT_TREE, e);

	if (seen->number || lacked < 0)
		return lacked;
	if (git_tree_lookup(&tree, in->repo, id) < 0)
		return refuse(e, id, "is damaged");
	if (lacked && check_names(tree, e) < 0)
		return -1;
	*out = (struct extent){ 1, 1 };
	for (size_t i = 0; i < git_tree_entrycount(tree); i++) {
		const git_tree_entry *entry = git_tree_entry_byindex(tree, i);
		git_object_t type = git_tree_entry_type(entry);
		AUTO_FREE char *below =
			xasprintf("%s%s%s", path, *path ? "/" : "", git_tree_entry_name(entry));
		struct extent part = { 1, 0 };

		if ((type == GIT_OBJECT_TREE && level < DEPTH_MAX &&
		     check_tree(in, git_tree_entry_id(entry), below, level + 1, &part, e) < 0) ||
		    (type == GIT_OBJECT_BLOB && lacked &&
		     check_blob(in, git_tree_entry_id(entry), below, e) < 0))
			return -1;
		*out = (struct extent){ out->paths + part.paths, MAX(out->depth, part.depth + 1) };
		if (out->paths > PATHS_MAX || level + out->depth > DEPTH_MAX ||
		    strlen(below) >= PATH_MAX)
			return refuse(e, id, "stands for too many files, or too deep ones");
	}
	seen->number = out->paths << 16 | out->depth;
	return 0;
}

static bool has_form(struct quarantine *in, const git_oid *id, const regex_t *form)
{
	AUTO_GIT(git_odb_object) *object = NULL;

	if (git_odb_read(&object, in->all, id) < 0)
		return false;
	const char *bytes = git_odb_object_data(object);
	size_t size = git_odb_object_size(object);
	AUTO_FREE char *head = xstrndup(bytes, MIN(size, COMMIT_HEAD_MAX));

	return !memchr(bytes, '\0', size) && regexec(form, head, 0, NULL, 0) == 0;
}

static int check_commit(struct quarantine *in, git_oid id, const regex_t *form,
			struct oidset *queue, struct err *e)
{
	AUTO_GIT(git_commit) *commit = NULL;
	int lacked = admit(in, &id, GIT_OBJECT_COMMIT, e);

	if (lacked <= 0)
		return lacked;
	if (!has_form(in, &id, form) || git_commit_lookup(&commit, in->repo, &id) < 0)
		return refuse(e, &id, "is damaged");
	for (unsigned i = 0; i < git_commit_parentcount(commit); i++)
		oidset_add(queue, &(struct pack_entry){ .oid = *git_commit_parent_id(commit, i) });
	return check_tree(in, git_commit_tree_id(commit), "", 0, &(struct extent){ 0 }, e);
}

int quarantine_check(struct quarantine *in, const git_oid *id, git_object_t type, struct err *e)
{
	AUTO_OIDSET struct oidset queue = { 0 };
	regex_t form;
	int result = 0;

	if (git_oid_is_zero(id))
		return 0;
	if (type == GIT_OBJECT_TREE)
		return check_tree(in, id, "", 0, &(struct extent){ 0 }, e);
	if (regcomp(&form, COMMIT_FORM, REG_EXTENDED | REG_NOSUB) != 0)
		return err_set(e, ENOMEM, "check the agent's commits");
	oidset_add(&queue, &(struct pack_entry){ .oid = *id });
	for (size_t i = 0; result == 0 && i < queue.count; i++)
		result = check_commit(in, queue.items[i].oid, &form, &queue, e);
	regfree(&form);
	return result;
}

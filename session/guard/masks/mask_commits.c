/*
 * No branch may get a commit that has a placeholder in a value's place. Git's filter prevents most,
 * but jj, libgit2, LFS and a picked stash pass no filter. What they make is in loose objects.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/guard/masks/private.h"
#include "session/policy/gitobject.h"

enum { OBJECT_MAX = 4 << 20, OBJECTS_MAX = 4096, DEPTH_MAX = 32, REF_MAX = 80 };

struct search {
	struct masks *masks;
	const char *git_dir; /* Below the root: empty, or with a slash at its end. */
	size_t objects;
	time_t since;       /* An older commit is not one that the ref moves over. */
	struct dict seen;   /* Commits. */
	struct strv merged; /* Parents but the first, still to be searched. */
	char *path, *name;  /* Of the placeholder, once one is found. */
};

static bool read_file(const struct search *s, const char *path, struct buf *out)
{
	return file_read_beneath(s->masks->context->root, path, OBJECT_MAX, out,
				 &(struct err){ 0 }) == 0;
}

static char *object_path(const struct search *s, const struct gitobject_id *id)
{
	return xasprintf("%sobjects/%.2s/%s", s->git_dir, id->hex, id->hex + 2);
}

static bool read_object(struct search *s, const struct gitobject_id *id, const char *type,
			struct buf *out)
{
	AUTO_FREE char *path = object_path(s, id);
	AUTO_BUF struct buf stored = { 0 };
	bool found = *id->hex && s->objects++ < OBJECTS_MAX && read_file(s, path, &stored) &&
		     gitobject_open(&stored, type, OBJECT_MAX, out);

	context_busy(s->masks->context);
	if (!found)
		buf_free(out);
	return found;
}

static void follow_pointer(const struct search *s, struct buf *blob)
{
	struct gitobject_id id = gitobject_field(buf_text(blob), "oid sha256:");
	AUTO_FREE char *path =
		xasprintf("%slfs/objects/%.2s/%.2s/%s", s->git_dir, id.hex, id.hex + 2, id.hex);

	if (!*id.hex || !text_starts(buf_text(blob), "version https://"))
		return;
	buf_free(blob);
	read_file(s, path, blob);
}

static void search_blob(struct search *s, const char *path, const struct gitobject_id *id)
{
	struct masks *m = s->masks;
	unsigned formats = masks_named(m, path) | marks_of_file(&m->marks, path, -1, 0);
	AUTO_BUF struct buf blob = { 0 };

	if (!formats || !read_object(s, id, "blob", &blob))
		return;
	follow_pointer(s, &blob);
	if (!blob.len || blob.len > MASK_SIZE_MAX)
		return;

	AUTO_MASKED struct masked f = { .bytes = blob.data, .size = blob.len, .borrowed = true };

	masked_scan(m, &f, formats);
	for (size_t i = 0; i < f.found.count && !s->path; i++) {
		if (!masked_is_stand_in(m, &f, i))
			continue;
		s->path = xstrdup(path);
		s->name = xstrdup(f.found.values[i].name);
	}
}

static struct reader reader_of(const struct buf *b)
{
	return (struct reader){ .at = (const uint8_t *)buf_text(b), .left = b->len };
}

/* Both trees have one order, so `rest` goes on from the last entry that they had in common. */
static struct gitobject_id find_entry(struct reader *rest, const struct gitobject_entry *like)
{
	enum { SKIPPED_MAX = 256 };
	struct reader r = *rest;
	struct gitobject_entry entry;

	for (int i = 0; i < SKIPPED_MAX && gitobject_next(&r, strlen(like->id.hex), &entry); i++) {
		if (strcmp(entry.name, like->name) != 0)
			continue;
		*rest = r;
		return entry.id;
	}
	return (struct gitobject_id){ "" };
}

/* Looks at what differs from `before`. NOLINTNEXTLINE(misc-no-recursion): to DEPTH_MAX. */
static void search_tree(struct search *s, const char *prefix, struct gitobject_id id,
			struct gitobject_id before, int depth)
{
	AUTO_BUF struct buf tree = { 0 }, old = { 0 };
	struct gitobject_entry entry;

	if (depth > DEPTH_MAX || !read_object(s, &id, "tree", &tree))
		return;
	read_object(s, &before, "tree", &old);

	struct reader r = reader_of(&tree), rest = reader_of(&old);

	while (!s->path && s->objects < OBJECTS_MAX && gitobject_next(&r, strlen(id.hex), &entry)) {
		struct gitobject_id was = find_entry(&rest, &entry);

		if (strcmp(was.hex, entry.id.hex) == 0)
			continue;

		AUTO_FREE char *path =
			xasprintf("%s%.255s%s", prefix, entry.name, entry.is_tree ? "/" : "");

		if (entry.is_tree)
			search_tree(s, path, entry.id, was, depth + 1);
		else
			search_blob(s, path, &entry.id);
	}
}

static void note_merged(struct search *s, const char *commit)
{
	const char *line = strstr(commit, "\nparent ");

	while (line && (line = strchr(line + 1, '\n')) && text_starts(line, "\nparent ") &&
	       s->merged.count < OBJECTS_MAX)
		strv_add(&s->merged, gitobject_id_at(line + strlen("\nparent ")).hex);
}

/* Returns its first parent. */
static struct gitobject_id search_commit(struct search *s, struct gitobject_id id)
{
	const char *dot = strstr(s->git_dir, ".git/");
	AUTO_FREE char *top = xstrndup(s->git_dir, dot ? (size_t)(dot - s->git_dir) : 0);
	AUTO_BUF struct buf commit = { 0 }, parent = { 0 };

	if (!read_object(s, &id, "commit", &commit))
		return (struct gitobject_id){ "" };
	dict_add(&s->seen, id.hex);
	note_merged(s, buf_text(&commit));
	id = gitobject_field(buf_text(&commit), "parent ");
	read_object(s, &id, "commit", &parent);
	search_tree(s, top, gitobject_field(buf_text(&commit), "tree "),
		    gitobject_field(buf_text(&parent), "tree "), 0);
	return id;
}

/* When an object was stored, or 0 if it is not loose. */
static time_t stored_at(const struct search *s, const struct gitobject_id *id)
{
	AUTO_FREE char *path = *id->hex ? object_path(s, id) : NULL;
	AUTO_FD int fd = path ? file_open_beneath(s->masks->context->root, path, O_PATH, 0) : -1;
	struct stat st;

	return fd >= 0 && fstat(fd, &st) == 0 ? st.st_ctime : 0;
}

static bool is_new(const struct search *s, const struct gitobject_id *id)
{
	time_t stored = dict_get(&s->seen, id->hex) ? 0 : stored_at(s, id);

	return stored && stored >= s->since;
}

static void search_merged(struct search *s)
{
	for (size_t i = 0; i < s->merged.count && !s->path; i++)
		for (struct gitobject_id id = gitobject_id_at(s->merged.items[i]);
		     !s->path && is_new(s, &id);)
			id = search_commit(s, id);
}

struct outcome {
	char *path, *name;        /* Of the first placeholder, or NULL. */
	struct gitobject_id last; /* The commit before that one. */
	bool forward;             /* All of them follow from where the ref is now. */
};

/* A ref can move by several commits at once, and the last need not touch what an earlier did. */
static struct outcome search_history(struct search *s, struct gitobject_id id,
				     const struct gitobject_id *now)
{
	struct outcome out = { 0 };

	/* What follows from the ref's commit was stored after that, perhaps in another session. */
	s->since = *now->hex ? MIN(stored_at(s, now), s->masks->started) : s->masks->started;
	dict_add(&s->seen, now->hex);
	marks_refresh(&s->masks->marks);
	do {
		id = search_commit(s, id);
		if (s->path) {
			free(out.path);
			free(out.name);
			out = (struct outcome){ mem_take(&s->path), mem_take(&s->name), id, false };
		}
	} while (is_new(s, &id));
	out.forward = !*now->hex || strcmp(id.hex, now->hex) == 0;
	search_merged(s);
	if (s->path) {
		free(out.path);
		free(out.name);
		out = (struct outcome){ s->path, s->name, .forward = false };
	}
	dict_free(&s->seen);
	strv_free(&s->merged);
	return out;
}

/* The git directory of which the path is a branch or a HEAD, or NULL. */
static char *git_dir_of(const struct masks *m, const char *path)
{
	if (!path || (!m->is_git_dir && !strstr(path, ".git/")) || text_ends(path, ".lock"))
		return NULL;

	const char *end = strstr(path, "refs/heads/");

	if (!end && strcmp(paths_last(path), "HEAD") == 0)
		end = strstr(path, "worktrees/") ? strstr(path, "worktrees/") : paths_last(path);
	return end ? xstrndup(path, (size_t)(end - path)) : NULL;
}

/* Where a ref is on the host. A branch that has no file of its own may be packed. */
static struct gitobject_id read_ref(const struct search *s, const char *path)
{
	AUTO_FREE char *packed = xasprintf("%spacked-refs", s->git_dir);
	AUTO_FREE char *ending = xasprintf(" %s\n", path + strlen(s->git_dir));
	AUTO_BUF struct buf text = { 0 };

	if (read_file(s, path, &text))
		return gitobject_id_at(buf_text(&text));
	const char *line = read_file(s, packed, &text) ? strstr(buf_text(&text), ending) : NULL;

	while (line && line > text.data && line[-1] != '\n')
		line--;
	return gitobject_id_at(line ? line : "");
}

int masks_check_ref(struct masks *m, struct file_change *c)
{
	bool moved = c->kind == CHANGE_RENAME && S_ISREG(c->from.st.st_mode);
	AUTO_FREE char *git_dir =
		moved || c->kind == CHANGE_REPLACE ? git_dir_of(m, c->at.path) : NULL;
	AUTO_FD int from = git_dir && moved ? masks_open(m, &c->from) : -1;
	struct search s = { .masks = m, .git_dir = git_dir };
	char text[REF_MAX + 1] = "";

	if (!git_dir || pread(moved ? from : c->content, text, REF_MAX, 0) <= 0)
		return GUARD_GO;
	struct gitobject_id now = read_ref(&s, c->at.path);
	struct outcome found = search_history(&s, gitobject_id_at(text), &now);
	AUTO_FREE char *path = found.path, *name = found.name;
	int verdict = path ? masks_refuse(m, path, REFUSED_COMMIT, name) : GUARD_GO;

	/* Git renames, and hears of a refusal. From a copy, the commits before it came with it. */
	if (!path || moved || !found.forward || !*found.last.hex ||
	    !strcmp(found.last.hex, now.hex))
		return verdict;
	c->merged = true;
	buf_printf(&c->real, "%s\n", found.last.hex);
	return GUARD_GO;
}

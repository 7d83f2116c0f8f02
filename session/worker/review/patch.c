#include "session/worker/review/patch.h"

#include <fnmatch.h>
#include <git2/buffer.h>
#include <string.h>

#include "base/fd.h"
#include "session/worker/index/scope.h"
#include "session/worker/review/delta.h"
#include "session/worker/review/flag.h"

enum { PATCH_FILE_MAX = 512 << 20, OMITTED_MAX = 100 };

/* One version of a file. Without `bytes` they are the entry's. */
struct side {
	const struct entry *entry;
	const struct buf *bytes;
};

static bool is_plain(unsigned char c)
{
	return c >= ' ' && c < 0x7f && c != '"' && c != '\\';
}

/* As git writes a name: in C's quotes if it has any unusual byte. */
static void add_name(struct buf *out, const char *side, const char *path)
{
	const unsigned char *c = (const unsigned char *)path;

	while (is_plain(*c))
		c++;
	if (!*c) {
		buf_printf(out, "%s%s", side, path);
		return;
	}
	buf_printf(out, "\"%s", side);
	for (c = (const unsigned char *)path; *c; c++)
		buf_printf(out, is_plain(*c) ? "%c" : "\\%03o", *c);
	buf_putc(out, '"');
}

static void add_side(struct buf *out, const char *mark, const char *side, const char *path)
{
	buf_puts(out, mark);
	if (path)
		add_name(out, side, path);
	else
		buf_puts(out, "/dev/null");
	buf_puts(out, path && strchr(path, ' ') ? "\t\n" : "\n");
}

static struct oid_text name_of(const struct entry *entry, const struct buf *bytes)
{
	git_oid oid = { 0 };

	if (entry)
		oid = object_hash(GIT_OBJECT_BLOB, bytes->data, bytes->len);
	return oid_show(&oid);
}

/* libgit2 knows neither the names nor the modes, so its heading is replaced with this one. */
static void add_heading(struct buf *out, const char *path, const struct entry *before,
			const struct entry *after)
{
	buf_puts(out, "diff --git ");
	add_name(out, "a/", path);
	buf_putc(out, ' ');
	add_name(out, "b/", path);
	if (!before || !after)
		buf_printf(out, "\n%s file mode %o", before ? "deleted" : "new",
			   entry_git_mode(before ? before : after));
	else if (entry_git_mode(before) != entry_git_mode(after))
		buf_printf(out, "\nold mode %o\nnew mode %o", entry_git_mode(before),
			   entry_git_mode(after));
	buf_putc(out, '\n');
}

static int omit(const struct patching *w, const char *path)
{
	if (json_array_size(w->omitted) < OMITTED_MAX)
		json_array_append_new(w->omitted, tree_view_brief(path));
	return TREE_VIEW_SKIP;
}

static int read_side(const struct patching *w, struct side side, struct buf *out, struct err *e)
{
	if (!side.bytes)
		return tree_view_read(w->view, side.entry, PATCH_FILE_MAX, out, e);
	buf_add(out, buf_text(side.bytes), side.bytes->len);
	return 0;
}

/* `git apply` passes over whatever stands between two files. */
static void add_author(struct buf *out, enum author by)
{
	if (by)
		buf_printf(out, "# changed by %s\n",
			   by == BY_AGENT  ? "the agent"
			   : by == BY_USER ? "you"
					   : "the agent and you");
}

static int write_counts(const struct patching *w, const char *path, const struct delta *d,
			struct err *e)
{
	AUTO_BUF struct buf line = { 0 };
	size_t added = d->after.len, removed = d->before.len;

	if (!d->binary)
		git_patch_line_stats(NULL, &added, &removed, d->patch);
	buf_printf(&line, "%s %zu %zu ", d->binary ? "bytes" : "lines", added, removed);
	add_name(&line, "", path);
	buf_putc(&line, '\n');
	return fd_write_all(w->fd, line.data, line.len) < 0 ? err_set(e, errno, "write the counts")
							    : 0;
}

static bool differ(const struct entry *before, const struct entry *after, const struct delta *d)
{
	return !before || !after || entry_git_mode(before) != entry_git_mode(after) ||
	       d->before.len != d->after.len ||
	       memcmp(buf_text(&d->before), buf_text(&d->after), d->after.len) != 0;
}

static int write_file(const struct patching *w, const char *path, struct side old, struct side new,
		      enum author by, struct err *e)
{
	const struct entry *before = old.entry, *after = new.entry;
	AUTO_DELTA struct delta d = { 0 };
	AUTO_BUF struct buf head = { 0 };
	__attribute__((cleanup(git_buf_dispose))) git_buf text = { 0 };

	if (read_side(w, old, &d.before, e) < 0 || read_side(w, new, &d.after, e) < 0 ||
	    delta_compare(&d, w->counts ? 0 : GIT_DIFF_SHOW_BINARY, e) < 0)
		return e->code == ENOKEY ? omit(w, path) : err_wrap(e, "%s", path);
	if (!differ(before, after, &d))
		return 0;
	if (w->counts)
		return write_counts(w, path, &d, e);
	if (git_patch_to_buf(&text, d.patch) < 0)
		return err_set(e, 0, "make the patch for %s", path);
	const char *body = text.size ? strstr(text.ptr, d.binary ? "\nGIT binary" : "\n@@") : NULL;
	bool same_mode = before && after && entry_git_mode(before) == entry_git_mode(after);

	add_author(&head, by);
	add_heading(&head, path, before, after);
	if (body || !before || !after) {
		buf_printf(&head, "index %s..%s", name_of(before, &d.before).text,
			   name_of(after, &d.after).text);
		if (same_mode)
			buf_printf(&head, " %o", entry_git_mode(after));
		buf_putc(&head, '\n');
	}
	if (body && !d.binary) {
		add_side(&head, "--- ", "a/", before ? path : NULL);
		add_side(&head, "+++ ", "b/", after ? path : NULL);
	}
	if (fd_write_all(w->fd, head.data, head.len) < 0 ||
	    (body && fd_write_all(w->fd, body + 1, text.size - (size_t)(body + 1 - text.ptr)) < 0))
		return err_set(e, errno, "write the patch");
	return 0;
}

static int write_pair(const struct patching *w, const char *path, struct side old, struct side new,
		      enum author by, struct err *e)
{
	if (!w->counts && old.entry && new.entry &&old.entry->kind != new.entry->kind) {
		if (write_file(w, path, old, (struct side){ 0 }, by, e) < 0)
			return -1;
		old = (struct side){ 0 };
	}
	return old.entry || new.entry ? write_file(w, path, old, new, by, e) : 0;
}

/* A file that both changed is split at the user's version. If there is none, each gets all of it.
 */
static int write_share(const struct patching *w, const char *path, struct side old, struct side new,
		       struct err *e)
{
	enum author by = w->authors ? authors_of(w->authors, path) : BY_NOBODY;
	AUTO_BUF struct buf bytes = { 0 };
	struct entry users;

	if (by && !(by & w->only))
		return 0;
	if (by == BY_BOTH && w->only != BY_BOTH &&
	    authors_users_version(w->authors, path, &users, &bytes)) {
		*(w->only == BY_AGENT ? &old : &new) =
			(struct side){ users.kind == ENTRY_NONE ? NULL : &users, &bytes };
		by = w->only;
	}
	return write_pair(w, path, old, new, by, e);
}

/* As git's pathspecs: a file, a directory, or a glob in which * also matches a slash. */
static bool is_named(const struct strv *paths, const char *path)
{
	for (size_t i = 0; i < paths->count; i++)
		if (fnmatch(paths->items[i], path, 0) == 0)
			return true;
	return paths->count && scope_of(paths, path) == SCOPE_INSIDE;
}

static bool is_wanted(const struct patching *w, const char *path)
{
	if ((w->paths && w->paths->count && !is_named(w->paths, path)) ||
	    (w->except && is_named(w->except, path)))
		return false;
	if (!w->folding || !fold_is_ignored(w->folding, path))
		return true;
	if (flag_is_likely(path) && json_array_size(w->ignored_flagged) < OMITTED_MAX)
		json_array_append_new(w->ignored_flagged, tree_view_brief(path));
	return false;
}

static int enter(void *arg, const struct pair *p, struct err *e)
{
	const struct patching *w = arg;
	struct side old = { .entry = entry_is_blob(p->before) ? p->before : NULL };
	struct side new = { .entry = entry_is_blob(p->after) ? p->after : NULL };

	if (strcmp(p->name, ".git") == 0)
		return TREE_VIEW_SKIP;
	if (entry_is(p->before, ENTRY_OUT) || entry_is(p->after, ENTRY_OUT))
		return is_wanted(w, p->path) ? omit(w, p->path) : TREE_VIEW_SKIP;
	if ((!old.entry && !new.entry) || !is_wanted(w, p->path))
		return TREE_VIEW_DESCEND;
	return write_share(w, p->path, old, new, e) < 0 ? -1 : TREE_VIEW_DESCEND;
}

int patch_write(struct patching *w, const struct entry *before, const struct entry *after,
		struct err *e)
{
	if (w->authors && authors_find_all(w->authors, before, after, e) < 0)
		return -1;
	return tree_view_compare(w->view, before, after, NULL,
				 &(struct comparison){ .enter = enter, .arg = w }, e);
}

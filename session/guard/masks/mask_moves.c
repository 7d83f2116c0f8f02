/* Renames, links and removals. A file stays masked under its new name, whatever that is. */
#include <dirent.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "session/guard/masks/private.h"
#include "session/guard/rule/walk.h"

enum { COPIES_MAX = 1024 };

/* Equal for two ordinary names under which the same content is judged in the same way. */
static unsigned standing_of(const struct masks *m, const char *path)
{
	if (masks_skip(m, path))
		return 1;
	if (!path || mask_in_dependency(path))
		return path ? 2 : 4;
	return (mask_is_temporary(path) ? 4U : 0U) | (mask_is_example(path) ? 8U : 0U) |
	       (mask_sniff_limit(path) > MASK_SNIFF_MAX ? 16U : 0U);
}

static bool matters(const struct masks *m, const struct file_ref *from, const struct file_ref *to)
{
	return masks_named(m, from->path) || masks_named(m, to->path) ||
	       masks_remembered(m, from) || masks_remembered(m, to) ||
	       standing_of(m, from->path) != standing_of(m, to->path);
}

/* The file reads as it did, so it keeps its time, and it may well be read-only. */
static int put_values(const struct masked *f)
{
	AUTO_FD int fd = masks_reopen(f->file, O_WRONLY);

	if (fd < 0 || fd_write_all(fd, f->bytes, f->size) < 0)
		return errno;
	futimens(fd, (struct timespec[]){ { .tv_nsec = UTIME_OMIT }, f->file->st.st_mtim });
	return 0;
}

/* Reads a source that is no secret file by its own name, and so may not have been read. */
static int read_whole(const struct masks *m, const struct masked *source, bool secret,
		      struct masked *now)
{
	if (source->bytes && !source->cut) {
		now->bytes = xmemdup(source->bytes, source->size + 1);
		now->size = source->size;
		return 0;
	}
	size_t reach = secret ? GUARD_WHOLE_MAX : masks_reach(m, now->file);

	if (!reach || (reach < MASK_SIZE_MAX && source->file->st.st_size > (off_t)reach))
		return 0;

	AUTO_FD int fd = masks_open(m, source->file);

	return fd < 0 ? errno : masked_read(fd, reach, now);
}

static int move_file(struct masks *m, const struct file_ref *from, const struct file_ref *to,
		     unsigned formats, bool link)
{
	AUTO_MASKED struct masked source = { 0 }, old = { 0 };
	const struct file_ref moved = { to->path, from->st, from->fd };
	AUTO_MASKED struct masked now = { .file = &moved };
	int error = masked_load(m, from, &source);

	if (error || (error = masked_load(m, to, &old)))
		return error;
	if (masks_skip(m, to->path) && (source.hidden || (link && masks_named(m, from->path))))
		return masks_refuse(m, to->path, REFUSED_SKIPPED, NULL);
	masked_remember(m, &old, 0);
	masked_mark(m, &source, MARK_LASTING);
	if (source.cut && source.hidden)
		return masks_keep(m, &old, NULL);

	bool secret = old.hidden || masks_named(m, to->path) || masks_remembered(m, to);

	if ((error = read_whole(m, &source, secret, &now)))
		return error;
	if (old.hidden && now.size > GUARD_WHOLE_MAX)
		return masks_refuse(m, to->path, REFUSED_LARGE, NULL);

	struct rewrite r = { .old = &old, .source = &source, .now = &now, .formats = formats };
	int verdict = masks_rewrite(m, &r);

	/* Only once the marks are on the disk. */
	if (verdict == GUARD_GO && r.swapped)
		verdict = m->marks.error ? m->marks.error : put_values(&now);
	return verdict;
}

static int move_named(struct masks *m, const char *path, const struct file_ref *to, bool link)
{
	struct file_ref from;
	AUTO_FD int fd = masks_find(m, path, &from);

	if (fd < 0)
		return errno == ENOENT || errno == EACCES ? GUARD_GO : errno;
	return S_ISREG(from.st.st_mode) ? move_file(m, &from, to, 0, link) : GUARD_GO;
}

/* The target of a link stays secret once the link is gone. */
static void pin_target(struct masks *m, const char *path)
{
	unsigned formats = path ? mask_config_formats(&m->config, path) : 0;
	AUTO_FREE char *target = formats ? masks_follow(m, path, formats) : NULL;
	AUTO_MASKED struct masked f = { 0 };
	struct file_ref file;
	AUTO_FD int fd = target ? masks_find(m, target, &file) : -1;

	if (fd >= 0 && masked_load(m, &file, &f) == 0)
		masked_mark(m, &f, MARK_LASTING);
}

struct tree_move {
	struct masks *masks;
	const char *from, *to;
	bool exposes; /* What is below may be judged more lightly afterwards. */
	int verdict;
};

static bool holds_dependencies(const char *folder)
{
	AUTO_FREE char *inside = xasprintf("%s/package/", folder);

	return mask_in_dependency(inside);
}

static bool is_dependency(const char *folder)
{
	AUTO_FREE char *inside = xasprintf("%s/", folder);

	return mask_in_dependency(inside);
}

/* A directory of the user's that cannot be listed now could be, after the move. */
static bool is_locked(int root, const char *path)
{
	struct stat st;

	return fstatat(root, path, &st, AT_SYMLINK_NOFOLLOW) == 0 && st.st_uid == geteuid() &&
	       faccessat(root, path, R_OK | X_OK, 0) < 0;
}

static bool move_entry(void *arg, const char *below, unsigned char type)
{
	struct tree_move *t = arg;

	if (t->verdict != GUARD_GO)
		return false;
	AUTO_FREE char *old = xasprintf("%s/%s", t->from, below);
	AUTO_FREE char *new = xasprintf("%s/%s", t->to, below);
	const struct file_ref from = { .path = old, .fd = -1 }, to = { .path = new, .fd = -1 };

	if (type == DT_DIR && t->exposes && is_locked(t->masks->context->root, old))
		t->verdict = EACCES;
	else if (type == DT_LNK)
		pin_target(t->masks, old);
	else if (type == DT_REG && matters(t->masks, &from, &to))
		t->verdict = move_named(t->masks, old, &to, false);
	return t->verdict == GUARD_GO;
}

static int move_tree(struct masks *m, const char *from, const char *to)
{
	if (!from || !to)
		return GUARD_GO;

	bool special = mask_folder_matters(from) || m->config.skip.count || m->config.files.count;
	struct tree_move t = { m, from, to,
			       special || (holds_dependencies(to) && !is_dependency(from)),
			       GUARD_GO };
	struct walk walk;

	/* Package managers do this all the time, and nothing changes its standing. */
	if (!special && is_dependency(from) && is_dependency(to))
		return GUARD_GO;

	if (t.exposes && is_locked(m->context->root, from))
		return EACCES;

	AUTO_FD int top = dir_open_beneath(m->context->root, from);

	if (top < 0)
		return errno == EACCES ? GUARD_GO : errno;
	walk_begin(&walk, top, move_entry, &t);
	while (walk_step(&walk))
		context_busy(m->context);
	walk_free(&walk);
	return t.verdict;
}

int masks_move(struct masks *m, const struct file_ref *from, const struct file_ref *to, bool link)
{
	if (S_ISLNK(to->st.st_mode))
		pin_target(m, to->path);
	if (S_ISDIR(from->st.st_mode))
		return move_tree(m, from->path, to->path);
	if (S_ISLNK(from->st.st_mode))
		pin_target(m, from->path);
	if (!S_ISREG(from->st.st_mode))
		return S_ISREG(to->st.st_mode) ? masks_remove(m, to) : GUARD_GO;
	if (!matters(m, from, to))
		return GUARD_GO;
	return from->fd >= 0 || !from->path ? move_file(m, from, to, 0, link)
					    : move_named(m, from->path, to, link);
}

static void name_shown(const struct masked *f, char name[2 * LOCAL_KEY_HASH_SIZE + 1])
{
	unsigned char hash[LOCAL_KEY_HASH_SIZE];

	crypto_generichash(hash, sizeof hash, (const unsigned char *)f->bytes, f->size, NULL, 0);
	sodium_bin2hex(name, 2 * sizeof hash + 1, hash, sizeof hash);
}

void masks_note_copy(struct masks *m, const struct masked *copy)
{
	char name[2 * LOCAL_KEY_HASH_SIZE + 1];

	if (!marks_get(&m->marks, MARK_SHOWN_SIZE, &copy->size, sizeof copy->size) ||
	    !marks_get(&m->marks, MARK_SHOWN, copy->bytes, copy->size))
		return;
	if (m->copies.count == COPIES_MAX)
		dict_free(&m->copies);
	name_shown(copy, name);
	dict_put(&m->copies, name, copy->file->path ? xstrdup(copy->file->path) : NULL, free);
}

/* A transport that compares copies sees a rename as a new file, and then a removal. */
static int finish_rename(struct masks *m, struct masked *gone)
{
	char name[2 * LOCAL_KEY_HASH_SIZE + 1];
	struct file_ref copy;

	masked_hide(gone);
	name_shown(gone, name);

	AUTO_FREE char *path =
		dict_value(&m->copies, name) ? xstrdup(dict_value(&m->copies, name)) : NULL;
	AUTO_FD int fd = path ? masks_find(m, path, &copy) : -1;

	dict_remove(&m->copies, name);
	if (fd < 0 || !S_ISREG(copy.st.st_mode) || copy.st.st_size != (off_t)gone->size)
		return GUARD_GO;
	return move_file(m, &copy, &(struct file_ref){ .path = path, .fd = -1 }, gone->formats,
			 false);
}

int masks_remove(struct masks *m, const struct file_ref *file)
{
	AUTO_MASKED struct masked old = { 0 };

	if (S_ISLNK(file->st.st_mode))
		pin_target(m, file->path);

	/* No placeholder has been shown for any other. */
	if (!S_ISREG(file->st.st_mode) ||
	    !(masks_named(m, file->path) || masks_remembered(m, file)))
		return GUARD_GO;
	if (masked_load(m, file, &old))
		return GUARD_GO;
	masked_mark(m, &old, file->st.st_nlink > 1 ? MARK_LASTING : 0);

	int error = masks_keep(m, &old, NULL);

	return error || !old.hidden || !m->copies.count ? error : finish_rename(m, &old);
}

/* The verdict on each change. Ordinary files pass through here on every write. */
#include <dirent.h>
#include <string.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/paths_below.h"
#include "session/guard/masks/private.h"

/* Past this, a file's first lines have settled that it is no list of settings. */
enum { SHAPE_SETTLED = 256 };

static struct plain_file *plain_slot(struct masks *m, const struct stat *st)
{
	return &m->plain[st->st_ino % COUNT(m->plain)];
}

static bool is_plain(struct masks *m, const struct stat *st)
{
	const struct plain_file *p = plain_slot(m, st);

	return p->ino == st->st_ino && p->size == st->st_size &&
	       p->changed.tv_sec == st->st_ctim.tv_sec && p->changed.tv_nsec == st->st_ctim.tv_nsec;
}

bool masks_cover(struct masks *m, const struct file_ref *file)
{
	AUTO_MASKED struct masked f = { 0 };
	size_t reach = masks_reach(m, file);

	if (!reach)
		return false;
	if (masks_named(m, file->path))
		return true;
	if (reach < MASK_SIZE_MAX && is_plain(m, &file->st))
		return false;

	/* What is written to a path that had secrets may bring their placeholders back. */
	if (reach == MASK_SIZE_MAX &&
	    masks_remembered(m, &(struct file_ref){ .path = file->path, .fd = -1 }))
		return true;
	return masked_load(m, file, &f) || f.hidden;
}

static int replace(struct masks *m, struct file_change *c)
{
	AUTO_MASKED struct masked old = { 0 }, now = { .file = &c->at, .size = (size_t)c->size };
	size_t reach = masks_reach(m, &c->at);
	int error = masked_load(m, &c->at, &old);

	if (error || (!old.hidden && reach < MASK_SIZE_MAX && c->size > (off_t)reach))
		return error;
	if (c->size > GUARD_WHOLE_MAX)
		return old.hidden ? masks_refuse(m, c->at.path, REFUSED_LARGE, NULL) : GUARD_GO;
	now.bytes = xcalloc(now.size + 1, 1);
	if (pread(c->content, now.bytes, now.size, 0) != c->size)
		return EIO;
	masked_remember(m, &old, 0);

	struct rewrite r = { .old = &old, .now = &now };
	int verdict = masks_rewrite(m, &r);

	if (verdict == GUARD_GO && !r.swapped && c->at.path)
		masks_note_copy(m, &now);

	/* Always, so that the file gets the very bytes that were judged. */
	c->merged = verdict == GUARD_GO && now.formats;
	if (c->merged)
		buf_add(&c->real, now.bytes, now.size);
	return verdict;
}

static void apply(const struct file_change *c, const struct masked *old, struct masked *now)
{
	now->bytes = xcalloc(now->size + 1, 1);
	if (old->size)
		memcpy(now->bytes, old->bytes, old->size < now->size ? old->size : now->size);
	if (c->kind == CHANGE_WRITE && c->bytes)
		memcpy(now->bytes + c->offset, c->bytes, (size_t)c->size);
	else if (c->kind == CHANGE_WRITE)
		memset(now->bytes + c->offset, 0, (size_t)c->size);
}

static bool is_dull(const void *bytes, size_t size)
{
	return !mask_may_have_key(bytes, size) && !mask_format_by_shape(bytes, size);
}

/* Whether the write is seen to be of no interest without reading the file. */
static bool keeps_plain(struct masks *m, const struct file_change *c, size_t reach)
{
	const struct stat *st = &c->at.st;

	if (c->kind != CHANGE_WRITE || !c->bytes || c->offset + c->size > (off_t)reach)
		return !st->st_size || is_plain(m, st);
	if (!st->st_size && !c->offset)
		return is_dull(c->bytes, (size_t)c->size);
	return is_plain(m, st) && c->offset >= SHAPE_SETTLED &&
	       !mask_may_have_key(c->bytes, (size_t)c->size) &&
	       !memmem(c->bytes, (size_t)c->size, "--\n", 3);
}

/*
 * A write to part of a file comes through a descriptor from before it had secrets, or makes some of
 * the agent's own.
 */
static int write_part(struct masks *m, const struct file_change *c)
{
	size_t reach = masks_reach(m, &c->at);

	if (!reach || (reach < MASK_SIZE_MAX && c->at.st.st_size > (off_t)reach))
		return GUARD_GO;
	m->stays_plain = reach < MASK_SIZE_MAX && keeps_plain(m, c, reach);
	if (m->stays_plain)
		return GUARD_GO;

	AUTO_MASKED struct masked old = { 0 }, now = { .file = &c->at };
	int error = masked_load(m, &c->at, &old);
	off_t end = c->kind == CHANGE_RESIZE ? c->size : c->offset + c->size;

	if (c->kind == CHANGE_WRITE && end < (off_t)old.size)
		end = (off_t)old.size;
	if (error || (!old.hidden && (old.cut || end > (off_t)reach)))
		return error;
	if (end > MASK_SIZE_MAX || (old.cut && end))
		return masks_refuse(m, c->at.path, REFUSED_LARGE, NULL);
	now.size = (size_t)end;
	apply(c, &old, &now);
	m->stays_plain = !old.formats && reach < MASK_SIZE_MAX && is_dull(now.bytes, now.size);
	if (m->stays_plain)
		return GUARD_GO;
	masked_mark(m, &old, 0);
	return masks_rewrite(
		m, &(struct rewrite){ .old = &old, .source = &old, .now = &now, .in_place = true });
}

static int judge(struct masks *m, struct file_change *c)
{
	const struct file_ref at = { .path = c->at.path, .fd = -1 };
	const struct file_ref from = { .path = c->from.path, .fd = -1 };
	int verdict;

	switch (c->kind) {
	case CHANGE_WRITE:
	case CHANGE_RESIZE:
		return write_part(m, c);
	case CHANGE_REPLACE:
		return replace(m, c);
	case CHANGE_LINK:
	case CHANGE_RENAME:
		marks_refresh(&m->marks);
		return masks_move(m, &c->from, &c->at, c->kind == CHANGE_LINK);
	case CHANGE_EXCHANGE:
		marks_refresh(&m->marks);
		verdict = masks_move(m, &c->from, &at, false);
		return verdict == GUARD_GO ? masks_move(m, &c->at, &from, false) : verdict;
	case CHANGE_REMOVE:
		return masks_remove(m, &c->at);
	default:
		return GUARD_GO;
	}
}

int masks_begin(struct masks *m, struct file_change *change)
{
	m->marks.error = 0;
	m->stays_plain = false;
	m->changing = true;

	int verdict = masks_check_ref(m, change);

	if (verdict == GUARD_GO && !change->merged)
		verdict = judge(m, change);
	m->changing = false;
	if (verdict == GUARD_GO)
		verdict = m->marks.error;
	if (verdict == ENOSPC || verdict == EDQUOT)
		masks_refuse(m, change->at.path, REFUSED_FULL, NULL);
	return verdict;
}

/* The masked files below a directory are now known by other paths. */
static void meet_moved(struct masks *m, const char *from, const char *to)
{
	AUTO_STRV struct strv paths = { 0 };
	const struct dict *lists[] = { &m->reported, &m->links };
	size_t stem = strlen(from);

	for (size_t i = 0; i < COUNT(lists); i++)
		DICT_FOREACH (file, lists[i])
			if (paths_below(file->key, from))
				strv_add(&paths, file->key);
	for (size_t i = 0; i < paths.count; i++) {
		AUTO_FREE char *moved = xasprintf("%s%s", to, paths.items[i] + stem);

		masks_meet(m, paths.items[i], DT_UNKNOWN);
		masks_meet(m, moved, DT_UNKNOWN);
	}
}

void masks_end(struct masks *m, const struct file_change *c, int error)
{
	bool moves = change_moves(c);

	if (error || c->kind == CHANGE_MODE || c->kind == CHANGE_METADATA ||
	    c->kind == CHANGE_MKDIR)
		return;
	if (c->kind == CHANGE_WRITE || c->kind == CHANGE_RESIZE) {
		const struct stat *st = &c->after;

		if (m->stays_plain && st->st_mode)
			*plain_slot(m, st) =
				(struct plain_file){ st->st_ino, st->st_size, st->st_ctim };
		return;
	}
	if (c->at.path)
		masks_meet(m, c->at.path, DT_UNKNOWN);
	if (moves && c->from.path)
		masks_meet(m, c->from.path, DT_UNKNOWN);
	if (moves && c->from.path && c->at.path && S_ISDIR(c->from.st.st_mode))
		meet_moved(m, c->from.path, c->at.path);
}

/*
 * Finds renames in the copy by their inodes, and makes them on the host. A file then keeps what the
 * copy does not have of it: real values, other links, attributes.
 */
#include <stdio.h>

#include "session/filesync/private.h"

/* Opens a visit of the name that the file has left, if the host still has it there. */
static bool find_origin(const struct visit *v, struct visit *from)
{
	const struct stamp *file = &v->now[COPY];

	for (struct pair *p = NULL; (p = pair_by_inode(v->r, COPY, file, p)); visit_close(from))
		if (!pair_within(v->p, p) && !pair_within(p, v->p) &&
		    visit_open(from, v->r, p) == 0 && !stamp_same_file(&from->now[COPY], file) &&
		    stamp_same_file(&from->now[HOST], &p->agreed[HOST]))
			return true;
	return false;
}

static bool has_room(const struct visit *v)
{
	if (!v->now[HOST].mode)
		return !v->occupied[HOST];
	return !S_ISDIR(v->now[HOST].mode) && !S_ISDIR(v->now[COPY].mode) && !visit_edited(v, HOST);
}

/* A database and its log are rather carried as one file. */
static bool can_move(const struct visit *v)
{
	return !v->p->database || (!database_has_log(v, HOST) && !database_in_use(v, HOST));
}

static int move(struct visit *v, const struct visit *from)
{

	if (carry_parent(v, HOST) < 0 ||
	    carry_begin(v, HOST, (struct file_change){ .kind = CHANGE_RENAME }, from) < 0)
		return -1;
	int result = visit_unchanged(v, HOST);

	if (result == 0)
		result = renameat(from->dir[HOST], from->p->name, v->dir[HOST], v->p->name);
	return carry_end(v, HOST, result);
}

/* The file goes back to its old name, and what it had replaced is copied in again. */
static int undo(struct visit *v, const struct visit *from)
{
	if (renameat2(v->dir[COPY], v->p->name, from->dir[COPY], from->p->name, RENAME_NOREPLACE) <
	    0) {
		/* The host's then counts as new, so that half of the rename does not remove it. */
		pair_forget(v->r, from->p);
		pair_queue(from->p, &v->r->batch);
		return -1;
	}
	replica_tell(v->r, REPLICA_PUT_BACK, v->path, v->verdict);
	v->verdict = 0;
	return 1;
}

static int stopped(struct visit *v, const struct visit *from)
{
	if (v->verdict == GUARD_WAIT || errno == SUPERSEDED) {
		from->p->holds_up = true;
		if (v->p->parent->queue == &v->r->waiting || v->verdict)
			pair_queue(from->p, &v->r->waiting);
		return -1;
	}
	if (v->verdict) {
		pair_forget(v->r, v->p);
		return undo(v, from);
	}
	/* As between two filesystems: it is copied, and then the old one is removed. */
	return errno == RACED ? -1 : 0;
}

/* On an overlay, a file that is moved becomes another. */
static void take_in_new_identity(struct visit *v)
{
	const struct stamp *agreed = v->p->agreed;

	if (visit_look(v, HOST) == 0 && v->now[HOST].mode == agreed[HOST].mode &&
	    v->now[HOST].size == agreed[HOST].size &&
	    v->now[HOST].written == agreed[HOST].written && v->now[HOST].log == agreed[HOST].log)
		pair_agree(v->r, v->p, (struct stamp[]){ v->now[HOST], agreed[COPY] });
}

int rename_carry(struct visit *v)
{
	struct replica *r = v->r;
	AUTO_VISIT struct visit from = { 0 };

	if (!v->now[COPY].mode || !v->p->parent ||
	    stamp_same_file(&v->now[COPY], &v->p->agreed[COPY]) || !has_room(v) ||
	    !find_origin(v, &from) || !can_move(v) || !can_move(&from) || gitdir_locked(v, HOST))
		return 0;
	if (move(v, &from) < 0)
		return stopped(v, &from);
	pair_move(r, from.p, v->p);
	take_in_new_identity(v);
	replica_mark(r, from.p, &r->soon);
	return 1;
}

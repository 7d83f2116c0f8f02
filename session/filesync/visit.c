/* Compares both sides of a pair with what they last agreed on, and decides what is carried. */
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "session/filesync/private.h"

enum { EVENTS_EVERY = 256, TRIES = 3 };

/* What is left to do for a pair. Its visit is closed first, as the tree may be deep. */
enum next { DONE, AGAIN, DESCEND, EMPTY /* Descend, and then look again. */ };

/* A process that was killed has left it. If another's is in use after all, that one tries again. */
static void remove_temporary(const struct replica *r, enum side side, int dir, const char *name)
{
	const char *pid = name + strlen(SYNC_TEMPORARY);

	if ((r->filling || r->resuming) && (side == HOST || !r->with.relayed) && *pid &&
	    !pid[strspn(pid, "0123456789")])
		unlinkat(dir, name, 0);
}

/* The watch comes before the listing, so that nothing falls between the two. */
static int list(struct visit *v, enum side side, bool watched)
{
	AUTO_FD int dir = visit_open_file(v, side, "", O_RDONLY | O_DIRECTORY);
	AUTO_STRV struct strv names = { 0 };

	v->to = other(side);
	if (dir >= 0 && watched)
		observe_directory(v, side, dir);
	if (dir < 0 || dir_list(dir, &names) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++) {
		if (text_starts(names.items[i], SYNC_TEMPORARY)) {
			remove_temporary(v->r, side, dir, names.items[i]);
			continue;
		}
		struct pair *p = pair_add(v->r, v->p, names.items[i]);

		p->on_host |= side == HOST;
		if (side == HOST)
			observe_meet(v->r, p);
	}
	return 0;
}

static void agree(struct visit *v)
{
	if (memcmp(v->now, v->p->agreed, sizeof v->now) != 0)
		pair_agree(v->r, v->p, v->now);
}

static int match_directories(struct visit *v)
{
	struct pair *p = v->p;
	bool relist = p->relist;

	for (enum side side = HOST; side <= COPY; side++)
		relist |= !p->watch[side] || v->now[side].inode != p->agreed[side].inode ||
			  v->now[side].born != p->agreed[side].born;
	if (p->agreed[HOST].mode && !S_ISDIR(p->agreed[HOST].mode))
		pair_forget(v->r, p);
	/* A mode that waits does not hold up what is below. */
	if (carry_mode(v) < 0)
		outcome_failed(v, errno);
	else
		agree(v);
	if (!relist)
		return DONE;
	p->relist = false;
	/* While it is filled, a watch on the copy would only hear of that. */
	if (list(v, HOST, true) < 0 || (!v->r->filling && list(v, COPY, true) < 0))
		return -1;
	return DESCEND;
}

static int create(struct visit *v, enum side to)
{
	mode_t mode = v->now[other(to)].mode;

	/* The rules refuse what is hidden, and so it is they that say why. */
	if (v->occupied[to] && !guard_hides(v->r->with.guard, v->path))
		return outcome_keep_both(v) < 0 ? -1 : AGAIN;
	if (carry_parent(v, to) < 0)
		return -1;
	pair_forget(v->r, v->p);
	if (!S_ISDIR(mode))
		return S_ISLNK(mode) ? carry_symlink(v, to) : write_file(v, to, false);
	return carry_directory(v, to) < 0 ? -1 : match_directories(v);
}

/* Its new name has yet to be seen, and then this is a rename and no loss. */
static bool has_just_moved(struct visit *v)
{
	observe_changes(v->r);
	for (const struct pair *p = v->p; p; p = p->parent)
		if (p->moved_in_pass == v->r->pass)
			return true;
	return v->r->overflowed;
}

static bool child_waits(const struct visit *v)
{
	DICT_FOREACH (entry, &v->p->children) {
		const struct pair *child = entry->value;

		if (child->queue && child->agreed[HOST].mode)
			return true;
	}
	return false;
}

/* What is in a directory goes first. If any of that stays, so does the directory. */
static int take_away(struct visit *v, enum side to, bool emptied)
{
	struct replica *r = v->r;

	if (!r->ending) {
		pair_queue(v->p, &r->last);
		return DONE;
	}
	if (to == HOST && has_just_moved(v)) {
		errno = RACED;
		return -1;
	}
	if (S_ISDIR(v->now[to].mode) && !emptied)
		return list(v, to, false) < 0 ? -1 : EMPTY;
	if (carry_removal(v, to) == 0)
		return v->now[other(to)].mode ? AGAIN : DONE;
	if (errno != ENOTEMPTY || v->verdict)
		return -1;
	if (child_waits(v)) {
		replica_mark(r, v->p, &r->late);
		return DONE;
	}
	if (v->now[other(to)].mode)
		return outcome_keep_both(v) < 0 ? -1 : AGAIN;
	return create(v, other(to));
}

static bool same_link(struct visit *v)
{
	char texts[2][PATH_MAX] = { "", "" };

	for (enum side side = HOST; side <= COPY; side++)
		if (readlinkat(v->dir[side], v->p->name, texts[side], PATH_MAX - 1) < 0)
			return false;
	return strcmp(texts[HOST], texts[COPY]) == 0;
}

static int match_links(struct visit *v, const bool edited[2])
{
	if ((!edited[HOST] && !edited[COPY]) || same_link(v)) {
		agree(v);
		return DONE;
	}
	if (edited[HOST] && edited[COPY])
		return outcome_keep_both(v) < 0 ? -1 : AGAIN;
	return carry_symlink(v, edited[HOST] ? COPY : HOST);
}

static int match_files(struct visit *v, bool edited[2])
{
	struct pair *p = v->p;

	/* The rules of an earlier process may have shown it otherwise. */
	p->stale |= v->r->resuming && !write_is_plain(v);
	/* SQLite opens to write even when it only reads, and never writes through a mapping. */
	if (!edited[HOST] && !edited[COPY] && !p->database) {
		edited[HOST] = p->closed[HOST] || (p->stale && !p->closed[COPY]);
		edited[COPY] = p->closed[COPY];
	}
	if (edited[HOST] && edited[COPY]) {
		int differ = write_file(v, COPY, true);

		return differ <= 0 ? differ : outcome_keep_both(v) < 0 ? -1 : AGAIN;
	}
	if (carry_mode(v) < 0)
		return -1;
	if (edited[COPY] && !v->now[COPY].size)
		outcome_keep_config(v);
	if (edited[HOST] || edited[COPY])
		return write_file(v, edited[HOST] ? COPY : HOST, false);
	agree(v);
	return DONE;
}

static void find_edits(struct visit *v, bool edited[2])
{
	struct pair *p = v->p;
	bool index = S_ISREG(v->now[HOST].mode) && S_ISREG(v->now[COPY].mode) && gitdir_is_index(v);

	for (enum side side = HOST; side <= COPY; side++) {
		edited[side] = visit_edited(v, side);
		if (index && (edited[side] || p->closed[side]) && gitdir_index_unchanged(v, side))
			edited[side] = p->written[side] = p->closed[side] = false;
	}
	for (enum side side = HOST; side <= COPY; side++) {
		if (p->torn[side] && stamp_same_file(&v->now[side], &p->agreed[side])) {
			edited[side] = false;
			edited[other(side)] = true;
		}
	}
}

static int decide(struct visit *v, bool emptied)
{
	mode_t kinds[] = { v->now[HOST].mode & S_IFMT, v->now[COPY].mode & S_IFMT };
	bool edited[2];

	if (!kinds[HOST] && !kinds[COPY]) {
		pair_forget(v->r, v->p);
		return DONE;
	}
	if (kinds[HOST] == S_IFDIR && kinds[COPY] == S_IFDIR)
		return match_directories(v);
	find_edits(v, edited);
	if (kinds[HOST] == kinds[COPY])
		return kinds[HOST] == S_IFLNK ? match_links(v, edited) : match_files(v, edited);
	for (enum side side = HOST; side <= COPY; side++)
		if (kinds[side] && !edited[side])
			return take_away(v, side, emptied);
	if (kinds[HOST] && kinds[COPY])
		return outcome_keep_both(v) < 0 ? -1 : AGAIN;
	return create(v, kinds[HOST] ? COPY : HOST);
}

static bool is_apart(const struct visit *v)
{
	return v->r->with.apart && strv_has(v->r->with.apart, v->path) &&
	       !S_ISLNK(v->now[HOST].mode);
}

bool visit_passes_over(const struct visit *v, enum side side)
{
	return is_apart(v) ||
	       (S_ISREG(v->now[side].mode) && (gitdir_is_lock(v) || database_of(v, side)));
}

static void make_mount_point(const struct visit *v)
{
	if (S_ISDIR(v->now[HOST].mode))
		mkdirat(v->dir[COPY], v->p->name, 0755);
	else if (v->now[HOST].mode || v->occupied[HOST])
		mknodat(v->dir[COPY], v->p->name, S_IFREG | 0444, 0);
}

/* Whether the pair is never carried. What it belongs to may now have something to carry. */
static bool pass_over(struct visit *v)
{
	struct replica *r = v->r;

	if (is_apart(v)) {
		make_mount_point(v);
		return true;
	}
	if (gitdir_is_lock(v) && !S_ISDIR(v->now[HOST].mode) && !S_ISDIR(v->now[COPY].mode))
		return true;
	struct pair *database = database_of(v, COPY);

	if (!database && !(database = database_of(v, HOST)))
		return false;
	for (enum side side = HOST; side <= COPY; side++) {
		database->written[side] |= v->p->written[side] && text_ends(v->p->name, "-wal");
		v->p->written[side] = false;
	}
	pair_forget(r, v->p);
	database->database = true;
	if (!r->filling)
		pair_queue(database, r->ending ? &r->soon : &r->last);
	return true;
}

static int step(struct visit *v, bool emptied)
{
	if (pass_over(v) || (v->r->salvaging && !salvage_allows(v)))
		return DONE;
	/* An index describes other files, so it follows them. */
	if (!v->r->ending && gitdir_is_index(v)) {
		pair_queue(v->p, &v->r->last);
		return DONE;
	}
	int renamed = rename_carry(v);

	return renamed < 0 ? -1 : renamed ? AGAIN : decide(v, emptied);
}

static bool held_up(const struct replica *r, const struct pair *p)
{
	while ((p = p->parent))
		if (p->queue == &r->waiting && p->holds_up)
			return true;
	return false;
}

/* A visit may add children, which are left for the next pass. */
static void descend(struct replica *r, struct pair *p)
{
	AUTO_FREE struct pair **children = xcalloc(p->children.count + 1, sizeof *children);
	size_t count = 0;

	DICT_FOREACH (child, &p->children)
		children[count++] = child->value;
	for (size_t i = 0; i < count; i++)
		if (children[i]->queue != &r->waiting)
			visit_pair(r, children[i]);
}

static void finish_filling(struct replica *r, struct pair *p)
{
	AUTO_VISIT struct visit v = { 0 };

	if (visit_open(&v, r, p) < 0 || !S_ISDIR(v.now[COPY].mode))
		return;
	AUTO_FD int dir = visit_open_file(&v, COPY, "", O_RDONLY | O_DIRECTORY);

	carry_set_times(dir, NULL, v.now[HOST].written);
	observe_directory(&v, COPY, dir);
}

static int look_and_step(struct replica *r, struct pair *p, bool emptied, bool last_try)
{
	AUTO_VISIT struct visit v = { 0 };
	int next = visit_open(&v, r, p) < 0 ? -1 : step(&v, emptied);

	if (next >= 0)
		return next;
	if (errno == RACED && !v.verdict && !last_try)
		return AGAIN;
	outcome_failed(&v, errno);
	return DONE;
}

void visit_pair(struct replica *r, struct pair *p)
{
	bool emptied = false;

	pair_queue(p, NULL);
	if (r->halted)
		return;
	if (held_up(r, p)) {
		pair_queue(p, &r->waiting);
		return;
	}
	r->with.busy(r->with.arg, ++r->visits);
	if (r->visits % EVENTS_EVERY == 0)
		observe_changes(r);
	for (int tries = 1, next = AGAIN; next != DONE; tries++) {
		if (tries > 2 * TRIES) {
			replica_mark(r, p, &r->soon);
			return;
		}
		next = look_and_step(r, p, emptied, tries >= TRIES);
		if (next == DESCEND || next == EMPTY)
			descend(r, p);
		if (next == DESCEND && r->filling)
			finish_filling(r, p);
		emptied |= next == EMPTY;
		next = next == DESCEND ? DONE : next;
	}
}

void visit_arrival(struct replica *r, struct pair *p)
{
	AUTO_VISIT struct visit v = { 0 };

	r->with.busy(r->with.arg, r->visits);
	if (!held_up(r, p) && visit_open(&v, r, p) == 0 && !visit_passes_over(&v, COPY) &&
	    rename_carry(&v) < 0 && v.verdict)
		outcome_failed(&v, errno);
}

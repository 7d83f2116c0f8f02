#include "session/guard/guard.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/param.h>
#include <sys/statfs.h>

#include "backends/plan/launch.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/id_map.h"
#include "base/ipc/jailed.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/guard/holds/holds.h"
#include "session/guard/masks/masks.h"
#include "session/guard/recorder.h"
#include "session/overlay/overlay.h"

/* The most that is written on the word of one look at the disk. */
enum { CREDIT_MAX = 8 << 20 };

struct guard {
	struct guard_context context;
	const struct guard_tree *tree;
	struct masks_setup *masks_setup;
	struct holds_setup *holds_setup;
	struct record_setup *record_setup; /* NULL for a tree that is not recorded. */
	struct walk walk;
	struct holds *holds;
	struct recorder *recorder;
	int64_t credit;
	bool at_floor;
};

struct guard *guard_new(struct channel *supervisor, const struct guard_hooks *hooks)
{
	struct guard *g = xcalloc(1, sizeof *g);

	g->context =
		(struct guard_context){ .channel = supervisor, .hooks = *hooks, .walk = &g->walk };
	return g;
}

void guard_receive(struct guard *g, struct message *m)
{
	const char *name = m->layout->name;

	if (strcmp(name, "masks_setup") == 0)
		g->masks_setup = mem_take(&m->body);
	else if (strcmp(name, "holds_setup") == 0)
		g->holds_setup = mem_take(&m->body);
	else if (strcmp(name, "record_setup") == 0)
		g->record_setup = mem_take(&m->body);
	else if (strcmp(name, "masks_reveal") == 0)
		masks_reveal(g->context.masks, m);
	else if (strcmp(name, "filter_question") == 0)
		masks_clean(g->context.masks, m);
	else if (strcmp(name, "hold_host_file") == 0)
		holds_learn(g->holds, m->body);
	else if (strcmp(name, "hold_answer") == 0)
		holds_answer(g->holds, m->body);
	else if (strcmp(name, "record_seen") == 0)
		recorder_seen(g->recorder);
	else
		recorder_answer(g->recorder, strcmp(name, "record_answer") == 0 ? m->body : NULL);
}

int guard_own_users_files(struct err *e)
{
	AUTO_FREE char *user = xasprintf("%u %u 1", geteuid(), geteuid());
	AUTO_FREE char *group = xasprintf("%u %u 1", getegid(), getegid());

	if (geteuid() == 0)
		return 0;
	if (unshare(CLONE_NEWUSER) < 0)
		return err_set(e, errno, "make a user namespace");
	return id_map_write(user, group, e);
}

static void enter_jail(const struct guard *g, const char *root, const char *own)
{
	const char *reads[3] = { 0 }, **read = reads;
	const char *writes[6] = { own, g->masks_setup->marks, g->masks_setup->kept };
	const char **write = writes + 3;

	*(g->tree->writable ? write++ : read++) = root;
	if (access(g->holds_setup->readable, F_OK) == 0)
		*read = g->holds_setup->readable;
	if (g->record_setup)
		*write = g->record_setup->dir;
	jailed_enter(g->context.channel,
		     &(struct jail){ .grants = JAIL_THREADS | JAIL_KEEP_USER | JAIL_FILE_SERVER,
				     .read = reads,
				     .write = writes });
}

static bool visit(void *arg, const char *path, unsigned char type)
{
	if (guard_hides(arg, path))
		return false;
	guard_meet(arg, path, type);
	return true;
}

int guard_start(struct guard *g, const struct guard_tree *tree, const char *own, struct err *e)
{
	struct guard_context *c = &g->context;
	AUTO_FREE char *root =
		tree->is_overlay ? overlay_path(tree->overlay.fd) : xstrdup(tree->root);

	if (!g->masks_setup || !g->holds_setup)
		return err_set(e, 0, "it was not told its rules");
	g->tree = tree;
	enter_jail(g, root, own);
	c->root_path = tree->root;
	c->target = tree->target;
	c->root = open(root, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (c->root < 0)
		return err_set(e, errno, "open %s", tree->root);
	walk_begin(&g->walk, c->root, visit, g);
	if (!(c->masks = masks_new(c, g->masks_setup, e)))
		return -1;
	g->holds = holds_new(c, g->holds_setup);
	g->recorder = recorder_new(c, g->record_setup, e);
	return g->recorder ? 0 : -1;
}

int guard_root(const struct guard *g)
{
	return g->context.root;
}

bool guard_step(struct guard *g)
{
	return walk_step(&g->walk);
}

bool guard_hides(const struct guard *g, const char *path)
{
	return paths_within_any(path, &g->tree->hidden);
}

void guard_meet(struct guard *g, const char *path, unsigned char type)
{
	masks_meet(g->context.masks, path, type);
	if (g->tree->writable)
		holds_meet(g->holds, path);
}

void guard_opening(struct guard *g, const struct file_ref *file)
{
	masks_opening(g->context.masks, file);
}

void guard_note_read(struct guard *g, const char *path)
{
	recorder_note_read(g->recorder, path);
}

ssize_t guard_read(struct guard *g, const struct file_ref *file, void *bytes, size_t size,
		   off_t offset)
{
	return masks_read(g->context.masks, file, bytes, size, offset);
}

enum guard_writing guard_writing(struct guard *g, const struct file_ref *file)
{
	context_finish_walk(&g->context);
	if (holds_cover(g->holds, file))
		return WRITING_HELD;
	return masks_cover(g->context.masks, file) ? WRITING_WHOLE : WRITING_DIRECT;
}

int guard_may_change(const struct guard *g, const char *path)
{
	bool fixed = path && (guard_hides(g, path) || paths_within_any(path, &g->tree->read_only));

	return g->tree->writable && !fixed ? GUARD_GO : EROFS;
}

int guard_may_grow(struct guard *g, off_t bytes)
{
	struct statfs fs;

	if (bytes > g->credit && fstatfs(g->context.root, &fs) == 0 && fs.f_blocks) {
		int64_t floor =
			launch_disk_floor(g->tree->disk_floor, (int64_t)fs.f_blocks * fs.f_bsize);
		int64_t room = (int64_t)fs.f_bavail * fs.f_bsize - floor;

		if (floor && bytes > room) {
			if (!g->at_floor)
				channel_send(g->context.channel, MESSAGE(guard_at_floor, floor));
			g->at_floor = true;
			return ENOSPC;
		}
		g->at_floor &= room < CREDIT_MAX;
		g->credit = MIN(room, CREDIT_MAX);
	}
	g->credit = bytes < g->credit ? g->credit - bytes : 0;
	return GUARD_GO;
}

static bool lies_above(const char *path, const struct strv *others)
{
	for (size_t i = 0; path && i < others->count; i++)
		if (paths_within(others->items[i], path))
			return true;
	return false;
}

/* What is hidden or read-only is so by its path, so the directories above it stay put. */
static int check_path(const struct guard *g, const char *path, bool moves)
{
	if (guard_may_change(g, path) != GUARD_GO)
		return EROFS;
	if (moves && (lies_above(path, &g->tree->hidden) || lies_above(path, &g->tree->read_only)))
		return EBUSY;
	return GUARD_GO;
}

static void forget_real(struct file_change *change)
{
	if (change->real.data)
		explicit_bzero(change->real.data, change->real.room);
	buf_free(&change->real);
	change->merged = false;
}

int guard_begin(struct guard *g, struct file_change *change)
{
	bool moves = change_moves(change);
	int verdict = check_path(g, change->at.path, moves || change->kind == CHANGE_SYMLINK);

	context_finish_walk(&g->context);
	if (verdict == GUARD_GO && change_has_from(change))
		verdict = check_path(g, change->from.path, moves);
	if (verdict == GUARD_GO)
		verdict = holds_begin(g->holds, change);
	if (verdict != GUARD_GO || change->partial)
		return verdict;
	verdict = masks_begin(g->context.masks, change);
	if (verdict == GUARD_GO)
		verdict = recorder_begin(g->recorder, change);
	if (verdict != GUARD_GO)
		forget_real(change);
	return verdict;
}

void guard_end(struct guard *g, struct file_change *change, int error)
{
	masks_end(g->context.masks, change, error);
	holds_end(g->holds, change, error);
	recorder_end(g->recorder, change, error);
	forget_real(change);
}

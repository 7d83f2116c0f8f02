#include "session/worker/restore/apply.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/fs.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/flush.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/sparse.h"
#include "base/text.h"
#include "session/guard/record/segment.h"
#include "session/overlay/overlay.h"
#include "session/worker/past/past.h"
#include "session/worker/restore/file_attributes.h"
#include "session/worker/restore/hard_links.h"
#include "session/worker/restore/step_dir.h"
#include "session/worker/store/progress.h"
#include "session/worker/store/sealing.h"

enum { FAILURES_NOTED = 20, DRAFTS_MAX = 64, DRAFT_BYTES_MAX = 1 << 20 };

/* New files that are on their way to the disk. Each gets its name once it has arrived. */
struct drafts {
	const struct step *steps[DRAFTS_MAX];
	size_t count;
	off_t bytes;
};

static bool has_same_contents(const struct step_dir *s, const char *name, const struct node *node)
{
	AUTO_FD int fd = file_open_beneath(s->dir, name, O_RDONLY, 0);
	struct stat st;

	return fd >= 0 && fstat(fd, &st) == 0 && S_ISREG(st.st_mode) &&
	       (uint64_t)st.st_size == node->stamp.size &&
	       sealing_file_matches(s->plan->view->store, fd, node->stamp.size, &node->entry.oid);
}

static int check_status(int dir, const char *name, const struct status *found, struct err *e)
{
	struct stat st;

	if (status_read(dir, name, &st) < 0)
		return err_set(e, errno, "look at it");
	struct status now = status_of(&st);

	return !now.mode || status_same(&now, found) ? 0 : err_set(e, 0, "it changed meanwhile");
}

/* The stamp also changes when another of the file's names is removed, so the contents decide. */
int apply_check_unchanged(const struct step_dir *s, const char *name, const struct step *step,
			  struct err *e)
{
	const struct entry *have = step->have;

	if (hard_links_overwritten(s->plan, step))
		return 0;
	if (step->past || !have)
		return check_status(s->dir, name, &step->found, e);
	const struct node *node = node_of(have);
	struct statx st;

	if (stamp_read(s->dir, name, &st) < 0)
		return errno == ENOENT ? 0 : err_set(e, errno, "look at it");
	struct stamp now = stamp_of(&st);

	if (have->kind == ENTRY_OUT ? S_ISFIFO(st.stx_mode) || S_ISSOCK(st.stx_mode)
				    : stamp_same(&now, &node->stamp))
		return 0;
	if (have->kind == ENTRY_FILE && has_same_contents(s, name, node))
		return 0;
	return err_set(e, 0, "it changed meanwhile");
}

/*
 * What is made belongs to whom the change log says. Failing that, what root makes belongs to
 * whoever owned the file that it replaces, or else the directory.
 */
static int give_away(const struct step_dir *s, const struct step *step, const char *made,
		     const char *name, unsigned mode)
{
	struct stat owner = s->status;
	bool root = geteuid() == 0;

	if (!root)
		owner.st_gid = (gid_t)-1;
	else if (mode & (S_ISUID | S_ISGID) && made != name)
		fstat(s->plan->view->file_index->dir, &owner);
	else if (made != name && fstatat(s->dir, name, &owner, AT_SYMLINK_NOFOLLOW) < 0)
		owner = s->status;
	if (step->past)
		file_attributes_owner(step, &owner.st_uid, &owner.st_gid);
	if (!root && owner.st_gid == (gid_t)-1)
		return 0;
	if (fchownat(s->dir, made, root ? owner.st_uid : (uid_t)-1, owner.st_gid,
		     AT_SYMLINK_NOFOLLOW) == 0)
		return 0;
	/* This filesystem has no such owner, or the user is not in that group. */
	return !root || errno == EPERM || errno == EINVAL ? 0 : -1;
}

static int write_out(void *arg, const void *bytes, size_t size, struct err *e)
{
	return fd_write_all(*(int *)arg, bytes, size) < 0 ? err_set(e, errno, "write it") : 0;
}

static int write_past(const struct step_dir *s, const struct step *step, const char *name, int fd,
		      struct err *e)
{
	const struct past_node *node = step->past;
	off_t size = (off_t)node->rewind.now.status.size;
	AUTO_BUF struct buf bytes = { 0 };
	bool in_place = node->rewind.now.source == FROM_PRESENT; /* It may have moved by now. */
	AUTO_FD int in =
		in_place ? file_open_beneath(s->dir, name, O_RDONLY, 0) : past_node_open(node, e);

	if (in >= 0)
		return (ioctl(fd, FICLONE, in) < 0 && sparse_copy(in, fd, size) < 0) ||
				       ftruncate(fd, size) < 0
			       ? err_set(e, errno, "write it")
			       : 0;
	if (in_place)
		return err_set(e, errno, "read it");
	if (e->code != ENOBUFS || rewind_read(&node->past->rewinder, &node->rewind, &bytes, e) < 0)
		return -1;
	return write_out(&fd, buf_text(&bytes), bytes.len, e);
}

static int write_contents(const struct step_dir *s, const struct step *step, const char *name,
			  int fd, struct err *e)
{
	if (step->past)
		return write_past(s, step, name, fd, e);
	if (step->bytes)
		return write_out(&fd, buf_text(step->bytes), step->bytes->len, e);
	return store_stream(s->plan->view->store, &step->want.oid, UINT64_MAX, write_out, &fd, e);
}

static int open_regular(int dir, const char *name)
{
	struct stat st;

	return fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(st.st_mode)
		       ? file_open_beneath(dir, name, O_RDONLY, 0)
		       : -1;
}

static int make_file(const struct step_dir *s, const struct step *step, const char *name,
		     const char *temporary, struct err *e)
{
	AUTO_FD int fd = file_open_beneath(s->dir, temporary, O_WRONLY | O_CREAT | O_EXCL, 0600);

	if (fd < 0)
		return err_set(e, errno, "create it");
	if (write_contents(s, step, name, fd, e) < 0)
		return -1;
	AUTO_FD int old = open_regular(s->dir, name);

	flush_start(fd);
	if (step->past)
		file_attributes_restore(step, old, fd);
	else
		file_attributes_copy(old, fd);
	if (give_away(s, step, temporary, name, step->want.mode) < 0 ||
	    fchmod(fd, step->want.mode) < 0 || close(fd_take(&fd)) < 0)
		return err_set(e, errno, "finish it");
	return 0;
}

static int make_link(const struct step_dir *s, const struct step *step, const char *name,
		     const char *temporary, struct err *e)
{
	AUTO_BUF struct buf text = { 0 };

	if ((step->past
		     ? rewind_read(&step->past->past->rewinder, &step->past->rewind, &text, e)
		     : store_read(s->plan->view->store, &step->want.oid, PATH_MAX, &text, e)) < 0)
		return -1;
	if (symlinkat(buf_text(&text), s->dir, temporary) < 0 ||
	    give_away(s, step, temporary, name, 0) < 0)
		return err_set(e, errno, "create it");
	return 0;
}

int apply_make_temporary(const struct step_dir *s, const struct step *step, const char *name,
			 const char *temporary, struct err *e)
{
	return (step->want.kind == ENTRY_LINK ? make_link : make_file)(s, step, name, temporary, e);
}

int apply_rename(int from_dir, const char *from, int dir, const char *to)
{
	struct stat st;

	if (renameat2(from_dir, from, dir, to, RENAME_NOREPLACE) == 0)
		return 0;
	if (errno != EINVAL)
		return -1;
	/* The filesystem lacks the flag. */
	if (fstatat(dir, to, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return renameat(from_dir, from, dir, to);
	errno = EEXIST;
	return -1;
}

static char *draft_path(const struct step_dir *s, size_t number)
{
	return xasprintf("%s%s%s.%zu", s->path, *s->path ? "/" : "", s->plan->temporary, number);
}

static int put_in_place(const struct step_dir *s, const struct step *step, const char *name,
			const char *made, struct err *e)
{
	struct file_change change = { CHANGE_RENAME, .at.path = step->path, .from.path = made };
	const char *temporary = paths_last(made);
	bool replaces = step->have || step->found.mode;
	AUTO_FD int fd = open_regular(s->dir, temporary);

	if (fd >= 0 && flush_write_out(fd) < 0)
		return err_set(e, errno, "write it");
	if ((replaces && apply_check_unchanged(s, name, step, e) < 0) ||
	    step_begin(s->plan, &change, e) < 0)
		return -1;
	if (step_end(s->plan, &change,
		     replaces ? renameat(s->dir, temporary, s->dir, name)
			      : apply_rename(s->dir, temporary, s->dir, name)) == 0)
		return 0;
	return errno == EEXIST ? err_set(e, 0, "something that is not stored is in its place")
			       : err_set(e, errno, "put it in place");
}

/* Returns 1 if the file that is there has taken the temporary's contents. */
static int put_into(const struct step_dir *s, const struct step *step, const char *name,
		    struct dict *overwritten, struct err *e)
{
	int result = apply_check_unchanged(s, name, step, e) < 0
			     ? -1
			     : hard_links_overwrite(s, step, name, e);

	if (result <= 0)
		return result;
	dict_add(overwritten, segment_inode_key(step->found.inode).text);
	return file_attributes_differ(step->past) && file_attributes_reset(s->plan, step, e) < 0
		       ? -1
		       : 1;
}

/* For a file that has other names. */
static int write_shared(const struct step_dir *s, const struct step *step, const char *name,
			struct dict *overwritten, struct err *e)
{
	AUTO_FREE char *made = step_dir_temporary(s);
	struct file_change making = { CHANGE_CREATE, .at.path = made };
	struct file_change dropping = { CHANGE_REMOVE, .at.path = made };

	if (hard_links_overwritten(s->plan, step))
		return 0;
	if (step_begin(s->plan, &making, e) < 0)
		return -1;
	int result = step_end(s->plan, &making,
			      apply_make_temporary(s, step, name, s->plan->temporary, e));

	if (result == 0)
		result = put_into(s, step, name, overwritten, e);
	if (result == 0 && put_in_place(s, step, name, made, e) == 0)
		return 0;
	if (result > 0 && step_begin(s->plan, &dropping, e) == 0)
		step_end(s->plan, &dropping, unlinkat(s->dir, s->plan->temporary, 0));
	else
		unlinkat(s->dir, s->plan->temporary, 0);
	return result > 0 ? 0 : -1;
}

static int write_draft(const struct step_dir *s, const struct step *step, const char *name,
		       struct drafts *drafts, struct err *e)
{
	AUTO_FREE char *made = draft_path(s, drafts->count);
	struct file_change making = { CHANGE_CREATE, .at.path = made };
	struct stat st;

	if (step_begin(s->plan, &making, e) < 0)
		return -1;
	int result = apply_make_temporary(s, step, name, paths_last(made), e);

	if (step_end(s->plan, &making, result) < 0) {
		unlinkat(s->dir, paths_last(made), 0);
		return -1;
	}
	if (fstatat(s->dir, paths_last(made), &st, AT_SYMLINK_NOFOLLOW) == 0)
		drafts->bytes += st.st_size;
	drafts->steps[drafts->count++] = step;
	return 0;
}

static int name_draft(struct step_dir *s, const struct step *step, size_t number, struct err *e)
{
	const char *name;

	if (step_dir_enter(s, step->path, &name, e) < 0)
		return -1;
	AUTO_FREE char *made = draft_path(s, number);

	if (put_in_place(s, step, name, made, e) == 0)
		return 0;
	unlinkat(s->dir, paths_last(made), 0);
	return -1;
}

static int set_mode(struct step_dir *s, const struct step *step, struct err *e)
{
	step_dir_leave(s);
	if (step->past &&
	    check_status(s->plan->view->file_index->dir, step->path, &step->found, e) < 0)
		return -1;
	return step_set_mode(s->plan, step->path, step->want.mode, e);
}

static int rename_between(const struct step_dir *from, const struct step_dir *to,
			  struct file_change *change, struct err *e)
{
	if (step_begin(from->plan, change, e) < 0)
		return -1;
	/* Only the log says where a parked directory belongs. */
	step_flush_log(from->plan);
	int result = apply_rename(from->dir, paths_last(change->from.path), to->dir,
				  paths_last(change->at.path));

	return step_end(from->plan, change, result) < 0
		       ? err_set(e, errno, "move %s", change->from.path)
		       : 0;
}

/* Moving a directory rewrites its "..", for which it must be writable. */
static void note_progress(UNUSED void *arg)
{
	progress_note();
}

static int move(const struct step_dir *s, const struct step *step, struct err *e)
{
	AUTO_STEP_DIR struct step_dir top = { .plan = s->plan, .dir = -1 };
	bool away = step->kind == STEP_PARK;
	struct file_change change = { CHANGE_RENAME, .at.path = away ? step->parked : step->path,
				      .from.path = away ? step->path : step->parked };
	mode_t mode = step->found.mode & 07777;
	bool shut = S_ISDIR(step->found.mode) && !(mode & S_IWUSR);
	struct err ignored = { 0 };
	const char *name;

	if (step_dir_enter(&top, step->parked, &name, e) < 0)
		return -1;
	if (shut)
		step_set_mode(s->plan, change.from.path, mode | S_IWUSR, &ignored);
	if (away &&
	    overlay_lift(s->plan->view->file_index->dir, step->path, note_progress, NULL) < 0)
		return err_set(e, errno, "move it");
	int result = rename_between(away ? s : &top, away ? &top : s, &change, e);

	if (shut)
		step_set_mode(s->plan, result < 0 ? change.from.path : change.at.path, mode,
			      &ignored);
	return result;
}

int apply_make_directory(const struct step_dir *s, const struct step *step, const char *name,
			 struct err *e)
{
	struct file_change change = { CHANGE_MKDIR, .at.path = step->path };

	if (step_begin(s->plan, &change, e) < 0)
		return -1;
	if (step_end(s->plan, &change, mkdirat(s->dir, name, step->want.mode | S_IRWXU)) < 0)
		return errno == EEXIST ? 0 : err_set(e, errno, "create it");
	AUTO_FD int made = step->past ? file_open_beneath(s->dir, name, O_RDONLY, 0) : -1;

	if (made >= 0)
		file_attributes_restore(step, -1, made);
	return give_away(s, step, name, name, 0) < 0 ? err_set(e, errno, "set its owner") : 0;
}

static int remove_entry(const struct step_dir *s, const struct step *step, const char *name,
			struct err *e)
{
	struct file_change change = { CHANGE_REMOVE, .at.path = step->path };
	bool directory = step->kind == STEP_REMOVE_DIR;

	if ((!directory && apply_check_unchanged(s, name, step, e) < 0) ||
	    step_begin(s->plan, &change, e) < 0)
		return -1;
	/* A directory stays if it holds something that is left alone. */
	if (step_end(s->plan, &change, unlinkat(s->dir, name, directory ? AT_REMOVEDIR : 0)) == 0 ||
	    errno == ENOENT || errno == ENOTEMPTY)
		return 0;
	return err_set(e, errno, "remove it");
}

static int take_step(struct plan *p, struct step_dir *s, const struct step *step,
		     struct drafts *drafts, struct err *e)
{
	const char *name;

	if (step->kind == STEP_SET_MODE)
		return set_mode(s, step, e);
	if (step->kind == STEP_SET_ATTRIBUTES)
		return file_attributes_reset(p, step, e);
	if (step_dir_enter(s, step->path, &name, e) < 0)
		return -1;
	switch (step->kind) {
	case STEP_WRITE:
		return hard_links_share(s, step, name)
			       ? write_shared(s, step, name, &p->overwritten, e)
			       : write_draft(s, step, name, drafts, e);
	case STEP_MAKE_DIR:
		return apply_make_directory(s, step, name, e);
	case STEP_PARK:
	case STEP_UNPARK:
		return move(s, step, e);
	default:
		return remove_entry(s, step, name, e);
	}
}

/* Returns -1 if it is no use going on. */
static int note_failure(struct plan *p, const struct step *step, size_t *failed, struct err *e)
{
	if (e->code == ENOSPC || e->code == EDQUOT || e->code == EIO)
		return err_wrap(e, "restore %s", step->path);
	if (++*failed <= FAILURES_NOTED)
		strv_addf(&p->notes, "%s was not restored: %s", step->path, e->text);
	return 0;
}

/* Leaves no draft behind, whatever happens. */
static int name_drafts(struct plan *p, struct step_dir *dir, struct drafts *drafts, size_t *failed,
		       struct err *e)
{
	int result = 0;

	for (size_t i = 0; i < drafts->count; i++) {
		struct err why = { 0 };

		progress_note();
		if (name_draft(dir, drafts->steps[i], i, &why) < 0 &&
		    note_failure(p, drafts->steps[i], failed, &why) < 0) {
			*e = why;
			result = -1;
		}
	}
	*drafts = (struct drafts){ 0 };
	return result;
}

static bool drafts_may_wait(const struct drafts *drafts, const struct step *next)
{
	return drafts->count < DRAFTS_MAX && drafts->bytes < DRAFT_BYTES_MAX &&
	       (next->kind == STEP_WRITE || next->kind == STEP_MAKE_DIR ||
		next->kind == STEP_REMOVE);
}

static int take_steps(struct plan *p, size_t *failed, struct err *e)
{
	AUTO_STEP_DIR struct step_dir dir = { .plan = p, .dir = -1 };
	struct drafts drafts = { 0 };

	for (const struct step *step = p->steps; step < p->steps + p->count; step++) {
		progress_note();
		if (!drafts_may_wait(&drafts, step) && name_drafts(p, &dir, &drafts, failed, e) < 0)
			return -1;
		if (take_step(p, &dir, step, &drafts, e) < 0 &&
		    note_failure(p, step, failed, e) < 0) {
			name_drafts(p, &dir, &drafts, failed, &(struct err){ 0 });
			return -1;
		}
	}
	return name_drafts(p, &dir, &drafts, failed, e);
}

int apply_flush(const struct plan *p, struct err *e)
{
	AUTO_DICT struct dict paths = { 0 };

	for (size_t i = 0; i < p->count; i++)
		flush_add(&paths, p->steps[i].path);
	return p->count ? flush_paths(p->view->file_index->dir, &paths, e) : 0;
}

int apply_plan(struct plan *p, size_t *failed, struct err *e)
{
	if (p->count && take_steps(p, failed, e) < 0)
		return -1;
	if (p->past)
		hard_links_rejoin(p);
	return apply_flush(p, e);
}

int apply_grant_access(int dir, const char *name)
{
	AUTO_FD int fd =
		*name ? file_open_beneath(dir, name, O_PATH, 0) : fcntl(dir, F_DUPFD_CLOEXEC, 3);
	struct stat st;
	char self[32];

	if (fd < 0 || fstat(fd, &st) < 0)
		return -1;
	mode_t needed = S_ISDIR(st.st_mode) ? S_IRUSR | S_IXUSR : S_IRUSR;

	/* With a second name it could be a file outside the workspace. */
	if ((st.st_mode & needed) == needed || (!S_ISDIR(st.st_mode) && st.st_nlink > 1)) {
		errno = EPERM;
		return -1;
	}
	snprintf(self, sizeof self, "/proc/self/fd/%d", fd);
	return chmod(self, (st.st_mode & 07777) | needed);
}

bool apply_unblock(const struct plan *p)
{
	bool any = false;

	for (size_t i = 0; i < p->blocked.count; i++) {
		struct node *node = p->blocked.items[i];
		AUTO_FD int dir = node_open(p->view->file_index->dir, node->parent);

		if (node->entry.mode == OUT_LARGE && !(node->flags & NODE_FORCED))
			node->flags |= NODE_FORCED;
		else if (node->entry.mode != OUT_UNREADABLE ||
			 apply_grant_access(dir, node->name) < 0)
			continue;
		node_mark(node, NODE_CHECK);
		any = true;
	}
	return any;
}

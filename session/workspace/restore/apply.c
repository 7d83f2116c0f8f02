#include "session/workspace/restore/apply.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"

enum { FAILURES_NOTED = 20 };

/* The directory that the steps are working in. */
struct site {
	const struct plan *plan;
	char *path;
	int dir;
	struct stat status;
	bool loosened; /* It was made writable for the work. */
};

static void leave_site(struct site *s)
{
	if (s->loosened)
		fchmod(s->dir, s->status.st_mode & 07777);
	s->loosened = false;
	fd_drop(&s->dir);
	free(mem_take(&s->path));
}

static int enter_site(struct site *s, const char *path, const char **name, struct err *e)
{
	const char *slash = strrchr(path, '/');
	AUTO_FREE char *parent = xstrndup(path, slash ? (size_t)(slash - path) : 0);

	*name = slash ? slash + 1 : path;
	if (s->path && strcmp(s->path, parent) == 0)
		return 0;
	leave_site(s);
	s->dir = dir_open_beneath(s->plan->view->mirror->dir, parent);
	if (s->dir < 0 || fstat(s->dir, &s->status) < 0)
		return err_set(e, errno, "open its directory");
	s->path = mem_take(&parent);
	if ((s->status.st_mode & S_IRWXU) != S_IRWXU && geteuid() != 0)
		s->loosened = fchmod(s->dir, (s->status.st_mode & 07777) | S_IRWXU) == 0;
	return 0;
}

static bool has_same_contents(int dir, const char *name, const struct node *node)
{
	AUTO_FD int fd = file_open_beneath(dir, name, O_RDONLY, 0);
	struct err ignored = { 0 };
	struct stat st;
	git_oid oid;

	return fd >= 0 && fstat(fd, &st) == 0 && S_ISREG(st.st_mode) &&
	       (uint64_t)st.st_size == node->stamp.size &&
	       object_hash_file(fd, node->stamp.size, NULL, NULL, &oid, &ignored) == 0 &&
	       git_oid_equal(&oid, &node->entry.oid);
}

/* The stamp also changes when another of the file's names is removed, so the contents decide. */
static int check_unchanged(const struct site *s, const char *name, const struct entry *have,
			   struct err *e)
{
	const struct node *node = node_of(have);
	struct statx st;

	if (stamp_read(s->dir, name, &st) < 0)
		return errno == ENOENT ? 0 : err_set(e, errno, "look at it");
	struct stamp now = stamp_of(&st);

	if (have->kind == ENTRY_OUT ? S_ISFIFO(st.stx_mode) || S_ISSOCK(st.stx_mode)
				    : stamp_same(&now, &node->stamp))
		return 0;
	if (have->kind == ENTRY_FILE && has_same_contents(s->dir, name, node))
		return 0;
	return err_set(e, 0, "it changed during the rollback");
}

/* What root makes belongs to whoever owned the file that it replaces, or else the directory. */
static int give_away(const struct site *s, const char *made, const char *name, unsigned mode)
{
	struct stat owner = s->status;

	if (geteuid() != 0)
		return 0;
	if (mode & (S_ISUID | S_ISGID) && made != name)
		fstat(s->plan->view->mirror->dir, &owner);
	else if (made != name && fstatat(s->dir, name, &owner, AT_SYMLINK_NOFOLLOW) < 0)
		owner = s->status;
	if (fchownat(s->dir, made, owner.st_uid, owner.st_gid, AT_SYMLINK_NOFOLLOW) == 0)
		return 0;
	return errno == EPERM || errno == EINVAL ? 0 : -1; /* This filesystem has no such owner. */
}

static int write_out(void *arg, const void *bytes, size_t size, struct err *e)
{
	return fd_write_all(*(int *)arg, bytes, size) < 0 ? err_set(e, errno, "write it") : 0;
}

static int make_file(const struct site *s, const struct step *step, const char *name, struct err *e)
{
	const char *temporary = s->plan->temporary;
	AUTO_FD int fd = file_open_beneath(s->dir, temporary, O_WRONLY | O_CREAT | O_EXCL, 0600);

	if (fd < 0)
		return err_set(e, errno, "create it");
	if ((step->bytes
		     ? write_out(&fd, buf_text(step->bytes), step->bytes->len, e)
		     : store_stream(s->plan->view->store, &step->want.oid, write_out, &fd, e)) < 0)
		return -1;
	if (give_away(s, temporary, name, step->want.mode) < 0 || fchmod(fd, step->want.mode) < 0 ||
	    close(fd_take(&fd)) < 0)
		return err_set(e, errno, "finish it");
	return 0;
}

static int make_link(const struct site *s, const struct step *step, const char *name, struct err *e)
{
	AUTO_BUF struct buf text = { 0 };

	if (store_read(s->plan->view->store, &step->want.oid, PATH_MAX, &text, e) < 0)
		return -1;
	if (symlinkat(buf_text(&text), s->dir, s->plan->temporary) < 0 ||
	    give_away(s, s->plan->temporary, name, 0) < 0)
		return err_set(e, errno, "create it");
	return 0;
}

static int rename_without_replacing(int dir, const char *from, const char *to)
{
	struct stat st;

	if (renameat2(dir, from, dir, to, RENAME_NOREPLACE) == 0)
		return 0;
	if (errno != EINVAL)
		return -1;
	/* The filesystem lacks the flag. */
	if (fstatat(dir, to, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return renameat(dir, from, dir, to);
	errno = EEXIST;
	return -1;
}

static int write_entry(const struct site *s, const struct step *step, const char *name,
		       struct err *e)
{
	const char *temporary = s->plan->temporary;
	int result = (step->want.kind == ENTRY_LINK ? make_link : make_file)(s, step, name, e);

	if (result == 0 && step->have)
		result = check_unchanged(s, name, step->have, e);
	if (result == 0 && (step->have ? renameat(s->dir, temporary, s->dir, name)
				       : rename_without_replacing(s->dir, temporary, name)) < 0)
		result = errno == EEXIST
				 ? err_set(e, 0, "something that is not stored is in its place")
				 : err_set(e, errno, "put it in place");
	if (result < 0)
		unlinkat(s->dir, temporary, 0);
	return result;
}

static int set_mode(struct site *s, const struct step *step, struct err *e)
{
	leave_site(s);
	AUTO_FD int dir = dir_open_beneath(s->plan->view->mirror->dir, step->path);

	return dir < 0 || fchmod(dir, step->want.mode) < 0 ? err_set(e, errno, "set its mode") : 0;
}

static int take_step(struct site *s, const struct step *step, struct err *e)
{
	const char *name;

	if (step->kind == STEP_SET_MODE)
		return set_mode(s, step, e);
	if (enter_site(s, step->path, &name, e) < 0)
		return -1;
	switch (step->kind) {
	case STEP_WRITE:
		return write_entry(s, step, name, e);
	case STEP_MAKE_DIR:
		if (mkdirat(s->dir, name, step->want.mode | S_IRWXU) < 0)
			return errno == EEXIST ? 0 : err_set(e, errno, "create it");
		return give_away(s, name, name, 0) < 0 ? err_set(e, errno, "set its owner") : 0;
	case STEP_REMOVE_DIR:
		/* It stays if it holds something that is left alone. */
		if (unlinkat(s->dir, name, AT_REMOVEDIR) == 0 || errno == ENOTEMPTY ||
		    errno == ENOENT)
			return 0;
		return err_set(e, errno, "remove it");
	default:
		if (check_unchanged(s, name, step->have, e) < 0)
			return -1;
		return unlinkat(s->dir, name, 0) == 0 || errno == ENOENT
			       ? 0
			       : err_set(e, errno, "remove it");
	}
}

int apply_plan(struct plan *p, size_t *failed, struct err *e)
{
	__attribute__((cleanup(leave_site))) struct site site = { .plan = p, .dir = -1 };

	for (size_t i = 0; i < p->count; i++) {
		if (take_step(&site, &p->steps[i], e) == 0)
			continue;
		if (e->code == ENOSPC || e->code == EDQUOT || e->code == EIO)
			return err_wrap(e, "restore %s", p->steps[i].path);
		if (++*failed <= FAILURES_NOTED)
			strv_addf(&p->notes, "%s was not restored: %s", p->steps[i].path, e->text);
	}
	return 0;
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
		AUTO_FD int dir = node_open(p->view->mirror->dir, node->parent);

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

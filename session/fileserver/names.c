/* Making, removing and renaming. */
#include <stdio.h>
#include <string.h>

#include "base/fd.h"
#include "base/fd_path.h"
#include "base/ipc/jailed.h"
#include "base/mem.h"
#include "session/fileserver/files.h"
#include "session/fileserver/fuse_requests.h"
#include "session/fileserver/kernel_cache.h"
#include "session/fileserver/threads.h"
#include "session/overlay/overlay.h"

mode_t names_mode(mode_t mode, bool directory)
{
	return mode & (directory ? 03777 : 01777);
}

void names_own(const struct server *s, const struct found *f)
{
	struct stat dir;

	if (!s->privileged || (!s->top.st_uid && !s->top.st_gid) || fstat(f->dir, &dir) < 0)
		return;
	gid_t group = dir.st_mode & S_ISGID ? dir.st_gid : s->top.st_gid;

	if (fchownat(f->own >= 0 ? f->own : f->dir, f->own >= 0 ? "" : f->name, s->top.st_uid,
		     group, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0)
		return; /* The filesystem has one owner for all. */
}

int names_end_making(struct server *s, struct found *f, struct file_change *c, int result)
{
	int error = result < 0 ? errno : 0;

	if (!error && c->kind != CHANGE_LINK)
		names_own(s, f);
	int unseen = error ? error : find_again(s, f);

	if (!unseen)
		c->after = f->file.st;
	guard_end(s->guard, c, error);
	return unseen;
}

static int make_file(const struct found *f, const struct file_change *c, mode_t type)
{
	switch (c->kind) {
	case CHANGE_MKDIR:
		return mkdirat(f->dir, f->name, c->mode);
	case CHANGE_SYMLINK:
		return symlinkat(c->bytes, f->dir, f->name);
	case CHANGE_LINK:
		return linkat(AT_FDCWD, fd_path(c->from.fd).text, f->dir, f->name,
			      AT_SYMLINK_FOLLOW);
	default:
		return mknodat(f->dir, f->name, type | c->mode, 0);
	}
}

static int make_name(struct server *s, struct found *f, struct file_change *c, mode_t type)
{
	if (f->id && requests_repeated(s) && !guard_hides(s->guard, f->path))
		return 0;
	if (f->id) {
		threads_drop_name(s->threads, f->parent->id, f->name);
		return guard_hides(s->guard, f->path) ? EROFS : EEXIST;
	}
	c->at = f->file;
	int error = guard_begin(s->guard, c);

	return error ? error : names_end_making(s, f, c, make_file(f, c, type));
}

static void make(fuse_req_t req, fuse_ino_t parent, const char *name, struct file_change *c,
		 mode_t type)
{
	struct server *s = server_of(req);
	AUTO_FOUND struct found f = FOUND_NONE;
	int error = find_name(s, parent, name, &f);

	if (error || (error = make_name(s, &f, c, type))) {
		requests_answer(req, error);
		return;
	}
	f.node = inodes_get(&s->inodes, f.id);
	cache_changed(s, &f);
	struct fuse_entry_param entry = cache_entry(s, &f);

	fuse_reply_entry(req, &entry);
}

static void make_node(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode,
		      UNUSED dev_t device)
{
	struct file_change c = { .kind = S_ISREG(mode) ? CHANGE_CREATE : CHANGE_SPECIAL,
				 .mode = names_mode(mode, false) };

	if (S_ISREG(mode) || S_ISFIFO(mode) || S_ISSOCK(mode))
		make(req, parent, name, &c, mode & S_IFMT);
	else
		fuse_reply_err(req, EPERM);
}

static void make_directory(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode)
{
	struct file_change c = { CHANGE_MKDIR, .mode = names_mode(mode, true) };

	make(req, parent, name, &c, S_IFDIR);
}

static void make_symlink(fuse_req_t req, const char *text, fuse_ino_t parent, const char *name)
{
	struct file_change c = { CHANGE_SYMLINK, .bytes = text, .size = (off_t)strlen(text) };

	make(req, parent, name, &c, S_IFLNK);
}

static void keep_busy(void *s)
{
	jailed_busy(((struct server *)s)->channel);
}

/* The log finds a file's other names by its number. ESTALE has the kernel look, and ask again. */
static int make_linkable(struct server *s, const struct found *f)
{
	if (!overlay_is_lower(f->file.st.st_ino) || !f->path ||
	    guard_may_change(s->guard, f->path) != GUARD_GO)
		return 0;
	int renumbered = overlay_renumber(s->root, f->path, keep_busy, s);

	return renumbered < 0 ? errno : renumbered ? ESTALE : 0;
}

static void make_link(fuse_req_t req, fuse_ino_t id, fuse_ino_t parent, const char *name)
{
	struct server *s = server_of(req);
	AUTO_FOUND struct found from = FOUND_NONE;
	int error = drafts_commit(s, inodes_get(&s->inodes, id));

	if (error || (error = find_node(s, id, &from)) || (error = make_linkable(s, &from))) {
		requests_answer(req, error);
		return;
	}
	cache_check(s, from.node, &from.file.st);
	make(req, parent, name, &(struct file_change){ CHANGE_LINK, .from = from.file }, 0);
}

static int find_existing(struct server *s, fuse_ino_t parent, const char *name, struct found *f)
{
	int error = find_name(s, parent, name, f);

	if (!error && (!f->id || guard_hides(s->guard, f->path)))
		return ENOENT;
	if (!error && f->node && f->node->id == f->id)
		cache_check(s, f->node, &f->file.st);
	return error;
}

/* While a removed directory is someone's working directory, no new one may get its node id. */
static void pin_directory(struct server *s, const struct found *f)
{
	if (S_ISDIR(f->file.st.st_mode) && f->node && f->node->id == f->id)
		files_pin(s, f->node,
			  openat(f->dir, f->name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

static int remove_name(struct server *s, struct found *f, int flags)
{
	struct file_change c = { CHANGE_REMOVE, .at = f->file };
	int error = guard_begin(s->guard, &c);

	if (error)
		return error;
	pin_directory(s, f);
	error = unlinkat(f->dir, f->name, flags) < 0 ? errno : 0;
	guard_end(s->guard, &c, error);
	if (error && f->node)
		files_unpin(s, f->node);
	return error;
}

static void remove_any(fuse_req_t req, fuse_ino_t parent, const char *name, int flags)
{
	struct server *s = server_of(req);
	AUTO_FOUND struct found f = FOUND_NONE;
	int error = find_existing(s, parent, name, &f);
	bool unborn = files_unborn(f.node);

	if (!error)
		error = remove_name(s, &f, flags);
	else if (error == ENOENT && (unborn || requests_repeated(s)))
		error = 0;
	if (!error) {
		inodes_name(&s->inodes, f.parent, name, NULL);
		if (unborn)
			f.node->open->unborn = false;
		f.node = NULL;
		cache_changed(s, &f);
	}
	requests_answer(req, error);
}

static void remove_file(fuse_req_t req, fuse_ino_t parent, const char *name)
{
	remove_any(req, parent, name, 0);
}

static void remove_directory(fuse_req_t req, fuse_ino_t parent, const char *name)
{
	remove_any(req, parent, name, AT_REMOVEDIR);
}

/* It never replaces what the guard has not seen: the host may have made it this moment. */
static int rename_unless_raced(const struct found *from, const struct found *to, unsigned flags)
{
	unsigned careful = to->id ? flags : flags | RENAME_NOREPLACE;

	if (renameat2(from->dir, from->name, to->dir, to->name, careful) == 0)
		return 0;
	if (errno == EEXIST && careful != flags)
		return ESTALE;
	if (errno == EINVAL && careful != flags) /* As on NFS. */
		return renameat(from->dir, from->name, to->dir, to->name) < 0 ? errno : 0;
	return errno;
}

/* To the kernel it is then as if the host had replaced the directory and all those below it. */
static int make_movable(struct server *s, struct found *f)
{
	if (!S_ISDIR(f->file.st.st_mode) || guard_may_change(s->guard, f->path) != GUARD_GO)
		return 0;
	int lifted = overlay_lift(s->root, f->path, keep_busy, s);

	return lifted < 0 ? errno : lifted ? find_again(s, f) : 0;
}

static int move(struct server *s, struct found *from, struct found *to, unsigned flags)
{
	bool exchange = flags & RENAME_EXCHANGE;

	if (flags & ~(unsigned)(RENAME_EXCHANGE | RENAME_NOREPLACE))
		return EINVAL;
	if (to->id ? flags & RENAME_NOREPLACE : exchange)
		return to->id ? EEXIST : ENOENT;
	if (exchange && requests_repeated(s))
		return EIO;
	int error = make_movable(s, from);

	if (!error && exchange)
		error = make_movable(s, to);
	struct file_change c = { .kind = exchange ? CHANGE_EXCHANGE : CHANGE_RENAME,
				 .at = to->file,
				 .from = from->file };

	if (!error)
		error = guard_begin(s->guard, &c);
	if (error)
		return error;
	if (!exchange)
		pin_directory(s, to);
	error = rename_unless_raced(from, to, flags);
	guard_end(s->guard, &c, error);
	if (error && to->node)
		files_unpin(s, to->node);
	return error;
}

static int commit_name(struct server *s, fuse_ino_t parent, const char *name)
{
	const struct inode *dir = s->draft_count ? inodes_get(&s->inodes, parent) : NULL;

	return dir ? drafts_commit(s, inodes_child(&s->inodes, dir, name)) : 0;
}

static void note_name(struct server *s, struct found *f, struct inode *node)
{
	inodes_name(&s->inodes, f->parent, f->name, node);
	f->node = node;
	cache_changed(s, f);
}

static void rename_any(fuse_req_t req, fuse_ino_t parent, const char *name, fuse_ino_t new_parent,
		       const char *new_name, unsigned flags)
{
	struct server *s = server_of(req);
	AUTO_FOUND struct found from = FOUND_NONE, to = FOUND_NONE;
	int error = commit_name(s, parent, name);

	if (!error)
		error = find_name(s, new_parent, new_name, &to);
	AUTO_FD int apart = !error && parent != new_parent ? fcntl(to.dir, F_DUPFD_CLOEXEC, 3) : -1;

	if (parent != new_parent)
		to.dir = apart;
	if (!error)
		error = find_existing(s, parent, name, &from);
	if (!error)
		error = move(s, &from, &to, flags);
	else if (error == ENOENT && to.id && requests_repeated(s))
		error = 0;
	if (!error) {
		struct inode *moved = from.id ? from.node : to.node;

		note_name(s, &from, flags & RENAME_EXCHANGE ? to.node : NULL);
		note_name(s, &to, moved);
	}
	requests_answer(req, error);
}

void names_serve(struct fuse_lowlevel_ops *ops)
{
	ops->mknod = make_node;
	ops->mkdir = make_directory;
	ops->symlink = make_symlink;
	ops->link = make_link;
	ops->unlink = remove_file;
	ops->rmdir = remove_directory;
	ops->rename = rename_any;
}

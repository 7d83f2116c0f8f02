/* Modes, times, sizes and extended attributes. */
#include <limits.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include "backends/sandbox/replay.h"
#include "base/fd.h"
#include "base/fd_path.h"
#include "base/mem.h"
#include "base/text.h"
#include "session/fileserver/files.h"
#include "session/fileserver/fuse_requests.h"
#include "session/fileserver/kernel_cache.h"
#include "session/overlay/overlay.h"

static void getattr(fuse_req_t req, fuse_ino_t id, UNUSED struct fuse_file_info *fi)
{
	AUTO_FOUND struct found f = FOUND_NONE;
	int error = find_node(server_of(req), id, &f);

	if (error)
		requests_answer(req, error);
	else
		cache_reply_attributes(req, &f);
}

/* A file that is not in the tree yet is judged whole, when it is put there. */
static int begin(struct server *s, const struct found *f, struct file_change *c)
{
	c->at = f->file;
	return files_unborn(f->node) ? 0 : guard_begin(s->guard, c);
}

static int set_mode(struct server *s, struct found *f, mode_t mode)
{
	struct file_change c = { CHANGE_MODE,
				 .mode = names_mode(mode, S_ISDIR(f->file.st.st_mode)) };

	if (S_ISLNK(f->file.st.st_mode))
		return EOPNOTSUPP;
	if (c.mode != (mode & 07777))
		return EPERM;
	int error = begin(s, f, &c);

	return error ? error : files_end_change(s, f, &c, chmod(fd_path(f->file.fd).text, c.mode));
}

static struct timespec wanted_time(struct timespec given, bool set, bool now)
{
	if (now || !set)
		return (struct timespec){ .tv_nsec = now ? UTIME_NOW : UTIME_OMIT };
	return given;
}

static int set_times(struct server *s, struct found *f, const struct stat *to, int which)
{
	struct timespec times[] = {
		wanted_time(to->st_atim, which & FUSE_SET_ATTR_ATIME,
			    which & FUSE_SET_ATTR_ATIME_NOW),
		wanted_time(to->st_mtim, which & FUSE_SET_ATTR_MTIME,
			    which & FUSE_SET_ATTR_MTIME_NOW),
	};
	struct file_change c = { .kind = CHANGE_METADATA };

	/* The guest init only wants the kernel to raise an event. */
	if (times[1].tv_sec == REPLAY_SECONDS && times[1].tv_nsec == 0) {
		if (S_ISREG(f->file.st.st_mode))
			cache_note_replay(s, f->node);
		return 0;
	}
	if (drafts_set_times(f->node, times))
		return 0;
	int error = begin(s, f, &c);

	return error ? error
		     : files_end_change(s, f, &c, utimensat(f->file.fd, "", times, AT_EMPTY_PATH));
}

static int set_size(struct server *s, struct found *f, off_t size, struct fuse_file_info *fi)
{
	AUTO_FOUND struct found open = FOUND_NONE;
	int error = fi ? files_find_writer(s, f->node->id, fi->fh, &open)
		       : find_open(s, f->node->id, O_WRONLY, &open);

	if (!error)
		error = files_resize(s, &open, size);
	if (!error && !fi)
		error = drafts_commit(s, f->node);
	files_tidy(s, f->node);
	return error ? error : find_again(s, f);
}

static int set_all(struct server *s, struct found *f, const struct stat *to, int which,
		   struct fuse_file_info *fi)
{
	int error = 0;

	if ((which & FUSE_SET_ATTR_UID && to->st_uid != s->shown.uid) ||
	    (which & FUSE_SET_ATTR_GID && to->st_gid != s->shown.gid))
		return EPERM;
	if (which & FUSE_SET_ATTR_SIZE)
		error = set_size(s, f, to->st_size, fi);
	if (!error && which & FUSE_SET_ATTR_MODE)
		error = set_mode(s, f, to->st_mode);
	if (!error && which & (FUSE_SET_ATTR_ATIME | FUSE_SET_ATTR_MTIME))
		error = set_times(s, f, to, which);
	return error;
}

static void setattr(fuse_req_t req, fuse_ino_t id, struct stat *to, int which,
		    struct fuse_file_info *fi)
{
	struct server *s = server_of(req);
	AUTO_FOUND struct found f = FOUND_NONE;
	int error = find_node(s, id, &f);

	if (!error) {
		cache_check(s, f.node, &f.file.st);
		error = set_all(s, &f, to, which, fi);
	}
	if (error)
		requests_answer(req, error);
	else
		cache_reply_attributes(req, &f);
}

static void read_link(fuse_req_t req, fuse_ino_t id)
{
	AUTO_FOUND struct found f = FOUND_NONE;
	int error = find_node(server_of(req), id, &f);
	char text[PATH_MAX];
	ssize_t size = error ? -1 : readlinkat(f.file.fd, "", text, sizeof text - 1);

	if (size < 0) {
		requests_answer(req, error ? error : errno);
		return;
	}
	text[size] = '\0';
	fuse_reply_readlink(req, text);
}

static void check_access(fuse_req_t req, fuse_ino_t id, int wanted)
{
	struct server *s = server_of(req);
	AUTO_FOUND struct found f = FOUND_NONE;
	int error = find_node(s, id, &f);

	if (!error && wanted & W_OK)
		error = guard_may_change(s->guard, f.path);
	if (!error && wanted && faccessat(f.file.fd, "", wanted, AT_EMPTY_PATH | AT_EACCESS) < 0)
		error = errno;
	fuse_reply_err(req, error);
}

static void describe_filesystem(fuse_req_t req, UNUSED fuse_ino_t id)
{
	struct statvfs fs;

	cache_end_replay(server_of(req));
	if (fstatvfs(server_of(req)->root, &fs) < 0)
		fuse_reply_err(req, errno);
	else
		fuse_reply_statfs(req, &fs);
}

/* The other namespaces grant privileges, or name users who do not exist inside. */
static bool is_shown(const char *name)
{
	return text_starts(name, "user.") && strcmp(name, OVERLAY_NOTE) != 0;
}

static void reply_value(fuse_req_t req, const char *value, ssize_t size, size_t room)
{
	if (size < 0)
		fuse_reply_err(req, errno);
	else if (!room)
		fuse_reply_xattr(req, (size_t)size);
	else if ((size_t)size > room)
		fuse_reply_err(req, ERANGE);
	else
		fuse_reply_buf(req, value, (size_t)size);
}

static void get_attribute(fuse_req_t req, fuse_ino_t id, const char *name, size_t room)
{
	static char value[XATTR_SIZE_MAX];
	AUTO_FOUND struct found f = FOUND_NONE;
	int error = is_shown(name) ? find_node(server_of(req), id, &f) : ENODATA;

	if (error)
		fuse_reply_err(req, error);
	else
		reply_value(req, value,
			    getxattr(fd_path(f.file.fd).text, name, value, sizeof value), room);
}

static void list_attributes(fuse_req_t req, fuse_ino_t id, size_t room)
{
	static char names[XATTR_LIST_MAX];
	AUTO_FOUND struct found f = FOUND_NONE;
	int error = find_node(server_of(req), id, &f);
	ssize_t size = error ? -1 : listxattr(fd_path(f.file.fd).text, names, sizeof names);
	ssize_t kept = size < 0 ? -1 : 0;

	if (error)
		errno = error;
	for (ssize_t at = 0, length; at < size; at += length) {
		length = (ssize_t)strlen(names + at) + 1;
		if (is_shown(names + at)) {
			memmove(names + kept, names + at, (size_t)length);
			kept += length;
		}
	}
	reply_value(req, names, kept, room);
}

/* A NULL value removes it. */
static void set_attribute(fuse_req_t req, fuse_ino_t id, const char *name, const char *value,
			  size_t size, int flags)
{
	struct server *s = server_of(req);
	AUTO_FOUND struct found f = FOUND_NONE;
	struct file_change c = { .kind = CHANGE_METADATA, .attributes = true };
	int error = is_shown(name) ? find_node(s, id, &f) : EOPNOTSUPP;

	if (!error && !(error = begin(s, &f, &c))) {
		struct fd_path path = fd_path(f.file.fd);

		cache_check(s, f.node, &f.file.st);
		error = files_end_change(s, &f, &c,
					 value ? setxattr(path.text, name, value, size, flags)
					       : removexattr(path.text, name));
	}
	requests_answer(req, error);
}

static void remove_attribute(fuse_req_t req, fuse_ino_t id, const char *name)
{
	set_attribute(req, id, name, NULL, 0, 0);
}

void attributes_serve(struct fuse_lowlevel_ops *ops)
{
	ops->getattr = getattr;
	ops->setattr = setattr;
	ops->readlink = read_link;
	ops->access = check_access;
	ops->statfs = describe_filesystem;
	ops->getxattr = get_attribute;
	ops->listxattr = list_attributes;
	ops->setxattr = set_attribute;
	ops->removexattr = remove_attribute;
}

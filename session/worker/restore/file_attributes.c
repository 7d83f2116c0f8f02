#include "session/worker/restore/file_attributes.h"

#include <fcntl.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"
#include "session/guard/record/details.h"
#include "session/worker/past/past.h"

/* The agent can change only the first kind. The second may take away the right to write those. */
enum kind { OF_USER, OF_SYSTEM };

static enum kind kind_of(const char *name)
{
	return text_starts(name, "user.") ? OF_USER : OF_SYSTEM;
}

static void list_names(int fd, enum kind kind, struct strv *out)
{
	ssize_t size = fd < 0 ? 0 : flistxattr(fd, NULL, 0);
	AUTO_FREE char *names = size > 0 ? xcalloc((size_t)size + 1, 1) : NULL;

	size = names ? flistxattr(fd, names, (size_t)size) : 0;
	for (ssize_t at = 0; at < size; at += (ssize_t)strlen(names + at) + 1)
		if (details_keeps(names + at) && kind_of(names + at) == kind)
			strv_add(out, names + at);
}

static bool read_value(int fd, const char *name, struct buf *out)
{
	ssize_t size = fgetxattr(fd, name, NULL, 0);

	if (size >= 0)
		size = fgetxattr(fd, name, buf_reserve(out, (size_t)size + 1), (size_t)size + 1);
	if (size >= 0)
		buf_resize(out, (size_t)size);
	return size >= 0;
}

static void copy_kind(int from, int to, enum kind kind)
{
	AUTO_STRV struct strv names = { 0 };

	list_names(from, kind, &names);
	for (size_t i = 0; i < names.count; i++) {
		AUTO_BUF struct buf value = { 0 };

		if (read_value(from, names.items[i], &value))
			fsetxattr(to, names.items[i], value.data, value.len, 0);
	}
}

void file_attributes_copy(int from, int to)
{
	copy_kind(from, to, OF_USER);
	copy_kind(from, to, OF_SYSTEM);
}

static struct reader list_of(const struct log_details *saved)
{
	return (struct reader){ .at = (const uint8_t *)saved->attributes, .left = saved->size };
}

static int set_saved(const struct log_details *saved, int fd, enum kind kind)
{
	struct reader list = list_of(saved), value;
	int result = 0;

	for (const char *name; details_next(&list, &name, &value);)
		if (kind_of(name) == kind && fsetxattr(fd, name, value.at, value.left, 0) < 0)
			result = -1;
	return result;
}

/* A deleted file that was kept by a link still has all of its own. */
static int open_inode(const struct past_node *node)
{
	struct log_entry origin = rewind_origin(&node->rewind);

	return origin.image == IMAGE_LINK
		       ? changelog_open_image(node->past->log, &origin, &(struct err){ 0 })
		       : -1;
}

void file_attributes_restore(const struct step *step, int old, int fd)
{
	const struct rewind *r = &step->past->rewind;
	struct log_details saved = rewind_origin(r).details;
	AUTO_FD int inode = open_inode(step->past);

	for (enum kind kind = OF_USER; kind <= OF_SYSTEM; kind++) {
		set_saved(&saved, fd, kind);
		if (kind == OF_USER && r->attributes_set && saved.links)
			continue;
		copy_kind(inode, fd, kind);
		copy_kind(old, fd, kind);
	}
}

void file_attributes_owner(const struct step *step, uid_t *uid, gid_t *gid)
{
	struct log_details saved = rewind_origin(&step->past->rewind).details;
	AUTO_FD int inode = open_inode(step->past);
	struct stat st;

	if (inode >= 0 && fstat(inode, &st) == 0)
		saved = (struct log_details){ .links = 1, .uid = st.st_uid, .gid = st.st_gid };
	if (saved.links && saved.uid != LOG_NO_ID)
		*uid = saved.uid;
	if (saved.links && saved.gid != LOG_NO_ID)
		*gid = saved.gid;
}

bool file_attributes_differ(const struct past_node *node)
{
	struct log_details saved = rewind_origin(&node->rewind).details;

	if (!node->rewind.attributes_set || !saved.links ||
	    !(S_ISREG(node->found.mode) || S_ISDIR(node->found.mode)))
		return false;
	AUTO_FREE char *path = past_node_home(node);
	AUTO_FD int fd = file_open_beneath(node->past->root, *path ? path : ".", O_RDONLY, 0);
	AUTO_STRV struct strv names = { 0 };
	struct reader list = list_of(&saved), value;
	size_t count = 0;

	for (const char *name; details_next(&list, &name, &value);) {
		AUTO_BUF struct buf now = { 0 };

		if (kind_of(name) != OF_USER)
			continue;
		if (!read_value(fd, name, &now) || now.len != value.left ||
		    memcmp(now.data, value.at, now.len) != 0)
			return true;
		count++;
	}
	list_names(fd, OF_USER, &names);
	return names.count != count;
}

int file_attributes_reset(const struct plan *p, const struct step *step, struct err *e)
{
	struct file_change change = { CHANGE_METADATA, .at.path = step->path, .attributes = true };
	struct log_details saved = rewind_origin(&step->past->rewind).details;
	AUTO_FD int fd = file_open_beneath(p->view->file_index->dir, *step->path ? step->path : ".",
					   O_RDONLY, 0);
	AUTO_STRV struct strv names = { 0 };

	if (fd < 0)
		return err_set(e, errno, "open it");
	if (step_begin(p, &change, e) < 0)
		return -1;
	list_names(fd, OF_USER, &names);
	for (size_t i = 0; i < names.count; i++)
		fremovexattr(fd, names.items[i]);
	return step_end(p, &change, set_saved(&saved, fd, OF_USER)) < 0
		       ? err_set(e, errno, "set its attributes")
		       : 0;
}

/* Looking names up and listing them. A directory is never kept open. */
#include <dirent.h>
#include <string.h>

#include "base/fd.h"
#include "base/mem.h"
#include "session/fileserver/files.h"
#include "session/fileserver/fuse_requests.h"
#include "session/fileserver/kernel_cache.h"
#include "session/fileserver/threads.h"

enum { LISTING_MAX = 32768 };

/* The kernel tries twice, and a host that saves fast enough would win both times. */
static void keep_contested(struct server *s, struct found *f)
{
	bool contested = s->contested && strcmp(s->contested, f->path) == 0;

	if ((!contested && !requests_retrying(s)) || !S_ISREG(f->file.st.st_mode))
		return;
	f->file.fd = f->own = openat(f->dir, f->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	find_again(s, f);
}

static void lookup(fuse_req_t req, fuse_ino_t parent, const char *name)
{
	struct server *s = server_of(req);
	AUTO_FOUND struct found f = FOUND_NONE;
	int error = find_name(s, parent, name, &f);

	if (error) {
		requests_answer(req, error);
		return;
	}
	if (!f.id && files_unborn(f.node)) {
		f.file.fd = files_any(f.node);
		find_again(s, &f);
	} else {
		keep_contested(s, &f);
	}
	struct fuse_entry_param entry = { .entry_timeout = cache_absence_time(s, &f) };

	if (f.id && !guard_hides(s->guard, f.path)) {
		entry = cache_entry(s, &f);
	} else {
		cache_check_name(s, &f);
		inodes_name(&s->inodes, f.parent, name, NULL);
	}
	if (entry.ino && f.own >= 0)
		files_keep(s, &f);
	fuse_reply_entry(req, &entry);
}

static void forget_node(struct server *s, fuse_ino_t id, uint64_t count)
{
	struct inode *node = inodes_get(&s->inodes, id);

	if (!node)
		return;
	node->lookups -= count < node->lookups ? count : node->lookups;
	if (!node->lookups)
		files_unpin(s, node);
	inodes_collect(&s->inodes, node);
}

static void forget(fuse_req_t req, fuse_ino_t id, uint64_t count)
{
	forget_node(server_of(req), id, count);
	fuse_reply_none(req);
}

static void forget_multi(fuse_req_t req, size_t count, struct fuse_forget_data *list)
{
	for (size_t i = 0; i < count; i++)
		forget_node(server_of(req), list[i].ino, list[i].nlookup);
	fuse_reply_none(req);
}

struct listing {
	fuse_req_t req;
	const struct found *dir;
	size_t size, room;
	char bytes[LISTING_MAX];
};

/* Returns false if there is no room for it. */
static bool list_entry(struct listing *l, const struct dirent64 *d)
{
	struct server *s = server_of(l->req);
	const struct found *dir = l->dir;
	bool dots = strcmp(d->d_name, ".") == 0 || strcmp(d->d_name, "..") == 0;
	AUTO_FREE char *path = inodes_path(&s->inodes, dir->node, d->d_name);
	struct found f = {
		.file.fd = -1, .parent = dir->node, .dir = dir->own, .name = d->d_name, .path = path
	};
	struct fuse_entry_param entry = {
		.attr.st_ino = cache_inode(s, dir->file.st.st_dev, d->d_ino),
		.attr.st_mode = DTTOIF((mode_t)d->d_type),
	};

	if (!dots && (!path || guard_hides(s->guard, path)))
		return true;
	if (fuse_add_direntry_plus(l->req, NULL, 0, d->d_name, NULL, 0) > l->room - l->size)
		return false;
	if (!dots && find_again(s, &f) == 0)
		entry = cache_entry(s, &f);
	l->size += fuse_add_direntry_plus(l->req, l->bytes + l->size, l->room - l->size, d->d_name,
					  &entry, d->d_off);
	return true;
}

static int list(struct listing *l)
{
	_Alignas(struct dirent64) char entries[LISTING_MAX / 4];
	ssize_t size;

	/* An empty reply would mean the end, so it reads on past what is hidden. */
	while (!l->size && (size = getdents64(l->dir->own, entries, l->room / 4)) != 0) {
		const struct dirent64 *d;

		if (size < 0)
			return errno;
		for (ssize_t at = 0; at < size; at += d->d_reclen) {
			d = (const void *)(entries + at);
			if (!list_entry(l, d))
				break;
		}
	}
	return 0;
}

static void readdirplus(fuse_req_t req, fuse_ino_t id, size_t room, off_t offset,
			UNUSED struct fuse_file_info *fi)
{
	static struct listing l;
	AUTO_FOUND struct found dir = FOUND_NONE;
	int error = find_open(server_of(req), id, O_RDONLY | O_DIRECTORY, &dir);

	l.req = req;
	l.dir = &dir;
	l.size = 0;
	l.room = room < LISTING_MAX ? room : LISTING_MAX;
	if (!error)
		error = offset && lseek(dir.own, offset, SEEK_SET) < 0 ? errno : list(&l);
	l.dir = NULL;
	if (error)
		fuse_reply_err(req, error);
	else
		fuse_reply_buf(req, l.bytes, l.size);
}

/* After this answer the kernel opens directories by itself, and caches their listings. */
static void refuse_opendir(fuse_req_t req, UNUSED fuse_ino_t id, UNUSED struct fuse_file_info *fi)
{
	fuse_reply_err(req, ENOSYS);
}

static void fsyncdir(fuse_req_t req, fuse_ino_t id, int data_only, UNUSED struct fuse_file_info *fi)
{
	struct server *s = server_of(req);
	AUTO_FOUND struct found dir = FOUND_NONE;
	int error = find_open(s, id, O_RDONLY | O_DIRECTORY, &dir);

	if (error)
		fuse_reply_err(req, error);
	else
		threads_sync(s->threads, req, fd_take(&dir.own), data_only, requests_defer(s));
}

void directories_serve(struct fuse_lowlevel_ops *ops)
{
	ops->lookup = lookup;
	ops->forget = forget;
	ops->forget_multi = forget_multi;
	ops->opendir = refuse_opendir;
	ops->readdirplus = readdirplus;
	ops->fsyncdir = fsyncdir;
}

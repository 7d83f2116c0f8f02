/*
 * File locks, taken on the real file so that they hold against the host's programs too. Each owner
 * inside gets a descriptor of its own, since the server is one process.
 */
#include <sys/file.h>
#include <sys/mman.h>

#include "base/fd.h"
#include "base/fd_path.h"
#include "base/mem.h"
#include "base/text.h"
#include "session/fileserver/files.h"
#include "session/fileserver/fuse_requests.h"
#include "session/fileserver/kernel_cache.h"

struct owner {
	struct owner *next;
	uint64_t id, handle;
	bool whole; /* By flock, not fcntl. */
	int fd;
};

/*
 * SQLite's connections share a mapping of DATABASE-shm, and a mapping inside is not the host's.
 * So one side has that file at a time. The sandbox claims it by taking every lock in it, which
 * tells the host's SQLite that it is busy, and its own locks are then taken on a stand-in.
 */
struct locks {
	struct owner *owners;
	int claim, stand_in;
};

static void remember(struct server *s, uint64_t from, uint64_t to)
{
	uint64_t *locked = requests_handover(s)->locked;

	for (size_t i = 0; i < LOCKED_MAX; i++) {
		if (locked[i] == from) {
			locked[i] = to;
			return;
		}
	}
}

static struct locks *locks_of(struct server *s, struct inode *node)
{
	struct open_file *file = files_of(s, node);

	if (!file->locks) {
		file->locks = xmemdup(&(struct locks){ NULL, -1, -1 }, sizeof *file->locks);
		remember(s, 0, node->id);
	}
	return file->locks;
}

/* Their locks died with the server, so those who believe that they hold one must not write. */
void locks_recover(struct server *s)
{
	uint64_t *locked = requests_handover(s)->locked;

	for (size_t i = 0; i < LOCKED_MAX; i++) {
		struct inode *node = locked[i] ? inodes_get(&s->inodes, locked[i]) : NULL;

		if (node) {
			files_of(s, node)->revoked = s->inherited;
			node->open->readers++; /* So that this is never forgotten. */
		}
		locked[i] = node ? node->id : 0;
	}
}

static void release_if(struct server *s, struct inode *node, const uint64_t *id,
		       const uint64_t *handle)
{
	struct locks *locks = node->open ? node->open->locks : NULL;

	for (struct owner **link = locks ? &locks->owners : NULL, *o; link && (o = *link);) {
		if ((id && (o->whole || o->id != *id)) || (handle && o->handle != *handle)) {
			link = &o->next;
			continue;
		}
		*link = o->next;
		close(o->fd);
		free(o);
		s->unlocked = true;
	}
}

void locks_release_owner(struct server *s, struct inode *node, uint64_t owner)
{
	release_if(s, node, &owner, NULL);
}

void locks_release_handle(struct server *s, struct inode *node, uint64_t handle)
{
	release_if(s, node, NULL, &handle);
}

void locks_free(struct server *s, struct open_file *file)
{
	if (!file->locks)
		return;
	release_if(s, file->node, NULL, NULL);
	remember(s, file->node->id, 0);
	fd_drop(&file->locks->claim);
	fd_drop(&file->locks->stand_in);
	free(mem_take(&file->locks));
}

/* A lock needs the access that it guards, and the handle has no more than the file allows. */
static int reopen(int fd)
{
	static const int accesses[] = { O_RDWR, O_RDONLY, O_WRONLY };
	int made = -1;

	for (size_t i = 0; made < 0 && i < COUNT(accesses); i++)
		made = open(fd_path(fd).text, accesses[i] | O_CLOEXEC);
	return made;
}

int locks_claim(struct server *s, struct found *f)
{
	if (!f->path || !text_ends(f->path, "-shm") || locks_of(s, f->node)->claim >= 0)
		return 0;
	AUTO_FD int claim = reopen(f->file.fd);

	if (claim < 0 || fcntl(claim, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK }) < 0)
		return errno == EAGAIN ? EBUSY : errno;
	f->node->open->locks->stand_in = memfd_create("locks", MFD_CLOEXEC);
	if (f->node->open->locks->stand_in < 0)
		return errno;
	f->node->open->locks->claim = fd_take(&claim);
	return 0;
}

/* Gives the descriptor on which an owner's locks are taken. */
static int find_owner(struct server *s, fuse_ino_t id, const struct fuse_file_info *fi, bool whole,
		      int *fd)
{
	AUTO_FOUND struct found f = FOUND_NONE;
	int error = find_node(s, id, &f);

	s->sees_locks |= !whole;
	if (error || (!whole && (error = locks_claim(s, &f))))
		return error;
	struct locks *locks = locks_of(s, f.node);
	struct owner *o = locks->owners;

	while (o && (o->id != fi->lock_owner || o->whole != whole))
		o = o->next;
	*fd = o ? o->fd : reopen(locks->claim >= 0 && !whole ? locks->stand_in : f.file.fd);
	if (*fd < 0)
		return ENOLCK;
	if (!o)
		locks->owners = xmemdup(
			&(struct owner){ locks->owners, fi->lock_owner, fi->fh, whole, *fd },
			sizeof *o);
	return 0;
}

/* Whoever gets a lock must then read what its last holder wrote, on the host too. */
static void answer(fuse_req_t req, int error, bool unlocks, bool waits)
{
	struct server *s = server_of(req);
	enum wait_reason why = error || unlocks ? WAIT_NONE : cache_settle(s, NULL);

	s->unlocked |= unlocks;
	if (error == EBUSY)
		error = EAGAIN;
	if (error == EAGAIN && waits)
		requests_park(req, WAIT_LOCK);
	else if (why)
		requests_park(req, why);
	else
		fuse_reply_err(req, error);
}

static void test_range(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *fi, struct flock *lock)
{
	int fd, error = find_owner(server_of(req), id, fi, false, &fd);

	lock->l_pid = 0;
	if (error == EBUSY)
		lock->l_type = F_WRLCK;
	else if (error || fcntl(fd, F_OFD_GETLK, lock) < 0) {
		fuse_reply_err(req, error ? error : errno);
		return;
	}
	lock->l_pid = 0; /* The host's process numbers mean nothing inside. */
	fuse_reply_lock(req, lock);
}

static void lock_range(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *fi, struct flock *lock,
		       int waits)
{
	int fd, error = find_owner(server_of(req), id, fi, false, &fd);

	lock->l_pid = 0;
	if (!error && fcntl(fd, F_OFD_SETLK, lock) < 0)
		error = errno;
	answer(req, lock->l_type == F_UNLCK && error == EBUSY ? 0 : error, lock->l_type == F_UNLCK,
	       waits);
}

static void lock_whole(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *fi, int how)
{
	int fd, error = find_owner(server_of(req), id, fi, true, &fd);

	if (!error && flock(fd, how | LOCK_NB) < 0)
		error = errno;
	answer(req, error, how & LOCK_UN, !(how & LOCK_NB));
}

void locks_serve(struct fuse_lowlevel_ops *ops)
{
	ops->getlk = test_range;
	ops->setlk = lock_range;
	ops->flock = lock_whole;
}

/*
 * A rename on the host takes away whatever a sandbox had mounted on that name. This puts it back.
 */
#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>

#include "backends/linux/enclosure.h"
#include "backends/linux/piece.h"
#include "base/fd.h"
#include "base/mem.h"

struct repair {
	struct tree guards;
	const struct identity *who;
	pid_t pid;
	const char *root;
};

static bool absent(void)
{
	return errno == ENOENT || errno == ENOTDIR || errno == ELOOP;
}

/* Whether a guard is in its place, or has nothing to guard. `source` is what it should show. */
static bool stands(const struct piece *p, int root, int source)
{
	AUTO_FD int target = piece_reach(root, p->target);
	struct stat shown, wanted;
	struct statx place;

	if (target < 0)
		return absent();
	if (statx(target, "", AT_EMPTY_PATH, 0, &place) < 0 ||
	    !(place.stx_attributes & STATX_ATTR_MOUNT_ROOT))
		return false;
	if (p->kind != PIECE_RO && p->kind != PIECE_RW)
		return true;
	return fstat(target, &shown) == 0 && fstat(source, &wanted) == 0 &&
	       shown.st_dev == wanted.st_dev && shown.st_ino == wanted.st_ino;
}

static bool all_stand(const struct repair *r)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/root%s", r->pid, r->root);
	AUTO_FD int root = open(path, O_PATH | O_CLOEXEC);

	for (const struct piece *p = r->guards.pieces; p < r->guards.pieces + r->guards.count;
	     p++) {
		AUTO_FD int source = p->source ? piece_reach(AT_FDCWD, p->source) : -1;

		if (p->source && source < 0 && absent())
			continue;
		if (root < 0 || !stands(p, root, source))
			return false;
	}
	return true;
}

/* Only root can bind from the host's own namespace; anyone else binds from a copy of it. */
static int open_sources(struct repair *r, struct err *e)
{
	struct err not_root;

	if (r->who->privileged && tree_open_sources(&r->guards, &r->who->host, &not_root) == 0)
		return enclosure_join(r->pid, "user", e);
	if (enclosure_join(r->pid, "user", e) < 0)
		return -1;
	if (unshare(CLONE_NEWNS) < 0)
		return err_set(e, errno, "copy the mount namespace");
	return tree_open_sources(&r->guards, NULL, e);
}

static int mend(void *arg, struct err *e)
{
	struct repair *r = arg;

	if (open_sources(r, e) < 0 || enclosure_join(r->pid, "mnt", e) < 0 ||
	    identity_assume(r->who, e) < 0)
		return -1;
	AUTO_FD int root = open(r->root, O_PATH | O_CLOEXEC);

	if (root < 0)
		return err_set(e, errno, "open the sandbox's root directory");
	for (struct piece *p = r->guards.pieces; p < r->guards.pieces + r->guards.count; p++) {
		if (stands(p, root, p->fd))
			continue;
		if (piece_place(&r->guards, p, root, e) < 0 ||
		    (p->placed && p->kind == PIECE_HIDE && piece_seal(p->fd, e) < 0))
			return -1;
	}
	return 0;
}

int tree_refresh(const struct launch *plan, const struct identity *who, pid_t pid, const char *root,
		 struct err *e)
{
	struct repair r = { .who = who, .pid = pid, .root = root };

	tree_add_plan(&r.guards, plan, ~(1U << ROLE_GUARD));
	tree_sort(&r.guards);
	int result = all_stand(&r) ? 0 : enclosure_errand(mend, &r, e);

	tree_free(&r.guards);
	return result;
}

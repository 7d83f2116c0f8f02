/*
 * Each side's git keeps its locks and its cached stats to itself. Otherwise a `git status` on one
 * side would read every file again on the other, and could undo a `git add` there.
 */
#include <fcntl.h>
#include <string.h>

#include "base/fd.h"
#include "base/text.h"
#include "session/filesync/private.h"
#include "session/policy/gitindex.h"

enum { INDEX_MAX = 512 << 20, SECOND = 1000000000 };

static bool is_git_dir(const struct pair *p)
{
	return strcmp(p->name, ".git") == 0 ||
	       (pair_child(p, "HEAD") && pair_child(p, "objects") && pair_child(p, "refs"));
}

/* A work tree may lie inside a git directory, and its Cargo.lock is none of git's. */
static bool in_git_dir(const struct visit *v)
{
	for (const struct pair *p = v->p->parent; p; p = p->parent) {
		if (is_git_dir(p))
			return true;
		if (pair_child(p, ".git"))
			return false;
	}
	return false;
}

bool gitdir_is_lock(const struct visit *v)
{
	return text_ends(v->p->name, ".lock") && in_git_dir(v);
}

bool gitdir_is_index(const struct visit *v)
{
	return strcmp(v->p->name, "index") == 0 && in_git_dir(v) && !S_ISDIR(v->now[HOST].mode) &&
	       !S_ISDIR(v->now[COPY].mode);
}

/* The lock's holder would write back what it has read. */
bool gitdir_locked(const struct visit *v, enum side side)
{
	struct stamp lock;

	return !v->r->draining && !v->r->filling && in_git_dir(v) &&
	       visit_has(v, side, ".lock", &lock);
}

static bool is_below(const struct pair *p, const char *name)
{
	while ((p = p->parent))
		if (p->parent && strcmp(p->name, name) == 0 && is_git_dir(p->parent))
			return true;
	return false;
}

static bool has_new_objects(const struct pairs *queue)
{
	const struct pair *p;

	TAILQ_FOREACH (p, queue, turn)
		if (!p->agreed[HOST].mode && is_below(p, "objects"))
			return true;
	return false;
}

/* The order of a pass is that of its start, and a ref may have moved on since. */
bool gitdir_is_early(struct visit *v)
{
	if (!in_git_dir(v) || (strcmp(v->p->name, "HEAD") != 0 && !strstr(v->path, "refs/heads/")))
		return false;
	observe_changes(v->r);
	return has_new_objects(&v->r->soon) || has_new_objects(&v->r->batch);
}

static int read_index(struct visit *v, enum side side, struct buf *out)
{
	AUTO_FD int fd = visit_open_file(v, side, "", O_RDONLY);
	struct stamp now;

	if (fd < 0 || stamp_at(fd, "", &now) < 0 || !stamp_same_content(&now, &v->now[side]) ||
	    now.size > INDEX_MAX)
		return -1;
	return content_read(&(struct source){ v, side, v->path, fd }, now.size, out);
}

bool gitdir_index_unchanged(struct visit *v, enum side side)
{
	AUTO_BUF struct buf index = { 0 };
	struct pair *p = v->p;

	if (!p->digest || read_index(v, side, &index) < 0 || gitindex_digest(&index) != p->digest)
		return false;
	struct stamp both[] = { p->agreed[HOST], p->agreed[COPY] };

	both[side] = v->now[side];
	pair_agree(v->r, p, both);
	return true;
}

struct crossing {
	enum side to;
	struct pair *work_tree; /* NULL if it is not in this tree. */
	uid_t uid;
	gid_t gid;
};

static struct git_stat stat_of(const struct stamp *s, struct git_stat rest)
{
	rest.changed = (uint32_t)(s->changed / SECOND);
	rest.changed_ns = (uint32_t)(s->changed % SECOND);
	rest.written = (uint32_t)(s->written / SECOND);
	rest.written_ns = (uint32_t)(s->written % SECOND);
	rest.inode = (uint32_t)s->inode;
	rest.size = (uint32_t)s->size;
	return rest;
}

/* If git last saw the file as it was agreed on, the other side's has that content too. */
static bool restat(void *arg, const char *path, struct git_stat *stat)
{
	const struct crossing *c = arg;
	const struct pair *p = pair_at(c->work_tree, path, NULL);

	if (!p || !p->agreed[HOST].mode || S_ISDIR(p->agreed[HOST].mode) || p->database)
		return false;
	struct git_stat agreed = stat_of(&p->agreed[other(c->to)], *stat);

	if (memcmp(&agreed, stat, sizeof agreed) != 0)
		return false;
	*stat = stat_of(&p->agreed[c->to], *stat);
	stat->device = (uint32_t)p->agreed[c->to].device;
	stat->uid = c->uid;
	stat->gid = c->gid;
	return true;
}

static struct crossing crossing_to(const struct visit *v, enum side to)
{
	const struct pair *git_dir = v->p->parent;
	struct crossing c = { to, strcmp(git_dir->name, ".git") == 0 ? git_dir->parent : NULL,
			      v->r->with.uid, v->r->with.gid };
	struct stat st;

	if (to == HOST && fstat(v->dir[HOST], &st) == 0) {
		c.uid = st.st_uid;
		c.gid = st.st_gid;
	}
	return c;
}

int gitdir_index_adapt(struct visit *v, enum side to, int fd, off_t *size, uint64_t *digest)
{
	AUTO_BUF struct buf index = { 0 }, old = { 0 };
	struct crossing crossing = crossing_to(v, to);

	if (*size > INDEX_MAX)
		return 0;
	if (content_read(&(struct source){ v, COPY, NULL, fd }, *size, &index) < 0)
		return -1;
	if (S_ISREG(v->now[to].mode) && read_index(v, to, &old) < 0)
		buf_free(&old);
	*digest = gitindex_digest(&index);
	if (!gitindex_adapt(&index, &old, v->now[to].written / SECOND, restat, &crossing))
		return 0;
	*size = (off_t)index.len;
	if (ftruncate(fd, 0) < 0 || lseek(fd, 0, SEEK_SET) < 0)
		return -1;
	return fd_write_all(fd, index.data, index.len);
}

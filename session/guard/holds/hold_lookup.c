#include "session/guard/holds/hold_lookup.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/guard/masks/masks.h"
#include "session/policy/hold_files.h"

enum {
	LINKS_MAX = 40,
	WORK_MAX = 50000, /* Names looked up, and kibibytes read. */
	TICK_MS = 12,     /* Within one tick of the kernel's clock, two changes get one time. */
};

void hold_lookup_end(struct hold_lookup *l)
{
	free(mem_take(&l->blind));
	dict_free(&l->watches);
	dict_free(&l->stamps);
}

void hold_file_free(struct hold_file *file)
{
	free(mem_take(&file->path));
	free(mem_take(&file->source));
}

const char *hold_lookup_below(const struct hold_host *host, const char *path)
{
	const char *target = host->context->target;

	if (!paths_within(path, target))
		return NULL;
	path += strlen(target);
	return path + (*path == '/');
}

/* Each write makes a key, and printf would be the most of what it costs. */
static char *put_number(char *to, uint64_t number)
{
	*to++ = '/';
	do
		*to++ = (char)('a' + (number & 15));
	while (number >>= 4);
	*to = 0;
	return to;
}

struct hold_inode hold_lookup_inode(const struct stat *st)
{
	struct hold_inode inode;

	put_number(put_number(inode.key, st->st_ino), st->st_dev);
	return inode;
}

struct hold_inode hold_lookup_version(const struct stat *st)
{
	struct hold_inode version = { "/" };
	char *end = put_number(put_number(version.key + 1, st->st_ino), (uint64_t)st->st_size);

	put_number(put_number(end, (uint64_t)st->st_mtim.tv_sec), (uint64_t)st->st_mtim.tv_nsec);
	return version;
}

void hold_lookup_watch(struct hold_lookup *l, const char *path, unsigned why)
{
	const char *below = hold_lookup_below(l->host, path);
	AUTO_BUF struct buf key = { 0 };

	if (!below)
		return;
	hold_files_fold(below, &key);
	dict_add(&l->watches, key.data)->number |= why;
}

void hold_lookup_watch_file(struct hold_lookup *l, const struct hold_file *file, unsigned why)
{
	hold_lookup_watch(l, file->path, why);
	if (S_ISREG(file->st.st_mode))
		dict_add(&l->watches, hold_lookup_inode(&file->st).key)->number |= WATCH_FILE;
	if (S_ISREG(file->st.st_mode) && file->st.st_size)
		dict_add(&l->watches, hold_lookup_version(&file->st).key)->number |= why;
}

static void go_blind(struct hold_lookup *l, const char *path)
{
	if (!l->blind)
		l->blind = xstrdup(path);
}

bool hold_lookup_spend(struct hold_lookup *l, const char *path, size_t work)
{
	l->work += work;
	if (l->work > WORK_MAX)
		go_blind(l, path);
	return l->work <= WORK_MAX;
}

/* Where the *at calls find a path. */
static const char *locate(const struct hold_host *host, const char *path, int *dir)
{
	const char *below = hold_lookup_below(host, path);

	*dir = below ? host->context->root : AT_FDCWD;
	if (!below)
		return *path ? path : "/";
	return *below ? below : ".";
}

/* False if it cannot be told what is there. */
static bool look(const struct hold_host *host, const char *path, struct stat *st)
{
	int dir;
	const char *name = locate(host, path, &dir);

	if (fstatat(dir, name, st, AT_SYMLINK_NOFOLLOW) == 0)
		return true;
	*st = (struct stat){ 0 };
	return errno == ENOENT || errno == ENOTDIR || dir == AT_FDCWD ||
	       (errno == ENAMETOOLONG && strlen(name) < PATH_MAX);
}

bool hold_lookup_exists(const struct hold_host *host, const char *dir, const char *name)
{
	AUTO_FREE char *path = xasprintf("%s/%s", dir, name);
	struct stat st;

	return look(host, path, &st) && st.st_mode;
}

/* What follows `top`, a path of the change's, in `below`; or NULL if that is not within it. */
static const char *rest_after(struct hold_lookup *l, const char *below, const char *top)
{
	if (!top || !below)
		return NULL;
	if (paths_within(below, top))
		return below + strlen(top);

	const char *rest = hold_files_rest(below, top);

	l->fold_matters |= rest != NULL;
	return l->folding ? rest : NULL;
}

static bool is_same(const struct stat *a, const struct stat *b)
{
	return a->st_mode && b->st_mode && a->st_ino == b->st_ino && a->st_dev == b->st_dev;
}

/* By its path too: the host may have replaced the file since the transport found it. */
static bool is_changed(const struct hold_lookup *l, const struct hold_file *file)
{
	const struct file_ref *at = &l->change->at;
	const char *below = hold_lookup_below(l->host, file->path);

	return is_same(&file->st, &at->st) ||
	       (file->st.st_mode && below && at->path && strcmp(below, at->path) == 0);
}

/* What the change itself puts at its path, if it is not a file that has a name already. */
static struct stat made_by(const struct file_change *change)
{
	switch (change->kind) {
	case CHANGE_CREATE:
	case CHANGE_REPLACE:
		return (struct stat){ .st_mode = S_IFREG | (change->mode & 07777), .st_nlink = 1 };
	case CHANGE_MKDIR:
		return (struct stat){ .st_mode = S_IFDIR };
	case CHANGE_SYMLINK:
		return (struct stat){ .st_mode = S_IFLNK };
	case CHANGE_SPECIAL:
		return (struct stat){ .st_mode = S_IFIFO };
	case CHANGE_LINK:
		return change->from.st;
	default:
		return (struct stat){ 0 };
	}
}

/* Sets file->source, or else file->st. */
static void trace(struct hold_lookup *l, struct hold_file *file)
{
	const struct file_change *c = l->change;
	const char *below = hold_lookup_below(l->host, file->path);
	const char *target = l->host->context->target;
	bool in_place =
		!c || c->kind == CHANGE_MODE || (c->kind == CHANGE_REPLACE && c->at.st.st_mode);
	bool moves = c && change_moves(c);
	const char *at = in_place ? NULL : rest_after(l, below, c->at.path);
	const char *from = moves && !at ? rest_after(l, below, c->from.path) : NULL;

	if (at && (moves || (c->kind == CHANGE_LINK && c->from.path)))
		file->source = xasprintf("%s/%s%s", target, c->from.path, at);
	else if (at && !*at)
		file->st = made_by(c);
	else if (from && c->kind == CHANGE_EXCHANGE)
		file->source = xasprintf("%s/%s%s", target, c->at.path, from);
	else if (!at && !from)
		file->source = xstrdup(file->path);
}

static struct hold_file examine(struct hold_lookup *l, const char *path)
{
	const struct file_change *c = l->change;
	struct hold_file file = { .path = xstrdup(path) };

	if (!hold_lookup_spend(l, path, 1))
		return file;
	trace(l, &file);
	if (file.source && !look(l->host, file.source, &file.st))
		go_blind(l, path);
	if (c && c->kind == CHANGE_MODE && is_changed(l, &file))
		file.st.st_mode = (file.st.st_mode & S_IFMT) | (c->mode & 07777);
	if (c && c->kind == CHANGE_LINK && is_same(&file.st, &c->from.st))
		file.st.st_nlink++;
	return file;
}

mode_t hold_lookup_peek(struct hold_lookup *l, const char *dir, const char *name)
{
	AUTO_FREE char *path = xasprintf("%s/%s", dir, name);
	AUTO_HOLD_FILE struct hold_file file = examine(l, path);

	return file.st.st_mode & S_IFMT;
}

/* Of a name on the way only the file that it stands for counts, and is stamped as a negative. */
static int64_t name_stamp(const struct stat *st)
{
	struct stat name = { .st_ino = st->st_ino, .st_mode = st->st_mode };

	return -1 - hold_host_stamp(S_ISLNK(st->st_mode) ? st : &name);
}

void hold_lookup_stamp(struct hold_lookup *l, const struct hold_file *file)
{
	const struct timespec *time = &file->st.st_ctim;
	int64_t age = clock_wall_ms() - time->tv_sec * 1000 - time->tv_nsec / 1000000;
	bool unsettled = age > -TICK_MS && age < TICK_MS;

	dict_add(&l->stamps, file->path)->number = hold_host_stamp(&file->st) ^ unsettled;
}

bool hold_lookup_outdated(const struct hold_host *host, const struct dict *stamps)
{
	struct stat st;

	DICT_FOREACH (was, stamps) {
		look(host, was->key, &st);
		if (was->number != (was->number < 0 ? name_stamp(&st) : hold_host_stamp(&st)))
			return true;
	}
	return false;
}

static char *read_link(struct hold_lookup *l, const struct hold_file *link)
{
	char text[PATH_MAX] = "";
	int dir = -1;
	const char *name = link->source ? locate(l->host, link->source, &dir) : "";

	if (!link->source && l->change->kind == CHANGE_SYMLINK)
		return xstrdup(l->change->bytes);
	if (readlinkat(dir, name, text, sizeof text - 1) < 0)
		go_blind(l, link->path);
	return xstrdup(text);
}

/* Steps from `done` to a name. If that is a link, stays put and returns its text. */
static char *step(struct hold_lookup *l, struct buf *done, const char *name, struct strv *links)
{
	size_t parent = done->len;

	buf_printf(done, "/%s", name);
	/* The way to the tree has no link, and those in /proc differ for each reader. */
	if (paths_within(l->host->context->target, done->data) || paths_within(done->data, "/proc"))
		return NULL;

	AUTO_HOLD_FILE struct hold_file file = examine(l, done->data);

	hold_lookup_watch(l, file.path, WATCH_NAME);
	if (!dict_get(&l->stamps, file.path))
		dict_add(&l->stamps, file.path)->number = name_stamp(&file.st);
	if (!S_ISLNK(file.st.st_mode))
		return NULL;

	char *text = read_link(l, &file);

	if (links && hold_lookup_below(l->host, file.path)) {
		strv_add(links, file.path);
		strv_add(links, text);
	}
	buf_resize(done, *text == '/' ? 0 : parent);
	return text;
}

struct hold_file hold_lookup_find(struct hold_lookup *l, const char *path, struct strv *links)
{
	AUTO_BUF struct buf done = { 0 };
	AUTO_FREE char *todo = xstrdup(path);
	int followed = 0;

	for (char *rest = todo, *name;
	     (name = strsep(&rest, "/")) && hold_lookup_spend(l, path, 0);) {
		if (paths_within(buf_text(&done), "/proc"))
			break;
		if (strcmp(name, "..") == 0 && done.len)
			buf_resize(&done, (size_t)(strrchr(done.data, '/') - done.data));
		if (!*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
			continue;

		AUTO_FREE char *link = step(l, &done, name, links);

		if (!link)
			continue;
		if (++followed > LINKS_MAX)
			return (struct hold_file){ .path = xstrdup("/proc") };
		rest = xasprintf("%s/%s", link, rest ? rest : "");
		free(todo);
		todo = rest;
	}
	return examine(l, buf_text(&done));
}

/* With `ref` it is read through the masks. */
static bool read_all(struct hold_lookup *l, int fd, const struct file_ref *ref, size_t size,
		     struct buf *out)
{
	for (size_t done = 0; fd >= 0 && done < size;) {
		char *room = buf_reserve(out, size - done);
		ssize_t got = ref ? masks_read(l->host->context->masks, ref, room, size - done,
					       (off_t)done)
				  : pread(fd, room, size - done, (off_t)done);

		buf_resize(out, out->len + (got > 0 ? (size_t)got : 0));
		if (got <= 0)
			return got == 0;
		done += (size_t)got;
	}
	return fd >= 0;
}

static bool read_source(struct hold_lookup *l, const struct hold_file *file, struct buf *out)
{
	const struct guard_context *c = l->host->context;
	struct file_ref ref = { .st = file->st, .fd = -1 };

	if (file->source)
		ref.path = hold_lookup_below(l->host, file->source);
	else
		ref.fd = l->change->from.fd;

	bool outside = file->source && !ref.path;
	AUTO_FD int fd = outside ? open(file->source, O_RDONLY | O_NONBLOCK | O_CLOEXEC)
				 : context_open(c, &ref);

	if (fd < 0 && (outside || errno == ENOENT)) {
		if (errno != ENOENT)
			hold_host_read(l->host, file->source, &file->st, out);
		return true;
	}
	ref.fd = fd;
	if (fd < 0 || fstat(fd, &ref.st) < 0 || ref.st.st_size > GUARD_WHOLE_MAX ||
	    !hold_lookup_spend(l, file->path, (size_t)ref.st.st_size >> 10))
		return false;
	return read_all(l, fd, outside ? NULL : &ref, (size_t)ref.st.st_size, out);
}

void hold_lookup_read(struct hold_lookup *l, const struct hold_file *file, struct buf *out)
{
	const struct file_change *c = l->change;
	bool made = !file->source, good = true;

	buf_reserve(out, 1);
	if (!S_ISREG(file->st.st_mode))
		return;
	if (c && c->kind == CHANGE_REPLACE && (made || is_changed(l, file)))
		good = c->size <= GUARD_WHOLE_MAX &&
		       hold_lookup_spend(l, file->path, (size_t)c->size >> 10) &&
		       (!c->size || read_all(l, c->content, NULL, (size_t)c->size, out));
	else if (!made || (c && c->kind == CHANGE_LINK))
		good = read_source(l, file, out);
	if (!good)
		go_blind(l, file->path);
}

void hold_lookup_list(struct hold_lookup *l, const struct hold_file *dir, struct strv *out)
{
	const char *source = dir->source ? hold_lookup_below(l->host, dir->source) : NULL;
	AUTO_FD int fd = source ? dir_open_beneath(l->host->context->root, source) : -1;
	const char *at = l->change ? l->change->at.path : NULL;

	if (source && (fd < 0 ? errno != ENOENT : dir_list(fd, out) < 0))
		go_blind(l, dir->path);
	if (at && !strv_has(out, paths_last(at)))
		strv_add(out, paths_last(at));
	strv_sort(out);
}

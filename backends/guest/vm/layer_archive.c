#include "backends/guest/vm/layer_archive.h"

#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <linux/openat2.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/sparse.h"
#include "base/text.h"

#define DEFAULT_ACL "system.posix_acl_default"
#define OPAQUE "trusted.overlay.opaque"
#define REDIRECT "trusted.overlay.redirect"

enum { IS_OPAQUE = 1, IS_LATER_NAME = 2, HAS_ATTRIBUTES = 4 };

struct header {
	uint32_t mode, uid, gid;
	uint16_t path_size, flags;
	uint64_t device, size;
	int64_t modified;
};

struct extent {
	uint64_t at, size;
};

/* A file that has several names, under its first. */
struct linked {
	ino_t inode;
	char path[];
};

static char bytes[1 << 16];

static void close_file(FILE **file)
{
	if (*file)
		fclose(*file);
}
#define AUTO_FILE __attribute__((cleanup(close_file)))

static void put_extent(FILE *out, off_t at, size_t size)
{
	fwrite(&(struct extent){ (uint64_t)at, size }, sizeof(struct extent), 1, out);
	fwrite(bytes, 1, size, out);
}

static int put_data(FILE *out, const FTSENT *it)
{
	off_t size = it->fts_statp->st_size;
	AUTO_FD int in = open(it->fts_path, O_RDONLY | O_CLOEXEC);

	for (off_t at = 0; in >= 0 && (at = sparse_next(in, at, size)) < size;) {
		ssize_t got = pread(in, bytes, sizeof bytes, at);

		if (got <= 0)
			return -1;
		put_extent(out, at, (size_t)got);
		at += got;
	}
	put_extent(out, 0, 0);
	return in < 0 ? -1 : 0;
}

static void put_text(FILE *out, const char *text)
{
	fwrite(&(struct extent){ 0, strlen(text) }, sizeof(struct extent), 1, out);
	fputs(text, out);
}

static int put_contents(FILE *out, const FTSENT *it)
{
	if (!S_ISLNK(it->fts_statp->st_mode))
		return S_ISREG(it->fts_statp->st_mode) ? put_data(out, it) : 0;
	ssize_t size = readlink(it->fts_path, bytes, sizeof bytes);

	if (size > 0)
		put_extent(out, 0, (size_t)size);
	return size > 0 ? 0 : -1;
}

/* The overlay's other marks name inodes, which the next machine numbers anew. */
static int put_attributes(FILE *out, const char *path, const char *names, ssize_t size)
{
	for (const char *name = names; name < names + size; name += strlen(name) + 1) {
		if (text_starts(name, "trusted.overlay.") && strcmp(name, REDIRECT) != 0)
			continue;
		put_text(out, name);
		ssize_t got = lgetxattr(path, name, bytes, sizeof bytes);

		if (got < 0)
			return -1;
		put_extent(out, 0, (size_t)got);
	}
	put_extent(out, 0, 0);
	return 0;
}

static int by_inode(const void *a, const void *b)
{
	ino_t one = ((const struct linked *)a)->inode, other = ((const struct linked *)b)->inode;

	return (one > other) - (one < other);
}

/* NULL if this is the first, which it then notes in the tree `seen`. */
static const char *first_name(void **seen, const struct stat *st, const char *path)
{
	if (!S_ISREG(st->st_mode) || st->st_nlink < 2)
		return NULL;
	struct linked *file = xcalloc(1, sizeof *file + strlen(path) + 1);

	file->inode = st->st_ino;
	memcpy(file->path, path, strlen(path));
	struct linked **found = tsearch(file, seen, by_inode);

	if (found && *found == file)
		return NULL;
	free(file);
	return found ? (*found)->path : NULL;
}

static int put_entry(FILE *out, const FTSENT *it, const char *path, void **seen)
{
	const struct stat *st = it->fts_statp;
	const char *first = first_name(seen, st, path);
	bool plain = !first && (S_ISREG(st->st_mode) || S_ISDIR(st->st_mode));
	bool opaque = S_ISDIR(st->st_mode) && lgetxattr(it->fts_path, OPAQUE, NULL, 0) > 0;
	ssize_t size = plain ? llistxattr(it->fts_path, NULL, 0) : 0;
	AUTO_FREE char *names = size > 0 ? xcalloc((size_t)size + 1, 1) : NULL;
	struct header entry = {
		st->st_mode,
		st->st_uid,
		st->st_gid,
		(uint16_t)strlen(path),
		(uint16_t)((opaque ? IS_OPAQUE : 0) | (first ? IS_LATER_NAME : 0) |
			   (names ? HAS_ATTRIBUTES : 0)),
		st->st_rdev,
		(uint64_t)st->st_size,
		st->st_mtime,
	};

	fwrite(&entry, sizeof entry, 1, out);
	fputs(path, out);
	if (first)
		put_text(out, first);
	else if (put_contents(out, it) < 0)
		return -1;
	return names ? put_attributes(out, it->fts_path, names,
				      llistxattr(it->fts_path, names, (size_t)size))
		     : 0;
}

static uint64_t stamp_of_attributes(const char *path)
{
	char names[4096];
	ssize_t size = llistxattr(path, names, sizeof names);
	uint64_t stamp = 0;

	for (const char *name = names; name - names < size; name += strlen(name) + 1) {
		ssize_t got = text_starts(name, "trusted.overlay.")
				      ? -1
				      : lgetxattr(path, name, bytes, sizeof bytes);
		uint64_t own = got < 0 ? 0 : strlen(name);

		for (ssize_t i = 0; i < got; i++)
			own = own * 31 + (unsigned char)bytes[i];
		stamp += own;
	}
	return stamp;
}

/* Not a directory's time: overlayfs marks a directory when it first looks into it. */
static uint64_t stamp_of(const FTSENT *it)
{
	const struct stat *st = it->fts_statp;

	if (S_ISDIR(st->st_mode))
		return st->st_ino * (st->st_mode + 31ULL * st->st_uid + 961ULL * st->st_gid) +
		       stamp_of_attributes(it->fts_path);
	return (uint64_t)st->st_ctim.tv_sec * 1000000000 + (uint64_t)st->st_ctim.tv_nsec;
}

/* Writes each entry to `out`, or if that is NULL, adds up their stamps. */
static int walk(const char *upper, FILE *out, uint64_t *stamp, struct err *e)
{
	FTS *tree = fts_open((char *[]){ (char *)upper, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
	int result = tree ? 0 : err_set(e, errno, "read the layer");
	void *seen = NULL;

	for (FTSENT *it; result == 0 && (it = fts_read(tree));) {
		const char *path = it->fts_path + strlen(upper);

		if (it->fts_errno)
			result = err_set(e, it->fts_errno, "read %s", path);
		else if (!out)
			*stamp += stamp_of(it);
		else if (*path && it->fts_info != FTS_DP && put_entry(out, it, path + 1, &seen) < 0)
			result = err_set(e, errno, "read %s", path);
	}
	if (tree)
		fts_close(tree);
	tdestroy(seen, free);
	return result;
}

uint64_t layer_archive_stamp(const char *upper)
{
	uint64_t stamp = 0;

	walk(upper, NULL, &stamp, &(struct err){ 0 });
	return stamp;
}

int layer_archive_pack(const char *upper, const char *archive, struct err *e)
{
	AUTO_FREE char *next = xasprintf("%s.next", archive);
	AUTO_FILE FILE *out = fopen(next, "we");

	if (!out)
		return err_set(e, errno, "write the layer");
	setvbuf(out, NULL, _IOFBF, 1 << 20);
	fputs(LAYER_ARCHIVE_MAGIC, out);
	int result = walk(upper, out, NULL, e);

	fwrite(&(struct header){ 0 }, sizeof(struct header), 1, out);
	if (result == 0 && (fflush(out) != 0 || ferror(out) || fsync(fileno(out)) < 0 ||
			    rename(next, archive) < 0))
		result = err_set(e, errno, "write the layer");
	unlink(next);
	return result;
}

/* Leaves its data in `bytes`. */
static bool take_extent(FILE *in, struct extent *extent)
{
	errno = EBADMSG;
	return fread(extent, sizeof *extent, 1, in) == 1 && extent->size <= sizeof bytes &&
	       fread(bytes, 1, extent->size, in) == extent->size;
}

static bool take_text(FILE *in)
{
	struct extent text;

	if (!take_extent(in, &text) || text.size >= PATH_MAX)
		return false;
	bytes[text.size] = '\0';
	return true;
}

static bool make_file(FILE *in, int dir, const char *name, const struct header *entry)
{
	AUTO_FD int out = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	for (struct extent part; out >= 0 && take_extent(in, &part);) {
		if (!part.size)
			return ftruncate(out, (off_t)entry->size) == 0;
		if (lseek(out, (off_t)part.at, SEEK_SET) < 0 ||
		    fd_write_all(out, bytes, part.size) < 0)
			break;
	}
	return false;
}

static bool make_node(FILE *in, int dir, const char *name, const struct header *entry)
{
	if (S_ISREG(entry->mode))
		return make_file(in, dir, name, entry);
	if (S_ISLNK(entry->mode))
		return take_text(in) && symlinkat(bytes, dir, name) == 0;
	if (!S_ISDIR(entry->mode))
		return mknodat(dir, name, entry->mode, entry->device) == 0;
	AUTO_FD int made = mkdirat(dir, name, 0700) < 0 ? -1 : openat(dir, name, O_CLOEXEC);

	return made >= 0 &&
	       (!(entry->flags & IS_OPAQUE) || fsetxattr(made, OPAQUE, "y", 1, 0) == 0);
}

/* One that this machine's layer cannot hold is passed over, as the agent could not set it there. */
static bool take_attributes(FILE *in, int fd)
{
	for (struct extent value; take_text(in);) {
		AUTO_FREE char *name = xstrdup(bytes);

		if (!*name)
			return true;
		if (!take_extent(in, &value))
			break;
		fsetxattr(fd, name, bytes, value.size, 0);
	}
	return false;
}

/* After the owner, whose change drops capabilities. An ACL that was only inherited here goes. */
static bool make_attributes(FILE *in, int dir, const char *name, const struct header *entry,
			    bool *inherits)
{
	bool has = entry->flags & HAS_ATTRIBUTES;

	if (!S_ISREG(entry->mode) && !S_ISDIR(entry->mode))
		return !has;
	if (!has && !*inherits)
		return true;
	AUTO_FD int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);

	fremovexattr(fd, "system.posix_acl_access");
	fremovexattr(fd, DEFAULT_ACL);
	if (fd < 0 || (has && !take_attributes(in, fd)))
		return false;
	*inherits |= fgetxattr(fd, DEFAULT_ACL, NULL, 0) > 0;
	return true;
}

/* An earlier agent could write the archive, so no path may leave the layer. */
static int open_parent(int upper, const char *path, const char **name)
{
	struct open_how how = { .flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
				.resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS };
	const char *slash = strrchr(path, '/');
	AUTO_FREE char *parent = slash ? xstrndup(path, (size_t)(slash - path)) : xstrdup(".");

	*name = slash ? slash + 1 : path;
	return (int)syscall(SYS_openat2, upper, parent, &how, sizeof how);
}

static bool make_later_name(FILE *in, int upper, int dir, const char *name)
{
	const char *first = "";
	AUTO_FD int from = take_text(in) ? open_parent(upper, bytes, &first) : -1;

	return from >= 0 && linkat(from, first, dir, name, 0) == 0;
}

static bool make_entry(FILE *in, int upper, char *path, const struct header *entry, bool *inherits)
{
	const char *name;
	AUTO_FD int dir = open_parent(upper, path, &name);
	const struct timespec times[] = { { entry->modified, 0 }, { entry->modified, 0 } };

	if (entry->flags & IS_LATER_NAME)
		return dir >= 0 && make_later_name(in, upper, dir, name);
	return dir >= 0 && make_node(in, dir, name, entry) &&
	       fchownat(dir, name, entry->uid, entry->gid, AT_SYMLINK_NOFOLLOW) == 0 &&
	       make_attributes(in, dir, name, entry, inherits) &&
	       (S_ISLNK(entry->mode) || fchmodat(dir, name, entry->mode & 07777, 0) == 0) &&
	       utimensat(dir, name, times, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool take_entries(FILE *in, int upper)
{
	char path[PATH_MAX];
	bool inherits = false;

	for (struct header entry; fread(&entry, sizeof entry, 1, in) == 1;) {
		if (!entry.path_size)
			return true;
		if (entry.path_size >= sizeof path || fread(path, entry.path_size, 1, in) != 1)
			break;
		path[entry.path_size] = '\0';
		if (!make_entry(in, upper, path, &entry, &inherits))
			return false;
	}
	errno = EBADMSG;
	return false;
}

int layer_archive_unpack(const char *archive, const char *upper, struct err *e)
{
	AUTO_FILE FILE *in = fopen(archive, "re");
	AUTO_FD int dir = in ? open(upper, O_PATH | O_CLOEXEC) : -1;
	char magic[sizeof LAYER_ARCHIVE_MAGIC] = "";

	if (!in)
		return errno == ENOENT ? 0 : err_set(e, errno, "read the project's layer");
	setvbuf(in, NULL, _IOFBF, 1 << 20);
	if (!fgets(magic, sizeof magic, in) ||
	    (strcmp(magic, LAYER_ARCHIVE_MAGIC) != 0 && strcmp(magic, LAYER_ARCHIVE_MAGIC_1) != 0))
		err_set(e, 0, "the project's layer is damaged, or from a newer bellglass");
	else if (!take_entries(in, dir))
		err_set(e, errno, "unpack the project's layer");
	else
		return 0;
	return err_hint(e, "`bellglass image reset` drops it");
}

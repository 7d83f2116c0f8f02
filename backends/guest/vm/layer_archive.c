#include "backends/guest/vm/layer_archive.h"

#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/sparse.h"

#define OPAQUE "trusted.overlay.opaque"

struct entry {
	uint32_t mode, uid, gid;
	uint16_t path_size, opaque;
	uint64_t device, size;
	int64_t modified;
};

struct extent {
	uint64_t at, size;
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

static int put_entry(FILE *out, const FTSENT *it, const char *path)
{
	const struct stat *st = it->fts_statp;
	struct entry entry = {
		st->st_mode,
		st->st_uid,
		st->st_gid,
		(uint16_t)strlen(path),
		S_ISDIR(st->st_mode) && lgetxattr(it->fts_path, OPAQUE, NULL, 0) > 0,
		st->st_rdev,
		(uint64_t)st->st_size,
		st->st_mtime,
	};

	fwrite(&entry, sizeof entry, 1, out);
	fputs(path, out);
	if (!S_ISLNK(st->st_mode))
		return S_ISREG(st->st_mode) ? put_data(out, it) : 0;
	ssize_t size = readlink(it->fts_path, bytes, sizeof bytes);

	if (size > 0)
		put_extent(out, 0, (size_t)size);
	return size > 0 ? 0 : -1;
}

/* Not a directory's time: overlayfs marks a directory when it first looks into it. */
static uint64_t stamp_of(const FTSENT *it)
{
	const struct stat *st = it->fts_statp;

	if (S_ISDIR(st->st_mode))
		return st->st_ino * (st->st_mode + 31ULL * st->st_uid + 961ULL * st->st_gid);
	return (uint64_t)st->st_ctim.tv_sec * 1000000000 + (uint64_t)st->st_ctim.tv_nsec;
}

/* Writes each entry to `out`, or if that is NULL, adds up their stamps. */
static int walk(const char *upper, FILE *out, uint64_t *stamp, struct err *e)
{
	FTS *tree = fts_open((char *[]){ (char *)upper, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
	int result = tree ? 0 : err_set(e, errno, "read the layer");

	for (FTSENT *it; result == 0 && (it = fts_read(tree));) {
		const char *path = it->fts_path + strlen(upper);

		if (it->fts_errno)
			result = err_set(e, it->fts_errno, "read %s", path);
		else if (!out)
			*stamp += stamp_of(it);
		else if (*path && it->fts_info != FTS_DP && put_entry(out, it, path + 1) < 0)
			result = err_set(e, errno, "read %s", path);
	}
	if (tree)
		fts_close(tree);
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

	fwrite(&(struct entry){ 0 }, sizeof(struct entry), 1, out);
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

static bool make_file(FILE *in, int dir, const char *name, const struct entry *entry)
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

static bool make_node(FILE *in, int dir, const char *name, const struct entry *entry)
{
	struct extent text;

	if (S_ISREG(entry->mode))
		return make_file(in, dir, name, entry);
	if (S_ISLNK(entry->mode)) {
		if (!take_extent(in, &text) || text.size >= PATH_MAX)
			return false;
		bytes[text.size] = '\0';
		return symlinkat(bytes, dir, name) == 0;
	}
	if (!S_ISDIR(entry->mode))
		return mknodat(dir, name, entry->mode, entry->device) == 0;
	AUTO_FD int made = mkdirat(dir, name, 0700) < 0 ? -1 : openat(dir, name, O_CLOEXEC);

	return made >= 0 && (!entry->opaque || fsetxattr(made, OPAQUE, "y", 1, 0) == 0);
}

/* An earlier agent could write the archive, so no path may leave the layer. */
static bool make_entry(FILE *in, int upper, char *path, const struct entry *entry)
{
	struct open_how how = { .flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
				.resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS };
	const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
	AUTO_FREE char *parent = slash ? xstrndup(path, (size_t)(slash - path)) : xstrdup(".");
	AUTO_FD int dir = (int)syscall(SYS_openat2, upper, parent, &how, sizeof how);
	const struct timespec times[] = { { entry->modified, 0 }, { entry->modified, 0 } };

	return dir >= 0 && make_node(in, dir, name, entry) &&
	       fchownat(dir, name, entry->uid, entry->gid, AT_SYMLINK_NOFOLLOW) == 0 &&
	       (S_ISLNK(entry->mode) || fchmodat(dir, name, entry->mode & 07777, 0) == 0) &&
	       utimensat(dir, name, times, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool take_entries(FILE *in, int upper)
{
	char path[PATH_MAX];

	for (struct entry entry; fread(&entry, sizeof entry, 1, in) == 1;) {
		if (!entry.path_size)
			return true;
		if (entry.path_size >= sizeof path || fread(path, entry.path_size, 1, in) != 1)
			break;
		path[entry.path_size] = '\0';
		if (!make_entry(in, upper, path, &entry))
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
	if (!fgets(magic, sizeof magic, in) || strcmp(magic, LAYER_ARCHIVE_MAGIC) != 0)
		err_set(e, 0, "the project's layer is damaged, or from a newer bellglass");
	else if (!take_entries(in, dir))
		err_set(e, errno, "unpack the project's layer");
	else
		return 0;
	return err_hint(e, "`bellglass image reset` drops it");
}

#include "session/lower/layer_ops.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "base/fd.h"
#include "base/mem.h"
#include "session/overlay/overlay.h"

enum { SECOND = 1000000000, BLOCK = 512, MAPPED_MAX = 64 << 20 };

static const double for_ever = 1e9;

/* A node's id is one more than its place in the manifest. The kernel names only those it was told.
 */
static const struct manifest_entry *entry_of(fuse_req_t req, fuse_ino_t id)
{
	const struct layer *l = fuse_req_userdata(req);

	return &l->manifest.entries[id - 1 < l->manifest.header->count ? id - 1 : 0];
}

static struct timespec time_of(int64_t ns)
{
	return (struct timespec){ ns / SECOND - (ns % SECOND < 0),
				  (ns % SECOND + SECOND) % SECOND };
}

static bool is_large(const struct manifest_entry *entry)
{
	return S_ISREG(entry->mode) && entry->size > MANIFEST_BLOB_MAX;
}

static int open_large(const struct layer *l, const struct manifest_entry *entry, const char *suffix)
{
	AUTO_FREE char *stem = manifest_large_name(entry), *name = xasprintf("%s%s", stem, suffix);

	return openat(l->dir, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
}

static struct stat status_of(const struct layer *l, const struct manifest_entry *entry)
{
	AUTO_FD int large = is_large(entry) ? open_large(l, entry, "") : -1;
	struct stat kept;

	if (large < 0 || fstat(large, &kept) < 0)
		kept.st_blocks = (blkcnt_t)((entry->size + BLOCK - 1) / BLOCK);
	return (struct stat){ .st_ino = OVERLAY_TAG | entry->inode,
			      .st_mode = entry->mode,
			      .st_nlink = 1,
			      .st_uid = l->manifest.header->uid,
			      .st_gid = l->manifest.header->gid,
			      .st_size = (off_t)entry->size,
			      .st_blocks = kept.st_blocks,
			      .st_atim = time_of(entry->modified),
			      .st_mtim = time_of(entry->modified),
			      .st_ctim = time_of(entry->changed) };
}

static void look_up(fuse_req_t req, fuse_ino_t parent, const char *name)
{
	const struct layer *l = fuse_req_userdata(req);
	const struct manifest_entry *found =
		manifest_find(&l->manifest, entry_of(req, parent), name);
	struct fuse_entry_param reply = { .attr_timeout = for_ever, .entry_timeout = for_ever };

	if (found) {
		reply.ino = (fuse_ino_t)(found - l->manifest.entries) + 1;
		reply.attr = status_of(l, found);
	}
	fuse_reply_entry(req, &reply);
}

static void get_status(fuse_req_t req, fuse_ino_t id, UNUSED struct fuse_file_info *info)
{
	struct stat st = status_of(fuse_req_userdata(req), entry_of(req, id));

	fuse_reply_attr(req, &st, for_ever);
}

/* The kernel then opens by itself from now on. */
static void open_any(fuse_req_t req, UNUSED fuse_ino_t id, UNUSED struct fuse_file_info *info)
{
	fuse_reply_err(req, ENOSYS);
}

/* The first two places are those of the dots, whose numbers nobody needs. */
static void list(fuse_req_t req, fuse_ino_t id, size_t room, off_t at,
		 UNUSED struct fuse_file_info *info)
{
	const struct manifest *m = &((struct layer *)fuse_req_userdata(req))->manifest;
	const struct manifest_entry *dir = entry_of(req, id);
	AUTO_FREE char *bytes = xcalloc(room + 1, 1);
	size_t size = 0;

	for (; at >= 0 && at < (off_t)dir->count + 2; at++) {
		const struct manifest_entry *entry =
			at < 2 ? dir : &m->entries[dir->first + at - 2];
		struct stat st = { .st_ino = OVERLAY_TAG | entry->inode, .st_mode = entry->mode };
		const char *name = at == 0 ? "." : at == 1 ? ".." : m->names + entry->name;
		size_t need = fuse_add_direntry(req, bytes + size, room - size, name, &st, at + 1);

		if (need > room - size)
			break;
		size += need;
	}
	fuse_reply_buf(req, bytes, size);
}

/* Outside the jail, libgit2 would begin by parsing every root certificate of the system. */
static bool open_objects(struct layer *l)
{
	if (l->objects)
		return true;
	git_libgit2_init();
	git_libgit2_opts(GIT_OPT_SET_MWINDOW_SIZE, (size_t)MAPPED_MAX / 8);
	git_libgit2_opts(GIT_OPT_SET_MWINDOW_MAPPED_LIMIT, (size_t)MAPPED_MAX);
	return git_odb_open(&l->objects, l->objects_path) == 0;
}

/* libgit2 checks the hash, and looks again for a pack that has been merged into another. */
static const char *contents_of(struct layer *l, const struct manifest_entry *entry)
{
	git_odb_object *blob = NULL;
	git_oid oid;

	git_oid_fromraw(&oid, entry->oid);
	for (size_t i = 0; i < LAYER_BLOBS; i++)
		if (l->blobs[i] && git_oid_equal(git_odb_object_id(l->blobs[i]), &oid))
			blob = l->blobs[i];
	if (!blob) {
		git_odb_object **slot = &l->blobs[l->next_blob++ % LAYER_BLOBS];

		if (!open_objects(l) || git_odb_read(&blob, l->objects, &oid) < 0)
			return NULL;
		git_odb_object_free(*slot);
		*slot = blob;
	}
	return git_odb_object_size(blob) == entry->size ? git_odb_object_data(blob) : NULL;
}

static bool read_run(int runs, size_t index, struct manifest_run *out)
{
	return pread(runs, out, sizeof *out, (off_t)(index * sizeof *out)) == sizeof *out;
}

/* The first run that ends after `at`, and where it starts. */
static size_t find_run(int runs, uint64_t at, uint64_t *start)
{
	struct manifest_run run;
	size_t low = 0, high = (size_t)MAX(lseek(runs, 0, SEEK_END), 0) / sizeof run;

	*start = 0;
	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (read_run(runs, middle, &run) && run.end <= at) {
			low = middle + 1;
			*start = run.end;
		} else {
			high = middle;
		}
	}
	return low;
}

static bool read_borrowed(const struct layer *l, const struct manifest_entry *entry, char *bytes,
			  size_t size, uint64_t at)
{
	AUTO_FD int pack = open_large(l, entry, MANIFEST_PACK);
	AUTO_FD int runs = open_large(l, entry, MANIFEST_RUNS);
	struct manifest_run run;
	uint64_t start;

	for (size_t i = find_run(runs, at, &start); size; i++, start = run.end) {
		if (!read_run(runs, i, &run) || run.end <= at)
			return false;
		size_t part = MIN(size, run.end - at);

		if (pread(pack, bytes, part, (off_t)(run.offset + at - start)) != (ssize_t)part)
			return false;
		bytes += part;
		size -= part;
		at += part;
	}
	return true;
}

static void read_large(fuse_req_t req, const struct manifest_entry *entry, size_t size, off_t at)
{
	const struct layer *l = fuse_req_userdata(req);
	AUTO_FD int fd = open_large(l, entry, "");
	AUTO_FREE char *bytes = xcalloc(size + 1, 1);

	if (fd >= 0 ? pread(fd, bytes, size, at) == (ssize_t)size
		    : read_borrowed(l, entry, bytes, size, (uint64_t)at))
		fuse_reply_buf(req, bytes, size);
	else
		fuse_reply_err(req, EIO);
}

static void read_file(fuse_req_t req, fuse_ino_t id, size_t size, off_t at,
		      UNUSED struct fuse_file_info *info)
{
	const struct manifest_entry *entry = entry_of(req, id);
	uint64_t from = MIN((uint64_t)at, entry->size);
	const char *bytes;

	size = MIN(size, entry->size - from);
	if (is_large(entry))
		read_large(req, entry, size, at);
	else if ((bytes = contents_of(fuse_req_userdata(req), entry)))
		fuse_reply_buf(req, bytes + from, size);
	else
		fuse_reply_err(req, EIO);
}

static void read_link(fuse_req_t req, fuse_ino_t id)
{
	const struct manifest_entry *entry = entry_of(req, id);
	const char *bytes = contents_of(fuse_req_userdata(req), entry);
	AUTO_FREE char *text = bytes ? xstrndup(bytes, entry->size) : NULL;

	if (text)
		fuse_reply_readlink(req, text);
	else
		fuse_reply_err(req, EIO);
}

/* So that a file keeps its holes when it is copied up. */
static void seek(fuse_req_t req, fuse_ino_t id, off_t at, int whence,
		 UNUSED struct fuse_file_info *info)
{
	const struct manifest_entry *entry = entry_of(req, id);
	AUTO_FD int fd = is_large(entry) ? open_large(fuse_req_userdata(req), entry, "") : -1;
	off_t size = (off_t)entry->size, found = whence == SEEK_HOLE ? size : at;

	if (at < 0 || at >= size || (fd >= 0 && (found = lseek(fd, at, whence)) < 0))
		fuse_reply_err(req, ENXIO);
	else
		fuse_reply_lseek(req, found);
}

static void begin(UNUSED void *layer, struct fuse_conn_info *c)
{
	c->want = c->capable &
		  (FUSE_CAP_ASYNC_READ | FUSE_CAP_PARALLEL_DIROPS | FUSE_CAP_CACHE_SYMLINKS);
}

const struct fuse_lowlevel_ops layer_ops = {
	.init = begin,
	.lookup = look_up,
	.getattr = get_status,
	.open = open_any,
	.opendir = open_any,
	.readdir = list,
	.read = read_file,
	.readlink = read_link,
	.lseek = seek,
};

#include "backends/rows/vm/boot/disk.h"

#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <string.h>

#include "backends/plan/vm_options.h"
#include "backends/rows/vm/boot/boot_cache.h"
#include "backends/rows/vm/boot/tools.h"
#include "base/child.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/sparse.h"
#include "base/text.h"

enum { BLOCK = 4096, FORMAT_MS = 1800000 };

/* A snapshot fixes the size of each disk, so images of many sizes are padded to a few. */
#define ROOT_STEP (4LL << 30)

#define BUILDING "building the guest's disk image"

struct image {
	const struct launch *plan;
	struct strv paths; /* The host's files that go into it, unless the plan has an image. */
	int64_t size, files;
};

int disk_begin(int from_dir, const char *from, int to_dir, const char *to, int *in, struct err *e)
{
	AUTO_FD int out = -1;
	struct stat st;

	*in = openat(from_dir, from, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (*in < 0 || fstat(*in, &st) < 0 || !S_ISREG(st.st_mode))
		return err_set(e, *in < 0 ? errno : EINVAL, "read %s", from);
	unlinkat(to_dir, to, 0);
	out = openat(to_dir, to, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (out < 0 || ftruncate(out, st.st_size) < 0)
		return err_set(e, errno, "make %s", to);
	return fd_take(&out);
}

int disk_fill(int in, int out, const char *from, struct err *e)
{
	off_t size = lseek(in, 0, SEEK_END);

	if (size < 0 || sparse_copy(in, out, size) < 0)
		return err_set(e, errno, "copy %s", from);
	return 0;
}

int disk_copy(int from_dir, const char *from, int to_dir, const char *to, struct err *e)
{
	AUTO_FD int in = -1;
	AUTO_FD int out = disk_begin(from_dir, from, to_dir, to, &in, e);

	return out < 0 || disk_fill(in, out, from, e) < 0 ? -1 : fd_take(&out);
}

/* With no journal and no backups: a guest's disk does not outlive the guest. */
static int format(const struct image *image, const char *path, const char *source, struct err *e)
{
	AUTO_FREE char *program = launch_need_program(image->plan, "mke2fs", "e2fsprogs", e);
	AUTO_FD int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	AUTO_STRV struct strv argv = { 0 };
	AUTO_BUF struct buf said = { 0 };

	if (!program)
		return -1;
	if (fd < 0 || fchmod(fd, 0644) < 0 || ftruncate(fd, image->size) < 0)
		return err_set(e, errno, "make %s", path);
	strv_add(&argv, program);
	strv_split(&argv,
		   "-q -F -t ext4 -b 4096 -I 256 -m 0 -O ^has_journal,^resize_inode,sparse_super2 "
		   "-E lazy_itable_init=1,nodiscard,num_backup_sb=0,root_owner=0:0",
		   " ");
	strv_addf(&argv, "-N%lld", (long long)image->files);
	if (source)
		strv_addf(&argv, "-d%s", source);
	strv_add(&argv, path);
	int status = child_run(
		&(struct child_job){ .argv = argv.items, .errors = &said, .timeout_ms = FORMAT_MS },
		e);

	if (status > 0)
		return err_set(e, 0, "mke2fs failed: %.500s", said.len ? text_trim(said.data) : "");
	if (status == 0 && source && ftruncate(fd, (image->size / ROOT_STEP + 1) * ROOT_STEP) < 0)
		return err_set(e, errno, "make %s", path);
	return status;
}

static int make_blank(void *arg, const char *path, struct err *e)
{
	return format(arg, path, NULL, e);
}

char *disk_blank(const struct launch *plan, int64_t size, struct err *e)
{
	struct image image = { .plan = plan, .size = size / BLOCK * BLOCK, .files = size / 8192 };
	AUTO_BUF struct buf key = { 0 };

	boot_cache_key(&key, "%lld", (long long)size);
	return boot_cache_get("blank", &key, make_blank, &image, e);
}

static int stage_one(int stage, const char *path, struct err *e)
{
	char text[PATH_MAX] = "";
	struct stat st;

	if (lstat(path, &st) < 0)
		return err_set(e, errno, "read %s", path);
	if (S_ISDIR(st.st_mode))
		return mkdirat(stage, path + 1, 0755) < 0 || fchmodat(stage, path + 1, 0755, 0) < 0
			       ? err_set(e, errno, "copy %s", path)
			       : 0;
	if (S_ISLNK(st.st_mode))
		return readlink(path, text, sizeof text - 1) < 0 ||
				       symlinkat(text, stage, path + 1) < 0
			       ? err_set(e, errno, "copy %s", path)
			       : 0;
	AUTO_FD int copy = disk_copy(AT_FDCWD, path, stage, path + 1, e);

	if (copy < 0)
		return e->code == EACCES ? 0 : -1;
	fchmod(copy, (st.st_mode & 0777) | S_IRUSR);
	futimens(copy, (struct timespec[]){ st.st_atim, st.st_mtim });
	return 0;
}

static int stage_all(const struct image *image, const char *folder, struct err *e)
{
	size_t count = image->paths.count;

	if (file_remove_tree(AT_FDCWD, folder, e) < 0 ||
	    file_make_dirs(AT_FDCWD, folder, 0755, e) < 0)
		return -1;
	AUTO_FD int stage = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	/* Formatting is the other half of the work. */
	for (size_t i = 0; i < count; i++) {
		if (i % 64 == 0)
			vm_options_progress(image->plan, BUILDING, (int64_t)i, 2 * (int64_t)count);
		if (stage_one(stage, image->paths.items[i], e) < 0)
			return -1;
	}
	return 0;
}

static int make_root(void *arg, const char *path, struct err *e)
{
	struct image *image = arg;
	AUTO_FREE char *folder = xasprintf("%s-files", path);
	struct err ignored;

	image->files += image->files / 8 + 1024;
	image->size = (image->size + image->size / 8 + (64 << 20)) / BLOCK * BLOCK;
	vm_options_progress(image->plan, BUILDING, 0, 0);
	if (image->plan->image)
		return format(image, path, image->plan->image, e);
	int result = stage_all(image, folder, e) < 0 ? -1 : format(image, path, folder, e);

	file_remove_tree(AT_FDCWD, folder, &ignored);
	return result;
}

static void count(struct image *image, struct buf *key, const char *path, const struct stat *st)
{
	image->files++;
	image->size += (st->st_size / BLOCK + 2) * BLOCK;
	boot_cache_key_file(key, path, st);
}

static void count_tree(struct image *image, struct buf *key)
{
	FTS *walk =
		fts_open((char *[]){ image->plan->image, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, NULL);

	for (FTSENT *it; walk && (it = fts_read(walk));)
		if (it->fts_info != FTS_DP && it->fts_info != FTS_NS && it->fts_info != FTS_ERR)
			count(image, key, it->fts_path, it->fts_statp);
	if (walk)
		fts_close(walk);
}

static int make_named_root(void *arg, const char *path, struct err *e)
{
	AUTO_BUF struct buf unused = { 0 };

	count_tree(arg, &unused);
	return make_root(arg, path, e);
}

char *disk_root(const struct launch *plan, struct err *e)
{
	struct image image = { .plan = plan };
	AUTO_BUF struct buf key = { 0 };
	char *path = NULL;
	struct stat st;

	if (plan->image && plan->image_id) {
		boot_cache_key(&key, "%s", plan->image_id);
		return boot_cache_get("root", &key, make_named_root, &image, e);
	}
	if (plan->image)
		count_tree(&image, &key);
	if (plan->image || tools_choose(plan, &image.paths, e) == 0) {
		for (size_t i = 0; i < image.paths.count; i++)
			if (lstat(image.paths.items[i], &st) == 0)
				count(&image, &key, image.paths.items[i], &st);
		path = boot_cache_get("root", &key, make_root, &image, e);
	}
	strv_free(&image.paths);
	return path;
}

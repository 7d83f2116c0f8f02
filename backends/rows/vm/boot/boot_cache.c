#include "backends/rows/vm/boot/boot_cache.h"

#include <fcntl.h>
#include <glob.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"

/* A change to what any item holds takes a new format, so that old items are passed over. */
enum { FORMAT = 1, KEPT = 6, IN_USE_S = 600 };

void boot_cache_key(struct buf *key, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	AUTO_FREE char *text = xvasprintf(fmt, args);
	va_end(args);
	buf_add(key, text, strlen(text) + 1);
}

void boot_cache_key_file(struct buf *key, const char *path, const struct stat *st)
{
	if (S_ISDIR(st->st_mode))
		boot_cache_key(key, "%s/", path);
	else
		boot_cache_key(key, "%s %o %lld %lld.%ld", path, st->st_mode,
			       (long long)st->st_size, (long long)st->st_mtim.tv_sec,
			       st->st_mtim.tv_nsec);
}

void boot_cache_key_path(struct buf *key, const char *path)
{
	struct stat st = { 0 };

	stat(path, &st);
	boot_cache_key_file(key, path, &st);
}

/* Use is noted in the time of access, since a change of the others would change keys. */
static bool use(const char *path)
{
	const struct timespec times[] = { { .tv_nsec = UTIME_NOW }, { .tv_nsec = UTIME_OMIT } };

	return utimensat(AT_FDCWD, path, times, 0) == 0;
}

static time_t last_use(const char *path)
{
	struct stat st;

	return stat(path, &st) < 0 ? 0 : st.st_atime;
}

static int by_use(const void *a, const void *b)
{
	time_t one = last_use(*(char *const *)a), other = last_use(*(char *const *)b);

	return (one < other) - (one > other);
}

static void evict(int dir, const char *folder, const char *kind)
{
	AUTO_FREE char *pattern = xasprintf("%s/%s-*", folder, kind);
	struct err ignored;
	glob_t found;

	if (glob(pattern, GLOB_NOSORT | GLOB_NOESCAPE, NULL, &found) != 0)
		return;
	qsort(found.gl_pathv, found.gl_pathc, sizeof *found.gl_pathv, by_use);
	for (size_t i = KEPT; i < found.gl_pathc; i++)
		if (last_use(found.gl_pathv[i]) < time(NULL) - IN_USE_S)
			file_remove_tree(dir, paths_last(found.gl_pathv[i]), &ignored);
	globfree(&found);
}

static int fill(const char *folder, const char *kind, const char *path, boot_cache_maker *make,
		void *arg, struct err *e)
{
	AUTO_FREE char *lock_path = xasprintf("%s/%s.lock", folder, kind);
	AUTO_FREE char *draft = xasprintf("%s/%s.new", folder, kind);
	AUTO_FD int lock = file_lock(AT_FDCWD, lock_path, LOCK_EX, e);
	AUTO_FD int dir = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct err ignored;

	if (lock < 0 || use(path))
		return lock < 0 ? -1 : 0;
	if (file_remove_tree(AT_FDCWD, draft, e) < 0)
		return -1;
	int result = make(arg, draft, e);

	if (result == 0 && rename(draft, path) < 0)
		result = err_set(e, errno, "store %s", path);
	file_remove_tree(AT_FDCWD, draft, &ignored);
	evict(dir, folder, kind);
	return result;
}

char *boot_cache_get(const char *kind, const struct buf *key, boot_cache_maker *make, void *arg,
		     struct err *e)
{
	AUTO_FREE char *made = paths_make(PATHS_CACHE, "machines", e);
	AUTO_FREE char *folder = made ? realpath(made, NULL) : NULL;
	unsigned char hash[crypto_generichash_BYTES_MIN];
	char hex[2 * sizeof hash + 1];

	if (!folder || sodium_init() < 0) {
		if (made)
			err_set(e, errno, "open %s", made);
		return NULL;
	}
	crypto_generichash(hash, sizeof hash, (const unsigned char *)buf_text(key), key->len, NULL,
			   0);
	sodium_bin2hex(hex, sizeof hex, hash, sizeof hash);
	AUTO_FREE char *path = xasprintf("%s/%s-v%d-%s", folder, kind, FORMAT, hex);

	return use(path) || fill(folder, kind, path, make, arg, e) == 0 ? mem_take(&path) : NULL;
}

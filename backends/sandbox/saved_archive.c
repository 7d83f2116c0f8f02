/*
 * The archive is a magic line and a libsodium secretstream, each of whose messages follows its
 * length. A message begins a file, or holds a piece of the last one. Zeros are left out.
 */
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sodium.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "backends/linux/mount_tree.h"
#include "backends/sandbox/namespaces.h"
#include "backends/sandbox/saved.h"
#include "base/child.h"
#include "base/coroutine.h"
#include "base/dir.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/id_map.h"
#include "base/mem.h"
#include "base/reader.h"
#include "base/sparse.h"

#define MAGIC "bellglass memory 1\n"
#define STREAM(name) crypto_secretstream_xchacha20poly1305_##name

enum { PIECE = 128 << 10, HEAD = 9, MESSAGE_MAX = HEAD + PIECE, ARCHIVE_MS = 3600000 };
enum message_kind { IN_MEMORY = 'm', IN_DISKS = 'd', DATA = '+', END = '.' };

struct archive {
	const struct saved *saved;
	int file;
	STREAM(state) stream;
	uint8_t plain[MESSAGE_MAX + 1], sealed[4 + MESSAGE_MAX + STREAM(ABYTES)];
};

int saved_refuse(struct err *e, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	AUTO_FREE char *why = xvasprintf(fmt, args);
	va_end(args);
	err_set(e, 0, "%s", why);
	e->code = ESTALE;
	return -1;
}

static void put_number(uint8_t *to, uint64_t number, size_t width)
{
	for (; width--; number >>= 8)
		to[width] = (uint8_t)number;
}

/* Its body is in a->plain already, after the head. */
static int put(struct archive *a, enum message_kind kind, off_t number, size_t size, struct err *e)
{
	unsigned long long length;

	a->plain[0] = (uint8_t)kind;
	put_number(a->plain + 1, (uint64_t)number, HEAD - 1);
	STREAM(push)(&a->stream, a->sealed + 4, &length, a->plain, HEAD + size, NULL, 0, 0);
	put_number(a->sealed, length, 4);
	if (fd_write_all(a->file, a->sealed, 4 + length) < 0)
		return err_set(e, errno, "write the memory image");
	return 0;
}

static int put_file(struct archive *a, enum message_kind kind, int dir, const char *name,
		    struct err *e)
{
	AUTO_FD int in = file_open_beneath(dir, name, O_RDONLY, 0);
	uint8_t *body = a->plain + HEAD;
	struct stat st;

	if (in < 0 || fstat(in, &st) < 0 || !S_ISREG(st.st_mode))
		return err_set(e, in < 0 ? errno : EINVAL, "read what the engine has saved");
	memcpy(body, name, strlen(name) + 1);
	if (put(a, kind, st.st_size, strlen(name), e) < 0)
		return -1;
	for (off_t at = 0; (at = sparse_next(in, at, st.st_size)) < st.st_size;) {
		ssize_t n = pread(in, body, PIECE, at);

		if (n <= 0)
			return err_set(e, n ? errno : EIO, "read what the engine has saved");
		if ((*body || memcmp(body, body + 1, (size_t)n - 1) != 0) &&
		    put(a, DATA, at, (size_t)n, e) < 0)
			return -1;
		at += n;
	}
	return 0;
}

static int put_directory(struct archive *a, enum message_kind kind, int dir, struct err *e)
{
	AUTO_FD int fresh = dir_open_beneath(dir, "");
	AUTO_STRV struct strv names = { 0 };

	if (fresh < 0 || dir_list(fresh, &names) < 0)
		return err_set(e, errno, "list what the engine has saved");
	for (size_t i = 0; i < names.count; i++)
		if (put_file(a, kind, dir, names.items[i], e) < 0)
			return -1;
	return 0;
}

static int seal(struct archive *a, const uint8_t *key, struct err *e)
{
	uint8_t header[STREAM(HEADERBYTES)];

	STREAM(init_push)(&a->stream, header, key);
	if (fd_write_all(a->file, MAGIC, strlen(MAGIC)) < 0 ||
	    fd_write_all(a->file, header, sizeof header) < 0)
		return err_set(e, errno, "write the memory image");
	if (put_directory(a, IN_MEMORY, a->saved->memory, e) < 0 ||
	    put_directory(a, IN_DISKS, a->saved->disks, e) < 0 || put(a, END, 0, 0, e) < 0)
		return -1;
	return fsync(a->file) < 0 ? err_set(e, errno, "write the memory image") : 0;
}

/* The next message, which is followed by a NUL; or a bad reader. */
static struct reader take(struct archive *a)
{
	struct reader head = { a->sealed, 4, fd_read_full(a->file, a->sealed, 4) != 4 };
	size_t size = reader_u32(&head);
	unsigned long long length;

	if (head.bad || size > MESSAGE_MAX + STREAM(ABYTES) ||
	    fd_read_full(a->file, a->sealed, size) != (ssize_t)size ||
	    STREAM(pull)(&a->stream, a->plain, &length, NULL, a->sealed, size, NULL, 0) != 0)
		return (struct reader){ .bad = true };
	a->plain[length] = 0;
	return (struct reader){ a->plain, length, false };
}

/* The engine may be another user. Nobody else has a way to the directory. */
static int make_file(const struct saved *saved, uint8_t kind, const char *name, off_t size)
{
	AUTO_FD int fd = file_open_beneath(kind == IN_DISKS ? saved->disks : saved->memory, name,
					   O_WRONLY | O_CREAT | O_EXCL, 0600);

	if (fd < 0 || (kind == IN_MEMORY && fchmod(fd, 0644) < 0) || ftruncate(fd, size) < 0)
		return -1;
	return fd_take(&fd);
}

static int unseal(struct archive *a, const uint8_t *key, struct err *e)
{
	uint8_t start[sizeof MAGIC - 1 + STREAM(HEADERBYTES)];
	AUTO_FD int out = -1;

	if (fd_read_full(a->file, start, sizeof start) != sizeof start ||
	    memcmp(start, MAGIC, strlen(MAGIC)) != 0)
		return saved_refuse(e, "it is damaged");
	STREAM(init_pull)(&a->stream, start + strlen(MAGIC), key);
	for (;;) {
		struct reader r = take(a);
		uint8_t kind = reader_u8(&r);
		off_t number = (off_t)reader_number(&r, HEAD - 1);

		if (r.bad || kind == END)
			return r.bad ? saved_refuse(e, "it is damaged") : 0;
		if (kind != DATA) {
			fd_drop(&out);
			out = make_file(a->saved, kind, (const char *)r.at, number);
		}
		if (out < 0 || (kind == DATA && (lseek(out, number, SEEK_SET) < 0 ||
						 fd_write_all(out, r.at, r.left) < 0)))
			return err_set(e, errno, "unpack the memory image");
	}
}

static struct archive *archive_new(const struct saved *saved, int file)
{
	struct archive *a = xcalloc(1, sizeof *a);

	a->saved = saved;
	a->file = file;
	return a;
}

int saved_unpack(const struct saved *saved, int file, const uint8_t key[SAVED_KEY_SIZE],
		 struct err *e)
{
	AUTO_FREE struct archive *a = archive_new(saved, file);

	return unseal(a, key, e);
}

typedef int archive_job(struct archive *a, const uint8_t *key, struct err *e);

static int start(struct saved *saved, int file, const uint8_t *key, archive_job *job, struct err *e)
{
	AUTO_FD int theirs = -1;

	if (sodium_init() < 0 || fd_pipe(&saved->report, &theirs) < 0)
		return err_set(e, errno, "make a pipe");
	int keep[] = { saved->memory, saved->disks, file, theirs };

	saved->archiver = child_fork("bellglass-seal", keep, COUNT(keep), e);
	if (saved->archiver != 0)
		return saved->archiver < 0 ? -1 : 0;
	struct err why = { 0 };

	prctl(PR_SET_DUMPABLE, 0);
	if (job(archive_new(saved, file), key, &why) == 0)
		why = (struct err){ 0 };
	_exit(fd_write_all(theirs, &why, sizeof why) < 0);
}

int saved_seal(struct saved *saved, int file, const uint8_t key[SAVED_KEY_SIZE], struct err *e)
{
	return start(saved, file, key, seal, e);
}

int saved_unseal(struct saved *saved, int file, const uint8_t key[SAVED_KEY_SIZE], struct err *e)
{
	return start(saved, file, key, unseal, e);
}

int saved_wait(struct saved *saved, struct err *e)
{
	struct err why;

	if (saved->archiver <= 0)
		return 0;
	if (coroutine_wait(saved->report, POLLIN, ARCHIVE_MS) <= 0 ||
	    fd_read_full(saved->report, &why, sizeof why) != sizeof why)
		err_set(&why, 0, "the process that seals the memory image has died");
	child_kill(saved->archiver);
	saved->archiver = 0;
	fd_drop(&saved->report);
	if (*why.text)
		*e = why;
	return *why.text ? -1 : 0;
}

static int become_self(struct err *e)
{
	AUTO_FREE char *uid = xasprintf("%d %d 1", geteuid(), geteuid());
	AUTO_FREE char *gid = xasprintf("%d %d 1", getegid(), getegid());

	/* The maps of a process that is not dumpable are root's. */
	if (unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0 || prctl(PR_SET_DUMPABLE, 1) < 0)
		return err_set(e, errno, "make a user namespace");
	return id_map_write(uid, gid, e);
}

/* In a child. The filesystem is never attached anywhere. */
static int send_tmpfs(void *sock, struct err *e)
{
	static const char *const options[] = { "mode", "0700", "size", "100%", NULL };

	if (!identity_choose((struct account){ 0 }).privileged && become_self(e) < 0)
		return -1;
	AUTO_FD int mount = tree_mount_new_filesystem("tmpfs", options, MOUNT_ATTR_NOEXEC);
	AUTO_FD int dir = mount < 0 ? -1 : openat(mount, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (dir < 0 || fd_send(*(int *)sock, "", 1, &dir, 1) < 0)
		return err_set(e, errno, "make a tmpfs for the sandbox's memory");
	return 0;
}

static int make_tmpfs(int *out, struct err *e)
{
	AUTO_FD int ours = -1, theirs = -1;
	struct child_work work = { send_tmpfs, &theirs, &theirs, 1, 0 };
	size_t count = 1;
	char byte;

	if (fd_pair(&ours, &theirs) < 0)
		return err_set(e, errno, "make a socket pair");
	if (namespaces_run(&work, e) < 0)
		return -1;
	if (fd_receive(ours, &byte, 1, out, &count) != 1 || count != 1)
		return err_set(e, EMFILE, "make a tmpfs for the sandbox's memory");
	return 0;
}

struct saved *saved_new(const struct launch *plan, struct err *e)
{
	struct saved *saved = xcalloc(1, sizeof *saved);

	*saved = (struct saved){ .memory = -1, .disks = -1, .report = -1 };
	saved->disks_path = xasprintf("%s/disks-XXXXXX", plan->scratch);
	if (!mkdtemp(saved->disks_path) ||
	    (saved->disks = open(saved->disks_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
		err_set(e, errno, "make a directory in %s", plan->scratch);
	else if (make_tmpfs(&saved->memory, e) == 0)
		return saved;
	saved_free(saved);
	return NULL;
}

void saved_free(struct saved *saved)
{
	if (!saved)
		return;
	child_kill(saved->archiver);
	fd_drop(&saved->report);
	fd_drop(&saved->memory);
	fd_drop(&saved->disks);
	file_remove_tree(AT_FDCWD, saved->disks_path, &(struct err){ 0 });
	free(saved->disks_path);
	free(saved);
}

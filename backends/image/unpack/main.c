/* bellglass-image SOURCE FOLDER [TAG] makes FOLDER/rootfs, in a jail. */
#include <fcntl.h>
#include <locale.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <sys/stat.h>

#include "backends/image/unpack/messages.h"
#include "backends/image/unpack/private.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"

enum { REPORT_MS = 100, FLUSH_MS = 60000 };

void unpack_progress(struct unpack *u, int64_t more)
{
	if (clock_ms() - u->reported_at < REPORT_MS)
		return;
	u->reported_at = clock_ms();
	channel_send(u->channel, MESSAGE(unpack_progress, u->done + more, u->total));
}

static int make_folder(int dir, const char *name, struct err *e)
{
	int fd = mkdirat(dir, name, 0755) < 0 ? -1 : layer_open_path(dir, name, O_RDONLY);

	return fd < 0 ? err_set(e, errno, "make %s", name) : fd;
}

static int from_layout(struct unpack *u, int layout, const char *tag, int folder, struct err *e)
{
	AUTO_FD int root = make_folder(folder, "rootfs", e);

	u->size = u->entries = 0;
	return root < 0 ? -1 : manifest_apply(u, layout, tag, root, e);
}

/* An archive with no manifest is a root filesystem as it stands, as from `docker export`. */
static int from_plain(struct unpack *u, int source, int contents, int folder, struct err *e)
{
	struct digest digest;

	if (faccessat(contents, "bin", F_OK, AT_SYMLINK_NOFOLLOW) < 0 &&
	    faccessat(contents, "usr", F_OK, AT_SYMLINK_NOFOLLOW) < 0)
		return err_set(e, 0, "it holds neither an image's manifest nor a root filesystem");
	if (renameat(folder, "contents", folder, "rootfs") < 0)
		return err_set(e, errno, "rename the unpacked files");
	if (digest_of(source, "sha256:", false, &digest, e) < 0)
		return -1;
	u->identity = xstrdup(digest.text);
	return 0;
}

static int from_archive(struct unpack *u, int source, const char *tag, int folder, struct err *e)
{
	AUTO_FD int contents = make_folder(folder, "contents", e);

	if (contents < 0 || layer_apply(u, source, contents, e) < 0)
		return -1;
	if (manifest_present(contents))
		return from_layout(u, contents, tag, folder, e);
	return from_plain(u, source, contents, folder, e);
}

static int unpack(struct unpack *u, char *const argv[], struct err *e)
{
	AUTO_FD int source = open(argv[1], O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	AUTO_FD int folder = source < 0 ? -1 : open(argv[2], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	const struct jail jail = { JAIL_KEEP_USER, (const char *[]){ argv[1], NULL },
				   (const char *[]){ argv[2], NULL } };
	struct stat st;

	if (folder < 0 || fstat(source, &st) < 0)
		return err_set(e, errno, "open");
	if (jail_enter(&jail, e) < 0)
		return -1;
	if (S_ISDIR(st.st_mode))
		return from_layout(u, source, argv[3], folder, e);
	/* An archive is read once to open it, and about as much again for its layers. */
	u->total = 2 * st.st_size;
	return from_archive(u, source, argv[3], folder, e);
}

int main(int argc, char *argv[])
{
	static const struct channel_owner owner = { 0 };
	struct unpack u = { .channel = jailed_connect(argv, &owner, NULL),
			    .reported_at = clock_ms() };
	struct err e = { 0 };

	if (argc != 3 && argc != 4)
		return 2;
	umask(0);
	setlocale(LC_CTYPE, "C.UTF-8");
	OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);

	if (unpack(&u, argv, &e) < 0)
		jailed_fail(u.channel, &e);
	channel_send(u.channel, MESSAGE(unpack_result, u.identity, u.env, u.size));
	/* The jail would refuse what exit handlers do. */
	_exit(channel_flush(u.channel, FLUSH_MS) < 0);
}

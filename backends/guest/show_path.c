/* Puts a path that the host has just begun to serve in its place. The host keeps it read-only. */
#include <errno.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "backends/guest/init.h"
#include "backends/guest/vm/vm_init.h"
#include "base/mem.h"

static int bind_in_place(const char *path)
{
	AUTO_FREE char *source = xasprintf(GUEST_SHOWN "%s", path);
	AUTO_FREE char *parent = xstrndup(path, (size_t)(strrchr(path, '/') - path));
	struct stat st;
	struct err e;

	if (stat(source, &st) < 0)
		return errno;
	if (boot_make_dirs(S_ISDIR(st.st_mode) ? path : *parent ? parent : "/", &e) < 0)
		return e.code;
	if (!S_ISDIR(st.st_mode) && mknod(path, S_IFREG | 0644, 0) < 0 && errno != EEXIST)
		return errno;
	return mount(source, path, NULL, MS_BIND, NULL) < 0 ? errno : 0;
}

static int show(const struct guest_show *order)
{
	struct err e;

	if (*order->path != '/')
		return EINVAL;
	if (!*order->tag)
		return bind_in_place(order->path);
	if (boot_mount("virtiofs", order->tag, GUEST_SHOWN, MS_NOSUID, NULL, &e) < 0)
		return e.code;
	int error = bind_in_place(order->path);

	umount2(GUEST_SHOWN, MNT_DETACH);
	return error;
}

void show_path(void *init, struct message *m)
{
	channel_reply(((struct init *)init)->host, m->call, MESSAGE(guest_outcome, show(m->body)));
}

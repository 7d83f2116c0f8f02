/* bellglass-lower: serves a staged tree's lower layer, and keeps its mount. See overlay/lease.h. */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/jail.h"
#include "base/mem.h"
#include "session/lower/layer_ops.h"
#include "session/lower/mounter.h"
#include "session/overlay/lease.h"
#include "session/overlay/overlay.h"

enum { DEVICE, MOUNTER, LISTENER, LEASES, LEASES_MAX = 256 };

struct server {
	struct layer layer;
	struct fuse_session *fuse;
	struct fuse_buf request;
	int mount;
	struct pollfd fds[LEASES + LEASES_MAX];
	size_t count;
};

static int start(struct server *s, const char *upper, const char *store, struct err *e)
{
	struct fuse_args args = FUSE_ARGS_INIT(1, ((char *[]){ "bellglass", NULL }));
	AUTO_FREE char *lower = xasprintf("%s" OVERLAY_LOWER, upper);
	int mounter = mounter_start(upper, e);
	int device = mounter < 0 ? -1 : mounter_receive(mounter, e);
	AUTO_FREE char *mounted = xasprintf("/dev/fd/%d", device);

	s->layer.dir = open(lower, O_PATH | O_DIRECTORY | O_CLOEXEC);
	s->layer.objects_path = xasprintf("%s/objects", store);
	if (device < 0 || manifest_open(&s->layer.manifest, s->layer.dir, e) < 0)
		return -1;
	s->fuse = fuse_session_new(&args, &layer_ops, sizeof layer_ops, &s->layer);
	if (!s->fuse || fuse_session_mount(s->fuse, mounted) < 0 || fd_nonblock(device) < 0)
		return err_set(e, 0, "libfuse refuses the mounted filesystem");
	fuse_opt_free_args(&args);
	s->fds[DEVICE] = (struct pollfd){ device, POLLIN, 0 };
	s->fds[MOUNTER] = (struct pollfd){ mounter, POLLIN, 0 };
	s->fds[LISTENER] = (struct pollfd){ -1, POLLIN, 0 };
	return jail_enter(&(struct jail){ JAIL_ACCEPT | JAIL_KEEP_USER,
					  (const char *[]){ lower, s->layer.objects_path, NULL },
					  NULL },
			  e);
}

/* Each who waits gets the mount, or else the reason. */
static void answer(struct server *s, const struct err *why)
{
	for (int fd; (fd = accept4(LEASE_LISTENER, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
		if (s->count < COUNT(s->fds) &&
		    fd_send(fd, why, sizeof *why, &s->mount, s->mount >= 0) > 0)
			s->fds[s->count++] = (struct pollfd){ fd, POLLIN, 0 };
		else
			close(fd);
	}
}

/* Returns once the last lease has ended. */
static int serve(struct server *s, struct err *e)
{
	while (s->mount < 0 || s->count > LEASES) {
		if (poll(s->fds, s->count, -1) < 0)
			continue;
		for (size_t i = s->count; i-- > LEASES;)
			if (s->fds[i].revents) {
				close(s->fds[i].fd);
				s->fds[i] = s->fds[--s->count];
			}
		if (s->fds[MOUNTER].revents) {
			if ((s->mount = mounter_receive(s->fds[MOUNTER].fd, e)) < 0)
				return -1;
			fd_drop(&s->fds[MOUNTER].fd);
			s->fds[LISTENER] = (struct pollfd){ LEASE_LISTENER, POLLIN, POLLIN };
		}
		if (s->fds[LISTENER].revents)
			answer(s, &(struct err){ 0 });
		if (s->fds[DEVICE].revents && fuse_session_receive_buf(s->fuse, &s->request) > 0)
			fuse_session_process_buf(s->fuse, &s->request);
		if (fuse_session_exited(s->fuse))
			fd_drop(&s->fds[DEVICE].fd); /* The mounter has failed, and says why. */
	}
	return 0;
}

int main(int argc, char *argv[])
{
	static struct server s = { .mount = -1, .count = LEASES };
	struct err e = { 0 };

	if (argc != 3 || fcntl(LEASE_LOCK, F_GETFD) < 0) {
		fputs("This program is a part of bellglass, which runs it.\n", stderr);
		return 2;
	}
	prctl(PR_SET_NAME, "bellglass-lower");
	if (start(&s, argv[1], argv[2], &e) < 0 || serve(&s, &e) < 0)
		answer(&s, &e);
	/* Unmounting waits for the disk, and the next server need not wait for that. */
	close(LEASE_LISTENER);
	close(LEASE_LOCK);
	_exit(0);
}

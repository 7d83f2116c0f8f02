#include "backends/sandbox/setgid.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "backends/sandbox/private.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"

enum { WAITING_MAX = 128 };

struct job {
	struct sandbox *box;
	struct seccomp_notif call;
	void (*refused)(struct watch *watch, const struct seccomp_notif *call);
	int listener, dir, error;
	uint32_t mode;
	char path[PATH_MAX];
};

/* Reads any of the calls as fchmodat's arguments. False for another call. */
static bool read_call(struct job *j)
{
	const __u64 *args = j->call.data.args;
	int number = j->call.data.nr;

	if (number == SYS_fchmod) {
		j->dir = (int)args[0];
		j->mode = (uint32_t)args[1];
		return j->dir >= 0 && text_copy(j->path, sizeof j->path, ".");
	}
	j->dir = number == SYS_fchmodat ? (int)*args++ : AT_FDCWD;
	j->mode = (uint32_t)args[1];
#ifdef SYS_chmod
	number = number == SYS_chmod ? SYS_fchmodat : number;
#endif
	return number == SYS_fchmodat &&
	       program_peek((pid_t)j->call.pid, args[0], j->path, sizeof j->path - 1) && *j->path;
}

/* Where the caller's path starts from. libc names a descriptor by way of /proc/self. */
static int open_start(const struct job *j, const char **rest)
{
	static const char own[] = "/proc/self/fd/";
	AUTO_FREE char *link = NULL;
	char *end;

	*rest = j->path;
	if (text_starts(j->path, own)) {
		link = xasprintf("fd/%ld", strtol(j->path + strlen(own), &end, 10));
		*rest = end;
	} else if (*j->path == '/' || j->dir == AT_FDCWD) {
		link = xstrdup(*j->path == '/' ? "root" : "cwd");
	} else {
		link = xasprintf("fd/%d", j->dir);
	}
	*rest += strspn(*rest, "/");
	AUTO_FREE char *path = xasprintf("/proc/%u/%s", j->call.pid, link);

	return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static int run(struct change *c, struct err *e)
{
	struct job *j = c->arg;
	const char *rest;
	AUTO_FD int start = open_start(j, &rest);

	/* While the call is still held, its pid cannot have passed to another process. */
	if (start < 0 || ioctl(j->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &j->call.id) < 0)
		return 0;
	AUTO_MESSAGE struct guest_outcome *got =
		guest_channel_await(j->box, MESSAGE(guest_chmod, { start }, rest, j->mode & 07777),
				    guest_outcome_layout, GUEST_CHANNEL_PATIENCE_MS, e);

	j->error = got && got->error >= 0 && got->error <= EHWPOISON ? got->error : EIO;
	return 0;
}

static void answer(void *arg, const struct err *why)
{
	struct job *j = arg;
	struct seccomp_notif_resp verdict = { .id = j->call.id,
					      .error = j->error == ENOTDIR ? -EPERM : -j->error };

	if (!why && j->error == ENOTDIR)
		j->refused(j->box->watch, &j->call);
	ioctl(j->listener, SECCOMP_IOCTL_NOTIF_SEND, &verdict);
	j->box->chmods--;
	close(j->listener);
	free(j);
}

bool setgid_attend(struct sandbox *box, int listener, const struct seccomp_notif *call,
		   void (*refused)(struct watch *watch, const struct seccomp_notif *call))
{
	struct job j = { box, *call, refused, .error = ENOTDIR };

	if (box->chmods >= WAITING_MAX || !read_call(&j) || j.mode & S_ISUID ||
	    (j.listener = fcntl(listener, F_DUPFD_CLOEXEC, 3)) < 0)
		return false;
	box->chmods++;
	change_queue(box, &(struct change){ .run = run,
					    .done = answer,
					    .arg = xmemdup(&j, sizeof j),
					    .needs_thaw = true });
	return true;
}

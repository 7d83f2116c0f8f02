/* Raises inotify events for the host's edits, as backends/sandbox/replay.h describes. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "backends/guest/init.h"
#include "backends/plan/launch.h"
#include "base/fd.h"

enum { WAITING_MAX = 1 << 20 };

/* A link could lead out of what is served, and gVisor has no openat2 to refuse one. */
static int open_directory(char *path)
{
	int dir = open("/", O_PATH | O_CLOEXEC);

	for (char *name; dir >= 0 && (name = strsep(&path, "/"));) {
		if (!*name)
			continue;
		AUTO_FD int above = dir;

		dir = openat(above, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	}
	return dir;
}

static void touch_copy(int dir, const char *name)
{
	struct stat st;

	if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0 ||
	    fchownat(dir, name, st.st_uid, st.st_gid, AT_SYMLINK_NOFOLLOW) < 0 ||
	    !S_ISREG(st.st_mode))
		return;
	int fd = openat(dir, name, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

	fd_drop(&fd);
}

static void touch_served(int dir, const char *name)
{
	static const struct timespec times[2] = { { .tv_nsec = UTIME_OMIT },
						  { .tv_sec = REPLAY_SECONDS } };

	/* With virtiofsd or a gofer between, it can fail after the server has answered. */
	utimensat(dir, name, times, AT_SYMLINK_NOFOLLOW);
	fstatfs(dir, &(struct statfs){ 0 });
}

static void touch_path(char *path, void (*touch)(int dir, const char *name))
{
	char *slash = strrchr(path, '/');

	if (!slash)
		return;
	*slash = '\0';
	AUTO_FD int dir = open_directory(path);

	if (dir >= 0)
		touch(dir, slash[1] ? slash + 1 : ".");
}

/* A held write keeps its directory locked until the user answers, so a child does the waiting. */
static void start_replayer(struct init *init)
{
	if (init->replayer || !init->replays.len)
		return;
	pid_t pid = fork();

	if (pid == 0) {
		fd_close_others(NULL, 0);
		for (size_t at = 0, size; at < init->replays.len; at += size) {
			size = strlen(init->replays.data + at) + 1;
			touch_path(init->replays.data + at, touch_served);
		}
		_exit(0);
	}
	if (pid < 0)
		return;
	init->replayer = pid;
	buf_free(&init->replays);
}

void replay_reaped(struct init *init, pid_t pid)
{
	if (pid != init->replayer)
		return;
	init->replayer = 0;
	start_replayer(init);
}

void replay_edits(void *arg, struct message *m)
{
	const struct guest_replay *paths = m->body;
	struct init *init = arg;

	for (size_t i = 0; i < paths->copied.count; i++)
		touch_path(paths->copied.items[i], touch_copy);
	for (size_t i = 0; i < paths->served.count && init->replays.len < WAITING_MAX; i++)
		buf_add(&init->replays, paths->served.items[i], strlen(paths->served.items[i]) + 1);
	start_replayer(init);
}

/* Raises inotify events for the host's edits, as backends/replay.h describes. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "backends/guest/init.h"
#include "backends/replay.h"
#include "base/fd.h"
#include "base/mem.h"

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

void replay_edits(UNUSED struct init *init, struct frame *request)
{
	static const struct timespec times[2] = { { .tv_nsec = UTIME_OMIT },
						  { .tv_sec = REPLAY_SECONDS } };

	while (request->body.left && !request->body.bad) {
		bool served = reader_u32(&request->body);
		AUTO_FREE char *path = wire_take_text(&request->body);
		char *slash = strrchr(path, '/');

		if (!slash)
			continue;
		*slash = '\0';
		AUTO_FD int dir = open_directory(path);
		const char *name = slash[1] ? slash + 1 : ".";

		if (dir >= 0 && served)
			utimensat(dir, name, times, AT_SYMLINK_NOFOLLOW);
		else if (dir >= 0)
			touch_copy(dir, name);
	}
}

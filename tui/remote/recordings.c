#include "tui/remote/recordings.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"
#include "tui/remote/hosts.h"

enum { FLAGS = O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC };

/* An inode's number is used again at once, so its birth counts too, where that is known. */
static json_int_t identity_of(int fd)
{
	struct statx st = { 0 };

	statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &st);
	uint64_t born = (uint64_t)st.stx_btime.tv_sec * 1000000000 + st.stx_btime.tv_nsec;

	return (json_int_t)(st.stx_ino + (st.stx_mask & STATX_BTIME ? born : 0));
}

json_t *recordings_create(const char *path, struct err *e)
{
	AUTO_FD int fd = open(path, FLAGS | O_CREAT, 0600);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		err_set(e, errno, "open %s", path);
	else if (!S_ISREG(st.st_mode) || st.st_size > 0)
		err_set(e, 0, "%s exists; remove it, or name another file", path);
	else
		return json_pack("{so sI ss}", "path", js_text(path), "identity", identity_of(fd),
				 "started", clock_stamp(clock_wall_ms()).text);
	return NULL;
}

int recordings_open(const char *session, int64_t *start, struct err *e)
{
	const char *name;
	AUTO_FREE char *host = hosts_split(session, &name);
	AUTO_JSON json_t *noted = host ? hosts_recording(host, name) : NULL;
	AUTO_FREE char *path = js_bytes(json_object_get(noted, "path"));
	AUTO_FD int fd = path ? open(path, FLAGS) : -1;

	if (!path)
		return -1;
	if (fd < 0 || identity_of(fd) != js_int(noted, "identity", 0)) {
		hosts_note_recording(host, name, NULL, e);
		return err_set(e, 0, "The recording has stopped, because %s has gone", path);
	}
	*start = clock_ms() - (clock_wall_ms() - clock_parse(js_str(noted, "started", NULL)));
	return fd_take(&fd);
}

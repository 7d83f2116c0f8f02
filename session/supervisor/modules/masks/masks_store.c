/* The folder in which a project's masks are remembered. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"
#include "secrets/local_key.h"
#include "session/guard/masks/mask_marks.h"
#include "session/guard/masks/mask_values.h"
#include "session/supervisor/modules/masks/private.h"

struct stored {
	const char *name, *header;
	int (*compact)(int dir, const char *name, struct err *e);
};

static const struct stored files[] = {
	{ "marks", MARKS_HEADER, marks_compact },
	{ "kept", KEPT_HEADER, values_compact },
};

/* `alone`: no other session of the project runs, so the file may be replaced. */
static int prepare_file(int dir, const struct stored *file, bool alone, struct err *e)
{
	AUTO_FD int fd = openat(dir, file->name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	size_t size = strlen(file->header);
	char start[16];
	ssize_t got = fd < 0 ? -1 : pread(fd, start, sizeof start, 0);

	if (got < 0 || (got == 0 && pwrite(fd, file->header, size, 0) != (ssize_t)size))
		return err_set(e, errno, "write %s", file->name);
	if (got > 0 && ((size_t)got < size || memcmp(start, file->header, size) != 0)) {
		err_set(e, 0, "%s is damaged, or from a newer bellglass", file->name);
		return err_hint(e,
				"upgrade, or remove it to forget which renamed files are masked");
	}
	return alone && (size_t)got > size ? file->compact(dir, file->name, e) : 0;
}

struct secret *masks_key(const struct session *s, struct err *e)
{
	AUTO_SECRET struct secret *local = local_key_load(e);
	struct secret *key = local ? secret_new(NULL, LOCAL_KEY_HASH_SIZE) : NULL;

	if (key)
		local_key_hash(local, "masks", s->project, strlen(s->project), key->bytes);
	return key;
}

/* The worker's jail is entered before the files are made, so it needs their folder to be there. */
char *masks_marks_path(const struct session *s)
{
	AUTO_FREE char *below = xasprintf("masks/%s", s->project);
	AUTO_FREE char *folder = paths_make(PATHS_STATE, below, &(struct err){ 0 });

	return folder ? xasprintf("%s/marks", folder) : NULL;
}

int masks_open_store(struct session *s, struct masking *m, struct err *e)
{
	AUTO_FREE char *below = xasprintf("masks/%s", s->project);

	if (!(m->key = masks_key(s, e)) || !(m->folder = paths_make(PATHS_STATE, below, e)))
		return -1;
	m->lock = open(m->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	bool alone = m->lock >= 0 && flock(m->lock, LOCK_EX | LOCK_NB) == 0;

	if (!alone && (m->lock < 0 || flock(m->lock, LOCK_SH) < 0))
		return err_set(e, errno, "lock %s", m->folder);
	for (size_t i = 0; i < COUNT(files); i++)
		if (prepare_file(m->lock, &files[i], alone, e) < 0)
			return err_wrap(e, "%s", m->folder);
	return flock(m->lock, LOCK_SH) < 0 ? err_set(e, errno, "lock %s", m->folder) : 0;
}

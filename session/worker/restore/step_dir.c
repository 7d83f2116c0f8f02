#include "session/worker/restore/step_dir.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/flush.h"
#include "base/mem.h"

int step_begin(const struct plan *p, struct file_change *change, struct err *e)
{
	struct log_writer *log = p->log;

	change->at.fd = change->from.fd = -1;
	if (!log)
		return 0;
	if (status_read(log->root, change->at.path, &change->at.st) < 0 ||
	    (change->from.path && status_read(log->root, change->from.path, &change->from.st) < 0))
		return err_set(e, errno, "look at it");
	int error = log_begin(log, change, false);

	return error ? err_set(e, error, "save it") : 0;
}

int step_end(const struct plan *p, const struct file_change *change, int result)
{
	int error = errno;

	if (p->log)
		log_end(p->log, change, result < 0 ? error | !error : 0);
	errno = error;
	return result;
}

/* By descriptor, because its name could be swapped for a link. */
void step_flush_log(const struct plan *p)
{
	AUTO_DICT struct dict files = { 0 };

	if (!p->log)
		return;
	flush_add(&files, LOG_COUNTER);
	flush_add(&files, log_segment_name(p->log->number).text);
	flush_paths(p->log->dir, &files, &(struct err){ 0 });
}

int step_set_mode(const struct plan *p, const char *path, mode_t mode, struct err *e)
{
	struct file_change change = { CHANGE_MODE, .at.path = path };
	int top = p->view->file_index->dir;
	const char *name;
	AUTO_FD int dir = *path ? dir_open_parent(top, path, &name) : -1;
	AUTO_FD int fd = dir < 0 ? -1 : file_open_beneath(dir, name, O_PATH, 0);
	char self[32];

	if (*path && fd < 0)
		return err_set(e, errno, "open it");
	snprintf(self, sizeof self, "/proc/self/fd/%d", *path ? fd : top);
	if (step_begin(p, &change, e) < 0)
		return -1;
	return step_end(p, &change, chmod(self, mode)) < 0 ? err_set(e, errno, "set its mode") : 0;
}

char *step_dir_temporary(const struct step_dir *s)
{
	return xasprintf("%s%s%s", s->path, *s->path ? "/" : "", s->plan->temporary);
}

void step_dir_leave(struct step_dir *s)
{
	mode_t mode = s->status.st_mode & 07777;

	/* Even if there is no room to log it. */
	if (s->path && s->loosened && step_set_mode(s->plan, s->path, mode, &(struct err){ 0 }) < 0)
		fchmod(s->dir, mode);
	s->loosened = false;
	fd_drop(&s->dir);
	free(mem_take(&s->path));
}

int step_dir_enter(struct step_dir *s, const char *path, const char **name, struct err *e)
{
	const char *slash = strrchr(path, '/');
	AUTO_FREE char *parent = xstrndup(path, slash ? (size_t)(slash - path) : 0);

	*name = slash ? slash + 1 : path;
	if (s->path && strcmp(s->path, parent) == 0)
		return 0;
	step_dir_leave(s);
	s->dir = dir_open_beneath(s->plan->view->file_index->dir, parent);
	if (s->dir < 0 || fstat(s->dir, &s->status) < 0)
		return err_set(e, errno, "open its directory");
	s->path = mem_take(&parent);
	if ((s->status.st_mode & S_IRWXU) == S_IRWXU || geteuid() == 0)
		return 0;
	s->loosened =
		step_set_mode(s->plan, s->path, (s->status.st_mode & 07777) | S_IRWXU, e) == 0;
	if (s->loosened || (e->code != ENOSPC && e->code != EDQUOT))
		return 0;
	step_dir_leave(s);
	return -1;
}

/* What follows when a change cannot simply be carried. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "session/filesync/private.h"
#include "session/guard/record/log.h"

enum { CONFLICTS_MAX = 100000, STEM_MAX = 200, CONFIGS_MAX = 256, CONFIG_MAX = 256 << 10 };

static bool is_free(const struct visit *v, const char *name)
{
	const struct pair *p = pair_child(v->p->parent, name);
	struct stamp there;

	return (!p || !p->agreed[HOST].mode) && stamp_at(v->dir[HOST], name, &there) < 0 &&
	       stamp_at(v->dir[COPY], name, &there) < 0;
}

static char *free_name(const struct visit *v)
{
	for (int i = 1; i <= CONFLICTS_MAX; i++) {
		char *name = xasprintf(i > 1 ? "%.*s" SYNC_CONFLICT "-%d" : "%.*s" SYNC_CONFLICT,
				       STEM_MAX, v->p->name, i);

		if (is_free(v, name))
			return name;
		free(name);
	}
	errno = EEXIST;
	return NULL;
}

/* Forgotten first: otherwise, after a crash, the name would seem to have been deleted. */
int outcome_keep_both(struct visit *v)
{
	struct replica *r = v->r;
	bool database = v->p->database;

	v->to = HOST;
	if (database && database_in_use(v, COPY)) {
		errno = IN_USE;
		return -1;
	}
	AUTO_FREE char *name = free_name(v);

	if (!name)
		return -1;
	pair_forget(r, v->p);
	if (renameat(v->dir[COPY], v->p->name, v->dir[COPY], name) < 0) {
		errno = errno == ENOENT ? RACED : errno;
		return -1;
	}
	if (database)
		database_rename_logs(v, name);
	struct pair *kept = pair_add(r, v->p->parent, name);
	AUTO_FREE char *path = pair_path(kept);

	pair_queue(kept, &r->batch);
	replica_tell(r, REPLICA_KEPT_BOTH, path, 0);
	return 0;
}

/* The agent was told that its write had worked, so what it wrote is not destroyed. */
static void set_aside(const struct visit *v)
{
	int own = v->r->with.own;
	AUTO_FREE char *name = xasprintf(COPIES_REFUSED "/%.*s.%lld.%lld", STEM_MAX, v->p->name,
					 (long long)clock_wall_ms(), (long long)v->r->visits);

	mkdirat(own, COPIES_REFUSED, 0700);
	if (renameat(v->dir[COPY], v->p->name, own, name) < 0 && errno != ENOENT)
		file_remove_tree(v->dir[COPY], v->p->name, &(struct err){ 0 });
}

static void config_free(void *text)
{
	buf_free(text);
	free(text);
}

/*
 * One change inside can cross as a removal or an empty file, which is allowed, and then a new
 * text, which is not. To undo only the second would leave the repository with no config at all.
 */
void outcome_keep_config(struct visit *v)
{
	const struct stamp *file = &v->now[HOST];
	AUTO_BUF struct buf text = { 0 };

	if (strcmp(v->p->name, "config") != 0 || !log_in_git(v->path) || !S_ISREG(file->mode) ||
	    !file->size || file->size > CONFIG_MAX ||
	    (v->r->configs.count >= CONFIGS_MAX && !dict_get(&v->r->configs, v->path)))
		return;
	AUTO_FD int fd = visit_open_file(v, HOST, "", O_RDONLY);

	if (fd < 0 || content_read(&(struct source){ v, HOST, v->path, fd }, file->size, &text) < 0)
		return;
	dict_put(&v->r->configs, v->path, xmemdup(&text, sizeof text), config_free)->number =
		file->mode & 0777;
	text = (struct buf){ 0 };
}

/* A guest may send its text again, so what was kept stays until that itself is denied. */
static const struct dict_entry *config_to_restore(struct visit *v)
{
	const struct dict_entry *kept = dict_get(&v->r->configs, v->path);
	AUTO_BUF struct buf denied = { 0 };

	if (!kept || v->now[HOST].size || !S_ISREG(v->now[COPY].mode))
		return NULL;
	const struct buf *text = kept->value;
	AUTO_FD int fd = visit_open_file(v, COPY, "", O_RDONLY);

	if (fd < 0 || v->now[COPY].size != (off_t)text->len ||
	    content_read(&(struct source){ v, COPY, v->path, fd }, (off_t)text->len, &denied) < 0 ||
	    memcmp(denied.data, text->data, text->len) != 0)
		return kept;
	dict_remove(&v->r->configs, v->path);
	return NULL;
}

/* Into the copy, from where it crosses like any change. */
static void restore_config(const struct visit *v, const struct dict_entry *kept)
{
	const struct buf *text = kept->value;
	AUTO_FD int fd = openat(v->dir[COPY], v->p->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
				(mode_t)kept->number);

	if (fd >= 0 && fd_write_all(fd, buf_text(text), text->len) < 0)
		unlinkat(v->dir[COPY], v->p->name, 0);
	v->r->with.changed(v->r->with.arg, v->path);
}

static void put_back(struct visit *v)
{
	struct replica *r = v->r;

	if (v->act == CHANGE_MODE) {
		AUTO_FD int fd = visit_open_file(v, COPY, "", O_RDONLY);

		fchmod(fd, v->now[HOST].mode & 0777);
		replica_mark(r, v->p, &r->soon);
	} else {
		const struct dict_entry *kept = config_to_restore(v);

		if (!kept)
			pair_forget(r, v->p);
		if (v->now[COPY].mode)
			set_aside(v);
		if (kept)
			restore_config(v, kept);
		pair_queue(v->p, &r->batch);
	}
	replica_tell(r, REPLICA_PUT_BACK, v->path, v->verdict);
}

static bool passes_by_itself(int error)
{
	return error != EACCES && error != EPERM && error != ENAMETOOLONG;
}

void outcome_failed(struct visit *v, int error)
{
	struct replica *r = v->r;

	if (v->verdict == GUARD_WAIT) {
		v->p->holds_up = v->act == CHANGE_MKDIR || v->act == CHANGE_RENAME;
		pair_queue(v->p, &r->waiting);
	} else if (v->verdict) {
		put_back(v);
	} else if (error == RACED || error == IN_USE) {
		replica_mark(r, v->p, error == RACED ? &r->soon : &r->late);
	} else if (r->filling && (error == ENOSPC || error == EDQUOT)) {
		r->halted = error;
	} else if (error != SUPERSEDED) {
		replica_tell(r, v->to == HOST ? REPLICA_NOT_SAVED : REPLICA_NOT_COPIED, v->path,
			     error);
		if (passes_by_itself(error))
			replica_mark(r, v->p, &r->slow);
	}
	v->verdict = 0;
}

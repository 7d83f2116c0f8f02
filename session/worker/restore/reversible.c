#include "session/worker/restore/reversible.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/flush.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/worker/restore/apply.h"
#include "session/worker/store/progress.h"

/* Where a step's new file waits, and its old file goes. */
struct aside {
	char *path;
	struct stat made;
};

/* The two places of a step. They are often in one directory. */
struct places {
	struct step_dir home, away;
	const char *name, *aside;
};

static void places_leave(struct places *p)
{
	step_dir_leave(&p->away);
	step_dir_leave(&p->home);
}
#define AUTO_PLACES __attribute__((cleanup(places_leave)))

static struct places places_of(const struct reversible *s)
{
	return (struct places){ { s->plan, .dir = -1 }, { s->plan, .dir = -1 }, NULL, NULL };
}

static int places_enter(struct places *p, const struct reversible *s, size_t i, struct err *e)
{
	if (step_dir_enter(&p->home, s->plan->steps[i].path, &p->name, e) < 0)
		return -1;
	return step_dir_enter(&p->away, s->asides[i].path, &p->aside, e);
}

/* In the nearest directory that is there both before and after. */
static char *name_aside(const struct reversible *s, size_t i, const struct dict *passing)
{
	const char *path = s->plan->steps[i].path, *slash = strrchr(path, '/');

	while (slash && dict_getn(passing, path, (size_t)(slash - path)))
		slash = memrchr(path, '/', (size_t)(slash - path));
	return xasprintf("%.*s%s-%zu", slash ? (int)(slash + 1 - path) : 0, path, s->temporary, i);
}

static int write_aside(struct reversible *s, size_t i, struct err *e)
{
	AUTO_STEP_DIR struct step_dir dir = { s->plan, .dir = -1 };
	const struct step *step = &s->plan->steps[i];
	const char *aside;

	if (step_dir_enter(&dir, s->asides[i].path, &aside, e) < 0)
		return -1;
	if (apply_make_temporary(&dir, step, step->have ? paths_last(step->path) : aside, aside,
				 e) < 0)
		return -1;
	return fstatat(dir.dir, aside, &s->asides[i].made, AT_SYMLINK_NOFOLLOW) < 0
		       ? err_set(e, errno, "look at it")
		       : 0;
}

int reversible_prepare(struct reversible *s, struct err *e)
{
	const struct plan *p = s->plan;
	AUTO_DICT struct dict passing = { 0 }, written = { 0 };

	s->asides = xcalloc(p->count + 1, sizeof *s->asides);
	for (size_t i = 0; i < p->count; i++)
		if (p->steps[i].kind == STEP_MAKE_DIR || p->steps[i].kind == STEP_REMOVE_DIR)
			dict_add(&passing, p->steps[i].path);
	for (size_t i = 0; i < p->count; i++) {
		progress_note();
		s->asides[i].path = name_aside(s, i, &passing);
		if (p->steps[i].kind == STEP_WRITE && write_aside(s, i, e) < 0)
			return err_wrap(e, "%s", p->steps[i].path);
		dict_add(&written, s->asides[i].path);
	}
	return flush_paths(p->view->file_index->dir, &written, e);
}

/* A rename changes the time of the status, so that cannot count. */
static bool is_still(int dir, const char *name, const struct stat *was)
{
	struct stat st;

	return fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) == 0 && st.st_ino == was->st_ino &&
	       (S_ISDIR(st.st_mode) ||
		(st.st_size == was->st_size && st.st_mtim.tv_sec == was->st_mtim.tv_sec &&
		 st.st_mtim.tv_nsec == was->st_mtim.tv_nsec));
}

static bool is_empty(int dir, const char *name)
{
	AUTO_FD int fd = dir_open_beneath(dir, name);
	AUTO_STRV struct strv names = { 0 };

	return fd >= 0 && dir_list(fd, &names) == 0 && !names.count;
}

static int exchange(const struct places *p)
{
	return renameat2(p->away.dir, p->aside, p->home.dir, p->name, RENAME_EXCHANGE);
}

/* Moves the old file aside. It is looked at again there, where nobody saves it any more. */
static int displace(struct reversible *s, const struct places *p, const struct step *step,
		    struct err *e)
{
	bool directory = step->kind == STEP_REMOVE_DIR, replaces = step->kind == STEP_WRITE;
	struct stat old;

	if (fstatat(p->home.dir, p->name, &old, AT_SYMLINK_NOFOLLOW) < 0)
		return err_set(e, 0, "it was removed meanwhile");
	if (!directory && apply_check_unchanged(&p->home, p->name, step, e) < 0)
		return -1;
	/* Moving a directory rewrites its "..", for which it must be writable. */
	bool shut = directory && (~old.st_mode & S_IRWXU);

	if (shut && step_set_mode(s->plan, step->path, step->have->mode | S_IRWXU, e) < 0)
		return -1;
	int result = replaces ? exchange(p) : renameat(p->home.dir, p->name, p->away.dir, p->aside);
	bool kept = result == 0;

	/* The filesystem cannot exchange, so only the store has the old file. */
	if (result < 0 && errno == EINVAL && replaces)
		result = renameat(p->away.dir, p->aside, p->home.dir, p->name);
	if (result < 0) {
		err_set(e, errno, replaces ? "replace it" : "remove it");
		if (shut)
			step_set_mode(s->plan, step->path, step->have->mode, &(struct err){ 0 });
		return -1;
	}
	s->done++;
	if (kept &&
	    !(directory ? is_empty(p->away.dir, p->aside) : is_still(p->away.dir, p->aside, &old)))
		return err_set(e, 0, "it changed meanwhile");
	return 0;
}

static int take_step(struct reversible *s, struct err *e)
{
	const struct step *step = &s->plan->steps[s->done];
	AUTO_PLACES struct places p = places_of(s);

	if (step->kind == STEP_SET_MODE) {
		if (step_set_mode(s->plan, step->path, step->want.mode, e) < 0)
			return -1;
	} else if (places_enter(&p, s, s->done, e) < 0) {
		return -1;
	} else if (step->kind == STEP_MAKE_DIR) {
		if (apply_make_directory(&p.home, step, p.name, e) < 0)
			return -1;
	} else if (step->have) {
		return displace(s, &p, step, e);
	} else if (apply_rename(p.away.dir, p.aside, p.home.dir, p.name) < 0) {
		return err_set(e, errno, "put it in place");
	}
	s->done++;
	return 0;
}

int reversible_commit(struct reversible *s, struct err *e)
{
	for (size_t i = 0; i < s->plan->count; i++) {
		progress_note();
		if (take_step(s, e) < 0)
			return err_wrap(e, "%s", s->plan->steps[i].path);
	}
	return apply_flush(s->plan, e);
}

static bool revert_step(const struct reversible *s, size_t i)
{
	const struct step *step = &s->plan->steps[i];
	AUTO_PLACES struct places p = places_of(s);
	struct err e = { 0 };

	if (step->kind == STEP_SET_MODE)
		return step_set_mode(s->plan, step->path,
				     step->have ? step->have->mode : step->want.mode | S_IRWXU,
				     &e) == 0;
	if (places_enter(&p, s, i, &e) < 0)
		return false;
	if (step->kind == STEP_MAKE_DIR)
		return unlinkat(p.home.dir, p.name, AT_REMOVEDIR) == 0 || errno == ENOTEMPTY;
	if (step->kind != STEP_WRITE)
		return apply_rename(p.away.dir, p.aside, p.home.dir, p.name) == 0 &&
		       (step->kind != STEP_REMOVE_DIR ||
			step_set_mode(s->plan, step->path, step->have->mode, &e) == 0);
	if (!is_still(p.home.dir, p.name, &s->asides[i].made))
		return true;
	return (step->have ? exchange(&p) : unlinkat(p.home.dir, p.name, 0)) == 0;
}

bool reversible_revert(struct reversible *s)
{
	bool whole = true;

	while (s->done) {
		progress_note();
		whole &= revert_step(s, --s->done);
	}
	return whole;
}

void reversible_free(struct reversible *s)
{
	for (size_t i = 0; s->asides && i < s->plan->count; i++)
		free(s->asides[i].path);
	free(mem_take(&s->asides));
}

static int sweep_names(const struct plan *p, const char *path, const struct strv *names,
		       struct err *e)
{
	AUTO_STEP_DIR struct step_dir dir = { p, .dir = -1 };

	for (size_t i = 0; i < names->count; i++) {
		if (!text_starts(names->items[i], p->temporary))
			continue;
		AUTO_FREE char *whole =
			xasprintf("%s%s%s", path, *path ? "/" : "", names->items[i]);
		const char *name;

		progress_note();
		if (step_dir_enter(&dir, whole, &name, e) < 0)
			return -1;
		/* A directory that is not empty has something of the user's. */
		if (unlinkat(dir.dir, name, 0) < 0 &&
		    (errno != EISDIR ||
		     (unlinkat(dir.dir, name, AT_REMOVEDIR) < 0 && errno != ENOTEMPTY)))
			return err_set(e, errno, "remove %s", whole);
	}
	return 0;
}

static int sweep_directory(void *arg, const struct pair *pair, struct err *e)
{
	const struct plan *p = arg;
	AUTO_STRV struct strv names = { 0 };
	struct stat st;

	if (!entry_is(pair->before, ENTRY_DIR) || !entry_is(pair->after, ENTRY_DIR))
		return TREE_VIEW_SKIP;
	AUTO_FD int fd = dir_open_beneath(p->view->file_index->dir, pair->path);

	if (fd < 0 || dir_list(fd, &names) < 0 || fstat(fd, &st) < 0)
		return TREE_VIEW_SKIP;
	if (sweep_names(p, pair->path, &names, e) < 0)
		return -1;
	/* It was made writable for a step that was cut short. */
	if ((~pair->after->mode & S_IRWXU) && (st.st_mode & 07777) == (pair->after->mode | S_IRWXU))
		fchmod(fd, pair->after->mode);
	return TREE_VIEW_DESCEND;
}

int reversible_sweep(const struct tree_view *v, const struct entry *was, const struct entry *is,
		     const char *temporary, struct err *e)
{
	struct plan p = { .view = v, .temporary = temporary };

	return tree_view_compare(v, was, is, NULL,
				 &(struct comparison){ .enter = sweep_directory, .arg = &p }, e);
}

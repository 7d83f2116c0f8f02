/*
 * A shell, or an agent that is not given the user's settings, starts from its project's home, which
 * only a session with --keep-home can change. That may be an agent's work, so no link there is
 * followed.
 */
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/sparse.h"
#include "session/config/shell.h"
#include "session/supervisor/modules/mounts/dotfiles.h"

/* What is larger is an installation, and is shown rather than copied. */
enum { COPY_FILES_MAX = 500, COPY_BYTES_MAX = 16 << 20, DEPTH_MAX = 32 };

struct entry {
	int from,
		to; /* The directories that hold it, in the project's home and in the session's. */
	const char *name;
	const char *below;
};

struct tally {
	size_t files;
	off_t bytes;
};

/* NOLINTNEXTLINE(misc-no-recursion): to DEPTH_MAX. */
static bool is_large(int dir, const char *name, int depth, struct tally *t)
{
	AUTO_STRV struct strv names = { 0 };
	struct stat st;

	if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return false;
	if (++t->files > COPY_FILES_MAX || st.st_size > COPY_BYTES_MAX - t->bytes ||
	    depth > DEPTH_MAX)
		return true;
	t->bytes += st.st_size;

	AUTO_FD int inner = S_ISDIR(st.st_mode) ? dir_open_beneath(dir, name) : -1;

	if (inner >= 0)
		dir_list(inner, &names);
	for (size_t i = 0; i < names.count; i++)
		if (is_large(inner, names.items[i], depth + 1, t))
			return true;
	return false;
}

/* Such a folder is the common ground of many programs, so each part of it is weighed alone. */
static bool is_common(const struct mount_plan *v, const char *below, const char *target)
{
	for (size_t i = 0; i < v->plan->mount_count; i++)
		if (paths_within(v->plan->mounts[i].target, target))
			return true;
	return strcmp(below, "/.config") == 0;
}

static int copy_file(const struct entry *it)
{
	AUTO_FD int in = openat(it->from, it->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	struct stat st;

	if (in < 0 || fstat(in, &st) < 0)
		return -1;

	AUTO_FD int out = openat(it->to, it->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
				 st.st_mode & 0777);

	if (out < 0 || sparse_copy(in, out, st.st_size) < 0 || ftruncate(out, st.st_size) < 0)
		return -1;
	return futimens(out, (struct timespec[]){ st.st_atim, st.st_mtim });
}

static int copy_link(const struct entry *it)
{
	char text[PATH_MAX] = "";

	if (readlinkat(it->from, it->name, text, sizeof text - 1) < 0)
		return -1;
	return symlinkat(text, it->to, it->name);
}

static void bring_all(struct mount_plan *v, int from, int to, const char *below, int depth);

/* NOLINTNEXTLINE(misc-no-recursion): to DEPTH_MAX. */
static int bring_folder(struct mount_plan *v, const struct entry *it, mode_t mode, int depth)
{
	if (v->new_home && mkdirat(it->to, it->name, (mode & 0777) | S_IRWXU) < 0 &&
	    errno != EEXIST)
		return -1;

	AUTO_FD int from = dir_open_beneath(it->from, it->name);
	AUTO_FD int to = from >= 0 && v->new_home ? dir_open_beneath(it->to, it->name) : -1;

	if (from < 0 || (v->new_home && to < 0))
		return -1;
	bring_all(v, from, to, it->below, depth);
	return 0;
}

/*
 * `depth` counts from the folder that was weighed, and is 0 above it. A resumed session has its
 * copies already, and needs only the mounts.
 * NOLINTNEXTLINE(misc-no-recursion): to DEPTH_MAX. */
static int bring(struct mount_plan *v, const struct entry *it, int depth)
{
	AUTO_FREE char *target = xasprintf("%s%s", v->home, it->below);
	AUTO_FREE char *source = xasprintf("%s/%s%s", v->homes, v->session->project, it->below);
	struct stat st;

	if (depth > DEPTH_MAX || !home_has_room(v, target))
		return 0;
	if (fstatat(it->from, it->name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return -1;
	if (!depth && S_ISDIR(st.st_mode) && is_common(v, it->below, target))
		return bring_folder(v, it, st.st_mode, 0);
	if (!depth && is_large(it->from, it->name, 0, &(struct tally){ 0 }))
		launch_mount(v->plan, MOUNT_RO, ROLE_HOME, source, target);
	else if (v->new_home && S_ISDIR(st.st_mode))
		return bring_folder(v, it, st.st_mode, depth + 1);
	else if (v->new_home && S_ISREG(st.st_mode))
		return copy_file(it);
	else if (v->new_home && S_ISLNK(st.st_mode))
		return copy_link(it);
	return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): to DEPTH_MAX. */
static void bring_all(struct mount_plan *v, int from, int to, const char *below, int depth)
{
	AUTO_STRV struct strv names = { 0 };

	dir_list(from, &names);
	for (size_t i = 0; i < names.count; i++) {
		AUTO_FREE char *path = xasprintf("%s/%s", below, names.items[i]);

		if (bring(v, &(struct entry){ from, to, names.items[i], path }, depth) < 0 &&
		    errno != EEXIST)
			dotfiles_miss(v, "~%s of the project's home is left out: %s", path,
				      strerror(errno));
	}
}

bool home_starts_from_project(const struct settings *settings)
{
	return home_is_own(settings) &&
	       (settings_is_shell(settings) || !settings_next(settings, "home.copy", NULL));
}

void home_start(struct mount_plan *v, int project, int own)
{
	if (home_starts_from_project(v->session->settings))
		bring_all(v, project, own, "", 0);
}

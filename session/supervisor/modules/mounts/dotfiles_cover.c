/* A folder that is shown has the real files, so each that holds a secret gets a masked cover. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/policy/mask.h"
#include "session/supervisor/modules/mounts/dotfiles.h"

enum { ENTRIES_MAX = 20000, COVERS_MAX = 64, DEPTH_MAX = 16 };

struct covering {
	struct mount_plan *v;
	enum dotfiles_origin origin;
	size_t entries, covers;
};

/* At itself, and under the names of links. What the user shows has a guard, or is meant. */
static void find_targets(const struct launch *plan, const char *real, struct strv *out)
{
	for (size_t i = 0; i < plan->mount_count; i++) {
		AUTO_FREE char *target = launch_seen_at(plan, i, real);

		if (target && plan->mounts[i].role != ROLE_USER)
			strv_add(out, target);
	}
}

static int cover(struct covering *c, const char *path, const struct buf *bytes, mode_t mode,
		 struct err *e)
{
	struct launch *plan = c->v->plan;
	AUTO_FREE char *copy = xasprintf("%s/cover-%zu", plan->scratch, plan->mount_count);
	AUTO_STRV struct strv targets = { 0 };

	find_targets(plan, path, &targets);
	if (!targets.count)
		return 0;
	if (++c->covers > COVERS_MAX)
		return err_set(e, 0, "it has over %d files with secrets", COVERS_MAX);

	AUTO_FD int fd = open(copy, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
	AUTO_FREE char *real = fd < 0 ? NULL : realpath(copy, NULL);

	/* Whatever the umask: the sandbox may run as another user. */
	if (!real || fchmod(fd, mode & S_IXUSR ? 0755 : 0644) < 0 ||
	    fd_write_all(fd, buf_text(bytes), bytes->len) < 0)
		return err_set(e, errno, "write %s", copy);
	for (size_t i = 0; i < targets.count; i++)
		launch_mount(plan, MOUNT_RO, ROLE_SESSION, real, targets.items[i]);
	strv_add_all(&c->v->covered, targets.items);
	dotfiles_miss(c->v, "%s has placeholders for its secrets inside", path);
	return 0;
}

static int judge_file(struct covering *c, const char *path, const struct stat *st, struct err *e)
{
	bool named = mask_formats_by_name(path);
	AUTO_BUF struct buf bytes = { 0 };

	if (!named && (c->origin == DOTFILES_INSTALLED || st->st_size > MASK_SIZE_MAX))
		return 0;

	AUTO_FD int root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (file_read_beneath(root, path + 1, MASK_SIZE_MAX, &bytes, e) < 0)
		return e->code == EFBIG ? cover(c, path, &(struct buf){ 0 }, 0, e) : 0;
	if (!bytes.len || !dotfiles_blot_file(path, bytes.data, bytes.len))
		return 0;
	return cover(c, path, &bytes, st->st_mode, e);
}

/* NOLINTNEXTLINE(misc-no-recursion): to DEPTH_MAX. */
static int walk(struct covering *c, const char *path, int depth, struct err *e)
{
	const char *name = paths_last(path);
	AUTO_STRV struct strv names = { 0 };
	struct stat st;

	if (++c->entries > ENTRIES_MAX || depth > DEPTH_MAX)
		return err_set(e, 0, "it is too large to search for secrets");
	if (lstat(path, &st) < 0 || dotfiles_is_packages(name) || dotfiles_hidden(c->v, path))
		return 0;
	if (S_ISREG(st.st_mode))
		return judge_file(c, path, &st, e);
	if (S_ISDIR(st.st_mode) && strcmp(name, ".git") == 0)
		strv_add(&names, "config");
	else if (S_ISDIR(st.st_mode))
		dir_list_path(path, &names);
	for (size_t i = 0; i < names.count; i++) {
		AUTO_FREE char *item = xasprintf("%s/%s", path, names.items[i]);

		if (walk(c, item, depth + 1, e) < 0)
			return -1;
	}
	return 0;
}

bool dotfiles_is_packages(const char *name)
{
	return !strcmp(name, "node_modules") || !strcmp(name, ".venv") || !strcmp(name, "venv");
}

char *dotfiles_show(struct mount_plan *v, enum mount_role role, const char *path,
		    const char *inside, enum dotfiles_origin origin)
{
	size_t before = v->plan->mount_count;
	AUTO_FREE char *real = mount_plan_offer(v, role, path);
	struct covering c = { .v = v, .origin = origin };
	struct err e;

	if (real && inside && strcmp(inside, path) != 0 && home_has_room(v, inside))
		launch_mount(v->plan, MOUNT_RO, role, real, inside);
	if (!real || v->plan->mount_count == before || walk(&c, real, 0, &e) == 0)
		return mem_take(&real);
	while (v->plan->mount_count > before)
		launch_unmount(v->plan, v->plan->mount_count - 1);
	dotfiles_miss(v, "%s is not shown: %s; if it is safe to, add --ro %s", path, e.text, path);
	return NULL;
}

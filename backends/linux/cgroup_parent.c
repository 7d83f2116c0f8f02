#include "backends/linux/cgroup_parent.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "backends/linux/process_tree.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"

#define LEAF "bellglass-callers"
enum { ROUNDS_MAX = 100 };

static bool lists_all(const char *dir, const char *file, const struct strv *controllers)
{
	AUTO_FREE char *path = xasprintf("%s/%s", dir, file);
	AUTO_BUF struct buf text = { 0 };
	AUTO_STRV struct strv listed = { 0 };

	file_read(AT_FDCWD, path, 4096, &text, &(struct err){ 0 });
	strv_split(&listed, buf_text(&text), " \n");
	for (size_t i = 0; i < controllers->count; i++)
		if (!strv_has(&listed, controllers->items[i]))
			return false;
	return true;
}

static bool allows(const char *dir, const char *file, int mode)
{
	AUTO_FREE char *path = xasprintf("%s/%s", dir, file);

	return access(path, mode) == 0;
}

static bool could_delegate(const char *dir, const struct strv *controllers)
{
	return allows(dir, "cgroup.procs", W_OK) &&
	       lists_all(dir, "cgroup.controllers", controllers);
}

/* The hierarchy's root, which has no type, may have both processes and controllers. */
static void list_obstacles(const char *dir, struct pids *out)
{
	AUTO_FREE char *procs = xasprintf("%s/cgroup.procs", dir);

	if (allows(dir, "cgroup.type", F_OK))
		pids_read(out, procs);
}

/*
 * In a group with processes the kernel refuses +memory and +io. It takes +cpu and +pids, but makes
 * the group "domain threaded", and then no child of it can have a process. So that is never tried.
 */
static bool delegate(const char *dir, const struct strv *controllers)
{
	AUTO_FREE char *path = xasprintf("%s/cgroup.subtree_control", dir);
	AUTO_PIDS struct pids obstacles = { 0 };
	AUTO_BUF struct buf order = { 0 };

	list_obstacles(dir, &obstacles);
	if (obstacles.count || !could_delegate(dir, controllers))
		return false;
	for (size_t i = 0; i < controllers->count; i++)
		buf_printf(&order, "+%s ", controllers->items[i]);
	return lists_all(dir, "cgroup.subtree_control", controllers) ||
	       file_poke(AT_FDCWD, path, buf_text(&order), &(struct err){ 0 }) == 0;
}

/* They stay under the group's own limits. More may be forked meanwhile, hence the rounds. */
static void move_to_leaf(const char *dir)
{
	AUTO_FREE char *leaf = xasprintf("%s/" LEAF, dir),
		       *procs = xasprintf("%s/cgroup.procs", leaf);

	mkdir(leaf, 0755);
	for (int round = 0; round < ROUNDS_MAX; round++) {
		AUTO_PIDS struct pids obstacles = { 0 };

		list_obstacles(dir, &obstacles);
		if (!obstacles.count)
			return;
		for (size_t i = 0; i < obstacles.count; i++) {
			AUTO_FREE char *pid = xasprintf("%d", obstacles.items[i]);

			file_poke(AT_FDCWD, procs, pid, &(struct err){ 0 });
		}
	}
}

char *cgroup_parent(const char *own, const struct strv *controllers, struct err *e)
{
	AUTO_FREE char *dir = xstrdup(own), *names = strv_join(controllers, ", ");

	if (!controllers->count)
		return mem_take(&dir);
	while (paths_within(dir, CGROUPS)) {
		if (delegate(dir, controllers))
			return mem_take(&dir);
		AUTO_FREE char *child = dir;

		dir = paths_parent(child);
	}
	if (could_delegate(own, controllers)) {
		move_to_leaf(own);
		if (delegate(own, controllers))
			return xstrdup(own);
	}
	err_set(e, 0, "no cgroup that this user may write has the controllers %s", names);
	return NULL;
}

/*
 * The container's files. Kata would bind each mount by itself and leave the guest to stack them, so
 * that its kernel could lift a guard. They are stacked on the host instead, in virtiofsd's own
 * namespace, where they hold whatever the guest does.
 */
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <string.h>
#include <sys/stat.h>

#include "backends/rows/kata/kata.h"
#include "backends/sandbox/namespaces.h"
#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"

/* The guest already holds its root directory, so an image is mounted a name at a time. */
static void add_image(struct tree *tree, const char *image)
{
	AUTO_STRV struct strv names = { 0 }, the_guests = { 0 };

	strv_split(&the_guests, "dev proc sys", " ");
	dir_list_path(image, &names);
	for (size_t i = 0; i < names.count; i++) {
		AUTO_FREE char *source = xasprintf("%s/%s", image, names.items[i]);
		char text[PATH_MAX] = "";
		struct stat st;

		if (strv_has(&the_guests, names.items[i]))
			continue;
		if (readlink(source, text, sizeof text - 1) > 0)
			tree_add(tree, TREE_LINK, ROLE_SYSTEM, text, source + strlen(image));
		else if (lstat(source, &st) == 0)
			tree_add(tree, S_ISDIR(st.st_mode) ? TREE_LAYER : TREE_RO, ROLE_SYSTEM,
				 source, source + strlen(image));
	}
}

static void plan_tree(const struct kata *k, struct tree *tree)
{
	const struct launch *plan = k->box->plan;
	struct identity root = k->who;

	if (plan->image)
		add_image(tree, plan->image);
	tree_add_plan(tree, plan, plan->image ? 1U << ROLE_SYSTEM : 0);
	if (!plan->image)
		tree_layer_system(tree);
	identity_keep_root(&root);
	tree_prepare(tree, &root);
}

/* The layers are made in the jail, since the guest can see all that is in virtiofsd's namespace. */
static int build_tree(void *arg, struct err *e)
{
	const struct kata *k = arg;
	AUTO_TREE struct tree tree = { .scratch = k->box->plan->scratch,
				       .layers = KATA_DIR "/layers" };
	AUTO_FREE char *path = xasprintf("/proc/%d/ns/mnt", k->server);
	AUTO_FD int served = open(path, O_RDONLY | O_CLOEXEC);

	plan_tree(k, &tree);
	if (tree_open(&tree, e) < 0 || namespaces_join(k->engine_jail.pid, "mnt", e) < 0)
		return -1;
	for (struct tree_mount *p = tree.items; p < tree.items + tree.count; p++)
		if (p->kind == TREE_LAYER && tree_mount_add_layer(&tree, p) < 0)
			return err_set(e, errno, "put a layer over %s", p->target);
	if (setns(served, CLONE_NEWNS) < 0)
		return err_set(e, errno, "enter virtiofsd's namespace");
	AUTO_FD int at = open(k->served, O_PATH | O_NOFOLLOW | O_CLOEXEC);

	return at < 0 ? err_set(e, errno, "open %s", k->served) : tree_build(&tree, at, e);
}

int kata_show_files(struct kata *k, struct err *e)
{
	AUTO_PIDS struct pids all = { 0 };

	k->served = xasprintf("%s/%s/rootfs", k->runtime->shared, k->id);
	process_tree_descendants(k->engine_jail.pid, &all);
	for (size_t i = 0; i < all.count; i++) {
		AUTO_FREE char *path = xasprintf("/proc/%d/root%s", all.items[i], k->served);

		if (access(path, F_OK) == 0) {
			k->server = all.items[i];
			return namespaces_run(&(struct child_work){ .run = build_tree, .arg = k },
					      e);
		}
	}
	return err_set(e, 0,
		       "this Kata shares a container's files in a way that bellglass does not "
		       "know; use release 4.1, or the Go runtime");
}

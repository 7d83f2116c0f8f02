/*
 * A session has a home of its own, so that it loads no setting that another has written. What is
 * kept is mounted there from the project's home.
 */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/records/private_home.h"
#include "session/supervisor/modules/mounts/mount_plan.h"

/* A database needs its journal beside it, so single files lie here and are linked to. */
#define KEPT_FILES ".bellglass-kept"

static const char caches[] =
	".cache .npm .yarn/berry .bun/install/cache .local/share/pnpm/store .cargo/registry "
	".cargo/git go/pkg .m2/repository .gradle/caches .nuget/packages .local/share/containers";

/* What lies in those, but is loaded unasked: MCP servers, an agent's plugins, and git's hooks. */
static const char loaded[] = ".npm/_npx .cache/opencode .cache/pre-commit .cache/prek";

/* A devcontainer's set-up runs once, so what it installs must last, as it does in the image. */
static const char installed[] =
	".local/bin .local/lib .local/pipx .local/share/pipx .local/share/uv .local/share/gem "
	".cargo/bin go/bin";

struct homes {
	struct mount_plan *v;
	const char *project_path;
	int project, own;
};

bool home_is_own(const struct settings *settings)
{
	return !settings_bool(settings, "home.keep-all");
}

bool home_has_room(const struct mount_plan *v, const char *path)
{
	const struct mount *over = launch_mount_over(v->plan, path);

	return !(v->plan->weaken & WEAKEN_HOME) && home_source(v->plan) && over &&
	       strcmp(over->target, v->home) == 0 && !paths_within(v->plan->workspace, path);
}

/* `top` is the directory at `path`. */
static int mount_folder(struct mount_plan *v, const char *path, int top, const char *below,
			struct err *e)
{
	AUTO_FREE char *source = xasprintf("%s/%s", path, below);
	AUTO_FREE char *target = xasprintf("%s/%s", v->home, below);
	AUTO_FREE char *within = xasprintf("%s/.", below);
	AUTO_FD int made = private_home_open_parent(top, within, e);

	if (made < 0)
		return -1;
	launch_mount(v->plan, MOUNT_RW, ROLE_HOME, source, target);
	return 0;
}

static bool has_room(const struct mount_plan *v, const char *below)
{
	AUTO_FREE char *target = xasprintf("%s/%s", v->home, below);

	return home_has_room(v, target);
}

static int keep_folder(const struct homes *h, const char *below, struct err *e)
{
	return has_room(h->v, below) ? mount_folder(h->v, h->project_path, h->project, below, e)
				     : 0;
}

static bool is_shared(const struct homes *h, const char *below)
{
	AUTO_FREE char *target = xasprintf("%s/%s", h->v->home, below);
	const struct mount *over = launch_mount_over(h->v->plan, target);

	return over && over->kind == MOUNT_RW && paths_within(over->source, h->project_path) &&
	       strcmp(over->target, target) != 0;
}

/*
 * Sessions that write one workspace build each other's code anyway, so they share the caches of
 * packages. A staged session must reach no other until it is applied, and has its own.
 */
static int keep_caches(const struct homes *h, struct err *e)
{
	const struct settings *settings = h->v->session->settings;
	bool staged = settings_bool(settings, "checkpoint.staged");
	AUTO_FREE char *session = paths_parent(home_source(h->v->plan));
	AUTO_FREE char *path = xasprintf("%s/caches", session);
	AUTO_STRV struct strv folders = { 0 }, apart = { 0 };

	mkdir(path, 0700);

	AUTO_FD int own = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	if (own < 0)
		return err_set(e, errno, "make %s", path);
	strv_split(&folders, caches, " ");
	if (settings_next(settings, "container.create", NULL))
		strv_split(&folders, installed, " ");
	for (char **it = folders.items; *it; it++)
		if (staged ? has_room(h->v, *it) && mount_folder(h->v, path, own, *it, e) < 0
			   : keep_folder(h, *it, e) < 0)
			return -1;
	strv_split(&apart, loaded, " ");
	for (char **it = apart.items; *it; it++)
		if (is_shared(h, *it) && !settings_has(settings, "home.keep", *it) &&
		    mount_folder(h->v, path, own, *it, e) < 0)
			return -1;
	return 0;
}

/* Takes in the file that a session with the project's whole home has left. */
static void move_in(int from, const char *name, int kept, const char *kept_name)
{
	static const char *const endings[] = { "-wal", "-shm", "" };
	struct stat st;

	if (fstatat(kept, kept_name, &st, AT_SYMLINK_NOFOLLOW) == 0)
		return;
	for (size_t i = 0; i < COUNT(endings); i++) {
		AUTO_FREE char *old = xasprintf("%s%s", name, endings[i]);
		AUTO_FREE char *new = xasprintf("%s%s", kept_name, endings[i]);

		if (fstatat(from, old, &st, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(st.st_mode))
			renameat(from, old, kept, new);
	}
}

static int keep_file(const struct homes *h, const char *below, struct err *e)
{
	AUTO_FREE char *link = xasprintf("%s/" KEPT_FILES "/%s", h->v->home, below);
	const char *name = paths_last(below);
	AUTO_FD int kept = private_home_open_parent(h->project, link + strlen(h->v->home), e);
	AUTO_FD int old = kept < 0 ? -1 : private_home_open_parent(h->project, below, e);
	AUTO_FD int own = old < 0 ? -1 : private_home_open_parent(h->own, below, e);

	if (own < 0)
		return -1;
	move_in(old, name, kept, name);
	if ((symlinkat(link, old, name) < 0 && errno != EEXIST) ||
	    (symlinkat(link, own, name) < 0 && errno != EEXIST))
		return err_set(e, errno, "link %s in the private home", below);
	return 0;
}

/* To copy them to another machine and back would cost more than they save. */
static void leave_caches_there(struct mount_plan *v)
{
	AUTO_STRV struct strv folders = { 0 };

	strv_split(&folders, caches, " ");
	for (size_t i = 0; i < folders.count; i++) {
		AUTO_FREE char *target = xasprintf("%s/%s", v->home, folders.items[i]);

		if (home_has_room(v, target))
			launch_mount(v->plan, MOUNT_TMPFS, ROLE_HOME, NULL, target);
	}
}

int home_keep(struct mount_plan *v, struct err *e)
{
	if (backend_elsewhere(v->session->row))
		leave_caches_there(v);
	if (!home_is_own(v->session->settings) || !home_source(v->plan))
		return 0;

	AUTO_FREE char *path = xasprintf("%s/%s", v->homes, v->session->project);
	AUTO_FD int project = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	AUTO_FD int own = open(home_source(v->plan), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	AUTO_STRV struct strv folders = { 0 }, files = { 0 };
	const struct homes h = { v, path, project, own };

	if (project < 0 || own < 0)
		return err_set(e, errno, "open %s", path);
	settings_values(v->session->settings, "home.keep", &folders);
	strv_add(&folders, KEPT_FILES);
	settings_values(v->session->settings, "home.keep-file", &files);
	strv_add(&files, ".cargo/.package-cache"); /* The lock of Cargo's caches. */
	for (size_t i = 0; i < folders.count; i++)
		if (keep_folder(&h, folders.items[i], e) < 0)
			return -1;
	if (keep_caches(&h, e) < 0)
		return -1;
	for (size_t i = 0; i < files.count; i++)
		if (keep_file(&h, files.items[i], e) < 0)
			return -1;
	home_start(v, project, own);
	return 0;
}

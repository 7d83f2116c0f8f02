/* The private home, and what is shown in it. Nothing here reads one of its files. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/listing.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/records/private_home.h"
#include "session/supervisor/modules/mounts/dotfiles.h"

enum { SHOWN_LINKS_MAX = 128 };

/* People link their instructions and skills in from a repository of dotfiles. */
static void show(struct mount_plan *v, const char *below)
{
	AUTO_FREE char *inside = xasprintf("%s/%s", v->home, below);
	AUTO_FREE char *path = mount_plan_outside(v, inside);
	AUTO_FREE char *real = dotfiles_show(v, ROLE_HOME, path, inside, DOTFILES_INSTALLED);
	AUTO_STRV struct strv links = { 0 };

	if (real)
		listing_add(real, DT_LNK, SHOWN_LINKS_MAX, &links);
	for (size_t i = 0; i < links.count; i++)
		free(dotfiles_show(v, ROLE_HOME, links.items[i], NULL, DOTFILES_INSTALLED));
}

void home_show(struct mount_plan *v)
{
	/* Their formats have no place for a secret. */
	static const char *const habits[] = { ".editorconfig", ".inputrc", ".terminfo" };

	for (size_t i = 0; i < COUNT(habits); i++)
		show(v, habits[i]);
	for (const struct setting *it = NULL;
	     (it = settings_next(v->session->settings, "home.show", it));)
		show(v, it->value);
}

static int make_home(const char *path, struct err *e)
{
	if (mkdir(path, 0700) < 0 && errno != EEXIST)
		return err_set(e, errno, "make %s", path);
	/* The agent may have taken the rights to its own home away. */
	chmod(path, 0700);
	return 0;
}

int home_plan(struct mount_plan *v, struct err *e)
{
	AUTO_FREE char *path = xasprintf("%s/%s", v->homes, v->session->project);
	bool is_own = home_is_own(v->session->settings);
	AUTO_FREE char *session = is_own ? realpath(v->session->path, NULL) : NULL;
	AUTO_FREE char *own = xasprintf("%s/home", session ? session : v->session->path);
	const char *spelled = getenv("HOME");

	v->new_home = is_own && access(own, F_OK) < 0;
	if (make_home(path, e) < 0 || (is_own && make_home(own, e) < 0))
		return -1;
	launch_mount(v->plan, MOUNT_RW, ROLE_HOME, is_own ? own : path, v->home);

	/* PATH and scripts spell the home as $HOME does, which may be by way of a link. */
	AUTO_FREE char *alias = spelled && *spelled == '/' ? paths_tidy(spelled) : NULL;
	const struct mount *over = alias ? launch_mount_over(v->plan, alias) : NULL;

	if (alias && !paths_within(v->home, alias) && (!over || over->kind == MOUNT_TMPFS))
		launch_mount(v->plan, MOUNT_LINK, ROLE_HOME, v->home, alias);
	return 0;
}

/* The private home, or the kept folder in it, on which a mount sits. */
static const struct mount *home_under(const struct mount_plan *v, const struct mount *m)
{
	AUTO_FREE char *parent = paths_parent(m->target);
	const struct mount *under = launch_mount_over(v->plan, parent);

	if (!under || !launch_is_bind(m) || under->kind != MOUNT_RW)
		return NULL;
	return !strcmp(under->target, v->home) || paths_within(under->source, v->homes) ? under
											: NULL;
}

int home_clear_way(struct mount_plan *v, struct err *e)
{
	struct stat st;

	for (size_t i = 0; home_source(v->plan) && i < v->plan->mount_count; i++) {
		const struct mount *m = &v->plan->mounts[i], *under = home_under(v, m);

		if (!under || stat(m->source, &st) < 0)
			continue;

		AUTO_FD int top =
			open(under->source, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

		if (top < 0)
			return err_set(e, errno, "open %s", under->source);

		AUTO_FD int dir =
			private_home_open_parent(top, m->target + strlen(under->target), e);
		mode_t wanted = S_ISDIR(st.st_mode) ? S_IFDIR : S_IFREG;

		if (dir < 0 || private_home_set_aside(dir, paths_last(m->target), wanted, e) < 0)
			return -1;
	}
	return 0;
}

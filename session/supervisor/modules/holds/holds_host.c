#include "session/supervisor/modules/holds/holds_host.h"

#include <fcntl.h>
#include <limits.h>
#include <pwd.h>
#include <string.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/guard/holds/hold_host.h"
#include "session/policy/hold_settings.h"
#include "session/records/project.h"

enum { CONFIG_MAX = 4 << 20, FILES_MAX = 64 };

char *holds_host_read(const char *path)
{
	AUTO_FD int root = open("/", O_PATH | O_CLOEXEC);
	const char *name = paths_last(path);
	AUTO_BUF struct buf bytes = { 0 };
	struct err ignored;
	struct stat st;

	/* Opening a device can act, and reading in /proc can block. Neither has a size. */
	if (*path == '/' && lstat(path, &st) == 0 && S_ISREG(st.st_mode) && st.st_size)
		file_read_beneath(root, path + 1, CONFIG_MAX, &bytes, &ignored);
	if (!strcmp(name, "commondir") || !strcmp(name, "gitdir") ||
	    text_starts(buf_text(&bytes), "gitdir:"))
		return xstrndup(buf_text(&bytes), PATH_MAX);
	return hold_settings_leads(buf_text(&bytes), bytes.len);
}

struct gathering {
	const struct guarded_tree *tree;
	const char *user;
	struct strv paths; /* As git spells them. */
	const char *dir;
};

static void add_include(void *arg, const struct gitconfig_entry *entry)
{
	struct gathering *g = arg;
	AUTO_FREE char *path = NULL;

	if (hold_settings_judge(entry) == HOLD_INCLUDE && entry->value)
		path = hold_host_expand(g->tree->session->plan.home, g->user, g->dir, entry->value);
	if (path && g->paths.count < FILES_MAX && !strv_has(&g->paths, path))
		strv_add(&g->paths, path);
}

static size_t gather(struct gathering *g, struct hold_host_file files[FILES_MAX])
{
	size_t count = 0;
	struct stat st;

	for (size_t i = 0; i < g->paths.count && count < FILES_MAX; i++) {
		if (stat(g->paths.items[i], &st) < 0 || !S_ISREG(st.st_mode))
			continue;

		AUTO_FREE char *real = realpath(g->paths.items[i], NULL);
		AUTO_FREE char *dir = paths_parent(g->paths.items[i]);

		if (!real || paths_within(real, g->tree->target))
			continue;

		char *text = holds_host_read(real);

		files[count++] =
			(struct hold_host_file){ mem_take(&real), hold_host_stamp(&st), text };
		g->dir = dir;
		gitconfig_parse_exact(text, strlen(text), add_include, g);
	}
	return count;
}

/* The usual places too, whatever the variables say: the user's git may not have those. */
static void add_configs(const char *home, struct strv *out)
{
	static const char *const variables[] = { "GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL" };
	const char *xdg = getenv("XDG_CONFIG_HOME");

	strv_split(out, "/etc/gitconfig /usr/local/etc/gitconfig", " ");
	strv_addf(out, "%s/.config/git/config", home);
	strv_addf(out, "%s/.gitconfig", home);
	if (xdg && *xdg == '/')
		strv_addf(out, "%s/git/config", xdg);
	for (size_t i = 0; i < COUNT(variables); i++) {
		const char *path = getenv(variables[i]);

		if (path && *path == '/')
			strv_add(out, path);
	}
}

static void add_repositories_above(const char *workspace, struct strv *out)
{
	AUTO_FREE char *dir = xstrdup(workspace);

	for (char *slash = dir + strlen(dir); slash; slash = strrchr(dir, '/')) {
		*slash = 0;
		strv_addf(out, "%s/.git", dir);
		strv_addf(out, "%s/.git/config", dir);
	}
}

static void describe_reach(const struct session *s, struct holds_setup *setup)
{
	const struct launch *plan = &s->plan;
	const struct guarded_tree *t;
	struct err ignored;

	for (size_t i = 0; (t = guarded_at(s, i)); i++)
		if (t->writable)
			strv_add(&setup->guarded, t->target);
	strv_add(&setup->writable, s->workspace);
	for (const struct mount *m = plan->mounts; m < plan->mounts + plan->mount_count; m++)
		if (m->kind == MOUNT_RW && strcmp(m->source, m->target) == 0)
			strv_add(&setup->writable, m->target);

	/* /proc leads into every sandbox. */
	strv_add(&setup->unguarded, "/proc");
	strv_add(&setup->unguarded, plan->scratch);
	for (int kind = 0; kind < PATHS_KINDS; kind++) {
		AUTO_FREE char *dir = paths_of((enum paths_kind)kind, NULL, &ignored);
		AUTO_FREE char *real = dir ? realpath(dir, NULL) : NULL;

		if (real)
			strv_add(&setup->unguarded, real);
	}
}

void holds_host_set_up(struct guarded_tree *t, struct holds_setup setup)
{
	const struct session *s = t->session;
	const struct passwd *account = getpwuid(getuid());
	AUTO_FREE char *user = xstrdup(account ? account->pw_name : "");
	struct gathering g = { .tree = t, .user = user };
	struct hold_host_file files[FILES_MAX];
	AUTO_PROJECT struct project p = { 0 };

	project_find(s->workspace, &p);
	AUTO_FREE char *beside = paths_parent(p.top ? p.top : s->workspace);

	setup.home = s->plan.home;
	setup.user = user;
	setup.workspace = s->workspace;
	setup.beside = beside;
	setup.relayed = backend_copies(s->row);
	setup.git_dir = p.git_dir;
	/* The agent sees this one anyway, and its files change too often to be asked for. */
	for (size_t i = 0; p.top && guarded_at(s, i); i++)
		if (strcmp(guarded_at(s, i)->root, p.common_dir) == 0)
			setup.readable = p.common_dir;
	describe_reach(s, &setup);
	add_configs(s->plan.home, &setup.configs);
	strv_add_all(&g.paths, setup.configs.items);
	add_repositories_above(s->workspace, &g.paths);
	setup.files = files;
	setup.file_count = gather(&g, files);
	guarded_send(t, MESSAGE_AT(holds_setup, &setup));

	for (size_t i = 0; i < setup.file_count; i++) {
		free(files[i].path);
		free(files[i].text);
	}
	strv_free(&g.paths);
	strv_free(&setup.configs);
	strv_free(&setup.guarded);
	strv_free(&setup.writable);
	strv_free(&setup.unguarded);
}

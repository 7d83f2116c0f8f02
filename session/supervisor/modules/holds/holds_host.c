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

json_t *holds_host_file(const char *path)
{
	AUTO_FD int root = open("/", O_PATH | O_CLOEXEC);
	const char *name = paths_last(path);
	AUTO_BUF struct buf bytes = { 0 };
	AUTO_FREE char *text = NULL;
	struct err ignored;
	struct stat st;

	/* Opening a device can act, and reading in /proc can block. Neither has a size. */
	if (*path == '/' && lstat(path, &st) == 0 && S_ISREG(st.st_mode) && st.st_size)
		file_read_beneath(root, path + 1, CONFIG_MAX, &bytes, &ignored);
	if (!strcmp(name, "commondir") || !strcmp(name, "gitdir") ||
	    text_starts(buf_text(&bytes), "gitdir:"))
		text = xstrndup(buf_text(&bytes), PATH_MAX);
	else
		text = hold_settings_leads(buf_text(&bytes), bytes.len);
	return json_pack("{so so}", "path", js_text(path), "text", js_text(text));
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

/* What the guard is sure to ask for. It is told beforehand, so that no first write has to wait. */
static json_t *gather(struct gathering *g)
{
	json_t *files = json_array();
	struct stat st;

	for (size_t i = 0; i < g->paths.count; i++) {
		if (stat(g->paths.items[i], &st) < 0 || !S_ISREG(st.st_mode))
			continue;

		AUTO_FREE char *real = realpath(g->paths.items[i], NULL);
		AUTO_FREE char *dir = paths_parent(g->paths.items[i]);

		if (!real || paths_within(real, g->tree->target))
			continue;

		json_t *file = holds_host_file(real);
		AUTO_FREE char *text = js_bytes(json_object_get(file, "text"));

		js_set_int(file, "stamp", hold_host_stamp(&st));
		json_array_append_new(files, file);
		g->dir = dir;
		gitconfig_parse_exact(text, strlen(text), add_include, g);
	}
	return files;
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

static void add_path(json_t *config, const char *list, const char *path)
{
	if (!json_object_get(config, list))
		json_object_set_new(config, list, json_array());
	json_array_append_new(json_object_get(config, list), js_text(path));
}

static void describe_reach(const struct session *s, json_t *config)
{
	const struct launch *plan = &s->plan;
	const struct guarded_tree *t;
	struct err ignored;

	for (size_t i = 0; (t = guarded_at(s, i)); i++)
		if (t->writable)
			add_path(config, "guarded", t->target);
	add_path(config, "writable", s->workspace);
	for (const struct mount *m = plan->mounts; m < plan->mounts + plan->mount_count; m++)
		if (m->kind == MOUNT_RW && strcmp(m->source, m->target) == 0)
			add_path(config, "writable", m->target);

	/* /proc leads into every sandbox. */
	add_path(config, "unguarded", "/proc");
	add_path(config, "unguarded", plan->scratch);
	for (int kind = 0; kind < PATHS_KINDS; kind++) {
		AUTO_FREE char *dir = paths_of((enum paths_kind)kind, NULL, &ignored);
		AUTO_FREE char *real = dir ? realpath(dir, NULL) : NULL;

		if (real)
			add_path(config, "unguarded", real);
	}
}

json_t *holds_host_describe(const struct guarded_tree *t, json_t *may_read)
{
	const struct session *s = t->session;
	const struct passwd *account = getpwuid(getuid());
	AUTO_FREE char *user = xstrdup(account ? account->pw_name : "");
	struct gathering g = { .tree = t, .user = user };
	AUTO_PROJECT struct project p = { 0 };

	project_find(s->workspace, &p);
	add_configs(s->plan.home, &g.paths);

	AUTO_FREE char *beside = paths_parent(p.top ? p.top : s->workspace);
	json_t *config = json_pack("{so so so so so so}", "home", js_text(s->plan.home), "user",
				   js_text(user), "workspace", js_text(s->workspace), "beside",
				   js_text(beside), "git_dir", js_text(p.git_dir), "configs",
				   js_texts(g.paths.items));

	describe_reach(s, config);
	add_repositories_above(s->workspace, &g.paths);
	/* The agent sees this one anyway, and its files change too often to be asked for. */
	for (size_t i = 0; p.top && guarded_at(s, i); i++)
		if (strcmp(guarded_at(s, i)->root, p.common_dir) == 0)
			json_array_append_new(may_read, js_text(p.common_dir));
	json_object_set_new(config, "files", gather(&g));
	strv_free(&g.paths);
	return config;
}

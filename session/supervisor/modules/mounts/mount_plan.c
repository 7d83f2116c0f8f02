#include "session/supervisor/modules/mounts/mount_plan.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/records/folder.h"

enum { LINKS_MAX = 40 };

/* Below the home directory. Nothing in the first list is offered, nor a parent of either's. */
static const char *const credential_folders[] = {
	".ssh",    ".gnupg",         ".aws",       ".azure",          ".kube",
	".docker", ".config/gcloud", ".config/gh", ".password-store", ".local/share/keyrings",
};
static const char *const credential_files[] = {
	".cargo/credentials.toml",
	".claude/.credentials.json",
	".codex/auth.json",
	".gemini/oauth_creds.json",
	".pi/agent/auth.json",
	".local/share/opencode/auth.json",
	".cargo/credentials",
	".config/git/credentials",
	".npmrc",
	".pypirc",
	".netrc",
	".git-credentials",
};

/* `below` the home is at `within` the folder that the variable names. */
static const struct {
	const char *variable, *below, *within;
} moves[] = {
	{ "CLAUDE_CONFIG_DIR", "/.claude", "" },
	{ "CLAUDE_CONFIG_DIR", "/.claude.json", "/.claude.json" },
	{ "CODEX_HOME", "/.codex", "" },
	{ "GEMINI_CLI_HOME", "/.gemini", "/.gemini" },
	{ "PI_CODING_AGENT_DIR", "/.pi/agent", "" },
	{ "XDG_CONFIG_HOME", "/.config/opencode", "/opencode" },
	{ "XDG_DATA_HOME", "/.local/share/opencode", "/opencode" },
};

char *mount_plan_outside(const struct mount_plan *v, const char *path)
{
	const char *below = paths_within(path, v->home) ? path + strlen(v->home) : "";

	for (size_t i = 0; i < COUNT(moves); i++) {
		const char *folder = getenv(moves[i].variable);
		bool in_home = folder && text_starts(folder, "~/");

		if (!folder || (*folder != '/' && !in_home) || !paths_within(below, moves[i].below))
			continue;

		AUTO_FREE char *moved =
			xasprintf("%s%s%s%s", in_home ? v->home : "", folder + in_home,
				  moves[i].within, below + strlen(moves[i].below));
		char *tidy = paths_tidy(moved);

		return tidy ? tidy : mem_take(&moved);
	}
	return xstrdup(path);
}

bool mount_plan_writable(const struct mount_plan *v, const char *path)
{
	return paths_within_any(path, &v->writable);
}

bool mount_plan_owns(const struct mount_plan *v, const char *path)
{
	return paths_within_any(path, &v->own);
}

static bool has_home(const struct mount_plan *v, const char *name)
{
	AUTO_FREE char *home = xasprintf("%s/%s", v->homes, name);

	return access(home, F_OK) == 0;
}

static bool had_session(const struct mount_plan *v, const char *dir)
{
	AUTO_FREE char *path = xstrdup(dir);

	for (char *slash; (slash = strrchr(path, '/')); *slash = 0) {
		AUTO_FREE char *by_path = project_name_for(path), *by_identity = folder_name(path);

		if (has_home(v, by_path) || has_home(v, by_identity))
			return true;
	}
	return false;
}

bool mount_plan_exposed(const struct mount_plan *v, const char *real)
{
	return mount_plan_writable(v, real) || had_session(v, real);
}

bool mount_plan_untouched(const struct mount_plan *v)
{
	return !has_home(v, v->session->project) && !had_session(v, v->plan->workspace);
}

static void drop_last(struct buf *path)
{
	const char *slash = strrchr(buf_text(path), '/');

	if (slash)
		buf_resize(path, (size_t)(slash - path->data));
}

/* Steps to `name`. If that is a link, stays put and leaves its text in `link`. */
static int step(const struct mount_plan *v, struct buf *done, const char *name, char *link,
		struct err *e)
{
	*link = 0;
	if (strcmp(name, "..") == 0)
		drop_last(done);
	if (strcmp(name, "..") == 0 || strcmp(name, ".") == 0 || !*name)
		return 0;
	buf_printf(done, "/%s", name);
	if (paths_within_any(done->data, &v->remote))
		return err_set(e, EREMOTE, "%s", done->data);

	ssize_t size = readlink(done->data, link, PATH_MAX - 1);

	if (size < 0)
		return errno == EINVAL ? 0 : err_set(e, errno, "%s", done->data);
	link[size] = 0;
	drop_last(done);
	if (!mount_plan_exposed(v, buf_text(done)))
		return 0;
	err_set(e, 0, "%s/%s is a link that an agent could have changed; if you mean %s, name that",
		buf_text(done), name, link);
	e->code = EPERM;
	return -1;
}

char *mount_plan_resolve(const struct mount_plan *v, const char *path, struct err *e)
{
	AUTO_BUF struct buf done = { 0 };
	AUTO_FREE char *todo = xstrdup(path);
	char link[PATH_MAX];
	int links = 0;

	for (char *rest = todo, *name; (name = strsep(&rest, "/"));) {
		if (step(v, &done, name, link, e) < 0)
			return NULL;
		if (!*link)
			continue;
		if (++links > LINKS_MAX) {
			err_set(e, ELOOP, "%s", path);
			return NULL;
		}
		if (*link == '/')
			buf_free(&done);
		rest = xasprintf("%s/%s", link, rest ? rest : "");
		free(todo);
		todo = rest;
	}
	return xstrdup(done.len ? done.data : "/");
}

bool mount_plan_shows(const struct mount_plan *v, const char *path)
{
	const struct mount *m = launch_mount_over(v->plan, path);

	return (m && m->source && strcmp(m->source, m->target) == 0) || strv_has(&v->covered, path);
}

static void bind_alias(struct mount_plan *v, enum mount_kind kind, enum mount_role role,
		       const char *real, const char *spelled)
{
	AUTO_FREE char *alias = paths_tidy(spelled);
	const struct mount *over = alias ? launch_mount_over(v->plan, alias) : NULL;

	if (!alias || strcmp(alias, real) == 0)
		return;
	if (!over || over->kind == MOUNT_TMPFS || strcmp(over->target, v->home) == 0)
		launch_mount(v->plan, kind, role, real, alias);
}

void mount_plan_bind(struct mount_plan *v, enum mount_kind kind, enum mount_role role,
		     const char *real, const char *spelled)
{
	bind_alias(v, kind, role, real, spelled);
	launch_mount(v->plan, kind, role, real, real);
}

static void add_credential(struct mount_plan *v, const char *path)
{
	AUTO_FREE char *real = access(path, F_OK) == 0 ? realpath(path, NULL) : NULL;

	if (real)
		strv_add(&v->credentials, real);
}

static void find_credential(struct mount_plan *v, const char *below)
{
	AUTO_FREE char *path = xasprintf("%s/%s", v->home, below);
	AUTO_FREE char *moved = mount_plan_outside(v, path);

	add_credential(v, path);
	if (strcmp(moved, path) != 0)
		add_credential(v, moved);
}

void mount_plan_find_credentials(struct mount_plan *v)
{
	for (size_t i = 0; i < COUNT(credential_folders); i++)
		find_credential(v, credential_folders[i]);
	for (size_t i = 0; i < COUNT(credential_files); i++)
		find_credential(v, credential_files[i]);
}

bool mount_plan_credential(const struct mount_plan *v, const char *real)
{
	for (size_t i = 0; i < v->credentials.count; i++)
		if (paths_within(real, v->credentials.items[i]) ||
		    paths_within(v->credentials.items[i], real))
			return true;
	if (paths_within(v->home, real) || mount_plan_owns(v, real))
		return true;
	if (!paths_within(real, v->home))
		return paths_within(real, "/proc") || paths_within(real, "/sys") ||
		       paths_within(real, "/dev") || paths_within("/var/tmp", real) ||
		       strcmp(real, "/tmp") == 0 || strcmp(real, "/run") == 0;

	const char *below = real + strlen(v->home) + (v->home[1] ? 1 : 0);

	for (size_t i = 0; i < COUNT(credential_folders); i++)
		if (paths_within(below, credential_folders[i]) ||
		    paths_within(credential_folders[i], below))
			return true;
	for (size_t i = 0; i < COUNT(credential_files); i++)
		if (paths_within(credential_files[i], below))
			return true;
	return false;
}

char *mount_plan_offer(struct mount_plan *v, enum mount_role role, const char *path)
{
	struct err ignored;
	struct stat st;

	if (stat(path, &st) < 0 || (!S_ISDIR(st.st_mode) && !S_ISREG(st.st_mode)))
		return NULL;

	AUTO_FREE char *real = mount_plan_resolve(v, path, &ignored);

	if (!real || mount_plan_credential(v, real) || mount_plan_writable(v, real) ||
	    paths_within(v->plan->workspace, real))
		return NULL;
	if (!strv_has(&v->covered, real))
		bind_alias(v, MOUNT_RO, role, real, path);
	if (!mount_plan_shows(v, real))
		launch_mount(v->plan, MOUNT_RO, role, real, real);
	return mem_take(&real);
}

int mount_plan_write(struct mount_plan *v, const char *target, const char *text, struct err *e)
{
	AUTO_FREE char *path = xasprintf("%s/shown-%zu", v->plan->scratch, v->plan->mount_count);
	AUTO_FD int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0644);

	/* Whatever the umask: the sandbox may run as another user. */
	if (fd < 0 || fchmod(fd, 0644) < 0 || fd_write_all(fd, text, strlen(text)) < 0)
		return err_set(e, errno, "write %s", path);

	AUTO_FREE char *real = realpath(path, NULL);

	launch_mount(v->plan, MOUNT_RO, ROLE_SESSION, real ? real : path, target);
	return 0;
}

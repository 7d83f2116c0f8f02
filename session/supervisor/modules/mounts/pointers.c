/*
 * What the project borrows from elsewhere: another repository's objects, and the Python of a
 * virtual environment. Agents can write these pointers, so each has to predate them.
 */
#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/supervisor/modules/mounts/dotfiles.h"

enum { POINTER_FILE_MAX = 16 << 10, ALTERNATES_MAX = 32 };

static void read_lines(const char *dir, const char *name, struct strv *lines)
{
	AUTO_FD int fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO_BUF struct buf text = { 0 };

	if (fd >= 0 &&
	    file_read_beneath(fd, name, POINTER_FILE_MAX, &text, &(struct err){ 0 }) == 0)
		strv_split(lines, buf_text(&text), "\r\n");
}

static bool matches_any(const char *dir, const char *pattern)
{
	AUTO_FREE char *path = xasprintf("%s/%s", dir, pattern);
	glob_t found;
	bool any = glob(path, GLOB_NOSORT, NULL, &found) == 0;

	globfree(&found);
	return any;
}

/* Returns the directory without links, if it is now shown. */
static char *show_objects(struct mount_plan *v, const char *path)
{
	AUTO_FREE char *real = realpath(path, NULL);

	if (!real || mount_plan_shows(v, real))
		return mem_take(&real);

	char *shown = text_ends(real, "/objects") && matches_any(real, "../HEAD") &&
				      dotfiles_predates(v, real)
			      ? mount_plan_offer(v, ROLE_TOOLCHAIN, path)
			      : NULL;

	if (!shown)
		dotfiles_miss(v, "git borrows objects from %s; if you set that up, add --ro %s",
			      real, real);
	return shown;
}

static void show_alternates(struct mount_plan *v)
{
	AUTO_STRV struct strv stores = { 0 };

	strv_addf(&stores, "%s/objects", v->project.common_dir);
	for (size_t i = 0; i < stores.count && i < ALTERNATES_MAX; i++) {
		AUTO_STRV struct strv lines = { 0 };

		read_lines(stores.items[i], "info/alternates", &lines);
		for (size_t j = 0; j < lines.count && j < ALTERNATES_MAX; j++) {
			const char *line = lines.items[j];
			AUTO_FREE char *path = *line == '/'
						       ? xstrdup(line)
						       : xasprintf("%s/%s", stores.items[i], line);
			AUTO_FREE char *real = *line == '#' ? NULL : show_objects(v, path);

			if (real && !strv_has(&stores, real))
				strv_add(&stores, real);
		}
	}
}

/* The directory of the Python that made a virtual environment, or NULL. */
static char *python_home(const char *venv)
{
	AUTO_STRV struct strv lines = { 0 };

	read_lines(venv, "pyvenv.cfg", &lines);
	for (size_t i = 0; i < lines.count; i++) {
		char *value = lines.items[i];
		char *key = strsep(&value, "=");

		if (value && strcmp(text_trim(key), "home") == 0)
			return paths_tidy(text_trim(value));
	}
	return NULL;
}

/* Each directory of PATH, less its last part, and the two usual places. */
static void list_environments(const struct mount_plan *v, struct strv *out)
{
	AUTO_STRV struct strv dirs = { 0 };

	strv_split(&dirs, strv_getenv(&v->plan->env, "PATH"), ":");
	strv_addf(&dirs, "%s/.venv/bin", v->plan->workspace);
	strv_addf(&dirs, "%s/venv/bin", v->plan->workspace);
	for (size_t i = 0; i < dirs.count; i++) {
		AUTO_FREE char *venv = paths_parent(dirs.items[i]);

		if (*dirs.items[i] == '/' && !text_starts(venv, "/usr") && !strv_has(out, venv))
			strv_add(out, venv);
	}
}

void pointers_plan(struct mount_plan *v, struct strv *folders)
{
	AUTO_STRV struct strv venvs = { 0 };

	if (v->project.top)
		show_alternates(v);
	if (!v->plan->image)
		list_environments(v, &venvs);
	for (size_t i = 0; i < venvs.count; i++) {
		AUTO_FREE char *home = python_home(venvs.items[i]);
		AUTO_FREE char *real = home ? realpath(venvs.items[i], NULL) : NULL;

		if (!real)
			continue;
		strv_add(&v->environments, venvs.items[i]);
		if (*home == '/' && text_ends(home, "/bin") && !mount_plan_shows(v, home) &&
		    matches_any(home, "python*") &&
		    (!mount_plan_exposed(v, real) || dotfiles_predates(v, home)))
			strv_add(folders, home);
	}
}

/* A shell passes over a link that leads nowhere, and would run the next Python on PATH. */
static int stop_search(struct mount_plan *v, const char *venv, const char *why, struct err *e)
{
	AUTO_FREE char *bin = xasprintf("%s/bin", venv);
	AUTO_STRV struct strv dirs = { 0 }, search = { 0 };
	AUTO_BUF struct buf script = { 0 };

	strv_split(&dirs, strv_getenv(&v->plan->env, "PATH"), ":");
	if (!strv_has(&dirs, bin))
		return 0;
	for (size_t i = 0; i < dirs.count; i++) {
		strv_add(&search, dirs.items[i]);
		if (strcmp(dirs.items[i], bin) == 0)
			strv_add(&search, DOTFILES_FOLDER);
	}
	buf_puts(&script, "#!/bin/sh\necho bellglass: ");
	text_quote(&script, why);
	buf_puts(&script, " >&2\nexit 127\n");

	AUTO_FREE char *joined = strv_join(&search, ":");
	AUTO_FREE char *python = dotfiles_put(v, "python", script.data, e);
	AUTO_FREE char *python3 = dotfiles_put(v, "python3", script.data, e);

	strv_setenv(&v->plan->env, "PATH", joined);
	return python && python3 ? 0 : -1;
}

int pointers_check(struct mount_plan *v, struct err *e)
{
	for (size_t i = 0; i < v->environments.count; i++) {
		const char *venv = v->environments.items[i];
		AUTO_FREE char *python = xasprintf("%s/bin/python", venv);
		AUTO_FREE char *real = realpath(python, NULL);

		if (!real || mount_plan_shows(v, real))
			continue;

		AUTO_FREE char *bin = paths_parent(real), *prefix = paths_parent(bin);
		AUTO_FREE char *why =
			xasprintf("the Python of %s is not shown; if you chose it, add --ro %s",
				  venv, paths_within(v->home, prefix) ? real : prefix);

		dotfiles_miss(v, "%s", why);
		if (stop_search(v, venv, why, e) < 0)
			return -1;
	}
	return 0;
}

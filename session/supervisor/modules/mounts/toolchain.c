/*
 * The user's programs: each directory on PATH, with the parts of its installation that it needs.
 * Only subdirectories are named, because their parents (~/.local, ~/.cargo) also hold credentials.
 */
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/listing.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/supervisor/modules/mounts/mount_plan.h"

enum { PROGRAMS_MAX = 4096, FOLDERS_MAX = 256, SMALL_FILE = 64 << 10 };

/* Beside a directory of programs whose name is `folder`, show `parts` if `marker` is there too. */
static const struct layout {
	const char *folder, *marker, *parts;
} layouts[] = {
	{ "*bin", ".", "bin sbin lib lib64 libexec include share pyvenv.cfg" },
	{ "*bin", "conda-meta",
	  "conda-meta condabin envs etc ssl x86_64-conda-linux-gnu "
	  "aarch64-conda-linux-gnu" },
	{ "bin", "release", "release conf jmods" },               /* A JDK. */
	{ "bin", "pkg/tool", "go.env VERSION api misc pkg src" }, /* Go. */
	{ "bin", "Cellar", "Cellar opt etc" },                    /* Homebrew. */
	{ "bin", "tools/image", "tools layout.v3 layout.v4" },    /* Volta. */
	{ "bin", "boot", "boot conf" },                           /* Maven. */
	{ "shims", ".", "bin libexec plugins versions version installs pyenv.d rbenv.d" },
};

static bool exists_in(const char *dir, const char *name)
{
	AUTO_FREE char *path = xasprintf("%s/%s", dir, name);

	return access(path, F_OK) == 0;
}

/* A part that is a link could lead anywhere, so only one that stays in the prefix is shown. */
static void show_parts(struct mount_plan *v, const char *prefix, const char *names,
		       struct strv *todo)
{
	AUTO_STRV struct strv parts = { 0 };
	AUTO_FREE char *real_prefix = realpath(prefix, NULL);

	strv_split(&parts, names, " ");
	for (size_t i = 0; real_prefix && i < parts.count; i++) {
		AUTO_FREE char *path = xasprintf("%s/%s", prefix, parts.items[i]);
		AUTO_FREE char *real = access(path, F_OK) == 0 ? realpath(path, NULL) : NULL;

		if (!real || !paths_within(real, real_prefix))
			continue;
		free(mount_plan_offer(v, ROLE_TOOLCHAIN, path));
		if (todo && strcmp(parts.items[i], "bin") == 0)
			strv_add(todo, path);
	}
}

static char *user_path(const struct mount_plan *v, const char *variable, const char *below_home)
{
	const char *value = variable ? getenv(variable) : NULL;

	return value && *value == '/' ? xstrdup(value) : xasprintf("%s/%s", v->home, below_home);
}

/* mise's shims need its choice of versions, but the same file can set secret variables. */
static void show_mise_config(struct mount_plan *v)
{
	AUTO_FREE char *path = user_path(v, "MISE_GLOBAL_CONFIG_FILE", ".config/mise/config.toml");
	AUTO_BUF struct buf text = { 0 };
	struct err ignored;

	if (file_read(AT_FDCWD, path, SMALL_FILE, &text, &ignored) == 0 &&
	    !strstr(buf_text(&text), "[env") && !strstr(buf_text(&text), "env."))
		free(mount_plan_offer(v, ROLE_TOOLCHAIN, path));
}

/* What version managers keep away from their programs. */
static void show_managers(struct mount_plan *v, const char *dir)
{
	if (exists_in(dir, "rustup")) {
		AUTO_FREE char *rustup = user_path(v, "RUSTUP_HOME", ".rustup");

		show_parts(v, rustup, "toolchains settings.toml update-hashes", NULL);
	}
	if (exists_in(dir, "uv"))
		show_parts(v, v->home, ".local/share/uv/python", NULL);
	if (strcmp(paths_last(dir), "shims") == 0) {
		show_parts(v, v->home, ".tool-versions", NULL);
		show_mise_config(v);
	}
}

static void show_prefix(struct mount_plan *v, const char *dir, struct strv *todo)
{
	AUTO_FREE char *prefix = paths_parent(dir);
	AUTO_FREE char *real = realpath(prefix, NULL);

	if (!real || paths_within(v->home, real))
		return;
	if (strcmp(paths_last(dir), ".bin") == 0 && strcmp(paths_last(prefix), "node_modules") == 0)
		free(mount_plan_offer(v, ROLE_TOOLCHAIN, prefix));
	/* ~/.local/share holds every application's data, wherever it has been moved. */
	if (strcmp(paths_last(prefix), ".local") == 0) {
		show_parts(v, prefix, "lib libexec include share/man", NULL);
		return;
	}
	for (size_t i = 0; i < COUNT(layouts); i++)
		if (fnmatch(layouts[i].folder, paths_last(dir), FNM_PERIOD) == 0 &&
		    exists_in(prefix, layouts[i].marker))
			show_parts(v, prefix, layouts[i].parts, todo);
}

static bool is_program(const char *path)
{
	struct stat st;

	return stat(path, &st) == 0 && S_ISREG(st.st_mode) && (st.st_mode & 0111);
}

/* A program that lies outside what is shown: its package tree, its prefix, or just itself. */
static void show_program(struct mount_plan *v, const char *path, struct strv *todo)
{
	struct err ignored;
	AUTO_FREE char *real = is_program(path) ? mount_plan_resolve(v, path, &ignored) : NULL;

	if (!real || mount_plan_shows(v, real))
		return;

	const char *modules = strstr(real, "/node_modules/");
	AUTO_FREE char *dir = paths_parent(real);

	if (modules) {
		AUTO_FREE char *tree =
			xstrndup(real, (size_t)(modules - real) + strlen("/node_modules"));

		free(mount_plan_offer(v, ROLE_TOOLCHAIN, tree));
	} else if (strcmp(paths_last(dir), "bin") == 0) {
		strv_add(todo, dir);
	} else {
		free(mount_plan_offer(v, ROLE_TOOLCHAIN, real));
	}
}

/* Installers link programs into a directory on PATH from where they really are. */
static void follow_links(struct mount_plan *v, const char *dir, struct strv *todo)
{
	AUTO_STRV struct strv links = { 0 };
	char text[PATH_MAX];

	listing_add(dir, DT_LNK, PROGRAMS_MAX, &links);
	for (size_t i = 0; i < links.count; i++) {
		ssize_t size = readlink(links.items[i], text, sizeof text);

		if (size > 0 && memchr(text, '/', (size_t)size))
			show_program(v, links.items[i], todo);
	}
}

static bool is_system(const struct mount_plan *v, const char *path)
{
	const struct mount *over = launch_mount_over(v->plan, path);

	return over && over->role == ROLE_SYSTEM;
}

static void show_folder(struct mount_plan *v, const char *dir, struct strv *todo)
{
	/* Windows' own PATH under WSL is long, slow to read and of no use inside. */
	if (*dir != '/' || fnmatch("/mnt/[a-z]/*", dir, 0) == 0 || strv_has(&v->scanned, dir))
		return;
	strv_add(&v->scanned, dir);
	if (is_system(v, dir)) {
		show_managers(v, dir);
		if (text_starts(dir, "/usr/local/"))
			follow_links(v, dir, todo);
		return;
	}

	AUTO_FREE char *real = mount_plan_offer(v, ROLE_TOOLCHAIN, dir);

	if (!real)
		return;
	strv_add(todo, real);
	show_prefix(v, dir, todo);
	show_managers(v, dir);
	follow_links(v, dir, todo);
}

/* A script may name an interpreter that is on nobody's PATH, as a virtual environment's do. */
static void add_interpreter(struct mount_plan *v, const char *script)
{
	AUTO_FD int fd = is_program(script) ? open(script, O_RDONLY | O_CLOEXEC) : -1;
	AUTO_FREE char *real = realpath(script, NULL);
	char head[256] = { 0 };

	if (fd < 0 || !real || mount_plan_writable(v, real) ||
	    read(fd, head, sizeof head - 1) < 0 || !text_starts(head, "#!"))
		return;

	char *name = head + 2 + strspn(head + 2, " \t");

	name[strcspn(name, " \t\n")] = 0;
	if (*name == '/' && !strv_has(&v->programs, name))
		strv_add(&v->programs, name);
}

static bool is_exposed(const struct mount_plan *v, const char *path)
{
	AUTO_FREE char *real = realpath(path, NULL);

	return !real || mount_plan_exposed(v, real);
}

/* People's own scripts. Other directories are too long to read at each start. */
static void add_scripts(struct mount_plan *v, const struct strv *search)
{
	static const char *const folders[] = { "bin", ".local/bin" };
	AUTO_STRV struct strv scripts = { 0 };

	for (size_t i = 0; i < COUNT(folders); i++) {
		AUTO_FREE char *dir = xasprintf("%s/%s", v->home, folders[i]);

		if (strv_has(search, dir) && !is_exposed(v, dir))
			listing_add(dir, DT_REG, FOLDERS_MAX, &scripts);
	}
	for (size_t i = 0; i < scripts.count; i++)
		add_interpreter(v, scripts.items[i]);
}

/* Only a directory whose name says what it holds is shown, since a project's may hold secrets. */
static void show_search_paths(struct mount_plan *v)
{
	static const char *const variables[] = {
		"CPATH",         "C_INCLUDE_PATH",  "CPLUS_INCLUDE_PATH",
		"LIBRARY_PATH",  "LD_LIBRARY_PATH", "PKG_CONFIG_PATH",
		"MANPATH",       "LOCPATH",         "TERMINFO",
		"TERMINFO_DIRS", "TZDIR",           "PERL5LIB",
	};
	static const char names[] =
		"@(include|lib|lib64|pkgconfig|man|?(.)locale?(s)|?(.)terminfo|zoneinfo|perl5)";
	AUTO_STRV struct strv dirs = { 0 };

	for (size_t i = 0; i < COUNT(variables); i++) {
		const char *value = strv_getenv(&v->plan->env, variables[i]);

		strv_split(&dirs, value ? value : "", ":");
	}
	for (size_t i = 0; i < dirs.count; i++) {
		AUTO_FREE char *dir = *dirs.items[i] == '/' ? paths_tidy(dirs.items[i]) : NULL;

		if (!dir || is_system(v, dir) || fnmatch(names, paths_last(dir), FNM_EXTMATCH) != 0)
			continue;

		AUTO_FREE char *parent = paths_parent(dir), *prefix = paths_parent(parent);

		if (text_ends(dir, "/pkgconfig"))
			show_parts(v, prefix, "lib lib64 include", NULL);
		free(mount_plan_offer(v, ROLE_TOOLCHAIN, dir));
	}
}

static void mention_missing(struct mount_plan *v, const char *program)
{
	AUTO_FREE char *real = is_program(program) ? realpath(program, NULL) : NULL;

	if (real && !mount_plan_shows(v, real))
		session_notice(v->session, "%s is not shown in the sandbox; to run it, add --ro %s",
			       real, real);
}

static bool image_has_command(const struct mount_plan *v)
{
	const char *name = v->session->command.items[0];
	AUTO_STRV struct strv dirs = { 0 };
	struct stat st;

	/* It cannot be told, and the host's would have to be uploaded for each session. */
	if (backend_elsewhere(v->session->row))
		return true;
	strv_split(&dirs, strchr(name, '/') ? "/" : strv_getenv(&v->plan->env, "PATH"), ":");
	for (size_t i = 0; i < dirs.count; i++) {
		AUTO_FREE char *path = xasprintf("%s/%s/%s", v->plan->image, dirs.items[i], name);

		if (lstat(path, &st) == 0)
			return true;
	}
	return false;
}

/* An image brings its own tools. Of the user's, it gets only a command that it lacks. */
static void keep_command_alone(struct mount_plan *v, const char *command, struct strv *todo)
{
	AUTO_FREE char *dir = command ? paths_parent(command) : NULL;

	strv_free(todo);
	if (!dir || is_system(v, dir) || strchr(v->session->command.items[0], '/'))
		return;

	AUTO_FREE char *search = xasprintf("%s:%s", strv_getenv(&v->plan->env, "PATH"), dir);

	strv_setenv(&v->plan->env, "PATH", search);
	strv_add(todo, dir);
}

void toolchain_plan(struct mount_plan *v)
{
	AUTO_STRV struct strv todo = { 0 };
	const char *search = v->plan->image ? getenv("PATH") : strv_getenv(&v->plan->env, "PATH");

	strv_split(&todo, search ? search : "", ":");
	const char *name = v->session->command.count ? v->session->command.items[0] : "";

	AUTO_FREE char *command =
		v->plan->image && image_has_command(v)
			? NULL
			: launch_find_command(v->plan, name, search ? search : "");

	if (v->plan->image)
		keep_command_alone(v, command, &todo);
	if (command)
		strv_add(&v->programs, command);
	for (size_t i = 0, count = v->programs.count; i < count; i++)
		if ((command && i + 1 == count) || !is_exposed(v, v->programs.items[i]))
			add_interpreter(v, v->programs.items[i]);
	pointers_plan(v, &todo);
	if (!v->plan->image) {
		add_scripts(v, &todo);
		show_search_paths(v);
	}
	for (size_t i = 0; i < v->programs.count; i++) {
		AUTO_FREE char *dir = paths_parent(v->programs.items[i]);

		/* A virtual environment's python is a link, and needs what lies beside the link. */
		if (exists_in(dir, "../pyvenv.cfg"))
			strv_add(&todo, dir);
		show_program(v, v->programs.items[i], &todo);
	}
	for (size_t i = 0; i < todo.count && i < FOLDERS_MAX; i++) {
		AUTO_FREE char *dir = xstrdup(todo.items[i]);

		while (dir[1] && text_ends(dir, "/"))
			dir[strlen(dir) - 1] = 0;
		show_folder(v, dir, &todo);
	}
	/* Each must also be there by the name that it was given, which may be a link. */
	for (size_t i = 0; i < v->programs.count; i++) {
		if (is_program(v->programs.items[i]))
			free(mount_plan_offer(v, ROLE_TOOLCHAIN, v->programs.items[i]));
		mention_missing(v, v->programs.items[i]);
	}
}

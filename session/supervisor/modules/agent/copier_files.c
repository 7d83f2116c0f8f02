/* The agent's instructions, skills and hooks, and the files that its settings point to. */
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/policy/mask.h"
#include "session/records/private_home.h"
#include "session/supervisor/modules/agent/copier.h"

enum { FILES_MAX = 8192, DEPTH_MAX = 16 };

static const char *const script_endings[] = { ".sh",  ".bash", ".zsh", ".py", ".js", ".mjs",
					      ".cjs", ".ts",   ".rb",  ".pl", ".jq", ".md" };

static char *resolve(const struct copier *c, const char *path)
{
	struct err why;
	AUTO_FREE char *real = mount_plan_resolve(c->v, path, &why);

	if (!real && why.code == EPERM)
		dotfiles_miss(c->v, "%s is left out: %s", path, why.text);
	if (!real || dotfiles_hidden(c->v, real))
		return NULL;
	if (!mount_plan_credential(c->v, real))
		return mem_take(&real);
	dotfiles_miss(c->v, "%s is left out: it leads to credentials", path);
	return NULL;
}

static void link_to(const struct copier *c, const char *path, const char *real)
{
	struct err ignored;
	AUTO_FD int dir = private_home_open_parent(c->home, path + strlen(c->v->home), &ignored);

	if (symlinkat(real, dir, paths_last(path)) < 0 && errno != EEXIST)
		dotfiles_miss(c->v, "%s is left out: %s", path, strerror(errno));
}

char *copier_resolve(const struct copier *c, const char *path)
{
	AUTO_FREE char *outside = mount_plan_outside(c->v, path);
	AUTO_FREE char *real = home_has_room(c->v, path) ? resolve(c, outside) : NULL;

	if (!real || !mount_plan_writable(c->v, real))
		return mem_take(&real);
	/* It leads into the workspace, whose files the agent has already. */
	link_to(c, path, real);
	return NULL;
}

static int read_masked(const struct copier *c, const char *real, const char *path, struct buf *out,
		       struct err *e)
{
	AUTO_FD int root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (file_read_beneath(root, real + 1, MASK_SIZE_MAX, out, e) < 0)
		return -1;
	if (!out->len || !dotfiles_blot_file(real, out->data, out->len))
		return 0;
	dotfiles_miss(c->v, "%s has placeholders for its secrets inside", path);
	return 1;
}

static int write_copy(const struct copier *c, const char *path, const struct buf *bytes,
		      mode_t mode, struct err *e)
{
	AUTO_FD int dir = private_home_open_parent(c->home, path + strlen(c->v->home), e);
	const char *name = paths_last(path);

	if (dir < 0 || file_remove_tree(dir, name, e) < 0)
		return -1;

	AUTO_FD int fd = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
				(mode & 0755) | S_IRUSR | S_IWUSR);

	if (fd < 0 || fd_write_all(fd, buf_text(bytes), bytes->len) < 0)
		return err_set(e, errno, "copy it");
	return 0;
}

static void copy_file(const struct copier *c, const char *real, const char *path, mode_t mode)
{
	AUTO_BUF struct buf bytes = { 0 };
	struct err e;

	if (read_masked(c, real, path, &bytes, &e) < 0 || write_copy(c, path, &bytes, mode, &e) < 0)
		dotfiles_miss(c->v, "%s is left out: %s", path, e.text);
}

static bool is_script(const char *name, const char *path)
{
	for (size_t i = 0; i < COUNT(script_endings); i++)
		if (text_ends(name, script_endings[i]))
			return true;
	return dotfiles_is_program(path);
}

/*
 * People link whole skills, or single scripts, in from their dotfiles. Any other link may have come
 * with somebody else's skill, so it stays a link, and leads only to what is inside anyway.
 */
static bool stays_a_link(const struct copier *c, const char *path, int depth)
{
	AUTO_FREE char *outside = mount_plan_outside(c->v, path);
	char text[PATH_MAX] = "";
	struct stat st;

	if (depth < 2 || readlink(outside, text, sizeof text - 1) < 0 ||
	    (stat(outside, &st) == 0 && S_ISREG(st.st_mode) && is_script(text, outside)))
		return false;
	link_to(c, path, text);
	return true;
}

/* Other people's packages and large assets are not searched in the workspace either. */
static bool is_bulk(const char *path, const struct stat *st)
{
	if (S_ISDIR(st->st_mode))
		return dotfiles_is_packages(paths_last(path));
	return st->st_size > MASK_SIZE_MAX && !mask_formats_by_name(path);
}

static void show_bulk(const struct copier *c, const char *path)
{
	AUTO_FREE char *outside = mount_plan_outside(c->v, path);

	free(dotfiles_show(c->v, ROLE_HOME, outside, path, DOTFILES_INSTALLED));
}

/* NOLINTNEXTLINE(misc-no-recursion): to DEPTH_MAX. */
static void copy_any(struct copier *c, const char *path, int depth)
{
	AUTO_FREE char *real = c->files > FILES_MAX || stays_a_link(c, path, depth)
				       ? NULL
				       : copier_resolve(c, path);
	AUTO_STRV struct strv names = { 0 };
	struct stat st;

	if (!real || stat(real, &st) < 0 || depth > DEPTH_MAX)
		return;
	if (++c->files > FILES_MAX)
		dotfiles_miss(c->v, "%s and what follows is left out: that is over %d files", path,
			      FILES_MAX);
	else if (is_bulk(path, &st))
		show_bulk(c, path);
	else if (S_ISREG(st.st_mode))
		copy_file(c, real, path, st.st_mode);
	else if (S_ISDIR(st.st_mode))
		dir_list_path(real, &names);
	for (size_t i = 0; i < names.count; i++) {
		AUTO_FREE char *item = xasprintf("%s/%s", path, names.items[i]);

		if (strcmp(names.items[i], ".git") != 0)
			copy_any(c, item, depth + 1);
	}
}

void copier_tree(struct copier *c, const char *below)
{
	AUTO_FREE char *path = xasprintf("%s/%s", c->v->home, below);

	if (paths_within_any(below, &c->done))
		return;
	strv_add(&c->done, below);
	copy_any(c, path, 0);
}

/* A script among the agent's own files comes with its folder, where its libraries are. */
static bool copy_from_own_folder(struct copier *c, const char *below)
{
	const char *slash = strrchr(c->file, '/');
	size_t size = slash ? (size_t)(slash - c->file) + 1 : 0;

	if (!size || strncmp(below, c->file, size) != 0)
		return false;

	AUTO_FREE char *top = xstrndup(below, size + strcspn(below + size, "/"));
	const struct settings *settings = c->v->session->settings;

	if (!settings_has(settings, "home.show", top) && !settings_has(settings, "home.keep", top))
		copier_tree(c, top);
	return true;
}

/* Shows it read-only. One that holds a secret can only come as a copy in the home. */
static void show(const struct copier *c, const char *real, const char *path, const struct stat *st)
{
	AUTO_BUF struct buf bytes = { 0 };
	bool is_file = S_ISREG(st->st_mode);
	struct err e = { .text = "it holds a secret" };

	if (is_file && read_masked(c, real, path, &bytes, &e) > 0) {
		if (!paths_within(path, c->v->home) ||
		    write_copy(c, path, &bytes, st->st_mode, &e) < 0)
			dotfiles_miss(c->v, "%s is left out: %s", path, e.text);
	} else if (is_file && (st->st_mode & S_IXUSR)) {
		strv_add(&c->v->programs, path);
	} else {
		free(dotfiles_show(c->v, ROLE_HOME, path, NULL, DOTFILES_WRITTEN));
	}
}

/* An agent may have edited the user's dotfiles, and must not choose what comes in. */
static bool settings_are_exposed(const struct copier *c)
{
	AUTO_FREE char *path = xasprintf("%s/%s", c->v->home, c->file);
	AUTO_FREE char *outside = mount_plan_outside(c->v, path), *real = realpath(outside, NULL);

	return !real || mount_plan_exposed(c->v, real);
}

static void follow_path(struct copier *c, const char *named, bool is_command)
{
	AUTO_FREE char *outside = mount_plan_outside(c->v, named);
	/* What the agent's folder lacks after a move is an ordinary file at the old place. */
	bool follows_move = strcmp(outside, named) == 0 || access(outside, F_OK) == 0;
	const char *path = follows_move ? outside : named;
	const char *below =
		follows_move && paths_within(named, c->v->home) ? named + strlen(c->v->home) : NULL;
	struct stat st;

	/* A command also names the folders that it works in, and devices. */
	if (stat(path, &st) < 0 || !(S_ISREG(st.st_mode) || (S_ISDIR(st.st_mode) && !is_command)) ||
	    mount_plan_shows(c->v, named))
		return;

	AUTO_FREE char *real = resolve(c, path);

	if (!real)
		return;
	/* A file of data could be a bare password, which nothing tells from other text. */
	if (is_command && !is_script(path, path)) {
		dotfiles_miss(
			c->v,
			"a command in ~/%s uses %s, which is no script; to show it, add --ro %s",
			c->file, path, path);
		return;
	}
	if (below && *below && copy_from_own_folder(c, below + 1))
		return;
	if (!mount_plan_writable(c->v, real) && settings_are_exposed(c))
		dotfiles_miss(c->v,
			      "~/%s names %s, which is not shown; if it is safe to, add --ro %s",
			      c->file, path, path);
	else if (below && *below &&
		 (S_ISDIR(st.st_mode) || mount_plan_writable(c->v, real) ||
		  strcmp(path, named) != 0))
		copier_tree(c, below + 1);
	else if (!mount_plan_writable(c->v, real))
		show(c, real, path, &st);
}

/* A relative path starts from the settings' folder, or in a command from the workspace. */
static void follow_word(struct copier *c, const char *word, bool is_command)
{
	static const char *const homes[] = { "~/", "$HOME/", "${HOME}/" };
	const char *spelled = getenv("HOME");
	AUTO_FREE char *file = xasprintf("%s/%s", c->v->home, c->file);
	AUTO_FREE char *folder = paths_parent(file);
	AUTO_FREE char *path = NULL;

	for (size_t i = 0; !path && i < COUNT(homes); i++)
		if (text_starts(word, homes[i]))
			path = xasprintf("%s/%s", c->v->home, word + strlen(homes[i]));
	if (!path && spelled && *spelled == '/' && paths_within(word, spelled))
		path = xasprintf("%s/%s", c->v->home, word + strlen(spelled));
	if (!path && (*word == '/' || (*word && !is_command)))
		path = xasprintf("%s/%s", *word == '/' ? "" : folder, word);

	AUTO_FREE char *tidy = path ? paths_tidy(path) : NULL;

	if (tidy)
		follow_path(c, tidy, is_command);
}

void copier_follow(struct copier *c, const char *text, bool is_command)
{
	AUTO_BUF struct buf word = { 0 };
	AUTO_STRV struct strv words = { 0 };
	char quote = 0;

	if (!is_command && text_starts(text, "{file:"))
		buf_add(&word, text + strlen("{file:"), strlen(text) - strlen("{file:}"));
	else if (!is_command)
		buf_puts(&word, text + (text_starts(text, "file://") ? strlen("file://") : 0));
	for (const char *at = text; is_command && *at; at++) {
		if (quote ? *at == quote : *at == '"' || *at == '\'') {
			quote = quote ? '\0' : *at;
		} else if (!quote && strchr(" \t\n;|&()<>`=", *at)) {
			strv_add(&words, buf_text(&word));
			buf_free(&word);
		} else {
			at += *at == '\\' && at[1] && !quote;
			buf_putc(&word, *at);
		}
	}
	strv_add(&words, buf_text(&word));
	/* An argument in a list may have spaces, and one for `sh -c` has words of its own. */
	if (is_command && !strv_has(&words, text))
		strv_add(&words, text);
	for (size_t i = 0, count = words.count; i < count; i++) {
		AUTO_FREE char *each = xstrdup(words.items[i]);

		if (is_command && strchr(each, ' ') && strcmp(each, text) != 0)
			strv_split(&words, each, " ;|&");
	}
	for (size_t i = 0; i < words.count; i++)
		follow_word(c, words.items[i], is_command);
}

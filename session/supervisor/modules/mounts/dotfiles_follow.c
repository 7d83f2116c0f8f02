/* Showing what the user's configuration points to. */
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/policy/mask.h"
#include "session/supervisor/modules/mounts/dotfiles.h"

enum { WORDS_MAX = 64 };

/* An agent may have edited the user's dotfiles. Then the name must say what it is. */
static bool may_follow(const struct mount_plan *v, const char *origin, const char *path)
{
	return !mount_plan_exposed(v, origin) ||
	       fnmatch("@(*ignore*|*exclude*|?(*[-_.]|*git)hooks*|*message?([-_.]*))",
		       paths_last(path), FNM_EXTMATCH) == 0;
}

/* A link that is shown may lead to what is not. */
static bool is_inside(const struct mount_plan *v, const char *path)
{
	AUTO_FREE char *real = realpath(path, NULL);

	return !real || strcmp(real, "/dev/null") == 0 ||
	       (mount_plan_shows(v, real) && mount_plan_shows(v, path));
}

/* A file that is shown is the real one, and cannot be masked. */
static bool holds_secret(const char *path)
{
	AUTO_MASK_FOUND struct mask_found found = { 0 };
	AUTO_BUF struct buf text = { 0 };
	struct stat st;

	if (stat(path, &st) < 0 || !S_ISREG(st.st_mode) || st.st_size > MASK_SIZE_MAX ||
	    file_read(AT_FDCWD, path, MASK_SIZE_MAX, &text, &(struct err){ 0 }) < 0 ||
	    strlen(buf_text(&text)) < text.len)
		return false;
	mask_find(MASK_SETTINGS, buf_text(&text), text.len, NULL, &found);
	for (size_t i = 0; i < found.count; i++)
		if (mask_is_literal(&found.values[i], text.data))
			return true;
	return false;
}

bool dotfiles_is_program(const char *path)
{
	AUTO_FD int fd =
		access(path, X_OK) == 0 ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
	char head[sizeof "\177ELF"] = "";

	return fd >= 0 && read(fd, head, sizeof head - 1) > 0 &&
	       (text_starts(head, "#!") || text_starts(head, "\177ELF"));
}

/* A folder of packages has checksums, and may be vast. */
static char *show(struct mount_plan *v, const char *key, const char *path)
{
	return fnmatch("@(core.hookspath|init.templatedir)", key, FNM_EXTMATCH | FNM_CASEFOLD) == 0
		       ? dotfiles_show(v, ROLE_TOOLCHAIN, path, NULL, DOTFILES_WRITTEN)
		       : mount_plan_offer(v, ROLE_TOOLCHAIN, path);
}

bool dotfiles_path(struct mount_plan *v, const char *origin, const char *key, const char *value)
{
	AUTO_FREE char *path = dotfiles_expand(v, value);

	if (!path || is_inside(v, path))
		return true;

	AUTO_FREE char *real =
		may_follow(v, origin, path) && !holds_secret(path) ? show(v, key, path) : NULL;

	if (!real)
		dotfiles_miss(v, "%s names %s, which is not shown; if it is safe to, add --ro %s",
			      key, path, path);
	return real;
}

/* Any other argument could be a key. */
void dotfiles_command(struct mount_plan *v, const char *origin, const char *command)
{
	AUTO_STRV struct strv words = { 0 };
	struct stat st;

	strv_split(&words, command, " \t\n\"'!;|&()<>[],=");
	for (size_t i = 0; i < words.count && i < WORDS_MAX; i++) {
		AUTO_FREE char *path = dotfiles_expand(v, words.items[i]);

		if (!path || stat(path, &st) < 0 || !S_ISREG(st.st_mode) || is_inside(v, path))
			continue;
		if (dotfiles_is_program(path) ||
		    fnmatch("*.@(sh|py|pl|rb|js|cjs|mjs|jar)", path, FNM_EXTMATCH) == 0) {
			if (dotfiles_path(v, origin, "your configuration", path))
				strv_add(&v->programs, path);
		} else if (st.st_mode & S_IXUSR) {
			dotfiles_miss(v, "%s is not shown; if it is a script, start it with #!",
				      path);
		}
	}
}

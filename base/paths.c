#include "base/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buf.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"

static const struct {
	const char *variable, *in_home;
} kinds[PATHS_KINDS] = {
	[PATHS_CONFIG] = { "XDG_CONFIG_HOME", ".config" },
	[PATHS_DATA] = { "XDG_DATA_HOME", ".local/share" },
	[PATHS_STATE] = { "XDG_STATE_HOME", ".local/state" },
	[PATHS_CACHE] = { "XDG_CACHE_HOME", ".cache" },
	[PATHS_RUNTIME] = { "XDG_RUNTIME_DIR", NULL },
};

/* The XDG specification says to ignore a relative path. */
static const char *absolute_variable(const char *name)
{
	const char *value = getenv(name);

	return value && value[0] == '/' ? value : NULL;
}

char *paths_home(struct err *e)
{
	const char *home = absolute_variable("HOME");
	const struct passwd *user = home ? NULL : getpwuid(geteuid());

	if (home || user)
		return xstrdup(home ? home : user->pw_dir);
	err_set(e, 0, "cannot find your home directory; set HOME");
	return NULL;
}

static bool is_own_directory(const char *path)
{
	struct stat st;

	return stat(path, &st) == 0 && S_ISDIR(st.st_mode) && st.st_uid == geteuid();
}

static char *root_of(enum paths_kind kind, struct err *e)
{
	const char *set = absolute_variable(kinds[kind].variable);

	/*
	 * su and sudo leave another user's XDG_RUNTIME_DIR set. /tmp would be anyone's to squat in.
	 */
	if (kind == PATHS_RUNTIME && (!set || !is_own_directory(set)))
		return paths_of(PATHS_STATE, "run", e);
	if (set)
		return xasprintf("%s/bellglass", set);
	AUTO_FREE char *home = paths_home(e);
	return home ? xasprintf("%s/%s/bellglass", home, kinds[kind].in_home) : NULL;
}

char *paths_of(enum paths_kind kind, const char *below, struct err *e)
{
	AUTO_FREE char *root = root_of(kind, e);

	return root && below ? xasprintf("%s/%s", root, below) : mem_take(&root);
}

char *paths_make(enum paths_kind kind, const char *below, struct err *e)
{
	AUTO_FREE char *path = paths_of(kind, below, e);
	struct stat st;

	if (!path || file_make_dirs(AT_FDCWD, path, 0700, e) < 0)
		return NULL;
	if (stat(path, &st) < 0 || !S_ISDIR(st.st_mode) || st.st_uid != geteuid()) {
		err_set(e, 0, "%s is not a directory of your own; move it, or set HOME or %s", path,
			kinds[kind].variable);
		return NULL;
	}
	if (st.st_mode & 077 && chmod(path, 0700) < 0) {
		err_set(e, errno, "make %s private", path);
		return NULL;
	}
	return mem_take(&path);
}

/* The first of `places`, which are relative to this program's folder, that holds name. */
static char *beside_program(const char *const places[], const char *name, struct err *e)
{
	char self[PATH_MAX] = "";

	if (readlink("/proc/self/exe", self, sizeof self - 1) < 0) {
		err_set(e, errno, "find this program through /proc/self/exe");
		return NULL;
	}
	AUTO_FREE char *folder = paths_parent(self);
	if (text_ends(folder, "/libexec/bellglass")) /* Looks from where the client is. */
		folder[strlen(folder) - strlen("/bellglass")] = '\0';
	for (size_t i = 0; places[i]; i++) {
		AUTO_FREE char *path = xasprintf("%s/%s/%s", folder, places[i], name);
		char *found = realpath(path, NULL);

		if (found)
			return found;
	}
	err_set(e, 0, "%s is missing beside %s; build or install bellglass again", name, self);
	e->code = ENOENT;
	return NULL;
}

char *paths_shipped(const char *name, struct err *e)
{
	static const char *const installed[] = { "../share/bellglass", NULL };
	static const char *const built[] = { "source", NULL };
	char *found = beside_program(built, name, e);

	if (found)
		return found;
	return beside_program(installed,
			      text_starts(name, "share/") ? name + strlen("share/") : name, e);
}

char *paths_program(const char *name, struct err *e)
{
	static const char *const places[] = { "../libexec/bellglass", ".", NULL };

	return beside_program(places, name, e);
}

bool paths_within(const char *path, const char *dir)
{
	size_t len = strlen(dir);

	while (len > 0 && dir[len - 1] == '/')
		len--;
	return strncmp(path, dir, len) == 0 && (path[len] == '/' || path[len] == '\0');
}

bool paths_within_any(const char *path, const struct strv *dirs)
{
	for (size_t i = 0; dirs && i < dirs->count; i++)
		if (paths_within(path, dirs->items[i]))
			return true;
	return false;
}

const char *paths_last(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

char *paths_parent(const char *path)
{
	const char *slash = strrchr(path, '/');

	if (!slash)
		return xstrdup(".");
	return xstrndup(path, slash == path ? 1 : (size_t)(slash - path));
}

char *paths_tidy(const char *path)
{
	AUTO_STRV struct strv parts = { 0 };
	AUTO_BUF struct buf out = { 0 };

	strv_split(&parts, path, "/");
	for (size_t i = 0; i < parts.count; i++)
		if (strcmp(parts.items[i], ".") != 0)
			buf_printf(&out, "/%s", parts.items[i]);
	return out.len && !strv_has(&parts, "..") ? buf_take(&out) : NULL;
}

/* Choosing host programs, and their environment, so that no agent has a say in what runs. */
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/child.h"
#include "base/mem.h"
#include "base/paths.h"

#define SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

enum { LINKS_MAX = 40 };

/* Each names directories or files, with colons between, that a program loads code from. */
static const char *const code_variables[] = {
	"BASH_ENV",      "CLASSPATH",      "GCONV_PATH",      "GEM_HOME",   "GEM_PATH",
	"GIT_EXEC_PATH", "LD_AUDIT",       "LD_LIBRARY_PATH", "LD_PRELOAD", "NODE_PATH",
	"PERL5LIB",      "PERLLIB",        "PYTHONHOME",      "PYTHONPATH", "PYTHONPYCACHEPREFIX",
	"PYTHONSTARTUP", "PYTHONUSERBASE", "RUBYLIB",         "ZDOTDIR",
};

static void (*list_distrusted)(struct strv *dirs);

struct suspects {
	const struct strv *writable;
	struct strv distrusted;
	bool listed;
};

static void suspects_free(struct suspects *s)
{
	strv_free(&s->distrusted);
}
#define AUTO_SUSPECTS __attribute__((cleanup(suspects_free)))

void child_distrust(void (*list)(struct strv *dirs))
{
	list_distrusted = list;
}

/* Puts the parts of a path in front of those that are still to be walked. */
static void prepend_parts(struct strv *parts, const char *path)
{
	struct strv all = { 0 };

	strv_split(&all, path, "/");
	for (size_t i = 0; i < parts->count; i++)
		strv_add(&all, parts->items[i]);
	strv_free(parts);
	*parts = all;
}

/*
 * Adds each name that the kernel looks at on its way along an absolute path. The end alone would
 * not do: a link on the way can be changed. False if the links never end.
 */
static bool list_steps(const char *path, struct strv *steps)
{
	AUTO_STRV struct strv parts = { 0 };
	AUTO_FREE char *at = xstrdup("/");
	char target[PATH_MAX];
	int links = 0;

	for (prepend_parts(&parts, path); parts.count && links <= LINKS_MAX;) {
		const char *part = parts.items[0];
		AUTO_FREE char *next = strcmp(part, "..") == 0 ? paths_parent(at)
				       : strcmp(part, ".") == 0
					       ? xstrdup(at)
					       : xasprintf("%s/%s", at[1] ? at : "", part);
		ssize_t length = readlink(next, target, sizeof target - 1);

		strv_add(steps, next);
		strv_remove(&parts, 0);
		if (length > 0) {
			target[length] = '\0';
			prepend_parts(&parts, target);
			links++;
		}
		if (length <= 0 || *target == '/') {
			free(at);
			at = length <= 0 ? mem_take(&next) : xstrdup("/");
		}
	}
	return links <= LINKS_MAX;
}

/* Whether packages install at or below this path. */
static bool is_packaged(const char *path)
{
	static const char *const places[] = {
		"/usr/local/sbin", "/usr/local/bin", "/usr/sbin",
		"/usr/bin",        "/sbin",          "/bin",
		"/usr/lib",        "/usr/libexec",   "/etc/alternatives",
	};

	for (size_t i = 0; i < COUNT(places); i++)
		if (paths_within(path, places[i]) || paths_within(places[i], path))
			return true;
	return false;
}

static bool is_suspect(struct suspects *s, const char *step)
{
	if (paths_within_any(step, s->writable))
		return true;
	if (is_packaged(step))
		return false;
	if (!s->listed && list_distrusted)
		list_distrusted(&s->distrusted);
	s->listed = true;
	return paths_within_any(step, &s->distrusted);
}

static bool is_out_of_reach(struct suspects *s, const char *path)
{
	AUTO_STRV struct strv steps = { 0 };

	if (*path != '/' || !list_steps(path, &steps))
		return false;
	for (size_t i = 0; i < steps.count; i++)
		if (is_suspect(s, steps.items[i]))
			return false;
	return true;
}

bool child_out_of_reach(const char *path)
{
	AUTO_SUSPECTS struct suspects suspects = { 0 };

	return is_out_of_reach(&suspects, path);
}

static char *search_path(void)
{
	const char *path = getenv("PATH");

	return xasprintf("%s:" SYSTEM_PATH, path ? path : "");
}

/* An empty value would stand for the current directory, so then the variable goes. */
static void set_filtered(struct suspects *s, struct strv *env, const char *name, const char *value)
{
	AUTO_STRV struct strv all = { 0 }, kept = { 0 };

	strv_split(&all, value, strcmp(name, "LD_PRELOAD") == 0 ? ": " : ":");
	for (size_t i = 0; i < all.count; i++)
		if (!strv_has(&kept, all.items[i]) && is_out_of_reach(s, all.items[i]))
			strv_add(&kept, all.items[i]);

	AUTO_FREE char *joined = strv_join(&kept, ":");
	strv_setenv(env, name, kept.count ? joined : NULL);
}

void child_environment(const struct strv *writable, struct strv *env)
{
	AUTO_SUSPECTS struct suspects suspects = { .writable = writable };
	AUTO_FREE char *path = search_path();

	strv_add_all(env, environ);
	strv_setenv(env, "PWD", NULL);
	set_filtered(&suspects, env, "PATH", path);
	if (!strv_getenv(env, "PATH"))
		strv_setenv(env, "PATH", "/dev/null");
	for (size_t i = 0; i < COUNT(code_variables); i++) {
		const char *value = getenv(code_variables[i]);

		if (value)
			set_filtered(&suspects, env, code_variables[i], value);
	}
}

char *child_find(const char *name, const struct strv *writable)
{
	AUTO_SUSPECTS struct suspects suspects = { .writable = writable };
	AUTO_FREE char *search = search_path();
	AUTO_STRV struct strv dirs = { 0 };
	struct stat st;

	strv_split(&dirs, search, ":");
	for (size_t i = 0; i < dirs.count; i++) {
		AUTO_FREE char *path = xasprintf("%s/%s", dirs.items[i], name);

		if (stat(path, &st) == 0 && S_ISREG(st.st_mode) && access(path, X_OK) == 0 &&
		    is_out_of_reach(&suspects, path))
			return mem_take(&path);
	}
	return NULL;
}

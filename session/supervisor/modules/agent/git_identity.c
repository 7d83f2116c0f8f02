/*
 * The user's git identity and habits, without the rest of their config, which can hold tokens.
 * They are shown as git's system config, so that the agent's own `git config --global` still works.
 */
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/inside/gitfilter/messages.h"
#include "session/supervisor/modules/agent/private.h"
#include "session/supervisor/modules/guard/guarded.h"

#define SHOWN_CONFIG "/run/bellglass/gitconfig"
#define SHOWN_IGNORE "/run/bellglass/gitignore"
#define SHOWN_ATTRIBUTES "/run/bellglass/gitattributes"

enum { PUBLIC_KEY_MAX = 16 << 10, ATTRIBUTES_MAX = 256 << 10 };

static const char *const copied_keys[] = {
	"user.name",       "user.email",         "author.name", "author.email",  "committer.name",
	"committer.email", "init.defaultbranch", "pull.rebase", "core.autocrlf", "push.default",
};

/* Copied only if there is an ssh-agent to sign with. */
static const char *const signing_keys[] = { "gpg.format", "commit.gpgsign", "tag.gpgsign" };

static void put_value(struct buf *out, const char *key, const char *value)
{
	const char *dot = strchr(key, '.');

	buf_printf(out, "[%.*s]\n\t%s = \"", (int)(dot - key), key, dot + 1);
	for (; *value; value++) {
		if (strchr("\"\\\n", *value))
			buf_putc(out, '\\');
		buf_putc(out, *value == '\n' ? (char)'n' : *value);
	}
	buf_puts(out, "\"\n");
}

static void put_values(struct buf *out, const json_t *values, const char *const keys[],
		       size_t count)
{
	for (size_t i = 0; i < count; i++) {
		AUTO_FREE char *value = js_bytes(json_object_get(values, keys[i]));

		if (value)
			put_value(out, keys[i], value);
	}
}

/* The key is given as its text, or as the path of either half. Only the public half is read. */
static void put_signing(struct buf *out, const json_t *values)
{
	const char *key = js_str(values, "user.signingkey", "");
	AUTO_FREE char *path = xasprintf("%s%s", key, text_ends(key, ".pub") ? "" : ".pub");
	AUTO_BUF struct buf text = { 0 };
	struct err ignored;

	if (*key == '/' && file_read(AT_FDCWD, path, PUBLIC_KEY_MAX, &text, &ignored) == 0 &&
	    text.len)
		key = text_trim(text.data);
	key += text_starts(key, "key::") ? strlen("key::") : 0;
	if (!js_is(values, "gpg.format", "ssh") || !strstr(key, " AAAA"))
		return;

	AUTO_FREE char *literal = xasprintf("key::%s", key);

	put_values(out, values, signing_keys, COUNT(signing_keys));
	put_value(out, "user.signingkey", literal);
}

/* The regular file that a key names, or else the one at its usual place. NULL if there is none. */
static char *find_listed(const struct mount_plan *v, const json_t *value, const char *folder,
			 const char *name)
{
	AUTO_FREE char *path = value ? js_bytes(value) : xasprintf("%s/%s", folder, name);
	struct err ignored;
	AUTO_FREE char *real = path ? mount_plan_resolve(v, path, &ignored) : NULL;
	struct stat st;

	return real && stat(real, &st) == 0 && S_ISREG(st.st_mode) && !mount_plan_owns(v, real)
		       ? mem_take(&real)
		       : NULL;
}

/* An agent may have edited the user's dotfiles, so the file's name must say what it is. */
static void show_ignores(struct mount_plan *v, const char *path, struct buf *config)
{
	if (!path || (!strstr(paths_last(path), "ignore") && !strstr(paths_last(path), "exclude")))
		return;
	launch_mount(v->plan, MOUNT_RO, ROLE_SESSION, path, SHOWN_IGNORE);
	put_value(config, "core.excludesFile", SHOWN_IGNORE);
}

/*
 * Those that encrypt secrets, and any that the repository requires. The name will stand in a
 * command line. LFS has a process of its own, which ours would displace.
 */
static void list_drivers(json_t *values, struct strv *out)
{
	const char *key;
	json_t *value;

	strv_split(out, "git-crypt crypt git-agecrypt sops", " ");
	json_object_foreach (values, key, value) {
		if (fnmatch("filter.+([A-Za-z0-9_-]).required", key, FNM_EXTMATCH) != 0 ||
		    strcasecmp(js_str(values, key, ""), "true") != 0)
			continue;
		const char *name = key + strlen("filter.");
		AUTO_FREE char *driver = xstrndup(name, strcspn(name, "."));

		if (strcmp(driver, "lfs") != 0 && strcmp(driver, "bellglass") != 0 &&
		    !strv_has(out, driver))
			strv_add(out, driver);
	}
}

/*
 * A private key can have any name, so every file gets the filter. A file has only one, so ours also
 * takes the place of other drivers, and runs them itself.
 */
static int show_filter(struct mount_plan *v, json_t *values, struct buf *config,
		       struct buf *attributes, struct err *e)
{
	AUTO_STRV struct strv wrapped = { 0 };
	AUTO_FREE char *program = paths_program("bellglass-git-filter", e);
	AUTO_FREE char *real = program ? realpath(program, NULL) : NULL;

	if (!real)
		return program ? err_set(e, errno, "find %s", program) : -1;
	launch_mount(v->plan, MOUNT_RO, ROLE_SESSION, real, FILTER_PROGRAM);
	buf_puts(attributes, "* filter=bellglass\n");
	buf_puts(config, "[filter \"bellglass\"]\n\tprocess = " FILTER_PROGRAM "\n\trequired\n");
	list_drivers(values, &wrapped);
	for (size_t i = 0; i < wrapped.count; i++)
		buf_printf(config,
			   "[filter \"%s\"]\n\tprocess = " FILTER_PROGRAM " %s\n\trequired\n",
			   wrapped.items[i], wrapped.items[i]);
	return 0;
}

static bool masks_anything(const struct session *s)
{
	return !settings_has(s->settings, "dotenv.skip", "*") && guarded_wanted(s);
}

/* The user's own attributes come last, and so win. */
static int show_attributes(struct mount_plan *v, json_t *values, const char *path,
			   struct buf *config, struct err *e)
{
	AUTO_BUF struct buf attributes = { 0 }, users = { 0 };
	struct err ignored;

	if (masks_anything(v->session) && show_filter(v, values, config, &attributes, e) < 0)
		return -1;
	if (path && strstr(paths_last(path), "attributes") &&
	    file_read(AT_FDCWD, path, ATTRIBUTES_MAX, &users, &ignored) == 0) {
		text_normalise(&users);
		buf_puts(&attributes, buf_text(&users));
	}
	if (!attributes.len)
		return 0;
	put_value(config, "core.attributesFile", SHOWN_ATTRIBUTES);
	return mount_plan_write(v, SHOWN_ATTRIBUTES, attributes.data, e);
}

int identity_plan(struct mount_plan *v, struct err *e)
{
	const char *xdg = getenv("XDG_CONFIG_HOME");
	AUTO_FREE char *folder = xdg && *xdg == '/' ? xasprintf("%s/git", xdg)
						    : xasprintf("%s/.config/git", v->home);
	AUTO_BUF struct buf config = { 0 };
	AUTO_JSON json_t *values = git_settings(v, folder);
	AUTO_FREE char *ignores =
		find_listed(v, json_object_get(values, "core.excludesfile"), folder, "ignore");
	AUTO_FREE char *attributes = find_listed(v, json_object_get(values, "core.attributesfile"),
						 folder, "attributes");

	put_value(&config, "include.path", "/etc/gitconfig");
	/* Other worktrees' administrative directories are read-only inside, and gc would fail on
	 * them. */
	put_value(&config, "gc.reflogExpire", "never");
	put_value(&config, "gc.reflogExpireUnreachable", "never");
	put_value(&config, "gc.worktreePruneExpire", "never");
	put_values(&config, values, copied_keys, COUNT(copied_keys));
	if (settings_bool(v->session->settings, "egress.ssh-agent"))
		put_signing(&config, values);
	show_ignores(v, ignores, &config);
	if (show_attributes(v, values, attributes, &config, e) < 0)
		return -1;
	strv_setenv(&v->plan->env, "GIT_CONFIG_SYSTEM", SHOWN_CONFIG);
	return mount_plan_write(v, SHOWN_CONFIG, buf_text(&config), e);
}

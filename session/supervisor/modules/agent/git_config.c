/*
 * The user's git config becomes the sandbox's global one. What bellglass itself needs of git is
 * shown as the system's.
 */
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/gitconfig.h"
#include "base/listing.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/inside/gitfilter/messages.h"
#include "session/policy/mask.h"
#include "session/policy/mask_globs.h"
#include "session/supervisor/modules/agent/private.h"
#include "session/supervisor/modules/guard/guarded.h"
#include "session/supervisor/modules/mounts/dotfiles.h"

#define SHOWN_CONFIG "/run/bellglass/gitconfig"
#define SHOWN_IGNORE "/run/bellglass/gitignore"
#define SHOWN_ATTRIBUTES "/run/bellglass/gitattributes"

enum { ATTRIBUTES_MAX = 256 << 10, HOOKS_MAX = 64 };

/* Settings that would break git inside, or reach for a credential. */
static const struct {
	const char *keys, *what, *why;
} objections[] = {
	{ "@(credential.?(*.)helper|core.askpass)", "credential helper",
	  "give a token with --grant" },
	{ "http.?(*.)proxy", "proxy", "all traffic goes through the gate" },
	{ "http.?(*.)sslca@(info|path)", "CA", "give it with --upstream-ca" },
	{ "http.?(*.)@(sslcert|sslkey|cookiefile)", "client certificate or cookie file",
	  "it is a credential" },
};

/* These are merged with bellglass's own, or decided by it. */
#define MERGED "@(include.path|core.attributesfile|gc.@(reflogexpire*|worktreepruneexpire))"
#define SIGNING                                                                                    \
	"@(@(commit|tag|push).gpgsign|tag.forcesignannotated|user.signingkey|"                     \
	"gpg.ssh.@(program|defaultkeycommand))"
#define PATHS                                                                                      \
	"@(core.@(hookspath|excludesfile)|commit.template|init.templatedir|diff.orderfile|"        \
	"mailmap.file|blame.ignorerevsfile|gpg.ssh.@(allowedsigners|revocation)file)"

struct copy {
	struct mount_plan *plan;
	const char *origin; /* The file that the settings now come from, link-free. */
	const char *name;   /* Of the file that is copied. */
	bool can_sign;
	struct buf text, ready; /* What has yet to be masked, and what has not. */
};

static bool is(const char *pattern, const char *key)
{
	return fnmatch(pattern, key, FNM_EXTMATCH) == 0;
}

static bool is_true(const char *value)
{
	return !value || fnmatch("@(true|yes|on|1)", value, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

/* The key is given as its text, or as the path of either half. Only the public half is read. */
static char *public_key(struct mount_plan *v, const char *key)
{
	AUTO_FREE char *named = xasprintf("%s%s", key, text_ends(key, ".pub") ? "" : ".pub");
	AUTO_FREE char *path = dotfiles_expand(v, named), *real = NULL;
	AUTO_FREE char *text = path ? dotfiles_read(v, path, &real) : NULL;

	key = text ? text_trim(text) : key + (text_starts(key, "key::") ? strlen("key::") : 0);
	return strstr(key, " AAAA") ? xasprintf("key::%s", key) : NULL;
}

/* Masks the settings so far, so that what needs no masking can follow them in order. */
static struct buf *flush(struct copy *c)
{
	AUTO_FREE char *masked = dotfiles_mask(c->plan, c->name, MASK_GIT, buf_text(&c->text));

	buf_puts(&c->ready, masked);
	buf_free(&c->text);
	return &c->ready;
}

static void take_signing(struct copy *c, const char *key, const char *value)
{
	if (strcmp(key, "user.signingkey") == 0) {
		AUTO_FREE char *literal = c->can_sign && value ? public_key(c->plan, value) : NULL;

		if (literal)
			git_settings_put(flush(c), key, literal);
	} else if (!text_starts(key, "gpg.") && (c->can_sign || !is_true(value))) {
		git_settings_put(&c->text, key, value);
	} else if (is_true(value)) {
		dotfiles_miss(c->plan,
			      "git does not sign inside: that needs an ssh key and --ssh-agent");
	}
}

/* A hook may be a link, and may name an interpreter of the user's. */
static void show_hooks(struct mount_plan *v, const char *value)
{
	AUTO_FREE char *path = dotfiles_expand(v, value);

	if (path)
		listing_add(path, DT_UNKNOWN, HOOKS_MAX, &v->programs);
}

static void take_setting(struct copy *c, const char *key, const char *value)
{
	for (size_t i = 0; i < COUNT(objections); i++) {
		if (!is(objections[i].keys, key))
			continue;
		dotfiles_miss(c->plan, "git's %s is left out: %s", objections[i].what,
			      objections[i].why);
		return;
	}
	if (value && is(DOTFILES_SSHPASS, value)) {
		dotfiles_miss(c->plan, "git's %s is left out: it holds a password", key);
		return;
	}
	if (is(MERGED, key) || text_starts(key, "includeif."))
		return;
	if (is(SIGNING, key)) {
		take_signing(c, key, value);
		return;
	}
	/* An alias may well be called "auth", so its name says nothing of its value. */
	AUTO_FREE char *alias = value && text_starts(key, "alias.")
					? dotfiles_mask(c->plan, c->origin, MASK_GIT, value)
					: NULL;

	git_settings_put(alias ? flush(c) : &c->text, key, alias ? alias : value);
	if (!value || !strchr(value, '/'))
		return;
	if (!is(PATHS, key))
		dotfiles_command(c->plan, c->origin, value);
	else if (dotfiles_path(c->plan, c->origin, key, value) && text_ends(key, "hookspath"))
		show_hooks(c->plan, value);
}

static void on_setting(void *c, const struct gitconfig_entry *entry)
{
	take_setting(c, entry->key, entry->value);
}

static bool is_origin(const json_t *settings, const char *path)
{
	for (size_t i = 0; i < json_array_size(settings); i++)
		if (js_is(json_array_get(settings, i), "origin", path))
			return true;
	return false;
}

/* An include that does not apply now may do so on another branch, or in a nested repository. */
static int take_include(struct copy *c, const char *from, const char *key, const char *path,
			size_t number, struct err *e)
{
	AUTO_FREE char *real = NULL, *text = dotfiles_read(c->plan, path, &real);
	struct copy inner = { .plan = c->plan, .origin = real, .name = path };

	if (!text || mount_plan_credential(c->plan, real) ||
	    (mount_plan_exposed(c->plan, c->origin) && !mount_plan_exposed(c->plan, real) &&
	     !strstr(real, "git")))
		return 0;
	gitconfig_parse_exact(text, strlen(text), on_setting, &inner);

	AUTO_FREE char *name = xasprintf("git-include-%zu", number),
		       *masked = buf_take(flush(&inner));
	AUTO_FREE char *inside = dotfiles_put(c->plan, name, masked, e), *dir = paths_parent(from);
	int head = (int)strcspn(key, ":") + 1;
	AUTO_FREE char *condition = is("includeif.gitdir?(/i):./*", key)
					    ? xasprintf("%.*s%s%s", head, key, dir, key + head + 1)
					    : xstrdup(key);

	if (inside)
		git_settings_put(&c->text, condition, inside);
	return inside ? 0 : -1;
}

/* The host's system config is in sight as it is, unless an image hides it. */
static bool is_carried(const struct mount_plan *v, const json_t *setting)
{
	return js_is(setting, "scope", "global") ||
	       (js_is(setting, "scope", "system") &&
		(v->plan->image || getenv("GIT_CONFIG_SYSTEM")));
}

/* NULL if nothing of that file may come in. */
static char *resolve_origin(struct mount_plan *v, const char *path)
{
	struct err e;
	AUTO_FREE char *real = mount_plan_resolve(v, path, &e);

	if (!real)
		dotfiles_miss(v, "%s is not carried in: %s", path, e.text);
	return real && !dotfiles_hidden(v, real) && !mount_plan_credential(v, real)
		       ? mem_take(&real)
		       : NULL;
}

static int take_settings(struct copy *c, const json_t *settings, struct err *e)
{
	AUTO_FREE char *spelled = NULL, *origin = NULL;
	json_t *setting;
	size_t i;

	json_array_foreach (settings, i, setting) {
		AUTO_FREE char *key = js_bytes(json_object_get(setting, "key"));
		AUTO_FREE char *value = js_bytes(json_object_get(setting, "value"));
		AUTO_FREE char *from = js_bytes(json_object_get(setting, "origin"));

		if (!key || !from || !is_carried(c->plan, setting))
			continue;
		if (!spelled || strcmp(spelled, from) != 0) {
			free(spelled);
			free(origin);
			spelled = xstrdup(from);
			c->origin = origin = resolve_origin(c->plan, from);
		}
		if (!origin)
			continue;
		take_setting(c, key, value);
		if (value && is("includeif.*.path", key) && !is_origin(settings, value) &&
		    take_include(c, from, key, value, i, e) < 0)
			return -1;
	}
	return 0;
}

static int carry_settings(struct mount_plan *v, const json_t *settings, const json_t *last,
			  struct err *e)
{
	AUTO_FREE char *key = public_key(v, js_str(last, "user.signingkey", ""));
	AUTO_FREE char *path = xasprintf("%s/.gitconfig", v->home);
	struct copy c = { .plan = v,
			  .name = path,
			  .can_sign = key && js_is(last, "gpg.format", "ssh") &&
				      settings_bool(v->session->settings, "egress.ssh-agent") };
	int result = take_settings(&c, settings, e);
	AUTO_FREE char *text = buf_take(flush(&c));

	if (result < 0 || dotfiles_link(v, ".gitconfig", text, e) < 0)
		return -1;
	return dotfiles_link(v, ".config/git/config", NULL, e);
}

/* By key, the value that wins. */
static json_t *last_values(const json_t *settings)
{
	json_t *last = json_object(), *setting;
	size_t i;

	json_array_foreach (settings, i, setting)
		json_object_set_new(last, js_str(setting, "key", ""),
				    json_string(js_str(setting, "value", "true")));
	return last;
}

/* The regular file that a key names, or else the one at its usual place. NULL if there is none. */
static char *find_listed(const struct mount_plan *v, const json_t *value, const char *folder,
			 const char *name)
{
	AUTO_FREE char *given = js_bytes(value);
	AUTO_FREE char *path = given ? dotfiles_expand(v, given) : xasprintf("%s/%s", folder, name);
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
	git_settings_put(config, "core.excludesFile", SHOWN_IGNORE);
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
		    !is_true(json_string_value(value)))
			continue;
		const char *name = key + strlen("filter.");
		AUTO_FREE char *driver = xstrndup(name, strcspn(name, "."));

		if (strcmp(driver, "lfs") != 0 && strcmp(driver, "bellglass") != 0 &&
		    !strv_has(out, driver))
			strv_add(out, driver);
	}
}

/* Git starts a program for each version of such a file, so only those with secret names get it. */
static void mask_diffs(const struct settings *settings, struct buf *config, struct buf *attributes)
{
	AUTO_STRV struct strv names = { 0 };

	mask_name_globs(&names);
	for (size_t i = 0; i < names.count; i++)
		buf_printf(attributes, "%s diff=bellglass\n", names.items[i]);
	for (const struct setting *it = NULL; (it = settings_next(settings, "dotenv.skip", it));)
		if (!strpbrk(it->value, " \t\n"))
			buf_printf(attributes, "**/%s%s !diff\n", it->value,
				   text_ends(it->value, "/*") ? "*" : "");
	buf_puts(config, "[diff \"bellglass\"]\n\ttextconv = " FILTER_PROGRAM " --textconv\n");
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
	mask_diffs(v->session->settings, config, attributes);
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

/* If an agent may have edited the config that names the file, its name must say what it is. */
static bool may_be_attributes(struct mount_plan *v, const json_t *settings, const char *path)
{
	bool exposed = false;
	json_t *setting;
	size_t i;

	json_array_foreach (settings, i, setting) {
		if (!js_is(setting, "key", "core.attributesfile"))
			continue;

		AUTO_FREE char *origin = resolve_origin(v, js_str(setting, "origin", ""));

		exposed = !origin || mount_plan_exposed(v, origin);
	}
	if (!mount_plan_credential(v, path) && (!exposed || strstr(paths_last(path), "attributes")))
		return !dotfiles_hidden(v, path);
	dotfiles_miss(v,
		      "git's attributes in %s are left out: keep them in ~/.config/git/attributes",
		      path);
	return false;
}

/* The user's own attributes come last, and so win. */
static int show_attributes(struct mount_plan *v, json_t *values, const char *path,
			   struct buf *config, struct err *e)
{
	AUTO_BUF struct buf attributes = { 0 }, users = { 0 };
	struct err ignored;

	if (masks_anything(v->session) && show_filter(v, values, config, &attributes, e) < 0)
		return -1;
	if (path && file_read(AT_FDCWD, path, ATTRIBUTES_MAX, &users, &ignored) == 0) {
		text_normalise(&users);
		buf_puts(&attributes, buf_text(&users));
	}
	if (!attributes.len)
		return 0;
	git_settings_put(config, "core.attributesFile", SHOWN_ATTRIBUTES);
	return mount_plan_write(v, SHOWN_ATTRIBUTES, attributes.data, e);
}

/* The review folds what it ignores, unless an agent can write to it. */
static void note_excludes(struct mount_plan *v, const json_t *values, const char *folder)
{
	AUTO_FREE char *path =
		find_listed(v, json_object_get(values, "core.excludesfile"), folder, "ignore");

	if (path && !mount_plan_exposed(v, path) && !v->session->git_excludes)
		v->session->git_excludes = mem_take(&path);
}

int git_config_plan(struct mount_plan *v, struct err *e)
{
	const char *xdg = getenv("XDG_CONFIG_HOME");
	AUTO_FREE char *folder = xdg && *xdg == '/' ? xasprintf("%s/git", xdg)
						    : xasprintf("%s/.config/git", v->home);
	AUTO_BUF struct buf config = { 0 };
	AUTO_JSON json_t *settings = git_settings(v, folder), *values = last_values(settings);
	AUTO_FREE char *ignores = find_listed(v, NULL, folder, "ignore");
	AUTO_FREE char *attributes = find_listed(v, json_object_get(values, "core.attributesfile"),
						 folder, "attributes");

	git_settings_put(&config, "include.path", "/etc/gitconfig");
	/* Other worktrees' administrative directories are read-only inside, and gc would fail on
	 * them. */
	git_settings_put(&config, "gc.reflogExpire", "never");
	git_settings_put(&config, "gc.reflogExpireUnreachable", "never");
	git_settings_put(&config, "gc.worktreePruneExpire", "never");
	show_ignores(v, ignores, &config);
	note_excludes(v, values, folder);
	if (attributes && !may_be_attributes(v, settings, attributes))
		free(mem_take(&attributes));
	if (show_attributes(v, values, attributes, &config, e) < 0 ||
	    carry_settings(v, settings, values, e) < 0)
		return -1;
	strv_setenv(&v->plan->env, "GIT_CONFIG_SYSTEM", SHOWN_CONFIG);
	return mount_plan_write(v, SHOWN_CONFIG, buf_text(&config), e);
}

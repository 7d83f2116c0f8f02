/*
 * The user's git identity and habits, without the rest of their config, which can hold tokens.
 * They are shown as git's system config, so that the agent's own `git config --global` still works.
 * libgit2 takes milliseconds to start, so the result is cached until one of the files changes.
 */
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <git2.h>
#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/gitconfig.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/inside/gitfilter/messages.h"
#include "session/supervisor/modules/guard/guarded.h"
#include "session/supervisor/modules/mounts/mount_plan.h"

#define SHOWN_CONFIG "/run/bellglass/gitconfig"
#define SHOWN_IGNORE "/run/bellglass/gitignore"
#define SHOWN_ATTRIBUTES "/run/bellglass/gitattributes"

enum {
	CACHE_VERSION = 2,
	INCLUDE_DEPTH = 4,
	PUBLIC_KEY_MAX = 16 << 10,
	ATTRIBUTES_MAX = 256 << 10,
	CONFIG_MAX = 4 << 20
};

static const char *const copied_keys[] = {
	"user.name",       "user.email",         "author.name", "author.email",  "committer.name",
	"committer.email", "init.defaultbranch", "pull.rebase", "core.autocrlf", "push.default",
};

/* Copied only if there is an ssh-agent to sign with. */
static const char *const signing_keys[] = { "gpg.format", "commit.gpgsign", "tag.gpgsign" };

struct reading {
	const struct mount_plan *view;
	const char *file;
	int depth;
	json_t *stamps; /* Each file consulted, present or not. */
	json_t *values;
};

static json_t *stamp_of(const char *path)
{
	struct stat st;

	if (stat(path, &st) < 0 || !S_ISREG(st.st_mode))
		return json_null();
	return json_sprintf("%ju %jd %jd.%ld", (uintmax_t)st.st_ino, (intmax_t)st.st_size,
			    (intmax_t)st.st_ctim.tv_sec, st.st_ctim.tv_nsec);
}

/* Returns whether the file is there. */
static bool note_file(json_t *stamps, const char *path)
{
	json_t *stamp = stamp_of(path);
	bool present = !json_is_null(stamp);

	json_array_append_new(stamps, json_pack("[oo]", js_text(path), stamp));
	return present;
}

static char *expand(const struct reading *r, const char *path)
{
	if (text_starts(path, "~/"))
		return xasprintf("%s%s", r->view->home, path + 1);

	AUTO_FREE char *dir = paths_parent(r->file);

	return *path == '/' ? xstrdup(path) : xasprintf("%s/%s", dir, path);
}

/* libgit2 judges includeIf only with the repository open, and that one is not to be trusted. */
static bool include_applies(const struct reading *r, const char *key)
{
	const char *git_dir = r->view->project.git_dir, *start = strchr(key, ':');
	bool any_case = text_starts(key, "includeif.gitdir/i:");

	if (!git_dir || !text_ends(key, ".path") ||
	    (!any_case && !text_starts(key, "includeif.gitdir:")))
		return false;

	AUTO_FREE char *given = xstrndup(start + 1, (size_t)(strrchr(key, '.') - start - 1));
	AUTO_FREE char *rooted = strchr("/~", *given) ? expand(r, given) : xasprintf("*/%s", given);
	AUTO_FREE char *pattern = xasprintf("%s%s", rooted, text_ends(rooted, "/") ? "*" : "");

	return fnmatch(pattern, git_dir, any_case ? FNM_CASEFOLD : 0) == 0;
}

static bool listed(const char *key, const char *const keys[], size_t count)
{
	while (count > 0 && strcmp(key, keys[count - 1]) != 0)
		count--;
	return count > 0;
}

static void read_file(const struct reading *outer, const char *path);

static int read_entry(const git_config_entry *entry, void *arg)
{
	const struct reading *r = arg;
	AUTO_FREE char *path = expand(r, entry->value ? entry->value : "");

	if (strcmp(entry->name, "include.path") == 0)
		note_file(r->stamps, path);
	else if (include_applies(r, entry->name))
		read_file(r, path);
	else if (strcmp(entry->name, "core.excludesfile") == 0 ||
		 strcmp(entry->name, "core.attributesfile") == 0)
		js_set_text(r->values, entry->name, path);
	else if (strcmp(entry->name, "user.signingkey") == 0)
		js_set_text(r->values, entry->name,
			    entry->value && strchr(entry->value, ' ') ? entry->value : path);
	else if (listed(entry->name, copied_keys, COUNT(copied_keys)) ||
		 listed(entry->name, signing_keys, COUNT(signing_keys)))
		js_set_text(r->values, entry->name, entry->value ? entry->value : "true");
	return 0;
}

/* A file that git itself would reject just gives no identity. */
static void read_file(const struct reading *outer, const char *path)
{
	struct reading r = *outer;
	git_config *config = NULL;

	r.file = path;
	if (r.depth++ > INCLUDE_DEPTH || !note_file(r.stamps, path))
		return;
	if (git_libgit2_init() >= 0 && git_config_open_ondisk(&config, path) == 0)
		git_config_foreach(config, read_entry, &r);
	git_config_free(config);
}

static bool still_true(const json_t *cache, const json_t *roots)
{
	json_t *entry;
	size_t i;

	json_array_foreach (json_object_get(cache, "stamps"), i, entry) {
		AUTO_FREE char *path = js_bytes(json_array_get(entry, 0));
		AUTO_JSON json_t *now = path ? stamp_of(path) : NULL;

		if (!json_equal(now, json_array_get(entry, 1)))
			return false;
	}
	return json_equal(json_object_get(cache, "roots"), roots);
}

/* The copied keys and their values. The cache is only a saving, so its failures do not count. */
static json_t *read_values(const struct mount_plan *v, const struct strv *files)
{
	AUTO_FREE char *name = project_name_for(v->project.git_dir ? v->project.git_dir : "/");
	struct err ignored;
	AUTO_FREE char *folder = paths_make(PATHS_CACHE, "identity", &ignored);
	AUTO_FREE char *path = folder ? xasprintf("%s/%s.json", folder, name) : NULL;
	AUTO_JSON json_t *roots = js_texts(files->items);
	AUTO_JSON json_t *cache = path ? js_load(AT_FDCWD, path, CACHE_VERSION, &ignored) : NULL;

	if (js_int(cache, "version", 0) == CACHE_VERSION && still_true(cache, roots))
		return json_incref(json_object_get(cache, "values"));

	struct reading r = { .view = v, .stamps = json_array(), .values = json_object() };
	AUTO_JSON json_t *fresh = json_pack("{si,sO,so,sO}", "version", CACHE_VERSION, "roots",
					    roots, "stamps", r.stamps, "values", r.values);

	for (size_t i = 0; i < files->count; i++)
		read_file(&r, files->items[i]);
	if (path)
		js_save(AT_FDCWD, path, fresh, false, &ignored);
	return r.values;
}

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
	AUTO_JSON json_t *stamp = real ? stamp_of(real) : NULL;

	return json_is_string(stamp) && !mount_plan_owns(v, real) ? mem_take(&real) : NULL;
}

/* An agent may have edited the user's dotfiles, so the file's name must say what it is. */
static void show_ignores(struct mount_plan *v, const char *path, struct buf *config)
{
	if (!path || (!strstr(paths_last(path), "ignore") && !strstr(paths_last(path), "exclude")))
		return;
	launch_mount(v->plan, MOUNT_RO, ROLE_SESSION, path, SHOWN_IGNORE);
	put_value(config, "core.excludesFile", SHOWN_IGNORE);
}

/* The name will stand in a command line. LFS has a process of its own, which ours would displace.
 */
static void add_driver(void *arg, const struct gitconfig_entry *entry)
{
	if (fnmatch("filter.+([A-Za-z0-9_-]).required", entry->key, FNM_EXTMATCH) != 0 ||
	    (entry->value && strcasecmp(entry->value, "true") != 0))
		return;

	const char *name = entry->key + strlen("filter.");
	AUTO_FREE char *driver = xstrndup(name, strcspn(name, "."));

	if (strcmp(driver, "lfs") != 0 && strcmp(driver, "bellglass") != 0 &&
	    !strv_has(arg, driver))
		strv_add(arg, driver);
}

/* Those that encrypt secrets, and any that the repository requires. */
static void list_drivers(const struct mount_plan *v, struct strv *out)
{
	const char *common = v->project.common_dir;
	AUTO_FD int dir = common ? open(common, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
	AUTO_BUF struct buf text = { 0 };
	struct err ignored;

	strv_split(out, "git-crypt crypt git-agecrypt sops", " ");
	if (dir >= 0 && file_read_beneath(dir, "config", CONFIG_MAX, &text, &ignored) == 0)
		gitconfig_parse_exact(buf_text(&text), text.len, add_driver, out);
}

/*
 * A private key can have any name, so every file gets the filter. A file has only one, so ours also
 * takes the place of other drivers, and runs them itself.
 */
static int show_filter(struct mount_plan *v, struct buf *config, struct buf *attributes,
		       struct err *e)
{
	AUTO_STRV struct strv wrapped = { 0 };
	AUTO_FREE char *program = paths_program("bellglass-git-filter", e);
	AUTO_FREE char *real = program ? realpath(program, NULL) : NULL;

	if (!real)
		return program ? err_set(e, errno, "find %s", program) : -1;
	launch_mount(v->plan, MOUNT_RO, ROLE_SESSION, real, FILTER_PROGRAM);
	buf_puts(attributes, "* filter=bellglass\n");
	buf_puts(config, "[filter \"bellglass\"]\n\tprocess = " FILTER_PROGRAM "\n\trequired\n");
	list_drivers(v, &wrapped);
	for (size_t i = 0; i < wrapped.count; i++)
		buf_printf(config,
			   "[filter \"%s\"]\n\tprocess = " FILTER_PROGRAM " %s\n\trequired\n",
			   wrapped.items[i], wrapped.items[i]);
	return 0;
}

static bool masks_anything(const struct session *s)
{
	for (const struct setting *it = NULL; (it = settings_next(s->settings, "dotenv.skip", it));)
		if (strcmp(it->value, "*") == 0)
			return false;
	return guarded_wanted(s);
}

/* The user's own attributes come last, and so win. */
static int show_attributes(struct mount_plan *v, const char *path, struct buf *config,
			   struct err *e)
{
	AUTO_BUF struct buf attributes = { 0 }, users = { 0 };
	struct err ignored;

	if (masks_anything(v->session) && show_filter(v, config, &attributes, e) < 0)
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

static void add_if_present(struct strv *files, const char *dir, const char *name)
{
	AUTO_FREE char *path = xasprintf("%s%s", dir, name);
	struct stat st;

	if (stat(path, &st) == 0)
		strv_add(files, path);
}

int identity_plan(struct mount_plan *v, struct err *e)
{
	const char *xdg = getenv("XDG_CONFIG_HOME"), *chosen = getenv("GIT_CONFIG_GLOBAL");
	AUTO_FREE char *folder = xdg && *xdg == '/' ? xasprintf("%s/git", xdg)
						    : xasprintf("%s/.config/git", v->home);
	AUTO_STRV struct strv files = { 0 };
	AUTO_BUF struct buf config = { 0 };

	add_if_present(&files, chosen ? chosen : folder, chosen ? "" : "/config");
	if (!chosen)
		add_if_present(&files, v->home, "/.gitconfig");

	AUTO_JSON json_t *values = files.count ? read_values(v, &files) : NULL;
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
	if (show_attributes(v, attributes, &config, e) < 0)
		return -1;
	strv_setenv(&v->plan->env, "GIT_CONFIG_SYSTEM", SHOWN_CONFIG);
	return mount_plan_write(v, SHOWN_CONFIG, buf_text(&config), e);
}

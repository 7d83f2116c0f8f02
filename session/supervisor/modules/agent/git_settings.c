/*
 * Git is asked, since only it knows which includes apply. `git config` runs no program that a
 * config names. It takes milliseconds, so the answer is cached until one of its files changes.
 */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/policy/mask.h"
#include "session/supervisor/modules/agent/private.h"
#include "session/supervisor/modules/mounts/dotfiles.h"

enum { CACHE_VERSION = 4, TIMEOUT_MS = 60000, TICK_MS = 20 };

struct reading {
	const struct mount_plan *plan;
	const char *dir; /* Where git runs. */
	json_t *stamps;  /* Each file consulted, present or not. */
	json_t *values;
	int64_t began;
	bool fleeting;   /* A file may have changed after git read it. */
	struct buf text; /* The values, in git's syntax. */
};

static json_t *stamp_of(const char *path)
{
	struct stat st;

	if (stat(path, &st) < 0 || !S_ISREG(st.st_mode))
		return json_null();
	return json_sprintf("%ju %jd %jd.%ld", (uintmax_t)st.st_ino, (intmax_t)st.st_size,
			    (intmax_t)st.st_ctim.tv_sec, st.st_ctim.tv_nsec);
}

static void note_file(struct reading *r, const char *dir, const char *name)
{
	AUTO_FREE char *path = *name == '/' ? xstrdup(name) : xasprintf("%s/%s", dir, name);
	struct stat st;

	json_array_append_new(r->stamps, json_pack("[oo]", js_text(path), stamp_of(path)));
	r->fleeting |=
		stat(path, &st) == 0 &&
		st.st_ctim.tv_sec * 1000 + st.st_ctim.tv_nsec / 1000000 >= r->began - TICK_MS;
}

static char *expand(const struct reading *r, const char *file, const char *path)
{
	if (text_starts(path, "~/"))
		return xasprintf("%s%s", r->plan->home, path + 1);

	AUTO_FREE char *whole = *file == '/' ? xstrdup(file) : xasprintf("%s/%s", r->dir, file);
	AUTO_FREE char *dir = paths_parent(whole);

	return *path == '/' ? xstrdup(path) : xasprintf("%s/%s", dir, path);
}

static void put_escaped(struct buf *out, const char *text, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		if (strchr("\"\\\n", text[i]))
			buf_putc(out, '\\');
		buf_putc(out, text[i] == '\n' ? (char)'n' : text[i]);
	}
}

void git_settings_put(struct buf *out, const char *key, const char *value)
{
	const char *first = strchr(key, '.'), *last = strrchr(key, '.');

	if (!first)
		return;
	buf_printf(out, "[%.*s", (int)(first - key), key);
	if (last > first) {
		buf_puts(out, " \"");
		put_escaped(out, first + 1, (size_t)(last - first - 1));
		buf_putc(out, '"');
	}
	buf_printf(out, "]\n\t%s%s", last + 1, value ? " = \"" : "");
	put_escaped(out, value, value ? strlen(value) : 0);
	buf_puts(out, value ? "\"\n" : "\n");
}

static void take_entry(struct reading *r, const char *scope, const char *file, const char *key,
		       const char *value)
{
	const char *git_dir = r->plan->project.git_dir;
	bool include = text_starts(key, "include") && text_ends(key, ".path") && value;
	AUTO_FREE char *path = include ? expand(r, file, value) : NULL;

	if (git_dir && text_starts(key, "includeif.onbranch:")) {
		note_file(r, git_dir, "HEAD");
		note_file(r, git_dir, "reftable/tables.list");
	}
	if (include)
		note_file(r, "", path);
	if (strcmp(scope, "global") != 0 && strcmp(scope, "system") != 0 &&
	    !(text_starts(key, "filter.") && text_ends(key, ".required")))
		return;
	git_settings_put(&r->text, key, value);
	if (value && text_starts(key, "alias."))
		buf_printf(&r->text, "%s\n", value);
	json_array_append_new(r->values, json_pack("{ss so so so}", "scope", scope, "origin",
						   js_text(file), "key", js_text(key), "value",
						   js_text(include ? path : value)));
}

/* A public key to sign with has a secret's name. */
static int judge(UNUSED const void *arg, const char *name)
{
	return strcmp(name, "signingkey") == 0 ? -1 : 0;
}

static bool has_secrets(const struct buf *text)
{
	AUTO_MASK_FOUND struct mask_found found = { 0 };

	mask_find(MASK_GIT, text->data, text->len, &(struct mask_policy){ judge, NULL }, &found);
	return found.count > 0 || strstr(buf_text(text), "sshpass");
}

/* Each entry is a scope, an origin, and a key with a newline before its value. NULs end them. */
static void take_entries(struct reading *r, struct buf *out)
{
	char *fields[3];
	size_t count = 0;

	for (size_t at = 0; at < out->len;) {
		fields[count++] = out->data + at;
		at += strlen(out->data + at) + 1;
		if (count < COUNT(fields))
			continue;
		char *value = fields[2];
		const char *key = strsep(&value, "\n");

		if (text_starts(fields[1], "file:"))
			take_entry(r, fields[0], fields[1] + strlen("file:"), key, value);
		count = 0;
	}
}

static int ask_git(struct reading *r, struct err *e)
{
	static const char *const unset[] = { "GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR",
					     "GIT_CONFIG" };
	AUTO_FREE char *git = child_find("git", &r->plan->writable);
	/* Root may run a session in another user's repository. */
	char *argv[] = { git,      "--no-pager", "-c",           "safe.directory=*",
			 "config", "--null",     "--show-scope", "--show-origin",
			 "--list", NULL };
	AUTO_BUF struct buf out = { 0 }, errors = { 0 };
	AUTO_STRV struct strv env = { 0 };

	if (!git)
		return err_set(e, ENOENT, "find git");
	child_environment(&r->plan->writable, &env);
	for (size_t i = 0; i < COUNT(unset); i++)
		strv_setenv(&env, unset[i], NULL);
	strv_setenv(&env, "PWD", getenv("PWD"));
	int status = child_run(
		&(struct child_job){ .argv = argv,
				     .env = env.items,
				     .dir = r->plan->project.top ? r->plan->plan->workspace : "/",
				     .out = &out,
				     .errors = &errors,
				     .timeout_ms = TIMEOUT_MS },
		e);

	if (status > 0)
		return err_set(e, 0, "%.200s", errors.len ? text_trim(errors.data) : "git failed");
	take_entries(r, &out);
	return status < 0 ? -1 : 0;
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

/* The files that git starts from. Returns whether any is there. */
static bool list_roots(const struct mount_plan *v, const char *folder, struct strv *roots)
{
	const char *chosen = getenv("GIT_CONFIG_GLOBAL");
	bool any = false;

	if (chosen) {
		strv_add(roots, chosen);
	} else {
		strv_addf(roots, "%s/config", folder);
		strv_addf(roots, "%s/.gitconfig", v->home);
	}
	if (v->project.top) {
		strv_addf(roots, "%s/config", v->project.common_dir);
		strv_addf(roots, "%s/config.worktree", v->project.git_dir);
	}
	for (size_t i = 0; i < roots->count; i++)
		any |= access(roots->items[i], F_OK) == 0;
	if (!getenv("GIT_CONFIG_NOSYSTEM"))
		strv_add(roots, getenv("GIT_CONFIG_SYSTEM") ? getenv("GIT_CONFIG_SYSTEM")
							    : "/etc/gitconfig");
	return any;
}

/* The cache is only a saving, so its failures do not count. It holds no secret. */
json_t *git_settings(struct mount_plan *v, const char *folder)
{
	AUTO_STRV struct strv files = { 0 };

	if (!list_roots(v, folder, &files))
		return NULL;

	AUTO_FREE char *name = project_name_for(v->project.top ? v->plan->workspace : "/");
	struct err e;
	AUTO_FREE char *caches = paths_make(PATHS_CACHE, "identity", &e);
	AUTO_FREE char *path = caches ? xasprintf("%s/%s.json", caches, name) : NULL;
	AUTO_JSON json_t *roots = js_texts(files.items);
	AUTO_JSON json_t *cache = path ? js_load(AT_FDCWD, path, CACHE_VERSION, &e) : NULL;

	/* Git also matches a directory as the shell spells it, which may be by way of a link. */
	json_array_append_new(roots, js_text(v->project.top ? getenv("PWD") : NULL));
	if (js_int(cache, "version", 0) == CACHE_VERSION && still_true(cache, roots))
		return json_incref(json_object_get(cache, "values"));

	struct reading r = { .plan = v,
			     .dir = v->project.top ? v->project.top : "",
			     .stamps = json_array(),
			     .values = json_array(),
			     .began = clock_wall_ms() };
	AUTO_JSON json_t *fresh = json_pack("{si,sO,so,so}", "version", CACHE_VERSION, "roots",
					    roots, "stamps", r.stamps, "values", r.values);

	int result = ask_git(&r, &e);
	AUTO_BUF struct buf text = r.text;

	if (result < 0) {
		if (e.code != ENOENT)
			dotfiles_miss(v, "your git settings are not passed in: %s", e.text);
		return NULL;
	}
	for (size_t i = 0; i < files.count; i++)
		note_file(&r, r.dir, files.items[i]);
	if (path && !r.fleeting && !has_secrets(&text))
		js_save(AT_FDCWD, path, fresh, false, &e);
	return json_incref(r.values);
}

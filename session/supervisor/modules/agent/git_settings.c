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
#include "session/supervisor/modules/agent/private.h"

static const char wanted_keys[] =
	"^((user|author|committer)\\.(name|email|signingkey)|init\\.defaultbranch|pull\\.rebase|"
	"core\\.(autocrlf|excludesfile|attributesfile)|push\\.default|gpg\\.format|"
	"(commit|tag)\\.gpgsign|filter\\..*\\.required|include(if\\..*)?\\.path)$";

enum { CACHE_VERSION = 3, TIMEOUT_MS = 5000, TICK_MS = 20 };

struct reading {
	const struct mount_plan *plan;
	const char *dir; /* Where git runs. */
	json_t *stamps;  /* Each file consulted, present or not. */
	json_t *values;
	int64_t began;
	bool fleeting; /* A file may have changed after git read it. */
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

static void take_entry(struct reading *r, bool users, const char *file, const char *key,
		       const char *value)
{
	const char *git_dir = r->plan->project.git_dir;
	AUTO_FREE char *path = expand(r, file, value);

	if (git_dir && text_starts(key, "includeif.onbranch:")) {
		note_file(r, git_dir, "HEAD");
		note_file(r, git_dir, "reftable/tables.list");
	}
	if (text_starts(key, "include"))
		note_file(r, "", path);
	else if (users == text_starts(key, "filter."))
		return;
	else if (text_ends(key, "file") || (text_ends(key, ".signingkey") && !strchr(value, ' ')))
		js_set_text(r->values, key, path);
	else
		js_set_text(r->values, key, value);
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
			take_entry(r, strcmp(fields[0], "global") == 0, fields[1] + strlen("file:"),
				   key, value ? value : "true");
		count = 0;
	}
}

static int ask_git(struct reading *r, struct err *e)
{
	static const char *const unset[] = { "GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR",
					     "GIT_CONFIG" };
	AUTO_FREE char *git = child_find("git", &r->plan->writable);
	/* Root may run a session in another user's repository. */
	char *argv[] = { git,
			 "--no-pager",
			 "-c",
			 "safe.directory=*",
			 "config",
			 "--null",
			 "--show-scope",
			 "--show-origin",
			 "--get-regexp",
			 (char *)wanted_keys,
			 NULL };
	AUTO_BUF struct buf out = { 0 }, errors = { 0 };
	AUTO_STRV struct strv env = { 0 };

	if (!git)
		return err_set(e, ENOENT, "find git");
	child_environment(&r->plan->writable, &env);
	for (size_t i = 0; i < COUNT(unset); i++)
		strv_setenv(&env, unset[i], NULL);
	strv_setenv(&env, "GIT_CONFIG_NOSYSTEM", "1");
	strv_setenv(&env, "PWD", getenv("PWD"));
	int status = child_run(
		&(struct child_job){ .argv = argv,
				     .env = env.items,
				     .dir = r->plan->project.top ? r->plan->plan->workspace : "/",
				     .out = &out,
				     .errors = &errors,
				     .timeout_ms = TIMEOUT_MS },
		e);

	/* 1 says that no key matches. */
	if (status > 1)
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
	return any;
}

/* The cache is only a saving, so its failures do not count. */
json_t *git_settings(const struct mount_plan *v, const char *folder)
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

	struct reading r = { v,
			     v->project.top ? v->project.top : "",
			     json_array(),
			     json_object(),
			     clock_wall_ms(),
			     false };
	AUTO_JSON json_t *fresh = json_pack("{si,sO,so,so}", "version", CACHE_VERSION, "roots",
					    roots, "stamps", r.stamps, "values", r.values);

	if (ask_git(&r, &e) < 0) {
		if (e.code != ENOENT)
			session_notice(v->session, "your git settings are not passed in: %s",
				       e.text);
		return NULL;
	}
	for (size_t i = 0; i < files.count; i++)
		note_file(&r, r.dir, files.items[i]);
	if (path && !r.fleeting)
		js_save(AT_FDCWD, path, fresh, false, &e);
	return json_incref(r.values);
}

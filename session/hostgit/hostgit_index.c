/* Reads and changes entries of git's index. Git reads no file of the workspace for that. */
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "session/hostgit/hostgit_links.h"

/* From the top. NULL if it was not given. */
static char *path_of(const struct hostgit *g, const json_t *request, const char *key)
{
	AUTO_FREE char *path = js_bytes(json_object_get(request, key));

	return path && *path ? xasprintf("%s%s", g->prefix, path) : NULL;
}

/* Git prints "MODE ID STAGE", a tab and the path. */
static int add_entry(const struct hostgit *g, const char *path, json_t *to, const char *key,
		     struct err *e)
{
	AUTO_FREE char *exact = xasprintf(":(literal)%s", path);
	AUTO_FREE char *text = hostgit_text(
		g, (struct hostgit_call){ HOSTGIT("ls-files", "-z", "--stage", "--", exact) }, e);
	char *rest = text;
	const char *mode = strsep(&rest, " "), *id = strsep(&rest, " "),
		   *stage = strsep(&rest, "\t");

	if (!text || !*text)
		return text ? 0 : -1;
	if (!rest || strcmp(rest, path) != 0)
		return err_set(e, 0, "git's index has a directory at %s; use git for that", path);
	if (strcmp(stage, "0") != 0)
		return err_set(e, 0, "%s has a conflict in git's index; resolve it with git", path);
	json_object_set_new(to, key,
			    json_pack("{si ss}", "mode", (int)strtol(mode, NULL, 8), "id", id));
	return 0;
}

/* Git prints the path, "filter" and the value, each with a NUL after it. */
static int add_filter(const struct hostgit *g, const char *path, json_t *to, struct err *e)
{
	AUTO_BUF struct buf out = { 0 };
	size_t at = strlen(path) + 1 + sizeof "filter";

	if (hostgit_run(g,
			(struct hostgit_call){ HOSTGIT("check-attr", "-z", "filter", "--", path) },
			&out, e) != 0)
		return -1;
	json_t *command = out.len > at ? json_object_get(g->filters, out.data + at) : NULL;

	if (command) {
		js_set_text(to, "filter", out.data + at);
		json_object_set_new(to, "commands", json_pack("[O]", command));
	}
	return 0;
}

json_t *hostgit_entries(const struct hostgit *g, const json_t *request, struct err *e)
{
	AUTO_FREE char *path = path_of(g, request, "path");
	AUTO_FREE char *old_path = path_of(g, request, "old_path");
	AUTO_JSON json_t *out = json_object();

	if (add_entry(g, path, out, "entry", e) < 0 || add_filter(g, path, out, e) < 0 ||
	    (old_path && add_entry(g, old_path, out, "old_entry", e) < 0))
		return NULL;
	return json_incref(out);
}

static char *store_contents(const struct hostgit *g, const json_t *request, const char *path,
			    struct err *e)
{
	AUTO_FREE char *filter =
		js_bytes(json_object_get(json_object_get(request, "found"), "filter"));
	AUTO_FREE char *how = S_ISLNK(js_int(request, "mode", 0)) ? xstrdup("--no-filters")
								  : xasprintf("--path=%s", path);
	AUTO_FD int input = dup(STDIN_FILENO);

	return hostgit_text(g,
			    (struct hostgit_call){ HOSTGIT("hash-object", "-w", "--stdin", how),
						   .input = input, .filter = filter },
			    e);
}

json_t *hostgit_update(const struct hostgit *g, const json_t *request, struct err *e)
{
	AUTO_FREE char *path = path_of(g, request, "path");
	AUTO_FREE char *old_path = path_of(g, request, "old_path");
	AUTO_JSON json_t *now = hostgit_entries(g, request, e);
	AUTO_STRV struct strv args = { 0 };
	unsigned mode = (unsigned)js_int(request, "mode", 0);

	if (!now || hostgit_links_check(g, NULL, e) < 0)
		return NULL;
	if (!json_equal(now, json_object_get(request, "found"))) {
		err_set(e, 0, "git's index was changed meanwhile; try again");
		return NULL;
	}
	AUTO_FREE char *id = mode ? store_contents(g, request, path, e) : NULL;

	if (mode && !id)
		return NULL;
	strv_add(&args, "update-index");
	if (mode) {
		strv_split(&args, "--add --cacheinfo", " ");
		strv_addf(&args, "%o,%s,%s", mode, id, path);
	}
	strv_split(&args, "--force-remove --", " ");
	if (!mode)
		strv_add(&args, path);
	if (old_path && js_bool(request, "renames"))
		strv_add(&args, old_path);
	struct hostgit_call call = { .args = (const char *const *)args.items };

	return hostgit_run(g, call, NULL, e) == 0 ? json_object() : NULL;
}

json_t *hostgit_reset(const struct hostgit *g, const json_t *request, struct err *e)
{
	AUTO_FREE char *path = path_of(g, request, "path");
	AUTO_FREE char *old_path = path_of(g, request, "old_path");
	struct hostgit_call call = { HOSTGIT("--literal-pathspecs", "reset", "-q", "--", path,
					     old_path) };

	if (hostgit_links_check(g, NULL, e) < 0 || hostgit_run(g, call, NULL, e) != 0)
		return NULL;
	return json_object();
}

/* What `git commit` would commit and run, and running it. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"
#include "session/hostgit/hostgit_links.h"

enum { HOOK_MAX = 64 << 10, SAVED_MAX = 1 << 20 };

/* With any of these, a commit takes its parents or its author from the agent's files. */
static int check_plain(const struct hostgit *g, struct err *e)
{
	static const char *const states[][2] = { { "MERGE_HEAD", "merge" },
						 { "CHERRY_PICK_HEAD", "cherry-pick" },
						 { "REVERT_HEAD", "revert" } };

	for (size_t i = 0; i < COUNT(states); i++) {
		AUTO_FREE char *file = xasprintf("%s/%s", g->git_dir, states[i][0]);
		struct hostgit_call in_table = { HOSTGIT("rev-parse", "-q", "--verify",
							 states[i][0]) };

		if (access(file, F_OK) == 0 || hostgit_run(g, in_table, NULL, e) == 0)
			return err_set(e, 0, "a %s is in progress; finish it with git",
				       states[i][1]);
	}
	return 0;
}

static void add_hook(json_t *hooks, const char *name, const char *path)
{
	AUTO_BUF struct buf text = { 0 };
	struct stat st;

	if (stat(path, &st) < 0 || !S_ISREG(st.st_mode))
		return;
	bool whole = file_read(AT_FDCWD, path, HOOK_MAX, &text, &(struct err){ 0 }) == 0;

	json_array_append_new(
		hooks,
		json_pack("{ss* so sI so*}", "name", name, "path", js_text(path), "changed",
			  (json_int_t)st.st_ctim.tv_sec * 1000 + st.st_ctim.tv_nsec / 1000000,
			  "text", whole ? js_text(buf_text(&text)) : NULL));
}

/* Each is {name, path, changed, text}. The script that a hook of husky's calls has no name. */
static json_t *find_hooks(const struct hostgit *g, struct err *e)
{
	static const char *const names[] = { "pre-commit",        "prepare-commit-msg",
					     "commit-msg",        "post-commit",
					     "post-index-change", "reference-transaction" };
	AUTO_FREE char *dir =
		hostgit_text(g,
			     (struct hostgit_call){ HOSTGIT("rev-parse", "--git-path", "hooks"),
						    .as_user = true },
			     e);
	json_t *hooks = dir ? json_array() : NULL;

	for (size_t i = 0; hooks && i < COUNT(names); i++) {
		AUTO_FREE char *whole =
			*dir == '/' ? xstrdup(dir) : xasprintf("%s/%s", g->top, dir);
		AUTO_FREE char *path = xasprintf("%s/%s", whole, names[i]);

		if (access(path, X_OK) < 0)
			continue;
		add_hook(hooks, names[i], path);
		if (!text_ends(whole, "/_"))
			continue;
		AUTO_FREE char *script =
			xasprintf("%.*s%s", (int)strlen(whole) - 1, whole, names[i]);

		add_hook(hooks, NULL, script);
	}
	return hooks;
}

static void set_answer(const struct hostgit *g, json_t *to, const char *key,
		       struct hostgit_call call)
{
	AUTO_FREE char *text = hostgit_text(g, call, &(struct err){ 0 });

	if (text)
		js_set_text(to, key, text);
}

static void set_saved(const struct hostgit *g, json_t *to, const char *key, const char *file)
{
	AUTO_BUF struct buf text = { 0 };

	if (file_read(g->session, file, SAVED_MAX, &text, &(struct err){ 0 }) == 0 && text.len)
		js_set_text(to, key, text.data);
}

/* Git's answer ends in the time. */
static int set_author(const struct hostgit *g, json_t *to, struct err *e)
{
	AUTO_FREE char *ident =
		hostgit_text(g, (struct hostgit_call){ HOSTGIT("var", "GIT_AUTHOR_IDENT") }, e);
	char *end = ident ? strrchr(ident, '>') : NULL;

	if (!end)
		return err_set(e, 0, "git does not know who you are; set user.name and user.email");
	end[1] = '\0';
	js_set_text(to, "author", ident);
	set_answer(g, to, "signed",
		   (struct hostgit_call){ HOSTGIT("config", "--type=bool", "commit.gpgSign") });
	js_set_bool(to, "signed", js_is(to, "signed", "true"));
	return 0;
}

/* The tree is asked for, because a commit believes the index's cache of trees over its entries. */
json_t *hostgit_status(const struct hostgit *g, UNUSED const json_t *request, struct err *e)
{
	AUTO_JSON json_t *out = json_pack("{s[]}", "commands");
	const char *name;
	json_t *command;

	set_answer(g, out, "branch",
		   (struct hostgit_call){ HOSTGIT("symbolic-ref", "-q", "HEAD") });
	AUTO_FREE char *branch = js_bytes(json_object_get(out, "branch"));

	if (hostgit_links_check(g, branch, e) < 0 || check_plain(g, e) < 0 ||
	    set_author(g, out, e) < 0 || json_object_set_new(out, "hooks", find_hooks(g, e)) < 0)
		return NULL;
	AUTO_FREE char *tree = hostgit_text(g, (struct hostgit_call){ HOSTGIT("write-tree") }, e);

	if (!tree)
		return NULL;
	js_set_text(out, "tree", tree);
	set_answer(g, out, "head",
		   (struct hostgit_call){ HOSTGIT("rev-parse", "-q", "--verify", "HEAD") });
	json_object_foreach (g->filters, name, command)
		json_array_append(json_object_get(out, "commands"), command);
	set_saved(g, out, "message", HOSTGIT_MESSAGE);
	set_saved(g, out, "output", HOSTGIT_OUTPUT);
	return json_incref(out);
}

json_t *hostgit_commit(const struct hostgit *g, UNUSED const json_t *request, struct err *e)
{
	AUTO_FD int message = openat(g->session, HOSTGIT_MESSAGE, O_RDONLY | O_CLOEXEC);
	struct hostgit_call call = { HOSTGIT("commit", "--file=-"), .input = message,
				     .as_user = true };
	AUTO_BUF struct buf output = { 0 };

	if (message < 0) {
		err_set(e, errno, "read the commit's message");
		return NULL;
	}
	int status = hostgit_run(g, call, &output, e);

	if (status < 0)
		return NULL;
	json_t *out = json_pack("{so}", "output", js_textn(output.data, output.len));

	if (status) {
		file_replace(g->session, HOSTGIT_OUTPUT, output.data, output.len, false, e);
		js_set_text(out, "error",
			    "git commit failed; its message is kept for the next try");
		return out;
	}
	unlinkat(g->session, HOSTGIT_MESSAGE, 0);
	unlinkat(g->session, HOSTGIT_OUTPUT, 0);
	set_answer(g, out, "commit", (struct hostgit_call){ HOSTGIT("rev-parse", "HEAD") });
	return out;
}

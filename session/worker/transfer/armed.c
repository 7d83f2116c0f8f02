#include "session/worker/transfer/armed.h"

#include <limits.h>
#include <string.h>

#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/policy/hold_files.h"
#include "session/policy/hold_settings.h"

enum { IS_FILE = 1, IS_HOOKS = 2, IS_READ = 4 };
enum { LINKS_MAX = 40, WORK_MAX = 50000, CONFIG_MAX = 4 << 20 };

void armed_free(struct armed *a)
{
	dict_free(&a->places);
}

/* NULL outside the workspace. */
static const char *below(const struct armed *a, const char *path)
{
	const char *rest = paths_within(path, a->workspace) ? path + strlen(a->workspace) : NULL;

	return rest ? rest + (*rest == '/') : NULL;
}

static struct entry entry_at(struct armed *a, const char *path)
{
	struct entry_ref found;

	if (++a->work > WORK_MAX || !below(a, path) ||
	    tree_view_find(a->view, a->tree, below(a, path), &found, &(struct err){ 0 }) < 0)
		return (struct entry){ 0 };
	return found.copy;
}

/* False if it had that mark, or is outside. */
static bool mark(struct armed *a, const char *path, int how)
{
	AUTO_BUF struct buf folded = { 0 };

	if (!below(a, path))
		return false;
	hold_files_fold(below(a, path), &folded);
	struct dict_entry *place = dict_add(&a->places, folded.data);
	bool fresh = (place->number & how) != how;

	place->number |= how;
	return fresh;
}

/* Follows the tree's links, each of which is armed itself. Returns an absolute path. */
static char *follow(struct armed *a, const char *dir, const char *path)
{
	AUTO_FREE char *todo = xasprintf("%s/%s", *path == '/' ? "" : dir, path);
	AUTO_BUF struct buf done = { 0 };
	int links = 0;

	for (char *rest = todo, *name; (name = strsep(&rest, "/")) && links < LINKS_MAX;) {
		AUTO_BUF struct buf text = { 0 };
		size_t parent = done.len;

		if (strcmp(name, "..") == 0 && done.len)
			buf_resize(&done, (size_t)(strrchr(done.data, '/') - done.data));
		if (!*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
			continue;
		buf_printf(&done, "/%s", name);
		struct entry found = entry_at(a, done.data);

		if (found.kind != ENTRY_LINK ||
		    tree_view_read(a->view, &found, PATH_MAX, &text, &(struct err){ 0 }) < 0)
			continue;
		mark(a, done.data, IS_FILE);
		buf_resize(&done, *text.data == '/' ? 0 : parent);
		rest = xasprintf("%s/%s", text.data, rest ? rest : "");
		free(todo);
		todo = rest;
		links++;
	}
	return xstrdup(buf_text(&done));
}

static void add_file(struct armed *a, const char *dir, const char *name)
{
	AUTO_FREE char *path = follow(a, dir, name);

	mark(a, path, IS_FILE);
}

static void add_hooks(struct armed *a, const char *dir, const char *name)
{
	AUTO_FREE char *path = follow(a, dir, name);

	if (!mark(a, path, IS_HOOKS))
		return;
	for (const char *const *hook = hold_files_hooks; *hook; hook++)
		add_file(a, path, *hook);
	if (text_ends(path, "/.husky/_"))
		add_hooks(a, path, "..");
}

struct reading {
	struct armed *armed;
	const char *top, *dir; /* Where git runs, and the directory of the file. */
};

static void add_config(struct armed *a, const char *top, const char *dir, const char *name);

static void add_setting(void *arg, const struct gitconfig_entry *entry)
{
	const struct reading *r = arg;
	enum hold_setting kind = entry->value ? hold_settings_judge(entry) : HOLD_HARMLESS;

	if (kind == HOLD_HOOKS)
		add_hooks(r->armed, r->top, entry->value);
	else if (kind == HOLD_MONITOR)
		add_file(r->armed, r->top, entry->value);
	else if (kind == HOLD_INCLUDE)
		add_config(r->armed, r->top, r->dir, entry->value);
}

static void add_config(struct armed *a, const char *top, const char *dir, const char *name)
{
	AUTO_FREE char *path = follow(a, dir, name), *parent = paths_parent(path);
	struct entry file = entry_at(a, path);
	AUTO_BUF struct buf text = { 0 };

	/* An include costs its depth, so that a chain runs out of work long before stack. */
	a->work += a->depth++;
	if (mark(a, path, IS_FILE | IS_READ) &&
	    tree_view_read(a->view, &file, CONFIG_MAX, &text, &(struct err){ 0 }) == 0)
		gitconfig_parse_exact(text.data, text.len, add_setting,
				      &(struct reading){ a, top, parent });
	a->depth--;
}

static void add_repository(struct armed *a, const char *top, const char *git)
{
	add_config(a, top, git, "config");
	add_config(a, top, git, "config.worktree");
	add_file(a, git, "commondir");
	add_hooks(a, git, "hooks");
}

static bool has(const struct armed *a, const struct entry *dir, const char *name)
{
	struct entry_ref found;

	return tree_view_find(a->view, dir, name, &found, &(struct err){ 0 }) == 0 &&
	       entry_ref_get(&found);
}

static bool is_bare(const struct armed *a, const struct entry *dir)
{
	return has(a, dir, "HEAD") &&
	       (has(a, dir, "commondir") || (has(a, dir, "objects") && has(a, dir, "refs")));
}

static int enter(void *arg, const struct pair *p, UNUSED struct err *e)
{
	static const char *const signs[] = { "HEAD", "objects", "refs" };
	struct armed *a = arg;
	AUTO_FREE char *dir = xasprintf("%s%s%s", a->workspace, *p->path ? "/" : "", p->path);
	AUTO_FREE char *git = xasprintf("%s/.git", dir);

	if (!entry_is(p->after, ENTRY_DIR))
		return TREE_VIEW_SKIP;
	if (has(a, p->after, ".git"))
		add_repository(a, dir, git);
	if (is_bare(a, p->after))
		add_repository(a, dir, dir);
	/* What makes a directory a repository puts to use the config that is there already. */
	for (size_t i = 0; i < COUNT(signs) && is_bare(a, p->after) && !is_bare(a, p->before); i++)
		add_file(a, dir, signs[i]);
	return TREE_VIEW_DESCEND;
}

int armed_find(struct armed *a, const struct entry *before, const struct entry *after,
	       struct err *e)
{
	AUTO_FREE char *git = xasprintf("%s/.git", a->top);

	a->tree = after;
	add_repository(a, a->top, git);
	for (size_t i = 0; i < a->settings->count; i++) {
		AUTO_FREE char *key = xstrdup(a->settings->items[i]);
		char *value = key;

		strsep(&value, "\n");
		add_setting(&(struct reading){ a, a->top, git },
			    &(struct gitconfig_entry){ .key = key, .value = value });
	}
	if (tree_view_compare(a->view, before, after, NULL,
			      &(struct comparison){ .enter = enter, .arg = a }, e) < 0)
		return -1;
	return a->work > WORK_MAX
		       ? err_set(e, 0,
				 "the changes reach too many repositories to tell what git runs")
		       : 0;
}

bool armed_has(const struct armed *a, const char *path)
{
	AUTO_BUF struct buf folded = { 0 };
	bool deeper = false;

	hold_files_fold(path, &folded);
	/* The real workspace's filesystem may take another name for .git. */
	if (log_in_git(folded.data) || dict_number(&a->places, folded.data) & IS_FILE)
		return true;
	/* If the hooks are at the very top, only their own names count, and those are files. */
	for (char *slash; (slash = strrchr(folded.data, '/')); deeper = true) {
		*slash = '\0';
		if (dict_number(&a->places, folded.data) & IS_HOOKS)
			return !hold_files_is_note(paths_last(path), deeper);
	}
	return false;
}

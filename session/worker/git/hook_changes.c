#include "session/worker/git/hook_changes.h"

#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#include "base/dict.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"

enum { REACHED_MAX = 1000, FOLLOWED_MAX = 256 << 10, WORD_MAX = 1024, LINKS_MAX = 40 };

#define NOT_IN_PATHS " \t\r\n\"'`$(){}[]<>|&;:,=*?!#\\"

/* Names of files, or of folders with all that is in them. */
static const char *const managers[] = {
	".husky",
	".huskyrc*",
	"husky.config.*",
	".pre-commit-*.y*ml",
	"prek.toml",
	"lefthook*",
	".lefthook*",
	".overcommit*.yml",
	".git-hooks",
	".githooks",
	".simple-git-hooks*",
	"simple-git-hooks.*",
	".lintstagedrc*",
	"lint-staged.*",
	".commitlintrc*",
	"commitlint.config.*",
	"package.json",
	"[Mm]akefile",
	"GNUmakefile",
	"[Jj]ustfile",
	"Taskfile.y*ml",
	"hk.pkl",
	"captainhook.json",
	"grumphp.yml",
	".npmrc",
	".yarnrc.yml",
	"eslint.config.*",
	".eslintrc.*js",
	"prettier.config.*",
	".prettierrc.*js",
};

struct search {
	const struct hook_request *request;
	const struct entry *live;
	struct dict reached; /* By path. The number says whether its text is followed. */
	struct dict folders; /* Those that have been looked into. */
	bool has_hooks, has_filters;
};

static bool is_manager(const char *name)
{
	for (size_t i = 0; i < COUNT(managers); i++)
		if (fnmatch(managers[i], name, 0) == 0)
			return true;
	return false;
}

/* Without dots. NULL if it leads out of the workspace. */
static char *join(const char *dir, const char *word)
{
	AUTO_STRV struct strv parts = { 0 }, kept = { 0 };

	strv_split(&parts, dir, "/");
	strv_split(&parts, word, "/");
	for (size_t i = 0; i < parts.count; i++) {
		bool up = strcmp(parts.items[i], "..") == 0;

		if (up && !kept.count)
			return NULL;
		if (up)
			strv_remove(&kept, kept.count - 1);
		else if (strcmp(parts.items[i], ".") != 0)
			strv_add(&kept, parts.items[i]);
	}
	return strv_join(&kept, "/");
}

static struct entry_ref find(const struct search *s, const struct entry *top, const char *path)
{
	struct entry_ref found;

	if (tree_view_find(s->request->view, top, path, &found, &(struct err){ 0 }) < 0)
		return entry_ref_of(NULL);
	return found;
}

static void reach(struct search *s, const char *path, bool followed)
{
	if (s->reached.count <= REACHED_MAX)
		dict_add(&s->reached, path)->number |= followed;
}

/* Scripts are followed further. Other files, such as a program's modules, are not. */
static bool is_script(const char *path, const struct entry *file)
{
	return entry_git_mode(file) != 0100644 || text_ends(path, ".sh") ||
	       text_ends(path, ".mk") || is_manager(paths_last(path));
}

/* A hook that names a folder may run each script in it, as run-parts does. */
static void try_folder(struct search *s, const char *path, const struct entry *folder)
{
	AUTO_LISTING struct listing l = { 0 };

	if (!*path || dict_add(&s->folders, path)->number++ ||
	    tree_view_list(s->request->view, folder, &l, &(struct err){ 0 }) < 0)
		return;
	for (size_t i = 0; i < l.count; i++) {
		AUTO_FREE char *below = xasprintf("%s/%s", path, l.items[i]->name);

		if (tree_view_as_file(l.items[i]) && is_script(below, l.items[i]) &&
		    !tree_view_same_at(s->request->view, s->request->first, s->live, below))
			reach(s, below, true);
	}
}

/* Where a path leads if its first `size` bytes are that link. NULL if out of the workspace. */
static char *through_link(const struct search *s, const char *path, size_t size,
			  const struct entry *link)
{
	AUTO_FREE char *dir = xasprintf("%.*s/..", (int)size, path);
	AUTO_BUF struct buf to = { 0 };

	if (tree_view_read(s->request->view, link, PATH_MAX, &to, &(struct err){ 0 }) < 0)
		return NULL;
	buf_puts(&to, path + size);
	if (*buf_text(&to) != '/')
		return join(dir, buf_text(&to));
	return paths_within(to.data, s->request->root)
		       ? join("", to.data + strlen(s->request->root))
		       : NULL;
}

/* Reaches what a path names, or else the first link on it, and then returns where that leads. */
static char *walk(struct search *s, const char *path)
{
	for (size_t size = strcspn(path, "/");; size += 1 + strcspn(path + size + 1, "/")) {
		AUTO_FREE char *part = xstrndup(path, size);
		struct entry_ref ref = find(s, s->live, part);
		const struct entry *found = entry_ref_get(&ref);

		if (entry_is(found, ENTRY_LINK)) {
			reach(s, part, true);
			return through_link(s, path, size, found);
		}
		if (!path[size] && tree_view_as_file(found))
			reach(s, path, is_script(path, found));
		if (!path[size] && entry_is(found, ENTRY_DIR))
			try_folder(s, path, found);
		if (!path[size] || !entry_is(found, ENTRY_DIR))
			return NULL;
	}
}

static void try_path(struct search *s, const char *dir, const char *word)
{
	AUTO_FREE char *path = join(dir, word);

	for (int links = 0; path && links <= LINKS_MAX; links++) {
		AUTO_FREE char *walked = path;

		path = walk(s, walked);
	}
}

/* A path may start with a variable, so each of its tails is tried too. */
static void follow(struct search *s, const char *dir, const char *text)
{
	AUTO_STRV struct strv words = { 0 };

	strv_split(&words, text, NOT_IN_PATHS);
	for (size_t i = 0; i < words.count; i++) {
		const char *tail = strlen(words.items[i]) < WORD_MAX ? words.items[i] : NULL;

		for (; tail && *tail; tail = strchr(tail + 1, '/')) {
			try_path(s, "", tail);
			if (*dir)
				try_path(s, dir, tail);
		}
	}
}

static int follow_file(struct search *s, const char *path, struct err *e)
{
	struct entry_ref file = find(s, s->live, path);
	AUTO_FREE char *dir = join(path, "..");
	AUTO_BUF struct buf text = { 0 };

	if (tree_view_read(s->request->view, entry_ref_get(&file), FOLLOWED_MAX, &text, e) < 0)
		return e->code == EFBIG ? 0 : -1;
	follow(s, dir ? dir : "", text.data);
	return 0;
}

static bool is_managed(const struct pair *p)
{
	for (; p->parent; p = p->parent)
		if (is_manager(p->name))
			return true;
	return false;
}

/* Those at the top are followed even if they have not changed. */
static int enter_top(void *arg, const struct pair *p, UNUSED struct err *e)
{
	if (p->parent && !is_managed(p) && strcmp(p->path, ".config") != 0)
		return TREE_VIEW_SKIP;
	if (entry_is_blob(p->after))
		reach(arg, p->path, true);
	return TREE_VIEW_DESCEND;
}

static int enter_changed(void *arg, const struct pair *p, UNUSED struct err *e)
{
	struct search *s = arg;
	bool is_file = tree_view_as_file(p->before) || tree_view_as_file(p->after);

	if (tree_view_is_git_bookkeeping(p))
		return TREE_VIEW_SKIP;
	if (is_file && (text_starts(p->path, ".git/hooks/") || (s->has_hooks && is_managed(p))))
		reach(s, p->path, s->has_hooks);
	if (is_file && s->has_filters && strcmp(p->name, ".gitattributes") == 0)
		reach(s, p->path, false);
	return TREE_VIEW_DESCEND;
}

/* One that checkpoints do not hold is shown whole, if it has been written since the start. */
static int add_hook(struct search *s, const json_t *hook, struct shown *out, struct err *e)
{
	AUTO_FREE char *path = js_bytes(json_object_get(hook, "path"));
	AUTO_FREE char *text = js_bytes(json_object_get(hook, "text"));
	const char *root = s->request->root;
	AUTO_FREE char *below = paths_within(path, root) ? join("", path + strlen(root)) : NULL;
	struct entry_ref file = below ? find(s, s->live, below) : entry_ref_of(NULL);
	AUTO_DELTA struct delta d = { 0 };

	follow(s, "", text ? text : "");
	if (entry_is_blob(entry_ref_get(&file))) {
		reach(s, below, true);
		return 0;
	}
	if (below)
		try_path(s, "", below);
	if (js_int(hook, "changed", 0) < s->request->began)
		return 0;
	if (!text)
		return err_set(e, 0, "the hook %s has changed, and is too large to show", path);
	buf_puts(&d.after, text);
	return shown_add(out, path, 0, 0100755, &d, e);
}

static unsigned mode_of(const struct entry *entry)
{
	return tree_view_as_file(entry) ? entry_git_mode(entry) : 0;
}

static int show_if_changed(const struct search *s, const char *path, struct shown *out,
			   struct err *e)
{
	struct entry_ref old = find(s, s->request->first, path), new = find(s, s->live, path);
	const struct entry *before = entry_ref_get(&old), *after = entry_ref_get(&new);
	AUTO_DELTA struct delta d = { 0 };

	if (entry_same(before, after))
		return 0;
	if (tree_view_read(s->request->view, before, DELTA_SHOWN_MAX, &d.before, e) < 0 ||
	    tree_view_read(s->request->view, after, DELTA_SHOWN_MAX, &d.after, e) < 0 ||
	    shown_add(out, path, mode_of(before), mode_of(after), &d, e) < 0)
		return -1;
	if (out->cut || entry_is(after, ENTRY_OUT))
		return err_set(e, 0,
			       "git may run %s, whose changes cannot be shown whole; look at it, "
			       "and use git",
			       path);
	return 0;
}

static int search(struct search *s, struct shown *out, struct err *e)
{
	const struct hook_request *r = s->request;

	for (size_t i = 0; i < json_array_size(r->hooks); i++)
		if (add_hook(s, json_array_get(r->hooks, i), out, e) < 0)
			return -1;
	for (size_t i = 0; i < json_array_size(r->commands); i++)
		follow(s, "", json_string_value(json_array_get(r->commands, i)));
	if (s->has_filters)
		reach(s, ".git/info/attributes", false);
	if ((s->has_hooks &&
	     tree_view_compare(r->view, NULL, s->live, NULL,
			       &(struct comparison){ enter_top, .arg = s }, e) < 0) ||
	    tree_view_compare(r->view, r->first, s->live, NULL,
			      &(struct comparison){ enter_changed, .arg = s }, e) < 0)
		return -1;
	for (const struct dict_entry *at = s->reached.first; at; at = at->next)
		if ((at->number && follow_file(s, at->key, e) < 0) ||
		    show_if_changed(s, at->key, out, e) < 0)
			return -1;
	if (s->reached.count > REACHED_MAX || out->cut)
		return err_set(e, 0, "what git's hooks run is too much to be shown; use git");
	return 0;
}

int hook_changes_find(const struct hook_request *request, struct shown *out, struct err *e)
{
	struct search s = { .request = request,
			    .live = &request->view->file_index->top->entry,
			    .has_hooks = json_array_size(request->hooks) > 0,
			    .has_filters = json_array_size(request->commands) > 0 };
	int status = search(&s, out, e);

	dict_free(&s.reached);
	dict_free(&s.folders);
	return status;
}

#include "session/guard/holds/hold_scan.h"

#include <ctype.h>
#include <string.h>

#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/guard/holds/hold_repository.h"

void hold_scan_end(struct hold_scan *s)
{
	hold_lookup_end(&s->lookup);
	dict_free(&s->findings);
	dict_free(&s->settings);
	strv_free(&s->hooks_paths);
}

static void repository_free(struct hold_repository *r)
{
	strv_free(&r->bases);
	strv_free(&r->remotes);
	dict_free(&r->values);
}
#define AUTO_REPOSITORY __attribute__((cleanup(repository_free)))

/*
 * Where one of git's one-line files leads from dir, or nowhere (a NULL path). A relative path
 * starts at the file's directory, even if the file is a link.
 */
static struct hold_file follow_pointer(struct hold_repository *r, const struct hold_file *file,
				       const char *dir, const char *prefix)
{
	AUTO_BUF struct buf text = { 0 };
	size_t start = strlen(prefix);

	hold_repository_read(r, file, "pointer", &text);
	while (text.len && strchr("\r\n", text.data[text.len - 1]))
		buf_resize(&text, text.len - 1);
	if (text.len <= start || strncmp(text.data, prefix, start ? start - 1 : 0) != 0)
		return (struct hold_file){ 0 };

	const char *named = text.data + start;

	/* libgit2 trims what git takes for part of the name. */
	if (!text_starts(text.data, prefix) || strlen(text.data) < text.len ||
	    isspace((unsigned char)*named) || isspace((unsigned char)text.data[text.len - 1]))
		hold_repository_note(r, file->path, "pointer", &text, "names a directory oddly");

	AUTO_FREE char *path = *named == '/' ? xstrdup(named) : xasprintf("%s/%s", dir, named);

	return hold_repository_follow(r, path, "pointer");
}

static void note_detour(struct hold_repository *r, const char *pointer, const char *place)
{
	AUTO_FREE char *why = xasprintf("sends git to %s", place);
	AUTO_BUF struct buf what = { 0 };

	buf_puts(&what, place);
	hold_repository_note(r, pointer, "detour", &what, why);
}

static struct hold_file find_in(struct hold_repository *r, const char *dir, const char *name)
{
	AUTO_FREE char *path = xasprintf("%s/%s", dir, name);

	return hold_repository_follow(r, path, name);
}

/* A linked worktree's git directory says where the rest of the repository is, and its own tree. */
static struct hold_file find_common(struct hold_repository *r)
{
	AUTO_HOLD_FILE struct hold_file pointer = find_in(r, r->git_dir, "commondir");
	struct hold_file common = follow_pointer(r, &pointer, r->git_dir, "");
	AUTO_FREE char *list = paths_parent(r->git_dir), *usual = paths_parent(list);

	r->linked = common.path != NULL;
	if (!r->linked)
		return hold_lookup_find(r->lookup, r->git_dir, NULL);
	if (strcmp(common.path, usual) != 0 || strcmp(paths_last(list), "worktrees") != 0)
		note_detour(r, pointer.path, common.path);

	AUTO_HOLD_FILE struct hold_file back = find_in(r, r->git_dir, "gitdir");
	AUTO_HOLD_FILE struct hold_file dot_git = follow_pointer(r, &back, r->git_dir, "");
	const struct timespec *time = &back.st.st_ctim;

	if (dot_git.path)
		hold_repository_owner(r, &dot_git, time->tv_sec * 1000 + time->tv_nsec / 1000000);
	return common;
}

static void scan_scripts(struct hold_repository *r, const char *common, const char *name)
{
	AUTO_FREE char *path = xasprintf("%s/%s", common, name);

	hold_repository_hooks(r, path, name);
}

static void scan_git_dir(struct hold_scan *s, const struct hold_file *git_dir, const char *tree)
{
	AUTO_REPOSITORY struct hold_repository r = { .scan = s, .lookup = &s->lookup };

	r.git_dir = git_dir->path;
	r.id = hold_lookup_inode(&git_dir->st);
	if (tree)
		strv_add(&r.bases, tree);
	strv_add(&r.bases, r.git_dir);

	AUTO_HOLD_FILE struct hold_file common = find_common(&r);
	AUTO_FREE char *config = xasprintf("%s/config", common.path);
	AUTO_FREE char *own_config = xasprintf("%s/config.worktree", r.git_dir);

	r.id = hold_lookup_inode(&common.st);
	hold_config_read(&r, config, 0);
	hold_config_read(&r, own_config, 0);
	hold_config_judge(&r);

	size_t before = r.findings;

	scan_scripts(&r, common.path, "hooks");
	/* The user's hooks may be there only because another directory stands in for them. */
	if (r.findings > before && !dict_get(&r.values, "core.hookspath")) {
		const char *why = "puts the repository's own hooks to use";

		hold_repository_note(&r, config, "own hooks", &(struct buf){ 0 }, why)->minor =
			true;
	}
	if (!hold_lookup_below(s->lookup.host, r.git_dir))
		return;
	/* An old way to name a remote's URL. */
	scan_scripts(&r, common.path, "remotes");
	scan_scripts(&r, common.path, "branches");
	hold_config_sequencer(&r);
}

/* Whether a .git file or link leads to where no guard would see a repository being changed. */
static bool is_astray(const struct hold_host *host, const struct hold_file *git_dir)
{
	return !paths_within_any(git_dir->path, &host->setup->guarded) &&
	       (git_dir->st.st_mode || paths_within_any(git_dir->path, &host->setup->writable) ||
		paths_within_any(git_dir->path, &host->setup->unguarded));
}

/* Less than git asks for: it also looks at what HEAD says. */
static bool is_git_dir(struct hold_lookup *l, const char *dir)
{
	return hold_lookup_peek(l, dir, "HEAD") &&
	       (hold_lookup_peek(l, dir, "commondir") ||
		(hold_lookup_peek(l, dir, "objects") && hold_lookup_peek(l, dir, "refs")));
}

static void watch_signs(struct hold_lookup *l, const char *dir)
{
	static const char *const names[] = { "HEAD", "commondir", "objects", "refs" };

	for (size_t i = 0; i < COUNT(names); i++) {
		AUTO_FREE char *path = xasprintf("%s/%s", dir, names[i]);
		struct hold_file file = hold_lookup_find(l, path, NULL);

		hold_file_free(&file);
	}
}

static void scan_dot_git(struct hold_scan *s, const struct hold_file *dir)
{
	AUTO_REPOSITORY struct hold_repository r = { .scan = s, .lookup = &s->lookup };

	r.id = hold_lookup_inode(&dir->st);

	AUTO_HOLD_FILE struct hold_file dot_git = find_in(&r, dir->path, ".git");

	if (S_ISDIR(dot_git.st.st_mode)) {
		scan_git_dir(s, &dot_git, dir->path);
		return;
	}

	AUTO_HOLD_FILE struct hold_file git_dir =
		follow_pointer(&r, &dot_git, dir->path, "gitdir: ");

	if (!git_dir.path)
		return;
	if (is_astray(s->lookup.host, &git_dir))
		note_detour(&r, dot_git.path, git_dir.path);
	watch_signs(&s->lookup, git_dir.path);
	if (is_git_dir(&s->lookup, git_dir.path))
		scan_git_dir(s, &git_dir, dir->path);
}

void hold_scan_directory(struct hold_scan *s, const char *dir)
{
	struct hold_lookup *l = &s->lookup;
	bool has_dot_git = hold_lookup_peek(l, dir, ".git") != 0;
	bool is_bare = is_git_dir(l, dir);

	s->repository = has_dot_git || is_bare;
	if (!s->repository)
		return;

	AUTO_HOLD_FILE struct hold_file place = hold_lookup_find(l, dir, NULL);

	/* A directory that has become a link is scanned where it really is. */
	s->repository = strcmp(place.path, dir) == 0;
	if (s->repository && has_dot_git)
		scan_dot_git(s, &place);
	if (s->repository && is_bare) {
		watch_signs(l, dir);
		scan_git_dir(s, &place, NULL);
	}
}

static void scan_lead(struct hold_scan *s, const struct hold_lead *lead)
{
	AUTO_REPOSITORY struct hold_repository r = { .scan = s, .lookup = &s->lookup };

	r.git_dir = lead->git_dir;
	r.linked = true; /* So that core.worktree makes nothing foreign. */
	r.id = lead->id;
	strv_add_all(&r.bases, lead->bases.items);
	if (lead->kind == LEAD_HOOKS) {
		hold_repository_hooks(&r, lead->path, lead->role);
	} else if (lead->kind == LEAD_HOOK) {
		hold_repository_hook(&r, lead->path, lead->role);
	} else {
		hold_config_read(&r, lead->path, 0);
		hold_config_judge(&r);
	}
}

void hold_scan_leads(struct hold_scan *s, const struct dict *leads, const struct dict *met)
{
	DICT_FOREACH (lead, leads)
		if (!dict_get(met, lead->key))
			scan_lead(s, lead->value);
	s->repository = leads->count > 0;
}

void hold_scan_globals(struct hold_scan *s)
{
	AUTO_REPOSITORY struct hold_repository r = { .scan = s, .lookup = &s->lookup };
	const struct strv *configs = &s->lookup.host->setup->configs;

	for (size_t i = 0; i < configs->count; i++)
		hold_config_read(&r, configs->items[i], 0);
	hold_config_judge(&r);
	s->repository = true;
}

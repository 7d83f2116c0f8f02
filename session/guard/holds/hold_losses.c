#include "session/guard/holds/hold_losses.h"

#include <fcntl.h>
#include <string.h>

#include "base/mem.h"
#include "base/paths.h"
#include "session/guard/holds/hold_repository.h"
#include "session/guard/record/log.h"
#include "session/policy/hold_files.h"
#include "session/policy/hold_settings.h"

#define LOST "is a hook that git would no longer run"

static char *hooks_folder(const char *git_dir)
{
	AUTO_FREE char *list = paths_parent(git_dir), *common = paths_parent(list);

	return xasprintf("%s/hooks", strcmp(paths_last(list), "worktrees") ? git_dir : common);
}

/* Not what a hook links to, which is often a tracked file that a checkout takes away. */
static bool touches(const struct hold_host *host, const struct file_ref *file, const char *hooks)
{
	AUTO_FREE char *path =
		xasprintf("%s/%s", host->context->target, file->path ? file->path : "");

	return !file->path || hold_files_rest(path, hooks) || hold_files_rest(hooks, path);
}

/* `text` stays empty for a file outside the tree. */
static bool has_script(struct hold_lookup *l, const char *dir, const char *name, mode_t needed,
		       struct buf *text)
{
	AUTO_FREE char *path = xasprintf("%s/%s", dir, name);
	AUTO_HOLD_FILE struct hold_file file = hold_lookup_find(l, path, NULL);

	if (!S_ISREG(file.st.st_mode) || (file.st.st_mode & needed) != needed)
		return false;
	if (!hold_lookup_below(l->host, file.path))
		return file.st.st_size;
	hold_lookup_read(l, &file, text);
	return text->len || l->blind;
}

/* husky has a stub for every hook, which runs the script of its name if there is one. */
static bool runs(struct hold_lookup *l, const char *dir, const char *name)
{
	AUTO_BUF struct buf text = { 0 }, other = { 0 }, script = { 0 };
	AUTO_FREE char *up = paths_parent(dir);

	if (!has_script(l, dir, name, S_IXUSR, &text))
		return false;
	return !hold_files_is_stub(&text) ||
	       (has_script(l, dir, "h", 0, &other) && has_script(l, up, name, 0, &script));
}

static void report(struct hold_index *x, struct hold_inode id, const char *path, const char *name,
		   struct hold_judgement *out)
{
	AUTO_SCAN struct hold_scan scan = { .lookup.host = x->host };
	struct hold_repository r = { .scan = &scan, .id = id };

	hold_repository_note(&r, path, name, &(struct buf){ 0 }, LOST);
	DICT_FOREACH (finding, &scan.findings)
		if (!dict_get(&x->known, finding->key))
			dict_move(&out->findings, finding);
}

/* These go by their path, since the session's repository must stay where the user has it. */
static void find_own(struct hold_index *x, const struct file_change *change,
		     struct hold_judgement *out)
{
	const char *git_dir = x->host->setup->git_dir;
	AUTO_FREE char *hooks = *git_dir ? hooks_folder(git_dir) : NULL;

	if (!hooks || !(touches(x->host, &change->at, hooks) ||
			(change_moves(change) && touches(x->host, &change->from, hooks))))
		return;

	AUTO_SCAN struct hold_scan before = { .lookup.host = x->host };
	AUTO_SCAN struct hold_scan after = { .lookup = { .host = x->host, .change = change } };

	for (const char *const *name = hold_files_hooks; *name; name++) {
		AUTO_FREE char *path = xasprintf("%s/%s", hooks, *name);

		if (runs(&before.lookup, hooks, *name) && !runs(&after.lookup, hooks, *name))
			report(x, (struct hold_inode){ "" }, path, *name, out);
	}
}

static bool is_new(const struct hold_host *host, const char *git_dir)
{
	const char *below = hold_lookup_below(host, git_dir);
	struct statx st;

	return below &&
	       statx(host->context->root, below, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH, STATX_BTIME,
		     &st) == 0 &&
	       st.stx_mask & STATX_BTIME &&
	       st.stx_btime.tv_sec * 1000 + st.stx_btime.tv_nsec / 1000000 >= host->setup->started;
}

/*
 * Not the hooks of a clone or a worktree that the session has made, nor those that go while git has
 * the index locked: a checkout takes away a tracked hook that the other branch lacks.
 */
static bool is_guarded(const struct hold_host *host, const struct hold_lead *lead,
		       const struct file_change *change)
{
	AUTO_FREE char *own = hooks_folder(host->setup->git_dir);
	bool by_setting = strtol(lead->role, NULL, 10) == HOLD_HOOKS;

	if (lead->kind != LEAD_HOOKS || !lead->git_dir || !strcmp(lead->path, own) ||
	    (!by_setting && strcmp(lead->role, "hooks") != 0))
		return false;
	if (strcmp(lead->git_dir, host->setup->git_dir) != 0 && is_new(host, lead->git_dir))
		return false;
	return !by_setting || change->kind != CHANGE_REMOVE || !change->at.path ||
	       log_in_git(change->at.path) ||
	       !hold_lookup_exists(host, lead->git_dir, "index.lock");
}

/* Which hook it is, wherever its repository has been moved. */
static char *key_of(const struct hold_lead *lead, const char *name)
{
	return xasprintf("%s %s/%s", lead->id.key, lead->role, name);
}

static void borrowed(UNUSED void *lead)
{
}

/* Adds the hooks that run, each with its lead, or takes them out again. */
static void list_running(struct hold_lookup *l, const struct hold_lead *lead, bool adding,
			 struct dict *hooks)
{
	for (const char *const *name = hold_files_hooks; *name; name++) {
		AUTO_FREE char *key = key_of(lead, *name);

		if (adding == (dict_get(hooks, key) != NULL) || !runs(l, lead->path, *name))
			continue;
		if (adding)
			dict_put(hooks, key, (void *)lead, borrowed);
		else
			dict_remove(hooks, key);
	}
}

static void strike_survivors(struct hold_index *x, const char *site,
			     const struct file_change *change, struct dict *hooks)
{
	AUTO_DICT struct dict leads = { 0 };
	AUTO_SCAN struct hold_scan after = { .lookup = { .host = x->host, .change = change },
					     .leads = &leads };

	hold_index_scan(x, site, &after);
	DICT_FOREACH (lead, &leads)
		list_running(&after.lookup, lead->value, false, hooks);
}

static void add_guarded(struct hold_index *x, const char *site, const struct file_change *change,
			struct dict *hooks)
{
	const struct hold_site *known = dict_value(&x->sites, site);
	AUTO_SCAN struct hold_scan before = { .lookup.host = x->host };

	if (!known || hold_recent_is_site(site))
		return;
	DICT_FOREACH (lead, &known->leads)
		if (is_guarded(x->host, lead->value, change))
			list_running(&before.lookup, lead->value, true, hooks);
}

static void find_others(struct hold_index *x, const struct file_change *change,
			struct hold_judgement *out)
{
	AUTO_DICT struct dict hooks = { 0 };

	DICT_FOREACH (site, &out->sites)
		add_guarded(x, site->key, change, &hooks);
	DICT_FOREACH (site, &out->sites)
		if (hooks.count && !hold_recent_is_site(site->key))
			strike_survivors(x, site->key, change, &hooks);
	DICT_FOREACH (hook, &hooks) {
		const struct hold_lead *lead = hook->value;
		AUTO_FREE char *path = xasprintf("%s/%s", lead->path, paths_last(hook->key));

		report(x, lead->id, path, hook->key, out);
	}
}

void hold_losses_find(struct hold_index *x, const struct file_change *change,
		      struct hold_judgement *out)
{
	if (!out->sites.count)
		return;
	find_own(x, change, out);
	if (change->at.st.st_mode || change_moves(change))
		find_others(x, change, out);
}

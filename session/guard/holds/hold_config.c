/* The part of a scan that reads git's config files, and follows them. */
#include <string.h>

#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/guard/holds/hold_repository.h"
#include "session/policy/hold_files.h"
#include "session/policy/hold_settings.h"

enum { INCLUDE_DEPTH_MAX = 10 };

/* One of a key's values that is not harmless. */
struct assignment {
	enum hold_setting kind;
	char *value; /* NULL if the key stands alone. */
	char *path;
	int64_t written; /* The file's time, in milliseconds. */
};

struct assignments {
	struct assignment *items;
	size_t count, room;
};

struct reading {
	struct hold_repository *repository;
	const char *spelled; /* Git takes an include from here, not from where a link leads. */
	const struct hold_file *file;
	int depth;
};

static char *expand(const struct hold_repository *r, const char *base, const char *path)
{
	return hold_host_expand(r->lookup->host->setup->home, r->lookup->host->setup->user, base,
				path);
}

static void assignments_free(void *arg)
{
	AUTO_FREE struct assignments *all = arg;

	for (size_t i = 0; i < all->count; i++) {
		free(all->items[i].value);
		free(all->items[i].path);
	}
	free(all->items);
}

static void take_entry(void *arg, const struct gitconfig_entry *entry)
{
	const struct reading *from = arg;
	struct hold_repository *r = from->repository;

	if (!hold_lookup_spend(r->lookup, from->file->path, 1 + strlen(entry->key) / 64))
		return;

	enum hold_setting kind = hold_settings_judge(entry);
	struct assignments *all = dict_value(&r->values, entry->key);

	if (kind == HOLD_HARMLESS)
		return;
	if (!all)
		dict_put(&r->values, entry->key, all = xcalloc(1, sizeof *all), assignments_free);
	all->items = xgrow(all->items, &all->room, all->count, sizeof *all->items);
	all->items[all->count++] =
		(struct assignment){ kind, entry->value ? xstrdup(entry->value) : NULL,
				     xstrdup(from->file->path),
				     from->file->st.st_ctim.tv_sec * 1000 };
	if (kind != HOLD_INCLUDE || !entry->value || from->depth >= INCLUDE_DEPTH_MAX)
		return;

	AUTO_FREE char *dir = paths_parent(from->spelled);
	AUTO_FREE char *path = expand(r, dir, entry->value);

	if (path)
		hold_config_read(r, path, from->depth + 1);
}

void hold_config_read(struct hold_repository *r, const char *path, int depth)
{
	AUTO_HOLD_FILE struct hold_file file = hold_repository_follow(r, path, "config");
	AUTO_BUF struct buf text = { 0 };
	struct reading reading = { r, path, &file, depth };

	hold_repository_lead(r, LEAD_CONFIG, path, "");
	hold_repository_read_settings(r, &file, "config", &text);
	if (S_ISREG(file.st.st_mode))
		dict_add(&r->scan->settings, file.path)->number =
			dict_number(&r->lookup->stamps, file.path);
	if (!gitconfig_parse_exact(text.data, text.len, take_entry, &reading))
		hold_repository_note(r, file.path, "syntax", &text, "is not valid git config");
}

/* A checkout writes wherever this says, so it must be the agent's own ground, and not git's. */
static bool is_fair_worktree(struct hold_repository *r, const char *value, int64_t written)
{
	AUTO_FREE char *path =
		*value == '/' ? xstrdup(value) : xasprintf("%s/%s", r->git_dir, value);
	AUTO_HOLD_FILE struct hold_file tree = hold_lookup_find(r->lookup, path, NULL);
	const char *workspace = r->lookup->host->setup->workspace;
	AUTO_STRV struct strv names = { 0 };
	AUTO_BUF struct buf folded = { 0 };

	strv_add(&r->bases, tree.path);
	if (!r->linked)
		hold_repository_owner(r, &tree, written);
	if (!paths_within(tree.path, workspace) || paths_within(tree.path, r->git_dir))
		return false;
	hold_files_fold(tree.path + strlen(workspace), &folded);
	strv_split(&names, folded.data, "/");
	return !strv_has(&names, ".git");
}

/* A push to a repository on this machine runs that repository's hooks. */
static bool is_fair_remote(struct hold_repository *r, const char *url)
{
	static const char *const endings[] = { "", ".git" };
	const struct hold_host *host = r->lookup->host;
	AUTO_FREE char *local = hold_settings_local_path(url);
	size_t length = local ? strlen(local) : 0;

	/* Each branch names one of the same few. */
	if (strv_has(&r->remotes, url))
		return true;
	while (length > 1 && local[length - 1] == '/')
		local[--length] = 0;
	for (size_t i = 0; local && i < r->bases.count * COUNT(endings); i++) {
		AUTO_FREE char *named = xasprintf("%s%s", local, endings[i % COUNT(endings)]);
		AUTO_FREE char *path = expand(r, r->bases.items[i / COUNT(endings)], named);

		if (!path)
			return false;

		AUTO_HOLD_FILE struct hold_file place = hold_lookup_find(r->lookup, path, NULL);

		if (paths_within_any(place.path, &host->setup->unguarded))
			return false;
	}
	if (local)
		strv_add(&r->remotes, url);
	return true;
}

static void follow_program(struct hold_repository *r, enum hold_setting kind, const char *value)
{
	AUTO_FREE char *role = xasprintf("%d %s", (int)kind, value);
	AUTO_FREE char *named =
		kind == HOLD_TEMPLATE ? xasprintf("%s/hooks", value) : xstrdup(value);
	bool relative = !strchr("/~", *named);
	size_t length = kind == HOLD_MONITOR ? strcspn(named, " ") : strlen(named);

	while (length > 1 && named[length - 1] == '/')
		length--;
	named[length] = 0;
	if (kind == HOLD_MONITOR && !strchr(named, '/'))
		return;
	for (size_t i = 0; i < (relative ? r->bases.count : 1); i++) {
		AUTO_FREE char *path = expand(r, relative ? r->bases.items[i] : NULL, named);

		if (path && kind == HOLD_MONITOR) {
			hold_repository_lead(r, LEAD_HOOK, path, role);
			hold_repository_hook(r, path, role);
		} else if (path) {
			hold_repository_hooks(r, path, role);
		}
	}
}

static bool is_harmless(struct hold_repository *r, const struct assignment *entry)
{
	enum hold_setting kind = entry->kind;
	const char *value = entry->value;

	if (value && kind == HOLD_WORKTREE)
		return r->git_dir && is_fair_worktree(r, value, entry->written);
	if (value && kind == HOLD_REMOTE)
		return is_fair_remote(r, value);
	if (value && kind > HOLD_INCLUDE)
		follow_program(r, kind, value);
	if (value && kind == HOLD_HOOKS && !r->git_dir)
		strv_add(&r->scan->hooks_paths, value);
	return kind == HOLD_TAME;
}

/* The last value of a key often wins, so the finding is about them all, in their order. */
static void judge_key(struct hold_repository *r, const char *key)
{
	const struct assignments *all = dict_value(&r->values, key);
	const struct assignment *held = NULL;
	AUTO_BUF struct buf values = { 0 };

	for (size_t i = 0; all && i < all->count; i++) {
		const char *value = all->items[i].value;

		if (!is_harmless(r, &all->items[i]))
			held = &all->items[i];
		buf_printf(&values, "%s%s", value ? "=" : "", value ? value : "");
		buf_putc(&values, 0);
	}
	if (!held)
		return;

	AUTO_FREE char *role = xasprintf("key %s", key), *why = xasprintf("sets %.100s", key);

	hold_repository_note(r, held->path, role, &values, why);
}

void hold_config_judge(struct hold_repository *r)
{
	const struct strv *inherited = &r->scan->hooks_paths;

	/* First, because it adds to the bases. */
	judge_key(r, "core.worktree");
	dict_remove(&r->values, "core.worktree");
	DICT_FOREACH (entry, &r->values)
		judge_key(r, entry->key);
	for (size_t i = 0; r->git_dir && i < inherited->count; i++)
		if (!strchr("/~", *inherited->items[i]))
			follow_program(r, HOLD_HOOKS, inherited->items[i]);
}

static char *read_state(struct hold_repository *r, const char *name, struct buf *text)
{
	AUTO_FREE char *path = xasprintf("%s/%s", r->git_dir, name);
	AUTO_HOLD_FILE struct hold_file file = hold_repository_follow(r, path, name);

	hold_repository_read_settings(r, &file, name, text);
	return mem_take(&file.path);
}

static void note_command(struct hold_repository *r, const char *path, const char *command)
{
	AUTO_BUF struct buf what = { 0 };

	buf_puts(&what, command);
	hold_repository_note(r, path, "sequencer", &what,
			     "has a command that git runs on --continue");
}

static void take_option(void *arg, const struct gitconfig_entry *entry)
{
	if (!strcmp(entry->key, "options.strategy") && entry->value)
		strv_add(arg, entry->value);
}

void hold_config_sequencer(struct hold_repository *r)
{
	AUTO_BUF struct buf todo = { 0 }, strategy = { 0 }, options = { 0 };
	AUTO_FREE char *todo_path = read_state(r, "rebase-merge/git-rebase-todo", &todo);
	AUTO_FREE char *strategy_path = read_state(r, "rebase-merge/strategy", &strategy);
	AUTO_FREE char *options_path = read_state(r, "sequencer/opts", &options);
	AUTO_STRV struct strv commands = { 0 }, strategies = { 0 };

	hold_files_commands(&todo, &commands);
	for (size_t i = 0; i < commands.count && hold_lookup_spend(r->lookup, todo_path, 1); i++)
		note_command(r, todo_path, commands.items[i]);
	if (strategy.len && !hold_settings_own_strategy(text_trim(strategy.data)))
		note_command(r, strategy_path, strategy.data);
	gitconfig_parse_exact(options.data, options.len, take_option, &strategies);
	for (size_t i = 0; i < strategies.count; i++)
		if (!hold_settings_own_strategy(strategies.items[i]))
			note_command(r, options_path, strategies.items[i]);
}

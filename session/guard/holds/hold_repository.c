#include "session/guard/holds/hold_repository.h"

#include <sodium.h>
#include <string.h>

#include "base/mem.h"
#include "base/paths.h"
#include "session/policy/hold_files.h"

enum { TEXT_KEPT_MAX = 256 << 10, TEXTS_MAX = 256 };

static void make_digest(const char *whose, const char *role, const struct buf *what,
			char out[HOLD_DIGEST_LENGTH + 1])
{
	unsigned char sum[HOLD_DIGEST_LENGTH / 2];
	crypto_generichash_state state;

	crypto_generichash_init(&state, NULL, 0, sizeof sum);
	crypto_generichash_update(&state, (const void *)whose, strlen(whose) + 1);
	crypto_generichash_update(&state, (const void *)role, strlen(role) + 1);
	crypto_generichash_update(&state, (const void *)buf_text(what), what->len);
	crypto_generichash_final(&state, sum, sizeof sum);
	sodium_bin2hex(out, HOLD_DIGEST_LENGTH + 1, sum, sizeof sum);
}

static void finding_free(void *arg)
{
	AUTO_FREE struct hold_finding *finding = arg;

	free(finding->path);
	free(finding->why);
}

struct hold_finding *hold_repository_note(struct hold_repository *r, const char *path,
					  const char *role, const struct buf *what, const char *why)
{
	struct hold_finding finding = { .path = xstrdup(path), .why = xstrdup(why) };
	const struct holds_setup *setup = r->scan->lookup.host->setup;
	char digest[HOLD_DIGEST_LENGTH + 1];

	make_digest(r->id.key, role, what, digest);
	if (setup->relayed && r->git_dir) {
		make_digest("anywhere", role, what, finding.anywhere);
		finding.own = strcmp(r->git_dir, setup->git_dir) == 0;
	}
	r->findings++;
	return dict_put(&r->scan->findings, digest, xmemdup(&finding, sizeof finding), finding_free)
		->value;
}

static void lead_free(void *arg)
{
	AUTO_FREE struct hold_lead *lead = arg;

	free(lead->path);
	free(lead->role);
	free(lead->git_dir);
	strv_free(&lead->bases);
}

void hold_repository_lead(struct hold_repository *r, enum hold_lead_kind kind, const char *path,
			  const char *role)
{
	if (!r->scan->leads)
		return;

	AUTO_FREE char *key = xasprintf("%d %s %s\n%s", (int)kind, r->id.key, role, path);
	struct hold_lead lead = { kind, xstrdup(path), xstrdup(role), .id = r->id,
				  .git_dir = r->git_dir ? xstrdup(r->git_dir) : NULL };

	strv_add_all(&lead.bases, r->bases.items);
	dict_put(r->scan->leads, key, xmemdup(&lead, sizeof lead), lead_free);
}

/* A finding that is told from others by its words alone. */
static void note_fact(struct hold_repository *r, const char *path, const char *role,
		      const char *why)
{
	AUTO_FREE char *own = xasprintf("fact %s", role);
	AUTO_BUF struct buf what = { 0 };

	buf_puts(&what, why);
	hold_repository_note(r, path, own, &what, why);
}

struct hold_file hold_repository_follow(struct hold_repository *r, const char *path,
					const char *role)
{
	AUTO_STRV struct strv links = { 0 };
	struct hold_file file = hold_lookup_find(r->lookup, path, &links);

	for (size_t i = 0; i < links.count; i += 2) {
		AUTO_FREE char *why = xasprintf("is a link to %s", links.items[i + 1]);

		note_fact(r, links.items[i], role, why);
	}
	return file;
}

/* A relative path leads elsewhere once its repository has moved. */
static void note_exposed(struct hold_repository *r, const struct hold_file *file, const char *role)
{
	const struct hold_host *host = r->lookup->host;
	AUTO_FREE char *why = NULL;

	if (paths_within_any(file->path, &host->setup->guarded) ||
	    (!paths_within_any(file->path, &host->setup->unguarded) &&
	     !paths_within_any(file->path, &host->setup->writable)))
		return;
	why = xasprintf("is led to %s, which nothing guards", file->path);
	note_fact(r, r->git_dir ? r->git_dir : file->path, role, why);
}

void hold_repository_read(struct hold_repository *r, const struct hold_file *file, const char *role,
			  struct buf *out)
{
	mode_t mode = file->st.st_mode;
	struct dict *texts = r->scan->texts;

	hold_lookup_watch_file(r->lookup, file, WATCH_FILE);
	if (S_ISREG(mode))
		hold_lookup_stamp(r->lookup, file);
	hold_lookup_read(r->lookup, file, out);
	if (!hold_lookup_below(r->lookup->host, file->path))
		return;
	if (mode && !S_ISREG(mode) && !S_ISDIR(mode))
		note_fact(r, file->path, role, "is not a regular file");
	/* A later session might not come upon this name, and so not know of the other. */
	if (S_ISREG(mode) && file->st.st_nlink > 1)
		note_fact(r, file->path, role, "has a second name");
	if (texts && out->len && out->len <= TEXT_KEPT_MAX && texts->count < TEXTS_MAX)
		dict_add(texts, out->data);
}

void hold_repository_read_settings(struct hold_repository *r, const struct hold_file *file,
				   const char *role, struct buf *out)
{
	AUTO_FREE char *dir = paths_parent(file->path);
	AUTO_FREE char *lock = xasprintf("%s.lock", paths_last(file->path));

	hold_repository_read(r, file, role, out);
	note_exposed(r, file, role);
	if (!hold_lookup_below(r->lookup->host, file->path))
		return;
	hold_lookup_watch(r->lookup, file->path, WATCH_SETTINGS);
	hold_lookup_watch(r->lookup, dir, WATCH_BESIDE);
	if (r->lookup->change && hold_lookup_peek(r->lookup, dir, lock))
		r->scan->locked = true;
}

/* `among_held`: every file beside it is judged too, and so whatever husky's stub would call. */
static void judge_hook(struct hold_repository *r, const struct hold_file *file, const char *role,
		       bool among_held)
{
	AUTO_FREE char *plain = xasprintf("hook %s", role), *armed = xasprintf("run %s", role);
	AUTO_BUF struct buf text = { 0 };

	note_exposed(r, file, role);
	hold_lookup_watch_file(r->lookup, file, WATCH_FILE | WATCH_PROGRAM);
	if (!hold_lookup_below(r->lookup->host, file->path))
		return;
	hold_repository_read(r, file, role, &text);
	if (!text.len || (among_held && hold_files_is_stub(&text)))
		return;

	/* It counts without leave to execute it, because a hook may source it or pass it to sh. */
	make_digest(r->id.key, armed, &text,
		    hold_repository_note(r, file->path, plain, &text, "is run by git")->also);
	if (file->st.st_mode & 0111)
		hold_repository_note(r, file->path, armed, &text, "is run by git");
}

void hold_repository_hook(struct hold_repository *r, const char *path, const char *role)
{
	AUTO_HOLD_FILE struct hold_file file = hold_repository_follow(r, path, role);

	judge_hook(r, &file, role, false);
}

static void judge_all(struct hold_repository *r, const struct hold_file *dir, const char *role,
		      bool deep)
{
	AUTO_STRV struct strv names = { 0 };

	hold_lookup_stamp(r->lookup, dir);
	hold_lookup_list(r->lookup, dir, &names);
	for (size_t i = 0; i < names.count && !r->lookup->blind; i++) {
		const char *name = names.items[i];
		mode_t type = hold_lookup_peek(r->lookup, dir->path, name);

		if (!type || (hold_files_is_note(name, deep) && !S_ISDIR(type)))
			continue;

		AUTO_FREE char *path = xasprintf("%s/%s", dir->path, name);
		AUTO_FREE char *own = xasprintf("%s/%s", role, name);
		AUTO_HOLD_FILE struct hold_file file = hold_repository_follow(r, path, own);

		if (S_ISDIR(type))
			judge_all(r, &file, own, true);
		else
			judge_hook(r, &file, own, true);
	}
}

static void judge_named(struct hold_repository *r, const struct hold_file *dir, const char *role)
{
	bool inside = hold_lookup_below(r->lookup->host, dir->path) != NULL;

	if (!inside && !S_ISDIR(dir->st.st_mode))
		return;
	if (!inside)
		hold_lookup_stamp(r->lookup, dir);
	for (const char *const *name = hold_files_hooks; *name; name++) {
		AUTO_FREE char *path = xasprintf("%s/%s", dir->path, *name);
		AUTO_FREE char *own = xasprintf("%s/%s", role, *name);

		if (inside || hold_lookup_peek(r->lookup, dir->path, *name))
			hold_repository_hook(r, path, own);
	}
}

/* The bases after the git directory come from core.worktree, which the agent may set. */
static bool is_project(const struct hold_repository *r, const char *dir)
{
	for (size_t i = 0; i < r->bases.count; i++) {
		if (paths_within(r->bases.items[i], dir))
			return true;
		if (!r->git_dir || strcmp(r->bases.items[i], r->git_dir) == 0)
			break;
	}
	return false;
}

/* Hooks call the files around them, so those count too, unless they are the whole project. */
static void judge_directory(struct hold_repository *r, const struct hold_file *dir,
			    const char *role)
{
	const char *below = hold_lookup_below(r->lookup->host, dir->path);
	bool whole = below && *below && !is_project(r, dir->path);

	if (whole)
		hold_lookup_watch(r->lookup, dir->path, WATCH_BELOW);
	if (!whole)
		judge_named(r, dir, role);
	else if (S_ISDIR(dir->st.st_mode))
		judge_all(r, dir, role, false);
}

void hold_repository_hooks(struct hold_repository *r, const char *path, const char *role)
{
	AUTO_HOLD_FILE struct hold_file dir = hold_repository_follow(r, path, role);

	hold_repository_lead(r, LEAD_HOOKS, path, role);
	note_exposed(r, &dir, role);
	judge_directory(r, &dir, role);
	if (strcmp(paths_last(path), "_") != 0 && strcmp(paths_last(dir.path), "_") != 0)
		return;

	/* husky's hooks, in a directory called _, run the scripts of their names one level up. */
	AUTO_FREE char *up = paths_parent(strcmp(paths_last(path), "_") ? dir.path : path);
	AUTO_FREE char *own = xasprintf("%s/..", role);
	AUTO_HOLD_FILE struct hold_file scripts = hold_repository_follow(r, up, own);

	judge_directory(r, &scripts, own);
}

void hold_repository_owner(struct hold_repository *r, const struct hold_file *tree, int64_t written)
{
	const struct hold_host *host = r->lookup->host;
	AUTO_FREE char *path = xstrdup(r->git_dir);

	/* One that the agent has made in its own /tmp is new, and is not there for the host. */
	if (paths_within_any(tree->path, &host->setup->writable) ||
	    paths_within(host->setup->git_dir, path) ||
	    (!tree->st.st_mode && (!written || written >= host->setup->started)))
		return;
	hold_lookup_watch(r->lookup, path, WATCH_FOREIGN);
	for (char *slash; (slash = strrchr(path, '/'));) {
		*slash = 0;
		hold_lookup_watch(r->lookup, path, WATCH_ABOVE_FOREIGN);
	}
}

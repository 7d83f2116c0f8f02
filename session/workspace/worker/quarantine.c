#include "session/workspace/worker/quarantine.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/gitconfig.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/workspace/restore/apply.h"

enum {
	EVENTS = IN_CREATE | IN_MOVED_TO | IN_MODIFY | IN_CLOSE_WRITE | IN_DELETE | IN_ATTRIB,
	KEPT_SIZE = 16 << 20,
	KEPT_COUNT = 1000,
	DEPTH_MAX = 32,
};

struct quarantine {
	struct quarantine_plan plan;
	struct mirror *mirror;
	int root;
	json_t *original; /* By path: a link's text, or "" for anything else. */
	json_t *watched;  /* By watch descriptor: the repository that it is in. */
	struct strv due;
	const char *checking;
	bool learning, explained, missed;
	unsigned taken;
};

/* The directories in a git directory that matter. */
enum place { PLACE_NONE, PLACE_MAIN, PLACE_MODULE, PLACE_WORKTREES, PLACE_WORKTREE, PLACE_HOOKS };

/* What init, clone, submodule and sparse-checkout write, and other keys that name no program. */
static const char harmless_keys[] =
	"core.repositoryformatversion core.filemode core.bare core.logallrefupdates "
	"core.ignorecase core.symlinks core.precomposeunicode core.autocrlf core.eol "
	"core.sparsecheckout* remote.*.url remote.*.pushurl remote.*.fetch remote.*.promisor "
	"remote.*.partialclonefilter remote.*.tagopt remote.*.mirror branch.*.remote "
	"branch.*.merge branch.*.rebase user.name user.email submodule.*.url submodule.*.active "
	"submodule.active extensions.* index.sparse init.defaultbranch commit.gpgsign "
	"tag.gpgsign pull.rebase pull.ff push.default push.autosetupremote gc.auto "
	"maintenance.auto advice.* lfs.repositoryformatversion";

static int check_key(void *arg, const struct gitconfig_entry *entry, struct err *e)
{
	AUTO_STRV struct strv globs = { 0 };

	strv_split(&globs, harmless_keys, " ");
	for (size_t i = 0; i < globs.count; i++)
		if (fnmatch(globs.items[i], entry->key, FNM_CASEFOLD) == 0)
			return 0;
	if (*(enum place *)arg == PLACE_MODULE && strcasecmp(entry->key, "core.worktree") == 0 &&
	    entry->value && text_starts(entry->value, "../"))
		return 0;
	return err_set(e, 0, "%s", entry->key);
}

static bool is_harmless(const char *name, const struct buf *bytes, enum place place)
{
	struct err ignored = { 0 };

	if (!bytes->len)
		return true;
	if (strcmp(name, "commondir") == 0)
		return place == PLACE_WORKTREE && strcmp(bytes->data, "../..\n") == 0;
	/* With these bytes, git might not read the file as libgit2 does. */
	if (place == PLACE_HOOKS || strcspn(bytes->data, "\\\r") < bytes->len)
		return false;
	return gitconfig_parse(name, bytes->data, bytes->len, check_key, &place, &ignored) == 0;
}

static void emit(const struct quarantine *q, json_t *event)
{
	q->plan.emit(q->plan.arg, event);
}

static const char *shown(const struct quarantine *q, const char *path)
{
	return paths_within(path, q->plan.workspace) ? path + strlen(q->plan.workspace) + 1 : path;
}

static void take(struct quarantine *q, int dir, const char *path, const struct buf *bytes)
{
	const char *name = paths_last(path);
	AUTO_FREE char *kept = xasprintf("quarantine/%lld-%u-%.100s",
					 (long long)clock_wall_ms() / 1000, ++q->taken, name);
	struct err e = { 0 };
	struct stat st;

	if (q->taken > KEPT_COUNT || file_make_dirs(q->plan.vault, "quarantine", 0700, &e) < 0 ||
	    file_replace(q->plan.vault, kept, buf_text(bytes), bytes->len, false, &e) < 0)
		free(mem_take(&kept));
	if (fstat(dir, &st) == 0 && !(st.st_mode & S_IWUSR))
		fchmod(dir, (st.st_mode & 07777) | S_IWUSR);
	int code = unlinkat(dir, name, 0) < 0 ? errno : 0;

	if (code == ENOENT)
		return;
	if (code)
		json_object_set_new_nocheck(q->original, path, json_string(""));
	if (code || q->taken <= KEPT_COUNT)
		emit(q, json_pack("{ss so so ss*}", "event", "quarantine", "path",
				  view_brief(shown(q, path)), "kept", js_text(kept), "error",
				  code ? strerror(code) : NULL));
}

static bool is_guarded(const struct quarantine *q, const char *path)
{
	for (size_t i = 0; i < q->plan.guarded.count; i++)
		if (paths_within(path, q->plan.guarded.items[i]))
			return true;
	return false;
}

/* Judges whatever is at path, unless it is a directory. With `links_only`, a file is let be. */
static void judge(struct quarantine *q, int dir, const char *path, enum place place,
		  bool links_only)
{
	const char *name = paths_last(path);
	AUTO_BUF struct buf bytes = { 0 };
	struct err ignored = { 0 };
	struct stat st;

	if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0 || S_ISDIR(st.st_mode) ||
	    (links_only && !S_ISLNK(st.st_mode)) || is_guarded(q, path))
		return;
	ssize_t length = readlinkat(dir, name, buf_reserve(&bytes, PATH_MAX), PATH_MAX);

	buf_resize(&bytes, length > 0 ? (size_t)length : 0);
	if (q->learning)
		json_object_set_new_nocheck(q->original, path, json_string_nocheck(bytes.data));
	if (js_is(q->original, path, bytes.data))
		return;
	if (S_ISLNK(st.st_mode) || file_read_beneath(dir, name, KEPT_SIZE, &bytes, &ignored) < 0 ||
	    !is_harmless(name, &bytes, place))
		take(q, dir, path, &bytes);
}

/* A directory that its owner cannot list can still be used by git, so it is opened up. */
static int open_watched(struct quarantine *q, int parent, const char *name)
{
	int dir = dir_open_beneath(parent, name);
	char key[16];

	if (dir < 0 && errno == EACCES && !q->learning && apply_grant_access(parent, name) == 0)
		dir = dir_open_beneath(parent, name);
	int watch = dir < 0 ? -1 : watcher_fd(&q->mirror->watcher, dir, EVENTS);

	snprintf(key, sizeof key, "%d", watch);
	if (watch > 0)
		json_object_set_new(q->watched, key, json_string_nocheck(q->checking));
	return dir;
}

static bool is_bulk(const char *name)
{
	return !strcmp(name, "objects") || !strcmp(name, "refs") || !strcmp(name, "logs") ||
	       !strcmp(name, "lfs");
}

/* What the directory called `name` is, in one that is a `place`. */
static enum place place_below(enum place place, const char *name)
{
	if (place == PLACE_HOOKS)
		return PLACE_NONE;
	if (place == PLACE_WORKTREES)
		return PLACE_WORKTREE;
	if (strcmp(name, "hooks") == 0)
		return PLACE_HOOKS;
	if (strcmp(name, "worktrees") == 0)
		return PLACE_WORKTREES;
	/* A submodule's name may hold slashes, so its git directory can lie at any depth. */
	if (strcmp(name, "modules") == 0 || (place == PLACE_MODULE && !is_bulk(name)))
		return PLACE_MODULE;
	return PLACE_NONE;
}

static bool is_redirect(enum place place, const char *name)
{
	if (place == PLACE_HOOKS)
		return !strchr(name, '.'); /* No hook that git runs has a dot in its name. */
	return strcmp(name, "config") == 0 || strcmp(name, "config.worktree") == 0 ||
	       strcmp(name, "commondir") == 0;
}

static void check_directory(struct quarantine *q, int parent, const char *name, const char *path,
			    enum place place, int depth)
{
	AUTO_FD int dir = open_watched(q, parent, name);
	AUTO_STRV struct strv names = { 0 };

	if (dir >= 0)
		dir_list(dir, &names);
	for (size_t i = 0; i < names.count; i++) {
		const char *child = names.items[i];
		enum place below = place_below(place, child);
		bool redirect = is_redirect(place, child);

		if (!redirect && below == PLACE_NONE)
			continue;
		AUTO_FREE char *child_path = xasprintf("%s/%s", path, child);

		judge(q, dir, child_path, place, !redirect);
		if (below != PLACE_NONE && depth < DEPTH_MAX)
			check_directory(q, dir, child, child_path, below, depth + 1);
	}
}

static void make_due(struct quarantine *q, const char *git_dir)
{
	if (!strv_has(&q->due, git_dir))
		strv_add(&q->due, git_dir);
}

/* Git takes the lock, finds that it cannot rename it over a mount point, and says only "busy". */
static void explain_busy_config(struct quarantine *q, const char *git_dir)
{
	AUTO_FREE char *config = xasprintf("%s/config", git_dir);

	if (q->explained || !is_guarded(q, config))
		return;
	q->explained = true;
	emit(q, json_pack("{ss ss}", "event", "notice", "text",
			  ".git/config is read-only in the sandbox, because git on your host runs "
			  "commands from it; make that change outside"));
}

static void overhear(void *arg, const struct inotify_event *event)
{
	struct quarantine *q = arg;
	char key[16];

	snprintf(key, sizeof key, "%d", event->wd);
	const char *git_dir = js_str(q->watched, key, NULL);

	q->missed |= (event->mask & IN_Q_OVERFLOW) != 0;
	if (!git_dir)
		return;
	if (event->mask & IN_IGNORED)
		json_object_del(q->watched, key);
	else if (event->mask & IN_DELETE && strcmp(event->name, "config.lock") == 0)
		explain_busy_config(q, git_dir);
	else if (!event->len || !text_ends(event->name, ".lock"))
		make_due(q, git_dir);
}

void quarantine_check(struct quarantine *q, bool all)
{
	struct strv *met = &q->mirror->repositories, *known = &q->plan.git_dirs;

	for (size_t i = 0; i < met->count; i++) {
		AUTO_FREE char *path = xasprintf("%s/%s", q->plan.workspace, met->items[i]);

		make_due(q, path);
		if (known->count < KEPT_COUNT && !strv_has(known, path))
			strv_add(known, path);
	}
	strv_free(met);
	for (size_t i = 0; (all || q->missed || q->mirror->watcher.blind) && i < known->count; i++)
		make_due(q, known->items[i]);
	for (size_t i = 0; i < q->due.count; i++) {
		q->checking = q->due.items[i];
		check_directory(q, q->root, q->checking + 1, q->checking, PLACE_MAIN, 0);
	}
	strv_free(&q->due);
	q->missed = false;
}

struct quarantine *quarantine_new(const struct quarantine_plan *plan, struct mirror *m)
{
	struct quarantine *q = xcalloc(1, sizeof *q);

	*q = (struct quarantine){ .plan = *plan,
				  .mirror = m,
				  .root = open("/", O_PATH | O_CLOEXEC),
				  .original = json_object(),
				  .watched = json_object(),
				  .learning = true };
	m->watcher.overhear = overhear;
	m->watcher.arg = q;
	quarantine_check(q, true);
	q->learning = false;
	return q;
}

void quarantine_free(struct quarantine *q)
{
	if (!q)
		return;
	q->mirror->watcher.overhear = NULL;
	fd_drop(&q->root);
	json_decref(q->original);
	json_decref(q->watched);
	strv_free(&q->due);
	strv_free(&q->plan.git_dirs);
	strv_free(&q->plan.guarded);
	free(q);
}

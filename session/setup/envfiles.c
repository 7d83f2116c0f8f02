#include "session/setup/envfiles.h"

#include <dirent.h>
#include <event2/event.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "secrets/dotenv.h"
#include "session/setup/state.h"

enum { FILES_MAX = 64, SEARCH_DEPTH = 2, SEARCH_FOLDERS = 256, SEARCH_ENTRIES = 4096 };

static const char *const names[] = { ".env", ".env.*", ".env-*", "*.env", ".dev.vars" };
static const char *const examples[] = { "*example*", "*sample*",   "*template*",
					"*.dist",    "*.defaults", "*.schema",
					"*.py",      "*.js",       "*.ts" };
static const char *const unsearched[] = { ".git",   "node_modules", "target",
					  "vendor", "*venv",        "__pycache__" };

struct envfile {
	char *path, *copy;
	bool covered; /* Its copy exists, and so is mounted. */
};

struct envfiles {
	struct envfile files[FILES_MAX];
	size_t count;
	int watcher;
	struct event *changed;
};

static bool matches(const char *name, const char *const globs[], size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (fnmatch(globs[i], name, FNM_CASEFOLD) == 0)
			return true;
	return false;
}

static int choose(void *arg, const char *name)
{
	const struct session *s = arg;
	int choice = 0;

	for (const struct setting *it = NULL; (it = settings_next(s->settings, NULL, it));) {
		int says = !strcmp(it->key, "dotenv.hide") - !strcmp(it->key, "dotenv.show");

		if (says && fnmatch(it->value, name, 0) == 0)
			choice = says;
	}
	return choice;
}

/* A brokered variable's placeholder is the one that the gate swaps. */
static const char *brokered(void *arg, const char *name)
{
	const struct session *s = arg;

	return getenv(name) ? NULL : strv_getenv(&s->plan.env, name);
}

/* Returns how much is hidden. A file that cannot be read is hidden whole. */
static size_t make_copy(struct session *s, const char *path, struct buf *out)
{
	const struct dotenv_policy policy = { choose, brokered, s };
	AUTO_FD int root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO_FD int fd = file_open_beneath(root, path + 1, O_RDONLY, 0);
	struct err why = { 0 };
	AUTO_SECRET struct secret *text = fd < 0 ? NULL : dotenv_read(fd, "it", &why);

	if (text)
		return dotenv_mask(text, &policy, out);
	if (fd < 0 && errno == ENOENT)
		return 0;
	buf_printf(out, "# bellglass hides this file: %s\n",
		   fd < 0 ? "it cannot be opened" : why.text);
	return 1;
}

/* In place, because the mount holds the copy's inode. One with no secrets is not covered yet. */
static int update(struct session *s, struct envfile *f, struct err *e)
{
	AUTO_BUF struct buf text = { 0 };

	if (make_copy(s, f->path, &text) == 0 && !f->covered)
		return 0;

	AUTO_FD int fd = open(f->copy, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0644);

	if (fd < 0 || fchmod(fd, 0644) < 0 || fd_write_all(fd, buf_text(&text), text.len) < 0 ||
	    ftruncate(fd, (off_t)text.len) < 0)
		return err_set(e, errno, "write a masked copy of %s", f->path);
	if (!f->covered)
		session_notice(s, "%s is read-only inside, with placeholders for its secrets",
			       paths_within(f->path, s->workspace)
				       ? f->path + strlen(s->workspace) + 1
				       : f->path);
	f->covered = true;
	return 0;
}

int envfiles_update(struct session *s, struct err *e)
{
	struct envfiles *all = s->setup->envfiles;

	for (size_t i = 0; all && i < all->count; i++)
		if (update(s, &all->files[i], e) < 0)
			return -1;
	return 0;
}

static bool concerns(const struct envfiles *all, const struct inotify_event *event)
{
	for (size_t i = 0; event->len && i < all->count; i++)
		if (strcmp(paths_last(all->files[i].path), event->name) == 0)
			return true;
	return event->mask & IN_Q_OVERFLOW;
}

/* An editor that saves by rename has just uncovered the file, so the mount comes first. */
static void on_change(int fd, UNUSED short what, void *arg)
{
	struct session *s = arg;
	_Alignas(struct inotify_event) char events[8192];
	ssize_t size = read(fd, events, sizeof events);
	bool changed = false;
	struct err e;

	for (ssize_t at = 0; at < size;) {
		const struct inotify_event *event = (const void *)(events + at);

		changed |= concerns(s->setup->envfiles, event);
		at += (ssize_t)(sizeof *event + event->len);
	}
	if (changed && s->box &&
	    (sandbox_refresh(s->box, &e) < 0 || envfiles_update(s, &e) < 0 ||
	     sandbox_refresh(s->box, &e) < 0))
		session_abort(s, e.text);
}

static int watch(struct session *s, struct envfiles *all, struct err *e)
{
	all->watcher = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	for (size_t i = 0; i < all->count; i++) {
		AUTO_FREE char *dir = paths_parent(all->files[i].path);

		if (all->watcher < 0 ||
		    inotify_add_watch(all->watcher, dir, IN_CLOSE_WRITE | IN_MOVED_TO | IN_CREATE) <
			    0) {
			err_set(e, errno, "watch %s, to keep its secrets hidden",
				all->files[i].path);
			return err_hint(e, "raise the fs.inotify limits with sysctl");
		}
	}
	all->changed = event_new(s->loop, all->watcher, EV_READ | EV_PERSIST, on_change, s);
	return event_add(all->changed, NULL) < 0 ? err_set(e, 0, "watch the .env files") : 0;
}

static bool is_skipped(const struct view *v, const char *path)
{
	for (const struct setting *it = NULL;
	     (it = settings_next(v->session->settings, "dotenv.skip", it));) {
		AUTO_FREE char *anywhere = xasprintf("*/%s", it->value);

		if (fnmatch(anywhere, path, 0) == 0)
			return true;
	}
	return false;
}

/* A link is covered where it leads, if that can be seen from inside. */
static void consider(const struct view *v, const char *path, struct strv *found)
{
	AUTO_FREE char *real = is_skipped(v, path) ? NULL : realpath(path, NULL);
	const struct mount *over = real ? view_mount_over(v, real) : NULL;
	struct stat st;

	if (over && over->role != ROLE_SYSTEM && view_shows(v, real) && stat(real, &st) == 0 &&
	    S_ISREG(st.st_mode) && !strv_has(found, real))
		strv_add(found, real);
}

static void search_folder(const struct view *v, const char *dir, struct strv *below,
			  struct strv *found)
{
	DIR *stream = opendir(dir);
	const struct dirent *entry;

	for (size_t n = 0; stream && n < SEARCH_ENTRIES && (entry = readdir(stream)); n++) {
		const char *name = entry->d_name;

		if (entry->d_type != DT_DIR && (strstr(name, ".env") || strstr(name, ".vars")) &&
		    matches(name, names, COUNT(names)) &&
		    !matches(name, examples, COUNT(examples))) {
			AUTO_FREE char *path = xasprintf("%s/%s", dir, name);

			consider(v, path, found);
		} else if (entry->d_type == DT_DIR && name[strspn(name, ".")] &&
			   !matches(name, unsearched, COUNT(unsearched))) {
			strv_addf(below, "%s/%s", dir, name);
		}
	}
	if (stream)
		closedir(stream);
}

/* The top one is asked for by name, so that no crowd of other entries can push it out. */
static void search(const struct view *v, const char *top, struct strv *found)
{
	AUTO_FREE char *usual = xasprintf("%s/.env", top);
	AUTO_STRV struct strv dirs = { 0 };
	size_t at = 0;

	consider(v, usual, found);
	strv_add(&dirs, top);
	for (int depth = 0; depth <= SEARCH_DEPTH; depth++)
		for (size_t end = dirs.count; at < end && at < SEARCH_FOLDERS; at++)
			search_folder(v, dirs.items[at], &dirs, found);
}

int envfiles_plan(struct view *v, struct err *e)
{
	struct session *s = v->session;
	AUTO_STRV struct strv found = { 0 };

	for (const struct setting *it = NULL; (it = settings_next(s->settings, "dotenv.file", it));)
		consider(v, it->value, &found);
	search(v, s->workspace, &found);
	if (v->project.top && strcmp(v->project.top, s->workspace) != 0)
		search(v, v->project.top, &found);
	if (found.count > FILES_MAX)
		return err_set(e, 0,
			       "there are %zu .env files, and at most %d can be masked; leave "
			       "some alone with dotenv.skip",
			       found.count, FILES_MAX);
	if (!found.count)
		return 0;

	struct envfiles *all = s->setup->envfiles = xcalloc(1, sizeof *all);
	AUTO_FREE char *scratch = realpath(v->plan->scratch, NULL);

	for (; all->count < found.count; all->count++) {
		struct envfile *f = &all->files[all->count];

		f->path = xstrdup(found.items[all->count]);
		f->copy = xasprintf("%s/env-%zu", scratch ? scratch : v->plan->scratch, all->count);
	}
	if (watch(s, all, e) < 0 || envfiles_update(s, e) < 0)
		return -1;
	for (size_t i = 0; i < all->count; i++)
		mask_cover(v, all->files[i].path, all->files[i].copy, all->files[i].covered);
	return 0;
}

void envfiles_free(struct envfiles *all)
{
	if (!all)
		return;
	for (size_t i = 0; i < all->count; i++) {
		free(all->files[i].path);
		free(all->files[i].copy);
	}
	if (all->changed)
		event_free(all->changed);
	fd_drop(&all->watcher);
	free(all);
}

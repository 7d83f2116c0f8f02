#include "session/records/registry.h"

#include <ctype.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>

#include "backends/linux/identity.h"
#include "base/clock.h"
#include "base/dir.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/records/lasting.h"
#include "session/records/sealed_command.h"
#include "session/records/sealed_options.h"
#include "session/records/whereabouts.h"

#define RECORD REGISTRY_RECORD

enum { VERSION = 2, NAME_LENGTH = 64, STEM_LENGTH = 40, RECHECK_MS = 20, HELD_MS = 5000 };

static bool is_name_character(char c)
{
	return (isascii(c) && isalnum(c)) || c == '-' || c == '_' || c == '.';
}

int registry_check_name(const char *name, struct err *e)
{
	size_t len = 0;

	while (is_name_character(name[len]))
		len++;
	/* A number would be mistaken for a checkpoint's or a request's where S is left out. */
	if (name[len] || len > NAME_LENGTH || strchr("-.", name[0]) ||
	    strspn(name, "0123456789") == len)
		return err_set(e, 0,
			       "'%.80s' cannot name a session; use up to %d letters, digits, '-', "
			       "'_' and '.', not digits alone, and no '-' or '.' first",
			       name, NAME_LENGTH);
	return 0;
}

char *registry_path(const char *name, struct err *e)
{
	AUTO_FREE char *below = xasprintf("sessions/%s", name);

	return registry_check_name(name, e) < 0 ? NULL : paths_of(PATHS_STATE, below, e);
}

int registry_open(const json_t *record, struct err *e)
{
	AUTO_FREE char *path = record ? registry_path(js_str(record, "name", ""), e) : NULL;
	int dir = path ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;

	return dir < 0 && path ? err_set(e, errno, "open %s", path) : dir;
}

static int list_names(struct strv *names, struct err *e)
{
	AUTO_FREE char *path = paths_of(PATHS_STATE, "sessions", e);

	if (!path)
		return -1;
	if (dir_list_path(path, names) < 0 && errno != ENOENT)
		return err_set(e, errno, "list %s", path);
	for (size_t i = names->count; i-- > 0;)
		if (*names->items[i] == '.')
			strv_remove(names, i);
	return 0;
}

/* These are open-file-description locks, because those can be tested without being taken. */
static bool is_locked(const char *path)
{
	AUTO_FREE char *file = xasprintf("%s/" REGISTRY_LOCK, path);
	AUTO_FD int fd = open(file, O_RDONLY | O_CLOEXEC);
	struct flock test = { .l_type = F_RDLCK };

	return fd >= 0 && fcntl(fd, F_OFD_GETLK, &test) == 0 && test.l_type != F_UNLCK;
}

static int take_lock(const char *path, short type)
{
	AUTO_FREE char *file = xasprintf("%s/" REGISTRY_LOCK, path);
	AUTO_FD int fd = open(file, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

	if (fd < 0 || fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = type }) < 0)
		return -1;
	return fd_take(&fd);
}

static int lock_within(const char *name, int timeout_ms, struct err *e)
{
	AUTO_FREE char *path = registry_path(name, e);
	int64_t deadline = clock_ms() + timeout_ms;

	while (path) {
		int lock = take_lock(path, F_WRLCK);

		if (lock >= 0 || errno != EAGAIN)
			return lock >= 0 ? lock : err_set(e, errno, "lock session %s", name);
		if (is_locked(path))
			return err_set(e, 0,
				       "session %s is running; end it with: bellglass stop %s",
				       name, name);
		if (!clock_left(deadline))
			return err_set(e, 0, "another command is at work on session %s; try again",
				       name);
		poll(NULL, 0, RECHECK_MS);
	}
	return -1;
}

int registry_lock(const char *name, struct err *e)
{
	return lock_within(name, HELD_MS, e);
}

json_t *registry_read(const char *name, struct err *e)
{
	AUTO_FREE char *path = registry_path(name, e);

	if (!path)
		return NULL;
	/* The lock first: a supervisor writes its last record before it lets go. */
	bool running = is_locked(path);
	AUTO_FREE char *file = xasprintf("%s/" RECORD, path);
	json_t *record = js_load(AT_FDCWD, file, VERSION, e);
	if (!record)
		return NULL;
	json_object_del(record, "version");
	js_set_text(record, "name", name);
	js_set_text(record, "state", running ? "running" : "ended");
	command_open(record);
	whereabouts_follow(record, path);
	return record;
}

int registry_hold(const json_t *record, struct err *e)
{
	const char *name = js_str(record, "name", "");
	AUTO_FREE char *path = registry_path(name, e);
	AUTO_FD int lock = path ? take_lock(path, F_RDLCK) : -1;

	if (lock < 0 && (!path || errno != EAGAIN))
		return path ? err_set(e, errno, "lock session %s", name) : -1;
	AUTO_JSON json_t *now = lock < 0 ? NULL : registry_read(name, e);

	if (!js_is(now, "started", js_str(record, "started", "")))
		return err_set(
			e, 0,
			"nothing was changed, because session %s has been resumed meanwhile; "
			"give the command again",
			name);
	return fd_take(&lock);
}

static int by_start(const void *a, const void *b)
{
	return strcmp(js_str(*(json_t *const *)a, "started", ""),
		      js_str(*(json_t *const *)b, "started", ""));
}

json_t *registry_list(struct err *e)
{
	AUTO_STRV struct strv names = { 0 };
	struct err passed_over;
	size_t count = 0;

	if (list_names(&names, e) < 0)
		return NULL;
	AUTO_FREE json_t **records = xcalloc(names.count, sizeof(json_t *));
	for (size_t i = 0; i < names.count; i++)
		if ((records[count] = registry_read(names.items[i], &passed_over)))
			count++;
	qsort(records, count, sizeof(json_t *), by_start);

	json_t *list = json_array();
	for (size_t i = 0; i < count; i++)
		json_array_append_new(list, records[i]);
	return list;
}

void registry_unreadable(struct strv *why)
{
	AUTO_STRV struct strv names = { 0 };
	struct err e;

	list_names(&names, &e);
	for (size_t i = 0; i < names.count; i++) {
		AUTO_JSON json_t *record = registry_read(names.items[i], &e);

		if (!record && e.code != ENOENT)
			strv_add(why, e.text);
	}
}

/* The latest session of the nearest workspace at or above this directory. */
static json_t *find_latest(struct err *e)
{
	AUTO_FREE char *here = realpath(".", NULL);
	AUTO_JSON json_t *list = registry_list(e);
	json_t *record, *best = NULL;
	size_t i, highest = 0;

	if (!list)
		return NULL;
	json_array_foreach (list, i, record) {
		AUTO_FREE char *workspace = js_bytes(json_object_get(record, "workspace"));

		if (!here || !workspace || !paths_within(here, workspace))
			continue;
		/* One whose folder was replaced by this one comes last, to be refused by name. */
		size_t rank = 2 * strlen(workspace) + !whereabouts_replaced(record);

		if (rank >= highest) {
			highest = rank;
			best = record;
		}
	}
	if (!best)
		err_set(e, 0, "no session has run in this directory; name one from `bellglass ls`");
	return json_incref(best);
}

static void explain_missing(const char *name, struct err *e)
{
	AUTO_STRV struct strv names = { 0 };
	struct text_guess guess = { .typed = name };

	list_names(&names, e);
	for (size_t i = 0; i < names.count; i++)
		if (strcmp(names.items[i], name) != 0)
			text_guess_offer(&guess, names.items[i]);
	err_set(e, 0, "there is no session called %s", name);
	if (guess.best)
		err_hint(e, "did you mean %s?", guess.best);
	else
		err_hint(e, "`bellglass ls` lists them");
	e->code = ENOENT;
}

json_t *registry_find(const char *name, struct err *e)
{
	json_t *record = name ? registry_read(name, e) : find_latest(e);

	if (!record && name && e->code == ENOENT)
		explain_missing(name, e);
	return record;
}

json_t *registry_wait(const char *name, int timeout_ms, struct err *e)
{
	AUTO_FREE char *path = registry_path(name, e);
	int64_t deadline = clock_ms() + timeout_ms;

	if (!path)
		return NULL;
	AUTO_FREE char *file = xasprintf("%s/" REGISTRY_LOCK, path);
	AUTO_FD int lock = timeout_ms < 0 ? open(file, O_RDONLY | O_CLOEXEC) : -1;
	if (lock >= 0)
		TEMP_FAILURE_RETRY(fcntl(lock, F_OFD_SETLKW, &(struct flock){ .l_type = F_RDLCK }));
	fd_drop(&lock);
	/* A lock cannot be waited for with a deadline. */
	while (timeout_ms >= 0 && is_locked(path)) {
		if (clock_left(deadline) == 0) {
			err_set(e, 0, "session %s is running, but does not answer", name);
			return NULL;
		}
		poll(NULL, 0, RECHECK_MS);
	}
	return registry_find(name, e);
}

static char *stem_of(const char *workspace)
{
	char *stem = xstrndup(paths_last(workspace), STEM_LENGTH);
	struct err unusable;

	for (char *c = stem; *c; c++)
		if (!is_name_character(*c))
			*c = '-';
	if (registry_check_name(stem, &unusable) == 0)
		return stem;
	AUTO_FREE char *bare = stem;
	return xasprintf("session%s%s", *bare && *bare != '-' ? "-" : "", bare);
}

/* One more than the highest N among the sessions called stem (1) and stem-N. */
static long next_number(const char *stem, struct err *e)
{
	AUTO_STRV struct strv names = { 0 };
	long highest = 0;

	list_names(&names, e);
	for (size_t i = 0; i < names.count; i++) {
		if (!text_starts(names.items[i], stem))
			continue;
		char *rest = names.items[i] + strlen(stem);
		long number = *rest == '-' ? strtol(rest + 1, &rest, 10) : 1;
		if (!*rest && number > highest && number < 1000000000)
			highest = number;
	}
	return highest + 1;
}

/* Returns the lock, or -1 with EEXIST. A directory with no record never got as far as starting. */
static int claim(const char *sessions, const char *name)
{
	AUTO_FREE char *path = xasprintf("%s/%s", sessions, name);
	AUTO_FREE char *record = xasprintf("%s/" RECORD, path);

	if (mkdir(path, 0700) < 0 && errno != EEXIST)
		return -1;
	AUTO_FD int lock = take_lock(path, F_WRLCK);
	if (lock < 0 ? errno == EAGAIN : access(record, F_OK) == 0) {
		errno = EEXIST;
		return -1;
	}
	return fd_take(&lock);
}

char *registry_create(const char *wanted, const char *workspace, int *lock, struct err *e)
{
	AUTO_FREE char *sessions = paths_make(PATHS_STATE, "sessions", e);
	AUTO_FREE char *stem = wanted ? xstrdup(wanted) : stem_of(workspace);

	if (!sessions || registry_check_name(stem, e) < 0)
		return NULL;
	for (long number = wanted ? 1 : next_number(stem, e);; number++) {
		AUTO_FREE char *name =
			number > 1 ? xasprintf("%s-%ld", stem, number) : xstrdup(stem);

		if ((*lock = claim(sessions, name)) >= 0)
			return mem_take(&name);
		if (errno != EEXIST) {
			err_set(e, errno, "make %s/%s", sessions, name);
			return NULL;
		}
		if (wanted) {
			err_set(e, 0,
				"there is a session called %s already; choose another --name, or "
				"remove it with: bellglass rm %s",
				name, name);
			return NULL;
		}
	}
}

int registry_save(int dir, json_t *record, struct err *e)
{
	AUTO_JSON json_t *stored = json_pack("{si}", "version", VERSION);

	json_object_update(stored, record);
	json_object_del(stored, "state");
	return command_seal(stored, e) < 0 ? -1 : lasting_save(dir, RECORD, stored, e);
}

/* Reads an ended session's record again under its lock, and saves it in the present version. */
static int amend(const char *name, const json_t *adopted, struct err *e)
{
	AUTO_FD int lock = lock_within(name, 0, e);
	AUTO_FREE char *path = lock < 0 ? NULL : registry_path(name, e);
	AUTO_JSON json_t *record = path ? registry_read(name, e) : NULL;
	AUTO_FD int dir = registry_open(record, e);

	if (dir < 0 || options_seal(json_object_get(record, "options"), e) < 0)
		return -1;
	if (adopted) {
		json_object_set(record, "workspace", json_object_get(adopted, "workspace"));
		whereabouts_note(record, path);
	}
	return registry_save(dir, record, e);
}

int registry_adopt(json_t *record, struct err *e)
{
	const char *name = js_str(record, "name", "");
	AUTO_FREE char *path = registry_path(name, e);
	AUTO_JSON json_t *list = path ? registry_list(e) : NULL;
	json_t *other;
	size_t i;

	if (!list || amend(name, record, e) < 0)
		return -1;
	json_array_foreach (list, i, other)
		if (!js_is(other, "name", name) && whereabouts_shared(other, record))
			amend(js_str(other, "name", ""), record, &(struct err){ 0 });
	whereabouts_note(record, path);
	return 0;
}

void registry_upgrade(void)
{
	struct err ignored;
	AUTO_JSON json_t *list = registry_list(&ignored);
	json_t *record;
	size_t i;

	json_array_foreach (list, i, record) {
		AUTO_JSON json_t *blanked = command_blank(json_object_get(record, "command"));

		if (blanked || options_have_plain(json_object_get(record, "options")))
			amend(js_str(record, "name", ""), NULL, &ignored);
	}
}

int registry_remove(const char *name, struct err *e)
{
	AUTO_FREE char *path = registry_path(name, e);
	AUTO_JSON json_t *record = path ? registry_read(name, &(struct err){ 0 }) : NULL;
	AUTO_FREE char *socket = js_bytes(json_object_get(record, "socket"));

	if (socket) /* Its supervisor was killed. */
		unlink(socket);
	return path ? identity_remove_tree(path, e) : -1;
}

/*
 * A session's end removes the logins that were made in its home, such as a key that was typed in.
 * If it never gets there, the next session to start does so. Each has an empty file that it locks.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/config/schema.h"
#include "session/supervisor/modules/agent/private.h"

#define OPEN "logins/open"

/* Nothing vouches for it and nothing is shared, so the helper removes whatever has a token. */
static void discard(struct home_helper *h, const char *login)
{
	AUTO_FREE char *path = xstrndup(login, strcspn(login, " \t"));
	AUTO_FD int draft = memfd_create("login", MFD_CLOEXEC);
	AUTO_STRV struct strv member = { 0 };
	struct login_exchange exchange = {
		.path = path, .shared.fd = -1, .draft.fd = draft, .outward = true
	};

	strv_split(&member, login + strlen(path), "/ \t");
	exchange.member = member;
	message_free(home_helper_call(h, MESSAGE_AT(login_exchange, &exchange),
				      login_exchanged_layout, &(struct err){ 0 }));
}

/* A shell's settings name the logins of every profile. */
static int sweep_home(struct session *s, const char *name)
{
	AUTO_FREE char *sessions = paths_parent(s->path);
	AUTO_FREE char *home = xasprintf("%s/%s/home", sessions, name);
	AUTO_SETTINGS struct settings *all = session_settings();
	struct home_helper h = { .session = s, .path = home };

	if (access(home, F_OK) < 0)
		return 0;
	if (settings_load(all, NULL, "none", &h.failure) < 0)
		return -1;
	for (const struct setting *it = NULL; (it = settings_next(all, "home.login", it));)
		discard(&h, it->value);
	helper_free(h.helper);
	return *h.failure.text ? -1 : 0;
}

static bool is_linked(int fd)
{
	struct stat st;

	return fstat(fd, &st) == 0 && st.st_nlink;
}

static void sweep(struct session *s, int dir)
{
	AUTO_STRV struct strv names = { 0 };

	dir_list(dir, &names);
	for (size_t i = 0; i < names.count; i++) {
		AUTO_FD int fd = openat(dir, names.items[i], O_RDONLY | O_NOFOLLOW | O_CLOEXEC);

		if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 && is_linked(fd) &&
		    sweep_home(s, names.items[i]) == 0)
			unlinkat(dir, names.items[i], 0);
	}
}

void login_sweep_begin(struct session *s)
{
	struct err ignored;
	AUTO_FREE char *path = paths_make(PATHS_STATE, OPEN, &ignored);
	AUTO_FD int dir = path ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;

	if (dir < 0)
		return;
	sweep(s, dir);
	if (!home_is_own(s->settings))
		return;
	/* Another session may sweep the file away before it is locked. */
	do {
		fd_drop(&s->setup->logins_open);
		s->setup->logins_open = file_lock(dir, s->name, LOCK_EX, &ignored);
	} while (s->setup->logins_open >= 0 && !is_linked(s->setup->logins_open));
}

void login_sweep_end(struct session *s)
{
	AUTO_FREE char *below = xasprintf(OPEN "/%s", s->name);
	AUTO_FREE char *path = paths_of(PATHS_STATE, below, &(struct err){ 0 });

	if (path && s->setup->logins_open >= 0)
		unlink(path);
}

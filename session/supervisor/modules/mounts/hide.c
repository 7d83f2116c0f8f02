/* What must stay out of sight under whichever mount would show it. This step comes last. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/listing.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/supervisor/modules/mounts/bare.h"
#include "session/supervisor/modules/mounts/mount_plan.h"

enum { SOCKET_TABLE_MAX = 16 << 20, SEARCH_FOLDERS = 64, SEARCH_ENTRIES = 1024 };

/* Takes away the mounts of anything within path, which a mask above them would not cover. */
static void withdraw(struct mount_plan *v, const char *path)
{
	for (size_t i = v->plan->mount_count; i-- > 0;) {
		const struct mount *m = &v->plan->mounts[i];
		bool named_inside =
			m->role == ROLE_USER && m->source && strcmp(m->source, path) != 0;

		if (launch_is_bind(m) && m->role != ROLE_SESSION && !named_inside &&
		    paths_within(m->source, path) && !mount_plan_owns(v, m->source))
			launch_unmount(v->plan, i);
	}
}

static int hide_chosen(struct mount_plan *v, const struct setting *it, struct err *e)
{
	AUTO_FREE char *real = realpath(it->value, NULL);

	if (!real && it->source == FROM_OPTION)
		return err_set(e, errno, "%s %s", it->origin, it->value);
	if (!real)
		return 0;
	if (paths_within(v->plan->workspace, real))
		return err_set(e, 0, "%s: %s holds the workspace; hide something narrower",
			       it->origin, real);
	withdraw(v, real);
	launch_hide(v->plan, real);
	return 0;
}

static int hide_own(struct mount_plan *v, const char *dir, struct err *e)
{
	/* Left missing, it would be the agent's to make. */
	if (mount_plan_writable(v, dir) && file_make_dirs(AT_FDCWD, dir, 0700, e) < 0)
		return -1;
	if (access(dir, F_OK) == 0)
		launch_hide(v->plan, dir);
	return 0;
}

/* The kernel lists bound sockets, however deep they lie, but only this network namespace's. */
static void add_bound_sockets(struct strv *sockets)
{
	AUTO_BUF struct buf table = { 0 };
	struct err ignored;

	file_read(AT_FDCWD, "/proc/net/unix", SOCKET_TABLE_MAX, &table, &ignored);
	for (char *rest = table.data, *line; (line = strsep(&rest, "\n"));) {
		const char *path = strstr(line, " /");

		if (path && !strv_has(sockets, path + 1))
			strv_add(sockets, path + 1);
	}
}

/* Looks through the first `most` directories of a tree, widest first. */
static void add_found_sockets(const char *top, size_t most, struct strv *sockets)
{
	AUTO_STRV struct strv dirs = { 0 };

	strv_add(&dirs, top);
	for (size_t i = 0; i < dirs.count && i < most; i++) {
		listing_add(dirs.items[i], DT_SOCK, SEARCH_ENTRIES, sockets);
		if (dirs.count < most)
			listing_add(dirs.items[i], DT_DIR, SEARCH_ENTRIES, &dirs);
	}
}

static bool is_guarded(const struct mount_plan *v, const struct mount *m)
{
	return paths_within(m->source, v->plan->workspace) ||
	       (m->kind == MOUNT_RW && !bare_directory(v->session, m->source));
}

/* A socket that the user named, or that lies in a directory given with --rw, is meant. */
static void hide_socket(struct mount_plan *v, const char *path)
{
	AUTO_FREE char *real = realpath(path, NULL);
	struct stat st;

	if (!real || stat(real, &st) < 0 || !S_ISSOCK(st.st_mode))
		return;
	for (size_t i = 0, count = v->plan->mount_count; i < count; i++) {
		const struct mount *m = &v->plan->mounts[i];
		AUTO_FREE char *target = launch_seen_at(v->plan, i, real);

		bool meant =
			m->role == ROLE_USER && (m->kind == MOUNT_RW || !strcmp(m->source, real));

		if (target && !meant)
			launch_mount(v->plan, MOUNT_HIDE, ROLE_HIDDEN, NULL, target);
		/* No connection passes the guard, so there the socket needs a mount of its own. */
		else if (target && is_guarded(v, m))
			launch_mount(v->plan, MOUNT_RO, ROLE_USER, real, target);
	}
}

/* A read-only mount does not stop connect(). */
static void hide_sockets(struct mount_plan *v)
{
	AUTO_STRV struct strv sockets = { 0 };

	add_bound_sockets(&sockets);
	for (size_t i = 0; i < v->plan->mount_count; i++) {
		const struct mount *m = &v->plan->mounts[i];

		if (m->kind == MOUNT_RO
			    ? m->role == ROLE_USER || m->role == ROLE_TOOLCHAIN
			    : m->kind == MOUNT_RW && m->role == ROLE_USER && is_guarded(v, m))
			add_found_sockets(m->source, m->role == ROLE_USER ? SEARCH_FOLDERS : 1,
					  &sockets);
	}
	for (size_t i = 0; i < sockets.count; i++)
		hide_socket(v, sockets.items[i]);
}

int hide_plan(struct mount_plan *v, struct err *e)
{
	for (const struct setting *it = NULL;
	     (it = settings_next(v->session->settings, "sandbox.hide", it));)
		if (hide_chosen(v, it, e) < 0)
			return -1;
	for (size_t i = 0; i < v->own.count; i++)
		if (hide_own(v, v->own.items[i], e) < 0)
			return -1;
	hide_sockets(v);
	return 0;
}

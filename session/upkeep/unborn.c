/* What a start that was killed leaves behind, and the shared files that no session has any more. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "backends/linux/identity.h"
#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/overlay/overlay.h"
#include "session/records/registry.h"
#include "session/records/store_record.h"
#include "session/upkeep/upkeep.h"

static bool has(const char *dir, const char *name)
{
	AUTO_FREE char *path = xasprintf("%s/%s", dir, name);

	return access(path, F_OK) == 0 || errno != ENOENT;
}

static bool is_unborn(const char *dir)
{
	return dir && !has(dir, REGISTRY_RECORD) && has(dir, STORE_RECORD_FILE);
}

int upkeep_reclaim(const char *name, struct err *e)
{
	AUTO_FREE char *dir = registry_path(name, e);
	AUTO_STRV struct strv names = { 0 };

	if (!is_unborn(dir))
		return 0;
	if (upkeep_forget(name, e) < 0)
		return -1;
	dir_list_path(dir, &names);
	strv_add(&names, STORE_RECORD_FILE); /* It goes last, since it marks what is left to do. */
	for (size_t i = 0; i < names.count; i++) {
		AUTO_FREE char *path = xasprintf("%s/%s", dir, names.items[i]);
		bool stays =
			strcmp(names.items[i], REGISTRY_LOCK) == 0 ||
			(strcmp(names.items[i], STORE_RECORD_FILE) == 0 && i + 1 < names.count);

		if (!stays && identity_remove_tree(path, e) < 0)
			return -1;
	}
	return 0;
}

static void remove_if_unborn(const char *name)
{
	struct err e = { 0 };
	AUTO_FREE char *dir = registry_path(name, &e);
	AUTO_FD int lock = is_unborn(dir) ? registry_lock(name, &e) : -1;

	if (lock >= 0 && is_unborn(dir) && upkeep_reclaim(name, &e) == 0)
		registry_remove(name, &e);
}

/* A file enters the pool as the second link of a session's, and a session can do without it. */
static void drain_pool(const char *stores, const char *store)
{
	AUTO_FREE char *path = xasprintf("%s/%s/" OVERLAY_POOL, stores, store);
	AUTO_FD int pool = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	AUTO_STRV struct strv names = { 0 };
	struct stat st;

	if (pool >= 0)
		dir_list(pool, &names);
	for (size_t i = 0; i < names.count; i++)
		if (fstatat(pool, names.items[i], &st, AT_SYMLINK_NOFOLLOW) == 0 &&
		    st.st_nlink == 1)
			unlinkat(pool, names.items[i], 0);
}

void upkeep_sweep(void)
{
	AUTO_FREE char *sessions = paths_of(PATHS_STATE, "sessions", &(struct err){ 0 });
	AUTO_FREE char *stores = paths_of(PATHS_STATE, "stores", &(struct err){ 0 });
	AUTO_STRV struct strv names = { 0 }, store_names = { 0 };

	if (!sessions || !stores)
		return;
	dir_list_path(sessions, &names);
	for (size_t i = 0; i < names.count; i++)
		remove_if_unborn(names.items[i]);
	dir_list_path(stores, &store_names);
	for (size_t i = 0; i < store_names.count; i++)
		drain_pool(stores, store_names.items[i]);
}

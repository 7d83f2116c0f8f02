/* In folders/ of the state directory, IDENTITY.json is {name, store, path}, and NAME.json {owner}.
 */
#include "session/records/folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/fd.h"
#include "base/js.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/records/project.h"

enum { FOLDERS_VERSION = 1 };

/* Others may number their inodes afresh at each mount, or report a birth that is not one. */
static bool keeps_inodes(const struct statfs *fs)
{
	static const uint32_t lasting[] = { EXT4_SUPER_MAGIC,     XFS_SUPER_MAGIC,
					    BTRFS_SUPER_MAGIC,    F2FS_SUPER_MAGIC,
					    TMPFS_MAGIC,          NFS_SUPER_MAGIC,
					    0x2fc12fc1 /* ZFS */, 0xca451a4e /* bcachefs */ };

	for (size_t i = 0; i < COUNT(lasting); i++)
		if ((uint32_t)fs->f_type == lasting[i])
			return true;
	return false;
}

/* A file handle holds a generation number, which tells an inode from its number's next user. */
static char *by_handle(int fd, uint64_t inode)
{
	AUTO_FREE struct file_handle *handle = xcalloc(1, sizeof *handle + MAX_HANDLE_SZ);
	uint64_t hash = 0;
	int mount;

	handle->handle_bytes = MAX_HANDLE_SZ;
	if (name_to_handle_at(fd, "", handle, &mount, AT_EMPTY_PATH) < 0)
		return NULL;
	for (size_t i = 0; i < handle->handle_bytes; i++)
		hash = (hash ^ handle->f_handle[i]) * 0x100000001b3;
	return xasprintf("%" PRIu64 ".%016" PRIx64, inode, hash);
}

/* The device is left out, because its number can change at a reboot. */
char *folder_identity(const char *path)
{
	AUTO_FD int fd = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	struct statfs fs;
	struct statx st;

	if (fd < 0 || fstatfs(fd, &fs) < 0 ||
	    statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &st) < 0)
		return NULL;
	bool overlay = fs.f_type == OVERLAYFS_SUPER_MAGIC;

	if (!overlay && !keeps_inodes(&fs))
		return NULL;
	if (!(st.stx_mask & STATX_BTIME) || !st.stx_btime.tv_sec)
		return overlay ? NULL : by_handle(fd, st.stx_ino);
	return xasprintf("%" PRIu64 ".%" PRId64 ".%09" PRIu32, overlay ? 0 : (uint64_t)st.stx_ino,
			 (int64_t)st.stx_btime.tv_sec, st.stx_btime.tv_nsec);
}

bool folder_is(const char *path, const char *identity)
{
	AUTO_FREE char *found = path && identity ? folder_identity(path) : NULL;

	return found && strcmp(found, identity) == 0;
}

static char *file_for(const char *key)
{
	AUTO_FREE char *below = xasprintf("folders/%s.json", paths_last(key));

	return paths_of(PATHS_STATE, below, &(struct err){ 0 });
}

static json_t *load(const char *key)
{
	AUTO_FREE char *file = key && *key ? file_for(key) : NULL;

	return file ? js_load(AT_FDCWD, file, FOLDERS_VERSION, &(struct err){ 0 }) : NULL;
}

char *folder_last_seen(const char *identity)
{
	AUTO_JSON json_t *entry = load(identity);
	AUTO_FREE char *path = js_bytes(json_object_get(entry, "path"));

	return folder_is(path, identity) ? mem_take(&path) : NULL;
}

/* A folder that was only renamed is still in the same directory. */
static bool is_beside(const char *path, const char *identity)
{
	AUTO_FREE char *parent = paths_parent(path);
	uint64_t inode = strtoull(identity, NULL, 10);
	DIR *list = opendir(parent);
	bool found = false;

	for (struct dirent *entry; list && !found && (entry = readdir(list));) {
		if (inode && entry->d_ino != inode)
			continue;
		AUTO_FREE char *other = xasprintf("%s/%s", parent, entry->d_name);

		found = folder_is(other, identity);
	}
	if (list)
		closedir(list);
	return found;
}

static json_t *new_entry(const char *path, const char *identity)
{
	AUTO_FREE char *usual = project_name_for(path);
	AUTO_FREE char *unique = xasprintf("%s/%s", identity, paths_last(path));
	AUTO_FREE char *own = project_name_for(unique);
	AUTO_JSON json_t *claim = load(usual);
	const char *owner = js_str(claim, "owner", identity);
	bool taken = strcmp(owner, identity) != 0;
	AUTO_FREE char *elsewhere = taken ? folder_last_seen(owner) : NULL;
	bool in_use = elsewhere || (taken && is_beside(path, owner));

	return json_pack("{ss ss}", "name", in_use ? own : usual, "store", taken ? own : usual);
}

/* NULL for a folder that is known by its path alone. */
static json_t *entry_of(const char *path, const char *identity)
{
	if (!identity)
		return NULL;
	AUTO_JSON json_t *entry = load(identity), *claim = load(js_str(entry, "name", NULL));
	AUTO_FREE char *last = js_bytes(json_object_get(entry, "path"));

	/* A snapshot, or a second mount, looks the same as a folder that has not moved. */
	if (last && strcmp(last, path) != 0 && folder_is(last, identity))
		return NULL;
	if (js_is(claim, "owner", identity) && js_str(entry, "store", NULL))
		return mem_take(&entry);
	json_t *made = new_entry(path, identity);

	if (js_str(entry, "store", NULL))
		json_object_set(made, "store", json_object_get(entry, "store"));
	return made;
}

static char *member_of(const char *path, const char *member)
{
	AUTO_FREE char *identity = folder_identity(path);
	AUTO_JSON json_t *entry = entry_of(path, identity);

	return entry ? xstrdup(paths_last(js_str(entry, member, ""))) : project_name_for(path);
}

char *folder_name(const char *path)
{
	return member_of(path, "name");
}

char *folder_store_name(const char *path)
{
	return member_of(path, "store");
}

static int save(const char *key, json_t *object)
{
	AUTO_FREE char *file = file_for(key);

	js_set_int(object, "version", FOLDERS_VERSION);
	return file ? js_save(AT_FDCWD, file, object, true, &(struct err){ 0 }) : -1;
}

void folder_register(const char *path)
{
	AUTO_FREE char *first = folder_identity(path);

	/* On an overlay a folder is born again at its first change, so this makes one. */
	if (first && *first == '0')
		(void)!chown(path, (uid_t)-1, (gid_t)-1);
	AUTO_FREE char *identity = folder_identity(path);
	AUTO_JSON json_t *entry = entry_of(path, identity), *here = js_text(path);

	if (!entry || json_equal(json_object_get(entry, "path"), here))
		return;
	AUTO_FREE char *folders = paths_make(PATHS_STATE, "folders", &(struct err){ 0 });
	AUTO_JSON json_t *claim = json_pack("{ss}", "owner", identity);

	json_object_set(entry, "path", here);
	if (folders && save(identity, entry) == 0)
		save(js_str(entry, "name", ""), claim);
}

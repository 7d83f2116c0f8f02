#include "session/guard/record/details.h"

#include <endian.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"

enum { OVERFLOW_ID = 65534, LIST_MAX = 1 << 20 };

static bool is_acl(const char *name)
{
	return !strcmp(name, DETAILS_ACL) || !strcmp(name, DETAILS_DEFAULT_ACL);
}

bool details_keeps(const char *name)
{
	return text_starts(name, "user.") || !strcmp(name, "security.selinux") || is_acl(name);
}

/* The rest is kept, or the file's group would come back with all the rights of the mask. */
static size_t drop_strangers(char *acl, size_t size)
{
	struct posix_acl_xattr_entry entry;
	size_t kept = sizeof(struct posix_acl_xattr_header);

	for (size_t at = kept; at + sizeof entry <= size; at += sizeof entry) {
		memcpy(&entry, acl + at, sizeof entry);
		if (le16toh(entry.e_tag) & (ACL_USER | ACL_GROUP) && entry.e_id == LOG_NO_ID)
			continue;
		memcpy(acl + kept, &entry, sizeof entry);
		kept += sizeof entry;
	}
	return kept;
}

static bool add_attribute(const char *path, const char *name, struct buf *out)
{
	ssize_t room = getxattr(path, name, NULL, 0);
	AUTO_FREE char *value = room < 0 ? NULL : xcalloc((size_t)room + 8, 1);
	ssize_t got = value ? getxattr(path, name, value, (size_t)room + 1) : -1;

	if (got < 0)
		return false;
	size_t size = is_acl(name) ? drop_strangers(value, (size_t)got) : (size_t)got;

	buf_number(out, strlen(name) + 1, 2);
	buf_add(out, name, strlen(name) + 1);
	buf_number(out, size, 4);
	buf_add(out, value, size);
	return size == (size_t)got;
}

static bool add_attributes(int fd, struct buf *out)
{
	char path[32];
	bool whole = true;

	snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
	ssize_t size = listxattr(path, NULL, 0);
	AUTO_FREE char *names = size > 0 ? xcalloc((size_t)size + 1, 1) : NULL;

	size = names ? listxattr(path, names, (size_t)size) : 0;
	for (ssize_t at = 0; at < size; at += (ssize_t)strlen(names + at) + 1)
		if (details_keeps(names + at))
			whole &= out->len < LIST_MAX && add_attribute(path, names + at, out);
	return whole;
}

static uint32_t known_id(uint32_t id, uint32_t own)
{
	return id == OVERFLOW_ID && id != own && own != 0 ? LOG_NO_ID : id;
}

bool details_read(int root, const struct file_ref *file, struct buf *attributes,
		  struct log_details *out)
{
	const struct stat *st = &file->st;
	bool may_have = S_ISREG(st->st_mode) || S_ISDIR(st->st_mode);
	AUTO_FD int opened =
		may_have && file->fd < 0
			? file_open_beneath(root, *file->path ? file->path : ".", O_PATH, 0)
			: -1;
	bool whole = !may_have || add_attributes(file->fd < 0 ? opened : file->fd, attributes);
	bool usual = st->st_uid != OVERFLOW_ID && st->st_gid != OVERFLOW_ID;

	*out = (struct log_details){
		.links = st->st_nlink ? (uint32_t)st->st_nlink : 1,
		.uid = usual ? st->st_uid : known_id(st->st_uid, geteuid()),
		.gid = usual ? st->st_gid : known_id(st->st_gid, getegid()),
		.attributes = attributes->data,
		.size = attributes->len,
	};
	return whole && out->gid != LOG_NO_ID;
}

bool details_next(struct reader *list, const char **name, struct reader *value)
{
	struct reader text = reader_field(list, 2, XATTR_NAME_MAX + 1);

	*value = reader_field(list, 4, XATTR_SIZE_MAX);
	*name = (const char *)text.at;
	return !list->bad && text.left && !text.at[text.left - 1] && details_keeps(*name);
}

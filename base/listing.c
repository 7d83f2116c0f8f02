#include "base/listing.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

static unsigned char type_of(DIR *dir, const struct dirent *entry)
{
	struct stat st;

	if (entry->d_type != DT_UNKNOWN ||
	    fstatat(dirfd(dir), entry->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return entry->d_type;
	return (unsigned char)IFTODT(st.st_mode);
}

void listing_add(const char *dir, unsigned char type, size_t most, struct strv *out)
{
	DIR *stream = opendir(dir);

	if (!stream)
		return;
	for (const struct dirent *entry; most && (entry = readdir(stream)); most--) {
		if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
			continue;
		if (type == DT_UNKNOWN || type_of(stream, entry) == type)
			strv_addf(out, "%s/%s", dir[1] ? dir : "", entry->d_name);
	}
	closedir(stream);
}

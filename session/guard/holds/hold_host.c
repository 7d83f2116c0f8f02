#include "session/guard/holds/hold_host.h"

#include <string.h>

#include "base/mem.h"
#include "base/text.h"

bool hold_host_read(struct hold_host *host, const char *path, const struct stat *st,
		    struct buf *out)
{
	const struct dict_entry *file = dict_get(&host->files, path);
	int64_t stamp = hold_host_stamp(st);

	if (file && file->value && file->number == stamp) {
		buf_puts(out, file->value);
		return true;
	}
	if (!file || file->value) {
		dict_put(&host->files, path, NULL, free);
		host->unanswered++;
		channel_send(host->context->channel, MESSAGE(hold_read, path, stamp));
	}
	return false;
}

void hold_host_learn(struct hold_host *host, const struct hold_host_file *file)
{
	const struct dict_entry *known = dict_get(&host->files, file->path);

	host->unanswered -= known && !known->value;
	dict_put(&host->files, file->path, xstrdup(file->text), free)->number = file->stamp;
}

int64_t hold_host_stamp(const struct stat *st)
{
	const uint64_t parts[] = { st->st_dev,
				   st->st_ino,
				   st->st_mode,
				   (uint64_t)st->st_size,
				   (uint64_t)st->st_ctim.tv_sec,
				   (uint64_t)st->st_ctim.tv_nsec };
	uint64_t sum = 0;

	for (size_t i = 0; i < COUNT(parts); i++)
		sum = (sum ^ sum >> 29 ^ parts[i]) * 0x9e3779b97f4a7c15;
	return (int64_t)(sum >> 1);
}

char *hold_host_expand(const char *home, const char *user, const char *base, const char *path)
{
	path += text_starts(path, ":(optional)") ? strlen(":(optional)") : 0;

	size_t first = strcspn(path, "/");

	if (*path == '/')
		return xstrdup(path);
	if (*path != '~')
		return base && *path ? xasprintf("%s/%s", base, path) : NULL;
	if (first == 1 || (first == strlen(user) + 1 && text_starts(path + 1, user)))
		return xasprintf("%s%s", home, path + first);
	return NULL;
}

#include "session/guard/holds/hold_host.h"

#include <string.h>

#include "base/mem.h"
#include "base/text.h"

bool hold_host_read(struct hold_host *host, const char *path, const struct stat *st,
		    struct buf *out)
{
	const json_t *file = json_object_get(host->files, path);
	AUTO_FREE char *text = js_bytes(json_object_get(file, "text"));
	json_int_t stamp = hold_host_stamp(st);

	if (text && js_int(file, "stamp", 0) == stamp) {
		buf_puts(out, text);
		return true;
	}
	if (!file || text) {
		json_object_set_new_nocheck(host->files, path, json_pack("{sI}", "stamp", stamp));
		host->unsent = true;
	}
	return false;
}

bool hold_host_ask(struct hold_host *host)
{
	bool open = false;
	const char *path;
	json_t *file;

	json_object_foreach (host->files, path, file) {
		if (json_object_get(file, "text"))
			continue;
		open = true;
		if (!host->unsent || js_bool(file, "sent"))
			continue;
		js_set_bool(file, "sent", true);
		channel_send(host->context->channel,
			     MESSAGE(hold_read, path, js_int(file, "stamp", 0)));
	}
	host->unsent = false;
	return open;
}

void hold_host_learn(struct hold_host *host, const struct hold_host_file *file)
{
	json_object_set_new_nocheck(host->files, file->path,
				    json_pack("{sI so}", "stamp", (json_int_t)file->stamp, "text",
					      js_text(file->text)));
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

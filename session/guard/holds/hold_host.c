#include "session/guard/holds/hold_host.h"

#include <string.h>

#include "base/mem.h"
#include "base/text.h"

static char *text_of(const json_t *config, const char *key)
{
	char *text = js_bytes(json_object_get(config, key));

	return text ? text : xstrdup("");
}

void hold_host_open(struct hold_host *host, const struct guard_context *c)
{
	const json_t *config = json_object_get(c->config, "holds"), *file;
	size_t i;

	*host = (struct hold_host){ .context = c,
				    .home = text_of(config, "home"),
				    .user = text_of(config, "user"),
				    .workspace = text_of(config, "workspace"),
				    .beside = text_of(config, "beside"),
				    .git_dir = text_of(config, "git_dir"),
				    .started = js_int(config, "started", 0),
				    .files = json_object() };
	js_to_strv(json_object_get(config, "configs"), &host->configs);
	js_to_strv(json_object_get(config, "guarded"), &host->guarded);
	js_to_strv(json_object_get(config, "writable"), &host->writable);
	js_to_strv(json_object_get(config, "unguarded"), &host->unguarded);
	json_array_foreach (json_object_get(config, "files"), i, file)
		hold_host_learn(host, file);
}

void hold_host_close(struct hold_host *host)
{
	free(host->home);
	free(host->user);
	free(host->workspace);
	free(host->beside);
	free(host->git_dir);
	strv_free(&host->configs);
	strv_free(&host->guarded);
	strv_free(&host->writable);
	strv_free(&host->unguarded);
	json_decref(host->files);
}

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
		context_send(host->context, "holds",
			     json_pack("{ss so sO}", "event", "read", "path", js_text(path),
				       "stamp", json_object_get(file, "stamp")));
	}
	host->unsent = false;
	return open;
}

void hold_host_learn(struct hold_host *host, const json_t *file)
{
	AUTO_FREE char *path = js_bytes(json_object_get(file, "path"));

	if (path)
		json_object_set_new_nocheck(host->files, path, json_deep_copy(file));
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

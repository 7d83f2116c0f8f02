#include "session/records/memories.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "secrets/local_key.h"
#include "session/records/registry.h"
#include "session/records/store_record.h"

enum { VERSION = 1, STATE_MAX = 64 << 20 };

static char *path_of(int64_t id)
{
	return xasprintf(MEMORIES_FOLDER "/%" PRId64, id);
}

int memories_open(int dir, int64_t id)
{
	AUTO_FREE char *path = path_of(id);

	return openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

void memories_remove(int dir, int64_t id)
{
	AUTO_FREE char *path = path_of(id);

	file_remove_tree(dir, path, &(struct err){ 0 });
}

static int sync_file(int dir, const char *name, struct err *e)
{
	AUTO_FD int fd = openat(dir, name, O_RDONLY | O_CLOEXEC);

	return fd < 0 || fsync(fd) < 0 ? err_set(e, errno, "write %s", name) : 0;
}

int memories_commit(int dir, int64_t id, struct err *e)
{
	AUTO_FREE char *path = path_of(id);

	memories_remove(dir, id);
	if (renameat(dir, MEMORIES_DRAFT, dir, path) < 0)
		return err_set(e, errno, "keep the memory image");
	return sync_file(dir, MEMORIES_FOLDER, e);
}

int memories_save(int dir, const char *name, json_t *object, struct err *e)
{
	AUTO_SECRET struct secret *key = local_key_load(e);
	AUTO_BUF struct buf plain = { 0 }, sealed = { 0 };

	if (!key)
		return -1;
	js_set_int(object, "version", VERSION);
	js_line(&plain, object);
	local_key_seal(key, plain.data, plain.len, &sealed);
	explicit_bzero(plain.data, plain.len);
	return file_replace(dir, name, sealed.data, sealed.len, true, e);
}

static json_t *unreadable(const char *why, struct err *e)
{
	err_set(e, 0, "%s", why);
	e->code = ESTALE;
	return NULL;
}

json_t *memories_load(int dir, const char *name, struct err *e)
{
	AUTO_SECRET struct secret *key = local_key_load(e);
	AUTO_BUF struct buf plain = { 0 }, sealed = { 0 };

	if (!key)
		return NULL;
	if (file_read(dir, name, STATE_MAX, &sealed, e) < 0)
		return e->code == ENOENT ? unreadable("it is missing", e) : NULL;
	if (local_key_open(key, buf_text(&sealed), sealed.len, &plain, e) < 0)
		return unreadable(
			e->code == ENOKEY ? "another local key has sealed it" : "it is damaged", e);
	AUTO_JSON json_t *object = json_loadb(plain.data, plain.len, 0, NULL);

	explicit_bzero(plain.data, plain.len);
	if (js_int(object, "version", 0) != VERSION)
		return unreadable("another version of bellglass has saved it", e);
	return mem_take(&object);
}

json_t *memories_mark_of(const json_t *record)
{
	return js_is(record, "state", "ended") ? json_object_get(record, "hibernated") : NULL;
}

static void pin_checkpoints(const char *name, bool pinned)
{
	struct err ignored;
	AUTO_JSON json_t *saved = store_record_load(name, &ignored);
	AUTO_FREE char *store = saved ? store_record_path(saved, &ignored) : NULL;
	AUTO_FREE char *pin =
		store ? xasprintf("%s/" MEMORIES_PIN "%s", store, js_str(saved, "key", "")) : NULL;

	if (pin && pinned)
		mknod(pin, S_IFREG | 0600, 0);
	else if (pin)
		unlink(pin);
}

int memories_mark(int dir, json_t *record, json_t *mark, struct err *e)
{
	pin_checkpoints(js_str(record, "name", ""), mark);
	if (!mark) {
		json_object_del(record, "hibernated");
		return registry_save(dir, record, e);
	}
	js_set_text(mark, "time", clock_stamp(clock_wall_ms()).text);
	json_object_set_new(record, "hibernated", mark);
	if (registry_save(dir, record, e) < 0 || sync_file(dir, "session.json", e) < 0)
		return -1;
	return sync_file(dir, ".", e);
}

void memories_release(int dir, const json_t *mark)
{
	unlinkat(dir, MEMORIES_ENVIRONMENT, 0);
	if (json_object_get(mark, "checkpoint") && !js_bool(mark, "lasting"))
		memories_remove(dir, js_int(mark, "checkpoint", -1));
}

int memories_end(const char *name, struct err *e)
{
	AUTO_FD int lock = registry_lock(name, e);
	AUTO_JSON json_t *record = lock < 0 ? NULL : registry_find(name, e);
	AUTO_JSON json_t *mark = json_incref(json_object_get(record, "hibernated"));
	AUTO_FD int dir = registry_open(record, e);

	if (dir < 0 || !mark)
		return dir < 0 ? -1 : 0;
	/* First, since on a full disk the record needs the room. */
	memories_release(dir, mark);
	js_set_int(record, "status", js_int(record, "status", 128 + SIGTERM));
	return memories_mark(dir, record, NULL, e);
}

static int newest_first(const void *a, const void *b)
{
	return strverscmp(*(char *const *)b, *(char *const *)a);
}

int64_t memories_expire(int dir, const json_t *record, int64_t keep_ms, int64_t max_size)
{
	int64_t needed = js_int(json_object_get(record, "hibernated"), "checkpoint", -1);
	AUTO_FD int folder = openat(dir, MEMORIES_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	AUTO_STRV struct strv names = { 0 };
	int64_t kept = 0, freed = 0;

	if (folder < 0 || dir_list(folder, &names) < 0 || !names.count)
		return 0;
	qsort(names.items, names.count, sizeof *names.items, newest_first);
	for (size_t i = 0; i < names.count; i++) {
		AUTO_FREE char *image = xasprintf("%s/" MEMORIES_IMAGE, names.items[i]);
		char *rest;
		int64_t id = strtoll(names.items[i], &rest, 10);
		struct stat st = { 0 };

		if (*rest || id == needed)
			continue;
		fstatat(folder, image, &st, 0);
		if (st.st_mtim.tv_sec * 1000 >= clock_wall_ms() - keep_ms &&
		    (kept += st.st_size) <= max_size)
			continue;
		memories_remove(dir, id);
		freed += st.st_size;
	}
	return freed;
}

int64_t memories_collect(int64_t keep_ms, int64_t max_size)
{
	struct err ignored;
	AUTO_JSON json_t *list = registry_list(&ignored);
	int64_t freed = 0;
	json_t *record;
	size_t i;

	json_array_foreach (list, i, record) {
		AUTO_FD int dir = registry_open(record, &ignored);
		AUTO_FD int hold =
			js_is(record, "state", "ended") ? registry_hold(record, &ignored) : -1;

		freed += dir < 0 ? 0 : memories_expire(dir, record, keep_ms, max_size);
		/* A supervisor that was killed has left these. */
		if (dir >= 0 && hold >= 0) {
			file_remove_tree(dir, MEMORIES_DRAFT, &ignored);
			file_remove_tree(dir, "scratch", &ignored);
		}
	}
	return freed;
}

/*
 * The cache: images/index.json lists the names, and images/ID/rootfs holds each image. A session
 * holds a shared lock on its image's directory, and an import an exclusive one on its own, so
 * whatever is neither listed nor locked is left over and can go.
 */
#include "backends/image/image.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "backends/image/import.h"
#include "base/clock.h"
#include "base/dir.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"

#define INDEX "index.json"

enum { INDEX_VERSION = 1, ID_LEAST = 4 };

/* The cache, locked. */
struct cache {
	char *path;
	int dir;
	json_t *index, *images;
};

static void cache_close(struct cache *c)
{
	free(c->path);
	if (c->path)
		fd_drop(&c->dir);
	json_decref(c->index);
	*c = (struct cache){ 0 };
}
#define AUTO_CACHE __attribute__((cleanup(cache_close)))

static int cache_open(struct cache *c, struct err *e)
{
	AUTO_FREE char *path = paths_make(PATHS_DATA, "images", e);

	if (!path)
		return -1;
	c->path = realpath(path, NULL);
	c->dir = c->path ? open(c->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
	if (c->dir < 0 || flock(c->dir, LOCK_EX) < 0)
		return err_set(e, errno, "lock %s", path);

	struct err why;

	c->index = js_load(c->dir, INDEX, INDEX_VERSION, &why);
	if (!c->index && why.code == ENOENT)
		c->index = json_pack("{si,s[]}", "version", INDEX_VERSION, "images");
	c->images = json_object_get(c->index, "images");
	if (!json_is_array(c->images))
		return err_set(e, 0, "%s: %s", path, c->index ? INDEX " is damaged" : why.text);
	return 0;
}

/* The record whose member has that value, or NULL. */
static json_t *find(const struct cache *c, const char *member, const char *value, size_t *at)
{
	AUTO_JSON json_t *wanted = js_text(value);
	json_t *record;
	size_t i;

	json_array_foreach (c->images, i, record) {
		if (!json_equal(json_object_get(record, member), wanted))
			continue;
		if (at)
			*at = i;
		return record;
	}
	return NULL;
}

static int lock_folder(int dir, const char *name, int how)
{
	AUTO_FD int fd = openat(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	return fd < 0 || flock(fd, how | LOCK_NB) < 0 ? -1 : fd_take(&fd);
}

static int cache_save(const struct cache *c, struct err *e)
{
	AUTO_STRV struct strv names = { 0 };

	if (js_save(c->dir, INDEX, c->index, true, e) < 0)
		return -1;
	dir_list_path(c->path, &names);
	for (size_t i = 0; i < names.count; i++) {
		const char *name = names.items[i];
		bool listed = *name == '.' || find(c, "id", name, NULL);
		AUTO_FD int lock = listed ? -1 : lock_folder(c->dir, name, LOCK_EX);

		if (lock >= 0)
			file_remove_tree(c->dir, name, &(struct err){ 0 });
	}
	return 0;
}

size_t image_path_length(const char *source)
{
	AUTO_FREE char *path = xstrdup(source);

	while (access(path, F_OK) < 0) {
		char *colon = strrchr(path, ':');

		if (!colon)
			return 0;
		*colon = 0;
	}
	return strlen(path);
}

/* What changes when the file does. Null for a reference, and for a file that has gone. */
static json_t *stamp_of(const char *source)
{
	AUTO_FREE char *path = xstrndup(source, *source == '/' ? image_path_length(source) : 0);
	AUTO_FREE char *index = xasprintf("%s/index.json", path);
	struct stat st;

	if (!*path || (stat(index, &st) < 0 && stat(path, &st) < 0))
		return json_null();
	return json_sprintf("%ju %jd %jd.%ld", (uintmax_t)st.st_ino, (intmax_t)st.st_size,
			    (intmax_t)st.st_ctim.tv_sec, st.st_ctim.tv_nsec);
}

/* A directory that is a root filesystem already. */
static bool is_plain(const char *source)
{
	AUTO_FD int dir = *source == '/' ? open(source, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;

	return dir >= 0 && faccessat(dir, "oci-layout", F_OK, 0) < 0 &&
	       faccessat(dir, "manifest.json", F_OK, 0) < 0;
}

static char *make_staging(int *lock, struct err *e)
{
	AUTO_CACHE struct cache c = { 0 };

	if (cache_open(&c, e) < 0)
		return NULL;

	AUTO_FREE char *folder = xasprintf("%s/new-XXXXXX", c.path);

	if (mkdtemp(folder) && (*lock = lock_folder(AT_FDCWD, folder, LOCK_EX)) >= 0)
		return mem_take(&folder);
	err_set(e, errno, "make a directory in %s", c.path);
	return NULL;
}

/* The same image may be there already, under another name. */
static int commit(const char *folder, int *lock, json_t *record, struct err *e)
{
	AUTO_CACHE struct cache c = { 0 };
	AUTO_FREE char *name = js_bytes(json_object_get(record, "name"));
	size_t at;

	if (file_remove_tree(*lock, "contents", e) < 0)
		return -1;
	if (syncfs(*lock) < 0)
		return err_set(e, errno, "write %s", folder);
	if (cache_open(&c, e) < 0)
		return -1;
	fd_drop(lock);
	if (renameat(AT_FDCWD, folder, c.dir, js_str(record, "id", "")) < 0 && errno != ENOTEMPTY &&
	    errno != EEXIST)
		return err_set(e, errno, "rename %s", folder);
	if (find(&c, "name", name, &at))
		json_array_remove(c.images, at);
	json_array_append(c.images, record);
	return cache_save(&c, e);
}

static json_t *import_into(const struct image_request *request, const char *folder, int *lock,
			   struct err *e)
{
	AUTO_JSON json_t *stamp = stamp_of(request->source);
	AUTO_JSON json_t *record = import_run(request, folder, e);

	if (!record)
		return NULL;
	js_set_text(record, "name", request->name ? request->name : request->source);
	js_set_text(record, "source", request->source);
	js_set_text(record, "imported", clock_stamp(clock_wall_ms()).text);
	json_object_set(record, "stamp", stamp);
	return commit(folder, lock, record, e) < 0 ? NULL : mem_take(&record);
}

json_t *image_import(const struct image_request *request, struct err *e)
{
	if (is_plain(request->source)) {
		err_set(e, 0, "%s is a plain directory; give it to --image as it is",
			request->source);
		return NULL;
	}

	AUTO_FD int lock = -1;
	AUTO_FREE char *folder = make_staging(&lock, e);
	json_t *record = folder ? import_into(request, folder, &lock, e) : NULL;
	struct err ignored;

	if (!record)
		err_wrap(e, "image %s", request->source);
	if (!record && folder)
		file_remove_tree(AT_FDCWD, folder, &ignored);
	return record;
}

/* Returns 1 if the image is there and is as its file is now, else 0. */
static int open_cached(const char *name, struct image *out, struct err *e)
{
	AUTO_CACHE struct cache c = { 0 };
	AUTO_JSON json_t *stamp = stamp_of(name);

	if (cache_open(&c, e) < 0)
		return -1;

	const json_t *record = find(&c, "name", name, NULL);
	const char *id = js_str(record, "id", "");

	if (!record ||
	    (json_is_string(stamp) && !json_equal(stamp, json_object_get(record, "stamp"))))
		return 0;
	out->lock = lock_folder(c.dir, id, LOCK_SH);
	if (out->lock < 0)
		return 0;
	out->root = xasprintf("%s/%s/rootfs", c.path, id);
	out->id = xstrdup(id);
	js_to_strv(json_object_get(record, "env"), &out->env);
	return 1;
}

bool image_ready(const char *source)
{
	struct image image = { .lock = -1 };
	struct err ignored;
	bool ready = is_plain(source) || open_cached(source, &image, &ignored) > 0;

	image_close(&image);
	return ready;
}

int image_open(const struct image_request *request, struct image *out, struct err *e)
{
	*out = (struct image){ .lock = -1 };
	if (is_plain(request->source)) {
		out->root = realpath(request->source, NULL);
		return out->root ? 0 : err_set(e, errno, "%s", request->source);
	}

	int found = open_cached(request->source, out, e);
	AUTO_JSON json_t *record = found == 0 ? image_import(request, e) : NULL;

	if (record && (found = open_cached(request->source, out, e)) == 0)
		return err_set(e, 0, "%s changed while it was being unpacked", request->source);
	return found > 0 ? 0 : -1;
}

void image_close(struct image *image)
{
	free(image->root);
	free(image->id);
	strv_free(&image->env);
	fd_drop(&image->lock);
	kept_layer_close(&image->layer);
	*image = (struct image){ .lock = -1 };
}

json_t *image_list(struct err *e)
{
	AUTO_CACHE struct cache c = { 0 };
	json_t *record;
	size_t i;

	if (cache_open(&c, e) < 0)
		return NULL;
	json_array_foreach (c.images, i, record) {
		json_object_del(record, "stamp");
		json_object_del(record, "env");
	}
	return json_incref(c.images);
}

static int find_named(const struct cache *c, const char *name, size_t *at, struct err *e)
{
	struct text_guess guess = { .typed = name };
	size_t i, matches = 0;
	json_t *record;

	if (find(c, "name", name, at))
		return 0;
	json_array_foreach (c->images, i, record) {
		text_guess_offer(&guess, js_str(record, "name", ""));
		if (strlen(name) >= ID_LEAST && text_starts(js_str(record, "id", ""), name) &&
		    ++matches)
			*at = i;
	}
	if (matches > 1)
		return err_set(e, 0,
			       "%zu names have an id that starts with %s; give one of the names",
			       matches, name);
	if (matches == 0 && guess.best)
		return err_set(e, 0, "no image is called %s; did you mean %s?", name, guess.best);
	return matches ? 0 : err_set(e, 0, "no image is called %s; see `bellglass image ls`", name);
}

int image_remove(const char *name, struct err *e)
{
	AUTO_CACHE struct cache c = { 0 };
	size_t at = 0;

	if (cache_open(&c, e) < 0 || find_named(&c, name, &at, e) < 0)
		return -1;

	int lock = lock_folder(c.dir, js_str(json_array_get(c.images, at), "id", ""), LOCK_EX);

	if (lock < 0 && errno == EWOULDBLOCK)
		return err_set(e, 0, "a session is using %s; stop it first", name);
	fd_drop(&lock);
	json_array_remove(c.images, at);
	return cache_save(&c, e);
}

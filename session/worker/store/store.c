#include "session/worker/store/store.h"

#include <fcntl.h>
#include <git2.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/flush.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "base/units.h"
#include "secrets/local_key.h"
#include "session/worker/store/marker.h"
#include "session/worker/store/progress.h"
#include "session/worker/store/sealing.h"

#define PACKS "objects/pack"

enum { LOCK_RETRY_US = 5000 };

/* The settings keep a curious `git gc` from making deltas or packing the refs. */
static const char config_text[] = "[core]\n\trepositoryformatversion = 0\n\tbare = true\n"
				  "[gc]\n\tauto = 0\n\tpackRefs = false\n"
				  "[pack]\n\twindow = 0\n[repack]\n\twriteBitmaps = false\n";
static const char head_text[] = "ref: refs/heads/none\n";

/* flock has no deadline, so it is tried again and again. Waiting for another is no hang. */
static int lock(const struct store *s, int fd, int how, struct err *e)
{
	for (int64_t start = clock_ms(); flock(fd, how | LOCK_NB) < 0; usleep(LOCK_RETRY_US)) {
		if (errno != EWOULDBLOCK)
			return err_set(e, errno, "lock %s", s->path);
		if (s->patience_ms >= 0 && clock_ms() - start >= s->patience_ms)
			return err_set(
				e, 0,
				"the checkpoint store is busy: another session or `bellglass gc` "
				"has held it for %s; try again, or raise checkpoint.timeout",
				units_show_time(s->patience_ms).text);
		progress_note();
	}
	return 0;
}

static int open_directories(struct store *s, struct err *e)
{
	if (s->scratch >= 0)
		return 0;
	s->pack_dir = openat(s->dir, PACKS, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	s->scratch = openat(s->dir, STORE_SCRATCH, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return s->pack_dir < 0 || s->scratch < 0 ? err_set(e, errno, "open its directories") : 0;
}

static int create(struct store *s, struct err *e)
{
	if (file_make_dirs(s->dir, PACKS, 0700, e) < 0 ||
	    file_make_dirs(s->dir, "refs/sessions", 0700, e) < 0 ||
	    file_make_dirs(s->dir, STORE_SCRATCH, 0700, e) < 0 || open_directories(s, e) < 0 ||
	    store_write_file(s, "config", config_text, strlen(config_text), true, e) < 0 ||
	    store_write_file(s, "HEAD", head_text, strlen(head_text), true, e) < 0)
		return -1;
	return marker_create(s, e);
}

static int create_once(struct store *s, struct err *e)
{
	if (lock(s, s->dir, LOCK_EX, e) < 0 ||
	    (marker_load(s, e) < 0 && (e->code != ENOENT || create(s, e) < 0)))
		return -1;
	flock(s->dir, LOCK_UN);
	return 0;
}

static int attach(struct store *s, struct err *e)
{
	s->dir = open(s->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (s->dir < 0)
		return err_set(e, errno, "open");
	if (marker_load(s, e) < 0 && (e->code != ENOENT || create_once(s, e) < 0))
		return -1;
	if (file_make_dirs(s->dir, STORE_SCRATCH, 0700, e) < 0 || open_directories(s, e) < 0)
		return -1;
	/* For store_is_alone. It waits for whoever counts on being so. */
	return lock(s, s->pack_dir, LOCK_SH, e) < 0 ? -1 : store_reload(s, e);
}

struct store *store_open(const char *path, struct err *e)
{
	struct store *s = xcalloc(1, sizeof *s);

	*s = (struct store){
		.path = xstrdup(path), .dir = -1, .pack_dir = -1, .scratch = -1, .patience_ms = -1
	};
	s->opened_ms = clock_ms();
	s->opened_wall_ms = clock_wall_ms();
	if (attach(s, e) == 0)
		return s;
	err_wrap(e, "the checkpoint store %s", path);
	store_close(s);
	return NULL;
}

void store_close(struct store *s)
{
	if (!s)
		return;
	store_end(s);
	sealing_close(s);
	for (size_t i = 0; i < s->pack_count; i++)
		pack_close(&s->packs[i]);
	fd_drop(&s->dir);
	fd_drop(&s->pack_dir);
	fd_drop(&s->scratch);
	free(s->packs);
	free(s->path);
	free(s);
}

int store_list(const struct store *s, const char *dir, struct strv *out, struct err *e)
{
	AUTO_FD int fd = openat(s->dir, dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0 || dir_list(fd, out) < 0)
		return err_set(e, errno, "list %s/%s", s->path, dir);
	return 0;
}

void store_remove_pack(const struct store *s, const char *name)
{
	static const char *const suffixes[] = { ".idx", ".rev", ".pack" };

	for (size_t i = 0; i < COUNT(suffixes); i++) {
		AUTO_FREE char *file = xasprintf("%s%s", name, suffixes[i]);

		unlinkat(s->pack_dir, file, 0);
	}
}

void store_drop_stat_caches(const struct store *s)
{
	AUTO_STRV struct strv names = { 0 };

	store_list(s, ".", &names, &(struct err){ 0 });
	for (size_t i = 0; i < names.count; i++)
		if (text_starts(names.items[i], STORE_STAT_CACHE))
			unlinkat(s->dir, names.items[i], 0);
}

static bool is_open(const struct store *s, const char *name)
{
	for (size_t i = 0; i < s->pack_count; i++)
		if (strcmp(s->packs[i].name, name) == 0)
			return true;
	return false;
}

/* Out of the way, but kept: `git unpack-objects -r` may still get something out of it. */
static void set_aside(const struct store *s, const char *name)
{
	AUTO_FREE char *from = xasprintf("%s.pack", name), *to = xasprintf("damaged-%s", from);

	store_drop_stat_caches(s); /* They vouch for what the pack held. */
	renameat(s->pack_dir, from, s->dir, to);
}

/* A pack that a crash left unfinished is passed over, and removed by whoever has the lock. */
static int add_pack(struct store *s, const char *name, struct err *e)
{
	s->packs = xgrow(s->packs, &s->pack_room, s->pack_count, sizeof *s->packs);
	if (pack_open(&s->packs[s->pack_count], s->pack_dir, name, e) == 0) {
		s->pack_count++;
		return 0;
	}
	if (e->code != ENOENT && e->code != EBADMSG)
		return -1;
	if (s->locked && e->code == EBADMSG)
		set_aside(s, name);
	if (s->locked)
		store_remove_pack(s, name);
	return 0;
}

static void close_others(struct store *s, const struct strv *names)
{
	size_t kept = 0;

	for (size_t i = 0; s->packs && i < s->pack_count; i++) {
		if (strv_has(names, s->packs[i].name))
			s->packs[kept++] = s->packs[i];
		else
			pack_close(&s->packs[i]);
	}
	s->pack_count = kept;
}

int store_reload(struct store *s, struct err *e)
{
	AUTO_STRV struct strv files = { 0 }, names = { 0 };

	if (store_list(s, PACKS, &files, e) < 0)
		return -1;
	for (size_t i = 0; i < files.count; i++)
		if (text_ends(files.items[i], ".pack")) {
			*strrchr(files.items[i], '.') = '\0';
			strv_add(&names, files.items[i]);
		}
	close_others(s, &names);
	for (size_t i = 0; i < names.count; i++)
		if (!is_open(s, names.items[i]) && add_pack(s, names.items[i], e) < 0)
			return -1;
	return 0;
}

static int recover(struct store *s, struct err *e)
{
	AUTO_STRV struct strv litter = { 0 };

	if (store_list(s, STORE_SCRATCH, &litter, e) < 0)
		return -1;
	for (size_t i = 0; i < litter.count; i++)
		file_remove_tree(s->scratch, litter.items[i], &(struct err){ 0 });
	return store_reload(s, e);
}

int store_begin(struct store *s, struct err *e)
{
	if (s->locked)
		return 0;
	if (lock(s, s->dir, LOCK_EX, e) < 0)
		return -1;
	s->locked = true;
	if (recover(s, e) < 0) {
		store_end(s);
		return -1;
	}
	s->writer = pack_writer_new(s->scratch, s->pack_dir);
	s->deflater = deflater_new();
	return 0;
}

int store_commit(struct store *s, bool durable, struct err *e)
{
	AUTO_FREE char *name = NULL;

	sealing_save(s);
	int result = pack_writer_finish(s->writer, durable, &name, e);

	pack_writer_free(s->writer);
	s->writer = pack_writer_new(s->scratch, s->pack_dir);
	if (result < 0 || !name || is_open(s, name))
		return result;
	if (add_pack(s, name, e) < 0)
		return -1;
	return is_open(s, name) ? 0 : -1;
}

void store_end(struct store *s)
{
	pack_writer_free(mem_take(&s->writer));
	deflater_free(mem_take(&s->deflater));
	if (s->alone)
		flock(s->pack_dir, LOCK_SH);
	if (s->locked)
		flock(s->dir, LOCK_UN);
	s->locked = s->alone = false;
}

bool store_is_alone(struct store *s)
{
	s->alone = flock(s->pack_dir, LOCK_EX | LOCK_NB) == 0;
	if (!s->alone) /* A conversion that fails has dropped the shared lock. */
		flock(s->pack_dir, LOCK_SH);
	return s->alone;
}

int store_sync(struct store *s, struct err *e)
{
	AUTO_DICT struct dict files = { 0 };

	for (size_t i = 0; i < s->pack_count; i++) {
		AUTO_FREE char *pack = xasprintf("%s.pack", s->packs[i].name);
		AUTO_FREE char *index = xasprintf("%s.idx", s->packs[i].name);

		if (s->packs[i].synced)
			continue;
		flush_add(&files, pack);
		flush_add(&files, index);
	}
	if (flush_paths(s->pack_dir, &files, e) < 0)
		return err_wrap(e, "the checkpoint store");
	for (size_t i = 0; i < s->pack_count; i++)
		s->packs[i].synced = true;
	return 0;
}

uint64_t store_size(const struct store *s)
{
	uint64_t size = 0;

	for (size_t i = 0; i < s->pack_count; i++)
		size += s->packs[i].size + s->packs[i].index_size;
	return size;
}

static const struct pack *find(const struct store *s, const git_oid *oid, struct pack_entry *out)
{
	for (size_t i = 0; i < s->pack_count; i++)
		if (pack_find(&s->packs[i], oid, out))
			return &s->packs[i];
	return NULL;
}

const struct pack *store_locate(const struct store *s, const git_oid *oid, struct pack_object *out)
{
	struct pack_entry entry;
	const struct pack *p = find(s, oid, &entry);

	if (!p || pack_describe(p, entry.offset, out, &(struct err){ 0 }) < 0)
		return NULL;
	return out->type > GIT_OBJECT_TAG ? NULL : p;
}

uint64_t store_object_size(const struct store *s, const git_oid *oid)
{
	struct pack_object object;

	return store_locate(s, oid, &object) ? object.size : UINT64_MAX;
}

bool store_has(const struct store *s, const git_oid *oid)
{
	return find(s, oid, NULL) || (s->writer && pack_writer_has(s->writer, oid));
}

int store_put(struct store *s, git_object_t type, const void *bytes, size_t size, git_oid *oid,
	      struct err *e)
{
	*oid = object_hash(type, bytes, size);
	return !s || store_has(s, oid)
		       ? 0
		       : pack_writer_add(s->writer, s->deflater, type, oid, bytes, size, e);
}

int store_put_tree(struct store *s, struct listing l, git_oid *oid, struct err *e)
{
	AUTO_BUF struct buf tree = { 0 };

	tree_encode(&l, &tree);
	return store_put(s, GIT_OBJECT_TREE, buf_text(&tree), tree.len, oid, e);
}

/* For the deltas and loose objects of a store that git itself has repacked. */
static int read_with_libgit2(struct store *s, const git_oid *oid, object_sink *sink, void *arg,
			     struct err *e)
{
	AUTO_FREE char *path = xasprintf("%s/objects", s->path);
	git_odb_object *object = NULL;
	git_odb *odb = NULL;
	int result;

	object_need_libgit2();
	if (git_odb_open(&odb, path) == 0 && git_odb_read(&object, odb, oid) == 0)
		result = sink(arg, git_odb_object_data(object), git_odb_object_size(object), e);
	else
		result = err_set(e, 0, "object %s is missing from the checkpoint store %s",
				 oid_show(oid).text, s->path);
	git_odb_object_free(object);
	git_odb_free(odb);
	return result;
}

static int stream_stored(struct store *s, const git_oid *oid, uint64_t max, object_sink *sink,
			 void *arg, struct err *e)
{
	struct pack_object object;
	struct pack_entry entry;
	const struct pack *p = find(s, oid, &entry);

	if (!p && !s->locked && store_reload(s, e) == 0)
		p = find(s, oid, &entry);
	if (p && pack_describe(p, entry.offset, &object, e) < 0)
		return -1;
	if (!p || object.type > GIT_OBJECT_TAG)
		return read_with_libgit2(s, oid, sink, arg, e);
	if (object.size > max)
		return err_set(e, EFBIG, "read object %s", oid_show(oid).text);
	return pack_stream(p, &object, oid, sink, arg, e);
}

/* Passes bytes on once it is clear that they do not start with the mark. */
struct unsealer {
	const struct marker *marker;
	object_sink *sink;
	void *arg;
	uint64_t room;
	struct buf held;
	bool plain;
};

static int pass_on(struct unsealer *u, const void *bytes, size_t size, struct err *e)
{
	if (size > u->room)
		return err_set(e, EFBIG, "read it");
	u->room -= size;
	return u->sink(u->arg, bytes, size, e);
}

static int hold_if_sealed(void *arg, const void *bytes, size_t size, struct err *e)
{
	struct unsealer *u = arg;

	if (u->plain)
		return pass_on(u, bytes, size, e);
	buf_add(&u->held, bytes, size);
	u->plain = memcmp(u->held.data, u->marker->mark, MIN(u->held.len, STORE_MARK_SIZE)) != 0;
	return u->plain ? pass_on(u, u->held.data, u->held.len, e) : 0;
}

int store_stream(struct store *s, const git_oid *oid, uint64_t max, object_sink *sink, void *arg,
		 struct err *e)
{
	struct unsealer u = { &s->marker, sink, arg, .room = max, .plain = !s->marker.has_mark };
	uint64_t sealed_max = max + STORE_MARK_SIZE + LOCAL_KEY_OVERHEAD;
	int result = stream_stored(s, oid, MAX(max, sealed_max), hold_if_sealed, &u, e);
	AUTO_BUF struct buf held = u.held, opened = { 0 };

	if (result < 0 || u.plain)
		return result;
	if (held.len < STORE_MARK_SIZE)
		return pass_on(&u, buf_text(&held), held.len, e);
	return sealing_unseal(s, &held, &opened, e) < 0 ? -1
							: pass_on(&u, opened.data, opened.len, e);
}

static int collect(void *arg, const void *bytes, size_t size, UNUSED struct err *e)
{
	buf_add(arg, bytes, size);
	return 0;
}

int store_read(struct store *s, const git_oid *oid, uint64_t max, struct buf *out, struct err *e)
{
	return store_stream(s, oid, max, collect, out, e);
}

int store_read_tree(struct store *s, const git_oid *oid, struct listing *out, struct err *e)
{
	AUTO_BUF struct buf bytes = { 0 };

	if (store_read(s, oid, UINT64_MAX, &bytes, e) < 0)
		return -1;
	return tree_decode(buf_text(&bytes), bytes.len, out, e);
}

int store_write_file(struct store *s, const char *name, const void *bytes, size_t size,
		     bool durable, struct err *e)
{
	AUTO_FD int fd = openat(s->scratch, "new", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	AUTO_FREE char *above = paths_parent(name);
	AUTO_FD int parent = durable ? openat(s->dir, above, O_RDONLY | O_CLOEXEC) : -1;

	if (fd >= 0 && fd_write_all(fd, bytes, size) == 0 && (!durable || fsync(fd) == 0) &&
	    renameat(s->scratch, "new", s->dir, name) == 0 && (!durable || fsync(parent) == 0))
		return 0;
	err_set(e, errno, "write %s/%s", s->path, name);
	unlinkat(s->scratch, "new", 0);
	return -1;
}

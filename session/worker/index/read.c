/* A scan's second step: hashes files on several threads, and stores those that are new. */
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/fd.h"
#include "base/file.h"
#include "session/worker/index/file_index.h"
#include "session/worker/index/pool.h"
#include "session/worker/store/sealing.h"

enum {
	WHOLE_MAX = 2 << 20, /* A larger file is streamed. */
	FILE_WORTH = 16384,  /* Opening a file costs about as much as hashing this many bytes. */
	WORK_PER_THREAD = 64,
	TRIES = 3,
};

struct per_thread {
	const struct node *parent; /* Which directory `dir` is. */
	int dir;
	struct buf bytes, sealed, path;
	struct deflater *deflater;
};

struct reading {
	struct file_index *file_index;
	const struct nodes *files;
	struct store *store;
	struct per_thread threads[POOL_THREADS];
};

static struct deflater *deflater_of(struct per_thread *h)
{
	if (!h->deflater)
		h->deflater = deflater_new();
	return h->deflater;
}

static int take_blob(const struct reading *r, struct per_thread *h, const struct buf *blob,
		     const git_oid *oid, struct err *e)
{
	if (!r->store || store_has(r->store, oid))
		return 0;
	return pack_writer_add(r->store->writer, deflater_of(h), GIT_OBJECT_BLOB, oid, blob->data,
			       blob->len, e);
}

/* Fails with EAGAIN if the file is shorter than it was. */
static int take_contents(const struct reading *r, struct per_thread *h, const struct node *node,
			 int fd, git_oid *oid, struct err *e)
{
	const struct store *judge = r->file_index->store;
	uint64_t size = node->stamp.size;

	node_path(node, &h->path);
	struct sealing_file file = { h->path.data, &node->entry.oid, fd, node->stamp.inode };

	if (size > WHOLE_MAX && !sealing_may_apply(judge, &file, size)) {
		if (object_hash_file(fd, size, NULL, NULL, oid, e) < 0)
			return -1;
		if (!r->store || store_has(r->store, oid))
			return 0;
		return pack_writer_add_file(r->store->writer, deflater_of(h), fd, size, oid, e);
	}
	buf_resize(&h->bytes, size);
	ssize_t got = pread(fd, h->bytes.data, size, 0);

	if (got != (ssize_t)size)
		return err_set(e, got < 0 ? errno : EAGAIN, "read");
	bool sealed = sealing_hash(judge, &file, h->bytes.data, size, oid, &h->sealed);

	return take_blob(r, h, sealed ? &h->sealed : &h->bytes, oid, e);
}

static void settle(struct node *node, const git_oid *oid, int64_t before)
{
	if (!git_oid_equal(oid, &node->entry.oid))
		node->flags |= NODE_CHANGED | NODE_UNSTORED;
	node->entry.oid = *oid;
	node->flags &= ~(uint32_t)(NODE_READ | NODE_RACY);
	node->flags |= stamp_racy(&node->stamp, before) ? NODE_RACY : 0;
}

static int leave_out(struct file_index *m, struct node *node, enum out_reason reason)
{
	file_index_become(m, node, ENTRY_OUT, reason);
	return 0;
}

static int read_file(const struct reading *r, struct per_thread *h, struct node *node,
		     struct err *e)
{
	AUTO_FD int fd = file_open_beneath(h->dir, node->name, O_RDONLY, 0);

	for (int tries = 0; tries < TRIES; tries++) {
		int64_t before = stamp_now();
		struct statx st;
		git_oid oid;

		if (fd < 0 || stamp_read(fd, "", &st) < 0)
			return file_index_missed(r->file_index, node, e);
		if (!S_ISREG(st.stx_mode))
			break;
		node->stamp = stamp_of(&st);
		if (st.stx_size > coverage_size_limit(&r->file_index->rules, node))
			return leave_out(r->file_index, node, OUT_LARGE);
		if (take_contents(r, h, node, fd, &oid, e) == 0) {
			settle(node, &oid, before);
			return 0;
		}
		if (e->code != EAGAIN)
			return err_wrap(e, "%s", node->name);
	}
	return leave_out(r->file_index, node, OUT_BUSY);
}

static int read_link(const struct reading *r, struct per_thread *h, struct node *node,
		     struct err *e)
{
	int64_t before = stamp_now();
	git_oid oid;

	buf_resize(&h->bytes, PATH_MAX);
	ssize_t got = readlinkat(h->dir, node->name, h->bytes.data, PATH_MAX);

	if (got < 0 && errno == EINVAL)
		return leave_out(r->file_index, node, OUT_BUSY);
	if (got < 0)
		return file_index_missed(r->file_index, node, e);
	buf_resize(&h->bytes, (size_t)got);
	oid = object_hash(GIT_OBJECT_BLOB, h->bytes.data, h->bytes.len);
	if (take_blob(r, h, &h->bytes, &oid, e) < 0)
		return -1;
	settle(node, &oid, before);
	return 0;
}

static int read_one(void *arg, size_t thread, size_t index, struct err *e)
{
	struct reading *r = arg;
	struct file_index *m = r->file_index;
	struct per_thread *h = &r->threads[thread];
	struct node *node = r->files->items[index];

	if (thread == 0 && m->progress)
		m->progress(m->arg, index, r->files->count);
	if (h->parent != node->parent || h->dir < 0) {
		fd_drop(&h->dir);
		h->parent = node->parent;
		h->dir = node_open(m->dir, node->parent);
	}
	if (h->dir < 0)
		return file_index_missed(m, node, e);
	return node->entry.kind == ENTRY_LINK ? read_link(r, h, node, e) : read_file(r, h, node, e);
}

static int read_all(struct file_index *m, const struct nodes *files, struct store *s, struct err *e)
{
	struct reading r = { .file_index = m, .files = files, .store = s };
	size_t work = files->count;

	m->reading = 0;
	for (size_t i = 0; i < files->count; i++)
		m->reading += files->items[i]->stamp.size;
	work += m->reading / FILE_WORTH;
	for (size_t i = 0; i < POOL_THREADS; i++)
		r.threads[i].dir = -1;
	struct pool_job job = { .count = files->count,
				.step = MIN(files->count / 256 + 1, 64),
				.threads = MIN(work / WORK_PER_THREAD, files->count),
				.run = read_one,
				.arg = &r };
	int result = pool_run(&job, e);

	for (size_t i = 0; i < POOL_THREADS; i++) {
		fd_drop(&r.threads[i].dir);
		buf_free(&r.threads[i].bytes);
		buf_free(&r.threads[i].sealed);
		buf_free(&r.threads[i].path);
		deflater_free(r.threads[i].deflater);
	}
	m->effort += work;
	return result;
}

/* Files with a secret's name go first, so that their links and copies are known as theirs. */
int file_index_read(struct file_index *m, const struct nodes *files, struct store *s, struct err *e)
{
	struct nodes first = { 0 }, rest = { 0 };

	for (size_t i = 0; i < files->count; i++) {
		struct node *node = files->items[i];

		nodes_add(sealing_suspects(m->store, node->name, SEALING_SIZE_MAX) ? &first : &rest,
			  node);
	}
	bool failed = read_all(m, &first, s, e) < 0 || read_all(m, &rest, s, e) < 0;

	free(first.items);
	free(rest.items);
	return failed ? -1 : 0;
}

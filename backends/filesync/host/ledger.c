#include "backends/filesync/host/ledger.h"

#include <fcntl.h>
#include <sodium.h>
#include <string.h>

#include "backends/filesync/private.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/reader.h"
#include "base/sparse.h"

enum { HASH = crypto_generichash_BYTES_MIN, LEDGER_MAX = 1 << 30 };

/* Holes are passed over, so a file whose holes have moved counts as changed. */
static bool hash_contents(const struct sync *s, int fd, off_t size, uint8_t out[HASH])
{
	crypto_generichash_state state;
	uint8_t chunk[FILE_CHUNK];

	crypto_generichash_init(&state, NULL, 0, HASH);
	for (off_t at = 0; (at = size > FILE_CHUNK ? sparse_next(fd, at, size) : at) < size;) {
		ssize_t n = pread(fd, chunk, sizeof chunk, at);

		if (n <= 0)
			return false;
		crypto_generichash_update(&state, (const uint8_t *)&at, sizeof at);
		crypto_generichash_update(&state, chunk, (size_t)n);
		s->with.busy(s->with.arg);
		at += n;
	}
	return crypto_generichash_final(&state, out, HASH) == 0;
}

/* Whether the file was the one that `is` describes for all the time that it was read. */
static bool hash_file(const struct sync *s, struct location *at, const struct sync_stat *is,
		      uint8_t out[HASH])
{
	int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
	AUTO_FD int fd = location_open(at, false) < 0 ? -1 : openat(at->dir, at->name, flags);
	struct stat st;

	if (fd < 0 || !hash_contents(s, fd, is->size, out) || fstat(fd, &st) < 0)
		return false;
	struct sync_stat now = sync_stat_of(&st);

	return sync_stat_same(&now, is);
}

struct writer {
	struct sync *s;
	struct buf out;
};

static bool add_record(void *arg, struct record *r)
{
	struct writer *w = arg;
	const struct sync_stat *is = &r->agreed;
	AUTO_LOCATION struct location at = location_of(w->s, r->path);
	const uint64_t numbers[] = { is->mode,
				     is->inode,
				     (uint64_t)is->size,
				     (uint64_t)is->written,
				     (uint64_t)is->changed,
				     r->era,
				     r->forced };
	uint8_t hash[HASH];

	if (!at.path)
		return false;
	if (!S_ISREG(is->mode) || !hash_file(w->s, &at, is, hash))
		memset(hash, 0, sizeof hash);
	buf_number(&w->out, strlen(r->path) + 1, 4);
	buf_add(&w->out, r->path, strlen(r->path) + 1);
	for (size_t i = 0; i < COUNT(numbers); i++)
		buf_number(&w->out, numbers[i], 8);
	buf_add(&w->out, hash, sizeof hash);
	w->s->with.busy(w->s->with.arg);
	return false;
}

int ledger_write(struct sync *s, int fd)
{
	struct writer w = { .s = s };

	buf_number(&w.out, s->number, 4);
	buf_number(&w.out, s->era, 4);
	sync_index_sweep(&s->sync_index, add_record, &w);
	int result = fd_write_all(fd, w.out.data, w.out.len);

	buf_free(&w.out);
	return result;
}

/* The host's copy of a workspace is made anew for each run, so its inodes say nothing. */
static void recognise(const struct sync *s, struct record *r, const uint8_t *then)
{
	AUTO_LOCATION struct location at = location_of(s, r->path);
	struct sync_stat now;
	uint8_t hash[HASH];

	if (!S_ISREG(r->agreed.mode) || !at.path || location_look(&at, &now) < 0 ||
	    sync_stat_same(&now, &r->agreed))
		return;
	if (now.mode == r->agreed.mode && now.size == r->agreed.size &&
	    now.written == r->agreed.written && hash_file(s, &at, &now, hash) &&
	    memcmp(hash, then, HASH) == 0)
		r->agreed = now;
}

static void take_record(struct sync *s, struct reader *in)
{
	struct reader path = reader_field(in, 4, FILE_PATH_MAX);
	uint64_t numbers[7];

	for (size_t i = 0; i < COUNT(numbers); i++)
		numbers[i] = reader_number(in, 8);
	const uint8_t *hash = reader_take(in, HASH);

	in->bad |= !path.left || path.at[path.left - 1];
	if (in->bad)
		return;
	struct record *r = sync_index_get(&s->sync_index, (const char *)path.at);

	r->agreed = (struct sync_stat){ (mode_t)numbers[0], numbers[1], (int64_t)numbers[2],
					(int64_t)numbers[3], (int64_t)numbers[4] };
	r->era = (uint32_t)numbers[5];
	if (numbers[6])
		sync_force(s, r);
	recognise(s, r, hash);
	s->with.busy(s->with.arg);
}

int ledger_read(struct sync *s, int fd)
{
	AUTO_BUF struct buf bytes = { 0 };

	if (file_slurp(fd, "the ledger", LEDGER_MAX, &bytes, &(struct err){ 0 }) < 0)
		return -1;
	struct reader in = { (const uint8_t *)bytes.data, bytes.len, false };

	s->number = s->heard = reader_u32(&in);
	s->era = reader_u32(&in);
	while (in.left && !in.bad)
		take_record(s, &in);
	return in.bad ? -1 : 0;
}

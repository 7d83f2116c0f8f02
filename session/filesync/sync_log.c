/*
 * The journal: a header, then a record for each change to what the two sides agree on. Numbers and
 * lengths are big-endian. A record is written after its change is made.
 * If it is lost, both sides seem to have changed, and they are compared.
 */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "session/filesync/private.h"

#define NEXT COPIES_JOURNAL ".new"
enum { VERSION = 1, FLUSH_SIZE = 256 << 10 };
enum kind { AGREED = 1, FORGOTTEN, MOVED };
enum { IS_DATABASE = 1, HOST_TORN = 2, COPY_TORN = 4 };

static void put_text(struct buf *out, const char *text)
{
	buf_number(out, strlen(text), 4);
	buf_puts(out, text);
}

static char *take_text(struct reader *in)
{
	struct reader field = reader_field(in, 4, SIZE_MAX);

	return xstrndup(field.left ? (const char *)field.at : "", field.left);
}

static void put_stamp(struct buf *out, const struct stamp *s)
{
	const int64_t longs[] = { (int64_t)s->inode, (int64_t)s->device, s->born, s->size,
				  s->written,        s->changed,         s->log };

	buf_number(out, s->mode, 4);
	for (size_t i = 0; i < COUNT(longs); i++)
		buf_number(out, (uint64_t)longs[i], 8);
}

static struct stamp take_stamp(struct reader *in)
{
	struct stamp s = { .mode = reader_u32(in) };

	s.inode = reader_number(in, 8);
	s.device = reader_number(in, 8);
	int64_t *longs[] = { &s.born, &s.size, &s.written, &s.changed, &s.log };

	for (size_t i = 0; i < COUNT(longs); i++)
		*longs[i] = (int64_t)reader_number(in, 8);
	return s;
}

static void put_path(struct buf *out, const struct pair *p)
{
	AUTO_FREE char *path = pair_path(p);

	put_text(out, path);
}

static void put_agreed(struct buf *out, const struct pair *p)
{
	buf_putc(out, AGREED);
	put_path(out, p);
	buf_putc(out, (char)((p->database ? IS_DATABASE : 0) | (p->torn[HOST] ? HOST_TORN : 0) |
			     (p->torn[COPY] ? COPY_TORN : 0)));
	buf_number(out, p->digest, 8);
	put_stamp(out, &p->agreed[HOST]);
	put_stamp(out, &p->agreed[COPY]);
}

/* After a failure nothing is added behind the torn record, and the next pass starts anew. */
static void append(struct replica *r, const struct buf *record)
{
	r->records++;
	if (fd_write_all(r->journal, record->data, record->len) < 0)
		fd_drop(&r->journal);
}

void journal_agreed(struct replica *r, const struct pair *p)
{
	AUTO_BUF struct buf record = { 0 };

	if (r->journal < 0)
		return;
	put_agreed(&record, p);
	append(r, &record);
}

void journal_moved(struct replica *r, const struct pair *from, const struct pair *to)
{
	AUTO_BUF struct buf record = { 0 };

	if (r->journal < 0)
		return;
	buf_putc(&record, to ? MOVED : FORGOTTEN);
	put_path(&record, from);
	if (to)
		put_path(&record, to);
	append(r, &record);
}

static int write_pairs(struct replica *r, int fd, struct buf *out, const struct pair *p)
{
	if (p->agreed[HOST].mode)
		put_agreed(out, p);
	if (out->len > FLUSH_SIZE) {
		if (fd_write_all(fd, out->data, out->len) < 0)
			return -1;
		buf_resize(out, 0);
		r->with.busy(r->with.arg, r->visits);
	}
	DICT_FOREACH (child, &p->children)
		if (write_pairs(r, fd, out, child->value) < 0)
			return -1;
	return 0;
}

int journal_rewrite(struct replica *r)
{
	int own = r->with.own;
	AUTO_FD int fd = openat(own, NEXT, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	AUTO_BUF struct buf out = { 0 };

	buf_number(&out, VERSION, 4);
	put_text(&out, r->with.boot);
	if (fd < 0 || write_pairs(r, fd, &out, r->root) < 0 ||
	    fd_write_all(fd, out.data, out.len) < 0 || renameat(own, NEXT, own, COPIES_JOURNAL) < 0)
		return -1;
	fd_drop(&r->journal);
	r->journal = fd_take(&fd);
	r->records = 0;
	return 0;
}

static struct pair *take_pair(struct replica *r, struct reader *in)
{
	AUTO_FREE char *path = take_text(in);

	in->bad |= strlen(path) > 2 * (size_t)PATH_MAX;
	return in->bad ? NULL : pair_at(r->root, path, r);
}

static void take_agreed(struct replica *r, struct pair *p, struct reader *in)
{
	unsigned flags = reader_u8(in);
	uint64_t digest = reader_number(in, 8);
	struct stamp both[2];

	both[HOST] = take_stamp(in);
	both[COPY] = take_stamp(in);
	in->bad |= !both[HOST].mode || !both[COPY].mode;
	if (in->bad)
		return;
	p->database = flags & IS_DATABASE;
	p->digest = digest;
	/* Much later, the user may have repaired the file, so it is not overwritten again. */
	p->torn[HOST] = flags & HOST_TORN && r->with.takes_over;
	p->torn[COPY] = flags & COPY_TORN;
	pair_agree(r, p, both);
}

static void take_record(struct replica *r, struct reader *in)
{
	enum kind kind = reader_u8(in);
	struct pair *p = take_pair(r, in), *to = kind == MOVED ? take_pair(r, in) : NULL;

	if (in->bad)
		return;
	if (kind == AGREED)
		take_agreed(r, p, in);
	else if (kind == FORGOTTEN)
		pair_forget(r, p);
	else if (kind == MOVED && !pair_within(p, to) && !pair_within(to, p))
		pair_move(r, p, to);
	else
		in->bad = true;
}

/* On an overlay a directory is born again with its first change. */
static bool same_directory(const struct replica *r, enum side side)
{
	const struct stamp *agreed = &r->root->agreed[side];
	struct stamp now;

	return stamp_at(r->top[side], "", &now) == 0 && now.inode == agreed->inode &&
	       now.device == agreed->device && (now.born == agreed->born || r->with.takes_over);
}

/* A filesystem may get another device number at each boot. */
static void renumber(struct replica *r, struct pair *p, enum side side, uint64_t old, uint64_t now)
{
	struct stamp both[2] = { p->agreed[HOST], p->agreed[COPY] };

	if (both[side].mode && both[side].device == old) {
		both[side].device = now;
		pair_agree(r, p, both);
	}
	DICT_FOREACH (child, &p->children)
		renumber(r, child->value, side, old, now);
}

int journal_load(struct replica *r, struct err *e)
{
	AUTO_BUF struct buf all = { 0 };

	if (file_read(r->with.own, COPIES_JOURNAL, SSIZE_MAX, &all, e) < 0)
		return -1;
	struct reader in = { .at = (const uint8_t *)buf_text(&all), .left = all.len };
	uint32_t version = reader_u32(&in);
	AUTO_FREE char *boot = take_text(&in);

	if (!in.bad && version > VERSION)
		return err_set(e, 0, "a newer bellglass made its copy; resume it with that one");
	while (in.left && !in.bad) {
		take_record(r, &in);
		r->with.busy(r->with.arg, 0);
	}
	bool rebooted = strcmp(boot, r->with.boot) != 0;
	struct stamp top;

	for (enum side side = HOST; rebooted && side <= COPY; side++)
		if (stamp_at(r->top[side], "", &top) == 0 &&
		    top.device != r->root->agreed[side].device)
			renumber(r, r->root, side, r->root->agreed[side].device, top.device);
	if (!same_directory(r, HOST) || !same_directory(r, COPY))
		return JOURNAL_FOREIGN;
	return rebooted ? JOURNAL_REBOOTED : JOURNAL_TRUSTED;
}

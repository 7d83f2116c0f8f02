#include "session/guard/record/log.h"

#include <endian.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <time.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/reader.h"
#include "session/overlay/overlay.h"

enum { DISCARDS = 0x80, DETAILED = 0x40 };

/* Wraps around for the absurd times that anyone can give a file. */
static int64_t nanoseconds(const struct timespec *time)
{
	return (int64_t)((uint64_t)time->tv_sec * 1000000000 + (uint64_t)time->tv_nsec);
}

int64_t log_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return nanoseconds(&now);
}

struct status status_of(const struct stat *st)
{
	if (!st->st_mode)
		return (struct status){ 0 };
	return (struct status){ .mode = st->st_mode,
				.inode = st->st_ino,
				.size = (uint64_t)st->st_size,
				.modified = nanoseconds(&st->st_mtim) };
}

bool status_same(const struct status *a, const struct status *b)
{
	if ((a->mode & S_IFMT) != (b->mode & S_IFMT))
		return false;
	if (!S_ISREG(a->mode) && !S_ISLNK(a->mode))
		return true;
	/* A file that an overlay has copied up gets another number later. */
	return (a->inode == b->inode || overlay_is_lower(a->inode) != overlay_is_lower(b->inode)) &&
	       a->size == b->size && a->modified == b->modified;
}

int status_read(int root, const char *path, struct stat *out)
{
	bool is_long = strlen(path) >= PATH_MAX;
	AUTO_FD int parent = is_long ? dir_open_parent(root, path, &path) : -1;

	if ((!is_long || parent >= 0) &&
	    fstatat(is_long ? parent : root, path, out, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) == 0)
		return 0;
	*out = (struct stat){ 0 };
	return errno == ENOENT || errno == ENOTDIR ? 0 : -1;
}

bool log_in_git(const char *path)
{
	for (const char *at = path; (at = strstr(at, ".git")); at++)
		if ((at == path || at[-1] == '/') && (!at[4] || at[4] == '/'))
			return true;
	return false;
}

static void put_status(struct buf *out, const struct status *s)
{
	buf_number(out, s->mode, 4);
	buf_number(out, s->inode, 8);
	buf_number(out, s->size, 8);
	buf_number(out, (uint64_t)s->modified, 8);
}

static size_t begin_record(struct buf *out, uint8_t type)
{
	buf_number(out, 0, 4);
	buf_number(out, type, 1);
	return out->len - 1;
}

static void end_record(struct buf *out, size_t start, const char *data, size_t size)
{
	if (size)
		buf_add(out, data, size);
	uint32_t length = htobe32((uint32_t)(out->len - start));

	memcpy(out->data + start - sizeof length, &length, sizeof length);
}

void log_encode_after(const struct log_after *after, struct buf *out)
{
	buf_number(out, after->state, 1);
	buf_number(out, (uint64_t)after->time, 8);
	put_status(out, &after->status);
	buf_number(out, after->edits, 8);
}

static void put_details(struct buf *out, const struct log_details *d)
{
	buf_number(out, d->links, 4);
	buf_number(out, d->uid, 4);
	buf_number(out, d->gid, 4);
	buf_number(out, d->sets_attributes, 1);
	buf_number(out, d->size, 4);
	if (d->size)
		buf_add(out, d->attributes, d->size);
}

void log_encode_entry(const struct log_entry *entry, struct buf *out)
{
	size_t start = begin_record(out, entry->type), length = strlen(entry->path) + 1;

	log_encode_after(&entry->after, out);
	buf_number(out, (uint64_t)entry->time, 8);
	put_status(out, &entry->before);
	buf_number(out,
		   entry->image | (entry->discards ? DISCARDS : 0) |
			   (entry->details.links ? DETAILED : 0),
		   1);
	buf_number(out, length, 4);
	buf_add(out, entry->path, length);
	if (entry->details.links)
		put_details(out, &entry->details);
	end_record(out, start, entry->data, entry->size);
}

void log_encode_edit(const struct log_edit *edit, struct buf *out)
{
	size_t start = begin_record(out, LOG_EDIT);

	buf_number(out, edit->earlier, 8);
	buf_number(out, edit->length, 8);
	buf_number(out, edit->at, 8);
	buf_number(out, edit->sealed, 1);
	end_record(out, start, edit->data, edit->size);
}

struct log_name log_segment_name(uint64_t number)
{
	struct log_name name;

	snprintf(name.text, sizeof name.text, "%" PRIu64 ".log", number);
	return name;
}

struct log_name log_image_name(uint64_t number, uint64_t offset)
{
	struct log_name name;

	snprintf(name.text, sizeof name.text, "%" PRIu64 ".%" PRIu64, number, offset);
	return name;
}

int64_t log_take_number(int dir, int64_t floor)
{
	AUTO_FD int fd = openat(dir, LOG_COUNTER, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	uint64_t bytes = 0;

	if (fd < 0 || flock(fd, LOCK_EX) < 0 || pread(fd, &bytes, sizeof bytes, 0) < 0)
		return -1;
	int64_t number = MAX((int64_t)(be64toh(bytes) & INT64_MAX >> 1), floor) + 1;

	bytes = htobe64((uint64_t)number);
	return pwrite(fd, &bytes, sizeof bytes, 0) < 0 ? -1 : number;
}

/* The highest number that a file is named after, or 0. */
static int64_t last_named(int dir)
{
	AUTO_FD int fd = dir_open_beneath(dir, "");
	AUTO_STRV struct strv names = { 0 };
	int64_t last = 0;

	dir_list(fd, &names);
	for (size_t i = 0; i < names.count; i++)
		last = MAX(last, strtol(names.items[i], NULL, 10) & INT32_MAX);
	return last;
}

int64_t log_mend_counter(int dir, int64_t floor)
{
	int64_t last = last_named(dir);

	return log_take_number(dir, MAX(last, floor));
}

bool log_is_empty(int dir)
{
	return !last_named(dir);
}

static struct status take_status(struct reader *r)
{
	struct status s = { .mode = reader_u32(r) };

	s.inode = reader_number(r, 8);
	s.size = reader_number(r, 8);
	s.modified = (int64_t)reader_number(r, 8);
	r->bad |= s.size > INT64_MAX;
	return s;
}

static struct log_details take_details(struct reader *r)
{
	struct log_details d = { .links = reader_u32(r) };

	d.uid = reader_u32(r);
	d.gid = reader_u32(r);
	d.sets_attributes = reader_u8(r);
	struct reader attributes = reader_field(r, 4, UINT32_MAX);

	d.attributes = (const char *)attributes.at;
	d.size = attributes.left;
	return d;
}

static bool is_plain_path(const char *path, size_t size)
{
	if (!size || strnlen(path, size) != size - 1)
		return false;
	for (const char *at = path; *at;) {
		size_t length = strcspn(at, "/");

		if (length <= 2 && strspn(at, ".") == length)
			return false;
		at += length;
		if (*at && !*++at)
			return false;
	}
	return true;
}

static bool take_entry(struct reader *r, struct log_entry *out)
{
	out->after.state = reader_u8(r);
	out->after.time = (int64_t)reader_number(r, 8);
	out->after.status = take_status(r);
	out->after.edits = reader_number(r, 8);
	out->time = (int64_t)reader_number(r, 8);
	out->before = take_status(r);
	out->image = reader_u8(r);
	out->discards = out->image & DISCARDS;
	struct reader path = reader_field(r, 4, UINT32_MAX);

	if (out->image & DETAILED)
		out->details = take_details(r);
	out->image &= DETAILED - 1;
	out->path = (const char *)path.at;
	out->size = r->left;
	out->data = (const char *)reader_take(r, r->left);
	if (r->bad || out->image >= IMAGE_KINDS || out->after.state > LOG_FAILED ||
	    !is_plain_path(out->path, path.left))
		return false;
	if (out->type == LOG_CHANGE)
		return true;
	return (out->type == LOG_MOVE || out->type == LOG_EXCHANGE) &&
	       is_plain_path(out->data, out->size) && *out->path && *out->data;
}

static struct reader record_at(const struct log_segment *s, uint64_t offset)
{
	struct reader r = { .at = s->bytes, .left = s->size };

	reader_take(&r, offset);
	return reader_field(&r, 4, UINT32_MAX);
}

bool log_next(const struct log_segment *s, uint64_t *offset, struct log_entry *out)
{
	*offset = MAX(*offset, strlen(LOG_MAGIC));
	while (*offset < s->size) {
		struct reader r = record_at(s, *offset);
		uint64_t end = *offset + 4 + r.left;

		*out = (struct log_entry){ .type = reader_u8(&r), .segment = s, .offset = *offset };
		if (r.bad || (out->type != LOG_EDIT && !take_entry(&r, out)))
			return false;
		*offset = end;
		if (out->type != LOG_EDIT)
			return true;
	}
	return false;
}

bool log_edit_at(const struct log_segment *s, uint64_t offset, uint64_t limit, struct log_edit *out)
{
	struct reader r = record_at(s, offset);

	if (offset >= limit || reader_u8(&r) != LOG_EDIT)
		return false;
	out->earlier = reader_number(&r, 8);
	out->length = reader_number(&r, 8);
	out->at = reader_number(&r, 8);
	out->sealed = reader_u8(&r);
	out->size = r.left;
	out->data = (const char *)reader_take(&r, r.left);
	return !r.bad && out->length <= LOG_TEXT_MAX && out->at <= out->length;
}

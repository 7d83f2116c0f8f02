#include "session/worker/past/changelog.h"

#include <endian.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/flush.h"
#include "base/mem.h"
#include "secrets/local_key.h"
#include "session/worker/store/progress.h"

enum { NUMBERS_MAX = 10000000 };

void changelog_free(struct changelog *c)
{
	for (size_t i = 0; i < c->segment_count; i++)
		munmap((void *)c->segments[i].bytes, c->segments[i].size);
	free(mem_take(&c->segments));
	free(mem_take(&c->entries));
	c->segment_count = c->count = c->room = c->renames = c->unfinished_renames = 0;
}

static int64_t last_number(const struct changelog *c)
{
	AUTO_FD int fd = openat(c->dir, LOG_COUNTER, O_RDONLY | O_CLOEXEC);
	uint64_t bytes = 0;

	if (c->until || pread(fd, &bytes, sizeof bytes, 0) != sizeof bytes)
		return c->until;
	return (int64_t)MIN(be64toh(bytes), (uint64_t)c->after + NUMBERS_MAX);
}

static int map_segment(struct changelog *c, uint64_t number, size_t *room, struct err *e)
{
	struct log_name name = log_segment_name(number);
	AUTO_FD int fd = openat(c->dir, name.text, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return errno == ENOENT ? 0 : err_set(e, errno, "open the change log %s", name.text);
	if ((size_t)st.st_size <= strlen(LOG_MAGIC))
		return 0;
	const uint8_t *bytes = mmap(NULL, (size_t)st.st_size, PROT_READ, MAP_SHARED, fd, 0);

	if (bytes == MAP_FAILED)
		return err_set(e, errno, "read the change log %s", name.text);
	c->segments = xgrow(c->segments, room, c->segment_count, sizeof *c->segments);
	c->segments[c->segment_count++] = (struct log_segment){ number, bytes, (size_t)st.st_size };
	/* A loss of power can leave zeros, which read as no entries. */
	if (*bytes && memcmp(bytes, LOG_MAGIC, strlen(LOG_MAGIC)) != 0 &&
	    memcmp(bytes, LOG_MAGIC_1, strlen(LOG_MAGIC_1)) != 0)
		return err_set(e, 0, "the change log %s has a newer format; upgrade bellglass",
			       name.text);
	return 0;
}

static void index_segment(struct changelog *c, const struct log_segment *s)
{
	struct log_entry entry;

	for (uint64_t offset = 0; log_next(s, &offset, &entry);) {
		c->renames += entry.type != LOG_CHANGE;
		c->unfinished_renames += entry.type != LOG_CHANGE && entry.after.state == LOG_BUSY;
		if (entry.after.state == LOG_FAILED)
			continue;
		c->entries = xgrow(c->entries, &c->room, c->count, sizeof *c->entries);
		c->entries[c->count++] = (struct log_position){ s, entry.offset };
	}
}

int changelog_load(struct changelog *c, struct err *e)
{
	int64_t last = last_number(c);
	size_t room = 0;

	changelog_free(c);
	for (int64_t number = c->after + 1; number <= last; number++)
		if (map_segment(c, (uint64_t)number, &room, e) < 0)
			return -1;
	for (size_t i = 0; i < c->segment_count; i++)
		index_segment(c, &c->segments[i]);
	return 0;
}

struct log_entry changelog_entry(struct log_position at)
{
	struct log_entry entry;

	progress_note();
	if (!log_next(at.segment, &at.offset, &entry))
		entry = (struct log_entry){ .type = LOG_CHANGE,
					    .after.state = LOG_FAILED,
					    .path = "" };
	return entry;
}

int changelog_flush(const struct changelog *c, struct err *e)
{
	AUTO_DICT struct dict paths = { 0 };

	flush_add(&paths, LOG_COUNTER);
	for (size_t i = 0; i < c->segment_count; i++)
		dict_add(&paths, log_segment_name(c->segments[i].number).text);
	for (size_t i = 0; i < c->count; i++) {
		struct log_entry entry = changelog_entry(c->entries[i]);

		if (entry.image == IMAGE_COPY || entry.image == IMAGE_LINK)
			dict_add(&paths, log_image_name(entry.segment->number, entry.offset).text);
	}
	return flush_paths(c->dir, &paths, e);
}

int changelog_open_image(const struct changelog *c, const struct log_entry *entry, struct err *e)
{
	AUTO_FD int fd = openat(c->dir, log_image_name(entry->segment->number, entry->offset).text,
				O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return err_set(e, errno, "open its saved copy");
	/* A program on the host may have kept the file open, and added to it. */
	if (!S_ISREG(st.st_mode) || (uint64_t)st.st_size < entry->before.size)
		return err_set(e, 0, "its saved copy is cut short");
	return fd_take(&fd);
}

int changelog_read_before(const struct changelog *c, const struct log_entry *entry, struct buf *out,
			  struct err *e)
{
	buf_resize(out, 0);
	if (entry->image == IMAGE_SEALED)
		return local_key_open(c->key, entry->data, entry->size, out, e);
	if (entry->image == IMAGE_INLINE) {
		buf_add(out, entry->data, entry->size);
		return 0;
	}
	AUTO_FD int fd = changelog_open_image(c, entry, e);

	return fd < 0 ? -1 : file_slurp(fd, "its saved copy", LOG_SEALED_MAX, out, e);
}

static bool apply_edit(const struct changelog *c, const struct log_edit *edit, struct buf *out)
{
	AUTO_BUF struct buf plain = { 0 };
	size_t had = out->len;

	if (edit->sealed &&
	    local_key_open(c->key, edit->data, edit->size, &plain, &(struct err){ 0 }) < 0)
		return false;
	size_t size = edit->sealed ? plain.len : edit->size;

	if (size > edit->length - edit->at)
		return false;
	buf_resize(out, edit->length);
	if (out->len > had)
		memset(out->data + had, 0, out->len - had);
	if (size)
		memcpy(out->data + edit->at, edit->sealed ? plain.data : edit->data, size);
	return true;
}

bool changelog_read_after(const struct changelog *c, const struct log_entry *entry, struct buf *out)
{
	AUTO_FREE struct log_edit *edits = NULL;
	uint64_t at = entry->after.edits, limit = UINT64_MAX;
	size_t count = 0, room = 0;

	buf_resize(out, 0);
	for (; at > EDITS_EMPTY; limit = at, at = edits[count++].earlier) {
		edits = xgrow(edits, &room, count, sizeof *edits);
		if (!log_edit_at(entry->segment, at, limit, &edits[count]))
			return false;
	}
	if (at == EDITS_UNKNOWN ||
	    (at == EDITS_AS_BEFORE && changelog_read_before(c, entry, out, &(struct err){ 0 }) < 0))
		return false;
	while (count)
		if (!apply_edit(c, &edits[--count], out))
			return false;
	return out->len == entry->after.status.size;
}

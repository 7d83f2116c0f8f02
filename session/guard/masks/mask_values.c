#include "session/guard/masks/mask_values.h"

#include <fcntl.h>
#include <search.h>
#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/reader.h"
#include "secrets/local_key.h"

enum {
	WEIGHT_MAX = 16 << 20,
	ENTRY_WEIGHT = 256,
	RECORD_MAX = 2 * MASK_SIZE_MAX + LOCAL_KEY_OVERHEAD,
	KEPT_MAX = 64 << 20,
	COMPACT_FROM = 4 << 20,
};

static int compare(const void *one, const void *other)
{
	const struct known_value *a = one, *b = other;

	if (a->size != b->size)
		return a->size < b->size ? -1 : 1;
	return memcmp(a->bytes, b->bytes, 2 * a->size);
}

static void wipe(struct known_value *v)
{
	explicit_bzero(v->bytes, 2 * v->size);
	free(v->path);
	free(v);
}

/* Forgets the least recently seen values, down to that weight. */
static void trim(struct known_values *values, size_t weight)
{
	for (struct known_value *v = TAILQ_FIRST(&values->all), *next; v && values->weight > weight;
	     v = next) {
		next = TAILQ_NEXT(v, link);
		TAILQ_REMOVE(&values->all, v, link);
		tdelete(v, &values->tree, compare);
		values->weight -= ENTRY_WEIGHT + 2 * v->size;
		wipe(v);
	}
}

int values_open(struct known_values *values, const char *path, const struct secret *key,
		struct err *e)
{
	*values = (struct known_values){ .key = key,
					 .fd = open(path, O_RDWR | O_APPEND | O_CLOEXEC),
					 .loaded = strlen(KEPT_HEADER) };
	TAILQ_INIT(&values->all);
	return values->fd < 0 ? err_set(e, errno, "open %s", path) : 0;
}

void values_close(struct known_values *values)
{
	trim(values, 0);
	fd_drop(&values->fd);
}

struct known_value *values_add(struct known_values *values, const struct mask_known *known,
			       const char *path)
{
	struct known_value *fresh = xcalloc(1, sizeof *fresh + 2 * known->size);

	fresh->size = known->size;
	memcpy(fresh->bytes, known->placeholder, known->size);
	memcpy(fresh->bytes + known->size, known->value, known->size);
	trim(values, WEIGHT_MAX);
	struct known_value **node = tsearch(fresh, &values->tree, compare);

	if (!node)
		abort();
	struct known_value *v = *node;

	if (v == fresh) {
		values->weight += ENTRY_WEIGHT + 2 * v->size;
	} else {
		wipe(fresh);
		TAILQ_REMOVE(&values->all, v, link);
	}
	TAILQ_INSERT_TAIL(&values->all, v, link);
	if (path && (!v->path || strcmp(v->path, path) != 0)) {
		free(v->path);
		v->path = xstrdup(path);
	}
	return v;
}

static void take_record(struct known_values *values, const struct reader *sealed)
{
	AUTO_BUF struct buf plain = { 0 };
	struct err ignored;

	if (local_key_open(values->key, sealed->at, sealed->left, &plain, &ignored) < 0 ||
	    plain.len < 2)
		return;

	size_t size = plain.len / 2;

	values_add(values, &(struct mask_known){ plain.data, plain.data + size, size, false }, NULL)
		->kept = true;
	explicit_bzero(plain.data, plain.len);
}

void values_refresh(struct known_values *values)
{
	struct stat st;

	if (fstat(values->fd, &st) < 0 || st.st_size <= values->loaded)
		return;

	size_t size = (size_t)(st.st_size - values->loaded);
	AUTO_FREE uint8_t *bytes = xcalloc(size = size > KEPT_MAX ? KEPT_MAX : size, 1);
	ssize_t got = pread(values->fd, bytes, size, values->loaded);

	for (struct reader r = { .at = bytes, .left = got < 0 ? 0 : (size_t)got }; r.left;) {
		struct reader record = reader_field(&r, 4, RECORD_MAX);

		if (r.bad)
			return;
		values->loaded += (off_t)(4 + record.left);
		take_record(values, &record);
	}
}

int values_keep(struct known_values *values, struct known_value *value)
{
	AUTO_BUF struct buf record = { 0 };

	if (value->kept)
		return 0;
	buf_number(&record, 2 * value->size + LOCAL_KEY_OVERHEAD, 4);
	local_key_seal(values->key, value->bytes, 2 * value->size, &record);

	off_t end = lseek(values->fd, 0, SEEK_END);
	ssize_t written = end < KEPT_MAX ? write(values->fd, record.data, record.len) : 0;

	value->kept = written == (ssize_t)record.len;
	if (value->kept)
		return 0;

	/* Half a record would hide every later one. */
	return written < 0 || (written && ftruncate(values->fd, end) < 0) ? errno : ENOSPC;
}

int values_compact(int dir, const char *name, struct err *e)
{
	AUTO_BUF struct buf all = { 0 }, kept = { 0 };

	if (file_read(dir, name, (size_t)2 * KEPT_MAX, &all, e) < 0)
		return -1;

	struct reader r = { .at = (const uint8_t *)buf_text(&all), .left = all.len };

	reader_take(&r, strlen(KEPT_HEADER));
	buf_puts(&kept, KEPT_HEADER);
	while (r.left && !r.bad) {
		bool recent = all.len < COMPACT_FROM || r.left <= COMPACT_FROM / 2;
		struct reader record = reader_field(&r, 4, RECORD_MAX);

		if (recent && !r.bad)
			buf_add(&kept, record.at - 4, record.left + 4);
	}
	return kept.len == all.len ? 0 : file_replace(dir, name, kept.data, kept.len, true, e);
}

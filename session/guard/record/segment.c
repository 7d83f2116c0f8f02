#include "session/guard/record/segment.h"

#include <endian.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/fd.h"
#include "base/mem.h"

enum { PATHS_MAX = 220000, NAMES_KEPT = 10000, BUFFER_KEPT = 256 << 10 };

static int map_counter(struct log_writer *w)
{
	AUTO_FD int fd = openat(w->dir, LOG_COUNTER, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	void *map =
		fd < 0 ? MAP_FAILED : mmap(NULL, sizeof *w->counter, PROT_READ, MAP_SHARED, fd, 0);

	if (map == MAP_FAILED)
		return errno;
	w->counter = map;
	return 0;
}

/* A name can be taken already if the counter lost its last writes with the power. */
static int create(struct log_writer *w)
{
	do {
		int64_t number = log_take_number(w->dir, 0);

		if (number < 0)
			return errno;
		w->number = (uint64_t)number;
		w->fd = openat(w->dir, log_segment_name(w->number).text,
			       O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	} while (w->fd < 0 && errno == EEXIST);
	if (w->fd < 0)
		return errno;
	int error = fd_write_all(w->fd, LOG_MAGIC, strlen(LOG_MAGIC)) < 0 ? errno : 0;

	if (!error && !w->counter)
		error = map_counter(w);
	if (!error) {
		w->end = strlen(LOG_MAGIC);
		return 0;
	}
	fd_drop(&w->fd);
	unlinkat(w->dir, log_segment_name(w->number).text, 0);
	return error;
}

int segment_ensure(struct log_writer *w)
{
	if (w->end && w->paths.count < PATHS_MAX &&
	    be64toh(__atomic_load_n(w->counter, __ATOMIC_RELAXED)) == w->number)
		return 0;
	segment_close(w);
	return create(w);
}

void segment_close(struct log_writer *w)
{
	if (w->end)
		fd_drop(&w->fd);
	w->end = w->edit_bytes[0] = w->edit_bytes[1] = 0;
	w->moved = w->searched = false;
	pathmap_clear(&w->paths);
	if (w->names.count > NAMES_KEPT)
		dict_free(&w->names);
}

int segment_append(struct log_writer *w)
{
	ssize_t done = pwrite(w->fd, w->record.data, w->record.len, (off_t)w->end);
	int error = done < 0 ? errno : (size_t)done < w->record.len ? ENOSPC : 0;

	if (!error)
		w->end += w->record.len;
	else if (done > 0 && ftruncate(w->fd, (off_t)w->end) < 0)
		segment_close(w);
	if (w->record.room > BUFFER_KEPT)
		buf_free(&w->record);
	if (w->bytes.room > BUFFER_KEPT)
		buf_free(&w->bytes);
	buf_resize(&w->record, 0);
	return error;
}

void segment_set_after(struct log_writer *w, uint64_t entry, const struct log_after *after)
{
	log_encode_after(after, &w->record);
	/* If this fails the path is taken for the user's, which loses nothing. */
	UNUSED ssize_t done =
		pwrite(w->fd, w->record.data, w->record.len, (off_t)(entry + LOG_AFTER_AT));

	buf_resize(&w->record, 0);
}

struct log_name segment_inode_key(ino_t inode)
{
	struct log_name key;

	snprintf(key.text, sizeof key.text, "%llx", (unsigned long long)inode);
	return key;
}

void log_set_discards(struct log_writer *w, bool discards)
{
	if (discards != w->discards)
		segment_close(w); /* So that no change joins an entry of the other kind. */
	w->discards = discards;
}

void log_writer_free(struct log_writer *w)
{
	segment_close(w);
	if (w->counter)
		munmap((void *)mem_take(&w->counter), sizeof *w->counter);
	buf_free(&w->record);
	buf_free(&w->bytes);
	dict_free(&w->links);
	dict_free(&w->names);
	strv_free(&w->aliases);
}

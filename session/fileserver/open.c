/* The descriptors of open files. */
#include "base/fd.h"
#include "base/mem.h"
#include "session/fileserver/files.h"
#include "session/fileserver/fuse_requests.h"
#include "session/fileserver/kernel_cache.h"

struct open_file *files_of(struct server *s, struct inode *node)
{
	if (node->open)
		return node->open;
	node->open = xcalloc(1, sizeof *node->open);
	*node->open = (struct open_file){ .node = node, .reader = -1, .writer = -1, .pin = -1 };
	node->holds++;
	LIST_INSERT_HEAD(&s->open_files, node->open, link);
	return node->open;
}

int files_any(const struct inode *node)
{
	const struct open_file *file = node->open;

	if (!file)
		return -1;
	return file->writer >= 0 ? file->writer : file->reader >= 0 ? file->reader : file->pin;
}

/* The node is left for the kernel's next forget, or for the caller, to collect. */
void files_tidy(struct server *s, struct inode *node)
{
	struct open_file *file = node->open;

	if (!file || file->draft)
		return;
	if (!file->readers)
		fd_drop(&file->reader);
	if (!file->writers && file->writer >= 0) {
		fd_drop(&file->writer);
		cache_note_change(s, node);
	}
	if (file->readers || file->writers)
		return;
	locks_free(s, file);
	if (file->pin >= 0)
		return;
	LIST_REMOVE(file, link);
	free(file->opened_as);
	free(mem_take(&node->open));
	node->holds--;
}

void files_pin(struct server *s, struct inode *node, int fd)
{
	fd_drop(&files_of(s, node)->pin);
	node->open->pin = fd;
	files_tidy(s, node);
}

void files_unpin(struct server *s, struct inode *node)
{
	if (s->kept == node)
		s->kept = NULL;
	if (node->open)
		files_pin(s, node, -1);
}

void files_keep(struct server *s, struct found *f)
{
	if (s->kept)
		files_unpin(s, s->kept);
	files_pin(s, f->node, fd_take(&f->own));
	s->kept = f->node;
	free(f->node->open->opened_as);
	f->node->open->opened_as = xstrdup(f->path);
	free(mem_take(&s->contested));
}

/* A handle from an earlier server has no descriptor yet, and is not counted. */
static int find_handle(struct server *s, fuse_ino_t id, int flags, struct found *out)
{
	const struct inode *node = inodes_get(&s->inodes, id);
	int fd = !node || !node->open ? -1
		 : flags == O_RDONLY  ? node->open->reader
				      : node->open->writer;
	int error = fd < 0 ? find_open(s, id, flags, out) : find_node(s, id, out);

	if (fd >= 0)
		out->file.fd = fd;
	if (!error)
		cache_check(s, out->node, &out->file.st);
	return error;
}

int files_find_reader(struct server *s, fuse_ino_t id, struct found *out)
{
	int error = find_handle(s, id, O_RDONLY, out);

	if (!error && !out->file.path && out->node->open)
		out->file.path = out->node->open->opened_as;
	return error;
}

int files_find_writer(struct server *s, fuse_ino_t id, uint64_t handle, struct found *out)
{
	int error = find_handle(s, id, O_WRONLY, out);

	if (!error && out->node->open && handle <= out->node->open->revoked)
		return ESTALE;
	return error;
}

static bool has_name(struct server *s, const struct open_file *file)
{
	AUTO_FOUND struct found f = FOUND_NONE;

	return find_node(s, file->node->id, &f) == 0 && f.path;
}

/* Dropping a file's pages first writes those back that were changed through a mapping. */
void files_freeze(struct server *s)
{
	struct open_file *file;

	LIST_FOREACH (file, &s->open_files, link) {
		file->named = file->writers && has_name(s, file);
		if (file->writers && file->readers)
			cache_drop(s, file->node);
	}
}

void files_thaw(struct server *s)
{
	struct open_file *file;

	LIST_FOREACH (file, &s->open_files, link) {
		if (file->named && !has_name(s, file))
			file->revoked = requests_handover(s)->handles;
		file->named = false;
	}
}

#include "tui/panes/shared_file.h"

#include <fcntl.h>
#include <string.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/overlay/overlay.h"

enum { EDITABLE_MAX = 100 << 20 };

int shared_file_copy_out(struct shared_file *f, const char *upper, const char *path, struct err *e)
{
	AUTO_FREE char *folder = xasprintf("%s" OVERLAY_LOWER "/edit-XXXXXX", upper);

	f->path = path;
	if (lease_take(&f->lease, upper, NULL, e) < 0 ||
	    file_read_beneath(f->lease.mount, path, EDITABLE_MAX, &f->original, e) < 0)
		return err_wrap(e, "cannot edit %s", path);
	if (!mkdtemp(folder))
		return err_set(e, errno, "make a copy of %s to edit", path);
	f->folder = mem_take(&folder);
	f->copy = xasprintf("%s/%s", f->folder, paths_last(path));
	return file_replace(AT_FDCWD, f->copy, f->original.data, f->original.len, false, e);
}

static bool same(const struct buf *a, const struct buf *b)
{
	return a->len == b->len && (!a->len || memcmp(a->data, b->data, a->len) == 0);
}

static int write_back(const struct shared_file *f, struct err *e)
{
	AUTO_BUF struct buf edited = { 0 }, now = { 0 };

	if (file_read(AT_FDCWD, f->copy, EDITABLE_MAX, &edited, e) < 0)
		return -1;
	if (same(&edited, &f->original))
		return 0;
	if (file_read_beneath(f->lease.mount, f->path, EDITABLE_MAX, &now, e) < 0)
		return -1;
	if (!same(&now, &f->original))
		return err_set(e, 0, "the agent changed it meanwhile");
	AUTO_FD int fd = file_open_beneath(f->lease.mount, f->path, O_WRONLY, 0);

	if (fd < 0 || fd_write_all(fd, edited.data, edited.len) < 0 ||
	    ftruncate(fd, (off_t)edited.len) < 0)
		return err_set(e, errno, "write it");
	return 0;
}

int shared_file_write_back(struct shared_file *f, struct err *e)
{
	if (write_back(f, e) == 0)
		return 0;
	free(mem_take(&f->folder));
	return err_hint(e, "your version is %s", f->copy);
}

void shared_file_free(struct shared_file *f)
{
	if (f->folder)
		file_remove_tree(AT_FDCWD, f->folder, &(struct err){ 0 });
	lease_drop(&f->lease);
	buf_free(&f->original);
	free(f->folder);
	free(f->copy);
}

#include "session/guard/rule/walk.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/buf.h"
#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"

void walk_begin(struct walk *w, int root, walk_fn *visit, void *arg)
{
	*w = (struct walk){ .root = root, .visit = visit, .arg = arg };
	strv_add(&w->level, "");
}

static unsigned char type_of(int dir, const struct dirent64 *entry)
{
	struct stat st;

	if (entry->d_type != DT_UNKNOWN ||
	    fstatat(dir, entry->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return entry->d_type;
	return (unsigned char)IFTODT(st.st_mode);
}

static void visit_entries(struct walk *w, const char *parent)
{
	AUTO_FD int dir = dir_open_beneath(w->root, parent);
	AUTO_BUF struct buf path = { 0 };
	_Alignas(struct dirent64) char entries[32768];

	if (*parent)
		buf_printf(&path, "%s/", parent);
	size_t stem = path.len;

	for (ssize_t size; dir >= 0 && (size = getdents64(dir, entries, sizeof entries)) > 0;) {
		const struct dirent64 *entry;

		for (ssize_t at = 0; at < size; at += entry->d_reclen) {
			entry = (const void *)(entries + at);
			if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
				continue;
			unsigned char type = type_of(dir, entry);

			buf_resize(&path, stem);
			buf_puts(&path, entry->d_name);
			if (w->visit(w->arg, path.data, type) && type == DT_DIR)
				strv_add(&w->below, path.data);
		}
	}
}

bool walk_step(struct walk *w)
{
	if (!w->level.count) {
		strv_free(&w->level);
		w->level = w->below;
		w->below = (struct strv){ 0 };
	}
	w->done = !w->level.count;
	if (w->done)
		return false;
	AUTO_FREE char *dir = mem_take(&w->level.items[--w->level.count]);

	visit_entries(w, dir);
	return true;
}

void walk_free(struct walk *w)
{
	strv_free(&w->level);
	strv_free(&w->below);
}

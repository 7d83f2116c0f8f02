/* Finds the other names of a file with hard links, since a write changes what all of them read. */
#include <dirent.h>
#include <string.h>

#include "base/mem.h"
#include "session/guard/record/segment.h"
#include "session/guard/rule/walk.h"

static void drop_paths(void *paths)
{
	dict_free(paths);
	free(paths);
}

void aliases_add(struct log_writer *w, ino_t inode, const char *path)
{
	struct log_name key = segment_inode_key(inode);

	if (!dict_get(&w->names, key.text))
		dict_put(&w->names, key.text, xcalloc(1, sizeof(struct dict)), drop_paths);
	dict_add(dict_value(&w->names, key.text), path);
}

struct search {
	struct log_writer *writer;
	ino_t inode; /* Wanted even with one name: it may have been opened by another. */
};

static bool visit(void *arg, const char *path, unsigned char type)
{
	const struct search *s = arg;
	struct stat st;

	if (type == DT_REG && status_read(s->writer->root, path, &st) == 0 &&
	    (st.st_nlink > 1 || st.st_ino == s->inode))
		aliases_add(s->writer, st.st_ino, path);
	return true;
}

static void search_tree(struct log_writer *w, ino_t inode)
{
	struct search search = { w, inode };
	struct walk walk;

	walk_begin(&walk, w->root, visit, &search);
	while (walk_step(&walk))
		if (w->busy)
			w->busy(w->arg);
	walk_free(&walk);
	w->searched = true;
}

static void take_known(struct log_writer *w, const struct file_ref *file)
{
	const struct dict *known = dict_value(&w->names, segment_inode_key(file->st.st_ino).text);
	struct stat st;

	strv_free(&w->aliases);
	for (const struct dict_entry *path = known ? known->first : NULL; path; path = path->next)
		if ((!file->path || strcmp(path->key, file->path) != 0) &&
		    status_read(w->root, path->key, &st) == 0 && st.st_mode &&
		    st.st_ino == file->st.st_ino && st.st_dev == file->st.st_dev)
			strv_add(&w->aliases, path->key);
}

void aliases_find(struct log_writer *w, const struct file_ref *file, bool search)
{
	take_known(w, file);
	if (!search || w->searched || w->aliases.count + (file->path != NULL) >= file->st.st_nlink)
		return;
	search_tree(w, file->st.st_ino);
	take_known(w, file);
}

#include "session/worker/store/masked.h"

#include <sys/stat.h>

#include "base/mem.h"
#include "secrets/local_key.h"

void masked_files_init(struct masked_files *m, const json_t *settings)
{
	m->path = js_bytes(json_object_get(settings, "marks"));
	m->key = local_key_import(json_object_get(settings, "key"), &(struct err){ 0 });
}

void masked_files_free(struct masked_files *m)
{
	if (m->open)
		marks_close(&m->marks);
	secret_free(m->key);
	free(m->path);
}

unsigned masked_files_formats(struct masked_files *m, const char *path, int fd, uint64_t inode)
{
	struct stat st;

	/* A session that starts replaces the file with a compact one. */
	if (m->open && fstat(m->marks.fd, &st) == 0 && !st.st_nlink) {
		marks_close(&m->marks);
		m->open = false;
	}
	if (m->open)
		marks_refresh(&m->marks);
	else if (m->path && m->key)
		m->open = marks_open(&m->marks, m->path, m->key, &(struct err){ 0 }) == 0;
	return m->open ? marks_of_file(&m->marks, path, fd, inode) : 0;
}

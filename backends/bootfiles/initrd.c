/* Modules are read for their dependencies, since a package that is only unpacked has no index. */
#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <fts.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "backends/bootfiles/private.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"

struct packing {
	struct archive *out;
	struct strv files; /* Every module's path. */
	struct strv seen;
	unsigned count;
};

static int add(struct packing *p, const char *name, mode_t mode, const struct buf *contents,
	       struct err *e)
{
	struct archive_entry *entry = archive_entry_new();
	size_t size = contents ? contents->len : 0;

	archive_entry_set_pathname(entry, name);
	archive_entry_set_mode(entry, mode);
	archive_entry_set_nlink(entry, 1);
	archive_entry_set_size(entry, (la_int64_t)size);
	archive_entry_set_rdev(entry, S_ISCHR(mode) ? makedev(5, 1) : 0);
	bool ok = archive_write_header(p->out, entry) == ARCHIVE_OK &&
		  (!size || archive_write_data(p->out, contents->data, size) == (la_ssize_t)size);

	archive_entry_free(entry);
	return ok ? 0 : err_set(e, 0, "pack %s: %s", name, archive_error_string(p->out));
}

/* Beside the kernel as in its package, or else installed. */
static void list_modules(const char *kernel, const char *release, struct strv *files)
{
	static const char *const layouts[] = { "../lib/modules", "../usr/lib/modules", ".." };
	AUTO_FREE char *beside = paths_parent(kernel);

	for (size_t i = 0; release && !files->count && i <= COUNT(layouts); i++) {
		AUTO_FREE char *top =
			i < COUNT(layouts)
				? xasprintf("%s/%s/%s/kernel", beside, layouts[i], release)
				: xasprintf("/lib/modules/%s/kernel", release);
		FTS *walk = fts_open((char *[]){ top, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, NULL);

		for (FTSENT *entry; walk && (entry = fts_read(walk));)
			if (entry->fts_info == FTS_F && strstr(entry->fts_name, ".ko"))
				strv_add(files, entry->fts_path);
		if (walk)
			fts_close(walk);
	}
}

/* A module's name has underscores where its file's may have hyphens. */
static const char *find_module(const struct packing *p, const char *name)
{
	for (size_t i = 0; i < p->files.count; i++) {
		const char *file = paths_last(p->files.items[i]), *rest = name;

		while (*rest &&
		       (*file == *rest || (*file && strchr("-_", *file) && strchr("-_", *rest))))
			file++, rest++;
		if (!*rest && strncmp(file, ".ko", 3) == 0)
			return p->files.items[i];
	}
	return NULL;
}

/* One that has no file is taken to be built in. The guest says so if it is not. */
static int add_module(struct packing *p, const char *name, struct err *e)
{
	static const char tag[] = "depends=";
	const char *path = find_module(p, name);
	AUTO_BUF struct buf packed = { 0 }, module = { 0 };
	AUTO_STRV struct strv needs = { 0 };

	if (!path || strv_has(&p->seen, path))
		return 0;
	strv_add(&p->seen, path);
	if (file_read(AT_FDCWD, path, UNPACKED_MAX, &packed, e) < 0 ||
	    unpack_bytes(packed.data, packed.len, &module, e) < 0)
		return err_wrap(e, "%s", path);
	const char *list = memmem(buf_text(&module), module.len, tag, strlen(tag));

	strv_split(&needs, list ? list + strlen(tag) : "", ",");
	for (size_t i = 0; i < needs.count; i++)
		if (add_module(p, needs.items[i], e) < 0)
			return -1;
	AUTO_FREE char *inside = xasprintf("modules/%03u-%s", p->count++, name);

	return add(p, inside, S_IFREG | 0644, &module, e);
}

static int pack(struct packing *p, const char *init, char *const modules[], struct err *e)
{
	AUTO_BUF struct buf program = { 0 };

	if (file_read(AT_FDCWD, init, UNPACKED_MAX, &program, e) < 0 ||
	    add(p, "init", S_IFREG | 0755, &program, e) < 0 ||
	    add(p, "dev", S_IFDIR | 0755, NULL, e) < 0 ||
	    add(p, "dev/console", S_IFCHR | 0600, NULL, e) < 0 ||
	    add(p, "modules", S_IFDIR | 0755, NULL, e) < 0)
		return -1;
	for (; *modules; modules++)
		if (add_module(p, *modules, e) < 0)
			return -1;
	return 0;
}

int initrd_write(const char *path, const char *kernel, const char *release, const char *init,
		 char *const modules[], struct err *e)
{
	AUTO_FD int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	struct packing p = { .out = archive_write_new() };

	list_modules(kernel, release, &p.files);
	archive_write_set_format_cpio_newc(p.out);
	int result = fd < 0 || archive_write_open_fd(p.out, fd) != ARCHIVE_OK
			     ? err_set(e, errno, "write %s", path)
			     : pack(&p, init, modules, e);

	if (result == 0 && (archive_write_close(p.out) != ARCHIVE_OK || fsync(fd) < 0))
		result = err_set(e, errno, "write %s", path);
	archive_write_free(p.out);
	strv_free(&p.files);
	strv_free(&p.seen);
	return result;
}

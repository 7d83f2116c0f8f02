/* What a guest sends down its line, applied to a temporary directory; and the ELF reader. */
#include <fcntl.h>
#include <string.h>

#include "backends/filesync/sync.h"
#include "backends/rows/vm/boot/elf.h"
#include "base/file.h"
#include "base/mem.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void ignore(UNUSED void *arg, UNUSED enum sync_news what, UNUSED const char *path,
		   UNUSED int error)
{
}

static void apply(const char *dir, const uint8_t *data, size_t size)
{
	struct machine_setup setup = { 0 };
	struct line line = { .fd = -1 };
	enum line_type type;
	struct reader body;

	vm_mounts_add(&setup.mounts, VM_MOUNT_SHARED, "/w", dir);
	vm_mounts_add(&setup.mounts, VM_MOUNT_APART, "/w/h", NULL);
	struct sync *s =
		sync_new(&(struct sync_options){ true, &setup.mounts, &line, ignore, NULL });

	buf_add(&line.in, data, size);
	while (line_next(&line, &type, &body) > 0 && sync_receive(s, type, &body) == 0)
		;
	sync_free(s);
	line_attach(&line, -1);
	setup_free(&setup);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_STRV struct strv needs = { 0 }, paths = { 0 };
	char dir[] = "/tmp/bg-line-XXXXXX";
	struct err e;
	struct stat st;

	elf_needs(data, size, &needs, &paths);
	elf_has_pvh(data, size);
	if (!mkdtemp(dir))
		abort();
	AUTO_FREE char *hidden = xasprintf("%s/h", dir);

	apply(dir, data, size);
	if (lstat(hidden, &st) == 0 || lstat(dir, &st) < 0 || !S_ISDIR(st.st_mode))
		abort();
	file_remove_tree(AT_FDCWD, dir, &e);
	return 0;
}

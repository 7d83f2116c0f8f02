/* bellglass-unpack OUTPUT (elf KERNEL | pvh KERNEL | initrd KERNEL INIT MODULE...) */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "backends/bootfiles/private.h"
#include "backends/rows/vm/boot/elf.h"
#include "base/file.h"
#include "base/mem.h"

static int write_kernel(const char *path, const struct buf *kernel, bool pvh, struct err *e)
{
	AUTO_BUF struct buf elf = { 0 };
	int result = image_elf(kernel, &elf, e);

	/* QEMU can also boot the kernel as it is, which then decompresses itself. */
	if (pvh && e->code != ENOEXEC && (result < 0 || !elf_has_pvh(elf.data, elf.len)))
		return file_replace(AT_FDCWD, path, kernel->data, kernel->len, true, e);
	return result < 0 ? -1 : file_replace(AT_FDCWD, path, elf.data, elf.len, true, e);
}

static int run(char **argv, struct err *e)
{
	const char *output = argv[1], *what = argv[2], *source = argv[3];
	AUTO_BUF struct buf kernel = { 0 };

	if (file_read(AT_FDCWD, source, UNPACKED_MAX, &kernel, e) < 0)
		return -1;
	AUTO_FREE char *release = image_release(&kernel);

	if ((argv[4] ? initrd_write(output, source, release, argv[4], argv + 5, e)
		     : write_kernel(output, &kernel, strcmp(what, "pvh") == 0, e)) < 0)
		return err_wrap(e, "%s", source);
	/* The monitor may run as another user. The directory keeps everyone else out. */
	return chmod(output, 0644) < 0 ? err_set(e, errno, "write %s", output) : 0;
}

int main(int argc, char **argv)
{
	struct err e = { 0 };

	if (argc < 4) {
		fputs("bellglass-unpack prepares a guest's boot files; run bellglass instead\n",
		      stderr);
		return 2;
	}
	if (run(argv, &e) == 0)
		return 0;
	fprintf(stderr, "%s\n", e.text);
	return 1;
}

/* A kernel's file. The offsets are those of the x86 boot protocol, 2.08 or later. */
#include <archive.h>
#include <elf.h>
#include <errno.h>
#include <string.h>

#include "backends/bootfiles/private.h"
#include "base/mem.h"

enum {
	AT_SETUP_SECTORS = 0x1f1,
	AT_MAGIC = 0x202,
	AT_VERSION_TEXT = 0x20e,
	AT_PAYLOAD = 0x248,
	AT_PAYLOAD_SIZE = 0x24c,
	HEADER_END = 0x250,
	SECTOR = 512,
	STEP = 1 << 20,
};

int unpack_bytes(const void *bytes, size_t size, struct buf *out, struct err *e)
{
	struct archive *a = archive_read_new();
	struct archive_entry *entry;
	la_ssize_t n = -1;

	archive_read_support_filter_gzip(a);
	archive_read_support_filter_xz(a);
	archive_read_support_filter_zstd(a);
	archive_read_support_filter_lz4(a);
	archive_read_support_filter_bzip2(a);
	archive_read_support_format_raw(a);
	if (archive_read_open_memory(a, bytes, size) == ARCHIVE_OK &&
	    archive_read_next_header(a, &entry) == ARCHIVE_OK)
		while (out->len < UNPACKED_MAX &&
		       (n = archive_read_data(a, buf_reserve(out, STEP), STEP)) > 0)
			buf_resize(out, out->len + (size_t)n);
	if (n)
		err_set(e, 0, "decompress it: %s",
			n < 0 ? archive_error_string(a) : "it is too large");
	archive_read_free(a);
	return n ? -1 : 0;
}

static bool is_elf(const struct buf *file)
{
	return file->len > SELFMAG && memcmp(file->data, ELFMAG, SELFMAG) == 0;
}

static bool is_bzimage(const struct buf *file)
{
	return file->len > HEADER_END && memcmp(file->data + AT_MAGIC, "HdrS", 4) == 0;
}

static size_t little(const struct buf *file, size_t at, size_t width)
{
	size_t number = 0;

	while (width--)
		number = number << 8 | (unsigned char)file->data[at + width];
	return number;
}

int image_elf(const struct buf *kernel, struct buf *out, struct err *e)
{
	AUTO_FREE char *release = image_release(kernel);

	if (release && is_elf(kernel)) {
		buf_add(out, kernel->data, kernel->len);
		return 0;
	}
	size_t start = 0, size = 0;

	if (is_bzimage(kernel)) {
		start = (little(kernel, AT_SETUP_SECTORS, 1) + 1) * SECTOR +
			little(kernel, AT_PAYLOAD, 4);
		size = little(kernel, AT_PAYLOAD_SIZE, 4);
	}
	if (size < 8 || start + size > kernel->len) {
		err_set(e, 0,
			"this is not a whole Linux kernel for x86-64; --kernel takes a bzImage "
			"(vmlinuz) or a vmlinux");
		e->code = ENOEXEC;
		return -1;
	}
	/* The payload ends with its own length, which only gzip counts as part of its stream. */
	if (unpack_bytes(kernel->data + start, size - (kernel->data[start] == 0x1f ? 0 : 4), out,
			 e) < 0)
		return -1;
	return is_elf(out)
		       ? 0
		       : err_set(e, 0, "its compression is unknown; name a vmlinux with --kernel");
}

char *image_release(const struct buf *kernel)
{
	static const char banner[] = "Linux version ";
	const char *text = NULL;

	if (is_bzimage(kernel) && SECTOR + little(kernel, AT_VERSION_TEXT, 2) < kernel->len)
		text = kernel->data + SECTOR + little(kernel, AT_VERSION_TEXT, 2);
	else if (is_elf(kernel) &&
		 (text = memmem(kernel->data, kernel->len, banner, strlen(banner))))
		text += strlen(banner);
	return text && *text >= '0' && *text <= '9' ? xstrndup(text, strcspn(text, " /\n")) : NULL;
}

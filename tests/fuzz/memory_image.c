/*
 * A memory image. Damaged bytes stop at the first seal, so the input is also cut into messages,
 * each after a byte with its length, and sealed with the right key.
 */
#include <fcntl.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "backends/sandbox/saved.h"
#include "base/dir.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"

#define MAGIC "bellglass memory 1\n"
#define STREAM(name) crypto_secretstream_xchacha20poly1305_##name

static const uint8_t key[SAVED_KEY_SIZE];

static void write_image(int file, const uint8_t *data, size_t size, bool sealed)
{
	uint8_t header[STREAM(HEADERBYTES)], box[4 + UINT8_MAX + STREAM(ABYTES)] = { 0 };
	STREAM(state) stream;

	STREAM(init_push)(&stream, header, key);
	fd_write_all(file, MAGIC, sizeof MAGIC - 1);
	fd_write_all(file, header, sizeof header);
	if (!sealed)
		fd_write_all(file, data, size);
	for (size_t at = 1, piece; sealed && at <= size; at += piece + 1) {
		unsigned long long length;

		piece = MIN(data[at - 1], size - at);
		STREAM(push)(&stream, box + 4, &length, data + at, piece, NULL, 0, 0);
		box[2] = (uint8_t)(length >> 8);
		box[3] = (uint8_t)length;
		fd_write_all(file, box, 4 + length);
	}
	lseek(file, 0, SEEK_SET);
}

static int unpack(int dir, const uint8_t *data, size_t size, bool sealed)
{
	AUTO_FD int file = memfd_create("image", MFD_CLOEXEC);

	write_image(file, data, size, sealed);
	return saved_unpack(&(struct saved){ .memory = dir, .disks = dir }, file, key,
			    &(struct err){ 0 });
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char folder[] = "/dev/shm/memory-image-XXXXXX";
	AUTO_STRV struct strv beside = { 0 };

	if (sodium_init() < 0 || !mkdtemp(folder))
		abort();
	AUTO_FD int outer = open(folder, O_RDONLY | O_CLOEXEC);
	AUTO_FD int dir =
		mkdirat(outer, "in", 0700) < 0 ? -1 : openat(outer, "in", O_RDONLY | O_CLOEXEC);

	if (dir < 0 || unpack(dir, data, size, false) == 0)
		abort();
	unpack(dir, data, size, true);
	if (dir_list(outer, &beside) < 0 || beside.count != 1)
		abort();
	file_remove_tree(AT_FDCWD, folder, &(struct err){ 0 });
	return 0;
}

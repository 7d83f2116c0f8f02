/* The stored formats of saved memory, from tests/fixtures/memory. */
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#include "backends/sandbox/saved.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "secrets/seal.h"
#include "session/records/memories.h"

#define FIXTURES "tests/fixtures/"

static void version_1_opens_and_a_wrong_key_is_refused(UNUSED void **state)
{
	char folder[] = "/tmp/saved-memory-XXXXXX";
	AUTO_BUF struct buf local_key = { 0 }, disk = { 0 };
	uint8_t key[SAVED_KEY_SIZE];
	struct err e;

	assert_non_null(mkdtemp(folder));
	AUTO_FD int dir = open(folder, O_RDONLY | O_CLOEXEC);
	struct saved saved = { .memory = dir, .disks = dir };

	setenv("XDG_DATA_HOME", folder, 1);
	file_read(AT_FDCWD, FIXTURES "local-key/1.json", 4096, &local_key, &e);
	file_make_dirs(dir, "bellglass", 0700, &e);
	file_replace(dir, "bellglass/local-key.json", local_key.data, local_key.len, false, &e);
	AUTO_JSON json_t *loaded = memories_load(AT_FDCWD, FIXTURES "memory/state-1", &e);
	AUTO_FD int image = open(FIXTURES "memory/image-1", O_RDONLY | O_CLOEXEC);

	assert_true(seal_decode(js_str(loaded, "key", NULL), key, sizeof key));
	assert_int_equal(saved_unseal(&saved, image, key, &e), 0);
	assert_int_equal(saved_wait(&saved, &e), 0);
	assert_int_equal(file_read(dir, "disk", 1 << 21, &disk, &e), 0);
	assert_int_equal(disk.len, (1 << 20) + 3);
	assert_string_equal(disk.data + (1 << 20), "end");

	key[0] ^= 1;
	lseek(image, 0, SEEK_SET);
	assert_int_equal(saved_unseal(&saved, image, key, &e), 0);
	assert_int_equal(saved_wait(&saved, &e), -1);
	assert_int_equal(e.code, ESTALE);
	file_remove_tree(AT_FDCWD, folder, &e);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(version_1_opens_and_a_wrong_key_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <string.h>

#include "secrets/local_key.h"

#define TEXT "TOKEN=made-up"
#define KEY(name, text)                                                                            \
	AUTO_SECRET struct secret *name = secret_new(text "...............................", 32)

static void sealed_bytes_open_and_are_the_same_each_time(void **state)
{
	(void)state;
	KEY(key, "a");

	for (size_t size = 0; size <= strlen(TEXT); size++) {
		AUTO_BUF struct buf one = { 0 }, two = { 0 }, opened = { 0 };

		local_key_seal(key, TEXT, size, &one);
		local_key_seal(key, TEXT, size, &two);
		assert_int_equal(one.len, size + LOCAL_KEY_OVERHEAD);
		assert_memory_equal(one.data, two.data, one.len);
		assert_null(memmem(one.data, one.len, "made", 4));
		assert_int_equal(
			local_key_open(key, one.data, one.len, &opened, &(struct err){ 0 }), 0);
		assert_int_equal(opened.len, size);
		assert_memory_equal(opened.data, TEXT, size);
	}
}

static void another_key_and_any_damage_are_refused(void **state)
{
	(void)state;
	KEY(key, "a");
	KEY(other, "b");
	AUTO_BUF struct buf sealed = { 0 }, opened = { 0 };
	struct err e;

	local_key_seal(key, TEXT, strlen(TEXT), &sealed);
	assert_int_equal(local_key_open(other, sealed.data, sealed.len, &opened, &e), -1);
	assert_int_equal(e.code, ENOKEY);
	for (size_t i = 0; i < sealed.len; i++) {
		assert_int_equal(local_key_open(key, sealed.data, i, &opened, &e), -1);
		sealed.data[i] ^= 1;
		assert_int_equal(local_key_open(key, sealed.data, sealed.len, &opened, &e), -1);
		sealed.data[i] ^= 1;
	}
	assert_int_equal(opened.len, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sealed_bytes_open_and_are_the_same_each_time),
		cmocka_unit_test(another_key_and_any_damage_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

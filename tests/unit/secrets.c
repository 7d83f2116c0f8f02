#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>
#include <fcntl.h>

#include "base/child.h"
#include "base/fd.h"
#include "base/mem.h"
#include "secrets/passphrase.h"
#include "secrets/placeholder.h"
#include "secrets/seal.h"
#include "secrets/vault.h"

static char *shape(const char *label, const char *value)
{
	return placeholder_make(label, value, strlen(value));
}

static void a_placeholder_keeps_prefix_length_and_alphabet(UNUSED void **state)
{
	AUTO_FREE char *key = shape("a", "sk-ant-api03-Made_up-0123456789");
	AUTO_FREE char *hex = shape("a", "00112233445566778899aabbccddeeff");
	AUTO_FREE char *uuid = shape("a", "00112233-4455-6677-8899-aabbccddeeff");
	AUTO_FREE char *tiny = shape("a", "x");

	assert_memory_equal(key, "sk-ant-api03-", 13);
	assert_int_equal(strlen(key), 31);
	assert_int_equal(strspn(hex, "0123456789abcdef"), 32);
	assert_int_equal(uuid[23], '-');
	assert_true(strlen(tiny) >= PLACEHOLDER_MIN);
}

static void a_placeholder_says_nothing_else_of_the_value(UNUSED void **state)
{
	AUTO_FREE char *one = shape("a", "good-horse-battery-staple-Zz");
	AUTO_FREE char *same = shape("a", "Another_value/0f+that=length");
	AUTO_FREE char *other = shape("b", "good-horse-battery-staple-Zz");

	assert_string_equal(one, same);
	assert_string_not_equal(one, other);
}

static void a_forked_child_sees_zeros(UNUSED void **state)
{
	AUTO_SECRET struct secret *s = secret_new("made-up", 7);
	struct err e;
	pid_t pid = child_fork("child", NULL, 0, &e);

	if (pid == 0)
		_exit(s->bytes[0] || s->bytes[6]);
	assert_int_equal(child_wait(pid, -1), 0);
	assert_string_equal(secret_text(s), "made-up");
}

static void a_variable_is_wiped_where_it_stood(UNUSED void **state)
{
	char pair[] = "MADE_UP= value\r";

	putenv(pair);
	AUTO_SECRET struct secret *s = secret_from_environment("MADE_UP");
	assert_string_equal(secret_text(s), "value");
	assert_null(getenv("MADE_UP"));
	assert_null(memchr(pair, 'v', sizeof pair));
}

static struct secret *passphrase_from(const char *bytes, size_t size, struct err *e)
{
	AUTO_SECRET struct secret *file = secret_new(bytes, size);
	AUTO_FD int fd = secret_pipe(file, e);

	return passphrase_read(fd, e);
}

static void a_passphrase_file_reads_however_it_was_saved(UNUSED void **state)
{
	static const char saved[] = "\xef\xbb\xbfopen s\xc3\xa9same\r\n\r\n";
	char huge[PASSPHRASE_MAX + 1];
	struct err e;
	AUTO_SECRET struct secret *p = passphrase_from(saved, sizeof saved - 1, &e);

	assert_string_equal(secret_text(p), "open s\xc3\xa9same");
	for (int i = 0; i < 5; i++)
		passphrase_erase(p);
	assert_string_equal(secret_text(p), "open s");
	memset(huge, 'x', sizeof huge);
	assert_null(passphrase_from(huge, sizeof huge, &e));
	assert_non_null(strstr(e.text, "longer"));
}

static void a_box_opens_for_its_pair_alone(UNUSED void **state)
{
	AUTO_SECRET struct secret *pair = seal_pair_new();
	AUTO_SECRET struct secret *other = seal_pair_new();
	AUTO_SECRET struct secret *value = secret_new("made-up", 7);
	AUTO_FREE char *address = seal_public(pair);
	AUTO_FREE char *box = seal_close(address, value);
	AUTO_SECRET struct secret *opened = seal_open(pair, box);

	assert_string_equal(secret_text(opened), "made-up");
	assert_null(seal_open(other, box));
	assert_null(seal_open(pair, "AAAA"));
}

static void version_one_opens_and_an_edited_entry_does_not(UNUSED void **state)
{
	struct err e;
	AUTO_JSON json_t *vault = js_load(AT_FDCWD, "tests/fixtures/vault/1", VAULT_VERSION, &e);
	AUTO_SECRET struct secret *p = passphrase_from("fixture", 7, &e);

	assert_int_equal(vault_check(vault, &e), 0);
	AUTO_SECRET struct secret *key = vault_unlock(vault, p, &e);
	json_t *entry = vault_find(vault, "example", &e);
	assert_non_null(key);
	AUTO_SECRET struct secret *value = vault_open(entry, key, &e);
	assert_string_equal(secret_text(value), "made-up-value-0123456789");

	json_array_append_new(json_object_get(entry, "hosts"), json_string("evil.test"));
	assert_int_equal(vault_check(vault, &e), -1);
	assert_null(vault_open(entry, key, &e));
	assert_non_null(strstr(e.text, "edited"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_placeholder_keeps_prefix_length_and_alphabet),
		cmocka_unit_test(a_placeholder_says_nothing_else_of_the_value),
		cmocka_unit_test(a_forked_child_sees_zeros),
		cmocka_unit_test(a_variable_is_wiped_where_it_stood),
		cmocka_unit_test(a_passphrase_file_reads_however_it_was_saved),
		cmocka_unit_test(a_box_opens_for_its_pair_alone),
		cmocka_unit_test(version_one_opens_and_an_edited_entry_does_not),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

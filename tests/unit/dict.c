#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/buf.h"
#include "base/dict.h"
#include "base/mem.h"

static void count_drop(void *count)
{
	++*(int *)count;
}

static void keys_keep_their_order_through_removals(UNUSED void **state)
{
	static const char *const keys[] = { "b", "a/x", "", "a", "b", "c" };
	AUTO_DICT struct dict t = { 0 };
	AUTO_BUF struct buf order = { 0 };

	for (size_t i = 0; i < COUNT(keys); i++)
		dict_add(&t, keys[i])->number++;
	assert_true(t.count == 5 && dict_number(&t, "b") == 2 && !dict_get(&t, NULL));
	assert_ptr_equal(dict_getn(&t, "a/x", 1), dict_get(&t, "a"));
	DICT_FOREACH (entry, &t)
		if (*entry->key != 'a')
			dict_remove(&t, entry->key);
	dict_add(&t, "b");
	DICT_FOREACH (entry, &t)
		buf_printf(&order, "%s:%d ", entry->key, (int)entry->number);
	assert_string_equal(order.data, "a/x:1 a:1 b:0 ");
}

static void each_value_is_dropped_once(UNUSED void **state)
{
	struct dict one = { 0 }, other = { 0 };
	int replaced = 0, moved = 0;

	dict_put(&one, "k", &replaced, count_drop);
	dict_move(&other, dict_put(&one, "k", &moved, count_drop));
	dict_free(&one);
	assert_true(replaced == 1 && moved == 0 && dict_value(&other, "k") == &moved);
	dict_free(&other);
	assert_true(moved == 1 && !other.count);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(keys_keep_their_order_through_removals),
		cmocka_unit_test(each_value_is_dropped_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

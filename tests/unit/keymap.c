#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/buf.h"
#include "base/fd.h"
#include "base/mem.h"
#include "keymaps/keymap.h"

/* A config folder whose keymaps are the source tree's, so that the tester's own play no part. */
static int make_config(void **state)
{
	char *folder = *state = xstrdup("/tmp/bellglass-keymap-XXXXXX");
	AUTO_FREE char *source = realpath(".", NULL);
	AUTO_FREE char *link = xasprintf("%s/bellglass", mkdtemp(folder));

	return symlink(source, link) || setenv("XDG_CONFIG_HOME", folder, 1) ? -1 : 0;
}

static int remove_config(void **state)
{
	AUTO_FREE char *folder = *state;
	AUTO_FREE char *link = xasprintf("%s/bellglass", folder);

	return unlink(link) || rmdir(folder) ? -1 : 0;
}

static struct key parsed(const char *text)
{
	struct key key;
	struct err e;

	assert_int_equal(key_parse(text, &key, &e), 0);
	return key;
}

static int load_text(struct keymap *map, const char *text, struct err *e)
{
	AUTO_FD int fd = memfd_create("keymap", MFD_CLOEXEC);
	AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);

	assert_int_equal(fd_write_all(fd, text, strlen(text)), 0);
	return keymap_load(map, path, e);
}

static enum action after_prefix(const struct keymap *map, const char *key)
{
	return keymap_find(map, CONTEXT_PREFIX, parsed(key));
}

static void every_spelling_of_a_key_is_one_key(UNUSED void **state)
{
	static const char *const same[][2] = {
		{ "Ctrl-]", "C-]" },       { "Ctrl-]", "^]" }, { "Ctrl-A", " ctrl+a " },
		{ "Alt-x", "M-x" },        { "Y", "Shift-y" }, { "PageUp", "pgup" },
		{ "Shift-Tab", "S-TAB" },  { "F12", "f12" },   { "Ctrl--", "C--" },
		{ "Ctrl-Space", "C-SPC" }, { "^", "^" },       { "é", "é" },
	};

	for (size_t i = 0; i < COUNT(same); i++)
		assert_string_equal(key_long(parsed(same[i][1])).text, same[i][0]);
	assert_true(key_equal((struct key){ 0x1d, 0 }, parsed("Ctrl-]")));
	assert_false(key_equal(parsed("y"), parsed("Y")));
	assert_string_equal(key_short(parsed("Ctrl-]")).text, "^]");
}

static void what_is_no_key_is_refused(UNUSED void **state)
{
	static const char *const bad[] = {
		"", "Ctrl-", "Hyper-x", "F0", "F25", "yy", "\x1b", "\xff"
	};
	struct key key;
	struct err e;

	for (size_t i = 0; i < COUNT(bad); i++)
		assert_int_equal(key_parse(bad[i], &key, &e), -1);
}

static void actions_have_distinct_names_and_help(UNUSED void **state)
{
	struct err e;

	for (enum action a = ACTION_NONE + 1; a < ACTIONS; a++) {
		assert_non_null(action_spec(a)->name);
		assert_true(strlen(action_spec(a)->help) > 0);
		assert_int_equal(action_find(action_spec(a)->name, &e), a);
	}
}

static void shipped_keymaps_bind_the_same_actions(UNUSED void **state)
{
	static const char *const names[] = { "default", "tmux", "emacs" };
	struct err e;

	for (size_t i = 0; i < COUNT(names); i++) {
		AUTO_KEYMAP struct keymap map = { 0 };

		assert_int_equal(keymap_load(&map, names[i], &e), 0);
		for (enum action a = ACTION_NONE + 1; a < ACTIONS; a++) {
			enum context context = action_spec(a)->context;
			struct key key = keymap_key(&map, a);

			if (a == ACTION_GRANT || a == ACTION_BLOCK || a == ACTION_DISCARD)
				assert_int_equal(key.code, KEYCODE_NONE);
			else
				assert_int_equal(keymap_find(&map, context, key), a);
		}
	}
}

static void the_stored_form_extends_rebinds_and_unbinds(UNUSED void **state)
{
	AUTO_KEYMAP struct keymap map = { 0 };
	struct err e;

	assert_int_equal(keymap_load(&map, "tests/fixtures/keymap/v1.keymap", &e), 0);
	assert_int_equal(after_prefix(&map, "Ctrl-A"), ACTION_SEND_PREFIX);
	assert_int_equal(after_prefix(&map, "S"), ACTION_CHECKPOINT);
	assert_int_equal(after_prefix(&map, "c"), ACTION_NONE);
	assert_int_equal(after_prefix(&map, "q"), ACTION_NONE);
	assert_int_equal(after_prefix(&map, "%"), ACTION_SHELL);
	assert_int_equal(after_prefix(&map, "y"), ACTION_ALLOW);
	assert_int_equal(keymap_find_direct(&map, parsed("F11")), ACTION_ZOOM);
	assert_int_equal(keymap_find_direct(&map, parsed("z")), ACTION_NONE);
}

static void an_untidy_file_reads_as_a_clean_one(UNUSED void **state)
{
	AUTO_KEYMAP struct keymap map = { 0 };
	struct err e;

	assert_int_equal(
		load_text(&map, "\xef\xbb\xbf[KEYS]\r\n\r\n  Zoom  =  y   ctrl-q \r\n", &e), 0);
	assert_int_equal(after_prefix(&map, "Ctrl-Q"), ACTION_ZOOM);
	assert_int_equal(after_prefix(&map, "y"), ACTION_ZOOM);
	keymap_free(&map);
	assert_int_equal(load_text(&map, "[keymap]\nextends = TMUX\n", &e), 0);
	assert_string_equal(key_long(map.prefix).text, "Ctrl-B");
}

static void mistakes_name_their_line(UNUSED void **state)
{
	static const char *const cases[][2] = {
		{ "[keys]\nzoom = x\n\nstop = x\n",
		  ":4: x cannot be stop: line 2 gives it to zoom" },
		{ "[keys]\nzom = x\n", ":2: there is no action \"zom\"; did you mean zoom?" },
		{ "[keys]\nzoom = Hyper-x\n", ":2: \"Hyper-x\" is not a key" },
		{ "[keys]\nzoom\n", ":2: keys.zoom has no value" },
		{ "[keymap]\nprefix = `\n", ":2: ` is part of ordinary typing" },
		{ "[direct]\nallow = y\n", ":2: y is part of ordinary typing" },
		{ "[direct]\nup = F1\n", ":2: up takes no prefix anyway" },
		{ "[keymap]\nextends = /no/such\n", ":2: " },
		{ "[key]\nzoom = x\n", ":2: unknown setting key.zoom" },
		{ "[bellglass]\nversion = 2\n", "version" },
	};
	struct err e;

	for (size_t i = 0; i < COUNT(cases); i++) {
		AUTO_KEYMAP struct keymap map = { 0 };

		assert_int_equal(load_text(&map, cases[i][0], &e), -1);
		if (!strstr(e.text, cases[i][1]))
			fail_msg("%s", e.text);
	}
}

static void a_keymap_without_an_end_is_refused(UNUSED void **state)
{
	AUTO_KEYMAP struct keymap circle = { 0 }, crowded = { 0 };
	AUTO_FD int fd = memfd_create("keymap", MFD_CLOEXEC);
	AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);
	AUTO_BUF struct buf text = { 0 };
	struct err e;

	dprintf(fd, "[keymap]\nextends = %s\n", path);
	assert_int_equal(keymap_load(&circle, path, &e), -1);
	assert_non_null(strstr(e.text, "in a circle"));

	buf_printf(&text, "[keys]\n");
	for (int i = 0; i < 64 * 64; i++) /* The Chinese characters from U+5000 on. */
		buf_printf(&text, "zoom = \xe5%c%c\n", 0x80 + i / 64, 0x80 + i % 64);
	assert_int_equal(load_text(&crowded, text.data, &e), -1);
	assert_non_null(strstr(e.text, "binds at most"));
}

static void one_key_may_serve_two_contexts(UNUSED void **state)
{
	AUTO_KEYMAP struct keymap map = { 0 };
	struct err e;

	assert_int_equal(load_text(&map, "[keys]\nzoom = x\ntree = x\n", &e), 0);
	assert_int_equal(after_prefix(&map, "x"), ACTION_ZOOM);
	assert_int_equal(keymap_find(&map, CONTEXT_CHANGES, parsed("x")), ACTION_TREE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_spelling_of_a_key_is_one_key),
		cmocka_unit_test(what_is_no_key_is_refused),
		cmocka_unit_test(actions_have_distinct_names_and_help),
		cmocka_unit_test(shipped_keymaps_bind_the_same_actions),
		cmocka_unit_test(the_stored_form_extends_rebinds_and_unbinds),
		cmocka_unit_test(an_untidy_file_reads_as_a_clean_one),
		cmocka_unit_test(mistakes_name_their_line),
		cmocka_unit_test(a_keymap_without_an_end_is_refused),
		cmocka_unit_test(one_key_may_serve_two_contexts),
	};

	return cmocka_run_group_tests(tests, make_config, remove_config);
}

/* Which of git's settings and files are harmless, and that config is read as git reads it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "session/policy/hold_files.h"
#include "session/policy/hold_settings.h"

static void list_entry(void *arg, const struct gitconfig_entry *entry)
{
	buf_printf(arg, "%s%s%s\n", entry->key, entry->value ? "=" : "",
		   entry->value ? entry->value : "");
}

/* Versions of git differ on which blank they keep inside a value. */
static void level_blanks(struct buf *text)
{
	for (size_t i = 0; i < text->len; i++)
		if (text->data[i] == '\t' || text->data[i] == '\r')
			text->data[i] = ' ';
}

static void assert_read_as_by_git(const char *text)
{
	AUTO_FD int file = memfd_create("config", 0);
	AUTO_FREE char *command = xasprintf("git config -lf /dev/fd/%d 2>/dev/null", file);
	AUTO_BUF struct buf ours = { 0 }, gits = { 0 };
	struct err e;

	assert_int_equal(fd_write_all(file, text, strlen(text)), 0);

	FILE *git = popen(command, "r"); /* NOLINT(cert-env33-c) */
	bool good = gitconfig_parse_exact(text, strlen(text), list_entry, &ours);

	assert_int_equal(file_slurp(fileno(git), "git", 1 << 20, &gits, &e), 0);
	level_blanks(&ours);
	level_blanks(&gits);
	if (good != (pclose(git) == 0) || strcmp(buf_text(&ours), buf_text(&gits)) != 0)
		fail_msg("for\n%s\ngit has\n%s\nbut this has\n%s", text, buf_text(&gits),
			 buf_text(&ours));
}

static void odd_config_is_read_as_git_reads_it(UNUSED void **state)
{
	static const char *const texts[] = {
		"",
		"\xef\xbb\xbf[a]b=c",
		"\xef\xbb[a]b",
		"[a]\r\nb = c\r\n",
		"[a]b=c\rd=e",
		"[A.B]C",
		"[a \"B\\\\\\x\"]c",
		"[a]b=c\\\n[core]\nd",
		"[a]b=c #\\\n[core]\nd",
		"[a]b=\"c\nd\"",
		"[a]b=\\q",
		"[a] [b] c",
		"x = y",
		"[]a",
		"[a]\fb",
		"[a]b#c",
		"[a]b= \"\" c \"d \" ",
		"[a]b=c\\",
	};

	for (size_t i = 0; i < COUNT(texts); i++)
		assert_read_as_by_git(texts[i]);
}

static void random_config_is_read_as_git_reads_it(UNUSED void **state)
{
	static const char *const pieces[] = {
		"[a]",  "[a \"", "\"]", "\n[B.c]", "\nk=", "\nK-2 = ", "v",  "v",
		" ",    " ",     "\t",  "\n",      "\r",   "\r\n",     "\"", "\"\"",
		"\\\n", "\\\\",  "\\n", "\\\"",    "#",    ";",        "=",  "\xc3\xa9",
	};
	unsigned seed = 1;

	for (int round = 0; round < 400; round++) {
		AUTO_BUF struct buf text = { 0 };

		buf_puts(&text, "[s]k=");
		for (int i = 0; i < 12; i++)
			buf_puts(&text, pieces[(size_t)rand_r(&seed) % COUNT(pieces)]);
		assert_read_as_by_git(text.data);
	}
}

static void a_nul_that_cuts_a_key_is_a_fault(UNUSED void **state)
{
	static const char text[] = "[core \"pager\0\"]name = x";
	AUTO_BUF struct buf entries = { 0 };

	assert_false(gitconfig_parse_exact(text, sizeof text - 1, list_entry, &entries));
	assert_string_equal(entries.data, "core.pager=x\n");
}

static enum hold_setting judge(const char *key, const char *value)
{
	return hold_settings_judge(&(struct gitconfig_entry){ .key = key, .value = value });
}

static void settings_are_judged_by_key_and_value(UNUSED void **state)
{
	static const struct {
		const char *key, *value;
		enum hold_setting verdict;
	} cases[] = {
		{ "user.name", "x", HOLD_HARMLESS },
		{ "branch.a/b.c.vscode-merge-base", "x", HOLD_HARMLESS },
		{ "branch.b.mergeoptions", "--no-ff --log", HOLD_TAME },
		{ "branch.b.mergeoptions", "-s x/../evil", HOLD_RUNS },
		{ "branch.b.remote", "ext::x", HOLD_RUNS },
		{ "remote.o.gh-resolved", "base", HOLD_HARMLESS },
		{ "remote.o.uploadpack", "x", HOLD_RUNS },
		{ "remote.url.vcs", "x", HOLD_RUNS },
		{ "submodule.s.update", "rebase", HOLD_TAME },
		{ "submodule.s.update", "!x", HOLD_RUNS },
		{ "core.fsmonitor", "false", HOLD_TAME },
		{ "core.fsmonitor", "x", HOLD_MONITOR },
		{ "core.pager", "x", HOLD_RUNS },
		{ "url.x.insteadof", "y", HOLD_RUNS },
		{ "diff.renames.textconv", "x", HOLD_RUNS },
		{ "includeif.gitdir:a/.path", "x", HOLD_INCLUDE },
		{ "a.key-of-the-future", NULL, HOLD_RUNS },
	};

	for (size_t i = 0; i < COUNT(cases); i++)
		if (judge(cases[i].key, cases[i].value) != cases[i].verdict)
			fail_msg("%s = %s", cases[i].key, cases[i].value);
	assert_int_equal(hold_settings_judge(
				 &(struct gitconfig_entry){ "user.name", "x", .continued = true }),
			 HOLD_RUNS);
}

static void only_urls_that_git_handles_itself_are_safe(UNUSED void **state)
{
	static const char *const safe[] = {
		"https://u:p!@h.test/a.git",
		"git@h.test:a/b",
		"ssh://git@[::1]:22/a",
		"[h:22]:a",
		"git://h/a",
		"../a",
		"/a:b",
		"file:///a",
		".",
	};
	static const char *const unsafe[] = {
		"ext::sh",
		"fd::1",
		"s3://b/a",
		"HTTPS://h/a",
		"https::x",
		"-oProxyCommand=x:a",
		"ssh://-o/a",
		"ssh://a@-o/a",
		"ssh://%2do/a",
		"`id`:a",
		"ssh://h/a@[$(id)]/b",
		"https://h/a\nhost=b",
		"file://h/a",
		"::x",
	};

	for (size_t i = 0; i < COUNT(safe); i++)
		if (judge("remote.o.url", safe[i]) != HOLD_REMOTE)
			fail_msg("%s is held", safe[i]);
	for (size_t i = 0; i < COUNT(unsafe); i++)
		if (judge("remote.o.url", unsafe[i]) != HOLD_RUNS)
			fail_msg("%s is let by", unsafe[i]);

	AUTO_FREE char *path = hold_settings_local_path("file:///a%2fb%");

	assert_string_equal(path, "/a/b%");
	assert_null(hold_settings_local_path("h:a"));
}

static void leads_leave_out_all_else(UNUSED void **state)
{
	static const char text[] = "[github]token=secret\n[includeIf \"x\"]path=\"a\\\"b\"\n"
				   "[core]hooksPath=h\n[remote \"o\"]url=https://u:secret@h";
	AUTO_FREE char *leads = hold_settings_leads(text, strlen(text));

	assert_string_equal(leads, "[include]\npath = \"a\\\"b\"\n[core]\nhookspath = \"h\"\n");
}

static void spellings_of_one_name_fold_alike(UNUSED void **state)
{
	static const char *const pairs[][2] = {
		{ ".GIT/Config", ".git/config" },
		{ ".g\u200cit/con\ufb01g", ".git/config" },
		{ "hoo\u212a\u017f/po\ufb06-commit", "hooks/post-commit" },
		{ "GIT~1/config. ", ".git/config" },
		{ "cafe\u0301/x", "CAF\u00c9/x" },
	};
	AUTO_BUF struct buf a = { 0 }, b = { 0 };

	for (size_t i = 0; i < COUNT(pairs); i++) {
		hold_files_fold(pairs[i][0], &a);
		hold_files_fold(pairs[i][1], &b);
		assert_string_equal(a.data, b.data);
	}
	assert_string_equal(hold_files_rest("a/hooks/X", "A/hoo\u212as"), "/X");
	assert_null(hold_files_rest("a/hooks2", "a/hooks"));
}

static void a_todo_list_gives_its_commands(UNUSED void **state)
{
	static const char text[] = "pick 1 exec\n# x no\n\t x one\nnoop\0\nexec two";
	AUTO_BUF struct buf todo = { 0 };
	AUTO_STRV struct strv commands = { 0 };

	buf_add(&todo, text, sizeof text - 1);
	hold_files_commands(&todo, &commands);
	assert_int_equal(commands.count, 2);
	assert_string_equal(commands.items[0], "x one");
	assert_string_equal(commands.items[1], "exec two");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(odd_config_is_read_as_git_reads_it),
		cmocka_unit_test(random_config_is_read_as_git_reads_it),
		cmocka_unit_test(a_nul_that_cuts_a_key_is_a_fault),
		cmocka_unit_test(settings_are_judged_by_key_and_value),
		cmocka_unit_test(only_urls_that_git_handles_itself_are_safe),
		cmocka_unit_test(leads_leave_out_all_else),
		cmocka_unit_test(spellings_of_one_name_fold_alike),
		cmocka_unit_test(a_todo_list_gives_its_commands),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/mem.h"
#include "session/records/project.h"

#define POINTER "gitdir: ../main/.git/worktrees/tree"

static void put(const char *path, const char *text)
{
	assert_int_equal(
		file_replace(AT_FDCWD, path, text, strlen(text), false, &(struct err){ 0 }), 0);
}

/* A repository, and a linked worktree that has yet to get its .git file. */
static int set_up(void **root)
{
	struct err e;

	*root = mkdtemp(xstrdup("/tmp/project-XXXXXX"));
	if (!*root || chdir(*root) < 0 || mkdir("tree", 0700) < 0 ||
	    file_make_dirs(AT_FDCWD, "main/.git/worktrees/tree", 0700, &e) < 0 ||
	    mkdir("main/.git/objects", 0700) < 0)
		return -1;
	put("main/.git/HEAD", "ref: refs/heads/main\n");
	put("main/.git/worktrees/tree/gitdir", "../../../../tree/.git\n");
	return 0;
}

static int tear_down(void **root)
{
	AUTO_FREE char *path = *root;

	return chdir("/") < 0 ? -1 : file_remove_tree(AT_FDCWD, path, &(struct err){ 0 });
}

static bool is_followed(void)
{
	AUTO_FREE char *tree = realpath("tree", NULL);
	AUTO_PROJECT struct project p = { 0 };

	project_find(tree, &p);
	assert_true(p.disowned == !p.common_dir);
	return p.common_dir != NULL;
}

static void a_pointer_counts_only_if_it_is_answered(UNUSED void **state)
{
	put("tree/.git", POINTER "\r\n");
	assert_true(is_followed());
	put("main/.git/worktrees/tree/gitdir", "../../../../main/.git\n");
	assert_false(is_followed());
}

static void a_damaged_pointer_is_not_followed(UNUSED void **state)
{
	static const char *const others[] = { "gitdir: /",        "gitdir: ..",
					      "gitdir: .git",     "gitdir: ../main/.git",
					      (POINTER "\nmore"), ("\xff" POINTER) };

	for (size_t size = 0; size < strlen(POINTER); size++) {
		AUTO_FREE char *cut = xstrndup(POINTER, size);

		put("tree/.git", cut);
		assert_false(is_followed());
	}
	for (size_t i = 0; i < COUNT(others); i++) {
		put("tree/.git", others[i]);
		assert_false(is_followed());
	}
}

static void a_pointer_is_read_up_to_the_length_of_a_path(UNUSED void **state)
{
	AUTO_FREE char *longest = xasprintf("%-*s", PATH_MAX, POINTER);

	put("tree/.git", longest);
	assert_true(is_followed());
	assert_int_equal(truncate("tree/.git", 1LL << 36), 0);
	assert_false(is_followed());
}

static void a_pointer_must_be_a_regular_file(UNUSED void **state)
{
	put("tree/pointer", POINTER);
	assert_int_equal(symlink("pointer", "tree/.git"), 0);
	assert_false(is_followed());
	unlink("tree/.git");
	assert_int_equal(mkfifo("tree/.git", 0600), 0);
	assert_false(is_followed());
}

#define IN_REPOSITORY(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_REPOSITORY(a_pointer_counts_only_if_it_is_answered),
		IN_REPOSITORY(a_damaged_pointer_is_not_followed),
		IN_REPOSITORY(a_pointer_is_read_up_to_the_length_of_a_path),
		IN_REPOSITORY(a_pointer_must_be_a_regular_file),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

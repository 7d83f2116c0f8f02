/* A jail that may write, where Landlock lets no file change its directory. */
#include <fcntl.h>
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <cmocka.h>

#include "base/child.h"
#include "base/fd.h"
#include "base/fd_path.h"
#include "base/id_map.h"
#include "base/jail_move.h"
#include "base/mem.h"
#include "tests/lab/old_answers.c" /* NOLINT(bugprone-suspicious-include) */

static const struct jail jail = { JAIL_KEEP_USER, (const char *[]){ "shown", NULL },
				  (const char *[]){ "one", "two", NULL } };

static int furnish(UNUSED void **state)
{
	static const char *const dirs[] = { "one", "one/in", "two", "shown", "one-more" };
	static const char *const files[] = { "one/a", "one/b", "shown/file", "one-more/secret" };
	AUTO_FREE char *top = xasprintf("%s/XXXXXX", getenv("HOME"));

	if (!mkdtemp(top) || chdir(top) < 0)
		return -1;
	for (size_t i = 0; i < COUNT(dirs); i++)
		mkdir(dirs[i], 0700);
	for (size_t i = 0; i < COUNT(files); i++)
		mknod(files[i], S_IFREG | 0600, 0);
	return symlink("../one-more", "one/out") | symlink("../one-more/secret", "one/bait");
}

/* `work` returns the line of the step that went wrong, if one did. */
static int in_jail(int (*work)(void))
{
	struct err e;
	pid_t pid = child_fork("jailed", NULL, 0, &e);

	if (pid == 0)
		_exit(jail_enter(&jail, &e) < 0 ? 255 : work());
	return child_wait(pid, -1);
}

#define EXPECT(condition)                                                                          \
	if (!(condition))                                                                          \
	return __LINE__

static int move_within(void)
{
	EXPECT(syscall(SYS_renameat2, AT_FDCWD, "one/a", AT_FDCWD, "two/a", 0) < 0);
	EXPECT(rename("one/a", "two/a") == 0);
	EXPECT(rename("one/in/", "two/in/") == 0);
	EXPECT(link("two/a", "two/in/a") == 0);
	EXPECT(link("one/bait", "two/bait") == 0);
	EXPECT(renameat2(AT_FDCWD, "one/b", AT_FDCWD, "two/fresh", RENAME_NOREPLACE) == 0);
	EXPECT(rename("two/fresh", "one/out/../two/in") < 0 && errno == EISDIR);
	return 0;
}

static void files_move_between_the_writable_paths(UNUSED void **state)
{
	struct stat st;

	assert_int_equal(in_jail(move_within), 0);
	assert_true(stat("two/in/a", &st) == 0 && st.st_nlink == 2);
	assert_true(lstat("two/bait", &st) == 0 && S_ISLNK(st.st_mode));
}

static int move_across(void)
{
	EXPECT(rename("one/a", "one-more/a") < 0);
	EXPECT(rename("one/a", "one/out/a") < 0);
	EXPECT(rename("one/a", "one/../a") < 0);
	EXPECT(rename("one/a", "shown/a") < 0);
	EXPECT(rename("one-more/secret", "one/got") < 0);
	EXPECT(rename("two", "one/got") < 0);
	EXPECT(link("shown/file", "one/got") < 0);
	EXPECT(link("one-more/secret", "one/got") < 0);
	EXPECT(linkat(AT_FDCWD, "one/bait", AT_FDCWD, "one/got", AT_SYMLINK_FOLLOW) < 0);
	EXPECT(link("one/a", "one-more/a") < 0);
	EXPECT(open("one-more/secret", O_RDONLY) < 0);
	return 0;
}

static void nothing_moves_in_or_out(UNUSED void **state)
{
	assert_int_equal(in_jail(move_across), 0);
}

enum { BAD_SET_UP = 254 };

/* One writable path is a detached mount, and the other has a mount below it. */
static int move_among_mounts(void)
{
	AUTO_FREE char *here = realpath(".", NULL), *secret = realpath("one-more/secret", NULL);
	AUTO_FREE char *user = xasprintf("0 %u 1", geteuid()),
		       *group = xasprintf("0 %u 1", getegid());
	struct err e;

	if (unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0 || id_map_write(user, group, &e) < 0 ||
	    mount("tmpfs", "one/in", "tmpfs", 0, NULL) < 0)
		return BAD_SET_UP;
	int loose = open_tree(AT_FDCWD, "two", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
	struct fd_path top = fd_path(loose);

	if (jail_enter(&(struct jail){ .write = (const char *[]){ "one", top.text, NULL } }, &e) <
	    0)
		return BAD_SET_UP;
	EXPECT(mkdirat(loose, "a", 0700) == 0 && mkdirat(loose, "b", 0700) == 0);
	EXPECT(renameat(loose, "a", loose, "b/a") == 0);
	EXPECT(mkdir("one/in/a", 0700) == 0 && mkdir("one/in/b", 0700) == 0);
	EXPECT(rename("one/in/a", "one/in/b/a") == 0);
	/* It makes the detached mount seem to lead there. */
	here[1 + strcspn(here + 1, "/")] = '\0';
	EXPECT(symlinkat(here, loose, here + 1) == 0);
	EXPECT(link(secret, "one/got") < 0 && rename(secret, "one/got") < 0);
	return 0;
}

static void a_mount_counts_where_it_is_and_not_by_its_path(UNUSED void **state)
{
	pid_t pid = child_fork("jailed", NULL, 0, &(struct err){ 0 });

	if (pid == 0)
		_exit(move_among_mounts());
	assert_int_equal(child_wait(pid, -1), 0);
}

static int unconfined(UNUSED const struct jail *unused, UNUSED struct err *e)
{
	return 0;
}

static int ask(int mover, struct jail_move move)
{
	AUTO_FD int dir = open("one", O_PATH | O_CLOEXEC);
	int error = -1;

	fd_send(mover, &move, sizeof move, (int[]){ dir, dir }, 2);
	fd_read_full(mover, &error, sizeof error);
	return error;
}

static void the_mover_takes_only_plain_names(UNUSED void **state)
{
	AUTO_FD int mover = jail_mover_start(&jail, unconfined, &(struct err){ 0 });
	struct jail_move endless = { .to = "got" };

	memset(endless.from, 'a', sizeof endless.from);
	assert_int_equal(ask(mover, endless), EXDEV);
	assert_int_equal(ask(mover, (struct jail_move){ .from = "out/secret", .to = "got" }),
			 EXDEV);
	assert_int_equal(ask(mover, (struct jail_move){ .from = "a", .to = "../a" }), EXDEV);
	assert_int_equal(ask(mover, (struct jail_move){ .from = "..", .to = "got" }), EBUSY);
	assert_int_equal(ask(mover, (struct jail_move){ .from = "a", .to = "got" }), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(files_move_between_the_writable_paths, furnish),
		cmocka_unit_test_setup(nothing_moves_in_or_out, furnish),
		cmocka_unit_test_setup(a_mount_counts_where_it_is_and_not_by_its_path, furnish),
		cmocka_unit_test_setup(the_mover_takes_only_plain_names, furnish),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Git's files and SQLite's, which a replica does not carry byte for byte. */
#include "tests/unit/replica_rig.h"

#define GIT                                                                                        \
	"export HOME=/nowhere GIT_CONFIG_NOSYSTEM=1; g() { git -c user.name=a -c user.email=a@b "  \
	"\"$@\"; };"

static void try_git(struct rig *t, const char *init)
{
	AUTO_FREE char *script =
		xasprintf(GIT "touch -d @99 f d/g; %s; g add f d; g commit -qm 1", init);

	host(t, "rm -rf .git");
	settle(t);
	host(t, script);
	settle(t);
	/* Plumbing does not refresh the index, so it would take a foreign stat for a change. */
	inside(t, GIT "g diff-files --quiet; touch -d @98 f; g status > /dev/null");
	assert_asked(t, "times f");
	inside(t, GIT "echo x >> f; touch -d @97 f; g add f");
	host(t, GIT "touch -d @96 d/g; g update-index -q --refresh || true; : > .git/other.lock");
	settle(t);
	host(t, GIT "test $(g diff --cached --name-only) = f; g fsck --no-progress; g diff-files "
		    "--quiet f");
	inside(t, "test ! -e .git/other.lock");
	assert_int_equal(t->news[REPLICA_KEPT_BOTH], 0);
	strv_free(&t->asked);
}

static void each_sides_git_keeps_its_own_stats_and_locks(void **state)
{
	try_git(*state, "g init -q");
	try_git(*state, "g init -q; g config index.version 4; g config core.untrackedCache true");
	try_git(*state, "g init -q --object-format=sha256");
}

static void a_file_is_not_replaced_under_gits_lock(void **state)
{
	struct rig *t = *state;

	host(t, "mkdir .git; echo one > .git/HEAD; : > .git/HEAD.lock");
	settle(t);
	inside(t, "echo two > .git/HEAD");
	assert_asked(t, "");
	host(t, "rm .git/HEAD.lock");
	assert_asked(t, "write .git/HEAD");
}

/* The guard judges a branch by its commit, and cannot read one that has not come. */
static void a_branch_that_moves_again_during_a_pass_follows_its_objects(void **state)
{
	struct rig *t = *state;

	host(t, "mkdir -p .git/objects .git/refs/heads; echo one > .git/refs/heads/main");
	settle(t);
	inside(t, "echo more >> f; echo two > .git/refs/heads/main");
	t->meanwhile = "cd " INSIDE "/.git; : > objects/three; echo three > refs/heads/main";
	assert_asked(t, "write f, write .git/objects/three, write .git/refs/heads/main");
}

static void a_removed_config_is_put_back_until_that_is_denied_too(void **state)
{
	struct rig *t = *state;

	host(t, "mkdir .git; echo mine > .git/config");
	settle(t);
	inside(t, "rm .git/config");
	settle(t);
	t->denied = "evil";
	for (int i = 0; i < 2; i++) {
		host(t, ": > .git/config");
		settle(t);
		inside(t, "echo evil > .git/config");
		assert_alike(t);
		host(t, "test $(cat .git/config) = mine");
	}
	inside(t, "rm .git/config");
	settle(t);
	t->denied = "mine";
	inside(t, "echo mine > .git/config");
	assert_alike(t);
	host(t, "test ! -e .git/config");
}

static void a_work_tree_inside_a_git_directory_has_no_locks(void **state)
{
	struct rig *t = *state;

	host(t, "mkdir -p .git/tree bare/objects bare/refs bare/tree; : > bare/HEAD;"
		"touch .git/tree/.git bare/tree/.git .git/tree/yarn.lock bare/tree/yarn.lock;"
		"touch bare/refs/main.lock");
	settle(t);
	inside(t, "test ! -e bare/refs/main.lock && rm .git/tree/yarn.lock bare/tree/yarn.lock &&"
		  "touch .git/tree/Cargo.lock bare/tree/Cargo.lock");
	settle(t);
	host(t, "test \"$(echo .git/tree/* bare/tree/*)\" = "
		"'.git/tree/Cargo.lock bare/tree/Cargo.lock'");
}

#define SQL(code)                                                                                  \
	"python3 -c 'import os, sqlite3\nc = sqlite3.connect(\"db\", isolation_level=None)\nx = "  \
	"c.execute\n" code "'"
#define FILL                                                                                       \
	"x(\"create table t(a)\"); [x(\"insert into t values(randomblob(3000))\") for _ in "       \
	"range(50)]\n"
#define HAS(n)                                                                                     \
	SQL("assert x(\"pragma integrity_check\").fetchone() == (\"ok\",) and x(\"select "         \
	    "count(*) from t\").fetchone() == (" #n ",)")
#define UNFINISHED                                                                                 \
	"x(\"pragma cache_size=1\"); x(\"begin\"); x(\"update t set a = randomblob(9000)\"); "     \
	"x(\"delete from t\"); os._exit(0)"

static void a_database_crosses_as_one_file_with_its_commits(void **state)
{
	struct rig *t = *state;

	inside(t, SQL("x(\"pragma journal_mode=wal\")\n" FILL UNFINISHED) "; test -s db-wal");
	assert_asked(t, "write db");
	host(t, HAS(50) "; rm db");
	settle(t);
	inside(t, "test ! -e db -a ! -e db-wal");
	host(t, SQL(FILL UNFINISHED) "; test -s db-journal");
	settle(t);
	inside(t, "test ! -e db-journal; " HAS(50));
	assert_asked(t, "");
}

static void a_database_that_is_in_use_is_left_alone(void **state)
{
	struct flock shared = { .l_type = F_RDLCK, .l_start = (1 << 30) + 2, .l_len = 510 };
	struct rig *t = *state;

	host(t, SQL("x(\"pragma journal_mode=wal\")\n" FILL));
	settle(t);
	AUTO_FD int user = openat(t->options.root, "db", O_RDWR | O_CLOEXEC);

	for (int round = 0; round < 2; round++) {
		assert_int_equal(fcntl(user, F_OFD_SETLK, &shared), 0);
		inside(t, SQL("x(\"insert into t values(1)\")"));
		assert_asked(t, "");
		if (round)
			break;
		fcntl(user, F_OFD_SETLK, &(struct flock){ .l_type = F_UNLCK });
		assert_asked(t, "write db");
	}
	finish(t);
	host(t, HAS(51) "; mv db.guest-conflict db; " HAS(52));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(each_sides_git_keeps_its_own_stats_and_locks),
		TEST(a_file_is_not_replaced_under_gits_lock),
		TEST(a_branch_that_moves_again_during_a_pass_follows_its_objects),
		TEST(a_removed_config_is_put_back_until_that_is_denied_too),
		TEST(a_work_tree_inside_a_git_directory_has_no_locks),
		TEST(a_database_crosses_as_one_file_with_its_commits),
		TEST(a_database_that_is_in_use_is_left_alone),
	};

	signal(SIGIO, SIG_IGN);
	return cmocka_run_group_tests(tests, NULL, NULL);
}

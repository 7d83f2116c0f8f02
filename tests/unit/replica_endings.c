/* A replica that ends, dies or is deleted, and the one that takes its place. */
#include "tests/unit/replica_rig.h"

static void another_process_takes_over_from_the_journal(void **state)
{
	struct rig *t = *state;

	inside(t, "mv d e; echo 1 > gone; echo 2 > theirs; echo 3 > ours");
	settle(t);
	stop(t);
	host(t, "echo ours > f; echo edit > ours; printf torn >> ../own/" COPIES_JOURNAL);
	inside(t, "echo them > f; rm gone; echo edit > theirs; mv masked e/masked");
	t->options.takes_over = true;
	start(t);
	assert_both_kept(t);
	host(t, "test ! -e gone -a $(cat ours theirs | uniq) = edit -a $(cat e/masked) = key=123");
}

static void after_a_reboot_whole_work_is_delivered_and_the_rest_kept(void **state)
{
	struct rig *t = *state;

	host(t, "echo 1 | tee edited both > dropped; mkdir -p .git/objects .git/refs");
	settle(t);
	stop(t);
	host(t, "echo ours > both; rm dropped");
	inside(t, ": > f; rm d/g; mkdir n; echo work | tee d/new n/new edited both > .git/refs/r;"
		  "echo start > zeros; head -c 4096 /dev/zero >> zeros");
	t->options.boot = "second";
	start(t);
	assert_alike(t);
	host(t, "test $(cat d/new n/new edited both.guest-conflict .git/refs/r | uniq) = work;"
		"test $(cat f d/g both | tr -d '\\n') = basedeepours -a ! -e dropped -a ! -e zeros;"
		"cd ../own/unsaved-*; test \"$(find . -type f | sort | xargs)\" = './f ./zeros'");
	assert_int_equal(t->news[REPLICA_LEFT_OVER], 1);

	stop(t);
	inside(t, ": > .git/objects/lost; echo newer | tee edited > .git/refs/r");
	t->options.boot = "third";
	start(t);
	host(t, "test $(cat edited .git/refs/r | xargs | tr ' ' :) = newer:work");
	inside(t, "echo live > f");
	assert_alike(t);
}

/* The journal is made to be ahead of a file, as it is when that file's last write was lost. */
static void go_back(struct rig *t, const char *path, enum side side)
{
	struct pair *p = pair_at(t->replica->root, path, NULL);

	p->agreed[side].changed = INT64_MAX;
	journal_agreed(t->replica, p);
}

static void after_a_reboot_a_write_that_one_side_lost_comes_from_the_other(void **state)
{
	struct rig *t = *state;

	inside(t, "echo work > f");
	host(t, "echo ours > d/g");
	settle(t);
	go_back(t, "f", HOST);
	go_back(t, "d/g", COPY);
	stop(t);
	host(t, ": > f");
	inside(t, "echo older > d/g");
	t->options.boot = "second";
	start(t);
	assert_alike(t);
	host(t, "test $(cat f) = work -a $(cat d/g) = ours");
}

static void a_journal_of_version_1_is_read_and_a_newer_one_is_refused(void **state)
{
	AUTO_FREE char *fixture = realpath("tests/fixtures/copy/journal-1", NULL);
	AUTO_FREE char *script = xasprintf("cp %s ../own/" COPIES_JOURNAL, fixture);
	struct rig *t = *state;
	struct err e;

	stop(t);
	host(t, script);
	t->replica = replica_new(&t->options);
	assert_int_equal(journal_load(t->replica, &e), 0); /* It is of another directory. */
	const struct pair *db = pair_at(t->replica->root, "e/db", NULL);

	assert_true(db && db->database && db->torn[COPY] && !db->torn[HOST] && db->digest == 7);
	assert_true(db && db->agreed[HOST].inode == 4 && db->agreed[COPY].inode == 104);
	assert_true(db && db->agreed[COPY].size == 8192);
	assert_false(pair_at(t->replica->root, "gone", t->replica)->agreed[HOST].mode);
	stop(t);
	host(t, "printf '\\0\\0\\0\\2' | dd of=../own/" COPIES_JOURNAL " conv=notrunc status=none");
	t->replica = replica_new(&t->options);
	assert_int_equal(replica_start(t->replica, &e), -1);
	assert_non_null(strstr(e.text, "newer bellglass"));
}

static void at_the_end_only_what_is_unsaved_stays(void **state)
{
	struct rig *t = *state;

	t->held = GUARD_WAIT;
	inside(t, "ln f ../unwatched");
	settle(t);
	inside(t, "echo unseen >> ../unwatched; echo work > d/held");
	finish(t);
	host(t, "grep -q unseen f; cd ../own; test ! -e files -a ! -e journal;"
		"test \"$(cd unsaved-*; find . -type f)\" = ./d/held");
}

static void a_removal_from_above_is_not_taken_for_the_agents(void **state)
{
	struct rig *t = *state;

	/* As far as `rm -r` has come when it has emptied the copy. */
	host(t,
	     "cd ../own; rm -f $(ls -U | sed '/^" COPIES_FILES "$/,$d'); rm -r " COPIES_FILES "/*");
	assert_asked(t, "");
	assert_int_equal(t->news[REPLICA_DELETED], 1);
	stop(t);
	start(t);
	assert_asked(t, "");
	host(t, "test -f f && test -f d/g");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(another_process_takes_over_from_the_journal),
		TEST(after_a_reboot_whole_work_is_delivered_and_the_rest_kept),
		TEST(after_a_reboot_a_write_that_one_side_lost_comes_from_the_other),
		TEST(a_journal_of_version_1_is_read_and_a_newer_one_is_refused),
		TEST(at_the_end_only_what_is_unsaved_stays),
		TEST(a_removal_from_above_is_not_taken_for_the_agents),
	};

	signal(SIGIO, SIG_IGN);
	return cmocka_run_group_tests(tests, NULL, NULL);
}

/* How changes cross between a directory and its replica. */
#include "tests/unit/replica_rig.h"

static void every_kind_of_change_flows_both_ways(void **state)
{
	struct rig *t = *state;

	inside(t, "seq 100000 > big; ln -s nowhere l; mkdir -p x/y; chmod 750 f; : > empty; ln big "
		  "hard;"
		  "truncate -s 9M holes; echo end >> holes; touch -d @1234.5 big; mkfifo pipe;"
		  "echo > \"$(printf 'a\\n\\377')\"; echo > suid; chmod 4755 suid");
	settle(t);
	host(t, "test $(stat -c %a f suid | xargs | tr ' ' :) = 750:755 -a $(stat -c %.1Y big) = "
		"1234.5;"
		"test $(stat -c %b holes) -lt 1000 -a big -ef hard -a ! -e pipe");
	inside(t, "rm pipe; echo more >> hard");
	assert_alike(t);
	host(t, "test big -ef hard; rm -r d big; echo file > d; rm f; mkdir f; echo in > f/f;"
		"ln f/f f/g; ln -sf other l; chmod 700 x; touch -d @77 hard");
	assert_alike(t);
	inside(t, "test f/f -ef f/g -a $(stat -c %a x) = 700 -a $(stat -c %Y hard) = 77;"
		  "rm -r f d; echo file > f; mkdir d; ln -sf third l");
	assert_alike(t);
	assert_int_equal(t->news[REPLICA_KEPT_BOTH], 0);
}

static void the_first_copy_has_times_and_links_and_nothing_that_is_private(void **state)
{
	struct rig *t = *state;

	finish(t);
	stop(t);
	host(t, "ln f d/twin; mkdir d/mounted; echo x > d/mounted/x; touch -d @99 d f; python3 -c "
		"'import socket; socket.socket(socket.AF_UNIX).bind(\"sock\")'");
	start(t);
	inside(t,
	       "test f -ef d/twin -a $(stat -c %Y d) = 99 -a $(stat -c %Y f) = 99 -a ! -e sock;"
	       "test ! -e hidden -a -d d/mounted -a ! -e d/mounted/x -a $(cat masked) = key=###");
	inside(t, "echo y > d/mounted/y");
	assert_asked(t, "");
}

static void a_file_arrives_the_way_that_it_was_written(void **state)
{
	struct rig *t = *state;

	host(t, "ln f ../outside; seq 100000 > d/g; stat -c %i d/g > ../inode");
	settle(t);
	inside(t, "echo more >> f; echo start > d/g; truncate -s 64M d/g; echo end >> d/g");
	assert_alike(t);
	host(t, "cmp f ../outside; test $(stat -c %i d/g) = $(cat ../inode) -a $(stat -c %b d/g) "
		"-lt 1000");
	inside(t, "echo new > t; mv t f; truncate -s 1T vast");
	settle(t);
	inside(t, "echo x | dd of=vast bs=1G seek=500 conv=notrunc status=none");
	settle(t);
	host(t, "test $(cat f) = new; grep -q more ../outside;"
		"test $(dd if=vast bs=1 skip=500G count=1 status=none) = x");
}

static void a_rename_is_told_as_one_and_keeps_the_real_file(void **state)
{
	struct rig *t = *state;

	inside(t, "mv masked d/masked.old; mv d e");
	assert_asked(t, "rename e, rename e/masked.old");
	inside(t, "mkdir n; mv e n/e; echo more >> n/e/g");
	assert_asked(t, "mkdir n, rename n/e, write n/e/g");
	inside(t, "rm f; echo other > unrelated");
	assert_asked(t, "write unrelated, remove f");
	host(t, "test $(cat n/e/masked.old) = key=123");
	assert_alike(t);
}

static void the_rules_may_merge_a_write_and_reveal_a_file(void **state)
{
	struct rig *t = *state;

	inside(t, "echo edit >> masked");
	assert_asked(t, "write masked");
	host(t, "grep -q key=123 masked; ! grep -r 123 ../own/files");
	inside(t, "grep -q merged masked");
	t->revealed = true;
	replica_stale(t->replica, "masked");
	assert_asked(t, "");
	inside(t, "grep -q key=123 masked");
}

static void a_change_that_waits_holds_up_no_other(void **state)
{
	struct rig *t = *state;

	t->held = GUARD_WAIT;
	inside(t,
	       "echo one > held; mkdir held.d; echo in > held.d/x; mv d held.moved; echo edit > f");
	assert_asked(t, "write f");
	assert_true(replica_waiting(t->replica) >= 3);
	inside(t, "echo two > held; echo edit > held.moved/g");
	assert_asked(t, "");
	host(t, "test ! -e held -a $(cat d/g) = deep");
	t->held = GUARD_GO;
	replica_retry(t->replica);
	assert_alike(t);
	assert_true(strv_has(&t->asked, "rename held.moved"));
	assert_int_equal(replica_waiting(t->replica), 0);
	host(t, "test $(cat held) = two -a $(cat held.moved/g) = edit");
}

static void what_could_not_be_judged_crosses_at_the_next_barrier(void **state)
{
	static const int verdicts[] = { GUARD_WAIT, EMFILE, ENOMEM };
	struct rig *t = *state;

	for (size_t i = 0; i < COUNT(verdicts); i++) {
		t->held = verdicts[i];
		inside(t, "echo more >> held");
		assert_asked(t, "");
		t->held = GUARD_GO;
		assert_asked(t, "write held");
	}
	host(t, "test $(wc -l < held) = 3");
	assert_int_equal(t->news[REPLICA_PUT_BACK], 0);
}

static void a_refused_change_is_put_back(void **state)
{
	static const char *const scripts[] = {
		"echo evil > held",     "rm held",     "chmod 777 held",       "mv f held",
		"echo evil > held.new", "mv d held.d", "mkdir -p held.d/deep", "ln -sf f held",
		"echo evil > hidden",   "ln f held.l", "rm held; mkdir held",
	};
	struct rig *t = *state;

	host(t, "echo good > held");
	settle(t);
	t->held = EACCES;
	for (size_t i = 0; i < COUNT(scripts); i++) {
		t->news[REPLICA_PUT_BACK] = 0;
		inside(t, scripts[i]);
		assert_alike(t);
		assert_asked(t, "");
		assert_true(t->news[REPLICA_PUT_BACK] > 0);
		inside(t, "test $(cat held) = good -a $(stat -c %a held) = 644 -a -e f -a ! -e "
			  "hidden");
	}
	host(t, "test $(cat hidden) = key; grep -rq evil ../own/" COPIES_REFUSED);
}

static void edits_on_both_sides_are_both_kept_though_no_stat_shows_them(void **state)
{
	struct rig *t = *state;

	host(t, "touch -r f ../time; echo ours > f; echo them > " INSIDE
		"/f; touch -r ../time f " INSIDE "/f");
	assert_both_kept(t);
}

static void a_host_edit_after_the_verdict_is_not_overwritten(void **state)
{
	struct rig *t = *state;

	t->meanwhile = "echo ours > f; touch -d @5 f";
	inside(t, "echo them > f");
	assert_both_kept(t);
}

static void a_change_outlives_a_deletion_and_the_same_change_is_no_conflict(void **state)
{
	struct rig *t = *state;

	host(t,
	     "rm -r d; echo ours > f; echo same | tee s " INSIDE "/s > /dev/null; echo file > n");
	inside(t, "rm f; echo them > d/g; mkdir n; echo in > n/x");
	assert_alike(t);
	host(t, "test $(cat f) = ours -a $(cat d/g) = them -a $(cat n.guest-conflict/x) = in");
	assert_int_equal(t->news[REPLICA_KEPT_BOTH], 1);
}

static void no_link_is_followed(void **state)
{
	struct rig *t = *state;

	host(t, "mkdir ../outside; echo canary > ../outside/g");
	inside(t, "rm -r d; ln -s ../../outside d");
	host(t, "echo ours > d/g; rm f; ln -s ../outside/g f");
	inside(t, "echo them > f");
	assert_alike(t);
	host(t, "test $(cat ../outside/*) = canary -a $(cat d/g) = ours");
}

static void the_agents_reads_are_told_and_its_own_are_not(void **state)
{
	struct rig *t = *state;

	inside(t, "cat d/g > new");
	host(t, "echo edit > f; cat masked > /dev/null");
	settle(t);
	settle(t);
	assert_int_equal(t->opened.count, 1);
	assert_string_equal(t->opened.items[0], "d/g");
}

static void more_events_than_the_kernel_queues_lose_nothing(void **state)
{
	struct rig *t = *state;

	inside(t, "python3 -c 'import os\nn = "
		  "int(open(\"/proc/sys/fs/inotify/max_queued_events\").read())\n"
		  "for i in range(min(n, 10 ** 6) + 9): os.utime([\"f\", \"d\"][i % 2])';"
		  "echo edit > d/g; mv f moved");
	assert_alike(t);
	assert_true(strv_has(&t->asked, "rename moved"));
}

static void random_changes_on_both_sides_converge(void **state)
{
	static const char *const steps[] = { "echo $n > $a", "echo $n >> $a",    "rm -rf $a",
					     "mkdir -p $a",  "mv -T $a $b",      "mv -T $a $b",
					     "ln $a $b",     "ln -sfn gone$n $a" };
	static const char *const names[] = { "f", "d", "d/g", "d/e", "d/e/h", "x", "x/y", "x/g" };
	struct rig *t = *state;
	unsigned seed = 4;

	for (int n = 0; n < 900; n++) {
		/* With one side at work, the other must become just what that has made. */
		int sides = n / 300, side = sides == 2 ? rand_r(&seed) % 2 : sides;
		const char *a = names[(size_t)rand_r(&seed) % COUNT(names)];
		const char *b = names[(size_t)rand_r(&seed) % COUNT(names)];
		AUTO_FREE char *script = xasprintf("exec 2>&-; n=%d a=%s b=%s; %s", n, a, b,
						   steps[(size_t)rand_r(&seed) % COUNT(steps)]);

		run(t, side ? INSIDE : ".", script);
		if (n % 6 < 5)
			continue;
		if (sides < 2)
			host(t, side ? "rm -rf ../before; cp -a " INSIDE " ../before"
				     : "rm -rf ../before; cp -a . ../before");
		if (n % 60 == 59) {
			stop(t);
			t->options.takes_over = true;
			start(t);
		}
		assert_alike(t);
		if (sides < 2)
			host(t, "diff -r --no-dereference -x hidden -x masked . ../before");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(every_kind_of_change_flows_both_ways),
		TEST(the_first_copy_has_times_and_links_and_nothing_that_is_private),
		TEST(a_file_arrives_the_way_that_it_was_written),
		TEST(a_rename_is_told_as_one_and_keeps_the_real_file),
		TEST(the_rules_may_merge_a_write_and_reveal_a_file),
		TEST(a_change_that_waits_holds_up_no_other),
		TEST(what_could_not_be_judged_crosses_at_the_next_barrier),
		TEST(a_refused_change_is_put_back),
		TEST(edits_on_both_sides_are_both_kept_though_no_stat_shows_them),
		TEST(a_host_edit_after_the_verdict_is_not_overwritten),
		TEST(a_change_outlives_a_deletion_and_the_same_change_is_no_conflict),
		TEST(no_link_is_followed),
		TEST(the_agents_reads_are_told_and_its_own_are_not),
		TEST(more_events_than_the_kernel_queues_lose_nothing),
		TEST(random_changes_on_both_sides_converge),
	};

	signal(SIGIO, SIG_IGN);
	return cmocka_run_group_tests(tests, NULL, NULL);
}

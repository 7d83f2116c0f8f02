/* Both sides of a sync in one process, on two temporary directories that each calls /w. */
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>
#include <poll.h>

#include "backends/filesync/sync.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"

struct side {
	char *dir;
	struct machine_setup setup;
	struct channel *channel;
	int heard; /* 1 if a message has come, -1 if nonsense has. */
	struct sync *sync;
	unsigned news[SYNC_UNWATCHED + 1];
	const char *meanwhile; /* A script to run in the middle of the next comparison. */
};

struct pair {
	char top[32];
	struct side host, guest;
};

static int run(const struct side *side, const char *script)
{
	AUTO_FREE char *command = xasprintf("cd %s && { %s\n}", side->dir, script);

	return system(command);
}
#define sh(side, script) assert_int_equal(run(side, script), 0)

static void on_news(void *arg, enum sync_news what, UNUSED const char *path, UNUSED int error)
{
	((struct side *)arg)->news[what]++;
}

static void on_busy(void *arg)
{
	struct side *side = arg;

	if (side->meanwhile)
		sh(side, side->meanwhile);
	side->meanwhile = NULL;
}

static void on_file(void *arg, struct message *m)
{
	struct side *side = arg;

	side->heard = side->heard < 0 || sync_receive(side->sync, m) < 0 ? -1 : 1;
}

static void on_closed(void *side, UNUSED const struct err *why)
{
	((struct side *)side)->heard = -1;
}

static void open_side(struct pair *p, struct side *side, int sock)
{
	static const struct handler handlers[] = { SYNC_HANDLERS(on_file), { 0 } };
	static const struct channel_owner owner = { .handlers = handlers, .closed = on_closed };
	bool host = side == &p->host;
	struct vm_mounts *mounts = &side->setup.mounts;

	side->dir = xasprintf("%s/%s", p->top, host ? "host" : "guest");
	AUTO_FREE char *guarded = xasprintf("%s/guarded", side->dir);

	assert_int_equal(mkdir(side->dir, 0755), 0);
	vm_mounts_add(mounts, VM_MOUNT_SHARED, "/w", side->dir);
	vm_mounts_add(mounts, VM_MOUNT_SHOWN, "/w/guarded", guarded);
	vm_mounts_add(mounts, VM_MOUNT_APART, "/w/hidden", NULL);
	side->channel = channel_over(sock, dup(sock), &owner, side);
	side->sync = sync_new(
		&(struct sync_options){ host, mounts, side->channel, on_news, side, on_busy });
}

/* Takes what has come, or fails with -1. Returns whether anything had. */
static int receive(struct side *side)
{
	side->heard = 0;
	while (channel_pump(side->channel, 0) == 0)
		continue;
	return side->heard;
}

static void send_some(struct side *side)
{
	if (sync_flushed(side->sync))
		sync_flush(side->sync);
	sync_work(side->sync);
}

static bool idle(const struct side *side)
{
	return sync_flushed(side->sync) && !channel_backlog(side->channel);
}

static void settle(struct pair *p)
{
	for (int rounds = 0, quiet = 0; quiet < 2; rounds++) {
		send_some(&p->host);
		int by_guest = receive(&p->guest);

		send_some(&p->guest);
		int by_host = receive(&p->host);

		assert_true(by_guest >= 0 && by_host >= 0 && rounds < 1000);
		quiet = by_guest || by_host || !idle(&p->host) || !idle(&p->guest) ? 0 : quiet + 1;
	}
}

static void assert_alike(struct pair *p)
{
	settle(p);
	sh(&p->host, "diff -r --no-dereference -x hidden . ../guest");
}

static int set_up(void **state)
{
	struct pair *p = *state = xcalloc(1, sizeof *p);
	int one = -1, other = -1;

	strcpy(p->top, "/tmp/bg-sync-XXXXXX");
	assert_true(mkdtemp(p->top) && fd_pair(&one, &other) == 0);
	open_side(p, &p->host, one);
	open_side(p, &p->guest, other);
	sh(&p->host,
	   "echo base > f; mkdir d; echo deep > d/g; echo rules > guarded; echo key > hidden");
	assert_alike(p);
	return 0;
}

static int tear_down(void **state)
{
	AUTO_FREE struct pair *p = *state;
	struct side *sides[] = { &p->host, &p->guest };
	struct err e;

	for (size_t i = 0; i < COUNT(sides); i++) {
		sync_free(sides[i]->sync);
		channel_free(sides[i]->channel);
		setup_free(&sides[i]->setup);
		free(sides[i]->dir);
	}
	return file_remove_tree(AT_FDCWD, p->top, &e);
}

static void every_kind_of_change_flows_both_ways(void **state)
{
	struct pair *p = *state;

	sh(&p->guest,
	   "seq 100000 > big; ln -s nowhere l; mv d e; mkdir -p x/y; chmod 750 f; : > empty;"
	   "truncate -s 9M holes; echo end >> holes; touch -d @1234.5 big; echo > \"$(printf "
	   "'a\\n\\377')\"");
	assert_alike(p);
	sh(&p->host, "test $(stat -c %a f) = 750 -a $(stat -c %.1Y big) = 1234.5 -a ! -e d -a "
		     "$(stat -c %b holes) -lt 1000");
	sh(&p->host, "rm -r e big; echo file > e; rm f; mkdir f; echo in > f/f; ln -sf other l");
	assert_alike(p);
	sh(&p->guest, "test $(cat e f/f | xargs | tr -d ' ') = filein");
	assert_int_equal(p->host.news[SYNC_KEPT_BOTH] + p->guest.news[SYNC_KEPT_BOTH], 0);
}

/* Reading these holes would take hours. */
static void a_vast_sparse_file_is_compared_by_its_data(void **state)
{
	struct pair *p = *state;

	sh(&p->guest, "truncate -s 1T vast");
	settle(p);
	sh(&p->host, "stat -c %i vast > ../inode");
	sh(&p->guest, "touch -d @1234 vast");
	settle(p);
	sh(&p->host, "test $(stat -c %i:%Y vast) = $(cat ../inode):1234");
	sh(&p->guest, "echo x | dd of=vast bs=1G seek=500 conv=notrunc status=none");
	settle(p);
	sh(&p->host, "test $(dd if=vast bs=1 skip=500G count=1 status=none) = x");
	sh(&p->guest, "rm vast; truncate -s 1T vast");
	settle(p);
	sh(&p->host, "cmp -i 500G:0 -n 2 vast /dev/zero");
}

static void a_file_that_is_written_in_place_keeps_its_holes(void **state)
{
	struct pair *p = *state;

	sh(&p->guest, "stat -c %i guarded > ../inode");
	sh(&p->host, "seq 100000 > guarded");
	assert_alike(p);
	sh(&p->host, "echo start > guarded; truncate -s 64M guarded; echo end >> guarded");
	assert_alike(p);
	sh(&p->guest,
	   "test $(stat -c %i guarded) = $(cat ../inode) -a $(stat -c %b guarded) -lt 1000");
	sh(&p->host, ": > guarded");
	assert_alike(p);
}

static void a_hidden_file_is_never_sent(void **state)
{
	sh(&((struct pair *)*state)->guest, "test ! -e hidden -a -e guarded");
}

static void assert_both_kept(struct pair *p)
{
	assert_alike(p);
	sh(&p->host,
	   "test $(cat f) = ours -a $(cat f" SYNC_CONFLICT ") = theirs -a $(ls -d f* | wc -l) = 2");
}

static void a_conflict_that_the_guest_sees_keeps_both(void **state)
{
	struct pair *p = *state;

	sh(&p->host, "echo ours > f");
	sh(&p->guest, "echo theirs > f");
	assert_both_kept(p);
	assert_int_equal(p->guest.news[SYNC_KEPT_BOTH], 1);
}

static void changes_that_cross_on_the_way_keep_both(void **state)
{
	struct pair *p = *state;

	sh(&p->host, "echo ours > f");
	sh(&p->guest, "echo theirs > f");
	send_some(&p->host);
	send_some(&p->guest);
	assert_both_kept(p);
	assert_int_equal(p->host.news[SYNC_KEPT_BOTH], 1);
}

static void an_unsent_host_edit_is_not_overwritten(void **state)
{
	struct pair *p = *state;

	sh(&p->guest, "echo theirs > f");
	send_some(&p->guest);
	sh(&p->host, "touch -r f ../time; echo ours > f; touch -r ../time f");
	assert_int_equal(receive(&p->host), 1);
	assert_both_kept(p);
}

static void the_same_change_on_both_sides_is_no_conflict(void **state)
{
	struct pair *p = *state;

	sh(&p->host, "echo same | tee f ../guest/f > /dev/null");
	send_some(&p->guest);
	assert_alike(p);
	sh(&p->host, "test ! -e f" SYNC_CONFLICT);
}

static void a_save_during_a_comparison_is_not_missed(void **state)
{
	struct pair *p = *state;

	p->host.meanwhile = "echo ours > ../new; mv ../new f";
	sh(&p->guest, "echo base 1<> f");
	assert_alike(p);
	sh(&p->guest, "grep -qx ours f");
}

static void a_save_during_a_comparison_is_not_overwritten(void **state)
{
	struct pair *p = *state;

	sh(&p->host, "head -c 17M /dev/zero | tr '\\0' x > f");
	assert_alike(p);
	p->host.meanwhile = "echo ours > ../new; mv ../new f";
	sh(&p->guest, "printf y | dd of=f bs=1 seek=17000000 conv=notrunc status=none");
	assert_alike(p);
	sh(&p->host, "grep -qx ours f && grep -q y f" SYNC_CONFLICT);
}

static void a_change_outlives_a_deletion(void **state)
{
	struct pair *p = *state;

	sh(&p->host, "rm -r d; echo ours > f");
	sh(&p->guest, "rm f; echo theirs > d/g");
	send_some(&p->host);
	send_some(&p->guest);
	assert_alike(p);
	sh(&p->host, "test $(cat f) = ours -a $(cat d/g) = theirs");
}

static void a_file_and_a_directory_of_one_name_are_both_kept(void **state)
{
	struct pair *p = *state;

	sh(&p->host, "echo ours > n");
	sh(&p->guest, "mkdir n; echo theirs > n/f");
	send_some(&p->guest);
	assert_alike(p);
	sh(&p->host, "test $(cat n) = ours -a $(cat n" SYNC_CONFLICT "/f) = theirs");
}

/* As a guest kernel that has been taken over would send it. */
static int forge(struct pair *p, const char *path, mode_t mode, const char *text)
{
	channel_send(p->guest.channel, MESSAGE(file_item, UINT32_MAX, mode, 0, 0, path, text));
	if (S_ISREG(mode))
		channel_send(p->guest.channel, MESSAGE(file_done, true));
	return receive(&p->host);
}

static void protected_paths_are_refused_and_others_are_not(void **state)
{
	static const char *const refused[] = { "/w/guarded",  "/w/GUARDED", "/w/hidden",
					       "/w/hidden/x", "/wx",        "/elsewhere" };
	struct pair *p = *state;

	for (size_t i = 0; i < COUNT(refused); i++) {
		assert_int_equal(forge(p, refused[i], S_IFREG | 0644, ""), 1);
		assert_int_equal(forge(p, refused[i], 0, ""), 1);
	}
	assert_int_equal(p->host.news[SYNC_PROTECTED], 2 * COUNT(refused));
	forge(p, "/w/guarded2", S_IFREG | 06755, "");
	sh(&p->host, "test $(cat guarded) = rules -a $(cat hidden) = key -a ! -e GUARDED -a "
		     "$(stat -c %a guarded2) = 755");
}

static void no_link_leads_a_write_outside(void **state)
{
	struct pair *p = *state;

	sh(&p->host, "mkdir ../outside; echo canary > ../outside/c");
	forge(p, "/w/out", S_IFLNK | 0777, "../outside");
	forge(p, "/w/out/new", S_IFREG | 0644, "");
	forge(p, "/w/out/deep/new", S_IFDIR | 0755, "");
	forge(p, "/w/out/c", 0, "");
	forge(p, "/w/c", S_IFLNK | 0777, "../outside/c");
	forge(p, "/w/c", S_IFREG | 0644, "");
	forge(p, "/w", S_IFLNK | 0777, "outside");
	sh(&p->host,
	   "test -L out -a ! -L c -a ! -L ../host -a $(ls ../outside) = c -a -s ../outside/c");
}

static void a_moved_directory_keeps_its_files_unless_it_holds_a_protected_path(void **state)
{
	struct pair *p = *state;

	sh(&p->host, "echo x > d/x; echo y > d/y; stat -c %i d d/g > ../inodes");
	settle(p);
	sh(&p->guest, "rm d/x; mv d e; mkdir d; echo new > d/g; echo more >> e/y");
	assert_alike(p);
	sh(&p->host, "stat -c %i e e/g | cmp - ../inodes && test $(cat d/g) = new -a ! -e e/x");
	sh(&p->guest, "rm -r d; mv e d");
	assert_alike(p);
	sh(&p->host, "stat -c %i d d/g | cmp - ../inodes && test $(ls -d d* e* 2>&-) = d");

	/* An edit that is still on its way is not lost to the move. */
	sh(&p->host, "echo ours > d/g");
	sh(&p->guest, "mv d e");
	send_some(&p->host);
	send_some(&p->guest);
	assert_alike(p);
	sh(&p->host, "grep -q ours e/g && mkdir -p box/hidden ../outside");
	settle(p);

	vm_mounts_add(&p->host.setup.mounts, VM_MOUNT_APART, "/w/box/hidden", NULL);
	forge(p, "/w/a", S_IFDIR | 0755, "/w/box");
	forge(p, "/w/b", S_IFDIR | 0755, "/w/box/hidden");
	forge(p, "/w/c", S_IFDIR | 0755, "/w/../outside");
	forge(p, "/w/hidden/e", S_IFDIR | 0755, "/w/e");
	sh(&p->host, "test -d box/hidden -a -d ../outside -a -d e");
}

static void a_directory_moves_into_one_of_its_own_name(void **state)
{
	struct pair *p = *state;
	int64_t before, after, waiting;

	sh(&p->host, "mkdir d/in");
	settle(p);
	sync_progress(p->guest.sync, &before, &waiting);
	sh(&p->guest, "chmod 700 d/in; mv d t; mkdir d; mv t d/in");
	assert_alike(p);
	sync_progress(p->guest.sync, &after, &waiting);
	assert_in_range(after - before, 1, 50);
	sh(&p->guest, "mv d/in t; rmdir d; mv t d");
	assert_alike(p);
	sh(&p->host, "grep -q deep d/g");
}

/* The guest has not told of its going yet, but the host has followed the move. */
static void a_directory_made_again_just_after_its_move_arrives(void **state)
{
	struct pair *p = *state;

	sh(&p->guest, "mv d e");
	for (int rounds = 0; !receive(&p->host); rounds++) {
		assert_true(rounds < 1000);
		sync_work(p->guest.sync);
		poll(NULL, 0, 5);
	}
	sh(&p->guest, "mkdir d");
	assert_alike(p);
}

static void untidy_paths_and_devices_are_nonsense(UNUSED void **state)
{
	static const char *const paths[] = { "/w/../x",     "/w/./guarded", "/w//guarded",
					     "/w/guarded/", "w/x",          "",
					     "/",           "/w/node" };

	for (size_t i = 0; i < COUNT(paths); i++) {
		void *pair;

		set_up(&pair);
		assert_int_equal(
			forge(pair, paths[i], i + 1 < COUNT(paths) ? S_IFDIR : S_IFCHR, ""), -1);
		tear_down(&pair);
	}
}

static void a_rewound_guest_catches_up(void **state)
{
	struct pair *p = *state;
	uint32_t era = sync_remember(p->host.sync);

	/* What the host takes from here on, the guest that is left has never had. */
	forge(p, "/w/later", S_IFREG | 0644, "");
	forge(p, "/w/d/g", 0, "");
	forge(p, "/w/d", 0, "");
	sync_rewind(p->host.sync, era);
	assert_alike(p);
	sh(&p->guest, "test -e later -a ! -e d");
}

static void random_changes_on_both_sides_converge(void **state)
{
	static const char *const steps[] = { "echo $n > $a", "echo $n >> $a", "rm -rf $a",
					     "mkdir -p $a",  "mv $a $b",      "ln -sfn gone$n $a" };
	static const char *const names[] = { "f", "d", "d/g", "d/e", "d/e/h", "x", "x/y" };
	struct pair *p = *state;
	unsigned seed = 4;

	for (int n = 0; n < 400; n++) {
		struct side *side = rand_r(&seed) % 2 ? &p->host : &p->guest;
		const char *a = names[(size_t)rand_r(&seed) % COUNT(names)];
		const char *b = names[(size_t)rand_r(&seed) % COUNT(names)];
		AUTO_FREE char *script = xasprintf("exec 2>&-; n=%d a=%s b=%s; %s", n, a, b,
						   steps[(size_t)rand_r(&seed) % COUNT(steps)]);

		run(side, script);
		if (rand_r(&seed) % 2)
			send_some(side);
		if (rand_r(&seed) % 2)
			assert_true(receive(side) >= 0);
		if (n % 10 == 9)
			assert_alike(p);
	}
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(every_kind_of_change_flows_both_ways),
		TEST(a_file_that_is_written_in_place_keeps_its_holes),
		TEST(a_vast_sparse_file_is_compared_by_its_data),
		TEST(a_hidden_file_is_never_sent),
		TEST(a_conflict_that_the_guest_sees_keeps_both),
		TEST(changes_that_cross_on_the_way_keep_both),
		TEST(an_unsent_host_edit_is_not_overwritten),
		TEST(the_same_change_on_both_sides_is_no_conflict),
		TEST(a_save_during_a_comparison_is_not_missed),
		TEST(a_save_during_a_comparison_is_not_overwritten),
		TEST(a_change_outlives_a_deletion),
		TEST(a_file_and_a_directory_of_one_name_are_both_kept),
		TEST(protected_paths_are_refused_and_others_are_not),
		TEST(no_link_leads_a_write_outside),
		TEST(a_moved_directory_keeps_its_files_unless_it_holds_a_protected_path),
		TEST(a_directory_moves_into_one_of_its_own_name),
		TEST(a_directory_made_again_just_after_its_move_arrives),
		cmocka_unit_test(untidy_paths_and_devices_are_nonsense),
		TEST(a_rewound_guest_catches_up),
		TEST(random_changes_on_both_sides_converge),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

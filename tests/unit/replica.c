/* A replica of a temporary directory, under a guard that the tests make up. */
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/text.h"
#include "session/filesync/private.h"

#define INSIDE "../own/" COPIES_FILES

struct rig {
	char top[32];
	struct replica_options options;
	struct strv apart;
	struct replica *replica;
	unsigned news[REPLICA_LEFT_OVER + 1];
	struct strv asked, opened; /* "ACT PATH" for each change that went, and each path. */
	int held;                  /* The verdict for a path that has "held" in it. */
	const char *meanwhile;     /* A script for the host, between a verdict and the change. */
	bool revealed;
};

static int run(const struct rig *t, const char *dir, const char *script)
{
	AUTO_FREE char *command =
		xasprintf("cd %s/host/%s && set -e && { %s\n}", t->top, dir, script);

	return system(command);
}
#define host(t, script) assert_int_equal(run(t, ".", script), 0)
#define inside(t, script) assert_int_equal(run(t, INSIDE, script), 0)

bool guard_hides(UNUSED const struct guard *g, const char *path)
{
	return paths_within(path, "hidden");
}

void guard_meet(UNUSED struct guard *g, UNUSED const char *path, UNUSED unsigned char type)
{
}

void guard_note_read(struct guard *g, const char *path)
{
	strv_add(&((struct rig *)g)->opened, path);
}

enum guard_writing guard_writing(struct guard *g, const struct file_ref *file)
{
	bool masked = !((struct rig *)g)->revealed && strstr(file->path, "masked");

	return masked ? WRITING_WHOLE : WRITING_DIRECT;
}

/* In a masked file each digit reads as #. */
ssize_t guard_read(struct guard *g, const struct file_ref *file, void *bytes, size_t size,
		   off_t offset)
{
	ssize_t n = pread(file->fd, bytes, size, offset);

	for (char *c = bytes; guard_writing(g, file) && c < (char *)bytes + n; c++)
		if (*c >= '0' && *c <= '9')
			*c = '#';
	return n;
}

int guard_begin(struct guard *g, struct file_change *change)
{
	static const char *const kinds[] = {
		[CHANGE_REPLACE] = "write",   [CHANGE_MODE] = "mode",
		[CHANGE_METADATA] = "times",  [CHANGE_MKDIR] = "mkdir",
		[CHANGE_SYMLINK] = "symlink", [CHANGE_LINK] = "link",
		[CHANGE_RENAME] = "rename",   [CHANGE_REMOVE] = "remove",
	};
	struct rig *t = (struct rig *)g;

	if (guard_hides(g, change->at.path))
		return EROFS;
	if (strstr(change->at.path, "held") && t->held)
		return t->held;
	change->merged = change->kind == CHANGE_REPLACE && guard_writing(g, &change->at);
	if (change->merged)
		buf_puts(&change->real, "key=123\nmerged\n");
	strv_addf(&t->asked, "%s %s", kinds[change->kind], change->at.path);
	if (t->meanwhile)
		host(t, mem_take(&t->meanwhile));
	return GUARD_GO;
}

void guard_end(UNUSED struct guard *g, struct file_change *change, UNUSED int error)
{
	buf_free(&change->real);
	change->merged = false;
}

static void on_news(void *arg, enum replica_news what, UNUSED const char *path, UNUSED int error)
{
	((struct rig *)arg)->news[what]++;
}

static void on_changed(UNUSED void *arg, UNUSED const char *path)
{
}

static void on_busy(UNUSED void *arg, UNUSED int64_t paths)
{
}

static void start(struct rig *t)
{
	struct err e = { 0 };

	t->replica = replica_new(&t->options);
	replica_start(t->replica, &e);
	assert_string_equal(e.text, "");
}

static void settle(struct rig *t)
{
	replica_flush(t->replica, false);
}

static void assert_alike(struct rig *t)
{
	settle(t);
	host(t, "diff -r --no-dereference -x hidden -x '*masked*' . " INSIDE);
}

static void assert_asked(struct rig *t, const char *expected)
{
	settle(t);
	AUTO_FREE char *all = strv_join(&t->asked, ", ");

	assert_string_equal(all, expected);
	strv_free(&t->asked);
}

static int open_below(const struct rig *t, const char *name)
{
	AUTO_FREE char *path = xasprintf("%s/%s", t->top, name);

	assert_int_equal(mkdir(path, 0755), 0);
	return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static int set_up(void **state)
{
	struct rig *t = *state = xcalloc(1, sizeof *t);

	strcpy(t->top, "/tmp/bg-replica-XXXXXX");
	assert_non_null(mkdtemp(t->top));
	strv_add(&t->apart, "d/mounted");
	t->options = (struct replica_options){ .root = open_below(t, "host"),
					       .own = open_below(t, "own"),
					       .boot = "first",
					       .apart = &t->apart,
					       .uid = getuid(),
					       .gid = getgid(),
					       .guard = (struct guard *)t,
					       .news = on_news,
					       .changed = on_changed,
					       .busy = on_busy,
					       .arg = t };
	host(t,
	     "echo base > f; mkdir d; echo deep > d/g; echo key > hidden; echo key=123 > masked");
	start(t);
	return 0;
}

static int tear_down(void **state)
{
	AUTO_FREE struct rig *t = *state;

	replica_free(t->replica);
	close(t->options.root);
	close(t->options.own);
	strv_free(&t->apart);
	strv_free(&t->asked);
	strv_free(&t->opened);
	return file_remove_tree(AT_FDCWD, t->top, &(struct err){ 0 });
}

/* As if it had been killed. */
static void stop(struct rig *t)
{
	replica_free(mem_take(&t->replica));
}

static void finish(struct rig *t)
{
	replica_drain(t->replica);
	assert_int_equal(replica_discard(t->replica, &(struct err){ 0 }), 0);
}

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

static void assert_both_kept(struct rig *t)
{
	assert_alike(t);
	host(t,
	     "test $(cat f) = ours -a $(cat f.guest-conflict) = them -a $(ls -d f* | wc -l) = 2");
	assert_int_equal(t->news[REPLICA_KEPT_BOTH], 1);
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

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(every_kind_of_change_flows_both_ways),
		TEST(the_first_copy_has_times_and_links_and_nothing_that_is_private),
		TEST(a_file_arrives_the_way_that_it_was_written),
		TEST(a_rename_is_told_as_one_and_keeps_the_real_file),
		TEST(the_rules_may_merge_a_write_and_reveal_a_file),
		TEST(a_change_that_waits_holds_up_no_other),
		TEST(a_refused_change_is_put_back),
		TEST(edits_on_both_sides_are_both_kept_though_no_stat_shows_them),
		TEST(a_host_edit_after_the_verdict_is_not_overwritten),
		TEST(a_change_outlives_a_deletion_and_the_same_change_is_no_conflict),
		TEST(no_link_is_followed),
		TEST(another_process_takes_over_from_the_journal),
		TEST(after_a_reboot_whole_work_is_delivered_and_the_rest_kept),
		TEST(after_a_reboot_a_write_that_one_side_lost_comes_from_the_other),
		TEST(a_journal_of_version_1_is_read_and_a_newer_one_is_refused),
		TEST(at_the_end_only_what_is_unsaved_stays),
		TEST(the_agents_reads_are_told_and_its_own_are_not),
		TEST(more_events_than_the_kernel_queues_lose_nothing),
		TEST(each_sides_git_keeps_its_own_stats_and_locks),
		TEST(a_file_is_not_replaced_under_gits_lock),
		TEST(a_work_tree_inside_a_git_directory_has_no_locks),
		TEST(a_removal_from_above_is_not_taken_for_the_agents),
		TEST(a_database_crosses_as_one_file_with_its_commits),
		TEST(a_database_that_is_in_use_is_left_alone),
		TEST(random_changes_on_both_sides_converge),
	};

	signal(SIGIO, SIG_IGN);
	return cmocka_run_group_tests(tests, NULL, NULL);
}

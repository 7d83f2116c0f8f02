/*
 * Kills the process, fills the disk, breaks it or edits as the user would, at each call that an
 * apply or its undo writes with. The files, the refs and the index must all change, or none.
 */
#include <sys/syscall.h>

#include "base/dir.h"
#include "base/text.h"
#include "tests/unit/workspace_rig.h"

/* A full disk still renames over a name and removes. A broken one does nothing. */
enum fault { FAULT_KILL, FAULT_FULL, FAULT_BROKEN, FAULT_EDIT };
enum need { NEEDS_NOTHING, NEEDS_A_NAME, NEEDS_ROOM };
enum { SURVIVED = 0, STRUCK = 7, HIDDEN = 8, CALLS_MAX = 300 };

/* The functions below stand in for libc's, and can be told nothing but through a global. */
static struct {
	bool armed, struck, syncing;
	enum fault fault;
	int countdown;
} trap;

static bool strikes(enum need need)
{
	/* The place of a name that was just removed is still free. */
	bool fits = need == NEEDS_NOTHING || (need == NEEDS_A_NAME && trap.struck);

	trap.syncing = false;
	if (!trap.armed || (trap.fault == FAULT_FULL && fits) || trap.countdown-- > 0)
		return false;
	if (trap.fault == FAULT_KILL)
		_exit(STRUCK);
	trap.struck = true;
	if (trap.fault == FAULT_EDIT) {
		trap.armed = false;
		rig_shell("echo mine >> ../real/edited");
		return false;
	}
	errno = trap.fault == FAULT_FULL ? ENOSPC : EIO;
	return true;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
ssize_t write(int fd, const void *bytes, size_t size)
{
	return strikes(NEEDS_ROOM)
		       ? -1
		       : syscall(SYS_write, fd, bytes, trap.armed && size > 4096 ? size / 2 : size);
}

int renameat2(int from_dir, const char *from, int to_dir, const char *to, unsigned flags)
{
	bool taken = faccessat(to_dir, to, F_OK, AT_SYMLINK_NOFOLLOW) == 0;

	return strikes(taken ? NEEDS_NOTHING : NEEDS_A_NAME)
		       ? -1
		       : (int)syscall(SYS_renameat2, from_dir, from, to_dir, to, flags);
}

int renameat(int from_dir, const char *from, int to_dir, const char *to)
{
	return renameat2(from_dir, from, to_dir, to, 0);
}

int mkdirat(int dir, const char *name, mode_t mode)
{
	return faccessat(dir, name, F_OK, 0) < 0 && strikes(NEEDS_ROOM)
		       ? -1
		       : (int)syscall(SYS_mkdirat, dir, name, mode);
}

int symlinkat(const char *text, int dir, const char *name)
{
	return strikes(NEEDS_ROOM) ? -1 : (int)syscall(SYS_symlinkat, text, dir, name);
}

int unlinkat(int dir, const char *name, int flags)
{
	return faccessat(dir, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0 && strikes(NEEDS_NOTHING)
		       ? -1
		       : (int)syscall(SYS_unlinkat, dir, name, flags);
}

/* A run of them counts once, because there is one for each of the store's packs. */
int fsync(UNUSED int fd)
{
	bool failed = !trap.syncing && strikes(NEEDS_ROOM);

	trap.syncing = true;
	return failed ? -1 : 0;
}

int sync_file_range(UNUSED int fd, UNUSED off_t offset, UNUSED off_t count, UNUSED unsigned flags)
{
	return 0;
}

int syncfs(UNUSED int fd)
{
	return 0;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

struct trial {
	enum fault fault;
	enum job_kind job;
	const char *format; /* Of the refs. */
};

struct scene {
	struct rig rig;
	const struct trial *trial;
	json_t *nothing, *all; /* The real tree before the job, and its working files after it. */
};

/* Objects are only ever added. Without `git`, all of .git is left out. */
static json_t *record_real(bool git)
{
	const char *path;
	json_t *state;
	void *next;

	assert_int_equal(chdir("../real"), 0);
	json_t *record = rig_record();

	json_object_foreach_safe (record, next, path, state)
		if (text_starts(path, git ? "./.git/objects/" : "./.git/"))
			json_object_del(record, path);
	assert_int_equal(chdir("../work"), 0);
	return record;
}

static void expect_real(const json_t *expected, bool git, int call)
{
	AUTO_JSON json_t *found = record_real(git);
	const char *path;
	json_t *state;

	json_object_foreach (found, path, state)
		if (!json_equal(state, json_object_get(expected, path)))
			fail_msg("after call %d, %s differs", call, path);
	assert_int_equal(json_object_size(found), json_object_size(expected));
}

static void run_and_close(struct scene *s, enum job_kind job)
{
	rig_run(&s->rig, job, NULL, "");
	rig_close(&s->rig);
}

static void set_scene(struct scene *s)
{
	rig_make(&s->rig);
	s->rig.setup.watch = false;
	snprintf(s->rig.real, sizeof s->rig.real, "%s/real", s->rig.top);
	setenv("HOME", s->rig.top, 1);
	setenv("GIT_DEFAULT_REF_FORMAT", s->trial->format, 1);
	rig_shell("printf '[user]\\nname=A\\nemail=a@example.test\\n' > ../.gitconfig; "
		  "mkdir -p gone/deep to-file locked; seq 2000 > edited; echo 1 > gone/deep/f; "
		  "echo 2 > to-dir; echo 3 > to-file/f; echo 4 > locked/f; ln -s edited link; "
		  "git init -qb main --template=; git add -A; git commit -qm first; "
		  "git pack-refs --all; chmod 555 locked; cp -a . ../real");
	rig_checkpoint(&s->rig);
	rig_shell("sed -i 1d edited; rm -r gone to-dir to-file; mkdir -p to-dir/d; echo 5 > "
		  "to-dir/d/f; "
		  "echo 6 > to-file; echo 7 > locked/f; ln -sf to-file link; "
		  "git checkout -qb agent/work; git commit -qm second edited; git repack -qd");
	rig_checkpoint(&s->rig);
	AUTO_JSON json_t *before = record_real(false);

	run_and_close(s, JOB_APPLY);
	s->all = s->trial->job == JOB_UNDO ? json_incref(before) : record_real(false);
	if (s->trial->job == JOB_APPLY)
		run_and_close(s, JOB_UNDO);
	s->nothing = record_real(true);
}

static void clear_scene(struct scene *s)
{
	json_decref(s->nothing);
	json_decref(s->all);
	rig_remove(&s->rig);
}

static void drop_packs(void)
{
	AUTO_FD int packs = open("../real/.git/objects/pack", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	AUTO_STRV struct strv names = { 0 };

	assert_int_equal(dir_list(packs, &names), 0);
	for (size_t i = 0; i < names.count; i++)
		assert_int_equal(unlinkat(packs, names.items[i], 0), 0);
}

/* The store's housework comes next, which has tests of its own. */
static void disarm_when_done(UNUSED void *arg, enum worker_event_kind kind, UNUSED const char *text)
{
	trap.armed &= kind != WORKER_CHECKPOINTS;
}

/* Runs the job in a child with a fault at its Nth call. */
static int run_trapped(struct scene *s, int call)
{
	assert_true(call < CALLS_MAX);
	if (s->trial->job == JOB_APPLY)
		drop_packs(); /* Or writing them would be tried only once. */
	pid_t pid = fork();

	if (pid == 0) {
		rig_open(&s->rig, &(struct err){ 0 })->emit = disarm_when_done;
		trap.armed = true;
		trap.fault = s->trial->fault;
		trap.countdown = call;
		json_t *report = rig_try(&s->rig, s->trial->job, NULL, &(struct err){ 0 });
		bool succeeded = report && !js_int(report, "failed", 0);

		_exit(!trap.struck ? !succeeded : succeeded ? HIDDEN : STRUCK);
	}
	int status = child_wait(pid, 60000);

	assert_true(status == SURVIVED || status == STRUCK || status == HIDDEN);
	return status;
}

/* Whether the session counts its work as applied. */
static bool recover(struct scene *s)
{
	rig_open(&s->rig, &(struct err){ 0 })->untidy = true;
	rig_run(&s->rig, JOB_OPEN, NULL, "");
	bool applied = rig_run(&s->rig, JOB_UNAPPLIED, NULL, "files") == 0;

	rig_close(&s->rig);
	assert_true(access("../store/apply.json", F_OK) < 0 &&
		    access("../store/applied.json", F_OK) < 0);
	return applied;
}

static void expect_all_and_reset(struct scene *s, int call)
{
	expect_real(s->all, false, call);
	rig_shell(
		s->trial->job == JOB_APPLY
			? "cd ../real; git log -1 --format=%s%d | grep -qx 'second (HEAD -> "
			  "agent/work)'; "
			  "git diff --cached --quiet; ! find .git | grep -e bellglass -e '[.]lock'"
			: "cd ../real; git log --all --format=%s%d | grep -qx 'first (HEAD -> "
			  "main)'; "
			  "git diff --cached --quiet; ! find .git | grep -e bellglass -e '[.]lock' "
			  "-e agent");
	run_and_close(s, s->trial->job == JOB_APPLY ? JOB_UNDO : JOB_APPLY);
	json_decref(s->nothing);
	s->nothing = record_real(true);
}

static void it_is_all_or_nothing(void **state)
{
	struct scene s = { .trial = *state };
	int call = 0;

	set_scene(&s);
	for (int status = STRUCK; status != SURVIVED; call++) {
		status = run_trapped(&s, call);
		/* A full disk needs no later command to be put right. */
		if (status == STRUCK && s.trial->fault == FAULT_FULL)
			expect_real(s.nothing, true, call);
		bool done = recover(&s) == (s.trial->job == JOB_APPLY);

		assert_true(done == (status != STRUCK) || s.trial->fault == FAULT_KILL);
		if (done)
			expect_all_and_reset(&s, call);
		else
			expect_real(s.nothing, true, call);
	}
	print_message("%d calls\n", call);
	assert_true(call > 40);
	rig_shell("git -C ../real fsck --no-dangling --no-reflogs");
	rig_fsck();
	clear_scene(&s);
}

static void an_edit_during_an_apply_is_never_lost(void **state)
{
	struct scene s = { .trial = *state };
	int refused = 0;

	set_scene(&s);
	for (int call = 0, status; (status = run_trapped(&s, call)) != SURVIVED; call++) {
		assert_int_equal(recover(&s), status == HIDDEN);
		rig_shell("grep -qx mine ../real/edited; sed -i /mine/d ../real/edited");
		refused += status == STRUCK;
		if (status == STRUCK)
			expect_real(s.nothing, true, call);
		else
			expect_all_and_reset(&s, call);
		if (status == HIDDEN && refused)
			break;
	}
	assert_true(refused > 20);
	clear_scene(&s);
}

static void recovery_spares_what_was_written_since(void **state)
{
	struct scene s = { .trial = *state };
	int call = 0;

	set_scene(&s);
	do {
		assert_int_equal(recover(&s), false);
		assert_int_equal(run_trapped(&s, call += 3), STRUCK);
	} while (access("../real/gone", F_OK) == 0);
	rig_shell("cd ../real; test -e .git/index.lock; echo mine > edited");
	assert_int_equal(recover(&s), false);
	rig_shell("cd ../real; test \"$(git status --short)\" = ' M edited'; grep -qx mine edited");
	clear_scene(&s);
}

#define TRIAL(test, ...) cmocka_unit_test_prestate(test, (&(struct trial){ __VA_ARGS__ }))

int main(void)
{
	const struct CMUnitTest tests[] = {
		TRIAL(it_is_all_or_nothing, FAULT_KILL, JOB_APPLY, "files"),
		TRIAL(it_is_all_or_nothing, FAULT_FULL, JOB_APPLY, "files"),
		TRIAL(it_is_all_or_nothing, FAULT_BROKEN, JOB_APPLY, "reftable"),
		TRIAL(it_is_all_or_nothing, FAULT_KILL, JOB_UNDO, "reftable"),
		TRIAL(it_is_all_or_nothing, FAULT_FULL, JOB_UNDO, "files"),
		TRIAL(an_edit_during_an_apply_is_never_lost, FAULT_EDIT, JOB_APPLY, "files"),
		TRIAL(recovery_spares_what_was_written_since, FAULT_KILL, JOB_APPLY, "files"),
	};

	rig_give_up_root();
	return cmocka_run_group_tests(tests, NULL, NULL);
}

/*
 * Kills the process, fills the disk or edits as the user would, at each call that a checkpoint or a
 * rollback writes with.
 */
#include <sys/syscall.h>

#include "session/worker/store/repack.h"
#include "tests/unit/workspace_agent.h"

enum fault { FAULT_KILL, FAULT_FULL, FAULT_EDIT };
enum { SURVIVED = 0, STRUCK = 7, HIDDEN = 8 };

/* The functions below stand in for libc's, and can be told nothing but through a global. */
static struct {
	bool armed, struck;
	bool logged; /* The edits are an agent's, in the session's change log. */
	enum fault fault;
	int countdown;
} trap;

static bool strikes(bool needs_room)
{
	if (!trap.armed || (trap.fault == FAULT_FULL && !needs_room) || trap.countdown-- > 0)
		return false;
	if (trap.fault == FAULT_KILL)
		_exit(STRUCK);
	trap.struck = true;
	if (trap.fault == FAULT_EDIT) {
		trap.armed = false;
		rig_shell("echo mine >> edited; echo mine >> kept/new; touch ../struck");
		return false;
	}
	errno = ENOSPC;
	return true;
}

/* A file is checked just before it is replaced or removed. No call can do both at once. */
static bool strikes_on_removal(bool needs_room)
{
	return trap.fault != FAULT_EDIT && strikes(needs_room);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
ssize_t write(int fd, const void *bytes, size_t size)
{
	/* Half at a time, so that a fault also falls in the middle of a file. */
	return strikes(true)
		       ? -1
		       : syscall(SYS_write, fd, bytes, trap.armed && size > 4096 ? size / 2 : size);
}

ssize_t pwrite(int fd, const void *bytes, size_t size, off_t at)
{
	return strikes(lseek(fd, 0, SEEK_END) <= at) ? -1
						     : syscall(SYS_pwrite64, fd, bytes, size, at);
}

int renameat2(int from_dir, const char *from, int to_dir, const char *to, unsigned flags)
{
	return strikes_on_removal(true)
		       ? -1
		       : (int)syscall(SYS_renameat2, from_dir, from, to_dir, to, flags);
}

int renameat(int from_dir, const char *from, int to_dir, const char *to)
{
	return renameat2(from_dir, from, to_dir, to, 0);
}

int mkdirat(int dir, const char *name, mode_t mode)
{
	return strikes(faccessat(dir, name, F_OK, 0) < 0)
		       ? -1
		       : (int)syscall(SYS_mkdirat, dir, name, mode);
}

int symlinkat(const char *text, int dir, const char *name)
{
	return strikes(true) ? -1 : (int)syscall(SYS_symlinkat, text, dir, name);
}

int unlinkat(int dir, const char *name, int flags)
{
	return strikes_on_removal(false) ? -1 : (int)syscall(SYS_unlinkat, dir, name, flags);
}

int fchmod(int fd, mode_t mode)
{
	return strikes(false) ? -1 : (int)syscall(SYS_fchmod, fd, mode);
}

/* The file has its new length by then. */
int ftruncate(int fd, off_t size)
{
	int result = (int)syscall(SYS_ftruncate, fd, size);

	return trap.logged && strikes_on_removal(true) ? -1 : result;
}

int fsync(UNUSED int fd)
{
	return strikes(true) ? -1 : 0;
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

struct scene {
	struct rig rig;
	json_t *first, *second; /* The tree at checkpoint 0, and after the edits. */
};

static void edit_as_agent(struct agent *a)
{
	agent_write(a, "edited", "other\n");
	agent_move(a, CHANGE_RENAME, "gone/deep", "kept/deeper");
	agent_act(a, CHANGE_REMOVE, "gone");
	agent_act(a, CHANGE_REMOVE, "to-dir");
	agent_act(a, CHANGE_MKDIR, "to-dir");
	agent_write(a, "to-dir/f", "5\n");
	agent_write(a, "locked/f", "7\n");
	agent_act(a, CHANGE_REMOVE, "link");
	agent_write(a, "kept/new", "8\n");
}

static void set_logged_scene(struct scene *s)
{
	struct agent a;

	rig_shell("ln edited kept/twin; ln edited ../outside");
	agent_make(&a, &s->rig);
	rig_run(&s->rig, JOB_OPEN, NULL, "");
	s->first = rig_record();
	rig_close(&s->rig);
	edit_as_agent(&a);
	agent_free(&a);
	s->second = rig_record();
}

static void set_scene(struct scene *s)
{
	rig_make(&s->rig);
	s->rig.setup.watch = false; /* Closing an inotify descriptor is slow. */
	rig_shell(
		"mkdir -p kept gone/deep to-file locked; seq 3000 > edited; echo 1 > gone/deep/f; "
		"echo 2 > to-dir; echo 3 > to-file/f; echo 4 > locked/f; ln -s edited link; "
		"chmod 555 locked; chmod 750 gone");
	if (trap.logged) {
		set_logged_scene(s);
		return;
	}
	assert_int_equal(rig_checkpoint(&s->rig), 0);
	s->first = rig_record();
	rig_close(&s->rig);
	rig_shell(
		"seq 9 5000 > edited; rm -r gone to-dir to-file; mkdir to-dir; echo 5 > to-dir/f; "
		"echo 6 > to-file; echo 7 > locked/f; ln -sf kept link; echo 8 > kept/new; chmod "
		"700 kept");
	s->second = rig_record();
}

static void clear_scene(struct scene *s)
{
	json_decref(s->first);
	json_decref(s->second);
	rig_remove(&s->rig);
}

/* Runs `act` in a child with a fault at its Nth call. `act` returns whether it reported success. */
static int run_trapped(struct scene *s, enum fault fault, int call, bool (*act)(struct rig *))
{
	pid_t pid = fork();

	if (pid == 0) {
		trap.armed = true;
		trap.fault = fault;
		trap.countdown = call;
		bool succeeded = act(&s->rig);

		_exit(!trap.struck ? !succeeded : succeeded ? HIDDEN : STRUCK);
	}
	int status = child_wait(pid, 60000);

	assert_true(status == SURVIVED || status == STRUCK || status == HIDDEN);
	return status;
}

static void at_every_call(enum fault fault, bool (*act)(struct rig *),
			  void (*verify)(struct scene *, bool succeeded), int least)
{
	int call = 0;

	for (int status = STRUCK; status != SURVIVED; call++) {
		struct scene s;

		set_scene(&s);
		status = run_trapped(&s, fault, call, act);
		verify(&s, status != STRUCK);
		rig_checkpoint(&s.rig);
		rig_shell(
			"test -z \"$(ls -A ../store/scratch)\"; test ! -e ../store/rollback.json; "
			"for p in ../store/objects/pack/*.pack; do test -e ${p%pack}idx; done");
		if (call % 8 == 0)
			rig_fsck();
		clear_scene(&s);
	}
	assert_true(call > least);
}

static bool take_checkpoint(struct rig *r)
{
	return rig_try(r, JOB_CHECKPOINT, NULL, &(struct err){ 0 });
}

static void verify_checkpoint(struct scene *s, bool succeeded)
{
	rig_expect(s->second);
	int64_t next = rig_checkpoint(&s->rig);

	assert_true(next == 2 || !succeeded);
	assert_true(next == 1 || succeeded || trap.fault == FAULT_KILL);
	for (int64_t id = 1; id <= next; id++) {
		rig_rollback(&s->rig, 0);
		rig_expect(s->first);
		rig_rollback(&s->rig, id);
		rig_expect(s->second);
	}
}

static void a_checkpoint_is_whole_or_absent(void **state)
{
	trap.fault = *(enum fault *)*state;
	at_every_call(trap.fault, take_checkpoint, verify_checkpoint, 5);
}

static bool roll_back(struct rig *r)
{
	return rig_try(r, JOB_ROLLBACK, json_pack("{si}", "id", 0), &(struct err){ 0 });
}

static void verify_rollback(struct scene *s, bool succeeded)
{
	rig_run(&s->rig, JOB_OPEN, NULL, "");
	AUTO_JSON json_t *found = rig_record();

	if (!succeeded && json_equal(found, s->second))
		return;
	rig_expect(s->first);
	rig_run(&s->rig, JOB_UNDO, NULL, "");
	rig_expect(s->second);
}

static void a_rollback_is_finished_or_never_began(void **state)
{
	at_every_call(*(enum fault *)*state, roll_back, verify_rollback, 25);
}

/* After a full disk it is the user who asks again. */
static void verify_logged_rollback(struct scene *s, bool succeeded)
{
	rig_run(&s->rig, JOB_OPEN, NULL, "");
	AUTO_JSON json_t *found = rig_record();

	if (!succeeded && json_equal(found, s->second))
		return;
	if (!succeeded && trap.fault == FAULT_FULL)
		rig_rollback(&s->rig, 0);
	rig_expect(s->first);
	rig_shell("test edited -ef kept/twin; cmp edited ../outside");
	rig_rollback(&s->rig, 1);
	rig_expect(s->second);
}

static void a_rollback_by_the_log_is_finished_or_never_began(void **state)
{
	trap.fault = *(enum fault *)*state;
	trap.logged = true;
	at_every_call(trap.fault, roll_back, verify_logged_rollback, 25);
	trap.logged = false;
}

static void verify_later_work(struct scene *s, UNUSED bool succeeded)
{
	rig_shell("echo mine > edited; echo mine > newer");
	rig_run(&s->rig, JOB_OPEN, NULL, "");
	rig_shell("grep -qx mine edited; grep -qx mine newer; ! find . | grep bellglass-");
}

static void finishing_spares_what_was_written_since(void **state)
{
	at_every_call(*(enum fault *)*state, roll_back, verify_later_work, 25);
}

static void verify_edit(struct scene *s, UNUSED bool succeeded)
{
	rig_shell("grep -lsx mine edited kept/new > ../spared || true");
	rig_run(&s->rig, JOB_UNDO, NULL, "");
	rig_shell("grep -lsx mine edited kept/new >> ../spared || true; "
		  "test ! -e ../struck || test $(sort -u ../spared | wc -l) = 2");
}

static void an_edit_during_a_rollback_stays_or_can_be_had_back(UNUSED void **state)
{
	at_every_call(FAULT_EDIT, roll_back, verify_edit, 15);
}

static bool prune(struct rig *r)
{
	struct err e = { 0 };

	trap.armed = false;
	rig_shell("echo garbage > passing");
	rig_checkpoint(r);
	rig_shell("rm passing");
	rig_checkpoint(r);
	trap.armed = true;
	return store_begin(r->worker->store, &e) == 0 &&
	       history_remove(&r->worker->history, 1, &e) == 0 &&
	       repack_prune(r->worker->store, &e) == 0;
}

static void verify_prune(struct scene *s, UNUSED bool succeeded)
{
	rig_rollback(&s->rig, 0);
	rig_expect(s->first);
	rig_rollback(&s->rig, 2);
	rig_expect(s->second);
}

static void pruning_loses_no_checkpoint(void **state)
{
	at_every_call(*(enum fault *)*state, prune, verify_prune, 5);
}

static void a_torn_pack_is_not_trusted(void **state)
{
	struct scene s;

	(void)state;
	set_scene(&s);
	rig_shell("truncate -s -30 ../store/objects/pack/*.pack");
	int64_t id = rig_checkpoint(&s.rig);

	assert_null(rig_try(&s.rig, JOB_ROLLBACK, json_pack("{si}", "id", 0), &(struct err){ 0 }));
	rig_expect(s.second);
	rig_shell("chmod -R u+w .; rm -r ./*");
	rig_rollback(&s.rig, id);
	rig_expect(s.second);
	clear_scene(&s);
}

static void a_damaged_object_replaces_nothing(void **state)
{
	struct scene s;

	(void)state;
	set_scene(&s);
	rig_shell("printf xxxxxxxx | dd of=$(ls ../store/objects/pack/*.pack) bs=1 seek=2000 "
		  "conv=notrunc status=none");
	AUTO_JSON json_t *report =
		rig_try(&s.rig, JOB_ROLLBACK, json_pack("{si}", "id", 0), &(struct err){ 0 });

	assert_int_equal(js_int(report, "failed", 0), 1);
	rig_shell("seq 9 5000 | cmp - edited; grep -qx 2 to-dir");
	clear_scene(&s);
}

int main(void)
{
	enum fault killed = FAULT_KILL, full = FAULT_FULL;
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_prestate(a_checkpoint_is_whole_or_absent, &killed),
		cmocka_unit_test_prestate(a_checkpoint_is_whole_or_absent, &full),
		cmocka_unit_test_prestate(a_rollback_is_finished_or_never_began, &killed),
		cmocka_unit_test_prestate(a_rollback_is_finished_or_never_began, &full),
		cmocka_unit_test_prestate(finishing_spares_what_was_written_since, &killed),
		cmocka_unit_test_prestate(pruning_loses_no_checkpoint, &killed),
		cmocka_unit_test_prestate(pruning_loses_no_checkpoint, &full),
		cmocka_unit_test(an_edit_during_a_rollback_stays_or_can_be_had_back),
		cmocka_unit_test(a_torn_pack_is_not_trusted),
		cmocka_unit_test(a_damaged_object_replaces_nothing),
		cmocka_unit_test_prestate(a_rollback_by_the_log_is_finished_or_never_began,
					  &killed),
		cmocka_unit_test_prestate(a_rollback_by_the_log_is_finished_or_never_began, &full),
	};

	rig_give_up_root();
	return cmocka_run_group_tests(tests, NULL, NULL);
}

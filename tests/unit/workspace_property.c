/* Random edits, checkpoints, rollbacks and undos, against an independent record of the tree. */
#include <sys/mman.h>

#include "base/clock.h"
#include "base/text.h"
#include "tests/unit/workspace_rig.h"

enum { OPERATIONS = 10000, SEEDS = 4 };

static const char *const names[] = {
	"a",    "b",        "a.b", "a-",          ".gitmodules",      "GIT~1", "x%%0600", "%2e",
	"n\nl", "\xff\xfe", "s p", "back\\slash", "\xe2\x80\x8c.git", "-rf",   "\"q\"",   ".git",
};

struct world {
	struct rig rig;
	unsigned short seed[3];
	size_t names;     /* How many of them are used. */
	json_t *records;  /* By checkpoint number. */
	json_t *undoable; /* A stack of {record, scope}. */
	json_t *paths;    /* Some that exist, or did. */
};

/* What is under test is which bytes go where, and a disk would take minutes over it. */
int fsync(UNUSED int fd)
{
	return 0;
}

int sync_file_range(UNUSED int fd, UNUSED off_t offset, UNUSED off_t count, UNUSED unsigned flags)
{
	return 0;
}

int syncfs(UNUSED int fd)
{
	return 0;
}

static size_t pick(struct world *w, size_t count)
{
	return (size_t)nrand48(w->seed) % count;
}

static const char *old_path(struct world *w)
{
	return json_string_value(json_array_get(w->paths, pick(w, json_array_size(w->paths))));
}

static bool is_type(const char *path, mode_t type)
{
	AUTO_FD int fd = file_open_beneath(AT_FDCWD, path, O_PATH | O_NOFOLLOW, 0);
	struct stat st;

	return fd >= 0 && fstat(fd, &st) == 0 && (!type || (st.st_mode & S_IFMT) == type);
}

/* The edits follow no link either, so that they stay in the workspace. */
static const char *old_of_type(struct world *w, mode_t type)
{
	for (int tries = 0; tries < 20; tries++) {
		const char *path = old_path(w);

		if (is_type(path, type) && (type == S_IFDIR || strcmp(path, ".") != 0))
			return path;
	}
	return type == S_IFDIR ? "." : "./missing";
}

static const char *new_path(struct world *w)
{
	AUTO_FREE char *path =
		xasprintf("%s/%s", old_of_type(w, S_IFDIR), names[pick(w, w->names)]);
	json_t *kept = json_string_nocheck(path);

	json_array_append_new(w->paths, kept);
	return json_string_value(kept);
}

static void write_random(struct world *w, const char *path, int flags)
{
	AUTO_FD int fd = file_open_beneath(AT_FDCWD, path, O_WRONLY | flags, 0644);
	size_t size = pick(w, 50) ? pick(w, 300) : pick(w, 200000), range = pick(w, 2) ? 256 : 4;
	AUTO_FREE char *bytes = xcalloc(size + 1, 1);

	for (size_t i = 0; i < size; i++)
		bytes[i] = (char)pick(w, range);
	if (fd >= 0)
		assert_int_equal(fd_write_all(fd, bytes, size), 0);
}

/* The size and the modification time stay as they were. */
static void edit_quietly(struct world *w, const char *path, bool mapped)
{
	AUTO_FD int fd = open(path, O_RDWR | O_CLOEXEC);
	char byte = (char)pick(w, 256);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0 || !st.st_size)
		return;
	if (mapped) {
		char *map = mmap(NULL, 1, PROT_WRITE, MAP_SHARED, fd, 0);

		*map = byte;
		munmap(map, 1);
		return;
	}
	assert_int_equal(pwrite(fd, &byte, 1, 0), 1);
	futimens(fd, (struct timespec[]){ st.st_atim, st.st_mtim });
}

/* Any of these may fail, as in a read-only directory. */
static int edit(struct world *w)
{
	static const mode_t file_modes[] = { 0644, 0600, 0755, 0444, 0400, 04711, 0666 };
	static const mode_t directory_modes[] = { 0755, 0700, 0555, 02775, 01777, 0755, 0750 };
	const char *file = old_of_type(w, S_IFREG), *any = old_of_type(w, 0);

	switch (pick(w, 16)) {
	case 0:
		return symlink(pick(w, 2) ? "/etc" : names[pick(w, w->names)], new_path(w));
	case 1:
		return link(file, new_path(w));
	case 2:
		return chmod(file, file_modes[pick(w, COUNT(file_modes))]);
	case 3:
		return chmod(old_of_type(w, S_IFDIR),
			     directory_modes[pick(w, COUNT(directory_modes))]);
	case 4:
		return file_remove_tree(AT_FDCWD, any, &(struct err){ 0 });
	case 5:
		return rename(any, new_path(w));
	case 6:
		return renameat2(AT_FDCWD, any, AT_FDCWD, old_of_type(w, 0), RENAME_EXCHANGE);
	case 7:
	case 8:
		return mkdir(new_path(w), 0755);
	case 9:
	case 10:
		edit_quietly(w, file, pick(w, 2));
		return 0;
	case 11:
		write_random(w, file, pick(w, 2) ? O_APPEND : O_TRUNC);
		return 0;
	default:
		write_random(w, new_path(w), O_CREAT | O_TRUNC);
		return 0;
	}
}

/* Takes record, and forgets the paths that have gone. */
static void remember(struct world *w, int64_t id, json_t *record)
{
	const char *path;
	json_t *state;

	assert_int_equal(id, json_array_size(w->records));
	json_array_append_new(w->records, record);
	json_array_clear(w->paths);
	json_object_foreach (record, path, state)
		json_array_append_new(w->paths, json_string_nocheck(path));
}

static bool in_scope(const char *path, const json_t *scope)
{
	const char *name = json_string_value(scope);

	return !name ||
	       (path[1] && text_starts(path + 2, name) && strchr("/", path[2 + strlen(name)]));
}

/* Expects `target` inside the scope, a name at the top or NULL, and `before` outside it. */
static void expect_blend(json_t *before, json_t *target, const json_t *scope)
{
	AUTO_JSON json_t *expected = json_object();
	const char *path;
	json_t *state;

	json_object_foreach (before, path, state)
		if (!in_scope(path, scope))
			json_object_set_nocheck(expected, path, state);
	json_object_foreach (target, path, state)
		if (in_scope(path, scope))
			json_object_set_nocheck(expected, path, state);
	rig_expect(expected);
}

static void roll_back(struct world *w)
{
	size_t id = pick(w, json_array_size(w->records));
	const char *name = names[pick(w, w->names)];
	bool partial = !pick(w, 3) && is_type(name, 0);
	AUTO_JSON json_t *scope = partial ? json_string_nocheck(name) : json_null();
	json_t *before = rig_record(), *args = json_pack("{si}", "id", (int)id);

	if (partial)
		json_object_set_new(args, "paths", json_pack("[o]", js_text(name)));
	remember(w, rig_run(&w->rig, JOB_ROLLBACK, args, "saved"), before);
	expect_blend(before, json_array_get(w->records, id), scope);
	AUTO_JSON json_t *after = rig_record();

	if (!json_equal(before, after))
		json_array_append_new(w->undoable, json_pack("[OO]", before, scope));
}

static void undo(struct world *w)
{
	size_t top = json_array_size(w->undoable) - 1;
	json_t *last = json_array_get(w->undoable, top);

	if (!last) {
		assert_null(rig_try(&w->rig, JOB_UNDO, NULL, &(struct err){ 0 }));
		return;
	}
	json_t *before = rig_record();

	remember(w, rig_run(&w->rig, JOB_UNDO, NULL, "saved"), before);
	expect_blend(before, json_array_get(last, 0), json_array_get(last, 1));
	json_array_remove(w->undoable, top);
}

static void step(struct world *w)
{
	size_t roll = pick(w, 1000);

	if (roll < 40)
		remember(w, rig_checkpoint(&w->rig), rig_record());
	else if (roll < 65)
		roll_back(w);
	else if (roll < 80)
		undo(w);
	else if (roll < 120)
		rig_run(&w->rig, JOB_CHANGES, NULL, "file_count");
	else if (roll < 125)
		rig_close(&w->rig); /* The next job starts from the stat cache. */
	else
		edit(w);
}

static void for_each_seed(void (*run)(struct world *))
{
	const char *chosen = getenv("BELLGLASS_SEED");
	unsigned long first = chosen ? strtoul(chosen, NULL, 10) : 1;

	for (unsigned long seed = first; seed < first + SEEDS; seed++) {
		struct world w = { .seed = { (unsigned short)seed, 6, 6 },
				   .records = json_array(),
				   .undoable = json_array(),
				   .paths = json_pack("[s]", ".") };

		print_message("seed %lu\n", seed);
		rig_make(&w.rig);
		run(&w);
		rig_fsck();
		rig_remove(&w.rig);
		json_decref(w.records);
		json_decref(w.undoable);
		json_decref(w.paths);
	}
}

static void edit_and_roll_back(struct world *w)
{
	w->names = COUNT(names);
	remember(w, rig_checkpoint(&w->rig), rig_record());
	for (int i = 0; i < OPERATIONS / SEEDS; i++)
		step(w);
	rig_checkpoint(&w->rig);
	assert_in_range(w->rig.worker->store->pack_count, 1, 25);
}

static void every_rollback_matches_the_record(void **state)
{
	(void)state;
	for_each_seed(edit_and_roll_back);
}

static void edit_and_apply(struct world *w)
{
	w->names = COUNT(names) - 1; /* .git is not applied. */
	assert_int_equal(mkdir("../real", 0755), 0);
	snprintf(w->rig.real, sizeof w->rig.real, "%s/real", w->rig.top);
	rig_checkpoint(&w->rig);
	for (int round = 0; round < 25; round++) {
		for (int i = 0; i < 20; i++)
			edit(w);
		const char *part = old_of_type(w, 0);
		AUTO_JSON json_t *staged = rig_record();

		if (is_type(part, 0))
			rig_run(&w->rig, JOB_APPLY,
				json_pack("{s[o] sb}", "paths", js_text(part), "hooks", true), "");
		rig_run(&w->rig, JOB_APPLY, json_pack("{sb}", "hooks", true), "");
		assert_int_equal(rig_run(&w->rig, JOB_CHANGES, NULL, "file_count"), 0);
		assert_int_equal(chdir("../real"), 0);
		rig_expect(staged);
		assert_int_equal(chdir("../work"), 0);
	}
}

static void applying_in_parts_makes_the_real_tree_the_staged_one(void **state)
{
	(void)state;
	for_each_seed(edit_and_apply);
}

static uint64_t files_read_by_a_checkpoint(struct rig *r)
{
	rig_open(r, &(struct err){ 0 })->file_index.effort = 0;
	rig_run(r, JOB_GATHER, NULL, "");
	uint64_t read = r->worker->file_index.effort;

	rig_checkpoint(r);
	return read;
}

static void only_what_changed_is_read(void **state)
{
	int64_t deadline = clock_ms() + 30000;
	struct rig r;

	(void)state;
	rig_make(&r);
	rig_shell("for n in $(seq 50); do echo $n > $n; done");
	assert_int_equal(files_read_by_a_checkpoint(&r), 50);
	/* A stamp is trusted only once a later write could not have left it the same. */
	do
		rig_close(&r);
	while (files_read_by_a_checkpoint(&r) && clock_ms() < deadline);
	assert_true(clock_ms() < deadline);
	rig_shell("echo edited > 7");
	assert_int_equal(files_read_by_a_checkpoint(&r), 1);
	rig_remove(&r);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_what_changed_is_read),
		cmocka_unit_test(every_rollback_matches_the_record),
		cmocka_unit_test(applying_in_parts_makes_the_real_tree_the_staged_one),
	};

	rig_give_up_root();
	return cmocka_run_group_tests(tests, NULL, NULL);
}

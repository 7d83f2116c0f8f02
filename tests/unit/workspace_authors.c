/* Random work by an agent and a user, rolled back through the log, against models of the result. */
#include "base/dir.h"
#include "tests/unit/workspace_agent.h"

enum { SEEDS = 4, STEPS = 1200, LARGE = LOG_TEXT_MAX + 1, FILES = 4, SLOTS = 8 };

static const char *const names[] = { "a", "b", "c", "node_modules", "n\nl", "\xff", "s p", ".git" };

struct world {
	struct rig rig;
	struct agent agent;
	unsigned short seed[3];
	json_t *records;  /* By checkpoint number. */
	json_t *undoable; /* A stack of checkpoint numbers. */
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

static const char *old_path(struct world *w, mode_t type)
{
	for (int tries = 0; tries < 20; tries++) {
		const char *path = json_string_value(
			json_array_get(w->paths, pick(w, json_array_size(w->paths))));
		AUTO_FD int fd = file_open_beneath(AT_FDCWD, path, O_PATH | O_NOFOLLOW, 0);
		struct stat st;

		if (fd >= 0 && fstat(fd, &st) == 0 && (!type || (st.st_mode & S_IFMT) == type))
			return path;
	}
	return type == S_IFDIR ? "" : "missing";
}

static const char *new_path(struct world *w)
{
	const char *dir = old_path(w, S_IFDIR);
	AUTO_FREE char *path =
		xasprintf("%s%s%s", dir, *dir ? "/" : "", names[pick(w, COUNT(names))]);
	json_t *kept = json_string_nocheck(path);

	json_array_append_new(w->paths, kept);
	return json_string_value(kept);
}

static int write_somewhere(struct world *w, const char *path)
{
	char bytes[300];
	size_t size = 1 + pick(w, sizeof bytes), range = pick(w, 2) ? 256 : 20;
	struct stat st = { 0 };

	for (size_t i = 0; i < size; i++)
		bytes[i] = (char)(10 + pick(w, range));
	if (lstat(path, &st) < 0 || !S_ISREG(st.st_mode))
		return -1;
	return agent_put(&w->agent, path, pick(w, 2) ? st.st_size : 0, bytes, size);
}

static int remove_all(struct world *w, const char *path)
{
	AUTO_FD int dir = file_open_beneath(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, 0);
	AUTO_STRV struct strv below = { 0 };

	if (dir >= 0)
		dir_list(dir, &below);
	strv_sort(&below);
	for (size_t i = 0; i < below.count; i++) {
		AUTO_FREE char *child = xasprintf("%s/%s", path, below.items[i]);

		remove_all(w, child);
	}
	return agent_act(&w->agent, CHANGE_REMOVE, path);
}

static int edit(struct world *w)
{
	static const mode_t file_modes[] = { 0644, 0600, 0755, 0444 };
	static const mode_t directory_modes[] = { 0755, 0700, 0555, 0755, 0750 };
	static const off_t sizes[] = { 0, 0, 7, 100000, LARGE, LARGE };
	const char *file = old_path(w, S_IFREG), *any = old_path(w, 0), *made;
	struct agent *a = &w->agent;

	switch (pick(w, 18)) {
	case 0:
		return agent_do(a, (struct file_change){ CHANGE_SYMLINK, .at.path = new_path(w),
							 .bytes = "/none" });
	case 1:
		return agent_move(a, CHANGE_LINK, file, new_path(w));
	case 2:
		return agent_do(
			a, (struct file_change){ CHANGE_MODE, .at.path = file,
						 .mode = file_modes[pick(w, COUNT(file_modes))] });
	case 3:
		made = old_path(w, S_IFDIR);
		return agent_do(a,
				(struct file_change){
					CHANGE_MODE, .at.path = made,
					.mode = directory_modes[pick(w, COUNT(directory_modes))] });
	case 4:
		return remove_all(w, any);
	case 5:
	case 6:
		return agent_move(a, CHANGE_RENAME, any, pick(w, 2) ? new_path(w) : old_path(w, 0));
	case 7:
		return agent_move(a, CHANGE_EXCHANGE, any, old_path(w, 0));
	case 8:
	case 9:
	case 10:
		return agent_act(a, CHANGE_MKDIR, new_path(w));
	case 11:
		return agent_do(a, (struct file_change){ CHANGE_RESIZE, .at.path = file,
							 .size = sizes[pick(w, COUNT(sizes))] });
	case 12:
		return agent_do(
			a, (struct file_change){ CHANGE_METADATA, .at.path = file, .size = 1000 });
	case 13:
	case 14:
		return write_somewhere(w, file);
	default:
		made = new_path(w);
		return agent_act(a, CHANGE_CREATE, made) < 0 ? -1 : write_somewhere(w, made);
	}
}

/* Takes record. */
static void remember(struct world *w, int64_t id, json_t *record)
{
	assert_int_equal(id, json_array_size(w->records));
	json_array_append_new(w->records, record);
}

static void find_paths(struct world *w)
{
	AUTO_JSON json_t *record = rig_record();
	AUTO_STRV struct strv paths = { 0 };
	const char *path;
	json_t *state;

	json_object_foreach (record, path, state)
		strv_add(&paths, path[1] ? path + 2 : "missing");
	strv_sort(&paths);
	json_array_clear(w->paths);
	for (size_t i = 0; i < paths.count; i++)
		json_array_append_new(w->paths, json_string_nocheck(paths.items[i]));
}

/* Takes args. */
static int64_t roll_back_cleanly(struct world *w, enum job_kind kind, json_t *args)
{
	struct err e = { 0 };
	AUTO_JSON json_t *report = rig_try(&w->rig, kind, args, &e);

	if (!js_bool(report, "authors") || js_int(report, "failed", 0) ||
	    js_int(report, "conflict_count", 0))
		fail_msg("job %d: %s", kind, report ? json_dumps(report, 0) : e.text);
	return js_int(report, "saved", -1);
}

static void roll_back(struct world *w, bool undo)
{
	size_t top = json_array_size(w->undoable) - 1;
	json_int_t id = undo ? json_integer_value(json_array_get(w->undoable, top))
			     : (json_int_t)pick(w, json_array_size(w->records));
	json_t *before = rig_record();
	int64_t saved =
		roll_back_cleanly(w, undo ? JOB_UNDO : JOB_ROLLBACK,
				  json_pack("{sI sb}", "id", id, "everything", !pick(w, 3)));

	remember(w, saved, before);
	rig_expect(json_array_get(w->records, (size_t)id));
	if (undo)
		json_array_remove(w->undoable, top);
	else if (!json_equal(before, json_array_get(w->records, (size_t)id)))
		json_array_append_new(w->undoable, json_integer(saved));
	find_paths(w);
}

static void expect_only_the_agent(struct world *w)
{
	AUTO_JSON json_t *changes =
		rig_try(&w->rig, JOB_CHANGES,
			json_pack("{si}", "from", (int)json_array_size(w->records) - 1),
			&(struct err){ 0 });
	json_t *file;
	size_t i;

	assert_non_null(changes);
	json_array_foreach (json_object_get(changes, "files"), i, file)
		if (!js_is(file, "by", "agent"))
			fail_msg("%s", json_dumps(file, 0));
}

static void agent_alone(struct world *w)
{
	remember(w, rig_run(&w->rig, JOB_CHANGES, NULL, "from"), rig_record());
	for (int i = 0; i < STEPS; i++) {
		size_t roll = pick(w, 1000);

		if (roll < 40)
			remember(w, rig_checkpoint(&w->rig), rig_record());
		else if (roll < 55)
			roll_back(w, false);
		else if (roll < 65 && json_array_size(w->undoable))
			roll_back(w, true);
		else if (roll < 85)
			expect_only_the_agent(w);
		else if (roll < 90)
			rig_close(&w->rig);
		else if (roll < 100)
			agent_restart(&w->agent);
		else
			edit(w);
	}
}

static void for_each_seed(void (*run)(struct world *))
{
	const char *chosen = getenv("BELLGLASS_SEED");
	unsigned long first = chosen ? strtoul(chosen, NULL, 10) : 1;

	for (unsigned long seed = first; seed < first + SEEDS; seed++) {
		struct world w = { .seed = { (unsigned short)seed, 7, 7 },
				   .records = json_array(),
				   .undoable = json_array(),
				   .paths = json_pack("[s]", "missing") };

		print_message("seed %lu\n", seed);
		rig_make(&w.rig);
		w.rig.setup.max_file = 50000;
		agent_make(&w.agent, &w.rig);
		run(&w);
		rig_fsck();
		agent_free(&w.agent);
		rig_remove(&w.rig);
		json_decref(w.records);
		json_decref(w.undoable);
		json_decref(w.paths);
	}
}

static void all_that_the_agent_did_goes_back(void **state)
{
	(void)state;
	for_each_seed(agent_alone);
}

/* A checkpoint that is read long after its moment has the tree of one that was taken then. */
static void late_scans(struct world *w)
{
	for (int round = 0; round < 15; round++) {
		int64_t at_once = rig_checkpoint(&w->rig),
			epoch = log_take_number(w->agent.writer.dir, 0);

		for (int i = 0; i < 40; i++)
			edit(w);
		rig_close(&w->rig);
		int64_t late = rig_run(&w->rig, JOB_CHECKPOINT,
				       json_pack("{sI}", "epoch", (json_int_t)epoch), "id");
		AUTO_JSON json_t *changes = rig_try(
			&w->rig, JOB_CHANGES,
			json_pack("{sI sI}", "from", (json_int_t)at_once, "to", (json_int_t)late),
			&(struct err){ 0 });
		json_t *file;
		size_t i;

		/* A size limit is by place, and a directory that was moved is not read again. */
		assert_non_null(changes);
		json_array_foreach (json_object_get(changes, "files"), i, file)
			if (!js_bool(file, "large"))
				fail_msg("%s", json_dumps(file, 0));
		find_paths(w);
	}
}

static void a_late_scan_is_corrected(void **state)
{
	(void)state;
	for_each_seed(late_scans);
}

/* In each shared file, the even slots are the agent's lines and the odd ones the user's. */
struct texts {
	int slots[FILES][SLOTS];
};

static char *text_of(const int slots[SLOTS])
{
	struct buf text = { 0 };

	for (int i = 0; i < SLOTS; i++)
		buf_printf(&text, "slot %d is %d\nabove %d\nbetween %d\nbelow %d\n", i, slots[i], i,
			   i, i);
	return buf_take(&text);
}

static const char *const shared[FILES] = { "a", "d/b", "node_modules/c", "d/e" };

static void agent_saves(struct world *w, const char *path, const char *text)
{
	struct agent *a = &w->agent;
	size_t how = pick(w, 4);

	if (how == 1)
		agent_act(a, CHANGE_REMOVE, path);
	if (how == 2)
		agent_move(a, CHANGE_RENAME, path, "backup");
	agent_write(a, how == 3 ? "new" : path, text);
	if (how == 2)
		agent_act(a, CHANGE_REMOVE, "backup");
	if (how == 3)
		agent_move(a, CHANGE_RENAME, "new", path);
}

static void user_saves(struct world *w, const char *path, const char *text)
{
	const char *written = pick(w, 2) ? path : "mine";

	agent_rest();
	AUTO_FD int fd = open(written, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

	assert_int_equal(fd_write_all(fd, text, strlen(text)) | rename(written, path), 0);
}

static void expect_texts(const struct texts *model)
{
	for (size_t f = 0; f < FILES; f++) {
		AUTO_FREE char *text = text_of(model->slots[f]);
		AUTO_BUF struct buf found = { 0 };

		assert_int_equal(
			file_read(AT_FDCWD, shared[f], 1 << 20, &found, &(struct err){ 0 }), 0);
		assert_string_equal(found.data, text);
	}
}

static void expect_authors(struct world *w, const struct texts *then, const struct texts *now,
			   int id)
{
	AUTO_JSON json_t *changes =
		rig_try(&w->rig, JOB_CHANGES, json_pack("{si}", "from", id), &(struct err){ 0 });
	json_t *file;
	size_t i;

	json_array_foreach (json_object_get(changes, "files"), i, file)
		for (size_t f = 0; f < FILES; f++) {
			enum author by = BY_NOBODY;

			for (size_t slot = 0; slot < SLOTS; slot++)
				if (then->slots[f][slot] != now->slots[f][slot])
					by |= slot % 2 ? BY_USER : BY_AGENT;
			if (js_is(file, "path", shared[f]))
				assert_string_equal(js_str(file, "by", ""), author_word(by));
		}
}

static void side_by_side(struct world *w)
{
	struct texts now = { 0 }, saved[200] = { 0 };
	int count = 1;

	rig_shell("mkdir d node_modules");
	for (size_t f = 0; f < FILES; f++) {
		AUTO_FREE char *text = text_of(now.slots[f]);

		user_saves(w, shared[f], text);
	}
	rig_run(&w->rig, JOB_OPEN, NULL, "");
	for (int step = 1; step < (int)COUNT(saved); step++) {
		size_t roll = pick(w, 100), f = pick(w, FILES), slot = pick(w, SLOTS);
		int id = (int)pick(w, (size_t)count);

		if (roll < 10) {
			assert_int_equal(rig_checkpoint(&w->rig), count);
			saved[count++] = now;
		} else if (roll < 18) {
			assert_int_equal(
				roll_back_cleanly(w, JOB_ROLLBACK, json_pack("{si}", "id", id)),
				count);
			saved[count++] = now;
			for (size_t i = 0; i < (size_t)FILES * SLOTS; i += 2)
				now.slots[i / SLOTS][i % SLOTS] =
					saved[id].slots[i / SLOTS][i % SLOTS];
			expect_texts(&now);
		} else if (roll < 26) {
			expect_authors(w, &saved[id], &now, id);
		} else {
			now.slots[f][slot] = step;
			AUTO_FREE char *text = text_of(now.slots[f]);

			(slot % 2 ? user_saves : agent_saves)(w, shared[f], text);
		}
	}
}

static void the_agents_lines_go_back_and_the_users_stay(void **state)
{
	(void)state;
	for_each_seed(side_by_side);
}

/* The writer dies after some changes, before it can note how they ended. */
static void dying(struct world *w)
{
	remember(w, rig_run(&w->rig, JOB_CHANGES, NULL, "from"), rig_record());
	for (int round = 0; round < 10; round++) {
		for (int i = 0; i < 40; i++) {
			w->agent.dies = !pick(w, 4);
			edit(w);
		}
		remember(w, rig_checkpoint(&w->rig), rig_record());
		roll_back(w, false);
	}
}

static void a_writer_that_dies_loses_nothing(void **state)
{
	(void)state;
	for_each_seed(dying);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(all_that_the_agent_did_goes_back),
		cmocka_unit_test(a_late_scan_is_corrected),
		cmocka_unit_test(the_agents_lines_go_back_and_the_users_stay),
		cmocka_unit_test(a_writer_that_dies_loses_nothing),
	};

	rig_give_up_root();
	return cmocka_run_group_tests(tests, NULL, NULL);
}

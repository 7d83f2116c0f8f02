/* A worker on a throw-away workspace, and a record of that tree that owes the worker nothing. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>
#include <dirent.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/child.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "session/worker/store/sealing.h"
#include "session/worker/worker.h"

struct rig {
	char top[32];
	json_t *config;
	struct worker *worker;
};

/* Root would pass every test of a read-only directory. */
static inline void rig_give_up_root(void)
{
	if (geteuid() == 0 && (setgid(65534) < 0 || setuid(65534) < 0))
		abort();
	prctl(PR_SET_DUMPABLE, 1); /* The leak checker needs it. */
}

static inline void rig_ignore(UNUSED void *arg, json_t *event)
{
	json_decref(event);
}

/* Makes the directories, and enters the workspace. */
static inline void rig_make(struct rig *r)
{
	*r = (struct rig){ .top = "/tmp/bellglass-rig-XXXXXX" };
	assert_non_null(mkdtemp(r->top));
	assert_int_equal(chdir(r->top) | mkdir("work", 0755) | mkdir("store", 0700) | chdir("work"),
			 0);
	r->config =
		json_pack("{ss+ ss+ ss ss sb si sI sI}", "root", r->top, "/work", "store", r->top,
			  "/store", "session", r->top, "key", "one", "watch", true, "max_size",
			  8 << 20, "keep", (json_int_t)1 << 40, "store_size", (json_int_t)1 << 40);
	setenv("XDG_DATA_HOME", r->top, 1);
	json_object_set_new(r->config, "sealing", sealing_config(&(struct err){ 0 }));
}

static inline void rig_close(struct rig *r)
{
	worker_close(mem_take(&r->worker));
}

static inline void rig_remove(struct rig *r)
{
	rig_close(r);
	js_drop(&r->config);
	assert_int_equal(chdir("/") | file_remove_tree(AT_FDCWD, r->top, &(struct err){ 0 }), 0);
}

/* Takes args. */
static inline json_t *rig_try(struct rig *r, const char *op, json_t *args, struct err *e)
{
	AUTO_JSON json_t *job = args ? args : json_object();

	if (!r->worker)
		r->worker = worker_open(r->config, rig_ignore, NULL, e);
	js_set_text(job, "op", op);
	json_t *reply = r->worker ? worker_run_job(r->worker, job, e) : NULL;

	if (r->worker)
		worker_tidy(r->worker);
	return reply;
}

/* Runs a job that must succeed, and returns a number from its reply. */
static inline int64_t rig_run(struct rig *r, const char *op, json_t *args, const char *wanted)
{
	struct err e = { 0 };
	AUTO_JSON json_t *reply = rig_try(r, op, args, &e);

	if (!reply || js_int(reply, "failed", 0))
		fail_msg("%s: %s", op, reply ? json_dumps(reply, 0) : e.text);
	return js_int(reply, wanted, -1);
}

static inline int64_t rig_checkpoint(struct rig *r)
{
	return rig_run(r, "checkpoint", NULL, "id");
}

static inline int64_t rig_rollback(struct rig *r, int64_t id)
{
	return rig_run(r, "rollback", json_pack("{sI}", "id", (json_int_t)id), "saved");
}

/* Spawned, because a fork is slow under the sanitizers. */
static inline void rig_shell(const char *script)
{
	char *argv[] = { "/bin/sh", "-ec", (char *)script, NULL };
	pid_t pid;

	if (posix_spawn(&pid, argv[0], NULL, NULL, argv, environ) != 0 ||
	    child_wait(pid, 60000) != 0)
		fail_msg("%s", script);
}

static inline void rig_fsck(void)
{
	rig_shell("HOME=/none git -C ../store fsck --strict --no-dangling 2>../said && "
		  "! grep -v ^notice ../said >&2");
}

static inline void rig_record_path(json_t *record, const char *path)
{
	AUTO_BUF struct buf state = { 0 };
	struct stat st;

	assert_int_equal(lstat(path, &st), 0);
	buf_printf(&state, "%o ", st.st_mode);
	if (S_ISREG(st.st_mode))
		assert_int_equal(file_read(AT_FDCWD, path, 1 << 30, &state, &(struct err){ 0 }), 0);
	if (S_ISLNK(st.st_mode))
		buf_resize(&state,
			   state.len + (size_t)readlink(path, buf_reserve(&state, 4096), 4096));
	json_object_set_new_nocheck(record, path, json_stringn_nocheck(state.data, state.len));
	DIR *dir = S_ISDIR(st.st_mode) ? opendir(path) : NULL;

	for (struct dirent *item; dir && (item = readdir(dir));) {
		AUTO_FREE char *below = xasprintf("%s/%s", path, item->d_name);

		if (strcmp(item->d_name, ".") != 0 && strcmp(item->d_name, "..") != 0)
			rig_record_path(record, below);
	}
	if (dir)
		closedir(dir);
}

/* Maps each path, from ".", to its mode and contents. */
static inline json_t *rig_record(void)
{
	json_t *record = json_object();

	rig_record_path(record, ".");
	return record;
}

static inline void rig_expect(json_t *expected)
{
	AUTO_JSON json_t *found = rig_record();
	const char *path;
	json_t *state;

	json_object_foreach (expected, path, state)
		if (!json_equal(state, json_object_get(found, path)))
			fail_msg("%s is %.40s, not %.40s", path, js_str(found, path, "missing"),
				 json_string_value(state));
	json_object_foreach (found, path, state)
		if (!json_object_get(expected, path))
			fail_msg("%s should not be there", path);
}

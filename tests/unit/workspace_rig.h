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
#include "secrets/local_key.h"
#include "session/supervisor/modules/checkpoints/arguments.h"
#include "session/worker/worker.h"

struct rig {
	char top[32];
	char root[40], store[40], real[40];
	struct worker_setup setup;
	struct sealing_config sealing;
	struct worker *worker;
};

/* Root would pass every test of a read-only directory. */
static inline void rig_give_up_root(void)
{
	if (geteuid() == 0 && (setgid(65534) < 0 || setuid(65534) < 0))
		abort();
	prctl(PR_SET_DUMPABLE, 1); /* The leak checker needs it. */
}

static inline void rig_ignore(UNUSED void *arg, UNUSED enum worker_event_kind kind,
			      UNUSED const char *text)
{
}

/* Makes the directories, and enters the workspace. */
static inline void rig_make(struct rig *r)
{
	*r = (struct rig){ .top = "/tmp/bellglass-rig-XXXXXX" };
	assert_non_null(mkdtemp(r->top));
	assert_int_equal(chdir(r->top) | mkdir("work", 0755) | mkdir("store", 0700) | chdir("work"),
			 0);
	snprintf(r->root, sizeof r->root, "%s/work", r->top);
	snprintf(r->store, sizeof r->store, "%s/store", r->top);
	r->setup = (struct worker_setup){ "rig",
					  r->top,
					  r->root,
					  r->real,
					  .store = r->store,
					  .history = "one",
					  .outer = { "", "", "" },
					  .watch = true,
					  .max_file = 8 << 20,
					  .max_store = INT64_MAX,
					  .keep_ms = INT64_C(1) << 40 };
	setenv("XDG_DATA_HOME", r->top, 1);
	r->sealing.key = local_key_load(&(struct err){ 0 });
}

static inline void rig_close(struct rig *r)
{
	worker_close(mem_take(&r->worker));
}

static inline void rig_remove(struct rig *r)
{
	rig_close(r);
	secret_free((struct secret *)r->sealing.key);
	assert_int_equal(chdir("/") | file_remove_tree(AT_FDCWD, r->top, &(struct err){ 0 }), 0);
}

static inline struct worker *rig_open(struct rig *r, struct err *e)
{
	if (!r->worker)
		r->worker = worker_open(&r->setup, &r->sealing, rig_ignore, NULL, e);
	return r->worker;
}

/* Takes args, which go the way that a client's do. They may also have an "epoch". */
static inline json_t *rig_try(struct rig *r, enum job_kind kind, json_t *args, struct err *e)
{
	__attribute__((cleanup(arguments_free))) struct job job = job_of(kind);
	AUTO_BUF struct buf sent = { 0 };
	struct message_fds none = { 0 };

	assert_int_equal(arguments_read(args, &job, e), 0);
	job.reason = kind == JOB_CHECKPOINT ? "manual" : NULL;
	job.epoch = js_int(args, "epoch", -1);
	json_decref(args);
	message_encode(&sent, &none, MESSAGE_AT(job, &job));
	struct reader bytes = { (uint8_t *)sent.data, sent.len, false };

	message_name(&bytes);
	AUTO_MESSAGE struct job *received = message_decode(job_layout(), bytes, &none);
	json_t *reply = rig_open(r, e) ? worker_run_job(r->worker, received, e) : NULL;

	if (r->worker)
		worker_tidy(r->worker);
	return reply;
}

/* Runs a job that must succeed, and returns a number from its reply. */
static inline int64_t rig_run(struct rig *r, enum job_kind kind, json_t *args, const char *wanted)
{
	struct err e = { 0 };
	AUTO_JSON json_t *reply = rig_try(r, kind, args, &e);

	if (!reply || js_int(reply, "failed", 0))
		fail_msg("job %d: %s", kind, reply ? json_dumps(reply, 0) : e.text);
	return js_int(reply, wanted, -1);
}

static inline int64_t rig_checkpoint(struct rig *r)
{
	return rig_run(r, JOB_CHECKPOINT, NULL, "id");
}

static inline int64_t rig_rollback(struct rig *r, int64_t id)
{
	return rig_run(r, JOB_ROLLBACK, json_pack("{sI}", "id", (json_int_t)id), "saved");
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

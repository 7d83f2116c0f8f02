#include "session/supervisor/modules/checkpoints/memory.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "session/supervisor/modules/checkpoints/state.h"

/* -1 names the one that waits for its checkpoint. */
static char *path_of(const struct session *s, int64_t id)
{
	return xasprintf("%s/memory.%" PRId64, s->plan.scratch, id);
}

static int open_saved(const struct session *s, int64_t id)
{
	AUTO_FREE char *path = path_of(s, id);

	return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static void drop_unkept(const struct session *s)
{
	AUTO_FREE char *path = path_of(s, -1);

	file_remove_tree(AT_FDCWD, path, &(struct err){ 0 });
}

static void on_saved(void *op, const struct err *why)
{
	if (why)
		drop_unkept(((struct operation *)op)->session);
	operation_frozen(op, why);
}

void memory_save(struct operation *op, operation_step *next)
{
	struct session *s = op->session;
	AUTO_FREE char *path = s->box ? path_of(s, -1) : NULL;
	AUTO_FD int dir = path && mkdir(path, 0700) == 0 ? open_saved(s, -1) : -1;

	op->next = next;
	if (dir >= 0) {
		sandbox_save(s->box, dir, on_saved, op);
		return;
	}
	if (path)
		err_set(&op->error, errno, "make %s", path);
	else
		err_set(&op->error, 0, "the session has ended, so it has no memory to save");
	next(op);
}

void memory_keep(struct operation *op)
{
	struct session *s = op->session;
	AUTO_FREE char *from = path_of(s, -1), *to = path_of(s, js_int(op->reply, "id", 0));

	if (!operation_failed(op) && !s->checkpoints->frozen)
		err_set(&op->error, 0,
			"it has the files but not the processes, which had to run "
			"again first; raise checkpoint.timeout");
	if (!operation_failed(op) && rename(from, to) < 0)
		err_set(&op->error, errno, "keep the processes");
	drop_unkept(s);
}

bool memory_exists(const struct session *s, int64_t id)
{
	AUTO_FD int dir = s->box && id >= 0 ? open_saved(s, id) : -1;

	return dir >= 0;
}

static void end_with_note(struct operation *op, const char *note)
{
	json_array_append_new(json_object_get(op->reply, "notes"), js_text(note));
	operation_end(op);
}

static void on_restored(void *arg, const struct err *why)
{
	struct operation *op = arg;
	AUTO_FREE char *failure =
		why ? xasprintf("the processes could not go back, and run on: %s", why->text)
		    : NULL;

	if (why)
		js_set_int(op->reply, "failed", 1);
	end_with_note(op,
		      why ? failure : "the processes went back too; undo brings back only files");
}

void memory_roll_back(struct operation *op)
{
	struct session *s = op->session;
	const struct job *job = &op->job;
	AUTO_FD int dir = s->box && job->kind == JOB_ROLLBACK ? open_saved(s, job->id) : -1;

	if (operation_failed(op) || dir < 0)
		operation_end(op);
	else if (job->paths.count || job->keep_git || job->keep_outside ||
		 js_int(op->reply, "failed", 0))
		end_with_note(op, "the processes run on, because not every file goes back");
	else if (job->dry_run)
		end_with_note(op, "the processes go back too, and those started since end; "
				  "undo brings back only files");
	else if (!s->checkpoints->frozen)
		on_restored(op,
			    &(struct err){ 0, "the files took longer than checkpoint.timeout" });
	else
		sandbox_restore(s->box, dir, on_restored, op);
}

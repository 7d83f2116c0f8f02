#include "session/supervisor/modules/checkpoints/memory.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"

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

int memory_save(struct session *s, sandbox_done *done, void *arg, struct err *e)
{
	if (!s->box)
		return err_set(e, 0, "the session has ended, so it has no memory to save");
	AUTO_FREE char *path = path_of(s, -1);

	if (mkdir(path, 0700) < 0)
		return errno == EEXIST ? err_set(e, 0, "its memory is being saved already")
				       : err_set(e, errno, "make %s", path);
	AUTO_FD int dir = open_saved(s, -1);

	sandbox_save(s->box, dir, done, arg);
	return 0;
}

void memory_keep(struct session *s, int64_t id)
{
	AUTO_FREE char *from = path_of(s, -1), *to = path_of(s, id);

	if (id < 0 || rename(from, to) < 0)
		file_remove_tree(AT_FDCWD, from, &(struct err){ 0 });
}

bool memory_exists(const struct session *s, int64_t id)
{
	AUTO_FD int dir = s->box && id >= 0 ? open_saved(s, id) : -1;

	return dir >= 0;
}

void memory_rolled_back(json_t *report, const struct err *why)
{
	AUTO_FREE char *text =
		why ? xasprintf("the processes could not go back, and run on: %s", why->text)
		    : xstrdup("the processes went back too; undo brings back only files");

	json_array_append_new(json_object_get(report, "notes"), js_text(text));
	if (why)
		js_set_int(report, "failed", 1);
}

static bool restore(struct session *s, int64_t id, sandbox_done *done, void *arg)
{
	AUTO_FD int dir = open_saved(s, id);

	sandbox_restore(s->box, dir, done, arg);
	return true;
}

bool memory_roll_back(struct session *s, const json_t *args, json_t *report, sandbox_done *done,
		      void *arg)
{
	json_t *notes = json_object_get(report, "notes");
	int64_t id = js_int(report, "id", -1);

	if (id != js_int(args, "id", -1) || !memory_exists(s, id))
		return false;
	if (json_array_size(json_object_get(args, "paths")) || js_bool(args, "keep_git") ||
	    js_bool(args, "keep_outside") || js_int(report, "failed", 0))
		json_array_append_new(
			notes,
			json_string("the processes run on, because not every file goes back"));
	else if (js_bool(args, "dry_run"))
		json_array_append_new(
			notes,
			json_string("the processes go back too, and those started since end; "
				    "undo brings back only files"));
	else
		return restore(s, id, done, arg);
	return false;
}

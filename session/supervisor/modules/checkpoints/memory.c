#include "session/supervisor/modules/checkpoints/memory.h"

#include <event2/event.h>
#include <fcntl.h>
#include <sodium.h>

#include "backends/probe/measurement.h"
#include "backends/sandbox/saved.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "secrets/seal.h"
#include "session/records/memories.h"
#include "session/supervisor/modules/checkpoints/state.h"
#include "session/supervisor/modules/egress/gate.h"

static void drop_saved(struct operation *op)
{
	saved_free(mem_take(&op->saved));
}

static void on_saved(void *op, const struct err *why)
{
	if (why)
		drop_saved(op);
	operation_frozen(op, why);
}

void memory_save(struct operation *op, operation_step *next)
{
	struct session *s = op->session;

	op->next = next;
	if (!s->box)
		err_set(&op->error, 0, "the session has ended, so it has no memory to save");
	else if (!sandbox_measurement(s->box)->saves_memory)
		err_set(&op->error, 0, "the %s row saves files only, not memory",
			backend_name(s->row));
	else
		op->saved = saved_new(&s->plan, &op->error);
	if (!op->saved) {
		next(op);
		return;
	}
	op->saved->hang_up = s->plan.network ? gate_hang_up : NULL;
	op->saved->arg = s->egress;
	sandbox_save(s->box, op->saved, on_saved, op);
}

static int write_draft(struct operation *op, json_t *state, struct err *e)
{
	AUTO_FD int draft = openat(op->session->dir, MEMORIES_DRAFT, O_RDONLY | O_CLOEXEC);
	AUTO_FD int image = openat(draft, MEMORIES_IMAGE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	uint8_t key[SAVED_KEY_SIZE];

	if (image < 0)
		return err_set(e, errno, "make the memory image");
	randombytes_buf(key, sizeof key);
	AUTO_FREE char *text = seal_encode(key, sizeof key);

	js_set_text(state, "key", text);
	if (saved_seal(op->saved, image, key, e) < 0 || saved_wait(op->saved, e) < 0)
		return -1;
	return memories_save(draft, MEMORIES_STATE, state, e);
}

/* On the sandbox's coroutine, so the session may end during any wait here. */
static int seal(void *arg, struct err *e)
{
	struct operation *op = arg;
	struct session *s = op->session;
	int64_t id = js_int(op->reply, "id", 0);
	AUTO_JSON json_t *state =
		json_pack("{so so}", "sandbox", sandbox_describe(s->box, s->agent), "lineage",
			  json_copy(s->checkpoints->lineage));

	FOREACH_MODULE (module, s)
		if (module->remember)
			module->remember(s, state);
	if (file_remove_tree(s->dir, MEMORIES_DRAFT, e) < 0 ||
	    file_make_dirs(s->dir, MEMORIES_DRAFT, 0700, e) < 0 || write_draft(op, state, e) < 0 ||
	    memories_commit(s->dir, id, e) < 0) {
		file_remove_tree(s->dir, MEMORIES_DRAFT, &(struct err){ 0 });
		return -1;
	}
	return 0;
}

static void on_sealed(void *op, const struct err *why)
{
	drop_saved(op);
	operation_continue(op, why);
}

void memory_keep(struct operation *op, operation_step *next)
{
	struct session *s = op->session;

	op->next = next;
	if (!operation_failed(op) && (!s->checkpoints->frozen || !s->box))
		err_set(&op->error, 0,
			"it has the files but not the processes, which had to run "
			"again first; raise checkpoint.timeout");
	if (operation_failed(op)) {
		on_sealed(op, NULL);
		return;
	}
	event_del(s->checkpoints->freeze_timer);
	json_array_append(s->checkpoints->lineage, json_object_get(op->reply, "id"));
	sandbox_work(s->box, seal, on_sealed, op);
}

bool memory_exists(const struct session *s, int64_t id)
{
	AUTO_FD int dir = memories_open(s->dir, id);

	return dir >= 0;
}

static json_t *load_state(const struct session *s, int64_t id, struct err *e)
{
	AUTO_FD int dir = memories_open(s->dir, id);

	if (dir >= 0)
		return memories_load(dir, MEMORIES_STATE, e);
	saved_refuse(e, "it is missing");
	return NULL;
}

struct saved *memory_open(const struct session *s, int64_t id, json_t **state, struct err *e)
{
	AUTO_FD int dir = memories_open(s->dir, id);
	AUTO_FD int image = openat(dir, MEMORIES_IMAGE, O_RDONLY | O_CLOEXEC);
	uint8_t key[SAVED_KEY_SIZE];

	if (!(*state = load_state(s, id, e)))
		return NULL;
	if (image < 0 || !seal_decode(js_str(*state, "key", NULL), key, sizeof key)) {
		saved_refuse(e, "it is damaged");
		return NULL;
	}
	struct saved *saved = saved_new(&s->plan, e);

	if (!saved || saved_unseal(saved, image, key, e) < 0) {
		saved_free(saved);
		return NULL;
	}
	saved->state = json_object_get(*state, "sandbox");
	return saved;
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
		why ? xasprintf("the processes could not go back from the memory image: %s",
				why->text)
		    : NULL;

	drop_saved(op);
	if (why)
		js_set_int(op->reply, "failed", 1);
	end_with_note(op,
		      why ? failure : "the processes went back too; undo brings back only files");
}

static void restore_in_place(struct operation *op)
{
	struct session *s = op->session;
	AUTO_JSON json_t *state = NULL;
	struct err why = { 0, "the files took longer than checkpoint.timeout" };

	if (s->checkpoints->frozen && (op->saved = memory_open(s, op->job.id, &state, &why))) {
		op->saved->state = NULL;
		sandbox_restore(s->box, op->saved, on_restored, op);
	} else {
		on_restored(op, &why);
	}
}

static bool in_lineage(const struct session *s, int64_t id)
{
	const json_t *each;
	size_t i;

	json_array_foreach (s->checkpoints->lineage, i, each)
		if (s->box && json_integer_value(each) == id)
			return true;
	return false;
}

/* Memory of another run has its own CA, tasks and addresses, which only a new start can take up. */
static void restore_at_waking(struct operation *op)
{
	struct session *s = op->session;
	struct err why;
	AUTO_JSON json_t *state = load_state(s, op->job.id, &why);

	if (state && !json_object_get(json_object_get(state, "sandbox"), "agent")) {
		end_with_note(op, "only the files go back: a headless run's pipes end with it");
	} else if (s->box) {
		end_with_note(op, "the processes run on; for those of that earlier run, stop the "
				  "session and roll back again");
	} else if (op->job.dry_run) {
		end_with_note(op, "the session will go on with that checkpoint's processes");
	} else if (!state ||
		   memories_mark(s->dir, s->record,
				 json_pack("{sI sb sb}", "checkpoint", (json_int_t)op->job.id,
					   "lasting", true, "headless", js_bool(state, "headless")),
				 &why) < 0) {
		on_restored(op, &why);
	} else {
		end_with_note(op, "the session is hibernated with that checkpoint's processes; "
				  "`bellglass resume` goes on from there");
	}
}

void memory_roll_back(struct operation *op)
{
	struct session *s = op->session;
	const struct job *job = &op->job;

	if (operation_failed(op) || job->kind != JOB_ROLLBACK || !memory_exists(s, job->id))
		operation_end(op);
	else if (job->paths.count || job->keep_git || job->keep_outside ||
		 js_int(op->reply, "failed", 0))
		end_with_note(op, s->box ? "the processes run on, because not every file goes back"
					 : "the processes stay behind, because not every file "
					   "goes back");
	else if (!in_lineage(s, job->id))
		restore_at_waking(op);
	else if (job->dry_run)
		end_with_note(op, "the processes go back too, and those started since end; "
				  "undo brings back only files");
	else
		restore_in_place(op);
}

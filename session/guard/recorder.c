/*
 * Its config is {dir, key, unsaved}. It sends {read} when there is news in the list of reads, and
 * not again before it gets {seen}. It sends {stuck, size, error} each time that a change has to
 * wait because it cannot be saved, and gets {retry}, or {allowed, always} for all that wait.
 */
#include "session/guard/recorder.h"

#include <fcntl.h>

#include "base/fd.h"
#include "base/mem.h"
#include "secrets/local_key.h"
#include "session/guard/masks/masks.h"
#include "session/guard/record/log_writer.h"
#include "session/guard/record/reads.h"

struct recorder {
	const struct guard_context *context;
	struct secret *key; /* NULL for a tree that is not recorded. */
	struct log_writer writer;
	struct reads reads;
	bool told, unsaved;
	json_t *answers; /* By path: null while it waits, then whether it may go on unsaved. */
};

static bool is_secret(void *arg, const struct file_ref *file)
{
	return masks_cover(((struct recorder *)arg)->context->masks, file);
}

static void keep_alive(void *arg)
{
	context_busy(((struct recorder *)arg)->context);
}

struct recorder *recorder_new(const struct guard_context *c, struct err *e)
{
	const json_t *config = json_object_get(c->config, "record");
	AUTO_FREE char *path = js_bytes(json_object_get(config, "dir"));
	struct recorder *r = xcalloc(1, sizeof *r);

	r->context = c;
	r->writer.dir = -1;
	if (!path)
		return r;
	r->key = local_key_import(json_object_get(config, "key"), e);
	r->writer = (struct log_writer){ .root = c->root,
					 .dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
					 .key = r->key,
					 .is_secret = is_secret,
					 .busy = keep_alive,
					 .arg = r };
	r->reads.dir = r->writer.dir;
	r->unsaved = js_bool(config, "unsaved");
	r->answers = json_object();
	if (r->writer.dir < 0)
		err_set(e, errno, "open %s", path);
	else if (r->key)
		return r;
	recorder_free(r);
	return NULL;
}

void recorder_free(struct recorder *r)
{
	if (!r)
		return;
	log_writer_free(&r->writer);
	reads_free(&r->reads);
	fd_drop(&r->writer.dir);
	secret_free(r->key);
	json_decref(r->answers);
	free(r);
}

void recorder_receive(struct recorder *r, const json_t *message)
{
	json_t *allowed = json_object_get(message, "allowed"), *answer;
	const char *path;

	if (js_bool(message, "seen")) {
		r->told = false;
		return;
	}
	r->unsaved |= js_bool(message, "always");
	json_object_foreach (r->answers, path, answer)
		if (allowed && json_is_null(answer))
			json_object_set_nocheck(r->answers, path, allowed);
	context_retry(r->context);
}

static int ask(struct recorder *r, const char *path, const struct file_change *change, int error)
{
	const struct file_ref *lost = change->at.st.st_mode ? &change->at : &change->from;

	json_object_set_new_nocheck(r->answers, path, json_null());
	context_send(r->context, "record",
		     json_pack("{so sI si}", "stuck", js_text(path), "size",
			       (json_int_t)(S_ISREG(lost->st.st_mode) ? lost->st.st_size : 0),
			       "error", error));
	return GUARD_WAIT;
}

int recorder_begin(struct recorder *r, const struct file_change *change)
{
	if (!r->key)
		return GUARD_GO;
	const char *path = change->at.path ? change->at.path : "a removed file";
	const json_t *answer = json_object_get(r->answers, path);
	bool refused = json_is_false(answer), allowed = json_is_true(answer);
	int error = log_begin(&r->writer, change, r->unsaved || allowed);

	/* Where not even the log has room, the leave lasts, or each write would ask again. */
	if (answer && (!allowed || r->writer.noted))
		json_object_del(r->answers, path);
	if (!error)
		return GUARD_GO;
	return refused ? error : ask(r, path, change, error);
}

void recorder_end(struct recorder *r, const struct file_change *change, int error)
{
	if (r->key)
		log_end(&r->writer, change, error);
}

void recorder_opened(struct recorder *r, const char *path)
{
	if (!r->key || !reads_add(&r->reads, path) || r->told)
		return;
	r->told = true;
	context_send(r->context, "record", json_pack("{sb}", "read", true));
}

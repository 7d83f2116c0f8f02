#include "session/guard/recorder.h"

#include <fcntl.h>

#include "base/fd.h"
#include "base/mem.h"
#include "session/guard/masks/masks.h"
#include "session/guard/record/log_writer.h"
#include "session/guard/record/reads.h"

enum answer { UNASKED, ASKED, ALLOWED, REFUSED };

struct recorder {
	const struct guard_context *context;
	struct secret *key; /* NULL for a tree that is not recorded. */
	struct log_writer writer;
	struct reads reads;
	bool told, unsaved;
	struct dict answers; /* By path: whether it may be changed unsaved. */
};

static bool is_secret(void *arg, const struct file_ref *file)
{
	return masks_cover(((struct recorder *)arg)->context->masks, file);
}

static void keep_alive(void *arg)
{
	context_busy(((struct recorder *)arg)->context);
}

struct recorder *recorder_new(const struct guard_context *c, struct record_setup *setup,
			      struct err *e)
{
	AUTO_FREE struct recorder *r = xcalloc(1, sizeof *r);

	r->context = c;
	if (!setup)
		return mem_take(&r);
	AUTO_FD int key = fd_take(&setup->key.fd);

	r->reads.dir = open(setup->dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (r->reads.dir < 0)
		err_set(e, errno, "open %s", setup->dir);
	if (r->reads.dir < 0 || !(r->key = secret_read(key, "the local key", SECRET_MAX, e)))
		return NULL;
	r->unsaved = setup->unsaved;
	r->writer = (struct log_writer){ .root = c->root,
					 .dir = r->reads.dir,
					 .key = r->key,
					 .is_secret = is_secret,
					 .busy = keep_alive,
					 .arg = r,
					 .of_git = setup->of_git };
	return mem_take(&r);
}

void recorder_seen(struct recorder *r)
{
	r->told = false;
}

void recorder_answer(struct recorder *r, const struct record_answer *given)
{
	r->unsaved |= given && given->always;
	DICT_FOREACH (answer, &r->answers)
		if (given && answer->number == ASKED)
			answer->number = given->allowed ? ALLOWED : REFUSED;
	r->context->hooks.retry(r->context->hooks.arg);
}

static int ask(struct recorder *r, const char *path, const struct file_change *change, int error)
{
	const struct file_ref *lost = change->at.st.st_mode ? &change->at : &change->from;

	dict_add(&r->answers, path)->number = ASKED;
	channel_send(r->context->channel,
		     MESSAGE(record_stuck, path, S_ISREG(lost->st.st_mode) ? lost->st.st_size : 0,
			     error));
	return GUARD_WAIT;
}

int recorder_begin(struct recorder *r, const struct file_change *change)
{
	if (!r->key)
		return GUARD_GO;
	const char *path = change->at.path ? change->at.path : "a removed file";
	int64_t answer = dict_number(&r->answers, path);
	bool refused = answer == REFUSED, allowed = answer == ALLOWED;
	int error = log_begin(&r->writer, change, r->unsaved || allowed);

	/* Where not even the log has room, the leave lasts, or each write would ask again. */
	if (answer && (!allowed || r->writer.noted))
		dict_remove(&r->answers, path);
	if (!error)
		return GUARD_GO;
	return refused ? error : ask(r, path, change, error);
}

void recorder_end(struct recorder *r, const struct file_change *change, int error)
{
	if (r->key)
		log_end(&r->writer, change, error);
}

void recorder_note_read(struct recorder *r, const char *path)
{
	if (!r->key || r->writer.of_git || !reads_add(&r->reads, path) || r->told)
		return;
	r->told = true;
	channel_send(r->context->channel, MESSAGE(record_read, 0));
}

#include <string.h>

#include "backends/linux/watch.h"
#include "backends/sandbox/guest_channel.h"
#include "base/fd.h"
#include "base/mem.h"

static void add_texts(struct buf *out, char *const texts[])
{
	uint32_t count = 0;

	while (texts && texts[count])
		count++;
	wire_number(out, count);
	for (uint32_t i = 0; i < count; i++)
		wire_text(out, texts[i]);
}

static void describe(struct sandbox *box, const struct task_spec *spec, struct buf *out)
{
	wire_number(out, spec->terminal);
	wire_number(out, spec->rows);
	wire_number(out, spec->cols);
	wire_text(out, box->plan->workspace);
	add_texts(out, spec->argv);
	add_texts(out, box->env.items);
}

static int explain(const struct sandbox *box, const char *program, struct answer *answer,
		   int *status, struct err *e)
{
	if (!reader_u32(&answer->body))
		return err_set(e, answer->error, "start %.200s in %s", program,
			       box->plan->workspace);
	*status = answer->error == ENOENT ? 127 : 126;
	if (answer->error != ENOENT || strchr(program, '/'))
		return err_set(e, answer->error, "%.200s", program);
	err_set(e, 0, "%.200s: command not found", program);
	e->code = ENOENT;
	return -1;
}

static int take_ends(struct sandbox *box, bool terminal, struct answer *answer, struct task_io *io,
		     struct err *e)
{
	size_t ends = terminal ? 1 : 3;

	if (answer->fd_count < ends)
		return err_set(e, EMFILE, "connect to a program in the sandbox");
	if (terminal) {
		io->terminal = fd_take(&answer->fds[0]);
	} else {
		io->in = fd_take(&answer->fds[0]);
		io->out = fd_take(&answer->fds[1]);
		io->err = fd_take(&answer->fds[2]);
	}
	if (box->watch && answer->fd_count > ends)
		watch_add(box->watch, fd_take(&answer->fds[ends]));
	return 0;
}

static int spawn(struct task *task, const struct task_spec *spec, struct task_io *io, int *status,
		 struct err *e)
{
	AUTO_ANSWER struct answer answer = { .id = task->id };
	AUTO_BUF struct buf body = { 0 };

	describe(task->box, spec, &body);
	if (body.len > FRAME_MAX) {
		*status = 126;
		return err_set(e, E2BIG, "%.200s", spec->argv[0]);
	}
	if (guest_channel_call(task->box, FRAME_SPAWN, &body, GUEST_CHANNEL_PATIENCE_MS, &answer,
			       e) < 0)
		return -1;
	if (answer.error)
		return explain(task->box, spec->argv[0], &answer, status, e);
	return take_ends(task->box, spec->terminal, &answer, io, e);
}

struct task *task_start(struct sandbox *box, const struct task_spec *spec, struct task_io *io,
			int *status, struct err *e)
{
	*io = (struct task_io){ -1, -1, -1, -1 };
	*status = 125;
	if (box->freezes) {
		err_set(e, EBUSY, "start a program during a checkpoint");
		return NULL;
	}
	sandbox_settle(box);
	struct task *task = xcalloc(1, sizeof *task);

	*task = (struct task){ .box = box,
			       .id = ++box->guest_channel->last_id,
			       .status = -1,
			       .done = spec->done,
			       .arg = spec->arg };
	/* Listed first, since its end may come in the same read as its start. */
	LIST_INSERT_HEAD(&box->guest_channel->tasks, task, entry);
	box->used = true;
	if (spawn(task, spec, io, status, e) == 0)
		return task;
	LIST_REMOVE(task, entry);
	free(task);
	return NULL;
}

void task_resize(struct task *task, unsigned short rows, unsigned short cols)
{
	AUTO_BUF struct buf body = { 0 };

	wire_number(&body, rows);
	wire_number(&body, cols);
	link_send(task->box->guest_channel->link, FRAME_RESIZE, task->id, &body);
}

void task_signal(struct task *task, int signo)
{
	AUTO_BUF struct buf body = { 0 };

	wire_number(&body, (uint32_t)signo);
	link_send(task->box->guest_channel->link, FRAME_SIGNAL, task->id, &body);
}

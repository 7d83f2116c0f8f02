#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "backends/linux/cgroup.h"
#include "backends/probe/probe.h"
#include "backends/sandbox/freezer.h"
#include "backends/sandbox/namespaces.h"
#include "backends/sandbox/private.h"
#include "backends/sandbox/runaway.h"
#include "backends/sandbox/watch.h"
#include "base/child.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"

enum { LOG_MAX = 1 << 20, QUOTE_MAX = 400, REAPING_MS = 3000 };

/* Sealed at a fixed size, so that a chatty engine cannot fill the memory. */
static int open_log(struct sandbox *box, struct err *e)
{
	box->log = memfd_create("engine-log", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (box->log < 0 || ftruncate(box->log, LOG_MAX) < 0 ||
	    fcntl(box->log, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK) < 0)
		return err_set(e, errno, "make the engine's log");
	return 0;
}

/* A guest kernel's panic says more than the registers that follow it. */
int sandbox_quote_log(const struct sandbox *box, struct err *e)
{
	off_t end = lseek(box->log, 0, SEEK_CUR);
	AUTO_FREE char *text = xcalloc(1, LOG_MAX + 1);

	if (end <= 0 || pread(box->log, text, end < LOG_MAX ? (size_t)end : LOG_MAX, 0) <= 0)
		return -1;
	size_t size = strlen(text);
	char *quote = strstr(text, "Kernel panic");

	if (quote)
		quote[strcspn(quote, "\r\n")] = '\0';
	else
		quote = text + (size > QUOTE_MAX ? size - QUOTE_MAX : 0);
	for (char *c = quote; (c = strpbrk(c, "\r\n"));)
		*c = ' ';
	return err_hint(e, "the engine said: %s", text_trim(quote));
}

void sandbox_clear_log(const struct sandbox *box)
{
	fallocate(box->log, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, LOG_MAX);
	lseek(box->log, 0, SEEK_SET);
}

static int greet(struct sandbox *box, struct err *e)
{
	struct guest_hello hello = { .confining = { box->filter.data, box->filter.len } };
	const struct buf *watching = watch_filter(box->watch);

	if (watching)
		hello.watching = (struct bytes){ watching->data, watching->len };
	AUTO_MESSAGE struct guest_outcome *got = guest_channel_await(
		box, MESSAGE_AT(guest_hello, &hello), guest_outcome_layout, box->boot_ms, e);

	if (got && got->error)
		return err_set(
			e, got->error,
			"load the system call filter (the kernel needs CONFIG_SECCOMP_FILTER)");
	return got ? 0 : -1;
}

/* Where there is no cgroup to be had, the session goes without. */
static void try_defaults(struct sandbox *box, struct limits rest)
{
	const struct default_limits *defaults = &box->plan->defaults;
	int64_t pids = box->row->cgroup_limits & LIMIT_PIDS && !rest.pids ? defaults->pids : 0;
	int64_t memory =
		box->row->cgroup_limits & LIMIT_MEMORY && !rest.memory ? defaults->memory : 0;

	rest.pids += pids;
	rest.memory += memory;
	if (pids || memory)
		box->cgroup = cgroup_new(&rest, box->plan->workspace, &(struct err){ 0 });
	if (box->cgroup) {
		box->limits.pids += pids;
		box->limits.memory += memory;
	}
}

static int apply_limits(struct sandbox *box, struct err *e)
{
	unsigned own = box->row->own_limits;
	const struct limits *all = &box->plan->limits;
	struct limits rest = {
		.memory = own & LIMIT_MEMORY ? 0 : all->memory,
		.millicores = own & LIMIT_CPUS ? 0 : all->millicores,
		.pids = own & LIMIT_PIDS ? 0 : all->pids,
		.io = own & LIMIT_IO ? 0 : all->io,
	};
	bool wanted = rest.memory || rest.millicores || rest.pids || rest.io;

	box->limits = *all;
	try_defaults(box, rest);
	if (wanted && !box->cgroup)
		box->cgroup = cgroup_new(&rest, box->plan->workspace, e);
	return wanted && !box->cgroup ? -1 : 0;
}

static int measure(struct sandbox *box, struct err *e)
{
	struct probe_subject subject = { box->plan, box->guest_channel->channel,
					 box->subject ? box->subject : box->pid,
					 box->listeners.count > 0, box->node };

	if (greet(box, e) < 0)
		return -1;
	if (probe_measure(&subject, NAMESPACES_START_MS, &box->measured, e) < 0)
		return guest_channel_explain(box, NAMESPACES_START_MS, e);
	return 0;
}

static int bring_up(struct sandbox *box, struct err *e)
{
	int64_t began = clock_ms();

	if (box->plan->image && !box->row->takes_image)
		return err_set(e, 0,
			       "it has no root filesystem of its own, so it takes no --image");
	if (box->plan->saved && saved_begin(box, e) < 0)
		return -1;
	if (open_log(box, e) < 0 || apply_limits(box, e) < 0 || box->row->start(box, e) < 0)
		return -1;
	if (box->watched && !box->watch && !(box->watch = watch_new(box, e)))
		return -1;
	if (!box->plan->saved && measure(box, e) < 0)
		return -1;
	box->measured.engine = box->engine;
	box->measured.emulated = box->emulated;
	box->measured.saves_memory = box->row->save != NULL;
	box->measured.start_ms = clock_ms() - began;
	return runaway_begin(box, e);
}

struct sandbox *sandbox_start(const struct backend_ops *row, const struct launch *plan,
			      struct event_base *loop, const struct sandbox_hooks *hooks,
			      struct err *e)
{
	struct sandbox *box = xcalloc(1, sizeof *box);

	*box = (struct sandbox){ .row = row,
				 .plan = plan,
				 .loop = loop,
				 .hooks = *hooks,
				 .log = -1,
				 .boot_ms = NAMESPACES_START_MS };
	TAILQ_INIT(&box->changes);
	TAILQ_INIT(&box->requests);
	TAILQ_INIT(&box->forwards);
	for (size_t i = 0; i < plan->env.count; i++)
		strv_add(&box->env, plan->env.items[i]);
	if (bring_up(box, e) == 0)
		return box;
	sandbox_destroy(box);
	if (e->code != ESTALE)
		err_wrap(e, "row %s", row->name);
	return NULL;
}

void sandbox_end_init(struct sandbox *box, bool reaper)
{
	/* In a cgroup the reaper may be frozen, and the cgroup's end kills its tasks anyway. */
	reaper &= !box->cgroup;
	if (box->pid > 0 && (!reaper || child_wait(box->pid, REAPING_MS) < 0))
		child_kill(box->pid);
	box->pid = 0;
}

void sandbox_destroy(struct sandbox *box)
{
	if (!box)
		return;
	box->ending = true;
	request_end_all(box);
	change_end_all(box);
	if (box->used)
		change_settle(box, MOMENT_ENDING, &(struct err){ 0 });
	runaway_free(mem_take(&box->runaway));
	freezer_free(box);
	/* An init that is no pid 1 takes the end of its channel as the order to end its tasks. */
	guest_channel_free(mem_take(&box->guest_channel));
	box->row->stop(box);
	cgroup_free(box->cgroup);
	sandbox_answer_nesting(box, false);
	watch_free(box->watch);
	listeners_close(&box->listeners);
	fd_drop(&box->log);
	task_free_all(box);
	forwards_free_all(box);
	probe_free(&box->measured);
	buf_free(&box->ports);
	strv_free(&box->replay_served);
	strv_free(&box->replay_copied);
	buf_free(&box->filter);
	strv_free(&box->env);
	strv_free(&box->bound);
	free(box->engine);
	free(box);
}

void sandbox_forget(struct sandbox *box, const void *arg)
{
	struct request *r;
	struct change *c;

	if (!box)
		return;
	TAILQ_FOREACH (r, &box->requests, entry)
		if (r->arg == arg)
			memset(&r->done, 0, sizeof r->done);
	TAILQ_FOREACH (c, &box->changes, entry)
		if (c->arg == arg)
			c->done = NULL;
}

const struct measurement *sandbox_measurement(const struct sandbox *box)
{
	return &box->measured;
}

const struct limits *sandbox_limits(const struct sandbox *box)
{
	return &box->limits;
}

size_t sandbox_listeners(const struct sandbox *box, const struct listener **out)
{
	*out = box->listeners.items;
	return box->listeners.count;
}

void sandbox_processes(const struct sandbox *box, struct pids *out)
{
	pids_add(out, box->pid);
	process_tree_descendants(box->pid, out);
}

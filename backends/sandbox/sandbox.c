#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "backends/linux/cgroup.h"
#include "backends/linux/freezer.h"
#include "backends/linux/watch.h"
#include "backends/probe/probe.h"
#include "backends/sandbox/guest_channel.h"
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
	AUTO_ANSWER struct answer answer = { 0 };
	AUTO_BUF struct buf body = { 0 };
	const struct buf *watching = watch_filter(box->watch);

	wire_number(&body, GUEST_VERSION);
	wire_field(&body, box->filter.data, box->filter.len);
	wire_field(&body, watching ? watching->data : NULL, watching ? watching->len : 0);
	if (guest_channel_call(box, FRAME_HELLO, &body, box->boot_ms, &answer, e) < 0)
		return -1;
	if (answer.error == EPROTONOSUPPORT)
		return err_set(e, 0, "bellglass-init is from another version; reinstall bellglass");
	if (answer.error)
		return err_set(
			e, answer.error,
			"load the system call filter (the kernel needs CONFIG_SECCOMP_FILTER)");
	return 0;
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

	if (!rest.memory && !rest.millicores && !rest.pids && !rest.io)
		return 0;
	box->cgroup = cgroup_new(&rest, box->plan->workspace, e);
	return box->cgroup ? 0 : -1;
}

static int bring_up(struct sandbox *box, struct err *e)
{
	int64_t began = clock_ms();

	if (box->plan->image && !box->row->takes_image)
		return err_set(e, 0,
			       "it has no root filesystem of its own, so it takes no --image");
	if (open_log(box, e) < 0 || apply_limits(box, e) < 0 || box->row->start(box, e) < 0)
		return -1;
	if (box->watched && !(box->watch = watch_new(box, e)))
		return -1;
	if (greet(box, e) < 0)
		return -1;
	box->measured = probe_measure(box, e);
	if (!box->measured)
		return -1;
	js_set_int(box->measured, "start_ms", clock_ms() - began);
	js_set_text(box->measured, "snapshots", box->row->save ? "memory" : "files");
	return 0;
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
				 .boot_ms = GUEST_CHANNEL_PATIENCE_MS };
	for (size_t i = 0; i < plan->env.count; i++)
		strv_add(&box->env, plan->env.items[i]);
	if (bring_up(box, e) == 0)
		return box;
	sandbox_destroy(box);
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

static int settle(struct sandbox *box, enum sandbox_moment moment, struct err *e)
{
	return box->hooks.settle ? box->hooks.settle(box->hooks.arg, moment, e) : 0;
}

void sandbox_destroy(struct sandbox *box)
{
	if (!box)
		return;
	if (box->used)
		settle(box, MOMENT_ENDING, &(struct err){ 0 });
	freezer_free(box);
	/* An init that is no pid 1 takes the end of its link as the order to end its tasks. */
	guest_channel_free(mem_take(&box->guest_channel));
	box->row->stop(box);
	cgroup_free(box->cgroup);
	watch_free(box->watch);
	listeners_close(&box->listeners);
	fd_drop(&box->log);
	json_decref(box->measured);
	buf_free(&box->filter);
	strv_free(&box->env);
	free(box->engine);
	free(box);
}

json_t *sandbox_measured(const struct sandbox *box)
{
	return box->measured;
}

size_t sandbox_listeners(const struct sandbox *box, const struct listener **out)
{
	*out = box->listeners.items;
	return box->listeners.count;
}

void sandbox_settle(struct sandbox *box)
{
	struct err ignored;

	if (box->row->settle)
		box->row->settle(box);
	settle(box, MOMENT_TASK, &ignored);
}

int sandbox_freeze(struct sandbox *box, struct err *e)
{
	/* Until its first task, nothing in a sandbox writes. */
	if (box->used && !box->frozen) {
		if (box->row->freeze(box, e) < 0)
			return err_wrap(e, "freeze the sandbox");
		box->frozen = true;
	}
	if (box->freezes++ || settle(box, MOMENT_FROZEN, e) == 0)
		return 0;
	sandbox_thaw(box);
	return -1;
}

void sandbox_thaw(struct sandbox *box)
{
	struct err e;

	if (!box->freezes || --box->freezes)
		return;
	settle(box, MOMENT_THAWING, &e);
	if (box->frozen)
		box->row->thaw(box);
	box->frozen = false;
	if (box->guest_channel->hushed && guest_channel_wake(box, &e) < 0)
		guest_channel_fail(box, &e);
}

int sandbox_can_save(struct sandbox *box, struct err *e)
{
	if (!box->row->save)
		return err_set(e, 0, "the %s row saves files only, not memory", box->row->name);
	return box->row->can_save(box, e);
}

/* As sandbox_freeze, with the guest's link silent. On failure the sandbox runs on. */
static int freeze_hushed(struct sandbox *box, struct err *e)
{
	struct err ignored;

	box->used = true;
	if (guest_channel_hush(box, e) == 0 && sandbox_freeze(box, e) == 0)
		return 0;
	guest_channel_wake(box, &ignored);
	return -1;
}

int sandbox_save(struct sandbox *box, int dir, struct err *e)
{
	if (box->freezes)
		return err_set(e, EBUSY, "save the sandbox during another checkpoint");
	if (sandbox_can_save(box, e) < 0 || freeze_hushed(box, e) < 0)
		return -1;
	if (box->row->save(box, dir, e) == 0)
		return 0;
	sandbox_thaw(box);
	return err_wrap(e, "save the sandbox's memory");
}

int sandbox_restore(struct sandbox *box, int dir, struct err *e)
{
	if (!box->row->restore)
		return sandbox_can_save(box, e);
	if (!box->frozen)
		return err_set(e, 0, "restore a sandbox that is not frozen");
	if (settle(box, MOMENT_THAWING, e) < 0 || box->row->restore(box, dir, e) < 0)
		return err_wrap(e, "restore the sandbox's memory");
	return 0;
}

void sandbox_processes(const struct sandbox *box, struct pids *out)
{
	pids_add(out, box->pid);
	process_tree_descendants(box->pid, out);
}

void sandbox_pids(struct sandbox *box, json_t *out)
{
	AUTO_PIDS struct pids all = { 0 };

	sandbox_processes(box, &all);
	for (size_t i = 0; i < all.count; i++)
		json_array_append_new(out, json_integer(all.items[i]));
}

/* The module that puts a guard in front of each tree. */
#include <assert.h>
#include <errno.h>
#include <string.h>
#include <strings.h>

#include "base/mem.h"
#include "session/config/transport.h"
#include "session/fileserver/messages.h"
#include "session/overlay/overlay.h"
#include "session/supervisor/modules/guard/private.h"

/* One moment, for all the trees. */
struct barrier {
	size_t left;
	struct err failure;
	sandbox_done *done;
	void *arg;
};

bool guarded_wanted(const struct session *s)
{
	return s->row && backend_contains(s->row) && !(s->plan.weaken & WEAKEN_WORKSPACE);
}

void guarded_add_rule(struct session *s, const struct guard_rule *rule)
{
	size_t count = 0;

	if (!s->guarded)
		s->guarded = xcalloc(1, sizeof *s->guarded);
	while (s->guarded->rules[count])
		count++;
	assert(count < GUARD_RULES_MAX);
	s->guarded->rules[count] = rule;
}

void guarded_add_overlay(struct session *s, const char *root, int mount)
{
	struct guarded *all = s->guarded;

	assert(all && all->overlay_count < OVERLAYS_MAX);
	all->overlays[all->overlay_count].root = root;
	all->overlays[all->overlay_count++].mount = mount;
}

char *guarded_top(const struct guarded_tree *t)
{
	return t->overlay < 0 ? xstrdup(t->root) : overlay_path(t->overlay);
}

struct guarded_tree *guarded_at(const struct session *s, size_t index)
{
	return s->guarded && index < s->guarded->count ? s->guarded->trees[index] : NULL;
}

char *guarded_path(const struct guarded_tree *t, const char *below)
{
	return t->workspace ? xstrdup(below) : xasprintf("%s/%s", t->target, below);
}

static void on_tree_settled(void *arg, const struct err *why)
{
	struct barrier *b = arg;

	if (why)
		b->failure = *why;
	if (--b->left)
		return;
	b->done(b->arg, *b->failure.text ? &b->failure : NULL);
	free(b);
}

static void settle(void *session, enum sandbox_moment moment, sandbox_done *done, void *arg)
{
	struct barrier *b =
		xmemdup(&(struct barrier){ .left = 1, .done = done, .arg = arg }, sizeof *b);
	struct guarded_tree *t;

	for (size_t i = 0; (t = guarded_at(session, i)); i++) {
		if (!t->process || t->arrival || t->withdrawn ||
		    (moment == MOMENT_ENDING && t->process->transport->ends_late))
			continue;
		b->left++;
		guard_process_settle(t, moment, on_tree_settled, b);
		/* The event loop has ended by then. */
		while (moment == MOMENT_ENDING && !STAILQ_EMPTY(&t->process->settlings))
			helper_pump(t->process->helper, -1);
	}
	on_tree_settled(b, NULL);
}

bool guarded_waiting(const struct session *s)
{
	const struct guarded_tree *t;

	for (size_t i = 0; (t = guarded_at(s, i)); i++)
		if (t->process && t->process->waiting)
			return true;
	return false;
}

void guarded_refuse_waiting(struct session *s)
{
	struct guarded_tree *t;

	for (size_t i = 0; (t = guarded_at(s, i)); i++)
		if (t->process && t->process->waiting)
			guarded_send(t, MESSAGE(fileserver_refuse, 0));
}

static int prepare(struct session *s, struct err *e)
{
	struct guarded_tree *t;

	s->hooks.settle = settle;
	if (!guarded_wanted(s))
		return 0;
	bool served = strcmp(transport_choose(s->row, s->settings, e), "served") == 0;
	const struct transport *transport = served ? &served_transport : &synced_transport;

	if (!served && !strcasecmp(settings_text(s->settings, "sandbox.transport"), "served"))
		return err_wrap(e, "the workspace cannot be served");
	s->plan.transport = transport->name;
	trees_plan(s);
	for (size_t i = 0; (t = guarded_at(s, i)); i++)
		if (guard_process_open(t, transport, trees_mount(&s->plan, t), e) < 0)
			return -1;
	return 0;
}

static int start(struct session *s, struct err *e)
{
	struct guarded_tree *t;

	for (size_t i = 0; (t = guarded_at(s, i)); i++)
		if (t->process->transport->start && t->process->transport->start(t, e) < 0)
			return err_wrap(e, "guard %s", t->target);
	return 0;
}

static void stop(struct session *s)
{
	for (size_t i = s->guarded ? s->guarded->count : 0; i-- > 0;) {
		struct guarded_tree *t = guarded_at(s, i);

		arrival_ready(t, &(struct err){ ECANCELED, "the session has ended" });
		if (t->process)
			t->process->transport->close(t);
		free(mem_take(&t->process));
	}
}

static void close_module(struct session *s)
{
	struct guarded_tree *t;

	stop(s);
	for (size_t i = 0; (t = guarded_at(s, i)); i++) {
		free(t->root);
		free(t->target);
		strv_free(&t->hidden);
		strv_free(&t->read_only);
		free(t);
	}
	if (s->guarded)
		free(s->guarded->trees);
	free(mem_take(&s->guarded));
}

const struct module guard_module = {
	.prepare = prepare,
	.start = start,
	.sandbox_gone = stop,
	.close = close_module,
};

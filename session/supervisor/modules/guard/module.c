/* The module that puts a guard in front of each tree, and talks to the processes that run them. */
#include <string.h>
#include <strings.h>

#include "base/fd.h"
#include "base/mem.h"
#include "session/config/transport.h"
#include "session/supervisor/modules/guard/served.h"
#include "session/supervisor/modules/guard/trees.h"

static const struct guard_rule *const rules[] = { &masks_rule, &holds_rule, &record_rule };

bool guarded_wanted(const struct session *s)
{
	return s->row && backend_contains(s->row) && !(s->plan.weaken & WEAKEN_WORKSPACE);
}

struct guarded_tree *guarded_at(const struct session *s, size_t index)
{
	return s->guarded && index < s->guarded->count ? &s->guarded->trees[index] : NULL;
}

json_t *guarded_config(struct guarded_tree *t, struct err *e)
{
	AUTO_JSON json_t *config =
		json_pack("{so so sb sb so so s[] s[]}", "root", js_text(t->root), "target",
			  js_text(t->target), "writable", t->writable, "workspace", t->workspace,
			  "hidden", js_texts(t->hidden.items), "read_only",
			  js_texts(t->read_only.items), "may_read", "may_write");

	for (size_t i = 0; i < COUNT(rules); i++)
		if (rules[i]->configure(t, config, e) < 0)
			return NULL;
	return json_incref(config);
}

static void on_message(void *arg, struct jsonl_message *m)
{
	struct guarded_tree *t = arg;

	if (json_object_get(m->body, "reply")) {
		if (js_int(m->body, "reply", 0) == t->last_call && !t->reply)
			t->reply = json_incref(m->body);
		return;
	}
	for (size_t i = 0; i < COUNT(rules); i++)
		if (js_is(m->body, "rule", rules[i]->name))
			rules[i]->message(t, m->body);
	if (!json_object_get(m->body, "rule"))
		t->transport->message(t, m->body);
}

static void on_closed(void *arg)
{
	struct guarded_tree *t = arg;

	jsonl_free(mem_take(&t->channel));
	t->last_call++; /* Nobody will answer the last one. */
	t->transport->lost(t);
}

void guarded_attach(struct guarded_tree *t, int sock)
{
	static const struct jsonl_handlers handlers = { .message = on_message,
							.closed = on_closed };

	jsonl_free(t->channel);
	t->channel = jsonl_new(t->session->loop, sock, &handlers, t);
}

void guarded_send(struct guarded_tree *t, const char *rule, json_t *body)
{
	if (rule)
		js_set_text(body, "rule", rule);
	if (t->channel)
		jsonl_send(t->channel, body);
	else
		json_decref(body);
}

json_t *guarded_call(struct guarded_tree *t, const char *rule, json_t *body, int patience_ms,
		     struct err *e)
{
	int64_t call = ++t->last_call;

	js_set_int(body, "call", call);
	guarded_send(t, rule, body);
	while (!t->reply && t->channel && t->last_call == call)
		if (jsonl_pump(t->channel, patience_ms) < 0)
			break;
	if (t->reply)
		return mem_take(&t->reply);
	t->last_call++;
	err_set(e, 0, "the process that guards %s did not answer", t->target);
	return NULL;
}

int guarded_settle(void *session, enum sandbox_moment moment, struct err *e)
{
	const struct guarded *all = ((struct session *)session)->guarded;
	int result = 0;

	for (size_t i = 0; all && i < all->opened; i++)
		if (all->trees[i].transport->settle(&all->trees[i], moment, e) < 0)
			result = -1;
	return result;
}

bool guarded_waiting(const struct session *s)
{
	const struct guarded_tree *t;

	for (size_t i = 0; (t = guarded_at(s, i)); i++)
		if (served_waiting(t))
			return true;
	return false;
}

void guarded_refuse_waiting(struct session *s)
{
	struct guarded_tree *t;

	for (size_t i = 0; (t = guarded_at(s, i)); i++)
		if (served_waiting(t))
			served_refuse_waiting(t);
}

static void on_moment(void *session, enum sandbox_moment moment, sandbox_done *done, void *arg)
{
	struct err e;

	done(arg, guarded_settle(session, moment, &e) < 0 ? &e : NULL);
}

static int prepare(struct session *s, struct err *e)
{
	s->hooks.settle = on_moment;
	if (!guarded_wanted(s))
		return 0;
	bool served = strcmp(transport_choose(s->row, s->settings, e), "served") == 0;
	const struct transport *transport = served ? &served_transport : &synced_transport;

	if (!served && !strcasecmp(settings_text(s->settings, "sandbox.transport"), "served"))
		return err_wrap(e, "the workspace cannot be served");
	struct guarded *all = s->guarded = xcalloc(1, sizeof *all);

	s->plan.transport = transport->name;
	trees_plan(s, all);
	while (all->opened < all->count) {
		struct guarded_tree *t = &all->trees[all->opened++];

		t->transport = transport;
		if (t->transport->open(t, trees_mount(t), e) < 0)
			return err_wrap(e, "guard %s", t->target);
	}
	return 0;
}

static int start(struct session *s, struct err *e)
{
	struct guarded_tree *t;

	for (size_t i = 0; (t = guarded_at(s, i)); i++)
		if (t->transport->start(t, e) < 0)
			return err_wrap(e, "guard %s", t->target);
	return 0;
}

static void guarded_stop(struct session *s)
{
	while (s->guarded && s->guarded->opened) {
		struct guarded_tree *t = &s->guarded->trees[--s->guarded->opened];

		t->transport->close(t);
		jsonl_free(mem_take(&t->channel));
	}
}

static void close_module(struct session *s)
{
	struct guarded_tree *t;

	guarded_stop(s);
	for (size_t i = 0; (t = guarded_at(s, i)); i++) {
		free(t->root);
		free(t->target);
		strv_free(&t->hidden);
		strv_free(&t->read_only);
		json_decref(t->reply);
	}
	if (s->guarded)
		free(s->guarded->trees);
	free(mem_take(&s->guarded));
}

const struct module guard_module = {
	.name = "guard",
	.prepare = prepare,
	.start = start,
	.sandbox_gone = guarded_stop,
	.close = close_module,
};

/* The supervisor's side of the holds: it asks the user, and remembers for a guard that restarts. */
#include <string.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "session/guard/holds/hold_request.h"
#include "session/supervisor/core/journal.h"
#include "session/supervisor/modules/approvals/ask.h"
#include "session/supervisor/modules/guard/guarded.h"
#include "session/supervisor/modules/holds/beside.h"
#include "session/supervisor/modules/holds/holds_host.h"

enum {
	OPEN_MAX = 16,
	REMEMBERED_MAX = 50000,
	REFUSALS_MAX = 100,
	DIGEST_LENGTH = 64,
	TEXT_MAX = 1024
};

struct question {
	LIST_ENTRY(question) link;
	struct guarded_tree *tree;
	json_t *body;
};

struct holding {
	LIST_HEAD(, question) open;
	json_t *known, *answers; /* As the guard has them. */
	json_t *refusals;        /* Those that the user has been told of. */
	int64_t started;
	struct beside beside;
};

static int configure(struct guarded_tree *t, json_t *config, UNUSED struct err *e)
{
	const struct holding *h = t->session->holding;
	json_t *own = t->writable ? holds_host_describe(t, json_object_get(config, "may_read"))
				  : json_object();

	js_set_int(own, "started", h->started);
	json_object_set(own, "known", h->known);
	json_object_set(own, "answers", h->answers);
	json_object_set_new(config, "holds", own);
	return 0;
}

static void remember(json_t *set, const char *digest, const char *value)
{
	if (digest && strlen(digest) == DIGEST_LENGTH && json_object_size(set) < REMEMBERED_MAX)
		js_set_text(set, digest, value);
}

static void remember_findings(struct holding *h, const json_t *body)
{
	const json_t *digest;
	size_t i;

	json_array_foreach (json_object_get(body, "findings"), i, digest)
		remember(h->known, json_string_value(digest), NULL);
}

static void reply(struct guarded_tree *t, const json_t *body, const struct ask_answer *answer)
{
	struct holding *h = t->session->holding;
	const char *id = js_str(body, "id", "");
	const char *word = answer->unanswered ? "unanswered"
			   : answer->allowed  ? "allowed"
					      : "denied";
	json_t *message = json_pack("{ss ss ss}", "event", "answer", "id", id, "answer", word);

	if (!answer->unanswered)
		remember(h->answers, id, word);
	if (answer->allowed) {
		remember_findings(h, body);
		json_object_set(message, "findings", json_object_get(body, "findings"));
	}
	guarded_send(t, "holds", message);
}

static void release(struct question *q)
{
	LIST_REMOVE(q, link);
	json_decref(q->body);
	free(q);
}

static void on_answer(void *arg, const struct ask_answer *answer)
{
	struct question *q = arg;

	reply(q->tree, q->body, answer);
	release(q);
}

static char *capped(const json_t *body, const char *key)
{
	AUTO_FREE char *text = js_bytes(json_object_get(body, key));

	return xstrndup(text ? text : "", TEXT_MAX);
}

/* From the workspace if it is that tree's, else in full. */
static char *path_of(const struct guarded_tree *t, const json_t *body)
{
	AUTO_FREE char *path = capped(body, "path");

	return t->workspace ? mem_take(&path) : xasprintf("%s/%s", t->target, path);
}

static void ask(struct question *q, const char *diff)
{
	AUTO_FREE char *path = path_of(q->tree, q->body), *shown = text_escaped(path);
	AUTO_FREE char *why = capped(q->body, "why");
	AUTO_FREE char *action = xasprintf(
		"the write to %s, which could make git run code on your host (%s)", shown, why);
	AUTO_FREE char *text = xasprintf(
		"the sandbox wants to write %s, which could make git run code on your host (%s)",
		shown, why);

	ask_user(q->tree->session, &(struct ask){ .kind = "write",
						  .subject = path,
						  .id = js_str(q->body, "id", ""),
						  .text = text,
						  .action = action,
						  .diff = diff,
						  .flag = "an approval, with --unanswered hold,",
						  .answered = on_answer,
						  .arg = q });
}

static void on_ask(struct guarded_tree *t, json_t *body)
{
	struct holding *h = t->session->holding;
	AUTO_FREE char *diff = js_bytes(json_object_get(body, "diff"));
	const char *id = js_str(body, "id", "");
	struct question *q;
	size_t open = 0;

	/* A guard that has restarted asks again. */
	LIST_FOREACH (q, &h->open, link) {
		if (q->tree == t && js_is(q->body, "id", id))
			return;
		open++;
	}
	if (open >= OPEN_MAX || !diff || strlen(diff) > HOLD_DIFF_MAX ||
	    strlen(id) != DIGEST_LENGTH) {
		reply(t, body, &(struct ask_answer){ .unanswered = true });
		return;
	}
	q = xmemdup(&(struct question){ .tree = t, .body = json_incref(body) }, sizeof *q);
	LIST_INSERT_HEAD(&h->open, q, link);
	ask(q, diff);
}

static void on_refused(struct guarded_tree *t, const json_t *body)
{
	json_t *told = t->session->holding->refusals;
	AUTO_FREE char *path = path_of(t, body), *why = capped(body, "why");
	AUTO_FREE char *sentence = xasprintf("refused the write to %s: %s", path, why);
	AUTO_FREE char *shown = text_escaped(sentence);

	if (json_object_get(told, shown) || json_object_size(told) >= REFUSALS_MAX)
		return;
	json_object_set_new_nocheck(told, shown, json_null());
	journal_add(t->session, "write",
		    json_pack("{so ss so}", "path", js_text(path), "verdict", "denied", "reason",
			      js_text(why)));
	session_notice(t->session, "%s", shown);
}

static void on_read(struct guarded_tree *t, const json_t *body)
{
	AUTO_FREE char *path = js_bytes(json_object_get(body, "path"));
	json_t *file = holds_host_file(path ? path : "");

	js_set_text(file, "event", "file");
	js_set_int(file, "stamp", js_int(body, "stamp", 0));
	guarded_send(t, "holds", file);
}

static void on_message(struct guarded_tree *t, json_t *body)
{
	if (js_is(body, "event", "ask"))
		on_ask(t, body);
	else if (js_is(body, "event", "known"))
		remember_findings(t->session->holding, body);
	else if (js_is(body, "event", "refused"))
		on_refused(t, body);
	else if (js_is(body, "event", "read"))
		on_read(t, body);
}

const struct guard_rule holds_rule = { "holds", configure, on_message };

static int prepare(struct session *s, struct err *e)
{
	struct holding *h = s->holding = xcalloc(1, sizeof *h);

	*h = (struct holding){ .known = json_object(),
			       .answers = json_object(),
			       .refusals = json_object(),
			       .started = clock_wall_ms() };
	return backend_contains(s->row) ? beside_plan(s, &h->beside, e) : 0;
}

static void withdraw_all(struct session *s)
{
	for (struct question *q = LIST_FIRST(&s->holding->open), *next; q; q = next) {
		next = LIST_NEXT(q, link);
		ask_withdraw(s, q);
		release(q);
	}
}

static void finish(struct session *s, json_t *summary)
{
	if (!s->holding)
		return;
	withdraw_all(s);
	beside_report(s, &s->holding->beside, summary);
}

static void close_module(struct session *s)
{
	if (!s->holding)
		return;
	withdraw_all(s);
	json_decref(s->holding->known);
	json_decref(s->holding->answers);
	json_decref(s->holding->refusals);
	beside_free(&s->holding->beside);
	free(mem_take(&s->holding));
}

const struct module holds_module = {
	.name = "holds",
	.prepare = prepare,
	.finish = finish,
	.close = close_module,
};

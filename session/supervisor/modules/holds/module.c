/* The supervisor's side of the holds: it asks the user, and remembers for a guard that restarts. */
#include <string.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/dict.h"
#include "base/mem.h"
#include "base/text.h"
#include "session/supervisor/core/journal.h"
#include "session/supervisor/modules/approvals/ask.h"
#include "session/supervisor/modules/guard/guarded.h"
#include "session/supervisor/modules/holds/beside.h"
#include "session/supervisor/modules/holds/holds_host.h"

enum { OPEN_MAX = 16, REMEMBERED_MAX = 50000, REFUSALS_MAX = 100, TEXT_MAX = 1024 };

struct question {
	LIST_ENTRY(question) link;
	struct guarded_tree *tree;
	struct hold_request *request;
};

struct holding {
	LIST_HEAD(, question) open;
	struct dict known;           /* The findings, as keys. */
	struct strv allowed, denied; /* The ids of requests. */
	struct strv refusals;        /* Those that the user has been told of. */
	int64_t started;
	struct beside beside;
};

static int set_up(struct guarded_tree *t, UNUSED struct err *e)
{
	const struct holding *h = t->session->holding;
	AUTO_STRV struct strv known = { 0 };

	DICT_FOREACH (digest, &h->known)
		strv_add(&known, digest->key);
	if (t->writable)
		holds_host_set_up(t, (struct holds_setup){ .started = h->started,
							   .known = known,
							   .allowed = h->allowed,
							   .denied = h->denied });
	else
		guarded_send(t, MESSAGE(holds_setup, 0));
	return 0;
}

static void remember_findings(struct holding *h, const struct strv *findings)
{
	for (size_t i = 0; i < findings->count && h->known.count < REMEMBERED_MAX; i++)
		if (strlen(findings->items[i]) == HOLD_DIGEST_LENGTH)
			dict_add(&h->known, findings->items[i]);
}

static void release(struct question *q)
{
	LIST_REMOVE(q, link);
	message_free(q->request);
	free(q);
}

static void on_answer(void *arg, const struct ask_answer *given)
{
	struct question *q = arg;
	struct holding *h = q->tree->session->holding;
	struct strv *answered = given->allowed ? &h->allowed : &h->denied;
	struct hold_answer answer = { .id = q->request->id, .state = HOLD_UNANSWERED };

	if (!given->unanswered)
		answer.state = given->allowed ? HOLD_ALLOWED : HOLD_DENIED;
	if (!given->unanswered && answered->count < REMEMBERED_MAX)
		strv_add(answered, answer.id);
	if (given->allowed)
		answer.findings = q->request->findings;
	remember_findings(h, &answer.findings);
	guarded_send(q->tree, MESSAGE_AT(hold_answer, &answer));
	release(q);
}

static char *path_of(const struct guarded_tree *t, const char *given)
{
	AUTO_FREE char *path = xstrndup(given, TEXT_MAX);

	return guarded_path(t, path);
}

static void ask(struct question *q)
{
	AUTO_FREE char *path = path_of(q->tree, q->request->path), *shown = text_escaped(path);
	AUTO_FREE char *why = xstrndup(q->request->why, TEXT_MAX);
	AUTO_FREE char *action = xasprintf(
		"the write to %s, which could make git run code on your host (%s)", shown, why);
	AUTO_FREE char *text = xasprintf(
		"the sandbox wants to write %s, which could make git run code on your host (%s)",
		shown, why);

	ask_user(q->tree->session, &(struct ask){ .kind = "write",
						  .subject = path,
						  .id = q->request->id,
						  .text = text,
						  .action = action,
						  .diff = q->request->diff,
						  .flag = "an approval, with --unanswered hold,",
						  .answered = on_answer,
						  .arg = q });
}

static void on_request(void *arg, struct message *m)
{
	struct guarded_tree *t = arg;
	struct holding *h = t->session->holding;
	const char *id = ((struct hold_request *)m->body)->id;
	struct question *q;
	size_t open = 0;

	/* A guard that has restarted asks again. */
	LIST_FOREACH (q, &h->open, link) {
		if (q->tree == t && strcmp(q->request->id, id) == 0)
			return;
		open++;
	}
	if (open >= OPEN_MAX || strlen(id) != HOLD_DIGEST_LENGTH) {
		guarded_send(t, MESSAGE(hold_answer, .id = id, .state = HOLD_UNANSWERED));
		return;
	}
	q = xmemdup(&(struct question){ .tree = t, .request = mem_take(&m->body) }, sizeof *q);
	LIST_INSERT_HEAD(&h->open, q, link);
	ask(q);
}

static void on_known(void *t, struct message *m)
{
	remember_findings(((struct guarded_tree *)t)->session->holding,
			  &((struct hold_known *)m->body)->findings);
}

static void on_refusal(void *arg, struct message *m)
{
	const struct guarded_tree *t = arg;
	const struct hold_refusal *refusal = m->body;
	struct strv *told = &t->session->holding->refusals;
	AUTO_FREE char *path = path_of(t, refusal->path), *why = xstrndup(refusal->why, TEXT_MAX);
	AUTO_FREE char *sentence = xasprintf("refused the write to %s: %s", path, why);
	AUTO_FREE char *shown = text_escaped(sentence);

	if (told->count >= REFUSALS_MAX || strv_has(told, shown))
		return;
	strv_add(told, shown);
	journal_add(t->session, "write",
		    json_pack("{so ss so}", "path", js_text(path), "verdict", "denied", "reason",
			      js_text(why)));
	session_notice(t->session, "%s", shown);
}

static void on_read(void *t, struct message *m)
{
	const struct hold_read *read = m->body;
	AUTO_FREE char *text = holds_host_read(read->path);

	guarded_send(t, MESSAGE(hold_host_file, (char *)read->path, read->stamp, text));
}

static int prepare(struct session *s, struct err *e)
{
	static const struct handler handlers[] = { { hold_request_layout, on_request },
						   { hold_known_layout, on_known },
						   { hold_refusal_layout, on_refusal },
						   { hold_read_layout, on_read },
						   { 0 } };
	static const struct guard_rule rule = { set_up, handlers };
	struct holding *h = s->holding = xcalloc(1, sizeof *h);

	h->started = clock_wall_ms();
	guarded_add_rule(s, &rule);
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
	dict_free(&s->holding->known);
	strv_free(&s->holding->allowed);
	strv_free(&s->holding->denied);
	strv_free(&s->holding->refusals);
	beside_free(&s->holding->beside);
	free(mem_take(&s->holding));
}

const struct module holds_module = {
	.prepare = prepare,
	.finish = finish,
	.close = close_module,
};

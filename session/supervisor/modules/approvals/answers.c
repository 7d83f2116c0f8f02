#include "session/supervisor/modules/approvals/answers.h"

#include <event2/event.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/timer.h"
#include "secrets/passphrase.h"
#include "secrets/secret_job.h"
#include "secrets/unlock.h"
#include "session/config/schema.h"
#include "session/grants/edits.h"
#include "session/grants/policy.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/core/journal.h"
#include "session/supervisor/modules/approvals/requests.h"

enum { JOB_MS = 60000, LOCK_MS = 5000, RETRY_MS = 20 };

/* A call that changes the grants. It may wait for a job, and for the project's lock. */
struct change {
	LIST_ENTRY(change) link;
	struct approvals *ap;
	struct call *call;
	json_t *args;
	struct strv rules; /* What a grant's rule expands to. */
	json_t *(*make)(struct change *c, struct err *e);
	struct secret_job *job;
	struct event *retry;
	int tries;
};

static void watch_expiry(struct approvals *ap)
{
	int64_t at = grants_next_expiry(ap->grants), now = clock_wall_ms();

	if (at)
		timer_start(ap->expiry, at > now ? at - now + 1 : 1);
	else
		evtimer_del(ap->expiry);
}

static void apply_changes(struct approvals *ap)
{
	watch_expiry(ap);
	control_changed(ap->s, "grants");
	if (ap->grants_changed)
		ap->grants_changed(ap->s);
	requests_review(ap);
}

void answers_refresh(struct approvals *ap)
{
	if (grants_refresh(ap->grants))
		apply_changes(ap);
}

static void on_expiry(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
	answers_refresh(arg);
	watch_expiry(arg);
}

void answers_use(struct approvals *ap, const struct grant *grant)
{
	struct err e;

	if (grant->scope != SCOPE_ONCE)
		return;
	grants_remove(ap->grants, grant->id.text, &e);
	control_changed(ap->s, "grants");
}

void answers_open(struct approvals *ap)
{
	ap->expiry = evtimer_new(ap->s->loop, on_expiry, ap);
	watch_expiry(ap);
}

static void finish_call(struct call *call, json_t *result, const struct err *e)
{
	if (result)
		call_reply(call, result);
	else
		call_fail(call, e);
}

static void release(struct change *c)
{
	LIST_REMOVE(c, link);
	event_free(c->retry);
	json_decref(c->args);
	strv_free(&c->rules);
	free(c);
}

static void fail(struct change *c, const struct err *e)
{
	call_fail(c->call, e);
	release(c);
}

void answers_close(struct approvals *ap)
{
	for (struct change *c = LIST_FIRST(&ap->changes), *next; c; c = next) {
		next = LIST_NEXT(c, link);
		secret_job_cancel(c->job);
		fail(c, &(struct err){ 0, "the session has ended" });
	}
	event_free(ap->expiry);
}

static void try_change(UNUSED evutil_socket_t fd, UNUSED short what, void *arg)
{
	struct change *c = arg;
	struct err e = { 0 };

	answers_refresh(c->ap);
	json_t *result = c->make(c, &e);
	bool busy = !result && e.code == EWOULDBLOCK;

	apply_changes(c->ap);
	if (busy && ++c->tries < LOCK_MS / RETRY_MS) {
		timer_start(c->retry, RETRY_MS);
		return;
	}
	if (busy)
		err_set(&e, 0,
			"another bellglass has the stored grants locked; let it go on, and try "
			"again");
	finish_call(c->call, result, &e);
	release(c);
}

static struct change *change_new(struct session *s, struct call *call, json_t *args,
				 json_t *(*make)(struct change *c, struct err *e))
{
	struct change *c = xcalloc(1, sizeof *c);

	*c = (struct change){
		.ap = s->approvals, .call = call, .args = json_incref(args), .make = make
	};
	c->retry = evtimer_new(s->loop, try_change, c);
	LIST_INSERT_HEAD(&c->ap->changes, c, link);
	return c;
}

static void start_job(struct change *c, struct secret_job_spec spec)
{
	struct err e;

	spec.input = spec.arg = c;
	spec.timeout_ms = JOB_MS;
	if (!(c->job = secret_job_start(c->ap->s->loop, &spec, &e)))
		fail(c, &e);
}

static struct item *find_answerable(struct approvals *ap, const json_t *args,
				    const struct grant *answer, struct err *e)
{
	bool allow = answer->verdict == VERDICT_ALLOW;
	long long id = js_int(args, "id", 0);
	struct item *item = egress_log_find(ap, id);

	if (!item)
		err_set(e, 0, "there is no request %lld; `bellglass pending %s` lists them", id,
			ap->s->name);
	else if (item->state != ITEM_PENDING && !item->remember)
		err_set(e, 0, "no answer applies to %s: %s", item->subject,
			item->reason ? item->reason : "it is not waiting");
	else if (item->state == (allow ? ITEM_ALLOWED : ITEM_DENIED) &&
		 answer->scope != SCOPE_ALWAYS)
		err_set(e, 0, "%s is %s already", item->subject, allow ? "allowed" : "denied");
	else if (allow && !strcmp(item->query.kind, "path") &&
		 (answer->scope == SCOPE_ONCE || answer->expires))
		err_set(e, 0, "a path cannot be taken back, so allow it for the session or always");
	else if (!item->remember && answer->scope == SCOPE_ALWAYS)
		err_set(e, 0, "%s can only be answered once each time", item->subject);
	else if (item->state != ITEM_PENDING && !allow && answer->scope == SCOPE_ONCE)
		err_set(e, 0, "%s is not waiting, so deny it for the session", item->subject);
	else
		return item;
	return NULL;
}

/* Fills in what the grant is about. False if no rule can say it. */
static bool aim(struct grant *model, const struct item *item)
{
	const struct query *q = &item->query;

	model->kind = strcmp(q->kind, "dns") ? q->kind : "net";
	model->subject = q->subject;
	return (q->subject && strcmp(q->kind, "secret") != 0) || rule_of(&q->target, &model->rule);
}

/* An answer takes back its opposite. But deny wins, so a wider denial must be revoked by name. */
static int clear_the_way(struct approvals *ap, const struct grant *model, const struct item *item,
			 struct err *e)
{
	struct query q = { model->kind, model->subject, item->query.target };
	struct decision d;

	while (model->verdict == VERDICT_ALLOW &&
	       (d = grants_decide(ap->grants, &q)).verdict == VERDICT_DENY) {
		AUTO_FREE char *cited = grant_cite(d.by);

		if (d.by->scope == SCOPE_CONFIG || !grant_same_target(d.by, model))
			return err_set(
				e, 0, "the rule %s denies it, and deny wins; revoke grant %s first",
				cited, d.by->id.text);
		if (grants_remove(ap->grants, d.by->id.text, e) < 0)
			return -1;
	}
	return 0;
}

/* The key that the user gave the agent itself has nothing to do with one project. */
static bool is_for_every_project(const struct session *s, const struct grant *model)
{
	if (model->scope != SCOPE_ALWAYS || model->verdict != VERDICT_ALLOW || model->expires ||
	    strcmp(model->kind, "secret") != 0)
		return false;

	AUTO_FREE char *key = xasprintf("secret.%s.env", model->subject);
	const struct setting *first = settings_next(s->settings, key, NULL);

	return first && first->source == FROM_PROFILE;
}

static int store_answer(struct approvals *ap, struct item *item, struct grant *model,
			const char *only, struct err *e)
{
	if (!aim(model, item))
		return err_set(e, 0, "no rule can state its method and path; answer it once");
	if (clear_the_way(ap, model, item, e) < 0)
		return -1;
	if (only && !*model->rule.host)
		return err_set(e, 0, "a method or a path does not apply to %s", item->subject);
	if (only && rule_narrow(&model->rule, only, e) < 0)
		return -1;
	if (is_for_every_project(ap->s, model)) {
		if (grants_set_everywhere(ap->grants, model, true, e) < 0)
			return -1;
		session_notice(ap->s, "the agent's %s key is now allowed there in every project",
			       model->subject);
	}
	const struct grant *grant = grants_add(ap->grants, model, e);
	if (!grant)
		return -1;
	AUTO_FREE char *cited = grant_cite(grant);
	if (item->state != ITEM_PENDING) {
		item->state = model->verdict == VERDICT_ALLOW ? ITEM_ALLOWED : ITEM_DENIED;
		egress_log_set(&item->reason, cited);
		egress_log_changed(ap);
	}
	return 0;
}

static void journal_answer(struct approvals *ap, const struct item *item, const struct grant *model)
{
	json_t *fields = egress_log_fields(ap, &(struct attempt){ .query = item->query });

	js_set_int(fields, "id", item->id);
	js_set_text(fields, "kind", item->query.kind);
	js_set_text(fields, "answer", model->verdict == VERDICT_ALLOW ? "allow" : "deny");
	js_set_text(fields, "scope", scope_name(model->scope));
	journal_add(ap->s, "answer", fields);
}

static json_t *answer(struct change *c, struct err *e)
{
	struct approvals *ap = c->ap;
	const json_t *args = c->args;
	enum verdict verdict = js_is(args, "op", "approve") ? VERDICT_ALLOW : VERDICT_DENY;
	struct grant model = { .verdict = verdict, .origin = "answer" };
	struct item *item =
		edits_terms(args, &model, e) < 0 ? NULL : find_answerable(ap, args, &model, e);
	const char *only = js_str(args, "only", NULL);

	if (!item)
		return NULL;
	if (!item->remember)
		model.scope = SCOPE_ONCE;
	/* Leave for once goes to those who wait. If they have all left, it is kept for the next. */
	bool direct = item->state == ITEM_PENDING && model.scope == SCOPE_ONCE &&
		      (!TAILQ_EMPTY(&item->waiters) || verdict == VERDICT_DENY || !item->remember);
	if (direct && (only || model.expires)) {
		err_set(e, 0, "an answer for once takes no time, method or path");
		return NULL;
	}
	if (!direct && store_answer(ap, item, &model, only, e) < 0)
		return NULL;
	journal_answer(ap, item, &model);
	if (direct)
		requests_settle(ap, item, verdict == VERDICT_ALLOW);
	return json_object();
}

static int unlock_in_child(void *input, int out, struct err *e)
{
	const struct change *c = input;
	AUTO_SECRET struct secret *p = passphrase_read(STDIN_FILENO, e);
	AUTO_SECRET struct secret *key =
		p ? unlock_with(p, schema_vault_keep(c->ap->s->settings), e) : NULL;

	return key ? fd_write_all(out, key->bytes, key->size) : -1;
}

static void on_unlocked(void *arg, struct secret *result, const struct err *failure)
{
	AUTO_SECRET struct secret *key = result;
	struct change *c = arg;
	struct err e = *failure;

	c->job = NULL;
	if (!key && e.code == EKEYREJECTED) {
		call_need(c->call, "passphrase", &e);
		release(c);
	} else if (!key || c->ap->secrets->unlock(c->ap->s, key, &e) < 0) {
		fail(c, &e);
	} else {
		try_change(-1, 0, c);
	}
}

static void op_answer(struct session *s, struct call *call, json_t *args)
{
	struct item *item = egress_log_find(s->approvals, js_int(args, "id", 0));
	bool allows = item && js_is(args, "op", "approve");
	json_t *refusal = allows ? s->approvals->secrets->await_loan(s, &item->query, args) : NULL;
	struct err e;

	if (refusal) {
		call_reply(call, refusal);
		return;
	}
	if (!allows || !s->approvals->secrets->locked(s, &item->query)) {
		try_change(-1, 0, change_new(s, call, args, answer));
		return;
	}
	AUTO_FD int fd = call_take_fd(call, 0);
	if (fd < 0) {
		err_set(&e, 0, "the secret %s is in the vault, which is locked",
			item->query.subject);
		call_need(call, "passphrase", &e);
		return;
	}
	start_job(change_new(s, call, args, answer),
		  (struct secret_job_spec){ "bellglass-vault", fd, .work = unlock_in_child,
					    .done = on_unlocked });
}

static json_t *edit(struct change *c, struct err *e)
{
	json_t *result = js_is(c->args, "op", "grant")
				 ? edits_grant(c->ap->grants, c->args, &c->rules, e)
				 : edits_revoke(c->ap->grants, js_str(c->args, "id", ""), e);

	if (result)
		journal_add(c->ap->s, js_str(c->args, "op", ""), json_deep_copy(result));
	return result;
}

static int expand_in_child(void *input, int out, struct err *e)
{
	const struct change *c = input;
	AUTO_STRV struct strv rules = { 0 };

	if (policy_expand(c->ap->s->settings, &c->ap->writable, js_str(c->args, "rule", ""), &rules,
			  e) < 0)
		return -1;
	AUTO_FREE char *lines = strv_join(&rules, "\n");
	return fd_write_all(out, lines, strlen(lines));
}

static void on_expanded(void *arg, struct secret *result, const struct err *failure)
{
	AUTO_SECRET struct secret *lines = result;
	struct change *c = arg;

	c->job = NULL;
	if (!lines) {
		fail(c, failure);
		return;
	}
	strv_split(&c->rules, secret_text(lines), "\n");
	try_change(-1, 0, c);
}

static void op_edit(struct session *s, struct call *call, json_t *args)
{
	struct change *c = change_new(s, call, args, edit);
	const char *rule = js_str(args, "rule", "");

	if (*rule == '@') {
		start_job(c,
			  (struct secret_job_spec){ "bellglass-rules", -1, .work = expand_in_child,
						    .done = on_expanded });
		return;
	}
	strv_add(&c->rules, rule);
	try_change(-1, 0, c);
}

static void op_check(struct session *s, struct call *call, json_t *args)
{
	struct err e;

	answers_refresh(s->approvals);
	finish_call(call,
		    policy_explain(s->approvals->grants, js_str(args, "method", "GET"),
				   js_str(args, "url", ""), &e),
		    &e);
}

const struct op answers_ops[] = {
	{ "approve", op_answer, false },     { "deny", op_answer, false },
	{ "grant", op_edit, false },         { "revoke", op_edit, false },
	{ "policy-check", op_check, false }, { 0 },
};

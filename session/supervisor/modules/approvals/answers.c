#include "session/supervisor/modules/approvals/answers.h"

#include <event2/event.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"
#include "secrets/secret_job.h"
#include "secrets/unlock.h"
#include "session/grants/edits.h"
#include "session/grants/policy.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/core/journal.h"
#include "session/supervisor/modules/approvals/requests.h"

enum { JOB_MS = 60000 };

/* A call that waits for a job. */
struct deferred {
	LIST_ENTRY(deferred) link;
	struct approvals *ap;
	struct call *call;
	json_t *args;
	struct secret_job *job;
};

static void watch_expiry(struct approvals *ap)
{
	int64_t at = grants_next_expiry(ap->grants), now = clock_wall_ms();
	struct timeval left = clock_timeval(at > now ? at - now + 1 : 1);

	if (at)
		evtimer_add(ap->expiry, &left);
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

static void release(struct deferred *d)
{
	LIST_REMOVE(d, link);
	json_decref(d->args);
	free(d);
}

void answers_close(struct approvals *ap)
{
	for (struct deferred *d = LIST_FIRST(&ap->deferred), *next; d; d = next) {
		next = LIST_NEXT(d, link);
		secret_job_cancel(d->job);
		call_refuse(d->call, "the session has ended");
		release(d);
	}
	event_free(ap->expiry);
}

static void defer(struct approvals *ap, struct call *call, json_t *args,
		  struct secret_job_spec spec)
{
	struct deferred *d = xcalloc(1, sizeof *d);
	struct err e;

	*d = (struct deferred){ .ap = ap, .call = call, .args = json_incref(args) };
	LIST_INSERT_HEAD(&ap->deferred, d, link);
	spec.input = spec.arg = d;
	spec.timeout_ms = JOB_MS;
	d->job = secret_job_start(ap->s->loop, &spec, &e);
	if (d->job)
		return;
	call_fail(call, &e);
	release(d);
}

static void finish_call(struct call *call, json_t *result, const struct err *e)
{
	if (result)
		call_reply(call, result);
	else
		call_fail(call, e);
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

static json_t *answer(struct approvals *ap, const json_t *args, enum verdict verdict, struct err *e)
{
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
	apply_changes(ap);
	return json_object();
}

static int unlock_in_child(void *input, int out, struct err *e)
{
	const struct deferred *d = input;
	AUTO_PASSPHRASE struct passphrase *p = passphrase_read(STDIN_FILENO, e);
	AUTO_SECRET struct secret *key =
		p ? unlock_with(p, settings_number(d->ap->s->settings, "vault.cache"), e) : NULL;

	return key ? fd_write_all(out, key->bytes, key->size) : -1;
}

static void on_unlocked(void *arg, struct secret *result, const struct err *failure)
{
	AUTO_SECRET struct secret *key = result;
	struct deferred *d = arg;
	struct err e = *failure;

	if (!key && e.code == EKEYREJECTED)
		call_need(d->call, "passphrase", &e);
	else if (!key || d->ap->secrets->unlock(d->ap->s, key, &e) < 0)
		call_fail(d->call, &e);
	else
		finish_call(d->call, answer(d->ap, d->args, VERDICT_ALLOW, &e), &e);
	release(d);
}

static void op_approve(struct session *s, struct call *call, json_t *args)
{
	struct approvals *ap = s->approvals;
	struct item *item = egress_log_find(ap, js_int(args, "id", 0));
	struct err e;

	if (!item || !ap->secrets->locked(ap->s, &item->query)) {
		finish_call(call, answer(ap, args, VERDICT_ALLOW, &e), &e);
		return;
	}
	AUTO_FD int fd = call_take_fd(call, 0);
	if (fd < 0) {
		err_set(&e, 0, "the secret %s is in the vault, which is locked",
			item->query.subject);
		call_need(call, "passphrase", &e);
		return;
	}
	defer(ap, call, args,
	      (struct secret_job_spec){ .name = "bellglass-vault",
					.fd = fd,
					.work = unlock_in_child,
					.done = on_unlocked });
}

static void op_deny(struct session *s, struct call *call, json_t *args)
{
	struct err e;

	finish_call(call, answer(s->approvals, args, VERDICT_DENY, &e), &e);
}

static void finish_edit(struct approvals *ap, struct call *call, const char *type, json_t *result,
			const struct err *e)
{
	if (result)
		journal_add(ap->s, type, json_deep_copy(result));
	apply_changes(ap);
	finish_call(call, result, e);
}

static int expand_in_child(void *input, int out, struct err *e)
{
	const struct deferred *d = input;
	AUTO_STRV struct strv rules = { 0 };

	if (policy_expand(d->ap->s->settings, &d->ap->writable, js_str(d->args, "rule", ""), &rules,
			  e) < 0)
		return -1;
	AUTO_FREE char *lines = strv_join(&rules, "\n");
	return fd_write_all(out, lines, strlen(lines));
}

static void on_expanded(void *arg, struct secret *result, const struct err *failure)
{
	AUTO_SECRET struct secret *lines = result;
	AUTO_STRV struct strv rules = { 0 };
	struct deferred *d = arg;
	struct err e = *failure;

	if (lines)
		strv_split(&rules, secret_text(lines), "\n");
	finish_edit(d->ap, d->call, "grant",
		    lines ? edits_grant(d->ap->grants, d->args, &rules, &e) : NULL, &e);
	release(d);
}

static void op_grant(struct session *s, struct call *call, json_t *args)
{
	AUTO_STRV struct strv rules = { 0 };
	struct err e;

	strv_add(&rules, js_str(args, "rule", ""));
	if (*rules.items[0] != '@') {
		finish_edit(s->approvals, call, "grant",
			    edits_grant(s->approvals->grants, args, &rules, &e), &e);
		return;
	}
	defer(s->approvals, call, args,
	      (struct secret_job_spec){ .name = "bellglass-rules",
					.fd = -1,
					.work = expand_in_child,
					.done = on_expanded });
}

static void op_revoke(struct session *s, struct call *call, json_t *args)
{
	struct err e;

	answers_refresh(s->approvals);
	finish_edit(s->approvals, call, "revoke",
		    edits_revoke(s->approvals->grants, js_str(args, "id", ""), &e), &e);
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
	{ "approve", op_approve, false },    { "deny", op_deny, false },
	{ "grant", op_grant, false },        { "revoke", op_revoke, false },
	{ "policy-check", op_check, false }, { 0 },
};

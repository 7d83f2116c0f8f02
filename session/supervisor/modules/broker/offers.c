#include "session/supervisor/modules/broker/offers.h"

#include <string.h>

#include "base/fd.h"
#include "base/mem.h"
#include "secrets/keycache.h"
#include "secrets/placeholder.h"
#include "secrets/secret_job.h"
#include "secrets/unlock.h"
#include "session/supervisor/modules/broker/login.h"

enum { COMMAND_MS = 100000, PLACEHOLDER_MAX = 8192 };

void offers_close(struct broker *b)
{
	for (struct offer *o = b->offers, *next; o; o = next) {
		next = o->next;
		secret_job_cancel(o->job);
		secret_free(o->value);
		secret_free(o->command);
		json_decref(o->entry);
		strv_free(&o->variables);
		strv_free(&o->hosts);
		free(o->rules.items);
		strv_free(&o->also);
		free(o->name);
		free(o->placeholder);
		free(o->header);
		free(o);
	}
}

struct offer *offers_add(struct broker *b, const char *name)
{
	struct offer **end = &b->offers;

	while (*end)
		end = &(*end)->next;
	*end = xcalloc(1, sizeof **end);
	(*end)->broker = b;
	(*end)->name = xstrdup(name);
	return *end;
}

struct offer *offers_find(const struct broker *b, const char *name)
{
	struct offer *o = b->offers;

	while (o && strcmp(o->name, name) != 0)
		o = o->next;
	return o;
}

void rules_add(struct rules *rules, const char *text)
{
	rules->items = xgrow(rules->items, &rules->room, rules->count, sizeof *rules->items);
	rules->count += rule_parse(text, &rules->items[rules->count], &(struct err){ 0 }) == 0;
}

void offer_add_host(struct offer *o, const char *rule)
{
	strv_add(&o->hosts, rule);
	rules_add(&o->rules, rule);
	/* Below a token endpoint may lie one that revokes the token. */
	if (o->login && o->in_body && o->rules.count)
		o->rules.items[o->rules.count - 1].exact = true;
}

void offer_set_hosts(struct offer *o, const struct strv *rules)
{
	strv_free(&o->hosts);
	o->rules.count = 0;
	for (size_t i = 0; i < rules->count; i++)
		offer_add_host(o, rules->items[i]);
}

/* A revealed value could be there in any encoding. Another could have come from a file. */
const char *offers_screen(const struct session *s, const char *text)
{
	for (const struct offer *o = s->broker->offers; text && o; o = o->next)
		if (o->revealed || (o->value && o->value->size >= PLACEHOLDER_MIN &&
				    strstr(text, secret_text(o->value))))
			return NULL;
	return text;
}

/* A host without a port owns the secret on every port. Each port is still a request of its own. */
bool offer_covers(const struct offer *o, const struct target *t)
{
	bool refreshes = o->login && o->in_body;

	for (size_t i = 0; !o->revealed && !o->ambiguous && i < o->rules.count; i++) {
		const struct rule *rule = &o->rules.items[i];

		/* A whole domain's TLS is not opened for a login that nobody has made. */
		if (o->login && !o->entry && *rule->host == '*')
			continue;
		if (rule_names_host(rule, t, false) && !(refreshes && t->ambiguous) &&
		    (rule->port == RULE_WEB_PORTS || rule_covers_port(rule, t->port)) &&
		    (!t->method || rule_covers_request(rule, t, false)))
			return true;
	}
	return false;
}

bool offer_is_credential(const char *placeholder, const struct secret *value)
{
	size_t length = 0;

	while (placeholder[length] > ' ' && placeholder[length] < 0x7f)
		length++;
	return length && length <= PLACEHOLDER_MAX && !placeholder[length] && value->size &&
	       value->size <= PLACEHOLDER_MAX && secret_is_line(value);
}

static bool is_locked(const struct offer *o)
{
	return o && o->entry && !o->value && !o->command;
}

int offers_unlock(struct session *s, const struct secret *key, struct err *e)
{
	struct broker *b = s->broker;

	for (struct offer *o = b->offers; o; o = o->next) {
		if (!is_locked(o) || o->login || b->loan_key)
			continue;
		struct secret *opened = vault_open(o->entry, key, e);
		if (!opened)
			return -1;
		*(js_is(o->entry, "kind", "command") ? &o->command : &o->value) = opened;
	}
	return logins_unlock(b, key, e);
}

bool offers_locked(struct session *s, const struct query *q)
{
	struct broker *b = s->broker;
	struct offer *o = strcmp(q->kind, "secret") ? NULL : offers_find(b, q->subject);
	struct err e;

	if (!is_locked(o))
		return false;
	AUTO_SECRET struct secret *key = keycache_fetch();
	if (key)
		offers_unlock(s, key, &e);
	return is_locked(o);
}

int offer_grant_at(const struct offer *o, const char *rule, const char *origin, struct err *e)
{
	struct grant model = {
		.verdict = VERDICT_ALLOW, .kind = "secret", .subject = o->name, .origin = origin
	};

	return grants_configure(o->broker->s->approvals->grants, model, rule, e);
}

int offer_grant(const struct offer *o, const char *origin, struct err *e)
{
	for (size_t i = 0; i < o->hosts.count; i++)
		if (offer_grant_at(o, o->hosts.items[i], origin, e) < 0)
			return -1;
	return 0;
}

const char *offer_header(const struct offer *o)
{
	if (o->header)
		return o->header;
	return strv_has(&o->variables, "AWS_SESSION_TOKEN") ? "X-Amz-Security-Token"
							    : "Authorization";
}

void offer_update(const struct offer *o)
{
	if (o->broker->changed && !o->revealed)
		o->broker->changed(o->broker->s, o);
}

void offer_set_value(struct offer *o, struct secret *value)
{
	secret_free(o->value);
	o->value = value;
	offer_update(o);
}

void offers_introduce(struct broker *b)
{
	for (struct offer *o = b->offers; o; o = o->next)
		offer_update(o);
}

static int run_in_child(void *input, int out, struct err *e)
{
	const struct offer *o = input;
	AUTO_SECRET struct secret *command =
		secret_read(STDIN_FILENO, "the command", SECRET_MAX, e);
	AUTO_SECRET struct secret *value =
		command ? unlock_command(secret_text(command), &o->broker->s->approvals->writable,
					 e)
			: NULL;

	return value ? fd_write_all(out, value->bytes, value->size) : -1;
}

static void on_value(void *arg, struct secret *value, const struct err *e)
{
	struct offer *o = arg;

	o->job = NULL;
	o->value = value;
	o->broker->ready(o->broker->s, o->name, value ? NULL : e->text);
}

static int fetch(struct offer *o, struct err *e)
{
	AUTO_FD int command = secret_pipe(o->command, e);
	struct secret_job_spec spec = { .name = "bellglass-value",
					.fd = command,
					.timeout_ms = COMMAND_MS,
					.work = run_in_child,
					.input = o,
					.done = on_value,
					.arg = o };

	o->job = command < 0 ? NULL : secret_job_start(o->broker->s->loop, &spec, e);
	return o->job ? 0 : -1;
}

int offer_deliver(struct offer *o, struct err *e)
{
	if (!o->value && !o->command)
		return err_set(e, 0, "%s",
			       o->entry ? "the vault is locked" : "there is no such login yet");
	if (!o->value)
		return o->job ? 0 : fetch(o, e);
	if (!secret_is_line(o->value))
		return err_set(e, 0,
			       "its value holds a control character, which no header can carry");
	if (!o->delivered) {
		o->delivered = true;
		offer_update(o);
	}
	return 1;
}

#include "session/supervisor/modules/broker/login.h"

#include <ctype.h>
#include <event2/event.h>
#include <sodium.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"
#include "secrets/placeholder.h"
#include "secrets/vault.h"
#include "session/config/shell.h"
#include "session/supervisor/core/journal.h"
#include "session/supervisor/modules/approvals/ask.h"
#include "session/supervisor/modules/broker/login_private.h"

static bool has_word(const char *text, const char *word)
{
	for (const char *at = text; (at = strstr(at, word)); at++)
		if ((at == text || !isalnum((unsigned char)at[-1])) &&
		    !isalnum((unsigned char)at[strlen(word)]))
			return true;
	return false;
}

/* The whole command line counts, since an agent may be an interpreter's script. */
static bool is_among(const struct strv *names, const struct sandbox_program *by)
{
	for (size_t i = 0; i < names->count; i++)
		if (has_word(by->name, names->items[i]) || has_word(by->command, names->items[i]))
			return true;
	return !*by->command;
}

static bool is_made_by(const struct login *l, const struct sandbox_program *by)
{
	return !l->programs.count || is_among(&l->programs, by);
}

bool login_concerns(const struct login *l, const struct sandbox_program *by)
{
	if (!l->entry)
		return is_made_by(l, by);
	return l->for_all || (!l->programs.count && !l->clients.count) ||
	       is_among(&l->programs, by) || is_among(&l->clients, by);
}

static bool has_endpoint(const struct login *l, const struct target *t)
{
	for (size_t i = 0; i < l->watched.count; i++)
		if (rule_names_host(&l->watched.items[i], t, true) &&
		    (!t->method || rule_covers_request(&l->watched.items[i], t, true)))
			return true;
	return false;
}

struct login *logins_at(const struct broker *b, const struct target *t,
			const struct sandbox_program *by)
{
	struct login *l = b->logins;

	while (l && !(has_endpoint(l, t) && is_made_by(l, by)))
		l = l->next;
	return l;
}

static void on_replace_answered(void *arg, const struct ask_answer *answer)
{
	if (answer->allowed)
		login_store(arg, false);
}

/* An agent can log in to any account, so it does not get to choose the one that others use. */
static void keep_new_login(struct login *l, bool vouched)
{
	struct err e;
	AUTO_JSON json_t *stored = login_find_stored(l, &e), *vault = vault_load(&e);
	/* Each login is a request of its own, so that none is kept by an answer to another. */
	AUTO_FREE char *subject =
		xasprintf("%s login %u in place of the stored one", l->name, ++l->count);
	AUTO_FREE char *text =
		xasprintf("keep this new %s login in place of the stored one?", l->name);

	l->local = !vault && e.code == ENOENT;
	offer_grant(l->access, "login", &e);
	ask_withdraw(l->broker->s, l);
	if (l->unstored) {
		l->unstored = false;
		login_let_go(l);
	}
	l->apart = true;
	if (stored ? !vouched : vault && vault_find(vault, l->access->name, &e)) {
		ask_user(l->broker->s,
			 &(struct ask){ .kind = "login",
					.subject = subject,
					.text = text,
					.warning =
						"allow it only if you have just logged in yourself",
					.answered = on_replace_answered,
					.arg = l });
		return;
	}
	login_store(l, false);
	if (!stored && !l->apart && !l->unstored)
		session_notice(l->broker->s, "the %s login is %s, and the agent has placeholders",
			       l->name, l->local ? "kept outside the sandbox" : "in the vault");
}

static json_t *describe(const struct login *l, const struct login_tokens *t, bool renewed)
{
	json_t *entry = renewed ? vault_describe(l->entry)
				: json_pack("{sssssoso}", "name", l->access->name, "kind", "login",
					    "hosts", js_texts(l->hosts.items), "endpoints",
					    js_texts(l->member ? NULL : l->endpoints.items));

	if (t->refresh)
		js_set_text(entry, "refresh", t->refresh_placeholder);
	if (*t->account)
		js_set_text(entry, "account", t->account);
	js_set_text(entry, "placeholder", t->access_placeholder);
	json_object_set_new(
		entry, "stamp",
		json_sprintf("%s %08x", clock_stamp(clock_wall_ms()).text, randombytes_random()));
	return entry;
}

bool login_capture(struct login *l, int64_t request, const struct login_tokens *t)
{
	const char *before = js_str(l->entry, "account", NULL);
	bool renewed = l->entry && l->refreshing == request &&
		       (!before || !*t->account || !strcmp(before, t->account));

	if (!offer_is_credential(t->access_placeholder, t->access) ||
	    (t->refresh && !offer_is_credential(t->refresh_placeholder, t->refresh)))
		return false;
	/* A server need not send a new refresh token. */
	struct secret *old_refresh = renewed ? mem_take(&l->refresh->value) : NULL;

	login_adopt(l, describe(l, t, renewed));
	l->refresh->value = old_refresh;
	login_set_placeholder(l->access, t->access_placeholder);
	offer_set_value(l->access, secret_new(t->access->bytes, t->access->size));
	if (t->refresh)
		offer_set_value(l->refresh, secret_new(t->refresh->bytes, t->refresh->size));
	l->captured = true;
	journal_add(l->broker->s, "login",
		    json_pack("{sssb}", "secret", l->access->name, "refreshed", renewed));
	if (!renewed)
		keep_new_login(l, l->vouched == request);
	else if (!l->apart)
		login_store(l, false);
	return true;
}

void login_asked_with(struct login *l, int64_t request, const struct offer *o)
{
	if (l->from && o->login && !strcmp(o->login->name, l->from) && !o->login->apart)
		l->vouched = request;
}

static struct login *find_login(const struct broker *b, const char *name)
{
	struct login *l = b->logins;

	while (l && strcmp(l->name, name) != 0)
		l = l->next;
	return l;
}

bool logins_take(struct broker *b, const char *name, const struct login_tokens *t,
		 enum login_claim claim)
{
	enum { NO_REQUEST = -1 };
	struct login *l = find_login(b, name);

	if (!l)
		return false;
	logins_refresh(b);
	/* A login can be made again, but a key may have no other copy, and another account. */
	if (claim == LOGIN_YIELDS && l->entry && (l->member || !l->endpoints.count))
		return secret_same(l->access->value, t->access);
	if (claim == LOGIN_YIELDS ? l->entry != NULL
				  : (claim == LOGIN_ASKS || !l->apart) &&
					    secret_same(l->access->value, t->access))
		return true;
	l->vouched = claim == LOGIN_REPLACES ? NO_REQUEST : 0;
	return login_capture(l, NO_REQUEST, t) && (claim == LOGIN_ASKS || !l->apart);
}

void logins_names(const struct broker *b, struct strv *names)
{
	for (const struct login *l = b->logins; l; l = l->next)
		strv_add(names, l->name);
}

const char *login_token_member(const struct login *l)
{
	return l->member;
}

void logins_issued(const struct broker *b, struct strv *texts)
{
	for (const struct login *l = b ? b->logins : NULL; l; l = l->next) {
		if (!l->captured || l->apart)
			continue;
		strv_add(texts, l->access->placeholder);
		strv_add(texts, l->refresh->placeholder);
		for (char **url = l->endpoints.items; *url; url++)
			strv_addf(texts, "https://%.*s", (int)strcspn(*url, "/"), *url);
	}
}

const char *login_name(const struct login *l)
{
	return l->name;
}

const char *login_refresh_placeholder(const struct login *l)
{
	return js_str(l->entry, "refresh", NULL);
}

static struct offer *add_offer(struct login *l, const char *suffix)
{
	AUTO_FREE char *name = xasprintf("%s-%s", l->name, suffix);
	struct offer *o = offers_add(l->broker, name);

	o->login = l;
	o->placeholder = placeholder_make(name, "", 0);
	return o;
}

static const char *setting_of(const struct login *l, const char *name)
{
	AUTO_FREE char *key = xasprintf("login.%s.%s", l->name, name);

	return settings_text(l->broker->s->settings, key);
}

/* A shell has every agent's logins, and starting one says nothing of using them. */
static bool is_the_agents_own(const struct session *s, const struct setting *first)
{
	return first->source == FROM_PROFILE && !settings_is_shell(s->settings);
}

static int offer(struct login *l, const struct setting *first, struct err *e)
{
	const char *header = setting_of(l, "header");

	l->member = setting_of(l, "member");
	l->from = setting_of(l, "from");
	l->access = add_offer(l, "login");
	l->access->header = header ? xstrdup(header) : NULL;
	l->refresh = add_offer(l, "refresh");
	l->refresh->in_body = true;
	/* Without an endpoint it is a key from a file, and needs its hosts only once it is stored.
	 */
	if (l->endpoints.count)
		offer_set_hosts(l->access, &l->hosts);
	if (!l->member)
		offer_set_hosts(l->refresh, &l->endpoints);
	login_watch_endpoints(l);
	l->for_all = settings_has(l->broker->s->settings, "egress.grant", l->access->name) ||
		     settings_has(l->broker->s->settings, "egress.secret", l->access->name);
	if (vault_check_name(l->refresh->name, e) < 0)
		return -1;
	AUTO_JSON json_t *stored = login_find_stored(l, e);

	if (!stored && e->code != ENOENT)
		return -1;
	if (stored)
		login_follow(l, stored);
	if (is_the_agents_own(l->broker->s, first) && l->broker->s->headless)
		return offer_grant(l->access, first->origin, e);
	return 0;
}

static int open_login(struct broker *b, const struct setting *first, struct err *e)
{
	struct login *l = xcalloc(1, sizeof *l);

	*l = (struct login){
		.next = b->logins, .broker = b, .name = xstrdup(first->subsection), .lock = -1
	};
	b->logins = l;
	l->origin = first->origin;
	login_add_timers(l);
	for (const struct setting *s = NULL;
	     (s = settings_next(b->s->settings, "login.*.host", s));) {
		if (strcmp(s->subsection, l->name) != 0)
			continue;
		strv_add(&l->hosts, s->value);
		if (s->source == FROM_PROFILE)
			strv_add(&l->profile_hosts, s->value);
	}
	AUTO_FREE char *key = xasprintf("login.%s.token-url", l->name);
	AUTO_FREE char *programs = xasprintf("login.%s.program", l->name);
	AUTO_FREE char *clients = xasprintf("login.%s.client", l->name);

	settings_values(b->s->settings, clients, &l->clients);
	settings_values(b->s->settings, programs, &l->programs);
	settings_values(b->s->settings, key, &l->endpoints);
	if (!l->hosts.count)
		return err_set(e, 0, "the login %s needs a host for its token to go to", l->name);
	return offer(l, first, e);
}

int logins_open(struct broker *b, struct err *e)
{
	const struct settings *settings = b->s->settings;

	/* In the user's own home, placeholders would take the place of the user's own login. */
	if (!home_source(&b->s->plan))
		return 0;
	for (const struct setting *s = NULL; (s = settings_next(settings, "login.*.token-url", s));)
		if (s == settings_next(settings, s->key, NULL) && open_login(b, s, e) < 0)
			return err_wrap(e, "%s", s->origin);
	for (const struct setting *s = NULL; (s = settings_next(settings, "login.*.file", s));)
		if (!find_login(b, s->subsection) && open_login(b, s, e) < 0)
			return err_wrap(e, "%s", s->origin);
	*e = (struct err){ 0 };
	return 0;
}

static void close_login(struct login *l)
{
	if (l->unstored)
		login_store(l, true);
	fd_drop(&l->lock);
	event_free(l->retry);
	event_free(l->overdue);
	json_decref(l->entry);
	strv_free(&l->hosts);
	strv_free(&l->profile_hosts);
	strv_free(&l->endpoints);
	strv_free(&l->programs);
	strv_free(&l->clients);
	free(l->watched.items);
	free(l->name);
	free(l);
}

void logins_close(struct broker *b)
{
	for (struct login *l = b->logins, *next; l; l = next) {
		next = l->next;
		close_login(l);
	}
	secret_free(b->vault_key);
}

#include "session/supervisor/modules/broker/login.h"

#include <ctype.h>
#include <event2/event.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/timer.h"
#include "secrets/local_logins.h"
#include "secrets/placeholder.h"
#include "secrets/vault.h"
#include "session/config/shell.h"
#include "session/supervisor/core/journal.h"
#include "session/supervisor/modules/approvals/ask.h"

enum { RETRY_MS = 50, REFRESH_MS = 60000 };

struct login {
	struct login *next;
	struct broker *broker;
	char *name;
	const char *origin;
	/* As configured. Stored tokens keep those that they came with, and gain a profile's. */
	struct strv hosts, endpoints, profile_hosts;
	struct rules watched; /* The endpoints, configured and stored. */
	struct strv clients;  /* The programs that use it besides those that make it. */
	bool for_all;         /* The user has named it for this session. */
	struct strv programs; /* Those that make this login. With none, any program does. */
	const char *member;   /* With one, the endpoint issues a key that is never refreshed. */
	const char *from; /* The login whose token gets a new key there, which needs no leave. */
	struct offer *access, *refresh;
	json_t *entry;  /* Describes the tokens in use, and is the stored one unless they are apart.
			 */
	bool local;     /* They are stored under the local key, and not in the vault. */
	bool apart;     /* They are this session's alone. */
	bool unstored;  /* They wait for another process to finish writing the vault. */
	bool captured;  /* Tokens have been taken in during this session. */
	unsigned count; /* Of new logins in this session. */
	int lock;
	int64_t refreshing; /* The request that holds the lock, or 0. */
	int64_t vouched;    /* A request for a key that a stored login has made, or 0. */
	struct event *retry, *overdue;
};

static void set_hosts(struct offer *o, const json_t *rules)
{
	AUTO_STRV struct strv texts = { 0 };

	js_to_strv(rules, &texts);
	offer_set_hosts(o, &texts);
}

static void watch_endpoints(struct login *l)
{
	l->watched.count = 0;
	for (size_t i = 0; i < l->endpoints.count; i++)
		rules_add(&l->watched, l->endpoints.items[i]);
	for (size_t i = 0; i < l->refresh->hosts.count; i++)
		if (!strv_has(&l->endpoints, l->refresh->hosts.items[i]))
			rules_add(&l->watched, l->refresh->hosts.items[i]);
}

static void set_placeholder(struct offer *o, const char *placeholder)
{
	if (!placeholder)
		return;
	free(o->placeholder);
	o->placeholder = xstrdup(placeholder);
}

/* Takes the entry. The offers have no values afterwards. */
static void adopt(struct login *l, json_t *entry)
{
	bool first = !l->entry;
	struct err e;

	json_decref(l->entry);
	l->entry = entry;
	for (struct offer *o = l->access; o; o = o == l->access ? l->refresh : NULL) {
		json_decref(o->entry);
		o->entry = json_incref(entry);
		secret_drop(&o->value);
	}
	set_hosts(l->access, json_object_get(entry, "hosts"));
	for (size_t i = 0; i < l->profile_hosts.count; i++)
		if (!strv_has(&l->access->hosts, l->profile_hosts.items[i]))
			offer_add_host(l->access, l->profile_hosts.items[i]);
	set_hosts(l->refresh, json_object_get(entry, "endpoints"));
	watch_endpoints(l);
	set_placeholder(l->refresh, js_str(entry, "refresh", NULL));
	/* Refreshing needs no leave, since all that the agent gets from it is placeholders. */
	if (first && offer_grant(l->refresh, l->origin, &e) < 0)
		session_notice(l->broker->s, "the %s login cannot be refreshed: %s", l->name,
			       e.text);
}

/* A stored login is the access token and the refresh token, each on a line. */
static int open_stored(struct login *l, struct err *e)
{
	const struct secret *key = l->broker->vault_key;
	AUTO_SECRET struct secret *stored = l->local ? local_logins_open(l->entry, e)
					    : key    ? vault_open(l->entry, key, e)
						     : NULL;
	const char *lines = stored ? secret_text(stored) : "";

	for (struct offer *o = l->access; o; o = o == l->access ? l->refresh : NULL) {
		size_t size = strcspn(lines, "\n");

		if (size)
			offer_set_value(o, secret_new(lines, size));
		lines += size + (lines[size] == '\n');
	}
	return (key || l->local) && !stored ? -1 : 0;
}

/* e->code is ENOENT if there is none. One that the local key cannot open counts as none. */
static json_t *find_stored(const struct login *l, struct err *e)
{
	struct err ignored;
	AUTO_JSON json_t *vault = vault_load(e);
	json_t *entry = vault ? vault_find(vault, l->access->name, &ignored) : NULL;

	if (js_is(entry, "kind", "login"))
		return json_incref(entry);
	if (!vault && e->code != ENOENT)
		return NULL;
	AUTO_JSON json_t *local = local_logins_find(l->access->name, e);
	AUTO_SECRET struct secret *value = local ? local_logins_open(local, e) : NULL;

	if (local && !value)
		e->code = ENOENT;
	return value ? mem_take(&local) : NULL;
}

/* The agent still holds its placeholder, so only the value behind it changes. */
static void follow(struct login *l, json_t *stored)
{
	struct err e;

	if (!l->entry)
		set_placeholder(l->access, js_str(stored, "placeholder", NULL));
	l->local = local_logins_has(stored);
	adopt(l, json_incref(stored));
	open_stored(l, &e);
}

static void follow_stored(struct login *l)
{
	struct err e = { 0 };
	AUTO_JSON json_t *stored = l->apart || l->unstored ? NULL : find_stored(l, &e);

	/* What the user has removed must not come back with the next refresh. */
	l->apart |= l->entry && !stored && e.code == ENOENT;
	if (!stored || js_is(l->entry, "stamp", js_str(stored, "stamp", "")))
		return;
	follow(l, stored);
	offers_introduce(l->broker);
}

void logins_refresh(struct broker *b)
{
	struct err e;
	AUTO_FREE char *vault = b->logins ? vault_path(&e) : NULL;
	AUTO_FREE char *local = vault ? local_logins_path(NULL, &e) : NULL;
	bool changed = local && file_stamp_update(&b->local_seen, local);

	if (!(vault && file_stamp_update(&b->vault_seen, vault)) && !changed)
		return;
	/* Tokens that may still work are better than newer ones that are locked. */
	for (struct login *l = b->logins; l; l = l->next)
		if (b->vault_key || l->local || !l->access->value)
			follow_stored(l);
}

int logins_unlock(struct broker *b, const struct secret *key, struct err *e)
{
	if (b->logins && !b->vault_key)
		b->vault_key = secret_new(key->bytes, key->size);
	b->vault_seen = (struct file_stamp){ 0 };
	for (struct login *l = b->logins; l; l = l->next)
		if (l->entry && !l->access->value && open_stored(l, e) < 0)
			return -1;
	return 0;
}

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

/* Not while the vault has a refresh token that this session has used up. */
static void let_go(struct login *l)
{
	if (l->unstored)
		return;
	l->refreshing = 0;
	fd_drop(&l->lock);
	evtimer_del(l->overdue);
}

static void store(struct login *l, bool may_wait)
{
	const struct secret *access = l->access->value, *refresh = l->refresh->value;
	AUTO_SECRET struct secret *lines =
		secret_new(NULL, access->size + 1 + (refresh ? refresh->size : 0));
	struct err e;

	memcpy(lines->bytes, access->bytes, access->size);
	lines->bytes[access->size] = '\n';
	if (refresh)
		memcpy(lines->bytes + access->size + 1, refresh->bytes, refresh->size);
	int status = l->local ? local_logins_put(l->entry, lines, &e)
			      : vault_put(l->entry, lines,
					  VAULT_REPLACE | (may_wait ? 0 : VAULT_NO_WAIT), &e);

	if (status == 0 && !l->local)
		local_logins_remove(l->access->name);
	l->unstored = status < 0 && e.code == EWOULDBLOCK;
	l->apart = status < 0 && !l->unstored;
	if (l->unstored)
		timer_start(l->retry, RETRY_MS);
	if (l->apart)
		session_notice(l->broker->s, "the %s login will end with this session: %s", l->name,
			       e.text);
}

static void on_retry(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
	struct login *l = arg;

	if (l->unstored) {
		store(l, false);
		let_go(l);
	}
	l->broker->ready(l->broker->s, l->refresh->name, NULL);
}

static void on_overdue(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
	let_go(arg);
}

void login_end_refresh(struct login *l, int64_t request)
{
	if (l->refreshing == request)
		let_go(l);
}

enum login_turn login_begin_refresh(struct login *l, int64_t request)
{
	struct err e = { .code = EWOULDBLOCK };
	AUTO_FREE char *below = xasprintf("%s.lock", l->access->name);
	bool busy = l->refreshing || l->unstored;
	AUTO_FREE char *path = busy ? NULL : paths_of(PATHS_DATA, below, &e);

	if (path)
		l->lock = file_lock(AT_FDCWD, path, LOCK_EX | LOCK_NB, &e);
	if (busy || (l->lock < 0 && e.code == EWOULDBLOCK)) {
		timer_start(l->retry, RETRY_MS);
		return LOGIN_WAIT;
	}
	follow_stored(l);
	if (!l->access->value && l->entry) {
		let_go(l);
		return LOGIN_LOCKED;
	}
	l->refreshing = request;
	timer_start(l->overdue, REFRESH_MS);
	return LOGIN_GO;
}

static void on_replace_answered(void *arg, const struct ask_answer *answer)
{
	if (answer->allowed)
		store(arg, false);
}

/* An agent can log in to any account, so it does not get to choose the one that others use. */
static void keep_new_login(struct login *l, bool vouched)
{
	struct err e;
	AUTO_JSON json_t *stored = find_stored(l, &e), *vault = vault_load(&e);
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
		let_go(l);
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
	store(l, false);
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

	adopt(l, describe(l, t, renewed));
	l->refresh->value = old_refresh;
	set_placeholder(l->access, t->access_placeholder);
	offer_set_value(l->access, secret_new(t->access->bytes, t->access->size));
	if (t->refresh)
		offer_set_value(l->refresh, secret_new(t->refresh->bytes, t->refresh->size));
	l->captured = true;
	journal_add(l->broker->s, "login",
		    json_pack("{sssb}", "secret", l->access->name, "refreshed", renewed));
	if (!renewed)
		keep_new_login(l, l->vouched == request);
	else if (!l->apart)
		store(l, false);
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
	watch_endpoints(l);
	l->for_all = settings_has(l->broker->s->settings, "egress.grant", l->access->name) ||
		     settings_has(l->broker->s->settings, "egress.secret", l->access->name);
	if (vault_check_name(l->refresh->name, e) < 0)
		return -1;
	AUTO_JSON json_t *stored = find_stored(l, e);

	if (!stored && e->code != ENOENT)
		return -1;
	if (stored)
		follow(l, stored);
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
	l->retry = evtimer_new(b->s->loop, on_retry, l);
	l->overdue = evtimer_new(b->s->loop, on_overdue, l);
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
		store(l, true);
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

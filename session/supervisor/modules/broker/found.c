#include "session/supervisor/modules/broker/found.h"

#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "secrets/placeholder.h"
#include "secrets/services.h"
#include "session/supervisor/modules/broker/offers.h"

/* The agent can write files full of made-up secrets. */
enum { FOUND_MAX = 512, NAME_SHOWN = 80, PATH_SHOWN = 160 };

struct sighting {
	struct broker *broker;
	const char *placeholder;
	const struct secret *value;
	char *name; /* PATH:NAME, which no vault entry can have, so no answer about one covers it.
		     */
	struct strv hosts;
	const char *header;
};

static void sighting_free(struct sighting *x)
{
	free(x->name);
	strv_free(&x->hosts);
}

static char *name_of(const char *path, const char *name)
{
	size_t length = strlen(path), cut = length > PATH_SHOWN ? length - PATH_SHOWN : 0;
	AUTO_FREE char *raw =
		xasprintf("%s%s:%.*s", cut ? "..." : "", path + cut, NAME_SHOWN, name);

	return text_escaped(raw);
}

static bool has_hosts(const struct offer *o, const struct strv *hosts)
{
	for (size_t i = 0; i < hosts->count; i++)
		if (!strv_has(&o->hosts, hosts->items[i]))
			return false;
	return true;
}

static bool has_placeholder(const struct offer *o, const char *placeholder)
{
	return strcmp(o->placeholder, placeholder) == 0 || strv_has(&o->also, placeholder);
}

static bool below_limit(struct broker *b)
{
	if (b->found++ == FOUND_MAX)
		session_notice(b->s,
			       "the workspace has over %d secrets with a host; the placeholders of "
			       "further ones are not swapped",
			       FOUND_MAX);
	return b->found <= FOUND_MAX;
}

static void add_placeholder(struct offer *o, const char *placeholder)
{
	/* A short one would be met in a query or a body by chance. */
	if (has_placeholder(o, placeholder) ||
	    ((o->in_query || o->in_body) && strlen(placeholder) < PLACEHOLDER_MIN) ||
	    !below_limit(o->broker))
		return;
	strv_add(&o->also, placeholder);
	offer_update(o);
}

static struct offer *brokered_as(const struct broker *b, const char *variable)
{
	struct offer *o = b->offers;

	while (o && (o->revealed || !strv_has(&o->variables, variable)))
		o = o->next;
	return o;
}

/* One name or address with an optional port: no wildcard, range or path. */
static void take_named_host(struct sighting *x, const char *host)
{
	struct endpoint at;

	if (address_endpoint(host, strlen(host), &at))
		strv_add(&x->hosts, rule_endpoint(at.host, at.port).text);
}

/* Returns false if the placeholder stands for a secret that the session brokers already. */
static bool take_issuer(struct sighting *x, const char *variable)
{
	struct offer *o = brokered_as(x->broker, variable);
	const struct service *service = services_find(variable);

	/* The agent's own key, which a profile brokers unasked, is not the project's. */
	if (o &&
	    (o->entry || strv_has(&o->variables, o->name) || secret_same(o->value, x->value))) {
		add_placeholder(o, x->placeholder);
		return false;
	}
	if (service) {
		strv_split(&x->hosts, service->hosts, " ");
		x->header = service->header;
	} else if (o) {
		strv_add_all(&x->hosts, o->hosts.items);
		x->header = o->header;
	}
	return true;
}

static void add_offer(const struct sighting *x)
{
	AUTO_FREE char *name = xstrdup(x->name);

	for (int n = 2; offers_find(x->broker, name); n++) {
		free(name);
		name = xasprintf("%s#%d", x->name, n);
	}
	struct offer *o = offers_add(x->broker, name);

	o->found = true;
	o->placeholder = xstrdup(x->placeholder);
	o->header = x->header ? xstrdup(x->header) : NULL;
	offer_set_hosts(o, &x->hosts);
	offer_set_value(o, secret_new(x->value->bytes, x->value->size));
}

/* The same key under the same placeholder was rotated. Another key's cannot be told from it. */
static void settle_clash(struct offer *o, const struct sighting *x)
{
	size_t length = strlen(x->name);

	if (text_starts(o->name, x->name) && (!o->name[length] || o->name[length] == '#')) {
		offer_set_value(o, secret_new(x->value->bytes, x->value->size));
		return;
	}
	if (!o->ambiguous)
		session_notice(x->broker->s,
			       "%s and %s have the same placeholder, so neither is swapped",
			       o->name, x->name);
	o->ambiguous = true;
}

static void offer(const struct sighting *x)
{
	struct offer *twin = NULL;

	for (struct offer *o = x->broker->offers; o; o = o->next) {
		if (!o->found || !has_hosts(o, &x->hosts))
			continue;
		bool same = secret_same(o->value, x->value);

		if (has_placeholder(o, x->placeholder)) {
			if (!same)
				settle_clash(o, x);
			return;
		}
		twin = same ? o : twin;
	}
	if (twin)
		add_placeholder(twin, x->placeholder);
	else if (below_limit(x->broker))
		add_offer(x);
}

void found_offer(struct session *s, const char *name, const char *path, const char *host,
		 const char *placeholder, const struct secret *value)
{
	if (!s->broker || !name || !path || !placeholder ||
	    !offer_is_credential(placeholder, value))
		return;
	__attribute__((cleanup(sighting_free))) struct sighting x = { s->broker, placeholder, value,
								      .name = name_of(path, name) };

	if (host && *host)
		take_named_host(&x, host);
	else if (!take_issuer(&x, name))
		return;
	if (x.hosts.count)
		offer(&x);
}

/* A key that the user pastes into a task's terminal is brokered, and the task gets a placeholder.
 */
#include <sodium.h>
#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "secrets/pasted_key.h"
#include "secrets/placeholder.h"
#include "session/guard/masks/mask_values.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/modules/broker/offers.h"
#include "session/supervisor/modules/masks/private.h"

#define PASTED "pasted-key-"

static bool is_pasted(const struct offer *o)
{
	return text_starts(o->name, PASTED) && !o->entry && !o->found && o->value;
}

/* The user may paste a key twice, or a placeholder that the screen has shown. */
static const char *placeholder_of(const struct broker *b, const char *text,
				  const struct secret *key)
{
	for (const struct offer *o = b->offers; o; o = o->next) {
		if (!strcmp(o->placeholder, text) || strv_has(&o->also, text))
			return text;
		if (is_pasted(o) && secret_same(o->value, key))
			return o->placeholder;
	}
	return NULL;
}

/* So that the real key goes into a masked file to which the agent saves the placeholder. */
static int tell_guards(const struct masking *m, const char *placeholder, const struct secret *key,
		       struct err *e)
{
	AUTO_FREE char *path = xasprintf("%s/kept", m->folder);
	struct mask_known known = { placeholder, secret_text(key), key->size, false };
	struct known_values values;

	if (values_open(&values, path, m->key, e) < 0)
		return -1;

	int error = values_keep(&values, values_add(&values, &known, NULL));

	values_close(&values);
	return error ? err_set(e, error, "write %s", path) : 0;
}

static struct offer *offer_key(struct session *s, const struct service *issuer,
			       const char *placeholder, const char *key, struct err *e)
{
	AUTO_FREE char *name = xasprintf(PASTED "%u", ++s->masking->pasted);
	AUTO_STRV struct strv hosts = { 0 };
	struct offer *o = offers_add(s->broker, name);

	strv_split(&hosts, issuer->hosts, " ");
	o->placeholder = xstrdup(placeholder);
	o->header = issuer->header ? xstrdup(issuer->header) : NULL;
	offer_set_hosts(o, &hosts);
	offer_set_value(o, secret_new(key, strlen(key)));
	return offer_grant(o, "paste", e) < 0 ? NULL : o;
}

static const char *broker_key(struct session *s, const struct service *issuer,
			      const struct secret *key, struct err *e)
{
	AUTO_FREE char *placeholder = xcalloc(key->size + 1, 1);
	unsigned char seed[PLACEHOLDER_SEED_SIZE];

	randombytes_buf(seed, sizeof seed);
	placeholder_fill(seed, secret_text(key), key->size, placeholder);
	if (tell_guards(s->masking, placeholder, key, e) < 0)
		return NULL;

	const struct offer *o = offer_key(s, issuer, placeholder, secret_text(key), e);

	if (!o)
		return NULL;
	session_notice(s, "the key that you pasted stays outside; its placeholder works at %s",
		       o->hosts.items[0]);
	return o->placeholder;
}

void masks_remember_pasted(struct session *s, json_t *state)
{
	json_t *keys = json_object();

	for (const struct offer *o = s->broker->offers; s->masking && o; o = o->next)
		if (is_pasted(o))
			json_object_set_new(keys, o->placeholder, js_text(secret_text(o->value)));
	json_object_set_new(state, "pasted", keys);
}

int masks_recall_pasted(struct session *s, struct err *e)
{
	const char *placeholder;
	json_t *value;

	json_object_foreach (json_object_get(s->remembered, "pasted"), placeholder, value) {
		const char *key = json_string_value(value);
		const struct service *issuer = key ? pasted_key_issuer(key) : NULL;

		if (issuer && !offer_key(s, issuer, placeholder, key, e))
			return -1;
	}
	return 0;
}

/* Keys for Maps and Firebase look like Gemini's, and belong in source files as they are. */
static bool is_in_doubt(const struct session *s, const char *text)
{
	if (!text_starts(text, "AIza"))
		return false;
	for (const struct setting *it = NULL;
	     (it = settings_next(s->settings, "secret.*.env", it));)
		if (!strcmp(it->value, "GEMINI_API_KEY"))
			return false;
	return true;
}

/* Only the gate swaps it, and a login file that outlasts the session must have the key itself. */
static bool placeholder_would_work(const struct session *s)
{
	return s->masking && !(s->plan.weaken & (WEAKEN_HOST_NETWORK | WEAKEN_HOME)) &&
	       !settings_bool(s->settings, "home.keep-login");
}

void masks_paste(struct session *s, struct call *call, json_t *args)
{
	const char *text = js_str(args, "text", "");
	const struct service *issuer = pasted_key_issuer(text);
	AUTO_SECRET struct secret *key = secret_new(text, strlen(text));
	struct err e;

	bool masks = issuer && placeholder_would_work(s) && !is_in_doubt(s, text);
	const char *shown = masks ? placeholder_of(s->broker, text, key) : text;

	if (shown || (shown = broker_key(s, issuer, key, &e)))
		call_reply(call, json_pack("{so}", "text", js_text(shown)));
	else
		call_fail(call, &e);
	if (*text)
		explicit_bzero((char *)text, key->size);
}

#include "session/grants/edits.h"

#include <string.h>

#include "base/clock.h"
#include "base/mem.h"

#define LONGEST_MS (10LL * 366 * 24 * 3600 * 1000)

int edits_terms(const json_t *args, struct grant *model, struct err *e)
{
	int64_t ms = js_int(args, "for", 0);

	if (json_object_get(args, "for") && (ms < 1 || ms > LONGEST_MS))
		return err_set(e, 0, "a grant can last from a millisecond to ten years");
	model->expires = ms ? clock_wall_ms() + ms : 0;
	return scope_parse(js_str(args, "scope", "session"), &model->scope, e);
}

/* An edit keeps whatever it does not mention. */
static int read_model(const struct grant *old, const json_t *args, struct grant *model,
		      struct err *e)
{
	const char *verdict = js_str(args, "verdict", NULL);

	if (old && !*old->rule.host)
		return err_set(e, 0, "grant %s has no rule to edit; it can be revoked",
			       old->id.text);
	if (verdict && strcmp(verdict, "allow") != 0 && strcmp(verdict, "deny") != 0)
		return err_set(e, 0, "the verdict must be allow or deny, not '%s'", verdict);
	if (edits_terms(args, model, e) < 0)
		return -1;
	if (verdict)
		model->verdict = *verdict == 'a' ? VERDICT_ALLOW : VERDICT_DENY;
	else
		model->verdict =
			!old || old->verdict == VERDICT_ALLOW ? VERDICT_ALLOW : VERDICT_DENY;
	if (old && old->scope != SCOPE_CONFIG && !json_object_get(args, "scope"))
		model->scope = old->scope;
	if (old && !model->expires)
		model->expires = old->expires;
	if (model->scope == SCOPE_ONCE && model->verdict == VERDICT_DENY)
		return err_set(e, 0, "a rule denies for the session or always, not once");
	return 0;
}

static json_t *report(json_t *grants)
{
	return json_pack("{sOsO}", "id", json_object_get(json_array_get(grants, 0), "id"), "grants",
			 grants);
}

json_t *edits_grant(struct grants *g, const json_t *args, const struct strv *rules, struct err *e)
{
	const char *replaces = js_str(args, "replaces", NULL), *given = js_str(args, "rule", "");
	const struct grant *old = replaces ? grants_find(g, replaces) : NULL;
	AUTO_FREE char *secret = old && old->subject ? xstrdup(old->subject) : NULL;
	struct grant model = { .kind = secret ? "secret" : "net",
			       .subject = secret,
			       .origin = *given == '@' ? given : "added" };
	AUTO_JSON json_t *added = json_array();

	if (replaces && !old)
		err_set(e, 0, "there is no grant %s; `bellglass grants` lists them", replaces);
	else if (!rules->count)
		err_set(e, 0, "no host could be learned for %s; name its hosts", given);
	if ((replaces && !old) || !rules->count || read_model(old, args, &model, e) < 0)
		return NULL;
	for (size_t i = 0; i < rules->count; i++) {
		const struct grant *grant = rule_parse(rules->items[i], &model.rule, e) < 0
						    ? NULL
						    : grants_add(g, &model, e);
		if (!grant)
			return NULL;
		json_array_append_new(added, grant_describe(grant));
	}
	if (replaces && grants_find(g, replaces) && grants_remove(g, replaces, e) < 0)
		return NULL;
	return report(added);
}

json_t *edits_revoke(struct grants *g, const char *which, struct err *e)
{
	AUTO_JSON json_t *removed = json_array();
	const struct grant *named = grants_find(g, which);
	struct rule rule;
	bool ruled = !named && rule_parse(which, &rule, e) == 0;

	for (const struct grant *grant = NULL; (grant = grants_next(g, grant));)
		if (grant == named ||
		    (ruled && !strcmp(rule_show(&rule).text, rule_show(&grant->rule).text)))
			json_array_append_new(removed, grant_describe(grant));
	if (!json_array_size(removed)) {
		err_set(e, 0, "there is no grant %s; `bellglass grants` lists them", which);
		return NULL;
	}
	for (size_t i = 0; i < json_array_size(removed); i++)
		if (grants_remove(g, js_str(json_array_get(removed, i), "id", ""), e) < 0)
			return NULL;
	return report(removed);
}

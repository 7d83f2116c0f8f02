#include "session/grants/policy.h"

#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "session/grants/registries.h"
#include "session/policy/url.h"

enum { NESTING_MAX = 8, EXPANSION_MAX = 4096 };

static const struct {
	const char *name, *rule;
} built_in[] = {
	{ "github-read", "GET github.com:443" },
	{ "github-read", "POST github.com:443/*/*/git-upload-pack" },
	{ "github-read", "GET api.github.com:443" },
	{ "github-read", "codeload.github.com:443" },
	{ "github-read", "*.githubusercontent.com:443" },
	{ "github", "github.com" },
	{ "github", "github.com:22" },
	{ "github", "*.github.com" },
	{ "github", "*.githubusercontent.com" },
};

struct expansion {
	const struct settings *settings;
	const struct strv *writable;
	struct strv *rules;
	size_t steps;
};

static int unknown_preset(const struct settings *settings, const char *name, struct err *e)
{
	struct text_guess guess = { .typed = name };

	for (size_t i = 0; i < COUNT(built_in); i++)
		text_guess_offer(&guess, built_in[i].name);
	for (size_t i = 0; registries_name(i); i++)
		text_guess_offer(&guess, registries_name(i));
	for (const struct setting *s = NULL; (s = settings_next(settings, "preset.*.rule", s));)
		text_guess_offer(&guess, s->subsection);
	err_set(e, 0, "there is no preset @%s", name);
	if (guess.best)
		return err_hint(e, "did you mean @%s?", guess.best);
	return err_hint(e, "define it in the config, as rule lines under [preset \"%s\"]", name);
}

/* A preset that the user defines under a built-in name adds to it. */
static bool members_of(const struct expansion *x, const char *name, struct strv *members)
{
	bool learned = registries_learn(name, x->writable, members);

	for (size_t i = 0; i < COUNT(built_in); i++)
		if (!strcasecmp(built_in[i].name, name))
			strv_add(members, built_in[i].rule);
	for (const struct setting *s = NULL; (s = settings_next(x->settings, "preset.*.rule", s));)
		if (!strcasecmp(s->subsection, name))
			strv_add(members, s->value);
	return learned || members->count;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by NESTING_MAX. */
static int expand(struct expansion *x, const char *value, int depth, struct err *e)
{
	AUTO_STRV struct strv members = { 0 };

	if (depth > NESTING_MAX || ++x->steps > EXPANSION_MAX)
		return err_set(e, 0, "a preset includes itself, or has more than %d rules",
			       EXPANSION_MAX);
	if (*value != '@') {
		if (!strv_has(x->rules, value))
			strv_add(x->rules, value);
		return 0;
	}
	if (!members_of(x, value + 1, &members))
		return unknown_preset(x->settings, value + 1, e);
	for (size_t i = 0; i < members.count; i++)
		if (expand(x, members.items[i], depth + 1, e) < 0)
			return -1;
	return 0;
}

int policy_expand(const struct settings *settings, const struct strv *writable, const char *value,
		  struct strv *rules, struct err *e)
{
	return expand(&(struct expansion){ settings, writable, rules, 0 }, value, 0, e);
}

static int add_setting(struct grants *g, const struct settings *settings,
		       const struct strv *writable, const struct setting *s, enum verdict verdict,
		       struct err *e)
{
	AUTO_STRV struct strv rules = { 0 };
	AUTO_FREE char *origin =
		*s->value == '@' ? xasprintf("%s %s", s->origin, s->value) : xstrdup(s->origin);
	struct grant model = { .verdict = verdict, .kind = "net", .origin = origin };

	if (policy_expand(settings, writable, s->value, &rules, e) < 0)
		return err_wrap(e, "%s", s->origin);
	if (!rules.count && verdict == VERDICT_DENY)
		return err_set(e, 0, "%s: no host could be learned for it; deny its hosts by name",
			       origin);
	for (size_t i = 0; i < rules.count; i++)
		if (grants_configure(g, model, rules.items[i], e) < 0)
			return err_wrap(e, "%s", origin);
	return 0;
}

int policy_load(struct grants *g, const struct settings *settings, const struct strv *writable,
		struct err *e)
{
	static const char *const keys[] = {
		[VERDICT_ALLOW] = "egress.allow",
		[VERDICT_DENY] = "egress.deny",
		[VERDICT_QUIET] = "egress.quiet",
	};

	for (enum verdict v = VERDICT_ALLOW; v <= VERDICT_QUIET; v++)
		for (const struct setting *s = NULL; (s = settings_next(settings, keys[v], s));)
			if (add_setting(g, settings, writable, s, v, e) < 0)
				return -1;
	return 0;
}

static json_t *describe(const struct decision *d, const struct target *t)
{
	static const char *const verdicts[] = { "ask", "allow", "deny", "deny" };
	json_t *out = json_object();

	js_set_text(out, "verdict", verdicts[d->verdict]);
	js_set_text(out, "rule", d->by ? rule_show(&d->by->rule).text : NULL);
	js_set_text(out, "origin", d->by ? d->by->origin : NULL);
	js_set_text(out, "host", t->host);
	js_set_int(out, "port", t->port);
	js_set_text(out, "method", t->method);
	js_set_text(out, "path", t->path);
	return out;
}

json_t *policy_explain(const struct grants *g, const char *method, const char *url, struct err *e)
{
	struct rule verb = { 0 };
	struct url parts;

	if (rule_narrow(&verb, method, e) < 0 || url_parse(url, &parts, e) < 0)
		return NULL;
	struct query q = { "net", NULL, { .host = parts.at.host, .port = parts.at.port } };
	q.target.is_private = rule_host_is_private(parts.at.host);
	struct decision d = grants_decide(g, &q);
	AUTO_FREE char *path =
		url_path_normalise(*parts.rest == '/' ? parts.rest : "/", &q.target.ambiguous);
	if (d.inspect) {
		q.target.method = verb.method;
		q.target.path = path;
		d = grants_decide(g, &q);
	}
	return describe(&d, &q.target);
}

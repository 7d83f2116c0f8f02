/* The rules in force, and adding, editing and revoking them. */
#include "tui/core/prompt.h"
#include "tui/dialogs/dialogs.h"

static void write_grant(json_t *grant, struct page *page)
{
	bool allows = js_is(grant, "verdict", "allow");
	struct line l = { 0 }, right = { 0 };

	line_add(&l, allows ? TONE_GOOD : TONE_BAD, allows ? "✓ allow  " : "✗ deny   ");
	line_addf(&l, TONE_ACCENT, "%-9s", js_str(grant, "scope", ""));
	line_add_member(&l, TONE_PLAIN, grant, "rule");
	if (js_str(grant, "secret", NULL))
		line_addf(&l, TONE_ACCENT, "  key %s", js_str(grant, "secret", ""));
	if (js_str(grant, "expires", NULL)) {
		line_add(&l, TONE_WARN, "  until ");
		line_add_time(&l, TONE_WARN, js_str(grant, "expires", NULL));
	}
	line_add_member(&right, TONE_DIM, grant, "origin");
	line_clip_start(&right, MAX(page->width - l.width - 2, 0));
	line_spread(&l, &right, page->width);
	page_add(page, &l, grant);
}

static void build(struct app *app, struct dialog *s)
{
	const json_t *grants = app->topics[TOPIC_GRANTS];

	for (int i = 0; i < count_of(grants); i++)
		write_grant(item_at(grants, i), &s->page);
	if (!count_of(grants))
		page_say(&s->page, TONE_DIM, "No rules yet, so every connection is a request.");
}

static void on_rule(struct app *app, const char *rule, json_t *args)
{
	js_set_text(args, "rule", rule);
	rpc_send(app, RPC("grant", .args = json_incref(args),
			  .success = xasprintf(
				  "%s %s", js_is(args, "verdict", "deny") ? "Denied" : "Allowed",
				  rule)));
}

static void add(struct app *app, const char *verdict, const char *label, const char *rule)
{
	AUTO_JSON json_t *args = json_pack("{ssss}", "verdict", verdict, "scope", "session");

	if (rule)
		on_rule(app, rule, args);
	else
		prompt_ask(app, PROMPT_RULE, label, "", on_rule, json_incref(args));
}

void grants_allow(struct app *app, const char *rule)
{
	add(app, "allow", "Allow [METHOD ]HOST[:PORT][/PATH]: ", rule);
}

void grants_deny(struct app *app, const char *rule)
{
	add(app, "deny", "Deny [METHOD ]HOST[:PORT][/PATH]: ", rule);
}

static bool act(struct app *app, UNUSED struct dialog *s, enum action action, json_t *grant)
{
	json_t *id = json_object_get(grant, "id");

	if (action == ACTION_GRANT_ADD) {
		grants_allow(app, NULL);
	} else if (id && (action == ACTION_GRANT_EDIT || action == ACTION_OPEN)) {
		prompt_ask(app, PROMPT_RULE, "Rule: ", js_str(grant, "rule", ""), on_rule,
			   json_pack("{sOssss}", "replaces", id, "verdict",
				     js_str(grant, "verdict", ""), "scope",
				     js_str(grant, "scope", "")));
	} else if (id && action == ACTION_GRANT_REVOKE) {
		struct rpc revoke = RPC("revoke", .args = json_pack("{sO}", "id", id));

		revoke.success = xasprintf("Revoked %s", js_str(grant, "rule", ""));
		prompt_confirm(app, revoke, "Revoke \"%s %s\"?", js_str(grant, "verdict", ""),
			       js_str(grant, "rule", ""));
	} else {
		return false;
	}
	return true;
}

static const struct hint hints[] = {
	{ ACTION_CLOSE, "back" },      { ACTION_GRANT_ADD, "add" },
	{ ACTION_GRANT_EDIT, "edit" }, { ACTION_GRANT_REVOKE, "revoke" },
	{ ACTION_SEARCH, "search" },   { 0 },
};

const struct dialog_kind grants_dialog = {
	.title = "grants",
	.context = CONTEXT_GRANTS,
	.hints = hints,
	.key = { "id" },
	.build = build,
	.act = act,
};

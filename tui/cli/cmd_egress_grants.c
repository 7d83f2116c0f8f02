#include "tui/cli/cmd_egress_grants.h"

#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/units.h"
#include "session/config/saved_options.h"
#include "session/config/schema.h"
#include "session/grants/edits.h"
#include "session/grants/policy.h"
#include "session/grants/suggest.h"
#include "session/protocol/client.h"
#include "session/records/project.h"
#include "session/records/registry.h"
#include "tui/cli/print.h"

/* Where the rules are: with a running session's supervisor, or else read into this process. */
struct venue {
	struct client *client;
	struct settings *settings;
	struct grants *grants;
	struct strv writable; /* The workspace. */
	char *project;
	int dir; /* Of an ended session that was named. */
};

static void venue_close(struct venue *v)
{
	client_close(v->client);
	grants_free(v->grants);
	settings_free(v->settings);
	strv_free(&v->writable);
	free(v->project);
	fd_drop(&v->dir);
}
#define AUTO_VENUE __attribute__((cleanup(venue_close)))

/* With a record, the rules that the session would resume with; else those of a new one here. */
static int read_rules(struct venue *v, const json_t *record, struct err *e)
{
	AUTO_FREE char *workspace =
		record ? js_bytes(json_object_get(record, "workspace")) : realpath(".", NULL);
	AUTO_FREE char *command = js_bytes(json_array_get(json_object_get(record, "command"), 0));

	if (!workspace)
		return err_set(e, errno, "find the workspace");
	strv_add(&v->writable, workspace);
	v->project = project_id(workspace);
	v->settings = session_settings();
	if (record && ((v->dir = registry_open(record, e)) < 0 ||
		       saved_options_load(v->settings, record, e) < 0))
		return -1;
	if (settings_load(v->settings, workspace, command, e) < 0)
		return -1;
	v->grants = grants_open(v->project, v->dir, e);
	return v->grants ? policy_load(v->grants, v->settings, &v->writable, e) : -1;
}

static int venue_open(struct venue *v, const struct args *args, struct err *e)
{
	const char *name = args_session(args);
	struct err none;
	AUTO_JSON json_t *record = registry_find(name, name ? e : &none);

	if (name && !record)
		return -1;
	if (!js_is(record, "state", "running"))
		return read_rules(v, name ? record : NULL, e);
	v->project = xstrdup(js_str(record, "project", ""));
	v->client = client_open(js_str(record, "name", ""), NULL, e);
	return v->client ? 0 : -1;
}

/* A session rereads the project's grants when it is asked for them, and closes what they forbid. */
static void tell_running_sessions(const char *project)
{
	struct err e;
	AUTO_JSON json_t *records = registry_list(&e);
	const json_t *record;
	size_t i;

	json_array_foreach (records, i, record)
		if (js_is(record, "state", "running") && js_is(record, "project", project))
			json_decref(client_get_once(js_str(record, "name", ""), "grants", &e));
}

int egress_read_terms(const struct args *args, json_t *fields, struct err *e)
{
	int64_t ms;

	if (args_has(args, "once") &&
	    (args_has(args, "always") || args_has(args, "for") || args_has(args, "only")))
		return args_misuse(args, e, "--once goes with no other option");
	if (args_has(args, "once") || args_has(args, "always"))
		js_set_text(fields, "scope", args_has(args, "once") ? "once" : "always");
	if (!args_has(args, "for"))
		return 0;
	if (units_time(args_value(args, "for"), &ms, e) < 0)
		return args_misuse(args, e, "--for takes a time such as 30m");
	js_set_int(fields, "for", ms);
	return 0;
}

static void add_grant(struct strv *cells, const json_t *grant)
{
	const char *expires = js_str(grant, "expires", NULL),
		   *secret = js_str(grant, "secret", NULL);
	const char *kind = js_is(grant, "kind", "net") ? "" : js_str(grant, "kind", "");

	strv_add(cells, js_str(grant, "id", ""));
	strv_add(cells, js_bool(grant, "quiet") ? "quiet" : js_str(grant, "verdict", ""));
	strv_addf(cells, "%s%s%s%s%s", kind, *kind ? " " : "", secret ? secret : "",
		  secret ? " at " : "", js_str(grant, "rule", ""));
	strv_addf(cells, "%s%s%s", js_str(grant, "scope", ""), expires ? ", for " : "",
		  expires ? units_show_time(clock_parse(expires) - clock_wall_ms()).text : "");
	strv_add(cells, js_str(grant, "origin", ""));
}

static const struct list_format grant_format = { "ID VERDICT RULE SCOPE FROM", add_grant,
						 "there are no rules, so every host is asked for" };

int egress_grants_list(const struct args *args, struct err *e)
{
	AUTO_VENUE struct venue v = { .dir = -1 };

	if (venue_open(&v, args, e) < 0)
		return -1;
	AUTO_JSON json_t *list =
		v.client ? client_get(v.client, "grants", e) : grants_describe(v.grants);
	if (list)
		print_list(list, &grant_format, args_has(args, "json"));
	return list ? 0 : -1;
}

static int refuse_config(const json_t *grant, struct err *e)
{
	return err_set(e, 0, "%s comes from %s; change it there", js_str(grant, "rule", ""),
		       js_str(grant, "origin", ""));
}

static json_t *grant_offline(struct venue *v, json_t *fields, struct err *e)
{
	const struct grant *old = grants_find(v->grants, js_str(fields, "replaces", ""));
	AUTO_JSON json_t *described = old ? grant_describe(old) : NULL;
	AUTO_STRV struct strv rules = { 0 };

	if (old && old->scope == SCOPE_CONFIG)
		refuse_config(described, e);
	else if (v->dir < 0 && !json_object_get(fields, "replaces") &&
		 !js_is(fields, "scope", "always"))
		err_set(e, 0,
			"no session is running here; --always keeps the rule for this project");
	else if (policy_expand(v->settings, &v->writable, js_str(fields, "rule", ""), &rules, e) ==
		 0)
		return edits_grant(v->grants, fields, &rules, e);
	return NULL;
}

int egress_grants_add(const struct args *args, struct err *e)
{
	AUTO_VENUE struct venue v = { .dir = -1 };
	AUTO_JSON json_t *fields = json_object();

	if (args_has(args, "allow") && args_has(args, "deny"))
		return args_misuse(args, e, "choose --allow or --deny");
	if (egress_read_terms(args, fields, e) != 0 || schema_check_rule(args_last(args), e) < 0)
		return EXIT_USAGE;
	js_set_text(fields, "rule", args_last(args));
	if (strcmp(args->command->name, "grants edit") == 0)
		js_set_text(fields, "replaces", args_word(args, args->words.count - 2));
	if (args_has(args, "allow") || args_has(args, "deny"))
		js_set_text(fields, "verdict", args_has(args, "deny") ? "deny" : "allow");
	if (venue_open(&v, args, e) < 0)
		return -1;
	AUTO_JSON json_t *done = v.client ? client_call(v.client, "grant", json_copy(fields), e)
					  : grant_offline(&v, fields, e);
	if (!done)
		return -1;
	tell_running_sessions(v.project);
	print_list(json_object_get(done, "grants"), &grant_format, false);
	return 0;
}

int egress_grants_revoke(const struct args *args, struct err *e)
{
	AUTO_VENUE struct venue v = { .dir = -1 };
	AUTO_JSON json_t *fields = json_pack("{so}", "id", js_text(args_last(args)));
	const json_t *removed;
	size_t i;

	if (venue_open(&v, args, e) < 0)
		return -1;
	AUTO_JSON json_t *done = v.client ? client_call(v.client, "revoke", json_copy(fields), e)
					  : edits_revoke(v.grants, args_last(args), e);
	if (!done)
		return -1;
	tell_running_sessions(v.project);
	json_array_foreach (json_object_get(done, "grants"), i, removed) {
		if (!js_is(removed, "scope", "config"))
			continue;
		if (!v.client)
			return refuse_config(removed, e);
		print_notice("revoked for this session; %s gives it to later ones",
			     js_str(removed, "origin", ""));
	}
	return 0;
}

static int add_trial_rules(struct venue *v, const struct args *args, const char *verdict,
			   struct err *e)
{
	AUTO_STRV struct strv values = { 0 };
	AUTO_STRV struct strv rules = { 0 };
	AUTO_FREE char *origin = xasprintf("--%s", verdict);
	struct grant model = { .verdict = *verdict == 'a' ? VERDICT_ALLOW : VERDICT_DENY,
			       .kind = "net",
			       .origin = origin };

	args_values(args, verdict, &values);
	for (size_t i = 0; i < values.count; i++)
		if (policy_expand(v->settings, &v->writable, values.items[i], &rules, e) < 0)
			return -1;
	for (size_t i = 0; i < rules.count; i++)
		if (grants_configure(v->grants, model, rules.items[i], e) < 0)
			return -1;
	return 0;
}

static json_t *check(const struct args *args, struct err *e)
{
	AUTO_VENUE struct venue v = { .dir = -1 };
	const char *url = args_last(args);
	const char *method = args_has(args, "method") ? args_value(args, "method") : "GET";
	bool trial = args_has(args, "allow") || args_has(args, "deny");

	if (trial && args->words.count > 1) {
		err_set(e, 0, "--allow and --deny try rules for a new session, so name none");
		return NULL;
	}
	if ((trial ? read_rules(&v, NULL, e) : venue_open(&v, args, e)) < 0)
		return NULL;
	if (v.client)
		return client_call(
			v.client, "policy-check",
			json_pack("{soso}", "url", js_text(url), "method", js_text(method)), e);
	if (add_trial_rules(&v, args, "allow", e) < 0 || add_trial_rules(&v, args, "deny", e) < 0)
		return NULL;
	return policy_explain(v.grants, method, url, e);
}

int egress_policy_check(const struct args *args, struct err *e)
{
	AUTO_JSON json_t *found = check(args, e);

	if (!found)
		return -1;
	if (args_has(args, "json"))
		print_json(found);
	else if (js_is(found, "verdict", "ask"))
		print_line("ask: no rule decides it");
	else
		print_line("%s: %s (%s)", js_str(found, "verdict", ""), js_str(found, "rule", ""),
			   js_str(found, "origin", ""));
	return 0;
}

/* What was not allowed is a comment, so that the draft grants nothing new by being used. */
static void print_draft(const json_t *draft)
{
	AUTO_STRV struct strv programs = { 0 };
	long long count = js_int(draft, "count", 0);

	js_to_strv(json_object_get(draft, "programs"), &programs);
	AUTO_FREE char *who = strv_join(&programs, ", ");
	print_line("    %sallow = %-36s # %s, %lld connection%s%s%s",
		   js_is(draft, "verdict", "allowed") ? "" : "# ", js_str(draft, "rule", ""),
		   js_str(draft, "verdict", ""), count, units_plural(count), *who ? " by " : "",
		   who);
}

int egress_policy_suggest(const struct args *args, struct err *e)
{
	AUTO_JSON json_t *record = registry_find(args_word(args, 0), e);
	AUTO_FD int dir = registry_open(record, e);
	AUTO_JSON json_t *drafts = dir < 0 ? NULL : suggest_rules(dir, e);

	if (!drafts)
		return -1;
	if (args_has(args, "json")) {
		print_json(drafts);
		return 0;
	}
	print_line("[egress]");
	for (size_t i = 0; i < json_array_size(drafts); i++)
		print_draft(json_array_get(drafts, i));
	return 0;
}

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>
#include <fcntl.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/grants/edits.h"
#include "session/grants/policy.h"
#include "session/supervisor/modules/approvals/hints.h"

struct scene {
	char folder[32];
	struct grants *grants;
};

static int set_up(void **state)
{
	struct scene *scene = xmemdup(&(struct scene){ "/tmp/rules-XXXXXX", NULL }, sizeof *scene);
	struct err e;

	*state = scene;
	if (!mkdtemp(scene->folder) || setenv("XDG_STATE_HOME", scene->folder, 1) < 0)
		return -1;
	scene->grants = grants_open("project", -1, &e);
	return scene->grants ? 0 : -1;
}

static int tear_down(void **state)
{
	AUTO_FREE struct scene *scene = *state;
	struct err e;

	grants_free(scene->grants);
	return file_remove_tree(AT_FDCWD, scene->folder, &e);
}

static struct grants *grants_of(void **state)
{
	return ((struct scene *)*state)->grants;
}

static struct grant_id add(struct grants *g, enum verdict verdict, enum scope scope,
			   const char *rule)
{
	struct grant model = {
		.verdict = verdict, .scope = scope, .kind = "net", .origin = "test"
	};
	struct err e;

	assert_int_equal(rule_parse(rule, &model.rule, &e), 0);
	const struct grant *added = grants_add(g, &model, &e);
	assert_non_null(added);
	return added->id;
}

static void expect(const struct grants *g, const char *method, const char *url, const char *verdict)
{
	struct err e;
	AUTO_JSON json_t *found = policy_explain(g, method, url, &e);

	if (!js_is(found, "verdict", verdict))
		fail_msg("%s %s: %s, not %s", method, url, js_str(found, "verdict", e.text),
			 verdict);
}

static void rules_are_read_as_people_write_them(UNUSED void **state)
{
	static const char *const cases[][2] = {
		{ " Example.ORG. ", "example.org" },
		{ "get  example.org:8443/a//b/../c/", "GET example.org:8443/a/c" },
		{ "https://example.org/", "example.org:443" },
		{ "POST http://example.org:81/x$", "POST example.org:81/x$" },
		{ "*.example.org:*", "*.example.org:*" },
		{ "::1", "[::1]" },
		{ "[0:0::1]:22", "[::1]:22" },
		{ "[::ffff:10.0.0.1]:22", "10.0.0.1:22" },
		{ "10.0.0.0/8:5432", "10.0.0.0/8:5432" },
		{ "10.0.0.1/8/", "10.0.0.1/8/" },
		{ "10.0.0.1./8:x", "10.0.0.1/8:x/" },
		{ "fc00::/7", "fc00::/7" },
	};
	struct rule rule;
	struct err e;

	for (size_t i = 0; i < COUNT(cases); i++) {
		assert_int_equal(rule_parse(cases[i][0], &rule, &e), 0);
		assert_string_equal(rule_show(&rule).text, cases[i][1]);
	}
}

static void bad_rules_say_what_is_wrong(UNUSED void **state)
{
	static const char *const cases[][2] = {
		{ "", "no host" },
		{ "a.test:0", "port" },
		{ "a.test:65536", "port" },
		{ "a.test b.test", "rule of its own" },
		{ "a*.test", "wildcard" },
		{ "*.10.0.0.1", "no host" },
		{ "a.test/x?y", "query" },
		{ "ftp://a.test", "scheme" },
		{ "0.0.0.0/0", "bits" },
		{ "b\xc3\xbc"
		  "cher.test",
		  "xn--" },
		{ "a.test,b.test", "no host" },
	};
	struct rule rule;
	struct err e;

	for (size_t i = 0; i < COUNT(cases); i++) {
		assert_int_equal(rule_parse(cases[i][0], &rule, &e), -1);
		if (!strstr(e.text, cases[i][1]))
			fail_msg("%s", e.text);
	}
}

static void hosts_and_ports_match_exactly(void **state)
{
	struct grants *g = grants_of(state);

	add(g, VERDICT_ALLOW, SCOPE_CONFIG, "a.test");
	add(g, VERDICT_ALLOW, SCOPE_CONFIG, "*.b.test:22");
	expect(g, "GET", "http://a.test", "allow");
	expect(g, "GET", "A.test.", "allow");
	expect(g, "GET", "a.test:8080", "ask");
	expect(g, "GET", "x.a.test", "ask");
	expect(g, "GET", "https://a.test@evil.test/", "ask");
	expect(g, "GET", "ssh://x.y.b.test", "allow");
	expect(g, "GET", "b.test:22", "ask");
	expect(g, "GET", "xb.test:22", "ask");
}

static void deny_wins_and_quiet_yields(void **state)
{
	struct grants *g = grants_of(state);

	add(g, VERDICT_DENY, SCOPE_CONFIG, "*.a.test");
	add(g, VERDICT_ALLOW, SCOPE_SESSION, "x.a.test");
	add(g, VERDICT_QUIET, SCOPE_CONFIG, "*.b.test");
	add(g, VERDICT_ALLOW, SCOPE_SESSION, "x.b.test");
	expect(g, "GET", "x.a.test", "deny");
	expect(g, "GET", "x.b.test", "allow");
	expect(g, "GET", "y.b.test", "deny");
}

static void no_wildcard_allows_a_private_address(void **state)
{
	struct grants *g = grants_of(state);

	add(g, VERDICT_ALLOW, SCOPE_CONFIG, "*");
	expect(g, "GET", "8.8.8.8", "allow");
	expect(g, "GET", "10.1.2.3", "ask");
	expect(g, "GET", "[::ffff:127.0.0.1]", "ask");
	expect(g, "GET", "localhost", "ask");
	add(g, VERDICT_ALLOW, SCOPE_CONFIG, "10.1.0.0/16");
	expect(g, "GET", "10.1.2.3", "allow");
	expect(g, "GET", "10.2.2.3", "ask");
}

static void a_path_allows_only_what_is_surely_below_it(void **state)
{
	struct grants *g = grants_of(state);

	add(g, VERDICT_ALLOW, SCOPE_CONFIG, "GET a.test/docs");
	add(g, VERDICT_ALLOW, SCOPE_CONFIG, "POST a.test/*/pull");
	add(g, VERDICT_ALLOW, SCOPE_CONFIG, "a.test/one/*$");
	expect(g, "GET", "a.test/docs", "allow");
	expect(g, "HEAD", "a.test//%64ocs/x?y", "allow");
	expect(g, "PUT", "a.test/docs", "ask");
	expect(g, "GET", "a.test/docs2", "ask");
	expect(g, "GET", "a.test/docs/%2e%2e/admin", "ask");
	expect(g, "GET", "a.test/docs/..%2fadmin", "ask");
	expect(g, "POST", "a.test/repo/pull", "allow");
	expect(g, "POST", "a.test/repo/x/pull", "ask");
	expect(g, "PUT", "a.test/one/*", "allow");
	expect(g, "PUT", "a.test/one/two", "ask");
}

static void a_path_denies_whatever_might_be_below_it(void **state)
{
	struct grants *g = grants_of(state);

	add(g, VERDICT_ALLOW, SCOPE_CONFIG, "a.test");
	add(g, VERDICT_DENY, SCOPE_CONFIG, "a.test/admin/users");
	expect(g, "GET", "a.test/administrator", "allow");
	expect(g, "GET", "a.test/x/../admin/users/1", "deny");
	expect(g, "GET", "a.test/ADMIN/users", "deny");
	expect(g, "GET", "a.test/admin;x=1/users", "deny");
	expect(g, "GET", "a.test/admin%2Fusers", "deny");
}

static void sessions_of_a_project_share_what_is_for_always(void **state)
{
	struct err e;
	struct grants *g = grants_of(state);
	AUTO_GRANTS struct grants *peer = grants_open("project", -1, &e);
	struct grant_id first = add(g, VERDICT_ALLOW, SCOPE_ALWAYS, "a.test");

	add(g, VERDICT_ALLOW, SCOPE_SESSION, "b.test");
	add(peer, VERDICT_ALLOW, SCOPE_ALWAYS, "c.test");
	assert_true(grants_refresh(g));
	assert_false(grants_refresh(g));
	expect(g, "GET", "c.test", "allow");
	expect(peer, "GET", "a.test", "allow");
	expect(peer, "GET", "b.test", "ask");

	AUTO_GRANTS struct grants *stranger = grants_open("other", -1, &e);
	expect(stranger, "GET", "a.test", "ask");
	assert_int_equal(grants_remove(peer, first.text, &e), 0);
	grants_refresh(g);
	expect(g, "GET", "a.test", "ask");
}

static void a_timed_grant_ends(void **state)
{
	struct grants *g = grants_of(state);
	struct grant model = { .verdict = VERDICT_ALLOW,
			       .scope = SCOPE_SESSION,
			       .kind = "net",
			       .origin = "test",
			       .rule.host = "a.test",
			       .expires = clock_wall_ms() - 1 };
	struct err e;

	grants_add(g, &model, &e);
	assert_int_equal(grants_next_expiry(g), model.expires);
	assert_true(grants_refresh(g));
	expect(g, "GET", "a.test", "ask");
}

static void an_edit_keeps_scope_and_verdict(void **state)
{
	struct grants *g = grants_of(state);
	struct grant_id old = add(g, VERDICT_DENY, SCOPE_ALWAYS, "a.test");
	AUTO_JSON json_t *args = json_pack("{ss}", "replaces", old.text);
	AUTO_STRV struct strv rules = { 0 };
	struct err e;

	strv_add(&rules, "b.test");
	AUTO_JSON json_t *done = edits_grant(g, args, &rules, &e);
	assert_int_equal(grants_find(g, js_str(done, "id", ""))->scope, SCOPE_ALWAYS);
	expect(g, "GET", "a.test", "ask");
	expect(g, "GET", "b.test", "deny");
}

static struct grants *open_stored(const char *text, struct err *e)
{
	AUTO_FREE char *dir = paths_make(PATHS_STATE, "grants", e);
	AUTO_FREE char *path = xasprintf("%s/stored.json", dir);

	assert_int_equal(file_replace(AT_FDCWD, path, text, strlen(text), false, e), 0);
	return grants_open("stored", -1, e);
}

static void version_one_opens_and_others_are_refused(UNUSED void **state)
{
	AUTO_BUF struct buf fixture = { 0 };
	struct err e;

	assert_int_equal(file_read(AT_FDCWD, "tests/fixtures/grants/1.json", 9999, &fixture, &e),
			 0);
	AUTO_GRANTS struct grants *g = open_stored(fixture.data, &e);
	assert_non_null(g);
	expect(g, "GET", "example.org/docs/a", "allow");
	expect(g, "GET", "tracker.example.org", "deny");
	assert_non_null(grants_decide(g, &(struct query){ "secret",
							  "gh",
							  { "example.org", 443, "GET", "/", false,
							    false } })
				.by);
	assert_non_null(
		grants_decide(g, &(struct query){ .kind = "host-port", .subject = "port 5432" })
			.by);
	assert_null(
		grants_decide(g, &(struct query){ .kind = "host-port", .subject = "port 22" }).by);
	assert_null(open_stored("{\"version\": 2, \"grants\": []}", &e));
	assert_non_null(strstr(e.text, "newer"));
	assert_null(open_stored("{\"version\": 1}", &e));
	assert_non_null(strstr(e.text, "list of grants"));
	assert_null(open_stored("{\"version\": 1, \"grants\": [{\"id\": \"a1\"}]}", &e));
	assert_non_null(strstr(e.text, "damaged"));
}

static bool warns(const struct grants *g, const char *host)
{
	AUTO_FREE char *warning = hints_warning(host, g);

	return warning;
}

static void look_alikes_are_pointed_out(void **state)
{
	struct grants *g = grants_of(state);

	add(g, VERDICT_ALLOW, SCOPE_CONFIG, "api.example.org");
	assert_true(warns(g, "examp1e.org"));
	assert_true(warns(g, "api.example.org.evil.test"));
	assert_true(warns(g, "www.xn--exmple-cua.org"));
	assert_true(warns(g, "192.168.0.1"));
	assert_false(warns(g, "www.example.org"));
	assert_false(warns(g, "unrelated.test"));
	assert_string_equal(hints_domain("a.b.example.co.uk"), "example.co.uk");
	assert_string_equal(hints_domain("a.someone.github.io"), "someone.github.io");
	assert_string_equal(hints_domain("a.someone.readthedocs.io"), "someone.readthedocs.io");
	assert_string_equal(hints_domain("a.example.ltd.uk"), "example.ltd.uk");
	assert_string_equal(hints_domain("localhost"), "localhost");
	assert_string_equal(hints_domain("10.0.0.1"), "10.0.0.1");
}

static void a_push_is_told_from_a_fetch(UNUSED void **state)
{
	assert_string_equal(hints_action("/r/info/refs", "service=git-receive-pack", NULL),
			    "git push");
	assert_string_equal(hints_action("/r/git-upload-pack", NULL, NULL), "git fetch");
	assert_string_equal(hints_action(NULL, NULL, "ssh h git-receive-pack 'r'"), "git push");
	assert_null(hints_action("/search", "q=git-receive-pack", NULL));
}

#define WITH_GRANTS(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rules_are_read_as_people_write_them),
		cmocka_unit_test(bad_rules_say_what_is_wrong),
		cmocka_unit_test(a_push_is_told_from_a_fetch),
		WITH_GRANTS(hosts_and_ports_match_exactly),
		WITH_GRANTS(deny_wins_and_quiet_yields),
		WITH_GRANTS(no_wildcard_allows_a_private_address),
		WITH_GRANTS(a_path_allows_only_what_is_surely_below_it),
		WITH_GRANTS(a_path_denies_whatever_might_be_below_it),
		WITH_GRANTS(sessions_of_a_project_share_what_is_for_always),
		WITH_GRANTS(a_timed_grant_ends),
		WITH_GRANTS(an_edit_keeps_scope_and_verdict),
		WITH_GRANTS(version_one_opens_and_others_are_refused),
		WITH_GRANTS(look_alikes_are_pointed_out),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

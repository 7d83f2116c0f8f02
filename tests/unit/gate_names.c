/* Addresses, names, paths, DNS answers and the gate's options. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "base/mem.h"
#include "session/config/routes.h"
#include "session/config/schema.h"
#include "session/gate/dns.h"
#include "session/gate/routing.h"
#include "session/policy/url.h"

static const char *kind_of(const char *text)
{
	union address a;

	assert_true(address_parse(text, 0, &a));
	return address_private(&a);
}

static void private_addresses_are_known_in_every_form(UNUSED void **state)
{
	static const char *const texts[] = {
		"127.0.0.1",
		"127.255.0.9",
		"0.0.0.0",
		"0.1.2.3",
		"10.1.2.3",
		"172.31.255.255",
		"192.168.0.1",
		"169.254.0.7",
		"100.64.0.1",
		"100.127.255.255",
		"198.18.0.5",
		"224.0.0.1",
		"255.255.255.255",
		"::",
		"::1",
		"fe80::1",
		"fd00::1",
		"ff02::1",
		"::ffff:127.0.0.1",
		"::ffff:10.0.0.1",
		"::10.0.0.1",
		"64:ff9b::7f00:1",
		"64:ff9b::192.168.1.1",
		"64:ff9b:1::1",
		"2002:a00:1::1",
	};

	for (size_t i = 0; i < COUNT(texts); i++)
		if (!kind_of(texts[i]))
			fail_msg("%s passed for public", texts[i]);
}

static void their_neighbours_are_public(UNUSED void **state)
{
	static const char *const texts[] = {
		"9.255.255.255",  "11.0.0.0",           "172.32.0.0",
		"100.63.255.255", "100.128.0.0",        "203.0.113.9",
		"2001:db8::1",    "::ffff:203.0.113.9", "64:ff9b::203.0.113.9",
	};

	for (size_t i = 0; i < COUNT(texts); i++)
		if (kind_of(texts[i]))
			fail_msg("%s passed for private", texts[i]);
}

static void endpoints_have_one_spelling(UNUSED void **state)
{
	static const char *const bad[] = {
		"",       ":80",        "a..b",  "a b",       "a:0",    "a:65536",
		"a:8x",   "a:",         "[::1",  "[a]",       "[::1]x", "::1",
		"0x7f.1", "2130706433", "127.1", "user@host", "a/b",    "a:99999999999999",
	};
	struct endpoint e;

	assert_true(address_endpoint("API.Example.ORG.:443", 20, &e));
	assert_string_equal(e.host, "api.example.org");
	assert_int_equal(e.port, 443);
	assert_true(address_endpoint("[0:0::FFFF:1.2.3.4]", 19, &e));
	assert_string_equal(e.host, "1.2.3.4");
	for (size_t i = 0; i < COUNT(bad); i++)
		if (address_endpoint(bad[i], strlen(bad[i]), &e))
			fail_msg("\"%s\" was accepted", bad[i]);
}

static void paths_are_normalised(UNUSED void **state)
{
	static const struct {
		const char *target, *path;
		bool ambiguous;
	} cases[] = {
		{ "/", "/", false },
		{ "", "/", false },
		{ "/a/b?x=/../c", "/a/b", false },
		{ "/a/./b/../c/", "/a/c/", false },
		{ "/a/%2e%2E/admin", "/admin", false },
		{ "/../../etc", "/etc", false },
		{ "/a/..", "/", false },
		{ "//a///b", "/a/b", false },
		{ "/%61%7e/%c3%a9/\xc3\xa9", "/a~/%C3%A9/%C3%A9", false },
		{ "/100%", "/100%25", false },
		{ "/a/..%2fadmin", "/a/..%2Fadmin", true },
		{ "/a/..\\admin", "/a/..%5Cadmin", true },
		{ "/a/..;/admin", "/a/..;/admin", true },
		{ "/a/%252e%252e/admin", "/a/%252e%252e/admin", true },
		{ "/a/b//../c", "/a/c", true },
		{ "/a#/../b", "/a", true },
	};

	for (size_t i = 0; i < COUNT(cases); i++) {
		bool ambiguous;
		AUTO_FREE char *path = url_path_normalise(cases[i].target, &ambiguous);

		assert_string_equal(path, cases[i].path);
		assert_int_equal(ambiguous, cases[i].ambiguous);
	}
}

#define QUERY(name, type) "\x12\x34\x01\x00\x00\x01\0\0\0\0\0\0" name "\0\0" type "\0\x01"
#define ASK(n, ipv6, query, reply)                                                                 \
	dns_answer(n, ipv6, (const uint8_t *)(query), sizeof(query) - 1, reply)

static int rcode(const struct dns_reply *r)
{
	return r->bytes[3] & 0xf;
}

static void a_name_keeps_its_address_in_the_next_gate(UNUSED void **state)
{
	AUTO_FREE struct name_table *table = xcalloc(1, sizeof *table);
	struct dns_reply first, other, again;
	union address a = { .v4.sin_family = AF_INET };
	char host[HOST_SIZE];
	struct synthetic n;

	synthetic_open(&n, table);
	assert_true(ASK(&n, false, QUERY("\3One\4test", "\1"), &first));
	assert_true(ASK(&n, false, QUERY("\3two\4test", "\1"), &other));
	synthetic_close(&n);
	synthetic_open(&n, table);
	assert_true(ASK(&n, false, QUERY("\3one\4TEST", "\1"), &again));
	assert_memory_equal(first.bytes + first.size - 4, again.bytes + again.size - 4, 4);
	assert_memory_not_equal(first.bytes + first.size - 4, other.bytes + other.size - 4, 4);
	memcpy(&a.v4.sin_addr, other.bytes + other.size - 4, 4);
	assert_true(synthetic_find(&n, &a, host));
	assert_string_equal(host, "two.test");
	a.v4.sin_addr.s_addr = htonl(ntohl(a.v4.sin_addr.s_addr) + 1);
	assert_false(synthetic_find(&n, &a, host));
	a = synthetic_address(&n, "two.test", AF_INET6);
	assert_true(synthetic_find(&n, &a, host));
	assert_string_equal(host, "two.test");
	synthetic_close(&n);
}

static void other_queries_get_no_data(UNUSED void **state)
{
	AUTO_FREE struct name_table *table = xcalloc(1, sizeof *table);
	struct dns_reply r;
	struct synthetic n;

	synthetic_open(&n, table);
	assert_true(ASK(&n, true, QUERY("\1a\4test", "\x10"), &r));
	assert_true(rcode(&r) == 0 && r.bytes[7] == 0);
	assert_string_equal(r.record, "TXT");
	assert_true(ASK(&n, false, QUERY("\1a\4test", "\x1c"), &r) && r.bytes[7] == 0);
	assert_true(ASK(&n, true, QUERY("\1a\4test", "\x1c"), &r) && r.bytes[7] == 1);
	assert_true(ASK(&n, true, QUERY("\3a.\033\4test", "\1"), &r) && rcode(&r) == 3);
	assert_string_equal(r.name, "a??.test");
	assert_true(ASK(&n, true, QUERY("\xc0\x0c", "\1"), &r) && rcode(&r) == 1);
	assert_false(ASK(&n, true, "\x12\x34\x81\x00\0\0\0\0\0\0\0\0", &r));
	assert_false(ASK(&n, true, "\x12", &r));
	synthetic_close(&n);
}

static void the_oldest_name_gives_way(UNUSED void **state)
{
	AUTO_FREE struct name_table *table = xcalloc(1, sizeof *table);
	char host[HOST_SIZE];
	struct synthetic n;

	synthetic_open(&n, table);
	union address first = synthetic_address(&n, "first.test", AF_INET);
	table->issued = SYNTHETIC_MAX;
	synthetic_address(&n, "late.test", AF_INET);
	assert_true(synthetic_find(&n, &first, host));
	assert_string_equal(host, "late.test");
	union address again = synthetic_address(&n, "first.test", AF_INET);
	assert_int_not_equal(again.v4.sin_addr.s_addr, first.v4.sin_addr.s_addr);
	synthetic_close(&n);
}

static void load(struct routes *o, const char *route)
{
	struct settings *s = session_settings();
	struct err e;

	assert_int_equal(settings_add(s, "egress.connect-to", route, FROM_OPTION, "test", &e), 0);
	assert_int_equal(routes_load(o, s, &e), 0);
	settings_free(s);
}

static void routes_read_as_in_curl(UNUSED void **state)
{
	struct routes o;
	struct endpoint to;
	struct err e;

	load(&o, " :443:[::1]: ");
	assert_true(routing_redirect(&o, &(struct endpoint){ "any.test", 443 }, &to));
	assert_string_equal(to.host, "::1");
	assert_int_equal(to.port, 443);
	assert_false(routing_redirect(&o, &(struct endpoint){ "any.test", 80 }, &to));
	routes_free(&o);
	assert_int_equal(routes_check_route("a:1:b", &e), -1);
	assert_int_equal(routes_check_route("a:1:b:2:3", &e), -1);
	assert_int_equal(routes_check_route("a:http:b:2", &e), -1);
}

static bool proxied(const struct routes *o, const char *host, int port)
{
	struct endpoint e = { .port = port };

	memcpy(e.host, host, strlen(host) + 1);
	return routing_proxy(o, &e);
}

static void no_proxy_exempts_whole_labels_and_ranges(UNUSED void **state)
{
	struct routes o;
	struct err e;

	clearenv();
	setenv("HTTPS_PROXY", "http://me:p%40ss@proxy.test:3128/", 1);
	setenv("NO_PROXY", ".corp.test, 10.0.0.0/8,one.test:8443", 1);
	load(&o, "routed.test:443:127.0.0.1:1");
	assert_string_equal(o.secure_proxy.credentials, "bWU6cEBzcw==");
	assert_true(proxied(&o, "notcorp.test", 443) && proxied(&o, "one.test", 443));
	assert_false(proxied(&o, "corp.test", 443) || proxied(&o, "a.corp.test", 443));
	assert_false(proxied(&o, "10.1.1.1", 443) || proxied(&o, "one.test", 8443));
	assert_false(proxied(&o, "routed.test", 443) || proxied(&o, "other.test", 80));
	routes_free(&o);
	assert_int_equal(routes_check_proxy("socks5://me:hunter2@proxy.test", &e), -1);
	assert_null(strstr(e.text, "hunter2"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(private_addresses_are_known_in_every_form),
		cmocka_unit_test(their_neighbours_are_public),
		cmocka_unit_test(endpoints_have_one_spelling),
		cmocka_unit_test(paths_are_normalised),
		cmocka_unit_test(a_name_keeps_its_address_in_the_next_gate),
		cmocka_unit_test(other_queries_get_no_data),
		cmocka_unit_test(the_oldest_name_gives_way),
		cmocka_unit_test(routes_read_as_in_curl),
		cmocka_unit_test(no_proxy_exempts_whole_labels_and_ranges),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

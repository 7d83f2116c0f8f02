#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/mem.h"
#include "session/policy/mask_config.h"
#include "session/policy/mask_merge.h"

#define RANDOM "T0aB1cD2eF3gH4iJ5kL6mN7"
#define LINE "MadeUp0123456789MadeUp0123456789MadeUp0123456789MadeUp0123456789"
#define BEGIN "-----BEGIN PRIVATE KEY-----"
#define END "-----END PRIVATE KEY-----"

/* In `marked`, each span that must be found stands between « and ». */
static void expect_with(const struct mask_policy *policy, unsigned formats, const char *marked)
{
	AUTO_BUF struct buf text = { 0 }, seen = { 0 };
	AUTO_MASK_FOUND struct mask_found found = { 0 };
	size_t at = 0;

	for (const char *c = marked; *c; c++) {
		if (*c == '\xc2')
			c++;
		else
			buf_putc(&text, *c);
	}
	mask_find(formats, text.data, text.len, policy, &found);
	for (size_t i = 0; i < found.span_count; at = found.spans[i++].to) {
		const struct mask_span *p = &found.spans[i];

		buf_printf(&seen, "%.*s«%.*s»", (int)(p->from - at), text.data + at,
			   (int)(p->to - p->from), text.data + p->from);
	}
	buf_puts(&seen, text.data + at);
	assert_string_equal(seen.data, marked);
}

static void expect(unsigned formats, const char *marked)
{
	expect_with(NULL, formats, marked);
}

static void expect_names(unsigned formats, const char *names)
{
	AUTO_STRV struct strv each = { 0 };

	strv_split(&each, names, " ");
	for (size_t i = 0; i < each.count; i++)
		if (mask_formats_by_name(each.items[i]) != formats)
			fail_msg("%s", each.items[i]);
}

static void names_give_formats(UNUSED void **state)
{
	expect_names(MASK_ENV,
		     ".env a/b/.env.local prod.env .ENV .env-dev .dev.vars .env~ .env.swp #.env# "
		     ".#.env .env.bak prod.env.orig .prod.env.swo .env___jb_tmp___ prod.env.~1~ "
		     ".env.tmp.1234 node_modules/x/.env example.com.env "
		     "resample.env mail-templates.env");
	expect_names(MASK_SETTINGS,
		     ".envrc .npmrc .npmrc~ .pypirc a.auto.tfvars a.tfvars.json .mcp.json "
		     ".cursor/mcp.json x/.claude/settings.local.json .codex/config.toml "
		     "opencode.jsonc .env.local.php .envrc.local");
	expect_names(MASK_GIT,
		     ".git/config a/.git/config.lock .git/modules/a/b/config bare.git/config "
		     ".git/worktrees/w/config.worktree .git-credentials .git/.config.swp");
	expect_names(MASK_NETRC, ".netrc _netrc");
	expect_names(
		0,
		".env.example .env.sample .env.dist a.tfvars.example process.env.js next.env.d.ts "
		".environment env .env.gpg settings.json config .git/refs/heads/config "
		".git/modules/a/refs/heads/config .env/pyvenv.cfg java.env.class mcp.json.md");
	assert_true(mask_is_temporary("a/sedAb12Cd") && mask_is_temporary("4913"));
	assert_false(mask_is_temporary("a/sediment.c"));
}

static void env_secrets_are_found_wherever_they_stand(UNUSED void **state)
{
	expect(MASK_ENV, "db_password=«hunter2»\nexport apiKey='«a b»' # live\r\n");
	expect(MASK_ENV, "JWT_SECRET=\"«a»\r\n«hunter2»\"\n");
	expect(MASK_ENV, "URL=redis://:«hunter2»@host\nB=amqp://me:«p@ss w/x»@host/v");
	expect(MASK_ENV, "A=pg://u:«one»@a/d,pg://u:«two»@b/d?sslmode=x&password=«three»&y=1");
	expect(MASK_ENV, "DSN=«Server=x;Password=hunter2»");
	expect(MASK_ENV, "HOOK=https://a.test/«services/" RANDOM "»\nID=«" RANDOM "»");
	expect(MASK_ENV, "# OLD_TOKEN=«hunter2»\n# was «" RANDOM "»\nA=1 # was «" RANDOM "»");
	expect(MASK_ENV, "«" RANDOM "=»=");
	expect(MASK_ENV, "A=1\n«A='open»\n«B_KEY=hunter2»");
	expect(MASK_ENV, "«the password is hunter2»\nA=1");
	expect(MASK_ENV, "K=\"" BEGIN "\\n«" LINE "»\\n«Ag==»\\n" END "\\n\"\n");
	expect(MASK_ENV, "J='{\"user\": \"me\", \"password\": \"«hunter2»\"}'");
	expect(MASK_ENV, "\xef\xbb\xbf"
			 "A_KEY=«x1»");
	expect(MASK_ENV, "DB=postgres://app:«hunt»");
}

static void ordinary_values_are_intact(UNUSED void **state)
{
	expect(MASK_ENV,
	       "# Set this: it matters\r\nPORT=3000\nAUTH_ENABLED=true\nTOKEN_TTL=3600\nAPI_KEY=\n"
	       "AUTH_URL=https://login.example.org:8443/authorize\nKEYBOARD=us\nMAX_TOKENS=4096\n"
	       "CLASS=AbstractSingletonProxyFactoryBean\nPASSWORD=${OTHER}\nMAIL=me@example.org\n"
	       "SALT_ROUNDS=10\nR=https://r.test:443/@scope/x\nG=ssh://git@host/r\nH=http://"
	       "[::1]:80");
	expect(MASK_SETTINGS,
	       "use flake\nexport TOKEN=$(op read a/b)\nPATH_add ./bin\nalways-auth=true\n"
	       "//auth.test:8443/:_authToken=${NPM_TOKEN}\n@a:registry=https://r.test/@a\n"
	       "{\"env\": {\"A_KEY\": \"${env:A}\", \"B_KEY\": \"{env:B}\"}, \"key_name\": \"x\"}\n"
	       "source_url x \"sha256-" RANDOM "=\"\n");
	expect(MASK_GIT, "[branch \"" RANDOM "\"]\n\tmerge = refs/heads/" RANDOM "\n[user]\n"
			 "\tsigningkey = ABCD\n[remote \"o\"]\n\turl = https://me@h.test/r\n");
}

static void settings_are_found_in_each_syntax(UNUSED void **state)
{
	expect(MASK_SETTINGS, "if x; then export A_TOKEN=\"«a\\\"b»\"; fi\nexport B_KEY=«c» # d\n");
	expect(MASK_SETTINGS, "//r.test/:_authToken=«abc»\n_auth = «YQ==»\n");
	expect(MASK_SETTINGS, "registry=https://me:«pw»@r.test/\n");
	expect(MASK_SETTINGS, "[pypi]\nusername = __token__\npassword: «hunter2»\n");
	expect(MASK_SETTINGS, "db_password = <<-EOT\n«  one»\n«  two»\n  EOT\nregion = \"x\"\n");
	expect(MASK_SETTINGS, "api_keys = [\"«one»\",\n \"«two»\"]\nzones = [\"a\"]\n");
	expect(MASK_SETTINGS, "secrets = {\n  db = \"«one»\"\n  type = \"t\"\n}\nx = \"y\"\n");
	expect(MASK_SETTINGS, "{\"env\":{\"API_KEY\":\"«one»\",\"A\":\"b\"},\"headers\":{"
			      "\"Authorization\":\n\"Bearer «two»\"}}");
	expect(MASK_SETTINGS, "\"args\": [\"--api-key\", \"«one»\", \"--token=«two»\", \"-e\", "
			      "\"A_KEY=«three»\", \"X-Api-Key: «four»\", \"--auth\", \"--port\"]");
	expect(MASK_SETTINGS,
	       "\"url\": \"https://m.test/mcp?token=«one»\", \"x\": \"«" RANDOM "»\"");
	expect(MASK_SETTINGS, "token = '''\n«one»\n'''\n'APP_SECRET' => '«two»',\n");
	expect(MASK_SETTINGS, "password = \"«never closed»\n«more»");
	expect(MASK_SETTINGS,
	       "[pypi]\npassword:«one»\n  password :«two»\nrepository:https://r.test");
	expect(MASK_SETTINGS, "export A_KEY=«'it'\\''s'»\nexport B_KEY=«\"a\"'b'»\n");
	expect(MASK_NETRC,
	       "machine a\n# my login\npassword «one»\n# the password\npassword «#two»");
	expect(MASK_NETRC, "machine a login password password «one»\ndefault password \"«t o»\"");
	expect(MASK_GIT,
	       "\turl = https://me:«one»@a.test/r\n\turl = https://«" RANDOM "»@a.test/r\n"
	       "\textraheader = AUTHORIZATION: basic «two»\n\textraHeader = X-Team: «three»\n");
}

static void expect_host(unsigned formats, const char *text, const char *host, const char *value)
{
	AUTO_MASK_FOUND struct mask_found found = { 0 };
	AUTO_BUF struct buf plain = { 0 };

	mask_find(formats, text, strlen(text), NULL, &found);
	assert_int_equal(found.count, 1);
	assert_string_equal(found.values[0].host, host);
	assert_int_equal(found.values[0].bound, *host || strstr(text, "[pypi]"));
	mask_unescape(text, &found.values[0], &plain);
	assert_string_equal(plain.data, value);
}

static void a_credential_knows_its_host(UNUSED void **state)
{
	expect_host(MASK_SETTINGS, "a=1\n//r.test:81/npm/:_authToken=pw\n", "r.test:81", "pw");
	expect_host(MASK_SETTINGS, "[pypi]\npassword=pw\n", "", "pw");
	expect_host(MASK_SETTINGS, "[a]\n[b]\npassword=pw\nrepository = https://r.test/x\n",
		    "r.test", "pw");
	expect_host(MASK_SETTINGS,
		    "{\"s\":{\"a\":{\"url\":\"https://"
		    "a.test\"},\"b\":{\"headers\":{\"X-Key\":\"p\\\"w\"},"
		    "\"url\":\"https://b.test/mcp\"}}}",
		    "b.test", "p\"w");
	expect_host(MASK_NETRC, "machine n.test\n login me\n password pw\n", "n.test", "pw");
	expect_host(MASK_GIT, "url = https://me:p%40w@g.test/r\n", "g.test", "p@w");
	expect_host(MASK_GIT, "[http \"https://g.test/\"]\nextraheader = A: basic pw\n", "g.test",
		    "pw");
	expect_host(MASK_ENV, "DB=pg://me:pw@db/x\n", "", "pw");
}

static void keys_are_found_by_content(UNUSED void **state)
{
	expect(MASK_KEYS, BEGIN "\r\n«" LINE "»\r\n«Ag==»\r\n" END "\r\n");
	expect(MASK_KEYS,
	       "-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\nDEK-Info: A,0\n\n«" LINE
	       "»");
	expect(MASK_KEYS, "-----BEGIN PGP PRIVATE KEY BLOCK-----\nComment: me\n\n«" LINE
			  "»\n«=AbCd»\n-----END");
	expect(MASK_KEYS,
	       "{\"private_key\": \"" BEGIN "\\n«" LINE "»\\n«A\\/\\u003d»\\n" END "\\n\"}");
	expect(MASK_KEYS, "k = \"" BEGIN "\\n\" +\n    \"«" LINE "»\\n\" +\n    \"" END "\"");
	expect(MASK_KEYS, "AGE-SECRET-KEY-1«" LINE "»\n");
	expect(MASK_KEYS,
	       "PuTTY-User-Key-File-3: x\nPrivate-Lines: 1\n«" LINE "»\nPrivate-MAC: 0\n");

	static const char pasted[] = "-----BEGIN\u00a0PRIVATE\u00a0KEY-----\u00a0\n" LINE "\n" END;

	assert_true(mask_holds_secrets("key", pasted, strlen(pasted)));

	char der[48] = { 0x30, 46, 2, 1, 0 };

	assert_true(mask_holds_secrets("key", der, sizeof der));
	der[2] = 0x30; /* As in a certificate. */
	assert_false(mask_holds_secrets("key", der, sizeof der));
}

static void what_only_mentions_a_key_is_intact(UNUSED void **state)
{
	expect(MASK_KEYS, "if text.startswith(\"" BEGIN
			  "\"):\n    return AbstractSingletonProxy2FactoryBeanOfKeys(text)\n");
	expect(MASK_KEYS, "\"" BEGIN "\\n\" + base64Body + \"\\n" END "\"");
	expect(MASK_KEYS, BEGIN "\n...your key here...\n" END);
	expect(MASK_KEYS, "-----BEGIN CERTIFICATE-----\n" LINE "\n-----END CERTIFICATE-----\n");
}

static bool holds(const char *path, const char *text)
{
	return mask_holds_secrets(path, text, strlen(text));
}

static void a_store_can_tell_what_to_seal(UNUSED void **state)
{
	static const char key[] = BEGIN "\n" LINE "\n" END "\n";
	struct mask_config config = { 0 };

	assert_true(holds(".env", "A_KEY=x1\n") && holds("deploy", key) && holds(NULL, key));
	assert_true(holds("renamed", "A_KEY=x1\n") && mask_holds_secrets(".env.swp", "b0\0x", 4));
	assert_false(holds(".env", "PORT=1\n") || holds("node_modules/a/key.pem", key));
	assert_false(holds("a.py", "import os\npassword = read()\n"));
	assert_false(mask_may_hold("big", MASK_SNIFF_MAX + 1));
	strv_add(&config.choices, "+PORT");
	strv_add(&config.files, "a/conf");
	assert_true(mask_config_holds_secrets(&config, ".env", "PORT=1\n", 7));
	assert_true(mask_config_holds_secrets(&config, "a/conf", "x", 1));
	assert_false(mask_config_holds_secrets(&config, "conf", "x", 1));
	mask_config_free(&config);
}

static void utf16_is_read_and_other_binary_is_hidden_whole(UNUSED void **state)
{
	static const char wide[] = "\xff\xfeP\0W\0=\0x\0y\0\n\0A\0=\0b\0";
	AUTO_MASK_FOUND struct mask_found found = { 0 };

	mask_find(MASK_ENV, wide, sizeof wide - 1, NULL, &found);
	assert_int_equal(found.span_count, 1);
	assert_true(found.spans[0].from == 8 && found.spans[0].to == 12);
	mask_find(MASK_ENV, wide + 2, sizeof wide - 3, NULL, &found);
	assert_true(found.count == 1 && found.values[0].kind == MASK_BINARY);
	assert_true(found.spans[0].from == 0 && found.spans[0].to == sizeof wide - 3);
}

static void the_users_choices_win(UNUSED void **state)
{
	struct mask_config config = { 0 };

	strv_split(&config.choices, "+P* -PATH -D*", " ");

	struct mask_policy policy = mask_config_policy(&config);

	expect_with(&policy, MASK_ENV,
		    "PORT=«1»\nPATH=/bin\nDB=pg://u:pw@h\nDK='" BEGIN "\n" LINE "'");
	expect_with(&policy, MASK_SETTINGS, "export PORT=«1»\nexport DB_KEY=" RANDOM "\n");
	mask_config_free(&config);
}

/* Returns whether a real value would be lost. */
static bool expect_merge(const char *written, const char *wanted)
{
	static const struct mask_known known[] = { { "PLACEHOLDER", "hunter two!", 11, true },
						   { "3000", "1111", 4, true },
						   { "3000", "2222", 4, true } };
	AUTO_FREE char *bytes = xstrdup(written);
	AUTO_MERGE struct mask_merge merge = { MASK_ENV, .known = known,
					       .known_count = COUNT(known) };

	mask_merge(&merge, bytes, strlen(bytes));
	assert_string_equal(bytes, wanted);
	return mask_merge_loss(&merge, bytes, "", 0);
}

static void values_come_back_only_where_they_stay_masked(UNUSED void **state)
{
	assert_false(expect_merge("N=1\n# B_KEY='PLACEHOLDER'", "N=1\n# B_KEY='hunter two!'"));
	assert_false(expect_merge("A_KEY=PLACEHOLDER\nB=PLACEHOLDER",
				  "A_KEY=hunter two!\nB=PLACEHOLDER"));
	assert_false(
		expect_merge("A_PIN=3000\nB_PIN=3000\nN=13000", "A_PIN=1111\nB_PIN=2222\nN=13000"));
	assert_false(expect_merge("A_KEY=mine", "A_KEY=mine"));
	assert_true(expect_merge("A=PLACEHOLDER", "A=PLACEHOLDER"));
	assert_true(expect_merge("A_KEY=PLACEHOLDER_x", "A_KEY=PLACEHOLDER_x"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_give_formats),
		cmocka_unit_test(env_secrets_are_found_wherever_they_stand),
		cmocka_unit_test(ordinary_values_are_intact),
		cmocka_unit_test(settings_are_found_in_each_syntax),
		cmocka_unit_test(a_credential_knows_its_host),
		cmocka_unit_test(keys_are_found_by_content),
		cmocka_unit_test(what_only_mentions_a_key_is_intact),
		cmocka_unit_test(a_store_can_tell_what_to_seal),
		cmocka_unit_test(utf16_is_read_and_other_binary_is_hidden_whole),
		cmocka_unit_test(the_users_choices_win),
		cmocka_unit_test(values_come_back_only_where_they_stay_masked),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

/* How an agent's command is rewritten to go on in its conversation. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/mem.h"
#include "session/config/conversation.h"
#include "session/config/schema.h"

static const char profile[] = "[agent]\nprofile = tool\n"
			      "[conversation]\nresume = -r ${ID}\nfork = -r ${ID} --fork\n"
			      "header = x-id\nflags = --yes -p\nlists = --deny\ndrop = -r -p -i\n";

static void expect(const json_t *record, enum conversation_use use, const char *given,
		   const char *wanted, bool goes_on)
{
	AUTO_SETTINGS struct settings *settings = session_settings();
	AUTO_STRV struct strv command = { 0 };
	AUTO_BUF struct buf text = { 0 };
	struct err e;

	buf_puts(&text, profile);
	assert_int_equal(settings_add_file(settings, "tool", &text, FROM_USER, NULL, &e), 0);
	strv_split(&command, given, " ");
	assert_int_equal(conversation_command(settings, record, use, &command), goes_on);
	AUTO_FREE char *got = strv_join(&command, " ");

	assert_string_equal(got, wanted);
}

static void options_stay_and_the_prompt_goes(UNUSED void **state)
{
	AUTO_JSON json_t *record = json_object();

	expect(record, CONVERSATION_RESUME, "tool --yes task", "tool --yes", false);
	expect(record, CONVERSATION_FORK, "tool --yes task", "tool --yes task", false);
	assert_true(conversation_note(record, "earlier-id"));
	assert_true(conversation_note(record, "latest-id"));
	assert_false(conversation_note(record, "latest-id"));
	expect(record, CONVERSATION_RESUME, "tool --yes task -m big -r old --deny a b -i=x -p go",
	       "tool -r latest-id --yes -m big --deny a b", true);
	expect(record, CONVERSATION_FORK, "env A=b /bin/tool --m=big task -- --task",
	       "env A=b /bin/tool -r latest-id --fork --m=big", true);
	expect(record, CONVERSATION_RESUME, "sh -c script", "sh -c script", false);
}

static void an_id_cannot_be_an_option_or_a_path(UNUSED void **state)
{
	static const char *const bad[] = { "", "--dangerous", "../../etc/x", "two words here" };
	AUTO_JSON json_t *record = json_object();

	for (size_t i = 0; i < COUNT(bad); i++)
		assert_false(conversation_note(record, bad[i]));
	for (int i = 0; i < 100; i++) {
		AUTO_FREE char *id = xasprintf("conversation-%d", i);

		assert_true(conversation_note(record, id));
	}
	assert_int_equal(json_array_size(json_object_get(record, "conversations")), 8);
}

static void expect_prompt(const char *ways, const char *given, const char *prompt,
			  const char *wanted)
{
	AUTO_SETTINGS struct settings *settings = session_settings();
	AUTO_STRV struct strv command = { 0 };
	AUTO_BUF struct buf text = { 0 };
	struct err e;

	buf_printf(&text, "%sprompt = %s\n", profile, ways);
	assert_int_equal(settings_add_file(settings, "tool", &text, FROM_USER, NULL, &e), 0);
	strv_split(&command, given, " ");
	size_t at = conversation_prompt(settings, &command);

	assert_string_equal(at ? command.items[at] : "", prompt);
	assert_int_equal(conversation_set_prompt(settings, &command, "NEW"),
			 strstr(wanted, "NEW") != NULL);
	AUTO_FREE char *got = strv_join(&command, " ");

	assert_string_equal(got, wanted);
}

static void the_first_prompt_is_found_and_replaced(UNUSED void **state)
{
	expect_prompt("operand", "tool -p old -m big", "old", "tool -p NEW -m big");
	expect_prompt("operand", "tool -m big --deny a b", "", "tool NEW -m big --deny a b");
	expect_prompt("operand exec", "env A=b tool exec old", "old", "env A=b tool exec NEW");
	expect_prompt("operand", "tool -r old-id --yes", "", "tool NEW --yes");
	expect_prompt("operand\nfork = fork ${ID}", "tool fork old-id -m big", "",
		      "tool NEW -m big");
	expect_prompt("-i run", "tool folder", "", "tool -i NEW folder");
	expect_prompt("-i run", "tool run old", "old", "tool run NEW");
	expect_prompt("typed -i", "tool -i old file", "old", "tool -i NEW file");
	expect_prompt("typed -i", "tool file", "", "tool file");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(options_stay_and_the_prompt_goes),
		cmocka_unit_test(the_first_prompt_is_found_and_replaced),
		cmocka_unit_test(an_id_cannot_be_an_option_or_a_path),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

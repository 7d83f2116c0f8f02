/* Reading a model's tokens from its response, and a question from a screen. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>
#include <sys/param.h>

#include <cmocka.h>

#include "base/mem.h"
#include "session/gate/meter.h"
#include "session/policy/question.h"

/* With ' for ", and in pieces of every size. */
static void expect(const char *quoted, int64_t input, int64_t cached, int64_t output)
{
	AUTO_FREE char *body = xstrdup(quoted);
	size_t size = strlen(body);

	for (char *at = body; (at = strchr(at, '\''));)
		*at = '"';
	for (size_t piece = 1; piece <= size; piece++) {
		struct meter m = { 0 };

		for (size_t at = 0; at < size; at += piece)
			meter_read(&m, body + at, MIN(piece, size - at));
		meter_conclude(&m);
		meter_conclude(&m);
		assert_int_equal(m.concluded.input, input);
		assert_int_equal(m.concluded.cached, cached);
		assert_int_equal(m.concluded.output, output);
	}
}

static void anthropic_counts_its_cache_apart(UNUSED void **state)
{
	expect("{'usage':{'input_tokens':10,'cache_creation_input_tokens':200,"
	       "'cache_read_input_tokens':3000,'cache_creation':{'ephemeral_5m_input_tokens':200},"
	       "'iterations':[{'input_tokens':99}],'output_tokens':7}}",
	       3210, 3000, 7);
	expect("event: message_start\ndata: {'message':{'content':[],'usage':{'input_tokens':25,"
	       "'output_tokens':1}}}\n\n: it is 5' long\n\nevent: message_delta\n"
	       "data: {'delta':{},'usage':{'input_tokens':null,'output_tokens':15}}\n\n",
	       25, 0, 15);
}

static void openai_counts_it_as_a_part(UNUSED void **state)
{
	expect("data: {'choices':[],'usage':null}\n\ndata: {'usage':{'prompt_tokens':100,"
	       "'completion_tokens':20,'prompt_tokens_details':{'cached_tokens':60}}}\n\ndata: "
	       "[DONE]",
	       100, 60, 20);
	expect("{'type':'response.completed','response':{'output':[{}],'usage':{'input_tokens':50,"
	       "'input_tokens_details':{'cached_tokens':30},'output_tokens':9,"
	       "'output_tokens_details':{'reasoning_tokens':4}}}}",
	       50, 30, 9);
}

static void gemini_repeats_its_counts(UNUSED void **state)
{
	expect("[{'usageMetadata': {\n 'promptTokenCount': 40,\n 'candidatesTokenCount': 1\n}},\n"
	       "{'usageMetadata': {'promptTokenCount': 40, 'candidatesTokenCount': 8, "
	       "'thoughtsTokenCount': 5, 'cachedContentTokenCount': 32}}]",
	       40, 32, 13);
	expect("data: {'response':{'usageMetadata':{'promptTokenCount':4}}}", 4, 0, 0);
}

static void the_models_own_words_and_nonsense_count_for_nothing(UNUSED void **state)
{
	expect("{'content':[{'input':{'usage':{'input_tokens':5}}},{'usage':{'input_tokens':5}}]}",
	       0, 0, 0);
	expect("{'text':'\\\\\\'},{\\'usage\\':{\\'input_tokens\\':5}}\\\\','usage':{'output_"
	       "tokens':2}}",
	       0, 0, 2);
	expect("}}{'usage':{'input_tokens':-5,'output_tokens':99999999999999999999999}}", 0, 0, 0);
}

static void only_a_models_paths_are_read(UNUSED void **state)
{
	assert_true(meter_applies("/v1/messages?beta=true"));
	assert_true(meter_applies("/v1beta/models/m:streamGenerateContent?alt=sse"));
	assert_false(meter_applies("/v1/messages/count_tokens"));
	assert_false(meter_applies("/big.tgz?from=/messages"));
}

static void a_question_is_told_from_a_prompt(UNUSED void **state)
{
	assert_true(question_at_cursor("Overwrite it? [Y/n] "));
	assert_true(question_at_cursor("Which one? "));
	assert_false(question_at_cursor("$ "));
	assert_false(question_at_cursor(""));
	assert_true(question_in_menu("Do you want to proceed?\n ❯ 1. Yes\n   2. No\n"));
	assert_false(question_in_menu("❯ 1. Note the steps\n 2. Yes"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(anthropic_counts_its_cache_apart),
		cmocka_unit_test(openai_counts_it_as_a_part),
		cmocka_unit_test(gemini_repeats_its_counts),
		cmocka_unit_test(the_models_own_words_and_nonsense_count_for_nothing),
		cmocka_unit_test(only_a_models_paths_are_read),
		cmocka_unit_test(a_question_is_told_from_a_prompt),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

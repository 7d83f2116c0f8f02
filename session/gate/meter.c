#include "session/gate/meter.h"

#include <string.h>

#include "base/mem.h"
#include "base/text.h"

static const int64_t COUNT_MAX = 1000000000;

enum field {
	INPUT,
	OUTPUT,
	CACHE_WRITTEN,
	CACHE_READ,
	CHAT_PROMPT,
	CHAT_COMPLETION,
	GEMINI_PROMPT,
	GEMINI_TOOLS,
	GEMINI_CACHED,
	GEMINI_CANDIDATES,
	GEMINI_THOUGHTS,
	DETAIL_CACHED, /* The one that is a level deeper. */
};

static const char *const names[METER_FIELDS] = {
	[INPUT] = "input_tokens",
	[OUTPUT] = "output_tokens",
	[CACHE_WRITTEN] = "cache_creation_input_tokens",
	[CACHE_READ] = "cache_read_input_tokens",
	[CHAT_PROMPT] = "prompt_tokens",
	[CHAT_COMPLETION] = "completion_tokens",
	[GEMINI_PROMPT] = "promptTokenCount",
	[GEMINI_TOOLS] = "toolUsePromptTokenCount",
	[GEMINI_CACHED] = "cachedContentTokenCount",
	[GEMINI_CANDIDATES] = "candidatesTokenCount",
	[GEMINI_THOUGHTS] = "thoughtsTokenCount",
	[DETAIL_CACHED] = "cached_tokens",
};

bool meter_applies(const char *target)
{
	static const char *const ends[] = { "/messages",        "/completions",
					    "/responses",       "/responses/compact",
					    ":generateContent", ":streamGenerateContent" };
	AUTO_FREE char *path = xstrndup(target, strcspn(target, "?"));

	for (size_t i = 0; i < COUNT(ends); i++)
		if (text_ends(path, ends[i]))
			return true;
	return false;
}

static bool key_is(const struct meter *m, const char *name)
{
	return m->key_size == strlen(name) && memcmp(m->key, name, m->key_size) == 0;
}

/* A stream repeats its counts as they grow, so the highest is the total. */
static void end_number(struct meter *m)
{
	bool detail = m->in_details && m->depth == m->usage_depth + 1;

	for (size_t i = 0; i < METER_FIELDS; i++)
		if ((i == DETAIL_CACHED ? detail : m->depth == m->usage_depth) &&
		    key_is(m, names[i]) && m->number > m->counts[i] && m->number <= COUNT_MAX)
			m->counts[i] = m->number;
	m->in_number = false;
	m->number = 0;
}

/* Only the envelope's usage counts. One that lies deeper is the model's own words. */
static void open_object(struct meter *m)
{
	bool outer = m->depth == 1 || (m->depth == 2 && m->in_envelope);

	if (m->depth == 1)
		m->in_envelope = key_is(m, "message") || key_is(m, "response");
	if (m->usage_depth && m->depth == m->usage_depth)
		m->in_details =
			key_is(m, "prompt_tokens_details") || key_is(m, "input_tokens_details");
	m->depth++;
	if (outer && !m->usage_depth && (key_is(m, "usage") || key_is(m, "usageMetadata")))
		m->usage_depth = m->depth;
}

static void read_in_string(struct meter *m, char c)
{
	if (c == '"' && !m->escaped)
		m->in_string = false;
	else if (m->key_size < METER_KEY_MAX)
		m->key[m->key_size++] = c;
	m->escaped = c == '\\' && !m->escaped;
}

static void read_between(struct meter *m, char c)
{
	if (m->usage_depth && c >= '0' && c <= '9') {
		m->in_number = true;
		m->number = m->number > COUNT_MAX ? m->number : m->number * 10 + (c - '0');
		return;
	}
	if (m->in_number)
		end_number(m);
	if (c == '{')
		open_object(m);
	else if (c == '}' && m->depth && m->depth-- == m->usage_depth)
		m->usage_depth = 0;
	/* Outside any object are the lines of an event stream, whose quotes mean nothing. */
	m->in_string = c == '"' && m->depth;
	if (c && strchr("\"{},[-", c))
		m->key_size = 0;
}

void meter_read(struct meter *m, const void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		(m->in_string ? read_in_string : read_between)(m, ((const char *)bytes)[i]);
}

/* Anthropic counts the cache apart from the input. The others count it as a part of that. */
static struct meter_tokens tokens_of(const int64_t *n)
{
	if (n[GEMINI_PROMPT])
		return (struct meter_tokens){ n[GEMINI_PROMPT] + n[GEMINI_TOOLS], n[GEMINI_CACHED],
					      n[GEMINI_CANDIDATES] + n[GEMINI_THOUGHTS] };
	if (n[CHAT_PROMPT])
		return (struct meter_tokens){ n[CHAT_PROMPT], n[DETAIL_CACHED],
					      n[CHAT_COMPLETION] };
	if (n[DETAIL_CACHED])
		return (struct meter_tokens){ n[INPUT], n[DETAIL_CACHED], n[OUTPUT] };
	return (struct meter_tokens){ n[INPUT] + n[CACHE_WRITTEN] + n[CACHE_READ], n[CACHE_READ],
				      n[OUTPUT] };
}

void meter_conclude(struct meter *m)
{
	struct meter_tokens sum = m->concluded, more = tokens_of(m->counts);

	*m = (struct meter){ .concluded = { sum.input + more.input, sum.cached + more.cached,
					    sum.output + more.output } };
}

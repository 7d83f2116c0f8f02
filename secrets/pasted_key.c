#include "secrets/pasted_key.h"

#include <string.h>

#include "base/mem.h"
#include "base/text.h"

enum { KEY_MIN = 32, KEY_MAX = 512 };

static const struct {
	const char *prefix, *variable;
} issuers[] = {
	{ "sk-ant-api", "ANTHROPIC_API_KEY" },
	{ "sk-proj-", "OPENAI_API_KEY" },
	{ "sk-svcacct-", "OPENAI_API_KEY" },
	{ "sk-or-v1-", "OPENROUTER_API_KEY" },
	{ "AIza", "GEMINI_API_KEY" },
	{ "gsk_", "GROQ_API_KEY" },
	{ "ghp_", "GH_TOKEN" },
	{ "github_pat_", "GH_TOKEN" },
};

const struct service *pasted_key_issuer(const char *text)
{
	size_t size =
		strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_");

	if (text[size] || size < KEY_MIN || size > KEY_MAX)
		return NULL;
	for (size_t i = 0; i < COUNT(issuers); i++)
		if (text_starts(text, issuers[i].prefix))
			return services_find(issuers[i].variable);
	return NULL;
}

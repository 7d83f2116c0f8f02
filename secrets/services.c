#include "secrets/services.h"

#include <fnmatch.h>

#include "base/mem.h"

static const struct service services[] = {
	{ "ANTHROPIC_API_KEY", "api.anthropic.com", "x-api-key" },
	{ "BRAVE_API_KEY", "api.search.brave.com", "X-Subscription-Token" },
	{ "CLOUDFLARE_API_TOKEN", "api.cloudflare.com", NULL },
	{ "DEEPSEEK_API_KEY", "api.deepseek.com", NULL },
	{ "GEMINI_API_KEY", "generativelanguage.googleapis.com", "x-goog-api-key" },
	{ "GH_TOKEN", "api.github.com github.com", NULL },
	{ "GITHUB_*TOKEN", "api.github.com github.com", NULL },
	{ "GROQ_API_KEY", "api.groq.com", NULL },
	{ "LINEAR_API_KEY", "api.linear.app", NULL },
	{ "MISTRAL_API_KEY", "api.mistral.ai", NULL },
	{ "NOTION_TOKEN", "api.notion.com", NULL },
	{ "OPENAI_API_KEY", "api.openai.com", NULL },
	{ "OPENROUTER_API_KEY", "openrouter.ai", NULL },
	{ "SENDGRID_API_KEY", "api.sendgrid.com", NULL },
	{ "SLACK_BOT_TOKEN", "slack.com", NULL },
	{ "STRIPE_SECRET_KEY", "api.stripe.com", NULL },
	{ "VERCEL_TOKEN", "api.vercel.com", NULL },
};

const struct service *services_find(const char *variable)
{
	for (size_t i = 0; i < COUNT(services); i++)
		if (fnmatch(services[i].variable, variable, FNM_CASEFOLD) == 0)
			return &services[i];
	return NULL;
}
